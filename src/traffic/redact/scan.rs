//! Finds the secrets in a frame or a line. Of JSON only the values are searched, each under its
//! name. What is inside a string, and what is not JSON, is read as text.

use std::{collections::BTreeMap, iter, mem, ops::Range};

use memchr::memmem;
use serde::de::IgnoredAny;

use super::{
    Secret, encoded,
    escape::{self, Unescaped},
    known::Known,
    login,
    look::{Look, judge},
    name, shape, table, text,
};
use crate::protocol::json;

/// How many layers of escaping are undone.
const MAX_LAYERS: usize = 8;
/// JSON that nests deeper, which no valid frame does, is read as text.
const MAX_NESTING: usize = 256;

/// The name that a value stands under, and its threshold.
type Name<'a> = Option<(&'a [u8], Look)>;

/// An object or array that is being read.
#[derive(Default)]
struct Container<'a> {
    name: Name<'a>,
    /// The key of the current member.
    key: Option<&'a [u8]>,
    /// How many members or items came before the current one.
    index: usize,
    /// The name that one string gives to another: `"name":"DB_PASS"`, or `"--password"` in a list.
    pair_name: Name<'a>,
    pair_value: Option<Range<usize>>,
    is_web_key: bool,
    /// The members that are private if this is a JSON Web Key.
    key_parts: Vec<Range<usize>>,
}

/// The secrets in text that stands in this many `layers` of escaping, where a frame stands in none.
/// `known` are the values that may be in it.
pub fn find(text: &[u8], known: &[&Known], layers: usize) -> Vec<Secret> {
    if layers > MAX_LAYERS || known.is_empty() && !may_hold_secret(text) {
        return Vec::new();
    }
    let is_json = matches!(text.trim_ascii_start(), [b'{' | b'[' | b'"', ..])
        && !json::nests_past(text, MAX_NESTING)
        && serde_json::from_slice::<IgnoredAny>(text).is_ok();
    if is_json {
        return in_json(text, known, layers);
    }
    // Of two secrets in the same place, the first one names the mask.
    let searches = [text::find, table::find, login::before_addresses, shape::find];
    let mut found = Vec::from_iter(searches.into_iter().flat_map(|search| search(text)));
    found.extend(known.iter().flat_map(|known| known.find_in(text)));
    found.extend(encoded::find(text, layers));
    if let Some(plain) = Unescaped::new(text, escape::IN_TEXT) {
        found.extend(plain.respell(find(&plain.text, known, layers + 1)));
    }
    found
}

/// Rules out nearly every frame, without copying any of it.
fn may_hold_secret(text: &[u8]) -> bool {
    name::find_at(text, 0).is_some()
        || shape::may_occur(text)
        || login::may_precede_address(text)
        || memchr::memchr3(b'\\', b'%', 0x1b, text).is_some_and(|at| has_hiding_escape(&text[at..]))
}

/// An escape may hide part of a name or a shape: .NET writes `\u0022`, and PHP `\/`. JSON inside a
/// string is full of other escapes, so the search does not stop at each backslash.
fn has_hiding_escape(text: &[u8]) -> bool {
    let hides = |at: usize| {
        matches!(
            text[at..],
            [0x1b, ..]
                | [b'\\', b'u', b'0', b'0', b'1'..=b'7', ..]
                | [b'%', b'2' | b'3', b'A'..=b'F', ..]
        )
    };
    memmem::find(text, br"\/").is_some()
        || memmem::find_iter(text, br"\u").chain(memchr::memchr2_iter(b'%', 0x1b, text)).any(hides)
}

fn in_json(text: &[u8], known: &[&Known], layers: usize) -> Vec<Secret> {
    let judged = |at: &Range<usize>, name: Name<'_>| match name {
        Some((name, look)) => in_string(text, at, |value| judge(value, 0..value.len(), name, look)),
        None => Vec::new(),
    };
    let envelope_depth = if text.trim_ascii_start().starts_with(b"[") { 2 } else { 1 };
    let (mut found, mut outer, mut here) = (Vec::new(), Vec::new(), Container::default());
    // The names of secrets in the latest list of columns, by their place in a row.
    let mut columns = BTreeMap::new();
    for (kind, at) in tokens(text) {
        let token = &text[at.clone()];
        let is_envelope = layers == 0 && outer.len() == envelope_depth;
        match kind {
            b'{' | b'[' => {
                let inner = Container { name: here.name_of_value(), ..Container::default() };
                outer.push(mem::replace(&mut here, inner));
            }
            b'}' | b']' => {
                found.extend(here.pair_value.iter().flat_map(|at| judged(at, here.pair_name)));
                if here.is_web_key {
                    let name = Some((&b"private_key"[..], Look::Mixed));
                    found.extend(here.key_parts.iter().flat_map(|at| judged(at, name)));
                }
                here = outer.pop().unwrap_or_default();
            }
            b':' => here.key = Some(token),
            b',' => here.index += 1,
            b'"' if is_envelope && matches!(here.key, Some(b"id" | b"method")) => {}
            b'"' => {
                found.extend(judged(&at, here.name_of_value()));
                if here.key == Some(b"requestState") && encoded::is_in_state(token, layers) {
                    found.push(Secret::new(text, at.clone(), b"requestState"));
                }
                found.extend(in_string(text, &at, |inner| find(inner, known, layers + 1)));
                match outer.last().filter(|_| here.key.is_none()).map(|it| it.key) {
                    Some(Some(b"columns" | b"column_names" | b"headers" | b"fields")) => {
                        columns.insert(here.index, table::threshold(token).map(|it| (token, it)));
                    }
                    Some(None) => {
                        found.extend(judged(&at, columns.get(&here.index).copied().flatten()))
                    }
                    _ => {}
                }
                match here.key {
                    None if token.starts_with(b"-") => here.pair_name = as_name(token),
                    None => {
                        // Two words in a row are a name and its value less often than an option is.
                        let next = as_name(token).map(|(name, look)| (name, look.max(Look::Long)));
                        found.extend(judged(&at, mem::replace(&mut here.pair_name, next)));
                    }
                    Some(
                        b"name" | b"Name" | b"key" | b"Key" | b"field" | b"ParameterKey" | b"Type",
                    ) => {
                        here.pair_name = as_name(token).or(here.pair_name);
                    }
                    // What a browser's driver is told to type into.
                    Some(b"selector" | b"element" | b"locator" | b"label")
                        if name::mentions_password(token) =>
                    {
                        here.pair_name = Some((b"password", Look::Mixed));
                    }
                    Some(b"value" | b"Value" | b"ParameterValue" | b"text") => {
                        here.pair_value = Some(at)
                    }
                    Some(b"kty") => here.is_web_key = true,
                    Some(b"d" | b"p" | b"q" | b"dp" | b"dq" | b"qi" | b"k") => {
                        here.key_parts.push(at)
                    }
                    Some(_) => {}
                }
            }
            // Of numbers, only one that can be a PIN is a secret.
            _ => {
                let name = here.name_of_value().filter(|(_, look)| *look == Look::Plain);
                let pin = name.filter(|_| token.len() >= 4).map(|it| Secret::new(text, at, it.0));
                found.extend(pin.map(|pin| Secret { quote: "\"".into(), ..pin }));
            }
        }
    }
    found
}

impl<'a> Container<'a> {
    /// Items and a `value` have their container's name. So have other members, if they look the part.
    fn name_of_value(&self) -> Name<'a> {
        let Some(key) = self.key.filter(|key| !key.eq_ignore_ascii_case(b"value")) else {
            return self.name;
        };
        as_name(key).or_else(|| {
            // A key such as `node_modules/pgpass` is a path.
            let (name, look) = self.name.filter(|(name, look)| {
                *look < Look::Random && !name.contains(&b'/') && !name::is_harmless(key)
            })?;
            Some((name, if look <= Look::Mixed { Look::Mixed } else { Look::Random }))
        })
    }
}

fn as_name(spelled: &[u8]) -> Name<'_> {
    let plain = Unescaped::new(spelled, escape::IN_JSON);
    let name = plain.as_ref().map_or(spelled, |plain| &plain.text);
    let is_name = name.len() <= name::MAX_NAME && !name.contains(&b'=');
    Some((spelled, name::threshold(is_name.then_some(name)?)?))
}

/// What `search` finds in the unescaped content of a string, at its places in `text`.
fn in_string(text: &[u8], at: &Range<usize>, search: impl Fn(&[u8]) -> Vec<Secret>) -> Vec<Secret> {
    let mut found = match Unescaped::new(&text[at.clone()], escape::IN_JSON) {
        Some(plain) => plain.respell(search(&plain.text)),
        None => search(&text[at.clone()]),
    };
    for secret in &mut found {
        secret.at = at.start + secret.at.start..at.start + secret.at.end;
    }
    found
}

/// The brackets, commas, keys (`:`), strings (`"`) and numbers of valid JSON, each with its content.
fn tokens(text: &[u8]) -> impl Iterator<Item = (u8, Range<usize>)> {
    let mut next = 0;
    iter::from_fn(move || {
        let start =
            next + text[next..].iter().position(|byte| b"{}[],\"-0123456789".contains(byte))?;
        if text[start] == b'"' {
            let content = json::string_content(text, start);
            next = content.end + 1;
            let is_key = text[next..].trim_ascii_start().starts_with(b":");
            return Some((if is_key { b':' } else { b'"' }, content));
        }
        let number = text[start..].iter().take_while(|byte| b"+-.eE0123456789".contains(byte));
        next = start + number.count().max(1);
        Some((text[start], start..next))
    })
}
