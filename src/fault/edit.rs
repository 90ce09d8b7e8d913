//! The actions that change a message. Each leaves every other byte of it as it was.

use super::rule::{Action, Rule};
use crate::protocol::{
    edit::{add, remove, replace},
    frame,
    json::find,
};

/// The message as the rules leave it, in their order. A rule that finds nothing to change is
/// logged and taken out.
pub fn apply(message: &str, rules: &mut Vec<Rule>) -> String {
    let mut message = message.to_owned();
    rules.retain(|Rule { text, action, .. }| {
        let edited = match action {
            Action::Error(code) => find(&message, "/id").map(|id| error(id.get(), *code)),
            Action::WrongId => wrong_id(&message),
            Action::Set(pointer, value) => replace(&message, pointer, value).or_else(|| {
                let added = add(&message, pointer, value)?;
                tracing::warn!("--fault {text}: the message had no such field, so it was added");
                Some(added)
            }),
            Action::Remove(pointer) => remove(&message, pointer),
            _ => return true,
        };
        let Some(edited) = edited else {
            tracing::warn!("--fault {text}: the message has no such field, so nothing was changed");
            return false;
        };
        message = edited;
        true
    });
    message
}

pub fn error(id: &str, code: i64) -> String {
    String::from_utf8_lossy(&frame::error(Some(id), code, "Injected by --fault")).into()
}

/// An id of the same type that no other request is likely to have.
fn wrong_id(message: &str) -> Option<String> {
    let wrong = match find(message, "/id")?.get() {
        "987654321" => "987654322".into(),
        id if id.starts_with('"') => id.replacen('"', "\"wrong-", 1),
        _ => "987654321".into(),
    };
    replace(message, "/id", &wrong)
}
