//! Which checks each message goes through, and what they remember of one conversation.

use serde_json::value::RawValue;

use super::{
    Finding,
    report::{Path, Report},
    rules::{
        calls::{self, Definitions, Tools},
        capabilities, encoding, errors, features,
        forms::Forms,
        framing::Framing,
        headers,
        http::Streams,
        ids::{self, Call, Calls},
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
use crate::{
    conversation::{Observation, Recent, Role, Route, State},
    protocol::{Entry, Envelope, Message, Payload, Revision, Side, code, shapes},
};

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
    pub role: Role,
    pub route: Route,
    /// How the conversation stood before it.
    pub state: State,
    /// It has no time, so its file may be an excerpt.
    pub is_hand_written: bool,
}

impl Seen<'_> {
    /// Whether every request that it could refer to was seen and is remembered.
    pub fn knows_requests(&self) -> bool {
        (self.state.is_whole() || self.route.is_alone()) && !self.state.has_forgotten
    }
}

/// The schemas that conversations have in common, so that each is examined and compiled once.
#[derive(Default)]
pub struct Shared {
    tools: Definitions,
    forms: Forms,
}

#[derive(Default)]
pub struct Checks {
    pub calls: Calls,
    /// A message could not be judged, so the absence of what it may have said proves nothing.
    pub has_unjudged: bool,
    /// Whether each side has sent a batch.
    has_batched: [bool; 2],
    reported: Recent<()>,
    framing: Framing,
    streams: Streams,
    session: Session,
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
    state: State,
    shared: &'a mut Shared,
    report: &'a mut Report,
}

impl Context<'_> {
    /// The revision of a message that does not name its own, if that is known.
    fn revision(&self) -> Option<Revision> {
        self.state.revision.filter(|_| self.state.is_one_conversation).or(self.route.revision)
    }
}

impl Checks {
    /// Whether this fault has not been reported lately.
    pub fn is_new(&mut self, finding: &Finding) -> bool {
        let key = tree::hash((finding.rule, finding.from, &finding.message));
        let is_new = self.reported.get(key).is_none();
        self.reported.insert(key, ());
        is_new
    }

    pub fn observe(&mut self, seen: &Observation<'_>, shared: &mut Shared, report: &mut Report) {
        let Observation { entry, mut route, .. } = *seen;
        let posted = route.request().and_then(|request| self.calls.get(request));
        route.revision = posted.and_then(|call| call.revision).or(route.revision);
        let mut cx = Context { entry, route, state: self.judged(seen.state), shared, report };
        cx.report.revision = cx.revision().unwrap_or(cx.report.revision);
        if self.streams.check(seen, route, cx.report)
            && let Some(payload) = &seen.payload
            && let Some(payload) = self.framing.check(entry, payload, cx.report)
        {
            self.frame(payload, seen, &mut cx);
        }
        if !report.findings.is_empty() {
            self.uris.excuse(report);
            // That fault, and not a missing handshake, is what a hand-written file is about.
            self.session.is_excerpt = true;
        }
        self.streams.remember(entry, report);
        self.calls.update(seen, report);
    }

    pub fn finish(self, state: State) -> Vec<Finding> {
        let mut report = Report::new(0, Side::Server);
        if state.is_one_conversation {
            self.calls.finish(&mut report);
        }
        if self.judged(state).is_whole() {
            self.session.finish(state, &mut report);
        }
        report.findings
    }

    fn judged(&self, state: State) -> State {
        State { has_gap: state.has_gap || self.has_unjudged, ..state }
    }

    fn frame(&mut self, payload: &Payload<'_>, seen: &Observation<'_>, cx: &mut Context<'_>) {
        let from = cx.entry.from;
        let is_batch = matches!(payload, Payload::Batch(_));
        if is_batch {
            let is_provoked = cx.state.has_gap || self.has_batched[from.other() as usize];
            methods::check_batch(payload, cx.revision(), is_provoked, cx.report);
            self.has_batched[from as usize] = true;
        }
        for (index, (envelope, role)) in seen.messages().enumerate() {
            cx.report.batch_index = is_batch.then_some(index);
            self.message(&envelope, role, cx);
        }
    }

    fn message(&mut self, envelope: &Envelope<'_>, role: Role, cx: &mut Context<'_>) {
        let (from, errors) = (cx.entry.from, cx.report.errors);
        let Some(message) = encoding::check_envelope(envelope, cx.report) else {
            self.has_unjudged = true;
            return;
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
        let state = self.judged(cx.state);
        let seen = body.as_ref().map(|body| Seen {
            from,
            method: "",
            body,
            raw,
            revision: cx.revision().unwrap_or(Revision::LATEST_HANDSHAKE),
            role,
            route: cx.route,
            state,
            is_hand_written: cx.entry.time.is_none(),
        });
        match (message, role) {
            (Message::Request { id, method, .. }, Role::Request { key, reuse }) => {
                self.session.excuse_initialized(&method);
                let mut call = Call::new(key, id, cx.report);
                match seen {
                    Some(seen) => self.request(Seen { method: &method, ..seen }, &mut call, cx),
                    None => self.has_unjudged |= method == "initialize",
                }
                call.is_awaited &= cx.report.errors == errors && !self.session.lacks_opening();
                self.calls.open(call, reuse, state, cx.report);
            }
            (Message::Notification { method, .. }, _) => {
                self.session.notified(from, &method, state, cx.report);
                if let Some(seen) = seen {
                    self.notification(Seen { method: &method, ..seen }, cx.report);
                }
            }
            (Message::Response { outcome, .. }, _) => {
                let is_error = outcome.is_err();
                let call = self.calls.answer(role, is_error, self.has_unjudged, cx.report);
                let is_understood =
                    call.as_ref().is_some_and(|call| call.revision.is_some() && !call.must_fail);
                match (call, seen) {
                    (Some(call), Some(seen)) => self.response(seen, &call, is_error, cx),
                    (Some(call), None) => self.has_unjudged |= call.name() == "initialize",
                    (None, _) => {}
                }
                let is_sound = is_understood && seen.is_some() && cx.report.errors == errors;
                if !is_error && !is_sound {
                    self.cursors.missed();
                }
            }
            (Message::Request { .. }, _) => {}
        }
    }

    fn request(&mut self, seen: Seen<'_>, call: &mut Call, cx: &mut Context<'_>) {
        let report = &mut *cx.report;
        let Some(revision) = self.session.request(&seen, report) else { return };
        let seen = &Seen { revision, ..seen };
        (report.revision, call.revision) = (revision, Some(revision));
        let Ok(method) = methods::check(seen, true, report) else {
            (call.revision, call.is_awaited) = (None, false);
            return;
        };
        call.method = method;
        call.must_fail = shape::check_params(seen, shapes::REQUEST, method, report);
        self.tokens.request(seen, call, &self.calls, report);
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
        if !self.session.has_both_eras(seen.state) {
            capabilities::notification(seen, method, &self.session, report);
        }
        subscriptions::notification(seen, &self.calls, report);
        match method.name {
            _ if report.errors > errors => {}
            "notifications/progress" => self.tokens.notification(seen, &self.calls, report),
            "notifications/cancelled" => ids::check_cancellation(seen, &self.calls, report),
            "notifications/message" if !self.session.has_both_eras(seen.state) => {
                self.logging.notification(seen, &self.calls, report);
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
