//! One conversation's state, and which checks each of its messages goes through.

use serde_json::value::RawValue;

use super::{
    Finding,
    recent::Recent,
    report::{Path, Report},
    route::{Route, Transport},
    rules::{
        calls::{self, Definitions, Tools},
        capabilities, encoding, errors, features,
        forms::Forms,
        framing::Lines,
        headers,
        http::Streams,
        ids::{Call, Requests},
        lifecycle::Session,
        logging::Logging,
        methods,
        pagination::Cursors,
        progress::Tokens,
        rounds::Rounds,
        shape, subscriptions,
        tasks::Tasks,
        values::GivenUris,
    },
    tree::{self, Json},
};
use crate::protocol::{Entry, Envelope, Malformed, Message, Payload, Revision, Side, code, shapes};

/// A message, with what the checks need to know of its circumstances.
#[derive(Clone, Copy)]
pub struct Seen<'a> {
    pub from: Side,
    /// The method; of a response, that of its request, or empty if that is not a standard one.
    pub method: &'a str,
    /// The params, the result or the error.
    pub body: &'a Json<'a>,
    /// The body as it was spelled.
    pub raw: Option<&'a RawValue>,
    pub revision: Revision,
    pub route: Route,
    /// Whether everything that came before it was seen. If not, absence proves nothing.
    pub whole: bool,
    /// It has no time, so its file may be an excerpt.
    pub is_hand_written: bool,
}

/// The schemas that conversations have in common, so that each is examined and compiled once.
#[derive(Default)]
pub struct Shared {
    tools: Definitions,
    forms: Forms,
}

#[derive(Default)]
pub struct Conversation {
    pub last_line: u64,
    /// A message was missed, or could not be read.
    has_gap: bool,
    /// Whether each side has sent a batch.
    has_batched: [bool; 2],
    reported: Recent<()>,
    lines: Lines,
    transport: Transport,
    streams: Streams,
    session: Session,
    requests: Requests,
    tokens: Tokens,
    cursors: Cursors,
    logging: Logging,
    rounds: Rounds,
    tasks: Tasks,
    tools: Tools,
    uris: GivenUris,
}

/// What the checks of one entry share.
struct Context<'a> {
    entry: &'a Entry,
    route: Route,
    shared: &'a mut Shared,
    report: &'a mut Report,
}

impl Conversation {
    pub fn new(has_gap: bool) -> Self {
        Self { has_gap, ..Self::default() }
    }

    /// Whether this fault has not been reported lately.
    pub fn is_news(&mut self, finding: &Finding) -> bool {
        let key = tree::hash((finding.rule, finding.from, &finding.message));
        let is_news = self.reported.get(key).is_none();
        self.reported.insert(key, ());
        is_news
    }

    pub fn observe(
        &mut self,
        entry: &Entry,
        payload: Option<&Result<Payload<'_>, Malformed>>,
        shared: &mut Shared,
        report: &mut Report,
    ) {
        self.last_line = report.line;
        let route = self.transport.route(entry);
        report.revision = self.revision(route).unwrap_or(report.revision);
        let mut cx = Context { entry, route, shared, report };
        if self.streams.check(entry, payload, route, &self.session, cx.report)
            && let Some(payload) = payload
        {
            self.frame(payload, &mut cx);
        }
        if !cx.report.findings.is_empty() {
            self.requests.faulted(entry.from);
            self.uris.excuse(cx.report);
            // That fault, and not a missing handshake, is what a hand-written file is about.
            self.session.is_excerpt = true;
        }
        if let Some(over) = self.transport.remember(entry, cx.route, cx.report) {
            self.requests.abandon(over);
            if cx.route.opens_session && cx.route.is_refusal() {
                self.session.refused();
            }
        }
    }

    pub fn finish(self) -> Vec<Finding> {
        let mut report = Report::new(self.last_line, Side::Server);
        if self.transport.is_one_conversation() {
            self.requests.finish(&mut report);
        }
        if self.is_whole() {
            self.session.finish(&mut report);
        }
        report.findings
    }

    fn is_whole(&self) -> bool {
        !self.has_gap && self.transport.is_one_conversation()
    }

    /// The revision of a message that does not name its own, if that is known.
    fn revision(&self, route: Route) -> Option<Revision> {
        let settled = self.session.revision().filter(|_| self.transport.is_one_conversation());
        settled.or(route.revision)
    }

    pub fn miss_both(&mut self) {
        self.miss(Side::Client, 1);
        self.miss(Side::Server, 1);
    }

    fn miss(&mut self, from: Side, messages: usize) {
        self.has_gap |= messages > 0;
        self.requests.missed(from, messages);
    }

    fn frame(&mut self, payload: &Result<Payload<'_>, Malformed>, cx: &mut Context<'_>) {
        let from = cx.entry.from;
        let payload = match self.lines.check(cx.entry, payload, cx.report) {
            Ok(payload) => payload,
            Err(unread) => return self.miss(from, unread.messages),
        };
        let is_batch = matches!(payload, Payload::Batch(_));
        if is_batch {
            let is_provoked = self.has_gap || self.has_batched[from.other() as usize];
            methods::check_batch(payload, self.revision(cx.route), is_provoked, cx.report);
            self.has_batched[from as usize] = true;
        }
        for (index, envelope) in payload.envelopes().enumerate() {
            cx.report.batch_index = is_batch.then_some(index);
            self.message(&envelope, cx);
        }
    }

    fn message(&mut self, envelope: &Envelope<'_>, cx: &mut Context<'_>) {
        let (from, errors) = (cx.entry.from, cx.report.errors);
        let Some(message) = encoding::check_envelope(envelope, cx.report) else {
            return self.miss(from, 1);
        };
        let (key, raw): (_, Option<&RawValue>) = match &message {
            Message::Request { params, .. } | Message::Notification { params, .. } => {
                ("params", *params)
            }
            Message::Response { outcome: Ok(result), .. } => ("result", Some(result)),
            Message::Response { outcome: Err(error), .. } => ("error", Some(error)),
        };
        let (path, mut mended) = (Path::Root.key(key), String::new());
        let body = match raw {
            _ if cx.report.errors > errors => None,
            Some(raw) => encoding::decode(raw.get(), &mut mended, &path, cx.report),
            None => Some(Json::Object(Default::default())),
        };
        let revision = self.revision(cx.route).unwrap_or(Revision::LATEST_HANDSHAKE);
        let (route, whole) = (cx.route, self.is_whole());
        let is_hand_written = cx.entry.time.is_none();
        let seen = body.as_ref().map(|body| Seen {
            from,
            method: "",
            body,
            raw,
            revision,
            route,
            whole,
            is_hand_written,
        });
        match message {
            Message::Request { id, method, .. } => {
                self.session.excuse_initialized(&method);
                let mut call = Call::new(&id, route, cx.report);
                match seen {
                    Some(seen) => self.request(Seen { method: &method, ..seen }, &mut call, cx),
                    None => self.has_gap |= method == "initialize",
                }
                call.is_awaited &= cx.report.errors == errors && !self.session.lacks_opening();
                if from == Side::Client {
                    cx.route.carry(&call, &method);
                }
                self.requests.open(id, call, whole, cx.report);
            }
            Message::Notification { method, .. } => {
                self.session.notified(from, &method, whole, cx.report);
                if let Some(seen) = seen {
                    self.notification(Seen { method: &method, ..seen }, cx.report);
                }
            }
            Message::Response { id, outcome } => {
                let is_error = outcome.is_err();
                let call = self.requests.settle(id.as_ref(), is_error, route, whole, cx.report);
                let is_understood =
                    call.as_ref().is_some_and(|call| call.revision.is_some() && !call.must_fail);
                match (call, seen) {
                    (Some(call), Some(seen)) => self.response(seen, &call, is_error, cx),
                    (Some(call), None) => self.has_gap |= call.name() == "initialize",
                    (None, _) => {}
                }
                let is_sound = is_understood && seen.is_some() && cx.report.errors == errors;
                if !is_error && !is_sound {
                    self.cursors.missed();
                }
            }
        }
    }

    fn request(&mut self, seen: Seen<'_>, call: &mut Call, cx: &mut Context<'_>) {
        let report = &mut *cx.report;
        if seen.method == "initialize" {
            self.requests.forget_ended();
        }
        let Some(revision) = self.session.request(&seen, report) else { return };
        let seen = &Seen { revision, ..seen };
        (report.revision, call.revision) = (revision, Some(revision));
        let Ok(method) = methods::check(seen, true, report) else {
            (call.revision, call.is_awaited) = (None, false);
            return;
        };
        call.method = method;
        call.must_fail = shape::check_params(seen, shapes::REQUEST, method, report);
        self.tokens.request(seen, call, &self.requests, report);
        self.logging.request(seen, call);
        capabilities::request(seen, call, &self.session, report);
        call.asks_for_task = !seen.body.get("task").is_null();
        call.subject = headers::subject(seen).and_then(tree::key).unwrap_or_default();
        let tool = self.tools.find(seen.method, call, &mut cx.shared.tools);
        if let Some(http) = &cx.entry.http {
            call.must_fail |= headers::check_routing(seen, &http.headers, tool.as_deref(), report);
        }
        if let Some(tool) = tool {
            tool.check_call(seen, &self.session, report);
        }
        if method.is_some() {
            self.rounds.request(seen, call, &mut cx.shared.forms, report);
        }
        match call.name() {
            "subscriptions/listen" => subscriptions::request(seen, call),
            "sampling/createMessage" => features::check_sampling(seen.body, &Path::PARAMS, report),
            "elicitation/create" => call.form = cx.shared.forms.keep(seen.body),
            name if name.ends_with("/list") => self.cursors.request(seen, call, report),
            _ => {}
        }
        call.is_awaited = !matches!(seen.method, "subscriptions/listen" | "server/discover");
    }

    fn notification(&mut self, seen: Seen<'_>, report: &mut Report) {
        let seen = &Seen { revision: self.session.notification_revision(&seen), ..seen };
        report.revision = seen.revision;
        let Ok(method) = methods::check(seen, false, report) else { return };
        let errors = report.errors;
        shape::check_params(seen, shapes::NOTIFICATION, method, report);
        if seen.method == "notifications/tools/list_changed" {
            self.tools = Tools::default();
        }
        let Some(method) = method.filter(|_| report.errors == errors) else { return };
        if !self.session.has_both_eras() {
            capabilities::notification(seen, method, &self.session, report);
        }
        subscriptions::notification(seen, &self.requests, report);
        match method.name {
            _ if report.errors > errors => {}
            "notifications/progress" => self.tokens.notification(seen, &self.requests, report),
            "notifications/cancelled" => self.requests.cancel(seen, report),
            "notifications/message" if !self.session.has_both_eras() => {
                self.logging.notification(seen, &self.requests, report);
            }
            "notifications/tasks" | "notifications/tasks/status" => {
                self.tasks.check(seen, &Path::PARAMS, report);
            }
            _ => {}
        }
    }

    fn response(&mut self, seen: Seen<'_>, call: &Call, is_error: bool, cx: &mut Context<'_>) {
        let report = &mut *cx.report;
        let names_versions =
            is_error && seen.body.get("code").as_i64() == Some(code::UNSUPPORTED_VERSION);
        // Whatever version was asked for, this refusal is the one of 2026-07-28.
        let Some(asked_in) = call.revision.or(names_versions.then_some(Revision::LATEST)) else {
            return;
        };
        let seen = Seen { method: call.name(), ..seen };
        let revision = self.session.response(&seen, asked_in, is_error, report);
        let seen = &Seen { revision, ..seen };
        report.revision = revision;
        capabilities::response(seen, call, is_error, report);
        if is_error {
            return errors::check(seen, call, &self.session, report);
        }
        if errors::check_served(seen, call, report) {
            return;
        }
        let errors = report.errors;
        let Some(outcome) = shape::check_result(seen, call, report) else { return };
        match (outcome, seen.method) {
            (shape::Outcome::InputRequired, _) => {
                self.rounds.result(seen, call, &mut cx.shared.forms, report)
            }
            (shape::Outcome::Task, _) => {
                self.tokens.keep(call);
                self.tasks.created(seen, call, report);
            }
            (_, "tools/call") if report.errors == errors => {
                let tool = self.tools.find(seen.method, call, &mut cx.shared.tools);
                calls::check_result(seen, tool, report);
            }
            (_, "tools/list") => self.tools.list(seen, &mut cx.shared.tools, report),
            (_, "elicitation/create") if report.errors == errors => {
                cx.shared.forms.check(call.form, seen.body, &Path::RESULT, report);
            }
            (_, "logging/setLevel") => {
                self.logging.confirm(call);
                shape::check_empty(seen.body, report);
            }
            (_, "ping" | "resources/subscribe" | "resources/unsubscribe") => {
                shape::check_empty(seen.body, report);
            }
            (_, "subscriptions/listen") => subscriptions::result(seen, call, report),
            (_, "completion/complete") => features::check_completion(seen.body, report),
            (_, "roots/list") => features::check_roots(seen.body, &Path::RESULT, report),
            (_, "tasks/get") => self.tasks.check(seen, &Path::RESULT, report),
            _ => {}
        }
        if seen.method.ends_with("/list") {
            self.cursors.result(seen, call, report);
        }
    }
}
