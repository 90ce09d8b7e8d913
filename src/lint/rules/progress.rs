//! Progress tokens, from the request that gives one to its response.

use super::{Call, Calls, Json, Report, Seen, rules, tree};
use crate::{
    conversation::{Recent, Reuse, Role},
    protocol::{Side, meta::PROGRESS_TOKEN},
};

const CALL: &str =
    r#"client: {"id":1,"method":"tools/call","params":{"name":"a","_meta":{"progressToken":"t"}}}"#;
const STEP: &str =
    r#"server: {"method":"notifications/progress","params":{"progressToken":"t","progress":1}}"#;
const DONE: &str = r#"server: {"id":1,"result":{"content":[]}}"#;

rules! {
    /// Progress may be reported only under a token that a request gave, and only until that request
    /// is answered or, if it became a task, that has ended.
    STRAY_PROGRESS = Error("stray-progress", PROGRESS) {
        remedy: "report progress before the response, under the request's own `progressToken`",
        given: Session [CALL],
        bad: [DONE, STEP],
        good: [STEP, DONE],
    }
    /// `progress` must increase with each notification.
    STALLED_PROGRESS = Error("stalled-progress", PROGRESS) {
        remedy: "report only when the value has grown",
        given: Session [CALL, STEP],
        bad: [STEP],
        good: [r#"server: {"method":"notifications/progress","params":{"progressToken":"t","progress":2}}"#],
    }
    /// Requests in flight must not share a progress token.
    REUSED_PROGRESS_TOKEN = Error("reused-progress-token", PROGRESS) {
        remedy: "give each request its own token, such as its id",
        given: Session [CALL],
        bad: [r#"client: {"id":2,"method":"tools/call","params":{"name":"a","_meta":{"progressToken":"t"}}}"#],
        good: [r#"client: {"id":2,"method":"tools/call","params":{"name":"a","_meta":{"progressToken":"u"}}}"#],
    }
}

/// The last value under each token. The tracker knows which request a token belongs to.
#[derive(Default)]
pub struct Tokens(Recent<Token>);

struct Token {
    /// The line of the request that gave it.
    line: u64,
    progress: Option<f64>,
    /// Two requests in flight have had it, so a report may be for either.
    is_shared: bool,
    /// It serves a task, and so outlives its request.
    is_kept: bool,
}

impl Tokens {
    pub fn request(&mut self, seen: &Seen<'_>, call: &mut Call, report: &mut Report) {
        let Role::Request { reuse, token_reuse, .. } = seen.role else { return };
        let token = seen.body.get("_meta").get(PROGRESS_TOKEN);
        call.token = key(seen, seen.from, token);
        let Some(key) = call.token else {
            if !token.is_null() {
                self.0.insert_unknown();
            }
            return;
        };
        // A request that is sent twice has a finding for its id.
        if seen.state.is_whole()
            && matches!(token_reuse, Some(Reuse::InFlight(_)))
            && token_reuse != reuse
        {
            let message = "another request in flight has this token";
            report.add(REUSED_PROGRESS_TOKEN, "/params/_meta/progressToken", message);
        }
        let is_shared = token_reuse.is_some();
        self.0.insert(key, Token { line: call.line, progress: None, is_shared, is_kept: false });
    }

    /// Says whether the token of a request that became a task is still in use.
    pub fn keep(&mut self, call: &Call, is_kept: bool) {
        // A later request may have taken the token.
        let token = call.token.and_then(|key| self.0.get_mut(key));
        if let Some(token) = token.filter(|token| token.line == call.line) {
            token.is_kept = is_kept;
        }
    }

    /// Whether any progress was reported for a request; `None` if it gave no token.
    pub fn has_progress(&self, call: &Call) -> Option<bool> {
        Some(self.0.get(call.token?).is_some_and(|token| token.progress.is_some()))
    }

    pub fn notification(&mut self, seen: &Seen<'_>, calls: &Calls, report: &mut Report) {
        const AT: &str = "/params/progressToken";
        let Some(key) = key(seen, seen.from.other(), seen.body.get(PROGRESS_TOKEN)) else { return };
        let is_stray = calls.are_known(seen) && seen.role == Role::Progress(None);
        if is_stray && self.0.never_had(key) {
            report.add(STRAY_PROGRESS, AT, "no request gave this progress token");
        }
        let Some(token) = self.0.get_mut(key) else { return };
        let progress = seen.body.get("progress").number::<f64>().unwrap_or(f64::NAN);
        let before = token.progress.replace(progress);
        if token.is_shared || !seen.route.is_ordered(seen.from) {
            return;
        }
        if is_stray && !token.is_kept {
            report.add(STRAY_PROGRESS, AT, "the request or task with this token had already ended");
        } else if before.is_some_and(|before| progress <= before) {
            let message = "`progress` is no greater than it was before";
            report.add(STALLED_PROGRESS, "/params/progress", message);
        }
    }
}

/// Without a session, a token means something only within its own exchange.
fn key(seen: &Seen<'_>, asker: Side, token: &Json<'_>) -> Option<u64> {
    let token = tree::key(token)?;
    let exchange = seen.route.request().filter(|_| seen.route.is_alone() && asker == Side::Client);
    Some(tree::hash((asker, exchange, token)))
}
