//! Decides which rules act on each frame of a conversation.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

use super::{Action, Faults, Plan, Rule, edit};
use crate::{
    protocol::{Envelope, Id, Message, Payload, edit::apply, json},
    traffic::Recording,
};

/// Applies the rules to one conversation. Clones share their state.
#[derive(Clone)]
pub struct Injector {
    faults: Faults,
    pub(super) recording: Recording,
    /// The rules that wait for the reply with this id.
    awaited: Arc<Mutex<HashMap<Id, Vec<Rule>>>>,
    /// The ids of the events that a fault has kept from the client so far.
    pub(super) withheld: Arc<Mutex<HashSet<String>>>,
}

impl Injector {
    pub fn new(faults: Faults, recording: Recording) -> Self {
        Self { faults, recording, awaited: Arc::default(), withheld: Arc::default() }
    }

    /// Notes a client's frame, before the server gets it. Where a rule gives it an HTTP status,
    /// the plan takes the place of whatever the server answers.
    pub fn note(&self, frame: &[u8]) -> Option<Plan> {
        let mut status_plan = None;
        for envelope in Payload::parse(frame).ok()?.envelopes() {
            let (id, rules) = match envelope.message() {
                Ok(Message::Request { id, method, params }) => {
                    let params = params.filter(|_| method == "tools/call");
                    let tool = params.and_then(|params| params.get("name").as_str());
                    (Some(id), self.faults.due(|rule| rule.matches(method, tool)))
                }
                Ok(Message::Notification { method, .. }) => {
                    (None, self.faults.due(|rule| rule.is_status() && rule.matches(method, None)))
                }
                _ => continue,
            };
            if rules.iter().any(Rule::is_status) {
                status_plan = Some(Plan::of_status(self, id, &rules));
            } else if let Some(id) = id {
                // An earlier request with this id may never have been answered.
                let mut awaited = self.awaited.lock();
                awaited.remove(id);
                if !rules.is_empty() {
                    awaited.insert(id.clone(), rules);
                }
            }
        }
        status_plan
    }

    /// What is to be sent for a server's frame; `None` if no rule acts on it.
    pub fn plan(&self, frame: &[u8], event_id: Option<String>) -> Option<Plan> {
        let (text, payload) = (str::from_utf8(frame).ok()?, Payload::parse(frame).ok()?);
        let (mut edits, mut acting) = (Vec::new(), Vec::new());
        for envelope in payload.envelopes() {
            let mut rules = self.rules_for(envelope);
            let edited = edit::apply(envelope.text(), &mut rules);
            edits.push((json::span(text, envelope.json.raw()), edited));
            acting.append(&mut rules);
        }
        (!acting.is_empty())
            .then(|| Plan::new(self, Some(text), apply(text, &edits), event_id, &acting))
    }

    fn rules_for(&self, envelope: &Envelope<'_>) -> Vec<Rule> {
        match envelope.message() {
            Ok(Message::Response { id: Some(id), .. }) => {
                self.awaited.lock().remove(id).unwrap_or_default()
            }
            Ok(Message::Request { method, .. }) => {
                self.faults.due(|rule| !rule.needs_request() && rule.matches(method, None))
            }
            Ok(Message::Notification { method, .. }) => self.faults.due(|rule| {
                !rule.needs_request()
                    && rule.action != Action::WrongId
                    && rule.matches(method, None)
            }),
            _ => Vec::new(),
        }
    }
}

#[cfg(test)]
pub(super) mod tests {
    use bytes::Bytes;

    use super::*;
    use crate::{fault::plan, traffic::Recorder};

    const REPLY: &str = r#"{"jsonrpc":"2.0", "id":1, "result":{"n":1.50}}"#;
    const PROGRESS: &str = r#"{"jsonrpc":"2.0","method":"notifications/progress"}"#;

    pub fn injector(rules: &str) -> Injector {
        let rules: Vec<_> = rules.split(' ').map(String::from).collect();
        let faults = Faults::parse(&rules, true).unwrap().unwrap();
        Injector::new(faults, Recorder::silent().unwrap().conversation())
    }

    fn call(id: u8, tool: &str) -> String {
        format!(
            r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{{"name":"{tool}"}}}}"#
        )
    }

    fn sent(injector: &Injector, frame: &str) -> Option<Vec<Bytes>> {
        injector.plan(frame.as_bytes(), None).map(|plan| plan.frames.clone())
    }

    #[test]
    fn each_action_gives_its_frames() {
        let error =
            r#"{"jsonrpc":"2.0","id":1,"error":{"code":7,"message":"Injected by --fault"}}"#;
        let wrong = REPLY.replace(":1,", ":987654321,");
        for (rules, frames) in [
            ("*:delay=2s", vec![REPLY]),
            ("*:drop", vec![]),
            ("*:disconnect", vec![]),
            ("*:error=7", vec![error]),
            ("*:wrong-id", vec![&wrong]),
            ("*:garbage", vec![plan::GARBAGE, REPLY]),
            ("*:duplicate *:error=7", vec![error, error]),
            ("*:disconnect *:truncate", vec![&REPLY[..23]]),
        ] {
            let injector = injector(rules);
            injector.note(call(1, "a").as_bytes());
            assert_eq!(sent(&injector, REPLY).unwrap(), frames, "{rules}");
        }
    }

    #[test]
    fn matches_are_counted_as_requests_come() {
        let injector = injector("tools/call,tool=a,nth=2:drop");
        for (id, tool) in [(1, "a"), (2, "b"), (3, "a"), (4, "a")] {
            injector.note(call(id, tool).as_bytes());
        }
        let is_hit = |id| sent(&injector, &REPLY.replace(":1,", &format!(":{id},"))).is_some();
        assert_eq!([3, 4, 2, 1].map(is_hit), [true, false, false, false]);
    }

    #[test]
    fn what_a_server_starts_goes_by_its_own_method() {
        assert_eq!(sent(&injector("notifications/progress:drop"), PROGRESS), Some(vec![]));
        assert_eq!(sent(&injector("*:error *:wrong-id tools/call:drop"), PROGRESS), None);
    }

    #[test]
    fn an_edit_in_a_batch_touches_only_its_own_reply() {
        let injector = injector("tools/call,tool=a:remove=/result/n");
        injector.note(format!("[{},{}]", call(2, "b"), call(1, "a")).as_bytes());
        let batch = |last: &str| format!(" [{} , {last}]\r", REPLY.replace(":1,", ":2,"));
        let edited = batch(&REPLY.replace(r#""n":1.50"#, ""));
        assert_eq!(sent(&injector, &batch(REPLY)).unwrap(), [edited]);
    }
}
