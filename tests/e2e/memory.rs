//! The peak memory of `serve` and `tap` under clients that send much and read nothing.
#![cfg(target_os = "linux")]

use std::{fs, net::TcpListener, process::Child, thread};

use serde_json::json;

use crate::{
    call::entries,
    http::{
        client::{Request, Wire},
        listening::Listening,
    },
    support::{Sandbox, Talk, tool_call},
};

/// The most memory that a process has had so far, in MiB.
fn peak(process: &Child) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() >> 10
}

/// A call of `echo` with an argument that it ignores: an array of `count` such items.
fn padded_call(item: &str, count: usize) -> String {
    let call = tool_call(1, "echo", json!({ "message": "hi", "unused": "ITEMS" })).to_string();
    call.replace(r#""ITEMS""#, &format!("[{}]", vec![item; count].join(",")))
}

#[test]
fn a_burst_of_small_calls_with_large_replies_starts_as_they_are_read() {
    let sandbox = Sandbox::new();
    sandbox.write("notes/large.md", "x".repeat(1_000_000));
    let mut talk = Talk::start(sandbox.command(&["serve", "-q", "--log", "log"]));
    let calls = (0..200).map(|id| tool_call(id, "read_note", json!({ "title": "large" })));
    talk.send(Vec::from_iter(calls.map(|call| call.to_string())).join("\n"));
    // Had all calls started at once, their replies would be in memory by now.
    for _ in 0..5 {
        assert!(talk.next().unwrap()["result"].to_string().len() > 1_000_000);
    }
    assert!(peak(&talk.child) < 256, "{} MiB", peak(&talk.child));
}

#[test]
fn a_crowd_with_large_replies_takes_turns_and_is_served_in_full() {
    let sandbox = Sandbox::new();
    sandbox.write("notes/large.md", "x".repeat(5 << 20));
    let server = Listening::start(&sandbox, &["serve", "--log", "log"]);
    let read = Request::stateless(tool_call(1, "read_note", json!({ "title": "large" }))).text();
    let wires = [(); 20].map(|()| Wire::open(&server).write(&read));
    thread::scope(|scope| {
        for wire in wires {
            scope.spawn(|| assert!(wire.response().body.len() > 10 << 20));
        }
    });
    assert!(peak(&server.child) < 512, "{} MiB", peak(&server.child));
}

#[test]
fn a_frame_of_too_many_values_is_refused_and_those_just_within_the_limit_take_turns() {
    let sandbox = Sandbox::new();
    let mut talk = Talk::start(sandbox.command(&["serve", "-q", "--log", "log"]));
    let refusal = talk.ask(padded_call("[[[[1]]]]", 800_000));
    assert_eq!((&refusal["id"], &refusal["error"]["code"]), (&json!(1), &json!(-32600)));
    assert!(refusal.to_string().contains("over 1000000 values"), "{refusal}");
    assert_eq!(talk.ask(format!("[{}1]", "1,".repeat(1_000_000)))["error"]["code"], -32600);
    // What stands in a string is no value.
    assert_eq!(talk.tool("echo", json!({ "message": "[,".repeat(300_000) })).len(), 600_000);

    talk.send(vec![padded_call("[[[[1]]]]", 58_000); 3].join("\n"));
    assert_eq!(talk.next().unwrap()["result"]["content"][0]["text"], "hi");
    // The others are served in turn or, on a slow machine, refused as too many in flight.
    assert!(talk.next().is_some() && talk.next().is_some());
    assert!(peak(&talk.child) < 256, "{} MiB", peak(&talk.child));
}

#[test]
fn a_body_of_too_many_values_is_refused_under_its_id() {
    let sandbox = Sandbox::new();
    let server = Listening::start(&sandbox, &["serve", "--log", "log"]);
    let call = tool_call(7, "echo", json!({ "unused": vec![[0; 0]; 210_000] }));
    let refusal = Request::stateless(call).send(&server);
    assert_eq!((refusal.failure(), &refusal.json()["id"]), ((400, -32600), &json!(7)));
    assert!(refusal.body.contains("over 1000000 values"), "{}", refusal.body);
}

#[test]
fn a_tap_passes_a_frame_of_too_many_values_and_says_that_it_is_not_examined() {
    let sandbox = Sandbox::new();
    let script = "head -n 1 | wc -c; cat";
    let mut talk =
        Talk::start(sandbox.command(&["tap", "-q", "--log", "log", "--", "sh", "-c", script]));
    // Few commas, and many arrays.
    let frame = padded_call(&format!("{}{}", "[".repeat(100), "]".repeat(100)), 3000);
    assert_eq!(talk.ask(&frame), frame.len() + 1);
    assert_eq!(talk.finish(), Some(0));
    assert_eq!(
        entries(&sandbox, "log")
            .iter()
            .filter(|it| it["findings"][0]["rule"] == "oversized-frame")
            .count(),
        1
    );
}

#[test]
fn a_tap_to_a_silent_server_refuses_requests_past_its_limit() {
    let (sandbox, silent) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}/mcp", silent.local_addr().unwrap());
    let mut talk = Talk::start(sandbox.command(&["tap", "-q", "--url", &url]));
    // All that follows a handshake waits for its reply.
    for id in 0..=1024 {
        talk.send(json!({ "jsonrpc": "2.0", "id": id, "method": "initialize" }));
    }
    let refusal = talk.next().unwrap();
    assert!(
        refusal["id"] == 1024 && refusal.to_string().contains("Too many requests"),
        "{refusal}"
    );
}
