//! What tools, prompts and resources give back.

use std::{any::Any, fmt::Display, mem};

use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use super::schema;
use crate::{
    protocol::{
        Revision,
        json::{self, Kind, RawBuf},
    },
    server::{Call, Object, Result, call::Spelled, object},
};

/// The content of a tool's result or of a prompt. A string converts to one text block.
///
/// ```
/// use mcp_loupe::Output;
///
/// let output = Output::from("It is 21 °C.").structured(serde_json::json!({ "celsius": 21 }));
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Output {
    blocks: Vec<Value>,
    /// The text blocks that follow the others.
    texts: Vec<String>,
    structured: Option<RawBuf>,
    raw: Option<Object>,
}

impl Output {
    /// A whole result, written by hand for revision 2026-07-28 and sent as it is.
    pub fn raw(result: serde_json::Map<String, Value>) -> Self {
        Self { raw: Some(result), ..Self::default() }
    }

    /// A value as JSON text and, if it is an object, as structured content too. A string is just its
    /// text, and `()` or `None` is no content.
    pub fn json(value: impl Serialize) -> Result<Self> {
        let encoded = RawBuf::encode(&value)?;
        Ok(match Kind::of(&encoded) {
            Kind::Null => Self::default(),
            Kind::String => encoded.decode::<String>()?.into(),
            Kind::Object => Self { structured: Some(encoded.clone()), ..encoded.get().into() },
            _ => encoded.get().into(),
        })
    }

    /// A struct as structured content, with its `Display` form as the text in place of JSON.
    pub fn readable(value: impl Display + Serialize) -> Result<Self> {
        Ok(Self { structured: Some(RawBuf::encode(&value)?), ..value.to_string().into() })
    }

    /// Adds text.
    pub fn text(mut self, text: impl Into<String>) -> Self {
        self.texts.push(text.into());
        self
    }

    /// Adds an image or, if the MIME type says so, audio.
    pub fn media(self, mime_type: &str, data: &[u8]) -> Self {
        let kind = if mime_type.starts_with("audio/") { "audio" } else { "image" };
        self.block(
            json!({ "type": kind, "data": BASE64_STANDARD.encode(data), "mimeType": mime_type }),
        )
    }

    /// Adds any content block, such as a `resource_link`.
    pub fn block(mut self, block: Value) -> Self {
        self.blocks = self.take_blocks();
        self.blocks.push(block);
        self
    }

    /// Sets a tool's `structuredContent`. Clients before 2025-06-18 see only the blocks.
    pub fn structured(mut self, content: Value) -> Self {
        self.structured = RawBuf::encode(&content).ok();
        self
    }

    /// This output as the result of `tools/call`.
    pub fn into_result(mut self) -> serde_json::Map<String, Value> {
        self.raw.take().unwrap_or_else(|| {
            let mut result = object([("content", self.take_blocks().into())]);
            if let Some(content) = self.structured {
                result.insert("structuredContent".into(), json::to_value(&content));
            }
            result
        })
    }

    /// Like [`Output::into_result`], but leaves text and structured content with the call, since
    /// making values of them costs most of a call. Structured content that an older client may need
    /// rewritten stays in the result: any before 2025-06-18, and any that is no object.
    pub(super) fn into_reply(mut self, call: &Call) -> Object {
        let needs_rewriting = |content: &RawBuf| {
            call.revision() < Revision::V2025_06_18 || Kind::of(content) != Kind::Object
        };
        if self.raw.is_some() || self.structured.as_ref().is_some_and(needs_rewriting) {
            return self.into_result();
        }
        let texts = self.blocks.is_empty().then(|| mem::take(&mut self.texts));
        let structured = self.structured.take();
        let rest = if texts.is_some() { Object::new() } else { self.into_result() };
        *call.request.spelled.lock() = Some(Spelled::Output { texts, structured });
        rest
    }

    /// The result of `prompts/get`, with each block as a message from the user.
    pub(super) fn into_prompt(mut self) -> Object {
        let message =
            |content| Value::from(object([("role", "user".into()), ("content", content)]));
        self.raw.take().unwrap_or_else(|| {
            object([("messages", self.take_blocks().into_iter().map(message).collect())])
        })
    }

    fn take_blocks(&mut self) -> Vec<Value> {
        let block = |text: String| object([("type", "text".into()), ("text", text.into())]).into();
        self.blocks.extend(self.texts.drain(..).map(block));
        mem::take(&mut self.blocks)
    }
}

/// What a tool can return: an [`Output`], or anything that is `Serialize` and `JsonSchema`, which
/// is sent as [`Output::json`] says. A struct's schema becomes the tool's `outputSchema`.
pub trait IntoOutput {
    /// The tool's `outputSchema`, if the type implies one.
    fn output_schema() -> Option<Value> {
        None
    }

    /// This value as the content of a result.
    fn into_output(self) -> Result<Output>;
}

impl IntoOutput for Output {
    fn into_output(self) -> Result<Output> {
        Ok(self)
    }
}

impl<T: Serialize + JsonSchema + 'static> IntoOutput for T {
    /// Only that of an object, since most clients refuse any other.
    fn output_schema() -> Option<Value> {
        Some(schema::output::<T>()).filter(|schema| schema["type"] == "object")
    }

    fn into_output(mut self) -> Result<Output> {
        // Serializing a string would copy it, and it may be large.
        match (&mut self as &mut dyn Any).downcast_mut::<String>() {
            Some(text) => Ok(mem::take(text).into()),
            None => Output::json(self),
        }
    }
}

impl From<String> for Output {
    fn from(text: String) -> Self {
        Self::default().text(text)
    }
}

impl From<&str> for Output {
    fn from(text: &str) -> Self {
        Self::default().text(text)
    }
}

/// What a resource holds. Strings convert to text, and bytes to a blob.
///
/// ```
/// let contents = mcp_loupe::Contents::from(vec![0x89, b'P', b'N', b'G']);
/// ```
#[derive(Clone, Debug)]
pub struct Contents {
    pub(super) field: &'static str,
    pub(super) value: String,
}

impl From<String> for Contents {
    fn from(text: String) -> Self {
        Self { field: "text", value: text }
    }
}

impl From<&str> for Contents {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<Vec<u8>> for Contents {
    fn from(data: Vec<u8>) -> Self {
        Self { field: "blob", value: BASE64_STANDARD.encode(data) }
    }
}
