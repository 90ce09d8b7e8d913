//! Short texts for rows: what a message is about, and what its reply says.

use std::borrow::Cow;

use serde_json::Value;

use crate::{
    protocol::{
        Envelope, Message, Start,
        json::{Json, Kind},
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
fn text<'a>(value: &'a Json<'_>) -> Cow<'a, str> {
    value.as_str().map_or_else(|| legible(value.raw().get()), Cow::Borrowed)
}

/// JSON with letters in place of the `\u` escapes that some encoders put for all but ASCII.
fn legible(json: &str) -> Cow<'_, str> {
    let value = json.contains(r"\u").then(|| serde_json::from_str::<Value>(json).ok());
    value.flatten().map_or(json.into(), |value| value.to_string().into())
}

/// The values under those of `keys` that are present and not empty, joined by spaces.
fn values(object: &Json<'_>, keys: &[&str]) -> String {
    let values = keys.iter().map(|key| object.get(key)).map(text);
    let values = Vec::from_iter(values.filter(|value| !matches!(&**value, "" | "{}" | "null")));
    Vec::from_iter(values.iter().map(|value| clip(value, 2 * MAX_LABEL_BYTES))).join(" ")
}

/// What a request or notification is about.
pub fn subject(method: &str, params: Option<&Json<'_>>) -> Box<str> {
    let params = params.unwrap_or(Json::null());
    let of = |keys| values(params, keys);
    let within = |key, keys| values(params.get(key), keys);
    new(&match method {
        "initialize" => within("clientInfo", &["name", "version"]),
        "completion/complete" => within("argument", &["name", "value"]),
        "notifications/cancelled" => format!("id {}", of(&["requestId", "reason"])),
        "notifications/progress" if params.member("total").is_some() => {
            format!("{} of {}", of(&["progress"]), of(&["total", "message"]))
        }
        _ if params.get("cursor").is_string() => "next page".into(),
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
        Ok(Message::Response { outcome: Ok(body), .. }) => result(body),
        Ok(Message::Response { outcome: Err(error), .. }) => values(error, &["code", "message"]),
        Err(cause) if !is_refusal => cause.to_string(),
        _ => return frame(envelope.text().as_bytes()),
    })
}

fn result(result: &Json<'_>) -> String {
    let requests = result.get("inputRequests");
    if requests.is_object() {
        let methods = requests.members().filter_map(|(_, asked)| asked.get("method").as_str());
        return methods.collect::<Vec<_>>().join(", ");
    }
    content(result).or_else(|| list(result)).unwrap_or_else(|| {
        values(result, &["protocolVersion", "supportedVersions", "status", "action", "model"])
    })
}

/// The first text of a tool's result or a resource, or else its type.
fn content(result: &Json<'_>) -> Option<String> {
    let first = result.member("content").or(result.member("contents"))?.items().next()?;
    let text = ["text", "mimeType", "type"].into_iter().find_map(|key| first.get(key).as_str())?;
    Some(clip(text, 2 * MAX_LABEL_BYTES).split_whitespace().collect::<Vec<_>>().join(" "))
}

fn list(result: &Json<'_>) -> Option<String> {
    let lists =
        ["tools", "resources", "resourceTemplates", "prompts", "messages", "roots", "tasks"];
    let key = lists.into_iter().find(|key| result.get(key).kind() == Kind::Array)?;
    let more = if result.get("nextCursor").is_string() { ", and more" } else { "" };
    Some(format!("{}{more}", counted(result.get(key).len() as u64, key.trim_end_matches('s'))))
}

/// How a server was started: each part with its label.
pub fn start_parts(start: &Start) -> [(&'static str, String); 4] {
    [
        ("command", shell_words::join(&start.command)),
        ("folder", start.folder.clone()),
        ("PATH", start.path.clone()),
        ("variables", start.variables.join(" ")),
    ]
}
