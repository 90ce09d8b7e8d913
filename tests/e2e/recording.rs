//! The envelope log: the capture file and the lines on stderr.

use std::{fs, thread};

use serde_json::{Value, json};

use crate::support::{Sandbox, Talk, json_lines, tool_call};

fn echoes(count: u64) -> String {
    (0..count)
        .map(|id| format!("{}\n", tool_call(id, "echo", json!({ "message": "hi" }))))
        .collect()
}

fn frames(capture: &str) -> Vec<Value> {
    let is_frame =
        |entry: &Value| ["message", "raw", "base64"].iter().any(|key| entry.get(key).is_some());
    json_lines(capture).into_iter().filter(is_frame).collect()
}

#[test]
fn by_default_every_frame_goes_to_a_private_file_and_to_stderr() {
    let sandbox = Sandbox::new();
    let odd = r#"{"jsonrpc": "2.0", "id":1, "id":2,"method":"ping"}"#;
    let ran = sandbox.feed(&["serve"], [odd.as_bytes(), b"\n\xff\n\x1b[2J\r\n"].concat());
    let file = fs::read_dir(sandbox.path("captures")).unwrap().next().unwrap().unwrap();
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&file.metadata().unwrap()) & 0o777, 0o600);
    let capture = fs::read_to_string(file.path()).unwrap();
    assert!(capture.starts_with(r#"{"loupe":1,"#), "{capture}");
    for kept in [odd, r#""base64":"/w==""#, r#""raw":"\u001b[2J\r""#] {
        assert!(capture.contains(kept), "{kept} is not in {capture}");
    }
    assert_eq!(frames(&capture).len(), 6);
    assert!(ran.stderr.contains("server <- ping id=2 ok in "), "{}", ran.stderr);
    assert!(!ran.stderr.contains('\x1b'), "{}", ran.stderr);
}

#[test]
fn a_capture_that_says_how_its_server_started_is_in_format_2() {
    let sandbox = Sandbox::new();
    let server = env!("CARGO_BIN_EXE_mcp-loupe");
    sandbox.feed(&["call", "tools/list", "--log", "new.jsonl", "--", server, "serve"], "");
    let capture = json_lines(&sandbox.read("new.jsonl"));
    assert_eq!((&capture[0]["loupe"], capture[1]["started"].is_object()), (&json!(2), true));
}

#[test]
fn a_recording_of_the_built_in_server_outlasts_its_release() {
    let sandbox = Sandbox::new();
    sandbox.feed(&["serve", "--log", "now.jsonl"], echoes(1));
    let (now, old) = (env!("CARGO_PKG_VERSION"), "0.0.7");
    let capture = sandbox.read("now.jsonl").replace(&format!("\"{now}\""), &format!("\"{old}\""));
    assert_eq!(capture.matches(old).count(), 2, "{capture}");
    sandbox.write("old.jsonl", capture);
    let ran = sandbox.feed(&["replay", "old.jsonl"], "");
    assert_eq!(ran.status, Some(0), "{}", ran.stdout);
}

#[test]
fn secrets_are_masked_in_all_that_is_written_unless_asked() {
    let call =
        tool_call(1, "echo", json!({ "api_key": "s3cr3t-value", "message": "it is s3cr3t-value" }));
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&["serve", "--log", "masked.jsonl"]);
    command.env("RUST_LOG", "trace");
    let mut server = Talk::start(command);
    assert_eq!(server.ask(&call)["result"]["content"][0]["text"], "it is s3cr3t-value");
    server.finish();
    let stderr = std::io::read_to_string(server.child.stderr.take().unwrap()).unwrap();
    let capture = sandbox.read("masked.jsonl");
    assert!(!capture.contains("s3cr3t") && !stderr.contains("s3cr3t"), "{capture}{stderr}");
    assert!(stderr.contains("DEBUG request tools/call"), "{stderr}");
    assert!(frames(&capture).iter().all(|entry| entry["masked"] == true));

    sandbox.feed(&["serve", "--no-redact", "--log", "plain.jsonl"], call.to_string());
    assert_eq!(frames(&sandbox.read("plain.jsonl"))[0]["message"], call);
}

#[test]
fn several_processes_append_whole_lines_to_one_file() {
    let sandbox = Sandbox::new();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| sandbox.feed(&["serve", "-q", "--log", "shared.jsonl"], echoes(500)));
        }
    });
    let capture = sandbox.read("shared.jsonl");
    // A process that starts while another is writing ends that line too, to be safe.
    let frames =
        frames(&Vec::from_iter(capture.lines().filter(|line| !line.is_empty())).join("\n"));
    let conversations: std::collections::HashSet<_> =
        frames.iter().map(|entry| &entry["conn"]).collect();
    assert_eq!((frames.len(), conversations.len()), (4000, 4));
}

#[cfg(unix)]
#[test]
fn sigterm_flushes_the_capture() {
    use rustix::process::{Pid, Signal, kill_process};
    let sandbox = Sandbox::new();
    let mut server = Talk::start(sandbox.command(&["serve", "--log", "capture.jsonl"]));
    server.tool("echo", json!({ "message": "hi" }));
    let _still_open = server.child.stdin.take();
    kill_process(Pid::from_child(&server.child), Signal::TERM).unwrap();
    assert_eq!(server.finish(), Some(0));
    assert_eq!(frames(&sandbox.read("capture.jsonl")).len(), 2);
}

#[test]
fn a_stderr_that_nobody_reads_stalls_nothing() {
    let sandbox = Sandbox::new();
    let mut server = Talk::start(sandbox.command(&["serve", "--log", "capture.jsonl"]));
    for _ in 0..2000 {
        assert_eq!(server.tool("echo", json!({ "message": "hi" })), "hi");
    }
    assert_eq!(server.finish(), Some(0));
    assert_eq!(frames(&sandbox.read("capture.jsonl")).len(), 4000);
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_costs_only_the_capture_and_says_so() {
    let ran = Sandbox::new().feed(&["serve", "--log", "/dev/full"], echoes(10));
    assert_eq!((json_lines(&ran.stdout).len(), ran.status), (10, Some(0)));
    assert!(
        ran.stderr.contains("No space left") && ran.stderr.contains("21 entries were dropped"),
        "{}",
        ran.stderr
    );
}

#[test]
fn a_capture_that_cannot_be_opened_is_named() {
    let ran = Sandbox::new().run(&["serve", "--log", "missing/capture.jsonl"]);
    assert_eq!(ran.status, Some(2));
    assert!(ran.stderr.contains("missing/capture.jsonl cannot be opened"), "{}", ran.stderr);
}

#[test]
fn what_came_before_a_gap_is_not_missed() {
    let sandbox = Sandbox::new();
    let rest = r#"{"from":"server","conn":"a","message":{"jsonrpc":"2.0","id":8,"result":{}}}
        {"from":"client","conn":"a","message":{"jsonrpc":"2.0","id":9,"method":"tools/list"}}
        {"from":"server","conn":"a","message":{"jsonrpc":"2.0","id":9,"result":{"tools":[]}}}"#;
    sandbox.write("whole.jsonl", rest);
    sandbox.write(
        "part.jsonl",
        format!("{}\n{rest}", json!({ "from": "server", "gap": "elsewhere" })),
    );
    assert_eq!(sandbox.run(&["check", "whole.jsonl"]).status, Some(1));
    let ran = sandbox.run(&["check", "--deny-warnings", "part.jsonl"]);
    assert_eq!(ran.status, Some(0), "{ran:?}");
}

#[test]
fn a_capture_replays_against_the_server_as_it_was_set_up() {
    for settings in [&[][..], &["--testkit", "--page-size", "3"]] {
        let sandbox = Sandbox::new();
        let list = crate::support::request(1, "tools/list", json!({})).to_string();
        sandbox.feed(&[&["serve", "--log", "capture.jsonl"], settings].concat(), list);
        sandbox.run(&[&["call", "tools/list", "--log", "call.jsonl"], settings].concat());
        let ran = sandbox.run(&["replay", "capture.jsonl", "call.jsonl"]);
        assert_eq!(ran.status, Some(0), "{ran:?}");
    }
}

#[test]
fn what_a_full_disk_left_does_not_keep_the_rest_of_a_folder_from_being_checked() {
    let sandbox = Sandbox::new();
    sandbox.write("captures/empty.jsonl", "");
    sandbox.write("captures/header.jsonl", "{\"loupe\":1}\n");
    sandbox.write("captures/torn.jsonl", r#"{"loupe":1,"rel"#);
    assert_eq!(sandbox.run(&["check", "captures"]).status, Some(2));
    sandbox.feed(&["serve"], echoes(1));
    let ran = sandbox.run(&["check", "captures"]);
    assert_eq!((ran.status, ran.stderr.matches("is left out").count()), (Some(0), 3), "{ran:?}");
}

#[test]
fn the_folder_s_bound_removes_an_old_capture_but_not_an_edited_one() {
    let sandbox = Sandbox::new();
    let captures = || fs::read_dir(sandbox.path("captures")).unwrap().map(|it| it.unwrap().path());
    sandbox.feed(&["serve"], echoes(1));
    let edited = captures().next().unwrap();
    sandbox.feed(&["serve"], echoes(1));
    let untouched = captures().find(|path| *path != edited).unwrap();
    fs::write(&edited, fs::read_to_string(&edited).unwrap().replace("hi", "ho")).unwrap();
    for pid in 0..1000 {
        sandbox.write(&format!("captures/capture-29990101T000000.000Z-{pid}.jsonl"), "");
    }
    sandbox.feed(&["serve"], echoes(1));
    assert_eq!((edited.exists(), untouched.exists()), (true, false));
}
