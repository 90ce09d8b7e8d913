//! The line that each entry gets on stderr: direction, method, id, outcome and duration.

use std::fmt::Write;

use foldhash::HashMap;
use jiff::Timestamp;
use serde_json::value::RawValue;
use tracing::{Level, enabled, error, info, warn};

use super::Log;
use crate::{
    conversation::{Observation, Outcome, RequestKey, Role},
    lint::{Finding, Severity},
    protocol::{
        Entry, Envelope, Event, Message, Side,
        json::{self, Members},
    },
    text::{Escaped, clip},
};

const MAX_OF_BATCH: usize = 16;
const MAX_NAME: usize = 120;
const MAX_TEXT: usize = 300;
const MAX_FRAME: usize = 8 << 10;

pub struct EntryLogger {
    whole_frames: bool,
    stderr_is_passed_on: bool,
    /// How each unanswered request was described, and when it came.
    open: HashMap<RequestKey, (String, Option<Timestamp>)>,
    line: String,
}

impl EntryLogger {
    pub fn new(&Log { whole_frames, stderr_is_passed_on, .. }: &Log) -> Self {
        Self { whole_frames, stderr_is_passed_on, open: HashMap::default(), line: String::new() }
    }

    pub fn log(&mut self, seen: &Observation<'_>, findings: &[Finding]) {
        let entry = seen.entry;
        let is_shown = self.stderr_is_passed_on && matches!(entry.event, Event::Stderr(_));
        if enabled!(Level::INFO) && !is_shown {
            self.line.clear();
            // Writing to a string cannot fail.
            let _ = self.describe(seen);
            info!(message = self.line.as_str());
        }
        let answered = seen.roles.iter().filter_map(|role| match role {
            Role::Reply { request, .. } => Some(request),
            _ => None,
        });
        for request in answered.chain(seen.ended.requests.iter().map(|ending| &ending.request)) {
            self.open.remove(request);
        }
        for Finding { rule, severity, from, message, remedy, .. } in findings {
            match severity {
                Severity::Error => error!("{from}: {}; {remedy} [{rule}]", Escaped(message)),
                Severity::Warning => warn!("{from}: {}; {remedy} [{rule}]", Escaped(message)),
            }
        }
    }

    fn describe(&mut self, seen: &Observation<'_>) -> std::fmt::Result {
        let entry = seen.entry;
        self.line.push_str(match entry.from {
            Side::Client => "client ->",
            Side::Server => "server <-",
        });
        if let Some(http) = &entry.http {
            if let (Some(method), Some(path)) = (&http.method, &http.path) {
                write!(self.line, " {method} {}", Escaped(clip(path, MAX_NAME)))?;
            }
            if let Some(status) = http.status {
                write!(self.line, " {}", status.as_str())?;
            }
        }
        match (&entry.event, &seen.payload) {
            (Event::Frame(frame), _) if self.whole_frames => self.excerpt(frame, MAX_FRAME)?,
            (Event::Frame(_), _) if entry.cut.is_some() => {
                self.line.push_str(" a frame over the size limit")
            }
            (_, Some(Ok(_))) => {
                for (envelope, role) in seen.messages().take(MAX_OF_BATCH) {
                    self.describe_message(entry, &envelope, role)?;
                }
            }
            (Event::Frame(frame), _) => {
                self.line.push_str(" malformed:");
                self.excerpt(frame, MAX_NAME)?;
            }
            (Event::Stderr(line), _) => {
                write!(self.line, " stderr: {}", Escaped(clip(line, MAX_FRAME)))?
            }
            (Event::Dropped(text), _) => {
                self.line.push_str(" not sent:");
                self.excerpt(text.as_bytes(), MAX_NAME)?;
            }
            (Event::Closed(reason), _) => write!(self.line, " closed: {}", Escaped(reason))?,
            (Event::Head | Event::Gap(_), _) => {}
        }
        if let Some(rule) = &entry.injected {
            write!(self.line, " (injected: {})", Escaped(rule))?;
        }
        Ok(())
    }

    fn excerpt(&mut self, frame: &[u8], limit: usize) -> std::fmt::Result {
        let (start, rest) = frame.split_at(frame.len().min(limit));
        write!(self.line, " {}", Escaped(&String::from_utf8_lossy(start)))?;
        match rest.len() {
            0 => Ok(()),
            more => write!(self.line, " ... and {more} more bytes"),
        }
    }

    fn describe_message(
        &mut self,
        entry: &Entry,
        envelope: &Envelope<'_>,
        role: Role,
    ) -> std::fmt::Result {
        match envelope.message() {
            Ok(Message::Request { id, method, params }) => {
                let start = self.line.len();
                self.word(" ", &method);
                let mut params = json::skim(params.map_or("", RawValue::get));
                if let Some((_, subject)) = params.find(|(key, _)| matches!(*key, "name" | "uri")) {
                    self.word(" ", string_start(subject));
                }
                self.word(" id=", id.as_json());
                if let Role::Request { key, .. } = role {
                    self.open.insert(key, (self.line[start..].into(), entry.time));
                }
                Ok(())
            }
            Ok(Message::Notification { method, .. }) => {
                write!(self.line, " {}", Escaped(clip(&method, MAX_NAME)))
            }
            Ok(Message::Response { id, outcome: body }) => {
                let (request, outcome) = match role {
                    Role::Reply { request, outcome } => (self.open.remove(&request), outcome),
                    _ => (None, Outcome::of_response(body)),
                };
                match (&request, id) {
                    (Some((request, _)), _) => self.line.push_str(request),
                    (None, Some(id)) => self.word(" id=", id.as_json()),
                    (None, None) => {}
                }
                self.describe_outcome(body.err(), outcome);
                let (Some((_, Some(asked))), Some(answered)) = (request, entry.time) else {
                    return Ok(());
                };
                let micros = answered.duration_since(asked).as_micros().max(0) as u64;
                write!(self.line, " in {}.{:03} ms", micros / 1000, micros % 1000)
            }
            Err(fault) => write!(self.line, " invalid: {fault}"),
        }
    }

    fn describe_outcome(&mut self, error: Option<&RawValue>, outcome: Outcome) {
        let Some(error) = error else {
            return self.line.push_str(match outcome {
                Outcome::ToolError => " isError",
                Outcome::InputRequired => " input_required",
                Outcome::Task => " task",
                Outcome::TimedOut => " too late",
                _ => " ok",
            });
        };
        let error = Members::of(error).unwrap_or_default();
        self.word(" error ", error.get("code").map_or("", RawValue::get));
        self.text(": ", &error.string("message").unwrap_or_default(), MAX_TEXT);
    }

    fn word(&mut self, label: &str, word: &str) {
        self.text(label, word, MAX_NAME);
    }

    fn text(&mut self, label: &str, text: &str, limit: usize) {
        self.line.push_str(label);
        Escaped(clip(text, limit)).push_to(&mut self.line);
    }
}

/// The string with which `json` starts, as it is spelled, up to any escaped quote.
fn string_start(json: &str) -> &str {
    json.strip_prefix('"')
        .and_then(|rest| clip(rest, MAX_NAME).split('"').next())
        .unwrap_or_default()
}
