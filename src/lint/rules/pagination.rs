//! Cursors, from the page that gives one to the request that uses it.

use super::{Call, Report, Seen, rules, tree};
use crate::conversation::Recent;

const FIRST: &str = r#"client: {"id":1,"method":"tools/list"}"#;
const PAGE: &str = r#"server: {"id":1,"result":{"tools":[],"nextCursor":"a"}}"#;
const NEXT: &str = r#"client: {"id":2,"method":"tools/list","params":{"cursor":"a"}}"#;

rules! {
    /// A cursor is opaque: it must be one that the server gave, unchanged. This is a warning in
    /// 2026-07-28, where it may come from another connection.
    INVENTED_CURSOR = Error("invented-cursor", PAGINATION) {
        remedy: "send `nextCursor` back exactly, and no cursor for the first page",
        given: Session [FIRST, PAGE],
        bad: [r#"client: {"id":2,"method":"tools/list","params":{"cursor":"b"}}"#],
        good: [NEXT],
    }
    /// A client follows `nextCursor` until there is none, so one that comes round again never lets
    /// it stop. An empty one ends the list for some clients and not for others.
    ENDLESS_PAGES = Warning("endless-pages", PAGINATION) {
        remedy: "leave `nextCursor` out of the last page",
        given: Session [FIRST, PAGE, NEXT],
        bad: [r#"server: {"id":2,"result":{"tools":[],"nextCursor":"a"}}"#],
        good: [r#"server: {"id":2,"result":{"tools":[]}}"#],
    }
    /// All pages of one list must have the same `cacheScope`.
    MIXED_CACHE_SCOPE = Error("mixed-cache-scope", CACHING) {
        remedy: "give every page the scope of the most private one",
        given: Stateless [FIRST, r#"server: {"id":1,"result":{"tools":[],"nextCursor":"a","cacheScope":"private"}}"#, NEXT],
        bad: [r#"server: {"id":2,"result":{"tools":[],"cacheScope":"public"}}"#],
        good: [r#"server: {"id":2,"result":{"tools":[],"cacheScope":"private"}}"#],
    }
}

/// The page that gave each cursor.
#[derive(Default)]
pub struct Cursors(Recent<Page>);

#[derive(Clone, Copy)]
struct Page {
    /// The line of the request for the list's first page.
    walk: u64,
    number: u64,
    scope: Option<u64>,
}

impl Cursors {
    /// Notes a result that may have given a cursor, but could not be judged.
    pub fn missed(&mut self) {
        self.0.insert_unknown();
    }

    pub fn request(&self, seen: &Seen<'_>, call: &mut Call, report: &mut Report) {
        call.cursor = cursor(seen, "cursor");
        if seen.state.is_whole() && call.cursor.is_some_and(|cursor| self.0.never_had(cursor)) {
            let message = format_args!("no page of `{}` gave this cursor", seen.method);
            let rule = INVENTED_CURSOR.graded(seen.revision.has_handshake());
            report.add(&rule, "/params/cursor", message);
        }
    }

    /// Returns whether the page leads on to another.
    pub fn result(&mut self, seen: &Seen<'_>, call: &Call, report: &mut Report) -> bool {
        let scope =
            tree::key(seen.body.get("cacheScope")).filter(|_| !seen.revision.has_handshake());
        let previous = call.cursor.and_then(|cursor| self.0.get(cursor).copied());
        if previous.and_then(|page| page.scope).zip(scope).is_some_and(|(old, new)| old != new) {
            let message = "the page before had another `cacheScope`";
            report.add(MIXED_CACHE_SCOPE, "/result/cacheScope", message);
        }
        if tree::has_mask(seen.body.get("nextCursor")) {
            self.missed();
        }
        let Some(next) = cursor(seen, "nextCursor") else { return false };
        let findings = report.total;
        let (walk, number) = previous.map_or((call.line, 0), |page| (page.walk, page.number + 1));
        if seen.body.get("nextCursor").as_str() == Some("") {
            let message = "`nextCursor` is empty, but still a cursor";
            report.add(ENDLESS_PAGES, "/result/nextCursor", message);
        } else if self.0.get(next).is_some_and(|page| page.walk == walk && page.number < number) {
            let message = "`nextCursor` leads back to an earlier page";
            report.add(ENDLESS_PAGES, "/result/nextCursor", message);
        }
        self.0.insert(next, Page { walk, number, scope });
        report.total == findings
    }
}

fn cursor(seen: &Seen<'_>, field: &str) -> Option<u64> {
    tree::text(seen.body.get(field)).map(|cursor| tree::hash((seen.method, cursor)))
}
