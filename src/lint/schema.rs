//! Other people's JSON Schemas: walking them, judging them, and validating with them safely.

use jsonschema::{
    Draft, PatternOptions, ValidationError, Validator, error::ValidationErrorKind as Kind,
};
use serde_json::Value;

use super::{
    cost,
    report::{Name, Path, listed},
    tree::{self, Json},
};
use crate::text::clip;

/// A schema whose [`tree::size`] is over this is not kept to validate with.
pub const MAX_KEPT: usize = 1 << 16;
/// One that is over this is not judged either: each level of an error copies what is below it.
const MAX_JUDGED: usize = 1 << 18;
/// A value is not validated if its size, times the schema's [`cost::passes`], is over this.
const MAX_WORK: usize = 1 << 25;

/// The keywords whose value is a map of schemas.
const NAMING_KEYWORDS: [&str; 6] =
    ["properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"];
/// Those whose value is a schema or a list of them: for items, for members, and for the value itself.
const APPLYING_KEYWORDS: [&[&str]; 3] = [
    &["items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"],
    &["additionalProperties", "unevaluatedProperties", "propertyNames"],
    &["allOf", "anyOf", "oneOf", "not", "if", "then", "else"],
];

/// A JSON pointer, and what is wrong there.
pub type Fault = (String, String);

/// Visits a schema and all its subschemas, but not data such as `default` and `enum`.
pub fn walk<'a>(
    schema: &'a Json<'a>,
    at: &Path<'_>,
    visit: &mut dyn FnMut(&'a Json<'a>, &Path<'_>),
) {
    if !schema.is_object() {
        return;
    }
    visit(schema, at);
    for (keyword, value) in tree::members(schema) {
        let at = at.key(keyword);
        if NAMING_KEYWORDS.contains(&keyword) {
            tree::members(value).for_each(|(name, schema)| walk(schema, &at.key(name), visit));
        } else if APPLYING_KEYWORDS.iter().any(|group| group.contains(&keyword)) {
            walk(value, &at, visit);
            for (index, schema) in tree::items(value).iter().enumerate() {
                walk(schema, &at.index(index), visit);
            }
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
pub fn resolve<'a>(root: &'a Value, reference: &str) -> Option<Option<&'a Value>> {
    let pointer =
        reference.strip_prefix('#').filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
    Some(root.pointer(&percent_encoding::percent_decode_str(pointer).decode_utf8().ok()?))
}

/// Why the schema is not valid in its dialect, or has a reference that leads nowhere.
pub fn fault(schema: &Json<'_>) -> Option<Fault> {
    if tree::size(schema) > MAX_JUDGED {
        return None;
    }
    let owned = Value::from(schema);
    dialect(&owned)?;
    if let Some(error) = jsonschema::meta::validate(&owned).err().filter(is_assertion) {
        let (at, place) = locate(&error);
        return Some((at, format!("{place} is not valid JSON Schema")));
    }
    let (mut dangling, mut has_inner_base) = (None, false);
    walk(schema, &Path::Root, &mut |schema, at| {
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
    Compiled { validator: Box<Validator>, passes: usize },
    Unusable,
}

impl Schema {
    pub fn new(schema: &Json<'_>) -> Self {
        Self::Source(schema.into())
    }

    /// How a value does not fit. The text quotes none of the value.
    pub fn mismatch(&mut self, value: &Json<'_>) -> Option<Fault> {
        if let Self::Source(source) = self {
            *self = compile(source).unwrap_or(Self::Unusable);
        }
        let Self::Compiled { validator, passes } = self else { return None };
        if passes.saturating_mul(tree::size(value)) > MAX_WORK {
            return None;
        }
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

    /// The same for an object that may be left out when it is empty. Any other value passes.
    pub fn mismatch_of_members(&mut self, object: &Json<'_>) -> Option<Fault> {
        match object {
            Json::Null => self.mismatch(&Json::Object(Default::default())),
            Json::Object(_) => self.mismatch(object),
            _ => None,
        }
    }
}

fn compile(schema: &Value) -> Option<Schema> {
    let draft = dialect(schema)?;
    let passes = cost::passes(schema, if draft == Draft::Draft4 { "id" } else { "$id" })?;
    // This engine takes linear time, and refuses the patterns that would need more.
    let patterns = PatternOptions::regex()
        .size_limit(cost::MAX_PATTERN_BYTES)
        .dfa_size_limit(cost::MAX_PATTERN_BYTES);
    let options = jsonschema::options().offline().with_draft(draft).should_validate_formats(false);
    let validator = options.with_pattern_options(patterns).build(schema).ok()?.into();
    Some(Schema::Compiled { validator, passes })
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
        let unevaluated = (0..40).fold(
            json!({}),
            |inner, _| json!({ "allOf": [inner], "unevaluatedProperties": false }),
        );
        for mut schema in [
            unevaluated,
            json!({ "allOf": vec![json!({ "pattern": "a" }); 100] }),
            json!({ "pattern": "(a|b)*a[ab]{5000}c" }),
            json!({ "dependentSchemas": { "properties": { "$ref": "#" } } }),
            json!({ "$ref": "#" }),
            json!({ "$ref": "other.json" }),
            json!({ "$ref": "#/$defs/0", "$defs": doubling }),
        ] {
            schema["type"] = "string".into();
            assert_eq!(mismatch(&schema, &json!(1)), None, "{schema}");
        }
    }

    #[test]
    fn a_large_value_is_validated_unless_the_schema_multiplies_the_work() {
        let numbers = json!(vec![1; 20_000]);
        let fields: serde_json::Map<_, _> =
            (0..300).map(|n| (n.to_string(), json!({ "type": "string" }))).collect();
        assert!(mismatch(&json!({ "type": "object", "properties": fields }), &numbers).is_some());
        let choices = json!({ "anyOf": vec![json!({ "type": "null" }); 300] });
        assert!(mismatch(&choices, &json!([1])).is_some());
        assert_eq!(mismatch(&choices, &numbers), None);
    }

    #[test]
    fn ordinary_patterns_are_used() {
        let uuid = "^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$";
        for pattern in [uuid, r"^\d{4}-\d\d-\d\d$", r"^[\w-]{1,128}$", r"^\S+@.+$"] {
            assert!(mismatch(&json!({ "pattern": pattern }), &json!("?")).is_some(), "{pattern}");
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
