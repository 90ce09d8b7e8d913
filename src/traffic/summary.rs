//! The line that each entry gets on stderr: direction, method, id, outcome and duration.

use std::{fmt::Write, sync::Arc};

use foldhash::HashMap;
use jiff::Timestamp;
use serde_json::value::RawValue;
use tracing::{Level, enabled, error, info, warn};

use super::Log;
use crate::{
    lint::{Finding, Severity},
    protocol::{
        Entry, Envelope, Event, Id, Malformed, Message, Payload, Side,
        json::{self, Members},
    },
    text::{Escaped, clip},
};

/// Requests that are never answered are forgotten past this many.
const MAX_OPEN: usize = 1 << 16;
const MAX_OF_BATCH: usize = 16;
const MAX_NAME: usize = 120;
const MAX_TEXT: usize = 300;
const MAX_FRAME: usize = 8 << 10;

/// The conversation, the sender and the id.
type RequestKey = (Option<Arc<str>>, Side, Id);

pub struct Summarizer {
    whole_frames: bool,
    stderr_is_passed_on: bool,
    /// How each unanswered request was described, and when it came.
    open: HashMap<RequestKey, (String, Option<Timestamp>)>,
    line: String,
}

impl Summarizer {
    pub fn new(&Log { whole_frames, stderr_is_passed_on, .. }: &Log) -> Self {
        Self { whole_frames, stderr_is_passed_on, open: HashMap::default(), line: String::new() }
    }

    pub fn log(
        &mut self,
        entry: &Entry,
        payload: Option<&Result<Payload<'_>, Malformed>>,
        findings: &[Finding],
    ) {
        let is_shown = self.stderr_is_passed_on && matches!(entry.event, Event::Stderr(_));
        if enabled!(Level::INFO) && !is_shown {
            self.line.clear();
            // Writing to a string cannot fail.
            let _ = self.describe(entry, payload);
            info!(message = self.line.as_str());
        }
        for Finding { rule, severity, from, message, remedy, .. } in findings {
            match severity {
                Severity::Error => error!("{from}: {}; {remedy} [{rule}]", Escaped(message)),
                Severity::Warning => warn!("{from}: {}; {remedy} [{rule}]", Escaped(message)),
            }
        }
    }

    fn describe(
        &mut self,
        entry: &Entry,
        payload: Option<&Result<Payload<'_>, Malformed>>,
    ) -> std::fmt::Result {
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
        match (&entry.event, payload) {
            (Event::Frame(frame), _) if self.whole_frames => self.excerpt(frame, MAX_FRAME)?,
            (Event::Frame(_), _) if entry.cut.is_some() => {
                self.line.push_str(" a frame over the size limit")
            }
            (_, Some(Ok(payload))) => {
                for envelope in payload.envelopes().take(MAX_OF_BATCH) {
                    self.describe_message(entry, &envelope)?;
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

    fn describe_message(&mut self, entry: &Entry, envelope: &Envelope<'_>) -> std::fmt::Result {
        match envelope.message() {
            Ok(Message::Request { id, method, params }) => {
                let start = self.line.len();
                self.word(" ", &method);
                let mut params = params.into_iter().flat_map(json::skim);
                if let Some((_, subject)) = params.find(|(key, _)| matches!(*key, "name" | "uri")) {
                    self.word(" ", string_start(subject));
                }
                self.word(" id=", id.as_json());
                if self.open.len() >= MAX_OPEN {
                    self.open.clear();
                }
                if id.as_json().len() <= MAX_TEXT {
                    self.open.insert(
                        (entry.conn.clone(), entry.from, id),
                        (self.line[start..].into(), entry.time),
                    );
                }
                Ok(())
            }
            Ok(Message::Notification { method, .. }) => {
                write!(self.line, " {}", Escaped(clip(&method, MAX_NAME)))
            }
            Ok(Message::Response { id, outcome }) => {
                let key = id.map(|id| (entry.conn.clone(), entry.from.other(), id));
                let request = key.as_ref().and_then(|key| self.open.remove(key));
                match (&request, &key) {
                    (Some((request, _)), _) => self.line.push_str(request),
                    (None, Some((.., id))) => {
                        write!(self.line, " id={}", Escaped(clip(id.as_json(), MAX_NAME)))?
                    }
                    (None, None) => {}
                }
                self.describe_outcome(outcome);
                let (Some((_, Some(asked))), Some(answered)) = (request, entry.time) else {
                    return Ok(());
                };
                let micros = answered.duration_since(asked).as_micros().max(0) as u64;
                write!(self.line, " in {}.{:03} ms", micros / 1000, micros % 1000)
            }
            Err(fault) => write!(self.line, " invalid: {fault}"),
        }
    }

    fn describe_outcome(&mut self, outcome: Result<&RawValue, &RawValue>) {
        match outcome {
            Ok(result) => {
                let unusual = json::skim(result).find_map(|(key, value)| match key {
                    "isError" => value.starts_with("true").then_some(key),
                    "resultType" => Some(string_start(value)).filter(|name| *name != "complete"),
                    _ => None,
                });
                self.word(" ", unusual.unwrap_or("ok"));
            }
            Err(error) => {
                let error = Members::of(error).unwrap_or_default();
                self.word(" error ", error.get("code").map_or("", RawValue::get));
                self.text(": ", &error.string("message").unwrap_or_default(), MAX_TEXT);
            }
        }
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
