//! Bounds the time and memory that validating with someone else's JSON Schema may take.

use std::ptr;

use foldhash::HashSet;
use serde_json::{Map, Value};

use super::tree::{self, Json};
use crate::protocol::{json::Tree, subschemas::resolve};

/// About how many times validation may apply a subschema to a part of the value.
const MAX_STEPS: usize = 1 << 22;
/// How many subschemas may be applied one within another.
const MAX_DEPTH: usize = 400;
const TOO_COSTLY: &str = "it is too large or too deep for its schema";

/// An `Err` says why validation might not stay within the limits.
type Affordable = Result<(), &'static str>;

/// Roughly how many bytes a schema takes once it is compiled, apart from its patterns. Each part
/// keeps the pointer to itself.
pub fn compiled_bytes(schema: &Value, pointer_len: usize) -> usize {
    let inner = match schema {
        Value::String(text) => 2 * text.len(),
        Value::Array(items) => items.iter().map(|item| compiled_bytes(item, pointer_len + 4)).sum(),
        Value::Object(members) => {
            members.iter().map(|(key, it)| compiled_bytes(it, pointer_len + key.len())).sum()
        }
        _ => 0,
    };
    400 + 2 * pointer_len + inner
}

/// Whether validation is sure to stay within the limits, and if not, why. To say where a value does
/// not fit costs more: the validator then copies it for each alternative, and remembers nothing.
pub fn afford(schema: &Value, value: &Json<'_>, is_locating: bool) -> Affordable {
    Estimate { root: schema, is_locating, left: MAX_STEPS, met: HashSet::default() }
        .apply(schema, value, 0)
}

/// Goes through a schema and a value together, taking every alternative.
struct Estimate<'a> {
    root: &'a Value,
    is_locating: bool,
    left: usize,
    /// The addresses of each reference's target and of a value that it was applied to.
    met: HashSet<(usize, usize)>,
}

impl Estimate<'_> {
    fn spend(&mut self, steps: usize) -> Affordable {
        self.left = self.left.checked_sub(steps).ok_or(TOO_COSTLY)?;
        Ok(())
    }

    /// `schema` may be a list of them.
    fn apply(&mut self, schema: &Value, value: &Json<'_>, depth: usize) -> Affordable {
        let before = self.left;
        self.spend(if depth < MAX_DEPTH { 1 } else { usize::MAX })?;
        for schema in schema.as_array().into_iter().flatten() {
            if self.is_locating {
                self.spend(tree::size(value) / 8)?;
            }
            self.apply(schema, value, depth + 1)?;
        }
        let Some(schema) = schema.as_object() else { return Ok(()) };
        for (keyword, own) in schema {
            self.keyword(keyword, own, value, depth + 1)?;
        }
        // These go through their neighbours again, so nesting them multiplies the work.
        let repeats = schema.keys().any(|keyword| keyword.starts_with("unevaluated"));
        self.spend(if repeats { 2 * (before - self.left) } else { 0 })
    }

    fn keyword(
        &mut self,
        keyword: &str,
        own: &Value,
        value: &Json<'_>,
        depth: usize,
    ) -> Affordable {
        let named = || own.as_object().into_iter().flat_map(Map::values);
        let text_len = value.as_str().map_or(0, str::len);
        match keyword {
            "$ref" | "$dynamicRef" | "$recursiveRef" => {
                let target = own.as_str().and_then(|to| resolve(self.root, to)?);
                let target = target.filter(|_| keyword == "$ref");
                let target = target.ok_or("its schema has a reference that is not a local path")?;
                let pair = (ptr::from_ref(target).addr(), ptr::from_ref(value).addr());
                self.spend(4)?;
                if self.is_locating || !self.met.contains(&pair) {
                    self.apply(target, value, depth)?;
                    self.met.insert(pair);
                }
                Ok(())
            }
            "allOf" | "anyOf" | "oneOf" | "not" | "if" | "then" | "else" => {
                self.apply(own, value, depth)
            }
            "required" => self.spend(lookup_steps(own, value)),
            "dependentSchemas" | "dependentRequired" | "dependencies" => {
                named().try_for_each(|keys| self.spend(lookup_steps(keys, value)))?;
                named().try_for_each(|schema| self.apply(schema, value, depth))
            }
            "properties" => {
                value.members().try_for_each(|(key, it)| self.apply(&own[key], it, depth))
            }
            "patternProperties" => value.members().try_for_each(|(key, member)| {
                self.spend(named().count() * matching_steps(key.len()))?;
                named().try_for_each(|schema| self.apply(schema, member, depth))
            }),
            "additionalProperties" | "unevaluatedProperties" => {
                value.members().try_for_each(|(_, member)| self.apply(own, member, depth))
            }
            // A key has no address of its own, so the estimate starts with no memory for each.
            "propertyNames" => value.members().try_for_each(|(key, _)| {
                let met = std::mem::take(&mut self.met);
                Tree::with_value(&key.into(), |key| self.apply(own, key, depth))?;
                self.met = met;
                Ok(())
            }),
            "items" | "prefixItems" | "additionalItems" | "unevaluatedItems" | "contains" => {
                value.items().enumerate().try_for_each(|(index, item)| {
                    self.apply(if own.is_array() { &own[index] } else { own }, item, depth)
                })
            }
            "pattern" => self.spend(matching_steps(text_len)),
            "uniqueItems" => self.spend(tree::size(value) / 32),
            _ => self.spend(own.as_array().map_or(0, Vec::len) / 8 + text_len / 1024),
        }
    }
}

/// Each of a list of keys is looked for in a pass over the object's members.
fn lookup_steps(keys: &Value, object: &Json<'_>) -> usize {
    let members = if object.is_object() { object.len() } else { 0 };
    keys.as_array().map_or(1, Vec::len).saturating_mul(2 + members) / 16
}

/// A longer text keeps more of a pattern's states alive at once.
fn matching_steps(len: usize) -> usize {
    len * (len / 64).clamp(2, 8)
}
