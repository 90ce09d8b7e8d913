//! What faults mean for a reply over HTTP: its status, its form, and whether it ever ends.

use std::{
    future::pending,
    task::{Poll, ready},
};

use futures_util::{StreamExt, stream};
use http::{HeaderName, HeaderValue, Method, StatusCode, header};
use tokio::time::sleep_until;

use super::{
    Exchange, Reply,
    reply::{Chunks, JSON, encode_event},
};
use crate::{
    fault::{self, Chunk, Disconnected, Injector},
    protocol::{Entry, Event, Message, holds_message},
};

impl Exchange {
    /// The reply as the rules change it. A plain reply is held here until it is due.
    pub(super) async fn inject(
        &mut self,
        injector: Injector,
        reply: Reply,
    ) -> Result<Reply, Disconnected> {
        self.response_headers.remove(header::CONTENT_LENGTH);
        let (status, mut plan) = match (self.status_plan.take(), reply) {
            (Some(plan), _) => (plan.status.unwrap_or_default(), *plan),
            (None, Reply::Plain(status, frame)) => match injector.plan(&frame, None) {
                Some(plan) => (status, plan),
                None => return Ok(Reply::Plain(status, frame)),
            },
            (None, Reply::Events(events) | Reply::Relayed(StatusCode::OK, events)) => {
                return Ok(self.events(fault::inject(Some(injector), events, encode_event).boxed()));
            }
            (None, reply) => return Ok(reply),
        };
        self.response_headers.remove(header::CONTENT_TYPE);
        if let Some((name, value)) = plan.status.and_then(companion_header) {
            self.response_headers.insert(name, HeaderValue::from_static(value));
        }
        // Only a stream has room for several frames.
        if plan.frames.len() > 1 && status == StatusCode::OK {
            return Ok(self.events(plan.into_stream(encode_event).boxed()));
        }
        sleep_until(plan.due).await;
        plan.frames = vec![plan.frames.join(&b'\n').into()];
        match (plan.frames[0].is_empty(), plan.disconnects) {
            (true, true) => Err(Disconnected),
            (true, false) if plan.drops => {
                drop(plan);
                pending().await
            }
            (false, disconnects) if disconnects || plan.splits => {
                self.response_headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(JSON));
                Ok(Reply::Pieces(status, plan.into_stream(Chunk::bare).boxed()))
            }
            _ => {
                plan.mark_sent();
                self.injected = Some(plan.rules.clone());
                Ok(Reply::Plain(status, plan.frames.remove(0)))
            }
        }
    }

    /// A POST whose reply is dropped is left hanging, so its stream does not end.
    fn events(&self, events: Chunks) -> Reply {
        let (mut events, is_post, mut hangs) = (events.fuse(), self.method == Method::POST, false);
        let events = stream::poll_fn(move |context| {
            let next = ready!(events.poll_next_unpin(context));
            if let Some(Ok(Chunk {
                entry: Some(Entry { event: Event::Dropped(it), .. }), ..
            })) = &next
            {
                hangs |= holds_message(it.as_bytes(), |it| matches!(it, Message::Response { .. }));
            }
            if next.is_none() && is_post && hangs { Poll::Pending } else { Poll::Ready(next) }
        });
        Reply::Events(events.boxed())
    }
}

/// The header that a real server sends with this status, and by which a client recovers.
fn companion_header(status: StatusCode) -> Option<(HeaderName, &'static str)> {
    match status.as_u16() {
        401 => Some((header::WWW_AUTHENTICATE, r#"Bearer error="invalid_token""#)),
        429 | 503 => Some((header::RETRY_AFTER, "1")),
        _ => None,
    }
}
