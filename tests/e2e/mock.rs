//! `mock`: a recording of either era, served to clients of both.

use serde_json::{Value, json};

use crate::{
    replay::{Client, ada, retry, stateless, tool},
    support::{BINARY, Sandbox},
};

fn mock(sandbox: &Sandbox) -> Client {
    Client::start(sandbox, &["mock", "capture.jsonl"])
}

fn text(reply: &Value) -> &str {
    reply["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{reply}"))
}

fn with_progress(token: Value) -> Value {
    let mut request = tool("test_tool_with_progress", json!({}));
    request["params"]["_meta"]["progressToken"] = token;
    request
}

/// The same calls, recorded in one era or the other.
fn record(is_stateless: bool) -> Sandbox {
    let sandbox = Sandbox::new();
    let mut client = Client::recorded(&sandbox);
    let era = |request| if is_stateless { stateless(request) } else { request };
    match is_stateless {
        true => client.ask(era(json!({ "id": 0, "method": "server/discover" }))),
        false => client.initialize("2025-11-25"),
    };
    client.ask(era(json!({ "id": 1, "method": "prompts/list" })));
    client.ask(era(json!({ "id": 1, "method": "resources/read", "params": { "uri": "a://b" } })));
    client.send(era(with_progress("recorded".into())));
    while client.next()["id"].is_null() {}
    let ask = era(tool("test_streaming_elicitation", json!({})));
    let question = client.ask(ask.clone());
    client.ask(match is_stateless {
        true => retry(ask, &question, ada()),
        false => json!({ "id": question["id"], "result": ada() }),
    });
    drop(client);
    sandbox
}

#[test]
fn a_recording_of_either_era_serves_a_client_with_a_handshake() {
    for (sandbox, not_found) in [(record(true), -32602), (record(false), -32002)] {
        let mut client = mock(&sandbox);
        let hello = client.initialize("2025-06-18")["result"].take();
        assert_eq!(hello["protocolVersion"], "2025-06-18");
        assert_eq!(hello["serverInfo"]["name"], "mcp-loupe");
        assert_eq!(hello["capabilities"]["resources"]["subscribe"], true);

        let question = client.ask(tool("test_streaming_elicitation", json!({})));
        assert_eq!(question["method"], "elicitation/create");
        assert_eq!(
            text(&client.ask(json!({ "id": question["id"], "result": ada() }))),
            "Hello, Ada!"
        );
        client.send(with_progress(7.into()));
        for progress in [0, 50, 100] {
            let expected = json!({ "progressToken": 7, "progress": progress, "total": 100 });
            assert_eq!(client.next()["params"], expected);
        }
        assert_eq!(text(&client.next()), "Progress reported.");
        let list = client.ask(json!({ "id": "list", "method": "prompts/list", "params": {} }));
        assert_eq!(list["result"].as_object().unwrap().keys().collect::<Vec<_>>(), ["prompts"]);
        let read = json!({ "id": 1, "method": "resources/read", "params": { "uri": "a://b" } });
        assert_eq!(client.ask(read)["error"]["code"], not_found);
    }
}

#[test]
fn a_recording_of_either_era_serves_a_stateless_client() {
    for sandbox in [record(true), record(false)] {
        let mut client = mock(&sandbox);
        let hello = client.ask(stateless(json!({ "id": 0, "method": "server/discover" })));
        assert_eq!(hello["result"]["supportedVersions"][0], "2026-07-28");
        assert_eq!(
            hello["result"]["_meta"]["io.modelcontextprotocol/serverInfo"]["name"],
            "mcp-loupe"
        );

        let ask = stateless(tool("test_streaming_elicitation", json!({})));
        let paused = client.ask(ask.clone());
        assert_eq!(paused["result"]["resultType"], "input_required");
        assert_eq!(text(&client.ask(retry(ask, &paused, ada()))), "Hello, Ada!");
        let unasked = client.ask(stateless(tool("test_tool_with_progress", json!({}))));
        assert_eq!(text(&unasked), "Progress reported.");
        let list = client.ask(stateless(json!({ "id": 1, "method": "prompts/list" })));
        assert!(list["result"]["ttlMs"].is_u64() && list["result"]["cacheScope"].is_string());
        let read = json!({ "id": 1, "method": "resources/read", "params": { "uri": "a://b" } });
        assert_eq!(client.ask(stateless(read))["error"]["code"], -32602);
    }
}

#[test]
fn a_recording_replays_against_its_own_mock() {
    for sandbox in [record(true), record(false)] {
        let ran = sandbox.run(&["replay", "capture.jsonl", "--", BINARY, "mock", "capture.jsonl"]);
        assert_eq!(ran.status, Some(0), "{ran:?}");
    }
}

#[test]
fn replies_come_in_turn_and_an_unknown_request_is_shown_the_nearest() {
    let sandbox = Sandbox::new();
    let mut client = Client::recorded(&sandbox);
    let add = |body| stateless(tool("add_note", json!({ "title": "Plan", "body": body })));
    let echo = |key| stateless(tool("echo", json!({ "message": "hi", "api_key": key })));
    for request in [echo("recorded"), add("a"), add("a")] {
        client.ask(request);
    }
    drop(client);

    let mut client = mock(&sandbox);
    let reordered = stateless(tool("add_note", json!({ "body": "a", "title": "Plan" })));
    assert_eq!(text(&client.ask(reordered)), "Saved plan.");
    for _ in 0..2 {
        assert_eq!(text(&client.ask(add("a"))), "A note called 'Plan' already exists.");
    }
    assert_eq!(text(&client.ask(echo("another"))), "hi");
    let error = client.ask(add("b"))["error"].take();
    assert_eq!(error["code"], -32602);
    assert!(error["message"].as_str().unwrap().contains(r#""body":"a""#), "{error}");
    assert_eq!(error["data"]["nearest"]["params"]["name"], "add_note");
    let other = client.ask(stateless(json!({ "id": 1, "method": "prompts/list" })));
    assert_eq!(other["error"]["code"], -32601);
}

#[test]
fn a_client_that_cannot_poll_gets_the_result_of_a_task() {
    let sandbox = Sandbox::new();
    let mut client = Client::recorded(&sandbox);
    let task = client.ask(stateless(tool("slow_compute", json!({}))))["result"]["taskId"].take();
    let poll = stateless(json!({ "id": 2, "method": "tasks/get", "params": { "taskId": task } }));
    while client.ask(poll.clone())["result"]["status"] == "working" {}
    drop(client);

    let mut client = mock(&sandbox);
    assert_eq!(client.initialize("2025-11-25")["result"]["capabilities"], json!({ "tools": {} }));
    assert_eq!(text(&client.ask(tool("slow_compute", json!({})))), "Computed for 0 s.");
}

/// A mock of these lines: `>` and a client's message, or `<` and a server's, without `jsonrpc`.
fn written(lines: &[&str]) -> Sandbox {
    let entry = |line: &&str| {
        let from = if line.starts_with('>') { "client" } else { "server" };
        format!("{{\"from\":\"{from}\",\"message\":{{\"jsonrpc\":\"2.0\",{}}}}}\n", &line[1..])
    };
    let sandbox = Sandbox::new();
    sandbox.write("capture.jsonl", String::from_iter(lines.iter().map(entry)));
    sandbox
}

#[test]
fn calls_in_flight_under_one_id_are_answered_in_turn() {
    let sandbox = written(&[
        r#">"id":1,"method":"tools/call","params":{"name":"a"}"#,
        r#">"id":1.0,"method":"tools/call","params":{"name":"b"}"#,
        r#"<"id":1,"result":{"content":[{"type":"text","text":"for a"}]}"#,
        r#"<"id":1,"result":{"content":[{"type":"text","text":"for b"}]}"#,
    ]);
    let mut client = mock(&sandbox);
    for name in ["b", "a"] {
        assert_eq!(text(&client.ask(stateless(tool(name, json!({}))))), format!("for {name}"));
    }
}

#[test]
fn errors_and_numbers_are_served_as_recorded() {
    let error = r#""error":{"code":-32602,"message":"no","data":{"uri":"a://b","n":1e999}}"#;
    let number = r#""structuredContent":{"n":1234567890123456789012}"#;
    let sandbox = written(&[
        r#">"id":1,"method":"resources/read","params":{"uri":"a://b"}"#,
        &format!(r#"<"id":1,{error}"#),
        r#">"id":2,"method":"tools/call","params":{"name":"a"}"#,
        &format!(r#"<"id":2,"result":{{"content":[],{number}}}"#),
    ]);
    for revision in ["2025-06-18", "2026-07-28"] {
        for (method, params, recorded) in [
            ("resources/read", r#"{"uri":"a://b"}"#, error),
            ("tools/call", r#"{"name":"a"}"#, number),
        ] {
            let target = ["--", BINARY, "mock", "capture.jsonl", "--log=served.jsonl"];
            sandbox.write("served.jsonl", "");
            let ran = sandbox
                .run(&[&["call", method, params, "--revision", revision], &target[..]].concat());
            assert!(sandbox.read("served.jsonl").contains(recorded), "{revision}: {ran:?}");
        }
    }
}

#[test]
fn a_refused_handshake_is_refused_again() {
    let refused = [
        r#">"id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25"}"#,
        r#"<"id":0,"error":{"code":-32602,"message":"too new"}"#,
    ];
    let accepted = [
        r#">"id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18"}"#,
        r#"<"id":1,"result":{"protocolVersion":"2025-06-18","capabilities":{}}"#,
    ];
    let error = |sandbox, revision| mock(sandbox).initialize(revision)["error"].take();
    let (only, both) = (written(&refused), written(&[refused, accepted].concat()));
    let recorded = json!({ "code": -32602, "message": "too new" });
    assert_eq!(error(&only, "2025-06-18"), recorded);
    assert_eq!(error(&both, "2025-11-25"), recorded);
    assert_eq!(error(&both, "2025-06-18"), Value::Null);
}

#[test]
fn a_declined_question_does_not_get_the_accepted_result() {
    let declined = || json!({ "action": "decline" });
    for sandbox in [record(true), record(false)] {
        let mut client = Client::start(&sandbox, &["mock", "capture.jsonl", "--loose"]);
        let ask = stateless(tool("test_streaming_elicitation", json!({})));
        let paused = client.ask(ask.clone());
        let bob = json!({ "action": "accept", "content": { "name": "Bob" } });
        assert_eq!(text(&client.ask(retry(ask.clone(), &paused, bob))), "Hello, Ada!");
        assert_eq!(client.ask(retry(ask, &paused, declined()))["error"]["code"], -32602);
    }

    let sandbox = Sandbox::new();
    let answered = |client: &mut Client, answer: Value| {
        let question = client.ask(tool("test_streaming_elicitation", json!({})));
        client.ask(json!({ "id": question["id"], "result": answer }))
    };
    let mut client = Client::recorded(&sandbox);
    client.initialize("2025-11-25");
    let real = [ada(), declined()].map(|answer| answered(&mut client, answer));
    drop(client);
    let mut client = mock(&sandbox);
    client.initialize("2025-11-25");
    assert_eq!(answered(&mut client, declined()), real[1]);
    assert_eq!(answered(&mut client, ada()), real[0]);
}

#[test]
fn a_list_that_was_declared_and_not_recorded_is_empty_so_the_mock_passes_check() {
    for sandbox in [record(true), record(false)] {
        let list = stateless(json!({ "id": 1, "method": "resources/templates/list" }));
        assert_eq!(mock(&sandbox).ask(list)["result"]["resourceTemplates"], json!([]));
        let ran = sandbox.run(&["check", "--", BINARY, "mock", "capture.jsonl", "--quiet"]);
        assert_eq!(ran.status, Some(0), "{ran:?}");
    }
}

#[test]
fn a_loose_mock_serves_the_nearest_call_of_the_same_tool_with_its_recorded_values() {
    let sandbox = written(&[
        r#">"id":1,"method":"tools/call","params":{"name":"a","arguments":{"x":1,"y":1}}"#,
        r#"<"id":1,"result":{"content":[{"type":"text","text":"one"}]}"#,
        r#">"id":1,"method":"tools/call","params":{"name":"a","arguments":{"x":"[match:id:=2]","y":2}}"#,
        r#"<"id":1,"result":{"content":[{"type":"text","text":"T-[match:id=2]"}]}"#,
    ]);
    let call = |name| stateless(tool(name, json!({ "x": 2, "y": 3 })));
    assert_eq!(mock(&sandbox).ask(call("a"))["error"]["code"], -32602);
    let mut loose = Client::start(&sandbox, &["mock", "capture.jsonl", "--loose"]);
    assert_eq!(text(&loose.ask(call("a"))), "T-2");
    assert_eq!(loose.ask(call("b"))["error"]["code"], -32602);
}
