//! Holds the answer to an elicitation against the form that asked for it.

use super::{Json, Path, Report, rules, tree};
use crate::{
    conversation::Recent,
    lint::schema::{self, Schema},
};

rules! {
    /// A client should validate what the user enters against `requestedSchema`. Servers fail the
    /// call over a number that was sent as a string, or a required field that was left empty.
    INVALID_ANSWER = Warning("invalid-answer", ELICITATION) {
        remedy: "accept only with `content` that fits the form's `requestedSchema`",
        given: Session [r#"server: {"id":1,"method":"elicitation/create","params":{"message":"Age?","requestedSchema":{"type":"object","properties":{"age":{"type":"integer"}}}}}"#],
        bad: [r#"client: {"id":1,"result":{"action":"accept","content":{"age":"7"}}}"#],
        good: [r#"client: {"id":1,"result":{"action":"accept","content":{"age":7}}}"#],
    }
}

/// The schemas of the latest forms, by their hash.
#[derive(Default)]
pub struct Forms(Recent<Schema, 64>);

impl Forms {
    /// Keeps the form of an elicitation, if it has one, and gives the key to it.
    pub fn keep(&mut self, params: &Json<'_>) -> Option<u64> {
        let form = params.get("requestedSchema");
        if !form.is_object() || tree::size(form) > schema::MAX_KEPT || tree::has_mask(form) {
            return None;
        }
        let key = tree::hash(form);
        if self.0.get(key).is_none() {
            self.0.insert(key, Schema::new(form));
        }
        Some(key)
    }

    /// Checks an answer whose shape is right.
    pub fn check(
        &mut self,
        form: Option<u64>,
        answer: &Json<'_>,
        at: &Path<'_>,
        report: &mut Report,
    ) {
        let is_accepted = answer.get("action").as_str() == Some("accept");
        let Some(schema) = form.filter(|_| is_accepted).and_then(|key| self.0.get_mut(key)) else {
            return;
        };
        if let Some((pointer, fault)) = schema.mismatch_of_members(answer.get("content")) {
            let message = format_args!("in the answer to a form, {fault}");
            report.add(INVALID_ANSWER, format_args!("{at}/content{pointer}"), message);
        }
    }
}
