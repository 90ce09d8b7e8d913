//! `check FILE...`.

use serde_json::{Value, json};

use crate::support::Sandbox;

const PING: &str = r#"{"from":"client","message":{"jsonrpc":"2.0","id":1,"method":"ping"}}"#;
const PONG: &str = r#"{"from":"server","message":{"jsonrpc":"2.0","id":1,"result":{}}}"#;
const BANNER: &str = r#"{"from":"server","raw":"ready \u001b[2J"}"#;

fn with_capture(lines: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("a.jsonl", lines.join("\n"));
    sandbox
}

#[test]
fn a_sound_capture_passes_from_a_file_or_a_pipe() {
    let sandbox = with_capture(&[PING, PONG]);
    for ran in
        [sandbox.run(&["check", "a.jsonl"]), sandbox.feed(&["check", "-"], sandbox.read("a.jsonl"))]
    {
        assert_eq!((ran.status, &*ran.stdout), (Some(0), "0 errors and 0 warnings in 2 frames\n"));
    }
}

#[test]
fn a_fault_is_shown_once_in_its_place_and_escaped() {
    let ran = with_capture(&[PING, BANNER, BANNER, PONG]).run(&["check", "a.jsonl"]);
    assert_eq!(ran.status, Some(1));
    for part in [
        "error[stray-output]",
        "a.jsonl:2",
        r"ready \u{1b}[2J",
        "the server's fault, and 1 more like it",
        "stderr",
        "1 error and",
    ] {
        assert!(ran.stdout.contains(part), "{part}: {}", ran.stdout);
    }
    assert!(!ran.stdout.contains('\x1b'));
}

#[test]
fn a_long_frame_is_shown_around_its_fault() {
    let padding = "é".repeat(50_000);
    let params = json!({ "a": padding, "_meta": 17, "z": padding });
    let ping = json!({ "from": "client", "message": { "jsonrpc": "2.0", "id": 1, "method": "ping", "params": params } });
    let ran = with_capture(&[&ping.to_string(), PONG]).run(&["check", "a.jsonl"]);
    let lines: Vec<_> = ran.stdout.lines().collect();
    let column = |line: &str, part| line.find(part).map(|at| line[..at].chars().count());
    let marked = lines.windows(2).find(|pair| pair[1].contains(" ^^ ")).expect(&ran.stdout);
    assert_eq!(column(marked[0], "17"), column(marked[1], "^^"));
    assert!(ran.stdout.len() < 1000, "{}", ran.stdout);
}

#[test]
fn json_has_the_findings_of_every_file() {
    let sandbox = with_capture(&[BANNER, BANNER]);
    sandbox.write("b.jsonl", PING);
    let ran = sandbox.run(&["check", "--format", "json", "a.jsonl", "b.jsonl"]);
    let output: Value = serde_json::from_str(&ran.stdout).unwrap();
    let summary = |finding: &Value| {
        ["file", "line", "rule", "severity", "from", "count"].map(|key| finding[key].clone())
    };
    let found: Vec<_> = output["findings"].as_array().unwrap().iter().map(summary).collect();
    let expected = json!([
        ["a.jsonl", 1, "stray-output", "error", "server", 2],
        ["b.jsonl", 1, "unanswered-request", "warning", "server", 1],
    ]);
    assert_eq!((ran.status, json!(found)), (Some(1), expected));
}

#[test]
fn options_decide_what_fails() {
    let sandbox = with_capture(&[PING, BANNER]);
    let status = |options: &[&str]| sandbox.run(&[&["check", "a.jsonl"], options].concat()).status;
    assert_eq!(status(&["--allow", "stray-output"]), Some(0));
    assert_eq!(status(&["--allow", "Stray_Output", "--deny-warnings"]), Some(1));
    assert_eq!(status(&["--allow", "stray-output,unanswered-request", "--deny-warnings"]), Some(0));
    assert_eq!(status(&["--allow", "stray"]), Some(2));
}

#[test]
fn a_torn_last_line_is_noted_and_an_unreadable_file_is_an_error() {
    let ran = with_capture(&[PING, PONG, &PING[..30]]).run(&["check", "a.jsonl"]);
    assert_eq!(ran.status, Some(0));
    assert!(ran.stderr.starts_with("note: a.jsonl: line 3"), "{ran:?}");
    for (file, cause) in [("a.jsonl", "line 2"), ("absent.jsonl", "absent.jsonl")] {
        let ran = with_capture(&[PING, "hello", PONG]).run(&["check", file]);
        assert!(ran.status == Some(2) && ran.stderr.contains(cause), "{ran:?}");
    }
}

#[test]
fn a_rule_is_explained() {
    let ran = Sandbox::new().run(&["check", "--explain", "null-params"]);
    assert_eq!(ran.status, Some(0));
    for part in
        ["null-params (error)", "Remedy:", r#""params":null"#, "https://modelcontextprotocol.io/"]
    {
        assert!(ran.stdout.contains(part), "{part}: {}", ran.stdout);
    }
}

#[test]
fn a_finding_about_settings_is_explained() {
    let ran = Sandbox::new().run(&["check", "--explain", "Relative_Path"]);
    assert!(ran.status == Some(0) && ran.stdout.contains("depends on a folder"), "{ran:?}");
}

#[test]
fn wildcards_are_nobodys_fault() {
    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/revisions");
    let ran = Sandbox::new().run(&["check", fixtures, "--format", "json"]);
    let report: serde_json::Value = serde_json::from_str(&ran.stdout).unwrap();
    let findings = report["findings"].as_array().unwrap();
    assert!(findings.iter().all(|finding| finding["from"] == "client"), "{report:#}");
}

#[test]
fn a_file_without_frames_does_not_pass() {
    let sandbox = Sandbox::new();
    sandbox.write("empty.jsonl", "# nothing was recorded\n");
    let ran = sandbox.run(&["check", "empty.jsonl"]);
    assert!(ran.status == Some(2) && ran.stderr.contains("no frames"), "{ran:?}");
}

#[test]
fn a_server_named_without_its_dashes_gets_the_way_out() {
    for command in [&["check"][..], &["replay"], &["tap"], &["call", "ping"]] {
        let ran = Sandbox::new().run(&[command, &["./server.py"]].concat());
        assert!(ran.status == Some(2) && ran.stderr.contains("`-- COMMAND ARGS...`"), "{ran:?}");
    }
}

#[test]
fn a_junit_report_has_a_case_for_each_finding_and_replaces_only_a_report() {
    let sandbox = with_capture(&[PING, BANNER, PONG]);
    sandbox.write("clean.jsonl", [PING, PONG].join("\n"));
    sandbox.write("waiting.jsonl", PING);
    let args = ["check", "a.jsonl", "clean.jsonl", "waiting.jsonl", "--junit", "out/check.xml"];
    for (more, failures) in [(&[][..], 1), (&["--deny-warnings"], 2)] {
        assert_eq!(sandbox.run(&[&args, more].concat()).status, Some(1));
        let report = sandbox.read("out/check.xml");
        assert!(report.contains(r#"tests="3""#), "{report}");
        assert!(report.contains(&format!(r#"failures="{failures}""#)), "{report}");
        assert!(report.contains("a.jsonl:2") && !report.contains('\x1b'), "{report}");
    }
    sandbox.write("renamed.log", PING);
    for name in ["waiting.jsonl", "renamed.log"] {
        let ran = sandbox.run(&["check", "--junit", name, "a.jsonl"]);
        assert_eq!((ran.status, &*sandbox.read(name)), (Some(2), PING));
    }
}

#[test]
fn the_parts_of_a_split_capture_are_one_run() {
    let sandbox = Sandbox::new();
    let header = |second, part| json!({ "loupe": 1, "time": format!("2027-01-02T00:00:0{second}Z"), "pid": 1, "part": part });
    let gap = r#"{"from":"server","gap":"this run's earlier entries are in another file"}"#;
    sandbox.write("run/z.jsonl", format!("{}\n{PING}\n", header(1, None)));
    sandbox.write("run/a.jsonl", format!("{}\n{gap}\n{PONG}\n{PONG}\n", header(2, Some(2))));
    let ran = sandbox.run(&["check", "run", "--format", "json"]);
    let report: Value = serde_json::from_str(&ran.stdout).unwrap();
    let [finding] = &report["findings"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!((&finding["rule"], &finding["line"]), (&json!("answered-twice"), &json!(4)));
    assert!(finding["file"].as_str().unwrap().ends_with("a.jsonl"));
}
