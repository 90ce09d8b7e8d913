//! Which checks each message goes through, and what they remember of one conversation.

use serde_json::value::RawValue;

use super::{
    Finding,
    report::{Path, Report},
    rules::{
        calls, capabilities, encoding, errors, features, forms, framing, headers, http,
        ids::{self, Call},
        lifecycle, logging, methods, pagination, process, progress, proxies, rounds, shape,
        subscriptions, tasks, values,
    },
    tree::{self, Json},
};
use crate::{
    conversation::{Observation, Outcome, Recent, Role, Route, State},
    protocol::{Entry, Envelope, Message, Payload, Revision, Side, code},
};

/// A message, with what the checks need to know of its circumstances.
#[derive(Clone, Copy)]
pub struct Seen<'a> {
    pub entry: &'a Entry,
    pub from: Side,
    /// The method; of a response, that of its request, or empty if that is not a standard one.
    pub method: &'a str,
    /// The params, the result or the error.
    pub body: &'a Json<'a>,
    /// The body as it was spelled.
    pub raw: Option<&'a RawValue>,
    pub is_error: bool,
    pub revision: Revision,
    pub role: Role,
    pub route: Route,
    /// How the conversation stood before it.
    pub state: State,
}

impl Seen<'_> {
    /// The revision of a message that does not name its own, if that is known.
    pub fn known_revision(&self) -> Option<Revision> {
        self.state.revision.filter(|_| self.state.is_one_conversation).or(self.route.revision)
    }
}

/// The schemas that conversations have in common, so that each is examined and compiled once.
#[derive(Default)]
pub struct Shared {
    tools: calls::Definitions,
    forms: forms::Forms,
}

#[derive(Default)]
pub struct Checks {
    pub calls: ids::Calls,
    pub process: process::Process,
    sessions: proxies::Sessions,
    /// Whether each side has sent a batch.
    has_batched: [bool; 2],
    reported: Recent<()>,
    framing: framing::Framing,
    streams: http::Streams,
    session: lifecycle::Session,
    tokens: progress::Tokens,
    cursors: pagination::Cursors,
    /// The level that the server has confirmed for the session.
    log_level: Option<usize>,
    rounds: rounds::Rounds,
    tasks: tasks::Tasks,
    tools: calls::Tools,
    uris: values::GivenUris,
}

impl Checks {
    /// Whether this fault has not been reported lately.
    pub fn is_new(&mut self, finding: &Finding) -> bool {
        let key = tree::hash((finding.rule, finding.from, &finding.message));
        let is_new = self.reported.get(key).is_none();
        self.reported.insert(key, ());
        is_new
    }

    pub fn observe(
        &mut self,
        observed: &Observation<'_>,
        shared: &mut Shared,
        report: &mut Report,
    ) {
        let Observation { entry, mut route, state, .. } = *observed;
        let posted = route.request().and_then(|request| self.calls.open.get(&request));
        route.revision = posted.and_then(|call| call.revision).or(route.revision);
        let (from, body, role, revision) = (entry.from, &Json::Null, Role::Other, report.revision);
        let mut seen = Seen {
            entry,
            from,
            method: "",
            body,
            raw: None,
            is_error: false,
            revision,
            role,
            route,
            state,
        };
        seen.revision = seen.known_revision().unwrap_or(revision);
        report.revision = seen.revision;
        if self.streams.check(observed, route, report)
            && let Some(payload) = self.framing.check(observed, report)
        {
            let is_batch = matches!(payload, Payload::Batch(_));
            if is_batch {
                let is_provoked =
                    self.judged(state).has_gap || self.has_batched[from.other() as usize];
                methods::check_batch(&seen, payload, is_provoked, report);
                self.has_batched[from as usize] = true;
            }
            for (index, (envelope, role)) in observed.messages().enumerate() {
                report.batch_index = is_batch.then_some(index);
                let seen = Seen { role, state: self.judged(state), ..seen };
                self.message(&envelope, seen, shared, report);
            }
        }
        if !report.findings.is_empty() {
            self.uris.excuse(report);
            // A hand-written file is about the fault that it shows, and may leave out the handshake.
            self.session.is_excerpt = true;
        }
        self.sessions.observe(observed);
        self.streams.remember(entry, report);
        self.calls.update(observed, report);
    }

    pub fn finish(self, state: State) -> impl Iterator<Item = Finding> {
        let mut report = Report::new(0, Side::Server);
        if self.judged(state).is_whole() {
            self.session.finish(state, &mut report);
        }
        self.sessions.finish(&mut report);
        let mut unanswered =
            Vec::from_iter(self.calls.finish().filter(|_| state.is_one_conversation));
        let end = self.process.finish(unanswered.iter().any(|it| it.from == Side::Server));
        // A crash explains the requests that it left unanswered.
        unanswered.retain(|_| end.as_ref().is_none_or(|it| it.rule != process::SERVER_CRASH.name));
        unanswered.into_iter().chain(end).chain(report.findings)
    }

    /// To the rules, a message that could not be judged is as good as missing.
    fn judged(&self, state: State) -> State {
        State { has_gap: state.has_gap || self.calls.has_unjudged, ..state }
    }

    fn message(
        &mut self,
        envelope: &Envelope<'_>,
        seen: Seen<'_>,
        shared: &mut Shared,
        report: &mut Report,
    ) {
        let errors = report.errors;
        let Some(message) = encoding::check_envelope(envelope, report) else {
            self.calls.has_unjudged = true;
            return;
        };
        let (key, method, raw) = match &message {
            Message::Request { method, params, .. } | Message::Notification { method, params } => {
                ("params", &**method, *params)
            }
            Message::Response { outcome: Ok(result), .. } => ("result", "", Some(*result)),
            Message::Response { outcome: Err(error), .. } => ("error", "", Some(*error)),
        };
        let (is_error, mut mended) = (key == "error", String::new());
        let body = match raw {
            _ if report.errors > errors => None,
            Some(raw) => encoding::decode(raw.get(), &mut mended, &Path::Root.key(key), report),
            None => Some(Json::Object(Default::default())),
        };
        let decoded = body.as_ref().map(|body| Seen { method, body, raw, is_error, ..seen });
        match (&message, seen.role) {
            (Message::Request { id, .. }, Role::Request { key, .. }) => {
                self.session.excuse_initialized(method);
                let mut call = Call::new(key, id, report);
                match decoded {
                    Some(seen) => self.request(seen, &mut call, shared, report),
                    None => self.calls.has_unjudged |= method == "initialize",
                }
                call.is_awaited &= report.errors == errors && !self.session.lacks_opening();
                self.calls.open(call, &seen, report);
            }
            (Message::Notification { .. }, _) => {
                self.session.notified(&Seen { method, ..seen }, report);
                if let Some(seen) = decoded {
                    self.notification(seen, report);
                }
            }
            (Message::Response { .. }, _) => {
                let call = self.calls.answer(seen.role, is_error, report);
                match (&call, decoded) {
                    (Some(call), Some(seen)) => self.response(seen, call, shared, report),
                    (Some(call), None) => self.calls.has_unjudged |= call.name() == "initialize",
                    (None, _) => {}
                }
                let is_understood = call.is_some_and(|it| it.revision.is_some() && !it.must_fail);
                if !is_error && !(is_understood && decoded.is_some() && report.errors == errors) {
                    self.cursors.missed();
                }
            }
            (Message::Request { .. }, _) => {}
        }
    }

    fn request(
        &mut self,
        seen: Seen<'_>,
        call: &mut Call,
        shared: &mut Shared,
        report: &mut Report,
    ) {
        let Some(revision) = self.session.request(&seen, report) else { return };
        let seen = &Seen { revision, ..seen };
        (report.revision, call.revision) = (revision, Some(revision));
        let Ok(method) = methods::check(seen, report) else {
            (call.revision, call.is_awaited) = (None, false);
            return;
        };
        call.method = method;
        call.must_fail = shape::check_params(seen, method, report);
        self.tokens.request(seen, call, report);
        call.log_level = logging::asked_level(seen);
        capabilities::request(seen, call, &self.session, report);
        call.asks_for_task = !seen.body.get("task").is_null();
        call.subject = headers::subject(seen).and_then(tree::key).unwrap_or_default();
        let tool = self.tools.find(call, &mut shared.tools);
        call.must_fail |= headers::check_routing(seen, tool.as_deref(), report);
        if let Some(tool) = tool {
            tool.check_call(seen, &self.session, report);
        }
        if method.is_some() {
            self.rounds.request(seen, call, &mut shared.forms, report);
        }
        match call.name() {
            "logging/setLevel" => self.log_level = None,
            "subscriptions/listen" => call.filter = Some(subscriptions::filter(seen.body, true)),
            "sampling/createMessage" => features::check_sampling(seen.body, &Path::PARAMS, report),
            "elicitation/create" => call.form = shared.forms.keep(seen.body),
            name if name.ends_with("/list") => self.cursors.request(seen, call, report),
            _ => {}
        }
        call.is_awaited = !matches!(seen.method, "subscriptions/listen" | "server/discover");
    }

    fn notification(&mut self, seen: Seen<'_>, report: &mut Report) {
        let seen = &Seen { revision: self.session.notification_revision(&seen), ..seen };
        report.revision = seen.revision;
        let Ok(method) = methods::check(seen, report) else { return };
        let errors = report.errors;
        shape::check_params(seen, method, report);
        if seen.method == "notifications/tools/list_changed" {
            self.tools = calls::Tools::default();
        }
        let Some(method) = method.filter(|_| report.errors == errors) else { return };
        if !self.session.has_both_eras(seen.state) {
            capabilities::notification(seen, method, &self.session, report);
        }
        subscriptions::notification(seen, &mut self.calls, report);
        match method.name {
            _ if report.errors > errors => {}
            "notifications/progress" => self.tokens.notification(seen, &self.calls, report),
            "notifications/cancelled" => ids::check_cancellation(seen, &self.calls, report),
            "notifications/message" if !self.session.has_both_eras(seen.state) => {
                logging::check(seen, self.log_level, &self.calls, report);
            }
            "notifications/tasks" | "notifications/tasks/status" => {
                self.tasks.check(seen, &Path::PARAMS, report);
            }
            _ => {}
        }
    }

    fn response(&mut self, seen: Seen<'_>, call: &Call, shared: &mut Shared, report: &mut Report) {
        let names_versions =
            seen.is_error && seen.body.get("code").as_i64() == Some(code::UNSUPPORTED_VERSION);
        // Whatever version was asked for, this refusal is the one of 2026-07-28.
        let Some(asked_in) = call.revision.or(names_versions.then_some(Revision::LATEST)) else {
            return;
        };
        let seen = Seen { method: call.name(), revision: asked_in, ..seen };
        let revision = self.session.response(&seen, report);
        let seen = &Seen { revision, ..seen };
        report.revision = revision;
        capabilities::response(seen, call, report);
        if seen.is_error {
            return errors::check(seen, call, &self.session, report);
        }
        if call.must_fail {
            return errors::check_served(seen, report);
        }
        let errors = report.errors;
        let Some(outcome) = shape::check_result(seen, call, report) else { return };
        match (outcome, seen.method) {
            (Outcome::InputRequired, _) => {
                self.rounds.result(seen, call, &mut shared.forms, report)
            }
            (Outcome::Task, _) => {
                self.tokens.keep(call);
                self.tasks.created(seen, call, report);
            }
            (_, "tools/call") if report.errors == errors => {
                let tool = self.tools.find(call, &mut shared.tools);
                calls::check_result(seen, tool, report);
            }
            (_, "tools/list") => self.tools.list(seen, &mut shared.tools, report),
            (_, "elicitation/create") if report.errors == errors => {
                shared.forms.check(call.form, seen.body, &Path::RESULT, report);
            }
            (_, "logging/setLevel") => self.log_level = call.log_level,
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
