//! Edits JSON text, and leaves every other byte of it as it was.

use std::{collections::HashMap, ops::Range};

use serde_json::Value;

use super::json::{self, Kind, Members, RawValue};

/// A range of the text, and what takes its place.
pub type Edit = (Range<usize>, String);

/// The text with these edits made. They must not overlap.
pub fn apply<'a>(text: &str, edits: impl IntoIterator<Item = &'a Edit>) -> String {
    let mut edits = Vec::from_iter(edits);
    edits.sort_by_key(|(at, _)| (at.start, at.end));
    let (mut edited, mut done) = (String::new(), 0);
    for (at, new) in edits {
        edited.extend([text.get(done..at.start).unwrap_or_default(), new]);
        done = at.end;
    }
    edited + &text[done..]
}

/// The text with `new` in place of `old`, which borrows from it.
pub fn replace_value(text: &str, old: &RawValue, new: &str) -> String {
    apply(text, [&(json::span(text, old), new.into())])
}

/// The text with `new` at this JSON pointer; `None` if no value is there.
pub fn replace(text: &str, pointer: &str, new: &str) -> Option<String> {
    Some(replace_value(text, json::find(text, pointer)?, new))
}

/// Adds a last member to an object or, at `-`, a last item to an array.
pub fn add(text: &str, pointer: &str, new: &str) -> Option<String> {
    let (parent, token) = pointer.rsplit_once('/')?;
    let parent = json::find(text, parent)?;
    let key = match Kind::of(parent) {
        Kind::Object => format!("{}:", Value::from(json::pointer_key(token))),
        Kind::Array if token == "-" => String::new(),
        _ => return None,
    };
    let values = values_of(parent);
    Some(apply(text, [&List::new(text, parent, &values).insert(values.len(), &(key + new))]))
}

/// Takes out the value at this JSON pointer, with its key.
pub fn remove(text: &str, pointer: &str) -> Option<String> {
    let (parent, token) = pointer.rsplit_once('/')?;
    let parent = json::find(text, parent)?;
    let (old, values) = (json::child(parent, token)?, values_of(parent));
    let index = values.iter().position(|value| std::ptr::eq(*value, old))?;
    Some(apply(text, [&(List::new(text, parent, &values).remove(index), String::new())]))
}

/// The text of an object with these members, whose values are JSON text.
pub fn object<'a>(members: impl IntoIterator<Item = (&'a str, impl AsRef<str>)>) -> String {
    let members = members.into_iter();
    let members = members.map(|(key, value)| format!("{}:{}", Value::from(key), value.as_ref()));
    format!("{{{}}}", members.collect::<Vec<_>>().join(","))
}

/// The members of two objects, with those of the second winning.
pub fn merge(first: &str, second: &str) -> String {
    let [first, second] = [first, second].map(|text| Members::parse(text).unwrap_or_default());
    let kept = first.iter().filter(|(key, _)| second.get(key).is_none());
    object(kept.chain(second.iter()).map(|(key, value)| (key, value.get())))
}

/// The text of `edited`, a value that was decoded from `original` and then changed. Each part that
/// was not changed keeps its spelling, so no number is rounded.
pub fn respell(edited: &Value, original: Option<&RawValue>) -> String {
    match (edited, original) {
        (_, Some(original)) if json::to_value(original) == *edited => json::compact(original.get()),
        (Value::Object(members), Some(_)) => {
            let original = Members::or_empty(original);
            let original: HashMap<_, _> = original.iter().collect();
            object(
                members
                    .iter()
                    .map(|(key, value)| (&**key, respell(value, original.get(&**key).copied()))),
            )
        }
        (Value::Array(items), Some(original)) => {
            let mut original = values_of(original).into_iter();
            let items: Vec<_> = items.iter().map(|item| respell(item, original.next())).collect();
            format!("[{}]", items.join(","))
        }
        _ => edited.to_string(),
    }
}

fn values_of(parent: &RawValue) -> Vec<&RawValue> {
    match Members::of(parent) {
        Some(members) => members.iter().map(|(_, value)| value).collect(),
        None => json::items(parent).unwrap_or_default(),
    }
}

/// Edits the members of an object or the items of an array, which must be edited in order.
pub struct List<'a> {
    text: &'a str,
    /// Just past the opening bracket.
    start: usize,
    values: &'a [&'a RawValue],
    removed: usize,
    added: bool,
}

impl<'a> List<'a> {
    pub fn new(text: &'a str, whole: &RawValue, values: &'a [&'a RawValue]) -> Self {
        Self { text, start: json::span(text, whole).start + 1, values, removed: 0, added: false }
    }

    /// Where the first `count` members or items end.
    fn end_of(&self, count: usize) -> usize {
        self.values[..count].last().map_or(self.start, |value| json::span(self.text, value).end)
    }

    fn start_of(&self, index: usize) -> usize {
        let rest = &self.text[self.end_of(index)..];
        self.text.len() - rest.trim_start_matches([',', ' ', '\t', '\r', '\n']).len()
    }

    /// The space, if any, that this object has between a colon and its value.
    pub fn after_colon(&self) -> &'static str {
        let spaced = |value| self.text[..json::span(self.text, value).start].ends_with(' ');
        if self.values.first().copied().is_some_and(spaced) { " " } else { "" }
    }

    /// The text to take out, with one comma: the one before it, unless nothing is left there.
    pub fn remove(&mut self, index: usize) -> Range<usize> {
        let is_first = self.removed == index;
        self.removed += 1;
        if !is_first {
            self.end_of(index)..self.end_of(index + 1)
        } else if index + 1 < self.values.len() {
            self.start_of(index)..self.start_of(index + 1)
        } else {
            self.start_of(index)..self.end_of(index + 1)
        }
    }

    /// Puts `new`, which has its key if this is an object, before the value at `index`.
    pub fn insert(&mut self, index: usize, new: &str) -> Edit {
        let indent = &self.text[self.start..self.start_of(0)];
        let (at, text) = if index < self.values.len() {
            (self.start_of(index), format!("{new},{indent}"))
        } else if self.added || self.removed < self.values.len() {
            (self.end_of(index), format!(",{indent}{new}"))
        } else {
            (self.end_of(index), new.to_owned())
        };
        self.added = true;
        (at..at, text)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn other_bytes_stay_and_a_miss_changes_nothing() {
        let text = r#"{ "a/b" : [1.50, 1e999], "c" : "\u0061" }"#;
        assert_eq!(remove(text, "/a~1b/0").unwrap(), text.replace("1.50, ", ""));
        assert_eq!(remove(text, "/c").unwrap(), r#"{ "a/b" : [1.50, 1e999] }"#);
        assert_eq!(replace(text, "/a~1b/1", "null").unwrap(), text.replace("1e999", "null"));
        assert_eq!(add(text, "/a~1b/-", "7").unwrap(), text.replace(']', ",7]"));
        for pointer in ["/a~1b/2", "/c/0", "/x/y"] {
            assert_eq!((remove(text, pointer), add(text, pointer, "7")), (None, None));
        }
    }

    #[test]
    fn what_an_edit_left_alone_keeps_its_spelling() {
        let text = r#"{"a": [{"n": 1234567890123456789012, "old": 1}, 1e999], "s": "\ud800"}"#;
        let original = serde_json::from_str(text).unwrap();
        let mut value = json::to_value(original);
        value["a"][0]["old"] = 2.into();
        value["new"] = true.into();
        let edited =
            r#"{"a":[{"n":1234567890123456789012,"old":2},1e999],"s":"\ud800","new":true}"#;
        assert_eq!(respell(&value, Some(original)), edited);
    }

    #[test]
    fn edits_agree_with_those_of_a_parsed_value() {
        let mut rng = fastrand::Rng::with_seed(8);
        let read = |text: Option<String>| serde_json::from_str::<Value>(&text.unwrap()).unwrap();
        for _ in 0..2000 {
            let mut value = json!([json::tests::arbitrary(&mut rng, 3)]);
            let keys = value[0].as_object().map(|members| members.keys().cloned());
            let Some(key) = rng.choice(Vec::from_iter(keys.into_iter().flatten())) else {
                continue;
            };
            let (text, pointer) =
                (format!("{value:#}"), format!("/0/{}", json::pointer_token(&key)));
            value[0][&key] = 7.into();
            assert_eq!(read(replace(&text, &pointer, "7")), value);
            let removed = remove(&text, &pointer);
            assert_eq!(read(add(removed.as_ref().unwrap(), &pointer, "7")), value);
            value[0].as_object_mut().unwrap().shift_remove(&key);
            assert_eq!(read(removed), value);
        }
    }
}
