//! What a server asks of a client, as a request or in `inputRequests`, held against the answer.

use super::{
    Report, Seen,
    capabilities::{self, Capabilities},
    features, forms, shape, tree,
};
use crate::{
    lint::validation::{SchemaKey, Schemas},
    protocol::shapes::{Method, Shape},
};

/// How many of the questions in one `inputRequests` are remembered.
const MAX_QUESTIONS: usize = 16;

/// What an answer is held to, besides its shape.
#[derive(Clone, Copy, Default)]
pub struct Question {
    form: Option<SchemaKey>,
    must_use_tool: Option<bool>,
}

impl Question {
    /// Checks the params of sampling, elicitation or `roots/list`.
    pub fn new(params: &Seen<'_>, schemas: &mut Schemas, report: &mut Report) -> Self {
        let form = params.member("requestedSchema");
        features::check_sampling(&params.member("messages"), report);
        forms::check_fields(&form.member("properties"), report);
        Self { form: schemas.keep(form.body), must_use_tool: features::tool_duty(params.body) }
    }

    /// Checks an answer whose shape is right.
    pub fn check(self, answer: &Seen<'_>, schemas: &mut Schemas, report: &mut Report) {
        features::check_roots(&answer.member("roots"), report);
        if let Some(must_use_tool) = self.must_use_tool {
            features::check_sampled(answer, must_use_tool, report);
        }
        if answer.body.get("action").as_str() == Some("accept")
            && let Some((form, content)) = self.form.zip(tree::or_empty(answer.body.get("content")))
        {
            let (at, verdict) = (answer.at.key("content"), schemas.validate(form, content));
            report.add_verdict(forms::INVALID_ANSWER, &at, "the answer to a form", verdict);
        }
    }
}

/// The questions of one `inputRequests`.
#[derive(Default)]
pub struct Questions(Vec<Asked>);

struct Asked {
    /// The hash of its key.
    key: u64,
    /// The hash of its method and its message to the user.
    text: u64,
    answer: Shape,
    question: Question,
}

impl Questions {
    /// Checks the `inputRequests` of a result or a task.
    pub fn new(
        seen: &Seen<'_>,
        client: Capabilities,
        schemas: &mut Schemas,
        report: &mut Report,
    ) -> Self {
        let (requests, mut kept) = (seen.member("inputRequests"), Vec::new());
        let is_question =
            |method: &&Method| matches!(method.capability, ["sampling" | "elicitation" | "roots"]);
        for (key, request) in requests.members() {
            let name = request.body.get("method").as_str().unwrap_or_default();
            let method = Method::find(name, seen.revision).filter(is_question);
            let Some(method @ Method { result: Some(fields), .. }) = method else { continue };
            let params = request.member("params");
            capabilities::check_asking(method, params.body, client, &request.at, report);
            let question = Question::new(&params, schemas, report);
            if kept.len() < MAX_QUESTIONS {
                let text = tree::hash((name, tree::text(params.body.get("message"))));
                let (key, answer) = (tree::hash(key), Shape::Object(fields));
                kept.push(Asked { key, text, answer, question });
            }
        }
        Self(kept)
    }

    /// Whether a key stands for one question here and for another in `other`.
    pub fn contradict(&self, other: &Self) -> bool {
        self.0.iter().any(|own| other.0.iter().any(|it| it.key == own.key && it.text != own.text))
    }

    /// Checks the `inputResponses` of a request. Returns whether every question has one.
    pub fn check(&self, seen: &Seen<'_>, schemas: &mut Schemas, report: &mut Report) -> bool {
        let (answers, mut answered) = (seen.member("inputResponses"), 0);
        for (key, answer @ Seen { body, at, .. }) in answers.members() {
            let Some(asked) = self.0.iter().find(|it| it.key == tree::hash(key)) else { continue };
            answered += 1;
            if body.is_object() && shape::fits(&asked.answer, body, &at, report) {
                asked.question.check(&answer, schemas, report);
            }
        }
        answered == self.0.len() || tree::has_mask(answers.body)
    }
}
