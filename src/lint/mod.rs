//! Says what is wrong with a conversation, as it happens. Knows nothing of I/O or the server.
//!
//! `conversation` takes each entry through the checks in `rules`, where a rule's description, its
//! examples, its check and the state that it needs stand together in one file.

mod catalogue;
mod conversation;
mod cost;
mod recent;
mod report;
mod route;
mod rules;
mod schema;
mod stored;
#[cfg(test)]
mod tests;
mod tree;

use std::sync::Arc;

use foldhash::HashMap;
use serde::Serialize;

pub use self::{catalogue::Rule, report::fold};
use self::{
    conversation::{Conversation, Shared},
    report::Report,
};
use crate::protocol::{Entry, Event, Malformed, Payload, Side};

/// Past this many open conversations, the quieter half is forgotten.
const MAX_CONVERSATIONS: usize = 4096;

/// How bad a finding is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Breaks a SHOULD, or is legal but known to break real clients.
    Warning,
    /// Breaks a MUST.
    Error,
}

/// One fault.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub rule: &'static str,
    pub severity: Severity,
    /// Whose fault it is.
    pub from: Side,
    /// The position that was given with the entry at fault, which may be an earlier one.
    pub line: u64,
    /// A JSON pointer into that entry's frame.
    pub pointer: String,
    /// The cause, in one sentence.
    pub message: String,
    /// The way out, in one sentence.
    pub remedy: &'static str,
    /// A link to the specification.
    pub spec: String,
    /// How many occurrences were folded into this one, itself included.
    pub count: u64,
}

/// Judges any number of interleaved conversations, and reports a fault once in each.
#[derive(Default)]
pub struct Linter {
    conversations: HashMap<Option<Arc<str>>, Box<Conversation>>,
    shared: Shared,
    /// A conversation that looks new may be one that was forgotten.
    has_forgotten: bool,
    repeats: bool,
}

impl Linter {
    /// A linter that reports a fault each time, for a caller that counts them with [`fold`].
    pub fn with_repeats() -> Self {
        Self { repeats: true, ..Self::default() }
    }

    /// Judges the next entry. `payload` is its frame parsed, if it has one.
    pub fn observe(
        &mut self,
        line: u64,
        entry: &Entry,
        payload: Option<&Result<Payload<'_>, Malformed>>,
    ) -> Vec<Finding> {
        match entry.event {
            Event::Stderr(_) | Event::Dropped(_) => return Vec::new(),
            Event::Gap(_) => {
                self.conversations.values_mut().for_each(|open| open.miss_both());
                self.has_forgotten = true;
                return Vec::new();
            }
            Event::Closed(_) => {
                let closed = self.conversations.remove(&entry.conn);
                return closed.map(|conversation| conversation.finish()).unwrap_or_default();
            }
            Event::Frame(_) | Event::Head => {}
        }
        let conversation = match self.conversations.get_mut(&entry.conn) {
            Some(conversation) => conversation,
            None => {
                self.make_room();
                let new = Box::new(Conversation::new(self.has_forgotten));
                self.conversations.entry(entry.conn.clone()).or_insert(new)
            }
        };
        let mut report = Report::new(line, entry.from);
        conversation.observe(entry, payload, &mut self.shared, &mut report);
        if !self.repeats {
            report.findings.retain(|finding| conversation.is_news(finding));
        }
        report.findings
    }

    /// What only the end of the recording shows.
    pub fn finish(&mut self) -> Vec<Finding> {
        let open = self.conversations.drain();
        let mut findings: Vec<_> =
            open.flat_map(|(_, conversation)| conversation.finish()).collect();
        findings.sort_by_key(|finding| finding.line);
        findings
    }

    fn make_room(&mut self) {
        if self.conversations.len() < MAX_CONVERSATIONS {
            return;
        }
        let mut lines: Vec<_> = self.conversations.values().map(|open| open.last_line).collect();
        let (_, &mut median, _) = lines.select_nth_unstable(MAX_CONVERSATIONS / 2);
        self.conversations.retain(|_, open| open.last_line > median);
        self.has_forgotten = true;
    }
}
