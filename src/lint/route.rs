//! Which HTTP exchange an entry belongs to, and what that says about its conversation.

use http::{Method, StatusCode};

use super::{
    recent::Recent,
    report::Report,
    rules::{headers, ids::Call},
    tree,
};
use crate::protocol::{
    Entry, Http, Revision, Side,
    header::{SESSION, VERSION},
};

/// How an entry travelled, and what its exchange began with.
#[derive(Clone, Copy, Default)]
pub struct Route {
    pub kind: Kind,
    /// Sets the exchange's ids apart, where the next exchange may be another client's.
    scope: Option<u64>,
    /// The revision of the exchange's request, or that its header names.
    pub revision: Option<Revision>,
    /// The key of the request that was posted.
    pub call: Option<u64>,
    pub opens_session: bool,
    pub names_session: bool,
    /// The conversation is a session whose start was seen.
    pub in_session: bool,
    /// The request drew a finding, so the server may answer as it likes.
    pub is_faulty: bool,
    /// Where the exchange began.
    pub line: u64,
    pub status: Option<StatusCode>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Stdio,
    Post,
    /// A POST of the HTTP+SSE transport, which is answered on the stream.
    OldPost,
    Get,
    Resume,
    /// Not known to be MCP, such as a step of signing in.
    Other,
}

impl Route {
    /// The key of an id or token that `asker` chose.
    pub fn scoped(self, asker: Side, key: u64) -> u64 {
        self.scope.filter(|_| asker == Side::Client).map_or(key, |scope| key ^ scope)
    }

    /// Whether the exchange has one known request, to which all that comes back belongs.
    pub fn is_alone(self) -> bool {
        self.scope.is_some() && self.call.is_some()
    }

    /// Whether messages from this side were recorded in the order in which they were sent.
    pub fn is_ordered(self, from: Side) -> bool {
        self.kind == Kind::Stdio || self.kind == Kind::Post && from == Side::Server
    }

    pub fn is_refusal(self) -> bool {
        self.status.is_some_and(|status| !status.is_success())
    }

    pub fn carry(&mut self, call: &Call, method: &str) {
        self.call = Some(call.key);
        self.revision = call.revision.or(self.revision);
        self.opens_session = method == "initialize";
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Link {
    #[default]
    Stdio,
    /// HTTP with no session, or with one whose start was not seen.
    Loose,
    Session,
    /// The stream of the HTTP+SSE transport, whose POSTs may be recorded elsewhere.
    OldStream,
    /// That stream, and its POSTs too.
    OldSession,
}

#[derive(Default)]
pub struct Transport {
    link: Link,
    exchanges: Recent<Route>,
}

impl Transport {
    /// Whether all that is seen is between one client and one server, and nothing goes another way.
    pub fn is_one_conversation(&self) -> bool {
        matches!(self.link, Link::Stdio | Link::Session | Link::OldSession)
    }

    pub fn route(&mut self, entry: &Entry) -> Route {
        let Some(http) = &entry.http else { return Route::default() };
        if self.link == Link::Stdio {
            self.link = Link::Loose;
        }
        if entry.from == Side::Client {
            return self.begin(entry, http);
        }
        let unknown = Route { kind: Kind::Other, ..Route::default() };
        let route = self.exchanges.get(http.exchange).copied().unwrap_or(unknown);
        if http.path.is_some() && http.status.is_none() {
            self.link = Link::OldStream;
        } else if route.opens_session && http.headers.contains_key(&SESSION) {
            self.link = Link::Session;
        }
        let in_session = self.link == Link::Session;
        Route { status: http.status.or(route.status), in_session, ..route }
    }

    fn begin(&mut self, entry: &Entry, http: &Http) -> Route {
        let names_session = http.headers.contains_key(&SESSION);
        let version = http.headers.get(&VERSION);
        let target = http.path.as_deref().unwrap_or_default();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let holds = |text: &str| {
            entry
                .frame()
                .is_some_and(|frame| memchr::memmem::find(frame, text.as_bytes()).is_some())
        };
        let is_old = matches!(self.link, Link::OldStream | Link::OldSession)
            || query.contains("sessionId=")
            || query.contains("session_id=");
        let is_mcp =
            || names_session || path.trim_end_matches('/').ends_with("/mcp") || holds("jsonrpc");
        let kind = match *http.method.as_ref().unwrap_or(&Method::POST) {
            Method::POST if !is_mcp() => Kind::Other,
            Method::POST if is_old => Kind::OldPost,
            Method::POST => Kind::Post,
            Method::GET if http.headers.contains_key("last-event-id") => Kind::Resume,
            Method::GET if names_session => Kind::Get,
            _ => Kind::Other,
        };
        match (self.link, kind) {
            (Link::OldStream, Kind::OldPost) => self.link = Link::OldSession,
            // Without the session's id, this is the start of another conversation.
            (Link::Session, Kind::Post) if !names_session && holds("\"initialize\"") => {
                self.link = Link::Loose
            }
            _ => {}
        }
        Route {
            kind,
            scope: (self.link == Link::Loose && kind == Kind::Post)
                .then(|| tree::hash(http.exchange)),
            revision: version.and_then(|version| version.to_str().ok()?.parse().ok()),
            names_session,
            in_session: self.link == Link::Session,
            ..Route::default()
        }
    }

    /// Keeps what later entries of the exchange need. Returns a request that can get no answer now.
    pub fn remember(&mut self, entry: &Entry, mut route: Route, report: &Report) -> Option<u64> {
        let http = entry.http.as_ref()?;
        if entry.from == Side::Server && http.status.is_none() {
            return None;
        }
        let is_stream = headers::has_type(http, "text/event-stream") && entry.frame().is_none();
        if entry.from == Side::Client || is_stream {
            route.is_faulty |= report.errors > 0 || entry.cut.is_some();
            if entry.from == Side::Client {
                route.line = report.line;
            }
            self.exchanges.insert(http.exchange, route);
            return None;
        }
        let is_over = route.kind == Kind::Post && route.status != Some(StatusCode::ACCEPTED);
        route.call.filter(|_| is_over || route.is_refusal() || report.errors > 0)
    }
}
