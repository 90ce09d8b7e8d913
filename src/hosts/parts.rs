//! The conditions that one part of a schema meets by itself.

use foldhash::HashSet;
use serde_json::Value;

use super::{Condition, pattern::Syntax};
use crate::protocol::subschemas::{Subschema, types};

const BOUNDS: [&str; 7] = [
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "default",
    "maxLength",
    "maxItems",
];

/// The keyword with which this part of an input schema meets the condition. It is empty if the
/// fault is a keyword that is missing.
pub fn fault(condition: Condition, part: &Subschema<'_>) -> Option<&'static str> {
    let (schema, within) = (part.value, part.parent.map_or("", |(_, keyword)| keyword));
    let is = |kind| schema["type"] == kind;
    let choices = || schema["enum"].as_array().map_or(&[][..], Vec::as_slice);
    let (keyword, holds) = match condition {
        Condition::UndescribedRequired => ("required", lacks_required(schema)),
        Condition::UntypedArgument => {
            let is_typed = || has(schema, &["type", "enum", "const"]) || is_composed(schema);
            ("", part.parent == Some((0, "properties")) && !is_typed())
        }
        Condition::UntypedPart if matches!(within, "properties" | "items") => {
            ("", !has(schema, &["type", "anyOf", "$ref"]))
        }
        Condition::AnyOfWithOthers => {
            ("anyOf", has(schema, &["anyOf"]) && keys(schema).count() > 1)
        }
        Condition::TypeList => ("type", schema["type"].is_array()),
        Condition::MisplacedProperties if has(schema, &["properties"]) => {
            ("properties", schema["type"].is_string() && !is("object"))
        }
        Condition::FreeFormObject => {
            ("", !within.is_empty() && is("object") && keys(&schema["properties"]).count() == 0)
        }
        Condition::ArrayWithoutItems => {
            ("", types(schema).any(|kind| kind == "array") && !has(schema, &["items", "$ref"]))
        }
        Condition::BlankChoice => ("enum", choices().iter().any(|choice| choice == "")),
        Condition::NonTextChoice => {
            let is_misplaced = !choices().is_empty() && (is("array") || is("object"));
            ("enum", is_misplaced || !choices().iter().all(Value::is_string))
        }
        Condition::RepeatedChoice => {
            let distinct = HashSet::from_iter(choices()).len();
            ("enum", has(schema, &["enum"]) && (distinct == 0 || distinct < choices().len()))
        }
        Condition::HugeNumber => {
            // JavaScript rounds the largest 64-bit integer up, and the result no longer fits.
            let is_huge = |number: f64| (i64::MAX as f64..1e21).contains(&number.abs());
            return BOUNDS.into_iter().find(|bound| schema[bound].as_f64().is_some_and(is_huge));
        }
        Condition::TextFormat => {
            ("format", is("string") && schema["format"].as_str()? != "date-time")
        }
        Condition::Pattern(syntax) => return pattern_with(syntax, schema),
        _ => return None,
    };
    holds.then_some(keyword)
}

/// The keyword that holds a pattern with this syntax.
pub fn pattern_with(syntax: Syntax, schema: &Value) -> Option<&'static str> {
    if schema["pattern"].as_str().is_some_and(|pattern| syntax.is_in(pattern)) {
        return Some("pattern");
    }
    keys(&schema["patternProperties"]).any(|key| syntax.is_in(key)).then_some("patternProperties")
}

/// The keyword on which Ajv throws. The TypeScript SDK compiles every output schema with it.
pub fn breaks_ajv(schema: &Value) -> Option<&'static str> {
    let is_remote = |to: &str| to.starts_with("http") && !to.contains("json-schema.org");
    let faults = [
        ("nullable", schema["nullable"].is_boolean() && schema["type"].is_null()),
        ("id", schema["id"].is_string()),
        ("enum", schema["enum"].as_array().is_some_and(Vec::is_empty)),
        ("exclusiveMinimum", schema["exclusiveMinimum"].is_boolean()),
        ("exclusiveMaximum", schema["exclusiveMaximum"].is_boolean()),
        ("$ref", schema["$ref"].as_str().is_some_and(is_remote)),
    ];
    faults.into_iter().find_map(|(keyword, holds)| holds.then_some(keyword))
}

/// The members of an object. Any other value has none.
pub fn members(object: &Value) -> impl Iterator<Item = (&str, &Value)> {
    object.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value))
}

pub fn keys(object: &Value) -> impl Iterator<Item = &str> {
    members(object).map(|(key, _)| key)
}

/// Whether other schemas may say what this one leaves out.
pub fn is_composed(schema: &Value) -> bool {
    has(schema, &["allOf", "anyOf", "oneOf", "$ref"])
}

fn has(schema: &Value, keywords: &[&str]) -> bool {
    keywords.iter().any(|keyword| schema.get(keyword).is_some())
}

fn lacks_required(schema: &Value) -> bool {
    let mut required =
        schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let is_whole =
        schema["type"] == "object" && has(schema, &["properties"]) && !is_composed(schema);
    is_whole && required.any(|name| schema["properties"].get(name).is_none())
}
