//! `--fault`, on each way that a client can be served.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use serde_json::{Value, json};

use crate::{
    call::canned,
    http::Listening,
    support::{BINARY, Sandbox, Talk, json_lines, request, tool_call},
};

fn with_faults<'a>(command: &[&'a str], rules: &[&'a str]) -> Vec<&'a str> {
    let faults = rules.iter().flat_map(|rule| ["--fault", rule]);
    [command[0], "--log", "log"].into_iter().chain(faults).chain(command[1..].to_vec()).collect()
}

fn echo(id: u64) -> Value {
    tool_call(id, "echo", json!({ "message": "hé" }))
}

fn lines(messages: impl IntoIterator<Item = Value>) -> String {
    messages.into_iter().map(|message| format!("{message}\n")).collect()
}

fn from_server(sandbox: &Sandbox) -> Vec<Value> {
    json_lines(&sandbox.read("log")).into_iter().filter(|it| it["from"] == "server").collect()
}

/// Runs a test on each command that speaks stdio to its client.
fn on_stdio(test: impl Fn(&Sandbox, &[&str])) {
    let home = Sandbox::new();
    let server = Listening::start(&home, &["serve"]);
    home.feed(&["serve", "--log", "log"], lines([echo(1), request(2, "tools/list", json!({}))]));
    let recording = home.path("log");
    test(&Sandbox::new(), &["serve"]);
    test(&Sandbox::new(), &["mock", recording.to_str().unwrap()]);
    test(&Sandbox::new(), &["tap", "--", BINARY, "serve", "--quiet"]);
    test(&Sandbox::new(), &["tap", "--url", &server.url]);
}

/// Runs a test on `serve` and on a `tap` in front of it.
fn on_http(rules: &[&str], test: impl Fn(Listening)) {
    let home = Sandbox::new();
    let server = Listening::start(&home, &["serve", "--testkit"]);
    for command in [&["serve", "--testkit"][..], &["tap", "--url", &server.url]] {
        let sandbox = Sandbox::new();
        test(Listening::start(&sandbox, &with_faults(command, rules)));
    }
}

fn send(server: &Listening, call: &Value) -> TcpStream {
    let (body, tool) = (call.to_string(), call["params"]["name"].as_str().unwrap());
    let head = format!(
        "POST /mcp HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\
         content-type: application/json\r\nmcp-protocol-version: 2026-07-28\r\n\
         mcp-method: tools/call\r\nmcp-name: {tool}\r\ncontent-length: {}\r\n\r\n",
        body.len()
    );
    let mut stream = TcpStream::connect(&server.address).unwrap();
    stream.write_all((head + &body).as_bytes()).unwrap();
    stream
}

/// Every byte of the response, up to the end of the connection.
fn post(server: &Listening, call: &Value) -> String {
    let mut response = Vec::new();
    send(server, call).read_to_end(&mut response).unwrap();
    String::from_utf8_lossy(&response).into()
}

fn watched_call() -> Value {
    let params = json!({ "name": "test_tool_with_progress", "_meta": { "progressToken": 1 } });
    request(1, "tools/call", params)
}

const LAST_CHUNK: &str = "\r\n0\r\n\r\n";

#[test]
fn a_delayed_reply_holds_up_no_other_and_outlasts_the_input() {
    on_stdio(|sandbox, command| {
        let args = with_faults(command, &["tools/call,nth=1:delay=24h"]);
        let mut talk = Talk::start(sandbox.command(&args));
        talk.send(echo(1));
        assert_eq!(talk.ask(echo(2))["id"], 2, "{command:?}");

        let ran =
            sandbox.feed(&with_faults(command, &["*:delay=200ms", "*:split"]), lines([echo(1)]));
        assert_eq!(json_lines(&ran.stdout)[0]["result"]["content"][0]["text"], "hé", "{ran:?}");
    });
}

#[test]
fn the_capture_holds_what_was_sent_and_other_commands_take_it() {
    on_stdio(|sandbox, command| {
        let rules = ["tools/list:error=-32603", "tools/list:garbage", "*,tool=echo,nth=1:drop"];
        let input = lines([echo(1), request(2, "tools/list", json!({})), echo(3)]);
        let ran = sandbox.feed(&with_faults(command, &rules), input);
        let entries = from_server(sandbox);
        let text = |entry: &Value| match &entry["message"] {
            Value::Null => entry["raw"].as_str().map(String::from),
            message => Some(message.to_string()),
        };
        let recorded: Vec<_> = entries.iter().filter_map(text).collect();
        assert_eq!(recorded, Vec::from_iter(ran.stdout.lines()), "{command:?}");
        assert_eq!(recorded.len(), 3, "{ran:?}");
        let error = entries.iter().find(|it| it["message"]["error"]["code"] == -32603).unwrap();
        assert_eq!(error["injected"], "tools/list:error=-32603; tools/list:garbage");
        assert!(entries.iter().any(|it| it["dropped"].is_string() && it["injected"] == rules[2]));

        let shown = sandbox.run(&["show", "log"]).stdout;
        assert!(shown.contains("not sent") && shown.contains(rules[2]), "{shown}");
        assert_eq!(sandbox.run(&["check", "log"]).status, Some(1));
        let replayed = sandbox.run(&["replay", "log", "--", BINARY, "serve", "--quiet"]);
        assert!(replayed.status == Some(0) || command[0] == "mock", "{replayed:?}");
        let mocked = sandbox.feed(&["mock", "log"], lines([echo(1)]));
        assert_eq!(json_lines(&mocked.stdout)[0]["result"]["content"][0]["text"], "hé");
    });
}

#[test]
fn a_disconnect_ends_the_output_while_the_input_is_open() {
    on_stdio(|sandbox, command| {
        let args = with_faults(command, &["*:truncate", "*:disconnect"]);
        let mut talk = Talk::start(sandbox.command(&args));
        talk.send(echo(1));
        assert_eq!((talk.next(), talk.finish()), (None, Some(0)), "{command:?}");
        let entries = from_server(sandbox);
        assert!(entries.iter().any(|it| it["raw"].is_string() && it["injected"].is_string()));
        assert_eq!(entries.last().unwrap()["closed"], "disconnected by a fault");
    });
}

#[test]
fn mistaken_rules_are_refused_or_logged() {
    let sandbox = Sandbox::new();
    for (rule, cause) in [("ping:status=503", "add --http"), ("ping:dorp", "wrong-id")] {
        let ran = sandbox.run(&["serve", "--fault", rule]);
        assert!(ran.status == Some(2) && ran.stderr.contains(cause), "{ran:?}");
    }
    let mut command = sandbox.command(&["serve", "--log", "log"]);
    command.env("MCP_LOUPE_FAULT", "tool/list:error=7; tools/call:remove=/result/nope;");
    let mut talk = Talk::start(command);
    assert_eq!(talk.ask(request(1, "tool/list", json!({})))["error"]["code"], 7);
    assert_eq!(talk.tool("echo", json!({ "message": "hi" })), "hi");
    talk.finish();
    let stderr = std::io::read_to_string(talk.child.stderr.take().unwrap()).unwrap();
    assert!(stderr.contains("no such method") && stderr.contains("no such field"), "{stderr}");
    assert!(from_server(&sandbox).last().unwrap()["injected"].is_null());
}

#[test]
fn a_plain_http_reply_is_changed_cut_off_or_withheld() {
    let rules = [
        "*,nth=1:set=/result/content/0/text=changed",
        "*,nth=2:status=503",
        "*,nth=3:status=429;*,nth=3:error=7",
        "*,nth=4:duplicate",
        "*,nth=5:disconnect",
        "*,nth=6:truncate;*,nth=6:disconnect",
        "*,nth=7:drop",
        "*,nth=9:split",
        "*,nth=10:status=401",
    ];
    on_http(&rules, |server| {
        let [set, status, error, twice, cut, half] = [(); 6].map(|()| post(&server, &echo(1)));
        assert!(set.starts_with("HTTP/1.1 200") && set.contains(r#""text":"changed""#), "{set}");
        assert!(status.starts_with("HTTP/1.1 503") && status.ends_with("\r\n\r\n"), "{status}");
        assert!(error.starts_with("HTTP/1.1 429") && error.contains(r#""code":7"#), "{error}");
        assert!([status, error].iter().all(|it| it.contains("retry-after: 1\r\n")));
        assert_eq!(twice.matches("data: {").count(), 2, "{twice}");
        assert_eq!(cut, "");
        assert!(half.contains(r#"{"jsonrpc""#) && !half.ends_with(LAST_CHUNK), "{half}");

        let mut hanging = send(&server, &echo(1));
        server.logs("nth=7:drop");
        assert!(post(&server, &echo(1)).contains("hé"));
        hanging.set_nonblocking(true).unwrap();
        assert_eq!(hanging.read(&mut [0]).unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
        assert!(post(&server, &echo(1)).contains("\r\n1\r\n{\r\n1\r\n\"\r\n"));
        assert!(post(&server, &echo(1)).contains("www-authenticate: Bearer"));
    });
}

#[test]
fn the_events_of_a_stream_are_faulted_one_by_one() {
    let rules =
        ["notifications/progress,nth=1:set=/params/total=-1", "tools/call,nth=2:disconnect"];
    on_http(&rules, |server| {
        let [whole, cut] = [(); 2].map(|()| post(&server, &watched_call()));
        assert_eq!(whole.matches(r#""total":-1"#).count(), 1, "{whole}");
        assert!(whole.contains(r#""result""#) && whole.ends_with(LAST_CHUNK), "{whole}");
        assert!(cut.contains("notifications/progress"), "{cut}");
        assert!(!cut.contains(r#""result""#) && !cut.ends_with(LAST_CHUNK), "{cut}");
    });
}

#[test]
fn a_tap_keeps_the_bytes_of_the_events_that_no_rule_touches() {
    const KEPT: [&str; 3] =
        [": hello\r\n\r\n", "retry: 9\r\nevent: x\r\ndata:1\r\n\r\n", "data: unfinished"];
    const REPLY: &str = r#"{"id":1, "jsonrpc":"2.0","result":{"a":1.50,"b":2}}"#;
    let url = canned::serve(|mut request| {
        let body = format!("{}{}id: 7\r\ndata: {REPLY}\r\n\r\n{}", KEPT[0], KEPT[1], KEPT[2]);
        request.answer("200 OK\r\ncontent-type: text/event-stream", body);
    });
    let (sandbox, args) =
        (Sandbox::new(), with_faults(&["tap", "--url", &url], &["*:remove=/result/b"]));
    let response = post(&Listening::start(&sandbox, &args), &echo(1));
    let edited = format!("id: 7\ndata: {}\n\n", REPLY.replace(r#","b":2"#, ""));
    assert!(KEPT.iter().all(|text| response.contains(text)), "{response:?}");
    assert!(response.contains(&edited) && !response.contains(REPLY), "{response:?}");
}

#[test]
fn sessions_of_both_http_transports_get_faults() {
    let home = Sandbox::new();
    let rule = ["tools/list:error=7"];
    let plain = Listening::start(&home, &["serve"]);
    let faulty = Listening::start(&home, &with_faults(&["serve"], &rule));
    for (path, revision) in [("/mcp", "2025-11-25"), ("/sse", "2024-11-05")] {
        let upstream = plain.url.replace("/mcp", path);
        let tap = Listening::start(&home, &with_faults(&["tap", "--url", &upstream], &rule));
        for url in [&faulty.url.replace("/mcp", path), &tap.url] {
            let ran = home.run(&["call", "tools/list", "--revision", revision, "--url", url]);
            assert!(ran.stdout.contains("Injected by --fault"), "{url}: {ran:?}");
        }
    }
}

#[test]
#[cfg(unix)]
fn a_reply_that_a_resumed_stream_brings_after_all_is_in_the_capture() {
    let sandbox = Sandbox::new();
    let args = with_faults(&["serve", "--testkit"], &["tools/call:disconnect"]);
    let server = Listening::start(&sandbox, &args);
    let params = json!({ "name": "test_tool_with_progress", "_meta": { "progressToken": 1 } });
    let (params, url) = (params.to_string(), &server.url);
    let ran =
        sandbox.run(&["call", "tools/call", &params, "--revision", "2025-11-25", "--url", url]);
    assert_eq!((ran.status, server.stop()), (Some(0), Some(0)), "{ran:?}");
    let entries = from_server(&sandbox);
    let dropped = entries.iter().find_map(|it| it["dropped"].as_str()).unwrap();
    assert!(entries.iter().any(|it| it["message"] == json_lines(dropped)[0]), "{entries:#?}");
}

#[test]
fn a_reply_that_the_client_did_not_wait_for_is_logged_as_not_sent() {
    on_http(&["tools/call:delay=24h", "tools/call:remove=/nope"], |server| {
        for call in [echo(1), watched_call()] {
            let connection = send(&server, &call);
            server.logs("no such field");
            drop(connection);
            assert!(server.logs("not sent").contains("delay=24h"));
        }
    });
}
