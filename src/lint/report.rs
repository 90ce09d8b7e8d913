//! Collects the findings about one entry. Nothing is allocated until there is one.

use std::fmt::{self, Display};

use super::{
    Finding, Rule, Severity, finding::FaultyTools, fold, rules::encoding::UNCHECKED,
    validation::Verdict,
};
use crate::{
    protocol::{Revision, Side, json::pointer_token},
    text::{Escaped, MAX_NAME, Name, clip},
};

pub struct Report {
    pub findings: Vec<Finding>,
    pub line: u64,
    pub from: Side,
    /// The revision by which the current message is judged.
    pub revision: Revision,
    /// Where the current message stands in its batch.
    pub batch_index: Option<usize>,
    /// The name of the listed tool whose shape is being checked, or empty.
    pub tool: String,
    /// How many errors there were, folded ones included.
    pub errors: u64,
    /// How many findings there were, folded ones included.
    pub total: u64,
}

impl Report {
    pub fn new(line: u64, from: Side) -> Self {
        let (findings, tool, revision) = (Vec::new(), String::new(), Revision::LATEST_HANDSHAKE);
        Self { findings, line, from, revision, batch_index: None, tool, errors: 0, total: 0 }
    }

    /// Findings with the same message are repeats, so a message leaves out ids and indexes.
    #[cold]
    pub fn add(&mut self, rule: &Rule, at: impl Display, message: impl Display) {
        if self.tool.is_empty() {
            return self.push(self.finding(rule, at, message));
        }
        let finding =
            self.finding(rule, at, format_args!("{message}, in the tool {}", Name(&self.tool)));
        let tools = FaultyTools::new(&self.tool, message.to_string(), &finding.message);
        self.push(Finding { tools: Some(tools.into()), ..finding });
    }

    /// For a tool's definition. `fault` follows "the tool `name`", and the tools with the same one
    /// share a finding.
    #[cold]
    pub fn add_for_tool(&mut self, rule: &Rule, at: impl Display, name: &str, fault: impl Display) {
        let finding = self.finding(rule, at, format_args!("the tool {} {fault}", Name(name)));
        let tools = FaultyTools::new(name, fault.to_string(), &finding.message);
        self.push(Finding { tools: Some(tools.into()), ..finding });
    }

    /// For a rule that is only a warning unless `is_must`.
    pub fn add_graded(&mut self, is_must: bool, rule: &Rule, at: impl Display, text: impl Display) {
        self.add(&rule.graded(is_must), at, text);
    }

    /// Reports that a value, called `what`, does not fit its schema or could not be validated.
    pub fn add_verdict(
        &mut self,
        rule: &Rule,
        at: &Path<'_>,
        what: impl Display,
        verdict: Verdict,
    ) {
        match verdict {
            Ok(None) => {}
            Ok(Some((pointer, fault))) => {
                self.add(rule, format_args!("{at}{pointer}"), format_args!("in {what}, {fault}"));
            }
            Err(why) => self.add(UNCHECKED, at, format_args!("cannot validate {what}: {why}")),
        }
    }

    /// Reports a fault of the entry at `line`, which only the current entry shows.
    #[cold]
    pub fn add_earlier(
        &mut self,
        line: u64,
        from: Side,
        rule: &Rule,
        at: impl Display,
        message: impl Display,
    ) {
        let finding = self.finding(rule, "", message);
        self.push(Finding { line, from, pointer: at.to_string(), ..finding });
    }

    pub fn push(&mut self, finding: Finding) {
        self.errors += u64::from(finding.severity == Severity::Error);
        self.total += 1;
        fold(&mut self.findings, finding);
    }

    fn finding(&self, rule: &Rule, at: impl Display, message: impl Display) -> Finding {
        let index = self.batch_index.map(|index| format!("/{index}")).unwrap_or_default();
        let (pointer, spec) = (format!("{index}{at}"), rule.page.link(self.revision));
        Finding { pointer, spec, ..rule.finding(self.from, self.line, message) }
    }
}

/// A place in a message, kept on the stack. Displays as a JSON pointer.
#[derive(Clone, Copy)]
pub enum Path<'a> {
    Root,
    Key(&'a Path<'a>, &'a str),
    Index(&'a Path<'a>, usize),
}

impl<'a> Path<'a> {
    pub const PARAMS: Path<'static> = Path::Key(&Path::Root, "params");
    pub const RESULT: Path<'static> = Path::Key(&Path::Root, "result");

    pub fn key(&'a self, key: &'a str) -> Self {
        Self::Key(self, key)
    }

    pub fn index(&'a self, index: usize) -> Self {
        Self::Index(self, index)
    }

    /// The place as a message names it, such as `` `result.content[].text` ``.
    pub fn name(&self) -> String {
        format!("`{}`", clip(self.dotted().trim_start_matches('.'), 3 * MAX_NAME))
    }

    fn dotted(&self) -> String {
        match self {
            Self::Root => String::new(),
            Self::Key(parent, key) => {
                format!("{}.{}", parent.dotted(), Escaped(clip(key, MAX_NAME)))
            }
            Self::Index(parent, _) => parent.dotted() + "[]",
        }
    }
}

impl Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Root => Ok(()),
            Self::Key(parent, key) => {
                write!(f, "{parent}/{}", pointer_token(clip(key, 4 * MAX_NAME)))
            }
            Self::Index(parent, index) => write!(f, "{parent}/{index}"),
        }
    }
}
