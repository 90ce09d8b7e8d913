//! Requests that have no effect, and show how a server reads its input and keeps its sessions.

use std::time::Duration;

use futures_util::FutureExt;
use http::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    Examiner, SHORT_TIMEOUT, causes, finding, first_line,
    monitor::{Exchange, Phase},
};
use crate::{
    client::{Failure, Reply, ReplyResult, Target},
    lint::{WRONG_STATUS, process, proxies},
    protocol::code,
    traffic::redact::loggable,
};

const UNKNOWN_METHOD: &str = "mcp-loupe/no-such-method";
const INVALID_REQUEST: &str = r#"{"jsonrpc":"2.0","id":"invalid","method":7}"#;
/// The name of each invalid frame, how a finding refers to it, its text, and the error that
/// JSON-RPC has for it.
const INVALID_FRAMES: [(&str, &str, &str, i64); 2] = [
    ("invalid request", "an invalid request", INVALID_REQUEST, code::INVALID_REQUEST),
    ("not JSON", "a line that is not JSON", "this is not JSON", code::PARSE_ERROR),
];
/// How much later than the next request a stdio server may answer an invalid frame.
const REORDERING_DELAY: Duration = Duration::from_millis(50);

const PING_TIMEOUT: Duration = Duration::from_secs(5);
/// Ids that clients use, and that servers overlook.
const UNUSUAL_IDS: [&str; 2] = ["0", r#""plain""#];
/// Its id has a letter both as it is and escaped, so that two wrong conversions do not cancel out.
const ACCENTED_PING: &str = r#"{"jsonrpc":"2.0","id":"accented é \u00e9","method":"ping"}"#;
const ACCENTED_ID: &str = "accented é é";
/// More than a pipe delivers at once, and than common readers allow a line.
const LONG_LINE_BYTES: usize = 100_000;
/// Enough requests to meet the same instance twice among a few.
const SESSION_PINGS: usize = 6;

impl Examiner {
    /// Sends unusual and then bad requests, for as long as the server goes on answering.
    pub(super) async fn probe_input(&mut self) {
        self.enter(Phase::Ordinary);
        let is_answered = is_served(&self.ping("{}").await);
        self.enter(Phase::Unjudged);
        if !is_answered {
            return self.note("bad requests", "not sent, as the server does not answer `ping`");
        }
        if self.probe_ids().await {
            self.probe_encoding().await;
        } else {
            self.note("UTF-8", "not tested, as an id did not come back");
            self.start_again().await;
        }
        if let Target::Command(_) = self.target {
            let params = json!({"_meta": {"padding": "x".repeat(LONG_LINE_BYTES)}}).to_string();
            if self.ping(&params).await.is_err() {
                let message = "a request of 100 kB got no answer, unlike a short one";
                self.report(process::LONG_LINE_LOST, message);
                self.start_again().await;
            }
        }
        self.send_bad_requests().await;
    }

    /// Replaces a conversation that a probe may have broken.
    async fn start_again(&mut self) {
        let revision = self.dialogue.revision();
        self.dialogue.end().await;
        let _ = self.open(revision, false).await;
        self.enter(Phase::Unjudged);
    }

    /// Says whether each kind of id comes back.
    async fn probe_ids(&mut self) -> bool {
        for id in UNUSUAL_IDS {
            let request = format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"ping"}}"#);
            let outcome = self.dialogue.within(PING_TIMEOUT).send_invalid(&request).await;
            let ids = || Vec::from_iter(self.replied_ids().iter().map(Value::to_string));
            // The wait may have been ended by a late reply to an earlier request.
            if !ids().contains(&id.into()) {
                let _ = self.ping("{}").await;
            }
            if !ids().contains(&id.into()) {
                // 2026-07-28 has no `ping`, and a server may refuse it unread.
                if self.dialogue.revision().has_handshake() && !is_rate_limited(&outcome) {
                    let message = format!("a `ping` with the id {id} got no reply under that id");
                    self.report(process::REFUSED_ID, message);
                }
                return false;
            }
        }
        true
    }

    /// Tests the encoding on an id, which is the one thing that every server gives back.
    async fn probe_encoding(&mut self) {
        let _ = self.dialogue.within(PING_TIMEOUT).send_invalid(ACCENTED_PING).await;
        let ids = self.replied_ids();
        let message = match ids.iter().filter_map(Value::as_str).find(|id| id.contains("accented"))
        {
            Some(ACCENTED_ID) => return,
            Some(id) => format!("the id \"{ACCENTED_ID}\" came back as \"{}\"", loggable(id)),
            None => {
                self.start_again().await;
                "a request with \"é\" in its id got no answer, unlike one in ASCII".into()
            }
        };
        let message = format!("the server does not read or write its messages as UTF-8: {message}");
        self.report(process::WRONG_ENCODING, message);
    }

    /// The ids of the server's latest replies.
    fn replied_ids(&self) -> Vec<Value> {
        let frames = self.evidence().frames;
        let messages = frames.iter().filter_map(|frame| {
            serde_json::from_str::<Value>(&String::from_utf8_lossy(frame)).ok()
        });
        messages.filter(|it| it.get("method").is_none()).map(|it| it["id"].clone()).collect()
    }

    async fn send_bad_requests(&mut self) {
        let dialogue = self.dialogue.within(SHORT_TIMEOUT);
        self.enter(Phase::Provoked("an unknown method"));
        let unknown = dialogue.request(UNKNOWN_METHOD, "{}").await;
        let mut is_alive =
            self.note_refusal("unknown method", unknown, code::METHOD_NOT_FOUND).await;
        if is_alive && !dialogue.revision().has_handshake() {
            self.enter(Phase::Provoked("a request without `_meta`"));
            let bare = dialogue.request_without_meta("server/discover", "{}").await;
            is_alive = self.note_refusal("missing _meta", bare, code::INVALID_PARAMS).await;
        }
        for (name, sent, frame, expected) in INVALID_FRAMES {
            if !is_alive {
                return;
            }
            self.enter(Phase::Provoked(sent));
            // A stdio server that has answered a later request has ignored the frame.
            let is_stdio = matches!(self.target, Target::Command(_));
            let outcome = tokio::select! {
                biased;
                outcome = dialogue.send_invalid(frame) => outcome,
                () = self.ping("{}").then(|_| sleep(REORDERING_DELAY)), if is_stdio => {
                    Err(Failure::Timeout(String::new()))
                }
            };
            is_alive = self.note_refusal(name, outcome, expected).await;
        }
    }

    /// Notes what came of a bad request. Returns whether the server still answers.
    async fn note_refusal(&mut self, name: &str, outcome: ReplyResult, expected: i64) -> bool {
        let next = self.ping("{}").await;
        let is_alive = matches!(next, Ok(_) | Err(Failure::Http(..)));
        let answer = match (outcome, next) {
            (_, Err(gone @ Failure::Disconnected(_))) => first_line(gone),
            _ if !is_alive => "no later request is answered".into(),
            (Ok(reply), _) if reply.error_code() == Some(expected) => format!("error {expected}"),
            (Ok(reply), _) if reply.is_error => {
                format!("{}; expected {expected}", reply.describe())
            }
            (Ok(_), _) => format!("a result; expected error {expected}"),
            (Err(Failure::Http(status, _)), _) => format!("HTTP {status}"),
            (Err(_), _) => "ignored".into(),
        };
        self.note(name, answer);
        is_alive
    }

    /// Finds out whether the session lasts: over several requests, and beside another client's.
    pub(super) async fn probe_sessions(&mut self) {
        // The linter tells from these requests what becomes of a session that is refused.
        self.enter(Phase::Ordinary);
        let has_session = self.monitor.lock().evidence.has_session;
        let mut served = Vec::new();
        // After a refusal, as many again show whether the session is accepted once more.
        let pings = |served: &[bool]| {
            served.iter().position(|it| !it).map_or(0, |at| at + 1) + SESSION_PINGS
        };
        while served.is_empty() || has_session && served.len() < pings(&served) {
            let outcome = self.ping("{}").await;
            served.push(is_served(&outcome));
            if let Err(Failure::Timeout(_)) = outcome {
                break;
            }
        }
        self.enter(Phase::Unjudged);
        let evidence = self.evidence();
        let cause = if !self.found.failures.is_empty() {
            causes::only_first_served(&evidence).filter(|_| !served.contains(&true))
        } else if served.contains(&false) {
            let is_refused = has_session && evidence.last_status == Some(StatusCode::NOT_FOUND);
            let is_gone = is_refused && served.is_sorted_by(|before, after| before >= after);
            let message = "the server accepted its session at first, and a moment later no more";
            is_gone.then(|| finding(proxies::LOST_SESSION, message))
        } else if let Err(fault) = self.admit_second_client().await {
            let message = format!("the server takes only one session: {fault}");
            Some(finding(proxies::SINGLE_SESSION, message))
        } else {
            let is_held = |it: &Exchange| it.method == Method::POST && it.status.is_none();
            let message =
                "`notifications/initialized` got no HTTP response, for which a host waits";
            evidence.exchanges.iter().any(is_held).then(|| finding(WRONG_STATUS, message))
        };
        self.findings.extend(cause);
    }

    async fn admit_second_client(&self) -> Result<(), String> {
        let other = self.unmonitored(self.target.clone());
        let opening = other.initialize(self.dialogue.revision(), "{}").await;
        let survives_arrival = is_served(&self.ping("{}").await);
        other.end().await;
        let failed = |cause| Err(format!("a second client's `initialize` failed with: {cause}"));
        let lost = |event| {
            Err(format!("once a second client has {event}, the first is no longer answered"))
        };
        match opening {
            _ if is_rate_limited(&opening) => Ok(()),
            Err(failure) => failed(first_line(failure)),
            Ok(reply) if reply.is_error => failed(reply.describe()),
            Ok(_) if !survives_arrival => lost("connected"),
            Ok(_) if !is_served(&self.ping("{}").await) => lost("left"),
            Ok(_) => Ok(()),
        }
    }

    /// Sends the revision's most harmless request.
    async fn ping(&self, params: &str) -> ReplyResult {
        let has_ping = self.dialogue.revision().has_handshake();
        let method = if has_ping { "ping" } else { "server/discover" };
        self.dialogue.within(PING_TIMEOUT).request(method, params).await
    }
}

/// Whether the request reached a server that knows its client, if not the method.
fn is_served(outcome: &ReplyResult) -> bool {
    let is_known = |it: &Reply| !it.is_error || it.error_code() == Some(code::METHOD_NOT_FOUND);
    outcome.as_ref().is_ok_and(is_known) || is_rate_limited(outcome)
}

fn is_rate_limited(outcome: &ReplyResult) -> bool {
    matches!(outcome, Err(Failure::Http(StatusCode::TOO_MANY_REQUESTS, _)))
}
