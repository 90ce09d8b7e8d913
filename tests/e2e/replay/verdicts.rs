//! What must not pass, and how a change is graded.

use super::{update::exchange, *};

const MOCK: [&str; 5] = ["--", BINARY, "mock", "served.jsonl", "--quiet"];

/// Replays a request that expects one result against a server that gives another.
fn against(request: &Value, expected: &Value, actual: &Value, flags: &[&str]) -> (Ran, String) {
    let sandbox = Sandbox::new();
    let with = |result: &Value| exchange(request.clone(), &[json!({ "id": 1, "result": result })]);
    let hello =
        json!({ "id": 1, "method": "initialize", "params": { "protocolVersion": "2025-11-25" } });
    let hello = exchange(hello, &[json!({ "id": 1, "result": "[match:*]" })]);
    sandbox.write("served.jsonl", with(actual));
    sandbox.write("f.jsonl", hello + &with(expected));
    let ran = replay(&sandbox, &[&["f.jsonl"], flags, &MOCK].concat());
    (ran, sandbox.read("f.jsonl"))
}

fn call(expected: &Value, actual: &Value, flags: &[&str]) -> (Ran, String) {
    against(&tool("a", json!({})), expected, actual, flags)
}

fn text(text: &str) -> Value {
    json!({ "content": [{ "type": "text", "text": text }] })
}

fn tools(names: &[&str]) -> Value {
    let tool =
        |name| json!({ "name": name, "description": name, "inputSchema": { "type": "object" } });
    json!({ "tools": Value::from_iter(names.iter().map(tool)) })
}

#[test]
fn only_a_recorder_leaves_a_line_unfinished() {
    let header = r#"{"loupe":1,"release":"0.1.0","pid":7}"#;
    for start in ["", header] {
        let ran = replay_text(&[start, PING, PONG, PING, &PONG[..PONG.len() - 1]].join("\n"));
        assert_says(&ran, 2, &["f.jsonl:5: this entry never ends"]);
    }
}

#[test]
fn a_handshake_that_was_tried_only_as_the_server_was_slow_is_left_out() {
    let params = json!({ "protocolVersion": "2025-11-25", "capabilities": {} });
    let [probe, fallback, discovered, refusal] = [
        ("client", stateless(json!({ "id": 1, "method": "server/discover" }))),
        ("client", json!({ "id": 2, "method": "initialize", "params": params })),
        ("server", json!({ "id": 1, "result": { "[match:...]": true } })),
        ("server", json!({ "id": 2, "error": { "code": -32022, "message": "Too late" } })),
    ]
    .map(|(from, mut message)| {
        message["jsonrpc"] = "2.0".into();
        format!("{}\n", json!({ "from": from, "time": "2027-01-01T00:00:00Z", "message": message }))
    });
    let slow = [&*probe, &fallback, &discovered, &refusal].concat();
    assert_says(&replay_text(&slow), 0, &["left out handshakes", "slow: 1"]);
    assert_says(&replay_text(&[probe, discovered, fallback, refusal].concat()), 1, &["Too late"]);
}

#[cfg(unix)]
#[test]
fn a_server_that_crashes_at_exit_fails() {
    let sandbox = Sandbox::new();
    let ending_with = |end: &str, closed: &str| {
        let closed = json!({ "from": "client", "closed": closed });
        sandbox.write("f.jsonl", format!("{PING}\n{PONG}\n{closed}"));
        let script = format!("ulimit -c 0; \"$0\" serve --quiet; {end}");
        replay(&sandbox, &["f.jsonl", "--", "sh", "-c", &script, BINARY])
    };
    assert_says(&ending_with("kill -SEGV $$", ""), 1, &["after the last step", "SIGSEGV"]);
    assert_says(&ending_with("exit 139", "the server exited with status 139"), 1, &["139"]);
    assert_says(&ending_with("exit 3", ""), 1, &["status 3"]);
    assert_says(&ending_with("exit 3", "the server exited with status 3"), 0, &[]);
    assert_says(&ending_with("exec sleep 60", ""), 0, &[]);
}

#[test]
fn a_reply_that_was_too_large_to_record_does_not_pass() {
    let cut = r#"{"from":"server","raw":"{\"id\":1,\"result\":{","cut":99999999}"#;
    assert_says(&replay_text(&[PING, PONG, PING, cut].join("\n")), 2, &[":4:", "size limit"]);
}

#[test]
fn a_header_with_mistyped_settings_is_refused() {
    for settings in
        [r#""server":{"testkit":"no"}"#, r#""server":{"pagesize":2}"#, r#""testkit":false"#]
    {
        let ran = replay_text(&format!("{{\"loupe\":1,{settings}}}\n{PING}\n{PONG}"));
        assert_says(&ran, 2, &["its header"]);
    }
}

#[test]
fn a_cursor_may_change_but_not_become_empty() {
    let list = json!({ "id": 1, "method": "tools/list" });
    let page = |cursor| json!({ "tools": [], "nextCursor": cursor });
    assert_says(&against(&list, &page("abc"), &page("xyz"), &[]).0, 0, &[]);
    assert_says(&against(&list, &page("abc"), &page(""), &[]).0, 1, &["/result/nextCursor"]);
}

#[test]
fn json_in_a_text_block_is_compared_and_updated_as_json() {
    let spaced = text("{\n  \"é\": \"😀\",\n  \"n\": 1\n}");
    assert_says(&call(&spaced, &text(r#"{"n":1,"\u00e9":"😀"}"#), &[]).0, 0, &[]);
    let (ran, updated) = call(&spaced, &text(r#"{"n":"two","é":"😀"}"#), &["--update"]);
    assert_says(&ran, 0, &["at /result/content/0/text/n"]);
    assert!(updated.contains(r#"{\n  \"é\": \"😀\",\n  \"n\": \"two\"\n}"#), "{updated}");
}

#[test]
fn update_keeps_wildcards_and_refuses_to_make_a_test_worse() {
    let order = text("order [match:id] at [match:*] ok");
    let (ran, updated) = call(&order, &text("order 7 at noon late"), &["--update"]);
    assert_says(&ran, 0, &[r#"actual: "order 7 at noon late""#]);
    assert!(updated.contains("order [match:id] at [match:*] late"), "{updated}");

    let mut failed = text("fine");
    failed["isError"] = true.into();
    for (old, new, harm) in [
        (order, text("gone"), "lose the wildcard"),
        (text("fine"), failed, "a success into an error"),
    ] {
        assert_says(&call(&old, &new, &[]).0, 1, &[harm, "needs --force"]);
        let (refused, kept) = call(&old, &new, &["--update"]);
        assert_says(&refused, 1, &[harm, "--force"]);
        let (forced, updated) = call(&old, &new, &["--update", "--force"]);
        assert_says(&forced, 0, &["1 updated"]);
        assert!(kept.contains(&old.to_string()) && updated.contains(&new.to_string()));
    }
}

#[test]
fn update_without_a_target_leaves_the_recording_of_another_server() {
    let (sandbox, pong) = (Sandbox::new(), PONG.replace("{}", r#"{"a":1}"#));
    let hello =
        json!({ "id": 1, "method": "initialize", "params": { "protocolVersion": "2025-11-25" } });
    let named =
        exchange(hello, &[json!({ "id": 1, "result": { "serverInfo": { "name": "mine" } } })]);
    for fixture in [named, format!("{{\"loupe\":1,\"pid\":7}}\n{PING}\n{pong}")] {
        sandbox.write("f.jsonl", &fixture);
        assert_says(
            &replay(&sandbox, &["f.jsonl", "--update"]),
            1,
            &["another server's", "-- COMMAND"],
        );
        assert_eq!(sandbox.read("f.jsonl"), fixture);
    }
}

#[test]
fn a_junit_report_never_replaces_a_fixture() {
    let (sandbox, fixture) = (Sandbox::new(), format!("{PING}\n{PONG}"));
    for name in ["a.jsonl", "a.txt"] {
        sandbox.write(name, &fixture);
        assert_says(&replay(&sandbox, &["--junit", name, "a.jsonl"]), 2, &["names a fixture"]);
        assert_eq!(sandbox.read(name), fixture);
    }
}

#[test]
fn tools_are_matched_by_name_and_a_change_is_graded() {
    let (list, old) = (json!({ "id": 1, "method": "tools/list" }), tools(&["a", "b"]));
    let graded = |names, flags| against(&list, &old, &tools(names), flags);
    assert_says(&graded(&["b", "a"], &[]).0, 0, &[]);
    let (added, _) = graded(&["new", "a", "b"], &[]);
    assert_says(&added, 1, &[r#"compatible: tool "new" was added"#, "--allow-compatible"]);
    assert!(!added.stdout.contains("expected:"), "{added:?}");
    assert_says(&graded(&["new", "a", "b"], &["--allow-compatible"]).0, 0, &["was added"]);
    let removed = [r#"breaking: tool "a" was removed"#];
    assert_says(&graded(&["new", "b"], &["--allow-compatible"]).0, 1, &removed);
    let (_, updated) = graded(&["new", "b", "last"], &["--update"]);
    assert!(updated.contains(&tools(&["new", "b", "last"]).to_string()), "{updated}");
}

#[test]
fn a_tool_that_is_pushed_to_the_next_page_breaks_nothing() {
    let sandbox = Sandbox::new();
    let pages = |first, second| {
        let mut page = tools(first);
        page["nextCursor"] = "2".into();
        let list = |params| stateless(json!({ "id": 1, "method": "tools/list", "params": params }));
        exchange(list(json!({})), &[json!({ "id": 1, "result": page })])
            + &exchange(
                list(json!({ "cursor": "2" })),
                &[json!({ "id": 1, "result": tools(second) })],
            )
    };
    let open = r#"{"[match:...]":true,"tools""#;
    sandbox.write("f.jsonl", pages(&["a", "b"], &["c"]).replace(r#"{"tools""#, open));
    for (second, status, words) in [(&["b", "c"][..], 0, "moved"), (&["c"], 1, "was removed")] {
        sandbox.write("served.jsonl", pages(&["new", "a"], second));
        assert_says(
            &replay(&sandbox, &[&["f.jsonl", "--allow-compatible"][..], &MOCK].concat()),
            status,
            &[words],
        );
    }
}

#[test]
fn another_member_in_a_result_is_compatible_and_other_data_is_not() {
    let (old, flags) = (text(r#"{"a":[1]}"#), &["--allow-compatible"]);
    assert_says(&call(&old, &text(r#"{"a":[1],"b":2}"#), flags).0, 0, &["(compatible)"]);
    for new in [r#"{"a":[1,2]}"#, r#"{"a":[2]}"#, r#"{"a":[1],"error":"x"}"#, "{}"] {
        assert_says(&call(&old, &text(new), flags).0, 1, &[]);
    }
}

#[cfg(unix)]
#[test]
fn sessions_that_were_left_open_are_replayed_one_at_a_time() {
    let sandbox = Sandbox::new();
    let session = |conn| {
        [PING, PONG, ""].join("\n").replace(r#"{"from""#, &format!(r#"{{"conn":"{conn}","from""#))
    };
    let changed = json!({ "jsonrpc": "2.0", "method": "notifications/tools/list_changed" });
    let told = |conn: u8| {
        let entry =
            json!({ "conn": conn.to_string(), "from": "server", "http": {}, "message": changed });
        format!("{entry}\n")
    };
    sandbox.write("f.jsonl", String::from_iter((0..20).map(session).chain((0..20).map(told))));
    let alone = r#"mkdir lock && "$0" serve --quiet && rmdir lock"#;
    assert_says(
        &replay(&sandbox, &["f.jsonl", "--", "sh", "-c", alone, BINARY]),
        0,
        &["20 messages"],
    );
}

#[test]
fn what_breaks_the_specification_is_never_compatible() {
    let (list, flags) = (json!({ "id": 1, "method": "tools/list" }), &["--allow-compatible"]);
    let old = tools(&["a"]);
    let [mut undescribed, mut schemaless] = [tools(&["a"]), tools(&["a", "b"])];
    undescribed["tools"][0]["description"] = Value::Null;
    schemaless["tools"][1] = json!({ "name": "b" });
    for (new, at) in [(undescribed, "/result/tools/0/description"), (schemaless, "/result/tools/1")]
    {
        assert_says(&against(&list, &old, &new, flags).0, 1, &["breaking: ", at]);
    }
    let mut annotated = text("a");
    annotated["content"][0]["annotations"] = json!({ "priority": 1 });
    assert_says(&call(&text("a"), &annotated, flags).0, 0, &["(compatible)"]);
    annotated["content"][0]["annotations"]["priority"] = "high".into();
    assert_says(&call(&text("a"), &annotated, flags).0, 1, &["breaking: ", "priority"]);
}

#[test]
fn only_a_distinctive_session_id_stands_for_any_text() {
    for (session, status) in [("5f0c2b7e9a31", 0), ("1", 1)] {
        let (sandbox, http) = (Sandbox::new(), json!({ "headers": { "mcp-session-id": session } }));
        let reply = |text: &str| json!({ "jsonrpc": "2.0", "id": 1, "result": { "total": text } });
        let expected = json!({ "from": "server", "http": http, "message": reply(session) });
        sandbox.write("f.jsonl", format!("{PING}\n{expected}"));
        let served = json!({ "from": "server", "message": reply("another") });
        sandbox.write("served.jsonl", format!("{PING}\n{served}"));
        assert_says(&replay(&sandbox, &[&["f.jsonl"][..], &MOCK].concat()), status, &[]);
    }
}

#[cfg(unix)]
#[test]
fn a_notification_that_http_refuses_fails() {
    let sandbox = Sandbox::new();
    let notice = r#"{"from":"client","message":{"jsonrpc":"2.0","method":"my/notice"}}"#;
    let hello =
        json!({ "id": 1, "method": "initialize", "params": { "protocolVersion": "2025-11-25" } });
    let hello = exchange(hello, &[json!({ "id": 1, "result": "[match:*]" })]);
    let replay_with = |actions: &[&str], steps: &[&str]| {
        sandbox.write("f.jsonl", hello.clone() + &steps.join("\n"));
        let faults = Vec::from_iter(actions.iter().map(|it| format!("--fault=my/notice:{it}")));
        let mut args = vec!["serve", "--testkit"];
        args.extend(faults.iter().map(String::as_str));
        let server = crate::http::Listening::start(&sandbox, &args);
        replay(&sandbox, &["f.jsonl", "--url", &server.url])
    };
    assert_says(&replay_with(&[], &[notice]), 0, &[]);
    assert_says(&replay_with(&["status=400"], &[notice, PING, PONG]), 1, &["refused", "HTTP 400"]);
    assert_says(&replay_with(&["status=500"], &[notice]), 1, &["refused", "HTTP 500"]);
    let call = PING.replace(r#""ping""#, r#""tools/call","params":{"name":"test_cancellation"}"#);
    let cancel = r#"{"from":"client","message":{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}}"#;
    assert_says(&replay_with(&[], &[&call, cancel, notice]), 0, &[]);
    assert_says(&replay_with(&["status=400"], &[&call, cancel, notice]), 1, &["HTTP 400"]);
}

#[cfg(unix)]
#[test]
fn a_reply_that_starts_with_a_byte_order_mark_fails() {
    let sandbox = Sandbox::new();
    sandbox.write("f.jsonl", format!("{PING}\n{PONG}"));
    let script = r#"printf '\357\273\277'; exec "$0" serve --quiet"#;
    let ran = replay(&sandbox, &["f.jsonl", "--", "sh", "-c", script, BINARY]);
    assert_says(&ran, 1, &["the frame differs", r"\u{feff}"]);
}

#[test]
fn a_task_whose_result_becomes_an_error_is_not_compatible() {
    let poll = json!({ "id": 1, "method": "my/poll" });
    let [old, new] = [json!({}), json!({ "isError": true })].map(|it| json!({ "result": it }));
    assert_says(&against(&poll, &old, &new, &["--allow-compatible"]).0, 1, &["isError"]);
}

#[test]
fn a_server_that_dies_of_the_last_notification_fails() {
    use std::io::{BufRead, BufReader, Write};

    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    // It answers the ping, and hangs up on the notification.
    std::thread::spawn(move || {
        let pong = r#"{"jsonrpc":"2.0","id":1,"result":{}}"#;
        let (mut socket, _) = listener.accept().unwrap();
        BufReader::new(&socket).read_until(b'}', &mut Vec::new()).unwrap();
        let head = "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\nconnection: close";
        write!(socket, "{head}\r\ncontent-length: {}\r\n\r\n{pong}", pong.len()).unwrap();
        drop(listener.accept());
    });
    let sandbox = Sandbox::new();
    let notice = r#"{"from":"client","message":{"jsonrpc":"2.0","method":"my/notice"}}"#;
    sandbox.write("f.jsonl", [PING, PONG, notice].join("\n"));
    assert_says(&replay(&sandbox, &["f.jsonl", "--url", &url]), 1, &["f.jsonl:3", "was refused"]);
}
