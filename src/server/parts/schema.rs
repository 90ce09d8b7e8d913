//! JSON Schemas from Rust types, in the plain form that every client and model API accepts.

use schemars::{
    JsonSchema, Schema,
    generate::SchemaSettings,
    transform::{RecursiveTransform, ReplaceBoolSchemas, Transform},
};
use serde::Deserialize;
use serde_json::{Value, json};

/// The arguments of something that takes none.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
pub struct NoArgs {}

/// What a client may send for `T`.
pub fn accepted<T: JsonSchema>() -> Value {
    generate::<T>(SchemaSettings::draft2020_12())
}

/// An [`accepted`] schema as clients are shown it.
pub fn advertised(mut schema: Value) -> Value {
    if let Ok(schema) = <&mut Schema>::try_from(&mut schema) {
        RecursiveTransform(drop_optional_null).transform(schema);
    }
    schema
}

/// The form that asks for a `T`. A form's field needs a `type`, and lists its choices as an `enum`.
pub fn form<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with_transform(RecursiveTransform(list_choices));
    let mut schema = advertised(generate::<T>(settings));
    schema.as_object_mut().map(|members| members.shift_remove("additionalProperties"));
    schema
}

/// Rewrites the `oneOf` of an enum with doc comments, and the `anyOf` of an optional one.
fn list_choices(schema: &mut Schema) {
    fn choices(schema: &Value) -> Vec<Value> {
        let items = |key| schema[key].as_array().into_iter().flatten();
        let nested = items("oneOf").chain(items("anyOf")).flat_map(choices);
        items("enum").chain(schema.get("const")).cloned().chain(nested).collect()
    }
    let choices = choices(schema.as_value());
    if !choices.is_empty() && schema.remove("oneOf").or(schema.remove("anyOf")).is_some() {
        schema.insert("type".into(), "string".into());
        schema.insert("enum".into(), choices.into());
    }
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
    // A tagged enum says only of each variant that it is an object.
    let variants = schema.get("oneOf").and_then(Value::as_array);
    if variants.is_some_and(|variants| variants.iter().all(|it| it["type"] == "object")) {
        schema.insert("type".into(), "object".into());
    }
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
    fn a_form_lists_the_choices_of_a_documented_enum() {
        #[derive(JsonSchema)]
        #[expect(dead_code, reason = "only described")]
        enum Size {
            /// For one.
            Small,
            Large,
        }
        #[derive(JsonSchema)]
        #[expect(dead_code, reason = "only described")]
        struct Order {
            size: Option<Size>,
        }
        let size = json!({ "type": "string", "enum": ["Large", "Small"] });
        assert_eq!(form::<Order>()["properties"]["size"], size);
    }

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
        let schema = advertised(accepted::<Search>());
        let limit = json!({ "description": "How many.", "type": "integer", "minimum": 0 });
        assert_eq!(schema["properties"]["limit"], limit);
        assert_eq!(schema["properties"]["hint"], json!({}));
        assert_eq!(schema["properties"]["rest"]["type"], "object");
        assert_eq!(accepted::<NoArgs>(), json!({ "type": "object", "properties": {} }));
    }
}
