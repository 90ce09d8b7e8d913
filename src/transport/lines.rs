//! Stdio framing: one frame a line, with a limit on how much of a line is held.

use std::{io, sync::LazyLock};

use bytes::{Bytes, BytesMut};
use regex::bytes::Regex;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::protocol::{Entry, Event, Id, Side};

const READ_BYTES: usize = 64 << 10;
/// How much is kept of each end of a frame that is over the limit.
pub(super) const EXCERPT_BYTES: usize = 1 << 10;

/// A line without its line feed.
#[derive(Debug, PartialEq)]
pub enum RawLine {
    Whole(Bytes),
    Oversized(Oversized),
}

/// What is kept of a frame that is over the limit.
#[derive(Debug, Default, PartialEq)]
pub struct Oversized {
    pub head: Bytes,
    tail: Vec<u8>,
    pub size: u64,
}

impl RawLine {
    pub fn to_entry(&self, from: Side) -> Entry {
        match self {
            Self::Whole(frame) => Entry::new(from, Event::Frame(frame.clone())),
            Self::Oversized(Oversized { head, size, .. }) => {
                Entry { cut: Some(*size), ..Entry::new(from, Event::Frame(head.clone())) }
            }
        }
    }
}

impl Oversized {
    /// Adds the frame's next bytes.
    pub fn with(mut self, more: &[u8]) -> Self {
        if self.size == 0 {
            self.head = Bytes::copy_from_slice(&more[..more.len().min(EXCERPT_BYTES)]);
        }
        self.size += more.len() as u64;
        self.tail.extend(&more[more.len().saturating_sub(EXCERPT_BYTES)..]);
        self.tail.drain(..self.tail.len().saturating_sub(EXCERPT_BYTES));
        self
    }

    /// The request's id, if it stands before or after everything nested, where clients put it.
    pub fn request_id(&self) -> Option<Id> {
        static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
            let id = r#""id"\s*:\s*("(?:[^"\\]|\\.)*"|[-+.\deE]+)"#;
            [
                format!(r"(?-u)^[^{{\[]*\{{(?:[^{{\[]*,)?\s*{id}\s*,"),
                format!(r"(?-u),\s*{id}\s*(?:,[^}}\]]*)?\}}\s*$"),
            ]
            .map(|pattern| Regex::new(&pattern).expect("a fixed pattern"))
        });
        let found =
            PATTERNS[0].captures(&self.head).or_else(|| PATTERNS[1].captures(&self.tail))?;
        Id::new(serde_json::from_slice(found.get(1)?.as_bytes()).ok()?)
    }
}

/// Splits bytes into lines as they come.
pub struct Lines {
    buffer: BytesMut,
    /// How much of the buffer is known to hold no line feed.
    searched: usize,
    limit: usize,
    skipping: Option<Oversized>,
}

impl Lines {
    pub fn new(limit: usize) -> Self {
        Self { buffer: BytesMut::new(), searched: 0, limit, skipping: None }
    }

    /// Reads once and gives the new bytes, which are none at the end of input. Cancel safe.
    pub async fn fill(&mut self, source: &mut (impl AsyncRead + Unpin)) -> io::Result<&[u8]> {
        if self.buffer.capacity() - self.buffer.len() < READ_BYTES / 4 {
            self.buffer.reserve(READ_BYTES.max(self.buffer.len()));
        }
        let read = source.read_buf(&mut self.buffer).await?;
        Ok(&self.buffer[self.buffer.len() - read..])
    }

    /// The next complete line of what has been read.
    pub fn pop(&mut self) -> Option<RawLine> {
        if let Some(at) = memchr::memchr(b'\n', &self.buffer[self.searched..]) {
            let mut line = self.buffer.split_to(self.searched + at + 1);
            line.truncate(line.len() - 1);
            return Some(self.finish(line));
        }
        if self.skipping.is_some() || self.buffer.len() > self.limit {
            let start = std::mem::take(&mut self.buffer);
            self.skipping = Some(self.skipping.take().unwrap_or_default().with(&start));
        }
        self.searched = self.buffer.len();
        None
    }

    /// At the end of input: the last line, if it has no line feed.
    pub fn rest(&mut self) -> Option<RawLine> {
        let rest = self.buffer.split();
        (self.skipping.is_some() || !rest.is_empty()).then(|| self.finish(rest))
    }

    /// The next line from a source, or `None` at its end. Cancel safe.
    pub async fn next(
        &mut self,
        source: &mut (impl AsyncRead + Unpin),
    ) -> io::Result<Option<RawLine>> {
        loop {
            if let Some(line) = self.pop() {
                return Ok(Some(line));
            }
            if self.fill(source).await?.is_empty() {
                return Ok(self.rest());
            }
        }
    }

    fn finish(&mut self, end: BytesMut) -> RawLine {
        self.searched = 0;
        match self.skipping.take() {
            None if end.len() <= self.limit => RawLine::Whole(end.freeze()),
            start => RawLine::Oversized(start.unwrap_or_default().with(&end)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_the_same_however_the_bytes_arrive() {
        let mut rng = fastrand::Rng::with_seed(6);
        for _ in 0..2000 {
            let input: Vec<u8> =
                (0..rng.usize(..60)).filter_map(|_| rng.choice(*b"aaab\r\n")).collect();
            let (mut lines, mut found) = (Lines::new(6), Vec::new());
            for chunk in input.chunks(rng.usize(1..20)) {
                lines.buffer.extend_from_slice(chunk);
                found.extend(std::iter::from_fn(|| lines.pop()));
                assert!(lines.buffer.len() <= 6);
            }
            found.extend(lines.rest());
            let expected: Vec<_> = input.split_inclusive(|&byte| byte == b'\n').collect();
            assert_eq!(found.len(), expected.len());
            for (found, expected) in found.iter().zip(expected) {
                let expected = expected.strip_suffix(b"\n").unwrap_or(expected);
                match found {
                    RawLine::Whole(frame) => assert!(frame == expected && frame.len() <= 6),
                    RawLine::Oversized(line) => assert!(line.tail == expected && line.size > 6),
                }
            }
        }
    }

    #[test]
    fn an_oversized_request_keeps_its_own_id_and_takes_no_other() {
        let filler = "x".repeat(5000);
        for (frame, id) in [
            (
                format!(r#"{{"jsonrpc":"2.0","id":7,"params":{{"a":"{filler}","id":1}}}}"#),
                Some("7"),
            ),
            (
                format!(r#"{{"params":{{"id":1,"a":"{filler}"}},"id":"z","jsonrpc":"2.0"}}"#),
                Some(r#""z""#),
            ),
            (format!(r#"{{"params":{{"id":1,"a":"{filler}","id":2}}}}"#), None),
        ] {
            assert_eq!(
                Oversized::default().with(frame.as_bytes()).request_id().as_ref().map(Id::as_json),
                id
            );
        }
    }
}
