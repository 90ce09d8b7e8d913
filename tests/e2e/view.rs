//! `mcp-loupe view`, through its API. The page itself is tested in a browser, in the interop run.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use serde_json::{Value, json};

use crate::{
    replay::{Client, tool},
    show::{Running, append, call, conversation, entry, opening, result},
    support::{Sandbox, json_lines},
};

struct View {
    _process: Running,
    address: String,
    /// The path that was printed, token and all.
    root: String,
}

impl View {
    fn start(sandbox: &Sandbox, args: &[&str]) -> Self {
        let mut process = Running::start(sandbox, &[&["view", "--no-open"], args].concat());
        let url = process.line_with("http://127.0.0.1:");
        let (address, token) = url["http://".len()..].split_once('/').unwrap();
        Self { _process: process, address: address.into(), root: format!("/{token}") }
    }

    /// The status, head and body of the response.
    fn send(&self, start: &str, headers: &str, body: &str) -> (u16, String, String) {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let rest = format!("content-type: application/json\r\ncontent-length: {}", body.len());
        let request = format!("{start} HTTP/1.0\r\n{headers}\r\n{rest}\r\n\r\n{body}");
        stream.write_all(request.as_bytes()).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        (head[9..12].parse().unwrap(), head.into(), body.into())
    }

    fn api(&self, method: &str, route: &str, body: &str) -> (u16, String) {
        let start = format!("{method} {}api/{route}", self.root);
        let (status, _, body) = self.send(&start, &format!("host: {}", self.address), body);
        (status, body)
    }

    /// The answer once all is read.
    fn get(&self, route: &str) -> Value {
        loop {
            let (_, body) = self.api("GET", route, "");
            let answer: Value = serde_json::from_str(&body).expect(&body);
            if answer["loading"] != true {
                return answer;
            }
        }
    }

    /// One field of each row of `c.jsonl` that passes a filter.
    fn column(&self, field: &str, filter: &str) -> Vec<Value> {
        let page = self.get(&format!("rows?capture=c.jsonl&limit=99&{filter}"));
        page["rows"].as_array().unwrap().iter().map(|row| row[field].clone()).collect()
    }
}

#[test]
fn every_path_needs_the_token_and_a_local_host_and_origin() {
    let view = View::start(&Sandbox::new(), &[]);
    let host = format!("host: {}", view.address);
    for path in ["", "main.js", "api/captures"] {
        let start = format!("GET {}{path}", view.root);
        let (status, head, _) = view.send(&start, &host, "");
        assert_eq!(status, 200);
        assert!(head.contains("content-security-policy: default-src 'none';"), "{head}");
        for (start, headers) in [
            (&format!("GET /{path}"), &host),
            (&format!("GET /{}/{path}", "0".repeat(32)), &host),
            (&start, &"host: rebound.example".to_owned()),
            (&start, &format!("{host}\r\norigin: https://other.example")),
        ] {
            assert_eq!(view.send(start, headers, "").0, 403, "{start} {headers}");
        }
    }
}

#[test]
fn only_the_captures_that_it_was_pointed_at_are_served() {
    let sandbox = Sandbox::new();
    let files = ["captures/c.jsonl", "captures/d.jsonl", "captures/e.txt", "outside.jsonl"];
    let [.., outside] = files.map(|name| sandbox.write(name, conversation()));
    let status = |view: &View, name: &str| view.api("GET", &format!("rows?capture={name}"), "").0;
    let folder = View::start(&sandbox, &[]);
    let names = ["d.jsonl", "e.txt", "../outside.jsonl", outside.to_str().unwrap()];
    assert_eq!(names.map(|name| status(&folder, name)), [200, 404, 404, 404]);
    let file = View::start(&sandbox, &["captures/c.jsonl"]);
    assert_eq!(["c.jsonl", "d.jsonl"].map(|name| status(&file, name)), [200, 404]);
}

#[test]
fn rows_and_searches_follow_a_file_that_grows_or_is_rewritten() {
    let sandbox = Sandbox::new();
    let view = View::start(&sandbox, &[]);
    let path = sandbox.write("captures/c.jsonl", opening() + &call(10, 1, "slow"));
    assert_eq!(
        view.get("captures")["captures"][0]["about"]["peers"][0]["client"]["name"],
        "editor 1"
    );
    assert_eq!(view.column("outcome", "method=tools/call"), ["waiting"]);
    assert!(view.column("line", "search=last").is_empty());

    let reply = result(20, 1, "at last");
    append(&path, &reply[..30]);
    assert_eq!(view.column("line", ""), [1, 3, 4]);
    append(&path, &reply[30..]);
    assert_eq!(view.column("outcome", "search=last"), ["ok"]);

    sandbox.write("captures/c.jsonl", conversation());
    assert_eq!(view.column("subject", "errors=true"), ["print"]);
    assert_eq!(view.get("captures")["captures"][0]["about"]["requests"], 3);
}

#[test]
fn a_fixture_has_its_opening_and_no_times() {
    let sandbox = Sandbox::new();
    sandbox.write("c.jsonl", conversation());
    let view = View::start(&sandbox, &["c.jsonl"]);
    let chosen = Value::from(view.column("number", "errors=true")).to_string();
    let (_, fixture) = view.api("POST", "fixture?capture=c.jsonl", &chosen);
    let capture = json_lines(&conversation());
    let bare = |entry: &Value| json!({ "from": entry["from"], "message": entry["message"] });
    assert_eq!(json_lines(&fixture), [0, 1, 2, 3, 6].map(|line| bare(&capture[line])));
    assert_eq!(view.api("POST", "fixture?capture=c.jsonl", "[99]").0, 422);
}

/// How many failures `captures/c.jsonl` has, by each way of asking.
fn failures(sandbox: &Sandbox, view: &View) -> [u64; 5] {
    let shown = sandbox.run(&["show", "--errors"]).stdout;
    let (before, _) = shown.rsplit_once(" failed").expect(&shown);
    [
        before.rsplit(' ').next().unwrap().parse().unwrap(),
        shown.lines().filter(|line| line.contains(['→', '←'])).count() as u64,
        view.get("captures")["captures"][0]["about"]["failed"].as_u64().unwrap(),
        view.get("rows?capture=c.jsonl")["summary"]["failed"].as_u64().unwrap(),
        view.column("line", "errors=true").len() as u64,
    ]
}

#[test]
fn timeouts_and_refusals_count_the_same_everywhere() {
    let sandbox = Sandbox::new();
    let params = json!({ "requestId": 1, "reason": "McpError: Request timed out" });
    let cancel =
        entry(20, "client", json!({ "method": "notifications/cancelled", "params": params }));
    let mut capture = opening() + &call(10, 1, "slow") + &cancel;
    let ping = json!({ "jsonrpc": "2.0", "id": 2, "method": "ping" });
    let notification = json!({ "jsonrpc": "2.0", "method": "notifications/initialized" });
    for (exchange, message) in [Some(ping), Some(notification), None].into_iter().enumerate() {
        let http = json!({ "exchange": exchange, "method": "POST", "path": "/mcp" });
        let mut post = json!({ "from": "client", "http": http });
        post.as_object_mut().unwrap().extend(message.map(|message| ("message".into(), message)));
        let refusal = json!({ "from": "server", "http": { "exchange": exchange, "status": 401 } });
        capture += &format!("{post}\n{refusal}\n");
    }
    sandbox.write("captures/c.jsonl", capture);
    let view = View::start(&sandbox, &[]);
    assert_eq!(failures(&sandbox, &view), [4; 5]);
    assert_eq!(view.column("outcome", "errors=true"), ["timed out", "error", "error", "error"]);
}

#[cfg(unix)]
#[test]
fn a_request_waits_only_for_as_long_as_its_recorder_lives() {
    let sandbox = Sandbox::new();
    sandbox.write("captures/c.jsonl", "");
    let view = View::start(&sandbox, &[]);
    // `sort` says nothing before its input ends.
    let args = ["tap", "--quiet", "--log=captures/c.jsonl", "--", "sort"];
    let mut recorder = sandbox.command(&args).stdin(std::process::Stdio::piped()).spawn().unwrap();
    let ping = json!({ "jsonrpc": "2.0", "id": 1, "method": "ping" });
    writeln!(recorder.stdin.as_ref().unwrap(), "{ping}").unwrap();
    while view.column("outcome", "method=ping").is_empty() {}
    assert_eq!(view.column("outcome", "method=ping"), ["waiting"]);
    assert_eq!(failures(&sandbox, &view), [0; 5]);

    recorder.kill().unwrap();
    recorder.wait().unwrap();
    assert_eq!(failures(&sandbox, &view), [1; 5]);
    assert_eq!(view.column("outcome", "method=ping"), ["no reply"]);
}

#[test]
fn a_fixture_from_plain_serve_replays_on_the_built_in_server() {
    let sandbox = Sandbox::new();
    let mut client = Client::start(&sandbox, &["serve", "--log=c.jsonl"]);
    client.initialize("2025-11-25");
    client.ask(json!({ "id": 1, "method": "prompts/list" }));
    client.ask(tool("test_simple_text", json!({})));
    drop(client);
    let view = View::start(&sandbox, &["c.jsonl"]);
    for number in view
        .column("number", "method=prompts")
        .into_iter()
        .chain(view.column("number", "method=tools"))
    {
        let (_, fixture) = view.api("POST", "fixture?capture=c.jsonl", &format!("[{number}]"));
        sandbox.write("fixture.jsonl", fixture);
        let ran = sandbox.run(&["replay", "fixture.jsonl"]);
        assert_eq!(ran.status, Some(0), "{ran:?}");
    }
}

#[test]
fn only_our_own_page_may_send_and_only_with_a_target() {
    let sandbox = Sandbox::new();
    let send = |view: &View, origin: &str| {
        let start = format!("POST {}api/session/send?item=tool:echo", view.root);
        view.send(&start, &format!("host: {}{origin}", view.address), r#"{"message":"hi"}"#).0
    };
    let own = |view: &View| format!("\r\norigin: http://{}", view.address);
    let reader = View::start(&sandbox, &[]);
    assert_eq!(send(&reader, &own(&reader)), 404);

    let args = ["--log=c.jsonl", "--", env!("CARGO_BIN_EXE_mcp-loupe"), "serve"];
    let view = View::start(&sandbox, &args);
    while view.get("session/status")["phase"] != "connected" {}
    for origin in ["", "\r\norigin: null", "\r\norigin: http://127.0.0.1:1"] {
        assert_eq!(send(&view, origin), 403, "{origin}");
    }
    assert_eq!(send(&view, &own(&view)), 200);
    while view.column("answer", "method=tools/call") != ["hi"] {}
}
