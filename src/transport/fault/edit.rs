//! The actions that change a message. Each leaves every other byte of it as it was.

use serde_json::{Value, value::RawValue};

use super::rule::{Action, Rule};
use crate::{
    protocol::json::{self, Kind},
    transport::error_frame,
};

/// The message as the rules leave it, in their order. A rule that finds nothing to change is
/// logged and taken out.
pub fn apply(message: &str, rules: &mut Vec<Rule>) -> String {
    let mut message = message.to_owned();
    rules.retain(|Rule { text, action, .. }| {
        let edited = match action {
            Action::Error(code) => find(&message, "/id").map(|id| error(id.get(), *code)),
            Action::WrongId => wrong_id(&message),
            Action::Set(pointer, value) => replace(&message, pointer, value).or_else(|| {
                let added = add(&message, pointer, value)?;
                tracing::warn!("--fault {text}: the message had no such field, so it was added");
                Some(added)
            }),
            Action::Remove(pointer) => remove(&message, pointer),
            _ => return true,
        };
        let Some(edited) = edited else {
            tracing::warn!("--fault {text}: the message has no such field, so nothing was changed");
            return false;
        };
        message = edited;
        true
    });
    message
}

pub fn error(id: &str, code: i64) -> String {
    error_frame(Some(id), code, "Injected by --fault")
}

/// An id of the same type that no other request is likely to have.
fn wrong_id(message: &str) -> Option<String> {
    let wrong = match find(message, "/id")?.get() {
        "987654321" => "987654322".into(),
        id if id.starts_with('"') => id.replacen('"', "\"wrong-", 1),
        _ => "987654321".into(),
    };
    replace(message, "/id", &wrong)
}

fn replace(text: &str, pointer: &str, value: &str) -> Option<String> {
    let span = json::span(text, find(text, pointer)?);
    Some([&text[..span.start], value, &text[span.end..]].concat())
}

/// Adds a last member to an object or, at `-`, a last item to an array.
fn add(text: &str, pointer: &str, value: &str) -> Option<String> {
    let (parent, token) = pointer.rsplit_once('/')?;
    let parent = find(text, parent)?;
    let key = match Kind::of(parent) {
        Kind::Object => format!("{}:", Value::from(json::pointer_key(token))),
        Kind::Array if token == "-" => String::new(),
        _ => return None,
    };
    let (before, after) = text.split_at(json::span(text, parent).end - 1);
    let comma = if before.trim_end().ends_with(['{', '[']) { "" } else { "," };
    Some([before, comma, &key, value, after].concat())
}

/// Takes out a value with its key, and one comma.
fn remove(text: &str, pointer: &str) -> Option<String> {
    let span = json::span(text, find(text, pointer)?);
    let marks = json::structure(&text.as_bytes()[..span.start]);
    let (at, mark) = marks.filter(|(_, byte)| b",{[".contains(byte)).last()?;
    let after = &text[span.end..];
    Some(match mark {
        b',' => [&text[..at], after].concat(),
        _ => [&text[..=at], after.trim_start().strip_prefix(',').unwrap_or(after)].concat(),
    })
}

/// The value at exactly this pointer.
fn find<'a>(text: &'a str, pointer: &str) -> Option<&'a RawValue> {
    pointer.split('/').skip(1).try_fold(serde_json::from_str(text).ok()?, json::child)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn other_bytes_stay_and_a_miss_changes_nothing() {
        let text = r#"{ "a/b" : [1.50, 1e999], "c" : "\u0061" }"#;
        assert_eq!(remove(text, "/a~1b/0").unwrap(), text.replace("1.50,", ""));
        assert_eq!(remove(text, "/c").unwrap(), r#"{ "a/b" : [1.50, 1e999] }"#);
        assert_eq!(replace(text, "/a~1b/1", "null").unwrap(), text.replace("1e999", "null"));
        assert_eq!(add(text, "/a~1b/-", "7").unwrap(), text.replace(']', ",7]"));
        for pointer in ["/a~1b/2", "/c/0", "/x/y"] {
            assert_eq!((remove(text, pointer), add(text, pointer, "7")), (None, None));
        }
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
