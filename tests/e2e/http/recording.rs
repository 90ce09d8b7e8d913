//! What the capture says of HTTP.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    ANN,
    client::{Request, Session, echo, initialize, listen, notification, old_call, watched_call},
    serve, serve_with_tokens,
};
use crate::support::{Sandbox, json_lines};

fn entries(sandbox: &Sandbox) -> Vec<Value> {
    let lines = json_lines(&sandbox.read("capture.jsonl"));
    lines.into_iter().filter(|line| line["from"].is_string()).collect()
}

#[test]
fn each_exchange_is_recorded_refused_ones_too_but_no_token() {
    let sandbox = Sandbox::new();
    let server = serve_with_tokens(&sandbox, &["--log", "capture.jsonl"]);
    Request::new("GET", "/healthz").send(&server);
    let wire = echo(1, "hi").by(ANN).send(&server).wire;
    wire.write(&echo(2, "hi").by("Bearer wrong-0123456789abcdef").text()).response();
    assert_eq!(server.stop(), Some(0));

    assert!(!sandbox.read("capture.jsonl").contains("0123456789abcdef"));
    let [call, reply, refused, refusal, end] = &entries(&sandbox)[..] else { panic!() };
    assert_eq!((&call["http"]["method"], &call["http"]["path"]), (&json!("POST"), &json!("/mcp")));
    assert!(call["http"]["headers"].to_string().contains("mcp-method"));
    assert_eq!((&reply["http"]["status"], &refusal["http"]["status"]), (&json!(200), &json!(401)));
    assert_eq!(call["http"]["exchange"], reply["http"]["exchange"]);
    assert_ne!(call["http"]["exchange"], refused["http"]["exchange"]);
    assert!(end["closed"].is_string() && end["conn"] == call["conn"]);
}

#[test]
fn good_clients_draw_no_finding_and_a_repeat_is_no_second_answer() {
    let sandbox = Sandbox::new();
    let server = serve(&sandbox, &["--log", "capture.jsonl"]);
    watched_call(1, "test_tool_with_progress").send(&server).messages();
    watched_call(1, "test_cancellation").send(&server).message();
    let _subscription = listen(1).send(&server);
    for revision in ["2025-03-26", "2025-11-25"] {
        let session = Session::open(&server, revision, None);
        let mut unprompted = session.ask("GET");
        session.post(old_call(1, "test_trigger_tool_change", json!({})));
        unprompted.message();
        let mut call = session.post(old_call(2, "test_tool_with_progress", json!({})));
        let first = call.event().unwrap();
        assert_eq!(call.messages(), session.resume(&first["id"]).messages());
        session.ask("DELETE");
    }
    let mut old = Request::new("GET", "/sse").send(&server);
    let endpoint = old.event().unwrap();
    Request::post(initialize("2024-11-05")).at(&endpoint["data"]).send(&server);
    old.message();
    let initialized = notification("notifications/initialized", json!({}));
    Request::post(initialized).at(&endpoint["data"]).send(&server);
    assert_eq!(server.stop(), Some(0));

    let entries = entries(&sandbox);
    let flawed: Vec<_> = entries.iter().filter(|entry| !entry["findings"].is_null()).collect();
    assert!(flawed.is_empty(), "{}", json!(flawed));
    let is_answer = |entry: &&Value| entry["from"] == "server" && entry["message"]["id"] == 2;
    assert_eq!(entries.iter().filter(is_answer).count(), 2);
    let conversations: BTreeSet<_> = entries.iter().map(|entry| entry["conn"].as_str()).collect();
    assert_eq!(conversations.len(), 6);
    for conversation in conversations {
        let last = entries.iter().rfind(|entry| entry["conn"].as_str() == conversation).unwrap();
        assert!(last["closed"].is_string(), "{last}");
    }
}

#[test]
fn no_refusal_draws_a_finding_against_the_server() {
    let sandbox = Sandbox::new();
    let server = serve(&sandbox, &["--log", "capture.jsonl", "--max-frame-bytes", "1000"]);
    let session = Session::open(&server, "2025-06-18", None);
    let call = || Request::post(old_call(1, "echo", json!({})));
    for sent in [
        call(),
        call().with("mcp-session-id", "gone"),
        session.with_headers(call()).with("mcp-protocol-version", "1.0"),
        session.with_headers(Request::post("{")),
        session.with_headers(Request::post("")),
        session.with_headers(Request::new("GET", "/mcp").with("last-event-id", "9-9")),
        Request::post("{"),
        Request::post("{").with("mcp-protocol-version", "2026-07-28"),
        Request::new("GET", "/mcp"),
        Request::new("PUT", "/"),
        echo(1, "hi").with("origin", "null"),
        echo(1, "hi").without("mcp-name"),
        echo(1, "hi").without("content-type"),
        echo(1, &"x".repeat(1000)),
    ] {
        assert!(sent.send(&server).status >= 400, "{}", sent.text());
    }
    assert_eq!(server.stop(), Some(0));
    for entry in entries(&sandbox) {
        let mut findings = entry["findings"].as_array().into_iter().flatten();
        assert!(findings.all(|finding| finding["from"] == "client"), "{entry}");
    }
}

#[test]
fn a_post_that_is_refused_unread_is_not_taken_for_one_without_a_body() {
    let sandbox = Sandbox::new();
    let server =
        serve_with_tokens(&sandbox, &["--log", "capture.jsonl", "--max-frame-bytes", "500"]);
    let large = echo(1, &"x".repeat(5000)).by(ANN);
    for (sent, status) in [
        (echo(1, "hi"), 401),
        (echo(1, "hi").by(ANN).with("origin", "null"), 403),
        (echo(1, "hi").by(ANN).at("/other"), 404),
        (large, 413),
        (Request::post("").by(ANN), 400),
        (echo(1, "hi").without("host"), 400),
    ] {
        assert_eq!(sent.send(&server).status, status);
    }
    assert_eq!(server.stop(), Some(0));

    let entries = entries(&sandbox);
    let posts = Vec::from_iter(entries.iter().filter(|entry| entry["http"]["method"] == "POST"));
    for unread in &posts[..3] {
        let length = unread["http"]["headers"]["content-length"].as_str().unwrap();
        assert!(unread["message"].is_null() && length != "0", "{unread}");
    }
    assert!(posts[3]["cut"].as_u64() > Some(5000) && posts[3]["raw"].is_string(), "{}", posts[3]);
    let checked = sandbox.run(&["check", "capture.jsonl"]).stdout;
    assert_eq!(checked.matches("the POST has no body").count(), 1, "{checked}");
}
