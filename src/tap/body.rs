//! A proxied response's body as a reply, with the very bytes that it came as.
//!
//! Bytes go on as they come. Where there are faults, each frame is held until it is whole. So is
//! the first event of HTTP+SSE, which names the endpoint. A compressed body is never held or changed;
//! only its record is decoded.

use std::{collections::VecDeque, hash::BuildHasher, io, mem, sync::Arc, time::Duration};

use async_stream::stream;
use bytes::Bytes;
use foldhash::quality::FixedState;
use futures_util::{Stream, StreamExt, TryStreamExt, stream::BoxStream};
use http::Method;
use parking_lot::Mutex;
use reqwest::{Response, Url};

use super::{
    decoder::Decoder,
    proxy::{Proxy, bad_gateway},
};
use crate::{
    client::remote::{
        body::{Events, Gathered, is_event_stream},
        path_of,
    },
    fault::Chunk,
    protocol::{Entry, Event, Http, MAX_FRAME_BYTES, Side, header::SESSION},
    transport::http::{Exchange, Refusal, Reply, Session, holding},
};

/// How many of a session's events are remembered, to know them when they come again.
const REMEMBERED_EVENTS: usize = 1024;
const UNREADABLE: &str = "a part of a compressed stream could not be decoded";

/// Hashes of the latest events that were passed on in a session.
pub type SeenEvents = Mutex<VecDeque<u64>>;

type Pieces = BoxStream<'static, io::Result<Bytes>>;

/// `permit` is kept for as long as the body lasts.
pub async fn reply(
    proxy: Arc<Proxy>,
    exchange: &mut Exchange,
    response: Response,
    session: Option<Arc<Session<SeenEvents>>>,
    permit: impl Send + 'static,
) -> Result<Reply, Refusal> {
    let (status, length) = (response.status(), response.content_length());
    let decoder = Decoder::of(response.headers());
    let is_stream = is_event_stream(response.headers());
    // The stream of a GET would never end by itself.
    let stop = if exchange.method == Method::GET { proxy.stopping.clone() } else { <_>::default() };
    let pieces = response.bytes_stream().or_else(async |error| {
        // Hyper drops what it has not written yet when a body fails.
        tokio::time::sleep(Duration::from_millis(1)).await;
        Err(io::Error::other(error))
    });
    let mut pieces =
        holding((permit, session.clone()), pieces.take_until(stop.cancelled_owned())).boxed();
    if is_stream {
        let events = events(proxy, exchange, session, pieces, decoder, length);
        return Ok(Reply::Relayed(status, events.boxed()));
    }
    if !proxy.has_faults || decoder.is_some() {
        return Ok(Reply::Pieces(status, plain(pieces, decoder, length).boxed()));
    }
    let mut body = Vec::new();
    while let Some(piece) = pieces.next().await {
        body.extend(piece.map_err(|_| bad_gateway("the reply broke off; see the server's log"))?);
        if body.len() > MAX_FRAME_BYTES {
            return Err(bad_gateway("the reply is too large to be held; tap it without --fault"));
        }
    }
    Ok(Reply::Plain(status, body.into()))
}

/// A plain body. Its entry comes with the last bytes, as nothing is read past a `Content-Length`.
fn plain(
    mut pieces: Pieces,
    mut decoder: Option<Decoder>,
    mut left: Option<u64>,
) -> impl Stream<Item = io::Result<Chunk>> {
    stream!({
        let mut body = Gathered::default();
        let last = loop {
            let piece = match pieces.next().await {
                Some(Ok(piece)) => piece,
                end => break end.unwrap_or(Ok(Bytes::new())),
            };
            body.push(&text_of(&piece, &mut decoder).unwrap_or_default());
            left = left.map(|left| left.saturating_sub(piece.len() as u64));
            if left == Some(0) {
                break Ok(piece);
            }
            yield Ok(Chunk::new(piece, None));
        };
        yield Ok(Chunk::new(Bytes::new(), Some(body.into_entry(Side::Server, Http::default()))));
        yield last.map(|piece| Chunk::new(piece, None));
    })
}

/// Splits a stream so that each event's entry comes with the last of its bytes.
fn events(
    proxy: Arc<Proxy>,
    exchange: &mut Exchange,
    session: Option<Arc<Session<SeenEvents>>>,
    mut pieces: Pieces,
    mut decoder: Option<Decoder>,
    length: Option<u64>,
) -> impl Stream<Item = io::Result<Chunk>> + use<> {
    let mut awaits_endpoint =
        exchange.method == Method::GET && !exchange.headers.contains_key(&SESSION);
    let is_resumed = exchange.headers.contains_key("last-event-id");
    stream!({
        let (mut parser, mut held, mut error) = (Events::default(), Vec::new(), None);
        // The address that an HTTP+SSE stream names is a session for as long as the stream lasts.
        let mut endpoint = scopeguard::guard(None::<String>, |path| {
            path.inspect(|path| proxy.sessions.remove(path, Side::Client, "the stream closed"));
        });
        while let Some(Ok(piece)) = pieces.next().await.map(|it| it.map_err(|it| error = Some(it)))
        {
            let Some(text) = text_of(&piece, &mut decoder) else {
                let gap = Entry::new(Side::Server, Event::Gap(UNREADABLE.into()));
                yield Ok(Chunk::new(piece, Some(gap)));
                continue;
            };
            for line in text.chunk_by(|a, b| *a != b'\n' && (*a != b'\r' || *b == b'\n')) {
                held.extend_from_slice(if decoder.is_some() { b"" } else { line });
                let mut entry = parser.push(line).pop();
                let mut is_repeat = false;
                if let Some((entry, session)) = entry.as_mut().zip(session.as_ref()) {
                    if mem::take(&mut awaits_endpoint) {
                        // A body of a declared length cannot be shortened.
                        let text = (length.is_none() && decoder.is_none()).then_some(&mut held);
                        let path = endpoint_path(&proxy.remote.url, entry, text);
                        *endpoint = path.filter(|it| proxy.sessions.insert(it, session).is_ok());
                    }
                    is_repeat = was_seen(&session.state, entry) && is_resumed;
                }
                if entry.is_some() || has_no_frame_to_hold(&held) {
                    yield Ok(Chunk { is_repeat, ..Chunk::new(mem::take(&mut held), entry) });
                }
            }
            if decoder.is_some() {
                yield Ok(Chunk::new(piece, None));
            } else if !proxy.has_faults && !awaits_endpoint {
                yield Ok(Chunk::new(mem::take(&mut held), None));
            }
        }
        yield Ok(Chunk::new(held, None));
        if let Some(error) = error {
            yield Err(error);
        }
    })
}

fn text_of(piece: &Bytes, decoder: &mut Option<Decoder>) -> Option<Bytes> {
    decoder.as_mut().map_or_else(|| Some(piece.clone()), |decoder| decoder.decode(piece))
}

/// The path of the endpoint that this event names on the same server. The origin is taken out of
/// the event and its `text`, as it would lead the client around the tap.
fn endpoint_path(base: &Url, event: &mut Entry, text: Option<&mut Vec<u8>>) -> Option<String> {
    let named = event.http.as_mut()?.path.as_mut()?;
    // Joined to the server's URL again, `//` would name another host.
    let is_local = |url: &Url| url.origin() == base.origin() && !url.path().starts_with("//");
    let path = path_of(&base.join(named).ok().filter(is_local)?);
    if let Some(text) = text.filter(|_| named.starts_with(&base.origin().ascii_serialization())) {
        let at = memchr::memmem::rfind(text, named.as_bytes())?;
        text.splice(at..at + named.len(), path.bytes());
        named.clone_from(&path);
    }
    Some(path)
}

/// Remembers an event that has an id, and tells whether it was passed on before.
fn was_seen(seen: &SeenEvents, event: &Entry) -> bool {
    let Some(id) = event.http.as_ref().and_then(|http| http.event_id.as_ref()) else {
        return false;
    };
    let (hash, mut seen) = (FixedState::default().hash_one((id, event.frame())), seen.lock());
    seen.truncate(REMEMBERED_EVENTS);
    seen.push_front(hash);
    seen.range(1..).any(|earlier| *earlier == hash)
}

/// Whether these bytes are a comment, the end of a CRLF that came in two parts, or far over the limit.
fn has_no_frame_to_hold(held: &[u8]) -> bool {
    matches!(held, [b'\n'] | [.., b'\n', b'\n'] | [.., b'\n', b'\r', b'\n'] | [.., b'\r', b'\r'])
        || held.len() > 2 * MAX_FRAME_BYTES
}
