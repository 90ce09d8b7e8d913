//! Whether a server speaks the revision that a request names. Only its answers show that, and an
//! older server must not be held to the rules of a newer revision.

use super::{
    Call, Report, Seen, encoding::UNCHECKED, errors, logging, methods, rules, subscriptions, tools,
    tree, values,
};
use crate::{
    lint::{Finding, Severity, fold},
    protocol::{Revision, Side, json::Kind, meta},
};

rules! {
    /// Some older servers serve a 2026-07-28 request without a handshake, by their own revision. They
    /// ignore its version and capabilities, and ask no questions in a way that the client knows.
    OLDER_SERVER = Warning("older-server", LIFECYCLE) {
        remedy: "have the client try `server/discover` and fall back to `initialize`; a server of 2026-07-28 gives every result a `resultType`",
        given: Stateless [r#"client: {"id":1,"method":"tools/call","params":{"name":"a"}}"#],
        bad: [r#"server: {"jsonrpc":"2.0","id":1,"result":{"content":[]}}"#],
        good: [r#"server: {"jsonrpc":"2.0","id":1,"result":{"resultType":"complete","content":[]}}"#],
    }
}

/// The rules that an older server breaks by doing what its own revision allows.
const STATELESS_RULES: [&str; 4] = [
    logging::UNREQUESTED_LOG.name,
    subscriptions::SUBSCRIPTION_ID_MISMATCH.name,
    methods::SERVER_REQUEST.name,
    methods::WRONG_REVISION.name,
];
/// The rules that are errors only in the later revisions with a handshake.
const LATE_RULES: [&str; 2] = [values::INVALID_META_KEY.name, tools::INVALID_SCHEMA.name];
const MAX_VERSIONS: usize = 64;

#[derive(Default)]
pub struct Era {
    /// `None` until the server has shown whether it speaks 2026-07-28.
    is_stateless: Option<bool>,
    /// Findings that stand only if it does.
    held: Vec<Finding>,
    /// They are about a recording, in which the server may never get to show it.
    is_recorded: bool,
    /// The hashes of the versions that `server/discover` gave.
    versions: Option<Vec<u64>>,
}

impl Era {
    pub fn is_stateless(&self) -> bool {
        self.is_stateless == Some(true)
    }

    /// The revision by which to judge a request or notification of the server's.
    pub fn revision(&self, expected: Revision) -> Revision {
        let is_older = self.is_stateless == Some(false);
        if is_older { expected.min(Revision::LATEST_HANDSHAKE) } else { expected }
    }

    /// The revision by which to judge the result of a 2026-07-28 request, unless there is none.
    pub fn result(&mut self, seen: &Seen<'_>, report: &mut Report) -> Option<Revision> {
        let has = |key| !seen.body.get(key).is_null();
        if self.is_stateless()
            || ["resultType", "ttlMs", "cacheScope", "supportedVersions"].into_iter().any(has)
            || !seen.body.get("_meta").get(meta::SERVER_INFO).is_null()
        {
            let versions = seen.body.get("supportedVersions");
            if versions.kind() == Kind::Array {
                let kept = Some(versions).filter(|it| it.len() <= MAX_VERSIONS);
                self.versions = kept.and_then(|it| it.items().map(tree::key).collect());
            }
            self.confirm(report);
            return Some(Revision::LATEST);
        }
        self.is_stateless = Some(false);
        self.held.clear();
        // Some older servers answer any method that they do not know with an empty result.
        if matches!(seen.method, "server/discover" | "subscriptions/listen" | "") {
            return None;
        }
        let message = "the server answered a 2026-07-28 request as an older server would";
        report.add(OLDER_SERVER, "/result", message);
        Some(Revision::LATEST_HANDSHAKE)
    }

    /// Notes that the server speaks 2026-07-28.
    pub fn confirm(&mut self, report: &mut Report) {
        self.is_stateless = Some(true);
        // They are not errors of the current message, and must not stop its checks.
        self.held.drain(..).for_each(|finding| _ = fold(&mut report.findings, finding));
    }

    /// Holds back or softens the findings about an entry that depend on an unproven revision.
    pub fn review(&mut self, seen: &Seen<'_>, report: &mut Report) {
        let is_recorded = seen.entry.time.is_some();
        if self.is_stateless.is_none()
            && seen.from == Side::Server
            && !seen.revision.has_handshake()
        {
            self.is_recorded = is_recorded;
            for finding in report.findings.extract_if(.., |it| STATELESS_RULES.contains(&it.rule)) {
                fold(&mut self.held, finding);
            }
        }
        let is_guessed = match seen.known_revision() {
            Some(known) => self.revision(known) != known && seen.from == Side::Server,
            None => is_recorded && !seen.state.is_whole() && report.revision.has_handshake(),
        };
        let late = report.findings.iter_mut().filter(|it| LATE_RULES.contains(&it.rule));
        late.filter(|_| is_guessed).for_each(|finding| finding.severity = Severity::Warning);
    }

    pub fn finish(&mut self, report: &mut Report) {
        for finding in self.held.drain(..) {
            let severity = if self.is_recorded { Severity::Warning } else { finding.severity };
            report.push(Finding { severity, ..finding });
        }
    }

    /// For a request in a version that is no known revision, whether the server surely lacks it.
    pub fn lacks_version(&self, seen: &Seen<'_>) -> Option<bool> {
        let version = tree::text(seen.body.get("_meta").get(meta::VERSION))?;
        version.parse::<Revision>().err()?;
        Some(match &self.versions {
            Some(versions) => !versions.contains(&tree::hash(version)),
            // Drafts of 2026-07-28 had versions of their own, and so will later revisions.
            None => version.parse::<jiff::civil::Date>().is_ok_and(|date| date.year() < 2026),
        })
    }
}

/// Checks the response to a request whose revision is not known.
pub fn check_unknown_version(seen: &Seen<'_>, call: &Call, report: &mut Report) {
    let Some(is_lacking) = call.lacks_version.filter(|_| !seen.is_error) else { return };
    if is_lacking && seen.body.get("resultType").is_string() {
        let message = "the server served a request in a version that it does not support";
        report.add(errors::INVALID_REQUEST_SERVED, "/result", message);
    } else {
        report.add(UNCHECKED, "/result", "the request's version is no known revision");
    }
}
