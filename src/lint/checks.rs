//! Which checks each message goes through, and what they remember of one conversation.

use serde_json::value::RawValue;

use super::{
    Finding,
    report::{Path, Report},
    rules::{
        calls, capabilities, content, encoding, era, errors, features, forms, framing, headers,
        http,
        ids::{self, Call},
        lifecycle, logging, methods, omissions, pagination, process, progress, proxies,
        questions::Question,
        rounds, sessions, shape, subscriptions, tasks, values,
    },
    tree::{self, Json},
    validation::Schemas,
};
use crate::{
    conversation::{Cancelled, Observation, Outcome, Recent, RequestKey, Role, Route, State},
    protocol::{Entry, Envelope, Message, Payload, Revision, Side, code, shapes::Shape},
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
        // Clients of 2025-03-26 name no version in a header, so a handshake is the only clue.
        let unnamed = self.state.negotiated().filter(|it| *it >= Revision::V2025_03_26);
        let own = self.state.revision.filter(|_| self.state.is_one_conversation);
        own.or(self.route.revision).or(unnamed)
    }
}

/// What the checks remember across conversations.
#[derive(Default)]
pub struct Shared {
    pub tools: calls::Definitions,
    pub schemas: Schemas,
    sessions: sessions::Sessions,
    /// Without a session, a client's next request may come on any connection.
    sessionless: Box<History>,
}

impl Shared {
    /// What only the end of the recording shows.
    pub fn finish(&mut self) -> Vec<Finding> {
        let mut report = Report::new(0, Side::Client);
        std::mem::take(&mut self.sessionless).duties.finish(&mut report);
        self.sessions = Default::default();
        report.findings
    }
}

/// What a server has told a client that later requests build on.
#[derive(Default)]
struct History {
    tools: calls::Tools,
    tasks: tasks::Tasks,
    duties: omissions::Duties,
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
    history: Box<History>,
    visits: forms::Visits,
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
        let swap = |own: &mut _, shared: &mut _| {
            if !state.is_one_conversation {
                std::mem::swap(own, shared)
            }
        };
        swap(&mut self.history, &mut shared.sessionless);
        self.pass_time(observed);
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
        swap(&mut self.history, &mut shared.sessionless);
        shared.sessions.observe(observed, report);
        if !report.findings.is_empty() {
            self.session.era.review(&seen, report);
            self.uris.excuse(report);
            // A hand-written file is about the fault that it shows, and may leave out the handshake.
            self.session.is_excerpt = true;
        }
        self.sessions.observe(observed);
        self.streams.remember(entry, report);
        self.calls.update(observed, report);
    }

    /// Takes an entry that holds no message.
    pub fn observe_other(&mut self, observed: &Observation<'_>, report: &mut Report) {
        self.pass_time(observed);
        let Observation { entry, state, ended, .. } = observed;
        // Without a session, a client gives up on a request by hanging up.
        if entry.from == Side::Client && !state.is_one_conversation {
            for ending in ended
                .requests
                .iter()
                .filter(|it| it.conn == entry.conn && it.outcome == Outcome::Unanswered)
            {
                self.give_up(entry, ending.request, ending.outcome, report);
            }
        }
    }

    fn give_up(&self, entry: &Entry, request: RequestKey, outcome: Outcome, report: &mut Report) {
        if let Some(call) = self.calls.open.get(&request) {
            omissions::check_timeout(entry, call, outcome, self.tokens.has_progress(call), report);
        }
    }

    fn pass_time(&mut self, observed: &Observation<'_>) {
        let has_gap = self.judged(observed.state).has_gap;
        self.history.duties.pass_time(observed.entry.time, has_gap);
    }

    pub fn finish(mut self, state: State) -> impl Iterator<Item = Finding> {
        let mut report = Report::new(0, Side::Server);
        self.session.era.finish(&mut report);
        if self.judged(state).is_whole() {
            self.history.duties.finish(&mut report);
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
                call.time = seen.entry.time;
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
                    self.notification(seen, shared, report);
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
        let Some(revision) = self.session.request(&seen, report) else {
            call.lacks_version = self.session.era.lacks_version(&seen);
            return;
        };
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
        call.asks_for_task = revision == Revision::V2025_11_25 && !seen.body.get("task").is_null();
        capabilities::request(seen, call, &self.session, report);
        call.subject = headers::subject(seen).and_then(tree::key).unwrap_or_default();
        let Shared { tools, schemas, .. } = shared;
        let is_call = seen.method == "tools/call";
        let tool = is_call.then(|| self.history.tools.find(seen, call, tools)).flatten();
        let mirrors = tool.as_ref().map_or(&[][..], |tool| tool.mirrors());
        call.must_fail |= headers::check_routing(seen, mirrors, report);
        if let Some(tool) = tool {
            tool.check_task_support(seen, call, &self.session, report);
            tool.check_arguments(seen, schemas, report);
        } else if is_call {
            self.history.tools.check_forgotten(seen, call, report);
        }
        if seen.from == Side::Client {
            self.history.duties.request(seen, call);
        }
        match call.name() {
            "tools/call" | "prompts/get" | "resources/read" if !revision.has_handshake() => {
                self.rounds.request(seen, call, schemas, report);
            }
            "logging/setLevel" => self.log_level = None,
            "subscriptions/listen" => call.filter = Some(subscriptions::filter(seen.body, true)),
            "sampling/createMessage" | "elicitation/create" | "roots/list" => {
                call.question = Some(Question::new(seen.body, &Path::PARAMS, schemas, report));
                self.visits.note(seen.body);
            }
            "tasks/update" => self.history.tasks.update(seen, schemas, report),
            "tasks/get" | "tasks/result" | "tasks/cancel" => {
                call.task = tasks::key(seen.from.other(), seen.body)
            }
            name if name.ends_with("/list") => self.cursors.request(seen, call, report),
            _ => {}
        }
        call.is_awaited = !matches!(seen.method, "subscriptions/listen" | "server/discover");
    }

    fn notification(&mut self, seen: Seen<'_>, shared: &mut Shared, report: &mut Report) {
        let seen = &Seen { revision: self.session.notification(&seen, report), ..seen };
        report.revision = seen.revision;
        let Ok(method) = methods::check(seen, report) else { return };
        let errors = report.errors;
        shape::check_params(seen, method, report);
        if seen.method == "notifications/tools/list_changed" {
            self.history.tools = calls::Tools::default();
        }
        let Some(method) = method.filter(|_| report.errors == errors) else { return };
        if !self.session.has_both_eras(seen.state) {
            capabilities::notification(seen, method, &self.session, report);
        }
        subscriptions::notification(seen, &mut self.calls, report);
        match method.name {
            _ if report.errors > errors => {}
            "notifications/progress" => self.tokens.notification(seen, &self.calls, report),
            "notifications/cancelled" => {
                ids::check_cancellation(seen, &self.calls, report);
                match seen.role {
                    Role::Cancellation(Cancelled::Request(key, outcome)) => {
                        self.give_up(seen.entry, key, outcome, report)
                    }
                    _ => omissions::check_lone_cancellation(seen, report),
                }
            }
            "notifications/tools/list_changed" | "notifications/prompts/list_changed" => {
                self.history.duties.change(seen, report.line)
            }
            "notifications/elicitation/complete" => self.visits.check_end(seen, report),
            "notifications/message" if !self.session.has_both_eras(seen.state) => {
                logging::check(seen, self.log_level, &self.calls, report);
            }
            "notifications/tasks" | "notifications/tasks/status" => {
                self.task_status(seen, None, &Path::PARAMS, shared, report);
            }
            _ => {}
        }
    }

    fn response(&mut self, seen: Seen<'_>, call: &Call, shared: &mut Shared, report: &mut Report) {
        let names_versions =
            seen.is_error && seen.body.get("code").as_i64() == Some(code::UNSUPPORTED_VERSION);
        // Whatever version was asked for, this refusal is the one of 2026-07-28.
        let Some(asked_in) = call.revision.or(names_versions.then_some(Revision::LATEST)) else {
            return era::check_unknown_version(&seen, call, report);
        };
        let seen = Seen { method: call.name(), revision: asked_in, ..seen };
        let Some(revision) = self.session.response(&seen, report) else { return };
        let seen = &Seen { revision, ..seen };
        report.revision = revision;
        capabilities::response(seen, call, report);
        if seen.method.starts_with("tasks/") {
            self.history.tasks.response(seen, call, report);
        }
        if seen.is_error {
            let visits = tree::items(seen.body.get("data").get("elicitations"));
            visits.iter().for_each(|visit| self.visits.note(visit));
            return errors::check(seen, call, &self.session, report);
        }
        if call.must_fail {
            return errors::check_served(seen, report);
        }
        let errors = report.errors;
        let Some(outcome) = shape::check_result(seen, call, report) else { return };
        let at = &Path::RESULT;
        match (outcome, seen.method) {
            (Outcome::InputRequired, _) => {
                self.rounds.result(seen, call, &mut shared.schemas, report);
                self.history.duties.round(seen, call, report.line);
            }
            (Outcome::Task, _) => {
                self.tokens.keep(call, true);
                self.history.tasks.created(seen, call, &self.session, report);
            }
            (_, "tools/list") => self.history.tools.list(seen, shared, report),
            (_, "logging/setLevel") => self.log_level = call.log_level,
            (_, "subscriptions/listen") => subscriptions::result(seen, call, report),
            (_, "completion/complete") => features::check_completion(seen.body, report),
            (_, "tasks/get" | "tasks/cancel") => {
                self.task_status(seen, Some(call), at, shared, report)
            }
            (_, "tasks/result") => self.task_result(seen, call.task, at, shared, report),
            (_, "tasks/list") => {
                for (index, body) in tree::items(seen.body.get("tasks")).iter().enumerate() {
                    let seen = &Seen { body, ..*seen };
                    self.task_status(
                        seen,
                        Some(call),
                        &at.key("tasks").index(index),
                        shared,
                        report,
                    );
                }
            }
            _ if report.errors > errors => {}
            _ => {
                if !tree::is_true(seen.body.get("isError")) {
                    tasks::check_ignored(call, report);
                }
                self.content(seen, call, at, shared, report);
            }
        }
        if seen.method.ends_with("/list") && seen.method != "roots/list" {
            let has_more = self.cursors.result(seen, call, report);
            self.history.duties.page(seen, call, has_more, report.line);
        }
    }

    /// Holds a result whose shape is right against the tool or the question that it is for.
    fn content(
        &self,
        seen: &Seen<'_>,
        call: &Call,
        at: &Path<'_>,
        shared: &mut Shared,
        report: &mut Report,
    ) {
        if let Some(question) = call.question {
            question.check(seen.body, at, &mut shared.schemas, report);
        } else if call.name() == "tools/call" {
            let tool = self.history.tools.find(seen, call, &shared.tools);
            content::check(seen, at, tool.as_ref().map(calls::Called::about), report);
            if seen.revision >= Revision::V2025_06_18 {
                calls::check_text(seen.body, at, report);
                tool.inspect(|tool| tool.check_output(seen.body, at, &mut shared.schemas, report));
            }
        }
    }

    fn task_status(
        &mut self,
        seen: &Seen<'_>,
        call: Option<&Call>,
        at: &Path<'_>,
        shared: &mut Shared,
        report: &mut Report,
    ) {
        self.history.tasks.status(seen, call, at, &mut shared.schemas, report);
        let body =
            if seen.revision.has_handshake() { &Json::Null } else { seen.body.get("result") };
        let key = tasks::key(seen.from, seen.body);
        self.task_result(&Seen { body, ..*seen }, key, &at.key("result"), shared, report);
    }

    /// Once a task has ended, checks its result, if `seen` has it, as that of the task's request.
    fn task_result(
        &mut self,
        seen: &Seen<'_>,
        task: Option<u64>,
        at: &Path<'_>,
        shared: &mut Shared,
        report: &mut Report,
    ) {
        let Some(origin) = self.history.tasks.ended(task) else { return };
        self.tokens.keep(origin, false);
        if let Some(fields) = origin.method.and_then(|method| method.result)
            && seen.body.is_object()
            && shape::fits(&Shape::Object(fields), seen.body, at, report)
        {
            self.content(seen, origin, at, shared, report);
        }
    }
}
