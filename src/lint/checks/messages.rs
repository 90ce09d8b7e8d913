//! Which checks each kind of message goes through.

use super::{Checks, Seen, Shared};
use crate::{
    conversation::{Cancelled, Outcome, Role},
    lint::{
        report::{Path, Report},
        rules::{
            calls, capabilities, content, encoding, era, errors, features, headers,
            ids::{self, Call},
            logging, methods, omissions,
            questions::{Question, Questions},
            shape, subscriptions, tasks,
        },
        tree::{self, Json},
    },
    protocol::{Envelope, Message, Revision, Side, code, shapes::Shape},
};

impl Checks {
    pub(super) fn message(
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
        let (key, method, body) = match message {
            Message::Request { method, params, .. } | Message::Notification { method, params } => {
                ("params", method, params.unwrap_or(Json::empty_object()))
            }
            Message::Response { outcome: Ok(result), .. } => ("result", "", result),
            Message::Response { outcome: Err(error), .. } => ("error", "", error),
        };
        let (at, is_error) = (Path::Root.key(key), key == "error");
        let is_readable =
            report.errors == errors && encoding::check_body(body, &envelope.json, &at, report);
        let decoded = is_readable.then_some(Seen { method, body, at, is_error, ..seen });
        match message {
            Message::Request { id, .. } => {
                let Role::Request { key, .. } = seen.role else { return };
                self.session.excuse_initialized(method);
                let mut call = Call::new(key, id, seen.entry.time, report);
                match decoded {
                    Some(seen) => self.request(seen, &mut call, shared, report),
                    None => self.calls.has_unjudged |= method == "initialize",
                }
                call.is_awaited &= report.errors == errors && !self.session.lacks_opening();
                self.calls.open(call, &seen, report);
            }
            Message::Notification { .. } => {
                self.session.notified(&Seen { method, ..seen }, report);
                if let Some(seen) = decoded {
                    self.notification(seen, shared, report);
                }
            }
            Message::Response { .. } => {
                let call = self.calls.answer(seen.role, is_error, report);
                match (&call, decoded) {
                    (Some(call), Some(seen)) => self.response(seen, call, shared, report),
                    (Some(call), None) => self.calls.has_unjudged |= call.name() == "initialize",
                    (None, _) => {}
                }
                let is_understood = call.is_some_and(|it| it.revision.is_some() && !it.must_fail);
                let is_sound = is_understood && decoded.is_some() && report.errors == errors;
                if !is_error && !is_sound {
                    self.cursors.missed();
                }
            }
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
        call.must_fail = shape::check_params(seen, method, &mut shared.common, report);
        self.tokens.request(seen, call, report);
        call.log_level = logging::asked_level(seen);
        call.asks_for_task = revision == Revision::V2025_11_25 && !seen.body.get("task").is_null();
        capabilities::request(seen, call, &self.session, report);
        call.subject = headers::subject(seen).and_then(tree::key).unwrap_or_default();
        let Shared { tools, schemas, .. } = shared;
        let is_call = seen.method == "tools/call";
        let tool = is_call.then(|| self.history.tools.find(seen, call, tools)).flatten();
        let mirrors = tool.map_or(&[][..], calls::Called::mirrors);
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
                call.question = Some(Question::new(seen, schemas, report));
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
        shape::check_params(seen, method, &mut shared.common, report);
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
                self.task_status(seen, None, shared, report);
            }
            _ => {}
        }
    }

    fn response(&mut self, seen: Seen<'_>, call: &Call, shared: &mut Shared, report: &mut Report) {
        let names_versions = seen.is_error
            && seen.body.get("code").number::<i64>() == Some(code::UNSUPPORTED_VERSION);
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
            let visits = seen.body.get("data").get("elicitations").items();
            visits.for_each(|visit| self.visits.note(visit));
            return errors::check(seen, call, &self.session, report);
        }
        if call.must_fail {
            return errors::check_served(seen, report);
        }
        let errors = report.errors;
        let Some(outcome) = shape::check_result(seen, call, &mut shared.common, report) else {
            return;
        };
        match (outcome, seen.method) {
            (Outcome::InputRequired, _) => {
                let questions = Questions::new(seen, call.client, &mut shared.schemas, report);
                self.rounds.result(seen, call, questions);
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
            (_, "tasks/get" | "tasks/cancel") => self.task_status(seen, Some(call), shared, report),
            (_, "tasks/result") => self.task_result(seen, call.task, shared, report),
            (_, "tasks/list") => {
                for task in seen.member("tasks").items() {
                    self.task_status(&task, Some(call), shared, report);
                }
            }
            _ if report.errors > errors => {}
            _ => {
                if !seen.body.get("isError").is_true() {
                    tasks::check_ignored(call, report);
                }
                self.content(seen, call, shared, report);
            }
        }
        if seen.method.ends_with("/list") && seen.method != "roots/list" {
            let has_more = self.cursors.result(seen, call, report);
            self.history.duties.page(seen, call, has_more, report.line);
        }
    }

    /// Holds a result whose shape is right against the tool or the question that it is for.
    fn content(&self, seen: &Seen<'_>, call: &Call, shared: &mut Shared, report: &mut Report) {
        if let Some(question) = call.question {
            question.check(seen, &mut shared.schemas, report);
        } else if call.name() == "tools/call" {
            let called = self.history.tools.find(seen, call, &shared.tools);
            content::check(seen, called.map(|called| called.tool), report);
            if seen.revision >= Revision::V2025_06_18 {
                calls::check_text(seen, report);
                called.inspect(|called| called.check_output(seen, &mut shared.schemas, report));
            }
        }
    }

    fn task_status(
        &mut self,
        seen: &Seen<'_>,
        call: Option<&Call>,
        shared: &mut Shared,
        report: &mut Report,
    ) {
        self.history.tasks.status(seen, call, &mut shared.schemas, report);
        // Only the extension has a task's result in its status.
        let result = seen.member("result");
        let body = if seen.revision.has_handshake() { Json::null() } else { result.body };
        let key = tasks::key(seen.from, seen.body);
        self.task_result(&Seen { body, ..result }, key, shared, report);
    }

    /// Once a task has ended, checks its result, if `seen` has it, as that of the task's request.
    fn task_result(
        &mut self,
        seen: &Seen<'_>,
        task: Option<u64>,
        shared: &mut Shared,
        report: &mut Report,
    ) {
        let Some(origin) = self.history.tasks.ended(task) else { return };
        self.tokens.keep(origin, false);
        if let Some(fields) = origin.method.and_then(|method| method.result)
            && seen.body.is_object()
            && shape::fits(&Shape::Object(fields), seen.body, &seen.at, report)
        {
            self.content(seen, origin, shared, report);
        }
    }
}
