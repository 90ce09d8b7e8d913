//! Turns entries into rows: each reply joins its request, and each finding its message.

use std::{collections::VecDeque, sync::Arc};

use foldhash::HashMap;
use http::StatusCode;
use serde_json::value::RawValue;

use super::{Kind, Outcome, Part, Row, Rows, Summary, gist};
use crate::{
    lint::{Finding, Linter},
    protocol::{Entry, Envelope, Event, Id, Malformed, Message, Payload, Side, json::Members},
    traffic::{Cause, Located, Mistake},
};

#[derive(Default)]
pub struct Timeline {
    pub rows: Rows,
    pub summary: Summary,
    tracker: crate::conversation::Tracker,
    linter: Linter,
    conversations: HashMap<Option<Arc<str>>, Open>,
}

/// What a conversation still waits for. Rows go by their numbers.
#[derive(Default)]
struct Open {
    conn: Option<Arc<str>>,
    /// Its place in the summary, once it has had a request.
    place: Option<usize>,
    /// Requests by sender and id. Those that share an id are answered in turn.
    requests: HashMap<(Side, Id), VecDeque<usize>>,
    /// HTTP requests whose status has yet to come.
    exchanges: HashMap<u64, usize>,
}

impl Timeline {
    /// `text` is the entry as it stands in its file.
    pub fn push(&mut self, located: &Located, text: &[u8]) {
        let Located { entry, line, span } = located;
        let payload = entry.frame().map(|frame| Payload::parse(frame));
        self.summary.frames += u64::from(payload.is_some());
        if let Some(time) = entry.time {
            self.summary.time(time);
        }
        let open = self.conversations.entry(entry.conn.clone()).or_insert_with(|| Open {
            conn: entry.conn.as_deref().map(|conn| gist::label(conn).into()),
            ..Open::default()
        });
        let exchange = entry.http.as_ref().filter(|http| http.status.is_some());
        let mut step = Step {
            exchange: exchange.and_then(|http| open.exchanges.remove(&http.exchange)),
            rows: &mut self.rows,
            summary: &mut self.summary,
            open,
            entry,
            part: Part { line: *line, span: span.clone(), item: None },
            size: entry.cut.or(entry.frame().map(|frame| frame.len() as u64)).unwrap_or(0),
        };
        match (&entry.event, &payload) {
            (Event::Frame(frame), Some(payload)) => step.frame(frame, payload),
            (Event::Stderr(line), _) => step.remark(Kind::Stderr, "stderr", line),
            (Event::Gap(reason), _) => step.remark(Kind::Note, "gap", reason),
            (Event::Dropped(frame), _) => step.remark(Kind::Note, "not sent", frame),
            (Event::Closed(reason), _) => {
                step.open.abandon(step.rows, step.summary);
                step.remark(Kind::Closed, "closed", reason);
                self.conversations.remove(&entry.conn);
            }
            _ => step.head(),
        }
        let findings = self.linter.observe_stored(&self.tracker.observe(*line, entry), text);
        self.blame(findings);
    }

    /// Gives a row to a line that is not an entry.
    pub fn push_mistake(&mut self, Mistake { line, cause }: &Mistake) {
        let mut row = Row::new(Kind::Note, Side::Server, *line, "unreadable");
        row.subject = gist::label(&cause.to_string());
        if !matches!(cause, Cause::Torn) {
            self.summary.unreadable += 1;
        }
        self.rows.add(row);
    }

    /// Ends the recording: whatever still waits was never answered.
    pub fn finish(&mut self) {
        for (_, mut open) in self.conversations.drain() {
            open.abandon(&mut self.rows, &mut self.summary);
        }
        let findings = self.linter.finish(&self.tracker.finish());
        self.blame(findings);
    }

    fn blame(&mut self, findings: Vec<Finding>) {
        for finding in findings {
            self.summary.finding(finding.severity);
            self.rows.blame(finding);
        }
    }
}

impl Open {
    fn abandon(&mut self, rows: &mut Rows, summary: &mut Summary) {
        let mut numbers: Vec<_> = self.requests.drain().flat_map(|(_, numbers)| numbers).collect();
        numbers.sort_unstable();
        for number in numbers {
            if rows.get(number).is_some_and(|row| row.outcome == Some(Outcome::Waiting)) {
                let number = rows.resume(number);
                let Some(row) = rows.get(number) else { continue };
                // Hanging up is how a subscription ends.
                let stream = row.is_stream();
                row.outcome = Some(if stream { Outcome::Cancelled } else { Outcome::Unanswered });
                summary.ended(row);
            }
        }
    }
}

/// Places one entry.
struct Step<'a> {
    rows: &'a mut Rows,
    summary: &'a mut Summary,
    open: &'a mut Open,
    entry: &'a Entry,
    /// The row of the HTTP request that this entry is the response to.
    exchange: Option<usize>,
    /// The message at hand, and its size.
    part: Part,
    size: u64,
}

impl Step<'_> {
    fn frame(&mut self, frame: &[u8], payload: &Result<Payload<'_>, Malformed>) {
        match payload {
            Ok(Payload::Single(envelope)) => self.envelope(envelope),
            Ok(Payload::Batch(items)) if !items.is_empty() => {
                for (item, value) in items.iter().enumerate() {
                    (self.part.item, self.size) = (Some(item), value.get().len() as u64);
                    self.envelope(&Envelope::new(value));
                }
            }
            Err(_) if self.entry.cut.is_some() => {
                self.begin(Kind::Cut, "cut frame", gist::frame(frame));
            }
            Err(Malformed::Blank) if self.entry.http.is_some() => self.head(),
            Err(Malformed::TooDeep(id)) => self.malformed(frame, id.clone()),
            Ok(Payload::Batch(_)) | Err(_) => self.malformed(frame, None),
        }
    }

    fn envelope(&mut self, envelope: &Envelope<'_>) {
        match envelope.message() {
            Ok(Message::Request { id, method, params }) => self.call(&method, params, Some(id)),
            Ok(Message::Notification { method, params }) => self.call(&method, params, None),
            Ok(Message::Response { id, outcome }) => self.reply(id, outcome),
            Err(cause) => {
                let (cause, request_id) = (cause.to_string(), envelope.request_id());
                let reply_id = envelope.id().filter(|_| request_id.is_none());
                match reply_id.and_then(|id| self.claim(self.entry.from.other(), id)) {
                    Some(request) => self.settle(request, Outcome::Error, gist::label(&cause)),
                    None => self.malformed(envelope.text.as_bytes(), request_id),
                }
            }
        }
    }

    fn call(&mut self, method: &str, params: Option<&RawValue>, id: Option<Id>) {
        let params = gist::members(params);
        let kind = if id.is_some() { Kind::Request } else { Kind::Notification };
        let number = self.begin(kind, method, gist::subject(method, &params));
        if let Some(row) = self.rows.get(number) {
            self.summary.method(&row.name);
        }
        if let Some(id) = id {
            self.wait(number, id);
            if self.entry.from == Side::Client {
                self.learn(method, &params);
            }
        } else if method == "notifications/cancelled" {
            self.cancel(&params);
        }
    }

    fn reply(&mut self, id: Option<Id>, outcome: Result<&RawValue, &RawValue>) {
        let body = gist::members(Some(outcome.unwrap_or_else(|error| error)));
        let (ending, answer) = gist::answer(outcome.map(|_| &body).map_err(|_| &body));
        let request = id.clone().and_then(|id| self.claim(self.entry.from.other(), id));
        let Some(request) = request.or_else(|| self.refused()) else {
            let id = id.as_ref().map_or("null", Id::as_json);
            let number = self.begin(Kind::Reply, "reply", gist::label(&format!("to id {id}")));
            return self.conclude(number, ending, answer);
        };
        if let (Side::Server, Ok(_), Some(row)) = (self.entry.from, outcome, self.rows.get(request))
        {
            let method = row.name.clone();
            self.learn(&method, &body);
        }
        self.settle(request, ending, answer);
    }

    /// `id` is that of a request too broken to be one, which may yet be refused by it.
    fn malformed(&mut self, frame: &[u8], id: Option<Id>) {
        if let Some(request) = self.refused() {
            return self.settle(request, Outcome::Error, gist::frame(frame));
        }
        let number = self.begin(Kind::Malformed, "malformed", gist::frame(frame));
        if let Some(id) = id {
            self.wait(number, id);
        }
    }

    /// An HTTP request, response or event that has no message.
    fn head(&mut self) {
        let Some(http) = &self.entry.http else { return };
        let Some(status) = http.status else {
            let name = http.method.as_ref().map_or("event", http::Method::as_str);
            return self.remark(Kind::Http, name, http.path.as_deref().unwrap_or(""));
        };
        let reason = status.canonical_reason().unwrap_or("").into();
        let outcome = if self.is_refusal() { Outcome::Error } else { Outcome::Ok };
        let request = self.exchange.and_then(|number| Some((number, self.rows.get(number)?.kind)));
        match request {
            // The reply, if one is due, comes in the stream that starts here, or in another.
            Some((number, kind)) if kind != Kind::Http && outcome == Outcome::Ok => {
                self.attach(number);
            }
            Some((number, _)) => self.settle(number, outcome, reason),
            None => {
                let number = self.begin(Kind::Http, "response", Box::default());
                self.conclude(number, outcome, reason);
            }
        }
    }

    fn is_refusal(&self) -> bool {
        let status = self.entry.http.as_ref().and_then(|http| http.status);
        status.is_some_and(|status| status >= StatusCode::BAD_REQUEST)
    }

    /// The row of the HTTP request that this entry refuses.
    fn refused(&mut self) -> Option<usize> {
        let is_refusal = self.is_refusal();
        self.exchange.filter(|&number| is_refusal && self.rows.get(number).is_some())
    }

    fn cancel(&mut self, params: &Members<'_>) -> Option<()> {
        let key = (self.entry.from, Id::new(params.get("requestId")?)?);
        let number = self.open.requests.get_mut(&key)?.back_mut()?;
        self.rows.get(*number).filter(|row| row.outcome == Some(Outcome::Waiting))?;
        *number = self.rows.resume(*number);
        let row = self.rows.get(*number)?;
        (row.outcome, row.end) = (Some(Outcome::Cancelled), self.entry.time);
        Some(())
    }

    fn learn(&mut self, method: &str, body: &Members<'_>) {
        let Open { place, conn, .. } = self.open;
        let place = *place.get_or_insert_with(|| self.summary.open(conn.clone()));
        if let Some(conversation) = self.summary.listed.get_mut(place) {
            conversation.peers.learn(self.entry.from, method, body);
        }
    }

    fn wait(&mut self, number: usize, id: Id) {
        self.summary.requests += 1;
        if let Some(row) = self.rows.get(number) {
            (row.id, row.outcome) = (Some(id.clone()), Some(Outcome::Waiting));
        }
        self.open.requests.entry((self.entry.from, id)).or_default().push_back(number);
    }

    /// The request that a reply with this id is for. A cancelled one gives way to a later one.
    fn claim(&mut self, sender: Side, id: Id) -> Option<usize> {
        let (key, mut numbers) = self.open.requests.remove_entry(&(sender, id))?;
        while let Some(number) = numbers.pop_front() {
            match self.rows.get(number).and_then(|row| row.outcome) {
                Some(Outcome::Waiting | Outcome::Cancelled) if numbers.is_empty() => {}
                Some(Outcome::Waiting) => {
                    self.open.requests.insert(key, numbers);
                }
                _ => continue,
            }
            return Some(number);
        }
        None
    }

    /// Starts a row with the message at hand.
    fn begin(&mut self, kind: Kind, name: &str, subject: Box<str>) -> usize {
        let number = self.rows.add(Row {
            subject,
            conn: self.open.conn.clone(),
            start: self.entry.time,
            ..Row::new(kind, self.entry.from, self.part.line, name)
        });
        self.attach(number);
        number
    }

    /// Adds a row that has a text in place of a message.
    fn remark(&mut self, kind: Kind, name: &str, text: &str) {
        self.begin(kind, name, gist::label(text));
    }

    /// Ends a row with the message at hand.
    fn settle(&mut self, number: usize, outcome: Outcome, answer: Box<str>) {
        let number = self.rows.resume(number);
        self.attach(number);
        let Some(row) = self.rows.get(number) else { return };
        let was_open = row.is_open();
        (row.outcome, row.answer, row.end) = (Some(outcome), answer, self.entry.time);
        if was_open {
            self.summary.ended(row);
        }
    }

    /// Gives an outcome to a row that has only the message at hand.
    fn conclude(&mut self, number: usize, outcome: Outcome, answer: Box<str>) {
        if let Some(row) = self.rows.get(number) {
            (row.outcome, row.answer) = (Some(outcome), answer);
        }
    }

    fn attach(&mut self, number: usize) {
        let Some(row) = self.rows.attach(number, self.part.clone()) else { return };
        row.size = row.size.saturating_add(self.size);
        if let Some(rule) = &self.entry.injected {
            row.injected = Some(gist::label(rule));
        }
        let Some(http) = &self.entry.http else { return };
        row.status = http.status.map(|status| status.as_u16()).or(row.status);
        if http.method.is_some() {
            self.open.exchanges.insert(http.exchange, number);
        }
    }
}
