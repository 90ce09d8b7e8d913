//! What the examination keeps of its entries, and which of the linter's findings it lets stand.

use std::collections::{HashMap, VecDeque};

use bytes::Bytes;
use http::{StatusCode, header};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{
    client::{Frontend, frontend::all_capabilities},
    diagnostics::Diagnostics,
    lint::{Finding, Severity, process},
    protocol::{Entry, Event, Message, Payload, Side, header::SESSION, holds_message},
    traffic::Recording,
};

/// How many of the server's latest frames are kept.
const KEPT_FRAMES: usize = 8;

/// What the examination is doing, which decides what a finding means.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Phase {
    /// What a host does. These entries are recorded.
    #[default]
    Contract,
    /// The end of a conversation that could not be opened. It is recorded too.
    Failed,
    /// What any client may do.
    Ordinary,
    /// A list that the server has not declared.
    Undeclared,
    /// `server/discover`, which a server of the handshake era need not know.
    Discovery,
    /// A bad request, described in these words.
    Provoked(&'static str),
    /// A probe whose outcome the examination judges by itself.
    Unjudged,
}

/// Tells the server's own faults from those that the examination causes on purpose.
#[derive(Default)]
pub struct FindingFilter {
    pub phase: Phase,
    /// The current entry is a result that opens a conversation.
    is_opening: bool,
    /// The number of the current entry, counted over all conversations.
    line: u64,
    conversation: usize,
    /// The first entry of this conversation that was not judged.
    unjudged_from: Option<u64>,
    /// The conversation in which each fault was first found.
    found_in: HashMap<(&'static str, String), usize>,
}

impl FindingFilter {
    /// The finding as it should be reported, if at all.
    fn apply(&mut self, finding: Finding) -> Option<Finding> {
        let key = (finding.rule, finding.message.clone());
        // Later conversations ask for old revisions on purpose, and only the first start is timed.
        let is_for_first = self.conversation > 0
            && matches!(finding.rule, "doubtful-version" | "no-capabilities" | "slow-start");
        let is_repeat = self.found_in.get(&key).is_some_and(|it| *it < self.conversation);
        // The end of a conversation may bring findings about its earlier entries.
        let is_unjudged =
            self.unjudged_from.is_some_and(|it| (it..self.line).contains(&finding.line));
        if finding.from == Side::Client || is_unjudged || is_for_first || is_repeat {
            return None;
        }
        let sent = match self.phase {
            // The examination says for each request that nothing came, and why.
            _ if finding.rule == "unanswered-request" => return None,
            Phase::Failed if finding.rule == process::SLOW_START.name => return None,
            Phase::Unjudged => return None,
            _ if finding.rule == process::OUTLIVES_INPUT.name => None,
            Phase::Discovery if !self.is_opening => Some("`server/discover`"),
            Phase::Undeclared if finding.rule == process::SERVER_CRASH.name => {
                Some("a request for a list that is not declared")
            }
            Phase::Undeclared if finding.rule == "timed-out" => {
                let message = "a request for a list that is not declared got no answer, and some hosts ask for every list and wait";
                let remedy = "answer each request, with error -32601 if its method is unknown";
                return Some(Finding { message: message.into(), remedy, ..finding });
            }
            // The Python SDK logs a bad request to the client, whatever the server has declared.
            Phase::Provoked(_) if finding.rule == "undeclared-capability" => return None,
            Phase::Provoked(sent) => Some(sent),
            _ => None,
        };
        let Some(sent) = sent else {
            self.found_in.insert(key, self.conversation);
            return Some(finding);
        };
        let message = format!("after `check` sent {sent} on purpose, {}", finding.message);
        let is_new_error = finding.severity == Severity::Error && !self.found_in.contains_key(&key);
        is_new_error.then_some(Finding { severity: Severity::Warning, message, ..finding })
    }
}

/// An HTTP response and the request that it answers. Nothing here is masked.
#[derive(Clone, Default)]
pub struct Exchange {
    number: u64,
    pub method: http::Method,
    pub path: String,
    pub status: Option<StatusCode>,
    pub headers: http::HeaderMap,
    pub body: Bytes,
    /// The response is a stream, and an event has come on it.
    pub has_event: bool,
}

impl Exchange {
    /// Whether the body or the challenge has any of these words, which are in lower case.
    pub fn says(&self, words: &[&str]) -> bool {
        let challenge = self.headers.get(header::WWW_AUTHENTICATE).map(|it| it.as_bytes());
        let said = [&self.body, challenge.unwrap_or_default()].concat().to_ascii_lowercase();
        words.iter().any(|word| holds(&said, word))
    }
}

/// What the current or the last conversation showed.
#[derive(Clone, Default)]
pub struct Evidence {
    /// The first HTTP exchanges, which are those of the opening.
    pub exchanges: Vec<Exchange>,
    /// The address that an HTTP+SSE stream named.
    pub endpoint: Option<String>,
    pub has_session: bool,
    pub last_status: Option<StatusCode>,
    /// The server's stderr says that it listens on HTTP.
    pub listens: bool,
    /// The server's latest frames.
    pub frames: VecDeque<Bytes>,
    /// One of them came only once the opening had failed.
    pub has_late_frame: bool,
    is_closed: bool,
}

impl Evidence {
    /// The last redirect, and where it leads.
    pub fn redirect(&self) -> Option<(&Exchange, &str)> {
        let is_redirect = |it: &&Exchange| it.status.is_some_and(|it| it.is_redirection());
        let exchange = self.exchanges.iter().rfind(is_redirect)?;
        Some((exchange, exchange.headers.get(header::LOCATION)?.to_str().ok()?))
    }

    fn observe(&mut self, entry: &Entry, phase: Phase) {
        if self.is_closed {
            *self = Self::default();
        }
        self.is_closed = matches!(entry.event, Event::Closed(_));
        if let (Side::Server, Some(frame)) = (entry.from, entry.frame()) {
            self.frames.drain(..self.frames.len().saturating_sub(KEPT_FRAMES - 1));
            self.frames.push_back(frame.clone());
            self.has_late_frame |= phase == Phase::Failed && holds(frame, "\"jsonrpc\"");
        }
        if let Event::Stderr(line) = &entry.event {
            let line = line.to_lowercase();
            let says = |words: &[&str]| words.iter().any(|word| line.contains(word));
            self.listens |= says(&["listening", "running on", "running at", "started on"])
                && says(&["http://", "port ", "port(s)", "0.0.0.0:", "127.0.0.1:", "localhost:"]);
        }
        let Some(http) = &entry.http else { return };
        self.last_status = http.status.or(self.last_status);
        let path = http.path.clone();
        if let Some(method) = http.method.clone().filter(|_| self.exchanges.len() < KEPT_FRAMES) {
            let (number, path) = (http.exchange, path.unwrap_or_default());
            return self.exchanges.push(Exchange { number, method, path, ..Exchange::default() });
        }
        let exchange = self.exchanges.iter_mut().find(|it| it.number == http.exchange);
        match (exchange.filter(|_| entry.from == Side::Server), http.status) {
            (Some(exchange), Some(status)) => {
                self.has_session |= http.headers.contains_key(&SESSION);
                (exchange.status, exchange.headers) = (Some(status), (*http.headers).clone());
                exchange.body = entry.frame().cloned().unwrap_or_default();
            }
            (Some(exchange), None) => {
                exchange.has_event = true;
                self.endpoint = path.or(self.endpoint.take());
            }
            (None, _) => {}
        }
    }
}

/// The examination's frontend.
#[derive(Default)]
pub struct Monitor {
    pub filter: FindingFilter,
    pub evidence: Evidence,
    pub is_capable: bool,
    /// The headers of the latest 401 to a request that a host would make.
    pub denial: Option<http::HeaderMap>,
    pub contract: Option<Recording>,
    pub diagnostics: Diagnostics,
    pub last_method: String,
}

impl Frontend for Mutex<Monitor> {
    fn capabilities(&self) -> Value {
        if self.lock().is_capable { all_capabilities() } else { json!({}) }
    }

    fn watch(&self, entry: &Entry) {
        let Monitor { filter, evidence, denial, contract, diagnostics, last_method, .. } =
            &mut *self.lock();
        if let (Side::Client, Some(frame)) = (entry.from, entry.frame())
            && let Ok(Payload::Single(envelope)) = Payload::parse(frame)
            && let Some(method) = envelope.method()
        {
            *last_method = method.into();
        }
        if !entry.is_sign_in() {
            evidence.observe(entry, filter.phase);
            let http = entry.http.as_ref().filter(|_| filter.phase == Phase::Contract);
            if let Some(http) = http.filter(|it| it.status == Some(StatusCode::UNAUTHORIZED)) {
                *denial = Some((*http.headers).clone());
            }
        }
        // A replay gets the server's own requests too, whenever they come.
        let is_question = |it: Message<'_>| match it {
            Message::Request { .. } => entry.from == Side::Server,
            Message::Response { .. } => entry.from == Side::Client,
            Message::Notification { .. } => false,
        };
        if let Some(contract) = contract
            && (matches!(filter.phase, Phase::Contract | Phase::Failed)
                || filter.conversation == 0
                    && entry.frame().is_some_and(|frame| holds_message(frame, is_question)))
        {
            contract.record(entry.clone());
        }
        let is_opening =
            |frame: &Bytes| holds(frame, "\"capabilities\"") && holds(frame, "\"result\"");
        filter.is_opening =
            filter.phase == Phase::Discovery && entry.frame().is_some_and(is_opening);
        filter.line += 1;
        if filter.phase == Phase::Unjudged {
            filter.unjudged_from.get_or_insert(filter.line);
        }
        diagnostics.observe(filter.line, entry, &[], |finding| filter.apply(finding));
        if let Event::Closed(_) = entry.event {
            (filter.conversation, filter.unjudged_from) = (filter.conversation + 1, None);
        }
    }
}

fn holds(frame: &[u8], text: &str) -> bool {
    memchr::memmem::find(frame, text.as_bytes()).is_some()
}
