//! Other people's JSON Schemas: walking them, judging them, and validating with them safely.

use std::ops::ControlFlow;

use jsonschema::{
    Draft, PatternOptions, ValidationError, Validator, error::ValidationErrorKind as Kind,
};
use serde_json::Value;

use super::{
    report::{Name, Path, listed},
    tree::{self, Json},
};
use crate::text::clip;

/// A schema that has more subschemas than this, with its references followed, is not used: a
/// recursive or doubling one could take any time.
const MAX_SUBSCHEMAS: usize = 2000;
const MAX_REFERENCE_DEPTH: usize = 16;

/// A JSON pointer, and what is wrong there.
pub type Fault = (String, String);

/// One subschema.
pub struct Step<'a, 'b> {
    pub schema: &'a Json<'a>,
    pub at: &'b Path<'b>,
    /// The names that lead to it, if the way is through `properties` alone.
    pub properties: Option<&'b [&'a str]>,
}

/// Visits a schema and all its subschemas, but not data such as `default` and `enum`.
pub fn walk<'a>(root: &'a Json<'a>, at: &Path<'_>, visit: &mut dyn FnMut(Step<'a, '_>)) {
    descend(root, at, Some(&[]), visit);
}

fn descend<'a>(
    schema: &'a Json<'a>,
    at: &Path<'_>,
    properties: Option<&[&'a str]>,
    visit: &mut dyn FnMut(Step<'a, '_>),
) {
    if !schema.is_object() {
        return;
    }
    visit(Step { schema, at, properties });
    for (keyword, value) in tree::members(schema) {
        let at = at.key(keyword);
        match keyword {
            "properties" | "patternProperties" | "dependentSchemas" | "dependencies" | "$defs"
            | "definitions" => {
                for (name, schema) in tree::members(value) {
                    let names = properties
                        .filter(|_| keyword == "properties")
                        .map(|names| [names, &[name]].concat());
                    descend(schema, &at.key(name), names.as_deref(), visit);
                }
            }
            "items"
            | "prefixItems"
            | "additionalItems"
            | "unevaluatedItems"
            | "contains"
            | "additionalProperties"
            | "unevaluatedProperties"
            | "propertyNames"
            | "allOf"
            | "anyOf"
            | "oneOf"
            | "not"
            | "if"
            | "then"
            | "else" => {
                descend(value, &at, None, visit);
                for (index, schema) in tree::items(value).iter().enumerate() {
                    descend(schema, &at.index(index), None, visit);
                }
            }
            _ => {}
        }
    }
}

pub fn types<'a>(schema: &'a Json<'a>) -> impl Iterator<Item = &'a str> {
    let kind = schema.get("type");
    kind.as_array().unwrap_or(std::slice::from_ref(kind)).iter().filter_map(Json::as_str)
}

/// The dialect that a schema is written in, unless it is a custom one.
fn dialect(schema: &Value) -> Option<Draft> {
    Some(Draft::Draft202012.detect(schema)).filter(|draft| *draft != Draft::Unknown)
}

/// What a reference within the schema points to: `Some(None)` if nothing, and `None` if it is not
/// a plain JSON pointer.
fn resolve<'a>(root: &'a Value, reference: &str) -> Option<Option<&'a Value>> {
    let pointer =
        reference.strip_prefix('#').filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
    Some(root.pointer(&percent_encoding::percent_decode_str(pointer).decode_utf8().ok()?))
}

/// Why the schema is not valid in its dialect, or has a reference that leads nowhere.
pub fn fault(schema: &Json<'_>) -> Option<Fault> {
    let owned = Value::from(schema);
    let outcome = match dialect(&owned)? {
        Draft::Draft4 => jsonschema::draft4::meta::validate(&owned),
        Draft::Draft6 => jsonschema::draft6::meta::validate(&owned),
        Draft::Draft7 => jsonschema::draft7::meta::validate(&owned),
        Draft::Draft201909 => jsonschema::draft201909::meta::validate(&owned),
        _ => jsonschema::draft202012::meta::validate(&owned),
    };
    if let Some(error) = outcome.err().filter(is_assertion) {
        let (at, place) = locate(&error);
        return Some((at, format!("{place} is not valid JSON Schema")));
    }
    let (mut dangling, mut has_inner_base) = (None, false);
    walk(schema, &Path::Root, &mut |Step { schema, at, .. }| {
        has_inner_base |= !matches!(at, Path::Root)
            && (schema.get("$id").is_string() || schema.get("id").is_string());
        if dangling.is_none()
            && schema.get("$ref").as_str().and_then(|target| resolve(&owned, target)) == Some(None)
        {
            dangling = Some((at.key("$ref").to_string(), "a `$ref` leads nowhere".into()));
        }
    });
    dangling.filter(|_| !has_inner_base)
}

/// Formats and encodings only annotate, though older dialects let a validator assert them.
fn is_assertion(error: &ValidationError<'_>) -> bool {
    !matches!(
        error.kind(),
        Kind::Format { .. }
            | Kind::ContentEncoding { .. }
            | Kind::ContentMediaType { .. }
            | Kind::FromUtf8 { .. }
    )
}

/// An error's pointer, and its place as a message names it.
fn locate(error: &ValidationError<'_>) -> (String, String) {
    let pointer = clip(error.instance_path().as_str(), 1024);
    let steps = pointer.split('/').skip(1);
    let steps: Vec<_> =
        steps.map(|step| if step.parse::<usize>().is_ok() { "[]" } else { step }).collect();
    let place = match steps.join(".").replace(".[]", "[]") {
        name if name.is_empty() => "the value".into(),
        name => Name(&name).to_string(),
    };
    (pointer.into(), place)
}

/// A schema that is compiled when it is first needed.
pub enum Schema {
    Source(Value),
    Compiled(Box<Validator>),
    Unusable,
}

impl Schema {
    pub fn new(schema: &Json<'_>) -> Self {
        Self::Source(schema.into())
    }

    /// How a value does not fit. The text quotes none of the value.
    pub fn mismatch(&mut self, value: &Json<'_>) -> Option<Fault> {
        if let Self::Source(source) = self {
            *self = compile(source)
                .map_or(Self::Unusable, |validator| Self::Compiled(validator.into()));
        }
        let Self::Compiled(validator) = self else { return None };
        let owned = Value::from(value);
        if validator.is_valid(&owned) || tree::has_mask(value) {
            return None;
        }
        let error = validator.validate(&owned).err().filter(is_assertion)?;
        let (at, place) = locate(&error);
        let fault = match error.kind() {
            Kind::Required { property } => format!("{place} lacks {}", Name(property.as_str()?)),
            Kind::AdditionalProperties { unexpected } => {
                format!(
                    "{place} may not have {}",
                    listed(unexpected.iter().take(3).map(String::as_str), "or")
                )
            }
            Kind::Type { .. } => error.masked_with(place).to_string(),
            kind => format!("{place} does not meet the schema's `{}`", kind.keyword()),
        };
        Some((at, fault))
    }
}

fn compile(schema: &Value) -> Option<Validator> {
    let mut budget = MAX_SUBSCHEMAS;
    spend(schema, schema, 0, &mut budget).continue_value()?;
    let options = jsonschema::options().offline().with_draft(dialect(schema)?);
    // This engine takes linear time, and refuses the patterns that would need more.
    let patterns = PatternOptions::regex().size_limit(1 << 20);
    options.should_validate_formats(false).with_pattern_options(patterns).build(schema).ok()
}

/// Counts the objects that validation could visit. Breaks if they are too many or cannot be known.
fn spend(root: &Value, value: &Value, references: usize, budget: &mut usize) -> ControlFlow<()> {
    let object = match value {
        Value::Array(items) => {
            return items.iter().try_for_each(|item| spend(root, item, references, budget));
        }
        Value::Object(_) if *budget == 0 || references > MAX_REFERENCE_DEPTH => {
            return ControlFlow::Break(());
        }
        Value::Object(object) => object,
        _ => return ControlFlow::Continue(()),
    };
    *budget -= 1;
    object.iter().try_for_each(|(key, member)| match (key.as_str(), member.as_str()) {
        ("$ref", Some(reference)) => match resolve(root, reference).flatten() {
            Some(target) => spend(root, target, references + 1, budget),
            None => ControlFlow::Break(()),
        },
        ("$dynamicRef" | "$recursiveRef", Some(_)) => ControlFlow::Break(()),
        ("$id", Some(_)) if !std::ptr::eq(value, root) => ControlFlow::Break(()),
        _ => spend(root, member, references, budget),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn mismatch(schema: &Value, value: &Value) -> Option<String> {
        Schema::new(&schema.into())
            .mismatch(&value.into())
            .map(|(at, fault)| format!("{at}: {fault}"))
    }

    #[test]
    fn a_mismatch_is_named_without_its_value() {
        let schema = json!({ "properties": { "a": { "items": { "$ref": "#/$defs/A%20B" } } }, "$defs": { "A B": { "enum": ["x"] } } });
        let expected = "/a/1: `a[]` does not meet the schema's `enum`";
        assert_eq!(mismatch(&schema, &json!({ "a": ["x", "hunter2"] })).unwrap(), expected);
        assert_eq!(mismatch(&schema, &json!({ "a": ["[masked:a]"] })), None);
    }

    #[test]
    fn schemas_that_could_take_any_time_or_need_fetching_are_not_used() {
        let doubling: serde_json::Map<_, _> = (0..12)
            .map(|n| {
                (
                    n.to_string(),
                    json!({ "allOf": vec![json!({ "$ref": format!("#/$defs/{}", n + 1) }); 2] }),
                )
            })
            .chain([("12".into(), json!({}))])
            .collect();
        for mut schema in [
            json!({ "$ref": "#" }),
            json!({ "$ref": "other.json" }),
            json!({ "$ref": "#/$defs/0", "$defs": doubling }),
        ] {
            schema["type"] = "string".into();
            assert_eq!(mismatch(&schema, &json!(1)), None, "{schema}");
        }
    }

    #[test]
    fn a_schema_is_judged_in_its_own_dialect() {
        let mut tuple = json!({ "items": [{}] });
        assert!(fault(&(&tuple).into()).is_some());
        for dialect in ["http://json-schema.org/draft-07/schema#", "urn:example:my-own"] {
            tuple["$schema"] = dialect.into();
            assert_eq!(fault(&(&tuple).into()), None);
        }
        let dangling = json!({ "properties": { "a": { "$ref": "#/$defs/A" } } });
        assert_eq!(fault(&(&dangling).into()).unwrap().0, "/properties/a/$ref");
    }
}
