//! What is really sent in place of one frame, when and how.

use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;

use super::{
    edit,
    rule::{Action, Rule},
};
use crate::protocol::{Entry, Event, Id, Side};

pub const GARBAGE: &str = "This line is not JSON. It was injected by --fault.";

#[derive(Default)]
pub struct Plan {
    /// The text of the rules that act.
    pub rules: String,
    /// What the server said.
    pub original: String,
    pub delay: Duration,
    pub status: Option<StatusCode>,
    pub frames: Vec<Bytes>,
    /// No form of the original is among the frames.
    pub drops: bool,
    pub splits: bool,
    pub disconnects: bool,
}

impl Plan {
    pub(super) fn new(original: &str, edited: String, rules: &[Rule]) -> Self {
        let texts: Vec<_> = rules.iter().map(|rule| rule.text.as_str()).collect();
        let mut plan =
            Self { rules: texts.join("; "), original: original.into(), ..Self::default() };
        let (mut frame, mut copies, mut truncates) = (Bytes::from(edited), 1, false);
        for rule in rules {
            match rule.action {
                Action::Delay(delay) => plan.delay += delay,
                Action::Status(status) => plan.status = Some(status),
                Action::Drop => plan.drops = true,
                Action::Split => plan.splits = true,
                Action::Disconnect => plan.disconnects = true,
                Action::Duplicate => copies += 1,
                Action::Garbage => plan.frames.push(GARBAGE.into()),
                Action::Truncate => truncates = true,
                Action::Error(_) | Action::WrongId | Action::Set(..) | Action::Remove(_) => {}
            }
        }
        if truncates {
            frame.truncate(frame.len() / 2);
        }
        plan.drops |= plan.disconnects && !truncates;
        if !plan.drops && !frame.is_empty() {
            plan.frames.extend(std::iter::repeat_n(frame, copies));
        }
        plan
    }

    /// A response with another status. It has no body, unless a rule makes an error for it.
    pub(super) fn of_status(id: Option<&Id>, rules: &[Rule]) -> Self {
        let has_error = rules.iter().any(|rule| matches!(rule.action, Action::Error(_)));
        let id = id.filter(|_| has_error);
        let body = id.map(|id| edit::apply(&edit::error(id.as_json(), 0), &mut rules.to_vec()));
        Self::new("", body.unwrap_or_default(), rules)
    }

    /// An entry that is marked as this plan's doing.
    pub fn entry(&self, event: Event) -> Entry {
        Entry { injected: Some(self.rules.clone()), ..Entry::new(Side::Server, event) }
    }

    /// The trace that the original leaves if it is not sent.
    pub fn trace(&self) -> Entry {
        self.entry(Event::Dropped(self.original.clone()))
    }
}
