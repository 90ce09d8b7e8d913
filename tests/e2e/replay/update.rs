//! What `--update` writes, and what it leaves.

use super::*;
use crate::support::json_lines;

/// A call, and the server's messages, as lines of a fixture.
pub fn exchange(mut request: Value, said: &[Value]) -> String {
    request["jsonrpc"] = "2.0".into();
    let mut text = format!("{}\n", json!({ "from": "client", "message": request }));
    for mut message in said.iter().cloned() {
        message["jsonrpc"] = "2.0".into();
        text += &format!("{}\n", json!({ "from": "server", "message": message }));
    }
    text
}

fn any_result() -> Value {
    json!({ "id": 1, "result": "[match:*]" })
}

#[test]
fn update_changes_what_differs_and_nothing_else() {
    let sandbox = Sandbox::new();
    let hello = json!({ "from": "client", "message": { "jsonrpc": "2.0", "id": 0,
        "method": "initialize", "params": { "protocolVersion": "2025-06-18", "_meta": { "progressToken": 1 } } } });
    let greeting = json!({ "comment": "kept", "from": "server", "message": { "jsonrpc": "2.0", "id": 0,
        "result": { "protocolVersion": "2025-06-18", "capabilities": "[match:*]",
            "serverInfo": { "name": "mcp-loupe", "version": "[match:*]" } } } });
    let right = format!("\u{feff}# note\n{hello}\n\n{greeting:#}\n{PING}\n{PONG}\n");
    let right = right.replace('\n', "\r\n");
    let gone = json!({ "from": "server", "message": { "jsonrpc": "2.0",
        "method": "notifications/progress", "params": { "progressToken": 1, "progress": 1 } } });
    let wrong = right
        .replace(r#""protocolVersion": "2025-06-18""#, r#""protocolVersion": "0""#)
        .replace(&format!("\r\n{PONG}\r\n"), "");
    sandbox.write("f.jsonl", wrong.replace("\r\n\r\n", &format!("\r\n{gone}\r\n\r\n")));
    assert_says(&replay(&sandbox, &["f.jsonl"]), 1, &["f.jsonl:12:"]);
    assert_says(&replay(&sandbox, &["f.jsonl", "--update"]), 0, &["3 changes"]);
    assert_eq!(sandbox.read("f.jsonl"), right);
}

#[test]
fn update_masks_a_secret_that_an_earlier_message_gave_away() {
    let sandbox = Sandbox::new();
    let echo = |message| stateless(tool("echo", json!({ "message": message })));
    let first = exchange(echo("password=hunter22"), &[any_result()]);
    let second = exchange(echo("it is hunter22"), &[json!({ "id": 1, "result": {} })]);
    sandbox.write("f.jsonl", first + &second);
    assert_says(&replay(&sandbox, &["f.jsonl", "--update"]), 0, &["1 change"]);
    let updated = sandbox.read("f.jsonl");
    assert!(updated.contains(r#""text":"it is [masked:password]""#), "{updated}");
}

#[test]
fn update_puts_log_messages_in_their_order_before_the_reply() {
    let sandbox = Sandbox::new();
    let mut call = stateless(tool("test_logging_tool", json!({})));
    call["params"]["_meta"]["io.modelcontextprotocol/logLevel"] = "alert".into();
    let log = |level, data| json!({ "method": "notifications/message", "params": { "level": level, "data": data } });
    let (alert, emergency) = (log("alert", "Alert message"), log("emergency", "Emergency message"));
    let right = exchange(call.clone(), &[alert.clone(), emergency.clone(), any_result()]);
    for said in [&[emergency, alert, any_result()][..], &[any_result()]] {
        sandbox.write("f.jsonl", exchange(call.clone(), said));
        assert_says(&replay(&sandbox, &["f.jsonl", "--update"]), 0, &["2 changes"]);
        assert_eq!(json_lines(&sandbox.read("f.jsonl")), json_lines(&right));
    }
}

#[test]
fn update_leaves_a_file_that_changed_meanwhile() {
    let sandbox = Sandbox::new();
    let fixture = format!("{PING}\n{}\n", PONG.replace("{}", "7"));
    sandbox.write("f.jsonl", &fixture);
    let ran =
        replay(&sandbox, &[&["f.jsonl", "--update"], &SERVE[..], &["--log=f.jsonl"]].concat());
    assert_says(&ran, 2, &["changed during its replay"]);
    assert!(sandbox.read("f.jsonl").starts_with(&fixture));
}

#[test]
fn update_writes_no_secret_that_is_inside_a_value() {
    let sandbox = Sandbox::new();
    let secrets =
        json!({ "id": 1, "result": { "api_key": "hunter2", "in": [{ "password": "x1" }] } });
    let request = json!({ "id": 1, "method": "shop/keys" });
    sandbox.write("served.jsonl", exchange(stateless(request.clone()), &[secrets]));
    let expected = json!({ "id": 1, "result": { "api_key": "old", "in": [{}] } });
    sandbox.write("f.jsonl", exchange(stateless(request), &[expected]));
    let ran = replay(&sandbox, &["f.jsonl", "--update", "--", BINARY, "mock", "served.jsonl"]);
    assert_says(&ran, 0, &["1 change"]);
    let written = sandbox.read("f.jsonl") + &ran.stdout;
    assert!(!written.contains("hunter2") && !written.contains("x1"), "{written}");
}
