//! Results that ask for input, and the requests that bring it.

use super::{
    Call, Json, Path, Report, Seen, capabilities, features, forms::Forms, rules, shape, tree,
};
use crate::{
    conversation::Recent,
    protocol::shapes::{Field, Method, Shape},
};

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
    /// A retry is a new request, and must have another id.
    RETRY_WITH_SAME_ID = Error("retry-with-same-id", ROUNDS) {
        remedy: "give the retry a new id",
        given: Stateless [CALL, WAIT],
        bad: [r#"client: {"id":1,"method":"tools/call","params":{"name":"a","requestState":"s1"}}"#],
        good: [RETRY],
    }
}

/// How many of a round's questions are remembered.
const MAX_QUESTIONS: usize = 16;

#[derive(Default)]
pub struct Rounds {
    /// By the request's subject and the state that was given.
    rounds: Recent<Round>,
    /// The subjects for which input was asked.
    subjects: Recent<()>,
}

struct Round {
    call: u64,
    questions: Vec<Question>,
}

struct Question {
    /// The hash of its key in `inputRequests`.
    name: u64,
    /// The fields of its answer.
    answer: &'static [Field],
    form: Option<u64>,
}

impl Rounds {
    pub fn result(&mut self, seen: &Seen<'_>, call: &Call, forms: &mut Forms, report: &mut Report) {
        let mut questions = check_questions(seen, call, forms, report);
        questions.truncate(MAX_QUESTIONS);
        questions.shrink_to_fit();
        if let Some(key) = key(seen, call) {
            self.rounds.insert(key, Round { call: call.id, questions });
            self.subjects.insert(tree::hash((seen.method, call.subject)), ());
        } else {
            self.rounds.insert_unknown();
        }
    }

    pub fn request(&self, seen: &Seen<'_>, call: &Call, forms: &mut Forms, report: &mut Report) {
        let (answers, state) = (seen.body.get("inputResponses"), seen.body.get("requestState"));
        if answers.is_null() && state.is_null() || seen.revision.has_handshake() {
            return;
        }
        let Some(key) = key(seen, call) else { return };
        let Some(round) = self.rounds.get(key) else {
            if self.rounds.never_had(key)
                && self.subjects.get(tree::hash((seen.method, call.subject))).is_some()
            {
                let message = match state {
                    Json::Null => "the retry lacks the `requestState` that the server gave",
                    // It may have come over another connection.
                    _ if !seen.state.is_whole() => return,
                    _ => "the server did not give this `requestState` for this request",
                };
                let is_must = seen.state.is_whole();
                report.add_graded(is_must, CHANGED_REQUEST_STATE, "/params/requestState", message);
            }
            return;
        };
        if seen.state.is_whole() && round.call == call.id {
            let message = "the retry has the id of the request that it repeats";
            report.add(RETRY_WITH_SAME_ID, "/id", message);
        }
        let at = Path::PARAMS.key("inputResponses");
        for (name, answer) in tree::members(answers).filter(|(_, answer)| answer.is_object()) {
            let (at, name) = (at.key(name), tree::hash(name));
            if let Some(question) = round.questions.iter().find(|it| it.name == name) {
                let errors = report.errors;
                shape::check(&Shape::Object(question.answer), answer, &at, report);
                features::check_roots(answer, &at, report);
                if report.errors == errors {
                    forms.check(question.form, answer, &at, report);
                }
            }
        }
    }
}

/// Checks a result's `inputRequests`.
fn check_questions(
    seen: &Seen<'_>,
    call: &Call,
    forms: &mut Forms,
    report: &mut Report,
) -> Vec<Question> {
    let at = Path::RESULT.key("inputRequests");
    let check = |(name, question): (&str, &Json<'_>)| {
        let method = Method::find(question.get("method").as_str()?, seen.revision)?;
        let (at, params) = (at.key(name), question.get("params"));
        if matches!(method.capability, ["sampling" | "elicitation" | "roots"]) {
            capabilities::check_asking(method, params, call.client, &at, report);
            features::check_sampling(params, &at.key("params"), report);
        }
        Some(Question { name: tree::hash(name), answer: method.result?, form: forms.keep(params) })
    };
    tree::members(seen.body.get("inputRequests")).filter_map(check).collect()
}

/// `None` where the state is masked or malformed.
fn key(seen: &Seen<'_>, call: &Call) -> Option<u64> {
    let state = match seen.body.get("requestState") {
        Json::Null => None,
        state => Some(tree::text(state)?),
    };
    Some(tree::hash((seen.method, call.subject, state)))
}
