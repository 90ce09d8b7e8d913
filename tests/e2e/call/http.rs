//! `call --url`.

use std::sync::mpsc;

use super::{ECHO, NUMBERS, REVISIONS, canned, complaint, entries, printed, printed_text};
use crate::{
    http::Listening,
    support::{Ran, Sandbox},
};

const OPENED: &str = r#"{"jsonrpc":"2.0","id":1,"result":{"protocolVersion":"2025-11-25","capabilities":{},"serverInfo":{"name":"a","version":"1"}}}"#;
const JSON: &str = "200 OK\r\ncontent-type: application/json";

fn call(sandbox: &Sandbox, url: &str, params: &str, options: &[&str]) -> Ran {
    let call = ["call", "tools/call", params, "--log", "log", "--url", url];
    sandbox.run(&[&call[..], options].concat())
}

/// The method of each HTTP request in the capture, where nothing drew a finding.
fn requests(sandbox: &Sandbox) -> Vec<String> {
    let entries = entries(sandbox, "log");
    assert!(entries.iter().all(|entry| entry["findings"].is_null()), "{entries:#?}");
    entries.iter().filter_map(|entry| Some(entry["http"]["method"].as_str()?.into())).collect()
}

#[test]
fn a_session_is_carried_listened_to_and_deleted() {
    let home = Sandbox::new();
    let server = Listening::start(&home, &["serve"]);
    for revision in REVISIONS {
        let sandbox = Sandbox::new();
        let ran = call(&sandbox, &server.url, ECHO, &["--revision", revision]);
        assert_eq!(printed(&ran, 0)["content"][0]["text"], "hi");
        match revision {
            "2026-07-28" => assert_eq!(requests(&sandbox), ["POST"]),
            _ => assert_eq!(requests(&sandbox), ["POST", "POST", "GET", "POST", "DELETE"]),
        }
    }
}

#[test]
fn a_stream_that_the_server_closes_is_resumed() {
    let sandbox = Sandbox::new();
    let server = Listening::start(&sandbox, &["serve", "--testkit"]);
    let params = r#"{"name":"test_reconnection"}"#;
    let ran = call(&sandbox, &server.url, params, &["--revision", "2025-11-25"]);
    assert_eq!(printed(&ran, 0)["content"][0]["text"], "Reconnected.");
    assert!(sandbox.read("log").contains("last-event-id"));
}

#[test]
fn an_argument_that_belongs_in_a_header_gets_there() {
    let sandbox = Sandbox::new();
    let server = Listening::start(&sandbox, &["serve", "--testkit"]);
    let params = r#"{"name":"test_header_parameter","arguments":{"region":"Zürich"}}"#;
    let result = printed(&call(&sandbox, &server.url, params, &[]), 0);
    assert_eq!(result["structuredContent"]["region"], "Zürich");
}

#[test]
fn numbers_keep_their_spelling_in_both_directions() {
    let origin = canned::serve(|mut request| {
        let body = String::from_utf8(request.body.clone()).unwrap();
        request.answer(JSON, format!(r#"{{"jsonrpc":"2.0","id":1,"result":{body}}}"#));
    });
    let params = format!(r#"{{"name":"a","arguments":{NUMBERS}}}"#);
    let ran = call(&Sandbox::new(), &origin, &params, &["--revision", "2026-07-28"]);
    assert!(printed_text(&ran).contains(NUMBERS), "{ran:#?}");
}

#[test]
fn the_old_transport_is_found() {
    let sandbox = Sandbox::new();
    let server = Listening::start(&sandbox, &["serve"]);
    let ran = call(&sandbox, &server.url.replace("/mcp", "/sse"), ECHO, &[]);
    assert_eq!(printed(&ran, 0)["content"][0]["text"], "hi");
    assert_eq!(requests(&sandbox), ["POST", "POST", "GET", "POST", "POST", "POST"]);
    let ran = call(&sandbox, &server.url.replace("/mcp", "/typo"), ECHO, &[]);
    assert!(complaint(&ran).contains("404"));
}

#[test]
fn a_401_shows_its_challenge_and_no_secret() {
    let origin = canned::serve(|mut request| {
        request.answer(
            "401 Unauthorized\r\nwww-authenticate: Bearer realm=\"shop\"",
            "Neither swordfish1 nor hunter2hunter2 will do",
        );
    });
    let url = format!("{origin}/mcp?api_key=hunter2hunter2");
    let ran = call(&Sandbox::new(), &url, ECHO, &["-H", "Authorization: Bearer swordfish1"]);
    assert!(complaint(&ran).contains(r#"Bearer realm="shop""#), "{ran:#?}");
    assert!(!ran.stderr.contains("hunter2") && !ran.stderr.contains("swordfish"), "{ran:#?}");
}

#[test]
fn a_401_for_the_stream_of_the_old_transport_says_how_to_sign_in() {
    let origin = canned::serve(|mut request| {
        let is_get = request.head.starts_with("get");
        request.answer(if is_get { "401 No\r\nwww-authenticate: Bearer" } else { "405 No" }, "");
    });
    let ran = call(&Sandbox::new(), &format!("{origin}/sse"), ECHO, &[]);
    assert!(complaint(&ran).contains("mcp-loupe login"), "{ran:#?}");
}

#[test]
fn a_notification_that_is_refused_fails_the_command() {
    for (head, status) in [("202 Accepted", 0), ("502 Bad Gateway", 2)] {
        let url = canned::serve(move |mut request| request.answer(head, ""));
        let call = ["call", "notifications/x", "--revision", "2026-07-28", "--url", &url];
        assert_eq!(Sandbox::new().run(&call).status, Some(status));
    }
}

#[test]
fn a_server_is_reached_by_its_name() {
    let sandbox = Sandbox::new();
    let server = Listening::start(&sandbox, &["serve"]);
    printed(&call(&sandbox, &server.url.replace("127.0.0.1", "localhost"), ECHO, &[]), 0);
}

#[test]
fn an_open_server_is_reached_without_a_usable_home_folder() {
    let sandbox = Sandbox::new();
    let server = Listening::start(&sandbox, &["serve"]);
    let mut call = sandbox.command(&["call", "tools/list", "--url", &server.url]);
    let output = call.env("HOME", sandbox.write("file", "")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn neither_a_redirect_nor_an_endpoint_nor_a_proxy_takes_a_request_elsewhere() {
    let (sender, strays) = mpsc::channel();
    let elsewhere = canned::serve(move |request| sender.send(request.head).unwrap());
    let other = elsewhere.clone();
    let origin = canned::serve(move |mut request| {
        let line: Vec<_> = request.head.split(' ').take(2).collect();
        let (head, body) = match line.join(" ").as_str() {
            "post /near" => ("307 Moved\r\nlocation: /mcp".into(), String::new()),
            "post /far" => (format!("307 Moved\r\nlocation: {other}/mcp"), String::new()),
            "post /mcp" if request.body.ends_with(b"initialized\"}") => {
                ("202 Accepted".into(), String::new())
            }
            "post /mcp" => (JSON.into(), OPENED.into()),
            "get /sse" => (
                "200 OK\r\ncontent-type: text/event-stream".into(),
                format!("event: endpoint\ndata: {other}/messages\n\n"),
            ),
            _ => ("405 No".into(), String::new()),
        };
        request.answer(&head, body);
    });
    let initialize = |path| {
        let sandbox = Sandbox::new();
        let mut command =
            sandbox.command(&["call", "initialize", "--url", &format!("{origin}{path}")]);
        command.env("HTTP_PROXY", &elsewhere).output().unwrap().status.code()
    };
    assert_eq!(["/near", "/far", "/sse"].map(initialize), [Some(0), Some(2), Some(2)]);
    assert_eq!(strays.try_recv().ok(), None);
}

#[test]
fn a_stateless_request_is_cancelled_by_closing_its_stream() {
    let mut held = Vec::new();
    let origin = canned::serve(move |mut request| {
        request.answer("200 OK\r\ncontent-type: text/event-stream", "");
        held.push(request);
    });
    let sandbox = Sandbox::new();
    let ran = call(&sandbox, &origin, ECHO, &["--revision", "2026-07-28", "--timeout", "0.5"]);
    assert!(complaint(&ran).contains("did not answer"));
    assert_eq!(requests(&sandbox), ["POST"]);
    assert_eq!(entries(&sandbox, "log").last().unwrap()["closed"], "end of input");
}

#[test]
fn a_request_that_a_batch_cancels_is_not_waited_for() {
    let mut held = Vec::new();
    let origin = canned::serve(move |mut request| {
        if request.body.starts_with(b"[") {
            return request.answer("202 Accepted", "");
        }
        request.answer("200 OK\r\ncontent-type: text/event-stream", "");
        held.push(request);
    });
    let input = r#"{"jsonrpc":"2.0","id":1,"method":"ping"}
        [{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1.0}}]"#;
    let ran = Sandbox::new().feed(&["tap", "--url", &origin], input);
    assert_eq!((ran.status, &*ran.stdout), (Some(0), ""), "{ran:#?}");
}

#[test]
fn a_response_that_is_no_answer_is_explained_at_once() {
    for (head, body, cause) in [
        ("200 OK\r\ncontent-type: text/html", "<html>".into(), "no reply to the request"),
        ("200 OK\r\ncontent-type: text/event-stream", ":\n\n".into(), "ended before"),
        ("502 Bad Gateway", "upstream is down".into(), "upstream is down"),
        (JSON, " ".repeat(17 << 20), "over 16 MiB"),
    ] {
        let origin = canned::serve(move |mut request| request.answer(head, &body));
        let ran = call(&Sandbox::new(), &origin, ECHO, &["--revision", "2026-07-28"]);
        assert!(complaint(&ran).contains(cause), "{ran:#?}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn https_needs_a_trusted_certificate_and_a_failure_names_the_way_out() {
    let sandbox = Sandbox::new();
    let [own, other] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    sandbox.write("cert.pem", own.cert.pem());
    sandbox.write("key.pem", own.signing_key.serialize_pem());
    sandbox.write("other.pem", other.cert.pem());
    let secure = Listening::start(&sandbox, &["serve", "--tls-cert=cert.pem", "--tls-key=key.pem"]);
    let plain = Listening::start(&sandbox, &["serve"]);
    for (url, roots, status, said) in [
        (&secure.url, "cert.pem", 0, "echo"),
        (&secure.url, "other.pem", 2, "invalid peer certificate"),
        (&secure.url, "absent.pem", 2, "check SSL_CERT_FILE"),
        (&secure.url.replace("https", "http"), "cert.pem", 2, "try https://"),
        (&plain.url.replace("http", "https"), "cert.pem", 2, "try http://"),
    ] {
        let mut command = sandbox.command(&["call", "tools/list", "--url", url]);
        let output = command.env("SSL_CERT_FILE", roots).output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(status) && stderr.contains(said), "{stderr}");
    }
}
