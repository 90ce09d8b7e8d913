//! Examines a server without calling any of its tools: its revisions, its lists, and bad requests.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::Serialize;
use serde_json::{Map, Value, value::RawValue};
use tokio::time::Instant;

use super::{Dialogue, Failure, Reply, Target, dialogue::ListSummary};
use crate::{
    lint::Finding,
    protocol::{Entry, Event, Revision, Side, code, meta},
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

/// Tells the server's own faults from those that the examination causes on purpose.
#[derive(Default)]
pub struct FindingFilter {
    server_has_sent: bool,
    is_at_close: bool,
    is_past_first_conversation: bool,
}

impl FindingFilter {
    /// Whether to report a finding about the current entry.
    pub fn keeps(&self, finding: &Finding) -> bool {
        // The examination's own error explains a server that never sent anything.
        let is_explained = self.is_at_close && !self.server_has_sent;
        // Later conversations ask for old revisions on purpose.
        let is_provoked = self.is_past_first_conversation
            && matches!(finding.rule, "doubtful-version" | "no-capabilities");
        finding.from == Side::Server && !is_explained && !is_provoked
    }

    fn advance(&mut self, entry: &Entry) {
        self.is_past_first_conversation |= self.is_at_close;
        self.is_at_close = matches!(entry.event, Event::Closed(_));
        self.server_has_sent |= entry.from == Side::Server && entry.frame().is_some();
    }
}

impl Examination {
    /// Holds one conversation after another, and shows `watch` each entry with its secrets masked.
    /// It fails if the server speaks no revision at all.
    pub async fn of(
        target: Target,
        timeout: Duration,
        mut watch: impl FnMut(&Entry, &FindingFilter),
    ) -> Result<Self, Failure> {
        let (mut redactor, mut filter) = (Redactor::default(), FindingFilter::default());
        let dialogue = &mut Dialogue::new(target, None, timeout, |entry: &Entry| {
            filter.advance(entry);
            watch(redactor.mask(entry).as_ref().unwrap_or(entry), &filter);
        });
        let (mut this, mut first_failure, mut start_up) = (Self::default(), None, None);
        for asked in Revision::ALL.into_iter().rev().filter(|asked| asked.has_handshake()) {
            if this.revisions.contains(&asked) {
                continue;
            }
            let started = Instant::now();
            let opening = dialogue.initialize(asked, "{}").await;
            if let Ok(reply @ Reply { is_error: false, .. }) = &opening {
                start_up = start_up.or(Some(started.elapsed()));
                if reply.text(&["protocolVersion"]).as_deref() == Some(dialogue.revision.as_str()) {
                    this.read_lists(dialogue, reply).await;
                }
            }
            dialogue.end().await;
            match opening {
                Ok(reply) if reply.is_error => {
                    let refusal = format!("`initialize` got {}", reply.describe());
                    first_failure.get_or_insert(Failure::Handshake(refusal));
                }
                Ok(_) => {}
                Err(failure) if failure.blocks_all_requests() && start_up.is_none() => {
                    return Err(failure);
                }
                Err(failure) => {
                    first_failure.get_or_insert(failure);
                    break;
                }
            }
        }

        let limit = start_up.map_or(timeout, |start_up| 2 * start_up + SHORT_TIMEOUT);
        if let Ok(Some(reply)) = dialogue.within(limit, Dialogue::discover).await {
            this.read_lists(dialogue, &reply).await;
        }
        dialogue.end().await;

        let Some(&latest) = this.revisions.last() else {
            let unknown = Failure::Handshake("the server speaks no known revision".into());
            return Err(first_failure.unwrap_or(unknown));
        };
        this.send_bad_requests(dialogue, latest).await;
        dialogue.end().await;
        Ok(this)
    }

    /// Reads every list, declared or not, since a server often serves what it forgot to declare.
    async fn read_lists(&mut self, dialogue: &mut Dialogue<impl FnMut(&Entry)>, opening: &Reply) {
        let revision = dialogue.revision;
        if !self.revisions.insert(revision) {
            return;
        }
        let mut answers = Map::new();
        for (method, capability, member) in LISTS {
            let is_declared = opening.get::<&RawValue>(&["capabilities", capability]).is_some();
            let limit = if is_declared { Duration::MAX } else { SHORT_TIMEOUT };
            let list = dialogue.within(limit, async |it| it.list(method, member).await).await;
            answers.insert(method.into(), describe_list(&list, is_declared).into());
            if let Some(cause) = cause_of_failure(&list, is_declared) {
                self.failures.entry(method).or_insert(format!("failed in {revision}: {cause}"));
            }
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
    async fn send_bad_requests(
        &mut self,
        dialogue: &mut Dialogue<impl FnMut(&Entry)>,
        revision: Revision,
    ) {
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
            let outcome =
                dialogue.within(SHORT_TIMEOUT / 2, async |it| it.send_invalid(frame).await);
            let outcome = match outcome.await {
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

/// Why a list fails the check. The linter reports one that is declared but not implemented.
fn cause_of_failure(list: &Result<ListSummary, Failure>, is_declared: bool) -> Option<String> {
    match list {
        Err(failure) if is_declared || matches!(failure, Failure::Disconnected(_)) => {
            Some(failure.to_string())
        }
        Ok(ListSummary { last, .. }) if is_declared && last.is_error => {
            (last.error_code() != Some(code::METHOD_NOT_FOUND)).then(|| last.describe())
        }
        _ => None,
    }
}

fn describe_list(list: &Result<ListSummary, Failure>, is_declared: bool) -> String {
    let ListSummary { pages, items, last } = match list {
        Err(Failure::Timeout(_) | Failure::Http(..)) | Ok(ListSummary { items: 0, .. })
            if !is_declared =>
        {
            return "not offered".into();
        }
        Err(failure) => return first_line(failure),
        Ok(ListSummary { last, .. }) if last.is_error => return last.describe(),
        Ok(list) => list,
    };
    let mut text = format!("{items} listed");
    if *pages > 1 {
        text += &format!(" on {pages} pages");
    }
    if last.text(&["nextCursor"]).is_some() {
        text += ", without reaching the last page";
    }
    if !is_declared {
        text += ", but the capability is not declared";
    }
    text
}

fn describe_refusal(outcome: Result<Reply, Failure>, expected: i64) -> String {
    match outcome {
        Ok(reply) if reply.error_code() == Some(expected) => format!("error {expected}"),
        Ok(reply) if reply.is_error => format!("{}; expected {expected}", reply.describe()),
        Ok(_) => format!("a result; expected error {expected}"),
        Err(Failure::Http(status, _)) => format!("HTTP {status}"),
        Err(failure) => first_line(&failure),
    }
}

fn first_line(failure: &Failure) -> String {
    failure.to_string().lines().take(1).collect()
}
