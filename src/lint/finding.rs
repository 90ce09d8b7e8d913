//! One fault, and how its repeats are folded into it.

use std::{collections::BTreeSet, fmt::Write};

use serde::{Deserialize, Serialize};

use crate::{
    protocol::Side,
    text::{Name, clip},
};

/// Past this many different findings of one rule, more count as repeats of the last.
const MAX_PER_RULE: usize = 50;
/// How many of a finding's tools its message names.
pub const NAMED_TOOLS: usize = 4;
const MAX_TOOLS: usize = 10_000;
const MAX_TOOL_NAME_BYTES: usize = 256;

/// How bad a finding is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Breaks a SHOULD, or is legal but known to break real clients.
    Warning,
    /// Breaks a MUST.
    Error,
}

/// One fault.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub rule: &'static str,
    pub severity: Severity,
    /// Whose fault it is.
    pub from: Side,
    /// The position that was given with the entry at fault, which may be an earlier one.
    pub line: u64,
    /// A JSON pointer into that entry's frame.
    pub pointer: String,
    /// The cause, in one sentence.
    pub message: String,
    /// The way out, in one sentence.
    pub remedy: &'static str,
    /// A link to the specification.
    pub spec: String,
    /// How many occurrences were folded into this one, itself included. A tool counts once.
    pub count: u64,
    /// For a fault in the definitions of tools, which ones have it.
    #[serde(skip)]
    pub tools: Option<Box<FaultyTools>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FaultyTools {
    /// What is wrong, in words that name no tool.
    fault: String,
    /// The length of the message about the first tool. The other tools are named after that.
    message_len: usize,
    first: String,
    others: BTreeSet<String>,
}

impl FaultyTools {
    pub(super) fn new(name: &str, fault: String, message: &str) -> Self {
        let first = clip(name, MAX_TOOL_NAME_BYTES).into();
        Self { fault, message_len: message.len(), first, others: BTreeSet::new() }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        [&self.first].into_iter().chain(&self.others).map(String::as_str)
    }
}

impl Finding {
    /// Applies `mask` to all of its text that comes from the wire.
    pub fn mask(&mut self, mut mask: impl FnMut(&str) -> String) {
        let own = self.tools.as_ref().map_or(self.message.len(), |tools| tools.message_len);
        let (own, others) = self.message.split_at(own);
        let own = mask(own);
        if let Some(tools) = &mut self.tools {
            (tools.message_len, tools.first) = (own.len(), mask(&tools.first));
            tools.others = tools.others.iter().map(|name| mask(name)).collect();
        }
        (self.message, self.pointer) = (own + &mask(others), mask(&self.pointer));
    }

    fn fault(&self) -> &str {
        self.tools.as_ref().map_or(&self.message, |tools| &tools.fault)
    }

    fn absorb(&mut self, repeat: Self) {
        let is_same_fault = self.fault() == repeat.fault();
        // A fault that is only a warning in an older revision is still one fault.
        if repeat.severity > self.severity {
            (self.severity, self.spec) = (repeat.severity, repeat.spec);
        }
        let (Some(tools), Some(more), true) = (&mut self.tools, repeat.tools, is_same_fault) else {
            self.count += repeat.count;
            return;
        };
        let room = MAX_TOOLS.saturating_sub(tools.others.len());
        for name in more.names().filter(|name| *name != tools.first).take(room) {
            self.count += u64::from(tools.others.insert(name.into()));
        }
        self.message.truncate(tools.message_len);
        for (index, name) in tools.others.iter().take(NAMED_TOOLS - 1).enumerate() {
            let joint = if index == 0 { "; the same goes for" } else { "," };
            let _ = write!(self.message, "{joint} {}", Name(name));
        }
        if let Some(rest @ 1..) = tools.others.len().checked_sub(NAMED_TOOLS - 1) {
            let _ = write!(self.message, " and {rest} more");
        }
    }
}

/// Adds a finding to the list, or counts it as a repeat. Says whether it was added.
pub fn fold(findings: &mut Vec<Finding>, new: Finding) -> bool {
    let alike = findings.iter_mut().filter(|old| (old.rule, old.from) == (new.rule, new.from));
    let is_repeat =
        |(old, nth): &(&mut Finding, _)| old.fault() == new.fault() || *nth == MAX_PER_RULE;
    if let Some((old, _)) = alike.zip(1..).find(is_repeat) {
        old.absorb(new);
        return false;
    }
    findings.push(new);
    true
}
