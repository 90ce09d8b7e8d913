//! The HTTP+SSE transport of 2024-11-05: one stream carries everything that the server sends.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use http::StatusCode;
use tokio::sync::mpsc;
use uuid::Uuid;

use super::{
    Exchange, Refusal, Reply, SseEvent,
    endpoint::{Endpoint, blank_body},
    exchange::{RequestPermit, needs_permit},
    listener::Link,
    post::route,
    sessions::{Delivery, not_found},
};
use crate::{
    protocol::{Malformed, Payload, Side},
    server::{FrameKind, FrameReceiver, Outgoing},
};

/// An open stream. Its session ends with it.
struct Open {
    endpoint: Arc<Endpoint>,
    session: Uuid,
    frames: mpsc::Receiver<Outgoing>,
    _seat: RequestPermit,
}

/// The way into a stream, for each of its session's calls.
#[derive(Clone)]
pub struct Feed {
    frames: mpsc::Sender<Outgoing>,
    /// The stream's connection, on which a frame counts as unread while it waits for its turn.
    link: Arc<Link>,
    account: usize,
}

impl Drop for Open {
    fn drop(&mut self) {
        self.endpoint.sessions.end(self.session, Side::Client, "the stream closed");
    }
}

pub fn open(endpoint: &Arc<Endpoint>, exchange: &mut Exchange) -> Result<Reply, Refusal> {
    let _seat = exchange.admit()?;
    let (sender, frames) = mpsc::channel(1);
    let feed = Feed { frames: sender, link: exchange.link.clone(), account: exchange.account };
    let session = endpoint.sessions.open(exchange, |_, unprompted| {
        tokio::spawn(forward(unprompted, feed.clone(), None));
        Delivery::OldSse(feed)
    })?;
    exchange.begin(Some(&session.conversation));
    let address = SseEvent::Endpoint(format!("/messages?sessionId={}", session.id.simple()));
    let open = Open { endpoint: endpoint.clone(), session: session.id, frames, _seat };
    let frames = stream::unfold(open, |mut open| async move {
        Some((SseEvent::plain(open.frames.recv().await?.frame), open))
    });
    Ok(Reply::stream(stream::iter([address]).chain(frames)))
}

pub async fn post(endpoint: &Endpoint, exchange: &mut Exchange) -> Result<Reply, Refusal> {
    let frame = endpoint.read_frame(exchange).await?;
    let mut query = exchange.uri.query().unwrap_or_default().split('&');
    let id = query.find_map(|pair| pair.strip_prefix("sessionId=")).ok_or_else(|| {
        let message = "sessionId is missing; post to the address that the stream at /sse gave";
        Refusal::new(StatusCode::BAD_REQUEST, message)
    })?;
    let session = endpoint.sessions.find(id.as_bytes(), exchange)?;
    let Delivery::OldSse(feed) = &session.delivery else { return Err(not_found()) };
    let payload = Payload::parse(&frame);
    if matches!(payload, Err(Malformed::Blank)) {
        return Err(blank_body());
    }
    let seat = needs_permit(&payload).then(|| exchange.admit()).transpose()?;
    exchange.begin(Some(&session.conversation));
    let (route, outbox) = route(exchange, false);
    tokio::spawn(forward(outbox, feed.clone(), seat));
    session.connection.receive(&frame, payload, &route).await;
    Ok(Reply::Empty(StatusCode::ACCEPTED))
}

/// Passes a call's frames to the stream. If that closes first, the call is cancelled.
async fn forward(mut outbox: FrameReceiver, feed: Feed, _seat: Option<RequestPermit>) {
    let forwarding = async {
        while let Some(mut outgoing) = outbox.queue.recv().await {
            outgoing.frame = feed.link.count_unread(feed.account, outgoing.frame);
            if outgoing.kind != FrameKind::Pause && feed.frames.send(outgoing).await.is_err() {
                break;
            }
        }
    };
    tokio::select! {
        () = forwarding => {}
        () = feed.frames.closed() => {}
    }
}
