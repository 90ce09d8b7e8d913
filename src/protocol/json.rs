//! Looking into JSON text without decoding or respelling it.

use std::{borrow::Cow, fmt, ops::Range};

use foldhash::HashMap;
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::{Value, value::RawValue};

use crate::text;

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

/// A JSON string that borrows from its source unless it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// The text of a JSON string; `None` for any other value.
pub fn string(value: &RawValue) -> Option<Cow<'_, str>> {
    let inner = value.get().strip_prefix('"')?.strip_suffix('"')?;
    if !inner.contains('\\') {
        return Some(inner.into());
    }
    serde_json::from_str(value.get()).ok().map(|Text(text)| text)
}

/// The items of an array, undecoded; `None` for any other value.
pub fn items(value: &RawValue) -> Option<Vec<&RawValue>> {
    serde_json::from_str(value.get()).ok()
}

/// The text as a value. A part that no value can hold, such as `1e999`, becomes null.
pub fn to_value(text: &RawValue) -> Value {
    serde_json::from_str(text.get()).unwrap_or_else(|_| match Members::of(text) {
        Some(members) => members.iter().map(|(key, value)| (key, to_value(value))).collect(),
        None => items(text).map_or(Value::Null, |items| items.into_iter().map(to_value).collect()),
    })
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
pub struct Members<'a>(Vec<(Cow<'a, str>, &'a RawValue)>);

impl<'a> Members<'a> {
    /// `None` unless the value is an object.
    pub fn of(value: &'a RawValue) -> Option<Self> {
        serde_json::from_str(value.get()).ok()
    }

    /// No members, unless there is a value and it is an object.
    pub fn or_empty(value: Option<&'a RawValue>) -> Self {
        value.and_then(Self::of).unwrap_or_default()
    }

    /// The value under `key`. Of repeated keys the last counts, as in most JSON parsers.
    pub fn get(&self, key: &str) -> Option<&'a RawValue> {
        let (_, value) = self.0.iter().rfind(|(name, _)| name == key)?;
        Some(value)
    }

    /// The text under `key`, if it is a string.
    pub fn string(&self, key: &str) -> Option<Cow<'a, str>> {
        string(self.get(key)?)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &'a RawValue)> {
        self.0.iter().map(|(key, value)| (&**key, *value))
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Members<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct InOrder;

        impl<'de> Visitor<'de> for InOrder {
            type Value = Members<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
                let mut members = Vec::new();
                while let Some((Text(key), value)) = map.next_entry()? {
                    members.push((key, value));
                }
                Ok(Members(members))
            }
        }

        deserializer.deserialize_map(InOrder)
    }
}

/// Follows any number of JSON pointers into one text, and splits each object or array only once.
pub struct Locator<'a> {
    text: &'a str,
    root: Option<&'a RawValue>,
    /// The members or items of the values that were split, by where those start.
    children: HashMap<usize, (Members<'a>, Vec<&'a RawValue>)>,
}

impl<'a> Locator<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, root: serde_json::from_str(text).ok(), children: HashMap::default() }
    }

    /// Where the value at the pointer stands, or else its nearest ancestor that exists.
    pub fn locate(&mut self, pointer: &str) -> Option<Range<usize>> {
        let mut value = self.root?;
        for token in pointer.split('/').skip(1) {
            let split = || (Members::or_empty(Some(value)), items(value).unwrap_or_default());
            let (members, items) =
                self.children.entry(span(self.text, value).start).or_insert_with(split);
            let item = || items.get(token.parse::<usize>().ok()?).copied();
            let Some(child) = members.get(&pointer_key(token)).or_else(item) else { break };
            value = child;
        }
        Some(span(self.text, value))
    }
}

/// The value at exactly this JSON pointer.
pub fn find<'a>(text: &'a str, pointer: &str) -> Option<&'a RawValue> {
    pointer.split('/').skip(1).try_fold(serde_json::from_str(text).ok()?, child)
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
pub fn string_content(text: &[u8], quote: usize) -> Range<usize> {
    let mut at = quote + 1;
    while let Some(next) = text.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if text[at + next] == b'"' {
            return quote + 1..at + next;
        }
        at += next + 2;
    }
    quote + 1..text.len()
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

/// Appends a value as serde_json would write it, but several times as fast where it has long text.
pub fn write(value: &Value, out: &mut Vec<u8>) {
    match value {
        Value::String(text) => write_string(text, out),
        Value::Array(items) => write_each(*b"[]", items, out, write),
        Value::Object(members) => write_each(*b"{}", members, out, |(key, value), out| {
            json_escape_simd::escape_into(key, out);
            out.push(b':');
            write(value, out);
        }),
        // Neither a scalar nor a vector can fail.
        scalar => serde_json::to_writer(out, scalar).unwrap_or_default(),
    }
}

/// The escaper reserves six times the text's length, so long text is given to it in pieces.
fn write_string(mut text: &str, out: &mut Vec<u8>) {
    const PIECE_BYTES: usize = 4 << 10;
    if text.len() <= PIECE_BYTES {
        return json_escape_simd::escape_into(text, out);
    }
    out.reserve(text.len() + text.len() / 16);
    out.push(b'"');
    let mut quoted = Vec::new();
    while !text.is_empty() {
        let piece = text::clip(text, PIECE_BYTES);
        quoted.clear();
        json_escape_simd::escape_into(piece, &mut quoted);
        out.extend_from_slice(&quoted[1..quoted.len() - 1]);
        text = &text[piece.len()..];
    }
    out.push(b'"');
}

fn write_each<T>(
    [open, close]: [u8; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut Vec<u8>,
    write: impl Fn(T, &mut Vec<u8>),
) {
    out.push(open);
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write(item, out);
    }
    out.push(close);
}

/// How each bracket outside a string changes the depth of nesting: 1 or -1.
pub fn brackets(text: &[u8]) -> impl Iterator<Item = isize> {
    structure(text).filter_map(|(_, byte)| match byte {
        b'{' | b'[' => Some(1),
        b'}' | b']' => Some(-1),
        _ => None,
    })
}

/// Whether objects and arrays nest more than `limit` levels deep.
pub fn nests_past(text: &[u8], limit: usize) -> bool {
    // Most frames have too few brackets to need a closer look.
    if memchr::memchr2_iter(b'{', b'[', text).nth(limit).is_none() {
        return false;
    }
    let mut depth = 0_usize;
    brackets(text).any(|step| {
        depth = depth.saturating_add_signed(step);
        depth > limit
    })
}

/// How many values a frame may hold, where an object or array counts as [`CONTAINER_VALUES`].
pub const MAX_VALUES: usize = 1_000_000;
/// Decoded, even the smallest object or array takes the memory of this many plain values.
const CONTAINER_VALUES: usize = 4;

/// About how many values JSON text holds, which is what the memory to decode it depends on. `None`
/// if they are over [`MAX_VALUES`], and 0 for short text, which is not worth the count.
pub fn count_values(text: &[u8]) -> Option<usize> {
    if text.len() < 512 {
        return Some(0);
    }
    structure(text).try_fold(0, |count, (_, byte)| match byte {
        b',' => Some(count + 1).filter(|&count| count <= MAX_VALUES),
        b'{' | b'[' => Some(count + CONTAINER_VALUES).filter(|&count| count <= MAX_VALUES),
        _ => Some(count),
    })
}

/// Whether JSON text is over [`MAX_VALUES`]. Text that is too short for that is not read.
pub fn has_too_many_values(text: &[u8]) -> bool {
    text.len() > MAX_VALUES / CONTAINER_VALUES && count_values(text).is_none()
}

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
            let Value::Object(members) = &value[0] else { continue };
            let object = RawValue::from_string(format!("{:#}", value[0])).unwrap();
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
        let mut locator = Locator::new(text);
        let mut at = |pointer| &text[locator.locate(pointer).unwrap()];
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
