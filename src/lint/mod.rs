//! Says what is wrong with a conversation, as it happens. Knows nothing of I/O or the server.
//!
//! `checks` takes each entry, as the tracker saw it, through `rules`, where a rule's description, its
//! examples, its check and the state that it needs stand together in one file.

mod borrowed;
mod catalogue;
mod checks;
mod cost;
mod finding;
mod patterns;
mod report;
mod rules;
mod schema;
mod stored;
#[cfg(test)]
mod tests;
mod tree;
mod validation;

use foldhash::HashMap;

pub use self::{
    catalogue::Rule,
    finding::{Finding, NAMED_TOOLS, Severity, fold},
    rules::{framing, http::WRONG_STATUS, oauth, process, proxies},
    validation::mismatch,
};
use self::{
    checks::{Checks, Shared},
    report::{Path, Report},
};
use crate::{
    conversation::{Conn, Ended, Observation},
    protocol::{
        Revision, Side,
        json::Tree,
        shapes::{self, Method, Shape},
    },
};

/// Judges any number of interleaved conversations, and reports a fault once in each.
#[derive(Default)]
pub struct Linter {
    conversations: HashMap<Conn, Box<Checks>>,
    shared: Shared,
    pub repeats: bool,
}

impl Linter {
    /// A linter that reports a fault each time, for a caller that counts them with [`fold`].
    pub fn with_repeats() -> Self {
        Self { repeats: true, ..Self::default() }
    }

    /// Judges the next entry. It must be given all that one tracker observes.
    pub fn observe(&mut self, observation: &Observation<'_>) -> Vec<Finding> {
        let entry = observation.entry;
        let mut report = Report::new(observation.line, entry.from);
        let checks = match self.conversations.get_mut(&entry.conn) {
            Some(checks) => checks,
            None => self.conversations.entry(entry.conn.clone()).or_default(),
        };
        checks.observe(observation, &mut self.shared, &mut report);
        if !self.repeats {
            report.findings.retain(|finding| checks.is_new(finding));
        }
        report.findings.extend(self.end(&observation.ended));
        report.findings
    }

    /// What only the end of the recording shows. Give it what the tracker's `finish` returns.
    pub fn finish(&mut self, ended: &Ended) -> Vec<Finding> {
        [self.end(ended), self.shared.finish()].concat()
    }

    fn end(&mut self, ended: &Ended) -> Vec<Finding> {
        let mut findings = Vec::new();
        for ending in &ended.requests {
            if let Some(checks) = self.conversations.get_mut(&ending.conn) {
                checks.calls.end(ending.request, ending.outcome);
            }
        }
        for (conn, state) in &ended.conversations {
            if let Some(checks) = self.conversations.remove(conn) {
                findings.extend(checks.finish(*state));
            }
        }
        findings.sort_by_key(|finding| finding.line);
        findings
    }
}

/// The errors in the shape of one result of `method`, judged without its conversation.
pub fn shape_errors(method: &str, revision: Option<Revision>, result: &str) -> Vec<Finding> {
    let mut report = Report::new(0, Side::Server);
    let revision = revision.unwrap_or(Revision::LATEST_HANDSHAKE);
    let method = Method::find(method, revision);
    report.revision = method.map_or(revision, |it| revision.max(it.revisions.first));
    let result = Tree::parse(result).unwrap_or_default();
    for fields in [shapes::RESULT].into_iter().chain(method.and_then(|it| it.result)) {
        rules::shape::check(&Shape::Object(fields), &result, &Path::RESULT, &mut report);
    }
    report.findings.retain(|finding| finding.severity == Severity::Error);
    report.findings
}
