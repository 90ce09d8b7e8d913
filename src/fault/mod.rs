//! Makes a server misbehave on purpose, as its operator's rules say.
//!
//! A transport's output is a stream of [`Chunk`]s. [`inject`] adapts that stream, so the same
//! writer serves with and without faults.

mod edit;
mod injector;
mod plan;
mod rule;
mod stream;

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use self::rule::{Action, Rule};
pub use self::{
    injector::Injector,
    plan::{Disconnected, Plan},
    rule::FORMS,
    stream::{Chunk, inject},
};

/// Whether the rules that marked an entry as injected changed only when its frame was sent.
pub fn only_hold_up(rules: &str) -> bool {
    rules.split("; ").all(|rule| {
        matches!(rule.parse(), Ok(Rule { action: Action::Delay(_) | Action::Split, .. }))
    })
}

/// The rules of a run, each with how often it has matched over all clients.
#[derive(Clone)]
pub struct Faults(Arc<[(Rule, AtomicU64)]>);

impl Faults {
    /// `None` if there are no rules. A rule that looks like a typo is logged.
    pub fn parse(texts: &[String], listens_on_http: bool) -> Result<Option<Self>, String> {
        let mut rules = Vec::new();
        for text in texts.iter().map(|text| text.trim()).filter(|text| !text.is_empty()) {
            let rule: Rule =
                text.parse().map_err(|cause| format!("--fault {text}: {cause}\n\n{FORMS}"))?;
            if rule.is_status() && !listens_on_http {
                return Err(format!("--fault {text}: stdio has no statuses; add --http"));
            }
            if rule.has_custom_method() {
                tracing::warn!("--fault {text}: MCP has no such method; is it misspelt?");
            }
            rules.push((rule, AtomicU64::new(0)));
        }
        Ok((!rules.is_empty()).then(|| Self(rules.into())))
    }

    /// Counts a match for each rule that `accepts`, and gives those whose `nth` allows this match.
    fn due(&self, accepts: impl Fn(&Rule) -> bool) -> Vec<Rule> {
        let matching = self.0.iter().filter(|(rule, _)| accepts(rule));
        let due = matching.filter(|(rule, matches)| {
            rule.nth.is_none_or(|nth| nth.get() == matches.fetch_add(1, Relaxed) + 1)
        });
        due.map(|(rule, _)| rule.clone()).collect()
    }
}
