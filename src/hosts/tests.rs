//! What hosts make of tools, and the manual's list of the facts.

use std::fmt::Write;

use serde_json::{Value, json};

use super::{naming::Overflow, *};
use crate::protocol::json::RawBuf;

fn catalogue(tools: &[Value]) -> Catalogue {
    let mut catalogue = Catalogue::default();
    catalogue.add_result(&RawBuf::encode(&json!({ "tools": tools })).unwrap(), None);
    catalogue
}

fn named(name: &str) -> Value {
    json!({ "name": name, "description": "Finds.", "inputSchema": { "type": "object", "properties": {} } })
}

fn taking(argument: Value) -> Value {
    let mut tool = named("a");
    tool["inputSchema"]["properties"]["b"] = argument;
    tool
}

fn giving(member: Value) -> Value {
    let mut tool = named("a");
    tool["outputSchema"] = json!({ "type": "object", "properties": { "b": member } });
    tool
}

fn read(host: &str, tools: &[Value]) -> Reading {
    Reading::new(Host::named(host).unwrap(), &catalogue(tools), Some("My.Shelf"))
}

/// The hosts that lose something of these tools in every setup.
fn losers(tools: &[Value]) -> String {
    let loses = |name: &&str| read(name, tools).all_notes().any(|(_, note)| note.is_warning());
    Vec::from_iter(HOSTS.iter().map(|host| host.name).filter(loses)).join(" ")
}

#[test]
fn each_host_names_a_tool_in_its_own_way() {
    let name = |host, tool: &str| read(host, &[named(tool)]).tools.remove(0).model_name.unwrap();
    assert_eq!(name("Claude Code", "a.b-c"), "mcp__My_Shelf__a_b-c");
    assert_eq!(name("codex", "a.b-c"), "mcp__My_Shelf__a_b_c");
    assert_eq!(name("gemini_cli", "a.b/é"), "mcp_My.Shelf_a.b__");
    assert_eq!(name("VS Code", "a.b"), "mcp_my_shelf_a_b");
    assert_eq!(name("claude-desktop", "a.b"), "a.b");
    let (a, z) = ("a".repeat(40), "z".repeat(40));
    let long = format!("{a}{z}");
    assert_eq!(name("gemini-cli", &long), format!("mcp_My.Shelf_{}...{}", &a[..17], &z[..30]));
    assert_eq!(name("vscode", &long), format!("mcp_my_shelf_{a}{}", &z[..11]));
    assert_eq!(name("codex", &long), format!("mcp__My_Shelf__{}_############", &a[..36]));
}

#[test]
fn a_pattern_neither_makes_a_schema_invalid_in_draft_07_nor_hides_that_it_is() {
    let is_left_out = |argument| losers(&[taking(argument)]).contains("vscode");
    assert!(!is_left_out(json!({ "type": "array", "items": { "pattern": "(" } })));
    assert!(is_left_out(
        json!({ "properties": { "a": { "pattern": "(" }, "b": { "type": "int" } } })
    ));
}

#[test]
fn a_name_is_lost_for_its_characters_its_length_or_its_twin() {
    assert_eq!(losers(&[named("a.b")]), "claude-desktop claude-api openai-api bedrock");
    assert_eq!(losers(&[named("3d")]), "gemini-api");
    assert_eq!(losers(&[named(&"a".repeat(49))]), "");
    assert_eq!(losers(&[named(&"a".repeat(59))]), "openai-api bedrock");
    assert_eq!(losers(&[named("a-b"), named("a_b")]), "codex");
    let twins = ["1", "2"].map(|end| named(&("a".repeat(51) + end)));
    assert_eq!(losers(&twins), "codex vscode openai-api bedrock");
}

#[test]
fn a_schema_is_lost_only_in_the_hosts_that_refuse_it() {
    let tuple = json!({ "type": "array", "items": [{ "type": "string" }] });
    let cases = [
        (json!({ "type": "string", "format": "uri", "default": { "const": 1 } }), ""),
        (json!({ "type": "object", "properties": { "const": { "type": "string" } } }), ""),
        (json!({ "anyOf": [{ "type": "string" }, { "type": "null" }] }), ""),
        (json!({ "type": "array", "items": {} }), ""),
        (json!({ "description": "Anything." }), "claude-code"),
        (tuple, "claude-code claude-desktop claude-api"),
        (json!({ "type": "int" }), "claude-code claude-desktop vscode claude-api"),
        (json!({ "anyOf": [{ "type": "array" }] }), "vscode openai-api gemini-api"),
        (json!({ "type": "integer", "enum": [1, 2] }), "gemini-api"),
        (json!({ "type": ["integer", "null"], "exclusiveMinimum": 0, "const": 1 }), ""),
        (json!({ "$ref": "#/$defs/B" }), "claude-code gemini-api"),
        (json!({ "type": "array", "items": {}, "enum": ["a"] }), "gemini-api"),
        (json!({ "type": "string", "enum": ["a", "b", "a"] }), "vscode"),
        (json!({ "type": "integer", "maximum": i64::MAX }), "claude-api"),
        (json!({ "type": "number", "minimum": 1_i64 << 53, "maximum": f64::MAX }), ""),
        (json!({ "type": "object", "properties": {}, "required": ["c"] }), "gemini-api"),
        (json!({ "type": "string", "pattern": r"^\p{L}+$" }), "openai-api"),
    ];
    for (argument, expected) in cases {
        assert_eq!(losers(&[taking(argument.clone())]), expected, "{argument}");
    }
    assert_eq!(losers(&[giving(json!({ "type": ["string", "null"], "pattern": r"\p{L}" }))]), "");
    for member in
        [json!({ "pattern": "(?P<a>b)" }), json!({ "nullable": true }), json!({ "$ref": "#/a" })]
    {
        assert_eq!(losers(&[giving(member)]), "typescript-sdk");
    }
}

#[test]
fn what_an_sdk_writes_by_default_is_noted_and_is_no_warning() {
    let mut tool = giving(json!({ "type": "string" }));
    tool["outputSchema"]["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    tool["inputSchema"]["$defs"] = json!({ "A": { "$ref": "#/$defs/B" }, "B": { "const": 1 } });
    let tools = [tool];
    assert_eq!(losers(&tools), "");
    for host in ["claude-desktop", "gemini-api"] {
        assert_eq!(read(host, &tools).all_notes().count(), 1, "{host}");
    }
}

#[test]
fn a_mask_is_held_against_no_tool() {
    let mut tool = named("get_[masked:key]");
    tool["inputSchema"]["properties"]["[masked:key]"] =
        json!({ "type": "integer", "maximum": "[masked:pin]" });
    assert_eq!(losers(&[tool]), "");
}

#[test]
fn codex_counts_only_what_it_keeps_of_a_schema() {
    let is_compacted = |tool: &Value| {
        let reading = read("codex", std::slice::from_ref(tool));
        reading
            .all_notes()
            .any(|(_, note)| matches!(note.fact.condition, Condition::SchemaOver(..)))
    };
    let sized = |bytes: usize| {
        let empty = taking(json!({ "type": "string", "description": "" }));
        let text = "a".repeat(bytes - empty["inputSchema"].to_string().len());
        taking(json!({ "type": "string", "description": text }))
    };
    assert_eq!([5000, 5001].map(|bytes| is_compacted(&sized(bytes))), [false, true]);
    let mut tool = taking(json!({ "type": "string", "title": "a".repeat(6000) }));
    tool["inputSchema"]["$defs"] = json!({ "B": { "description": "a".repeat(6000) } });
    assert!(!is_compacted(&tool));
    tool["inputSchema"]["properties"]["c"] = json!({ "$ref": "#/$defs/B" });
    assert!(is_compacted(&tool));
}

#[test]
fn one_sentence_says_what_each_host_does_about_a_cause() {
    let tool = named(&"a".repeat(59));
    let notes =
        HOSTS.iter().flat_map(|host| host.notes_on(ASSUMED_SERVER, &Definition::new(&tool)));
    let sentences = Vec::from_iter(explain(notes).into_iter().map(|(_, sentence)| sentence));
    let expected = "has a name that is too long with the host's prefix: the OpenAI API (over 64) and \
        Bedrock (over 64) refuse every request";
    assert_eq!(sentences, [expected]);
}

#[test]
fn any_value_can_be_read_as_a_tool() {
    let mut rng = fastrand::Rng::with_seed(14);
    for _ in 0..200 {
        let mut any = || crate::protocol::json::tests::arbitrary(&mut rng, 3);
        let part = json!({ "type": any(), "enum": any(), "pattern": any(), "$ref": any(), "items": any() });
        let schema = json!({ "properties": { "b": part, "c": any() }, "required": any() });
        let tool =
            json!({ "name": any().to_string(), "inputSchema": schema, "outputSchema": any() });
        for host in HOSTS {
            let notes = host.notes_on(ASSUMED_SERVER, &Definition::new(&tool));
            assert!(notes.iter().all(|note| tool.pointer(&note.pointer).is_some()), "{tool}");
        }
    }
}

#[test]
fn the_reference_of_hosts_is_current() {
    let link = |source: Source| {
        format!(
            "[{}, {}]({})",
            if source.is_report { "report" } else { "vendor" },
            source.date,
            source.link
        )
    };
    let mut tables = String::new();
    for host in HOSTS {
        write!(tables, "\n### `{}`\n\n", host.name).unwrap();
        if let Some(naming) = &host.naming {
            let (before, after) = naming.prefix.unwrap_or_default();
            let server = naming.prefix.map_or("", |_| "SERVER");
            let (others, effect) = naming.characters;
            let others = format!(
                " For a character other than letters, digits and `{others}` it {}.",
                effect.phrase(1)
            );
            let overflow = match naming.overflow {
                Overflow::CutEnd => "cuts the end".into(),
                Overflow::CutMiddle => "cuts the middle".into(),
                Overflow::Hash => "cuts the end and adds a hash".into(),
                Overflow::Fails(effect) => effect.phrase(1),
            };
            let (limit, source) = (naming.limit, link(naming.source));
            let name = format!(
                "Name: `{before}{server}{after}TOOL`. Over {limit} characters it {overflow}."
            );
            write!(tables, "{name}{others} ({source})\n\n").unwrap();
        }
        tables += if host.facts.is_empty() {
            "Nothing is known.\n"
        } else {
            "| For | It | Source |\n| --- | --- | --- |\n"
        };
        for note in host.notes(|_| true) {
            let (cause, source) = (note.with_limit(&note.cause), link(note.fact.source));
            writeln!(tables, "| {cause} | {} | {source} |", note.effect()).unwrap();
        }
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/hosts.md");
    let page = std::fs::read_to_string(path).unwrap().replace("\r\n", "\n");
    let (prose, current) = page.split_at(page.find("\n### `claude-code`").unwrap());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(path, [prose, &tables].concat()).unwrap();
    }
    assert!(current == tables, "run `UPDATE_DOCS=1 cargo test --lib reference`");
}
