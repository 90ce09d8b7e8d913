//! Examines a server without calling any of its tools: its revisions, its lists, and bad requests.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use serde::Serialize;
use serde_json::{Map, Value, value::RawValue};
use tokio::{sync::mpsc, time::Instant};

use super::{Dialogue, Failure, Frontend, List, Reply, Target};
use crate::{
    protocol::{Entry, Revision, code, meta},
    traffic::redact::{Redactor, loggable},
};

/// How long a running server gets for a request that it may well ignore.
const SHORT_TIMEOUT: Duration = Duration::from_secs(2);
const UNKNOWN_METHOD: &str = "mcp-loupe/no-such-method";

/// The method of each list, the capability that declares it, and the member that holds its items.
const LISTS: [(&str, &str, &str); 4] = [
    ("tools/list", "tools", "tools"),
    ("prompts/list", "prompts", "prompts"),
    ("resources/list", "resources", "resources"),
    ("resources/templates/list", "resources", "resourceTemplates"),
];

/// The name of each invalid frame, its text, and the error that JSON-RPC has for it.
const INVALID_FRAMES: [(&str, &str, i64); 2] = [
    ("invalid request", r#"{"jsonrpc":"2.0","id":"invalid","method":7}"#, code::INVALID_REQUEST),
    ("not JSON", "this is not JSON", code::PARSE_ERROR),
];

/// What was found out about a server. All text is masked and escaped.
#[derive(Default, Serialize)]
pub struct Examination {
    pub name: String,
    pub revisions: BTreeSet<Revision>,
    /// What came of each list and each bad request, in the latest revision that the server speaks.
    pub answers: Map<String, Value>,
    /// Why a list could not be read, in the first revision where that was so.
    pub failures: BTreeMap<&'static str, String>,
}

struct Watcher(mpsc::UnboundedSender<Entry>);

impl Frontend for Watcher {
    fn watch(&self, entry: &Entry) {
        let _ = self.0.send(entry.clone());
    }
}

impl Examination {
    /// Holds one conversation after another, and shows `watch` each entry with its secrets masked.
    /// It fails if the server speaks no revision at all.
    pub async fn of(
        target: Target,
        timeout: Duration,
        mut watch: impl FnMut(&Entry),
    ) -> Result<Self, Failure> {
        let (sender, mut entries) = mpsc::unbounded_channel();
        let examining =
            Self::examine(Dialogue::new(target, None, timeout, Arc::new(Watcher(sender))));
        let watching = async {
            let mut redactor = Redactor::default();
            while let Some(entry) = entries.recv().await {
                watch(redactor.mask(&entry).as_ref().unwrap_or(&entry));
            }
        };
        tokio::join!(examining, watching).0
    }

    async fn examine(dialogue: Dialogue) -> Result<Self, Failure> {
        let dialogue = &dialogue;
        let (mut this, started) = (Self::default(), Instant::now());
        let first = this.try_revision(dialogue, Revision::LATEST_HANDSHAKE).await;
        if let Ok(()) | Err(Failure::Handshake(_)) = first {
            for older in Revision::ALL.into_iter().filter(|it| *it < Revision::LATEST_HANDSHAKE) {
                let _ = this.try_revision(dialogue, older).await;
            }
        }
        // A server of the handshake era may ignore `server/discover`.
        let limit = started.elapsed() / 2 + SHORT_TIMEOUT;
        if let Ok(Some(reply)) = dialogue.within(limit).discover().await {
            this.read_lists(dialogue, &reply).await;
        }
        dialogue.end().await;

        let Some(&latest) = this.revisions.last() else {
            return first
                .and(Err(Failure::Handshake("the server speaks no known revision".into())));
        };
        this.send_bad_requests(dialogue, latest).await;
        dialogue.end().await;
        Ok(this)
    }

    /// Holds a conversation in the revision that the server offers when asked for this one.
    async fn try_revision(&mut self, dialogue: &Dialogue, asked: Revision) -> Result<(), Failure> {
        let opening = dialogue.initialize(asked, "{}").await;
        if let Ok(reply) = &opening
            && reply.text(&["protocolVersion"]).as_deref() == Some(dialogue.revision().as_str())
        {
            self.read_lists(dialogue, reply).await;
        }
        dialogue.end().await;
        let refusal = opening.map(|reply| reply.is_error.then(|| reply.describe()))?;
        refusal.map_or(Ok(()), |it| Err(Failure::Handshake(format!("`initialize` got {it}"))))
    }

    /// Reads every list, declared or not, since a server often serves what it forgot to declare.
    async fn read_lists(&mut self, dialogue: &Dialogue, opening: &Reply) {
        let revision = dialogue.revision();
        if !self.revisions.insert(revision) {
            return;
        }
        let mut answers = Map::new();
        for (method, capability, member) in LISTS {
            let is_declared = opening.get::<&RawValue>(&["capabilities", capability]).is_some();
            let limit = if is_declared { Duration::MAX } else { SHORT_TIMEOUT };
            let list = dialogue.within(limit).list(method, member).await;
            let answer = describe_list(&list, is_declared).unwrap_or_else(|cause| {
                self.failures.entry(method).or_insert(format!("failed in {revision}: {cause}"));
                first_line(&cause)
            });
            answers.insert(method.into(), answer.into());
            if matches!(list, Err(Failure::Disconnected(_))) {
                break;
            }
        }
        if self.revisions.last() == Some(&revision) {
            let info = opening.get(&["serverInfo"]).or(opening.get(&["_meta", meta::SERVER_INFO]));
            let info: Value = info.unwrap_or_default();
            let name = ["name", "version"].map(|key| info[key].as_str().unwrap_or_default());
            (self.name, self.answers) = (loggable(name.join(" ").trim()), answers);
        }
    }

    /// Sends what a server should refuse, for as long as it goes on answering.
    async fn send_bad_requests(&mut self, dialogue: &Dialogue, revision: Revision) {
        let (opening, liveness_check) = if revision.has_handshake() {
            (dialogue.initialize(revision, "{}").await, "ping")
        } else {
            (dialogue.request("server/discover", "{}").await, UNKNOWN_METHOD)
        };
        if opening.is_err() {
            return;
        }
        let mut note = |name: &str, outcome, expected| {
            self.answers.insert(name.into(), describe_refusal(outcome, expected).into());
        };
        note(
            "unknown method",
            dialogue.request(UNKNOWN_METHOD, "{}").await,
            code::METHOD_NOT_FOUND,
        );
        if !revision.has_handshake() {
            let bare = dialogue.request_without_meta("server/discover", "{}").await;
            note("missing _meta", bare, code::INVALID_PARAMS);
        }
        for (name, frame, expected) in INVALID_FRAMES {
            let outcome = dialogue.within(SHORT_TIMEOUT / 2).send_invalid(frame).await;
            let outcome = match outcome {
                Err(Failure::Timeout(_)) => Err(Failure::Timeout("ignored".into())),
                outcome => outcome,
            };
            match dialogue.request(liveness_check, "{}").await {
                Ok(_) | Err(Failure::Http(..)) => note(name, outcome, expected),
                fatal => return note(name, fatal, expected),
            }
        }
    }
}

/// Says what a list holds, or why it fails the check.
fn describe_list(list: &Result<List, Failure>, is_declared: bool) -> Result<String, String> {
    let List { pages, items, last } = match list {
        Err(Failure::Timeout(_) | Failure::Http(..)) if !is_declared => {
            return Ok("not offered".into());
        }
        Ok(list) if list.items.is_empty() && !is_declared => return Ok("not offered".into()),
        list => list.as_ref().map_err(Failure::to_string)?,
    };
    if last.is_error {
        // The linter reports a list that is declared but not implemented.
        let is_linted = last.error_code() == Some(code::METHOD_NOT_FOUND);
        return if is_linted { Ok(last.describe()) } else { Err(last.describe()) };
    }
    let mut text = format!("{} listed", items.len());
    if *pages > 1 {
        text += &format!(" on {pages} pages");
    }
    if last.text(&["nextCursor"]).is_some() {
        text += ", without reaching the last page";
    }
    if !is_declared {
        text += ", but the capability is not declared";
    }
    Ok(text)
}

fn describe_refusal(outcome: Result<Reply, Failure>, expected: i64) -> String {
    match outcome {
        Ok(reply) if reply.error_code() == Some(expected) => format!("error {expected}"),
        Ok(reply) if reply.is_error => format!("{}; expected {expected}", reply.describe()),
        Ok(_) => format!("a result; expected error {expected}"),
        Err(Failure::Http(status, _)) => format!("HTTP {status}"),
        Err(failure) => first_line(&failure.to_string()),
    }
}

fn first_line(text: &str) -> String {
    text.lines().take(1).collect()
}
