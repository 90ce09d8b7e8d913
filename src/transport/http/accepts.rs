//! Whether a reply is plain JSON or a stream, by what the client accepts and the call sends.

use futures_util::{Stream, StreamExt};
use http::{HeaderMap, StatusCode, header::ACCEPT};

use super::reply::{EVENT_STREAM, JSON};
use crate::{
    protocol::{Message, header::media_types, holds_message},
    server::{FrameKind, Outgoing},
};

/// A client must accept both forms of reply. One that accepts only one gets it where possible.
#[derive(Clone, Copy)]
pub struct Accepts {
    only_json: bool,
    only_streams: bool,
}

impl Accepts {
    pub fn of(headers: &HeaderMap) -> Self {
        let (mut json, mut streams) = (false, false);
        for listed in media_types(headers, ACCEPT) {
            json |= listed.eq_ignore_ascii_case(JSON.as_bytes()) || listed == b"*/*";
            streams |= listed.eq_ignore_ascii_case(EVENT_STREAM.as_bytes()) || listed == b"*/*";
        }
        Self { only_json: json && !streams, only_streams: streams && !json }
    }

    /// The first frame of a call that the client is to be sent, or a pause that it can follow.
    pub async fn first_of(
        self,
        mut frames: impl Stream<Item = Outgoing> + Unpin,
        polls: bool,
    ) -> Option<Outgoing> {
        loop {
            let outgoing = frames.next().await?;
            match outgoing.kind {
                FrameKind::Pause if !polls || self.only_json => {}
                FrameKind::Interim if self.only_json && can_be_skipped(&outgoing.frame) => {}
                _ => return Some(outgoing),
            }
        }
    }

    pub fn is_plain(self, first: &Outgoing, status: StatusCode) -> bool {
        matches!(first.kind, FrameKind::Result | FrameKind::Error(_))
            && (!self.only_streams || status != StatusCode::OK)
    }
}

/// Whether the call can end without the client seeing this: not a question or a subscription.
fn can_be_skipped(frame: &[u8]) -> bool {
    holds_message(frame, |message| {
        matches!(message, Message::Notification { method, .. }
            if method != "notifications/subscriptions/acknowledged")
    })
}
