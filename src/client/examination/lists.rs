//! Reads a server's lists, and says what they hold.

use std::time::Duration;

use super::{Examiner, SHORT_TIMEOUT, first_line, monitor::Phase};
use crate::{
    client::{Failure, List, catalog::Kind},
    lint::proxies::FAILED_LIST,
    protocol::code,
};

impl Examiner {
    /// Reads the declared lists. The first time it reads the others too, since a server often
    /// serves what it forgot to declare.
    pub(super) async fn read_lists(&mut self) {
        let is_first = !self.found.answers.contains_key(Kind::Tools.list_method());
        if is_first {
            Kind::ALL.iter().for_each(|kind| self.note(kind.list_method(), "not read"));
        }
        let mut lists = Kind::ALL.map(|kind| (kind, self.dialogue.offers(&[kind.capability()])));
        lists.sort_by_key(|&(_, is_declared)| !is_declared);
        for (kind, is_declared) in lists.into_iter().filter(|it| is_first || it.1) {
            if !is_declared {
                self.enter(Phase::Undeclared);
            }
            let limit = if is_declared { Duration::MAX } else { SHORT_TIMEOUT };
            let (method, revision) = (kind.list_method(), self.dialogue.revision());
            let list = self.dialogue.within(limit).list(method, kind.member()).await;
            let answer = describe(&list, is_declared).unwrap_or_else(|cause| {
                self.fail(method, format!("failed in {revision}: {cause}"));
                first_line(cause)
            });
            if is_first {
                self.note(method, answer);
            }
            match list {
                Ok(list) if is_first => self.counts[kind as usize] = Some(list.items.len()),
                Ok(list) if !list.last.is_error => self.compare(kind, list.items.len()),
                Err(Failure::Disconnected(_)) => return,
                Err(Failure::Timeout(_)) if is_declared => return,
                _ => {}
            }
        }
    }

    /// Notes it, once, if a client without capabilities gets another number of items.
    fn compare(&mut self, kind: Kind, items: usize) {
        if self.counts[kind as usize].take_if(|count| *count != items).is_some() {
            let (method, revision) = (kind.list_method(), self.dialogue.revision());
            let first = self.found.answers[method].as_str().unwrap_or_default();
            let both = format!("{first}; {items} to a client of {revision} without capabilities");
            self.note(method, both);
        }
    }

    fn fail(&mut self, method: &str, failure: String) {
        if !self.found.failures.contains_key(method) {
            self.report(FAILED_LIST, format!("`{method}` {failure}"));
            self.found.failures.insert(method.into(), failure.into());
        }
    }
}

/// Says what a list holds, or why it fails the check.
fn describe(list: &Result<List, Failure>, is_declared: bool) -> Result<String, String> {
    let List { pages, items, last, is_endless } = match list {
        Ok(list) if is_declared || !list.items.is_empty() => list,
        Err(failure) if is_declared => return Err(failure.to_string()),
        Ok(_) | Err(Failure::Timeout(_) | Failure::Http(..)) => return Ok("not offered".into()),
        Err(failure) => return Ok(format!("not offered; {}", first_line(failure))),
    };
    if last.is_error {
        // The linter reports a list that is declared but not implemented.
        let is_linted = last.error_code() == Some(code::METHOD_NOT_FOUND);
        return if is_linted { Ok(last.describe()) } else { Err(last.describe()) };
    }
    let pages = if *pages > 1 { format!(" on {pages} pages") } else { String::new() };
    let end = if *is_endless { ", without reaching the last page" } else { "" };
    let undeclared = if is_declared { "" } else { ", but the capability is not declared" };
    Ok(format!("{} listed{pages}{end}{undeclared}", items.len()))
}
