//! Bounds the time and memory that validating with someone else's JSON Schema may take.

use serde_json::{Map, Value};

use super::schema::resolve;

/// How many values a schema may have, with its references followed.
const BUDGET: usize = 10_000;
/// How deeply its objects may nest, with its references followed. This also stops a recursive one.
const MAX_DEPTH: usize = 48;
/// The most bytes that a compiled pattern may take.
pub const MAX_PATTERN_BYTES: usize = 1 << 15;
/// What a pattern takes of the budget, and how many passes matching it counts as.
const PATTERN_COST: usize = 256;

/// How many times validation may go over any one part of a value. `None` if the schema is too large
/// to compile, or has a reference that cannot be followed here. `base` is the keyword with which a
/// subschema gives references another meaning.
pub fn passes(schema: &Value, base: &str) -> Option<usize> {
    Estimate { root: schema, base, budget: BUDGET }.value(schema, 0)
}

struct Estimate<'a> {
    root: &'a Value,
    base: &'a str,
    budget: usize,
}

impl Estimate<'_> {
    fn spend(&mut self, cost: usize) -> Option<usize> {
        self.budget = self.budget.checked_sub(cost)?;
        Some(cost)
    }

    fn value(&mut self, value: &Value, depth: usize) -> Option<usize> {
        self.spend(1)?;
        match value {
            Value::Object(_) if depth == MAX_DEPTH => None,
            Value::Object(schema) => self.schema(schema, depth),
            Value::Array(items) => {
                items.iter().map(|item| Some(self.value(item, depth)?.max(1))).sum()
            }
            _ => Some(0),
        }
    }

    fn schema(&mut self, schema: &Map<String, Value>, depth: usize) -> Option<usize> {
        if depth > 0 && schema.get(self.base).is_some_and(Value::is_string) {
            return None;
        }
        let budget = self.budget;
        let mut passes = 1;
        for (keyword, value) in schema {
            passes += self.keyword(keyword, value, depth + 1)?;
        }
        // These go through their neighbours again, so nesting them multiplies the work.
        if schema.keys().any(|keyword| keyword.starts_with("unevaluated")) {
            self.spend(2 * (budget - self.budget))?;
            passes *= 3;
        }
        Some(passes)
    }

    fn keyword(&mut self, keyword: &str, value: &Value, depth: usize) -> Option<usize> {
        match (keyword, value) {
            ("$ref", Value::String(reference)) => {
                self.value(resolve(self.root, reference)??, depth)
            }
            ("$dynamicRef" | "$recursiveRef", Value::String(_)) => None,
            ("pattern", Value::String(_)) => self.spend(PATTERN_COST),
            ("patternProperties", Value::Object(named)) => named
                .values()
                .map(|schema| Some(self.spend(PATTERN_COST)? + self.value(schema, depth)?))
                .sum(),
            ("dependentSchemas" | "dependencies", Value::Object(named)) => {
                named.values().map(|schema| self.value(schema, depth)).sum()
            }
            // No part of a value meets more than one of these, except through a `$ref`.
            ("properties" | "$defs" | "definitions", Value::Object(named)) => named
                .values()
                .try_fold(0, |most, schema| Some(self.value(schema, depth)?.max(most))),
            _ => self.value(value, depth),
        }
    }
}
