//! Which HTTP exchange an entry belongs to, and what that says about its conversation.

use std::hash::BuildHasher;

use http::{
    HeaderMap, Method, StatusCode,
    header::{ACCEPT, CONTENT_TYPE},
};

use super::{Recent, RequestKey};
use crate::protocol::{
    Entry, Http, Revision, Side,
    header::{SESSION, VERSION, lists_type},
};

/// How an entry travelled, and what its exchange began with.
#[derive(Clone, Copy, Debug, Default)]
pub struct Route {
    pub carrier: Carrier,
    /// The revision that the request's header names.
    pub revision: Option<Revision>,
    /// The first and the last request that were posted, which differ only in a batch.
    pub requests: Option<(RequestKey, RequestKey)>,
    /// The POST holds a reply to a request of the server's.
    pub(super) holds_reply: bool,
    pub opens_session: bool,
    pub names_session: bool,
    /// The hash of the session id that the request names.
    pub session: Option<u64>,
    pub is_delete: bool,
    /// A GET for the server's own stream, after a handshake.
    pub asks_for_stream: bool,
    /// The conversation is a session whose start was seen.
    pub in_session: bool,
    /// The next exchange of this conversation may be another client's.
    is_loose: bool,
    /// The position of the entry that began the exchange.
    pub line: u64,
    pub status: Option<StatusCode>,
}

/// What carried an entry: stdio, or the HTTP request that began its exchange.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Carrier {
    #[default]
    Stdio,
    Post,
    /// A POST of the HTTP+SSE transport, which is answered on the stream.
    OldPost,
    Get,
    /// A GET with `Last-Event-ID`.
    Resume,
    /// Not known to be MCP, such as a step of signing in.
    Other,
}

impl Route {
    /// The request that was posted, to which the messages on its response's stream belong.
    pub fn request(&self) -> Option<RequestKey> {
        self.requests.map(|(first, _)| first)
    }

    /// Whether the exchange is a conversation of its own, with no session around it.
    pub fn is_alone(&self) -> bool {
        self.is_loose && self.carrier == Carrier::Post && self.requests.is_some()
    }

    /// Whether messages from this side were recorded in the order in which they were sent.
    pub fn is_ordered(&self, from: Side) -> bool {
        self.carrier == Carrier::Stdio || self.carrier == Carrier::Post && from == Side::Server
    }

    /// Whether the response has a status other than a success.
    pub fn is_refusal(&self) -> bool {
        self.status.is_some_and(|status| !status.is_success())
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

/// The latest exchanges of one conversation.
#[derive(Default)]
pub(super) struct Routes {
    link: Link,
    exchanges: Recent<Route>,
}

impl Routes {
    /// Whether all that is seen is between one client and one server, and nothing goes another way.
    pub fn is_one_conversation(&self) -> bool {
        matches!(self.link, Link::Stdio | Link::Session | Link::OldSession)
    }

    pub fn route(&mut self, line: u64, entry: &Entry) -> Route {
        let Some(http) = &entry.http else { return Route::default() };
        if self.link == Link::Stdio {
            self.link = Link::Loose;
        }
        if entry.from == Side::Client {
            return self.begin(line, entry, http);
        }
        let unknown = Route { carrier: Carrier::Other, line, ..Route::default() };
        let route = self.exchanges.get(http.exchange).copied().unwrap_or(unknown);
        if http.path.is_some() && http.status.is_none() {
            self.link = Link::OldStream;
        } else if route.opens_session && http.headers.contains_key(&SESSION) {
            self.link = Link::Session;
        }
        let in_session = self.link == Link::Session;
        Route { status: http.status.or(route.status), in_session, ..route }
    }

    fn begin(&mut self, line: u64, entry: &Entry, http: &Http) -> Route {
        let names_session = http.headers.contains_key(&SESSION);
        let version = http.headers.get(&VERSION);
        let target = http.path.as_deref().unwrap_or_default();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let frame = entry.frame().map_or(&[][..], |frame| frame);
        let holds = |text: &str| memchr::memmem::find(frame, text.as_bytes()).is_some();
        let is_old = matches!(self.link, Link::OldStream | Link::OldSession)
            || query.contains("sessionId=")
            || query.contains("session_id=");
        let is_mcp =
            || names_session || path.trim_end_matches('/').ends_with("/mcp") || holds("jsonrpc");
        let carrier = match *http.method.as_ref().unwrap_or(&Method::POST) {
            Method::POST if !is_mcp() || http.is_sign_in() => Carrier::Other,
            Method::POST if is_old => Carrier::OldPost,
            Method::POST => Carrier::Post,
            Method::GET if http.headers.contains_key("last-event-id") => Carrier::Resume,
            Method::GET if names_session => Carrier::Get,
            _ => Carrier::Other,
        };
        match (self.link, carrier) {
            (Link::OldStream, Carrier::OldPost) => self.link = Link::OldSession,
            // Without the session's id, this is the start of another conversation.
            (Link::Session, Carrier::Post) if !names_session && holds("\"initialize\"") => {
                self.link = Link::Loose
            }
            _ => {}
        }
        Route {
            carrier,
            revision: version.and_then(|version| version.to_str().ok()?.parse().ok()),
            names_session,
            session: session_key(&http.headers),
            is_delete: http.method == Some(Method::DELETE),
            asks_for_stream: http.method == Some(Method::GET)
                && (names_session || version.is_some())
                && lists_type(&http.headers, ACCEPT, "text/event-stream"),
            in_session: self.link == Link::Session,
            is_loose: self.link == Link::Loose,
            line,
            ..Route::default()
        }
    }

    /// Keeps what later entries of the exchange need. Says whether its requests can get no reply
    /// after this entry.
    pub fn remember(&mut self, entry: &Entry, route: &Route) -> bool {
        let Some(http) = &entry.http else { return false };
        if entry.from == Side::Server && http.status.is_none() {
            return false;
        }
        let is_stream = || {
            entry.frame().is_none() && lists_type(&http.headers, CONTENT_TYPE, "text/event-stream")
        };
        if entry.from == Side::Client || is_stream() {
            self.exchanges.insert(http.exchange, *route);
            return false;
        }
        route.is_refusal()
            || route.carrier == Carrier::Post && route.status != Some(StatusCode::ACCEPTED)
    }
}

/// The hash of the session id in these headers. A masked id serves too, as it keeps its mask.
pub fn session_key(headers: &HeaderMap) -> Option<u64> {
    headers.get(&SESSION).map(|id| foldhash::quality::FixedState::default().hash_one(id))
}
