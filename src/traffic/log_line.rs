//! The line that each entry gets on stderr: direction, method, id, outcome and duration.

use std::fmt::Write;

use foldhash::HashMap;
use jiff::Timestamp;
use tracing::{Level, enabled, error, info, warn};

use super::Log;
use crate::{
    conversation::{Observation, Outcome, RequestKey, Role},
    lint::{Finding, Severity},
    protocol::{Entry, Envelope, Event, Message, Side, json::Json},
    text::{Escaped, clip},
};

const MAX_OF_BATCH: usize = 16;
const MAX_NAME: usize = 120;
const MAX_TEXT: usize = 300;
const MAX_FRAME: usize = 8 << 10;

#[derive(Default)]
pub struct EntryLogger {
    /// How each unanswered request was described, and when it came.
    open: HashMap<RequestKey, (String, Option<Timestamp>)>,
    line: String,
}

impl EntryLogger {
    pub fn log(&mut self, log: &Log, seen: &Observation<'_>, findings: &[Finding]) {
        let is_shown = log.stderr_is_passed_on && matches!(seen.entry.event, Event::Stderr(_));
        if enabled!(Level::INFO) && !is_shown && !matches!(seen.entry.event, Event::Started(_)) {
            self.line.clear();
            self.describe(seen, log.whole_frames);
            info!("{}", Escaped(&self.line));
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

    fn describe(&mut self, seen: &Observation<'_>, whole_frames: bool) {
        let (entry, line) = (seen.entry, &mut self.line);
        line.push_str(if entry.from == Side::Client { "client ->" } else { "server <-" });
        if let Some(http) = &entry.http {
            if let (Some(method), Some(path)) = (&http.method, &http.path) {
                line.extend([" ", method.as_str(), " ", clip(path, MAX_NAME)]);
            }
            line.extend(http.status.iter().flat_map(|status| [" ", status.as_str()]));
        }
        match &entry.event {
            Event::Frame(frame) if whole_frames => excerpt(line, " ", frame, MAX_FRAME),
            Event::Frame(_) if entry.cut.is_some() => line.push_str(" a frame over the size limit"),
            Event::Frame(_) if matches!(seen.payload, Some(Ok(_))) => {
                for (envelope, role) in seen.messages().take(MAX_OF_BATCH) {
                    self.describe_message(entry, envelope, role);
                }
            }
            Event::Frame(frame) => excerpt(line, " malformed: ", frame, MAX_NAME),
            Event::Stderr(text) => line.extend([" stderr: ", clip(text, MAX_FRAME)]),
            Event::Dropped(text) => excerpt(line, " not sent: ", text.as_bytes(), MAX_NAME),
            Event::Closed(reason) => line.extend([" closed: ", reason]),
            Event::Head | Event::Started(_) | Event::Gap(_) => {}
        }
        self.line.extend(entry.injected.iter().flat_map(|rule| [" (injected: ", rule, ")"]));
    }

    fn describe_message(&mut self, entry: &Entry, envelope: &Envelope<'_>, role: Role) {
        let (start, line) = (self.line.len(), &mut self.line);
        match envelope.message() {
            Ok(Message::Request { id, method, params }) => {
                let subject =
                    params.and_then(|it| it.get("name").as_str().or(it.get("uri").as_str()));
                for word in [method].into_iter().chain(subject) {
                    line.extend([" ", clip(word, MAX_NAME)]);
                }
                line.extend([" id=", clip(id.as_json(), MAX_NAME)]);
                if let Role::Request { key, .. } = role {
                    self.open.insert(key, (line[start..].into(), entry.time));
                }
            }
            Ok(Message::Notification { method, .. }) => line.extend([" ", clip(method, MAX_NAME)]),
            Ok(Message::Response { id, outcome: body }) => {
                let (request, outcome) = match role {
                    Role::Reply { request, outcome } => (self.open.get(&request), outcome),
                    _ => (None, Outcome::of_response(body)),
                };
                match (request, id) {
                    (Some((request, _)), _) => line.push_str(request),
                    (None, Some(id)) => line.extend([" id=", clip(id.as_json(), MAX_NAME)]),
                    (None, None) => {}
                }
                describe_outcome(line, body.err(), outcome);
                if let (Some((_, Some(asked))), Some(answered)) = (request, entry.time) {
                    let micros = answered.duration_since(*asked).as_micros().max(0) as u64;
                    let _ = write!(line, " in {}.{:03} ms", micros / 1000, micros % 1000);
                }
            }
            Err(fault) => _ = write!(line, " invalid: {fault}"),
        }
    }
}

fn describe_outcome(line: &mut String, error: Option<&Json<'_>>, outcome: Outcome) {
    let Some(error) = error else {
        return line.push_str(match outcome {
            Outcome::ToolError => " isError",
            Outcome::InputRequired => " input_required",
            Outcome::Task => " task",
            Outcome::TimedOut => " too late",
            _ => " ok",
        });
    };
    line.extend([
        " error ",
        clip(error.member("code").map_or("", |code| code.raw().get()), MAX_NAME),
    ]);
    line.extend([": ", clip(error.get("message").as_str().unwrap_or_default(), MAX_TEXT)]);
}

fn excerpt(line: &mut String, label: &str, frame: &[u8], limit: usize) {
    let (start, rest) = frame.split_at(frame.len().min(limit));
    line.extend([label, &String::from_utf8_lossy(start)]);
    if !rest.is_empty() {
        let _ = write!(line, " ... and {} more bytes", rest.len());
    }
}
