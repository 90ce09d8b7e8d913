//! Rewrites what the server says in 2026-07-28 into what an older revision defines.
//!
//! A field that the table knows and the revision lacks is dropped, after what it holds has been
//! moved to its nearest form, if there is one. Unknown fields are kept, and so is all that
//! a custom method returns: a member such as `ttlMs` means there what its author says.

use serde_json::{Map, Value, json};

use super::{Field, Method, NOTIFICATION, REQUEST, RESULT, Shape};
use crate::protocol::Revision;

type Object = Map<String, Value>;

/// Rewrites the 2026-07-28 result of `method` into what `revision` defines.
pub fn downgrade_result(method: &str, result: &mut Object, revision: Revision) {
    if !revision.has_handshake() {
        return;
    }
    match method {
        "tools/call" => fit_structured_content(result, revision),
        "tools/list" => objects(result, "tools").for_each(fit_tool_schemas),
        "initialize" => move_extensions(result),
        _ => {}
    }
    fit_fields(RESULT, result, revision);
    if let Some(fields) = Method::find(method, revision).and_then(|method| method.result) {
        fit_fields(fields, result, revision);
    }
}

/// Rewrites the params of a request or notification from the server into what `revision` defines.
pub fn downgrade_params(method: &str, params: &mut Object, revision: Revision) {
    if !revision.has_handshake() {
        return;
    }
    match method {
        "elicitation/create" if params.contains_key("url") => {
            params
                .entry("elicitationId")
                .or_insert_with(|| uuid::Uuid::new_v4().to_string().into());
        }
        "elicitation/create" if revision < Revision::V2025_11_25 => fit_choices(params),
        "sampling/createMessage" if revision < Revision::V2025_11_25 => split_messages(params),
        _ => {}
    }
    fit_fields(REQUEST, params, revision);
    fit_fields(NOTIFICATION, params, revision);
    if let Some(method) = Method::find(method, revision) {
        fit_object(&method.params, params, revision);
    }
}

fn fit(shape: &Shape, value: &mut Value, revision: Revision) {
    match (shape, value) {
        (Shape::List(item), Value::Array(items)) => {
            items.iter_mut().for_each(|value| fit(item, value, revision));
        }
        (Shape::Either(shapes), value) => {
            shapes.iter().for_each(|shape| fit(shape, value, revision))
        }
        (_, Value::Object(object)) => fit_object(shape, object, revision),
        _ => {}
    }
}

fn fit_object(shape: &Shape, object: &mut Object, revision: Revision) {
    match shape {
        Shape::Object(fields) => fit_fields(fields, object, revision),
        Shape::Map(item) => object.values_mut().for_each(|value| fit(item, value, revision)),
        Shape::Tagged(tag, variants) => {
            match Field::variant(variants, object.get(*tag).and_then(Value::as_str)) {
                Some(variant) if variant.revisions.contains(revision) => {
                    fit_object(&variant.shape, object, revision);
                }
                Some(variant) if variants.iter().any(|variant| variant.name == "text") => {
                    turn_into_text(variant.name, object, revision);
                    fit_object(shape, object, revision);
                }
                _ => {}
            }
        }
        _ => {}
    }
}

fn fit_fields(fields: &'static [Field], object: &mut Object, revision: Revision) {
    object.retain(|name, value| match Field::find(fields, name, revision) {
        Some(field) if field.revisions.contains(revision) => {
            fit(&field.shape, value, revision);
            name != "_meta" || value.as_object().is_none_or(|meta| !meta.is_empty())
        }
        Some(_) => false,
        None => true,
    });
}

fn objects<'a>(parent: &'a mut Object, key: &str) -> impl Iterator<Item = &'a mut Object> {
    let items = parent.get_mut(key).and_then(Value::as_array_mut);
    items.into_iter().flatten().filter_map(Value::as_object_mut)
}

/// Makes a content block of a kind that the revision lacks into text that says what it was.
fn turn_into_text(kind: &str, block: &mut Object, revision: Revision) {
    let mut kept = Object::from_iter([("type".into(), "text".into())]);
    kept.extend(
        ["annotations", "_meta"].into_iter().filter_map(|key| block.shift_remove_entry(key)),
    );
    block.shift_remove("type");
    let text = match (kind, block.get("mimeType").and_then(Value::as_str)) {
        ("audio", Some(format)) => format!("[audio ({format}), which MCP {revision} cannot carry]"),
        _ => format!("[{kind}] {}", Value::Object(std::mem::take(block))),
    };
    kept.insert("text".into(), text.into());
    *block = kept;
}

/// Drops structured content that the revision cannot carry.
/// A result without a text block gets that content as one.
fn fit_structured_content(result: &mut Object, revision: Revision) {
    let fits = |value: &Value| revision >= Revision::V2025_06_18 && value.is_object();
    if result.get("structuredContent").is_none_or(fits) {
        return;
    }
    if let Some(structured) = result.shift_remove("structuredContent")
        && let Value::Array(content) = result.entry("content").or_insert_with(|| json!([]))
        && content.iter().all(|block| block["type"] != "text")
    {
        content.push(json!({ "type": "text", "text": structured.to_string() }));
    }
}

/// Older revisions want an object at the root of a schema and as the schema of each property.
fn fit_tool_schemas(tool: &mut Object) {
    if tool.get("outputSchema").is_some_and(|schema| schema["type"] != "object") {
        tool.shift_remove("outputSchema");
    }
    for key in ["inputSchema", "outputSchema"] {
        for property in tool.get_mut(key).into_iter().flat_map(properties) {
            if let Value::Bool(allowed) = *property {
                *property = if allowed { json!({}) } else { json!({ "not": {} }) };
            }
        }
    }
}

fn properties(schema: &mut Value) -> impl Iterator<Item = &mut Value> {
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
    properties.into_iter().flat_map(Map::values_mut)
}

fn move_extensions(result: &mut Object) {
    if let Some(Value::Object(capabilities)) = result.get_mut("capabilities")
        && let Some(Value::Object(extensions)) = capabilities.shift_remove("extensions")
        && !extensions.is_empty()
        && let Value::Object(experimental) = capabilities.entry("experimental").or_insert(json!({}))
    {
        experimental.extend(extensions);
    }
}

/// Titled choices become `enum` and `enumNames`. A multiple-choice field has no older form that
/// keeps the whole answer, so the server does not ask such a client for one.
fn fit_choices(params: &mut Object) {
    let fields = params.get_mut("requestedSchema").into_iter().flat_map(properties);
    for field in fields.filter_map(Value::as_object_mut) {
        if let Some(Value::Array(choices)) = field.shift_remove("oneOf") {
            let column = |key: &str| choices.iter().map(|choice| choice[key].clone()).collect();
            field.insert("enum".into(), column("const"));
            field.insert("enumNames".into(), column("title"));
        }
    }
}

/// A message with several blocks becomes one message for each.
fn split_messages(params: &mut Object) {
    let Some(Value::Array(messages)) = params.get_mut("messages") else { return };
    for mut message in std::mem::take(messages) {
        let Some(Value::Array(blocks)) = message.get_mut("content") else {
            messages.push(message);
            continue;
        };
        for block in std::mem::take(blocks) {
            let mut single = message.clone();
            single["content"] = block;
            messages.push(single);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{Revision::*, meta};

    fn result(method: &str, mut value: Value, revision: Revision) -> Value {
        downgrade_result(method, value.as_object_mut().unwrap(), revision);
        value
    }

    fn params(method: &str, mut value: Value, revision: Revision) -> Value {
        downgrade_params(method, value.as_object_mut().unwrap(), revision);
        value
    }

    #[test]
    fn only_what_the_table_knows_is_dropped() {
        let server = json!({ meta::SERVER_INFO: { "name": "s", "version": "1" } });
        let pong = json!({ "resultType": "complete", "_meta": server });
        assert_eq!(result("ping", pong.clone(), V2025_11_25), json!({}));
        assert_eq!(result("ping", pong.clone(), V2026_07_28), pong);
        let custom = json!({ "resultType": "complete", "ttlMs": 5, "_meta": { "a.b/c": 1 } });
        assert_eq!(
            result("my/own", custom, V2024_11_05),
            json!({ "ttlMs": 5, "_meta": { "a.b/c": 1 } })
        );
    }

    #[test]
    fn a_tool_keeps_what_each_revision_has() {
        let list = json!({ "ttlMs": 0, "cacheScope": "public", "tools": [{
            "name": "t", "title": "T", "icons": [], "annotations": {}, "x-own": 1,
            "inputSchema": { "type": "object", "title": "kept", "properties": { "a": true } },
            "outputSchema": { "type": "array" },
        }] });
        let schema = json!({ "type": "object", "title": "kept", "properties": { "a": {} } });
        let mut tool = json!({ "name": "t", "x-own": 1, "inputSchema": schema });
        assert_eq!(result("tools/list", list.clone(), V2024_11_05), json!({ "tools": [tool] }));
        (tool["title"], tool["annotations"]) = ("T".into(), json!({}));
        assert_eq!(result("tools/list", list, V2025_06_18), json!({ "tools": [tool] }));
    }

    #[test]
    fn newer_content_becomes_text() {
        let call = json!({ "content": [
            { "type": "audio", "data": "AA==", "mimeType": "audio/wav", "_meta": { "a": 1 } },
            { "type": "resource_link", "uri": "a:b", "name": "b", "annotations": { "priority": 1 } },
        ], "structuredContent": { "n": 1 } });
        assert_eq!(result("tools/call", call.clone(), V2025_06_18), call);
        let expected = json!({ "content": [
            { "type": "text", "text": "[audio (audio/wav), which MCP 2024-11-05 cannot carry]" },
            { "type": "text", "text": r#"[resource_link] {"uri":"a:b","name":"b"}"#, "annotations": { "priority": 1 } },
            { "type": "text", "text": r#"{"n":1}"# },
        ] });
        assert_eq!(result("tools/call", call, V2024_11_05), expected);
        let list = json!({ "content": [], "structuredContent": [1] });
        let expected = json!({ "content": [{ "type": "text", "text": "[1]" }] });
        assert_eq!(result("tools/call", list, V2025_11_25), expected);
    }

    #[test]
    fn extensions_become_experimental() {
        let opening =
            json!({ "capabilities": { "completions": {}, "extensions": { "a.b/c": {} } } });
        let expected = json!({ "capabilities": { "experimental": { "a.b/c": {} } } });
        assert_eq!(result("initialize", opening, V2024_11_05), expected);
    }

    #[test]
    fn elicitations_take_their_older_forms() {
        let choices = json!([{ "const": "r", "title": "Red" }]);
        let form = json!({ "mode": "form", "requestedSchema": { "properties": {
            "one": { "type": "string", "oneOf": choices, "default": "r" },
        } } });
        assert_eq!(params("elicitation/create", form.clone(), V2025_11_25), form);
        let plain = json!({ "type": "string", "enum": ["r"], "enumNames": ["Red"] });
        let expected = json!({ "requestedSchema": { "properties": { "one": plain } } });
        assert_eq!(params("elicitation/create", form, V2025_06_18), expected);
        let visit =
            params("elicitation/create", json!({ "mode": "url", "url": "a:b" }), V2025_11_25);
        assert!(visit["elicitationId"].is_string());
    }

    #[test]
    fn a_sampling_message_holds_one_block() {
        let block = json!({ "type": "text", "text": "a" });
        let request = json!({ "messages": [{ "role": "user", "content": [block, block] }] });
        let single = json!({ "role": "user", "content": block });
        let expected = json!({ "messages": [single, single] });
        assert_eq!(params("sampling/createMessage", request, V2025_06_18), expected);
    }

    #[test]
    fn notifications_lose_their_newer_fields() {
        let progress =
            json!({ "progress": 1, "message": "m", "_meta": { meta::SUBSCRIPTION_ID: 1 } });
        assert_eq!(
            params("notifications/progress", progress, V2024_11_05),
            json!({ "progress": 1 })
        );
    }
}
