//! A POST to `/mcp`: which era it is of, and how that era answers it.

use std::{borrow::Cow, sync::Arc};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, HeaderValue, StatusCode};

use super::{
    Exchange, Refusal, Reply, SseEvent,
    accepts::Accepts,
    endpoint::{Endpoint, blank_body, events, has_handshake, polls},
    exchange::RequestPermit,
    mirror,
    resume::{Reader, Streams},
    sessions::Session,
};
use crate::{
    Revision,
    protocol::{
        Malformed, Message, Payload, Side, code,
        header::{SESSION, VERSION},
        json::{Kind, Members},
        meta,
    },
    server::{FrameKind, FrameReceiver, FrameSender, Peer, Route, Split, unsupported_version},
};

/// A POST's body, and what the transport needs to know of it.
struct Post<'a> {
    frame: &'a Bytes,
    payload: Result<Payload<'a>, Malformed>,
    kind: Posted<'a>,
    params: Members<'a>,
    meta: Members<'a>,
}

enum Posted<'a> {
    Request(Cow<'a, str>),
    Notification,
    Response,
    Batch { has_request: bool },
    Invalid,
}

impl<'a> Post<'a> {
    fn new(frame: &'a Bytes) -> Self {
        let payload = Payload::parse(frame);
        let (kind, params) = match &payload {
            Ok(Payload::Single(envelope)) => match envelope.message() {
                Ok(Message::Request { method, params, .. }) => (Posted::Request(method), params),
                Ok(Message::Notification { params, .. }) => (Posted::Notification, params),
                Ok(Message::Response { .. }) => (Posted::Response, None),
                Err(_) => (Posted::Invalid, None),
            },
            Ok(batch) => (Posted::Batch { has_request: has_request(batch) }, None),
            Err(_) => (Posted::Invalid, None),
        };
        let params = params.and_then(Members::of).unwrap_or_default();
        let meta = params.get("_meta").and_then(Members::of).unwrap_or_default();
        Self { frame, payload, kind, params, meta }
    }

    fn expects_reply(&self) -> bool {
        matches!(self.kind, Posted::Request(_) | Posted::Batch { has_request: true })
    }

    fn is_stateless(&self, headers: &HeaderMap) -> bool {
        let restates_session = |version: Cow<'_, str>| {
            headers.contains_key(&SESSION) && has_handshake(version.as_bytes())
        };
        headers.get(&VERSION).is_some_and(|version| !has_handshake(version.as_bytes()))
            || !self.meta.string(meta::VERSION).is_none_or(restates_session)
    }

    /// Only requests wait for a seat: a cancellation or an answer must always get through.
    fn admit(&self, exchange: &mut Exchange) -> Result<Option<RequestPermit>, Refusal> {
        self.expects_reply().then(|| exchange.admit()).transpose()
    }
}

fn has_request(payload: &Payload<'_>) -> bool {
    payload.envelopes().any(|envelope| envelope.request_id().is_some())
}

pub async fn answer(endpoint: &Endpoint, exchange: &mut Exchange) -> Result<Reply, Refusal> {
    let frame = endpoint.read_frame(exchange).await?;
    let post = Post::new(&frame);
    if matches!(post.payload, Err(Malformed::Blank)) {
        return Err(blank_body());
    }
    if post.is_stateless(&exchange.headers) {
        return stateless(endpoint, exchange, post).await;
    }
    let opens = match (exchange.headers.contains_key(&SESSION), &post.kind) {
        (true, _) => false,
        (false, Posted::Request(method)) if method == "initialize" => true,
        // What is wrong with it matters more than the session that it lacks.
        (false, Posted::Invalid) => return stateless(endpoint, exchange, post).await,
        (false, _) => {
            let message = format!(
                "The Mcp-Session-Id header is missing; send the one that the reply to initialize \
                 had, or use revision {}, which needs none",
                Revision::LATEST
            );
            return Err(Refusal::new(StatusCode::BAD_REQUEST, message));
        }
    };
    let seat = post.admit(exchange)?;
    let session = match exchange.headers.get(&SESSION) {
        Some(id) => endpoint.sessions.find(id.as_bytes(), exchange)?,
        None => endpoint.sessions.open_streamable(exchange)?,
    };
    let reply = in_session(&session, exchange, post, seat).await?;
    if opens && session.connection.handshake().is_none() {
        endpoint.sessions.end(session.id, Side::Server, "the handshake failed");
    } else if opens && let Ok(id) = HeaderValue::try_from(session.id.simple().to_string()) {
        exchange.response_headers.insert(&SESSION, id);
    }
    Ok(reply)
}

/// Here a client that disconnects has cancelled its request.
async fn stateless(
    endpoint: &Endpoint,
    exchange: &mut Exchange,
    post: Post<'_>,
) -> Result<Reply, Refusal> {
    let unsupported = check_headers(endpoint, &exchange.headers, &post)?;
    let seat = post.admit(exchange)?;
    exchange.begin(None);
    let connection =
        endpoint.runtime.connect(Peer { caller: exchange.caller(), ..Peer::default() });
    let is_well_formed = matches!(post.kind, Posted::Request(_))
        && post.meta.get(meta::VERSION).map(Kind::of) == Some(Kind::String)
        && post.meta.get(meta::CAPABILITIES).map(Kind::of) == Some(Kind::Object);
    let (route, mut outbox) = route(exchange, true);
    match (unsupported, post.payload) {
        (Some(version), Ok(Payload::Single(envelope))) => {
            let (id, error) = (envelope.request_id(), unsupported_version(&version));
            connection.refuse(id.as_ref(), error, &route.sender).await;
        }
        (None, Ok(Payload::Single(envelope))) if is_well_formed => {
            let split = Split { params: post.params, meta: post.meta };
            connection.receive_split(post.frame, &envelope, split, &route).await;
        }
        (_, payload) if matches!(post.kind, Posted::Notification) => {
            let receiving =
                endpoint.notified[exchange.account].receive(post.frame, payload, &route);
            Box::pin(receiving).await;
        }
        (_, payload) => connection.receive(post.frame, payload, &route).await,
    }
    drop(route);

    let accepts = Accepts::of(&exchange.headers);
    let Some(first) = accepts.first_of(&mut outbox, false).await else {
        return Ok(Reply::Empty(StatusCode::ACCEPTED));
    };
    let status = stateless_status(first.kind, is_well_formed);
    if accepts.is_plain(&first, status) {
        return Ok(Reply::Json(status, first.frame));
    }
    let call = (connection, outbox, seat, endpoint.stopping.clone());
    let rest = stream::unfold(call, |mut call| async move {
        let (connection, outbox, _, stopping) = &mut call;
        let next = match stopping.run_until_cancelled(outbox.queue.recv()).await {
            Some(next) => next,
            None => {
                // A subscription ends with its result, and any other call is finished.
                connection.close();
                outbox.queue.recv().await
            }
        };
        Some((next?, call))
    });
    let frames = stream::iter([first]).chain(rest).filter_map(|outgoing| async move {
        (outgoing.kind != FrameKind::Pause).then(|| SseEvent::plain(outgoing.frame))
    });
    Ok(Reply::stream(frames))
}

fn stateless_status(first: FrameKind, is_well_formed: bool) -> StatusCode {
    match first {
        FrameKind::Error(code::METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
        FrameKind::Error(code::MISSING_CAPABILITY | code::UNSUPPORTED_VERSION) => {
            StatusCode::BAD_REQUEST
        }
        FrameKind::Error(_) if !is_well_formed => StatusCode::BAD_REQUEST,
        _ => StatusCode::OK,
    }
}

/// Holds a stateless POST's headers against its body. Gives the version, if it is not supported.
fn check_headers(
    endpoint: &Endpoint,
    headers: &HeaderMap,
    post: &Post<'_>,
) -> Result<Option<String>, Refusal> {
    if matches!(post.kind, Posted::Invalid | Posted::Batch { .. }) {
        return Ok(None);
    }
    if let Some(version) = post.meta.string(meta::VERSION) {
        mirror::check_version(headers, &version)?;
    }
    if let Some(version) = headers.get(&VERSION)
        && version != Revision::LATEST.as_str()
    {
        return Ok(Some(String::from_utf8_lossy(version.as_bytes()).into()));
    }
    match &post.kind {
        Posted::Request(method) => {
            mirror::check_request(headers, method, &post.params, endpoint.runtime.server())?;
        }
        Posted::Response => {
            let message = "A stateless client sends no responses; \
                           repeat the request with inputResponses instead";
            return Err(Refusal::new(StatusCode::BAD_REQUEST, message));
        }
        _ => {}
    }
    Ok(None)
}

/// Here a call goes on when its client disconnects.
async fn in_session(
    session: &Arc<Session>,
    exchange: &mut Exchange,
    post: Post<'_>,
    seat: Option<RequestPermit>,
) -> Result<Reply, Refusal> {
    let streams = session.streams()?;
    exchange.begin(Some(&session.conversation));
    let expects_reply = post.expects_reply();
    let is_request = matches!(post.kind, Posted::Request(_));
    let (route, outbox) = route(exchange, false);
    let mut running = Running { streams, number: exchange.number, call: None };
    let (outbox, _) = running.call.insert((outbox, seat));
    session.connection.receive(post.frame, post.payload, &route).await;
    drop(route);

    let accepts = Accepts::of(&exchange.headers);
    let Some(first) = accepts.first_of(outbox, polls(session)).await else {
        running.call = None;
        // A request that was cancelled gets a stream without a response.
        let cancelled = || Reply::stream(stream::empty());
        return Ok(if expects_reply { cancelled() } else { Reply::Empty(StatusCode::ACCEPTED) });
    };
    let status = match first.kind {
        FrameKind::Error(_) if !is_request => StatusCode::BAD_REQUEST,
        _ => StatusCode::OK,
    };
    if accepts.is_plain(&first, status) {
        running.call = None;
        return Ok(Reply::Json(status, first.frame));
    }
    let is_paused = first.kind == FrameKind::Pause;
    let reader = running.make_stream((!is_paused).then_some(first.frame));
    let primer = reader.as_ref().filter(|_| polls(session)).map(Reader::event_id);
    let rest = reader.filter(|_| !is_paused).map(|reader| events(session.clone(), reader, None));
    Ok(Reply::stream(
        stream::iter(primer.map(SseEvent::Primer)).chain(stream::iter(rest).flatten()),
    ))
}

/// A session's call before its first frame. If this is dropped, the call runs on unheard.
struct Running<'a> {
    streams: &'a Streams,
    number: u64,
    call: Option<(FrameReceiver, Option<RequestPermit>)>,
}

impl Running<'_> {
    fn make_stream(&mut self, first: Option<Bytes>) -> Option<Reader> {
        let (outbox, seat) = self.call.take()?;
        Some(self.streams.open(self.number, outbox, seat, first))
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.make_stream(None);
    }
}

/// The way back for one POST.
pub fn route(exchange: &Exchange, stateless: bool) -> (Route, FrameReceiver) {
    let (outlet, outbox) = FrameSender::new();
    (Route { sender: outlet, headers: Some(exchange.headers.clone()), stateless }, outbox)
}
