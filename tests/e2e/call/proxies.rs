//! `check --url`, on what proxies and load balancers do to a server.

use std::{collections::HashSet, io::Write};

use serde_json::{Value, json};

use super::{
    canned::{self, Request},
    printed,
};
use crate::support::Sandbox;

const JSON: &str = "200 OK\r\ncontent-type: application/json";
const STREAM: &str = "200 OK\r\ncontent-type: text/event-stream";

/// A correct server with sessions and no tools, at /mcp.
#[derive(Default)]
struct Backend {
    sessions: HashSet<String>,
    issued: usize,
}

impl Backend {
    /// The head and the body of the response to a request with this head.
    fn respond(&mut self, head: &str, body: &[u8]) -> (String, String) {
        let message: Value = serde_json::from_slice(body).unwrap_or_default();
        let reply = |result| json!({"jsonrpc": "2.0", "id": message["id"], "result": result});
        let refusal = |status: &str, text: &str| (status.to_owned(), text.to_owned());
        let session = head.lines().find_map(|line| line.strip_prefix("mcp-session-id: "));
        match (head.split(' ').next().unwrap(), session) {
            _ if !head.contains(" /mcp ") => refusal("404 Not Found", ""),
            ("delete", Some(session)) if self.sessions.remove(session) => refusal("200 OK", ""),
            ("get" | "options" | "delete", _) => refusal("405 Method Not Allowed", ""),
            _ if message["method"] == "initialize" => {
                self.issued += 1;
                self.sessions.insert(format!("s{}", self.issued));
                let result = json!({
                    "protocolVersion": "2025-11-25",
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "shop", "version": "1"},
                });
                (format!("{JSON}\r\nmcp-session-id: s{}", self.issued), reply(result).to_string())
            }
            (_, None) => refusal("400 Bad Request", "Missing session ID"),
            (_, Some(id)) if !self.sessions.contains(id) => {
                refusal("404 Not Found", "No such session")
            }
            _ => match message["method"].as_str() {
                Some("tools/list") => (JSON.into(), reply(json!({"tools": []})).to_string()),
                Some("ping") => (JSON.into(), reply(json!({})).to_string()),
                Some("notifications/initialized") => refusal("202 Accepted", ""),
                _ => refusal("400 Bad Request", ""),
            },
        }
    }

    fn serve(&mut self, request: &mut Request) {
        self.serve_edited(request, |head| head);
    }

    fn serve_edited(&mut self, request: &mut Request, edit: impl FnOnce(String) -> String) {
        let (head, body) = self.respond(&request.head, &request.body);
        request.answer(&edit(head), body);
    }
}

/// The findings of a check through `proxy`, each as its rule and its message.
fn findings(
    path: &str,
    options: &[&str],
    status: i32,
    mut proxy: impl FnMut(&mut Backend, Request) + Send + 'static,
) -> Vec<String> {
    let mut backend = Backend::default();
    let url = canned::serve(move |request| proxy(&mut backend, request)) + path;
    let ran =
        Sandbox::new().run(&[&["check", "--format", "json", "--url", &url], options].concat());
    let report = printed(&ran, status);
    let text = |it: &Value| format!("{}: {}", it["rule"], it["message"]).replace('"', "");
    report["findings"].as_array().unwrap().iter().map(text).collect()
}

#[track_caller]
fn assert_names(findings: &[String], rule: &str, cause: &str) {
    assert!(findings.iter().any(|it| it.starts_with(rule) && it.contains(cause)), "{findings:#?}");
}

#[test]
fn a_correct_server_draws_no_finding() {
    assert_eq!(findings("/mcp", &[], 0, |it, mut request| it.serve(&mut request)), [""; 0]);
}

#[test]
fn a_stripped_session_header_is_named_in_either_direction() {
    let found = findings("/mcp", &[], 1, |backend, mut request| {
        request.head = request.head.replace("mcp-session-id", "x-dropped");
        backend.serve(&mut request);
    });
    assert_names(&found, "lost-session", "strips it from requests");
    let found = findings("/mcp", &[], 1, |backend, mut request| {
        backend.serve_edited(&mut request, |head| head.replace("mcp-session-id", "x-dropped"));
    });
    assert_names(&found, "lost-session", "strips it from responses");
}

#[test]
fn instances_that_do_not_share_sessions_are_named() {
    let (mut other, mut turn) = (Backend { issued: 1000, ..Backend::default() }, 0);
    let found = findings("/mcp", &[], 1, move |backend, mut request| {
        turn += usize::from(request.head.starts_with("post"));
        if turn % 2 == 0 { &mut other } else { backend }.serve(&mut request);
    });
    assert_names(&found, "lost-session", "several instances");
}

#[test]
fn a_server_of_one_session_is_named() {
    let opens =
        |request: &Request| String::from_utf8_lossy(&request.body).contains(r#""initialize""#);
    let found = findings("/mcp", &[], 1, move |backend, mut request| match backend.issued {
        1.. if opens(&request) => request.answer("500 Oops", ""),
        _ => backend.serve(&mut request),
    });
    assert_names(&found, "single-session", "500");
    let found = findings("/mcp", &[], 1, move |backend, mut request| {
        backend.sessions.retain(|_| !opens(&request));
        backend.serve(&mut request);
    });
    assert_names(&found, "single-session", "once a second client has connected");
}

#[test]
fn a_firewall_that_wants_a_user_agent_is_named() {
    let found = findings("/mcp", &[], 0, |backend, mut request| {
        match request.head.contains("user-agent") {
            true => backend.serve(&mut request),
            false => request.answer("403 Forbidden", ""),
        }
    });
    assert_names(&found, "needs-user-agent", "403");
}

#[test]
fn a_refused_charset_is_named() {
    let found =
        findings("/mcp", &[], 0, |backend, mut request| match request.head.contains("charset") {
            true => request.answer("415 Unsupported", ""),
            false => backend.serve(&mut request),
        });
    assert_names(&found, "refused-charset", "415");
}

#[test]
fn cors_has_to_expose_the_session() {
    const ALLOW: &str = "\r\naccess-control-allow-origin: *\r\naccess-control-allow-headers: *";
    for (exposed, count) in [("Mcp-Session-Id", 0), ("etag", 1)] {
        let found = findings("/mcp", &[], 0, move |backend, mut request| {
            if request.head.starts_with("options") {
                return request.answer(&format!("204 No Content{ALLOW}"), "");
            }
            let add = |head| format!("{head}{ALLOW}\r\naccess-control-expose-headers: {exposed}");
            backend.serve_edited(&mut request, add);
        });
        assert_eq!(found.len(), count, "{found:?}");
        assert!(found.iter().all(|it| it.starts_with("incomplete-cors")));
    }
}

#[test]
fn a_compressed_stream_is_a_fault_unless_it_is_flushed() {
    for (is_flushed, status) in [(true, 0), (false, 1)] {
        let mut open = Vec::new();
        let found = findings("/mcp", &[], status, move |backend, mut request| {
            if !request.head.contains("gzip") {
                return backend.serve(&mut request);
            }
            let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            gzip.write_all(b"event: message\ndata: {}\n\n").unwrap();
            if is_flushed {
                gzip.flush().unwrap();
            }
            request.answer(&format!("{STREAM}\r\ncontent-encoding: gzip"), gzip.get_ref());
            open.push(request);
        });
        assert_eq!(
            found.iter().filter(|it| it.starts_with("held-stream")).count(),
            status as usize
        );
    }
}

#[test]
fn a_stream_that_is_held_or_ends_at_once_is_named() {
    let mut open = Vec::new();
    let found = findings("/mcp", &["--timeout", "2"], 2, move |_, mut request| {
        request.answer(STREAM, "");
        open.push(request);
    });
    assert_names(&found, "held-stream", "no event came");
    let found = findings("/mcp", &[], 0, |backend, mut request| {
        if request.head.starts_with("get") {
            request.answer(STREAM, "")
        } else {
            backend.serve(&mut request)
        }
    });
    assert_names(&found, "broken-stream", "ends at once");
}

#[test]
fn an_address_that_leads_nowhere_is_named() {
    for (endpoint, cause) in [
        ("/messages?sessionId=abcdef123456", "names /messages, which lacks the prefix /shop"),
        ("http://localhost:1/messages", "another host or port"),
    ] {
        let mut open = Vec::new();
        let found = findings("/shop/sse", &[], 2, move |backend, mut request| {
            if !request.head.starts_with("get /shop/sse") {
                return backend.serve(&mut request);
            }
            request.answer(STREAM, format!("event: endpoint\ndata: {endpoint}\n\n"));
            open.push(request);
        });
        assert_names(&found, "wrong-address", cause);
    }
    let found = findings("/shop/mcp", &[], 2, |backend, mut request| {
        match request.head.contains(" /shop/") {
            true => request.answer("307 Moved\r\nlocation: /mcp/", ""),
            false => backend.serve(&mut request),
        }
    });
    assert_names(&found, "wrong-address", "/shop/mcp redirects with 307 to Location /mcp/");
    let found = findings("/sse", &[], 2, |backend, mut request| backend.serve(&mut request));
    assert!(
        found.iter().any(|it| it.starts_with("wrong-url") && it.ends_with("/mcp")),
        "{found:?}"
    );
}

#[test]
fn a_refusal_is_explained_without_the_token() {
    const CHALLENGE: &str = "401 Unauthorized\r\nwww-authenticate: Bearer";
    // Its claims are {"exp":1}.
    const EXPIRED: &str = "Bearer e30.eyJleHAiOjF9.c2VjcmV0";
    for (token, head, body, rule, cause) in [
        (
            "Bearer abcdef123456",
            "421 Misdirected",
            "Invalid Host header",
            "refused-host",
            "/mcp answered HTTP 421",
        ),
        ("Bearer abcdef123456", CHALLENGE, "bad token abcdef123456", "refused-token", "is refused"),
        ("Bearer abcdef123456", CHALLENGE, "Missing token", "refused-token", "a proxy strips"),
        ("abcdef123456", CHALLENGE, "", "refused-token", "no `Bearer`"),
        (EXPIRED, CHALLENGE, "", "refused-token", "expired"),
        ("Bearer abcdef123456", "502 Bad Gateway", "", "failed-handshake", "a proxy cannot reach"),
    ] {
        let header = format!("Authorization: {token}");
        let found = findings("/mcp", &["-H", &header], 2, move |_, mut it| it.answer(head, body));
        assert_names(&found, rule, cause);
        assert!(!found.concat().contains("abcdef123456"), "{found:?}");
    }
}
