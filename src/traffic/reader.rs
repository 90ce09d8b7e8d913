//! Reads captures and fixtures an entry at a time, as people and crashes leave them.

use std::{
    io::{self, BufRead},
    ops::Range,
};

use serde_json::Value;

use super::format::{self, Piece};
use crate::protocol::{Entry, json};

/// An entry and where it stands in its file.
#[derive(Clone, Debug)]
pub struct Located {
    pub entry: Entry,
    /// The line on which the entry starts, from 1.
    pub line: u64,
    /// The entry's bytes, line end included.
    pub span: Range<u64>,
}

/// What is wrong at a line. Unless the cause is I/O, reading can go on with the next entry.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct Mistake {
    pub line: u64,
    pub cause: Cause,
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    /// Worth a note, not a failure: everything before it is whole.
    #[error("the recording was cut short in the middle of this line, which is left out")]
    Torn,
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Yields the entries of a file, passing over headers, comments and blank lines. It holds one
/// entry in memory. After `None` it can be asked again, and yields what was appended since.
pub struct Reader<R> {
    source: R,
    following: bool,
    header: Value,
    /// What has been read and not yet yielded; it starts at `line` and `offset`.
    pending: Vec<u8>,
    yielded: Vec<u8>,
    line: u64,
    offset: u64,
}

impl<R: BufRead> Reader<R> {
    pub fn new(source: R) -> Self {
        Self {
            source,
            following: false,
            header: Value::Null,
            pending: Vec::new(),
            yielded: Vec::new(),
            line: 1,
            offset: 0,
        }
    }

    /// The last header that was read; null if there was none.
    pub fn header(&self) -> &Value {
        &self.header
    }

    /// How that header says that the server was set up; null if it does not.
    pub fn server(&self) -> &Value {
        &self.header["server"]
    }

    /// The entry that was last yielded, as it stands in the file.
    pub fn text(&self) -> &[u8] {
        &self.yielded
    }

    /// For a file that is still being written: an unfinished last entry is waited for.
    pub fn following(source: R) -> Self {
        Self { following: true, ..Self::new(source) }
    }

    /// The end of the pending line that starts at `start`, reading more as needed.
    fn line_end(&mut self, start: usize) -> io::Result<Option<usize>> {
        if let Some(at) = memchr::memchr(b'\n', &self.pending[start..]) {
            return Ok(Some(start + at + 1));
        }
        self.source.read_until(b'\n', &mut self.pending)?;
        Ok((self.pending.len() > start).then_some(self.pending.len()))
    }

    /// The end of an entry that its first line leaves open, and whether it was torn by a crash.
    fn entry_end(&mut self, mut end: usize) -> io::Result<(usize, bool)> {
        let first_line = end;
        let mut depth: isize = json::brackets(&self.pending[..end]).sum();
        while depth > 0 {
            let Some(next) = self.line_end(end)? else {
                return Ok((end, end == first_line && !self.pending.ends_with(b"\n")));
            };
            let line = &self.pending[end..next];
            if line.starts_with(format::HEADER_START) {
                return Ok((end, true));
            }
            if line.starts_with(format::ENTRY_START) {
                break;
            }
            depth += json::brackets(line).sum::<isize>();
            end = next;
        }
        Ok((end, false))
    }

    /// Decodes the next piece of the file and gives its length; `None` if there is none yet.
    fn decode_next(&mut self) -> io::Result<Option<(usize, Result<Piece, Cause>)>> {
        let Some(mut end) = self.line_end(0)? else { return Ok(None) };
        let mut decoded = format::decode(&self.pending[..end]);
        if matches!(decoded, Ok(Piece::Unfinished)) {
            let torn;
            (end, torn) = self.entry_end(end)?;
            decoded = format::decode(&self.pending[..end]);
            if matches!(decoded, Ok(Piece::Unfinished)) {
                if self.following && end == self.pending.len() {
                    return Ok(None);
                }
                if torn {
                    return Ok(Some((end, Err(Cause::Torn))));
                }
            }
        }
        Ok(Some((end, decoded.map_err(Cause::Invalid))))
    }
}

impl<R: BufRead> Iterator for Reader<R> {
    type Item = Result<Located, Mistake>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let line = self.line;
            let (length, decoded) = match self.decode_next() {
                Ok(piece) => piece?,
                Err(error) => return Some(Err(Mistake { line, cause: error.into() })),
            };
            let span = self.offset..self.offset + length as u64;
            self.offset = span.end;
            self.line += memchr::memchr_iter(b'\n', &self.pending[..length]).count() as u64;
            self.yielded.clear();
            self.yielded.extend(self.pending.drain(..length));
            let cause = match decoded {
                Ok(Piece::Header(header)) => {
                    self.header = header;
                    continue;
                }
                Ok(Piece::Comment) => continue,
                Ok(Piece::Entry(entry)) => return Some(Ok(Located { entry, line, span })),
                Ok(Piece::Unfinished) => Cause::Invalid(
                    "this entry never ends; look for a missing brace, bracket or quote".into(),
                ),
                Err(cause) => cause,
            };
            return Some(Err(Mistake { line, cause }));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    const PING: &str = r#"{"from":"client","message":{"jsonrpc":"2.0","id":1,"method":"ping"}}"#;

    fn read(file: &str) -> Vec<String> {
        let describe = |item: Result<Located, Mistake>| match item {
            Ok(Located { entry, line, .. }) => {
                format!("{line}: {}", str::from_utf8(entry.frame().unwrap()).unwrap())
            }
            Err(mistake) => mistake.to_string(),
        };
        Reader::new(file.as_bytes()).map(describe).collect()
    }

    #[test]
    fn files_as_people_save_them_read_like_clean_ones() {
        let pretty = format!("{:#}", serde_json::from_str::<serde_json::Value>(PING).unwrap());
        let file =
            format!("\u{feff}{PING}\n\n# note\n{pretty}\n{}", PING.replace("client", "Client"));
        let frame = r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#;
        let expected = [1, 4, 12].map(|line| format!("{line}: {frame}"));
        assert_eq!(read(&file), expected);
        assert_eq!(read(&file.replace('\n', "\r\n")), expected);
    }

    #[test]
    fn a_line_torn_anywhere_is_reported_and_the_next_run_is_read() {
        let whole = r#"{"from":"client","message":{"a":"é\n","b":[true,-1.5e3,null]}}"#.as_bytes();
        for cut in 1..whole.len() {
            let last = Reader::new(&whole[..cut]).next().unwrap();
            assert!(
                matches!(last, Err(Mistake { line: 1, cause: Cause::Torn })),
                "{cut}: {last:?}"
            );
            let file = [&whole[..cut], b"\n{\"loupe\":1}\n", PING.as_bytes()].concat();
            let items: Vec<_> = Reader::new(&file[..]).collect();
            assert!(
                matches!(
                    items[..],
                    [Err(Mistake { cause: Cause::Torn, .. }), Ok(Located { line: 3, .. })]
                ),
                "{cut}: {items:?}"
            );
        }
    }

    #[test]
    fn a_header_counts_however_it_is_laid_out() {
        let header = serde_json::json!({ "loupe": 1, "server": { "page_size": 2 } });
        for file in [format!("{header}\n{PING}"), format!("\u{feff}# note\n{header:#}\n{PING}")] {
            let mut reader = Reader::new(file.as_bytes());
            assert!(reader.next().unwrap().is_ok());
            assert_eq!(reader.server(), &header["server"]);
        }
    }

    #[test]
    fn a_missing_brace_costs_one_entry() {
        let lines = read(&format!("{}\n{PING}\n", &PING[..PING.len() - 1]));
        assert!(lines[0].starts_with("line 1: this entry never ends"), "{lines:?}");
        assert!(lines[1].starts_with("2: "), "{lines:?}");
    }

    #[test]
    fn a_follower_waits_for_the_rest_of_a_line() {
        let mut reader = Reader::following(VecDeque::from(PING.as_bytes()[..20].to_vec()));
        assert!(reader.next().is_none());
        reader.source.extend(&PING.as_bytes()[20..]);
        assert!(matches!(reader.next(), Some(Ok(Located { line: 1, .. }))));
    }
}
