//! `tap`.
#![cfg(unix)]

mod http;

use std::{
    io::{Write, read_to_string},
    process::{Command, Stdio},
    thread,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::{
    call::{entries, scripts::lifeline},
    support::{BINARY, Sandbox, Talk, request},
};

fn tap(sandbox: &Sandbox, script: &str) -> Talk {
    Talk::start(sandbox.command(&["tap", "--log", "log", "--", "sh", "-c", script]))
}

#[test]
fn every_byte_passes_unchanged_and_an_oversized_record_is_cut() {
    let sandbox = Sandbox::new();
    let input =
        [&b"\xff\xfe not JSON\r\n\n"[..], &vec![b'x'; 17 << 20], b"\nno line feed"].concat();
    let mut child = sandbox.command(&["tap", "--log", "log", "--", "cat"]).spawn().unwrap();
    let (mut stdin, sent) = (child.stdin.take().unwrap(), input.clone());
    thread::spawn(move || stdin.write_all(&sent));
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stdout == input);
    let entries = entries(&sandbox, "log");
    for side in ["client", "server"] {
        let own: Vec<_> = entries.iter().filter(|entry| entry["from"] == side).collect();
        assert_eq!((&own[2]["cut"], &own[3]["raw"]), (&json!(17 << 20), &json!("no line feed")));
    }
}

#[test]
fn half_a_line_is_not_held_back() {
    let sandbox = Sandbox::new();
    let mut talk = tap(&sandbox, r#"head -c 4 > /dev/null; echo '"seen"'"#);
    talk.child.stdin.as_ref().unwrap().write_all(b"half").unwrap();
    assert_eq!(talk.next().unwrap(), "seen");
}

#[test]
fn no_reply_is_recorded_before_its_request() {
    let sandbox = Sandbox::new();
    let input: String =
        (0..500).map(|id| format!("{}\n", request(id, "prompts/list", json!({})))).collect();
    let ran = sandbox.feed(&["tap", "-q", "--log", "log", "--", BINARY, "serve", "-q"], input);
    assert_eq!((ran.status, ran.stdout.lines().count()), (Some(0), 500));
    let (entries, mut asked) = (entries(&sandbox, "log"), std::collections::HashSet::new());
    for entry in entries.iter().filter(|entry| entry["message"].is_object()) {
        assert_eq!(asked.insert(entry["message"]["id"].to_string()), entry["from"] == "client");
    }
    assert_eq!(asked.len(), 500);
}

#[test]
fn stderr_end_of_input_and_exit_status_are_passed_on() {
    let sandbox = Sandbox::new();
    let ran = sandbox.run(&["tap", "--log", "log", "--", "sh", "-c", "cat; echo oops >&2; exit 7"]);
    assert_eq!((ran.status, ran.stderr.matches("oops").count()), (Some(7), 1), "{ran:#?}");
    assert_eq!(entries(&sandbox, "log")[0]["stderr"], "oops");
}

#[test]
fn the_server_inherits_every_variable_but_those_meant_for_the_tap() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&["tap", "--", "env"]);
    command.envs([("MCP_LOUPE_LOG", "log"), ("MCP_LOUPE_FAULT", "ping:drop")]);
    command.envs([("MCP_LOUPE_TOKENS", "secret"), ("MCP_LOUPE_TESTKIT", "1")]);
    let inherited = String::from_utf8(command.output().unwrap().stdout).unwrap();
    for (name, is_kept) in [("LOG", false), ("FAULT", false), ("TOKENS", false), ("TESTKIT", true)]
    {
        assert_eq!(inherited.contains(&format!("MCP_LOUPE_{name}=")), is_kept, "{name}");
    }
}

#[test]
fn a_stderr_that_nobody_reads_stalls_nothing() {
    let sandbox = Sandbox::new();
    let mut talk = tap(&sandbox, "head -c 8000000 /dev/zero >&2; cat");
    assert_eq!(talk.ask(1), 1);
    assert_eq!(talk.finish(), Some(0));
}

#[test]
fn a_stderr_that_is_read_late_is_whole() {
    let sandbox = Sandbox::new();
    let script = "head -c 3000000 /dev/zero >&2; echo Traceback >&2; echo 1; exit 3";
    let mut talk = Talk::start(sandbox.command(&["tap", "-q", "--", "sh", "-c", script]));
    talk.next();
    let stderr = read_to_string(talk.child.stderr.take().unwrap()).unwrap();
    assert!(stderr == "\0".repeat(3_000_000) + "Traceback\n", "{} bytes", stderr.len());
    assert_eq!(talk.finish(), Some(3));
}

#[test]
fn the_child_of_a_launcher_that_exits_goes_on_serving() {
    let sandbox = Sandbox::new();
    let child = "while kill -0 $$ 2> /dev/null; do sleep 0.1; done; sleep 1; cat <&3";
    let mut talk = tap(&sandbox, &format!("exec 3<&0; ({child}) &"));
    assert_eq!((talk.ask(1), talk.ask(2)), (json!(1), json!(2)));
    assert_eq!(talk.finish(), Some(0));
}

#[test]
fn a_signal_does_not_reach_the_servers_children() {
    let sandbox = Sandbox::new();
    let script = "exec 3<&0; trap 'echo 2' USR1; (echo 1; exec cat <&3) & while ! wait; do :; done";
    let mut talk = tap(&sandbox, script);
    talk.next();
    kill_process(Pid::from_child(&talk.child), Signal::USR1).unwrap();
    assert_eq!((talk.next(), talk.ask(3)), (Some(json!(2)), json!(3)));
}

#[cfg(target_os = "linux")]
#[test]
fn a_server_can_prompt_on_the_terminal() {
    let sandbox = Sandbox::new();
    let line = format!(
        "'{BINARY}' tap -q --log log -- sh -c 'read word < /dev/tty; echo $word > typed' < /dev/null"
    );
    // `script` runs a command on a terminal of its own, and types its input there.
    let mut terminal = Command::new("script");
    terminal.args(["-qec", &line, "/dev/null"]).current_dir(sandbox.path(""));
    terminal.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut terminal = Talk::start(terminal);
    terminal.send("hello");
    assert_eq!((terminal.finish(), &*sandbox.read("typed")), (Some(0), "hello\n"));
}

#[test]
fn a_signal_reaches_the_server() {
    for (script, signal, status) in [
        ("trap 'exit 9' HUP; echo 1; while :; do sleep 1; done", Signal::HUP, 9),
        ("echo 1; exec sleep 600", Signal::TERM, 143),
    ] {
        let sandbox = Sandbox::new();
        let mut talk = tap(&sandbox, script);
        talk.next();
        kill_process(Pid::from_child(&talk.child), signal).unwrap();
        assert_eq!(talk.finish(), Some(status));
    }
}

#[test]
fn a_server_that_ignores_end_of_input_does_not_outlive_the_host() {
    let sandbox = Sandbox::new();
    let lifeline = lifeline(&sandbox);
    let script = r#""$0" tap -q --log log -- sh -c 'exec 3> alive; echo 1; exec sleep 600' & wait"#;
    let mut host = Command::new("sh");
    host.args(["-c", script, BINARY]).current_dir(sandbox.path("")).stdout(Stdio::piped());
    let mut host = Talk::start(host);
    host.next();
    host.child.kill().unwrap();
    assert_eq!(lifeline.join().unwrap(), 0);
}

#[test]
fn nothing_is_left_when_the_server_exits_or_the_tap_is_killed() {
    for (ending, is_killed) in [("exit 1", false), ("wait", true)] {
        let sandbox = Sandbox::new();
        let lifeline = lifeline(&sandbox);
        let mut talk = tap(&sandbox, &format!("exec 3> alive; sleep 600 & echo 1; {ending}"));
        talk.next();
        if is_killed {
            talk.child.kill().unwrap();
        }
        assert_eq!(lifeline.join().unwrap(), 0);
    }
}
