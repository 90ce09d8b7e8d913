//! `mcp-loupe show`.

use std::{
    fs::OpenOptions,
    io::{BufRead, BufReader, Lines, Write},
    path::Path,
    process::{Child, ChildStdout},
};

use serde_json::{Value, json};

use crate::{
    replay::{Client, tool},
    support::Sandbox,
};

/// One line of a capture, `millis` into it.
pub fn entry(millis: u32, from: &str, mut message: Value) -> String {
    message["jsonrpc"] = "2.0".into();
    let time = format!("2026-08-01T10:00:{:02}.{:03}Z", millis / 1000, millis % 1000);
    format!("{}\n", json!({ "from": from, "time": time, "conn": "c", "message": message }))
}

pub fn call(millis: u32, id: u32, tool: &str) -> String {
    entry(millis, "client", json!({ "id": id, "method": "tools/call", "params": { "name": tool } }))
}

pub fn result(millis: u32, id: u32, text: &str) -> String {
    let content = json!([{ "type": "text", "text": text }]);
    entry(millis, "server", json!({ "id": id, "result": { "content": content } }))
}

pub fn opening() -> String {
    let peer = |info: &str, name: &str, capability: &str| {
        let program = json!({ "name": name, "version": "1" });
        json!({ "protocolVersion": "2025-11-25", "capabilities": { capability: {} }, info: program })
    };
    let params = peer("clientInfo", "editor", "roots");
    entry(0, "client", json!({ "id": 0, "method": "initialize", "params": params }))
        + &entry(2, "server", json!({ "id": 0, "result": peer("serverInfo", "library", "tools") }))
        + &entry(3, "client", json!({ "method": "notifications/initialized" }))
}

/// Two calls at once, of which the slower fails.
pub fn conversation() -> String {
    let error = json!({ "id": 1, "error": { "code": -32603, "message": "out of ink" } });
    opening()
        + &call(10, 1, "print")
        + &call(11, 2, "search")
        + &result(31, 2, &format!("{} Needle", "hay ".repeat(200)))
        + &entry(1510, "server", error)
}

pub fn append(path: &Path, text: &str) {
    OpenOptions::new().append(true).open(path).unwrap().write_all(text.as_bytes()).unwrap();
}

/// A command that runs until the test is over.
pub struct Running(Child, Lines<BufReader<ChildStdout>>);

impl Running {
    pub fn start(sandbox: &Sandbox, args: &[&str]) -> Self {
        let mut child = sandbox.command(args).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        Self(child, lines)
    }

    /// Waits for the next line of output that holds `text`.
    pub fn line_with(&mut self, text: &str) -> String {
        self.1.by_ref().map(Result::unwrap).find(|line| line.contains(text)).expect(text)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The output with each run of spaces as one.
fn show(capture: &str, options: &[&str]) -> String {
    let sandbox = Sandbox::new();
    sandbox.write("c.jsonl", capture);
    let ran = sandbox.run(&[&["show", "c.jsonl"], options].concat());
    assert_eq!((ran.status, &*ran.stderr), (Some(0), ""));
    let squeeze = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n";
    ran.stdout.lines().map(squeeze).collect()
}

fn row_lines(output: &str) -> Vec<u32> {
    let rows = output.lines().filter(|line| line.contains(['→', '←']));
    rows.filter_map(|row| row.split(' ').next()?.parse().ok()).collect()
}

#[test]
fn replies_stand_with_their_requests_above_a_summary() {
    let output = show(&conversation(), &[]);
    for expected in [
        "→ tools/call print 1.5 s error -32603 out of ink\n",
        "→ tools/call search 20.0 ms ok hay hay",
        "client editor 1 (roots)\nserver library 1 (tools)\nrevision 2025-11-25\n",
        "traffic 7 frames, 3 requests, 1 failed",
        "slowest 1.5 s line 4 tools/call print\n20.0 ms line 5",
    ] {
        assert!(output.contains(expected), "{expected} is not in:\n{output}");
    }
}

#[test]
fn filters_pick_rows() {
    let rows = |options| row_lines(&show(&conversation(), options));
    assert_eq!(rows(&[]), [1, 3, 4, 5]);
    assert_eq!(rows(&["--method", "Tools"]), [4, 5]);
    assert_eq!(rows(&["--method", "initialize", "--method", "tool"]), [1]);
    assert_eq!(rows(&["--errors"]), [4]);
    assert_eq!(rows(&["--search", "needle"]), [5]);
    assert!(rows(&["--conn", "other"]).is_empty());
    let escaped = conversation().replace("Needle", r"\u00c9t\u00e9");
    assert_eq!(row_lines(&show(&escaped, &["--search", "été"])), [5]);
}

#[test]
fn nothing_from_the_wire_reaches_the_terminal_as_a_control() {
    let hostile = "\u{1b}]0;x\u{7}\u{9b}\u{202e}";
    let capture = conversation().replace("editor", r"\u001b[2J").replace(r#""c""#, r#""\u001b""#)
        + &call(2000, 3, hostile)
        + &result(2001, 3, hostile)
        + &entry(2002, "server", json!({ "method": hostile, "params": { hostile: 1 } }))
        + &format!("{}\n", json!({ "from": "server", "raw": hostile }))
        + &format!("{}\n", json!({ "from": "server", "stderr": hostile }));
    let sandbox = Sandbox::new();
    sandbox.write("c.jsonl", capture);
    // With colour forced, no escape sequence is stripped on the way out.
    let mut command = sandbox.command(&["show", "c.jsonl", "--payloads"]);
    let output = command.env("CLICOLOR_FORCE", "1").output().unwrap().stdout;
    let output = String::from_utf8(output).unwrap();
    assert!(output.contains(r"\u{1b}]0;x\u{7}") && output.contains("\u{1b}[0m"), "{output}");
    for raw in ["\u{1b}]", "\u{1b}[2J", "\u{7}", "\u{9b}", "\u{202e}"] {
        assert!(!output.contains(raw), "{raw:?} is in {output:?}");
    }
}

#[test]
fn a_reply_that_comes_long_after_its_request_has_a_row_of_its_own() {
    let noise = format!("{}\n", json!({ "from": "server", "stderr": "working" })).repeat(10_000);
    let capture = opening() + &call(10, 1, "slow") + &noise + &result(9010, 1, "done");
    let output = show(&capture, &["--method", "tools/call"]);
    assert!(output.contains("→ tools/call slow waiting\n"), "{output}");
    assert!(output.contains("↳ tools/call slow 9.0 s ok done\n"), "{output}");
}

#[test]
fn what_cannot_be_shown_is_explained() {
    let sandbox = Sandbox::new();
    sandbox.write("bad.jsonl", opening() + "not an entry\n");
    for (args, cause) in [
        (&["show"][..], "record one with"),
        (&["show", "absent.jsonl"], "cannot read absent.jsonl"),
        (&["show", "bad.jsonl"], "not entries"),
    ] {
        let ran = sandbox.run(args);
        assert!(ran.status == Some(2) && ran.stderr.contains(cause), "{ran:?}");
    }
    assert!(show(&(opening() + r#"{"from":"cli"#), &[]).contains("cut short"));
}

#[test]
fn following_shows_late_replies_and_newer_captures() {
    let sandbox = Sandbox::new();
    let first = sandbox.write("captures/1.jsonl", opening() + &call(10, 1, "slow"));
    let mut show = Running::start(&sandbox, &["show", "--follow"]);
    assert!(show.line_with("slow").contains("waiting"));
    sandbox.write("captures/2.jsonl", conversation());
    show.line_with("2.jsonl");
    show.line_with("out of ink");
    append(&first, &result(500, 1, "at last"));
    show.line_with("1.jsonl");
    assert!(show.line_with("slow").contains("at last"));
}

#[test]
fn a_finding_stands_under_its_row() {
    let wrong = result(2001, 3, "seven").replace(r#""seven""#, "7");
    let output = show(&(conversation() + &call(2000, 3, "count") + &wrong), &["--findings"]);
    let lines: Vec<_> = output.lines().collect();
    assert_eq!(row_lines(&output), [8]);
    assert!(lines[2].starts_with("error["), "{output}");
    assert!(lines[2].ends_with("(server, line 9 at /result/content/0/text)"), "{output}");
    assert!(lines[3].starts_with("help: "), "{output}");
    assert!(output.ends_with("findings 1 error, 0 warnings\n"), "{output}");
}

#[test]
fn a_finding_about_a_value_that_was_then_masked_is_shown_once() {
    let sandbox = Sandbox::new();
    let schema = json!({ "type": "object", "properties": { "api_key": { "type": "string" } } });
    let tools = json!({ "tools": [{ "name": "login", "inputSchema": schema }] });
    let listed = entry(0, "client", json!({ "id": 1, "method": "tools/list" }))
        + &entry(1, "server", json!({ "id": 1, "result": tools }));
    sandbox.write("server.jsonl", listed);
    let mut client = Client::start(&sandbox, &["mock", "server.jsonl", "--log=capture.jsonl"]);
    client.initialize("2025-11-25");
    client.ask(json!({ "id": 1, "method": "tools/list" }));
    client.ask(tool("login", json!({ "api_key": 12_345_678 })));
    client.ask(json!({ "id": 2, "method": "tools/call", "params": { "password": "x" } }));
    drop(client);

    let output = sandbox.run(&["show", "capture.jsonl", "--findings"]).stdout;
    assert_eq!(output.matches("at /params/arguments/api_key)").count(), 1, "{output}");
    assert_eq!(output.matches("needs `name`").count(), 1, "{output}");
    let output = sandbox.run(&["check", "capture.jsonl", "--format", "json"]).stdout;
    assert_eq!(output.matches("/params/arguments/api_key").count(), 1, "{output}");
    assert!(!output.contains("12345678"), "{output}");
}

#[test]
fn a_reply_may_spell_its_id_as_another_number_for_show_as_for_check() {
    let capture = opening() + &call(10, 1, "a").replace(r#""id":1"#, r#""id":1.0"#);
    let capture = capture + &result(11, 1, "done");
    let output = show(&capture, &[]);
    assert!(output.contains("ok done") && output.contains(" 0 failed"), "{output}");
    let sandbox = Sandbox::new();
    sandbox.write("c.jsonl", capture);
    assert_eq!(sandbox.run(&["check", "c.jsonl"]).status, Some(0));
}

#[test]
fn a_request_that_is_answered_in_the_next_part_of_a_run_has_not_failed() {
    let sandbox = Sandbox::new();
    let header =
        |second| json!({ "loupe": 1, "pid": 1, "time": format!("2026-08-01T10:00:0{second}Z") });
    let gap = json!({ "from": "server", "gap": "this run's earlier entries are in another file" });
    sandbox.write("1.jsonl", format!("{}\n{}{}", header(0), opening(), call(10, 1, "slow")));
    assert!(sandbox.run(&["show", "1.jsonl"]).stdout.contains(" 1 failed"));
    sandbox.write("2.jsonl", format!("{}\n{gap}\n{}", header(1), result(1000, 1, "done")));
    let output = sandbox.run(&["show", "1.jsonl"]).stdout;
    assert!(output.contains(" 0 failed, 1 unknown"), "{output}");
}
