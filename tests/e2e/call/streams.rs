//! Streams that break, sessions that are lost, and requests side by side.

use std::sync::mpsc;

use serde_json::{Value, json};

use super::{canned, complaint, printed};
use crate::support::{Ran, Sandbox, Talk};

const JSON: &str = "200 OK\r\ncontent-type: application/json";
const STREAM: &str = "200 OK\r\ncontent-type: text/event-stream";
const REPLY: &str = "data: {\"jsonrpc\":\"2.0\",\"id\":2,\"result\":{\"done\":true}}\n\n";

fn header<'a>(request: &'a canned::Request, name: &str) -> Option<&'a str> {
    request.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
}

/// A server of 2025-11-25 that numbers its sessions, and leaves all but the handshake to `handle`.
fn serve(mut handle: impl FnMut(canned::Request, Value) + Send + 'static) -> String {
    let mut sessions = 0;
    canned::serve(move |mut request| {
        let message: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        if message["method"] == "initialize" {
            sessions += 1;
            let info = json!({"name": "canned", "version": "1"});
            let result =
                json!({"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": info});
            let reply = json!({"jsonrpc": "2.0", "id": message["id"], "result": result});
            request.answer(&format!("{JSON}\r\nmcp-session-id: s{sessions}"), reply.to_string());
        } else if message["id"].is_null() && !request.head.starts_with("get") {
            request.answer("202 Accepted", "");
        } else {
            handle(request, message);
        }
    })
}

/// Answers a ping with `events`, and the attempts to resume with `later`. Gives the ids they named.
fn resume(events: String, later: &'static [(&str, &str)]) -> (Ran, Vec<Option<String>>) {
    let (sender, ids) = mpsc::channel();
    let (mut later, mut is_called) = (later.iter(), false);
    let url = serve(move |mut request, message| {
        if message["method"] == "ping" {
            is_called = true;
            request.answer(STREAM, format!("retry: 10\n{events}"));
        } else if is_called {
            sender.send(header(&request, "last-event-id").map(String::from)).unwrap();
            let (head, body) = later.next().unwrap_or(&("503 Down", ""));
            request.answer(head, body);
        } else {
            request.answer("405 No", "");
        }
    });
    (Sandbox::new().run(&["call", "ping", "--url", &url]), ids.try_iter().collect())
}

#[test]
fn a_stream_is_resumed_from_its_last_whole_event() {
    let long = "x".repeat(5000);
    for (events, id) in [
        (format!("id: {long}\ndata:\n\n"), Some(long.clone())),
        ("id: 1\ndata:\n\nid\ndata:\n\n".into(), None),
        ("id: 1\n\ndata:\n\nid: a\0b\n\nid: 2\ndata: {".into(), Some("1".into())),
        ("id: é\n\n".into(), Some("é".into())),
    ] {
        let (ran, ids) = resume(events, &[(STREAM, REPLY)]);
        // A reply on a stream that resumes nothing is an error-level finding.
        let status = i32::from(id.is_none());
        assert_eq!((printed(&ran, status), ids), (json!({"done": true}), vec![id]));
    }
}

#[test]
fn a_passing_failure_is_outlasted_and_a_lasting_one_is_not() {
    let (ran, ids) = resume("id: 1\n\n".into(), &[("503 Down", ""), (STREAM, ""), (STREAM, REPLY)]);
    assert_eq!((printed(&ran, 0), ids), (json!({"done": true}), vec![Some("1".into()); 3]));
    for (later, attempts) in [(&[][..], 5), (&[("404 Gone", "")], 1)] {
        let (ran, ids) = resume("id: 1\n\n".into(), later);
        assert!(complaint(&ran).contains("ended before") && ids.len() == attempts, "{ids:?}");
    }
}

#[test]
fn a_tap_outlives_a_lost_session_and_a_dropped_connection() {
    let url = serve(|mut request, message| match header(&request, "mcp-session-id") {
        _ if message.is_null() => request.answer("405 No", ""),
        _ if message["id"] == "dropped" => {}
        Some("s1") => request.answer("404 Not Found", ""),
        session => {
            let reply = json!({"jsonrpc": "2.0", "id": message["id"], "result": {"in": session}});
            request.answer(JSON, reply.to_string());
        }
    });
    let sandbox = Sandbox::new();
    let mut tap = Talk::start(sandbox.command(&["tap", "-q", "--url", &url]));
    let request = |id, method| json!({"jsonrpc": "2.0", "id": id, "method": method});
    tap.ask(request("first", "initialize"));
    assert_eq!(tap.ask(request("dropped", "ping"))["error"]["code"], -32603);
    tap.send(format_args!("{}\n{}", request("a", "ping"), request("b", "ping")));
    for _ in ["a", "b"] {
        assert_eq!(tap.next().unwrap()["result"]["in"], "s2");
    }
    assert_eq!(tap.finish(), Some(0));
}
