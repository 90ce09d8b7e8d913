//! What stderr shows of a conversation: findings, notifications and the server's own output,
//! without the complaints that an old server makes about the probe for its era.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use anstyle::Style;
use serde_json::Value;

use super::{DIM, Mode, RED, YELLOW, console::Console};
use crate::{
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

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Verbosity {
    Errors,
    Findings,
    /// The recorder logs each envelope and finding itself.
    Envelopes,
    /// It logs the server's stderr too.
    Everything,
}

#[derive(Default)]
pub struct Verdict {
    pub has_errors: AtomicBool,
    /// Whether the last line of the server's stderr is on the screen.
    pub has_shown_stderr: AtomicBool,
}

pub struct StderrView {
    console: Arc<Console>,
    verbosity: Verbosity,
    mode: Mode,
    pub verdict: Arc<Verdict>,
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

impl StderrView {
    pub fn new(console: Arc<Console>, verbosity: Verbosity, mode: Mode) -> Self {
        Self {
            console,
            verbosity,
            mode,
            verdict: Arc::default(),
            probe: None,
            died_of_probe: false,
            held: Vec::new(),
            start_up: HashSet::new(),
            last_change: String::new(),
            has_noted_tools: false,
            warnings: HashMap::new(),
        }
    }

    pub fn observe(&mut self, seen: &Observation<'_>, findings: &[Finding]) {
        for (envelope, role) in seen.messages() {
            match role {
                Role::Request { key, .. }
                    if envelope.members.string("method").as_deref() == Some("server/discover") =>
                {
                    self.probe = Some(key);
                }
                Role::Request { .. } if seen.entry.from == Side::Client => self.last_change.clear(),
                Role::Reply { request, outcome: Outcome::Ok } => {
                    let (held, is_new) =
                        (std::mem::take(&mut self.held), self.probe.take() == Some(request));
                    held.iter().filter(|_| is_new).for_each(|line| self.show_stderr(line));
                    self.start_up.clear();
                    if std::mem::take(&mut self.died_of_probe) {
                        self.console
                            .note("the server exits on `server/discover`, so it was started twice");
                    }
                }
                Role::Progress(_) | Role::Notification(_)
                    if self.verbosity == Verbosity::Findings && seen.entry.from == Side::Server =>
                {
                    let params =
                        envelope.members.get("params").map(json::to_value).unwrap_or_default();
                    self.show_notification(
                        &envelope.members.string("method").unwrap_or_default(),
                        &params,
                    );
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
        // If the server cannot start at all, its second start draws the same finding.
        let is_provoked = |it: &&Finding| it.rule == "server-crash" && self.died_of_probe;
        let shown = Vec::from_iter(findings.iter().filter(|it| !is_provoked(it)));
        shown.into_iter().for_each(|finding| self.show_finding(finding));
    }

    fn take_stderr(&mut self, line: &str) {
        let is_probing =
            self.probe.is_some() && self.held.len() + self.start_up.len() < MAX_HELD_LINES;
        if is_probing && (!self.held.is_empty() || COMPLAINTS.iter().any(|it| line.contains(it))) {
            self.verdict.has_shown_stderr.store(false, Relaxed);
            self.held.push(line.into());
        } else if is_probing || !self.start_up.remove(line) {
            self.start_up.extend(is_probing.then(|| line.into()));
            self.show_stderr(line);
        }
    }

    fn show_stderr(&self, line: &str) {
        self.verdict.has_shown_stderr.store(self.verbosity == Verbosity::Findings, Relaxed);
        match self.verbosity {
            Verbosity::Findings => self.console.print(&as_lines(line)),
            Verbosity::Envelopes => tracing::info!("server <- stderr: {}", Escaped(line)),
            Verbosity::Errors | Verbosity::Everything => {}
        }
    }

    fn show_notification(&mut self, method: &str, params: &Value) {
        let text = |key: &str| params.get(key).map(as_typed);
        match method {
            "notifications/progress" => {
                let fraction = params["progress"]
                    .as_f64()
                    .zip(params["total"].as_f64())
                    .map(|(done, total)| done / total);
                let count = text("progress").filter(|_| fraction.is_none());
                self.console
                    .show_progress(fraction, &text("message").or(count).unwrap_or_default());
            }
            "notifications/message" => {
                let label =
                    Vec::from_iter(["level", "logger"].into_iter().filter_map(text)).join(" ");
                let data = as_lines(&as_typed(&params["data"]));
                self.console.print(&format!("{DIM}[{}]{DIM:#} {data}", Escaped(&label)));
            }
            "notifications/subscriptions/acknowledged" | TASK_STATUS => {}
            _ if self.mode == Mode::Shell => {
                let members =
                    params.as_object().into_iter().flatten().filter(|(key, _)| *key != "_meta");
                let members = String::from_iter(
                    members.map(|(key, value)| format!(" {key}={}", as_typed(value))),
                );
                let change = format!("{method}{members}");
                if std::mem::replace(&mut self.last_change, change.clone()) != change {
                    self.console.print(&format!("{DIM}{}{DIM:#}", Escaped(&change)));
                }
            }
            _ => {}
        }
    }

    fn show_finding(
        &mut self,
        Finding { rule, severity, from, message, remedy, pointer, .. }: &Finding,
    ) {
        let show = |style: Style, word| {
            let message = Escaped(message);
            self.console
                .print(&format!("{style}{word}[{rule}]:{style:#} {from}: {message}; {remedy}"));
        };
        self.verdict.has_errors.fetch_or(*severity == Severity::Error, Relaxed);
        match (severity, self.verbosity) {
            (Severity::Error, Verbosity::Errors | Verbosity::Findings) => show(RED, "error"),
            // RUST_LOG may have silenced the recorder.
            (Severity::Error, _) if !tracing::enabled!(tracing::Level::ERROR) => show(RED, "error"),
            // A question that comes after the end of input cannot be answered.
            (Severity::Warning, _) if *from == Side::Client && *rule == "unanswered-request" => {}
            // These are mostly about other tools than the one that is being tried.
            (Severity::Warning, Verbosity::Findings)
                if self.mode != Mode::List && pointer.starts_with("/result/tools") =>
            {
                let is_first = !std::mem::replace(&mut self.has_noted_tools, true);
                if is_first {
                    self.console
                        .note("the list of tools draws warnings, which `mcp-loupe list` shows");
                }
            }
            (Severity::Warning, Verbosity::Findings) => {
                let count = *self.warnings.entry(rule).and_modify(|count| *count += 1).or_insert(1);
                if count <= MAX_WARNINGS {
                    show(YELLOW, "warning");
                } else if count == MAX_WARNINGS + 1 {
                    self.console
                        .note(&format!("there are more of [{rule}]; -v or `check` shows all"));
                }
            }
            _ => {}
        }
    }
}
