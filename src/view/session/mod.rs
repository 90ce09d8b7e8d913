//! The conversation that the page has with its one target.

pub mod api;
mod form;
mod offers;
mod questions;

use std::{collections::BTreeMap, convert::Infallible, io, sync::Arc, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{
    sync::{Notify, oneshot},
    task::AbortHandle,
};

use self::{offers::Offers, questions::Question};
use crate::{
    Log, Revision,
    client::{
        Dialogue, Failure, Frontend, Target,
        catalog::Kind,
        frontend::{QuestionKind, TASK_STATUS},
    },
    protocol::meta::PROGRESS_TOKEN,
    traffic::Recorder,
};

/// For the opening and the lists. A call has no time limit, since it can be cancelled.
const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Session {
    dialogue: Dialogue,
    recorder: Recorder,
    target: String,
    revision: Option<Revision>,
    page: Arc<Page>,
    restart: Notify,
}

/// The page as a dialogue's frontend. It keeps what the browser is to show until that asks.
#[derive(Default)]
struct Page {
    state: Mutex<State>,
    lists_changed: Notify,
}

#[derive(Default)]
struct State {
    is_opening: bool,
    /// The last failure that no reply in the capture tells of.
    problem: Option<String>,
    offers: Offers,
    /// Numbers the calls and the questions. A call's number is its progress token.
    last_number: u64,
    calls: BTreeMap<u64, RunningCall>,
    questions: BTreeMap<u64, Question>,
}

struct RunningCall {
    label: String,
    /// The params of its latest notification of progress or of a task's status.
    progress: Value,
    task: AbortHandle,
}

impl Session {
    /// `name` is what a host's settings call the server.
    pub fn new(
        target: Target,
        name: Option<String>,
        revision: Option<Revision>,
        log: Log,
    ) -> io::Result<Self> {
        let page = Arc::<Page>::default();
        page.state.lock().offers.server = name;
        let observer = page.clone();
        let recorder = Recorder::observed(
            log,
            Some(Box::new(move |seen, findings| {
                observer.state.lock().offers.observe(seen, findings)
            })),
        )?;
        Ok(Self {
            target: target.to_string(),
            dialogue: Dialogue::new(target, Some(recorder.clone()), Duration::MAX, page.clone()),
            recorder,
            revision,
            page,
            restart: Notify::new(),
        })
    }

    /// Holds a conversation, and a new one after each restart.
    pub async fn run(&self) -> Infallible {
        loop {
            let converse = async {
                let failure = self.converse().await.err();
                let mut state = self.page.state.lock();
                (state.is_opening, state.problem) = (false, failure.map(|it| it.to_string()));
            };
            self.page.state.lock().reset();
            tokio::select! {
                () = converse => self.restart.notified().await,
                () = self.restart.notified() => {}
            }
            self.page.state.lock().reset();
            self.end().await;
        }
    }

    /// Ends the conversation, and waits until the server is gone and all is recorded.
    pub async fn end(&self) {
        self.dialogue.end().await;
        self.recorder.finish();
    }

    async fn converse(&self) -> Result<(), Failure> {
        let dialogue = self.dialogue.within(TIMEOUT);
        dialogue.open(self.revision).await?;
        dialogue.set_log_level("info").await?;
        let keep_lists = async {
            loop {
                self.list(&dialogue).await;
                self.page.lists_changed.notified().await;
            }
        };
        tokio::join!(dialogue.watch_lists(), keep_lists).1
    }

    async fn list(&self, dialogue: &Dialogue) {
        let (mut all, mut problem) = (Vec::new(), None);
        for kind in Kind::ALL {
            match dialogue.items(kind).await {
                Ok((items, shortfall)) => {
                    all.extend(items);
                    problem = problem.or(shortfall);
                }
                Err(failure) => problem = Some(failure.to_string()),
            }
        }
        let mut state = self.page.state.lock();
        state.offers.replace(all);
        (state.is_opening, state.problem) = (false, problem.or(state.problem.take()));
    }

    /// Runs a call until it ends or is cancelled. Its reply reaches the page through the capture.
    fn start<F>(&self, label: String, call: impl FnOnce(Dialogue, u64) -> F)
    where
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        let (page, mut state) = (self.page.clone(), self.page.state.lock());
        let number = state.next_number();
        let call = call(self.dialogue.clone(), number);
        let task = tokio::spawn(async move {
            let failure = call.await.err();
            let mut state = page.state.lock();
            state.calls.remove(&number);
            state.problem = failure.map(|it| it.to_string()).or(state.problem.take());
        });
        state.problem = None;
        let task = task.abort_handle();
        state.calls.insert(number, RunningCall { label, progress: Value::Null, task });
    }

    fn status(&self) -> Value {
        let mut state = self.page.state.lock();
        state.questions.retain(|_, question| !question.answer.is_closed());
        let call = |(number, RunningCall { label, progress, .. }): (&u64, &RunningCall)| {
            let words = ["message", "statusMessage", "status"].map(|key| progress[key].as_str());
            json!({
                "number": number,
                "label": label,
                "done": progress["progress"].as_f64(),
                "total": progress["total"].as_f64(),
                "message": words.into_iter().flatten().next(),
            })
        };
        let phase = if self.dialogue.is_connected() { "connected" } else { "disconnected" };
        json!({
            "target": self.target,
            "phase": if state.is_opening { "connecting" } else { phase },
            "problem": state.problem,
            "edition": state.offers.edition,
            "calls": Value::from_iter(state.calls.iter().map(call)),
            "questions": Vec::from_iter(state.questions.keys()),
        })
    }
}

impl State {
    fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    /// Forgets a conversation. The items stay until the next one has listed its own.
    fn reset(&mut self) {
        (self.is_opening, self.problem) = (true, None);
        self.offers.forget_findings();
        std::mem::take(&mut self.calls).into_values().for_each(|call| call.task.abort());
    }
}

#[async_trait]
impl Frontend for Page {
    async fn answer(&self, kind: QuestionKind, params: &Value) -> Option<Value> {
        let (answer, answered) = oneshot::channel();
        let number = self.state.lock().next_number();
        self.state
            .lock()
            .questions
            .insert(number, Question { kind, params: params.clone(), answer });
        answered.await.ok()
    }

    fn notify(&self, method: &str, params: &Value) {
        let calls = &mut self.state.lock().calls;
        let call = match method {
            "notifications/progress" => {
                params[PROGRESS_TOKEN].as_u64().and_then(|it| calls.get_mut(&it))
            }
            // A task's status does not say which call it is of.
            TASK_STATUS if calls.len() == 1 => calls.values_mut().next(),
            _ if method.ends_with("/list_changed") => return self.lists_changed.notify_one(),
            _ => None,
        };
        call.into_iter().for_each(|call| call.progress = params.clone());
    }
}
