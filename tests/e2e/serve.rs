//! `serve` on stdio: what fixtures cannot show, such as limits, kinds of streams and signals.

use std::{collections::HashSet, fs::File, io::Write, net::TcpStream, process::Stdio};

use serde_json::{Value, json};

use crate::{
    http::Listening,
    support::{Sandbox, Talk, json_lines, request, tool_call},
};

const PING: &str = r#"{"jsonrpc":"2.0","id":"p","method":"ping"}"#;

fn echo(id: u64, message: &str) -> Value {
    tool_call(id, "echo", json!({ "message": message }))
}

#[test]
fn an_oversized_frame_is_refused_under_its_id_and_the_next_is_served() {
    let sandbox = Sandbox::new();
    let mut server = Talk::start(sandbox.command(&["serve", "--max-frame-bytes", "1000"]));
    let refusal = server.ask(echo(7, &"x".repeat(300_000)));
    assert_eq!((&refusal["id"], &refusal["error"]["code"]), (&json!(7), &json!(-32600)));
    assert_eq!(server.ask(PING)["result"], json!({}));
}

#[cfg(target_os = "linux")]
#[test]
fn huge_and_deep_frames_are_not_held_in_memory() {
    let sandbox = Sandbox::new();
    let mut server = Talk::start(sandbox.command(&["serve", "-q", "--max-frame-bytes", "1000000"]));
    let megabyte = vec![b'['; 1 << 20];
    (0..200).for_each(|_| server.child.stdin.as_ref().unwrap().write_all(&megabyte).unwrap());
    assert_eq!(server.ask("")["error"]["code"], -32600);
    assert_eq!(server.ask("[".repeat(400_000) + &"]".repeat(400_000))["error"]["code"], -32600);
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.child.id())).unwrap();
    let peak = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
    assert!(peak.parse::<u64>().unwrap() < 100_000, "{peak} kB");
}

#[test]
fn inspecting_a_deep_request_costs_a_few_times_its_size() {
    let deep = (0..100).fold(json!(vec![0; 50_000]), |inner, _| json!([inner]));
    let call = tool_call(1, "inspect_request", json!({ "deep": deep })).to_string();
    let ran = Sandbox::new().feed(&["serve", "-q"], call.as_str());
    assert!((call.len()..5 * call.len()).contains(&ran.stdout.len()), "{}", ran.stdout.len());
}

#[test]
fn every_piped_request_is_answered_once_before_the_exit() {
    let input: String = (0..5000).map(|id| format!("{}\n", echo(id, &id.to_string()))).collect();
    let ran = Sandbox::new().feed(&["serve", "--quiet"], input);
    let replies = json_lines(&ran.stdout);
    assert!(
        replies
            .iter()
            .all(|reply| reply["result"]["content"][0]["text"] == reply["id"].to_string().as_str())
    );
    let ids: HashSet<_> = replies.iter().map(|reply| &reply["id"]).collect();
    assert_eq!((replies.len(), ids.len(), ran.status, &*ran.stderr), (5000, 5000, Some(0), ""));
}

#[test]
fn files_work_as_stdin_and_stdout() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&["serve"]);
    command.stdin(File::open(sandbox.write("in", PING)).unwrap());
    command.stdout(File::create(sandbox.path("out")).unwrap());
    assert!(command.output().unwrap().status.success());
    assert_eq!(sandbox.read("out"), "{\"jsonrpc\":\"2.0\",\"id\":\"p\",\"result\":{}}\n");
}

#[cfg(unix)]
#[test]
fn one_socket_works_as_both_and_is_left_blocking() {
    use std::{
        io::{BufRead, BufReader},
        net::Shutdown,
        os::{fd::OwnedFd, unix::net::UnixStream},
    };
    let (mut ours, theirs) = UnixStream::pair().unwrap();
    let stream = || OwnedFd::from(theirs.try_clone().unwrap());
    let sandbox = Sandbox::new();
    let mut server = sandbox.command(&["serve"]).stdin(stream()).stdout(stream()).spawn().unwrap();
    writeln!(ours, "{PING}").unwrap();
    ours.shutdown(Shutdown::Write).unwrap();
    assert!(BufReader::new(&ours).lines().next().unwrap().unwrap().contains("result"));
    assert!(server.wait().unwrap().success());
    assert!(!rustix::fs::fcntl_getfl(&theirs).unwrap().contains(rustix::fs::OFlags::NONBLOCK));
}

#[test]
fn a_client_that_stops_reading_ends_the_server_quietly() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.command(&["serve"]).stderr(Stdio::null()).spawn().unwrap();
    drop(server.stdout.take());
    let mut stdin = server.stdin.take().unwrap();
    writeln!(stdin, "{PING}").unwrap();
    assert_eq!(server.wait().unwrap().code(), Some(0));
}

#[test]
fn a_cancellation_gets_through_when_the_limit_in_flight_is_reached() {
    let sandbox = Sandbox::new();
    let mut server = Talk::start(sandbox.command(&["serve", "--testkit", "--quiet"]));
    (0..1024).for_each(|id| server.send(tool_call(id, "test_cancellation", json!({}))));
    let refusal = server.ask(echo(5000, "one too many"));
    assert!(refusal["error"]["message"].as_str().unwrap().contains("in flight"), "{refusal}");
    for id in 0..1024 {
        server.send(json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": id } }));
    }
    assert_eq!(server.tool("echo", json!({ "message": "room again" })), "room again");
    assert_eq!((server.finish(), server.next()), (Some(0), None));
}

#[test]
fn pages_cover_a_list_once() {
    let sandbox = Sandbox::new();
    for name in 0..7 {
        sandbox.write(&format!("notes/{name}.md"), "");
    }
    let list = |page_size| {
        let mut server =
            Talk::start(sandbox.command(&["serve", "--testkit", "--page-size", page_size]));
        let (mut uris, mut pages, mut params) = (Vec::new(), 0, json!({}));
        loop {
            let page = server.ask(request(1, "resources/list", params))["result"].take();
            uris.extend(
                page["resources"].as_array().unwrap().iter().map(|item| item["uri"].clone()),
            );
            pages += 1;
            let Some(cursor) = page.get("nextCursor") else { return (uris, pages) };
            params = json!({ "cursor": cursor });
        }
    };
    let (all, pages) = list("500");
    assert_eq!(pages, 1);
    assert_eq!(list("2"), (all.clone(), all.len().div_ceil(2)));
}

#[test]
fn line_separators_leave_escaped() {
    let ran = Sandbox::new().feed(&["serve"], echo(1, "a\u{2028}b").to_string());
    assert!(ran.stdout.contains(r"a\u2028b"), "{}", ran.stdout);
}

#[cfg(unix)]
#[test]
fn settings_work_as_hosts_pass_them() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&["serve"]);
    command.env("NOTES_DIR", "~/mine").env("MCP_LOUPE_LOG", "").env("MCP_LOUPE_HTTP", "");
    Talk::start(command).tool("add_note", json!({ "title": "a", "body": "b" }));
    assert_eq!(sandbox.read("mine/a.md"), "b");
}

#[test]
fn an_oversized_answer_fails_the_asking_call_and_gets_no_reply() {
    let sandbox = Sandbox::new();
    let mut server =
        Talk::start(sandbox.command(&["serve", "--testkit", "-q", "--max-frame-bytes", "2000"]));
    let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": { "sampling": {} } });
    server.ask(json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello }));
    let params = json!({ "name": "test_sampling", "arguments": { "prompt": "?" } });
    let call = json!({ "jsonrpc": "2.0", "id": "call", "method": "tools/call", "params": params });
    let result = json!({ "content": { "type": "text", "text": "x".repeat(100_000) } });
    for is_id_first in [true, false] {
        let id = server.ask(&call)["id"].take();
        let reply = server.ask(match is_id_first {
            true => json!({ "jsonrpc": "2.0", "id": id, "result": result }),
            false => json!({ "result": result, "jsonrpc": "2.0", "id": id }),
        });
        assert_eq!(reply["id"], "call");
        assert!(reply["error"]["message"].as_str().unwrap().contains("over 2000 bytes"), "{reply}");
    }
    assert_eq!(server.ask(PING)["id"], "p");
}

#[test]
fn the_handler_logs_each_envelope_masked_even_those_that_it_refuses() {
    let secret = json!({ "password": "s3cr3t-value" });
    let messages = [
        ("request ping", request(1, "ping", secret.clone())),
        ("request no/such", json!({ "id": 2, "method": "no/such", "params": secret })),
        ("notification my/own", json!({ "method": "my/own", "params": secret })),
        (
            "notification notifications/cancelled",
            json!({ "method": "notifications/cancelled", "params": { "requestId": 1.5, "_meta": secret } }),
        ),
        ("error", json!({ "id": 3, "error": { "code": 7, "message": "m", "data": secret } })),
    ];
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&["serve"]);
    command.env("RUST_LOG", "debug");
    let mut server = Talk::start(command);
    for (kind, mut message) in messages.clone() {
        message["jsonrpc"] = "2.0".into();
        server.send(message);
        if kind.starts_with("request") {
            assert_eq!(server.next().unwrap()["error"]["code"], -32601);
        }
    }
    server.finish();
    let stderr = std::io::read_to_string(server.child.stderr.take().unwrap()).unwrap();
    for (kind, _) in messages {
        let line = stderr.lines().find(|line| line.contains(&format!("DEBUG {kind} ")));
        assert!(
            line.is_some_and(|line| line.contains(r#""password":"[masked"#)),
            "{kind}: {stderr}"
        );
    }
    assert!(!stderr.contains("s3cr3t"), "{stderr}");
}

#[test]
fn an_initialize_that_fails_or_is_refused_over_http_gets_no_session() {
    let initialize = |level: &str| {
        let meta = json!({ "io.modelcontextprotocol/logLevel": level });
        let params = json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "_meta": meta });
        json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params })
    };
    let refusal = json!({ "jsonrpc": "2.0", "id": 0, "error": { "code": 403, "message": "no" } });
    let sent = json!({ "from": "client", "message": initialize("info") });
    let refused = json!({ "from": "server", "message": refusal });
    let sandbox = Sandbox::new();
    sandbox.write("refused.jsonl", format!("{sent}\n{refused}\n"));
    // The mock refuses from a gate.
    for (args, level, reply) in [
        (&["serve"][..], "info", r#""result""#),
        (&["serve"], "loud", r#""code":-32602"#),
        (&["mock", "refused.jsonl"], "info", r#""code":403"#),
    ] {
        let (server, body) = (Listening::start(&sandbox, args), initialize(level));
        let (host, length) = (&server.address, body.to_string().len());
        let mut socket = TcpStream::connect(host).unwrap();
        let head = "POST /mcp HTTP/1.1\r\nConnection: close\r\nContent-Type: application/json";
        write!(socket, "{head}\r\nHost: {host}\r\nContent-Length: {length}\r\n\r\n{body}").unwrap();
        let response = std::io::read_to_string(socket).unwrap().to_lowercase();
        assert!(response.contains(reply), "{response}");
        assert_eq!(response.contains("\nmcp-session-id:"), reply.contains("result"), "{response}");
    }
}
