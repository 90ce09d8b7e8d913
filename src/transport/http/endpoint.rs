//! The MCP server's routes.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use http::{Method, StatusCode, header};
use tokio::sync::mpsc::WeakUnboundedSender;
use tokio_util::sync::CancellationToken;

use super::{
    Exchange, Refusal, Reply, Session, Sessions, old_sse, post,
    reply::{JSON, has_content_type, holding},
    resume::{Frames, Reader, Streams},
};
use crate::{
    Revision,
    fault::Chunk,
    protocol::{
        Malformed, Side, code,
        header::{SESSION, VERSION},
    },
    server::{Connection, FrameSender, Peer, Runtime},
    text::setting,
    transport::lines::Oversized,
};

pub struct Endpoint {
    pub runtime: Runtime,
    pub sessions: Sessions<SessionState>,
    pub stopping: CancellationToken,
    pub paths: Paths,
}

/// Which paths lead to the endpoint.
pub enum Paths {
    /// The server has the address to itself, and answers only at `/mcp`, `/sse` and `/messages`.
    Own,
    /// An app has mounted it at some path, of which only the last segment counts.
    Mounted,
}

pub type ServerSession = Arc<Session<SessionState>>;

pub struct SessionState {
    pub connection: Connection,
    pub delivery: Delivery,
}

/// How a session's frames reach its client.
pub enum Delivery {
    Streamable(Streams),
    /// On the one stream of the HTTP+SSE transport, with which the session ends.
    OldSse(WeakUnboundedSender<Frames>),
}

impl SessionState {
    pub fn streams(&self) -> Result<&Streams, Refusal> {
        match &self.delivery {
            Delivery::Streamable(streams) => Ok(streams),
            Delivery::OldSse(_) => Err(unknown_session()),
        }
    }

    /// Whether the client comes back to a stream that the server closes. Earlier ones do not, and
    /// fail on an event without data.
    pub fn polls(&self) -> bool {
        self.connection.handshake() >= Some(Revision::V2025_11_25)
    }
}

impl Endpoint {
    /// Expires sessions until the endpoint is stopping, and then ends the rest.
    pub async fn expire_sessions(self: Arc<Self>) {
        self.sessions.expire_until(self.stopping.cancelled()).await;
        self.stop();
    }

    /// Ends the sessions and the streams that would never end by themselves, but lets calls finish.
    pub fn stop(&self) {
        self.stopping.cancel();
        self.sessions.remove_all().iter().for_each(|session| session.state.connection.close());
    }

    pub async fn answer(self: &Arc<Self>, exchange: &mut Exchange) -> Result<Reply, Refusal> {
        let path = exchange.uri.path().trim_end_matches('/');
        let path = match self.paths {
            Paths::Own => path,
            Paths::Mounted => own_path(path, exchange),
        };
        match (path, &exchange.method) {
            ("/mcp", &Method::POST) => post::answer(self, exchange).await,
            ("/mcp", &Method::GET) => self.listen(exchange),
            ("/mcp", &Method::DELETE) => self.delete(exchange),
            ("/mcp", _) => Err(not_allowed("GET, POST, DELETE")),
            ("/sse", &Method::GET) => old_sse::open(self, exchange),
            ("/sse", _) => Err(not_allowed("GET")),
            ("/messages", &Method::POST) => Box::pin(old_sse::post(self, exchange)).await,
            ("/messages", _) => Err(not_allowed("POST")),
            _ => Err(Refusal::new(StatusCode::NOT_FOUND, "Nothing is here; the endpoint is /mcp")),
        }
    }

    /// The body of a POST. Web pages can post other types without asking first, so it must be JSON.
    pub async fn read_frame(&self, exchange: &mut Exchange) -> Result<Bytes, Refusal> {
        let limit = self.runtime.server().max_frame_bytes();
        let (frame, rest) = exchange.read_body(limit).await?;
        if rest.is_some() {
            exchange.body = rest;
            let id = session_id(exchange).or(old_sse::session_id(exchange));
            if let Some(session) = id.and_then(|id| self.sessions.find(id, exchange)) {
                let id = Oversized::default().with(&exchange.frame).request_id();
                session.state.connection.fail_oversized_answer(&exchange.frame, id.as_ref());
            }
            let message = format!(
                "The body is over {limit} bytes; send less, or raise the server's {}",
                setting("max_frame_bytes")
            );
            return Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, message));
        }
        if !has_content_type(&exchange.headers, JSON) {
            let message = "The body is not marked as JSON; send Content-Type: application/json";
            return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
        }
        // Unlike a blank line on stdio, a blank body needs an answer.
        if frame.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&frame).trim_ascii().is_empty() {
            let message = format!("Parse error: {}; send one JSON-RPC message", Malformed::Blank);
            return Err(Refusal::bad_request(code::PARSE_ERROR, message));
        }
        Ok(frame)
    }

    /// A session that is not in the table yet. `delivery` is given what is sent outside any call.
    pub fn new_session(
        &self,
        exchange: &Exchange,
        delivery: impl FnOnce(Frames) -> Delivery,
    ) -> ServerSession {
        let recording = exchange.connection.service.recorder.conversation();
        let (sender, unprompted) = FrameSender::new();
        let connection = self
            .runtime
            .connect(Peer { unprompted: Some(sender), recording: Some(recording.clone()) });
        let delivery = delivery(unprompted.boxed());
        Session::new(exchange, recording, SessionState { connection, delivery })
    }

    pub fn find_session(&self, id: &str, exchange: &Exchange) -> Result<ServerSession, Refusal> {
        self.sessions.find(id, exchange).ok_or_else(unknown_session)
    }

    /// The session of a GET or DELETE, which mean nothing without one, and its id.
    fn required_session(&self, exchange: &Exchange) -> Result<(ServerSession, String), Refusal> {
        let id = session_id(exchange).ok_or_else(|| not_allowed("POST"))?;
        if exchange.headers.get(&VERSION).is_some_and(|name| !has_handshake(name.as_bytes())) {
            let message = "MCP-Protocol-Version is not a revision with sessions; \
                           send the one that initialize settled on";
            return Err(Refusal::new(StatusCode::BAD_REQUEST, message));
        }
        Ok((self.find_session(id, exchange)?, id.into()))
    }

    fn listen(&self, exchange: &mut Exchange) -> Result<Reply, Refusal> {
        let (session, _) = self.required_session(exchange)?;
        let (streams, permit) = (session.state.streams()?, exchange.admit()?);
        let reader = match exchange.headers.get("last-event-id") {
            Some(id) => id.to_str().ok().and_then(|id| streams.resume(id)),
            None => streams.listen(),
        };
        let reader = reader.ok_or_else(|| {
            // Clients also resume a call that they cancelled, and take any other status for an error.
            let message = "Nothing is kept after this Last-Event-ID; repeat the request";
            Refusal::new(StatusCode::METHOD_NOT_ALLOWED, message).with(header::ALLOW, "POST")
        })?;
        exchange.begin(Some(&session.recording));
        Ok(Reply::events(holding(permit, events(session, reader))))
    }

    fn delete(&self, exchange: &mut Exchange) -> Result<Reply, Refusal> {
        let (session, id) = self.required_session(exchange)?;
        let streams = session.state.streams()?;
        exchange.begin(Some(&session.recording));
        self.sessions.remove(&id, Side::Client, "the session was deleted");
        session.state.connection.close();
        streams.end();
        Ok(Reply::Plain(StatusCode::OK, Bytes::new()))
    }
}

/// The path that a request to a mounted server stands for. The app may have mounted it at `/sse` or
/// `/messages`, so these are the older transport's only for a request of that transport.
fn own_path(path: &str, exchange: &Exchange) -> &'static str {
    match exchange.method {
        Method::GET if path.ends_with("/sse") && session_id(exchange).is_none() => "/sse",
        Method::POST if path.ends_with("/messages") && old_sse::session_id(exchange).is_some() => {
            "/messages"
        }
        _ => "/mcp",
    }
}

/// A session's stream for one connection. The session is in use meanwhile.
pub fn events(session: ServerSession, reader: Reader) -> impl Stream<Item = Chunk> {
    stream::unfold((session, reader), async |(session, mut reader)| {
        Some((reader.next(session.state.polls()).await?, (session, reader)))
    })
}

pub fn session_id(exchange: &Exchange) -> Option<&str> {
    exchange.headers.get(&SESSION).map(|id| id.to_str().unwrap_or_default())
}

pub fn unknown_session() -> Refusal {
    let message = "The session has ended or is unknown here; start a new one with initialize";
    Refusal::new(StatusCode::NOT_FOUND, message)
}

pub fn has_handshake(version: &[u8]) -> bool {
    let revision = str::from_utf8(version).ok().and_then(|version| version.parse().ok());
    revision.is_some_and(Revision::has_handshake)
}

fn not_allowed(allowed: &'static str) -> Refusal {
    let message = format!(
        "This method is not allowed here; use {allowed}. \
         Streamable HTTP is at /mcp, and the older HTTP+SSE transport at /sse"
    );
    Refusal::new(StatusCode::METHOD_NOT_ALLOWED, message).with(header::ALLOW, allowed)
}
