//! A few words for a message.

use std::borrow::Cow;

use serde_json::{Value, value::RawValue};

use super::Outcome;
use crate::{
    protocol::json::{self, Members},
    text::{Escaped, clip, counted},
};

const MAX_LABEL_BYTES: usize = 240;

/// The start of a text from the wire, safe to display.
pub fn label(text: &str) -> Box<str> {
    let more = if text.len() > MAX_LABEL_BYTES { "…" } else { "" };
    format!("{}{more}", Escaped(clip(text, MAX_LABEL_BYTES))).into()
}

/// The start of a frame, whatever its bytes.
pub fn frame(frame: &[u8]) -> Box<str> {
    label(&String::from_utf8_lossy(&frame[..frame.len().min(2 * MAX_LABEL_BYTES)]))
}

/// The members of a value; none unless it is an object.
pub fn members(value: Option<&RawValue>) -> Members<'_> {
    value.and_then(Members::of).unwrap_or_default()
}

/// A string's text, or any other value's JSON.
fn text(value: &RawValue) -> Cow<'_, str> {
    json::string(value).unwrap_or_else(|| legible(value.get()))
}

/// JSON with letters in place of the `\u` escapes that some encoders put for all but ASCII.
pub fn legible(json: &str) -> Cow<'_, str> {
    let value = json.contains(r"\u").then(|| serde_json::from_str::<Value>(json).ok());
    value.flatten().map_or(json.into(), |value| value.to_string().into())
}

fn items(value: &RawValue) -> Option<Vec<&RawValue>> {
    serde_json::from_str(value.get()).ok()
}

/// The values under those of `keys` that are there and say something, in a line.
fn values(object: &Members<'_>, keys: &[&str]) -> String {
    let mut line = String::new();
    for value in keys.iter().filter_map(|key| object.get(key)).map(text) {
        if !matches!(&*value, "" | "{}" | "null") {
            line.push_str(if line.is_empty() { "" } else { " " });
            line.push_str(clip(&value, 2 * MAX_LABEL_BYTES));
        }
    }
    line
}

/// The name and version of a client or server.
pub fn program(info: Option<&RawValue>) -> Box<str> {
    label(&values(&members(info), &["name", "version"]))
}

/// What a request or notification is about.
pub fn subject(method: &str, params: &Members<'_>) -> Box<str> {
    let of = |keys| values(params, keys);
    label(&match method {
        "initialize" => return program(params.get("clientInfo")),
        "completion/complete" => values(&members(params.get("argument")), &["name", "value"]),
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

/// How a request ended, given its `result` or `error`.
pub fn answer(outcome: Result<&Members<'_>, &Members<'_>>) -> (Outcome, Box<str>) {
    let result = match outcome {
        Ok(result) => result,
        Err(error) => return (Outcome::Error, label(&values(error, &["code", "message"]))),
    };
    if result.string("resultType").as_deref() == Some("input_required") {
        let requests = members(result.get("inputRequests"));
        let methods: Vec<_> =
            requests.iter().filter_map(|(_, asked)| Members::of(asked)?.string("method")).collect();
        return (Outcome::Input, label(&methods.join(", ")));
    }
    let is_error = result.get("isError").is_some_and(|flag| flag.get() == "true");
    let gist = content(result).or_else(|| list(result)).unwrap_or_else(|| {
        values(result, &["protocolVersion", "supportedVersions", "status", "action", "model"])
    });
    (if is_error { Outcome::Error } else { Outcome::Ok }, label(&gist))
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
