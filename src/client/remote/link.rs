//! Carries a link's frames over HTTP: their order, the session and its streams, and their end.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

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
    exchange::{EventStream, Requester, Response},
    headers::HeaderState,
};
use crate::{
    client::link::LinkIo,
    protocol::{
        Entry, Event, Id, Message, Payload, Side, header::SESSION, holds_message, json::Members,
    },
};

/// How long the next frame is held back for a request to reach the server, so they arrive in order.
const ORDERING_DELAY: Duration = Duration::from_millis(100);
/// How long a step that should take no time, such as posting a notification, may take.
const SHORT_TIMEOUT: Duration = Duration::from_secs(2);
/// The pause before a stream is resumed, unless the server names one.
const RETRY: Duration = Duration::from_millis(500);
const MIN_RETRY: Duration = Duration::from_millis(10);

struct HttpLink {
    http: Requester,
    headers: Mutex<HeaderState>,
    /// Whether the server has turned out to speak the older HTTP+SSE.
    is_sse: AtomicBool,
    /// The POST of each request that is still to be answered.
    pending: watch::Sender<HashMap<Id, Arc<Post>>>,
}

/// A frame to post.
struct Post {
    frame: Bytes,
    headers: HeaderMap,
    is_stateless: bool,
    /// Empty unless the frame is one request or notification.
    method: String,
    requests: Vec<Id>,
    /// Drops the connection, which is how a stateless request is cancelled.
    abort: CancellationToken,
}

pub fn connect(remote: &Remote, io: LinkIo) -> io::Result<()> {
    let LinkIo { frames, sink, hang_up } = io;
    let link = Arc::new(HttpLink {
        http: Requester::new(remote, sink)?,
        headers: Mutex::default(),
        is_sse: false.into(),
        pending: watch::Sender::default(),
    });
    tokio::spawn(async move {
        let mut posts = JoinSet::new();
        let (fail, mut failures) = mpsc::channel(1);
        let (by, reason) = tokio::select! {
            biased;
            Some(failure) = failures.recv() => (Side::Server, failure),
            () = link.post_all(frames, &mut posts, &fail) => (Side::Client, "end of input".into()),
            () = async { hang_up.cancelled().await; sleep(SHORT_TIMEOUT).await } => {
                (Side::Client, "gave up waiting".into())
            }
        };
        posts.shutdown().await;
        let session = link.headers.lock().for_session();
        if session.contains_key(&SESSION) {
            let _ = timeout(SHORT_TIMEOUT, link.http.delete(session)).await;
        }
        link.http.sink.deliver(Entry::new(by, Event::Closed(reason))).await;
    });
    Ok(())
}

impl HttpLink {
    /// Returns once every frame is sent and every request answered.
    async fn post_all(
        self: &Arc<Self>,
        mut frames: mpsc::UnboundedReceiver<Bytes>,
        posts: &mut JoinSet<()>,
        fail: &mpsc::Sender<String>,
    ) {
        while let Some(frame) = frames.recv().await {
            // Later frames need the handshake's session, but the handshake may await our response.
            if !holds_response(&frame, |_| true) {
                self.wait_for_replies(|method| method == "initialize").await;
            }
            let Some(post) = self.prepare(&frame) else { continue };
            let wait = if post.requests.is_empty() { SHORT_TIMEOUT } else { ORDERING_DELAY };
            let (this, fail, (accepted, accepting)) =
                (self.clone(), fail.clone(), oneshot::channel());
            posts.spawn(async move {
                let posting = post.abort.run_until_cancelled(this.post(&post, accepted));
                if let Some(Err(failure)) = posting.await {
                    let _ = fail.try_send(failure);
                }
            });
            let _ = timeout(wait, accepting).await;
            while posts.try_join_next().is_some() {}
        }
        self.wait_for_replies(|method| method != "subscriptions/listen").await;
    }

    /// Waits until no request with such a method is pending.
    async fn wait_for_replies(&self, is_awaited: fn(&str) -> bool) {
        let mut pending = self.pending.subscribe();
        let _ =
            pending.wait_for(|posts| !posts.values().any(|post| is_awaited(&post.method))).await;
    }

    /// Marks the frame's requests as pending. A stateless cancellation is not posted: `None`.
    fn prepare(&self, frame: &Bytes) -> Option<Arc<Post>> {
        let payload = Payload::parse(frame);
        let (mut method, mut params) = (String::new(), Members::default());
        if let Ok(Payload::Single(envelope)) = &payload {
            method = envelope.members.string("method").unwrap_or_default().into();
            params = Members::or_empty(envelope.members.get("params"));
        }
        let (headers, is_stateless) = self.headers.lock().for_message(&method, &params);
        let mut requests = Vec::new();
        for message in payload.iter().flat_map(Payload::envelopes).flat_map(|it| it.message()) {
            match message {
                Message::Request { id, .. } => requests.push(id),
                Message::Notification { method, params } if method == "notifications/cancelled" => {
                    let id = Members::or_empty(params).get("requestId").and_then(Id::new);
                    let post = id.and_then(|id| self.complete(&id)).filter(|it| it.is_stateless);
                    if post.inspect(|post| post.abort.cancel()).is_some() || is_stateless {
                        return None;
                    }
                }
                _ => {}
            }
        }
        let (frame, abort) = (frame.clone(), CancellationToken::new());
        let post = Arc::new(Post { frame, headers, is_stateless, method, requests, abort });
        let requests = post.requests.iter().map(|id| (id.clone(), post.clone()));
        self.pending.send_modify(|pending| pending.extend(requests));
        Some(post)
    }

    /// Stops waiting for a request's reply.
    fn complete(&self, id: &Id) -> Option<Arc<Post>> {
        let mut post = None;
        self.pending.send_modify(|pending| post = pending.remove(id));
        post
    }

    /// Posts a frame and passes on the response. Signals `accepted` once the next frame may follow.
    async fn post(&self, post: &Post, accepted: oneshot::Sender<()>) -> Result<(), String> {
        let response = self.http.post(post.headers.clone(), &post.frame).await?;
        if post.method == "initialize" {
            if may_be_sse(&response) {
                return self.fall_back_to_sse(post, response).await;
            }
            let mut headers = self.headers.lock();
            headers.session = response.header(&SESSION).cloned().or(headers.session.take());
        }
        let Response { status, entry, stream } = response;
        if self.is_sse.load(Relaxed) && status.is_success() {
            self.http.sink.record(entry).await;
            return Ok(());
        }
        self.deliver(entry).await;
        let is_pending = || post.requests.iter().any(|id| self.pending.borrow().contains_key(id));
        let session = self.headers.lock().for_session();
        match stream {
            Some(stream) => {
                let _ = accepted.send(());
                self.follow(stream, |has_id| has_id && !post.is_stateless && is_pending()).await;
                if is_pending() {
                    return Err("the server's stream ended before it had answered".into());
                }
            }
            None if post.method == "notifications/initialized"
                && session.contains_key(&SESSION) =>
            {
                if let Ok(Some(stream)) = self.http.get(session).await {
                    let _ = accepted.send(());
                    self.follow(stream, |_| true).await;
                }
            }
            None => post.requests.iter().for_each(|id| drop(self.complete(id))),
        }
        Ok(())
    }

    /// Passes on a stream's events, and reopens it for as long as `should_reopen`, which is told
    /// whether there is an event id to resume from.
    async fn follow(&self, mut stream: EventStream, should_reopen: impl Fn(bool) -> bool) {
        let (mut last_id, mut retry) = (None::<HeaderValue>, RETRY);
        loop {
            while let Some(event) = stream.next().await {
                let id = event.http.as_ref().and_then(|http| http.event_id.as_ref());
                last_id = id.and_then(|id| id.parse().ok()).or(last_id);
                self.deliver(event).await;
            }
            if !should_reopen(last_id.is_some()) {
                return;
            }
            retry = stream.events.retry.unwrap_or(retry);
            sleep(retry.max(MIN_RETRY)).await;
            let mut headers = self.headers.lock().for_session();
            if let Some(id) = &last_id {
                headers.insert("last-event-id", id.clone());
            }
            let Ok(Some(reopened)) = self.http.get(headers).await else { return };
            stream = reopened;
        }
    }

    /// Tries HTTP+SSE, where one stream names the address to post to and carries every answer.
    async fn fall_back_to_sse(&self, initialize: &Post, refusal: Response) -> Result<(), String> {
        self.http.sink.record(refusal.entry).await;
        let no_endpoint = format!(
            "the server answered `initialize` with HTTP {}, and has no HTTP+SSE stream there \
             either; check the URL's path, which is often /mcp",
            refusal.status
        );
        let mut stream = self.http.get(HeaderMap::new()).await?.ok_or(&no_endpoint)?;
        let first = stream.next().await.ok_or(&no_endpoint)?;
        let endpoint = first.http.as_ref().and_then(|http| http.path.clone());
        self.http.sink.record(first).await;
        if !self.http.move_to(&endpoint.ok_or(no_endpoint)?) {
            return Err("the server's `endpoint` event leads to another origin".into());
        }
        self.is_sse.store(true, Relaxed);
        let posting = async {
            let response = self.http.post(HeaderMap::new(), &initialize.frame).await?;
            self.http.sink.record(response.entry).await;
            match response.status {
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

    /// Passes on what the server said, and completes the requests that it answers.
    async fn deliver(&self, entry: Entry) {
        let (frame, mut answered) = (entry.frame().cloned().unwrap_or_default(), Vec::new());
        for envelope in Payload::parse(&frame).iter().flat_map(Payload::envelopes) {
            if let Ok(Message::Response { id: Some(id), outcome }) = envelope.message() {
                if let (Some(post), Ok(result)) = (self.pending.borrow().get(&id), outcome) {
                    self.headers.lock().learn(&post.method, result);
                }
                answered.push(id);
            }
        }
        self.http.sink.deliver(entry).await;
        // Completing the last request may close the link, so the entry has to go first.
        answered.iter().for_each(|id| drop(self.complete(id)));
    }
}

/// Whether this refusal of `initialize` suggests a server of HTTP+SSE.
fn may_be_sse(response: &Response) -> bool {
    let body = response.entry.frame().map_or(&[][..], |body| body);
    match response.status.as_u16() {
        400 => !holds_response(body, |_| true),
        404 => !holds_response(body, Option::is_some),
        status => status == 405,
    }
}

fn holds_response(frame: &[u8], accepts: fn(&Option<Id>) -> bool) -> bool {
    holds_message(frame, |message| matches!(message, Message::Response { id, .. } if accepts(&id)))
}
