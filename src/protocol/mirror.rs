//! The headers in which a stateless request repeats parts of its body, for gateways to act on.

use std::{borrow::Cow, collections::HashSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

use super::{
    header::{METHOD, VERSION},
    json::{self, Kind, RawValue},
    subschemas::{Subschemas, types},
};

/// The keyword with which a tool's schema asks for an argument to be repeated.
const KEYWORD: &str = "x-mcp-header";

/// The member of a method's params that `Mcp-Name` repeats.
pub fn named_by(method: &str) -> Option<&'static str> {
    match method {
        "tools/call" | "prompts/get" => Some("name"),
        "resources/read" => Some("uri"),
        "tasks/get" | "tasks/update" | "tasks/cancel" => Some("taskId"),
        _ => None,
    }
}

/// An argument that is repeated in an `Mcp-Param-*` header.
pub struct Mirror {
    pub header: HeaderName,
    /// The keys that lead to the argument.
    pub path: Vec<String>,
}

/// One use of `x-mcp-header` in an input schema.
pub struct Annotation {
    /// From the schema's root to the keyword.
    pub pointer: String,
    /// Why a client must leave the tool out. It follows "an `x-mcp-header` that".
    pub fault: Option<&'static str>,
    /// `None` unless it names a header and can be reached.
    mirror: Option<Mirror>,
}

pub fn annotations(input_schema: &Value) -> Vec<Annotation> {
    let (all, mut used, mut found) = (Subschemas::of(input_schema), HashSet::new(), Vec::new());
    for schema in all.iter() {
        let Some(name) = schema.value.get(KEYWORD) else { continue };
        let name = name.as_str().filter(|name| !name.is_empty());
        let header = name.and_then(|name| HeaderName::try_from(format!("mcp-param-{name}")).ok());
        let path = all.property_path(schema).filter(|path| !path.is_empty());
        let is_plain = schema.value["type"] != "null"
            && !types(schema.value).any(|kind| matches!(kind, "number" | "array" | "object"));
        let fault = match &header {
            None => Some("is not a header name"),
            _ if path.is_none() => Some("is not reached through `properties` alone"),
            _ if !is_plain => Some("is not on a string, an integer or a boolean"),
            Some(header) => (!used.insert(header.clone())).then_some("is used twice"),
        };
        let mirror = header.zip(path).map(|(header, path)| Mirror { header, path });
        found.push(Annotation {
            pointer: format!("{}/{KEYWORD}", all.pointer(schema)),
            fault,
            mirror,
        });
    }
    found
}

impl Mirror {
    /// The arguments that an input schema asks to have repeated.
    pub fn all_in(input_schema: &Value) -> Vec<Self> {
        annotations(input_schema).into_iter().filter_map(|annotation| annotation.mirror).collect()
    }

    /// What the header has to repeat of a call's arguments.
    pub fn value<'a>(&self, arguments: Option<&'a RawValue>) -> Option<Repeated<'a>> {
        let value = json::at(arguments?, &self.path)?;
        let text = match Kind::of(value) {
            Kind::Boolean | Kind::Number => value.get().into(),
            _ => json::string(value)?,
        };
        Some(Repeated { text, is_number: Kind::of(value) == Kind::Number })
    }
}

/// A value of the body that a header repeats.
pub struct Repeated<'a> {
    text: Cow<'a, str>,
    is_number: bool,
}

impl<'a> From<&'a str> for Repeated<'a> {
    fn from(text: &'a str) -> Self {
        Self { text: text.into(), is_number: false }
    }
}

impl Repeated<'_> {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The header's value: the text itself if it is plain ASCII, and else its Base64.
    pub fn encode(&self) -> Option<HeaderValue> {
        let text = self.as_str();
        let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
            && text.trim() == text
            && base64_in(text).is_none();
        if is_plain {
            return text.parse().ok();
        }
        format!("=?base64?{}?=", BASE64_STANDARD.encode(text)).parse().ok()
    }

    fn equals(&self, header: &str) -> bool {
        if self.is_number && serde_json::from_str::<f64>(header).is_ok() {
            return json::canonical_number(&self.text) == json::canonical_number(header);
        }
        self.text == header
    }
}

/// How a header fails to repeat the body. Displays as it follows the header's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Mismatch {
    #[error("is missing")]
    Missing,
    #[error("is repeated")]
    Repeated,
    #[error("has no value in the body to repeat")]
    Surplus,
    #[error("is not ASCII")]
    NotAscii,
    #[error("does not match the body")]
    Differs,
}

/// Checks that the header is there once if the body has a value, and otherwise not at all.
pub fn compare(
    headers: &HeaderMap,
    name: &HeaderName,
    body: Option<&Repeated<'_>>,
) -> Result<(), Mismatch> {
    let mut given = headers.get_all(name).iter();
    let (header, body) = match (given.next(), given.next(), body) {
        (None, _, None) => return Ok(()),
        (None, _, Some(_)) => return Err(Mismatch::Missing),
        (_, Some(_), _) => return Err(Mismatch::Repeated),
        (_, _, None) => return Err(Mismatch::Surplus),
        (Some(header), None, Some(body)) => (header.to_str().or(Err(Mismatch::NotAscii))?, body),
    };
    let agrees = match base64_in(header).filter(|_| name != METHOD && name != VERSION) {
        Some(encoded) => {
            let text = BASE64_STANDARD.decode(encoded).map(String::from_utf8);
            matches!(text, Ok(Ok(text)) if body.equals(&text))
        }
        None => body.equals(header),
    };
    if agrees { Ok(()) } else { Err(Mismatch::Differs) }
}

fn base64_in(header: &str) -> Option<&str> {
    header.strip_prefix("=?base64?")?.strip_suffix("?=")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::protocol::json::RawBuf;

    fn agrees(argument: Value, header: Option<&str>) -> bool {
        let schema =
            json!({ "properties": { "a": { "properties": { "b": { "x-mcp-header": "B" } } } } });
        let name = HeaderName::from_static("mcp-param-b");
        let headers = header
            .map(|header| (name, header.as_bytes().try_into().unwrap()))
            .into_iter()
            .collect();
        let arguments = RawBuf::encode(&json!({ "a": { "b": argument } })).unwrap();
        let mirror = &Mirror::all_in(&schema)[0];
        compare(&headers, &mirror.header, mirror.value(Some(&arguments)).as_ref()).is_ok()
    }

    #[test]
    fn an_argument_and_its_header_agree_as_the_specification_says() {
        for (argument, header, expected) in [
            (json!("us-west1"), Some("us-west1"), true),
            (json!("us-west1"), Some("US-WEST1"), false),
            (json!("us-west1"), None, false),
            (json!(null), None, true),
            (json!(null), Some("null"), false),
            (json!(true), Some("true"), true),
            (json!(42), Some("42.0"), true),
            (json!("42"), Some("42.0"), false),
            (json!("é"), Some("é"), false),
            (json!(" padded "), Some("=?base64?IHBhZGRlZCA=?="), true),
            (json!(" padded "), Some("=?base64?IHBhZGRlZCA?="), false),
            (json!("=?base64?literal?="), Some("=?base64?literal?="), false),
            (json!("=?base64?open"), Some("=?base64?open"), true),
        ] {
            assert_eq!(agrees(argument.clone(), header), expected, "{argument} {header:?}");
        }
    }

    #[test]
    fn an_annotation_needs_a_name_of_its_own_a_plain_type_and_a_path_of_properties() {
        let marked = |kind, name| json!({ "type": kind, "x-mcp-header": name });
        let schema = json!({ "properties": {
            "a": marked("string", "A"),
            "b": marked("string", "a"),
            "c": marked("number", "C"),
            "d": marked("null", "D"),
            "e": marked("string", "two words"),
            "f": { "items": marked("string", "F"), "default": marked("number", "") },
            "x-mcp-header": { "properties": { "g": marked("boolean", "G") } },
        } });
        let all = annotations(&schema);
        let faulty = all.iter().filter(|it| it.fault.is_some()).map(|it| &*it.pointer);
        let expected =
            ["b", "c", "d", "e", "f/items"].map(|it| format!("/properties/{it}/{KEYWORD}"));
        assert_eq!(Vec::from_iter(faulty), expected);
        assert_eq!(Mirror::all_in(&schema).pop().unwrap().path, ["x-mcp-header", "g"]);
    }

    #[test]
    fn any_text_agrees_with_its_own_encoding_and_no_other() {
        let mut rng = fastrand::Rng::with_seed(5);
        for _ in 0..300 {
            let text: String = (0..rng.usize(..8)).map(|_| rng.char(..)).collect();
            let header = format!("=?base64?{}?=", BASE64_STANDARD.encode(&text));
            assert!(agrees(json!(text), Some(&header)));
            assert!(!agrees(json!(text + " "), Some(&header)));
        }
    }
}
