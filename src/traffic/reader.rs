//! Reads captures and fixtures an entry at a time, also after hand edits and crashes.

use std::{
    io::{self, BufRead},
    ops::Range,
};

use serde_json::Value;

use super::{
    format::{self, Piece},
    placeholder,
};
use crate::protocol::{Entry, Event, json};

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
    /// A crash cut the line short. Everything before it is whole, so this is no failure.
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
    keeps_wildcards: bool,
    header: Value,
    /// What has been read of the file from `line` and `offset` on.
    buffer: Vec<u8>,
    /// How much of the buffer is the current entry.
    length: usize,
    line: u64,
    offset: u64,
}

impl<R: BufRead> Reader<R> {
    pub fn new(source: R) -> Self {
        let (header, buffer) = Default::default();
        Self {
            source,
            following: false,
            keeps_wildcards: false,
            header,
            buffer,
            length: 0,
            line: 1,
            offset: 0,
        }
    }

    /// For a replay. Every other reader gets the recorded value in place of a learned wildcard.
    pub fn keeping_wildcards(self, keeps_wildcards: bool) -> Self {
        Self { keeps_wildcards, ..self }
    }

    /// For a file that is still being written: an unfinished last entry is waited for.
    pub fn following(source: R) -> Self {
        Self { following: true, ..Self::new(source) }
    }

    /// The last header that was read; null if there was none.
    pub fn header(&self) -> &Value {
        &self.header
    }

    /// The entry that was last yielded, as it stands in the file.
    pub fn text(&self) -> &[u8] {
        &self.buffer[..self.length]
    }

    /// The line after the current entry, which is read if need be. Empty at the end of the file.
    fn peek_line(&mut self) -> io::Result<&[u8]> {
        if let Some(at) = memchr::memchr(b'\n', &self.buffer[self.length..]) {
            return Ok(&self.buffer[self.length..][..=at]);
        }
        self.source.read_until(b'\n', &mut self.buffer)?;
        Ok(&self.buffer[self.length..])
    }

    /// Moves on to the next piece of the file, and decodes it; `None` if there is none yet.
    fn advance(&mut self) -> Result<Option<Piece>, Cause> {
        self.offset += self.length as u64;
        self.line += memchr::memchr_iter(b'\n', self.text()).count() as u64;
        self.buffer.drain(..std::mem::take(&mut self.length));
        self.length = self.peek_line()?.len();
        let is_object = self.text().iter().find(|byte| byte.is_ascii_graphic()) == Some(&b'{');
        let mut depth: isize = match format::decode(self.text()) {
            Err(_) if is_object => json::brackets(self.text()).sum(),
            decoded => {
                return Ok(Some(decoded.map_err(Cause::Invalid)?).filter(|_| self.length > 0));
            }
        };
        // The first line may leave the entry open: it is pretty-printed, torn or mistyped.
        while depth > 0 {
            let (following, is_one_line) = (self.following, !self.text().contains(&b'\n'));
            match self.peek_line()? {
                [] if following => {
                    self.length = 0;
                    return Ok(None);
                }
                [] if is_one_line => return Err(Cause::Torn),
                line if line.starts_with(format::HEADER_START) => return Err(Cause::Torn),
                line if line.is_empty() || line.starts_with(format::ENTRY_START) => {
                    let cause = "this entry never ends; look for a missing brace, bracket or quote";
                    return Err(Cause::Invalid(cause.into()));
                }
                line => {
                    depth += json::brackets(line).sum::<isize>();
                    let length = line.len();
                    self.length += length;
                }
            }
        }
        format::decode(self.text()).map(Some).map_err(Cause::Invalid)
    }
}

impl<R: BufRead> Iterator for Reader<R> {
    type Item = Result<Located, Mistake>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            match self.advance().transpose()? {
                Ok(Piece::Header(header)) => self.header = header,
                Ok(Piece::Comment) => {}
                Ok(Piece::Entry(mut entry)) => {
                    if let Event::Frame(frame) = &mut entry.event
                        && !self.keeps_wildcards
                        && let Some(recorded) = placeholder::as_recorded(frame)
                        && !format::is_marked(self.text(), "literal")
                    {
                        *frame = recorded.into();
                    }
                    let span = self.offset..self.offset + self.length as u64;
                    return Some(Ok(Located { entry, line: self.line, span }));
                }
                Err(cause) => return Some(Err(Mistake { line: self.line, cause })),
            }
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
            assert_eq!(reader.header(), &header);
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
