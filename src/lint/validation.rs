//! Validates values with other people's JSON Schemas in bounded time and memory, or says why not.

use jsonschema::{Validator, error::ValidationErrorKind as Kind};
use serde_json::Value;

use super::{
    borrowed::Borrowed,
    cost,
    patterns::{self, Patterns},
    schema::{self, Fault},
    tree::{self, Json},
};
use crate::{
    conversation::Recent,
    protocol::{json::Tree, subschemas::Subschemas},
    text::{Name, listed},
};

/// A schema with a longer text is not kept.
const MAX_TEXT_BYTES: usize = 1 << 20;
/// The texts of all schemas take at most twice this.
const MAX_KEPT_BYTES: usize = 16 << 20;
/// The most that one compiled schema may take. All of them together take at most twice this.
const MAX_COMPILED_BYTES: usize = 32 << 20;

/// What an entry of either cache is taken to need, besides its content.
const ENTRY_BYTES: usize = 1 << 8;
/// A schema without references needs no estimate while its length times the value's
/// [`tree::size`] is below this.
const CHEAP_WORK: usize = 1 << 26;
/// How many bytes of schema a pattern counts as there.
const PATTERN_WORK: usize = 2048;

/// Names a schema that was kept.
#[derive(Clone, Copy)]
pub struct SchemaKey(u64);

/// How a value does not fit, if it does not. An `Err` says why that is not known.
pub type Verdict = Result<Option<Fault>, &'static str>;

/// The latest schemas of all conversations. Each is kept as text until a value needs it.
#[derive(Default)]
pub struct Schemas {
    texts: Recent<Box<str>, MAX_KEPT_BYTES>,
    compiled: Recent<Result<Compiled, &'static str>, MAX_COMPILED_BYTES>,
    patterns: Patterns,
}

impl Schemas {
    /// `None` if it is not an object, or is partly masked.
    pub fn keep(&mut self, schema: &Json<'_>) -> Option<SchemaKey> {
        let key = (schema.is_object() && !tree::has_mask(schema)).then(|| tree::hash(schema))?;
        if self.texts.get(key).is_none() {
            let text = serde_json::to_string(schema).ok().filter(|it| it.len() <= MAX_TEXT_BYTES);
            let text = text.unwrap_or_default();
            self.texts.insert_weighing(key, ENTRY_BYTES + text.len(), text.into());
        }
        Some(SchemaKey(key))
    }

    /// The verdict quotes none of the value.
    pub fn validate(&mut self, SchemaKey(key): SchemaKey, value: &Json<'_>) -> Verdict {
        let compiled = match self.compiled.get(key) {
            Some(compiled) => compiled,
            None => {
                let text = self.texts.get(key).ok_or("too many schemas came after its own")?;
                let compiled = Compiled::new(text, self.patterns.clone());
                let bytes = compiled.as_ref().map_or(ENTRY_BYTES, |compiled| compiled.bytes);
                self.compiled.insert_weighing(key, bytes, compiled)
            }
        };
        compiled.as_ref().map_err(|why| *why)?.validate(value, &self.patterns)
    }
}

/// Validates one value by itself. The verdict quotes none of it.
pub fn mismatch(schema: &Value, value: &Value) -> Verdict {
    let mut schemas = Schemas::default();
    let key = Tree::with_value(schema, |schema| schemas.keep(schema));
    let key = key.ok_or("its schema is no object, or is masked")?;
    Tree::with_value(value, |value| schemas.validate(key, value))
}

struct Compiled {
    source: Value,
    validator: Validator<Borrowed>,
    bytes: usize,
    work_per_byte: usize,
    /// It has a keyword under which a part that fits can make the whole fail.
    negates: bool,
}

impl Compiled {
    fn new(text: &str, patterns: Patterns) -> Result<Self, &'static str> {
        const TOO_LARGE: &str = "its schema is too large";
        let source: Value = serde_json::from_str(text).or(Err(TOO_LARGE))?;
        let draft = schema::dialect(&source).ok_or("its schema is in an unknown dialect")?;
        let all = Subschemas::of(&source);
        let (mut refers, mut repeats, mut negates) = (false, false, false);
        let (mut bytes, mut work) = (cost::compiled_bytes(&source, 0), text.len());
        for schema in all.iter().map(|schema| schema.value) {
            let has = |keywords: &[&str]| keywords.iter().any(|key| !schema[key].is_null());
            refers |= has(&["$ref", "$dynamicRef", "$recursiveRef"]);
            repeats |= has(&["unevaluatedItems", "unevaluatedProperties"]);
            negates |= has(&["not", "oneOf", "if", "maxContains"]);
            let key_patterns = schema["patternProperties"].as_object().map_or(0, |it| it.len());
            bytes += key_patterns * 2 * patterns::MAX_BYTES;
            work += (key_patterns + usize::from(has(&["pattern"]))) * PATTERN_WORK;
        }
        if refers && all.has_inner_base() {
            return Err("its schema has both references and an inner `$id`");
        }
        if bytes > MAX_COMPILED_BYTES {
            return Err(TOO_LARGE);
        }
        let validator = jsonschema::options_for()
            .offline()
            .with_draft(draft)
            .with_pattern_options(patterns::linear_engine())
            .with_keyword("pattern", move |_, pattern, _| Ok(Box::new(patterns.keyword(pattern))))
            .should_validate_formats(false)
            .without_content_encoding_support("base64")
            .without_content_media_type_support("application/json")
            .build(&source)
            .or(Err("its schema is invalid, or refers to another document"))?;
        let work_per_byte = if refers || repeats { usize::MAX } else { work };
        Ok(Self { source, validator, bytes, work_per_byte, negates })
    }

    fn validate(&self, value: &Json<'_>, patterns: &Patterns) -> Verdict {
        if self.work_per_byte.saturating_mul(tree::size(value)) > CHEAP_WORK {
            cost::afford(&self.source, value, false)?;
        }
        let is_valid = self.validator.is_valid(value);
        // A pattern that is skipped lets any string pass.
        if patterns.take_skipped() && (is_valid || self.negates) {
            return Err("a pattern of its schema is invalid, or too costly to match");
        }
        if is_valid || tree::has_mask(value) {
            return Ok(None);
        }
        let can_locate = cost::afford(&self.source, value, true).is_ok();
        let located = can_locate.then(|| self.validator.validate(value));
        patterns.take_skipped();
        let Some(Err(error)) = located else {
            return Ok(Some((String::new(), "some part does not fit the schema".into())));
        };
        let (at, place) = schema::locate(&error);
        let fault = match error.kind() {
            Kind::Required { property: Value::String(key) } => {
                format!("{place} lacks {}", Name(key))
            }
            Kind::AdditionalProperties { unexpected } => {
                let keys = listed(unexpected.iter().take(3).map(|key| Name(key)), "or");
                format!("{place} may not have {keys}")
            }
            Kind::Type { .. } => error.masked_with(place).to_string(),
            kind => format!("{place} does not meet the schema's `{}`", kind.keyword()),
        };
        Ok(Some((at, fault)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Map, json};

    use super::*;

    fn outcome(schema: &Value, value: &Value) -> Result<Option<String>, &'static str> {
        Ok(mismatch(schema, value)?.map(|(at, fault)| format!("{at}: {fault}")))
    }

    #[track_caller]
    fn assert_tells_apart(schema: &Value, good: &Value, bad: &Value) {
        assert_eq!(outcome(schema, good), Ok(None), "{schema}");
        assert!(matches!(outcome(schema, bad), Ok(Some(_))), "{schema}");
    }

    fn with_patterns(count: usize) -> Value {
        let field = |n| (format!("p{n}"), json!({ "pattern": format!("^(a|b{n})+[c-e]$") }));
        json!({ "type": "object", "properties": Map::from_iter((0..count).map(field)) })
    }

    #[test]
    fn a_mismatch_is_named_without_its_value() {
        let schema = json!({ "properties": { "a": { "items": { "$ref": "#/$defs/A%20B" } } }, "$defs": { "A B": { "enum": ["x"] } } });
        let expected = "/a/1: `a[]` does not meet the schema's `enum`";
        assert_eq!(outcome(&schema, &json!({ "a": ["x", "hunter2"] })), Ok(Some(expected.into())));
        assert_eq!(outcome(&schema, &json!({ "a": ["[masked:a]"] })), Ok(None));
    }

    #[test]
    fn a_recursive_schema_is_used_even_if_every_alternative_recurses() {
        let children = json!({ "items": { "$ref": "#" } });
        let node = |kind| json!({ "type": "object", "properties": { "c": children, "n": { "type": kind } } });
        let tree = |leaf| (0..50).fold(leaf, |inner, _| json!({ "c": [inner], "n": 1 }));
        let (good, bad) = (tree(json!({ "n": 1 })), tree(json!({ "n": [] })));
        let alternatives = ["null", "string", "integer", "number"].map(node);
        for schema in [node("integer"), json!({ "anyOf": alternatives })] {
            assert_tells_apart(&schema, &good, &bad);
        }
    }

    #[test]
    fn references_that_double_at_each_step_take_no_time() {
        let step = |n: u32| {
            let next = json!({ "$ref": format!("#/$defs/{}", n + 1) });
            (n.to_string(), json!({ "allOf": [next, next] }))
        };
        let mut steps = Map::from_iter((0..60).map(step));
        steps.insert("60".into(), json!({ "type": "string" }));
        assert_tells_apart(&json!({ "$ref": "#/$defs/0", "$defs": steps }), &json!(""), &json!(1));
    }

    #[test]
    fn ordinary_patterns_are_used_however_many() {
        assert_tells_apart(&with_patterns(1000), &json!({ "p9": "ac" }), &json!({ "p199": "?" }));
        for (pattern, good) in [
            ("^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$", "01234567-0123-0123-0123-0123456789ab"),
            (r"^[\w-]{1,128}$", "a"),
            (r"^\S+@.+$", "a@b"),
            (r"^[\p{L} ]+$", "é"),
            (r"^(?!\.)(?!.*\.\.)[\w.]+@([a-z0-9][a-z0-9\-]*\.)+[a-z]{2,}$", "a@b.cd"),
        ] {
            assert_tells_apart(&json!({ "pattern": pattern }), &json!(good), &json!("?"));
        }
    }

    #[test]
    fn the_rest_of_a_schema_is_used_where_its_patterns_cannot_be() {
        let (long, short) = (json!("a".repeat(600)), json!("a".repeat(40)));
        for (pattern, text) in [
            (r"(a)\1", &long),
            ("(a|b)*a[ab]{9000}c", &short),
            (r"^(a|aa|(?=a)a)*\1b", &short),
            ("(", &short),
        ] {
            let schema =
                json!({ "properties": { "a": { "pattern": pattern }, "n": { "type": "number" } } });
            assert!(outcome(&schema, &json!({ "a": text })).unwrap_err().contains("pattern"));
            assert_tells_apart(&schema, &json!({ "n": 1 }), &json!({ "a": text, "n": "1" }));
        }
        assert!(outcome(&json!({ "not": { "pattern": "(" } }), &json!("b")).is_err());
        let fault = outcome(&json!({ "items": { "pattern": "a" } }), &json!(["b"]));
        assert_eq!(fault, Ok(Some("/0: `[]` does not meet the schema's `pattern`".into())));
    }

    #[test]
    fn what_could_take_any_time_or_needs_fetching_is_declined() {
        let nest = |inner, _| json!({ "allOf": [inner], "unevaluatedProperties": false });
        let long_key = Map::from_iter([("k".repeat(100_000), json!({ "enum": vec![1; 1000] }))]);
        for schema in [
            (0..40).fold(json!({}), nest),
            json!({ "dependentSchemas": { "a": { "$ref": "#" } } }),
            json!({ "$ref": "#/$defs/a", "$defs": { "a": { "not": { "$ref": "#" } } } }),
            json!({ "$ref": "other.json" }),
            json!({ "$schema": "urn:example:my-own" }),
            json!({ "properties": long_key }),
            json!({ "description": "a".repeat(MAX_TEXT_BYTES) }),
        ] {
            assert!(outcome(&schema, &json!({ "a": 1 })).is_err(), "{:.200}", schema.to_string());
        }
    }

    #[test]
    fn a_large_value_is_validated_unless_the_schema_multiplies_the_work() {
        let numbers = json!(vec![1; 50_000]);
        assert_eq!(outcome(&json!({ "items": { "type": "integer" } }), &numbers), Ok(None));
        let choices = json!({ "items": { "anyOf": vec![json!({ "type": "null" }); 300] } });
        assert!(matches!(outcome(&choices, &json!([1])), Ok(Some(_))));
        assert!(outcome(&choices, &numbers).is_err());
        let keys = Vec::from_iter((0..20_000).map(|n| n.to_string()));
        let wide = Value::from_iter(keys.iter().map(|key| (key.as_str(), 1)));
        assert_eq!(outcome(&json!({ "required": keys[..100] }), &wide), Ok(None));
        assert!(outcome(&json!({ "required": keys }), &wide).is_err());
    }
}
