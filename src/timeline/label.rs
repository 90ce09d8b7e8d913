//! Short texts for rows: what a message is about, and what its reply says.

use std::borrow::Cow;

use serde_json::Value;

use crate::{
    protocol::{
        Envelope, Message,
        json::{self, Members, RawValue, items},
    },
    text::{Escaped, clip, counted},
};

const MAX_LABEL_BYTES: usize = 240;

/// The start of a text from the wire, safe to display.
pub fn new(text: &str) -> Box<str> {
    let more = if text.len() > MAX_LABEL_BYTES { "…" } else { "" };
    format!("{}{more}", Escaped(clip(text, MAX_LABEL_BYTES))).into()
}

/// The start of a frame, whatever its bytes.
pub fn frame(frame: &[u8]) -> Box<str> {
    new(&String::from_utf8_lossy(&frame[..frame.len().min(2 * MAX_LABEL_BYTES)]))
}

/// A string's text, or any other value's JSON.
fn text(value: &RawValue) -> Cow<'_, str> {
    json::string(value).unwrap_or_else(|| legible(value.get()))
}

/// JSON with letters in place of the `\u` escapes that some encoders put for all but ASCII.
fn legible(json: &str) -> Cow<'_, str> {
    let value = json.contains(r"\u").then(|| serde_json::from_str::<Value>(json).ok());
    value.flatten().map_or(json.into(), |value| value.to_string().into())
}

/// The values under those of `keys` that are present and not empty, joined by spaces.
fn values(object: &Members<'_>, keys: &[&str]) -> String {
    let values = keys.iter().filter_map(|key| object.get(key)).map(text);
    let values = Vec::from_iter(values.filter(|value| !matches!(&**value, "" | "{}" | "null")));
    Vec::from_iter(values.iter().map(|value| clip(value, 2 * MAX_LABEL_BYTES))).join(" ")
}

/// What a request or notification is about.
pub fn subject(method: &str, params: Option<&RawValue>) -> Box<str> {
    let params = Members::or_empty(params);
    let of = |keys| values(&params, keys);
    let within = |key, keys| values(&Members::or_empty(params.get(key)), keys);
    new(&match method {
        "initialize" => within("clientInfo", &["name", "version"]),
        "completion/complete" => within("argument", &["name", "value"]),
        "notifications/cancelled" => format!("id {}", of(&["requestId", "reason"])),
        "notifications/progress" if params.get("total").is_some() => {
            format!("{} of {}", of(&["progress"]), of(&["total", "message"]))
        }
        _ if params.string("cursor").is_some() => "next page".into(),
        _ => of(&[
            "name",
            "uri",
            "taskId",
            "status",
            "level",
            "progress",
            "message",
            "data",
            "arguments",
            "notifications",
        ]),
    })
}

/// What a response says. The body of an HTTP refusal need not be a valid message.
pub fn answer(envelope: &Envelope<'_>, is_refusal: bool) -> Box<str> {
    new(&match envelope.message() {
        Ok(Message::Response { outcome: Ok(body), .. }) => result(&Members::or_empty(Some(body))),
        Ok(Message::Response { outcome: Err(error), .. }) => {
            values(&Members::or_empty(Some(error)), &["code", "message"])
        }
        Err(cause) if !is_refusal => cause.to_string(),
        _ => return frame(envelope.text.as_bytes()),
    })
}

fn result(result: &Members<'_>) -> String {
    if let Some(requests) = result.get("inputRequests").and_then(Members::of) {
        let methods = requests.iter().filter_map(|(_, asked)| Members::of(asked)?.string("method"));
        return methods.collect::<Vec<_>>().join(", ");
    }
    content(result).or_else(|| list(result)).unwrap_or_else(|| {
        values(result, &["protocolVersion", "supportedVersions", "status", "action", "model"])
    })
}

/// The first text of a tool's result or a resource, or else its type.
fn content(result: &Members<'_>) -> Option<String> {
    let blocks = items(result.get("content").or(result.get("contents"))?)?;
    let first = Members::of(blocks.first()?)?;
    let text = ["text", "mimeType", "type"].into_iter().find_map(|key| first.string(key))?;
    Some(clip(&text, 2 * MAX_LABEL_BYTES).split_whitespace().collect::<Vec<_>>().join(" "))
}

fn list(result: &Members<'_>) -> Option<String> {
    let lists =
        ["tools", "resources", "resourceTemplates", "prompts", "messages", "roots", "tasks"];
    let (key, list) = lists.into_iter().find_map(|key| Some((key, items(result.get(key)?)?)))?;
    let more = if result.string("nextCursor").is_some() { ", and more" } else { "" };
    Some(format!("{}{more}", counted(list.len() as u64, key.trim_end_matches('s'))))
}
