//! A proxied response's body as a reply, with the very bytes that it came as.
//!
//! Bytes go on as they come. Where there are faults, each frame is held until it is whole. So is
//! the first event of HTTP+SSE, which names the endpoint.

use std::{io, mem};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::StatusCode;

use super::{proxy::bad_gateway, upstream::Upstream};
use crate::{
    client::remote::body::{Events, Gathered, is_event_stream},
    fault::Chunk,
    protocol::{Entry, Http, MAX_FRAME_BYTES, Side},
    transport::http::{Refusal, Reply},
};

pub async fn reply(mut upstream: Upstream, holds_frames: bool) -> Result<Reply, Refusal> {
    let status = upstream.response.status();
    if is_event_stream(upstream.response.headers()) {
        let (parser, unparsed, held) = (Events::default(), Bytes::new(), Vec::new());
        let splitter =
            EventSplitter { upstream, parser, unparsed, held, holds_frames, error: None };
        let events = stream::unfold(splitter, async |mut it| Some((it.next().await?, it)));
        return Ok(Reply::Relayed(status, events.boxed()));
    }
    if !holds_frames {
        return Ok(in_pieces(upstream, status));
    }
    let mut body = Vec::new();
    while let Some(chunk) = upstream.next().await {
        body.extend(chunk.map_err(|_| bad_gateway("the reply broke off; see the server's log"))?);
        if body.len() > MAX_FRAME_BYTES {
            return Err(bad_gateway("the reply is too large to be held; tap it without --fault"));
        }
    }
    Ok(Reply::Plain(status, body.into()))
}

/// A plain body. Its entry comes with the last bytes, as nothing is read past a `Content-Length`.
fn in_pieces(upstream: Upstream, status: StatusCode) -> Reply {
    let pieces = stream::unfold(Some((upstream, Gathered::default())), async |state| {
        let (mut upstream, mut body) = state?;
        let (bytes, error) = match upstream.next().await {
            Some(Ok(bytes)) => (Some(bytes), None),
            end => (None, end.and_then(Result::err)),
        };
        bytes.as_ref().inspect(|bytes| body.push(bytes));
        let (entry, state) = if bytes.is_none() || upstream.response.content_length() == Some(0) {
            (Some(body.into_entry(Side::Server, Http::default())), None)
        } else {
            (None, Some((upstream, body)))
        };
        let chunk = Ok(Chunk::new(bytes.unwrap_or_default(), entry));
        Some((stream::iter([chunk].into_iter().chain(error.map(Err))), state))
    });
    Reply::Pieces(status, pieces.flatten().boxed())
}

/// Splits a stream so that each event's entry comes with the last of its bytes.
struct EventSplitter {
    upstream: Upstream,
    parser: Events,
    unparsed: Bytes,
    /// What has been parsed and not passed on.
    held: Vec<u8>,
    holds_frames: bool,
    error: Option<io::Error>,
}

impl EventSplitter {
    async fn next(&mut self) -> Option<io::Result<Chunk>> {
        while self.error.is_none() {
            while let Some(line) = self.next_line() {
                self.held.extend_from_slice(&line);
                let entry = self.parser.push(&line).pop();
                let holds = self.holds_frames || self.upstream.awaits_endpoint;
                let is_due = !holds && self.unparsed.is_empty();
                if entry.is_some() || is_due || has_no_frame_to_hold(&self.held) {
                    return Some(Ok(self.release(entry)));
                }
            }
            match self.upstream.next().await {
                Some(Ok(chunk)) => self.unparsed = chunk,
                Some(Err(error)) => self.error = Some(error),
                None => break,
            }
        }
        if self.held.is_empty() { self.error.take().map(Err) } else { Some(Ok(self.release(None))) }
    }

    /// With its line end, if that has come.
    fn next_line(&mut self) -> Option<Bytes> {
        let length = match memchr::memchr2(b'\n', b'\r', &self.unparsed) {
            Some(at) => at + if self.unparsed[at..].starts_with(b"\r\n") { 2 } else { 1 },
            None => self.unparsed.len(),
        };
        (length > 0).then(|| self.unparsed.split_to(length))
    }

    fn release(&mut self, mut entry: Option<Entry>) -> Chunk {
        entry.as_mut().and_then(|event| self.upstream.follow_endpoint(event, &mut self.held));
        let is_repeat = entry.as_ref().is_some_and(|entry| self.upstream.is_repeat(entry));
        Chunk { is_repeat, ..Chunk::new(mem::take(&mut self.held), entry) }
    }
}

/// Whether these bytes are a comment, the end of a CRLF that came in two parts, or far over the limit.
fn has_no_frame_to_hold(held: &[u8]) -> bool {
    matches!(held, [b'\n'] | [.., b'\n', b'\n'] | [.., b'\n', b'\r', b'\n'] | [.., b'\r', b'\r'])
        || held.len() > 2 * MAX_FRAME_BYTES
}
