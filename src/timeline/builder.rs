//! Turns what the tracker observes into rows, and puts each finding on the row of its message.

use super::{Kind, Part, Row, Rows, Summary, label};
use crate::{
    conversation::{Cancelled, Carrier, Ended, Observation, Outcome, RequestKey, Role, Tracker},
    lint::{Finding, Linter},
    protocol::{Entry, Envelope, Event, Id, Malformed, Message, Payload, Side},
    text::{Escaped, clip},
    traffic::{Cause, Located, Mistake},
};

const MAX_START_BYTES: usize = 4096;

#[derive(Default)]
pub struct Timeline {
    pub rows: Rows,
    pub summary: Summary,
    tracker: Tracker,
    linter: Linter,
}

impl Timeline {
    /// A timeline in which every row at fault has its finding, and not just the first.
    pub fn with_repeats() -> Self {
        Self { linter: Linter::with_repeats(), ..Self::default() }
    }

    pub(super) fn emptied(&self) -> Self {
        if self.linter.repeats { Self::with_repeats() } else { Self::default() }
    }

    /// `text` is the entry as it stands in its file.
    pub fn push(&mut self, Located { entry, line, span }: &Located, text: &[u8]) {
        let seen = &self.tracker.observe(*line, entry);
        let client = self.summary.observe(seen, self.tracker.conversation(&entry.conn));
        let first_new = self.rows.next_number();
        let size = entry.cut.or(entry.frame().map(|frame| frame.len() as u64)).unwrap_or(0);
        let part = Part { line: *line, span: span.clone(), item: None, size };
        let mut add = |kind, name, subject| {
            self.rows.add(Row::of(entry, part.clone(), kind, name, subject));
        };
        match (&entry.event, &seen.payload) {
            (Event::Started(start), _) => {
                for (item, (name, text)) in label::start_parts(start).into_iter().enumerate() {
                    // Any one name or folder of a list may be the one that matters.
                    let subject = Escaped(clip(&text, MAX_START_BYTES)).to_string().into();
                    let part = Part { item: Some(item), ..part.clone() };
                    self.rows.add(Row::of(entry, part, Kind::Note, name, subject));
                }
            }
            (Event::Stderr(text), _) => add(Kind::Stderr, "stderr", label::new(text)),
            (Event::Gap(reason), _) => add(Kind::Note, "gap", label::new(reason)),
            (Event::Dropped(frame), _) => add(Kind::Note, "not sent", label::new(frame)),
            (Event::Closed(reason), _) => add(Kind::Closed, "closed", label::new(reason)),
            (Event::Frame(frame), _) if entry.cut.is_some() => {
                add(Kind::Cut, "cut frame", label::frame(frame));
            }
            (_, Some(Ok(payload))) if !seen.roles.is_empty() => {
                for (index, (envelope, role)) in seen.messages().enumerate() {
                    let item = matches!(payload, Payload::Batch(_)).then_some(index);
                    let size = item.map_or(size, |_| envelope.text().len() as u64);
                    self.message(seen, Part { item, size, ..part.clone() }, envelope, role);
                }
            }
            (_, Some(Err(Malformed::Blank))) if entry.http.is_some() => self.http(seen, part, None),
            (Event::Frame(frame), _) => {
                self.malformed(seen, part, frame, seen.roles.first().copied());
            }
            (Event::Head, _) => self.http(seen, part, None),
        }
        for number in first_new..self.rows.next_number() {
            self.rows[number].client.clone_from(&client);
        }
        let findings = self.linter.observe_stored(seen, text);
        self.conclude(&seen.ended, findings);
    }

    /// Gives a row to a line that is not an entry.
    pub fn push_mistake(&mut self, Mistake { line, cause }: &Mistake) {
        let subject = label::new(&cause.to_string());
        self.rows.add(Row { subject, ..Row::new(Kind::Note, Side::Server, *line, "unreadable") });
        self.summary.unreadable += u64::from(!matches!(cause, Cause::Torn));
    }

    /// Ends the file, and with it the requests in flight. If the recording `continues` in another
    /// file, their outcome is unknown.
    pub(super) fn finish(&mut self, continues: bool) {
        if continues {
            let gap = Entry::new(Side::Server, Event::Gap(String::new()));
            let ended = self.tracker.observe(u64::MAX, &gap).ended;
            self.conclude(&ended, Vec::new());
        }
        let ended = self.tracker.finish();
        let findings = self.linter.finish(&ended);
        self.conclude(&ended, findings);
    }

    /// Applies what has ended without a reply, and the findings.
    fn conclude(&mut self, ended: &Ended, findings: Vec<Finding>) {
        for ending in &ended.requests {
            self.end_request(ending.request, ending.outcome);
        }
        self.summary.conclude(ended, &findings);
        findings.into_iter().for_each(|finding| self.rows.add_finding(finding));
    }

    fn message(&mut self, seen: &Observation<'_>, part: Part, envelope: &Envelope<'_>, role: Role) {
        let (entry, is_refusal) = (seen.entry, seen.route.is_refusal());
        let (kind, method, params) = match (role, envelope.message()) {
            (Role::Reply { request, outcome }, _) => {
                let Some(number) = self.rows.resume(request) else { return };
                let row = self.rows.attach(number, entry, part);
                (row.answer, row.end) = (label::answer(envelope, is_refusal), entry.time);
                return self.end_request(request, outcome);
            }
            (Role::Stray(_), _) if is_refusal => {
                return self.http(seen, part, Some(label::answer(envelope, true)));
            }
            (Role::Other, _) | (_, Err(_)) => {
                return self.malformed(seen, part, envelope.text().as_bytes(), Some(role));
            }
            (_, Ok(Message::Response { id, outcome })) => {
                let id = label::new(&format!("to id {}", id.map_or("null", Id::as_json)));
                let row = Row::of(entry, part, Kind::Reply, "reply", id);
                let number = self.rows.add(Row { answer: label::answer(envelope, false), ..row });
                return self.set_outcome(number, Outcome::of_response(outcome));
            }
            (_, Ok(Message::Request { method, params, .. })) => (Kind::Request, method, params),
            (_, Ok(Message::Notification { method, params })) => {
                (Kind::Notification, method, params)
            }
        };
        let row = Row::of(entry, part, kind, method, label::subject(method, params));
        self.summary.add_method(&row.name);
        self.add_with_role(seen, row, role);
    }

    /// Adds a frame that is not a valid message. The tracker may still have given it a role.
    fn malformed(&mut self, seen: &Observation<'_>, part: Part, frame: &[u8], role: Option<Role>) {
        let http = seen.entry.http.as_deref();
        let has_head = http.is_some_and(|http| http.method.is_some() || http.status.is_some());
        if has_head && (seen.route.is_refusal() || seen.route.carrier == Carrier::Other) {
            return self.http(seen, part, Some(label::frame(frame)));
        }
        let row = Row::of(seen.entry, part, Kind::Malformed, "malformed", label::frame(frame));
        let number = self.add_with_role(seen, row, role.unwrap_or(Role::Other));
        // A request gets its outcome from its reply, and a POST from its response.
        if self.rows[number].request.is_none() && http.is_none_or(|http| http.method.is_none()) {
            self.set_outcome(number, Outcome::Error);
        }
    }

    fn add_with_role(&mut self, seen: &Observation<'_>, mut row: Row, role: Role) -> usize {
        let mut named = None;
        match role {
            Role::Request { key, .. } => row.request = Some(key),
            Role::Progress(request) | Role::Notification(request) => named = request,
            Role::Cancellation(Cancelled::Request(request, outcome)) => {
                named = Some(request);
                if let Some(number) = self.rows.resume(request) {
                    self.rows[number].end = seen.entry.time;
                    self.set_outcome(number, outcome);
                }
            }
            Role::Cancellation(_) | Role::Reply { .. } | Role::Stray(_) | Role::Other => {}
        }
        let request = named.or(seen.route.request().filter(|_| row.from == Side::Server));
        row.belongs_to = request.and_then(|request| self.rows.of_request(request));
        self.rows.add(row)
    }

    /// Adds an HTTP request, response or event that carries no message of the conversation.
    fn http(&mut self, seen: &Observation<'_>, part: Part, body: Option<Box<str>>) {
        let (entry, route) = (seen.entry, &seen.route);
        let Some(http) = &entry.http else { return };
        let Some(status) = http.status else {
            let name = http.method.as_ref().map_or("event", http::Method::as_str);
            let path = label::new(http.path.as_deref().unwrap_or(""));
            self.rows.add(Row::of(entry, part, Kind::Http, name, path));
            return;
        };
        let request = route.request().and_then(|request| self.rows.of_request(request));
        // A POST that answers the server is in the row of the server's request. If the POST is
        // refused, the refusal gets a row of its own and that request keeps its outcome.
        let joins = |&number: &usize| !route.is_refusal() || self.rows[number].request.is_none();
        let number = match request.or_else(|| self.rows.at_line(route.line, 0).filter(joins)) {
            Some(number) => number,
            None => self.rows.add(Row::of(entry, part.clone(), Kind::Http, "response", "".into())),
        };
        let row = self.rows.attach(number, entry, part);
        if route.is_refusal() || row.kind == Kind::Http {
            row.answer = body.unwrap_or_else(|| status.canonical_reason().unwrap_or("").into());
            row.end = entry.time.filter(|_| row.parts.len() > 1);
            if row.request.is_none() {
                self.set_outcome(number, Outcome::of_status(status).unwrap_or(Outcome::Ok));
            }
        }
    }

    fn end_request(&mut self, request: RequestKey, outcome: Outcome) {
        let Some(mut number) = self.rows.of_request(request) else { return };
        // A taken row is repeated only if its outcome changes; a cancelled one has it already.
        if self.rows[number].outcome != Some(outcome) {
            number = self.rows.resume(request).unwrap_or(number);
            self.set_outcome(number, outcome);
        }
        self.summary.unknown += u64::from(outcome == Outcome::Unknown);
        self.summary.rank_by_duration(&self.rows[number]);
        self.rows.retire(request);
    }

    /// Every outcome is set here, so that the summary counts exactly the rows that have failed.
    fn set_outcome(&mut self, number: usize, outcome: Outcome) {
        let row = &mut self.rows[number];
        self.summary.failed -= u64::from(row.failed());
        row.outcome = Some(outcome);
        self.summary.failed += u64::from(row.failed());
    }
}
