//! The path from a frame to its reply, through a connection in memory.

use std::time::Duration;

use bytes::Bytes;
use serde_json::{Value, json};

use super::*;
use crate::protocol::{Id, Payload, json::RawValue, meta};

struct Client {
    connection: Connection,
    route: Route,
    receiver: FrameReceiver,
}

impl Client {
    fn of(extension: impl Extension) -> Self {
        let server = Server::builder("test", "1").with(extension).build().unwrap();
        let (sender, receiver) = FrameSender::within(Some(Quota::new(1 << 20, None)));
        let connection = Runtime::start(server.clone()).connect(Peer::default());
        Self { connection, route: Route::direct(&server, sender), receiver }
    }

    async fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let frame = Bytes::from(message.to_string());
        self.connection.receive(&frame, &Payload::parse(&frame), &self.route).await;
    }

    async fn next_text(&mut self) -> String {
        let next = tokio::time::timeout(Duration::from_secs(60), self.receiver.queue.recv());
        String::from_utf8(next.await.unwrap().unwrap().frame.into()).unwrap()
    }

    async fn next(&mut self) -> Value {
        serde_json::from_str(&self.next_text().await).unwrap()
    }

    async fn open(mut self, revision: &str) -> Self {
        self.send(initialize(revision)).await;
        assert_eq!(self.next().await["result"]["protocolVersion"], revision);
        self
    }
}

fn initialize(revision: &str) -> Value {
    let params = json!({ "protocolVersion": revision, "capabilities": { "sampling": {} } });
    json!({ "id": 0, "method": "initialize", "params": params })
}

fn call_tool(id: u64) -> Value {
    json!({ "id": id, "method": "tools/call", "params": { "name": "t" } })
}

fn sampling_tool() -> Tool {
    Tool::new("t", "", async |_: NoArgs, call: Call| {
        Ok(call.ask([("a", Input::sample("?", 1))])?["a"]["content"].to_string())
    })
}

/// Answers `tools/call` with this text as its result or its error.
fn raw_gate(outcome: Result<&'static str, &'static str>) -> Gate {
    let raw = |text| RawValue::parse(text).unwrap();
    Gate::new(move |call| async move {
        match call.method() {
            "tools/call" => call.answer_raw(outcome.map(raw).map_err(raw)),
            _ => Ok(None),
        }
    })
}

#[tokio::test]
async fn a_handshake_that_is_too_large_to_keep_is_refused() {
    let (mut client, mut request) = (Client::of(sampling_tool()), initialize("2025-11-25"));
    request["params"]["clientInfo"] = json!({ "name": "a".repeat(limits::MAX_HANDSHAKE_BYTES) });
    client.send(request).await;
    let message = "Invalid params: params takes over 256 KiB; link to large icons";
    assert_eq!(client.next().await["error"]["message"], message);
    client.open("2025-11-25").await;
}

#[tokio::test]
async fn a_raw_reply_is_sent_as_it_is_spelled() {
    let error = r#"{"code":-32602,"message":"m","data":{"uri":"a:b","n":1e999},"extra":1.50}"#;
    let result = r#"{"content":[],"n":[1234567890123456789012,"\ud800"]}"#;
    for (key, outcome) in [("error", Err(error)), ("result", Ok(result)), ("result", Ok("[7]"))] {
        let mut client = Client::of(raw_gate(outcome)).open("2025-11-25").await;
        client.send(call_tool(1)).await;
        let (Ok(text) | Err(text)) = outcome;
        assert_eq!(
            client.next_text().await,
            format!(r#"{{"jsonrpc":"2.0","id":1,"{key}":{text}}}"#)
        );
    }
}

#[tokio::test]
async fn a_raw_result_keeps_its_numbers_when_it_is_adapted() {
    let gate =
        || raw_gate(Ok(r#"{"resultType":"complete","content":[],"n":1234567890123456789012}"#));
    let mut old = Client::of(gate()).open("2024-11-05").await;
    old.send(call_tool(1)).await;
    let reply = old.next_text().await;
    assert!(reply.ends_with(r#""result":{"content":[],"n":1234567890123456789012}}"#), "{reply}");

    let (mut stateless, mut request) = (Client::of(gate()), call_tool(1));
    request["params"]["_meta"] = json!({ meta::VERSION: "2026-07-28", meta::CAPABILITIES: {} });
    stateless.send(request).await;
    let reply = stateless.next_text().await;
    assert!(
        reply.contains(":1234567890123456789012") && reply.contains(meta::SERVER_INFO),
        "{reply}"
    );
}

#[tokio::test]
async fn only_not_found_changes_its_code_for_an_older_client() {
    let own: fn() -> Error = || Error::rpc(-32602, "no").with_data(json!({ "uri": "a:b" }));
    for (error, code) in [(own, -32602), (|| Error::not_found("a:b"), -32002)] {
        let method = Method::new("m", move |_: NoArgs, _| async move { Err::<(), _>(error()) });
        let mut client = Client::of(method).open("2025-11-25").await;
        client.send(json!({ "id": 1, "method": "m" })).await;
        assert_eq!(client.next().await["error"]["code"], code);
    }
}

#[tokio::test]
async fn an_initialize_that_fails_opens_nothing() {
    let refusing = Gate::new(async |call: Call| match call.method() {
        "initialize" => Err(Error::rpc(403, "no")),
        _ => Ok(None),
    });
    let mut bad_level = initialize("2025-11-25");
    bad_level["params"]["_meta"] = json!({ meta::LOG_LEVEL: 7 });
    for (gate, request, code) in
        [(Some(refusing), initialize("2025-11-25"), 403), (None, bad_level, -32602)]
    {
        let mut client = Client::of(gate);
        client.send(request).await;
        assert_eq!(client.connection.handshake(), None);
        client.send(json!({ "id": 1, "method": "tools/list" })).await;
        assert_eq!(client.next().await["error"]["code"], code);
        assert_eq!(client.next().await["error"]["data"]["path"], "params._meta");
    }
}

#[tokio::test(start_paused = true)]
async fn requests_behind_a_slow_initialize_get_its_session() {
    let mut client = Client::of(Gate::new(async |_| {
        tokio::time::sleep(Duration::from_secs(5)).await;
        Ok(None)
    }));
    client.send(initialize("2025-06-18")).await;
    client.send(json!({ "id": 1, "method": "tools/list" })).await;
    assert_eq!(client.next().await["id"], 0);
    assert_eq!(client.next().await["result"], json!({ "tools": [] }));
}

#[tokio::test]
async fn an_answer_may_respell_the_id_of_its_question() {
    let mut client = Client::of(sampling_tool()).open("2025-11-25").await;
    client.send(call_tool(7)).await;
    let id = client.next().await["id"].as_f64().unwrap();
    client.send(json!({ "id": id, "result": { "content": 5 } })).await;
    assert_eq!(client.next().await["result"]["content"][0]["text"], "5");
}

#[tokio::test]
async fn an_oversized_answer_fails_the_call_that_asked_even_without_its_id() {
    for id in [Some(Id::from(1)), None] {
        let mut client = Client::of(sampling_tool()).open("2025-11-25").await;
        client.send(call_tool(7)).await;
        assert_eq!(client.next().await["id"], 1);
        assert!(!client.connection.fail_oversized_answer(br#"{"params":{"result":"x"#, None));
        let head = br#"{"jsonrpc":"2.0","result":{"method":"x"#;
        client.connection.refuse_oversized(head, id, &client.route.sender).await;
        let reply = client.next().await;
        assert_eq!((&reply["id"], &reply["error"]["code"]), (&json!(7), &json!(-32603)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_starts_no_call_while_its_gathered_replies_fill_the_quota() {
    let large = Tool::new("t", "", async |_: NoArgs, _| Ok("x".repeat(100_000)));
    let mut client = Client::of(large).open("2025-03-26").await;
    let mut batch = Vec::from_iter((1..=100).map(call_tool));
    batch.iter_mut().for_each(|call| call["jsonrpc"] = "2.0".into());
    let frame = Bytes::from(json!(batch).to_string());
    client.connection.receive(&frame, &Payload::parse(&frame), &client.route).await;
    let replies = client.next().await;
    let count = |key| replies.as_array().unwrap().iter().filter(|it| it.get(key).is_some()).count();
    assert!((5..=12).contains(&count("result")), "{}", count("result"));
    assert_eq!(count("result") + count("error"), 100);
    client.send(call_tool(101)).await;
    assert!(client.next().await["result"].is_object());
}

#[tokio::test(start_paused = true)]
async fn a_thousand_slow_calls_run_at_once() {
    let slow = Tool::new("t", "", async |_: NoArgs, _| {
        tokio::time::sleep(Duration::from_secs(1)).await;
        Ok("done")
    });
    let mut client = Client::of(slow).open("2025-11-25").await;
    // The clock is paused, so this is the time spent in timers alone.
    let start = tokio::time::Instant::now();
    for id in 1..=1000 {
        client.send(call_tool(id)).await;
    }
    for _ in 0..1000 {
        assert!(client.next().await["result"].is_object());
    }
    assert!(start.elapsed() < Duration::from_millis(1100), "{:?}", start.elapsed());
}
