//! A proxied response with each frame held until it is whole, so that a fault can act on it.

use std::mem;

use futures_util::{Stream, StreamExt, stream};
use http::StatusCode;

use super::proxy::Source;
use crate::{
    protocol::MAX_FRAME_BYTES,
    transport::{
        client::remote::body::Events,
        http::{Refusal, Reply, SseEvent},
    },
};

pub async fn body(mut source: Source, status: StatusCode) -> Result<Reply, Refusal> {
    let failed = |cause| Refusal::new(StatusCode::BAD_GATEWAY, format!("tap: the reply {cause}"));
    let mut body = Vec::new();
    while let Some(chunk) = source.next().await {
        body.extend(chunk.map_err(|_| failed("broke off; see the server's log"))?);
        if body.len() > MAX_FRAME_BYTES {
            return Err(failed("is too large to be held; tap it without --fault"));
        }
    }
    Ok(if body.is_empty() { Reply::Empty(status) } else { Reply::Json(status, body.into()) })
}

/// Each event with the very bytes that it came as.
pub fn events(source: Source, exchange: u64) -> impl Stream<Item = SseEvent> {
    let start = (source, Events::new(exchange), Vec::new());
    let batches = stream::unfold(start, async |(mut source, mut parser, mut held)| {
        let Some(Ok(chunk)) = source.next().await else {
            let rest = (!held.is_empty()).then(|| SseEvent::Relayed(held.into(), None))?;
            return Some((stream::iter(vec![rest]), (source, parser, Vec::new())));
        };
        let mut events = Vec::new();
        for line in chunk.chunk_by(|&a, &b| a != b'\n' && (a != b'\r' || b == b'\n')) {
            held.extend_from_slice(line);
            let entry = parser.push(line).pop().inspect(|event| source.note_endpoint(event));
            if entry.is_some() || has_no_frame_to_hold(&held) {
                events.push(SseEvent::Relayed(mem::take(&mut held).into(), entry.map(Box::new)));
            }
        }
        Some((stream::iter(events), (source, parser, held)))
    });
    batches.flatten()
}

/// It is a comment, the end of a CRLF that came in two parts, or far over the limit.
fn has_no_frame_to_hold(held: &[u8]) -> bool {
    matches!(held, [b'\n'] | [.., b'\n', b'\n'] | [.., b'\n', b'\r', b'\n'] | [.., b'\r', b'\r'])
        || held.len() > 2 * MAX_FRAME_BYTES
}
