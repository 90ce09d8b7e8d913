//! The headers in which a stateless request repeats parts of its body. A gateway may act on them,
//! so they must say what the body says.

use http::{HeaderMap, HeaderName};
use serde_json::{Value, value::RawValue};

use super::Refusal;
use crate::{
    Server,
    protocol::{
        code,
        header::{METHOD, NAME, VERSION, decode, named_by},
        json::{self, Kind, Members},
    },
    text::clip,
};

/// Checks the version header against the version in `_meta`.
pub fn check_version(headers: &HeaderMap, version: &str) -> Result<(), Refusal> {
    compare(headers, &VERSION, Some(version), |header| header == version)
}

/// Checks `Mcp-Method`, `Mcp-Name` and each `Mcp-Param-*` that the tool's schema asks for.
pub fn check_request(
    headers: &HeaderMap,
    method: &str,
    params: &Members<'_>,
    server: &Server,
) -> Result<(), Refusal> {
    compare(headers, &METHOD, Some(method), |header| header == method)?;
    // Params that lack the name are refused for that.
    let Some(name) = named_by(method).and_then(|key| params.string(key)) else { return Ok(()) };
    compare(headers, &NAME, Some(&name), |header| decode(header).as_ref() == Some(&name))?;
    match server.tool_definition(&name).and_then(|tool| tool.get("inputSchema")) {
        Some(schema) if method == "tools/call" => {
            check_arguments(headers, schema, params.get("arguments"))
        }
        _ => Ok(()),
    }
}

fn check_arguments(
    headers: &HeaderMap,
    schema: &Value,
    arguments: Option<&RawValue>,
) -> Result<(), Refusal> {
    for (key, property) in schema["properties"].as_object().into_iter().flatten() {
        let value = || Members::of(arguments?)?.get(key).filter(|raw| Kind::of(raw) != Kind::Null);
        if let Some(suffix) = property["x-mcp-header"].as_str()
            && let Ok(name) = HeaderName::try_from(format!("mcp-param-{suffix}"))
        {
            let value = value();
            let text = value.map(|value| json::string(value).unwrap_or(value.get().into()));
            let is_number = value.is_some_and(|value| Kind::of(value) == Kind::Number);
            compare(headers, &name, text.as_deref(), |header| {
                decode(header).zip(text.as_deref()).is_some_and(|(header, text)| {
                    header == text || is_number && same_number(&header, text)
                })
            })?;
        } else if property["properties"].is_object() {
            check_arguments(headers, property, value())?;
        }
    }
    Ok(())
}

fn same_number(one: &str, other: &str) -> bool {
    let number = |text: &str| serde_json::from_str::<f64>(text).ok();
    number(one).is_some_and(|one| Some(one) == number(other))
}

/// The header must be there once if the body has a value, and otherwise not at all.
fn compare(
    headers: &HeaderMap,
    name: &HeaderName,
    body: Option<&str>,
    agrees: impl Fn(&str) -> bool,
) -> Result<(), Refusal> {
    let mut values = headers.get_all(name).iter();
    let fault = match (values.next(), values.next(), body) {
        (None, _, None) => return Ok(()),
        (Some(value), None, Some(_)) if value.to_str().is_ok_and(agrees) => return Ok(()),
        (Some(_), Some(_), _) => "is repeated; send it once".into(),
        (Some(_), None, None) => "has no value in the body to repeat; leave it out".into(),
        // An argument may be a secret, so its value is not quoted.
        (None, _, Some(_)) if name.as_str().starts_with("mcp-param-") => {
            "is missing; send the argument's value in it".into()
        }
        (None, _, Some(body)) => format!("is missing; send it with {:?}", clip(body, 200)),
        (Some(_), None, Some(_)) => "differs from the body, or is badly encoded; \
             send the same value, as =?base64?...?= unless it is plain ASCII"
            .into(),
    };
    Err(Refusal::bad_request(code::HEADER_MISMATCH, format!("Header mismatch: {name} {fault}")))
}

#[cfg(test)]
mod tests {
    use base64::{Engine, prelude::BASE64_STANDARD};
    use serde_json::json;

    use super::*;

    fn agrees(argument: Value, header: Option<&str>) -> bool {
        let schema =
            json!({ "properties": { "a": { "properties": { "b": { "x-mcp-header": "B" } } } } });
        let name = HeaderName::from_static("mcp-param-b");
        let headers = header
            .map(|header| (name, header.as_bytes().try_into().unwrap()))
            .into_iter()
            .collect();
        let arguments =
            serde_json::value::to_raw_value(&json!({ "a": { "b": argument } })).unwrap();
        check_arguments(&headers, &schema, Some(&arguments)).is_ok()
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
