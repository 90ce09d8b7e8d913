//! Tool definitions: what the specification forbids.

use serde_json::Value;

use super::{
    Report, Seen,
    hosts::{self, listing, taking},
    rules,
};
use crate::{
    lint::schema,
    protocol::{Revision, json::Kind, mirror},
};

const LIST: &str = r#"client: {"id":1,"method":"tools/list"}"#;

rules! {
    /// Names should be unique within a server. Model APIs refuse a list that repeats one.
    DUPLICATE_TOOL = Warning("duplicate-tool", TOOLS) {
        remedy: "list each tool once, under its own name",
        given: Session [LIST],
        bad: [listing!(r#""name":"a""#, r#""name":"a""#)],
        good: [taking!(r#""properties":{}"#)],
    }
    /// A schema must be valid in its dialect, which is 2020-12 unless `$schema` names another, and
    /// its references must lead somewhere. Before 2025-11-25 no dialect is fixed, so this is a
    /// warning.
    INVALID_SCHEMA = Error("invalid-schema", JSON_SCHEMA) {
        remedy: "correct the schema, or name its dialect in `$schema`",
        given: Session [LIST],
        bad: [taking!(r#""properties":{"b":{"type":"int"}}"#)],
        good: [taking!(r#""properties":{"b":{"type":"integer"}}"#)],
    }
    /// 2026-07-28 allows `true` or `false` as the schema of a property. Older revisions do not, and
    /// clients made for them refuse the whole list.
    BOOLEAN_SCHEMA = Warning("boolean-schema", JSON_SCHEMA) {
        remedy: "write a schema with a `type` in its place",
        given: Stateless [LIST],
        bad: [taking!(r#""properties":{"b":true}"#)],
        good: [taking!(r#""properties":{"b":{"type":"string"}}"#)],
    }
    /// `x-mcp-header` must be a unique header name, on a string, integer or boolean that is reached
    /// through `properties` alone. Otherwise HTTP clients must drop the tool.
    INVALID_HEADER_ANNOTATION = Error("invalid-header-annotation", TOOLS) {
        remedy: "annotate only plain string, integer and boolean properties, each with its own header name",
        given: Stateless [LIST],
        bad: [taking!(r#""properties":{"b":{"type":"number","x-mcp-header":"B"}}"#)],
        good: [taking!(r#""properties":{"b":{"type":"integer","x-mcp-header":"B"}}"#)],
    }
}

/// Checks one tool of a list, whose shape is right. `owned` is a copy of it.
pub fn check(name: &str, seen: &Seen<'_>, owned: &Value, report: &mut Report) {
    let Seen { body: tool, at, .. } = seen;
    let rule = INVALID_SCHEMA.graded(report.revision >= Revision::V2025_11_25);
    let has_output =
        tool.get("outputSchema").is_object() && report.revision >= Revision::V2025_06_18;
    let mut invalid = Vec::new();
    for key in ["inputSchema"].into_iter().chain(has_output.then_some("outputSchema")) {
        if let Some((pointer, fault)) = schema::fault(&owned[key]) {
            let fault = format_args!("has a schema in which {fault}");
            report.add_for_tool(&rule, format_args!("{at}/{key}{pointer}"), name, fault);
            invalid.push(key);
        }
    }
    hosts::check(owned, &invalid, at, report);
    if invalid.contains(&"inputSchema") {
        return;
    }
    let at = at.key("inputSchema");
    let mut properties = tool.get("inputSchema").get("properties").members();
    if let Some((key, _)) = properties.find(|(_, property)| property.kind() == Kind::Boolean) {
        let fault = "has a boolean as the schema of a property";
        report.add_for_tool(BOOLEAN_SCHEMA, at.key("properties").key(key), name, fault);
    }
    if !report.revision.has_handshake() {
        for annotation in mirror::annotations(&owned["inputSchema"]) {
            let Some(fault) = annotation.fault else { continue };
            let at = format_args!("{at}{}", annotation.pointer);
            let fault = format_args!("has an `x-mcp-header` that {fault}");
            report.add_for_tool(INVALID_HEADER_ANNOTATION, at, name, fault);
        }
    }
}
