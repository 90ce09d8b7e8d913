//! Other people's JSON Schemas: walking them, and judging them.

use jsonschema::{Draft, ValidationError, error::ValidationErrorKind as Kind};
use serde_json::Value;

use super::{
    report::{Name, Path},
    tree::{self, Json},
};
use crate::text::clip;

/// In a schema whose [`tree::size`] is over this, a fault is not located: each level of an error
/// copies what is below it.
const MAX_LOCATED: usize = 1 << 18;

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
    tree::one_or_more(schema.get("type")).iter().filter_map(Json::as_str)
}

/// The dialect that a schema is written in, unless it is a custom one.
pub fn dialect(schema: &Value) -> Option<Draft> {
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
    let owned = Value::from(schema);
    dialect(&owned)?;
    if tree::size(schema) > MAX_LOCATED && !jsonschema::meta::is_valid(&owned) {
        return Some((String::new(), "some part is not valid JSON Schema".into()));
    }
    if let Some(error) = jsonschema::meta::validate(&owned).err().filter(is_assertion) {
        let (at, place) = locate(&error);
        return Some((at, format!("{place} is not valid JSON Schema")));
    }
    let mut dangling = None;
    walk(schema, &Path::Root, &mut |schema, at| {
        if dangling.is_none()
            && schema.get("$ref").as_str().and_then(|target| resolve(&owned, target)) == Some(None)
        {
            dangling = Some((at.key("$ref").to_string(), "a `$ref` leads nowhere".into()));
        }
    });
    dangling.filter(|_| !has_inner_base(schema))
}

/// Whether a subschema has an id, which gives the references within it another meaning.
pub fn has_inner_base(root: &Json<'_>) -> bool {
    let mut found = false;
    walk(root, &Path::Root, &mut |schema, at| {
        found |= !matches!(at, Path::Root)
            && (schema.get("$id").is_string() || schema.get("id").is_string());
    });
    found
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
pub fn locate(error: &ValidationError<'_>) -> (String, String) {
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_schema_is_judged_in_its_own_dialect() {
        let mut tuple = json!({ "items": [{}] });
        assert!(fault(&(&tuple).into()).is_some());
        let large = json!({ "items": [{}], "description": "a".repeat(MAX_LOCATED) });
        assert!(fault(&(&large).into()).is_some());
        for dialect in ["http://json-schema.org/draft-07/schema#", "urn:example:my-own"] {
            tuple["$schema"] = dialect.into();
            assert_eq!(fault(&(&tuple).into()), None);
        }
        let dangling = json!({ "properties": { "a": { "$ref": "#/$defs/A" } } });
        assert_eq!(fault(&(&dangling).into()).unwrap().0, "/properties/a/$ref");
    }
}
