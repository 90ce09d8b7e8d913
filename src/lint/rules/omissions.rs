//! What a client fails to do: read on, list again, come back with answers, or wait.

use jiff::{SignedDuration, Timestamp};

use super::{Call, Report, Seen, rules};
use crate::{
    conversation::Outcome,
    protocol::{Entry, Side},
};

const LIST: &str = r#"client: {"id":1,"method":"tools/list"}"#;
const CALL: &str = r#"client: {"id":3,"method":"tools/call","params":{"name":"a"}}"#;

rules! {
    /// A list with `nextCursor` has more pages. A client that reads only the first never sees the
    /// tools, prompts or resources on the others.
    UNFOLLOWED_CURSOR = Warning("unfollowed-cursor", PAGINATION) {
        remedy: "ask for the next page until there is no `nextCursor`; for such a client, a server can put everything on one page",
        given: Session [LIST, r#"server: {"id":1,"result":{"tools":[],"nextCursor":"a"}}"#],
        bad: [CALL],
        good: [r#"client: {"id":2,"method":"tools/list","params":{"cursor":"a"}}"#, CALL],
    }
    /// The server said that a list which the client had read has changed, and the client went on with
    /// the old one. New tools do not appear, and removed ones are still called.
    STALE_LIST = Warning("stale-list", TOOLS) {
        remedy: "list again after `list_changed`; for such a client, a server can offer everything from the start",
        given: Session [LIST, r#"server: {"id":1,"result":{"tools":[]}}"#, r#"server: {"method":"notifications/tools/list_changed"}"#],
        bad: [CALL],
        good: [r#"client: {"id":2,"method":"tools/list"}"#, CALL],
    }
    /// The server asked for input, and the client went on without coming back. The call then never
    /// runs, and a client that does not know `input_required` shows an empty result.
    ABANDONED_ROUND = Warning("abandoned-round", ROUNDS) {
        remedy: "repeat the request with `inputResponses` and `requestState`, declining what the user will not answer",
        given: Stateless [CALL, r#"server: {"id":3,"result":{"resultType":"input_required","requestState":"s"}}"#],
        bad: [r#"client: {"id":4,"method":"tools/call","params":{"name":"b"}}"#],
        good: [r#"client: {"id":4,"method":"tools/call","params":{"name":"a","requestState":"s"}}"#],
    }
    /// A side gave up on its request for taking too long; many clients do after 60 seconds. Progress
    /// keeps a request alive only if the sender gives a token and restarts its timer on each report.
    TIMED_OUT = Warning("timed-out", PROGRESS) {
        remedy: "give a `progressToken`, report progress every few seconds and restart the timer on it; or use a task, or raise the limit",
        given: Session [CALL],
        bad: [r#"client: {"method":"notifications/cancelled","params":{"requestId":3,"reason":"Request timed out"}}"#],
        good: [r#"server: {"id":3,"result":{"content":[]}}"#],
    }
}

/// A client that is silent for this long, or makes another request, has gone on.
const IDLE_TIME: SignedDuration = SignedDuration::from_secs(5);
/// Clients wait for further changes before they list again.
const DEBOUNCE: SignedDuration = SignedDuration::from_millis(500);
/// The limits that clients have by default, in seconds.
const USUAL_LIMITS: [f64; 5] = [30.0, 60.0, 120.0, 300.0, 600.0];
const MAX_DUTIES: usize = 32;

/// The requests that a client has yet to make.
#[derive(Default)]
pub struct Duties {
    owed: Vec<Duty>,
    /// The lists that it has read.
    listed: Vec<&'static str>,
}

/// Why a client has to make a request.
#[derive(Clone, Copy, PartialEq)]
enum Reason {
    NextPage,
    Change,
    /// The server asked for input about this subject.
    Round(u64),
}

struct Duty {
    reason: Reason,
    method: &'static str,
    /// The line and the time of the server's message that calls for it.
    line: u64,
    since: Option<Timestamp>,
    has_gone_on: bool,
}

impl Duties {
    pub fn request(&mut self, seen: &Seen<'_>, call: &Call) {
        let is_other = |reason| matches!(reason, Reason::Round(about) if about != call.subject);
        self.owed.retain(|duty| duty.method != seen.method || is_other(duty.reason));
        // A client reads its lists side by side, and pings by a timer.
        if seen.method.ends_with("/list") || seen.method == "ping" {
            return;
        }
        for duty in &mut self.owed {
            let waited = elapsed(duty.since, seen.entry.time);
            duty.has_gone_on |=
                duty.reason != Reason::Change || waited.is_none_or(|it| it >= DEBOUNCE);
        }
    }

    pub fn page(&mut self, seen: &Seen<'_>, call: &Call, has_more: bool, line: u64) {
        // A list that is answered after a change may well have it.
        self.owed.retain(|duty| (duty.reason, duty.method) != (Reason::Change, call.name()));
        if !self.listed.contains(&call.name()) {
            self.listed.push(call.name());
        }
        if has_more && call.name() != "tasks/list" {
            self.add(Reason::NextPage, call.name(), seen, line);
        }
    }

    /// Resources change all the time, and clients list them when the user looks.
    pub fn change(&mut self, seen: &Seen<'_>, line: u64) {
        let method = if seen.method.contains("/tools/") { "tools/list" } else { "prompts/list" };
        if self.listed.contains(&method) {
            self.add(Reason::Change, method, seen, line);
        }
    }

    pub fn round(&mut self, seen: &Seen<'_>, call: &Call, line: u64) {
        if call.method.is_some() {
            self.add(Reason::Round(call.subject), call.name(), seen, line);
        }
    }

    fn add(&mut self, reason: Reason, method: &'static str, seen: &Seen<'_>, line: u64) {
        let is_same = |duty: &Duty| (duty.reason, duty.method) == (reason, method);
        if self.owed.len() < MAX_DUTIES && !self.owed.iter().any(is_same) {
            let since = seen.entry.time;
            self.owed.push(Duty { reason, method, line, since, has_gone_on: false });
        }
    }

    /// Notes the time of any entry. After a gap, the client may have done what it owed.
    pub fn pass_time(&mut self, now: Option<Timestamp>, has_gap: bool) {
        self.owed.retain(|_| !has_gap);
        for duty in &mut self.owed {
            duty.has_gone_on |= elapsed(duty.since, now).is_some_and(|waited| waited >= IDLE_TIME);
        }
    }

    pub fn finish(&mut self, report: &mut Report) {
        for Duty { reason, method, line, .. } in self.owed.drain(..).filter(|it| it.has_gone_on) {
            let (rule, at) = match reason {
                Reason::NextPage => (UNFOLLOWED_CURSOR, "/result/nextCursor"),
                Reason::Change => (STALE_LIST, "/method"),
                Reason::Round(_) => (ABANDONED_ROUND, "/result/resultType"),
            };
            let fault = match reason {
                Reason::NextPage => format!("never followed this `nextCursor` of `{method}`"),
                Reason::Change => format!("never sent `{method}` again after this change"),
                Reason::Round(_) => {
                    format!("never repeated `{method}` with the input that it needs")
                }
            };
            report.add_earlier(line, Side::Client, rule, at, format_args!("the client {fault}"));
        }
    }
}

/// The time between two entries. Written by hand, they have no times or all the same one.
pub fn elapsed(earlier: Option<Timestamp>, later: Option<Timestamp>) -> Option<SignedDuration> {
    Some(later?.duration_since(earlier?)).filter(|elapsed| !elapsed.is_zero())
}

/// Checks a cancellation whose request is not known. Without a session, the two may come on
/// different connections.
pub fn check_lone_cancellation(seen: &Seen<'_>, report: &mut Report) {
    let outcome = seen.body.get("reason").as_str().map(Outcome::of_cancellation);
    if !seen.state.is_one_conversation && outcome == Some(Outcome::TimedOut) {
        let message = format_args!("the {} gave up on a request as too slow", seen.from);
        report.add(TIMED_OUT, "", message);
    }
}

/// Checks how the sender of `entry` gave up on `call`. `has_progress` is `None` if it gave no token.
pub fn check_timeout(
    entry: &Entry,
    call: &Call,
    outcome: Outcome,
    has_progress: Option<bool>,
    report: &mut Report,
) {
    let waited = elapsed(call.time, entry.time).map(|waited| waited.as_secs_f64());
    let is_limit = |waited: f64| USUAL_LIMITS.iter().any(|it| (waited - it).abs() < 0.5);
    if !call.is_awaited || outcome != Outcome::TimedOut && !waited.is_some_and(is_limit) {
        return;
    }
    let (asker, other) = (entry.from, entry.from.other());
    let (culprit, cause) = match has_progress {
        _ if call.name() != "tools/call" => (other, format!("the {other} had not answered")),
        None => (asker, "had given no `progressToken` by which to keep it alive".into()),
        Some(false) => (other, "the server had reported no progress".into()),
        Some(true) => (asker, "did not wait longer for the progress that was reported".into()),
    };
    let request = call.method.map_or("a request".into(), |method| format!("`{}`", method.name));
    let after =
        waited.filter(|it| *it >= 1.0).map(|it| format!(" after {it:.0} s")).unwrap_or_default();
    let message = format_args!("the {asker} gave up on {request}{after}, and {cause}");
    report.add_earlier(report.line, culprit, TIMED_OUT, "", message);
}
