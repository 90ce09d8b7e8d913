//! Legal tool definitions that a host or a model API refuses or loses. Which host does what is in
//! the table of `crate::hosts`; here each of its conditions gets a rule.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Json, Path, Report, Rule, rules};
use crate::{
    hosts::{self, ASSUMED_SERVER, Condition, Definition, HOSTS},
    text::clip,
};

const LIST: &str = r#"client: {"id":1,"method":"tools/list"}"#;
/// No host objects to this many tools, or confuses plain names of this length.
const FEW_TOOLS: usize = 100;
const SHORT_NAME: usize = 46;
/// How many names of one list are compared, and how many bytes of each.
const MAX_NAMES: usize = 1024;
const MAX_NAME_BYTES: usize = 256;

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
pub(super) use taking;

/// A result that lists tools without arguments, each with these members.
macro_rules! listing {
    ($first:literal $(, $other:literal)*) => {
        concat!(
            r#"server: {"id":1,"result":{"tools":[{"#, $first,
            $(r#","inputSchema":{"type":"object","properties":{}}},{"#, $other,)*
            r#","inputSchema":{"type":"object","properties":{}}}]}}"#
        )
    };
}
pub(super) use listing;

rules! {
    /// The specification advises 1 to 128 letters, digits, `_`, `-` and `.`. Several hosts and model
    /// APIs refuse a dot, and allow 64 characters with the server's name in front. That name is
    /// taken to have 11 characters, which leaves 46 for the tool.
    TOOL_NAME = Warning("tool-name", TOOLS) {
        remedy: "use 1 to 46 ASCII letters, digits, underscores and hyphens, with a letter first",
        given: Session [LIST],
        bad: [listing!(r#""name":"books.find""#)],
        good: [listing!(r#""name":"books_find""#)],
    }
    /// Hosts put `_` in place of some characters and cut long names, so two names can become one.
    COLLIDING_TOOLS = Warning("colliding-tools", TOOLS) {
        remedy: "make the names differ in a letter or digit, near their start",
        given: Session [LIST],
        bad: [listing!(r#""name":"get-book""#, r#""name":"get_book""#)],
        good: [listing!(r#""name":"get_book""#, r#""name":"get_books""#)],
    }
    /// Hosts and model APIs take a limited number of tools, from 100 up, for all of a user's servers
    /// together. The pages of a list are counted as one.
    TOO_MANY_TOOLS = Warning("too-many-tools", TOOLS) {
        remedy: "merge tools, or let the user choose which groups of them are listed",
        given: Session [LIST],
        bad: [r#"server: {"id":1,"result":{"tools":[<101 tools>]}}"#],
        good: [listing!(r#""name":"a""#)],
    }
    /// Bedrock refuses an empty description, which is what a function without a docstring gets.
    EMPTY_DESCRIPTION = Warning("empty-description", TOOLS) {
        remedy: "say what the tool does",
        given: Session [LIST],
        bad: [listing!(r#""name":"a","description":"""#)],
        good: [listing!(r#""name":"a","description":"Finds a book.""#)],
    }
    /// Claude takes only some characters in the name of an argument. Names such as `ids[]` and
    /// `$filter` come from the query parameters of an HTTP API.
    ARGUMENT_NAME = Warning("argument-name", TOOLS) {
        remedy: "rename the argument, and map it back inside the tool",
        given: Session [LIST],
        bad: [taking!(r#""properties":{"id[]":{"type":"string"}}"#)],
        good: [taking!(r#""properties":{"id":{"type":"string"}}"#)],
    }
    /// Without a type to go by, Claude Code sends a number or an object as a string of JSON.
    UNTYPED_ARGUMENT = Warning("untyped-argument", JSON_SCHEMA) {
        remedy: "give the argument a `type`, or an `anyOf` of the types that it takes",
        given: Session [LIST],
        bad: [taking!(r#""properties":{"b":{}}"#)],
        good: [taking!(r#""properties":{"b":{"type":"object"}}"#)],
    }
    /// A schema may declare any dialect, but Claude reads every input schema as 2020-12, in which a
    /// list under `items` and a boolean `exclusiveMinimum` are not valid. The TypeScript SDK
    /// refuses an output schema that declares draft-04.
    SCHEMA_DIALECT = Warning("schema-dialect", JSON_SCHEMA) {
        remedy: "leave out `$schema`, and use only what is valid in both draft-07 and 2020-12",
        given: Session [LIST],
        bad: [taking!(r#""$schema":"http://json-schema.org/draft-07/schema#","properties":{"b":{"type":"array","items":[{"type":"string"}]}}"#)],
        good: [taking!(r#""properties":{"b":{"type":"array","items":{"type":"string"}}}"#)],
    }
    /// The Claude API refuses a bound at the limit of a 64-bit integer, and the Gemini API `properties`
    /// on what is not an object. The TypeScript SDK cannot compile an output schema with `id`, or
    /// with `nullable` and no `type`.
    SCHEMA_KEYWORD = Warning("schema-keyword", JSON_SCHEMA) {
        remedy: "leave out the keyword, and say in the description what it meant",
        given: Session [LIST],
        bad: [taking!(r#""properties":{"b":{"type":"integer","maximum":9223372036854775807}}"#)],
        good: [taking!(r#""properties":{"b":{"type":"integer"}}"#)],
    }
    /// In the Gemini API each value of an `enum` is a string that is not empty. VS Code refuses one
    /// that is repeated.
    SCHEMA_ENUM = Warning("schema-enum", JSON_SCHEMA) {
        remedy: "list distinct strings that are not empty, and make the argument optional for no choice",
        given: Session [LIST],
        bad: [taking!(r#""properties":{"b":{"type":"string","enum":["paper",""]}}"#)],
        good: [taking!(r#""properties":{"b":{"type":"string","enum":["paper"]}}"#)],
    }
    /// OpenAI compiles the patterns of an input schema in Python and refuses lookaround, which Zod
    /// writes for an email address. The TypeScript SDK compiles those of an output schema in JavaScript.
    SCHEMA_PATTERN = Warning("schema-pattern", JSON_SCHEMA) {
        remedy: "simplify the pattern, or leave it out and check the value in the tool",
        given: Session [LIST],
        bad: [taking!(r#""properties":{"b":{"type":"string","pattern":"^(?!-).+$"}}"#)],
        good: [taking!(r#""properties":{"b":{"type":"string","pattern":"^[^-].*$"}}"#)],
    }
    /// Some hosts and model APIs do not follow `$ref`. None may fetch one from the network by default.
    SCHEMA_REFERENCE = Warning("schema-reference", JSON_SCHEMA) {
        remedy: "put the definition in place of the reference",
        given: Session [LIST],
        bad: [taking!(r##""properties":{"b":{"$ref":"#/$defs/B"}},"$defs":{"B":{"type":"string"}}"##)],
        good: [taking!(r#""properties":{"b":{"type":"string"}}"#)],
    }
    /// A definition that contains itself cannot be put in place of its `$ref`, by you or by a client.
    RECURSIVE_SCHEMA = Warning("recursive-schema", JSON_SCHEMA) {
        remedy: "spell out the first levels, and below them take a plain object that the tool checks",
        given: Session [LIST],
        bad: [taking!(r##""properties":{"child":{"$ref":"#"}}"##)],
        good: [taking!(r#""properties":{"child":{"type":"object"}}"#)],
    }
    /// The APIs of Claude and OpenAI refuse `anyOf`, `oneOf` and `allOf` at the root of an input
    /// schema, and OpenAI `enum` and `not` too. Claude Code and VS Code rewrite the schema instead.
    ROOT_COMBINATOR = Warning("root-combinator", JSON_SCHEMA) {
        remedy: "move it into a property, or check the combination in the tool",
        given: Session [LIST],
        bad: [taking!(r#""properties":{"b":{"type":"string"}},"anyOf":[{"required":["b"]}]"#)],
        good: [taking!(r#""properties":{"b":{"type":"string"}},"required":["b"]"#)],
    }
    /// VS Code and the APIs of OpenAI and Gemini refuse an array that does not describe its elements.
    ARRAY_WITHOUT_ITEMS = Warning("array-without-items", JSON_SCHEMA) {
        remedy: "add `items`, if only as `{}`",
        given: Session [LIST],
        bad: [taking!(r#""properties":{"b":{"type":"array"}}"#)],
        good: [taking!(r#""properties":{"b":{"type":"array","items":{"type":"string"}}}"#)],
    }
    /// OpenAI refuses an input schema without `properties`, and Gemini one that requires a property
    /// that it does not describe.
    MISSING_PROPERTIES = Warning("missing-properties", TOOLS) {
        remedy: "describe every argument in `properties`, which is `{}` for a tool with none",
        given: Session [LIST],
        bad: [taking!(r#""additionalProperties":false"#)],
        good: [taking!(r#""properties":{},"additionalProperties":false"#)],
    }
}

fn rule_for(condition: Condition) -> Option<&'static Rule> {
    use Condition::*;
    Some(match condition {
        NameCharacter | NameStart | NameOver(_) => TOOL_NAME,
        EmptyDescription => EMPTY_DESCRIPTION,
        ArgumentName => ARGUMENT_NAME,
        UntypedArgument => UNTYPED_ARGUMENT,
        Not2020 | NotDraft7 | OutputDialectBesides(_) => SCHEMA_DIALECT,
        MisplacedProperties | HugeNumber | OutputNotCompilable => SCHEMA_KEYWORD,
        BlankChoice | NonTextChoice | RepeatedChoice => SCHEMA_ENUM,
        Pattern(_) | OutputPattern(_) => SCHEMA_PATTERN,
        Reference => SCHEMA_REFERENCE,
        RecursiveReference => RECURSIVE_SCHEMA,
        RootKeyword(_) => ROOT_COMBINATOR,
        ArrayWithoutItems => ARRAY_WITHOUT_ITEMS,
        NoProperties | UndescribedRequired => MISSING_PROPERTIES,
        _ => return None,
    })
}

/// Checks one tool, except for the schemas under `invalid`, which have an error of their own.
pub fn check(tool: &Value, invalid: &[&str], at: &Path<'_>, report: &mut Report) {
    let definition = Definition::new(tool);
    let notes = HOSTS.iter().flat_map(|host| host.notes_on(ASSUMED_SERVER, &definition));
    let is_judged =
        |pointer: &str| !invalid.iter().any(|key| pointer.split('/').nth(1) == Some(key));
    for (note, fault) in hosts::explain(notes.filter(|note| is_judged(&note.pointer))) {
        if let Some(rule) = rule_for(note.fact.condition) {
            report.add_for_tool(rule, format_args!("{at}{}", note.pointer), definition.name, fault);
        }
    }
}

/// The names on the pages so far of a list that goes on.
#[derive(Default)]
pub struct Names(BTreeSet<String>);

impl Names {
    /// At the last page, checks what only the whole list shows.
    pub fn page(&mut self, result: &Json<'_>, report: &mut Report) {
        let tools = result.get("tools").items();
        let names = tools.clone().map(|tool| tool.get("name").as_str().unwrap_or_default());
        let goes_on = result.get("nextCursor").is_string();
        let is_plain =
            |name: &str| name.len() <= SHORT_NAME && super::values::is_made_of(name, b"_");
        let is_whole = self.0.is_empty() && !goes_on;
        if is_whole && tools.count() <= FEW_TOOLS && names.clone().all(is_plain) {
            return;
        }
        let room = MAX_NAMES - self.0.len();
        self.0.extend(names.take(room).map(|name| clip(name, MAX_NAME_BYTES).into()));
        if !goes_on {
            let all = std::mem::take(&mut self.0);
            check_list(&Vec::from_iter(all.iter().map(String::as_str)), report);
        }
    }
}

fn check_list(names: &[&str], report: &mut Report) {
    let at = Path::RESULT.key("tools");
    let mut collisions = BTreeMap::<_, Vec<_>>::new();
    let notes = HOSTS.iter().flat_map(|host| hosts::collisions(host, ASSUMED_SERVER, names));
    for (index, note) in notes {
        collisions.entry(names[index]).or_default().push(note);
    }
    for (name, notes) in collisions {
        for (_, fault) in hosts::explain(notes) {
            report.add_for_tool(COLLIDING_TOOLS, at, name, fault);
        }
    }
    let (count, more) = (names.len(), if names.len() == MAX_NAMES { " or more" } else { "" });
    let is_over = |condition| matches!(condition, Condition::ToolsOver(limit) if count > limit);
    for (_, fault) in hosts::explain(HOSTS.iter().flat_map(|host| host.notes(is_over))) {
        report.add(TOO_MANY_TOOLS, at, format_args!("the list, with {count}{more} names, {fault}"));
    }
}
