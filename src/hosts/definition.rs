//! Finds where a tool's definition meets a condition.

use std::cell::OnceCell;

use foldhash::HashSet;
use jsonschema::{Draft, Validator, draft202012};
use serde_json::Value;

use super::{
    Condition, older_validator,
    parts::{self, keys},
    size,
};
use crate::{
    protocol::{
        MASK_START,
        json::pointer_token,
        subschemas::{Subschema, Subschemas, can_locate_in},
    },
    text::{Name, clip},
};

/// How many of a tool's keywords are named for one condition.
const MAX_KEYWORDS: usize = 32;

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

    /// Whether a mask stands in for the name or value there. A description is judged all the same.
    pub(super) fn is_masked_at(&self, pointer: &str) -> bool {
        let value = self.tool.pointer(pointer).filter(|_| pointer != "/description");
        pointer.contains(MASK_START)
            || value.and_then(Value::as_str).is_some_and(|text| text.contains(MASK_START))
    }

    fn place(&self, condition: Condition) -> Option<String> {
        let (root, description) = (&self.tool["inputSchema"], self.tool["description"].as_str());
        let at = |holds: bool, pointer: &str| holds.then(|| pointer.to_owned());
        let input = |pointer: Option<String>| Some(format!("/inputSchema{}", pointer?));
        let output = |pointer: Option<String>| Some(format!("/outputSchema{}", pointer?));
        match condition {
            Condition::NameStart => {
                at(self.name.starts_with(|c: char| c.is_ascii_digit() || c == '-'), "/name")
            }
            Condition::NoDescription => at(description.is_none(), ""),
            Condition::EmptyDescription => at(description?.trim().is_empty(), "/description"),
            Condition::DescriptionOver(limit) => {
                at(description?.chars().count() > limit, "/description")
            }
            Condition::RootNotObject => at(root["type"] != "object", "/inputSchema"),
            Condition::NoProperties => {
                at(root.get("properties").is_none() && !parts::is_composed(root), "/inputSchema")
            }
            Condition::Dialect(name) => {
                at(root["$schema"].as_str()?.contains(name), "/inputSchema/$schema")
            }
            Condition::Not2020 => {
                let find = || invalid(root, &draft202012::meta::validator());
                input(self.not_2020.get_or_init(find).clone())
            }
            Condition::NotDraft7 => input(invalid(root, older_validator(Draft::Draft7)?)),
            Condition::SchemaOver(limit, kept) => {
                at(size::kept_bytes(root, kept) > limit, "/inputSchema")
            }
            Condition::Reference => {
                // Some servers give each tool all of their definitions, used or not.
                let is_own = |part: &Subschema<'_>| {
                    let pointer = self.input.pointer(part);
                    !pointer.starts_with("/$defs/") && !pointer.starts_with("/definitions/")
                };
                let found = first(&self.input, |part| {
                    (part.value.get("$ref").is_some() && is_own(part)).then_some("$ref")
                });
                input(found.filter(|_| self.input.recursive().is_none()))
            }
            Condition::RecursiveReference => {
                input(Some(self.input.pointer(self.input.recursive()?) + "/$ref"))
            }
            Condition::OutputPattern(syntax) => {
                output(first(&self.output, |part| parts::pattern_with(syntax, part.value)))
            }
            Condition::OutputNotCompilable => {
                let all = &self.output;
                let dangling = all.dangling().map(|part| all.pointer(part) + "/$ref");
                output(dangling.or_else(|| first(all, |part| parts::breaks_ajv(part.value))))
            }
            _ => input(first(&self.input, |part| parts::fault(condition, part))),
        }
    }

    /// The first use of each keyword that passes the test, in so many parts of the input schema.
    fn keywords(&self, parts: usize, test: impl Fn(&str) -> bool) -> Vec<Found> {
        let mut seen = HashSet::default();
        let parts = self.input.iter().take(parts);
        let used = parts.flat_map(|schema| keys(schema.value).map(move |key| (schema, key)));
        let new = used.filter(|(_, key)| test(key) && seen.insert(*key)).take(MAX_KEYWORDS);
        let at = |schema, key| format!("/inputSchema{}/{}", self.input.pointer(schema), token(key));
        new.map(|(schema, key)| (at(schema, key), Name(key).to_string())).collect()
    }

    fn odd_argument(&self) -> Option<Found> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
        let mut names = keys(&self.tool["inputSchema"]["properties"]);
        let name =
            names.find(|name| !(1..=64).contains(&name.len()) || !name.chars().all(is_plain))?;
        let cause = format!("{}, {}", Condition::ArgumentName, Name(name));
        Some((format!("/inputSchema/properties/{}", token(name)), cause))
    }

    fn output_dialect(&self, accepted: &[&str]) -> Option<Found> {
        let dialect = self.tool["outputSchema"]["$schema"].as_str()?;
        let cause = format!("an output schema in the dialect {}", Name(dialect));
        let is_accepted = accepted.iter().any(|name| dialect.contains(name));
        (!is_accepted).then(|| ("/outputSchema/$schema".into(), cause))
    }
}

fn token(key: &str) -> String {
    pointer_token(clip(key, 256))
}

/// The pointer to the first part of a schema for which `fault` gives a keyword, and to that keyword.
fn first(
    all: &Subschemas<'_>,
    fault: impl Fn(&Subschema<'_>) -> Option<&'static str>,
) -> Option<String> {
    let (part, keyword) = all.iter().find_map(|part| Some((part, fault(part)?)))?;
    Some(format!("{}{}{keyword}", all.pointer(part), if keyword.is_empty() { "" } else { "/" }))
}

/// Where a schema does not fit its dialect's own schema.
fn invalid(schema: &Value, dialect: &Validator) -> Option<String> {
    if dialect.is_valid(schema) {
        return None;
    } else if !can_locate_in(schema) {
        return Some(String::new());
    }
    Some(clip(dialect.validate(schema).err()?.instance_path().as_str(), 1024).into())
}
