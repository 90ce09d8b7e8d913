//! `tap --url`.

use std::{
    collections::HashSet,
    io::{Read, Write, read_to_string},
    net::TcpStream,
    sync::mpsc,
    time::Duration,
};

use serde_json::json;

use crate::{
    call::{ECHO, canned, complaint, entries, printed},
    http::Listening,
    support::{BINARY, Sandbox, Talk, request},
};

const TOKENS: &str = "ann 5d1f0c7be2a94f63\nbob 9b7e41c0a6d2485f";
const ANN: &str = "authorization: Bearer 5d1f0c7be2a94f63\r\n";
const BOB: &str = "authorization: Bearer 9b7e41c0a6d2485f\r\n";

const STREAM: &str = "200 OK\r\ncontent-type: text/event-stream";
/// With any rule, even one that never acts, a tap holds frames until they are whole.
const WITH_AND_WITHOUT_FAULTS: [&[&str]; 2] = [&[], &["--fault", "prompts/get:drop"]];

fn start(sandbox: &Sandbox, url: &str, options: &[&str]) -> Listening {
    Listening::start(sandbox, &[&["tap", "--log", "log", "--url", url], options].concat())
}

fn post(tap: &Listening, path: &str, headers: &str, body: &[u8]) -> TcpStream {
    send(tap, &format!("POST {path}"), headers, body)
}

fn send(tap: &Listening, line: &str, headers: &str, body: &[u8]) -> TcpStream {
    let (host, length) = (&tap.address, body.len());
    let mut stream = TcpStream::connect(host).unwrap();
    let head =
        format!("host: {host}\r\nconnection: close\r\ncontent-length: {length}\r\n{headers}");
    stream
        .write_all(&[format!("{line} HTTP/1.1\r\n{head}\r\n").as_bytes(), body].concat())
        .unwrap();
    stream
}

fn read_until(stream: &mut TcpStream, end: &[u8]) -> String {
    let (mut read, mut byte) = (Vec::new(), [0]);
    while !read.ends_with(end) {
        stream.read_exact(&mut byte).unwrap();
        read.extend(byte);
    }
    String::from_utf8_lossy(&read).into()
}

#[test]
fn a_session_of_either_transport_is_one_clean_conversation() {
    let home = Sandbox::new();
    let server = Listening::start(&home, &["serve"]);
    for (path, revision, conversations) in
        [("/mcp", "2026-07-28", 1), ("/mcp", "2025-11-25", 1), ("/sse", "2024-11-05", 2)]
    {
        let (sandbox, url) = (Sandbox::new(), server.url.replace("/mcp", path));
        let tap = Listening::start(&sandbox, &["tap", "--log", "log", "--url", &url]);
        let ran =
            sandbox.run(&["call", "tools/call", ECHO, "--revision", revision, "--url", &tap.url]);
        assert_eq!(printed(&ran, 0)["content"][0]["text"], "hi");
        assert_eq!(tap.stop(), Some(0));
        let entries = entries(&sandbox, "log");
        assert!(entries.iter().all(|entry| entry["findings"].is_null()), "{entries:#?}");
        assert!(entries.iter().any(|it| it["message"]["result"]["content"][0]["text"] == "hi"));
        let names: HashSet<_> = entries.iter().map(|entry| entry["conn"].as_str()).collect();
        assert_eq!(names.len(), conversations, "{entries:#?}");
    }
}

#[test]
fn an_oversized_body_and_an_open_stream_pass_unchanged() {
    let (sender, requests) = mpsc::channel();
    let url = canned::serve(move |request| sender.send(request).unwrap());
    let sandbox = Sandbox::new();
    let tap = Listening::start(&sandbox, &["tap", "--log", "log", "--url", &url]);
    let body = vec![b'x'; 17 << 20];
    let mut client = post(&tap, "/mcp", "", &body);
    let mut request = requests.recv().unwrap();
    assert!(request.body == body);
    request.answer(STREAM, b": hi\r\ndata:\xff");
    read_until(&mut client, b": hi\r\ndata:\xff");
    drop((request, client));
    tap.stop();
    assert_eq!(entries(&sandbox, "log")[0]["cut"], 17 << 20);
}

#[test]
fn the_guards_hold_and_the_taps_own_token_goes_no_further() {
    let (sender, heads) = mpsc::channel();
    let url = canned::serve(move |mut request| {
        sender.send(request.head.clone()).unwrap();
        request.answer("200 OK\r\nmcp-session-id: s1", "{}");
    });
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&["tap", "--url", &url, "--header", "X-Key: k"]);
    command.env("MCP_LOUPE_TOKENS", TOKENS);
    let tap = Listening::spawn(command);
    for (path, headers, status) in [
        ("/mcp", String::new(), "401"),
        ("/mcp", format!("{ANN}origin: https://evil.example\r\n"), "403"),
        ("/admin", ANN.into(), "404"),
        ("/mcp", ANN.into(), "200"),
        ("/mcp", format!("{BOB}mcp-session-id: s1\r\n"), "404"),
        ("/mcp", format!("{ANN}mcp-session-id: s1\r\n"), "200"),
    ] {
        let mut client = post(&tap, path, &headers, br#"{"method":"initialize"}"#);
        assert!(read_until(&mut client, b"\r\n").contains(status), "{path} {headers}");
    }
    let heads: Vec<_> = heads.try_iter().collect();
    assert_eq!(heads.len(), 2);
    assert!(heads.iter().all(|head| head.contains("x-key: k") && !head.contains("authorization")));
}

/// The origin at which a canned server was asked.
fn origin(request: &canned::Request) -> String {
    format!("http://{}", request.stream.local_addr().unwrap())
}

#[test]
fn no_redirect_leads_around_the_tap() {
    let url = canned::serve(|mut request| {
        let to = format!("{}/mcp/?key=secret", origin(&request));
        request.answer(&format!("307 Temporary Redirect\r\nlocation: {to}"), "");
    });
    let sandbox = Sandbox::new();
    for (path, expected) in [("/mcp?key=secret", "location: /mcp/?a=1\r"), ("/old", "as --url")] {
        let tap = start(&sandbox, &format!("{url}{path}"), &[]);
        let response = read_to_string(post(&tap, "/mcp?a=1", "", b"{}")).unwrap();
        assert!(response.contains(expected) && !response.contains("secret"), "{response}");
    }
}

#[test]
fn no_endpoint_event_leads_around_the_tap() {
    let url = canned::serve(|mut request| {
        let origin = origin(&request);
        request.answer(STREAM, format!(": hi\n\nevent: endpoint\r\ndata: {origin}/m?s=1\r\n\r\n"));
    });
    for options in WITH_AND_WITHOUT_FAULTS {
        let sandbox = Sandbox::new();
        let tap = start(&sandbox, &url, options);
        let response = read_to_string(send(&tap, "GET /mcp", "", b"")).unwrap();
        assert!(response.contains("event: endpoint\r\ndata: /m?s=1\r\n\r\n"), "{response}");
    }
}

#[test]
fn an_event_that_a_resumed_stream_repeats_is_recorded_once() {
    const REPLY: &str = r#"{"jsonrpc":"2.0","id":1,"result":{}}"#;
    let url =
        canned::serve(|mut request| request.answer(STREAM, format!("id: 2\ndata: {REPLY}\n\n")));
    for options in WITH_AND_WITHOUT_FAULTS {
        let sandbox = Sandbox::new();
        let tap = start(&sandbox, &url, options);
        let ping = br#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#;
        let first = read_to_string(post(&tap, "/mcp", "mcp-session-id: s\r\n", ping)).unwrap();
        let resumed = send(&tap, "GET /mcp", "mcp-session-id: s\r\nlast-event-id: 1\r\n", b"");
        assert!(first.contains(REPLY) && read_to_string(resumed).unwrap().contains(REPLY));
        tap.stop();
        let entries = entries(&sandbox, "log");
        let events = entries.iter().filter(|entry| entry["http"]["event_id"] == "2");
        let has_frame: Vec<_> = events.map(|event| event["message"].is_object()).collect();
        assert_eq!(has_frame, [true, false], "{entries:#?}");
    }
}

#[test]
fn a_compressed_body_passes_as_it_is_and_is_recorded_decoded() {
    const REPLY: &str = r#"{"jsonrpc":"2.0","id":1,"result":{}}"#;
    for (head, text) in [
        (STREAM, format!("data: {REPLY}\n\n")),
        ("200 OK\r\ncontent-type: application/json", REPLY.into()),
    ] {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), <_>::default());
        let body = encoder.write_all(text.as_bytes()).and_then(|()| encoder.finish()).unwrap();
        let (sent, length) = (body.clone(), body.len());
        let url = canned::serve(move |mut request| {
            assert!(request.head.contains("accept-encoding: gzip, br"));
            request.answer(
                &format!("{head}\r\ncontent-encoding: gzip\r\ncontent-length: {length}"),
                &sent,
            );
        });
        let sandbox = Sandbox::new();
        let tap = start(&sandbox, &url, &[]);
        let (ping, mut response) = (br#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#, Vec::new());
        post(&tap, "/mcp", "accept-encoding: gzip, br\r\n", ping)
            .read_to_end(&mut response)
            .unwrap();
        assert!(response.ends_with(&body), "{}", response.escape_ascii());
        tap.stop();
        assert!(sandbox.read("log").contains(&format!(r#""message":{REPLY}"#)));
    }
}

#[test]
fn a_stream_that_breaks_reaches_the_client_broken() {
    let url = canned::serve(|mut request| {
        request.answer(&format!("{STREAM}\r\ntransfer-encoding: chunked"), "6\r\n: hi\n\n\r\n");
    });
    for options in WITH_AND_WITHOUT_FAULTS {
        let sandbox = Sandbox::new();
        let tap = start(&sandbox, &url, options);
        let response = read_to_string(post(&tap, "/mcp", "", b"{}")).unwrap();
        assert!(response.contains(": hi") && !response.ends_with("0\r\n\r\n"), "{response:?}");
    }
}

#[test]
fn a_cancellation_gets_through_when_no_request_does() {
    let (sender, requests) = mpsc::channel();
    let url = canned::serve(move |request| sender.send(request).unwrap());
    let sandbox = Sandbox::new();
    let tap = start(&sandbox, &url, &["--max-connections", "8"]);
    let ask = || post(&tap, "/mcp", "", br#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#);
    let _waiting = [(); 6].map(|()| (ask(), requests.recv().unwrap()));
    assert!(read_to_string(ask()).unwrap().starts_with("HTTP/1.1 503"));
    let cancel = br#"{"jsonrpc":"2.0","method":"notifications/cancelled"}"#;
    let _client = post(&tap, "/mcp", "", cancel);
    assert_eq!(requests.recv_timeout(Duration::from_secs(60)).unwrap().body, cancel);
}

#[test]
fn what_it_cannot_do_is_refused() {
    let sandbox = Sandbox::new();
    assert!(complaint(&sandbox.run(&["tap", "--http", "0", "--", "cat"])).contains("needs --url"));
    sandbox.write("tokens", "ann 5d1f0c7be2a94f63 read-only");
    let url = canned::serve(drop);
    let ran = sandbox.run(&["tap", "--http", "0", "--token-file", "tokens", "--url", &url]);
    assert!(complaint(&ran).contains("grant"));
}

#[test]
fn a_stdio_client_reaches_an_http_server() {
    let sandbox = Sandbox::new();
    let server = Listening::start(&sandbox, &["serve"]);
    for revision in ["2025-06-18", "2026-07-28"] {
        let call = ["call", "tools/call", ECHO, "--revision", revision];
        let ran = sandbox.run(&[&call[..], &["--", BINARY, "tap", "--url", &server.url]].concat());
        assert_eq!(printed(&ran, 0)["content"][0]["text"], "hi");
    }
}

#[test]
fn a_stdio_client_hears_of_an_http_refusal() {
    let url = canned::serve(|mut request| request.answer("503 Service Unavailable", "<html>\n"));
    let sandbox = Sandbox::new();
    let mut talk = Talk::start(sandbox.command(&["tap", "--url", &url]));
    let reply = talk.ask(request(4, "tools/list", json!({})));
    assert!(reply["id"] == 4 && reply["error"]["message"].as_str().unwrap().contains("503"));
    assert_eq!(talk.finish(), Some(0));
}
