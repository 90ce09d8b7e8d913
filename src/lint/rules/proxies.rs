//! What keeps a client from a server over HTTP: proxies, load balancers, sessions and addresses.

use http::StatusCode;

use super::{Report, http::body_says, rules};
use crate::{
    conversation::{Carrier, Observation},
    lint::Finding,
    protocol::{Side, header::SESSION},
};

const PING: &str = r#"client: POST | {"id":1,"method":"ping"}"#;
const PING_AGAIN: &str = r#"client: POST | {"id":2,"method":"ping"}"#;
const PONG_AGAIN: &str = r#"server: 200 | {"id":2,"result":{}}"#;

rules! {
    /// Nothing could be examined, and no other rule names the cause.
    FAILED_HANDSHAKE = Error("failed-handshake", LIFECYCLE) {
        remedy: "answer `initialize` or `server/discover` with a result, in a revision that is published",
        given: Live [],
        bad: ["`initialize` and `server/discover` both get an error, or no reply."],
        good: ["One of them gets a result."],
    }
    /// A list that the server declares cannot be read, so a host shows none of its items.
    FAILED_LIST = Error("failed-list", CAPABILITIES) {
        remedy: "answer each list that the capabilities declare",
        given: Live [],
        bad: ["`tools/list` gets error -32603, or no reply."],
        good: ["It gets a list."],
    }
    /// The server refuses a session that it has just issued, refuses one and then accepts it, or
    /// demands one that the client was never given. Either its instances do not share their
    /// sessions, or a proxy drops the `Mcp-Session-Id` header.
    LOST_SESSION = Error("lost-session", HTTP) {
        remedy: "share sessions between instances, route by `Mcp-Session-Id`, or run without sessions",
        given: HttpSession [PING],
        bad: ["server: 404", PING_AGAIN, PONG_AGAIN],
        good: [r#"server: 200 | {"id":1,"result":{}}"#, PING_AGAIN, PONG_AGAIN],
    }
    /// A host connects again after each restart, and often several times at once. A server that
    /// keeps one transport for everybody works only on the first try.
    SINGLE_SESSION = Error("single-session", HTTP) {
        remedy: "make a new server and transport for each session or, without sessions, for each request",
        given: Live [],
        bad: ["A second client's `initialize` fails, or ends the first client's session."],
        good: ["Two clients are served side by side."],
    }
    /// A proxy that buffers or compresses an event stream holds its events back until it has enough
    /// of them, so the client waits. It is a warning where the end of the stream lets them through.
    HELD_STREAM = Error("held-stream", HTTP) {
        remedy: "turn off buffering and compression for `text/event-stream` (for nginx, send `X-Accel-Buffering: no`), and flush each event",
        given: Live [],
        bad: ["A client that accepts gzip gets the stream's headers, and no event."],
        good: ["Each event arrives as it is sent."],
    }
    /// Hosts open a stream with GET after the handshake. They report its failure as the server's, and
    /// open it again whenever it ends.
    BROKEN_STREAM = Warning("broken-stream", HTTP) {
        remedy: "keep the stream open, or answer the GET with 405",
        given: Live [],
        bad: ["A GET gets status 400 or 500, or a stream that ends at once."],
        good: ["It gets 405, or a stream that stays open."],
    }
    /// A page can use a server only if CORS allows the protocol's headers and exposes the session's.
    /// A server that sends no CORS header at all is taken not to be meant for pages.
    INCOMPLETE_CORS = Warning("incomplete-cors", HTTP) {
        remedy: "answer OPTIONS before asking for a token, allow the protocol's headers, and list `Mcp-Session-Id` in `Access-Control-Expose-Headers`",
        given: Live [],
        bad: ["The origin is allowed, but `Mcp-Session-Id` is not exposed."],
        good: ["It is exposed, and the preflight allows every header that a client sends."],
    }
    /// Some HTTP libraries, such as that of .NET, add a charset to `Content-Type`. A server that
    /// compares the header's whole text refuses them.
    REFUSED_CHARSET = Warning("refused-charset", HTTP) {
        remedy: "compare the media type without its parameters",
        given: Live [],
        bad: ["`application/json; charset=utf-8` gets 400 or 415."],
        good: ["It is served as `application/json` is."],
    }
    /// Some hosts, among them versions of Codex and of Claude's connectors, send no `User-Agent`. A
    /// firewall that takes that for a bot refuses them, and lets other clients pass.
    NEEDS_USER_AGENT = Warning("needs-user-agent", HTTP) {
        remedy: "exempt the endpoint from the firewall's rule, or set the header in the host's settings",
        given: Live [],
        bad: ["A request without `User-Agent` gets 403."],
        good: ["It is served as one with that header is."],
    }
    /// A guard against DNS rebinding accepts only the names that it was told of, often just
    /// `localhost`. Behind a proxy, a tunnel or a container's name, it refuses everybody.
    REFUSED_HOST = Error("refused-host", HTTP) {
        remedy: "add this name to the server's allowed hosts and origins, or have the proxy send one that is allowed",
        given: Live [],
        bad: ["`initialize` gets 421 or 403 with \"Invalid Host header\"."],
        good: ["It gets a result."],
    }
    /// Credentials were sent, and the server refused them or never saw them.
    REFUSED_TOKEN = Error("refused-token", AUTHORIZATION) {
        remedy: "give a current token for this server, as 'Authorization: Bearer TOKEN', and have any proxy pass that header on",
        given: Live [],
        bad: ["A request with `Authorization` gets 401 or 403."],
        good: ["It gets a result."],
    }
    /// A server behind a proxy builds addresses from what it sees itself: plain HTTP, an inner host,
    /// and a path without the proxy's prefix. A redirect or an `endpoint` event then leads nowhere.
    WRONG_ADDRESS = Error("wrong-address", HTTP) {
        remedy: "tell the server its public scheme, host and path prefix, or have it trust the proxy's `X-Forwarded-*` headers",
        given: Live [],
        bad: ["https://example.com/shop/mcp redirects to http://example.com/mcp/."],
        good: ["It does not redirect, or keeps the scheme, the host and the prefix."],
    }
    /// Nothing speaks MCP at the URL, but the server does at another path.
    WRONG_URL = Error("wrong-url", HTTP) {
        remedy: "give the host the URL at which the server answers",
        given: Live [],
        bad: ["/mcp gets 404, and /sse answers."],
        good: ["The URL that was given answers."],
    }
    /// HTTP+SSE was replaced in 2025-03-26. A client that is set up for Streamable HTTP, or knows no
    /// other, fails on it with 404 or 405.
    OLD_TRANSPORT = Warning("old-transport", HTTP) {
        remedy: "serve Streamable HTTP, or set the server's type to `sse` in hosts that have it",
        given: Live [],
        bad: ["A POST to the URL is refused, and a GET gets an `endpoint` event."],
        good: ["A POST gets the reply."],
    }
}

/// A session that is refused later than this after it was issued may simply have expired.
const FRESH_SECONDS: i64 = 5;

/// Follows whether the server honours the session that it issued.
#[derive(Default)]
pub struct SessionLoss {
    /// When the handshake was last answered, and whether the answer named a session.
    opened: Option<(Option<jiff::Timestamp>, bool)>,
    /// The server has accepted a request in that session.
    was_accepted: bool,
    /// The position of its refusal of that session, if any.
    refused_at: Option<u64>,
    verdict: Option<(u64, Loss)>,
}

/// How a session was lost, from the weakest evidence to the strongest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Loss {
    Forgotten,
    NotSeenByServer,
    NotSeenByClient,
    Unshared,
}

impl SessionLoss {
    pub fn observe(&mut self, seen: &Observation<'_>) {
        let (entry, route) = (seen.entry, seen.route);
        let Some((http, status)) = entry.http.as_ref().and_then(|it| Some((it, it.status?))) else {
            return;
        };
        if route.carrier != Carrier::Post || entry.injected.is_some() {
            return;
        }
        if status.is_success() && route.opens_session {
            let opened = Some((entry.time, http.headers.contains_key(&SESSION)));
            *self = Self { opened, verdict: self.verdict, ..Self::default() };
        } else if status.is_success() && route.names_session {
            self.was_accepted = true;
            if let Some(line) = self.refused_at {
                self.conclude(line, Loss::Unshared);
            }
        } else if matches!(status, StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND) {
            self.refusal(seen, status);
        }
    }

    #[cold]
    fn refusal(&mut self, seen: &Observation<'_>, status: StatusCode) {
        let Some((opened, was_issued)) = self.opened else { return };
        let says = body_says(seen.entry);
        let is_about_session = says(&["session", "not initialized"])
            || status == StatusCode::NOT_FOUND
                && seen.route.names_session
                && !says(&["-32601", "-32602", "-32002"]);
        let age = opened.zip(seen.entry.time).map(|(opened, now)| now.duration_since(opened));
        let is_fresh = !self.was_accepted && age.is_some_and(|age| age.as_secs() < FRESH_SECONDS);
        match (is_about_session, was_issued, seen.route.names_session) {
            (true, true, true) => {
                self.refused_at.get_or_insert(seen.line);
                if is_fresh {
                    let is_unseen = says(&["missing", "required", "must be provided"]);
                    let loss = if is_unseen { Loss::NotSeenByServer } else { Loss::Forgotten };
                    self.conclude(seen.line, loss);
                }
            }
            (true, false, false) if is_fresh => self.conclude(seen.line, Loss::NotSeenByClient),
            _ => {}
        }
    }

    fn conclude(&mut self, line: u64, loss: Loss) {
        if self.verdict.is_none_or(|(_, earlier)| earlier < loss) {
            self.verdict = Some((line, loss));
        }
    }

    pub fn finish(&self, report: &mut Report) {
        const PASS_IT_ON: &str =
            "have each proxy and gateway pass `Mcp-Session-Id` on, in both directions";
        let Some((line, loss)) = self.verdict else { return };
        let (message, remedy) = match loss {
            Loss::Unshared => (
                "the server refuses a session and later accepts it: several instances answer, without shared or sticky sessions",
                LOST_SESSION.remedy,
            ),
            Loss::Forgotten => (
                "the server refuses the session that it has just issued: a proxy strips `Mcp-Session-Id`, another instance answers, or the server keeps no sessions",
                "pass `Mcp-Session-Id` through each proxy, and keep sessions where every instance finds them, or run without sessions",
            ),
            Loss::NotSeenByServer => (
                "the server misses the `Mcp-Session-Id` header that was sent: a proxy strips it from requests",
                PASS_IT_ON,
            ),
            Loss::NotSeenByClient => (
                "the server demands a session, but its answer to `initialize` had no `Mcp-Session-Id`: a proxy strips it from responses",
                PASS_IT_ON,
            ),
        };
        report.push(Finding { remedy, ..LOST_SESSION.finding(Side::Server, line, message) });
    }
}
