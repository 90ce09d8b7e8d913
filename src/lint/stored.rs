//! Linting an entry from a file, where masks and wildcards may stand in for what was sent.

use memchr::memmem;
use serde::Deserialize;

use super::{Finding, Linter, Rule, Severity, rules::encoding::INVALID_MESSAGE};
use crate::{
    conversation::Observation,
    protocol::{Side, WILDCARD_START},
};

/// Links from a file are kept only if they lead here.
const SPECIFICATION: &str = "https://modelcontextprotocol.io/";

#[derive(Deserialize)]
struct StoredEntry {
    masked: bool,
    findings: Vec<StoredFinding>,
}

#[derive(Deserialize)]
struct StoredFinding {
    rule: String,
    severity: Severity,
    from: Side,
    pointer: String,
    message: String,
    spec: String,
}

impl Linter {
    /// Like [`Linter::observe`], given the entry's `text` in its file too. What the recorder found
    /// before it masked the entry is kept, and a message with wildcards is not judged.
    pub fn observe_stored(&mut self, seen: &Observation<'_>, text: &[u8]) -> Vec<Finding> {
        let mut findings = self.observe(seen);
        let has = |part: &str| memmem::find(text, part.as_bytes()).is_some();
        if has(WILDCARD_START) && !has(r#""literal":true"#) {
            // What a wildcard hides proves nothing later either.
            if let Some(checks) = self.conversations.get_mut(&seen.entry.conn) {
                checks.calls.has_unjudged = true;
            }
            return Vec::new();
        }
        // Version 0.1.0 stored this finding for a POST that it refused without reading the body.
        let is_false = |old: &Finding| old.rule == INVALID_MESSAGE.name && seen.payload.is_none();
        for old in stored_in(text, seen.line).into_iter().filter(|old| !is_false(old)) {
            if findings.iter().all(|new| (new.rule, &new.pointer) != (old.rule, &old.pointer)) {
                findings.push(old);
            }
        }
        findings
    }
}

/// The findings that stand in the text of an entry, if it is masked.
fn stored_in(text: &[u8], line: u64) -> Vec<Finding> {
    // Most entries are passed over without being parsed again.
    let entry = memmem::find(text, br#""masked""#)
        .and_then(|_| serde_json::from_slice::<StoredEntry>(text).ok());
    let Some(StoredEntry { masked: true, findings }) = entry else { return Vec::new() };
    let finding = |StoredFinding { rule, severity, from, pointer, message, spec }| {
        let spec = if spec.starts_with(SPECIFICATION) { spec } else { SPECIFICATION.into() };
        let usual = Rule::named(&rule)?.finding(from, line, message);
        Some(Finding { severity, pointer, spec, ..usual })
    };
    findings.into_iter().filter_map(finding).collect()
}
