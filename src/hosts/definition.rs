//! Finds where a tool's definition meets a condition.

use std::{cell::OnceCell, ptr};

use foldhash::HashSet;
use jsonschema::{ValidationError, error::ValidationErrorKind};
use serde_json::{Map, Value};

use super::{Condition, note::quoted, pattern::Syntax};
use crate::{
    protocol::{
        json::pointer_token,
        subschemas::{Subschema, Subschemas, types},
    },
    text::clip,
};

/// A schema of more bytes is not held against a dialect: each level of an error copies the rest.
const MAX_JUDGED_BYTES: usize = 1 << 18;
/// How many of a tool's keywords are named for one condition.
const MAX_KEYWORDS: usize = 32;
/// A schema with none of these takes a value of any type.
const TYPING: [&str; 7] = ["type", "enum", "const", "anyOf", "oneOf", "allOf", "$ref"];
const DEFINITIONS: [&str; 2] = ["$defs", "definitions"];

/// A JSON pointer into the definition, and what is there in words.
type Found = (String, String);

/// One tool of a list.
pub struct Definition<'a> {
    pub name: &'a str,
    tool: &'a Value,
    input: Subschemas<'a>,
    output: Subschemas<'a>,
    /// Where the input schema is not valid 2020-12, which several hosts ask.
    not_2020: OnceCell<Option<String>>,
}

impl<'a> Definition<'a> {
    pub fn new(tool: &'a Value) -> Self {
        let [input, output] = ["inputSchema", "outputSchema"].map(|key| Subschemas::of(&tool[key]));
        let name = tool["name"].as_str().unwrap_or_default();
        Self { name, tool, input, output, not_2020: OnceCell::new() }
    }

    /// The first place that meets the condition or, for a set of keywords, the first with each.
    pub(super) fn find(&self, condition: Condition) -> Vec<Found> {
        match condition {
            Condition::Keyword(words) => self.keywords(usize::MAX, |word| words.contains(&word)),
            Condition::KeywordBesides(words) => {
                self.keywords(usize::MAX, |word| !words.contains(&word))
            }
            Condition::RootKeyword(words) => {
                let found = self.keywords(1, |word| words.contains(&word)).into_iter();
                found.map(|(at, word)| (at, word + " at the root of its input schema")).collect()
            }
            Condition::ArgumentName => Vec::from_iter(self.odd_argument()),
            Condition::OutputDialectBesides(names) => Vec::from_iter(self.output_dialect(names)),
            _ => Vec::from_iter(self.place(condition).map(|at| (at, condition.to_string()))),
        }
    }

    fn place(&self, condition: Condition) -> Option<String> {
        let (root, description) = (&self.tool["inputSchema"], self.tool["description"].as_str());
        let at = |holds: bool, pointer: &str| holds.then(|| pointer.to_owned());
        let has =
            |schema: &Value, words: &[&str]| words.iter().any(|word| schema.get(word).is_some());
        let any_choice = |test: fn(&Value) -> bool| {
            self.input("/enum", |it| {
                it.value["enum"].as_array().is_some_and(|all| all.iter().any(test))
            })
        };
        match condition {
            Condition::NoDescription => at(description.is_none(), ""),
            Condition::EmptyDescription => at(description?.trim().is_empty(), "/description"),
            Condition::DescriptionOver(limit) => {
                at(description?.chars().count() > limit, "/description")
            }
            Condition::RootNotObject => at(root["type"] != "object", "/inputSchema"),
            Condition::NoProperties => {
                at(!has(root, &["properties", "anyOf", "oneOf", "allOf", "$ref"]), "/inputSchema")
            }
            Condition::UndescribedRequired => {
                self.input("/required", |it| lacks_required(it.value))
            }
            Condition::UntypedArgument => {
                self.input("", |it| it.parent == Some((0, "properties")) && !has(it.value, &TYPING))
            }
            Condition::UntypedPart => self.input("", |it| {
                matches!(it.parent, Some((_, "properties" | "items")))
                    && !has(it.value, &["type", "anyOf", "$ref"])
            }),
            Condition::Not2020 => self
                .not_2020
                .get_or_init(|| invalid(root, jsonschema::draft202012::meta::validate))
                .clone(),
            Condition::NotDraft7 => invalid(root, jsonschema::draft7::meta::validate),
            Condition::SchemaOver(limit, kept) => at(self.kept_bytes(kept) > limit, "/inputSchema"),
            Condition::TypeList => self.input("/type", |it| it.value["type"].is_array()),
            Condition::MisplacedProperties => self.input("/properties", |it| {
                has(it.value, &["properties"])
                    && it.value["type"].as_str().is_some_and(|kind| kind != "object")
            }),
            Condition::FreeFormObject => self.input("", |it| {
                let is_empty = it.value["properties"].as_object().is_none_or(Map::is_empty);
                it.parent.is_some() && it.value["type"] == "object" && is_empty
            }),
            Condition::ArrayWithoutItems => self.input("", |it| {
                types(it.value).any(|kind| kind == "array") && !has(it.value, &["items", "$ref"])
            }),
            Condition::BlankChoice => any_choice(|choice| choice == ""),
            Condition::NonTextChoice => any_choice(|choice| !choice.is_string()),
            Condition::Pattern(syntax) => {
                self.input("/pattern", |it| has_pattern(it.value, syntax))
            }
            Condition::Reference => self
                .input("/$ref", |it| it.value["$ref"].is_string())
                .filter(|_| self.input.recursive().is_none()),
            Condition::RecursiveReference => {
                Some(format!("/inputSchema{}/$ref", self.input.pointer(self.input.recursive()?)))
            }
            Condition::OutputPattern(syntax) => {
                self.output("/pattern", |it| has_pattern(it.value, syntax))
            }
            Condition::OutputNotCompilable => {
                let dangling = self.output.dangling();
                self.output("", |it| {
                    breaks_ajv(it.value) || dangling.is_some_and(|at| ptr::eq(at, it))
                })
            }
            _ => None,
        }
    }

    /// The pointer to `keyword` in the first part of the input schema that passes the test.
    fn input(&self, keyword: &str, test: impl Fn(&Subschema<'a>) -> bool) -> Option<String> {
        let found = self.input.iter().find(|schema| test(schema))?;
        Some(format!("/inputSchema{}{keyword}", self.input.pointer(found)))
    }

    fn output(&self, keyword: &str, test: impl Fn(&Subschema<'a>) -> bool) -> Option<String> {
        let found = self.output.iter().find(|schema| test(schema))?;
        Some(format!("/outputSchema{}{keyword}", self.output.pointer(found)))
    }

    /// The first use of each keyword that passes the test, in so many parts of the input schema.
    fn keywords(&self, parts: usize, test: impl Fn(&str) -> bool) -> Vec<Found> {
        let mut seen = HashSet::default();
        let used = self
            .input
            .iter()
            .take(parts)
            .flat_map(|schema| keys(schema.value).map(move |key| (schema, key)));
        let new = used.filter(|(_, key)| test(key) && seen.insert(*key)).take(MAX_KEYWORDS);
        let found = |(schema, key)| {
            (format!("/inputSchema{}/{}", self.input.pointer(schema), token(key)), quoted(key))
        };
        new.map(found).collect()
    }

    fn odd_argument(&self) -> Option<Found> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
        let mut names = keys(&self.tool["inputSchema"]["properties"]);
        let name =
            names.find(|name| !(1..=64).contains(&name.len()) || !name.chars().all(is_plain))?;
        let cause = format!("{}, {}", Condition::ArgumentName, quoted(name));
        Some((format!("/inputSchema/properties/{}", token(name)), cause))
    }

    fn output_dialect(&self, accepted: &[&str]) -> Option<Found> {
        let dialect = self.tool["outputSchema"]["$schema"].as_str()?;
        let cause = format!("an output schema in the dialect {}", quoted(dialect));
        let is_accepted = accepted.iter().any(|name| dialect.contains(name));
        (!is_accepted).then(|| ("/outputSchema/$schema".into(), cause))
    }

    /// The size of the input schema with only these keywords, and only the definitions it uses.
    fn kept_bytes(&self, kept: &[&str]) -> usize {
        let (mut bytes, mut counted) = (0, HashSet::default());
        let mut uncounted = vec![&self.tool["inputSchema"]];
        while let Some(schema) = uncounted.pop() {
            if counted.insert(ptr::from_ref(schema)) {
                bytes += self.own_bytes(schema, kept, &mut uncounted);
            }
        }
        bytes
    }

    /// The bytes of one schema without those within it, which are added to `uncounted`.
    fn own_bytes(&self, schema: &'a Value, kept: &[&str], uncounted: &mut Vec<&'a Value>) -> usize {
        let members = schema.as_object().into_iter().flatten();
        let members =
            members.filter(|(key, _)| kept.contains(&&***key) && !DEFINITIONS.contains(&&***key));
        let member = |(key, value): (&String, &'a Value)| {
            let inner = match (&**key, value) {
                ("properties", Value::Object(named)) => {
                    uncounted.extend(named.values());
                    1 + named.keys().map(|name| name.len() + r#""":,"#.len()).sum::<usize>()
                }
                ("anyOf" | "oneOf" | "allOf", Value::Array(listed)) => {
                    uncounted.extend(listed);
                    1 + listed.len()
                }
                ("items" | "additionalProperties", Value::Object(_)) => {
                    uncounted.push(value);
                    0
                }
                _ => value.to_string().len(),
            };
            key.len() + r#""":,"#.len() + inner
        };
        let bytes = 1 + members.map(member).sum::<usize>();
        let reference = schema["$ref"].as_str();
        uncounted.extend(
            reference.and_then(|it| {
                crate::protocol::subschemas::resolve(&self.tool["inputSchema"], it)?
            }),
        );
        bytes
    }
}

fn keys(object: &Value) -> impl Iterator<Item = &str> {
    object.as_object().into_iter().flat_map(Map::keys).map(String::as_str)
}

fn token(key: &str) -> String {
    pointer_token(clip(key, 256))
}

/// Whether an object requires a property that it does not describe, and that nothing else may.
fn lacks_required(schema: &Value) -> bool {
    let is_composed =
        ["allOf", "anyOf", "oneOf", "$ref"].iter().any(|key| schema.get(key).is_some());
    let mut required =
        schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let (described, is_object) = (&schema["properties"], schema["type"] == "object");
    is_object
        && described.is_object()
        && !is_composed
        && required.any(|name| described.get(name).is_none())
}

fn has_pattern(schema: &Value, syntax: Syntax) -> bool {
    let mut patterns =
        schema["pattern"].as_str().into_iter().chain(keys(&schema["patternProperties"]));
    patterns.any(|pattern| syntax.is_in(pattern))
}

/// Whether Ajv, with which the TypeScript SDK validates results, throws on this part of a schema.
fn breaks_ajv(schema: &Value) -> bool {
    schema["nullable"].is_boolean() && schema["type"].is_null()
        || schema["id"].is_string()
        || schema["enum"].as_array().is_some_and(Vec::is_empty)
        || schema["exclusiveMinimum"].is_boolean()
        || schema["exclusiveMaximum"].is_boolean()
}

/// Where the input schema does not fit a dialect's own schema. Formats there only annotate.
fn invalid(
    schema: &Value,
    validate: fn(&Value) -> Result<(), ValidationError<'_>>,
) -> Option<String> {
    let error =
        (schema.to_string().len() <= MAX_JUDGED_BYTES).then(|| validate(schema).err())??;
    let is_format = matches!(error.kind(), ValidationErrorKind::Format { .. });
    (!is_format).then(|| format!("/inputSchema{}", clip(error.instance_path().as_str(), 1024)))
}
