//! Text from the wire or a file, made safe for a terminal.

use std::{
    fmt::{self, Write},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

/// How many bytes of a name from the wire a message quotes.
pub const MAX_NAME: usize = 64;

/// Set by the command line, whose users know a setting by its flag.
pub static NAMES_FLAGS: AtomicBool = AtomicBool::new(false);

/// A setting as a message names it: the library's method, or the flag of the same name.
pub fn setting(method: &str) -> String {
    if NAMES_FLAGS.load(Relaxed) {
        format!("--{}", method.replace('_', "-"))
    } else {
        method.into()
    }
}

/// Advice about a flag that has no counterpart in the library, and so is nothing there.
pub fn flag_advice(advice: &str) -> &str {
    if NAMES_FLAGS.load(Relaxed) { advice } else { "" }
}

/// Displays text with its control and direction-changing characters escaped.
pub struct Escaped<'a>(pub &'a str);

impl Escaped<'_> {
    /// Whether the text is printable ASCII, and so needs no escaping.
    pub fn is_plain(&self) -> bool {
        // With no early exit, this loop runs on whole vectors of bytes.
        self.0.bytes().fold(true, |all, byte| all & matches!(byte, b' '..=b'~'))
    }
}

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_plain() {
            return f.write_str(self.0);
        }
        self.0.chars().try_for_each(|c| {
            if is_unsafe(c) { write!(f, "{}", c.escape_default()) } else { f.write_char(c) }
        })
    }
}

/// Displays a name from the wire: quoted, escaped and clipped.
pub struct Name<'a>(pub &'a str);

impl fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let more = if self.0.len() > MAX_NAME { "…" } else { "" };
        write!(f, "`{}{more}`", Escaped(clip(self.0, MAX_NAME)))
    }
}

/// Items in a sentence: "a, b or c".
pub fn listed(items: impl IntoIterator<Item: fmt::Display>, conjunction: &str) -> String {
    let items = Vec::from_iter(items.into_iter().map(|item| item.to_string()));
    match items.split_last() {
        Some((last, rest @ [_, ..])) => format!("{} {conjunction} {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// Text with its lines and tabs, and with whatever else a terminal would act on escaped.
pub fn as_lines(text: &str) -> String {
    let line = |line: &str| {
        Vec::from_iter(line.split('\t').map(|cell| Escaped(cell).to_string())).join("\t")
    };
    Vec::from_iter(text.lines().map(line)).join("\n")
}

/// Whether a terminal would act on the character, or hide it, instead of showing it.
pub fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
}

/// The start of `text`, at most `limit` bytes of it.
pub fn clip(text: &str, limit: usize) -> &str {
    &text[..text.floor_char_boundary(limit)]
}

/// A number and its noun, such as "2 tools".
#[cfg(feature = "cli")]
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_are_shown_and_letters_kept() {
        assert_eq!(Escaped("é\x1b[2J\n\u{202e}").to_string(), r"é\u{1b}[2J\n\u{202e}");
    }
}
