//! What the page's editor shows beside JSON that is typed for a schema.

use serde_json::{Value, json};

use crate::{
    client::schema::{Property, Schema, as_typed},
    lint,
    protocol::MASK_START,
};

/// How deep, and how far in all, nested members are described. A schema may refer to itself.
const MAX_DEPTH: usize = 4;
const MAX_FIELDS: usize = 500;

/// The text to start from, and a description of each field.
pub fn describe(schema: &Value) -> Value {
    let (schema, mut fields) = (Schema::new(schema), Vec::new());
    let skeleton = members(&schema, "", 0, &mut fields);
    json!({ "skeleton": format!("{skeleton:#}"), "fields": fields })
}

/// Adds the fields of an object, and gives one with only the required members.
fn members(schema: &Schema<'_>, prefix: &str, depth: usize, fields: &mut Vec<Value>) -> Value {
    let mut skeleton = json!({});
    for Property { name, schema, is_required } in schema.properties() {
        if depth == MAX_DEPTH || depth > 0 && fields.len() >= MAX_FIELDS {
            break;
        }
        let choices = Vec::from_iter(schema.choices().into_iter().map(|(value, _)| value));
        fields.push(json!({
            "name": format!("{prefix}{name}"),
            "type": schema.label(),
            "required": is_required,
            "description": schema.text("description").or(schema.text("title")),
            "default": schema.default().map(Value::to_string),
            "choices": Vec::from_iter(choices.iter().copied().map(as_typed)),
        }));
        let blank = match schema.types().first().copied() {
            Some("object") => members(&schema, &format!("{prefix}{name}."), depth + 1, fields),
            Some("array") => {
                members(&schema.item(0), &format!("{prefix}{name}[]."), depth + 1, fields);
                json!([])
            }
            Some("number" | "integer") => json!(0),
            Some("boolean") => json!(false),
            _ => json!(""),
        };
        if is_required {
            skeleton[name] =
                schema.default().or(choices.first().copied()).cloned().unwrap_or(blank);
        }
    }
    skeleton
}

/// What is wrong with the text, if anything.
pub fn problem(text: &str, schema: Option<&Value>) -> Option<String> {
    let value: Value = match serde_json::from_str(text) {
        Ok(value) => value,
        Err(error) => return Some(format!("This is not JSON: {error}.")),
    };
    if text.contains(MASK_START) {
        return Some("A secret was masked in the recording. Type it in place of the mask.".into());
    }
    match lint::mismatch(schema?, &value) {
        Ok(fault) => fault.map(|(_, fault)| format!("Against the schema: {fault}.")),
        Err(why) => Some(format!("This is not checked against the schema: {why}.")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_skeleton_has_the_required_members_alone_even_of_a_recursive_schema() {
        let properties = json!({
            "zip": { "type": "string" },
            "order": { "enum": ["asc", "desc"] },
            "limit": { "type": "integer", "default": 5 },
            "next": { "$ref": "#" },
        });
        let form = describe(&json!({ "properties": properties, "required": ["zip", "order"] }));
        assert_eq!(form["skeleton"], format!("{:#}", json!({ "zip": "", "order": "asc" })));
        assert_eq!(form["fields"][6]["name"], "next.limit");
        assert_eq!(form["fields"].as_array().unwrap().len(), 4 * MAX_DEPTH);
    }
}
