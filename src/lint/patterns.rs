//! The `pattern` keyword of other people's JSON Schemas. A pattern is compiled when a string first
//! meets it, and one that cannot be matched in bounded time is skipped, with a note of that.

use std::sync::Arc;

use jsonschema::{
    Keyword, PatternOptions, Regex, ValidationError, Validator, error::ValidationErrorKind as Kind,
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{
    borrowed::Borrowed,
    tree::{self, Json},
};
use crate::conversation::Recent;

/// The limit on a pattern's automaton, and again on its cache.
pub const MAX_BYTES: usize = 96 << 10;
/// Look-around needs an engine that backtracks, which gets only short patterns and strings.
const MAX_BACKTRACKED_BYTES: usize = 512;
const MAX_BACKTRACKS: usize = 10_000;
/// How many patterns may be compiled, or matched by backtracking, for one value.
const MAX_COSTLY_STEPS: usize = 2000;

/// The engine that takes linear time, and refuses the patterns that would need more.
pub fn linear_engine() -> PatternOptions<Regex> {
    PatternOptions::regex().size_limit(MAX_BYTES).dfa_size_limit(MAX_BYTES)
}

/// The latest patterns, shared by all schemas.
#[derive(Clone, Default)]
pub struct Patterns(Arc<Mutex<Cache>>);

#[derive(Default)]
struct Cache {
    matchers: Recent<Option<Matcher>, 128>,
    costly_steps: usize,
    has_skipped: bool,
}

struct Matcher {
    validator: Validator<Borrowed>,
    backtracks: bool,
}

impl Patterns {
    pub fn keyword(&self, pattern: &Value) -> Pattern {
        let text = pattern.as_str().unwrap_or_default();
        Pattern { key: tree::hash(text), text: text.into(), all: self.clone() }
    }

    /// Whether a pattern was skipped since the last call.
    pub fn take_skipped(&self) -> bool {
        let mut cache = self.0.lock();
        cache.costly_steps = 0;
        std::mem::take(&mut cache.has_skipped)
    }
}

impl Cache {
    fn matches(&mut self, pattern: &Pattern, string: &Json<'_>) -> Option<bool> {
        let can_spend = self.costly_steps < MAX_COSTLY_STEPS;
        if can_spend && self.matchers.get(pattern.key).is_none() {
            self.costly_steps += 1;
            self.matchers.insert(pattern.key, Matcher::new(&pattern.text));
        }
        let Matcher { validator, backtracks } = self.matchers.get(pattern.key)?.as_ref()?;
        if !backtracks {
            return Some(validator.is_valid(string));
        }
        self.costly_steps += 1;
        let is_short = string.as_str()?.len() <= MAX_BACKTRACKED_BYTES;
        match (can_spend && is_short).then(|| validator.validate(string))? {
            Ok(()) => Some(true),
            Err(error) => matches!(error.kind(), Kind::Pattern { .. }).then_some(false),
        }
    }
}

impl Matcher {
    fn new(pattern: &str) -> Option<Self> {
        let (schema, options) =
            (json!({ "pattern": pattern }), jsonschema::options_for::<Borrowed>);
        if let Ok(validator) = options().with_pattern_options(linear_engine()).build(&schema) {
            return Some(Self { validator, backtracks: false });
        }
        let engine = PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKS);
        let engine = engine.size_limit(MAX_BYTES).dfa_size_limit(MAX_BYTES);
        let is_short = pattern.len() <= MAX_BACKTRACKED_BYTES;
        let validator = is_short.then(|| options().with_pattern_options(engine).build(&schema))?;
        Some(Self { validator: validator.ok()?, backtracks: true })
    }
}

pub struct Pattern {
    key: u64,
    text: Box<str>,
    all: Patterns,
}

impl<'i> Keyword<'i, Borrowed> for Pattern {
    fn validate(&self, value: &'i Json<'i>) -> Result<(), ValidationError<'i>> {
        self.is_valid(value).then_some(()).ok_or_else(|| ValidationError::custom("no match"))
    }

    fn is_valid(&self, value: &'i Json<'i>) -> bool {
        if !value.is_string() {
            return true;
        }
        let mut cache = self.all.0.lock();
        let matches = cache.matches(self, value);
        cache.has_skipped |= matches.is_none();
        matches.unwrap_or(true)
    }
}
