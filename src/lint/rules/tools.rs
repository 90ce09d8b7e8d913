//! Tool names and schemas: what the specification forbids, and what real clients refuse.

use foldhash::HashSet;

use super::values::is_made_of;
use crate::lint::{
    Rule,
    catalogue::rules,
    report::{Name, Path, Report},
    schema,
    tree::{self, Json},
};
use crate::protocol::{
    Revision, json,
    mirror::{self, Mirror},
};

const LIST: &str = r#"client: {"id":1,"method":"tools/list"}"#;

/// A result that lists one tool, with these members after its input schema's `type`.
macro_rules! taking {
    ($schema:literal) => {
        concat!(
            r#"server: {"id":1,"result":{"tools":[{"name":"a","inputSchema":{"type":"object","#,
            $schema,
            "}}]}}"
        )
    };
}

rules! {
    /// A tool's name should be 1 to 128 letters, digits, `_`, `-` and `.`. Many clients and model
    /// APIs also refuse a dot or more than 64 characters, and with it the whole server.
    TOOL_NAME = Warning("tool-name", TOOLS) {
        remedy: "use 1 to 64 ASCII letters, digits, underscores and hyphens",
        given: Session [LIST],
        bad: [r#"server: {"id":1,"result":{"tools":[{"name":"books.find","inputSchema":{"type":"object","properties":{}}}]}}"#],
        good: [r#"server: {"id":1,"result":{"tools":[{"name":"books_find","inputSchema":{"type":"object","properties":{}}}]}}"#],
    }
    /// Names should be unique within a server. Model APIs refuse a list that repeats one.
    DUPLICATE_TOOL = Warning("duplicate-tool", TOOLS) {
        remedy: "list each tool once, under its own name",
        given: Session [LIST],
        bad: [r#"server: {"id":1,"result":{"tools":[{"name":"a","inputSchema":{"type":"object","properties":{}}},{"name":"a","inputSchema":{"type":"object","properties":{}}}]}}"#],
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
    /// Some clients do not follow `$ref`, and cannot build the arguments. None may fetch one from
    /// the network by default.
    SCHEMA_REFERENCE = Warning("schema-reference", JSON_SCHEMA) {
        remedy: "put the definition in place of the reference",
        given: Session [LIST],
        bad: [taking!(r##""properties":{"b":{"$ref":"#/$defs/B"}},"$defs":{"B":{"type":"string"}}"##)],
        good: [taking!(r#""properties":{"b":{"type":"string"}}"#)],
    }
    /// Model APIs refuse `anyOf`, `oneOf` and `allOf` at the root of an input schema, and with it
    /// every request of the session.
    ROOT_COMBINATOR = Warning("root-combinator", JSON_SCHEMA) {
        remedy: "move it into a property, or check the combination in the tool",
        given: Session [LIST],
        bad: [taking!(r#""properties":{"b":{},"c":{}},"anyOf":[{"required":["b"]},{"required":["c"]}]"#)],
        good: [taking!(r#""properties":{"b":{},"c":{}}"#)],
    }
    /// Some clients refuse a tool whose array does not describe its elements.
    ARRAY_WITHOUT_ITEMS = Warning("array-without-items", JSON_SCHEMA) {
        remedy: "add `items`, if only as `{}`",
        given: Session [LIST],
        bad: [taking!(r#""properties":{"b":{"type":"array"}}"#)],
        good: [taking!(r#""properties":{"b":{"type":"array","items":{"type":"string"}}}"#)],
    }
    /// Some clients refuse an input schema without `properties`, or one that requires a property
    /// that it does not describe.
    MISSING_PROPERTIES = Warning("missing-properties", TOOLS) {
        remedy: "describe every argument in `properties`, which is `{}` for a tool with none",
        given: Session [LIST],
        bad: [taking!(r#""additionalProperties":false"#)],
        good: [taking!(r#""properties":{},"additionalProperties":false"#)],
    }
    /// 2026-07-28 allows `true` or `false` as the schema of a property. Older revisions do not, and
    /// clients made for them refuse the whole list.
    BOOLEAN_SCHEMA = Warning("boolean-schema", JSON_SCHEMA) {
        remedy: "write `{}` for `true`",
        given: Stateless [LIST],
        bad: [taking!(r#""properties":{"b":true}"#)],
        good: [taking!(r#""properties":{"b":{}}"#)],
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

/// Checks one tool of a list, whose shape is right.
pub fn check(name: &str, tool: &Json<'_>, at: &Path<'_>, report: &mut Report) {
    let mut check = Check { name, report };
    check.name(&at.key("name"));
    let (input, output) = (tool.get("inputSchema"), tool.get("outputSchema"));
    let input_at = at.key("inputSchema");
    if check.is_valid(input, &input_at) {
        check.root(input, &input_at);
        check.subschemas(input, &input_at);
        if !check.report.revision.has_handshake() {
            check.annotations(input, &input_at);
        }
    }
    if output.is_object() && check.report.revision >= Revision::V2025_06_18 {
        check.is_valid(output, &at.key("outputSchema"));
    }
}

struct Check<'a> {
    name: &'a str,
    report: &'a mut Report,
}

impl Check<'_> {
    fn add(&mut self, rule: &'static Rule, at: &Path<'_>, fault: impl std::fmt::Display) {
        self.report.add(rule, at, format_args!("the tool {} {fault}", Name(self.name)));
    }

    fn name(&mut self, at: &Path<'_>) {
        let fault = match self.name {
            "" => "has an empty name",
            name if !is_made_of(name, b"_-.") => {
                "has a character in its name that the specification advises against"
            }
            name if name.len() > 64 => {
                "has a name of more than 64 characters, which some clients refuse"
            }
            name if name.contains('.') => "has a dot in its name, which some clients refuse",
            _ => return,
        };
        self.add(TOOL_NAME, at, fault);
    }

    fn is_valid(&mut self, root: &Json<'_>, at: &Path<'_>) -> bool {
        let Some((pointer, fault)) = schema::fault(root) else { return true };
        let is_must = self.report.revision >= Revision::V2025_11_25;
        let message = format_args!("the tool {} has a schema in which {fault}", Name(self.name));
        self.report.add_graded(is_must, INVALID_SCHEMA, format_args!("{at}{pointer}"), message);
        false
    }

    fn root(&mut self, root: &Json<'_>, at: &Path<'_>) {
        let properties = root.get("properties");
        if let Some(key) =
            ["anyOf", "oneOf", "allOf"].into_iter().find(|key| !root.get(*key).is_null())
        {
            return self.add(
                ROOT_COMBINATOR,
                &at.key(key),
                format_args!("has `{key}` at the root of its input schema"),
            );
        }
        if !root.get("$ref").is_null() {
            return;
        }
        if properties.is_null() {
            return self.add(MISSING_PROPERTIES, at, "has an input schema without `properties`");
        }
        let described: HashSet<_> = tree::members(properties).map(|(key, _)| key).collect();
        let mut required = tree::items(root.get("required")).iter().filter_map(Json::as_str);
        if let Some(key) = required.find(|key| !described.contains(key)) {
            self.add(
                MISSING_PROPERTIES,
                &at.key("required"),
                format_args!("requires {} without describing it", Name(key)),
            );
        }
        if let Some((key, _)) = tree::members(properties).find(|(_, property)| property.is_bool()) {
            self.add(
                BOOLEAN_SCHEMA,
                &at.key("properties").key(key),
                "has a boolean as the schema of a property",
            );
        }
    }

    fn subschemas(&mut self, root: &Json<'_>, at: &Path<'_>) {
        schema::walk(root, at, &mut |schema, at| {
            if schema.get("$ref").is_string() {
                self.add(SCHEMA_REFERENCE, &at.key("$ref"), "has `$ref` in its input schema");
            }
            let has = |key| !schema.get(key).is_null();
            if schema::types(schema).any(|kind| kind == "array") && !has("items") && !has("$ref") {
                self.add(ARRAY_WITHOUT_ITEMS, at, "takes an array without `items`");
            }
        });
    }

    fn annotations(&mut self, root: &Json<'_>, at: &Path<'_>) {
        let pointer = |mirror: Mirror| {
            let step = |pointer, key: &String| {
                format!("{pointer}/properties/{}", json::pointer_token(key))
            };
            mirror.path.iter().fold(at.to_string(), step)
        };
        let reachable: HashSet<_> = Mirror::all_in(&root.into()).into_iter().map(pointer).collect();
        let mut used = HashSet::default();
        schema::walk(root, at, &mut |schema, at| {
            let name = schema.get(mirror::KEYWORD);
            let is_plain = |kind| !matches!(kind, "number" | "array" | "object");
            let fault = match name.as_str().and_then(Mirror::header_named) {
                _ if name.is_null() => return,
                None => "is not a header name",
                _ if !reachable.contains(&at.to_string()) => {
                    "is not reached through `properties` alone"
                }
                _ if !schema::types(schema).all(is_plain) => {
                    "is not on a string, an integer or a boolean"
                }
                Some(header) if !used.insert(header.clone()) => "is used twice",
                Some(_) => return,
            };
            let fault = format_args!("has an `x-mcp-header` that {fault}");
            self.add(INVALID_HEADER_ANNOTATION, &at.key(mirror::KEYWORD), fault);
        });
    }
}
