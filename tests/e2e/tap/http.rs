//! `tap --url`.

use std::{
    collections::HashSet,
    io::{Read, Write},
    net::TcpStream,
    sync::mpsc,
};

use serde_json::json;

use crate::{
    call::{ECHO, canned, complaint, entries, printed},
    http::Listening,
    support::{BINARY, Sandbox, Talk, request},
};

const TOKENS: &str = "ann aaaaaaaaaaaaaaaa\nbob bbbbbbbbbbbbbbbb";
const ANN: &str = "authorization: Bearer aaaaaaaaaaaaaaaa\r\n";
const BOB: &str = "authorization: Bearer bbbbbbbbbbbbbbbb\r\n";

fn post(tap: &Listening, path: &str, headers: &str, body: &[u8]) -> TcpStream {
    let (host, length) = (&tap.address, body.len());
    let mut stream = TcpStream::connect(host).unwrap();
    let head =
        format!("host: {host}\r\nconnection: close\r\ncontent-length: {length}\r\n{headers}");
    stream
        .write_all(&[format!("POST {path} HTTP/1.1\r\n{head}\r\n").as_bytes(), body].concat())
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
    request.answer("200 OK\r\ncontent-type: text/event-stream", b": hi\r\ndata:\xff");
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

#[test]
fn what_it_cannot_do_is_refused() {
    let sandbox = Sandbox::new();
    assert!(complaint(&sandbox.run(&["tap", "--http", "0", "--", "cat"])).contains("needs --url"));
    sandbox.write("tokens", "ann aaaaaaaaaaaaaaaa read-only");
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
