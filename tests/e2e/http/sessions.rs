//! Sessions, resumption and the HTTP+SSE transport.

use serde_json::{Value, json};

use super::{
    client::{Request, Session, Wire, initialize, notification, old_call, old_request, text},
    serve,
};
use crate::support::Sandbox;

fn ping() -> Value {
    old_request(1, "ping", json!({}))
}

#[test]
fn a_session_lasts_from_initialize_to_delete() {
    let sandbox = Sandbox::new();
    let server = serve(&sandbox, &[]);
    for revision in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let session = Session::open(&server, revision, None);
        let sent = session.with_headers(Request::post(ping()));
        assert_eq!(sent.send(&server).json()["result"], json!({}));
        assert_eq!(sent.clone().without("mcp-protocol-version").send(&server).status, 200);
        assert_eq!(sent.clone().with("mcp-protocol-version", "1.0").send(&server).status, 400);
        assert_eq!(sent.clone().without("mcp-session-id").send(&server).status, 400);
        assert_eq!(sent.clone().with("mcp-session-id", "other").send(&server).status, 404);
        // Here a 404 would tell the client that its session is gone.
        assert_eq!(session.post(old_request(2, "no/such", json!({}))).failure(), (200, -32601));
        assert_eq!(session.with_headers(Request::post("{")).send(&server).failure(), (400, -32700));

        let mut stream = session.ask("GET");
        assert_eq!(session.ask("DELETE").status, 200);
        assert_eq!(stream.event(), None);
        assert_eq!(sent.send(&server).status, 404);
    }
}

#[test]
fn a_handshake_is_taken_as_clients_really_send_it() {
    let sandbox = Sandbox::new();
    let server = serve(&sandbox, &[]);
    let opening = || Request::post(initialize("2025-11-25"));
    for sent in [opening().with("accept", "application/json"), opening().at("/mcp/")] {
        assert_eq!(sent.send(&server).json()["result"]["protocolVersion"], "2025-11-25");
    }
    let failed = Request::post(old_request(0, "initialize", json!({}))).send(&server);
    assert_eq!(failed.failure().1, -32602);
    assert!(!failed.headers.contains_key("mcp-session-id"));
}

#[test]
fn only_2025_03_26_has_batches() {
    let sandbox = Sandbox::new();
    let server = serve(&sandbox, &[]);
    let quiet = notification("a/b", json!({}));
    let batch = json!([ping(), quiet, old_request(2, "ping", json!({}))]);
    let session = Session::open(&server, "2025-03-26", None);
    assert_eq!(session.post(batch.clone()).json().as_array().unwrap().len(), 2);
    assert_eq!(session.post(json!([quiet])).status, 202);
    assert_eq!(Session::open(&server, "2025-06-18", None).post(batch).failure(), (400, -32600));
}

#[test]
fn a_question_comes_on_the_stream_of_its_call_even_a_resumed_one() {
    let sandbox = Sandbox::new();
    let server = serve(&sandbox, &[]);
    let session = Session::open(&server, "2025-11-25", None);
    let mut first = session.post(old_call(1, "test_streaming_elicitation", json!({})));
    let (primer, question) = (first.event().unwrap(), first.message().unwrap());
    assert_eq!((&*primer["data"], &question["method"]), ("", &json!("elicitation/create")));

    // As when the first connection is dead and the server cannot tell.
    let mut second = session.resume(&primer["id"]);
    assert_eq!(first.event(), None);
    assert_eq!(second.message().unwrap(), question);
    let result = json!({ "action": "accept", "content": { "name": "Ada" } });
    let answer = json!({ "jsonrpc": "2.0", "id": question["id"], "result": result });
    assert_eq!(session.post(answer).status, 202);
    assert_eq!(text(&second.messages()[0]), "Hello, Ada!");
}

#[test]
fn a_call_outlives_its_connection_and_resumes_after_any_event() {
    let sandbox = Sandbox::new();
    let server = serve(&sandbox, &[]);
    let session = Session::open(&server, "2025-06-18", None);
    let seen = session.post(old_call(1, "test_tool_with_progress", json!({}))).event().unwrap();
    assert!(seen["data"].contains("progress"), "before 2025-11-25 no event is empty");
    session.post(old_call(2, "test_tool_with_progress", json!({}))).messages();

    let mut resumed = session.resume(&seen["id"]);
    let rest: Vec<_> = std::iter::from_fn(|| resumed.event()).collect();
    assert_eq!(rest.len(), 3);
    let again = session.resume(&rest[1]["id"]).messages();
    assert_eq!((again.len(), &again[0]["id"]), (1, &json!(1)));
    for id in [&*rest[2]["id"], "0-99", "999-1", "nonsense"] {
        assert_eq!(session.resume(id).status, 405, "{id}");
    }
    assert_eq!(Session::open(&server, "2025-06-18", None).resume(&seen["id"]).status, 405);
}

#[test]
fn a_call_that_is_cut_off_before_its_first_frame_still_runs() {
    let sandbox = Sandbox::new();
    let server = serve(&sandbox, &["--max-connections", "4"]);
    let session = Session::open(&server, "2025-11-25", None);
    let slow = |id| old_call(id, "slow_compute", json!({ "seconds": 60 }));
    for id in 1..=3 {
        let wire = Wire::open(&server).write(&session.with_headers(Request::post(slow(id))).text());
        server.logs("slow_compute");
        drop(wire);
    }
    assert_eq!(session.post(ping()).status, 503);
    assert_eq!(
        session.post(notification("notifications/cancelled", json!({ "requestId": 1 }))).status,
        202
    );
    super::limits::until(|| session.post(ping()).status == 200);
}

#[test]
fn only_a_client_that_polls_has_its_stream_paused() {
    let sandbox = Sandbox::new();
    let server = serve(&sandbox, &[]);
    let call = old_call(1, "test_reconnection", json!({}));
    let session = Session::open(&server, "2025-11-25", None);
    let mut paused = session.post(call.clone());
    let primer = paused.event().unwrap();
    assert!(primer.contains_key("retry") && paused.event().is_none());
    assert_eq!(text(&session.resume(&primer["id"]).messages()[0]), "Reconnected.");
    assert_eq!(text(&Session::open(&server, "2025-06-18", None).post(call).json()), "Reconnected.");
}

#[test]
fn changes_wait_for_the_get_stream_and_come_once() {
    let sandbox = Sandbox::new();
    let server = serve(&sandbox, &[]);
    let session = Session::open(&server, "2025-11-25", None);
    session.post(old_call(1, "test_trigger_tool_change", json!({})));
    let mut first = session.ask("GET");
    assert_eq!(first.message().unwrap()["method"], "notifications/tools/list_changed");
    let mut second = session.ask("GET");
    session.post(old_call(2, "test_trigger_prompt_change", json!({})));
    assert_eq!(second.message().unwrap()["method"], "notifications/prompts/list_changed");
    assert_eq!(first.event(), None);
}

#[test]
fn the_old_transport_answers_on_its_one_stream_and_ends_with_it() {
    let sandbox = Sandbox::new();
    let server = serve(&sandbox, &[]);
    let mut stream = Request::new("GET", "/sse").send(&server);
    let endpoint = stream.event().unwrap();
    assert_eq!(endpoint["event"], "endpoint");
    let post = |message| Request::post(message).at(&endpoint["data"]).send(&server).status;
    assert_eq!(post(initialize("2024-11-05")), 202);
    assert_eq!(stream.message().unwrap()["result"]["protocolVersion"], "2024-11-05");
    assert_eq!(post(old_call(1, "test_trigger_tool_change", json!({}))), 202);
    let both = json!([stream.message(), stream.message()]).to_string();
    assert!(both.contains("Announced.") && both.contains("tools/list_changed"), "{both}");
    assert_eq!(Request::post(ping()).at("/messages").send(&server).status, 400);

    drop(stream);
    super::limits::until(|| post(ping()) == 404);
}

#[test]
fn a_failed_handshake_opens_no_session_and_ends_no_other() {
    let sandbox = Sandbox::new();
    let server = serve(&sandbox, &["--max-sessions", "1"]);
    let session = Session::open(&server, "2025-11-25", None);
    for accept in ["application/json", "text/event-stream"] {
        let failing = Request::post(old_request(0, "initialize", json!({})));
        assert!(
            !failing.with("accept", accept).send(&server).headers.contains_key("mcp-session-id")
        );
    }
    assert_eq!(session.post(ping()).status, 200);
}

#[test]
fn an_answer_over_the_limit_fails_the_call_that_asked() {
    let sandbox = Sandbox::new();
    let server = serve(&sandbox, &["--max-frame-bytes", "2000"]);
    let call = old_call(1, "test_streaming_elicitation", json!({}));
    let answer = |question: Value| {
        let result = json!({ "action": "accept", "content": { "name": "x".repeat(100_000) } });
        json!({ "jsonrpc": "2.0", "id": question["id"], "result": result })
    };
    let session = Session::open(&server, "2025-11-25", None);
    let mut stream = session.post(call.clone());
    assert_eq!(session.post(answer(stream.message().unwrap())).status, 413);

    let mut old = Request::new("GET", "/sse").send(&server);
    let endpoint = old.event().unwrap();
    let post = |message| Request::post(message).at(&endpoint["data"]).send(&server).status;
    post(initialize("2025-11-25"));
    old.message();
    post(call);
    assert_eq!(post(answer(old.message().unwrap())), 413);
    for reply in [stream.message().unwrap(), old.message().unwrap()] {
        assert!(reply["id"] == 1 && reply.to_string().contains("over 2000 bytes"), "{reply}");
    }
}
