//! One row of a timeline. It holds no payload, and its texts are short and safe to display.

use std::{ops::Range, sync::Arc};

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::label;
use crate::{
    conversation::{Outcome, RequestKey},
    lint::Finding,
    protocol::{Entry, Event, Side},
};

/// What began a row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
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
    #[default]
    Note,
}

/// Where to read one of a row's entries again.
#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    pub line: u64,
    pub span: Range<u64>,
    /// Which message of a batch, or which fact of a server's start, is meant.
    pub item: Option<usize>,
    /// The size of the message in bytes.
    pub size: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Row {
    pub kind: Kind,
    pub from: Side,
    pub line: u64,
    pub conn: Option<Arc<str>>,
    /// The name that the conversation's client gave, if it has given one.
    pub client: Option<Arc<str>>,
    /// Set if the row is a request, even a malformed one.
    pub request: Option<RequestKey>,
    /// The number of the request's row that this message names, or on whose stream it came.
    pub belongs_to: Option<usize>,
    /// The method, or what stands in its place.
    pub name: Box<str>,
    /// What it is about: a tool and its arguments, a URI, a line of text.
    pub subject: Box<str>,
    pub outcome: Option<Outcome>,
    /// A few words of the reply.
    pub answer: Box<str>,
    pub status: Option<u16>,
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
    /// The fault rule that made or changed one of its frames.
    pub injected: Option<Box<str>>,
    /// This row repeats one that was taken while its request was in flight, now with the outcome.
    pub resumed: bool,
    pub parts: Vec<Part>,
    pub findings: Vec<Finding>,
}

impl Row {
    pub(super) fn new(kind: Kind, from: Side, line: u64, name: &str) -> Self {
        Self { kind, from, line, name: label::new(name), ..Self::default() }
    }

    /// A row that begins with this part of an entry.
    pub(super) fn of(entry: &Entry, part: Part, kind: Kind, name: &str, subject: Box<str>) -> Self {
        let conn = entry.conn.as_deref().map(|conn| label::new(conn).into());
        let mut row = Self::new(kind, entry.from, part.line, name);
        (row.conn, row.subject, row.start) = (conn, subject, entry.time);
        row.attach(entry, part);
        row
    }

    pub(super) fn attach(&mut self, entry: &Entry, part: Part) {
        let status = entry.http.as_ref().and_then(|http| http.status);
        self.status = status.map(|status| status.as_u16()).or(self.status);
        self.injected = entry.injected.as_deref().map(label::new).or(self.injected.take());
        self.parts.reserve_exact(1);
        self.parts.push(part);
    }

    pub fn last_line(&self) -> u64 {
        self.parts.last().map_or(self.line, |part| part.line)
    }

    pub fn took(&self) -> Option<SignedDuration> {
        Some(self.end?.duration_since(self.start?))
    }

    pub fn failed(&self) -> bool {
        self.outcome.is_some_and(Outcome::is_failure)
    }

    /// The outcome in words, if the row has or awaits one.
    pub fn outcome_text(&self) -> Option<&'static str> {
        let Some(outcome) = self.outcome else { return self.request.map(|_| "waiting") };
        Some(match outcome {
            // The row's name says so already.
            Outcome::Error if self.kind == Kind::Malformed && self.request.is_none() => {
                return None;
            }
            Outcome::Ok | Outcome::Task => "ok",
            Outcome::InputRequired => "needs input",
            Outcome::ToolError | Outcome::Error | Outcome::Refused => "error",
            Outcome::Redirected => "redirected",
            Outcome::Cancelled => "cancelled",
            Outcome::TimedOut => "timed out",
            Outcome::Unanswered => "no reply",
            Outcome::Unknown => "unknown",
        })
    }

    /// The HTTP status, where that is worth reading.
    pub fn status_text(&self) -> Option<String> {
        let status = self.status.filter(|&status| status >= 300 || self.kind == Kind::Http)?;
        Some(format!("HTTP {status}"))
    }

    /// The answer, after any such status.
    pub fn answer_text(&self) -> String {
        self.status_text().map_or_else(String::new, |status| status + " ") + &self.answer
    }

    /// Whether it says no more than that a connection of stateless HTTP has closed.
    pub fn is_routine(&self) -> bool {
        let is_close = self.kind == Kind::Closed && *self.subject == *Event::CONNECTION_CLOSED;
        is_close && self.findings.is_empty()
    }

    pub fn is_subscription(&self) -> bool {
        &*self.name == "subscriptions/listen"
    }
}
