//! A server's question as the page asks it, and the answer that is made of what was typed.

use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::form;
use crate::client::{
    frontend::{QuestionKind as Kind, sampled},
    schema::{array, as_typed},
};

pub struct Question {
    pub kind: Kind,
    pub params: Value,
    /// Dropping it declines.
    pub answer: oneshot::Sender<Value>,
}

impl Question {
    pub fn schema(&self) -> Option<&Value> {
        self.params.get("requestedSchema").filter(|_| self.kind == Kind::Form)
    }

    pub fn describe(&self) -> Value {
        let params = &self.params;
        let result = |skeleton: Value| json!({ "skeleton": format!("{skeleton:#}"), "fields": [] });
        let message = params["message"].as_str().unwrap_or_default().to_owned();
        let (title, text, form) = match self.kind {
            Kind::Form => {
                ("The server asks you", message, form::describe(&params["requestedSchema"]))
            }
            Kind::Visit => ("The server asks you to visit a page", message, Value::Null),
            Kind::Sample => ("The server asks a model", transcript(params), result(sampled(""))),
            Kind::Roots => {
                let example = r#"Each is like {"uri": "file:///srv/project"}."#;
                ("The server asks for roots", example.into(), result(json!({ "roots": [] })))
            }
        };
        let url = params["url"].as_str().filter(|_| self.kind == Kind::Visit);
        let actions = ["accept", "decline", "cancel"];
        let actions = &actions[..if matches!(self.kind, Kind::Form | Kind::Visit) { 3 } else { 2 }];
        json!({ "title": title, "text": text, "url": url, "form": form, "actions": actions })
    }

    pub fn reply(self, action: &str, typed: Value) {
        let result = match (action, self.kind) {
            ("accept", Kind::Form) => json!({ "action": action, "content": typed }),
            ("accept", Kind::Sample | Kind::Roots) => typed,
            (_, Kind::Form | Kind::Visit) => json!({ "action": action }),
            _ => return,
        };
        let _ = self.answer.send(result);
    }
}

/// What the model is asked, with a line for each message.
fn transcript(params: &Value) -> String {
    let system = params["systemPrompt"].as_str().map(|text| format!("system: {text}"));
    let messages = array(&params["messages"]).iter().map(|message| {
        let (role, content) = (message["role"].as_str().unwrap_or_default(), &message["content"]);
        format!("{role}: {}", as_typed(content.get("text").unwrap_or(content)))
    });
    Vec::from_iter(system.into_iter().chain(messages)).join("\n")
}
