//! `replay`: verdicts, reports and updates, on fixtures and on real captures.

mod damaged;
mod split;
mod update;
mod verdicts;

use serde_json::{Value, json};

use crate::support::{BINARY, Ran, Sandbox, Talk};

const PING: &str = r#"{"from":"client","message":{"jsonrpc":"2.0","id":1,"method":"ping"}}"#;
const PONG: &str = r#"{"from":"server","message":{"jsonrpc":"2.0","id":1,"result":{}}}"#;
const SERVE: [&str; 5] = ["--", BINARY, "serve", "--testkit", "--quiet"];

/// A client that leaves in good order, so that its capture is whole.
pub struct Client(Talk);

impl Client {
    pub fn start(sandbox: &Sandbox, args: &[&str]) -> Self {
        Self(Talk::start(sandbox.command(&[args, &["--quiet"]].concat())))
    }

    /// A client of the built-in server, which records to `capture.jsonl`.
    pub fn recorded(sandbox: &Sandbox) -> Self {
        Self::start(sandbox, &["serve", "--testkit", "--page-size=20", "--log=capture.jsonl"])
    }

    pub fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.0.send(message);
    }

    pub fn next(&mut self) -> Value {
        self.0.next().unwrap()
    }

    /// Sends a message, and gives the next one.
    pub fn ask(&mut self, message: Value) -> Value {
        self.send(message);
        self.next()
    }

    pub fn initialize(&mut self, revision: &str) -> Value {
        let capabilities = json!({ "elicitation": {} });
        let params = json!({ "protocolVersion": revision, "capabilities": capabilities });
        let reply = self.ask(json!({ "id": 0, "method": "initialize", "params": params }));
        self.send(json!({ "method": "notifications/initialized" }));
        reply
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.0.finish();
    }
}

pub fn tool(name: &str, arguments: Value) -> Value {
    json!({ "id": 1, "method": "tools/call", "params": { "name": name, "arguments": arguments } })
}

pub fn stateless(mut request: Value) -> Value {
    let meta = &mut request["params"]["_meta"];
    meta["io.modelcontextprotocol/protocolVersion"] = "2026-07-28".into();
    meta["io.modelcontextprotocol/clientCapabilities"] =
        json!({ "elicitation": {}, "extensions": { "io.modelcontextprotocol/tasks": {} } });
    request
}

/// The request again, with the answers to what its reply asked.
pub fn retry(mut request: Value, reply: &Value, answer: Value) -> Value {
    let questions = reply["result"]["inputRequests"].as_object().unwrap();
    request["params"]["inputResponses"] =
        questions.keys().map(|key| (key, answer.clone())).collect();
    request["params"]["requestState"] = reply["result"]["requestState"].clone();
    request
}

pub fn ada() -> Value {
    json!({ "action": "accept", "content": { "name": "Ada" } })
}

fn replay(sandbox: &Sandbox, args: &[&str]) -> Ran {
    sandbox.run(&[&["replay"], args].concat())
}

fn replay_text(fixture: &str) -> Ran {
    let sandbox = Sandbox::new();
    sandbox.write("f.jsonl", fixture);
    replay(&sandbox, &["f.jsonl"])
}

#[track_caller]
fn assert_says(ran: &Ran, status: i32, words: &[&str]) {
    let output = format!("{}{}", ran.stdout, ran.stderr);
    assert_eq!(ran.status, Some(status), "{output}");
    for word in words {
        assert!(output.contains(word), "{word:?} is not in:\n{output}");
    }
}

#[test]
fn a_failure_shows_where_and_what_and_goes_into_the_junit_report() {
    let sandbox = Sandbox::new();
    sandbox.write("all/good.jsonl", format!("{PING}\n{PONG}"));
    sandbox.write("all/bad.jsonl", format!("#\n{PING}\n{}", PONG.replace("{}", r#"{"a":"<b>"}"#)));
    let ran = replay(&sandbox, &["all", "--junit", "out/report.xml"]);
    let words = ["bad.jsonl:3:", "at /result/a", r#"expected: "<b>""#, "actual: (nothing)"];
    assert_says(&ran, 1, &words);
    assert_says(&ran, 1, &["--update", "1 passed, 1 failed"]);
    let report = sandbox.read("out/report.xml");
    assert!(report.contains(r#"tests="2""#) && report.contains(r#"failures="1""#), "{report}");
    assert!(report.contains("&lt;b&gt;"), "{report}");
}

#[test]
fn a_message_too_many_fails_also_after_the_last_step() {
    let slow = stateless(tool("test_tool_with_progress", json!({})));
    let slow = json!({ "from": "client", "message": { "jsonrpc": "2.0", "id": 2,
        "method": slow["method"], "params": slow["params"] } });
    let ran = replay_text(&format!("{PING}\n{PONG}\n{slow}"));
    assert_says(&ran, 1, &["f.jsonl:3: an unexpected message", "Progress reported."]);
}

#[test]
fn a_missing_reply_fails_at_the_time_limit_and_is_not_updated_away() {
    let (sandbox, fixture) = (Sandbox::new(), format!("{PONG}\n"));
    sandbox.write("f.jsonl", &fixture);
    let ran = replay(&sandbox, &["f.jsonl", "--timeout", "0.2", "--update"]);
    assert_says(&ran, 1, &["f.jsonl:1: a message is missing", "within 200ms"]);
    assert_eq!(sandbox.read("f.jsonl"), fixture);
}

#[test]
fn a_server_that_dies_is_reported_with_its_stderr() {
    let sandbox = Sandbox::new();
    sandbox.write("f.jsonl", format!("{PING}\n{PONG}"));
    let ran = replay(&sandbox, &["f.jsonl", "--", BINARY, "serve", "--no-such-flag"]);
    assert_says(&ran, 1, &["f.jsonl:2: a message is missing", "its stderr", "--no-such-flag"]);
    assert_says(&replay(&sandbox, &["f.jsonl", "--", "./absent"]), 2, &["absent"]);
}

#[test]
fn what_is_no_test_is_an_error() {
    let sandbox = Sandbox::new();
    sandbox.write("empty/readme.txt", "");
    assert_says(&replay(&sandbox, &["empty"]), 2, &["empty: there are no fixtures"]);
    assert_says(&replay(&sandbox, &["absent"]), 2, &["absent"]);
    assert_says(&replay_text(PING), 2, &["f.jsonl: it expects nothing"]);
    let typo = format!("{PING}\n{}", PONG.replace("server", "sever"));
    assert_says(&replay_text(&typo), 2, &["f.jsonl:2:", r#""from" must be"#]);
    let unbound = format!("{}\n{PONG}", PING.replace("ping", "[match:verb]"));
    assert_says(&replay_text(&unbound), 2, &["f.jsonl:1: [match:verb] has no value"]);
}

#[test]
fn a_capture_replays_with_new_cursors_state_and_tasks() {
    let sandbox = Sandbox::new();
    let mut client = Client::recorded(&sandbox);
    let mut list = stateless(json!({ "id": 1, "method": "tools/list" }));
    list["params"]["cursor"] = client.ask(list.clone())["result"]["nextCursor"].take();
    client.ask(list);
    let ask = stateless(tool("test_tool_with_task", json!({})));
    let paused = client.ask(ask.clone());
    let task = client.ask(retry(ask, &paused, ada()))["result"]["taskId"].take();
    let poll = stateless(json!({ "id": 2, "method": "tasks/get", "params": { "taskId": task } }));
    while client.ask(poll.clone())["result"]["status"] == "working" {}
    drop(client);
    // A second run in the same file, whose question has an id of the server's.
    let mut client = Client::recorded(&sandbox);
    client.initialize("2025-06-18");
    let question = client.ask(tool("test_streaming_elicitation", json!({})));
    client.ask(json!({ "id": question["id"], "result": ada() }));
    drop(client);

    let args = [&["capture.jsonl"], &SERVE[..], &["--page-size=20"]].concat();
    assert_says(&replay(&sandbox, &args), 0, &[]);
    sandbox.write("capture.jsonl", sandbox.read("capture.jsonl").replace("Hello, Ada", "Hi, Ada"));
    let pointers = ["at /result/result/content/0/text", "at /result/content/0/text"];
    assert_says(&replay(&sandbox, &args), 1, &pointers);
}

#[test]
fn recorded_text_is_never_a_wildcard() {
    let sandbox = Sandbox::new();
    let mut client = Client::recorded(&sandbox);
    for text in ["[match:*]", "a [match:name] b", "[masked:key]", "{{x}} ${HOME}"] {
        client.ask(stateless(tool("echo", json!({ "message": text }))));
    }
    drop(client);
    assert_says(&replay(&sandbox, &["capture.jsonl"]), 0, &["4 messages"]);
    let changed = r#""message":"other""#;
    let capture = sandbox.read("capture.jsonl").replace(r#""message":"[match:*]""#, changed);
    sandbox.write("capture.jsonl", capture);
    assert_says(&replay(&sandbox, &["capture.jsonl"]), 1, &[r#"actual: "other""#]);
}

#[test]
fn a_capture_of_malformed_traffic_replays_and_its_raw_frames_update() {
    let sandbox = Sandbox::new();
    let ping = |id: &str| format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"ping"}}"#).into_bytes();
    let ids = ["123456789012345678901234567890", "123456789012345678901234567891", r#""\ud83d""#];
    let oversized = ping(&format!(r#"4,"pad":"{}""#, "x".repeat(2000)));
    let odd = [b"\xff".to_vec(), b"[]".into(), b"{".into(), b" ".into(), b"".into()];
    let input = [ids.map(ping).join(&b'\n'), odd.join(&b'\n')].join(&b'\n');
    for input in [input, [oversized, ping("5")].join(&b'\n')] {
        sandbox.feed(&["serve", "--max-frame-bytes=1000", "--log=capture.jsonl"], input);
    }
    assert_says(&replay(&sandbox, &["capture.jsonl"]), 0, &["7 messages", "left out"]);

    sandbox.write("f.jsonl", format!("{PING}\n{}\n", r#"{"from":"server","raw":"{\"id\":1}"}"#));
    assert_says(&replay(&sandbox, &["f.jsonl", "--update"]), 0, &["1 change"]);
    assert_says(&replay(&sandbox, &["f.jsonl"]), 0, &["1 message"]);
}

#[test]
fn a_masked_secret_comes_from_the_environment_and_is_never_written() {
    let sandbox = Sandbox::new();
    let mut client = Client::recorded(&sandbox);
    let arguments = json!({ "message": "key is s3cret-1", "api_key": "s3cret-1" });
    client.ask(stateless(tool("echo", arguments)));
    drop(client);
    assert_says(&replay(&sandbox, &["capture.jsonl"]), 2, &["MCP_LOUPE_SECRET_API_KEY"]);

    let with_secret = |args: &[&str]| {
        let ran = sandbox.command(args).env("MCP_LOUPE_SECRET_API_KEY", "plain\"word").output();
        ran.map(|ran| (ran.status.code(), String::from_utf8(ran.stdout).unwrap())).unwrap()
    };
    assert_eq!(with_secret(&["replay", "capture.jsonl"]).0, Some(0));
    let capture = sandbox.read("capture.jsonl");
    sandbox.write("capture.jsonl", capture.replace(r#""text":"key is"#, r#""text":"was"#));
    let (status, report) = with_secret(&["replay", "capture.jsonl"]);
    assert!(status == Some(1) && !report.contains("word"), "{report}");
    assert_eq!(with_secret(&["replay", "capture.jsonl", "--update"]).0, Some(0));
    assert_eq!(sandbox.read("capture.jsonl"), capture);
}

#[test]
fn stateless_http_exchanges_reach_one_process_and_refused_ones_none() {
    let sandbox = Sandbox::new();
    let entry = |from, conn, http, mut message: Value| {
        message["jsonrpc"] = "2.0".into();
        json!({ "from": from, "conn": conn, "http": http, "message": message }).to_string()
    };
    let exchange = |conn, request, status, result| {
        let asked = entry("client", conn, json!({ "exchange": 1, "method": "POST" }), request);
        let http = json!({ "exchange": 1, "status": status });
        let answered = entry("server", conn, http, json!({ "id": 1, "result": result }));
        format!(
            "{asked}\n{answered}\n{}\n",
            json!({ "from": "client", "conn": conn, "closed": "" })
        )
    };
    let ask = stateless(tool("test_streaming_elicitation", json!({})));
    let paused = json!({ "inputRequests": { "user_name": "[match:*]" }, "requestState": "old", "[match:...]": true });
    let again = retry(ask.clone(), &json!({ "result": paused }), ada());
    let done =
        json!({ "content": [{ "type": "text", "text": "Hello, Ada!" }], "[match:...]": true });
    let exchanges = [
        exchange("a", ask.clone(), 401, json!({})),
        exchange("b", ask, 200, paused),
        exchange("c", again, 200, done),
    ];
    sandbox.write("f.jsonl", exchanges.concat());
    let ran = replay(&sandbox, &[&["f.jsonl"], &SERVE[..]].concat());
    assert_says(&ran, 0, &["2 messages", "refused at the HTTP level: 1"]);
}

#[cfg(unix)]
#[test]
fn fixtures_replay_over_http_and_the_capture_of_that_over_both_transports() {
    use crate::http::Listening;

    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures");
    let names = ["tools", "progress", "cancellation", "input-rounds", "subscriptions", "tasks"];
    for era in ["handshake", "stateless"] {
        let sandbox = Sandbox::new();
        let files = names.map(|name| format!("{fixtures}/{era}/{name}.jsonl"));
        let files = files.each_ref().map(String::as_str);
        let server = Listening::start(&sandbox, &["serve", "--testkit", "--log=capture.jsonl"]);
        assert_says(&replay(&sandbox, &[&files[..], &["--url", &server.url]].concat()), 0, &[]);
        server.stop();

        assert_says(&replay(&sandbox, &[&["capture.jsonl"], &SERVE[..]].concat()), 0, &[]);
        let server = Listening::start(&sandbox, &["serve", "--testkit"]);
        assert_says(&replay(&sandbox, &["capture.jsonl", "--url", &server.url]), 0, &[]);
        let astray = format!("{}/astray", server.url);
        assert_says(&replay(&sandbox, &["capture.jsonl", "--url", &astray]), 2, &["404"]);
    }
}

#[test]
fn the_library_call_panics_with_the_report() {
    let sandbox = Sandbox::new();
    let path = sandbox.write("f.jsonl", format!("{PING}\n{}", PONG.replace("{}", "7")));
    let replay = || mcp_loupe::Server::builder("mine", "1").build().unwrap().replay(&path);
    let panic = std::panic::catch_unwind(replay).unwrap_err();
    let report = panic.downcast_ref::<String>().unwrap();
    assert!(report.contains("f.jsonl:2:") && report.contains("at /result"), "{report}");
}
