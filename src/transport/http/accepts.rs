//! Whether a reply is plain JSON or a stream, by what the client accepts and the call sends.

use http::{HeaderMap, StatusCode, header::ACCEPT};

use super::reply::{EVENT_STREAM, JSON};
use crate::{
    protocol::{Message, header::media_types, holds_message},
    server::{FrameKind, FrameReceiver, Outgoing},
};

/// A client must accept both forms of reply. One that accepts only one gets it where possible.
#[derive(Clone, Copy, PartialEq)]
pub enum Accepts {
    Both,
    OnlyJson,
    OnlyStreams,
}

impl Accepts {
    pub fn of(headers: &HeaderMap) -> Self {
        let (mut json, mut streams) = (false, false);
        for listed in media_types(headers, ACCEPT) {
            json |= listed.eq_ignore_ascii_case(JSON) || listed == "*/*";
            streams |= listed.eq_ignore_ascii_case(EVENT_STREAM) || listed == "*/*";
        }
        match (json, streams) {
            (true, false) => Self::OnlyJson,
            (false, true) => Self::OnlyStreams,
            _ => Self::Both,
        }
    }

    /// The first frame of a call that the client is to be sent, or a pause that it can follow.
    pub async fn first_of(self, frames: &mut FrameReceiver, polls: bool) -> Option<Outgoing> {
        loop {
            let outgoing = frames.queue.recv().await?;
            match outgoing.kind {
                FrameKind::Pause if !polls || self == Self::OnlyJson => {}
                FrameKind::Interim if self == Self::OnlyJson && can_be_skipped(&outgoing.frame) => {
                }
                _ => return Some(outgoing),
            }
        }
    }

    pub fn is_plain(self, first: &Outgoing, status: StatusCode) -> bool {
        matches!(first.kind, FrameKind::Result | FrameKind::Error(_))
            && (self != Self::OnlyStreams || status != StatusCode::OK)
    }
}

/// Whether the call can end without the client seeing this: not a question or a subscription.
fn can_be_skipped(frame: &[u8]) -> bool {
    holds_message(frame, |message| {
        matches!(message, Message::Notification { method, .. }
            if method != "notifications/subscriptions/acknowledged")
    })
}
