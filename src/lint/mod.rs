//! Says what is wrong with a conversation, as it happens. Knows nothing of I/O or the server.

use serde::Serialize;

use crate::protocol::{Entry, Malformed, Payload, Side};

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
    /// The position that was given with the entry at fault.
    pub line: u64,
    /// A JSON pointer into that entry's frame.
    pub pointer: String,
    /// The cause, in one sentence.
    pub message: String,
    /// The way out, in one sentence.
    pub remedy: &'static str,
    /// A link to the specification.
    pub spec: String,
}

/// Judges any number of interleaved conversations.
#[derive(Default)]
pub struct Linter {}

impl Linter {
    /// Judges the next entry. `payload` is its frame parsed, if it has one.
    pub fn observe(
        &mut self,
        _line: u64,
        _entry: &Entry,
        _payload: Option<&Result<Payload<'_>, Malformed>>,
    ) -> Vec<Finding> {
        Vec::new()
    }

    /// What only the end of the recording shows.
    pub fn finish(&mut self) -> Vec<Finding> {
        Vec::new()
    }
}
