//! The MCP server's routes.

use std::sync::Arc;

use axum::response::Response;
use bytes::Bytes;
use futures_util::{Stream, stream};
use http::{Method, StatusCode, header};
use tokio_util::sync::CancellationToken;

use super::{
    Exchange, HttpOptions, Refusal, Reply, SseEvent,
    exchange::RequestPermit,
    old_sse, post,
    reply::{JSON, has_content_type},
    resume::Reader,
    sessions::{Session, Sessions},
};
use crate::{
    Revision,
    protocol::{
        Malformed, Side, code,
        header::{SESSION, VERSION},
    },
    server::{Caller, Connection, Peer, Runtime},
    traffic::Recorder,
};

pub struct Endpoint {
    pub runtime: Runtime,
    pub sessions: Sessions,
    /// By account, for stateless notifications. Their handlers outlive their exchanges, so it is
    /// this connection's limit on calls in flight that bounds them.
    pub notified: Vec<Connection>,
    pub stopping: CancellationToken,
}

impl Endpoint {
    pub fn new(
        runtime: Runtime,
        recorder: Recorder,
        options: &HttpOptions,
        callers: &[&Caller],
    ) -> Self {
        let sessions = Sessions::new(runtime.clone(), recorder, options, callers.len());
        let connect = |&caller: &&Caller| {
            runtime.connect(Peer { caller: Arc::new(caller.clone()), ..Peer::default() })
        };
        let notified = callers.iter().map(connect).collect();
        Self { runtime, sessions, notified, stopping: CancellationToken::new() }
    }

    /// Expires sessions until `stop`, and then ends the streams that would never end by themselves.
    pub async fn run_until(&self, stop: impl Future<Output = ()>) {
        tokio::select! {
            () = stop => {}
            () = self.sessions.expire() => {}
        }
        self.stopping.cancel();
        self.sessions.close_all();
    }

    pub async fn answer(self: Arc<Self>, mut exchange: Exchange) -> Response {
        let outcome = match (exchange.uri.path().trim_end_matches('/'), &exchange.method) {
            ("/mcp", &Method::POST) => post::answer(&self, &mut exchange).await,
            ("/mcp", &Method::GET) => self.listen(&mut exchange),
            ("/mcp", &Method::DELETE) => self.delete(&mut exchange),
            ("/mcp", _) => Err(not_allowed("GET, POST, DELETE")),
            ("/sse", &Method::GET) => old_sse::open(&self, &mut exchange),
            ("/sse", _) => Err(not_allowed("GET")),
            ("/messages", &Method::POST) => Box::pin(old_sse::post(&self, &mut exchange)).await,
            ("/messages", _) => Err(not_allowed("POST")),
            _ => Err(Refusal::new(StatusCode::NOT_FOUND, "Nothing is here; the endpoint is /mcp")),
        };
        if exchange.has_faults() {
            return Box::pin(exchange.finish_with_faults(outcome)).await;
        }
        exchange.finish(outcome)
    }

    /// The body of a POST. Web pages can post other types without asking first, so it must be JSON.
    pub async fn read_frame(&self, exchange: &mut Exchange) -> Result<Bytes, Refusal> {
        let frame = exchange.read_body(self.runtime.server().max_frame_bytes()).await?;
        if !has_content_type(&exchange.headers, JSON) {
            let message = "The body is not marked as JSON; send Content-Type: application/json";
            return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
        }
        Ok(frame)
    }

    /// The session of a GET or DELETE, which mean nothing without one.
    fn session(&self, exchange: &Exchange) -> Result<Arc<Session>, Refusal> {
        let id = exchange.headers.get(&SESSION).ok_or_else(|| not_allowed("POST"))?;
        if exchange.headers.get(&VERSION).is_some_and(|name| !has_handshake(name.as_bytes())) {
            let message = "MCP-Protocol-Version is not a revision with sessions; \
                           send the one that initialize settled on";
            return Err(Refusal::new(StatusCode::BAD_REQUEST, message));
        }
        self.sessions.find(id.as_bytes(), exchange)
    }

    fn listen(&self, exchange: &mut Exchange) -> Result<Reply, Refusal> {
        let session = self.session(exchange)?;
        let (streams, seat) = (session.streams()?, exchange.admit()?);
        let reader = match exchange.headers.get("last-event-id") {
            Some(id) => id.to_str().ok().and_then(|id| streams.resume(id)),
            None => streams.listen(),
        };
        let reader = reader.ok_or_else(|| {
            let message = "Nothing is kept after this Last-Event-ID; repeat the request";
            Refusal::new(StatusCode::BAD_REQUEST, message)
        })?;
        exchange.begin(Some(&session.conversation));
        Ok(Reply::stream(events(session, reader, Some(seat))))
    }

    fn delete(&self, exchange: &mut Exchange) -> Result<Reply, Refusal> {
        let session = self.session(exchange)?;
        exchange.begin(Some(&session.conversation));
        self.sessions.end(session.id, Side::Client, "the session was deleted");
        Ok(Reply::Empty(StatusCode::OK))
    }
}

/// A session's stream for one connection. The session is in use meanwhile.
pub fn events(
    session: Arc<Session>,
    reader: Reader,
    seat: Option<RequestPermit>,
) -> impl Stream<Item = SseEvent> {
    stream::unfold((session, reader, seat), |(session, mut reader, seat)| async move {
        Some((reader.next(polls(&session)).await?, (session, reader, seat)))
    })
}

/// Whether the client comes back to a stream that the server closes. Earlier ones do not, and
/// fail on an event without data.
pub fn polls(session: &Session) -> bool {
    session.connection.handshake() >= Some(Revision::V2025_11_25)
}

pub fn has_handshake(version: &[u8]) -> bool {
    let revision = str::from_utf8(version).ok().and_then(|version| version.parse().ok());
    revision.is_some_and(Revision::has_handshake)
}

/// Unlike a blank line on stdio, a blank body needs an answer.
pub fn blank_body() -> Refusal {
    let message = format!("Parse error: {}; send one JSON-RPC message", Malformed::Blank);
    Refusal::bad_request(code::PARSE_ERROR, message)
}

fn not_allowed(allowed: &'static str) -> Refusal {
    let message = format!(
        "This method is not allowed here; use {allowed}. \
         Streamable HTTP is at /mcp, and the older HTTP+SSE transport at /sse"
    );
    Refusal::new(StatusCode::METHOD_NOT_ALLOWED, message).with(header::ALLOW, allowed)
}
