//! The findings that a recorder made before it masked an entry, which linting it again cannot.

use serde::Deserialize;

use super::{Finding, Rule, Severity};
use crate::protocol::Side;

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
    severity: String,
    from: String,
    pointer: String,
    message: String,
    spec: String,
}

/// Adds to an entry's findings those that stand in its text and were not found again.
pub fn restore(findings: &mut Vec<Finding>, text: &[u8], line: u64) {
    for old in stored_in(text, line) {
        if findings.iter().all(|new| (new.rule, &new.pointer) != (old.rule, &old.pointer)) {
            findings.push(old);
        }
    }
}

/// The findings that stand in the text of an entry, if it is masked.
fn stored_in(text: &[u8], line: u64) -> Vec<Finding> {
    // Most entries are passed over without being parsed again.
    let entry = memchr::memmem::find(text, br#""masked""#)
        .and_then(|_| serde_json::from_slice::<StoredEntry>(text).ok());
    let Some(StoredEntry { masked: true, findings }) = entry else { return Vec::new() };
    let finding = |stored: StoredFinding| {
        let rule = Rule::named(&stored.rule)?;
        Some(Finding {
            rule: rule.name,
            severity: if stored.severity == "error" { Severity::Error } else { Severity::Warning },
            from: if stored.from == "client" { Side::Client } else { Side::Server },
            line,
            pointer: stored.pointer,
            message: stored.message,
            remedy: rule.remedy,
            spec: if stored.spec.starts_with(SPECIFICATION) {
                stored.spec
            } else {
                SPECIFICATION.into()
            },
            count: 1,
        })
    };
    findings.into_iter().filter_map(finding).collect()
}
