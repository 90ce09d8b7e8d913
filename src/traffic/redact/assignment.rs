//! Values that are assigned to a secret's name: `"name": value`, `NAME=value` and `name: value`.

use std::{cell::LazyCell, ops::Range};

use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

use super::{Secret, name, run, skip_scheme};
use crate::protocol::{
    MASK_START,
    json::{self, Members},
};

/// How far to look back for a name, and for the blanks after it.
const MAX_NAME: usize = 64;
/// How often the text may be read again to tell schemas from data. Past it, they count as data.
const MAX_REREADS: usize = 8;
/// What follows `token:` in source code.
const KEYWORDS: &[&[u8]] =
    &[b"None", b"false", b"nil", b"null", b"str", b"string", b"true", b"undefined"];

/// A secret's name, and the `:` or `=` after it.
struct Target {
    name: Range<usize>,
    sign: usize,
}

/// Whether the text assigns to a secret's name, however deep inside strings.
pub fn occurs_in(text: &[u8]) -> bool {
    targets(text).next().is_some()
}

pub fn find(text: &[u8]) -> Vec<Secret> {
    let is_json = LazyCell::new(|| serde_json::from_slice::<IgnoredAny>(text).is_ok());
    let mut budget = MAX_REREADS * text.len();
    let mut secrets = Vec::new();
    let mut done = 0;
    for Target { name, sign } in targets(text) {
        if sign < done {
            continue;
        }
        let operator = &text[name.end..=sign];
        let is_member = operator.starts_with(b"\"") && operator.ends_with(b":");
        let is_blank =
            |byte: &u8| if is_member { byte.is_ascii_whitespace() } else { *byte == b' ' };
        let start = run(text, sign + 1, is_blank).end;
        let (value, quote) = match text.get(start) {
            // In JSON, a quote after anything but a key ends the string that holds the name.
            Some(b'"') if is_member || !*is_json => (Some(json::string_content(text, start)), ""),
            Some(b'\'') => (Some(until(text, start + 1, b"'\"\n")), ""),
            Some(b'0'..=b'9' | b'-') if is_member => {
                (Some(until(text, start, b",}] \t\r\n\"")), "\"")
            }
            Some(b'{' | b'[') if is_member => (data(text, start, &mut budget), "\""),
            _ if is_member => (None, ""),
            Some(b'=') => (None, ""),
            _ if operator == b"=" => (Some(variable(text, sign + 1)), ""),
            _ if start > sign + 1 => (labelled(text, start, &text[name.clone()]), ""),
            _ => (None, ""),
        };
        let Some(at) = value.filter(|value| !value.is_empty()) else { continue };
        done = at.end;
        if !text[at.start..].starts_with(MASK_START.as_bytes()) {
            let name = String::from_utf8_lossy(&text[name]);
            secrets.push(Secret { quote: quote.into(), ..Secret::new(at, &name) });
        }
    }
    secrets
}

fn targets(text: &[u8]) -> impl Iterator<Item = Target> {
    memchr::memchr2_iter(b':', b'=', text).filter_map(|sign| {
        let end =
            run_back(text, sign, |byte| byte.is_ascii_whitespace() || b"\"'\\".contains(byte));
        if !name::may_be_secret(&text[..end]) {
            return None;
        }
        let name = run_back(text, end, name::is_name_byte)..end;
        name::is_secret(&text[name.clone()]).then_some(Target { name, sign })
    })
}

/// Where the run of bytes that ends at `end` starts.
fn run_back(text: &[u8], end: usize, belongs: impl Fn(&u8) -> bool) -> usize {
    end - text[..end].iter().rev().take(MAX_NAME).take_while(|byte| belongs(byte)).count()
}

fn until(text: &[u8], start: usize, ends: &[u8]) -> Range<usize> {
    run(text, start, |byte| !ends.contains(byte))
}

/// The value after `NAME=`, in an environment or a query.
fn variable(text: &[u8], start: usize) -> Range<usize> {
    until(text, skip_scheme(text, start), b" \t\r\n\"'&,;)")
}

/// The value after `name: ` or `name = `, unless it reads like prose or source code.
fn labelled(text: &[u8], after_label: usize, name: &[u8]) -> Option<Range<usize>> {
    let start = skip_scheme(text, after_label);
    let mut at = until(text, start, b" \t\r\n\"'");
    while let [.., b',' | b';' | b':' | b')'] = text[at.clone()] {
        at.end -= 1;
    }
    let word = &text[at.clone()];
    if name::ends_in(name, "cookie") && word.contains(&b'=') {
        return Some(until(text, start, b"\r\n\"'"));
    }
    let has_scheme = start > after_label;
    let ends_line = matches!(text.get(at.end), None | Some(b'\r' | b'\n' | b'"' | b'\''));
    let is_value = word.iter().any(u8::is_ascii_alphanumeric) && !KEYWORDS.contains(&word);
    (is_value && (has_scheme || ends_line || word.iter().any(u8::is_ascii_digit))).then_some(at)
}

/// The object or array at `start`, if it holds data. One that never ends takes all the rest.
fn data(text: &[u8], start: usize, budget: &mut usize) -> Option<Range<usize>> {
    let mut parser = serde_json::Deserializer::from_slice(&text[start..]);
    let Ok(value) = <&RawValue>::deserialize(&mut parser) else { return Some(start..text.len()) };
    let length = value.get().len();
    *budget = budget.saturating_sub(length);
    (*budget == 0 || holds_data(value)).then_some(start..start + length)
}

/// An argument called `password` has a schema under that name, and a question may have that key.
fn holds_data(value: &RawValue) -> bool {
    let Some(members) = Members::of(value) else { return value.get() != "[]" };
    let types = ["string", "object", "array", "number", "integer", "boolean"];
    let is_schema = members.iter().any(|(key, value)| match key {
        "type" => types.iter().any(|name| value.get().contains(name)),
        "$ref" | "anyOf" | "oneOf" | "allOf" | "enum" | "requestedSchema" | "method" => true,
        _ => false,
    });
    !is_schema && members.iter().any(|(key, _)| !matches!(key, "description" | "title"))
}
