//! What a request can be answered with, and the one writer of HTTP responses.

use std::{future::ready, io, mem, sync::Arc};

use axum::{body::Body, response::Response};
use bytes::Bytes;
use futures_util::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};
use http::{HeaderMap, HeaderValue, StatusCode, header};
use tokio::time::timeout;

use super::{Exchange, Refusal};
use crate::{
    fault::{Chunk, Disconnected},
    protocol::{Entry, Event, Http, Payload, Side, header::media_types},
    server::{FrameKind, Outgoing, limits},
};

pub const JSON: &str = "application/json";
pub const EVENT_STREAM: &str = "text/event-stream";

/// Only the first type counts, as it does when a browser decides what a page may post.
pub fn has_content_type(headers: &HeaderMap, wanted: &str) -> bool {
    let first = media_types(headers, header::CONTENT_TYPE).next();
    first.is_some_and(|kind| kind.eq_ignore_ascii_case(wanted.as_bytes()))
}

pub type Chunks = BoxStream<'static, io::Result<Chunk>>;

pub enum Reply {
    /// One frame, or no body if it is empty.
    Plain(StatusCode, Bytes),
    /// One frame in several chunks. The head is recorded with the first entry among them.
    Pieces(StatusCode, Chunks),
    /// Server-sent events, which get their headers and keep-alive comments here.
    Events(Chunks),
    /// Another server's events, to which nothing is added.
    Relayed(StatusCode, Chunks),
}

impl Reply {
    pub(super) const ACCEPTED: Self = Self::Plain(StatusCode::ACCEPTED, Bytes::new());

    pub(super) fn events(events: impl Stream<Item = Chunk> + Send + 'static) -> Self {
        Self::Events(events.map(Ok).boxed())
    }
}

/// The same stream, which keeps `value` until it is dropped.
pub fn holding<S: Stream>(value: impl Sized, items: S) -> impl Stream<Item = S::Item> {
    items.inspect(move |_| {
        let _held = &value;
    })
}

/// Frames as events that cannot be resumed from, so a pause means nothing.
pub(super) fn events_of(frames: impl Stream<Item = Outgoing>) -> impl Stream<Item = Chunk> {
    frames.filter_map(|it| ready((it.kind != FrameKind::Pause).then(|| event(it.frame, None))))
}

/// A frame as a server-sent event. Only one with an id can be resumed from.
pub(super) fn event(frame: Bytes, event_id: Option<String>) -> Chunk {
    let http = Some(Box::new(Http { event_id, ..Http::default() }));
    encode_event(Entry { http, ..Entry::new(Side::Server, Event::Frame(frame)) })
}

pub(super) fn encode_event(mut entry: Entry) -> Chunk {
    let frame = entry.frame().cloned().unwrap_or_default();
    let mut text = Vec::with_capacity(frame.len() + 64);
    text.extend(b"event: message\n");
    if let Some(id) = &entry.http.get_or_insert_default().event_id {
        text.extend(format!("id: {id}\n").bytes());
    }
    for line in frame.split(|byte| matches!(byte, b'\r' | b'\n')) {
        text.extend(b"data: ");
        text.extend(line);
        text.push(b'\n');
    }
    text.push(b'\n');
    Chunk::new(text, Some(entry))
}

impl Exchange {
    /// Records the outcome and makes it the response. Faults act on anything but a refusal.
    pub async fn finish(mut self, outcome: Result<Reply, Refusal>) -> Response {
        let injector = self.record_request(None).injector.clone();
        let reply = match (outcome, injector) {
            (Err(refusal), _) => self.refuse(refusal),
            (Ok(reply), None) => reply,
            (Ok(reply), Some(injector)) => match Box::pin(self.inject(injector, reply)).await {
                Ok(reply) => reply,
                // A body that fails at once takes the head with it.
                Err(Disconnected) => {
                    let failure = stream::iter([Err::<Bytes, _>(Disconnected)]);
                    return Response::new(Body::from_stream(failure));
                }
            },
        };
        self.discard_body();
        if let Reply::Plain(_, frame) = &reply
            && frame.len() > limits::SMALL_BODY_BYTES
        {
            // Large replies that come together would otherwise pile up in the recorder's queue.
            let _unread = self.account.bytes.charge(frame.len());
            Box::pin(self.connection.service.recorder.keep_up()).await;
        }
        let (fixed, mut headers) =
            (HeaderValue::from_static, mem::take(&mut self.response_headers));
        let status = match &reply {
            Reply::Plain(status, frame) if !frame.is_empty() => {
                headers.entry(header::CONTENT_TYPE).or_insert(fixed(JSON));
                *status
            }
            Reply::Plain(status, _) | Reply::Pieces(status, _) | Reply::Relayed(status, _) => {
                *status
            }
            Reply::Events(_) => {
                headers.insert(header::CONTENT_TYPE, fixed(EVENT_STREAM));
                headers.insert(header::CACHE_CONTROL, fixed("no-cache"));
                headers.insert("x-accel-buffering", fixed("no"));
                StatusCode::OK
            }
        };
        let headers = Arc::new(headers);
        let head = Http { status: Some(status), headers: headers.clone(), ..Http::default() };
        self.unrecorded_head = Some(Box::new(head));
        let mut response = Response::new(self.into_body(reply));
        // Unless the body comes in pieces, the head is recorded by now, and needs no copy.
        (*response.status_mut(), *response.headers_mut()) = (status, Arc::unwrap_or_clone(headers));
        response
    }

    fn refuse(&mut self, refusal: Refusal) -> Reply {
        if let Some((name, value)) = &refusal.header {
            self.response_headers.insert(name, value.clone());
        }
        let id = match Payload::parse(&self.frame) {
            Ok(Payload::Single(envelope)) => envelope.request_id().cloned(),
            _ => None,
        };
        Reply::Plain(refusal.status, refusal.to_frame(id))
    }

    fn into_body(mut self, reply: Reply) -> Body {
        let keeps_alive = matches!(reply, Reply::Events(_));
        let chunks = match reply {
            Reply::Plain(_, frame) => {
                self.record_head(frame.clone());
                return self.account.count_unread(frame).into();
            }
            Reply::Pieces(_, chunks) => chunks,
            Reply::Events(chunks) | Reply::Relayed(_, chunks) => {
                self.record_head(Bytes::new());
                chunks
            }
        };
        // The chunks are dropped before the exchange, whose end may close the recording.
        Body::from_stream(stream::unfold((chunks, self), move |mut state| async move {
            let (chunks, exchange) = &mut state;
            exchange.connection.service.recorder.keep_up().await;
            let chunk = if keeps_alive {
                let comment = |_| Some(Ok(Chunk::new(":\n\n", None)));
                timeout(limits::KEEP_ALIVE, chunks.next()).await.unwrap_or_else(comment)
            } else {
                chunks.next().await
            };
            Some((chunk?.map(|chunk| exchange.record_chunk(chunk)), state))
        }))
    }

    fn record_chunk(&mut self, chunk: Chunk) -> Bytes {
        match chunk.entry {
            // A repeat is recorded by its id alone, or it would read as a second answer.
            Some(it) if chunk.is_repeat => {
                self.record(Entry { event: Event::Head, cut: None, ..it })
            }
            Some(entry) => self.record(entry),
            None => {}
        }
        self.account.count_unread(chunk.bytes)
    }
}
