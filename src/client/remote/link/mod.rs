//! Carries a link's frames over HTTP: their order, the session and its streams, and their end.

mod session;

use std::{io, sync::Arc, time::Duration};

use bytes::Bytes;
use foldhash::HashMap;
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use tokio::{
    sync::{mpsc, oneshot, watch},
    task::JoinSet,
    time::{Instant, sleep, timeout, timeout_at},
};
use tokio_util::sync::CancellationToken;

use self::session::{INITIALIZED, may_be_sse};
use super::{
    Remote,
    exchange::{Requester, Response},
    headers::HeaderState,
    stream::EventStream,
};
use crate::{
    client::{Failure, HttpPolicy, Refusal, Report, link::LinkIo},
    protocol::{
        Entry, Event, Id, Message, Payload, Side,
        header::SESSION,
        holds_message,
        json::{Json, Members},
    },
};

/// How long a frame is held back for earlier requests to reach the server.
const ORDERING_DELAY: Duration = Duration::from_millis(100);
/// How long a step that should take no time, such as posting a notification, may take.
const SHORT_TIMEOUT: Duration = Duration::from_secs(2);
/// How often in a row the stream of a request is reopened in vain before the request fails.
const MAX_ATTEMPTS: u32 = 5;

struct HttpLink {
    http: Requester,
    policy: HttpPolicy,
    headers: Mutex<HeaderState>,
    /// The frame that opened the session. It is locked while the session is renewed.
    initialize: tokio::sync::Mutex<Option<Bytes>>,
    /// Reads the stream on which the server of the current session speaks unasked.
    listener: Mutex<JoinSet<()>>,
    /// The POST of each request that is still to be answered.
    pending: watch::Sender<HashMap<Id, Arc<Post>>>,
    /// Cancelled when the one stream of HTTP+SSE ends, and with it the conversation.
    stream_lost: CancellationToken,
}

/// A frame to post.
#[derive(Default)]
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

pub fn connect(remote: &Remote, policy: HttpPolicy, io: LinkIo) -> io::Result<()> {
    let LinkIo { frames, sink, hang_up } = io;
    let link = Arc::new(HttpLink {
        http: Requester::new(remote, sink)?,
        policy,
        headers: Mutex::default(),
        initialize: None.into(),
        listener: Mutex::default(),
        pending: watch::Sender::default(),
        stream_lost: CancellationToken::new(),
    });
    tokio::spawn(async move {
        let mut posts = JoinSet::new();
        let giving_up = async {
            hang_up.cancelled().await;
            sleep(SHORT_TIMEOUT).await;
        };
        let (by, reason) = tokio::select! {
            () = link.stream_lost.cancelled() => (Side::Server, "the server closed its stream"),
            () = link.post_all(frames, &mut posts) => (Side::Client, "end of input"),
            () = giving_up => (Side::Client, "gave up waiting"),
        };
        posts.shutdown().await;
        link.listener.lock().abort_all();
        let session = link.session_headers();
        if session.contains_key(&SESSION) {
            let _ = timeout(SHORT_TIMEOUT, link.http.delete(session)).await;
        }
        link.http.sink.record(Entry::new(by, Event::Closed(reason.into()))).await;
    });
    Ok(())
}

impl HttpLink {
    /// Returns once every frame is sent and every request answered.
    async fn post_all(
        self: &Arc<Self>,
        mut frames: mpsc::UnboundedReceiver<Bytes>,
        posts: &mut JoinSet<Option<()>>,
    ) {
        let mut on_their_way = Vec::new();
        while let Some(frame) = frames.recv().await {
            // Later frames need the handshake's session, but the handshake may await our response.
            if !holds_response(&frame, |_| true) {
                self.wait_for_replies(|method| method == "initialize").await;
            }
            // A notification, such as a cancellation, must not overtake the request it is about.
            let is_request = holds_message(&frame, |it| matches!(it, Message::Request { .. }));
            on_their_way.retain(|(deadline, _)| *deadline > Instant::now());
            if !is_request || self.policy.keeps_order {
                for (deadline, accepting) in on_their_way.drain(..) {
                    let _ = timeout_at(deadline, accepting).await;
                }
            }
            let Some(post) = self.prepare(frame) else { continue };
            let (accepted, accepting) = oneshot::channel();
            let posting = self.clone().post(post.clone(), accepted);
            posts.spawn(post.abort.clone().run_until_cancelled_owned(posting));
            if is_request {
                on_their_way.push((Instant::now() + ORDERING_DELAY, accepting));
            } else {
                let _ = timeout(SHORT_TIMEOUT, accepting).await;
            }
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
    fn prepare(&self, frame: Bytes) -> Option<Arc<Post>> {
        let payload = Payload::parse(&frame);
        let (mut post, mut params) = (Post { frame: frame.clone(), ..Post::default() }, None);
        if let Ok(Payload::Single(envelope)) = &payload {
            post.method = envelope.method().unwrap_or_default().into();
            params = envelope.json.member("params").map(Json::raw);
        }
        (post.headers, post.is_stateless) =
            self.headers.lock().for_message(&post.method, &Members::or_empty(params));
        for message in payload.iter().flat_map(Payload::envelopes).flat_map(|it| it.message()) {
            match message {
                Message::Request { id, .. } => post.requests.push(id.clone()),
                Message::Notification { method: "notifications/cancelled", params } => {
                    let id = params.and_then(|params| Id::new(params.get("requestId").raw()));
                    let call = id.and_then(|id| self.complete(&id)).filter(|it| it.is_stateless);
                    if call.inspect(|call| call.abort.cancel()).is_some() || post.is_stateless {
                        return None;
                    }
                }
                _ => {}
            }
        }
        let post = Arc::new(post);
        let requests = post.requests.iter().map(|id| (id.clone(), post.clone()));
        self.pending.send_modify(|pending| pending.extend(requests));
        Some(post)
    }

    fn session_headers(&self) -> HeaderMap {
        self.headers.lock().for_session()
    }

    /// Stops waiting for a request's reply.
    fn complete(&self, id: &Id) -> Option<Arc<Post>> {
        let mut post = None;
        self.pending.send_modify(|pending| post = pending.remove(id));
        post
    }

    fn unanswered(&self, post: &Post) -> Vec<Id> {
        post.requests.iter().filter(|id| self.pending.borrow().contains_key(id)).cloned().collect()
    }

    /// Posts a frame and passes on the response. Drops `accepted` once the next frame may follow.
    async fn post(self: Arc<Self>, post: Arc<Post>, accepted: oneshot::Sender<()>) {
        let (failure, response) = match self.try_post(&post, accepted).await {
            Ok(None) => return,
            Ok(Some(response)) => (self.http.refusal(&response), Some(response.entry)),
            Err(reason) => (Failure::Disconnected(reason), None),
        };
        let (requests, had_request) = (self.unanswered(&post), !post.requests.is_empty());
        let refusal = Refusal { requests, had_request, failure, response };
        let _ = self.http.sink.reports.send(Report::Refused(refusal.into())).await;
        post.requests.iter().for_each(|id| drop(self.complete(id)));
    }

    /// Gives the response if it is a refusal, or does not hold the replies that are due.
    async fn try_post(
        self: &Arc<Self>,
        post: &Post,
        accepted: oneshot::Sender<()>,
    ) -> Result<Option<Response>, String> {
        let mut response = self.http.post(post.headers.clone(), &post.frame).await?;
        if post.method == "initialize" {
            if may_be_sse(&response) {
                return self.fall_back_to_sse(post, response).await;
            }
            *self.initialize.lock().await = Some(post.frame.clone());
            if let Some(session) = response.headers.get(&SESSION) {
                self.headers.lock().session = Some(session.clone());
            }
        } else if response.status == StatusCode::NOT_FOUND && self.renew_session(post).await? {
            response = self.http.post(self.session_headers(), &post.frame).await?;
        }
        if !response.status.is_success() {
            return Ok(Some(response));
        }
        if self.headers.lock().is_sse {
            return Ok(None);
        }
        if post.method == INITIALIZED {
            self.listen().await;
        }
        drop(accepted);
        if response.stream.is_some() {
            return self.follow(post, EventStream::new(response)).await.map(|()| None);
        }
        let is_reply = |id: Option<&Id>| id.is_some_and(|id| post.requests.contains(id));
        if let Some(body) = response.entry.frame().filter(|body| holds_response(body, is_reply)) {
            self.deliver(body.clone()).await;
            response.entry.event = Event::Head;
        }
        let is_invalid = post.requests.is_empty() && !holds_message(&post.frame, |_| true);
        Ok((is_invalid || !self.unanswered(post).is_empty()).then_some(response))
    }

    /// Passes on the stream of a POST, and resumes it until its requests are answered.
    async fn follow(&self, post: &Post, mut stream: EventStream) -> Result<(), String> {
        let is_answered = || self.unanswered(post).is_empty();
        self.pass_on(&mut stream, || false).await;
        while !is_answered() {
            let may_resume =
                stream.last_id.is_some() && !post.is_stateless && stream.attempts < MAX_ATTEMPTS;
            if !(may_resume && stream.reopen(&self.http, || self.session_headers()).await) {
                return Err("the server's stream ended before it had answered".into());
            }
            // A server may keep a resumed stream open for ever.
            self.pass_on(&mut stream, is_answered).await;
        }
        Ok(())
    }

    async fn pass_on(&self, stream: &mut EventStream, is_done: impl Fn() -> bool) {
        while !is_done()
            && let Some(event) = stream.next().await
        {
            let frame = event.frame().filter(|_| event.cut.is_none()).cloned();
            self.http.sink.record(event).await;
            if let Some(frame) = frame {
                self.deliver(frame).await;
            }
        }
    }

    /// Passes on a frame of the server's, and completes the requests that it answers.
    async fn deliver(&self, frame: Bytes) {
        let mut answered = Vec::new();
        for envelope in Payload::parse(&frame).iter().flat_map(Payload::envelopes) {
            if let Ok(Message::Response { id: Some(id), outcome }) = envelope.message() {
                if let (Some(post), Ok(result)) = (self.pending.borrow().get(id), outcome) {
                    self.headers.lock().learn(&post.method, result.raw());
                }
                answered.push(id.clone());
            }
        }
        let _ = self.http.sink.reports.send(Report::Frame(frame)).await;
        // Completing the last request may close the link, so the frame has to go first.
        answered.iter().for_each(|id| drop(self.complete(id)));
    }
}

fn holds_response(frame: &[u8], accepts: impl Fn(Option<&Id>) -> bool) -> bool {
    holds_message(frame, |message| matches!(message, Message::Response { id, .. } if accepts(id)))
}
