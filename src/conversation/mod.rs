//! The one tracker: entries in; requests, their replies, progress, cancellations and strays out.
//! Knows nothing of I/O, rules or drawing.
//!
//! The tracker holds no payload and is bounded in size. Every request that it announces ends exactly
//! once, in a [`Role::Reply`] or an [`Ending`], and so does every conversation. Whoever keeps data
//! for each of them, and drops it at that end, is bounded too.

mod outcome;
mod peers;
mod recent;
mod requests;
mod route;
mod state;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use foldhash::HashMap;

pub use self::{
    outcome::Outcome,
    peers::{Handshake, Peers},
    recent::Recent,
    requests::{Cancelled, RequestKey, Reuse, Stray},
    route::{Carrier, Route, session_key},
    state::{Conversation, State},
};
use crate::protocol::{Entry, Envelope, Event, Malformed, Payload};

/// Past this many open conversations, the quieter half is forgotten.
const MAX_CONVERSATIONS: usize = 4096;
/// Past this many requests in flight, the oldest are forgotten.
const MAX_IN_FLIGHT: u64 = 1 << 16;

/// The name of a conversation. Hand-written entries have none.
pub type Conn = Option<Arc<str>>;

/// What one entry means.
pub struct Observation<'a> {
    /// The position that was given with the entry.
    pub line: u64,
    pub entry: &'a Entry,
    /// The entry's frame, parsed.
    pub payload: Option<Result<Payload<'a>, Malformed>>,
    /// How its conversation stood when it came.
    pub state: State,
    pub route: Route,
    /// One for each envelope. A frame that nests too deeply has one if it is a request.
    pub roles: Vec<Role>,
    /// How many messages the frame seems to hold that cannot be read.
    pub unreadable: usize,
    pub ended: Ended,
}

impl<'a> Observation<'a> {
    pub fn messages(&self) -> impl Iterator<Item = (&Envelope<'a>, Role)> {
        let envelopes =
            self.payload.as_ref().and_then(|it| it.as_ref().ok()).map(Payload::envelopes);
        envelopes.unwrap_or_default().zip(self.roles.iter().copied())
    }
}

/// The part that a message plays, going by what its sender meant: it may be invalid.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    Request {
        key: RequestKey,
        /// How its id was used before.
        reuse: Option<Reuse>,
        /// The request in flight that has its progress token too.
        token_reuse: Option<Reuse>,
    },
    /// Ends its request. Requests that share an id are answered in turn.
    Reply {
        request: RequestKey,
        outcome: Outcome,
    },
    /// A response that no request was waiting for.
    Stray(Stray),
    /// Holds the request in flight that gave its token.
    Progress(Option<RequestKey>),
    Cancellation(Cancelled),
    /// Holds the request in flight that its subscription id names.
    Notification(Option<RequestKey>),
    /// JSON that is not meant as a message.
    #[default]
    Other,
}

/// What has ended without a reply.
#[derive(Debug, Default)]
pub struct Ended {
    /// Oldest first.
    pub requests: Vec<Ending>,
    /// Each with its last state. Their requests are among the above.
    pub conversations: Vec<(Conn, State)>,
}

/// The end of a request that no message answered.
#[derive(Debug)]
pub struct Ending {
    pub conn: Conn,
    pub request: RequestKey,
    pub outcome: Outcome,
}

/// Follows any number of interleaved conversations.
#[derive(Default)]
pub struct Tracker {
    conversations: HashMap<Conn, Box<Conversation>>,
    /// A conversation that looks new may have begun in entries that are missing or forgotten.
    may_miss_starts: bool,
    next_request: RequestKey,
    /// The request at which those in flight were last counted.
    counted_at: RequestKey,
}

impl Tracker {
    /// Takes the next entry. Positions should grow from one entry to the next.
    pub fn observe<'a>(&mut self, line: u64, entry: &'a Entry) -> Observation<'a> {
        let mut ended = Ended::default();
        if let Event::Gap(_) = entry.event {
            self.conversations.values_mut().for_each(|open| open.miss_entries());
            self.may_miss_starts = true;
        }
        self.forget_old_requests(&mut ended);
        let conversation = match self.conversations.get_mut(&entry.conn) {
            Some(conversation) => conversation,
            None => {
                self.forget_quiet_conversations(&mut ended);
                let new = Box::new(Conversation::new(entry.conn.clone(), self.may_miss_starts));
                self.conversations.entry(entry.conn.clone()).or_insert(new)
            }
        };
        let mut observation = conversation.observe(line, entry, &mut self.next_request, ended);
        if let Event::Closed(_) = entry.event
            && let Some(closed) = self.conversations.remove(&entry.conn)
        {
            closed.close(&mut observation.ended);
        }
        observation
    }

    /// A conversation that is still open, as it stands after the latest entry.
    pub fn conversation(&self, conn: &Conn) -> Option<&Conversation> {
        self.conversations.get(conn).map(Box::as_ref)
    }

    /// Ends the recording, and with it every conversation. Another may follow.
    pub fn finish(&mut self) -> Ended {
        let mut ended = Ended::default();
        self.conversations.drain().for_each(|(_, open)| open.close(&mut ended));
        ended.requests.sort_by_key(|ending| ending.request);
        ended
    }

    fn forget_quiet_conversations(&mut self, ended: &mut Ended) {
        if self.conversations.len() < MAX_CONVERSATIONS {
            return;
        }
        let mut lines: Vec<_> = self.conversations.values().map(|open| open.last_line).collect();
        let (_, &mut median, _) = lines.select_nth_unstable(MAX_CONVERSATIONS / 2);
        for (_, mut quiet) in self.conversations.extract_if(|_, open| open.last_line <= median) {
            quiet.miss_entries();
            quiet.close(ended);
        }
        ended.requests.sort_by_key(|ending| ending.request);
        self.may_miss_starts = true;
    }

    fn forget_old_requests(&mut self, ended: &mut Ended) {
        // Counting visits every conversation, so it is done seldom.
        if self.next_request.0 - self.counted_at.0 < MAX_IN_FLIGHT / 4 {
            return;
        }
        self.counted_at = self.next_request;
        let in_flight: usize = self.conversations.values().map(|open| open.in_flight()).sum();
        if in_flight as u64 > MAX_IN_FLIGHT {
            let kept = RequestKey(self.next_request.0 - MAX_IN_FLIGHT);
            self.conversations.values_mut().for_each(|open| open.forget_before(kept, ended));
            ended.requests.sort_by_key(|ending| ending.request);
        }
    }
}
