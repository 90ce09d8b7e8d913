//! Draws a reply for a person, saves its media, and finds its fields.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
};

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use indicatif::HumanBytes;
use serde_json::Value;

use super::arguments::first_step;
use crate::{
    cli::terminal::{BOLD, DIM, RED},
    client::{
        Reply,
        schema::{array, as_typed},
    },
    protocol::json::{self, Members, RawBuf, RawValue, pretty},
    text::{Escaped, as_lines},
};

/// The endings that saved files may have: a word of their media type, or the usual ending for such
/// a word. A server picks no other.
const ENDINGS: [&str; 9] = ["png", "gif", "webp", "svg", "wav", "ogg", "mp4", "pdf", "json"];
const OTHER_ENDINGS: [(&str, &str); 4] =
    [("jpeg", "jpg"), ("audio/mpeg", "mp3"), ("gzip", "gz"), ("text/", "txt")];

/// The text of a tool's result, a prompt, a resource or an error. Media go to the folder `save`.
pub fn render(reply: &Reply, save: Option<&Path>) -> anyhow::Result<String> {
    let value = json::to_value(&reply.json);
    if reply.is_error {
        let (code, message) =
            (as_lines(&value["code"].to_string()), as_lines(&as_typed(&value["message"])));
        let data =
            reply.get::<&RawValue>(&["data"]).map(|data| format!("\n{}", pretty(data.get())));
        return Ok(format!("{RED}error {code}:{RED:#} {message}{}", data.unwrap_or_default()));
    }
    let (blocks, mut parts) = (array(&value["content"]), Vec::new());
    let structured =
        value.get("structuredContent").filter(|it| !it.is_null() && !wraps(it, blocks));
    for block in blocks.iter().chain(array(&value["contents"])) {
        if structured.is_none_or(|structured| !spells(block, structured)) {
            parts.push(render_block(block, save)?);
        }
    }
    for message in array(&value["messages"]) {
        let text = render_block(&message["content"], save)?;
        parts.push(format!("{BOLD}{}:{BOLD:#} {text}", Escaped(&as_typed(&message["role"]))));
    }
    let spelled = structured.and(reply.get::<&RawValue>(&["structuredContent"]));
    parts.extend(spelled.map(|it| pretty(it.get())));
    let is_known = ["content", "contents", "messages"].iter().any(|key| value[key].is_array());
    let text = match parts.is_empty() {
        true if is_known => format!("{DIM}(no content){DIM:#}"),
        true => pretty(reply.json.get()),
        false => parts.join("\n"),
    };
    Ok(if reply.is_failure() { format!("{RED}failed:{RED:#} {text}") } else { text })
}

/// Whether a block is this value as text.
fn spells(block: &Value, value: &Value) -> bool {
    let Some(text) = block["text"].as_str() else { return false };
    value == text || serde_json::from_str::<Value>(text).is_ok_and(|parsed| parsed == *value)
}

/// Whether structured content is only the object that an SDK has to put around a function's value.
fn wraps(structured: &Value, blocks: &[Value]) -> bool {
    let only = structured.as_object().filter(|it| it.len() == 1);
    let Some(value) = only.and_then(|it| it.get("result").or(it.get("content"))) else {
        return false;
    };
    let is_spread = value.is_array() && blocks.len() > 1;
    let items = if is_spread { array(value) } else { std::slice::from_ref(value) };
    items.len() == blocks.len() && blocks.iter().zip(items).all(|(block, item)| spells(block, item))
}

/// A content block, or one of a resource's contents.
pub fn render_block(block: &Value, save: Option<&Path>) -> anyhow::Result<String> {
    let body = block.get("resource").unwrap_or(block);
    let kind = block["type"].as_str().unwrap_or("resource");
    let mut facts = vec![if kind == "resource_link" { "link" } else { kind }.to_owned()];
    let labels = ["uri", "name", "mimeType"].iter().filter_map(|key| body[key].as_str());
    facts.extend(labels.map(String::from));
    let text = body["text"].as_str();
    let encoded = body["data"].as_str().or(body["blob"].as_str());
    let decoded =
        encoded.map(|it| BASE64_STANDARD_NO_PAD.decode(it.replace(['\r', '\n', '='], "")));
    let bytes = match (text, &decoded) {
        (Some(text), _) if kind == "text" || save.is_none() && block.get("resource").is_none() => {
            return Ok(as_lines(text));
        }
        (Some(text), _) => Some(text.as_bytes()),
        (None, Some(decoded)) => {
            decoded.as_deref().inspect_err(|_| facts.push("not Base64".into())).ok()
        }
        (None, None) if kind == "resource_link" => None,
        (None, None) => return Ok(pretty(&block.to_string())),
    };
    facts.extend(bytes.map(|bytes| HumanBytes(bytes.len() as u64).to_string()));
    match (bytes, save) {
        (Some(bytes), Some(folder)) => {
            let media_type = body["mimeType"].as_str().or(text.and(Some("text/plain")));
            let saved = store(folder, kind, media_type.unwrap_or_default(), bytes);
            facts.push(saved.with_context(|| format!("cannot save to {}", folder.display()))?);
        }
        (Some(_), None) if text.is_none() => facts.push("--save DIR keeps it".into()),
        _ => {}
    }
    let shown = text.filter(|_| save.is_none()).map(|text| format!("\n{}", as_lines(text)));
    Ok(format!("{DIM}[{}]{DIM:#}{}", Escaped(&facts.join(", ")), shown.unwrap_or_default()))
}

/// Writes a new file, whose name owes nothing to the server's text. Says where it is.
fn store(folder: &Path, kind: &str, media_type: &str, bytes: &[u8]) -> io::Result<String> {
    let stem = ["image", "audio"].into_iter().find(|it| *it == kind).unwrap_or("resource");
    let media_type = media_type.to_lowercase();
    let mut endings = ENDINGS.map(|it| (it, it)).into_iter().chain(OTHER_ENDINGS);
    let ending = endings.find(|(word, _)| media_type.contains(word)).map_or("bin", |it| it.1);
    fs::create_dir_all(folder)?;
    let mut number = 1;
    loop {
        let path = folder.join(format!("{stem}-{number}.{ending}"));
        match File::create_new(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
            file => return file?.write_all(bytes).map(|()| format!("saved as {}", path.display())),
        }
    }
}

/// The value at a path such as `.items[0].id`: in the structured content, in text that is JSON, in
/// the `result` that an SDK wraps a value in, or in the result itself.
pub fn field(reply: &Reply, path: &str) -> Option<RawBuf> {
    let find = |pointer| json::find(reply.json.get(), pointer);
    let text = find("/content/0/text").or_else(|| find("/contents/0/text"));
    let decoded = text.and_then(json::string);
    let parsed = decoded.as_deref().and_then(|text| serde_json::from_str(text).ok());
    let structured = reply.get::<&RawValue>(&["structuredContent"]);
    let wrapped = structured
        .and_then(|it| Members::of(it).filter(|it| it.iter().count() == 1)?.get("result"));
    let walk = |mut value| {
        let mut rest = path;
        while !rest.is_empty() {
            let step;
            (step, rest) = first_step(rest.strip_prefix('.').unwrap_or(rest));
            value = json::child(value, &json::pointer_token(step))?;
        }
        Some(value)
    };
    let roots = [wrapped, structured, parsed, text, Some(&*reply.json)];
    roots.into_iter().flatten().find_map(walk).map(RawValue::to_owned)
}
