//! Wildcards and masks. They are found in JSON as it is spelled, so `\u005bmatch:` is plain text.

use std::{fmt, ops::Range};

use crate::protocol::{MASK_START, WILDCARD_START};

/// What stands in for a value or a part of a string.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Placeholder<'a> {
    /// `[match:*]`
    Any,
    /// `[match:NAME]`
    Named(&'a str),
    Learned(Learned<'a>),
    /// `[masked:NAME]`
    Secret(&'a str),
}

/// `[match:KIND=RECORDED]`, which stands for a value like the recorded one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Learned<'a> {
    pub kind: Kind,
    /// Digits after the kind, which tell apart two ids that were recorded alike.
    pub suffix: &'a str,
    pub recorded: &'a str,
    /// It is written with `:=`, and its whole string stands for a JSON number.
    pub is_number: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// The only kind that has to be the same wherever the fixture has it.
    Id,
    Time,
    Duration,
    Number,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Id, Self::Time, Self::Duration, Self::Number];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Id => "id",
            Self::Time => "time",
            Self::Duration => "duration",
            Self::Number => "number",
        }
    }
}

impl fmt::Display for Learned<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, suffix, recorded, is_number } = self;
        let sign = if *is_number { ":=" } else { "=" };
        write!(f, "{WILDCARD_START}{}{suffix}{sign}{recorded}]", kind.as_str())
    }
}

/// The masks in JSON text and, if asked for, the wildcards, each with where it is.
pub fn placeholders(
    text: &[u8],
    wildcards: bool,
) -> impl Iterator<Item = (Range<usize>, Placeholder<'_>)> {
    memchr::memchr_iter(b'[', text).filter_map(move |start| {
        let opened = |opening: &str| text[start..].strip_prefix(opening.as_bytes());
        let rest = opened(WILDCARD_START).filter(|_| wildcards).or_else(|| opened(MASK_START))?;
        let (inside, after) = rest.split_at(rest.iter().position(|it| b"[]\"\\".contains(it))?);
        let end = text.len() - after.strip_prefix(b"]")?.len();
        let in_name = |c: char| c.is_ascii_alphanumeric() || "_-.*".contains(c);
        let placeholder = match str::from_utf8(inside).ok().filter(|it| !it.is_empty())? {
            name if opened(MASK_START).is_some() => {
                name.chars().all(in_name).then_some(Placeholder::Secret(name))?
            }
            "*" | "..." => Placeholder::Any,
            name if name.chars().all(in_name) => Placeholder::Named(name),
            other => Placeholder::Learned(learned(other)?),
        };
        Some((start..end, placeholder))
    })
}

fn learned(inside: &str) -> Option<Learned<'_>> {
    let (name, recorded) = inside.split_once('=').filter(|(_, recorded)| !recorded.is_empty())?;
    let (name, is_number) = name.strip_suffix(':').map_or((name, false), |name| (name, true));
    let kind = Kind::ALL.into_iter().find(|kind| name.starts_with(kind.as_str()))?;
    let suffix = &name[kind.as_str().len()..];
    let is_valid = suffix.bytes().all(|byte| byte.is_ascii_digit());
    is_valid.then_some(Learned { kind, suffix, recorded, is_number })
}

/// The JSON text with a value for each learned wildcard; `None` if it has no such wildcard.
pub fn fill_learned<'a>(text: &'a [u8], value: impl Fn(Learned<'a>) -> &'a str) -> Option<Vec<u8>> {
    let (mut filled, mut done) = (Vec::new(), 0);
    for (at, placeholder) in placeholders(text, true) {
        let Placeholder::Learned(learned) = placeholder else { continue };
        // The quotes around a number go too. They are escaped if the JSON is inside a string.
        let escapes = text[at.end..].iter().take_while(|&&byte| byte == b'\\').count();
        let quote = text.get(at.end..=at.end + escapes).filter(|quote| {
            learned.is_number && quote.ends_with(b"\"") && text[done..at.start].ends_with(quote)
        });
        let quote = quote.map_or(0, <[u8]>::len);
        filled.extend(&text[done..at.start - quote]);
        filled.extend(value(learned).as_bytes());
        done = at.end + quote;
    }
    (done > 0).then(|| [&filled, &text[done..]].concat())
}

/// The JSON text as it was recorded; `None` if it has no learned wildcard.
pub fn as_recorded(text: &[u8]) -> Option<Vec<u8>> {
    fill_learned(text, |learned| learned.recorded)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_placeholders_are_found() {
        let text = br#"["[match:*]","a [masked:x-key] [match:n1]","[match:]","[match:a b]",
            "[match:id=]","[match:idea=1]","\u005bmatch:*]","[match:id2:=7]"]"#;
        let found = Vec::from_iter(placeholders(text, true).map(|(_, placeholder)| placeholder));
        let id = Learned { kind: Kind::Id, suffix: "2", recorded: "7", is_number: true };
        let (key, name) = (Placeholder::Secret("x-key"), Placeholder::Named("n1"));
        assert_eq!(found, [Placeholder::Any, key, name, Placeholder::Learned(id)]);
        assert_eq!(id.to_string(), "[match:id2:=7]");
    }

    #[test]
    fn the_recorded_values_come_back_at_any_depth() {
        let learned = r#"["[match:id:=7]","[match:id=7]","{\"a\":\"[match:number:=1.5]\"}"]"#;
        assert_eq!(as_recorded(learned.as_bytes()).unwrap(), br#"[7,"7","{\"a\":1.5}"]"#);
        assert_eq!(as_recorded(b"\"[match:*]\""), None);
    }
}
