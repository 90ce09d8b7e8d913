//! Text with escapes. It is searched as it reads, and masked as it is spelled.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::{Secret, pattern};

static COLOUR: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\x1b\[[0-9;]*m"));

/// The bytes that start an escape in a JSON string.
pub const IN_JSON: [u8; 3] = [b'\\'; 3];
/// Other text may also be percent-encoded, or coloured for a terminal.
pub const IN_TEXT: [u8; 3] = *b"\\%\x1b";

/// Text without its escapes.
pub struct Unescaped {
    pub text: Vec<u8>,
    /// For each escape: where it ends here, whether it left nothing, and where it ends as spelled.
    escapes: Vec<(usize, bool, usize)>,
}

impl Unescaped {
    /// `None` if the text has no escape that starts with one of these bytes.
    pub fn new(spelled: &[u8], [a, b, c]: [u8; 3]) -> Option<Self> {
        let (mut text, mut escapes, mut done) = (Vec::new(), Vec::new(), 0);
        for at in memchr::memchr3_iter(a, b, c, spelled) {
            let buffer = &mut [0; 4];
            if let Some((length, bytes)) = decode(&spelled[at..], buffer).filter(|_| at >= done) {
                text.extend_from_slice(&spelled[done..at]);
                text.extend_from_slice(bytes);
                done = at + length;
                escapes.push((text.len(), bytes.is_empty(), done));
            }
        }
        (done > 0).then(|| {
            text.extend_from_slice(&spelled[done..]);
            Self { text, escapes }
        })
    }

    /// Moves secrets that were found in this text to their places in the spelled one. The colours
    /// around a secret stay.
    pub fn respell(&self, mut secrets: Vec<Secret>) -> Vec<Secret> {
        let place = |offset: usize, is_start: bool| {
            let passed = self.escapes.partition_point(|it| (it.0, it.1) <= (offset, is_start));
            let (here, _, there) = self.escapes[..passed].last().copied().unwrap_or_default();
            there + offset - here
        };
        for Secret { at, quote, .. } in &mut secrets {
            *at = place(at.start, true)..place(at.end, false);
            *quote = quote.replace('\\', r"\\").replace('"', r#"\""#);
        }
        secrets
    }
}

/// The length of the escape with which the text starts, and the bytes that it stands for.
fn decode<'a>(text: &'a [u8], buffer: &'a mut [u8; 4]) -> Option<(usize, &'a [u8])> {
    let hex = |at: usize, digits: usize| {
        let add = |sum: u16, digit: &u8| Some(sum << 4 | char::from(*digit).to_digit(16)? as u16);
        text.get(at..at + digits)?.iter().try_fold(0, add)
    };
    match text {
        [b'\\', b'n' | b'r', ..] => Some((2, if text[1] == b'n' { b"\n" } else { b"\r" })),
        [b'\\', b't' | b'b' | b'f', ..] => Some((2, b"\t")),
        [b'\\', b'"' | b'\'' | b'\\' | b'/', ..] => Some((2, &text[1..2])),
        [b'\\', b'u', ..] => {
            let low = hex(8, 4).filter(|_| text[6..].starts_with(br"\u"));
            let character = char::decode_utf16([hex(2, 4)?].into_iter().chain(low)).next()?;
            let character = character.unwrap_or(char::REPLACEMENT_CHARACTER);
            Some((6 * character.len_utf16(), character.encode_utf8(buffer).as_bytes()))
        }
        [b'%', ..] => {
            buffer[0] = hex(1, 2)? as u8;
            Some((3, &buffer[..1]))
        }
        [0x1b, ..] => Some((COLOUR.find(text)?.end(), b"")),
        _ => None,
    }
}
