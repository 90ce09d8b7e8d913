//! Looking into JSON text without decoding or respelling it.

mod layout;
mod parser;
mod raw;
mod scan;
mod tree;
mod write;

use std::{borrow::Cow, fmt, ops::Range};

use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Value;

pub use self::{
    layout::{Line, compact, lines, pretty},
    parser::MAX_DEPTH,
    raw::{RawBuf, RawValue},
    scan::{
        MAX_VALUES, Size, brackets, has_too_many_values, nests_past, skim, string_content,
        structure,
    },
    tree::{Children, Json, Place, Tree},
    write::{write, write_each, write_object, write_string},
};

/// The type of a JSON value. Displays as it reads in a sentence: "an object".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Null,
    Boolean,
    Number,
    String,
    Array,
    Object,
}

impl Kind {
    pub fn of(value: &RawValue) -> Self {
        match value.get().as_bytes().first() {
            Some(b'{') => Self::Object,
            Some(b'[') => Self::Array,
            Some(b'"') => Self::String,
            Some(b't' | b'f') => Self::Boolean,
            Some(b'n') => Self::Null,
            _ => Self::Number,
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Null => "null",
            Self::Boolean => "a boolean",
            Self::Number => "a number",
            Self::String => "a string",
            Self::Array => "an array",
            Self::Object => "an object",
        })
    }
}

/// The text of a JSON string; `None` for any other value.
pub fn string(value: &RawValue) -> Option<Cow<'_, str>> {
    let inner = value.get().strip_prefix('"')?.strip_suffix('"')?;
    if inner.contains('\\') {
        value.decode::<String>().ok().map(Cow::Owned)
    } else {
        Some(inner.into())
    }
}

/// The items of an array, undecoded; `None` for any other value.
pub fn items(value: &RawValue) -> Option<Vec<&RawValue>> {
    (Kind::of(value) == Kind::Array).then(|| value.decode().ok())?
}

/// The text as a value, with null for a number such as `1e999` and U+FFFD for half a surrogate pair.
pub fn to_value(text: &RawValue) -> Value {
    text.decode().unwrap_or_else(|_| Value::from(&*Tree::of(text)))
}

/// A JSON number in the one spelling that it shares with every equal number. Nothing is rounded.
pub fn canonical_number(text: &str) -> Cow<'_, str> {
    /// A whole number of up to this many digits is spelled without an exponent.
    const PLAIN_DIGITS: usize = 40;
    if text.len() <= PLAIN_DIGITS && text.bytes().all(|byte| byte.is_ascii_digit()) {
        return text.into();
    }
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    let digits = digits.trim_start_matches(['-', '0']);
    let significant = digits.trim_end_matches('0');
    if significant.is_empty() {
        return "0".into();
    }
    let Ok(exponent) = exponent.parse::<i64>() else { return text.into() };
    let zeros = (digits.len() - significant.len()) as i128;
    let exponent = i128::from(exponent) + zeros - fraction.len() as i128;
    let sign = if text.starts_with('-') { "-" } else { "" };
    match usize::try_from(exponent) {
        Ok(zeros) if significant.len().saturating_add(zeros) <= PLAIN_DIGITS => {
            format!("{sign}{significant}{}", "0".repeat(zeros)).into()
        }
        _ => format!("{sign}{significant}e{exponent}").into(),
    }
}

/// An object's members in the order written, repeated keys included, with their values undecoded.
#[derive(Clone, Debug, Default)]
pub struct Members<'a>(Tree<'a>);

impl<'a> Members<'a> {
    /// `None` unless the value is an object.
    pub fn of(value: &'a RawValue) -> Option<Self> {
        (Kind::of(value) == Kind::Object).then(|| Self::parse(value.get()).ok())?
    }

    /// The members of JSON text that must be an object.
    pub fn parse(text: &'a str) -> serde_json::Result<Self> {
        const USUAL_MEMBERS: usize = 8;
        let tree = Tree::parse_within(text, USUAL_MEMBERS, parser::NodeLimits::MEMBERS)?;
        match tree.kind() {
            Kind::Object => Ok(Self(tree)),
            kind => Err(Error::custom(format!("it is {kind}, not an object"))),
        }
    }

    /// No members, unless there is a value and it is an object.
    pub fn or_empty(value: Option<&'a RawValue>) -> Self {
        value.and_then(Self::of).unwrap_or_default()
    }

    /// The value under `key`. Of repeated keys the last counts, as in most JSON parsers.
    pub fn get(&self, key: &str) -> Option<&'a RawValue> {
        self.0.member(key).map(Json::raw)
    }

    /// The text under `key`, if it is a string.
    pub fn string(&self, key: &str) -> Option<Cow<'a, str>> {
        string(self.get(key)?)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &'a RawValue)> {
        self.0.members().map(|(key, value)| (key, value.raw()))
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Members<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(<&RawValue>::deserialize(deserializer)?.get()).map_err(Error::custom)
    }
}

/// Where the value at a JSON pointer stands in the text of a tree, or else its nearest ancestor.
pub fn locate(text: &str, tree: &Json<'_>, pointer: &str) -> Range<usize> {
    let mut value = tree;
    for token in pointer.split('/').skip(1) {
        let item = || value.items().nth(token.parse().ok()?);
        let Some(child) = value.member(&pointer_key(token)).or_else(item) else { break };
        value = child;
    }
    span(text, value.raw())
}

/// The value at exactly this JSON pointer.
pub fn find<'a>(text: &'a str, pointer: &str) -> Option<&'a RawValue> {
    pointer.split('/').skip(1).try_fold(RawValue::parse(text).ok()?, child)
}

/// The value under these keys of nested objects.
pub fn at<'a>(value: &'a RawValue, keys: &[impl AsRef<str>]) -> Option<&'a RawValue> {
    keys.iter().try_fold(value, |value, key| Members::of(value)?.get(key.as_ref()))
}

/// The member or item that one step of a JSON pointer names.
pub fn child<'a>(value: &'a RawValue, token: &str) -> Option<&'a RawValue> {
    match Members::of(value) {
        Some(members) => members.get(&pointer_key(token)),
        None => items(value)?.get(token.parse::<usize>().ok()?).copied(),
    }
}

/// Where in `text` a value that borrows from it stands.
pub fn span(text: &str, value: &RawValue) -> Range<usize> {
    let start = value.get().as_ptr().addr() - text.as_ptr().addr();
    start..start + value.get().len()
}

/// Escapes a key for use as one step of a JSON pointer.
pub fn pointer_token(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

/// The key that one step of a JSON pointer names.
pub fn pointer_key(token: &str) -> String {
    token.replace("~1", "/").replace("~0", "~")
}

#[cfg(test)]
pub mod tests {
    use serde_json::json;

    use super::*;

    /// A random value whose strings are full of what trips scanners.
    pub fn arbitrary(rng: &mut fastrand::Rng, depth: usize) -> Value {
        fn text(rng: &mut fastrand::Rng) -> String {
            let letters = ['a', 'é', '"', '\\', '{', ']', ' ', '\n', '/', '~', '😀'];
            (0..rng.usize(..6)).filter_map(|_| rng.choice(letters)).collect()
        }
        match rng.u8(..if depth == 0 { 4 } else { 7 }) {
            0 => Value::Null,
            1 => rng.bool().into(),
            2 => rng.i32(..).into(),
            3 => text(rng).into(),
            4 => (0..rng.usize(..4)).map(|_| arbitrary(rng, depth - 1)).collect(),
            _ => (0..rng.usize(..4)).map(|_| (text(rng), arbitrary(rng, depth - 1))).collect(),
        }
    }

    fn depth(value: &Value) -> usize {
        match value {
            Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
            Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
            _ => 0,
        }
    }

    fn rebuilt(text: &RawValue) -> Value {
        match (Members::of(text), items(text)) {
            (Some(members), _) => {
                members.iter().map(|(key, value)| (key, rebuilt(value))).collect()
            }
            (_, Some(items)) => items.into_iter().map(rebuilt).collect(),
            _ => text.decode().unwrap(),
        }
    }

    #[test]
    fn scanners_agree_with_the_parser() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let value = json!([arbitrary(&mut rng, 5)]);
            let pretty = format!("{value:#}");
            assert_eq!(compact(&pretty), value.to_string());
            assert!(nests_past(pretty.as_bytes(), depth(&value) - 1), "{pretty}");
            assert!(!nests_past(pretty.as_bytes(), depth(&value)), "{pretty}");
            let mut written = Vec::new();
            write(&value, &mut written);
            assert_eq!(written, value.to_string().as_bytes());
            assert_eq!(rebuilt(RawValue::parse(&pretty).unwrap()), value);
            let Value::Object(members) = &value[0] else { continue };
            let object = RawBuf::parse(&format!("{:#}", value[0])).unwrap();
            assert_eq!(skim(object.get()).count(), members.len());
            for ((spelled, rest), (key, member)) in skim(object.get()).zip(members) {
                assert_eq!(format!("\"{spelled}\""), json!(key).to_string());
                assert!(compact(rest).starts_with(&member.to_string()));
            }
        }
    }

    #[test]
    fn long_text_is_written_as_usual_in_little_more_than_its_size() {
        let (value, mut written) = (json!("a long line of 😀 and é\n".repeat(10_000)), Vec::new());
        write(&value, &mut written);
        assert_eq!(written, value.to_string().as_bytes());
        assert!(written.capacity() < 2 * written.len());
    }

    #[test]
    fn a_pointer_leads_to_its_value_or_the_nearest_ancestor() {
        let text = r#" {"a/b": [1, {"c": "x"}], "d": 1, "d": 2}"#;
        let tree = Tree::parse(text).unwrap();
        let at = |pointer| &text[locate(text, &tree, pointer)];
        assert_eq!(at("/a~1b/1/c"), r#""x""#);
        assert_eq!(at("/a~1b/1/missing"), r#"{"c": "x"}"#);
        assert_eq!(at("/d"), "2");
        assert_eq!(at(""), text.trim());
    }

    #[test]
    fn pretty_json_is_laid_out_as_usual_and_means_the_same() {
        let mut rng = fastrand::Rng::with_seed(9);
        for _ in 0..2000 {
            let value = arbitrary(&mut rng, 4);
            let text = pretty(&value.to_string());
            assert_eq!(serde_json::from_str::<serde_json::Value>(&text).unwrap(), value);
            if !value.to_string().contains(crate::text::is_unsafe) {
                assert_eq!(text, format!("{value:#}"));
            }
        }
    }

    #[test]
    fn pretty_json_keeps_numbers_and_escapes_controls() {
        assert_eq!(pretty("[1e999, \"\u{9b}2J\"]"), "[\n  1e999,\n  \"\\u009b2J\"\n]");
    }
}
