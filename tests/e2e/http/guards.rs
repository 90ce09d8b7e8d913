//! Who is let in, and to what.

use std::{
    io::{Read, Write},
    net::TcpStream,
    sync::Arc,
};

use serde_json::{Value, json};

use super::{
    ANN, BO, CY, Listening,
    client::{Request, Session, echo, initialize, old_request, text},
    serve, serve_with_tokens,
};
use crate::support::{Sandbox, request, tool_call};

#[test]
fn a_foreign_host_or_origin_is_refused_unless_it_is_named() {
    let sandbox = Sandbox::new();
    let server =
        serve(&sandbox, &["--allow-host", "mcp.example", "--allow-origin", "https://app.example"]);
    for (header, value, status) in [
        ("host", "other.example", 403),
        ("host", "mcp.example:443", 200),
        ("origin", "https://other.example", 403),
        ("origin", "null", 403),
        ("origin", "http://localhost:6274", 200),
        ("origin", "https://app.example", 200),
    ] {
        let response = echo(1, "hi").with(header, value).send(&server);
        assert_eq!(response.status, status, "{value}");
        let is_readable = response.headers.contains_key("access-control-allow-origin");
        assert_eq!(is_readable, value == "https://app.example");
    }
    assert_eq!(Request::new("GET", "/sse").with("host", "other.example").send(&server).status, 403);
}

#[test]
fn only_the_health_check_and_a_named_origins_preflight_need_no_token() {
    let sandbox = Sandbox::new();
    let server = serve_with_tokens(&sandbox, &["--allow-origin", "https://app.example"]);
    for sent in [
        echo(1, "hi"),
        echo(1, "hi").by(&ANN[..ANN.len() - 1]),
        Request::post(initialize("2025-11-25")),
        Request::new("GET", "/sse"),
        Request::new("OPTIONS", "/mcp"),
    ] {
        let response = sent.send(&server);
        assert_eq!(response.status, 401, "{}", sent.text());
        assert!(response.headers["www-authenticate"].starts_with("Bearer"));
    }
    assert_eq!(echo(1, "hi").by(ANN).send(&server).status, 200);
    assert_eq!(Request::new("GET", "/healthz").with("host", "pod").send(&server).status, 200);
    let preflight = Request::new("OPTIONS", "/mcp")
        .with("origin", "https://app.example")
        .with("access-control-request-headers", "authorization")
        .send(&server);
    assert_eq!(preflight.status, 204);
    assert_eq!(preflight.headers["access-control-allow-headers"], "authorization");
}

#[test]
fn tokens_may_come_from_the_environment() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&["serve"]);
    command.env("MCP_LOUPE_TOKENS", ANN.replace("Bearer", "ann"));
    let server = Listening::spawn(command);
    assert_eq!([BO, ANN].map(|token| echo(1, "hi").by(token).send(&server).status), [401, 200]);
}

#[test]
fn a_blank_variable_never_means_open_access() {
    let sandbox = Sandbox::new();
    for variable in ["MCP_LOUPE_TOKENS", "MCP_LOUPE_TOKEN_FILE", "MCP_LOUPE_OAUTH_ISSUER"] {
        let mut command = sandbox.command(&["serve", "--http", "0"]);
        let output = command.env(variable, "").output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8(output.stderr).unwrap().contains("is empty"), "{variable}");
    }
}

#[test]
fn unsafe_or_mistaken_settings_keep_it_from_starting() {
    let sandbox = Sandbox::new();
    let taken = serve(&sandbox, &[]);
    sandbox.write("empty", "\n");
    sandbox.write("short", "ann s3cret");
    sandbox.write("misspelt", "ann 0123456789abcdef readonly");
    sandbox.write("nameless", "0123456789abcdef get_calendar_events");
    for (args, cause) in [
        (&["0.0.0.0:0"][..], "not a loopback address"),
        (&["0", "--token-file", "absent"], "cannot read absent"),
        (&["0", "--token-file", "empty"], "tokens is empty"),
        (&["0", "--token-file", "short"], "line 1"),
        (&["0", "--token-file", "misspelt"], "a tool that this server lacks"),
        (&["0", "--token-file", "nameless"], "stands where the token belongs"),
        (&["0", "--state-key-file", "short"], "shorter than 32"),
        (&["0", "--tls-cert", "empty", "--tls-key", "empty"], "cannot read a certificate"),
        (&["0", "--allow-origin", "*"], "is no origin"),
        (&[&taken.address], "cannot listen on"),
    ] {
        let ran = sandbox.run(&[&["serve", "--http"], args].concat());
        assert_eq!(ran.status, Some(2), "{ran:?}");
        assert!(ran.stderr.contains(cause) && !ran.stderr.contains("s3cret"), "{ran:?}");
    }
}

#[test]
fn what_is_not_granted_cannot_be_had_by_any_road() {
    let sandbox = Sandbox::new();
    let server = serve_with_tokens(&sandbox, &[]);
    let ask = |token, message| Request::stateless(message).by(token).send(&server).body;
    let add = |title| tool_call(1, "add_note", json!({ "title": title, "body": "Hidden words" }));
    ask(ANN, add("plans"));
    let reference = json!({ "type": "ref/resource", "uri": "notes:///{name}" });
    let completion = json!({ "ref": reference, "argument": { "name": "name", "value": "" } });
    for (method, params, sign) in [
        ("tools/list", json!({}), "read_note"),
        ("tools/call", json!({ "name": "read_note", "arguments": { "title": "plans" } }), "Hidden"),
        ("resources/list", json!({}), "plans"),
        ("resources/templates/list", json!({}), "notes:"),
        ("resources/read", json!({ "uri": "notes:///plans" }), "Hidden"),
        ("completion/complete", completion, "plans"),
        ("prompts/list", json!({}), "test_simple_prompt"),
        ("prompts/get", json!({ "name": "test_simple_prompt" }), "messages"),
    ] {
        for (token, is_granted) in [(BO, true), (CY, false)] {
            let stateless = ask(token, request(1, method, params.clone()));
            let session = Session::open(&server, "2025-11-25", Some(token));
            for body in [stateless, session.post(old_request(1, method, params.clone())).body] {
                assert_eq!(body.contains(sign), is_granted, "{method}: {body}");
            }
        }
    }
    assert!(!ask(BO, request(1, "tools/list", json!({}))).contains("\"name\":\"add_note\""));
    assert!(ask(BO, add("more")).contains("-32602"));
    assert_eq!(std::fs::read_dir(sandbox.path("notes")).unwrap().count(), 1);
    assert_eq!(text(&echo(1, "hi").by(CY).send(&server).json()), "hi");

    // Behind a proxy, one connection carries the requests of several callers.
    let read = Request::stateless(tool_call(1, "read_note", json!({ "title": "plans" })));
    let traffic = Request::stateless(request(2, "loupe/traffic", json!({})));
    let wire = read.by(ANN).send(&server).wire;
    assert!(!wire.write(&traffic.by(CY).text()).response().body.contains("Hidden"));
}

#[test]
fn sessions_tasks_and_request_state_belong_to_their_token() {
    let sandbox = Sandbox::new();
    let server = serve_with_tokens(&sandbox, &[]);
    let session = Session::open(&server, "2025-11-25", Some(ANN));
    let ping = || Request::post(old_request(1, "ping", json!({})));
    for sent in [ping(), Request::new("GET", "/mcp"), Request::new("DELETE", "/mcp")] {
        let sent = session.with_headers(sent);
        assert_eq!([BO, ANN].map(|token| sent.clone().by(token).send(&server).status), [404, 200]);
    }
    let mut stream = Request::new("GET", "/sse").by(ANN).send(&server);
    let sent = ping().at(&stream.event().unwrap()["data"]);
    assert_eq!([BO, ANN].map(|token| sent.clone().by(token).send(&server).status), [404, 202]);

    let ask = |token, mut message: Value| {
        message["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] =
            json!({ "elicitation": {}, "extensions": { "io.modelcontextprotocol/tasks": {} } });
        Request::stateless(message).by(token).send(&server).json()
    };
    let task = ask(ANN, tool_call(1, "slow_compute", json!({ "seconds": 60 })));
    let mut retry = tool_call(1, "test_input_required_result_request_state", json!({}));
    retry["params"]["requestState"] = ask(ANN, retry.clone())["result"]["requestState"].clone();
    let of_task = |method| request(1, method, json!({ "taskId": task["result"]["taskId"] }));
    for message in [of_task("tasks/get"), of_task("tasks/cancel"), retry] {
        assert_eq!(ask(BO, message.clone())["error"]["code"], -32602, "{message}");
        assert!(ask(ANN, message)["result"].is_object());
    }
}

#[test]
fn each_caller_has_its_own_rate_limit() {
    let sandbox = Sandbox::new();
    let server = serve_with_tokens(&sandbox, &["--rate-limit", "1"]);
    let mut responses = (0..100).map(|id| echo(id, "hi").by(ANN).send(&server));
    assert_eq!(responses.next().unwrap().status, 200);
    let refused = responses.find(|response| response.status != 200).unwrap();
    assert_eq!((refused.status, &*refused.headers["retry-after"]), (429, "1"));
    assert_eq!(echo(1, "hi").by(BO).send(&server).status, 200);
}

#[test]
fn it_speaks_tls_with_a_certificate_and_key() {
    let sandbox = Sandbox::new();
    let identity = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    sandbox.write("cert.pem", format!("\u{feff}{}", identity.cert.pem().replace('\n', "\r\n")));
    sandbox.write("key.pem", identity.signing_key.serialize_pem());
    let server = serve(&sandbox, &["--tls-cert", "cert.pem", "--tls-key", "key.pem"]);
    assert!(server.url.starts_with("https://"));
    let _stalled = TcpStream::connect(&server.address).unwrap();

    let mut roots = rustls::RootCertStore::empty();
    roots.add(identity.cert.der().clone()).unwrap();
    #[expect(deprecated, reason = "ring is the only provider that is built")]
    let config =
        rustls::ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
    let client = rustls::ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap());
    let socket = TcpStream::connect(&server.address).unwrap();
    let (mut stream, mut response) =
        (rustls::StreamOwned::new(client.unwrap(), socket), String::new());
    stream.write_all(echo(1, "in private").with("connection", "close").text().as_bytes()).unwrap();
    stream.read_to_string(&mut response).unwrap();
    assert!(response.starts_with("HTTP/1.1 200") && response.contains("in private"), "{response}");
}
