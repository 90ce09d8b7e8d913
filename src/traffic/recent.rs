//! The latest entries of one conversation, kept for its client to see.

use std::collections::VecDeque;

use serde_json::Value;

use super::{
    format::{self, Remarks},
    redact,
};
use crate::protocol::{Entry, Event, json::Members};

/// How many bytes of lines are kept.
const KEPT_BYTES: usize = 64 << 10;
/// Of a frame over this size, only an excerpt is kept.
const MAX_FRAME_BYTES: usize = KEPT_BYTES / 8;
const EXCERPT_BYTES: usize = 1 << 10;

/// The end of a conversation's part of the capture.
#[derive(Default)]
pub struct RecentEntries(VecDeque<u8>);

impl RecentEntries {
    /// Adds the line that an entry was encoded as. That of a large frame is not needed.
    pub fn push(&mut self, line: &[u8], entry: &Entry, remarks: Remarks<'_>) {
        let mut short_line = Vec::new();
        if let Some(frame) = entry.frame().filter(|frame| frame.len() > MAX_FRAME_BYTES) {
            let (event, cut) =
                (Event::Frame(frame.slice(..EXCERPT_BYTES)), Some(frame.len() as u64));
            let excerpt = Entry { event, cut: entry.cut.or(cut), ..entry.clone() };
            format::encode(&excerpt, Remarks { is_json: false, ..remarks }, &mut short_line);
        }
        let line = if short_line.is_empty() { line } else { &short_line };
        let excess = (self.0.len() + line.len()).saturating_sub(KEPT_BYTES);
        self.0.drain(..excess.min(self.0.len()));
        // Growing by doubling would end at up to twice the limit.
        self.0.reserve_exact(KEPT_BYTES.saturating_sub(self.0.len()));
        self.0.extend(line);
    }

    /// Oldest first. The oldest line has usually lost its start, and so is not an entry.
    pub fn entries(&mut self) -> Vec<Value> {
        let text = redact::without_numbers(self.0.make_contiguous());
        let lines = text.split(|&byte| byte == b'\n');
        lines.filter(|line| line.starts_with(format::ENTRY_START)).filter_map(decode).collect()
    }
}

/// A message that no `Value` can hold, as with half a surrogate pair, is given as `raw`.
fn decode(line: &[u8]) -> Option<Value> {
    let members = Members::parse(str::from_utf8(line).ok()?).ok()?;
    let decoded = members.iter().map(|(key, value)| match value.decode() {
        Ok(value) => (key, value),
        Err(_) => ("raw", Value::from(value.get())),
    });
    Some(decoded.collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Side;

    #[test]
    fn a_message_that_is_beyond_a_value_is_still_shown() {
        let frame = r#"{"text":"\ud83d"}"#;
        let entry = Entry::new(Side::Client, Event::Frame(frame.into()));
        let remarks = Remarks { is_json: true, ..Remarks::default() };
        let (mut line, mut recent) = (Vec::new(), RecentEntries::default());
        format::encode(&entry, remarks, &mut line);
        recent.push(&line, &entry, remarks);
        assert_eq!(recent.entries(), [serde_json::json!({ "from": "client", "raw": frame })]);
    }
}
