//! JSON Schemas from Rust types, in the plain form that every client and model API accepts.

use schemars::{
    JsonSchema, Schema,
    generate::SchemaSettings,
    transform::{RecursiveTransform, ReplaceBoolSchemas},
};
use serde::Deserialize;
use serde_json::{Value, json};

/// The arguments of something that takes none.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
pub struct NoArgs {}

/// What a client may send for `T`.
pub fn input<T: JsonSchema>() -> Value {
    generate::<T>(
        SchemaSettings::draft2020_12().with_transform(RecursiveTransform(drop_optional_null)),
    )
}

/// What `T` serializes to.
pub fn output<T: JsonSchema>() -> Value {
    generate::<T>(SchemaSettings::draft2020_12().for_serialize())
}

fn generate<T: JsonSchema>(mut settings: SchemaSettings) -> Value {
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    let mut booleans = ReplaceBoolSchemas::default();
    booleans.skip_additional_properties = true;
    let settings =
        settings.with_transform(booleans).with_transform(RecursiveTransform(drop_rust_format));
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    // The type's name and comment are for its programmer; the tool has its own description.
    schema.remove("title");
    schema.remove("description");
    if schema.get("type").is_some_and(|kind| kind == "object") {
        schema.ensure_object().entry("properties").or_insert(json!({}));
    }
    schema.to_value()
}

/// Validators warn of formats such as `uint32`, and the bounds are stated anyway.
fn drop_rust_format(schema: &mut Schema) {
    let format = schema.get("format").and_then(Value::as_str).unwrap_or_default();
    if ["int", "uint", "float", "double"].iter().any(|number| format.starts_with(number)) {
        schema.remove("format");
    }
}

/// An optional argument can be left out, and some model APIs refuse a list of types.
fn drop_optional_null(schema: &mut Schema) {
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
    for property in properties.into_iter().flat_map(|properties| properties.values_mut()) {
        let Some([kind, null]) = property["type"].as_array().map(Vec::as_slice) else { continue };
        if null == "null" {
            property["type"] = kind.clone();
            if let Some(Value::Array(choices)) = property.get_mut("enum") {
                choices.retain(|choice| !choice.is_null());
            }
            if let Some(members) = property.as_object_mut() {
                members.retain(|key, value| key != "default" || !value.is_null());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn schemas_are_plain() {
        #[derive(JsonSchema)]
        #[expect(dead_code, reason = "only described")]
        struct Search {
            /// How many.
            limit: Option<u32>,
            hint: Value,
            rest: NoArgs,
        }
        let schema = input::<Search>();
        let limit = json!({ "description": "How many.", "type": "integer", "minimum": 0 });
        assert_eq!(schema["properties"]["limit"], limit);
        assert_eq!(schema["properties"]["hint"], json!({}));
        assert_eq!(schema["properties"]["rest"]["type"], "object");
        assert_eq!(input::<NoArgs>(), json!({ "type": "object", "properties": {} }));
    }
}
