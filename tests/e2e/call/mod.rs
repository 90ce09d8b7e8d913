//! `call`, and the links that it shares with the other commands that act as a client.

pub mod canned;
#[cfg(unix)]
mod examination;
mod http;
mod proxies;
#[cfg(unix)]
pub mod scripts;
mod streams;

use serde_json::{Value, json};

use crate::support::{BINARY, Ran, Sandbox, json_lines};

pub const ECHO: &str = r#"{"name":"echo","arguments":{"message":"hi"}}"#;
/// Numbers that decoding would round or respell.
const NUMBERS: &str = r#"{"a":1234567890123456789012,"b":1.50,"c":1e999}"#;
pub const REVISIONS: [&str; 5] =
    ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"];

/// What a command printed, which must have ended with this status.
#[track_caller]
pub fn printed(ran: &Ran, status: i32) -> Value {
    assert_eq!(ran.status, Some(status), "{ran:#?}");
    serde_json::from_str(&ran.stdout).expect(&ran.stdout)
}

/// What a command that succeeded printed, without its white space.
#[track_caller]
fn printed_text(ran: &Ran) -> String {
    assert_eq!(ran.status, Some(0), "{ran:#?}");
    ran.stdout.split_whitespace().collect()
}

/// The error of a command that could not run.
#[track_caller]
pub fn complaint(ran: &Ran) -> &str {
    assert_eq!(ran.status, Some(2), "{ran:#?}");
    ran.stderr.split_once("error: ").expect(&ran.stderr).1
}

/// The entries of a capture, without its header and how its server was started.
pub fn entries(sandbox: &Sandbox, name: &str) -> Vec<Value> {
    let is_entry = |line: &Value| line["from"].is_string() && line["started"].is_null();
    json_lines(&sandbox.read(name)).into_iter().filter(is_entry).collect()
}

#[test]
fn a_note_is_saved_and_both_envelopes_are_shown() {
    let sandbox = Sandbox::new();
    let add = r#"{"name":"add_note","arguments":{"title":"Shopping","body":"Milk"}}"#;
    let ran = sandbox.run(&["call", "tools/call", add]);
    assert_eq!(printed(&ran, 0)["content"][0]["text"], "Saved shopping.");
    assert_eq!(sandbox.read("notes/shopping.md"), "Milk");
    assert!(ran.stderr.contains(r#"client -> {"jsonrpc":"2.0","id":1,"method":"tools/call""#));
    assert!(ran.stderr.contains(r#"server <- {"jsonrpc":"2.0","id":1,"result""#));
    assert_eq!(printed(&sandbox.run(&["call", "tools/call", add]), 1)["isError"], true);
}

#[test]
fn an_error_is_printed_with_status_1() {
    assert_eq!(printed(&Sandbox::new().run(&["call", "no/such"]), 1)["code"], -32601);
}

#[test]
fn each_revision_is_spoken_without_a_finding() {
    for revision in REVISIONS {
        let sandbox = Sandbox::new();
        let call = ["call", "tools/call", ECHO, "--log", "log", "--revision", revision];
        let ran = sandbox.run(&[&call[..], &["--", BINARY, "serve", "-q"]].concat());
        assert_eq!(printed(&ran, 0)["content"][0]["text"], "hi");
        let entries = entries(&sandbox, "log");
        assert!(entries[0].to_string().contains(revision));
        assert!(entries.iter().all(|entry| entry["findings"].is_null()), "{entries:#?}");
    }
}

#[test]
fn a_method_of_one_era_picks_that_era() {
    let call = |method| printed(&Sandbox::new().run(&["call", method]), 0);
    assert_eq!(call("ping"), json!({}));
    assert_eq!(call("initialize")["protocolVersion"], "2025-11-25");
    assert_eq!(call("server/discover")["resultType"], "complete");
}

#[test]
fn params_go_out_on_one_line_as_they_were_spelled() {
    let params =
        "\u{feff}{\r\n\"n\": 123456789012345678901234567890,\r\n\"_meta\": {\"a/b\": 1.50}}";
    let ran = Sandbox::new().feed(&["call", "tools/list", "-"], params);
    assert!(ran.stderr.contains(r#""params":{"n":123456789012345678901234567890,"_meta":{"#));
    assert!(ran.stderr.contains(r#","a/b":1.50}}}"#), "{ran:#?}");
}

#[test]
fn bad_arguments_name_their_cause_and_repeat_no_secret() {
    let url = &canned::serve(drop);
    for (args, cause) in [
        (&["{password:hunter2}"][..], "double quotes"),
        (&["[1]"], "an array"),
        (&[r#"{"jsonrpc":"2.0","method":"ping"}"#], "only its params"),
        (&["--url", "no-scheme/?key=hunter2"], "http://"),
        (&["--url", url, "--header", "Bearer hunter2"], "Name: value"),
        (&["--", "no-such-server"], "command not found"),
    ] {
        let ran = Sandbox::new().run(&[&["call", "tools/list"], args].concat());
        assert!(complaint(&ran).contains(cause) && !ran.stderr.contains("hunter2"), "{ran:#?}");
    }
}
