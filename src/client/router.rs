//! The task behind one conversation. It owns the link, gives each reply to the request that waits
//! for it, keeps the deadlines, and has the frontend answer the server's requests.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use bytes::Bytes;
use foldhash::HashMap;
use serde_json::{Value, json};
use tokio::{
    sync::{mpsc, oneshot},
    task::{AbortHandle, JoinSet},
    time::{Instant, sleep},
};

use super::{Failure, Frontend, Link, Refusal, ReplyResult, Report, frontend::ask};
use crate::protocol::{
    Entry, Event, Id, MAX_FRAME_BYTES, Message, Payload, Side, code,
    frame::{self, Body},
    json::{self, Json},
    meta,
};

/// How many of the server's requests may be waiting for the frontend.
const MAX_QUESTIONS: usize = 256;
/// How long the user has for signing in.
pub const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(300);

/// The handle of a conversation's task. Dropping it hangs up.
pub struct Router {
    orders: mpsc::UnboundedSender<Order>,
    ending: Arc<Ending>,
}

/// What the task leaves for its handle.
#[derive(Default)]
struct Ending {
    reason: OnceLock<String>,
    /// The first refusal of a frame that holds no request.
    refusal: OnceLock<Failure>,
}

pub struct Request {
    /// `None` for an invalid frame, whose reply is the next response that nobody else awaits.
    pub id: Option<Id>,
    pub method: String,
    /// Progress under this token starts the timeout anew.
    pub progress_token: Option<Id>,
    pub timeout: Duration,
}

/// What a handle has the task do.
type Order = Box<dyn FnOnce(&mut RouterTask) + Send>;

struct Pending {
    request: Request,
    since: Instant,
    outcome: oneshot::Sender<ReplyResult>,
}

impl Router {
    pub fn start(link: Link, frontend: Arc<dyn Frontend>) -> Self {
        let (orders, receiver) = mpsc::unbounded_channel();
        let (ending, pending, answers, questions) = Default::default();
        let task = RouterTask { link, frontend, ending, pending, answers, questions };
        let ending = task.ending.clone();
        tokio::spawn(task.run(receiver));
        Self { orders, ending }
    }

    pub fn send(&self, frame: Bytes) {
        self.order(|task| task.link.send(frame));
    }

    /// Sends a request and waits for its reply. Dropping the future cancels the request.
    pub async fn request(&self, request: Request, frame: Bytes) -> ReplyResult {
        let (outcome, receiver) = oneshot::channel();
        self.order(|task| {
            task.link.send(frame);
            let pending = Pending { request, since: Instant::now(), outcome };
            task.pending.insert(pending.request.id.clone(), pending);
        });
        let mut receiver = scopeguard::guard(receiver, |mut receiver| {
            if !receiver.is_terminated() {
                receiver.close();
                self.order(|task| {
                    drop(task.cancel(|it| it.outcome.is_closed(), "no longer needed"))
                });
            }
        });
        (&mut *receiver).await.unwrap_or_else(|_| {
            Err(Failure::Disconnected(self.ending.reason.get().cloned().unwrap_or_default()))
        })
    }

    pub fn is_closed(&self) -> bool {
        self.ending.reason.get().is_some()
    }

    /// Hangs up, and waits until the server is gone. Says why a notification did not reach it.
    pub async fn end(&self) -> Option<Failure> {
        self.order(|task| task.link.hang_up());
        self.orders.closed().await;
        self.ending.refusal.get().cloned()
    }

    fn order(&self, order: impl FnOnce(&mut RouterTask) + Send + 'static) {
        // If the task has ended, `ending` says why.
        let _ = self.orders.send(Box::new(order));
    }
}

impl Drop for Router {
    fn drop(&mut self) {
        self.order(|task| task.link.hang_up());
    }
}

struct RouterTask {
    link: Link,
    frontend: Arc<dyn Frontend>,
    ending: Arc<Ending>,
    pending: HashMap<Option<Id>, Pending>,
    answers: JoinSet<(Id, Result<Value, Value>)>,
    questions: HashMap<Id, AbortHandle>,
}

impl RouterTask {
    async fn run(mut self, mut orders: mpsc::UnboundedReceiver<Order>) {
        loop {
            let time_left = self.pending.values().map(Pending::time_left).min();
            let may_expire = time_left.is_some() && self.answers.is_empty();
            tokio::select! {
                Some(order) = orders.recv() => order(&mut self),
                report = self.link.recv() => match report {
                    Some(Report::Entry(entry)) => self.on_entry(&entry),
                    Some(Report::Frame(frame)) => self.on_frame(&frame),
                    Some(Report::Refused(refusal)) => self.on_refusal(&refusal),
                    None => return,
                },
                Some(answer) = self.answers.join_next() => self.on_answer(answer.ok()),
                () = sleep(time_left.unwrap_or_default()), if may_expire => self.expire(),
            }
        }
    }

    fn on_entry(&mut self, entry: &Entry) {
        self.frontend.watch(entry);
        // The time that the user takes to sign in is not the server's.
        if entry.is_sign_in() {
            let pause = if entry.from == Side::Client { SIGN_IN_TIMEOUT } else { Duration::ZERO };
            self.pending.values_mut().for_each(|pending| pending.since = Instant::now() + pause);
        }
        match &entry.event {
            Event::Closed(reason) => drop(self.ending.reason.set(self.link.explain(reason))),
            // What is kept of the frame need not say which request it answers.
            Event::Frame(_) if entry.cut.is_some() => {
                let limit = MAX_FRAME_BYTES >> 20;
                let text =
                    format!("the server sent a frame of over {limit} MiB, the most that is read");
                let is_due = |_: &_, it: &mut Pending| it.request.timeout < Duration::MAX;
                for (_, pending) in self.pending.extract_if(is_due) {
                    let _ = pending.outcome.send(Err(Failure::Disconnected(text.clone())));
                }
            }
            _ => {}
        }
    }

    fn on_frame(&mut self, frame: &[u8]) {
        let payload = Payload::parse(frame);
        for message in payload.iter().flat_map(Payload::envelopes).flat_map(|it| it.message()) {
            match message {
                Message::Response { id, outcome } => {
                    let outcome = outcome.map(Json::raw).map_err(Json::raw);
                    self.complete(&id.cloned(), Ok(outcome.into()))
                }
                Message::Request { id, method, params } => self.on_question(id, method, params),
                Message::Notification { method, params } => self.on_notification(method, params),
            }
        }
    }

    fn on_refusal(&mut self, refusal: &Refusal) {
        if refusal.requests.is_empty() {
            let _ = self.ending.refusal.set(refusal.failure.clone());
        }
        // The body of a 401 or the like is about the caller, not about the request.
        let reply = refusal.reply().filter(|_| !refusal.failure.blocks_all_requests());
        let outcome = reply.map(|(_, reply)| reply).ok_or_else(|| refusal.failure.clone());
        self.complete(&refusal.requests.first().cloned(), outcome);
    }

    fn on_notification(&mut self, method: &str, params: Option<&Json<'_>>) {
        let id_at = |key| Id::new(json::at(params?.raw(), &[key])?);
        match method {
            "notifications/progress" if let token @ Some(_) = id_at(meta::PROGRESS_TOKEN) => {
                let owners =
                    self.pending.values_mut().filter(|it| it.request.progress_token == token);
                owners.for_each(|pending| pending.since = Instant::now());
            }
            "notifications/cancelled" if let Some(id) = id_at("requestId") => {
                self.questions.remove(&id).inspect(AbortHandle::abort);
            }
            _ => {}
        }
        self.frontend.notify(method, &params.map_or(Value::Null, |it| json::to_value(it.raw())));
    }

    fn on_question(&mut self, id: &Id, method: &str, params: Option<&Json<'_>>) {
        // A ping is no reason to wait longer, so it is not counted among the questions.
        if method == "ping" {
            return self.link.send(frame::response(Some(id.as_json()), Ok(Body::Text("{}"))));
        }
        if self.answers.len() >= MAX_QUESTIONS {
            let busy = "Too many requests are waiting for an answer";
            return self.link.send(frame::error(Some(id.as_json()), code::INTERNAL_ERROR, busy));
        }
        let (frontend, own, method) = (self.frontend.clone(), id.clone(), method.to_owned());
        let params = params.map_or(Value::Null, |it| json::to_value(it.raw()));
        let answering = async move { (own, ask(&*frontend, &method, &params).await) };
        self.questions.insert(id.clone(), self.answers.spawn(answering));
    }

    /// `None` if the question was withdrawn.
    fn on_answer(&mut self, answer: Option<(Id, Result<Value, Value>)>) {
        self.pending.values_mut().for_each(|pending| pending.since = Instant::now());
        if let Some((id, outcome)) = answer {
            self.questions.remove(&id);
            let outcome = outcome.as_ref().map(Body::Value).map_err(Body::Value);
            self.link.send(frame::response(Some(id.as_json()), outcome));
        }
    }

    fn complete(&mut self, id: &Option<Id>, outcome: ReplyResult) {
        if let Some(pending) = self.pending.remove(id).or_else(|| self.pending.remove(&None)) {
            // An old server may have complained at length about the probe for its era.
            if pending.request.method == "initialize" {
                self.link.forget_stderr();
            }
            let _ = pending.outcome.send(outcome);
        }
    }

    fn expire(&mut self) {
        let expired = self.cancel(|it| it.time_left().is_zero(), "timed out");
        for Pending { request: Request { method, timeout, .. }, outcome, .. } in expired {
            let text = format!("the server did not answer `{method}` in {timeout:?}");
            let _ = outcome.send(Err(Failure::Timeout(self.link.explain(&text))));
        }
    }

    /// Stops waiting for the requests that are `given_up`, and tells the server.
    fn cancel(&mut self, given_up: fn(&Pending) -> bool, reason: &str) -> Vec<Pending> {
        let ended = Vec::from_iter(self.pending.extract_if(|_, it| given_up(it)).map(|(_, it)| it));
        for Pending { request: Request { id, method, .. }, .. } in &ended {
            // No notification may come before a handshake, which may yet follow a discovery.
            if id.is_some() && !matches!(&**method, "initialize" | "server/discover") {
                let params = Body::Value(&json!({"requestId": id, "reason": reason}));
                self.link.send(frame::call(None, "notifications/cancelled", Some(params)));
            }
        }
        ended
    }
}

impl Pending {
    fn time_left(&self) -> Duration {
        self.request.timeout.saturating_sub(self.since.elapsed())
    }
}

#[cfg(all(test, feature = "cli"))]
mod tests {
    use axum::{http::StatusCode, routing::post};

    use super::*;
    use crate::client::{Dialogue, Target, frontend::Unattended, remote::Remote};

    #[tokio::test]
    async fn an_http_refusal_ends_the_wait_for_a_raw_frame_that_has_an_id() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
        let app = axum::Router::new().route("/", post(async || StatusCode::BAD_REQUEST));
        tokio::spawn(axum::serve(listener, app).into_future());
        let target = Target::Url(Remote { url, headers: <_>::default(), account: None }.into());
        let dialogue = Dialogue::new(target, None, Duration::from_secs(60), Arc::new(Unattended));
        let outcome = dialogue.send_invalid(r#"{"jsonrpc":"2.0","id":0,"method":"ping"}"#).await;
        assert!(matches!(outcome, Err(Failure::Http(StatusCode::BAD_REQUEST, _))), "{outcome:?}");
    }
}
