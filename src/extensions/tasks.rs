//! The `io.modelcontextprotocol/tasks` extension: tool calls that the client polls for.

use std::{
    collections::HashMap, future::ready, panic::AssertUnwindSafe, sync::Arc, time::Duration,
};

use futures_util::FutureExt;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until, timeout_at},
};

use crate::{
    Access, Builder, Call, Capability, Error, Extension, Input, Level, Method, NoArgs, Output,
    Result,
};

const EXTENSION: &str = "io.modelcontextprotocol/tasks";
/// How long a task lives from its creation, finished or not.
const LIFETIME: Duration = Duration::from_secs(15 * 60);
const POLL_INTERVAL_MS: u64 = 250;
const MAX_PER_CALLER: usize = 1024;
const INTERNAL_ERROR: i64 = -32603;

type Object = Map<String, Value>;
/// For each caller, its tasks by their ids.
type Table = HashMap<Option<String>, HashMap<String, watch::Sender<State>>>;

/// Runs the work of tools as tasks, and serves `tasks/get`, `tasks/update` and `tasks/cancel`.
/// Tasks live in this process's memory for 15 minutes. Clones share them.
///
/// ```
/// use mcp_loupe::{Call, NoArgs, Output, Result, Server, Tool, bind, extensions::Tasks};
///
/// async fn bake(tasks: Tasks, _: NoArgs, call: Call) -> Result<Output> {
///     let work = async |task: mcp_loupe::extensions::Task| {
///         task.progress(1.0, Some(2.0), "rising").await;
///         Ok("Done.".into())
///     };
///     tasks.run(call, work).await
/// }
/// let tasks = Tasks::default();
/// let bake = Tool::new("bake", "Takes a while.", bind(&tasks, bake));
/// let server = Server::builder("oven", "1.0.0").with(tasks).with(bake);
/// ```
#[derive(Clone, Default)]
pub struct Tasks(Arc<Mutex<Table>>);

/// What the work given to [`Tasks::run`] gets, to report on itself and to ask the client for input.
pub struct Task {
    call: Call,
    /// `None` where the work is done within the call.
    state: Option<watch::Sender<State>>,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
struct State {
    task_id: String,
    #[serde(flatten)]
    status: Status,
    #[serde(skip_serializing_if = "String::is_empty")]
    status_message: String,
    created_at: Timestamp,
    last_updated_at: Timestamp,
    ttl_ms: u64,
    poll_interval_ms: u64,
    #[serde(skip)]
    answers: Object,
}

#[derive(Clone, Serialize)]
#[serde(tag = "status", rename_all = "snake_case", rename_all_fields = "camelCase")]
enum Status {
    Working,
    InputRequired { input_requests: Object },
    Completed { result: Object },
    Failed { error: Value },
    Cancelled,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Params {
    task_id: String,
    #[serde(default)]
    input_responses: Object,
}

impl Extension for Tasks {
    fn extend(self, server: Builder) -> Builder {
        server
            .with(Capability::new(EXTENSION, Object::new()))
            .with(self.method("tasks/get", |task, _| json!(*task.borrow())))
            .with(self.method("tasks/update", take_answers))
            .with(self.method("tasks/cancel", |task, _| advance(task, Status::Cancelled)))
    }
}

impl Tasks {
    /// Gives a tool's result: a task, to a client that has declared the extension. For any other
    /// client the work is done within the call.
    pub async fn run<Fut>(self, call: Call, work: impl FnOnce(Task) -> Fut) -> Result<Output>
    where
        Fut: Future<Output = Result<Output>> + Send + 'static,
    {
        if !call.has_extension(EXTENSION) {
            return work(Task { call, state: None }).await;
        }
        let (owner, state) = (call.caller().map(String::from), self.create(&call)?);
        let mut created: Object = serde_json::from_value(json!(*state.borrow()))?;
        created.insert("resultType".into(), "task".into());
        let reporting = state.clone();
        call.redirect_progress(move |progress, total, message| {
            let total = total.map(|total| format!(" of {total}")).unwrap_or_default();
            let colon = if message.is_empty() { "" } else { ": " };
            describe(&reporting, format!("{progress}{total}{colon}{message}"));
        });
        let work = work(Task { call, state: Some(state.clone()) });
        tokio::spawn(async move {
            let id = state.borrow().task_id.clone();
            let expiry = Instant::now() + LIFETIME;
            let _ = timeout_at(expiry, drive(work, state)).await;
            sleep_until(expiry).await;
            let mut table = self.0.lock();
            if table.get_mut(&owner).is_some_and(|own| own.remove(&id).is_some() && own.is_empty())
            {
                table.remove(&owner);
            }
        });
        Ok(Output::raw(created))
    }

    /// Fails for a client that could have declared the extension and has not. Call it first in a
    /// tool that takes too long to be done within a call.
    pub fn require(call: &Call) -> Result<()> {
        call.require_extension(EXTENSION)
    }

    fn create(&self, call: &Call) -> Result<watch::Sender<State>> {
        let mut table = self.0.lock();
        let own = table.entry(call.caller().map(String::from)).or_default();
        if own.len() >= MAX_PER_CALLER {
            return Err(Error::failed(format!(
                "You have {MAX_PER_CALLER} tasks already; wait until the oldest expire."
            )));
        }
        let (task_id, now) = (uuid::Uuid::new_v4().to_string(), Timestamp::now());
        let state = watch::Sender::new(State {
            task_id: task_id.clone(),
            status: Status::Working,
            status_message: String::new(),
            created_at: now,
            last_updated_at: now,
            ttl_ms: LIFETIME.as_secs() * 1000,
            poll_interval_ms: POLL_INTERVAL_MS,
            answers: Object::new(),
        });
        own.insert(task_id, state.clone());
        Ok(state)
    }

    /// A method that acts on one of the caller's own tasks.
    fn method<R: Serialize + Send + 'static>(
        &self,
        name: &str,
        act: fn(&watch::Sender<State>, Object) -> R,
    ) -> Method {
        let tasks = self.clone();
        let handle = move |call: Call| {
            Self::require(&call)?;
            let Params { task_id, input_responses } = call.params()?;
            let table = tasks.0.lock();
            let task =
                table.get(&call.caller().map(String::from)).and_then(|own| own.get(&task_id));
            let unknown =
                "Invalid params: params.taskId names no task of yours; it may have expired";
            Ok(act(task.ok_or_else(|| Error::invalid(unknown))?, input_responses))
        };
        Method::new(name, move |_: NoArgs, call| ready(handle(call))).access(Access::Anyone)
    }
}

impl Task {
    /// Reports progress, as [`Call::progress`] does. A task shows it as its `statusMessage`.
    pub async fn progress(&self, progress: f64, total: Option<f64>, message: &str) {
        self.call.progress(progress, total, message).await;
    }

    /// Sets the task's `statusMessage`. Work that is done within the call logs it instead.
    pub async fn status(&self, message: &str) {
        match &self.state {
            Some(state) => describe(state, message.into()),
            None => self.call.log(Level::Info, message).await,
        }
    }

    /// Gets answers from the client, as [`Call::ask`] does. A task waits for them in place; work
    /// that is done within the call runs again from the top.
    pub async fn ask<'a>(
        &self,
        questions: impl IntoIterator<Item = (&'a str, Input)>,
    ) -> Result<Value> {
        let Some(state) = &self.state else { return self.call.ask(questions) };
        let mut input_requests = Object::new();
        for (key, input) in questions {
            self.call.can_answer(&input)?;
            input_requests.insert(key.into(), json!(input));
        }
        if !input_requests.is_empty() {
            advance(state, Status::InputRequired { input_requests });
        }
        let mut changes = state.subscribe();
        let answered = changes.wait_for(|state| matches!(state.status, Status::Working)).await?;
        Ok(answered.answers.clone().into())
    }
}

/// Does the work until it ends or the task is cancelled.
async fn drive(work: impl Future<Output = Result<Output>>, state: watch::Sender<State>) {
    let mut changes = state.subscribe();
    let cancelled = changes.wait_for(|state| matches!(state.status, Status::Cancelled)).map(drop);
    let outcome = tokio::select! {
        outcome = AssertUnwindSafe(work).catch_unwind() => outcome,
        () = cancelled => return,
    };
    let outcome = outcome.unwrap_or_else(|_| {
        Err(Error::rpc(INTERNAL_ERROR, "The task panicked; the server's stderr says where"))
    });
    let status = match outcome.map(Output::into_result).or_else(Error::into_tool_result) {
        Ok(mut result) => {
            result.insert("resultType".into(), "complete".into());
            Status::Completed { result }
        }
        Err(error) => Status::Failed { error: json!(error) },
    };
    advance(&state, status);
}

/// Changes a task's status, unless it has already ended.
fn advance(task: &watch::Sender<State>, status: Status) {
    task.send_modify(|state| {
        if matches!(state.status, Status::Working | Status::InputRequired { .. }) {
            (state.status, state.last_updated_at) = (status, Timestamp::now());
            state.status_message.clear();
        }
    });
}

/// Says what a task that is working is doing.
fn describe(task: &watch::Sender<State>, message: String) {
    task.send_modify(|state| {
        if matches!(state.status, Status::Working) {
            (state.status_message, state.last_updated_at) = (message, Timestamp::now());
        }
    });
}

/// Takes the answers to open questions, and ignores any others.
fn take_answers(task: &watch::Sender<State>, mut answers: Object) {
    task.send_modify(|state| {
        let Status::InputRequired { input_requests } = &mut state.status else { return };
        answers.retain(|key, _| input_requests.shift_remove(key).is_some());
        if input_requests.is_empty() {
            state.status = Status::Working;
        }
        state.answers.append(&mut answers);
        state.last_updated_at = Timestamp::now();
    });
}
