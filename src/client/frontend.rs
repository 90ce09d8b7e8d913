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

    /// The result or the JSON-RPC error for a question, in either era. It may take any time, since
    /// no request times out meanwhile, and is dropped if the question is withdrawn.
    async fn answer(&self, method: &str, _params: &Value) -> Result<Value, Value> {
        decline(method)
    }

    /// A notification of the server's. A task that is being followed also gives its state here at
    /// each poll, as [`TASK_STATUS`].
    fn notify(&self, _method: &str, _params: &Value) {}

    /// Every entry in both directions, unmasked, before anything is done about it.
    fn watch(&self, _entry: &Entry) {}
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

/// The answer of a user who gives nothing.
pub fn decline(method: &str) -> Result<Value, Value> {
    match method {
        "elicitation/create" => Ok(json!({"action": "decline"})),
        "roots/list" => Ok(json!({"roots": []})),
        "sampling/createMessage" => Err(json!({"code": REJECTED, "message": "The user declined"})),
        _ => Err(not_found()),
    }
}

/// Asks the frontend, unless it has not declared the capability that the question needs.
pub(super) async fn ask(
    frontend: &dyn Frontend,
    method: &str,
    params: &Value,
) -> Result<Value, Value> {
    let capability = method.split('/').next().unwrap_or_default();
    frontend.capabilities().get(capability).ok_or_else(not_found)?;
    frontend.answer(method, params).await
}

fn not_found() -> Value {
    json!({"code": code::METHOD_NOT_FOUND, "message": "Method not found"})
}
