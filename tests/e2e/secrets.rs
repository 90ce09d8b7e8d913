//! Secrets stay out of captures, logs and reports, and ordinary data stays in.

use std::{
    io::{BufRead, BufReader},
    process::Child,
};

use serde_json::{Value, json};

use crate::support::{Sandbox, Talk, json_lines, tool_call};

fn assert_hidden(texts: &[&str], secrets: &[&str]) {
    for text in texts {
        for secret in secrets {
            assert!(!text.contains(secret), "{secret} is in {text}");
        }
    }
}

/// A server on HTTP, which ends when this is dropped.
struct Listening(Child);

impl Listening {
    /// Also gives the server's URL.
    fn start(sandbox: &Sandbox, args: &[&str]) -> (Self, String) {
        let mut server = Self(sandbox.command(args).spawn().unwrap());
        let lines = BufReader::new(server.0.stderr.as_mut().unwrap()).lines().map(Result::unwrap);
        let mut urls = lines.filter_map(|line| {
            line.split_whitespace().find(|word| word.starts_with("http://")).map(String::from)
        });
        let url = urls.next().unwrap();
        drop(urls);
        (server, url)
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn what_the_user_gave_for_a_url_is_masked_wherever_it_turns_up() {
    let sandbox = Sandbox::new();
    let (_server, url) = Listening::start(&sandbox, &["serve", "--http", "127.0.0.1:0"]);
    let url = format!("{url}?team=plain-first&v=no");
    let params = json!({ "name": "echo", "arguments": { "message": "plain-first plain-second" } });
    let options = ["--revision", "2025-11-25", "--header", "X-Honeycomb-Team: plain-second"];
    let call = ["call", "tools/call", &params.to_string(), "--log", "c.jsonl", "--url", &url];
    let ran = sandbox.run(&[&call[..], &options].concat());
    assert!(ran.stdout.contains("plain-first plain-second"), "{ran:?}");
    let capture = sandbox.read("c.jsonl");
    assert_hidden(&[&capture, &ran.stderr], &["plain-first", "plain-second", "v=no"]);
    let sessions = json_lines(&capture)
        .into_iter()
        .map(|entry| entry["http"]["headers"]["mcp-session-id"].clone());
    let sessions = Vec::from_iter(sessions.filter(|id| !id.is_null()));
    assert!(sessions.len() > 2 && sessions.iter().all(|id| id == "[masked:session]"), "{capture}");
    assert_eq!(sandbox.run(&["check", "c.jsonl"]).status, Some(0));
}

#[cfg(unix)]
#[test]
fn a_started_server_s_secrets_stay_out_of_the_capture_and_the_error() {
    let script = r#"echo "using $DB_PASS and $2 in $MODE" >&2
        printf '%s\n' '-----BEGIN PRIVATE KEY-----' MIIEvQIBADANBgkqhkiG9w0B QUJD '-----END PRIVATE KEY-----' >&2"#;
    let sandbox = Sandbox::new();
    sandbox.write("server.sh", script);
    for command in [&["call", "tools/list", "--log", "c.jsonl"][..], &["check"]] {
        let args =
            [command, &["--", "sh", "server.sh", "--api-key", "plain-second", "--password", "QUJ"]]
                .concat();
        let variables = [("DB_PASS", "plain-first"), ("MODE", "production")];
        let ran = sandbox.command(&args).envs(variables).output().unwrap();
        let said = String::from_utf8([ran.stdout, ran.stderr].concat()).unwrap();
        assert!(said.contains("[masked:DB_PASS] and [masked:api-key] in production"), "{said}");
        assert_hidden(&[&sandbox.read("c.jsonl"), &said], &["plain-", "MIIE", "QUJ"]);
    }
}

#[test]
fn the_handler_s_lines_hide_a_secret_of_an_earlier_message() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&["serve"]);
    command.env("RUST_LOG", "debug");
    let mut server = Talk::start(command);
    server.tool("echo", json!({ "message": "hi", "password": "swordfish" }));
    server.tool("echo", json!({ "message": "it was swordfish" }));
    server.finish();
    let stderr = std::io::read_to_string(server.child.stderr.take().unwrap()).unwrap();
    assert!(stderr.contains("it was [masked:password]"), "{stderr}");
    assert_hidden(&[&stderr], &["swordfish"]);
}

#[test]
fn a_later_run_in_the_same_file_gives_its_secrets_other_masks() {
    let sandbox = Sandbox::new();
    for password in ["first", "second"] {
        let call = tool_call(1, "echo", json!({ "message": "hi", "password": password }));
        sandbox.feed(&["serve", "--log", "c.jsonl"], call.to_string());
    }
    let capture = sandbox.read("c.jsonl");
    assert!(capture.contains("[masked:password]") && capture.contains("[masked:password.2]"));
}

/// A server whose `login` issues a token, with `$ISSUED` as its JSON, and whose other tools say
/// whether they were given that token and what else they were given.
const ISSUER: &str = r#"while read -r line; do
    id=${line#*'"id":'}; id=${id%%,*}
    case $line in
        *login*) data="{\"token\":$ISSUED}" ;;
        *"$ISSUED"*) data='{"user":"known"}' ;;
        *first1*) data='{"user":"ann"}' ;;
        *) data='{"user":"nobody"}' ;;
    esac
    echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":{\"content\":[],\"structuredContent\":$data}}"
done"#;

/// Records these calls of the issuer in `c.jsonl`.
fn record(sandbox: &Sandbox, calls: &[(&str, Value)]) {
    sandbox.write("issuer.sh", ISSUER);
    let mut command = sandbox.command(&["tap", "--log", "c.jsonl", "--", "sh", "issuer.sh"]);
    command.env("ISSUED", r#""q7Zr2LxV9mWk4TbN8cHs""#);
    let mut server = Talk::start(command);
    for (id, (tool, arguments)) in (1..).zip(calls) {
        server.ask(tool_call(id, tool, arguments.clone()));
    }
    server.finish();
}

/// The status and the output of a replay of `c.jsonl` against the issuer.
fn replay(sandbox: &Sandbox, options: &[&str], variables: &[(&str, &str)]) -> (i32, String) {
    let args = [&["replay", "c.jsonl"], options, &["--", "sh", "issuer.sh"]].concat();
    let ran = sandbox.command(&args).envs(variables.iter().copied()).output().unwrap();
    (ran.status.code().unwrap(), String::from_utf8([ran.stdout, ran.stderr].concat()).unwrap())
}

#[cfg(unix)]
#[test]
fn an_issued_secret_is_carried_and_its_mask_matches_only_a_secret() {
    let sandbox = Sandbox::new();
    record(&sandbox, &[("login", json!({})), ("use", json!({ "a": "q7Zr2LxV9mWk4TbN8cHs" }))]);
    let capture = sandbox.read("c.jsonl");
    let issued = |json| replay(&sandbox, &[], &[("ISSUED", json)]);
    let fresh = r#""Hj5Kp0WqX3vB7nZc1Rfy""#;
    assert_eq!(issued(fresh).0, 0, "{}", issued(fresh).1);
    for changed in ["null", r#""BTC""#, r#"{"a":1}"#] {
        let (status, report) = issued(changed);
        assert!(status != 0 && report.contains("/token"), "{changed}: {report}");
    }

    sandbox.write("c.jsonl", capture.replace(r#""token":"#, r#""old":"#));
    let (status, report) = replay(&sandbox, &["--update"], &[("ISSUED", fresh)]);
    assert_eq!((status, issued(fresh).0), (0, 0), "{report}");
    assert_hidden(&[&report, &sandbox.read("c.jsonl")], &["Hj5K"]);

    let mut mock = Talk::start(sandbox.command(&["mock", "c.jsonl"]));
    let token = mock.ask(tool_call(1, "login", json!({})))["result"]["structuredContent"].take();
    let used = mock.ask(tool_call(2, "use", json!({ "a": token["token"] })));
    assert_eq!(used["result"]["structuredContent"]["user"], "known", "{used}");
}

#[cfg(unix)]
#[test]
fn a_mask_of_the_first_release_still_stands_for_any_value() {
    let sandbox = Sandbox::new();
    record(&sandbox, &[("login", json!({}))]);
    // Its recorder marked such an entry, and its `--update` did not.
    for mark in [r#","numbered":true"#, r#","masked":true"#] {
        sandbox.write("c.jsonl", sandbox.read("c.jsonl").replace(mark, ""));
        for (json, status) in [(r#""BTC""#, 0), (r#"{"a":1}"#, 0), ("null", 1)] {
            assert_eq!(replay(&sandbox, &[], &[("ISSUED", json)]).0, status, "{json}");
        }
    }

    // A mask that today's `--update` writes stands only for a secret.
    sandbox.write("c.jsonl", sandbox.read("c.jsonl").replace("[masked:token]", "none"));
    assert_eq!(replay(&sandbox, &["--update"], &[("ISSUED", r#""Hj5Kp0WqX3vB7nZc1Rfy""#)]).0, 0);
    assert_eq!(replay(&sandbox, &[], &[("ISSUED", r#""BTC""#)]).0, 1);
}

#[cfg(unix)]
#[test]
fn calls_that_differ_only_in_secrets_are_told_apart_or_refused() {
    let sandbox = Sandbox::new();
    let call = |password| ("who", json!({ "password": password }));
    record(&sandbox, &[call("first1"), call("second2"), ("price", json!({ "token": "BTC" }))]);
    let variables = [
        ("ISSUED", "none"),
        ("MCP_LOUPE_SECRET_PASSWORD", "first1"),
        ("MCP_LOUPE_SECRET_PASSWORD_2", "second2"),
    ];
    assert_eq!(replay(&sandbox, &[], &variables).0, 0);
    let (status, report) = replay(&sandbox, &[], &variables[..2]);
    assert!(status == 2 && report.contains("MCP_LOUPE_SECRET_PASSWORD_2"), "{report}");

    let ask = |variables: &[(&str, &str)], (tool, arguments)| {
        let mut command = sandbox.command(&["mock", "c.jsonl"]);
        command.envs(variables.iter().copied());
        Talk::start(command).ask(tool_call(1, tool, arguments)).to_string()
    };
    assert!(ask(&[], call("second2")).contains("differ only in their secrets"));
    assert!(ask(&variables, call("second2")).contains("nobody"));
    assert!(ask(&variables, call("first1")).contains("ann"));
    assert!(ask(&[], ("price", json!({ "token": "DOGE" }))).contains("no such request"));
}

#[test]
fn a_secret_that_was_sent_has_to_come_back_as_it_was() {
    let sandbox = Sandbox::new();
    let echo =
        |id, message| tool_call(id, "echo", json!({ "message": message, "password": message }));
    sandbox.feed(
        &["serve", "--log", "c.jsonl"],
        format!("{}\n{}\n", echo(1, "first1"), echo(2, "second2")),
    );
    let capture = sandbox.read("c.jsonl");
    let swapped = capture.replace(r#""text":"[masked:password.2]"#, r#""text":"[masked:password]"#);
    for (capture, status) in [(capture, 0), (swapped, 1)] {
        sandbox.write("c.jsonl", capture);
        let variables = [("MCP_LOUPE_SECRET_PASSWORD", "a"), ("MCP_LOUPE_SECRET_PASSWORD_2", "b")];
        let ran = sandbox.command(&["replay", "c.jsonl"]).envs(variables).output().unwrap();
        assert_eq!(ran.status.code(), Some(status), "{ran:?}");
    }
}
