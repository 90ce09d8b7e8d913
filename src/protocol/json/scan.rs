//! Passes over JSON text, valid or not, and skips its strings quickly.

use std::ops::Range;

/// The bytes of JSON text that stand outside its strings, with their offsets.
pub fn structure(text: &[u8]) -> impl Iterator<Item = (usize, u8)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        while *text.get(at)? == b'"' {
            at = string_content(text, at).end + 1;
        }
        at += 1;
        Some((at - 1, text[at - 1]))
    })
}

/// The content of the string that opens at `quote`. One that is never closed takes all the rest.
#[inline]
pub fn string_content(text: &[u8], quote: usize) -> Range<usize> {
    let mut end = quote;
    while let Some(next) = next_quote(&text[end + 1..]) {
        end += 1 + next;
        let backslashes = text[..end].iter().rev().take_while(|byte| **byte == b'\\');
        if backslashes.count() % 2 == 0 {
            return quote + 1..end;
        }
    }
    quote + 1..text.len()
}

/// Most strings end within 16 bytes, which are compared at once for less than the call of a search.
#[inline]
fn next_quote(text: &[u8]) -> Option<usize> {
    const ONES: u128 = u128::from_le_bytes([1; 16]);
    let start = text.first_chunk().map_or(0, |bytes| u128::from_le_bytes(*bytes));
    let quotes_as_zeros = start ^ (ONES * u128::from(b'"'));
    match quotes_as_zeros.wrapping_sub(ONES) & !quotes_as_zeros & (ONES << 7) {
        0 => memchr::memchr(b'"', text),
        high_bits => Some(high_bits.trailing_zeros() as usize / 8),
    }
}

/// The keys of an object, or of its start, as they are spelled, each with the text from its value
/// on. It reads no further than it is asked to, and passes over long strings quickly.
pub fn skim(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let (mut depth, mut key_from) = (0, 0);
    structure(text.as_bytes()).filter_map(move |(at, byte)| {
        match byte {
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            b':' if depth == 1 => {
                let key = text[key_from..at].trim_ascii().strip_prefix('"')?.strip_suffix('"')?;
                return Some((key, text[at + 1..].trim_ascii_start()));
            }
            _ => {}
        }
        if depth == 1 && matches!(byte, b'{' | b',') {
            key_from = at + 1;
        }
        None
    })
}

/// How each bracket outside a string changes the depth of nesting: 1 or -1.
pub fn brackets(text: &[u8]) -> impl Iterator<Item = isize> {
    structure(text).filter_map(|(_, byte)| match byte {
        b'{' | b'[' => Some(1),
        b'}' | b']' => Some(-1),
        _ => None,
    })
}

/// How many values a frame may hold, where an object or array counts as [`CONTAINER_VALUES`].
pub const MAX_VALUES: usize = 1_000_000;
/// Decoded, even the smallest object or array takes the memory of this many plain values.
const CONTAINER_VALUES: usize = 4;

/// What it takes to decode some JSON text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    /// About how many values it holds, which is what the memory depends on.
    pub values: usize,
    /// How deeply its objects and arrays nest.
    pub depth: usize,
}

impl Size {
    pub fn of(text: &[u8]) -> Self {
        let (mut size, mut open) = (Self::default(), 0_usize);
        for (_, byte) in structure(text) {
            match byte {
                b',' => size.values += 1,
                b'{' | b'[' => {
                    open += 1;
                    size.add_container(open);
                }
                b'}' | b']' => open = open.saturating_sub(1),
                _ => {}
            }
        }
        size
    }

    /// Counts an object or array whose members or items are at this depth.
    pub(super) fn add_container(&mut self, depth: usize) {
        self.values += CONTAINER_VALUES;
        self.depth = self.depth.max(depth);
    }

    pub fn has_too_many_values(self) -> bool {
        self.values > MAX_VALUES
    }
}

/// Whether objects and arrays nest more than `limit` levels deep.
pub fn nests_past(text: &[u8], limit: usize) -> bool {
    text.len() > limit && Size::of(text).depth > limit
}

/// Whether JSON text is over [`MAX_VALUES`]. Text that is too short for that is not read.
pub fn has_too_many_values(text: &[u8]) -> bool {
    text.len() > MAX_VALUES / CONTAINER_VALUES && Size::of(text).has_too_many_values()
}
