//! Other people's JSON Schemas: judging them.

use jsonschema::{Draft, ValidationError, error::ValidationErrorKind as Kind};
use serde_json::Value;

use super::tree::{self, Json};
use crate::{
    protocol::subschemas::Subschemas,
    text::{Name, clip},
};

/// In a schema whose [`tree::size`] is over this, a fault is not located: each level of an error
/// copies what is below it.
const MAX_LOCATED: usize = 1 << 18;

/// A JSON pointer, and what is wrong there.
pub type Fault = (String, String);

/// The dialect that a schema is written in, unless it is a custom one.
pub fn dialect(schema: &Value) -> Option<Draft> {
    Some(Draft::Draft202012.detect(schema)).filter(|draft| *draft != Draft::Unknown)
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
    let all = Subschemas::of(&owned);
    Some((all.pointer(all.dangling()?) + "/$ref", "a `$ref` leads nowhere".into()))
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
