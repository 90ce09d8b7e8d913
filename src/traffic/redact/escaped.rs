//! Strings with escapes. They are searched as they read, and masked as they are spelled.

use std::{iter, ops::Range};

use super::{Secret, name};
use crate::protocol::json;

/// Stands for any character beyond ASCII, which no pattern tells apart.
const OTHER: u8 = 0x80;

/// Whether an escape may hide part of a name or a shape. .NET writes `\u0022`, and PHP `\/`.
pub fn hides_ascii(text: &[u8]) -> bool {
    memchr::memchr_iter(b'\\', text)
        .any(|at| matches!(text[at + 1..], [b'/', ..] | [b'u', b'0', b'0', b'2'..=b'7', ..]))
}

/// The content of each string in the text that has an escape.
pub fn strings(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut done = 0;
    let strings = iter::from_fn(move || {
        let quote = done + memchr::memchr(b'"', text.get(done..)?)?;
        let content = json::string_content(text, quote);
        done = content.end + 1;
        Some(content)
    });
    strings.filter(|content| text[content.clone()].contains(&b'\\'))
}

pub fn unescape(spelled: &[u8]) -> Vec<u8> {
    units(spelled).map(|(_, byte)| byte).collect()
}

/// Moves secrets that were found in the unescaped `text[content]` to their places in `text`.
pub fn respell(secrets: &mut [Secret], text: &[u8], content: Range<usize>) {
    if secrets.is_empty() {
        return;
    }
    let starts = units(&text[content.clone()]).map(|(offset, _)| content.start + offset);
    let places: Vec<usize> = starts.chain([content.end]).collect();
    for Secret { at, quote, .. } in secrets {
        *at = places[at.start]..places[at.end];
        *quote = quote.replace('\\', r"\\").replace('"', r#"\""#);
    }
}

/// Empties a string that has been searched, except that a secret's name stays, spelled plainly.
pub fn blank(spelled: &mut [u8], unescaped: &[u8]) {
    spelled.fill(b' ');
    if unescaped.iter().all(name::is_name_byte) && name::is_secret(unescaped) {
        let start = spelled.len() - unescaped.len();
        spelled[start..].copy_from_slice(unescaped);
    }
}

/// Each byte or escape, as its offset and the byte that it stands for.
fn units(spelled: &[u8]) -> impl Iterator<Item = (usize, u8)> {
    let mut next = 0;
    iter::from_fn(move || {
        let offset = next;
        let (length, byte) = match spelled[offset..] {
            [] => return None,
            [b'\\', b'u', ref digits @ ..] if let Some(byte) = code_unit(digits) => (6, byte),
            [b'\\', b'n' | b'r', ..] => (2, b'\n'),
            [b'\\', b't' | b'b' | b'f', ..] => (2, b' '),
            [b'\\', byte @ (b'"' | b'\'' | b'\\' | b'/'), ..] => (2, byte),
            [byte, ..] => (1, byte),
        };
        next += length;
        Some((offset, byte))
    })
}

fn code_unit(digits: &[u8]) -> Option<u8> {
    let unit = u16::from_str_radix(str::from_utf8(digits.get(..4)?).ok()?, 16).ok()?;
    Some(u8::try_from(unit).unwrap_or(OTHER))
}
