//! A proxied response with each frame held until it is whole, so that a fault can act on it.

use std::mem;

use bytes::Bytes;
use futures_util::{Stream, stream};
use http::StatusCode;

use super::{proxy::bad_gateway, upstream::Upstream};
use crate::{
    client::remote::body::Events,
    protocol::{Entry, MAX_FRAME_BYTES},
    transport::http::{Refusal, Reply, SseEvent},
};

pub async fn body(mut upstream: Upstream, status: StatusCode) -> Result<Reply, Refusal> {
    let mut body = Vec::new();
    while let Some(chunk) = upstream.next().await {
        body.extend(chunk.map_err(|_| bad_gateway("the reply broke off; see the server's log"))?);
        if body.len() > MAX_FRAME_BYTES {
            return Err(bad_gateway("the reply is too large to be held; tap it without --fault"));
        }
    }
    Ok(if body.is_empty() { Reply::Empty(status) } else { Reply::Json(status, body.into()) })
}

/// Each event with the very bytes that it came as.
pub fn events(upstream: Upstream, exchange: u64) -> impl Stream<Item = SseEvent> {
    let parser = Events::new(exchange);
    let splitter =
        Splitter { upstream, parser, unparsed: Bytes::new(), held: Vec::new(), is_broken: false };
    stream::unfold(splitter, async |mut splitter| Some((splitter.next().await?, splitter)))
}

struct Splitter {
    upstream: Upstream,
    parser: Events,
    unparsed: Bytes,
    /// What has been parsed of the event that is not whole yet.
    held: Vec<u8>,
    is_broken: bool,
}

impl Splitter {
    async fn next(&mut self) -> Option<SseEvent> {
        while !self.is_broken {
            while let Some(line) = self.next_line() {
                self.held.extend_from_slice(&line);
                let entry = self.parser.push(&line).pop();
                if entry.is_some() || has_no_frame_to_hold(&self.held) {
                    return Some(self.release(entry));
                }
            }
            match self.upstream.next().await {
                Some(Ok(chunk)) => self.unparsed = chunk,
                Some(Err(_)) => self.is_broken = true,
                None => break,
            }
        }
        if !self.held.is_empty() {
            return Some(self.release(None));
        }
        self.is_broken.then_some(SseEvent::Break)
    }

    /// With its line end, if that has come.
    fn next_line(&mut self) -> Option<Bytes> {
        let goes_on = |&byte: &u8, &next: &u8| byte != b'\n' && (byte != b'\r' || next == b'\n');
        let length = self.unparsed.chunk_by(goes_on).next()?.len();
        Some(self.unparsed.split_to(length))
    }

    fn release(&mut self, entry: Option<Entry>) -> SseEvent {
        let repeat = entry.as_ref().is_some_and(|entry| self.upstream.note(entry));
        SseEvent::Relayed {
            text: mem::take(&mut self.held).into(),
            entry: entry.map(Box::new),
            repeat,
        }
    }
}

/// It is a comment, the end of a CRLF that came in two parts, or far over the limit.
fn has_no_frame_to_hold(held: &[u8]) -> bool {
    matches!(held, [b'\n'] | [.., b'\n', b'\n'] | [.., b'\n', b'\r', b'\n'] | [.., b'\r', b'\r'])
        || held.len() > 2 * MAX_FRAME_BYTES
}
