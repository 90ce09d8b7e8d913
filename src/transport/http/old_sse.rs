//! The HTTP+SSE transport of 2024-11-05: one stream carries everything that the server sends.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use http::StatusCode;
use tokio::sync::mpsc;
use uuid::Uuid;

use super::{
    Exchange, Refusal, Reply, SseEvent,
    endpoint::{Endpoint, blank_body},
    exchange::{Seat, needs_seat},
    post::route,
    sessions::{Delivery, not_found},
};
use crate::{
    protocol::{Malformed, Payload, Side},
    server::{Outbox, Outgoing, Purpose},
};

/// An open stream. Its session ends with it.
struct Open {
    endpoint: Arc<Endpoint>,
    session: Uuid,
    frames: mpsc::Receiver<Outgoing>,
    _seat: Seat,
}

impl Drop for Open {
    fn drop(&mut self) {
        self.endpoint.sessions.end(self.session, Side::Client, "the stream closed");
    }
}

pub fn open(endpoint: &Arc<Endpoint>, exchange: &mut Exchange) -> Result<Reply, Refusal> {
    let _seat = exchange.admit()?;
    let (stream, frames) = mpsc::channel(1);
    let session = endpoint.sessions.open(exchange, |_, unprompted| {
        tokio::spawn(forward(unprompted, stream.clone(), None));
        Delivery::OldSse(stream)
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
    let Delivery::OldSse(stream) = &session.delivery else { return Err(not_found()) };
    let payload = Payload::parse(&frame);
    if matches!(payload, Err(Malformed::Blank)) {
        return Err(blank_body());
    }
    let seat = needs_seat(&payload).then(|| exchange.admit()).transpose()?;
    exchange.begin(Some(&session.conversation));
    let (route, outbox) = route(exchange, false);
    tokio::spawn(forward(outbox, stream.clone(), seat));
    session.connection.receive(&frame, payload, &route).await;
    Ok(Reply::Empty(StatusCode::ACCEPTED))
}

/// Passes a call's frames to the stream. If that closes first, the call is cancelled.
async fn forward(mut outbox: Outbox, stream: mpsc::Sender<Outgoing>, _seat: Option<Seat>) {
    let forwarding = async {
        while let Some(outgoing) = outbox.queue.recv().await {
            if outgoing.purpose != Purpose::Pause && stream.send(outgoing).await.is_err() {
                break;
            }
        }
    };
    tokio::select! {
        () = forwarding => {}
        () = stream.closed() => {}
    }
}
