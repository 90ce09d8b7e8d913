//! What takes more than one request, or differs between the eras: questions, tasks, log messages
//! and subscriptions.

use std::{collections::HashSet, time::Duration};

use scopeguard::ScopeGuard;
use serde_json::{Map, Value, json};
use tokio::time::sleep;

use super::{
    Dialogue, Failure, Reply, ReplyResult,
    frontend::{TASK_STATUS, ask},
};
use crate::{
    protocol::{code, edit, json::RawValue},
    traffic::redact::loggable,
};

/// How often one call is sent again with answers.
const MAX_ROUNDS: usize = 100;
/// The pause before a task is polled or a call is repeated, unless the server names one.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(10);

impl Dialogue {
    /// Sends a request and sees it through: has the frontend answer its questions, and follows a
    /// task to its end. Dropping the future cancels the request or the task.
    pub async fn call(&self, method: &str, params: &str) -> ReplyResult {
        let mut reply = self.request_with_headers(method, params).await?;
        for _ in 0..MAX_ROUNDS {
            let is_old_task =
                || self.revision().has_handshake() && reply.text(&["task", "taskId"]).is_some();
            match reply.text(&["resultType"]).as_deref() {
                Some("input_required") => {}
                Some("task") => return self.follow(reply).await,
                None if is_old_task() => return self.follow(reply.part("task")).await,
                _ => return Ok(reply),
            }
            let mut extra = Vec::new();
            match self.answer_all(&reply, &mut HashSet::new()).await? {
                Some(answers) => extra.push(("inputResponses", answers.to_string())),
                None => sleep(POLL_INTERVAL).await,
            }
            let state = reply.get::<&RawValue>(&["requestState"]);
            extra.extend(state.map(|state| ("requestState", state.get().into())));
            reply = self.request(method, &edit::merge(params, &edit::object(extra))).await?;
        }
        unfinished(&format!("the server still asks for input after {MAX_ROUNDS} rounds"))
    }

    /// Sends a request, and once more if it lacked headers that only the tool's schema names.
    pub async fn request_with_headers(&self, method: &str, params: &str) -> ReplyResult {
        let reply = self.request(method, params).await?;
        if method != "tools/call" || reply.error_code() != Some(code::HEADER_MISMATCH) {
            return Ok(reply);
        }
        // The link learns from the list which arguments to repeat.
        self.list("tools/list", "tools").await?;
        self.request(method, params).await
    }

    /// Asks for log messages from this level up, if the server has any.
    pub async fn set_log_level(&self, level: &'static str) -> Result<(), Failure> {
        self.state.lock().log_level = Some(level);
        if self.revision().has_handshake() && self.offers(&["logging"]) {
            self.request("logging/setLevel", &json!({"level": level}).to_string()).await?;
        }
        Ok(())
    }

    /// Has changes to the lists reach the frontend, for as long as the future is polled.
    pub async fn watch_lists(&self) {
        let lists = ["tools", "prompts", "resources"].into_iter();
        let lists = lists.filter(|list| self.offers(&[list, "listChanged"]));
        let filter: Map<_, _> =
            lists.map(|list| (format!("{list}ListChanged"), true.into())).collect();
        // After a handshake they come unasked.
        if !self.revision().has_handshake() && !filter.is_empty() {
            let _ = self.listen(filter.into()).await;
        }
    }

    /// Has changes to a resource reach the frontend. A stateless server replies only to refuse or to
    /// end that, so the future has to be kept.
    pub async fn watch_resource(&self, uri: &str) -> ReplyResult {
        if self.revision().has_handshake() {
            return self.request("resources/subscribe", &json!({"uri": uri}).to_string()).await;
        }
        self.listen(json!({"resourceSubscriptions": [uri]})).await
    }

    async fn listen(&self, filter: Value) -> ReplyResult {
        let params = json!({"notifications": filter}).to_string();
        self.without_timeout().request("subscriptions/listen", &params).await
    }

    fn without_timeout(&self) -> Self {
        Self { timeout: Duration::MAX, ..self.clone() }
    }

    /// The answers to the `inputRequests` whose keys are not among the `answered`, if there are any.
    async fn answer_all(
        &self,
        reply: &Reply,
        answered: &mut HashSet<String>,
    ) -> Result<Option<Value>, Failure> {
        let questions: Map<_, _> = reply.get(&["inputRequests"]).unwrap_or_default();
        let mut answers = Map::new();
        for (key, question) in questions.into_iter().filter(|(key, _)| answered.insert(key.clone()))
        {
            let method = question["method"].as_str().unwrap_or_default();
            // The stateless revision has no way to answer with an error.
            let answer = ask(&*self.frontend, method, &question["params"]).await.map_err(|_| {
                Failure::Unfinished(format!("the call needs an answer to `{}`", loggable(method)))
            })?;
            answers.insert(key, answer);
        }
        Ok((!answers.is_empty()).then(|| answers.into()))
    }

    /// Polls a task until it has ended, and gives its result.
    async fn follow(&self, mut task: Reply) -> ReplyResult {
        let params = json!({"taskId": task.text(&["taskId"])}).to_string();
        let cancel = scopeguard::guard((), |()| self.request_and_forget("tasks/cancel", &params));
        let (has_handshake, mut answered) = (self.revision().has_handshake(), HashSet::new());
        let outcome = loop {
            self.frontend.notify(TASK_STATUS, &task.get(&[]).unwrap_or_default());
            let has = |key| task.get::<&RawValue>(&[key]).is_some();
            match task.text(&["status"]).as_deref() {
                _ if task.is_error => break Ok(task),
                Some("working") => {}
                Some("cancelled") => break unfinished("the task was cancelled"),
                // This brings the task's questions as requests, and lasts until the task has ended.
                Some("input_required") if has_handshake => {
                    break Ok(self.without_timeout().request("tasks/result", &params).await?);
                }
                _ if has_handshake => break Ok(self.request("tasks/result", &params).await?),
                Some("input_required") => {
                    if let Some(answers) = self.answer_all(&task, &mut answered).await? {
                        let answers = edit::object([("inputResponses", answers.to_string())]);
                        let reply =
                            self.request("tasks/update", &edit::merge(&params, &answers)).await?;
                        if reply.is_error {
                            return Ok(reply);
                        }
                    }
                }
                Some("completed") if has("result") => break Ok(task.part("result")),
                Some("failed") if has("error") => {
                    break Ok(Reply { is_error: true, ..task.part("error") });
                }
                // A task that is done at once has its result only when it is polled.
                _ if task.text(&["resultType"]).as_deref() == Some("task") => {}
                _ => break unfinished("the task ended with no result or error"),
            }
            let interval = task.get(&["pollIntervalMs"]).or(task.get(&["pollInterval"]));
            let interval = interval.map_or(POLL_INTERVAL, Duration::from_millis);
            sleep(interval.max(MIN_POLL_INTERVAL)).await;
            task = self.request("tasks/get", &params).await?;
        };
        ScopeGuard::into_inner(cancel);
        outcome
    }
}

fn unfinished(cause: &str) -> ReplyResult {
    Err(Failure::Unfinished(cause.into()))
}
