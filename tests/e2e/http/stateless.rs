//! Requests of 2026-07-28.

use serde_json::json;

use super::{
    Listening,
    client::{Request, Wire, echo, listen, notification, old_request, text, watched_call},
    serve,
};
use crate::support::{Sandbox, request, tool_call};

#[test]
fn a_reply_is_plain_json_unless_there_is_something_to_stream() {
    let sandbox = Sandbox::new();
    let server = serve(&sandbox, &[]);
    let response = echo(1, "hi").with("mcp-session-id", "ignored").send(&server);
    assert_eq!((response.status, text(&response.json())), (200, "hi"));
    assert!(!response.headers.contains_key("mcp-session-id"));

    let call = watched_call(2, "test_tool_with_progress");
    let mut response = call.send(&server);
    assert_eq!(response.headers["x-accel-buffering"], "no");
    let messages = response.messages();
    assert_eq!((messages.len(), text(&messages[3])), (4, "Progress reported."));

    let response = call.with("accept", "application/json").send(&server);
    assert_eq!(text(&response.json()), "Progress reported.");
    let mut response = echo(3, "hi").with("accept", "text/event-stream").send(&server);
    assert_eq!(text(&response.messages()[0]), "hi");
    assert_eq!(Request::stateless(notification("a/b", json!({}))).send(&server).status, 202);
}

#[test]
fn each_mistake_gets_its_status_and_code() {
    let sandbox = Sandbox::new();
    let server = serve(&sandbox, &[]);
    let good = || echo(1, "hi");
    let mut future = request(1, "tools/list", json!({}));
    future["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"] = "2099-01-01".into();
    let modern = |body: &str| Request::post(body).with("mcp-protocol-version", "2026-07-28");
    for (sent, expected) in [
        (good().without("mcp-protocol-version"), (400, -32020)),
        (good().with("mcp-protocol-version", "2025-11-25"), (400, -32020)),
        (good().without("mcp-method"), (400, -32020)),
        (good().with("mcp-method", "TOOLS/CALL"), (400, -32020)),
        (good().without("mcp-name"), (400, -32020)),
        (good().with("mcp-name", "add_note"), (400, -32020)),
        (good().with("Mcp-Name", "echo"), (400, -32020)),
        (Request::stateless(future).with("mcp-protocol-version", "2099-01-01"), (400, -32022)),
        (Request::stateless(old_request(1, "tools/list", json!({}))), (400, -32602)),
        (Request::stateless(tool_call(1, "test_missing_capability", json!({}))), (400, -32021)),
        (Request::stateless(request(1, "no/such", json!({}))), (404, -32601)),
        (Request::stateless(request(1, "ping", json!({}))), (404, -32601)),
        (Request::stateless(tool_call(1, "absent", json!({}))), (200, -32602)),
    ] {
        let response = sent.send(&server);
        assert_eq!(response.failure(), expected, "{}", sent.text());
        assert_eq!(response.json()["id"], 1);
    }
    for (sent, expected) in [
        (modern("{"), (400, -32700)),
        (Request::post("{"), (400, -32700)),
        (Request::post(" "), (400, -32700)),
        (modern("[1]"), (400, -32600)),
        (modern(r#"{"jsonrpc":"2.0","id":1,"result":{}}"#), (400, -32600)),
        (good().with("content-type", "text/plain"), (415, -32600)),
        (good().with("content-type", "text/plain; a=,application/json"), (415, -32600)),
        (good().at("/"), (404, -32600)),
        (good().at("/sse"), (405, -32600)),
        (Request::new("GET", "/mcp"), (405, -32600)),
        (Request::new("DELETE", "/mcp"), (405, -32600)),
    ] {
        assert_eq!(sent.send(&server).failure(), expected, "{}", sent.text());
    }
    let tolerated = good()
        .at("/mcp/?a=b")
        .with("mcp-name", "=?base64?ZWNobw==?=")
        .with("content-type", "Application/JSON; charset=utf-8")
        .without("accept");
    assert_eq!(text(&tolerated.send(&server).json()), "hi");
}

#[test]
fn a_body_may_come_in_chunks() {
    let sandbox = Sandbox::new();
    let server = serve(&sandbox, &[]);
    let whole = echo(1, "hi").without("content-length").with("transfer-encoding", "chunked").text();
    let (head, body) = whole.split_once("\r\n\r\n").unwrap();
    let wire = Wire::open(&server).write(&format!("{head}\r\n\r\n"));
    let wire = body.chars().fold(wire, |wire, byte| wire.write(&format!("1\r\n{byte}\r\n")));
    assert_eq!(text(&wire.write("0\r\n\r\n").response().json()), "hi");
}

#[test]
fn a_subscription_hears_of_changes_that_others_make() {
    let sandbox = Sandbox::new();
    let server = serve(&sandbox, &[]);
    let mut stream = listen(1).send(&server);
    assert_eq!(stream.message().unwrap()["method"], "notifications/subscriptions/acknowledged");
    watched_call(2, "test_trigger_tool_change").send(&server);
    assert_eq!(stream.message().unwrap()["method"], "notifications/tools/list_changed");
}

#[test]
fn instances_that_share_a_state_key_take_turns_within_an_elicitation() {
    let sandbox = Sandbox::new();
    let key = "0123456789abcdef0123456789abcdef";
    sandbox.write("key", format!("\u{feff}{key}\r\n"));
    let one = serve(&sandbox, &["--state-key-file", "key"]);
    let mut command = sandbox.command(&["serve", "--testkit"]);
    command.env("MCP_LOUPE_STATE_KEY", key);
    let (two, stranger) = (Listening::spawn(command), serve(&sandbox, &[]));

    let mut call = tool_call(1, "test_input_required_result_multi_round", json!({}));
    call["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] =
        json!({ "elicitation": {} });
    for (server, step, content) in
        [(&one, "step1", json!({ "name": "Ada" })), (&two, "step2", json!({ "color": "green" }))]
    {
        let result = &Request::stateless(call.clone()).send(server).json()["result"];
        assert!(result["inputRequests"][step].is_object(), "{result}");
        call["params"]["requestState"] = result["requestState"].clone();
        call["params"]["inputResponses"] =
            json!({ step: { "action": "accept", "content": content } });
    }
    let last = Request::stateless(call);
    assert_eq!(text(&last.send(&one).json()), "Ada likes green.");
    assert_eq!(last.send(&stranger).failure().1, -32602);

    let note = json!({ "title": "plan", "body": "Take turns." });
    Request::stateless(tool_call(2, "add_note", note)).send(&one);
    let read = Request::stateless(tool_call(3, "read_note", json!({ "title": "plan" })));
    assert!(read.send(&two).body.contains("Take turns."));
}
