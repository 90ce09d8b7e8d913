//! Changes the white space of JSON text, and respells nothing else.

use std::ops::Range;

use super::structure;
use crate::text;

/// Drops the white space between tokens and respells nothing else.
pub fn compact(text: &str) -> String {
    let mut compact = String::with_capacity(text.len());
    let mut kept_from = 0;
    for (at, _) in structure(text.as_bytes()).filter(|(_, byte)| byte.is_ascii_whitespace()) {
        compact.push_str(&text[kept_from..at]);
        kept_from = at + 1;
    }
    compact + &text[kept_from..]
}

/// One line of indented JSON.
pub struct Line {
    pub depth: usize,
    /// The key with its colon, which is empty if the line has none, and the rest of the line.
    pub key: Range<usize>,
    pub rest: Range<usize>,
}

/// Where the lines of [`compact`] JSON are, when it is laid out with a member or item on each.
pub fn lines(text: &str) -> impl Iterator<Item = Line> {
    let bytes = text.as_bytes();
    let (mut tokens, mut end, mut depth) = (structure(bytes), 0, 0_usize);
    std::iter::from_fn(move || {
        let start = end;
        if matches!(bytes.get(start)?, b'}' | b']') {
            depth = depth.saturating_sub(1);
        }
        let (own_depth, mut key_end) = (depth, start);
        end = loop {
            let Some((at, byte)) = tokens.next() else { break bytes.len() };
            match byte {
                b':' => key_end = at + 1,
                b',' => break at + 1,
                b'{' | b'[' if !matches!(bytes.get(at + 1), Some(b'}' | b']')) => {
                    depth += 1;
                    break at + 1;
                }
                b'}' | b']' if at > start && !matches!(bytes[at - 1], b'{' | b'[') => break at,
                _ => {}
            }
        };
        Some(Line { depth: own_depth, key: start..key_end, rest: key_end..end })
    })
}

/// Indents JSON with its numbers and keys as they are, and escapes what a terminal would act on.
pub fn pretty(json: &str) -> String {
    let json = compact(json);
    let mut out = String::new();
    for Line { depth, key, rest } in lines(&json) {
        if !out.is_empty() {
            out.push('\n');
        }
        out += &"  ".repeat(depth);
        let gap = if key.is_empty() { "" } else { " " };
        for c in [&json[key], gap, &json[rest]].into_iter().flat_map(str::chars) {
            if text::is_unsafe(c) {
                out += &format!("\\u{:04x}", u32::from(c));
            } else {
                out.push(c);
            }
        }
    }
    out
}
