//! Bounds, crowds, and clients that stall or vanish.

use std::time::Instant;

use serde_json::json;

use super::{
    ANN, BO,
    client::{
        Request, Session, Wire, echo, initialize, listen, notification, old_call, old_request,
        text, watched_call,
    },
    listening::TIMEOUT,
    serve, serve_with_tokens,
};
use crate::support::Sandbox;

/// Asks again until the server has noticed something that it is not told, such as a closed socket.
pub fn until(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < TIMEOUT, "it never came to hold");
    }
}

#[test]
fn an_oversized_body_or_head_is_refused_without_waiting_for_its_end() {
    let sandbox = Sandbox::new();
    let server = serve(&sandbox, &["--max-frame-bytes", "1000"]);
    let declared = Request::post("").with("content-length", "9000000000");
    assert_eq!(declared.send(&server).failure(), (413, -32600));
    assert_eq!(echo(1, &"x".repeat(8 << 20)).send(&server).status, 413);
    let chunked = Request::post("").without("content-length").with("transfer-encoding", "chunked");
    let endless = chunked.text() + &"1\r\nx\r\n".repeat(1001);
    assert_eq!(Wire::open(&server).write(&endless).response().status, 413);
    assert_eq!(echo(1, "hi").with("padding", &"x".repeat(66_000)).send(&server).status, 431);
    assert_eq!(echo(1, "hi").send(&server).status, 200);
}

#[test]
fn stalled_connections_make_room_and_working_ones_stay() {
    let sandbox = Sandbox::new();
    let server = serve(&sandbox, &["--max-connections", "4"]);
    let mut stream = listen(1).send(&server);
    stream.message();
    let whole = echo(1, "hi").text();
    let cuts = [0, 20, whole.len() - 5].repeat(4);
    let stalled: Vec<_> =
        cuts.iter().map(|&cut| Wire::open(&server).write(&whole[..cut])).collect();
    until(|| watched_call(2, "test_trigger_tool_change").send(&server).status == 200);
    assert_eq!(stream.message().unwrap()["method"], "notifications/tools/list_changed");
    stalled.into_iter().take(3).for_each(Wire::ends);
}

#[test]
fn one_callers_streams_leave_room_for_others_and_end_with_their_connections() {
    let sandbox = Sandbox::new();
    let server = serve_with_tokens(&sandbox, &["--max-connections", "16"]);
    for stream in [listen(1), watched_call(1, "test_cancellation"), Request::new("GET", "/sse")] {
        let mut open = Vec::new();
        until(|| {
            open.extend(Some(stream.clone().by(ANN).send(&server)).filter(|it| it.status == 200));
            open.len() == 6
        });
        let refused = echo(1, "hi").by(ANN).send(&server);
        assert_eq!((refused.status, &*refused.headers["retry-after"]), (503, "1"));
        assert_eq!(echo(1, "hi").by(BO).send(&server).status, 200);
    }
}

#[test]
fn a_cancellation_gets_through_when_no_request_does() {
    let sandbox = Sandbox::new();
    let server = serve(&sandbox, &["--max-connections", "4"]);
    let session = Session::open(&server, "2025-06-18", None);
    let wait = |id| session.post(old_call(id, "test_cancellation", json!({})));
    let mut calls = [1, 2, 3].map(wait);
    assert_eq!(wait(4).status, 503);
    let cancel = notification("notifications/cancelled", json!({ "requestId": 2 }));
    assert_eq!(session.post(cancel).status, 202);
    assert!(calls[1].messages().iter().all(|message| message["id"].is_null()));
    assert_eq!(wait(5).status, 200);
}

#[test]
fn a_client_that_does_not_read_holds_up_no_other() {
    let sandbox = Sandbox::new();
    let server = serve(&sandbox, &[]);
    let session = Session::open(&server, "2025-11-25", None);
    // More than the sockets can buffer.
    let large = "x".repeat(8 << 20);
    let call = Request::post(old_call(1, "echo", json!({ "message": large })));
    let mut unread = session.with_headers(call).with("accept", "text/event-stream").send(&server);
    assert_eq!(text(&session.post(old_call(2, "echo", json!({ "message": "hi" }))).json()), "hi");
    assert_eq!(echo(1, "hi").send(&server).status, 200);
    assert!(text(&unread.messages()[0]) == large);
}

#[test]
fn an_unused_session_makes_room_and_one_in_use_does_not() {
    let sandbox = Sandbox::new();
    let server = serve(&sandbox, &["--max-sessions", "2"]);
    let [used, unused] = [(); 2].map(|()| Session::open(&server, "2025-11-25", None));
    let _stream = used.ask("GET");
    let newest = Session::open(&server, "2025-11-25", None);
    let ping = || old_request(1, "ping", json!({}));
    assert_eq!([&used, &unused, &newest].map(|it| it.post(ping()).status), [200, 404, 200]);
    let _stream = newest.ask("GET");
    assert_eq!(Request::post(initialize("2025-11-25")).send(&server).status, 503);
}

#[test]
fn a_callers_abandoned_sessions_make_room_for_many_new_ones_at_once() {
    let sandbox = Sandbox::new();
    let server = serve_with_tokens(&sandbox, &["--max-sessions", "16"]);
    let oldest = Session::open(&server, "2025-11-25", Some(BO));
    let opening = Request::post(initialize("2025-11-25")).by(ANN).text();
    for _ in 0..10 {
        let wires = [(); 8].map(|()| Wire::open(&server).write(&opening));
        assert_eq!(wires.map(|wire| wire.response().status), [200; 8]);
    }
    assert_eq!(oldest.post(old_request(1, "ping", json!({}))).status, 200);
}

#[test]
fn a_session_expires_unless_a_stream_is_open() {
    let sandbox = Sandbox::new();
    let server = serve(&sandbox, &["--session-idle", "2"]);
    let listening = Session::open(&server, "2025-11-25", None);
    let _stream = listening.ask("GET");
    let idle = Session::open(&server, "2025-11-25", None);
    server.logs("the session was idle");
    assert_eq!([idle, listening].map(|session| session.ask("DELETE").status), [404, 200]);
}

#[test]
fn a_thousand_clients_of_mixed_eras_each_get_their_own_replies_once() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let limit = getrlimit(Resource::Nofile);
        let current = limit.current.max(Some(limit.maximum.unwrap_or(4096).min(4096)));
        setrlimit(Resource::Nofile, Rlimit { current, ..limit }).unwrap();
    }
    let sandbox = Sandbox::new();
    let server = serve(&sandbox, &[]);
    let revisions = [None, Some("2025-11-25"), None, Some("2025-03-26"), Some("2025-06-18")];
    let sessions: Vec<_> = (revisions.repeat(200).into_iter())
        .map(|revision| revision.map(|revision| Session::open(&server, revision, None)))
        .collect();
    let mut wires: Vec<_> = sessions.iter().map(|_| Wire::open(&server)).collect();
    // All use the same ids. In the second round each reply is a stream.
    for (id, accept) in [(1, "application/json"), (2, "text/event-stream"), (3, "*/*")] {
        let words = |client: usize| format!("{client} in round {id}");
        let send = |(client, wire): (usize, Wire)| {
            let call = old_call(id, "echo", json!({ "message": words(client) }));
            let request = match &sessions[client] {
                Some(session) => session.with_headers(Request::post(call)),
                None => echo(id, &words(client)),
            };
            wire.write(&request.with("accept", accept).text())
        };
        let sent: Vec<_> = wires.into_iter().enumerate().map(send).collect();
        let receive = |(client, wire): (usize, Wire)| {
            let mut response = wire.response();
            let replies = if id == 2 { response.messages() } else { vec![response.json()] };
            assert_eq!((replies.len(), &replies[0]["id"]), (1, &json!(id)));
            assert_eq!(text(&replies[0]), words(client));
            response.wire
        };
        wires = sent.into_iter().enumerate().map(receive).collect();
    }
}

#[cfg(unix)]
#[test]
fn sigterm_finishes_calls_ends_streams_and_exits() {
    let sandbox = Sandbox::new();
    let server = serve(&sandbox, &[]);
    let session = Session::open(&server, "2025-11-25", None);
    let (mut subscription, mut unprompted) = (listen(1).send(&server), session.ask("GET"));
    let mut old = Request::new("GET", "/sse").send(&server);
    old.event();
    let idle = echo(1, "hi").send(&server).wire;
    let calls = [
        watched_call(2, "test_tool_with_progress").send(&server),
        session.post(old_call(2, "test_tool_with_progress", json!({}))),
    ];
    server.terminate();
    for mut call in calls {
        assert_eq!(text(&call.messages()[3]), "Progress reported.");
    }
    assert_eq!(subscription.messages()[1]["result"]["resultType"], "complete");
    assert_eq!((unprompted.event(), old.event()), (None, None));
    idle.ends();
    assert_eq!(server.stop(), Some(0));
}

#[test]
fn one_callers_large_bodies_fill_its_share_of_memory_and_no_more() {
    let sandbox = Sandbox::new();
    let server = serve_with_tokens(&sandbox, &[]);
    // Each counts twice, so two nearly fill half of 128 MiB.
    let large = Request::post("x".repeat(15 << 20)).by(ANN).text();
    let unfinished = [(); 2].map(|()| Wire::open(&server).write(&large[..large.len() - 1]));
    let another = echo(1, &"x".repeat(4 << 20));
    assert_eq!(another.clone().by(ANN).send(&server).status, 503);
    assert_eq!(another.clone().by(BO).send(&server).status, 200);
    assert_eq!(echo(1, "hi").by(ANN).send(&server).status, 200);
    drop(unfinished);
    until(|| another.clone().by(ANN).send(&server).status == 200);
}
