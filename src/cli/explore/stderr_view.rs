//! What stderr shows of a conversation: findings, notifications and the server's own output,
//! without the complaints that an old server makes about the probe for its era.

use std::{
    collections::{HashMap, HashSet},
    mem,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use anstyle::Style;
use serde_json::Value;

use super::{Console, Mode, Verbosity};
use crate::{
    cli::terminal::{DIM, RED, YELLOW},
    client::{frontend::TASK_STATUS, schema::as_typed},
    conversation::{Observation, Outcome, RequestKey, Role},
    lint::{Finding, Severity},
    protocol::{Event, Side, json},
    text::{Escaped, as_lines},
};

/// From a line with one of these on, a server's stderr is taken to be about the probe.
const COMPLAINTS: [&str; 4] =
    ["server/discover", "Failed to validate", "validation error", "Traceback"];
const MAX_HELD_LINES: usize = 10_000;
/// How many warnings of one rule are shown. Errors have no such limit.
const MAX_WARNINGS: usize = 2;

#[derive(Default)]
struct StderrView {
    console: Arc<Console>,
    mode: Mode,
    /// The probe, from when it is sent until the era is known.
    probe: Option<RequestKey>,
    died_of_probe: bool,
    held: Vec<String>,
    /// What was shown during the probe. A server that dies of it says the same when started again.
    start_up: HashSet<String>,
    /// The last change that was shown since the last request. Servers often repeat one.
    last_change: String,
    has_noted_tools: bool,
    /// How often each rule has warned.
    warnings: HashMap<&'static str, usize>,
}

/// Shows on the console what a recorder sees.
pub fn observer(console: Arc<Console>, mode: Mode) -> impl FnMut(&Observation<'_>, &[Finding]) {
    let mut view = StderrView { console, mode, ..StderrView::default() };
    move |seen, findings| view.observe(seen, findings)
}

impl StderrView {
    fn observe(&mut self, seen: &Observation<'_>, findings: &[Finding]) {
        let shows_notifications =
            self.console.verbosity == Verbosity::Findings && seen.entry.from == Side::Server;
        for (envelope, role) in seen.messages() {
            let method = envelope.method().unwrap_or_default();
            match role {
                Role::Request { key, .. } if method == "server/discover" => self.probe = Some(key),
                Role::Request { .. } if seen.entry.from == Side::Client => self.last_change.clear(),
                Role::Reply { request, outcome: Outcome::Ok } => self.end_probe(request),
                Role::Progress(_) | Role::Notification(_) if shows_notifications => {
                    let params = json::to_value(envelope.json.get("params").raw());
                    self.show_notification(method, &params);
                }
                _ => {}
            }
        }
        match &seen.entry.event {
            Event::Stderr(line) => self.take_stderr(line),
            Event::Closed(_) => {
                self.held.clear();
                self.died_of_probe = self.probe.take().is_some();
            }
            _ => {}
        }
        for finding in findings {
            // If the server cannot start at all, its second start draws the same finding.
            if !(finding.rule == "server-crash" && self.died_of_probe) {
                self.show_finding(finding);
            }
        }
    }

    /// Once a request has succeeded the era is known. If it was the probe, nothing was a complaint.
    fn end_probe(&mut self, succeeded: RequestKey) {
        if self.probe.take() == Some(succeeded) {
            self.held.iter().for_each(|line| self.show_stderr(line));
        }
        (self.held, self.start_up) = Default::default();
        if mem::take(&mut self.died_of_probe) {
            self.console.note("the server exits on `server/discover`, so it was started twice");
        }
    }

    fn take_stderr(&mut self, line: &str) {
        let is_probing =
            self.probe.is_some() && self.held.len() + self.start_up.len() < MAX_HELD_LINES;
        if is_probing && (!self.held.is_empty() || COMPLAINTS.iter().any(|it| line.contains(it))) {
            self.console.has_shown_stderr.store(false, Relaxed);
            self.held.push(line.into());
        } else if is_probing || !self.start_up.remove(line) {
            self.start_up.extend(is_probing.then(|| line.into()));
            self.show_stderr(line);
        }
    }

    fn show_stderr(&self, line: &str) {
        self.console.has_shown_stderr.store(self.console.verbosity == Verbosity::Findings, Relaxed);
        match self.console.verbosity {
            Verbosity::Findings => self.console.print(&as_lines(line)),
            Verbosity::Envelopes => tracing::info!("server <- stderr: {}", Escaped(line)),
            Verbosity::Errors | Verbosity::Everything => {}
        }
    }

    fn show_notification(&mut self, method: &str, params: &Value) {
        let text = |key: &str| params.get(key).map(as_typed);
        match method {
            "notifications/progress" => {
                let [done, total] = ["progress", "total"].map(|key| params[key].as_f64());
                let fraction = done.zip(total).map(|(done, total)| done / total);
                let message = text("message").or(text("progress").filter(|_| fraction.is_none()));
                self.console.show_progress(fraction, &message.unwrap_or_default());
            }
            "notifications/message" => {
                let label =
                    Vec::from_iter(["level", "logger"].into_iter().filter_map(text)).join(" ");
                let data = as_lines(&as_typed(&params["data"]));
                self.console.print(&format!("{DIM}[{}]{DIM:#} {data}", Escaped(&label)));
            }
            "notifications/subscriptions/acknowledged" | TASK_STATUS => {}
            _ if self.mode == Mode::Shell => {
                let members = params.as_object().into_iter().flatten().filter(|it| it.0 != "_meta");
                let members = members.map(|(key, value)| format!(" {key}={}", as_typed(value)));
                let change = format!("{method}{}", String::from_iter(members));
                if mem::replace(&mut self.last_change, change.clone()) != change {
                    self.console.print(&format!("{DIM}{}{DIM:#}", Escaped(&change)));
                }
            }
            _ => {}
        }
    }

    fn show_finding(&mut self, finding: &Finding) {
        let Finding { rule, severity, from, message, remedy, pointer, .. } = finding;
        let (console, message) = (&self.console, Escaped(message));
        let show = |style: Style, word| {
            console.print(&format!("{style}{word}[{rule}]:{style:#} {from}: {message}; {remedy}"));
        };
        console.has_errors.fetch_or(*severity == Severity::Error, Relaxed);
        match (severity, console.verbosity) {
            (Severity::Error, Verbosity::Errors | Verbosity::Findings) => show(RED, "error"),
            // RUST_LOG may have silenced the recorder.
            (Severity::Error, _) if !tracing::enabled!(tracing::Level::ERROR) => show(RED, "error"),
            // A question that comes after the end of input cannot be answered.
            (Severity::Warning, _) if *from == Side::Client && *rule == "unanswered-request" => {}
            // These are mostly about other tools than the one that is being tried.
            (Severity::Warning, Verbosity::Findings)
                if self.mode != Mode::List && pointer.starts_with("/result/tools") =>
            {
                let is_first = !mem::replace(&mut self.has_noted_tools, true);
                if is_first {
                    console.note("the list of tools draws warnings, which `mcp-loupe list` shows");
                }
            }
            (Severity::Warning, Verbosity::Findings) => {
                let count = *self.warnings.entry(rule).and_modify(|count| *count += 1).or_insert(1);
                if count <= MAX_WARNINGS {
                    show(YELLOW, "warning");
                } else if count == MAX_WARNINGS + 1 {
                    console.note(&format!("there are more of [{rule}]; -v or `check` shows all"));
                }
            }
            _ => {}
        }
    }
}
