//! Other people's JSON Schemas: judging them.

use jsonschema::{Draft, ValidationError, error::ValidationErrorKind as Kind};
use serde_json::Value;

use crate::{
    protocol::subschemas::{self, Subschemas},
    text::{Name, clip},
};

/// A JSON pointer, and what is wrong there.
pub type Fault = (String, String);

/// The dialect that a schema is written in, unless it is a custom one.
pub fn dialect(schema: &Value) -> Option<Draft> {
    Some(Draft::Draft202012.detect(schema)).filter(|draft| *draft != Draft::Unknown)
}

/// Why the schema is not valid in its dialect, or has a reference that leads nowhere.
pub fn fault(schema: &Value) -> Option<Fault> {
    dialect(schema)?;
    if !subschemas::can_locate_in(schema) && !jsonschema::meta::is_valid(schema) {
        return Some((String::new(), "some part is not valid JSON Schema".into()));
    }
    // Formats only annotate, though older dialects let a validator assert them.
    if let Err(error) = jsonschema::meta::validate(schema)
        && !matches!(error.kind(), Kind::Format { .. })
    {
        let (at, place) = locate(&error);
        return Some((at, format!("{place} is not valid JSON Schema")));
    }
    let all = Subschemas::of(schema);
    Some((all.pointer(all.dangling()?) + "/$ref", "a `$ref` leads nowhere".into()))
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
        assert!(fault(&tuple).is_some());
        let large = json!({ "items": [{}], "description": "a".repeat(1 << 18) });
        assert!(fault(&large).is_some());
        for dialect in ["http://json-schema.org/draft-07/schema#", "urn:example:my-own"] {
            tuple["$schema"] = dialect.into();
            assert_eq!(fault(&tuple), None);
        }
        let dangling = json!({ "properties": { "a": { "$ref": "#/$defs/A" } } });
        assert_eq!(fault(&dangling).unwrap().0, "/properties/a/$ref");
    }
}
