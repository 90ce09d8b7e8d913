//! What the page's editor shows beside JSON that is typed for a schema.

use serde_json::{Value, json};

use crate::{
    client::schema::{MAX_DEPTH, MAX_FIELDS, Property, Schema, as_typed},
    lint,
    protocol::MASK_START,
};

/// The text to start from, and a description of each field.
pub fn describe(schema: &Value) -> Value {
    let (schema, mut room) = (Schema::new(schema), MAX_FIELDS);
    let fields = schema.fields("[]").into_iter().map(|(path, Property { schema, is_required, .. })| {
        json!({
            "name": path,
            "type": schema.label(),
            "required": is_required,
            "description": schema.text("description").or(schema.text("title")),
            "default": schema.default().map(Value::to_string),
            "choices": Vec::from_iter(schema.choices().iter().map(|(value, _)| as_typed(value))),
        })
    });
    let skeleton = skeleton(&schema, 0, &mut room);
    json!({ "skeleton": format!("{skeleton:#}"), "fields": Value::from_iter(fields) })
}

/// An object with only the required members. Objects are nested for as long as there is `room`.
fn skeleton(schema: &Schema<'_>, depth: usize, room: &mut usize) -> Value {
    let required = schema.properties().into_iter().filter(|it| it.is_required);
    Value::from_iter(required.map(|Property { name, schema, .. }| {
        *room = room.saturating_sub(1);
        let value = match schema.types().first().copied() {
            _ if let Some(known) = schema.suggestion() => known.clone(),
            Some("object") if depth < MAX_DEPTH && *room > 0 => skeleton(&schema, depth + 1, room),
            Some("object") => json!({}),
            Some("array") => json!([]),
            Some("number" | "integer") => json!(0),
            Some("boolean") => json!(false),
            _ => json!(""),
        };
        (name, value)
    }))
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
        assert_eq!(form["fields"].as_array().unwrap().len(), 4 * (MAX_DEPTH + 1));
    }
}
