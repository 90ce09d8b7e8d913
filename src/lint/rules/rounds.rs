//! Results that ask for input, and the requests that bring it.

use super::{Call, Report, Seen, questions::Questions, rules, tree};
use crate::{conversation::Recent, lint::validation::Schemas};

const CALL: &str = r#"client: {"id":1,"method":"tools/call","params":{"name":"a"}}"#;
const WAIT: &str =
    r#"server: {"id":1,"result":{"resultType":"input_required","requestState":"s1"}}"#;
const RETRY: &str =
    r#"client: {"id":2,"method":"tools/call","params":{"name":"a","requestState":"s1"}}"#;

rules! {
    /// A retry must bring back the exact `requestState` that the server gave, and none if it gave
    /// none. Over HTTP, where a round may span connections, only a missing one is reported, as a
    /// warning.
    CHANGED_REQUEST_STATE = Error("changed-request-state", ROUNDS) {
        remedy: "copy `requestState` from the result into the retry, untouched",
        given: Stateless [CALL, WAIT],
        bad: [r#"client: {"id":2,"method":"tools/call","params":{"name":"a","requestState":"s2"}}"#],
        good: [RETRY],
    }
    /// A retry must answer every question in `inputRequests`, if only by declining. Over HTTP, where
    /// a round may span connections, this is a warning.
    RETRY_WITHOUT_ANSWERS = Error("retry-without-answers", ROUNDS) {
        remedy: "put an answer in `inputResponses` under each key of `inputRequests`",
        given: Stateless [CALL, r#"server: {"id":1,"result":{"resultType":"input_required","requestState":"s1","inputRequests":{"r":{"method":"roots/list"}}}}"#],
        bad: [RETRY],
        good: [r#"client: {"id":2,"method":"tools/call","params":{"name":"a","requestState":"s1","inputResponses":{"r":{"roots":[]}}}}"#],
    }
    /// A retry is a new request, and must have another id.
    RETRY_WITH_SAME_ID = Error("retry-with-same-id", ROUNDS) {
        remedy: "give the retry a new id",
        given: Stateless [CALL, WAIT],
        bad: [r#"client: {"id":1,"method":"tools/call","params":{"name":"a","requestState":"s1"}}"#],
        good: [RETRY],
    }
}

#[derive(Default)]
pub struct Rounds {
    /// By the request's subject and the state that was given.
    rounds: Recent<Round>,
    /// The requests for which input was asked.
    requests: Recent<()>,
}

struct Round {
    id: u64,
    arguments: u64,
    questions: Questions,
}

impl Rounds {
    pub fn result(&mut self, seen: &Seen<'_>, call: &Call, questions: Questions) {
        let Some(key) = key(seen, call) else { return self.rounds.insert_unknown() };
        self.rounds.insert(key, Round { id: call.id, arguments: call.arguments, questions });
        self.requests.insert(tree::hash((seen.method, call.subject, call.arguments)), ());
    }

    pub fn request(
        &self,
        seen: &Seen<'_>,
        call: &mut Call,
        schemas: &mut Schemas,
        report: &mut Report,
    ) {
        call.arguments = tree::hash(seen.body.get("arguments"));
        let (answers, state) = (seen.body.get("inputResponses"), seen.body.get("requestState"));
        let is_retry = !answers.is_null() || !state.is_null();
        let Some(key) = is_retry.then(|| key(seen, call)).flatten() else { return };
        let is_whole = seen.state.is_whole();
        let Some(round) = self.rounds.get(key) else {
            // Any other request may continue a round that began before this conversation.
            let request = tree::hash((seen.method, call.subject, call.arguments));
            let message = match state {
                _ if !self.rounds.never_had(key) || self.requests.get(request).is_none() => return,
                _ if state.is_null() => "the retry lacks the `requestState` that the server gave",
                // It may have come over another connection.
                _ if !is_whole => return,
                _ => "the server did not give this `requestState` for this request",
            };
            let rule = CHANGED_REQUEST_STATE.graded(is_whole);
            return report.add(&rule, "/params/requestState", message);
        };
        if is_whole && round.id == call.id {
            let message = "the retry has the id of the request that it repeats";
            report.add(RETRY_WITH_SAME_ID, "/id", message);
        }
        // Calls with other arguments may be given the same state, and other questions.
        let is_same = round.arguments == call.arguments;
        if !round.questions.check(seen, schemas, report) && is_same {
            let message = "the retry leaves a question of `inputRequests` unanswered";
            report.add_graded(is_whole, RETRY_WITHOUT_ANSWERS, "/params", message);
        }
    }
}

/// `None` where the state is masked or malformed.
fn key(seen: &Seen<'_>, call: &Call) -> Option<u64> {
    let state = match seen.body.get("requestState") {
        state if state.is_null() => None,
        state => Some(tree::text(state)?),
    };
    Some(tree::hash((seen.method, call.subject, state)))
}
