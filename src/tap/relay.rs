//! A proxied response on its way to the client, unbuffered, and recorded as it passes.

use axum::body::Body;
use futures_util::stream;

use super::upstream::Upstream;
use crate::{
    client::remote::body::{Events, Gathered, is_event_stream},
    protocol::{Http, Side},
    transport::http::Exchange,
};

struct Relay {
    exchange: Exchange,
    upstream: Upstream,
    /// How many bytes are still to come, if the server said.
    left: Option<u64>,
    reading: Reading,
}

enum Reading {
    Plain(Gathered, Http),
    Events(Events),
    Done,
}

/// `head` is the response's status and headers, as they are to be recorded.
pub fn body(exchange: Exchange, upstream: Upstream, head: Http) -> Body {
    let reading = if is_event_stream(&head.headers) {
        exchange.record(Side::Server, None, head);
        Reading::Events(Events::new(exchange.number))
    } else {
        Reading::Plain(Gathered::default(), head)
    };
    let mut relay = Relay { exchange, left: upstream.response.content_length(), upstream, reading };
    // An empty body is whole already.
    relay.note(&[]);
    Body::from_stream(stream::unfold(relay, async |mut relay| {
        let chunk = relay.upstream.next().await?.inspect(|chunk| relay.note(chunk));
        Some((chunk, relay))
    }))
}

impl Relay {
    fn note(&mut self, chunk: &[u8]) {
        match &mut self.reading {
            Reading::Plain(body, _) => body.push(chunk),
            Reading::Events(events) => {
                for event in events.push(chunk) {
                    let repeat = self.upstream.note(&event);
                    self.exchange.record_event(event, repeat);
                }
            }
            Reading::Done => {}
        }
        self.left = self.left.map(|left| left.saturating_sub(chunk.len() as u64));
        if self.left == Some(0) {
            self.finish();
        }
    }

    fn finish(&mut self) {
        if let Reading::Plain(body, head) = std::mem::replace(&mut self.reading, Reading::Done) {
            let head = Http { exchange: self.exchange.number, ..head };
            self.exchange.record_entry(body.into_entry(Side::Server, head));
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.finish();
    }
}
