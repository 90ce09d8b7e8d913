//! One line of a timeline. It holds no payload, and its texts are short and safe to display.

use std::{ops::Range, sync::Arc};

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::{
    lint::Finding,
    protocol::{Id, Side},
};

/// What began a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Request,
    Notification,
    /// A reply to no request that was waiting.
    Reply,
    /// A frame that is not a JSON-RPC message.
    Malformed,
    /// A frame of which only the start was recorded.
    Cut,
    /// An HTTP request or response that carries no message.
    Http,
    Stderr,
    Closed,
    /// A line of the file that is not an entry, a dropped frame, or a finding whose row is gone.
    Note,
}

/// How a row ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Waiting,
    Ok,
    /// The server asked for input, and the client is to try again.
    Input,
    /// A JSON-RPC error, a tool's `isError`, an HTTP refusal or an unreadable frame.
    Error,
    Cancelled,
    Unanswered,
}

/// Where to read one of a row's entries again.
#[derive(Clone, Debug)]
pub struct Part {
    pub line: u64,
    pub span: Range<u64>,
    /// Which message of a batch is meant.
    pub item: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct Row {
    pub kind: Kind,
    pub from: Side,
    pub line: u64,
    pub conn: Option<Arc<str>>,
    pub id: Option<Id>,
    /// The method, or what stands in its place.
    pub name: Box<str>,
    /// What it is about: a tool and its arguments, a URI, a line of text.
    pub subject: Box<str>,
    pub outcome: Option<Outcome>,
    /// The gist of the reply.
    pub answer: Box<str>,
    pub status: Option<u16>,
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
    /// The bytes of all its messages.
    pub size: u64,
    /// The fault rule that made or changed one of its frames.
    pub injected: Option<Box<str>>,
    /// The row was taken while it waited, and is back with its outcome.
    pub resumed: bool,
    pub parts: Vec<Part>,
    pub findings: Vec<Finding>,
}

impl Row {
    pub fn new(kind: Kind, from: Side, line: u64, name: &str) -> Self {
        Self {
            kind,
            from,
            line,
            conn: None,
            id: None,
            name: super::gist::label(name),
            subject: Box::default(),
            outcome: None,
            answer: Box::default(),
            status: None,
            start: None,
            end: None,
            size: 0,
            injected: None,
            resumed: false,
            parts: Vec::new(),
            findings: Vec::new(),
        }
    }

    pub fn took(&self) -> Option<SignedDuration> {
        Some(self.end?.duration_since(self.start?))
    }

    pub fn failed(&self) -> bool {
        self.kind == Kind::Malformed
            || matches!(self.outcome, Some(Outcome::Error | Outcome::Unanswered))
    }

    /// Whether a reply may still come: one can cross with a cancellation.
    pub fn is_open(&self) -> bool {
        matches!(self.outcome, Some(Outcome::Waiting | Outcome::Cancelled))
    }

    /// Whether the request is a subscription, which is meant to stay open.
    pub fn is_stream(&self) -> bool {
        &*self.name == "subscriptions/listen"
    }
}
