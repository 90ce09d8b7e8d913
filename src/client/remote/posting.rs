//! Carries a link's frames over HTTP: their order, the session and its streams, and their end.

use std::{io, sync::Arc, time::Duration};

use bytes::Bytes;
use foldhash::HashMap;
use http::{HeaderMap, HeaderValue};
use parking_lot::Mutex;
use tokio::{
    sync::{mpsc, oneshot, watch},
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    Remote,
    exchange::{Agent, Answer, Stream},
    headers::Knowledge,
};
use crate::{
    client::Ends,
    protocol::{Entry, Id, Message, Payload, Side, header::SESSION, holds_message, json::Members},
};

/// How long the next frame waits for the server to take up a request, which may be a slow one.
const HEAD_START: Duration = Duration::from_millis(100);
/// How long a step that should take no time is waited for.
const PATIENCE: Duration = Duration::from_secs(2);
/// The pause before a stream is resumed, unless the server names one.
const RETRY: Duration = Duration::from_millis(500);
const MIN_RETRY: Duration = Duration::from_millis(10);

struct Conversation {
    agent: Agent,
    knowledge: Mutex<Knowledge>,
    /// The requests that are still to be answered.
    open: watch::Sender<HashMap<Id, Open>>,
}

struct Open {
    method: String,
    /// Closes the request's stream, which is how a stateless one is cancelled.
    closer: Option<CancellationToken>,
}

/// A frame on its way.
#[derive(Default)]
struct Post {
    frame: Bytes,
    headers: HeaderMap,
    is_stateless: bool,
    /// Empty unless the frame is one request or notification.
    method: String,
    requests: Vec<Id>,
    closer: CancellationToken,
}

pub fn connect(remote: &Remote, ends: Ends) -> io::Result<()> {
    let Ends { frames, witness, ending } = ends;
    let agent = Agent::new(remote, witness)?;
    let this = Arc::new(Conversation {
        agent,
        knowledge: Mutex::default(),
        open: watch::Sender::default(),
    });
    tokio::spawn(async move {
        let mut posts = JoinSet::new();
        let (fail, mut failures) = mpsc::channel(1);
        let (by, reason) = tokio::select! {
            biased;
            Some(failure) = failures.recv() => (Side::Server, failure),
            () = this.post_all(frames, &mut posts, &fail) => (Side::Client, "end of input".into()),
            () = async { ending.cancelled().await; sleep(PATIENCE).await } => {
                (Side::Client, "gave up waiting".into())
            }
        };
        posts.shutdown().await;
        let session = this.knowledge.lock().of_session();
        if session.contains_key(&SESSION) {
            let _ = timeout(PATIENCE, this.agent.delete(session)).await;
        }
        this.agent.witness.closed(by, reason).await;
    });
    Ok(())
}

impl Conversation {
    /// Returns once every frame is sent and every request answered.
    async fn post_all(
        self: &Arc<Self>,
        mut frames: mpsc::UnboundedReceiver<Bytes>,
        posts: &mut JoinSet<()>,
        fail: &mpsc::Sender<String>,
    ) {
        while let Some(frame) = frames.recv().await {
            // What follows `initialize` needs its session and version, but it may need a response.
            if !holds_response(&frame, |_| true) {
                self.answered(|method| method == "initialize").await;
            }
            let Some(post) = self.prepare(frame) else { continue };
            let wait = if post.requests.is_empty() { PATIENCE } else { HEAD_START };
            let (this, fail, (taken, taking)) = (self.clone(), fail.clone(), oneshot::channel());
            posts.spawn(async move {
                let posting = post.closer.run_until_cancelled(this.post(&post, taken));
                if let Some(Err(failure)) = posting.await {
                    let _ = fail.try_send(failure);
                }
            });
            let _ = timeout(wait, taking).await;
            while posts.try_join_next().is_some() {}
        }
        self.answered(|method| method != "subscriptions/listen").await;
    }

    /// Waits until no request with such a method is open.
    async fn answered(&self, is_awaited: fn(&str) -> bool) {
        let mut open = self.open.subscribe();
        let _ = open.wait_for(|open| !open.values().any(|open| is_awaited(&open.method))).await;
    }

    /// Opens the frame's requests. `None` if it is a cancellation that is not to be posted.
    fn prepare(&self, frame: Bytes) -> Option<Post> {
        let payload = Payload::parse(&frame).ok();
        let single = match &payload {
            Some(Payload::Single(envelope)) => Some(envelope),
            _ => None,
        };
        let (headers, is_stateless) = self.knowledge.lock().of_frame(single);
        let method = single.and_then(|envelope| envelope.members.string("method"));
        let method = method.unwrap_or_default().into();
        let mut post = Post { headers, is_stateless, method, ..Post::default() };
        for envelope in payload.iter().flat_map(Payload::envelopes) {
            match envelope.message() {
                Ok(Message::Request { id, method, .. }) => {
                    let closer = is_stateless.then(|| post.closer.clone());
                    let request = Open { method: method.into(), closer };
                    self.open.send_modify(|open| {
                        open.insert(id.clone(), request);
                    });
                    post.requests.push(id);
                }
                Ok(Message::Notification { method, params })
                    if method == "notifications/cancelled" =>
                {
                    let id =
                        params.and_then(|params| Id::new(Members::of(params)?.get("requestId")?));
                    if let Some(closer) = id.and_then(|id| self.settle(&id)?.closer) {
                        closer.cancel();
                        return None;
                    }
                    if is_stateless {
                        return None;
                    }
                }
                _ => {}
            }
        }
        Some(Post { frame: frame.clone(), ..post })
    }

    fn settle(&self, id: &Id) -> Option<Open> {
        let mut settled = None;
        self.open.send_modify(|open| settled = open.remove(id));
        settled
    }

    fn settle_all(&self, ids: &[Id]) {
        for id in ids {
            self.settle(id);
        }
    }

    /// Posts a frame and passes on all that comes of it. Signals `taken` once the next may follow.
    async fn post(&self, post: &Post, taken: oneshot::Sender<()>) -> Result<(), String> {
        let answer = self.agent.post(post.headers.clone(), &post.frame).await?;
        if post.method == "initialize" {
            if may_be_old_transport(&answer) {
                return self.fall_back(post, answer).await;
            }
            let mut knowledge = self.knowledge.lock();
            knowledge.session = answer.header(&SESSION).cloned().or(knowledge.session.take());
        }
        let Answer { status, entry, stream } = answer;
        if self.knowledge.lock().is_old_transport && status.is_success() {
            self.agent.witness.aside(entry).await;
            return Ok(());
        }
        self.deliver(entry).await;
        let is_open = || post.requests.iter().any(|id| self.open.borrow().contains_key(id));
        let session = self.knowledge.lock().of_session();
        match stream {
            Some(stream) => {
                let _ = taken.send(());
                self.follow(stream, |has_id| has_id && !post.is_stateless && is_open()).await;
                if is_open() {
                    return Err("the server's stream ended before it had answered".into());
                }
            }
            None if post.method == "notifications/initialized"
                && session.contains_key(&SESSION) =>
            {
                if let Ok(Some(stream)) = self.agent.get(session).await {
                    let _ = taken.send(());
                    self.follow(stream, |_| true).await;
                }
            }
            None => self.settle_all(&post.requests),
        }
        Ok(())
    }

    /// Passes on a stream's events, and reopens it for as long as `goes_on`, which is told whether
    /// there is an event to resume from.
    async fn follow(&self, mut stream: Stream, goes_on: impl Fn(bool) -> bool) {
        let (mut last_id, mut retry) = (None::<HeaderValue>, RETRY);
        loop {
            while let Some(event) = stream.next().await {
                let id = event.http.as_ref().and_then(|http| http.event_id.as_ref());
                last_id = id.and_then(|id| id.parse().ok()).or(last_id);
                self.deliver(event).await;
            }
            if !goes_on(last_id.is_some()) {
                return;
            }
            retry = stream.retry().unwrap_or(retry);
            sleep(retry.max(MIN_RETRY)).await;
            let mut headers = self.knowledge.lock().of_session();
            if let Some(id) = &last_id {
                headers.insert("last-event-id", id.clone());
            }
            let Ok(Some(reopened)) = self.agent.get(headers).await else { return };
            stream = reopened;
        }
    }

    /// Tries HTTP+SSE, where one stream names the address to post to and carries every answer.
    async fn fall_back(&self, initialize: &Post, refusal: Answer) -> Result<(), String> {
        self.agent.witness.aside(refusal.entry).await;
        let neither = format!(
            "the server answered `initialize` with HTTP {}, and has no HTTP+SSE stream there \
             either; check the URL's path, which is often /mcp",
            refusal.status
        );
        let mut stream = self.agent.get(HeaderMap::new()).await?.ok_or(&neither)?;
        let first = stream.next().await.ok_or(&neither)?;
        let endpoint = first.http.as_ref().and_then(|http| http.path.clone());
        self.agent.witness.aside(first).await;
        if !self.agent.move_to(&endpoint.ok_or(neither)?) {
            return Err("the server's `endpoint` event leads to another origin".into());
        }
        self.knowledge.lock().is_old_transport = true;
        let posting = async {
            let answer = self.agent.post(HeaderMap::new(), &initialize.frame).await?;
            self.agent.witness.aside(answer.entry).await;
            match answer.status {
                status if status.is_success() => Ok(()),
                status => Err(format!("the server answered `initialize` with HTTP {status}")),
            }
        };
        let following = async {
            self.follow(stream, |_| false).await;
            Err::<(), _>("the server closed its stream".to_owned())
        };
        tokio::try_join!(posting, following).map(drop)
    }

    /// Passes on what the server said, and settles the requests that it answers.
    async fn deliver(&self, entry: Entry) {
        let (frame, mut answered) = (entry.frame().cloned().unwrap_or_default(), Vec::new());
        for envelope in Payload::parse(&frame).iter().flat_map(Payload::envelopes) {
            if let Ok(Message::Response { id: Some(id), outcome }) = envelope.message() {
                if let (Some(open), Ok(result)) = (self.open.borrow().get(&id), outcome) {
                    self.knowledge.lock().learn(&open.method, result);
                }
                answered.push(id);
            }
        }
        self.agent.witness.news(entry).await;
        // Only now, as the link may end with its last request.
        self.settle_all(&answered);
    }
}

/// Whether a refusal of `initialize` does not come from a server of Streamable HTTP.
fn may_be_old_transport(answer: &Answer) -> bool {
    let body = answer.entry.frame().map_or(&[][..], |body| body);
    match answer.status.as_u16() {
        400 => !holds_response(body, |_| true),
        404 => !holds_response(body, Option::is_some),
        status => status == 405,
    }
}

fn holds_response(frame: &[u8], accepts: fn(&Option<Id>) -> bool) -> bool {
    holds_message(frame, |message| matches!(message, Message::Response { id, .. } if accepts(&id)))
}
