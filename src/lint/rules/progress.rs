//! Progress tokens, from the request that gives one to its response.

use super::ids::{Call, Calls};
use crate::{
    conversation::{Recent, RequestKey, Role},
    lint::{catalogue::rules, checks::Seen, report::Report, tree},
    protocol::{Side, meta::PROGRESS_TOKEN},
};

const CALL: &str =
    r#"client: {"id":1,"method":"tools/call","params":{"name":"a","_meta":{"progressToken":"t"}}}"#;
const STEP: &str =
    r#"server: {"method":"notifications/progress","params":{"progressToken":"t","progress":1}}"#;
const DONE: &str = r#"server: {"id":1,"result":{"content":[]}}"#;

rules! {
    /// Progress may be reported only under a token that a request gave, and only until that request
    /// is answered.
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

#[derive(Default)]
pub struct Tokens(Recent<Token>);

struct Token {
    call: RequestKey,
    progress: f64,
    /// Two requests have it, or had it so lately that reports may be for either.
    is_shared: bool,
    /// It serves a task, and so outlives its request.
    is_kept: bool,
}

impl Tokens {
    pub fn request(
        &mut self,
        seen: &Seen<'_>,
        call: &mut Call,
        calls: &Calls,
        report: &mut Report,
    ) {
        let token = seen.body.get("_meta").get(PROGRESS_TOKEN);
        call.token = tree::key(token).map(|token| key(seen, seen.from, token));
        if call.token.is_none() && !token.is_null() {
            self.0.insert_unknown();
        }
        let Some(key) = call.token else { return };
        let holder = self.0.get(key).and_then(|token| calls.get(token.call));
        if seen.state.is_whole()
            && holder.is_some_and(|holder| !holder.is_cancelled && holder.id != call.id)
        {
            report.add(
                REUSED_PROGRESS_TOKEN,
                "/params/_meta/progressToken",
                "another request in flight has this token",
            );
        }
        let is_shared = holder.is_some();
        self.0.insert(
            key,
            Token { call: call.key, progress: f64::NEG_INFINITY, is_shared, is_kept: false },
        );
    }

    pub fn keep(&mut self, call: &Call) {
        if let Some(token) = call.token.and_then(|key| self.0.get_mut(key)) {
            token.is_kept = true;
        }
    }

    pub fn notification(&mut self, seen: &Seen<'_>, calls: &Calls, report: &mut Report) {
        let asker = seen.from.other();
        let Some(key) =
            tree::key(seen.body.get(PROGRESS_TOKEN)).map(|token| key(seen, asker, token))
        else {
            return;
        };
        let is_certain = calls.are_known(seen);
        if is_certain && self.0.never_had(key) {
            report.add(
                STRAY_PROGRESS,
                "/params/progressToken",
                "no request gave this progress token",
            );
        }
        let Some(token) = self
            .0
            .get_mut(key)
            .filter(|token| !token.is_shared && seen.route.is_ordered(seen.from))
        else {
            return;
        };
        let progress = seen.body.get("progress").as_f64().unwrap_or(f64::NAN);
        if is_certain && !token.is_kept && seen.role == Role::Progress(None) {
            report.add(
                STRAY_PROGRESS,
                "/params/progressToken",
                "the request with this token was already answered",
            );
        } else if progress <= token.progress {
            report.add(
                STALLED_PROGRESS,
                "/params/progress",
                "`progress` is no greater than it was before",
            );
        }
        token.progress = progress;
    }
}

/// Without a session, a token means something only within its own exchange.
fn key(seen: &Seen<'_>, asker: Side, token: u64) -> u64 {
    let exchange = seen.route.request().filter(|_| seen.route.is_alone() && asker == Side::Client);
    tree::hash((asker, exchange, token))
}
