//! What a server asks of a client, as a request or in `inputRequests`, held against the answer.

use super::{
    Json, Path, Report,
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
    pub fn new(
        params: &Json<'_>,
        at: &Path<'_>,
        schemas: &mut Schemas,
        report: &mut Report,
    ) -> Self {
        let form = params.get("requestedSchema");
        features::check_sampling(params, at, report);
        forms::check_form(form, &at.key("requestedSchema"), report);
        Self { form: schemas.keep(form), must_use_tool: features::tool_duty(params) }
    }

    /// Checks an answer whose shape is right.
    pub fn check(
        self,
        answer: &Json<'_>,
        at: &Path<'_>,
        schemas: &mut Schemas,
        report: &mut Report,
    ) {
        features::check_roots(answer, at, report);
        if let Some(must_use_tool) = self.must_use_tool {
            features::check_sampled(answer, must_use_tool, at, report);
        }
        if answer.get("action").as_str() == Some("accept")
            && let Some((form, content)) = self.form.zip(tree::or_empty(answer.get("content")))
        {
            let (at, verdict) = (at.key("content"), schemas.validate(form, content));
            report.add_verdict(forms::INVALID_ANSWER, &at, "the answer to a form", verdict);
        }
    }
}

/// The questions of one `inputRequests`.
#[derive(Default)]
pub struct Questions(Vec<Keyed>);

struct Keyed {
    /// The hash of its key.
    key: u64,
    /// The hash of its method and its message to the user.
    text: u64,
    answer: Shape,
    question: Question,
}

impl Questions {
    /// Checks the `inputRequests` of the result or the task at `at`.
    pub fn new(
        body: &Json<'_>,
        at: &Path<'_>,
        client: Capabilities,
        schemas: &mut Schemas,
        report: &mut Report,
    ) -> Self {
        let (at, mut kept) = (at.key("inputRequests"), Vec::new());
        for (key, request) in tree::members(body.get("inputRequests")) {
            let method =
                request.get("method").as_str().and_then(|it| Method::find(it, report.revision));
            let Some(
                method @ Method {
                    capability: ["sampling" | "elicitation" | "roots"],
                    result: Some(fields),
                    ..
                },
            ) = method
            else {
                continue;
            };
            let (at, params) = (at.key(key), request.get("params"));
            capabilities::check_asking(method, params, client, &at, report);
            let question = Question::new(params, &at.key("params"), schemas, report);
            if kept.len() < MAX_QUESTIONS {
                let (key, text) =
                    (tree::hash(key), tree::hash((method.name, tree::text(params.get("message")))));
                kept.push(Keyed { key, text, answer: Shape::Object(fields), question });
            }
        }
        Self(kept)
    }

    /// Whether a key stands for one question here and for another in `other`.
    pub fn contradict(&self, other: &Self) -> bool {
        self.0.iter().any(|own| other.0.iter().any(|it| it.key == own.key && it.text != own.text))
    }

    /// Checks the `inputResponses` of a request. Returns whether every question has one.
    pub fn check(&self, params: &Json<'_>, schemas: &mut Schemas, report: &mut Report) -> bool {
        let (at, mut answered) = (Path::PARAMS.key("inputResponses"), 0);
        for (key, answer) in tree::members(params.get("inputResponses")) {
            let Some(asked) = self.0.iter().find(|it| it.key == tree::hash(key)) else { continue };
            answered += 1;
            if answer.is_object() && shape::fits(&asked.answer, answer, &at.key(key), report) {
                asked.question.check(answer, &at.key(key), schemas, report);
            }
        }
        answered == self.0.len() || tree::has_mask(params.get("inputResponses"))
    }
}
