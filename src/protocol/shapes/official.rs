//! Compares the table with the specification's JSON Schemas, which are not part of this project.
//!
//! `MCP_LOUPE_SPEC_DIR=FOLDER cargo test --lib official -- --ignored`, where the folder has a
//! `REVISION.schema.json` for each revision.

use std::collections::BTreeSet;

use serde_json::Value;

use super::*;

/// Both descriptions are flattened to facts such as `tools/call.params.name required`.
type Facts = BTreeSet<String>;

fn table_facts(shape: &Shape, revision: Revision, path: &str, facts: &mut Facts) {
    let current = |field: &&Field| field.revisions.contains(revision);
    let kind = match shape {
        Shape::Any => return,
        Shape::Either(shapes) => {
            return shapes.iter().for_each(|shape| table_facts(shape, revision, path, facts));
        }
        Shape::Null => "null",
        Shape::Boolean => "boolean",
        Shape::Number | Shape::Integer | Shape::Between(..) => "number",
        Shape::Text | Shape::Timestamp | Shape::UriTemplate => "string",
        Shape::Uri => "uri",
        Shape::Base64 => "byte",
        Shape::Word(words) => {
            return facts.extend(words.iter().map(|word| format!("{path} ={word}")));
        }
        Shape::List(item) => {
            table_facts(item, revision, &format!("{path}.*"), facts);
            "array"
        }
        Shape::Map(item) => {
            table_facts(item, revision, &format!("{path}.*"), facts);
            "object"
        }
        Shape::Object(fields) => {
            for field in fields.iter().filter(current) {
                let path = format!("{path}.{}", field.name);
                table_facts(&field.shape, revision, &path, facts);
                if field.presence == Presence::Required {
                    facts.insert(format!("{path} required"));
                }
            }
            "object"
        }
        Shape::Tagged(_, variants) => {
            for variant in variants.iter().filter(current) {
                table_facts(&variant.shape, revision, &format!("{path}<{}>", variant.name), facts);
            }
            return;
        }
    };
    facts.insert(format!("{path} {kind}"));
}

struct Official<'a> {
    root: &'a Value,
    facts: Facts,
}

impl<'a> Official<'a> {
    fn resolve(&self, schema: &'a Value) -> &'a Value {
        match schema["$ref"].as_str() {
            Some(target) => self.resolve(self.root.pointer(&target[1..]).unwrap()),
            None => schema,
        }
    }

    /// The schema's alternatives, with nested ones flattened.
    fn alternatives(&self, schema: &'a Value) -> Vec<&'a Value> {
        let schema = self.resolve(schema);
        match schema["anyOf"].as_array() {
            Some(members) => members.iter().flat_map(|member| self.alternatives(member)).collect(),
            None => vec![schema],
        }
    }

    fn add(&mut self, schema: &'a Value, path: &str) {
        let target = schema["$ref"].as_str().unwrap_or_default();
        // These two are recursive, and the table leaves answers to be judged with their request.
        if ["JSONObject", "InputResponse"].iter().any(|name| target.ends_with(name)) {
            self.facts.insert(format!("{path} object"));
            return;
        }
        let alternatives = self.alternatives(schema);
        let mut required: Vec<(String, Facts)> = Vec::new();
        for schema in &alternatives {
            for (path, tag) in self.variants(schema, path, alternatives.len() > 1) {
                let names = words(&schema["required"]).filter(|name| *name != tag);
                let names: Facts = names.map(|name| format!("{path}.{name} required")).collect();
                match required.iter_mut().find(|(variant, _)| *variant == path) {
                    Some((_, common)) => common.retain(|name| names.contains(name)),
                    None => required.push((path.clone(), names)),
                }
                self.add_one(schema, &path, tag);
            }
        }
        self.facts.extend(required.into_iter().flat_map(|(_, names)| names));
    }

    /// The paths under which the table has this alternative, each with the tag that picks it.
    fn variants(&self, schema: &Value, path: &str, is_union: bool) -> Vec<(String, &'static str)> {
        if schema["properties"].get("requestedSchema").is_some() {
            return vec![(format!("{path}<form>"), "")];
        }
        for tag in ["type", "method", "mode"] {
            let values = constants(&schema["properties"][tag]);
            if is_union && !values.is_empty() && !path.ends_with(".items") {
                let tag = if tag == "mode" { "" } else { tag };
                return values.iter().map(|value| (format!("{path}<{value}>"), tag)).collect();
            }
        }
        vec![(path.into(), "")]
    }

    fn add_one(&mut self, schema: &'a Value, path: &str, tag: &str) {
        let values = constants(schema);
        self.facts.extend(values.iter().map(|value| format!("{path} ={value}")));
        for kind in words(&schema["type"]).filter(|_| values.is_empty()) {
            let kind = match (kind, schema["format"].as_str()) {
                (_, Some(format @ ("uri" | "byte"))) => format,
                ("integer", _) => "number",
                _ => kind,
            };
            self.facts.insert(format!("{path} {kind}"));
        }
        for part in schema["allOf"].as_array().into_iter().flatten() {
            self.add(part, path);
        }
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            if name != tag {
                self.add(field, &format!("{path}.{name}"));
            }
        }
        for item in ["items", "additionalProperties"].iter().filter_map(|key| schema.get(key)) {
            self.add(item, &format!("{path}.*"));
        }
    }
}

fn words(value: &Value) -> impl Iterator<Item = &str> {
    value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
        .iter()
        .filter_map(Value::as_str)
}

fn constants(schema: &Value) -> Vec<&str> {
    words(&schema["const"]).chain(words(&schema["enum"])).collect()
}

/// Differences that are meant, by a part of the fact that only one description has.
const MEANT: &[&str] = &[
    // Any JSON Schema may name its dialect.
    ".$schema string",
    // The table has the two kinds of multiple choice as one.
    "<array>.items.anyOf required",
    "<array>.items.enum required",
    "<array>.items.type required",
    // From the tasks extension.
    ".taskIds",
    // The schema has it only in the result of `subscriptions/listen`.
    "result._meta.io.modelcontextprotocol/subscriptionId",
];

#[test]
#[ignore = "needs the official schemas in MCP_LOUPE_SPEC_DIR"]
fn the_table_agrees_with_the_official_schemas() {
    let folder = std::env::var("MCP_LOUPE_SPEC_DIR").expect("MCP_LOUPE_SPEC_DIR is not set");
    let mut differences = Vec::new();
    for revision in Revision::ALL {
        let text = std::fs::read_to_string(format!("{folder}/{revision}.schema.json")).unwrap();
        let root: Value = serde_json::from_str(&text).unwrap();
        let (ours, theirs) = (table(revision), official(&root));
        let only = |whose, a: &Facts, b| -> Vec<_> {
            let unmeant =
                a.difference(b).filter(|fact| !MEANT.iter().any(|part| fact.contains(part)));
            unmeant.map(|fact| format!("{revision}, only in the {whose}: {fact}")).collect()
        };
        differences
            .extend([only("table", &ours, &theirs), only("schema", &theirs, &ours)].concat());
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

fn table(revision: Revision) -> Facts {
    let mut facts = Facts::new();
    let is_core = |method: &&Method| !method.capability.contains(&TASKS_EXTENSION);
    for method in
        METHODS.iter().filter(|method| method.revisions.contains(revision)).filter(is_core)
    {
        let name = method.name;
        let senders = method.sender.map_or(vec![Side::Client, Side::Server], |side| vec![side]);
        facts.extend(senders.iter().map(|side| format!("{name} from {side}")));
        table_facts(&method.params, revision, &format!("{name}.params"), &mut facts);
        if let Some(result) = method.result {
            table_facts(&Shape::Object(result), revision, &format!("{name}.result"), &mut facts);
        }
    }
    let mut common = vec![("request", REQUEST), ("result", RESULT)];
    match revision {
        Revision::V2025_11_25 => common.push(("task", CREATED_TASK)),
        Revision::V2026_07_28 => {
            common.extend([("notification", NOTIFICATION), ("input", INPUT_REQUIRED)])
        }
        _ => {}
    }
    for (path, fields) in common {
        table_facts(&Shape::Object(fields), revision, path, &mut facts);
    }
    without_common_fields(facts)
}

fn official(root: &Value) -> Facts {
    let definitions = root.get("$defs").unwrap_or(&root["definitions"]);
    let mut official = Official { root, facts: Facts::new() };
    for (side, union) in [
        ("client", "ClientRequest"),
        ("client", "ClientNotification"),
        ("server", "ServerRequest"),
        ("server", "ServerNotification"),
    ] {
        for message in
            definitions.get(union).map_or(Vec::new(), |union| official.alternatives(union))
        {
            let method = message["properties"]["method"]["const"].as_str().unwrap();
            official.facts.insert(format!("{method} from {side}"));
            official.add(&message["properties"]["params"], &format!("{method}.params"));
            let (name, _) = definitions
                .as_object()
                .unwrap()
                .iter()
                .find(|(_, schema)| *schema == message)
                .unwrap();
            if let Some(stem) = name.strip_suffix("Request") {
                let result =
                    definitions.get(format!("{stem}Result")).unwrap_or(&definitions["Result"]);
                official.add(result, &format!("{method}.result"));
            }
        }
    }
    let request =
        definitions.get("RequestParams").unwrap_or(&definitions["Request"]["properties"]["params"]);
    official.add(request, "request");
    official.add(&definitions["Result"], "result");
    official.add(&definitions["CreateTaskResult"], "task");
    if let Some(input) = definitions.get("InputRequiredResult") {
        official.add(input, "input");
        official.add(&definitions["NotificationParams"], "notification");
    }
    without_common_fields(official.facts)
}

/// The schemas repeat in each message what the table says once for all.
fn without_common_fields(mut facts: Facts) -> Facts {
    facts.retain(|fact| {
        let mut steps = fact.split(['.', ' ']);
        let own = match steps.next() {
            Some("request" | "result" | "notification") => None,
            Some("task" | "input") => steps.next(),
            _ => steps.nth(1),
        };
        !matches!(own, Some("_meta" | "resultType"))
    });
    facts
}
