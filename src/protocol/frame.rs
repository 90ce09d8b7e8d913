//! Builds frames: one message as one line of JSON. An id is JSON text, and is never respelled.

use bytes::Bytes;
use serde_json::{Map, Value, json};

use super::json;

/// Params, a result or an error.
#[derive(Clone, Copy)]
pub enum Body<'a> {
    Value(&'a Value),
    /// JSON text on one line, which is sent as it is spelled.
    Text(&'a str),
    /// An array with a text block for each.
    TextBlocks(&'a [String]),
    /// An object, and more members for it.
    Extended(&'a Map<String, Value>, &'a [Option<Member<'a>>]),
}

/// A key that needs no escapes, and its value.
pub type Member<'a> = (&'a str, Body<'a>);

/// A request or, without an id, a notification.
pub fn call(id: Option<&str>, method: &str, params: Option<Body<'_>>) -> Bytes {
    let params = params.map(|params| ("params", params));
    build(id, [("method", Body::Value(&method.into()))].into_iter().chain(params))
}

/// A response whose outcome is a `result` or an `error`.
pub fn response(id: Option<&str>, outcome: Result<Body<'_>, Body<'_>>) -> Bytes {
    build(id, [outcome.map_or_else(|error| ("error", error), |result| ("result", result))])
}

/// An error response that has no `data`.
pub fn error(id: Option<&str>, code: i64, message: &str) -> Bytes {
    response(id, Err(Body::Value(&json!({ "code": code, "message": message }))))
}

fn build<'a>(id: Option<&'a str>, members: impl IntoIterator<Item = Member<'a>>) -> Bytes {
    let mut frame = Vec::with_capacity(512);
    frame.extend(br#"{"jsonrpc":"2.0""#);
    for (key, body) in id.map(|id| ("id", Body::Text(id))).into_iter().chain(members) {
        add_member(key, body, &mut frame);
    }
    frame.push(b'}');
    escape_line_separators(frame)
}

fn add_member(key: &str, body: Body<'_>, out: &mut Vec<u8>) {
    let separator = if out.ends_with(b"{") { "\"" } else { ",\"" };
    [separator, key, "\":"].iter().for_each(|part| out.extend(part.as_bytes()));
    match body {
        Body::Value(value) => json::write(value, out),
        Body::Text(text) => out.extend(text.as_bytes()),
        Body::TextBlocks(texts) => json::write_each(*b"[]", texts, out, |text, out| {
            out.extend(br#"{"type":"text","text":"#);
            json::write_string(text, out);
            out.push(b'}');
        }),
        Body::Extended(object, more) => {
            json::write_object(object, out);
            // Its closing brace comes after the added members.
            out.pop();
            more.iter().flatten().for_each(|(key, body)| add_member(key, *body, out));
            out.push(b'}');
        }
    }
}

/// U+2028 and U+2029 are valid JSON as they are, but Node's line reader splits on them.
fn escape_line_separators(frame: Vec<u8>) -> Bytes {
    let is_separator = |at| matches!(frame[at..], [0xE2, 0x80, 0xA8 | 0xA9, ..]);
    if !memchr::memchr_iter(0xE2, &frame).any(is_separator) {
        return frame.into();
    }
    let text = String::from_utf8_lossy(&frame);
    text.replace('\u{2028}', "\\u2028").replace('\u{2029}', "\\u2029").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_and_text_keep_their_spelling_and_line_separators_are_escaped() {
        let request = call(Some("1.0"), "m", Some(Body::Text("[1e999,\"\u{2028}\"]")));
        assert_eq!(request, r#"{"jsonrpc":"2.0","id":1.0,"method":"m","params":[1e999,"\u2028"]}"#);
        assert_eq!(error(None, 7, "no"), r#"{"jsonrpc":"2.0","error":{"code":7,"message":"no"}}"#);
    }
}
