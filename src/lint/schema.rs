//! Other people's JSON Schemas: judging them.

use jsonschema::{Draft, ValidationError, error::ValidationErrorKind as Kind, meta};
use serde_json::Value;

use crate::{
    hosts,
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
    let older = hosts::older_validator(dialect(schema)?);
    if !meta::is_valid(schema) && older.is_none_or(|it| !it.is_valid(schema)) {
        if !subschemas::can_locate_in(schema) {
            return Some((String::new(), "some part is not valid JSON Schema".into()));
        }
        // A part may declare an older dialect than the whole, and have its formats asserted.
        if let Err(error) = older.map_or_else(|| meta::validate(schema), |it| it.validate(schema))
            && !matches!(error.kind(), Kind::Format { .. })
        {
            let (at, place) = locate(&error);
            return Some((at, format!("{place} is not valid JSON Schema")));
        }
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

    #[test]
    fn many_faults_under_a_long_key_are_reported_without_a_place() {
        let part = json!({ "properties": { "k".repeat(30_000): { "allOf": vec![1; 15_000] } } });
        let schema = json!({ "$schema": "http://json-schema.org/draft-07/schema#", "items": part });
        assert_eq!(fault(&schema).unwrap().0, "");
    }

    #[test]
    fn a_format_of_an_older_dialect_is_no_fault_and_hides_none() {
        for draft in [4, 6, 7] {
            let dialect = format!("http://json-schema.org/draft-0{draft}/schema#");
            let odd = json!({ "items": { "pattern": "(" }, "pattern": "(" });
            let mut schema = json!({ "$schema": dialect, "properties": { "a": odd } });
            assert_eq!(fault(&schema), None);
            schema["properties"]["b"] = json!({ "type": "int" });
            assert_eq!(fault(&schema).unwrap().0, "/properties/b/type");
        }
    }
}
