//! The HTTP+SSE transport of 2024-11-05: one stream carries everything that the server sends.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use http::StatusCode;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use uuid::Uuid;

use super::{
    Exchange, Refusal, Reply,
    endpoint::{Delivery, Endpoint, unknown_session},
    post::route,
    reply::{events_of, holding},
};
use crate::{
    fault::Chunk,
    protocol::{Entry, Event, Http, Payload, Side},
};

pub fn open(endpoint: &Arc<Endpoint>, exchange: &mut Exchange) -> Result<Reply, Refusal> {
    let (permit, id) = (exchange.admit()?, Uuid::new_v4().simple().to_string());
    let (sender, calls) = mpsc::unbounded_channel();
    // The stream takes new calls for as long as the session's own frames may come.
    let session = endpoint.new_session(exchange, |unprompted| {
        let _ = sender.send(holding(sender.clone(), unprompted).boxed());
        Delivery::OldSse(sender.downgrade())
    });
    exchange.begin(Some(&session.recording));
    endpoint.sessions.insert(&id, &session)?;
    let base = exchange.uri.path().trim_end_matches('/').strip_suffix("/sse").unwrap_or_default();
    let path = format!("{base}/messages?sessionId={id}");
    let text = format!("event: endpoint\ndata: {path}\n\n");
    let http = Some(Box::new(Http { path: Some(path), ..Http::default() }));
    let address = Chunk::new(text, Some(Entry { http, ..Entry::new(Side::Server, Event::Head) }));
    let ending = scopeguard::guard(endpoint.clone(), move |endpoint| {
        endpoint.sessions.remove(&id, Side::Client, "the stream closed");
        session.state.connection.close();
    });
    let frames = UnboundedReceiverStream::new(calls).flatten_unordered(None);
    let frames = events_of(holding((ending, permit), frames));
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
    let permit = exchange.admit_payload(payload.as_ref().ok())?;
    exchange.begin(Some(&session.recording));
    let (route, frames) = route(exchange, false);
    // Only what takes a permit gets a reply, so the permits bound this queue.
    permit.map(|permit| stream.send(holding(permit, frames).boxed()));
    session.state.connection.receive(&frame, &payload, &route).await;
    Ok(Reply::ACCEPTED)
}
