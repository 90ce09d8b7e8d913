//! What a dialogue needs of whoever uses it: a terminal, a page, a test or an examination.

use async_trait::async_trait;
use serde_json::{Value, json};

use crate::protocol::{Entry, code, shapes::TASKS_EXTENSION};

/// The error with which the specification has a user refuse to sample.
const REJECTED: i64 = -1;

/// Is told what happens in a dialogue, and answers the server's questions. By default it declares
/// what a capable host does, and declines every question.
#[async_trait]
pub trait Frontend: Send + Sync {
    /// The client's capabilities, as the latest revision spells them.
    fn capabilities(&self) -> Value {
        all_capabilities()
    }

    /// The result for a question, in either era, or `None` to decline it. It may take any time, since
    /// no request times out meanwhile, and is dropped if the question is withdrawn.
    async fn answer(&self, _kind: QuestionKind, _params: &Value) -> Option<Value> {
        None
    }

    /// A notification of the server's. A task that is being followed also gives its state here at
    /// each poll, as [`TASK_STATUS`].
    fn notify(&self, _method: &str, _params: &Value) {}

    /// Every entry in both directions, unmasked, before anything is done about it.
    fn watch(&self, _entry: &Entry) {}
}

/// What a server asks of its client.
#[derive(Clone, Copy, PartialEq)]
pub enum QuestionKind {
    /// To fill in a form.
    Form,
    /// To visit a URL.
    Visit,
    /// A model's reply.
    Sample,
    Roots,
}

pub const TASK_STATUS: &str = "notifications/tasks/status";

/// What a capable host declares.
pub fn all_capabilities() -> Value {
    json!({
        "elicitation": {"form": {}, "url": {}},
        "roots": {},
        "sampling": {},
        "extensions": {TASKS_EXTENSION: {}},
    })
}

/// A frontend with nobody behind it.
pub struct Unattended;

impl Frontend for Unattended {}

/// The result of a sampling request to which the model has replied with this text.
pub fn sampled(text: &str) -> Value {
    let content = json!({"type": "text", "text": text});
    json!({"role": "assistant", "content": content, "model": "mcp-loupe", "stopReason": "endTurn"})
}

/// The result or the JSON-RPC error for a request of the server's. The frontend is asked only what
/// it has declared the capability for.
pub(super) async fn ask(
    frontend: &dyn Frontend,
    method: &str,
    params: &Value,
) -> Result<Value, Value> {
    let is_declared = |capability| frontend.capabilities().get(capability).is_some();
    let (kind, declined) = match method {
        "elicitation/create" if is_declared("elicitation") => {
            let kind =
                if params["mode"] == "url" { QuestionKind::Visit } else { QuestionKind::Form };
            (kind, Ok(json!({"action": "decline"})))
        }
        "sampling/createMessage" if is_declared("sampling") => {
            (QuestionKind::Sample, Err(json!({"code": REJECTED, "message": "The user declined"})))
        }
        "roots/list" if is_declared("roots") => (QuestionKind::Roots, Ok(json!({"roots": []}))),
        _ => return Err(json!({"code": code::METHOD_NOT_FOUND, "message": "Method not found"})),
    };
    frontend.answer(kind, params).await.map_or(declined, Ok)
}
