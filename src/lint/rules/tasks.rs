//! Tasks: those of 2025-11-25, and those of the extension that replaced them.

use super::{Call, Path, Report, Seen, capabilities, rules, shape::MISSING_FIELD, tree};
use crate::{conversation::Recent, protocol::shapes::TASKS_EXTENSION};

const FAILED: &str = r#"server: {"method":"notifications/tasks/status","params":{"taskId":"t","status":"failed","createdAt":"2026-01-01T09:00:00Z","lastUpdatedAt":"2026-01-01T09:00:05Z","ttl":null}}"#;

rules! {
    /// A task that is `completed`, `failed` or `cancelled` must stay so.
    TASK_ENDED_TWICE = Error("task-ended-twice", TASKS) {
        remedy: "keep the first final status, whatever the work does afterwards",
        given: Session [FAILED],
        bad: [r#"server: {"method":"notifications/tasks/status","params":{"taskId":"t","status":"completed","createdAt":"2026-01-01T09:00:00Z","lastUpdatedAt":"2026-01-01T09:00:09Z","ttl":null}}"#],
        good: [FAILED],
    }
}

/// The final status of each task that has one.
#[derive(Default)]
pub struct Tasks(Recent<u64>);

impl Tasks {
    pub fn created(&self, seen: &Seen<'_>, call: &Call, report: &mut Report) {
        const NEEDED: &[&str] = &["extensions", TASKS_EXTENSION];
        if !call.client.has(NEEDED) && !seen.revision.has_handshake() {
            let message = capabilities::lacking(NEEDED, seen.from.other());
            report.add(capabilities::UNSUPPORTED_FEATURE, "/result/resultType", message);
        }
    }

    /// Checks a report of a task's status.
    pub fn check(&mut self, seen: &Seen<'_>, at: &Path<'_>, report: &mut Report) {
        let Some(status) = seen.body.get("status").as_str() else { return };
        let (is_final, detail) = match status {
            "input_required" => (false, Some("inputRequests")),
            "completed" => (true, Some("result")),
            "failed" => (true, Some("error")),
            "cancelled" => (true, None),
            _ => return,
        };
        let lacks = |field: &&str| tree::members(seen.body).all(|(key, _)| key != *field);
        if let Some(field) = detail.filter(|_| !seen.revision.has_handshake()).filter(lacks) {
            let message = format_args!("a task that is `{status}` needs `{field}`");
            report.add(MISSING_FIELD, at, message);
        }
        // An unfinished status may have been overtaken by a notification, and so proves nothing.
        let Some(id) = tree::key(seen.body.get("taskId")).filter(|_| is_final) else { return };
        let (key, outcome) = (tree::hash((seen.from, id)), tree::hash(status));
        if self.0.get(key).is_some_and(|first| *first != outcome) {
            let message = format_args!("the task is `{status}`, but had ended otherwise");
            report.add(TASK_ENDED_TWICE, at.key("status"), message);
        }
        self.0.insert(key, outcome);
    }
}
