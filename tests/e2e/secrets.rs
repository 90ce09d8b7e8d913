//! Secrets stay out of captures, logs and reports, and ordinary data stays in.

use std::{
    io::{BufRead, BufReader},
    process::Child,
};

use serde_json::json;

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
