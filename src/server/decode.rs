//! Decodes params and arguments. Errors name the field and JSON types, not Rust types.

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Error, Object, Result, limits::MAX_QUOTED_BYTES};
use crate::{
    protocol::json::{Json, Kind, RawValue},
    text::clip,
};

/// `params`, or an object inside it.
pub struct Fields<'a> {
    pub path: &'static str,
    /// Null if it is absent.
    pub object: &'a Json<'a>,
}

impl<'a> Fields<'a> {
    pub fn new(path: &'static str, object: &'a Json<'a>) -> Result<Self> {
        only_object(path, "", object).map(|()| Self { path, object })
    }

    /// The undecoded value. Null counts as absent.
    pub fn raw(&self, key: &str) -> Option<&'a RawValue> {
        self.object.get(key).given().map(Json::raw)
    }

    pub fn optional<T: Deserialize<'a>>(&self, key: &str) -> Result<Option<T>> {
        self.raw(key).map(|value| from_raw(self.path, key, value)).transpose()
    }

    pub fn required<T: Deserialize<'a>>(&self, key: &str) -> Result<T> {
        self.optional(key)?.ok_or_else(|| self.missing(key))
    }

    pub fn missing(&self, key: &str) -> Error {
        bad_params(join(self.path, key), "is required")
    }

    /// A string, which is not copied.
    pub fn text(&self, key: &str) -> Result<Option<&'a str>> {
        let no_string = || self.optional::<String>(key).map(|_| None);
        self.object.get(key).as_str().map_or_else(no_string, |text| Ok(Some(text)))
    }

    /// An object's members. Only if they cannot be decoded is their text read again, to say why.
    pub fn members(&self, key: &str) -> Result<Option<Object>> {
        match self.object.get(key) {
            object if object.is_object() && object.is_decodable() => {
                Ok(Some(object.members().map(|(key, it)| (key.into(), it.into())).collect()))
            }
            _ => self.optional(key),
        }
    }

    /// Checks that the value is an object, if it is given.
    pub fn check_object(&self, key: &str) -> Result<()> {
        only_object(self.path, key, self.object.get(key))
    }
}

fn only_object(parent: &str, key: &str, value: &Json<'_>) -> Result<()> {
    match value.kind() {
        Kind::Object | Kind::Null => Ok(()),
        // Decoding fails, with the usual message.
        _ => from_raw::<Object>(parent, key, value.raw()).map(drop),
    }
}

/// What was given, where an object or array was expected and a string holds one.
pub const ENCODED_TWICE: &str =
    "a string; the string holds JSON, so it was probably encoded twice: send the value itself";

/// Decodes the arguments of a tool or prompt, or the variables of a URI.
pub fn arguments<T: DeserializeOwned>(arguments: Value) -> Result<T> {
    serde_path_to_error::deserialize(arguments).map_err(|error| {
        let (path, fault) = explain("arguments", &error);
        bad_arguments(&path, &fault)
    })
}

/// The arguments of a prompt or the variables of a URI all come as strings. This retypes each that
/// `T` refuses as a string.
pub fn retyped<T: DeserializeOwned>(mut given: Value) -> Value {
    while let Err(error) = serde_path_to_error::deserialize::<_, T>(&given)
        && retype(&mut given, &error.path().to_string()).is_some()
    {}
    given
}

/// Makes the string under this key the number or boolean that it spells; `None` if it spells none.
pub fn retype(given: &mut Value, key: &str) -> Option<()> {
    let text = given.get(key)?.as_str()?.trim();
    // A host sends the field of its form even when that is left blank.
    if text.is_empty() {
        return given.as_object_mut()?.shift_remove(key).map(drop);
    }
    let parsed = text.parse::<i64>().map(Value::from).or_else(|_| text.parse()).ok()?;
    matches!(parsed, Value::Number(_) | Value::Bool(_)).then(|| given[key] = parsed)
}

pub fn bad_arguments(path: &str, fault: &str) -> Error {
    Error::invalid(format!("Invalid arguments: {path} {fault}."))
        .with_data(json!({ "path": format!("params.{path}") }))
}

pub fn from_raw<'a, T: Deserialize<'a>>(parent: &str, key: &str, value: &'a RawValue) -> Result<T> {
    // Tracking the path costs time, so only a failure is decoded again with it.
    value.decode().or_else(|_| {
        let text = &mut serde_json::Deserializer::from_str(value.get());
        serde_path_to_error::deserialize(text).map_err(|error| {
            let (path, fault) = explain(&join(parent, key), &error);
            bad_params(path, &fault)
        })
    })
}

pub fn bad_params(path: String, fault: &str) -> Error {
    Error::invalid_params(format!("Invalid params: {path} {fault}"))
        .with_data(json!({ "path": path }))
}

pub fn join(parent: &str, key: &str) -> String {
    let key = clip(key, MAX_QUOTED_BYTES);
    match key {
        "" | "." => parent.to_owned(),
        _ if key.starts_with('[') => format!("{parent}{key}"),
        _ if key.contains('/') => format!("{parent}[{key:?}]"),
        _ => format!("{parent}.{key}"),
    }
}

/// The path at fault and the rest of a sentence about it. Serde quotes the offending value, which
/// may be huge or secret, so only its type is passed on.
fn explain(
    parent: &str,
    error: &serde_path_to_error::Error<serde_json::Error>,
) -> (String, String) {
    let path = join(parent, &error.path().to_string());
    let text = error.inner().to_string();
    let text = match error.inner().line() {
        0 => &text,
        _ => text.rsplit_once(" at line ").map_or(&*text, |(text, _position)| text),
    };
    if let Some(field) = text.strip_prefix("missing field `") {
        return (join(&path, field.trim_end_matches('`')), "is required".into());
    }
    let Some((found, expected)) = text.rsplit_once(", expected ") else {
        return (path, format!("is not valid: {}", clip(text, MAX_QUOTED_BYTES)));
    };
    let expected = json_term(expected);
    let fault = match found.strip_prefix("invalid type: ") {
        Some(found) if found.starts_with("string \"{") || found.starts_with("string \"[") => {
            format!("must be {expected}, not {ENCODED_TWICE}")
        }
        Some(found) => format!("must be {expected}, not {}", json_term(found)),
        None if found.starts_with("unknown field") => format!("is unknown; expected {expected}"),
        None => format!("must be {expected}"),
    };
    (path, fault)
}

fn json_term(rust: &str) -> String {
    let term = match rust.trim_start_matches("a ").split(' ').next().unwrap_or_default() {
        "map" | "struct" => "an object",
        "sequence" | "tuple" => "an array",
        "string" => "a string",
        "boolean" => "a boolean",
        "unit" | "null" => "null",
        "integer" | "f32" | "f64" => "a number",
        "floating" => "a fraction",
        "u8" | "u16" | "u32" | "u64" | "usize" | "i8" | "i16" | "i32" | "i64" => {
            return format!("an integer that fits {rust}");
        }
        _ => rust,
    };
    term.to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, Deserialize)]
    #[expect(dead_code, reason = "only decoded")]
    struct Order {
        count: u8,
        lines: Option<Vec<String>>,
    }

    #[test]
    fn faults_name_the_field_and_never_the_value() {
        for (given, fault) in [
            (json!({}), "arguments.count is required."),
            (
                json!({ "count": "s3cret" }),
                "arguments.count must be an integer that fits u8, not a string.",
            ),
            (json!({ "count": 300 }), "arguments.count must be an integer that fits u8."),
            (
                json!({ "count": 1, "lines": ["a", 2] }),
                "arguments.lines[1] must be a string, not a number.",
            ),
        ] {
            let error = arguments::<Order>(given).unwrap_err();
            assert_eq!(error.to_string(), format!("Invalid arguments: {fault}"));
        }
    }

    #[test]
    fn json_inside_a_string_is_named_as_the_cause() {
        let error = arguments::<Order>(json!({ "count": 1, "lines": "[\"a\"]" })).unwrap_err();
        assert!(error.to_string().contains("encoded twice"), "{error}");
    }
}
