//! Examines a server without calling any of its tools: revisions, lists, and bad requests.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    time::Duration,
};

use serde::Serialize;
use serde_json::{Map, Value};
use tokio::time::Instant;

use super::speaks_latest;
use crate::{
    client::{Dialogue, Failure, Listed, Reply, Target, bars},
    protocol::{Entry, Revision, code, meta},
    traffic::redact::loggable,
};

/// How long a running server gets for a request that it may well ignore.
const BRIEF: Duration = Duration::from_secs(2);
const UNKNOWN_METHOD: &str = "mcp-loupe/no-such-method";

/// The method of each list, the capability that declares it, and the member that holds its items.
const LISTS: [(&str, &str, &str); 4] = [
    ("tools/list", "tools", "tools"),
    ("prompts/list", "prompts", "prompts"),
    ("resources/list", "resources", "resources"),
    ("resources/templates/list", "resources", "resourceTemplates"),
];

/// What each frame is, and the error that JSON-RPC has for it.
const MALFORMED: [(&str, &str, i64); 2] = [
    ("invalid request", r#"{"jsonrpc":"2.0","id":"invalid","method":7}"#, code::INVALID_REQUEST),
    ("not JSON", "this is not JSON", code::PARSE_ERROR),
];

/// What a server turned out to be. Its text is fit to print.
#[derive(Default, Serialize)]
pub struct Survey {
    name: String,
    revisions: BTreeSet<Revision>,
    /// What came of each list and each bad request, in the latest revision that the server speaks.
    answers: Map<String, Value>,
    /// Why a list could not be read, in the first revision where that was so.
    failures: BTreeMap<&'static str, String>,
}

impl Survey {
    /// Holds one conversation after another, and shows `watch` every entry of each. The client's
    /// entries include deliberate faults. It fails if the server speaks no revision at all.
    pub async fn of(
        target: &Target,
        patience: Duration,
        mut watch: impl FnMut(&Entry),
    ) -> anyhow::Result<Self> {
        let (mut survey, mut failure, mut start_up) = (Self::default(), None, None);
        for asked in Revision::ALL.into_iter().rev().filter(|asked| asked.has_handshake()) {
            if survey.revisions.contains(&asked) {
                continue;
            }
            let mut dialogue = Dialogue::open(target, None, patience, &mut watch)?;
            let started = Instant::now();
            let opening = dialogue.initialize(asked, "{}").await;
            if let Ok(reply @ Reply { is_error: false, .. }) = &opening {
                start_up = start_up.or(Some(started.elapsed()));
                survey.examine(&mut dialogue, &reply.value()).await;
            }
            dialogue.end().await;
            match opening {
                Ok(reply) if reply.is_error => {
                    failure.get_or_insert(format!("`initialize` got {}", reply.describe()));
                }
                Ok(_) => {}
                Err(Failure::Refused(status, text)) if bars(status) && start_up.is_none() => {
                    anyhow::bail!(text)
                }
                Err(other) => {
                    failure.get_or_insert(other.to_string());
                    break;
                }
            }
        }

        let mut dialogue = Dialogue::open(target, None, patience, &mut watch)?;
        dialogue.patience =
            start_up.map_or(patience, |start_up| patience.min(2 * start_up + BRIEF));
        let discovery = dialogue.request("server/discover", "{}").await;
        dialogue.patience = patience;
        if let Some(reply) = discovery.ok().filter(speaks_latest) {
            survey.examine(&mut dialogue, &reply.value()).await;
        }
        dialogue.end().await;
        drop(dialogue);

        let Some(&latest) = survey.revisions.last() else {
            anyhow::bail!(failure.unwrap_or("the server speaks no known revision".into()));
        };
        let mut dialogue = Dialogue::open(target, None, patience, &mut watch)?;
        survey.provoke(&mut dialogue, latest).await;
        dialogue.end().await;
        Ok(survey)
    }

    pub fn has_failed(&self) -> bool {
        !self.failures.is_empty()
    }

    /// Reads every list, declared or not, since a server often serves what it forgot to declare.
    async fn examine(&mut self, dialogue: &mut Dialogue<impl FnMut(&Entry)>, opening: &Value) {
        let revision = dialogue.revision;
        let is_agreed =
            !revision.has_handshake() || opening["protocolVersion"] == revision.as_str();
        if !is_agreed || !self.revisions.insert(revision) {
            return;
        }
        let mut answers = Map::new();
        for (method, capability, member) in LISTS {
            let patience = dialogue.patience;
            let is_declared = !opening["capabilities"][capability].is_null();
            dialogue.patience = if is_declared { patience } else { patience.min(BRIEF) };
            let listed = dialogue.list(method, member).await;
            dialogue.patience = patience;
            answers.insert(method.into(), describe_list(&listed, is_declared).into());
            if let Some(cause) = cause_of_failure(&listed, is_declared) {
                self.failures.entry(method).or_insert(format!("failed in {revision}: {cause}"));
            }
            if matches!(listed, Err(Failure::Gone(_))) {
                break;
            }
        }
        if self.revisions.last() == Some(&revision) {
            let info = opening.get("serverInfo").unwrap_or(&opening["_meta"][meta::SERVER_INFO]);
            let name = ["name", "version"].map(|key| info[key].as_str().unwrap_or_default());
            (self.name, self.answers) = (loggable(name.join(" ").trim()), answers);
        }
    }

    /// Sends what a server should refuse, for as long as it goes on answering.
    async fn provoke(&mut self, dialogue: &mut Dialogue<impl FnMut(&Entry)>, revision: Revision) {
        let (opening, sign_of_life) = if revision.has_handshake() {
            (dialogue.initialize(revision, "{}").await, "ping")
        } else {
            (dialogue.request("server/discover", "{}").await, UNKNOWN_METHOD)
        };
        if opening.is_err() {
            return;
        }
        let patience = dialogue.patience;
        let mut note = |name: &str, outcome: &Result<Reply, Failure>, expected| {
            self.answers.insert(name.into(), describe_refusal(outcome, expected).into());
        };
        let unknown = dialogue.request(UNKNOWN_METHOD, "{}").await;
        note("unknown method", &unknown, code::METHOD_NOT_FOUND);
        if !revision.has_handshake() {
            let bare = dialogue.request_exactly("server/discover", "{}").await;
            note("missing _meta", &bare, code::INVALID_PARAMS);
        }
        for (name, frame, expected) in MALFORMED {
            dialogue.patience = patience.min(BRIEF / 2);
            let outcome = dialogue.provoke(frame).await;
            dialogue.patience = patience;
            match dialogue.request(sign_of_life, "{}").await {
                Ok(_) | Err(Failure::Refused(..)) => note(name, &outcome, expected),
                fatal => return note(name, &fatal, expected),
            }
        }
    }
}

/// A list that the server does not have is for the linter to judge.
fn cause_of_failure(listed: &Result<Listed, Failure>, is_declared: bool) -> Option<String> {
    match listed {
        Err(failure @ Failure::Gone(_)) => Some(failure.to_string()),
        _ if !is_declared => None,
        Err(failure) => Some(failure.to_string()),
        Ok(Listed { last, .. }) if last.error_code() == Some(code::METHOD_NOT_FOUND) => None,
        Ok(Listed { last, .. }) => last.is_error.then(|| last.describe()),
    }
}

fn describe_list(listed: &Result<Listed, Failure>, is_declared: bool) -> String {
    let Listed { pages, items, last } = match listed {
        Err(Failure::Silent(_) | Failure::Refused(..)) | Ok(Listed { items: 0, .. })
            if !is_declared =>
        {
            return "not offered".into();
        }
        Err(failure) => return first_line(failure),
        Ok(Listed { last, .. }) if last.is_error => return last.describe(),
        Ok(listed) => listed,
    };
    let mut text = format!("{items} listed");
    if *pages > 1 {
        text += &format!(" on {pages} pages");
    }
    if last.value()["nextCursor"].is_string() {
        text += ", with no end in sight";
    }
    if !is_declared {
        text += ", but the capability is not declared";
    }
    text
}

fn describe_refusal(outcome: &Result<Reply, Failure>, expected: i64) -> String {
    match outcome {
        Ok(reply) if reply.error_code() == Some(expected) => format!("error {expected}"),
        Ok(reply) if reply.is_error => format!("{}, where {expected} is due", reply.describe()),
        Ok(_) => format!("a result, where error {expected} is due"),
        Err(Failure::Refused(status, _)) => format!("HTTP {status}"),
        Err(failure) => first_line(failure),
    }
}

fn first_line(failure: &Failure) -> String {
    failure.to_string().lines().take(1).collect()
}

impl fmt::Display for Survey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let revisions: Vec<_> = self.revisions.iter().map(|revision| revision.as_str()).collect();
        writeln!(f, "{:26}{}", "server", self.name)?;
        writeln!(f, "{:26}{}", "revisions", revisions.join(", "))?;
        for (name, answer) in &self.answers {
            writeln!(f, "{name:26}{}", answer.as_str().unwrap_or_default())?;
        }
        self.failures.iter().try_for_each(|(method, cause)| writeln!(f, "\n{method} {cause}"))
    }
}
