//! Tasks: those of 2025-11-25, and those of the extension that replaced them.

use super::{
    Call, Json, Name, Report, Seen, Session,
    capabilities::{self, Capabilities},
    errors,
    questions::Questions,
    rules, shape, tree,
};
use crate::{
    conversation::Recent,
    lint::validation::Schemas,
    protocol::{
        Side, code,
        shapes::{self, Shape, TASKS_EXTENSION},
    },
};

const CALL: &str = r#"client: {"id":1,"method":"tools/call","params":{"name":"a","task":{}}}"#;
const CREATED: &str = r#"server: {"id":1,"result":{"task":{"taskId":"t","status":"working","createdAt":"2026-01-01T09:00:00Z","lastUpdatedAt":"2026-01-01T09:00:00Z","ttl":null}}}"#;
const FAILED: &str = r#"server: {"method":"notifications/tasks/status","params":{"taskId":"t","status":"failed","createdAt":"2026-01-01T09:00:00Z","lastUpdatedAt":"2026-01-01T09:00:05Z","ttl":null}}"#;

rules! {
    /// A task that is `completed`, `failed` or `cancelled` must stay so. In 2025-11-25 it must also
    /// have ended before `tasks/result` is answered.
    TASK_ENDED_TWICE = Error("task-ended-twice", TASKS) {
        remedy: "keep the first final status, whatever the work does afterwards",
        given: Session [FAILED],
        bad: [r#"server: {"method":"notifications/tasks/status","params":{"taskId":"t","status":"completed","createdAt":"2026-01-01T09:00:00Z","lastUpdatedAt":"2026-01-01T09:00:09Z","ttl":null}}"#],
        good: [FAILED],
    }
    /// In 2025-11-25 a task begins as `working`. `tasks/cancel` makes it `cancelled` or, if it has
    /// ended, gets error -32602.
    WRONG_TASK_STATUS = Error("wrong-task-status", TASKS) {
        remedy: "create a task as `working`, cancel it before answering `tasks/cancel`, and refuse that with -32602 once it has ended",
        given: Session [CALL, CREATED, r#"client: {"id":2,"method":"tasks/cancel","params":{"taskId":"t"}}"#],
        bad: [r#"server: {"id":2,"result":{"taskId":"t","status":"working","createdAt":"2026-01-01T09:00:00Z","lastUpdatedAt":"2026-01-01T09:00:00Z","ttl":null}}"#],
        good: [r#"server: {"id":2,"result":{"taskId":"t","status":"cancelled","createdAt":"2026-01-01T09:00:00Z","lastUpdatedAt":"2026-01-01T09:00:05Z","ttl":null}}"#],
    }
    /// In 2025-11-25 a side that declares tasks for a request, and accepts one with `task`, must
    /// answer with a task. A tool that requires a task must refuse any other call.
    TASK_IGNORED = Error("task-ignored", TASKS) {
        remedy: "answer with a task or an error, or do not declare support for tasks",
        given: Session [r#"client: {"id":0,"method":"tools/list"}"#, r#"server: {"id":0,"result":{"tools":[{"name":"a","description":"Adds.","inputSchema":{"type":"object","properties":{}},"execution":{"taskSupport":"optional"}}]}}"#, CALL],
        bad: [r#"server: {"id":1,"result":{"content":[]}}"#],
        good: [CREATED],
    }
    /// Each task must have its own id, and each of its questions its own key. An answer must name the
    /// task that was asked about, which that to `tasks/result` does in its `_meta`.
    WRONG_TASK_ID = Error("wrong-task-id", TASKS) {
        remedy: "give each task and question a new id, and name the task in `io.modelcontextprotocol/related-task` of its result's `_meta`",
        given: Session [CALL, CREATED, r#"client: {"id":2,"method":"tasks/result","params":{"taskId":"t"}}"#],
        bad: [r#"server: {"id":2,"result":{"content":[]}}"#],
        good: [r#"server: {"id":2,"result":{"content":[],"_meta":{"io.modelcontextprotocol/related-task":{"taskId":"t"}}}}"#],
    }
}

const EXTENSION: &[&str] = &["extensions", TASKS_EXTENSION];
const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";
const FINAL: [&str; 3] = ["completed", "failed", "cancelled"];

/// By the side that runs each task, and its id.
#[derive(Default)]
pub struct Tasks(Recent<Task>);

#[derive(Default)]
struct Task {
    /// The request that it serves, if that was seen.
    origin: Option<Call>,
    /// The line that first showed it to have ended.
    ended_at: Option<u64>,
    final_status: Option<&'static str>,
    questions: Questions,
}

/// The capability that a side declares in 2025-11-25 to take this request as a task.
pub fn capability(method: &str) -> Option<&'static [&'static str]> {
    match method {
        "tools/call" => Some(&["tasks", "requests", "tools", "call"]),
        "sampling/createMessage" => Some(&["tasks", "requests", "sampling", "createMessage"]),
        "elicitation/create" => Some(&["tasks", "requests", "elicitation", "create"]),
        _ => None,
    }
}

/// Checks a result that is neither a task nor an error.
pub fn check_ignored(call: &Call, report: &mut Report) {
    let message = match (call.needs_task, call.asks_for_task) {
        (false, _) => return,
        (true, true) => "the request asked for a task, but got an ordinary result",
        (true, false) => "the tool requires a task, but was run without one",
    };
    report.add(TASK_IGNORED, "/result", message);
}

impl Tasks {
    pub fn created(
        &mut self,
        seen: &Seen<'_>,
        call: &Call,
        session: &Session,
        report: &mut Report,
    ) {
        let is_old = seen.revision.has_handshake();
        let Seen { body: task, at, .. } = if is_old { seen.member("task") } else { *seen };
        if is_old {
            let needed = capability(seen.method).unwrap_or_default();
            if session.declared(seen).is_some_and(|own| !own.has(needed)) {
                capabilities::report_undeclared(true, needed, "/result/task", report);
            }
            if tree::text(task.get("status")).is_some_and(|status| status != "working") {
                report.add(WRONG_TASK_STATUS, at.key("status"), "a new task is not `working`");
            }
        } else if !call.client.has(EXTENSION) {
            let message = capabilities::lacking(EXTENSION, Side::Client);
            report.add(capabilities::UNSUPPORTED_FEATURE, "/result/resultType", message);
        }
        let Some(key) = key(seen.from, task) else { return };
        // An id may be used again once its task is deleted.
        let is_running = |old: &Task| old.origin.is_some() && old.ended_at.is_none();
        if seen.state.is_whole() && self.0.get(key).is_some_and(is_running) {
            report.add(WRONG_TASK_ID, at.key("taskId"), "another task with this id has not ended");
        }
        self.0.insert(key, Task { origin: Some(call.clone()), ..Task::default() });
    }

    /// Checks the answers in `tasks/update`.
    pub fn update(&self, seen: &Seen<'_>, schemas: &mut Schemas, report: &mut Report) {
        if let Some(task) = key(Side::Server, seen.body).and_then(|key| self.0.get(key)) {
            task.questions.check(seen, schemas, report);
        }
    }

    /// Checks the response to a request about one task, apart from the status that it reports.
    pub fn response(&mut self, seen: &Seen<'_>, call: &Call, report: &mut Report) {
        let is_old = seen.revision.has_handshake();
        if !is_old && !seen.is_error && !call.client.has(EXTENSION) && !call.client.has(&["tasks"])
        {
            let message = "the server served a client that did not declare the tasks extension";
            report.add(errors::INVALID_REQUEST_SERVED, "/result", message);
        }
        let Some(task) = call.task.map(|key| self.0.get_or_default(key)) else { return };
        if is_old && seen.method == "tasks/cancel" {
            let had_ended = task.ended_at.is_some_and(|line| line < call.line);
            let code = seen.body.get("code").number::<i64>().filter(|_| seen.is_error);
            let is_unmoved =
                tree::text(seen.body.get("status")).is_some_and(|it| it != "cancelled");
            // A receiver that does not cancel at all says so with -32601.
            let is_refused = matches!(code, Some(code::INVALID_PARAMS | code::METHOD_NOT_FOUND));
            if had_ended && !is_refused {
                let message = "the task had ended, so `tasks/cancel` must get error -32602";
                report.add(WRONG_TASK_STATUS, "", message);
            } else if is_unmoved && !seen.is_error {
                let message = "`tasks/cancel` succeeded, but the task is not `cancelled`";
                report.add(WRONG_TASK_STATUS, "/result/status", message);
            }
        }
        let named = match seen.method {
            _ if seen.is_error => return,
            "tasks/result" => {
                task.ended_at.get_or_insert(report.line);
                seen.body.get("_meta").get(RELATED_TASK)
            }
            _ => seen.body,
        };
        let is_unnamed = seen.method == "tasks/result" && named.is_null();
        if is_unnamed && !tree::has_mask(seen.body.get("_meta")) {
            report.add(WRONG_TASK_ID, "/result", format_args!("`_meta` lacks `{RELATED_TASK}`"));
        } else if key(seen.from, named).is_some_and(|key| Some(key) != call.task) {
            let message = "the answer is about another task than the request";
            report.add(WRONG_TASK_ID, "/result", message);
        }
    }

    /// Checks the status in `seen.body`, which answers `call` or is a notification.
    pub fn status(
        &mut self,
        seen: &Seen<'_>,
        call: Option<&Call>,
        schemas: &mut Schemas,
        report: &mut Report,
    ) {
        let status = tree::text(seen.body.get("status"));
        let Some((status, key)) = status.zip(key(seen.from, seen.body)) else { return };
        let task = self.0.get_or_default(key);
        if !seen.revision.has_handshake() {
            check_detail(status, seen, report);
            // A client may declare a capability when it makes the request, or when it polls.
            let asked = call.into_iter().chain(&task.origin).map(|call| call.client);
            let client = asked.reduce(Capabilities::or).filter(|_| task.origin.is_some());
            let questions = Questions::new(seen, client.unwrap_or_default(), schemas, report);
            if questions.contradict(&task.questions) {
                let message = "a key of `inputRequests` stood for another question before";
                report.add(WRONG_TASK_ID, seen.at.key("inputRequests"), message);
            }
            if status == "input_required" {
                task.questions = questions;
            }
        }
        let is_final = FINAL.into_iter().find(|it| *it == status);
        // A status that was sent before the end was seen may only have been overtaken.
        let is_later = call.zip(task.ended_at).is_some_and(|(call, line)| call.line > line);
        let fault = match (task.final_status, is_final) {
            (Some(first), Some(now)) if first != now => Some("had ended otherwise"),
            (_, None) if is_later => Some("had already ended"),
            _ => None,
        };
        if let Some(fault) = fault {
            let message = format_args!("the task is {}, but {fault}", Name(status));
            report.add(TASK_ENDED_TWICE, seen.at.key("status"), message);
        }
        if is_final.is_some() {
            task.final_status = is_final;
            task.ended_at.get_or_insert(report.line);
        }
    }

    /// The request that a task serves, once the task has ended.
    pub fn ended(&self, key: Option<u64>) -> Option<&Call> {
        self.0.get(key?).filter(|task| task.ended_at.is_some())?.origin.as_ref()
    }
}

/// The key of the task that `runner` runs under the `taskId` in this object.
pub fn key(runner: Side, object: &Json<'_>) -> Option<u64> {
    tree::key(object.get("taskId")).map(|id| tree::hash((runner, id)))
}

/// In the extension, a status comes with what it implies.
fn check_detail(status: &str, &Seen { body: task, at, .. }: &Seen<'_>, report: &mut Report) {
    let field = match status {
        "input_required" => "inputRequests",
        "completed" => "result",
        "failed" => "error",
        _ => return,
    };
    if task.members().all(|(key, _)| key != field) {
        let message = format_args!("a task that is `{status}` needs `{field}`");
        report.add(shape::MISSING_FIELD, at, message);
    } else if field == "error" && task.get(field).is_object() {
        let fields = shapes::error(None, report.revision);
        shape::check(&Shape::Object(fields), task.get(field), &at.key(field), report);
    }
}
