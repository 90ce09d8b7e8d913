//! The HTTP+SSE transport of 2024-11-05: one stream carries everything that the server sends.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use http::StatusCode;
use tokio::sync::mpsc::{self, Sender};
use uuid::Uuid;

use super::{
    Exchange, Refusal, Reply, RequestPermit,
    account::Account,
    endpoint::{Delivery, Endpoint, ServerSession, blank_body, unknown_session},
    post::route,
    reply::event,
};
use crate::{
    fault::Chunk,
    protocol::{Entry, Event, Http, Malformed, Payload, Side},
    server::{FrameKind, FrameReceiver, Outgoing},
};

/// Keeps a stream's session in use, and ends it when the stream closes.
struct OpenStream {
    endpoint: Arc<Endpoint>,
    id: String,
    session: ServerSession,
    _permit: RequestPermit,
}

impl Drop for OpenStream {
    fn drop(&mut self) {
        self.endpoint.sessions.remove(&self.id, Side::Client, "the stream closed");
        self.session.state.connection.close();
    }
}

pub fn open(endpoint: &Arc<Endpoint>, exchange: &mut Exchange) -> Result<Reply, Refusal> {
    let (_permit, id) = (exchange.admit()?, Uuid::new_v4().simple().to_string());
    let (sender, frames) = mpsc::channel(1);
    let session = endpoint.new_session(exchange, |unprompted| {
        tokio::spawn(forward(unprompted, sender.clone(), exchange.account.clone(), None));
        Delivery::OldSse(sender.downgrade())
    });
    exchange.begin(Some(&session.recording));
    endpoint.sessions.insert(&id, &session)?;
    let path = format!("/messages?sessionId={id}");
    let text = format!("event: endpoint\ndata: {path}\n\n");
    let http = Some(Box::new(Http { path: Some(path), ..Http::default() }));
    let address = Chunk::new(text, Some(Entry { http, ..Entry::new(Side::Server, Event::Head) }));
    let open = OpenStream { endpoint: endpoint.clone(), id, session, _permit };
    let frames = stream::unfold((frames, open), async |(mut frames, open)| {
        Some((event(frames.recv().await?.frame, None), (frames, open)))
    });
    Ok(Reply::events(stream::iter([address]).chain(frames)))
}

pub fn session_id(exchange: &Exchange) -> Option<&str> {
    exchange.uri.query()?.split('&').find_map(|pair| pair.strip_prefix("sessionId="))
}

pub async fn post(endpoint: &Endpoint, exchange: &mut Exchange) -> Result<Reply, Refusal> {
    let frame = endpoint.read_frame(exchange).await?;
    let id = session_id(exchange).ok_or_else(|| {
        let message = "sessionId is missing; post to the address that the stream at /sse gave";
        Refusal::new(StatusCode::BAD_REQUEST, message)
    })?;
    let session = endpoint.find_session(id, exchange)?;
    let Delivery::OldSse(stream) = &session.state.delivery else { return Err(unknown_session()) };
    let (stream, payload) = (stream.upgrade().ok_or_else(unknown_session)?, Payload::parse(&frame));
    if matches!(payload, Err(Malformed::Blank)) {
        return Err(blank_body());
    }
    let permit = exchange.admit_payload(payload.as_ref().ok())?;
    exchange.begin(Some(&session.recording));
    let (route, frames) = route(exchange, false);
    tokio::spawn(forward(frames, stream, exchange.account.clone(), permit));
    session.state.connection.receive(&frame, payload, &route).await;
    Ok(Reply::ACCEPTED)
}

/// Passes a call's frames to the stream. If that closes first, the call is cancelled.
async fn forward(
    mut frames: FrameReceiver,
    stream: Sender<Outgoing>,
    account: Arc<Account>,
    _permit: Option<RequestPermit>,
) {
    while let Some(mut next) =
        tokio::select! { next = frames.queue.recv() => next, () = stream.closed() => None }
    {
        next.frame = account.count_unread(next.frame);
        if next.kind != FrameKind::Pause {
            let _ = stream.send(next).await;
        }
    }
}
