//! Reads a server's lists, and says what they hold.

use std::time::Duration;

use super::{Examiner, SHORT_TIMEOUT, first_line, trail::Phase};
use crate::{
    client::{Failure, List, Reply},
    lint::proxies::FAILED_LIST,
    protocol::{code, json::RawValue},
};

/// The method of each list, the capability that declares it, and the member that holds its items.
const LISTS: [(&str, &str, &str); 4] = [
    ("tools/list", "tools", "tools"),
    ("prompts/list", "prompts", "prompts"),
    ("resources/list", "resources", "resources"),
    ("resources/templates/list", "resources", "resourceTemplates"),
];

impl Examiner {
    /// Reads the declared lists. The first time it reads the others too, since a server often
    /// serves what it forgot to declare.
    pub(super) async fn read_lists(&mut self, opening: &Reply) {
        let is_first = !self.found.answers.contains_key(LISTS[0].0);
        let mut lists = LISTS.map(|(method, capability, member)| {
            (method, member, opening.get::<&RawValue>(&["capabilities", capability]).is_some())
        });
        lists.iter().filter(|_| is_first).for_each(|(method, ..)| self.note(method, "not read"));
        lists.sort_by_key(|&(.., is_declared)| !is_declared);
        for (method, member, is_declared) in lists.into_iter().filter(|it| is_first || it.2) {
            if !is_declared {
                self.enter(Phase::Undeclared);
            }
            let limit = if is_declared { Duration::MAX } else { SHORT_TIMEOUT };
            let list = self.dialogue.within(limit).list(method, member).await;
            let answer = describe(&list, is_declared).unwrap_or_else(|cause| {
                self.fail(method, &cause);
                first_line(cause)
            });
            match &list {
                _ if is_first => self.note(method, answer),
                Ok(list) if !list.last.is_error => self.compare(method, list.items.len()),
                _ => {}
            }
            match list {
                Ok(list) if is_first => self.counts.push((method, list.items.len())),
                Err(Failure::Disconnected(_)) => return,
                Err(Failure::Timeout(_)) if is_declared => return,
                _ => {}
            }
        }
    }

    /// Notes it if a client without capabilities gets another number of items.
    fn compare(&mut self, method: &str, items: usize) {
        let differs = |(it, count): &mut (&str, usize)| *it == method && *count != items;
        if self.counts.extract_if(.., differs).count() > 0 {
            let answer = self.found.answers[method].as_str().unwrap_or_default();
            let revision = self.dialogue.revision();
            self.note(
                method,
                format!("{answer}; {items} to a client of {revision} without capabilities"),
            );
        }
    }

    fn fail(&mut self, method: &str, cause: &str) {
        if !self.found.failures.contains_key(method) {
            let failure = format!("failed in {}: {cause}", self.dialogue.revision());
            self.report(FAILED_LIST, format!("`{method}` {failure}"));
            self.found.failures.insert(method.into(), failure.into());
        }
    }
}

/// Says what a list holds, or why it fails the check.
fn describe(list: &Result<List, Failure>, is_declared: bool) -> Result<String, String> {
    let List { pages, items, last } = match list {
        Ok(list) if !is_declared && list.items.is_empty() => return Ok("not offered".into()),
        Err(Failure::Timeout(_) | Failure::Http(..)) if !is_declared => {
            return Ok("not offered".into());
        }
        Err(failure) if !is_declared => return Ok(format!("not offered; {}", first_line(failure))),
        list => list.as_ref().map_err(Failure::to_string)?,
    };
    if last.is_error {
        // The linter reports a list that is declared but not implemented.
        let is_linted = last.error_code() == Some(code::METHOD_NOT_FOUND);
        return if is_linted { Ok(last.describe()) } else { Err(last.describe()) };
    }
    let mut text = format!("{} listed", items.len());
    if *pages > 1 {
        text += &format!(" on {pages} pages");
    }
    if last.text(&["nextCursor"]).is_some() {
        text += ", without reaching the last page";
    }
    if !is_declared {
        text += ", but the capability is not declared";
    }
    Ok(text)
}
