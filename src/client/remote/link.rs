//! Carries a link's frames over HTTP: their order, the session and its streams, and their end.

use std::{io, sync::Arc, time::Duration};

use bytes::Bytes;
use foldhash::HashMap;
use http::{HeaderMap, HeaderValue, Method};
use parking_lot::Mutex;
use tokio::{
    sync::{mpsc, oneshot, watch},
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    Remote,
    exchange::{Requester, Response},
    headers::HeaderState,
};
use crate::{
    client::{Failure, Refusal, Report, link::LinkIo},
    protocol::{
        Entry, Event, Id, Message, Payload, Side, header::SESSION, holds_message, json::Members,
    },
};

/// How long the next frame is held back for a request to reach the server, so they arrive in order.
const ORDERING_DELAY: Duration = Duration::from_millis(100);
/// How long a step that should take no time, such as posting a notification, may take.
const SHORT_TIMEOUT: Duration = Duration::from_secs(2);
const MIN_RETRY: Duration = Duration::from_millis(10);

struct HttpLink {
    http: Requester,
    headers: Mutex<HeaderState>,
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

pub fn connect(remote: &Remote, LinkIo { frames, sink, hang_up }: LinkIo) -> io::Result<()> {
    let link = Arc::new(HttpLink {
        http: Requester::new(remote, sink)?,
        headers: Mutex::default(),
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
        let session = link.headers.lock().for_session();
        if session.contains_key(&SESSION) {
            let _ = timeout(SHORT_TIMEOUT, link.http.request(Method::DELETE, session, None)).await;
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
        while let Some(frame) = frames.recv().await {
            // Later frames need the handshake's session, but the handshake may await our response.
            if !holds_response(&frame, |_| true) {
                self.wait_for_replies(|method| method == "initialize").await;
            }
            let Some(post) = self.prepare(frame) else { continue };
            let wait = if post.requests.is_empty() { SHORT_TIMEOUT } else { ORDERING_DELAY };
            let (accepted, accepting) = oneshot::channel();
            let posting = self.clone().post(post.clone(), accepted);
            posts.spawn(post.abort.clone().run_until_cancelled_owned(posting));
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
    fn prepare(&self, frame: Bytes) -> Option<Arc<Post>> {
        let payload = Payload::parse(&frame);
        let (mut post, mut params) = (Post { frame: frame.clone(), ..Post::default() }, None);
        if let Ok(Payload::Single(envelope)) = &payload {
            post.method = envelope.members.string("method").unwrap_or_default().into();
            params = envelope.members.get("params");
        }
        (post.headers, post.is_stateless) =
            self.headers.lock().for_message(&post.method, &Members::or_empty(params));
        for message in payload.iter().flat_map(Payload::envelopes).flat_map(|it| it.message()) {
            match message {
                Message::Request { id, .. } => post.requests.push(id),
                Message::Notification { method, params } if method == "notifications/cancelled" => {
                    let id = Members::or_empty(params).get("requestId").and_then(Id::new);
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
        let refusal = Refusal { requests: self.unanswered(&post), failure, response };
        let _ = self.http.sink.reports.send(Report::Refused(refusal.into())).await;
        post.requests.iter().for_each(|id| drop(self.complete(id)));
    }

    /// Gives the response if it is a refusal, or does not hold the replies that are due.
    async fn try_post(
        &self,
        post: &Post,
        accepted: oneshot::Sender<()>,
    ) -> Result<Option<Response>, String> {
        let mut response = self.http.post(post.headers.clone(), &post.frame).await?;
        if post.method == "initialize" && may_be_sse(&response) {
            return self.fall_back_to_sse(post, response).await;
        }
        if let ("initialize", Some(session)) = (&*post.method, response.header(&SESSION)) {
            self.headers.lock().session = Some(session.clone());
        }
        let session = self.headers.lock().for_session();
        let is_reply = |id: &Option<Id>| id.as_ref().is_some_and(|id| post.requests.contains(id));
        if !response.status.is_success() {
            return Ok(Some(response));
        } else if self.headers.lock().is_sse {
            return Ok(None);
        } else if response.stream.is_some() {
            drop(accepted);
            let is_due = || !self.unanswered(post).is_empty();
            self.follow(&mut response, |has_id| has_id && !post.is_stateless && is_due()).await;
            let ended = "the server's stream ended before it had answered";
            return if is_due() { Err(ended.into()) } else { Ok(None) };
        } else if let Some(body) = response.entry.frame().filter(|it| holds_response(it, is_reply))
        {
            self.deliver(body.clone()).await;
        } else if !post.requests.is_empty() || !holds_message(&post.frame, |_| true) {
            return Ok(Some(response));
        } else if post.method == "notifications/initialized"
            && session.contains_key(&SESSION)
            && let Ok(Some(mut stream)) = self.http.get(session).await
        {
            drop(accepted);
            self.follow(&mut stream, |_| true).await;
        }
        response.entry.event = Event::Head;
        Ok(Some(response).filter(|_| !self.unanswered(post).is_empty()))
    }

    /// Passes on a stream's events, and reopens it for as long as `should_reopen`, which is told
    /// whether there is an event id to resume from.
    async fn follow(&self, response: &mut Response, should_reopen: impl Fn(bool) -> bool) {
        let (mut last_id, mut retry) = (None::<HeaderValue>, Duration::from_millis(500));
        loop {
            while let Some(event) = response.next_event().await {
                let id = event.http.as_ref().and_then(|http| http.event_id.as_ref());
                last_id = id.and_then(|id| id.parse().ok()).or(last_id);
                let frame = event.frame().filter(|_| event.cut.is_none()).cloned();
                self.http.sink.record(event).await;
                if let Some(frame) = frame {
                    self.deliver(frame).await;
                }
            }
            if !should_reopen(last_id.is_some()) {
                return;
            }
            retry = response.events.retry.unwrap_or(retry);
            sleep(retry.max(MIN_RETRY)).await;
            let mut headers = self.headers.lock().for_session();
            if let Some(id) = &last_id {
                headers.insert("last-event-id", id.clone());
            }
            let Ok(Some(reopened)) = self.http.get(headers).await else { return };
            *response = reopened;
        }
    }

    /// Tries HTTP+SSE, where one stream names the address to post to and carries every answer.
    async fn fall_back_to_sse(
        &self,
        initialize: &Post,
        refusal: Response,
    ) -> Result<Option<Response>, String> {
        let no_endpoint = format!(
            "the server answered `initialize` with HTTP {}, and has no HTTP+SSE stream there \
             either; check the URL's path, which is often /mcp",
            refusal.status
        );
        let mut stream = self.http.get(HeaderMap::new()).await?.ok_or(&no_endpoint)?;
        let first = stream.next_event().await.ok_or(&no_endpoint)?;
        let endpoint = first.http.as_ref().and_then(|http| http.path.clone());
        self.http.sink.record(first).await;
        if !self.http.move_to(&endpoint.ok_or(no_endpoint)?) {
            return Err("the server's `endpoint` event leads to another origin".into());
        }
        self.headers.lock().is_sse = true;
        let posting = async {
            match self.http.post(HeaderMap::new(), &initialize.frame).await {
                Ok(response) if response.status.is_success() => std::future::pending().await,
                refused => refused.map(Some),
            }
        };
        tokio::select! {
            refused = posting => return refused,
            () = self.follow(&mut stream, |_| false) => self.stream_lost.cancel(),
        }
        Ok(None)
    }

    /// Passes on a frame of the server's, and completes the requests that it answers.
    async fn deliver(&self, frame: Bytes) {
        let mut answered = Vec::new();
        for envelope in Payload::parse(&frame).iter().flat_map(Payload::envelopes) {
            if let Ok(Message::Response { id: Some(id), outcome }) = envelope.message() {
                if let (Some(post), Ok(result)) = (self.pending.borrow().get(&id), outcome) {
                    self.headers.lock().learn(&post.method, result);
                }
                answered.push(id);
            }
        }
        let _ = self.http.sink.reports.send(Report::Frame(frame)).await;
        // Completing the last request may close the link, so the frame has to go first.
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

fn holds_response(frame: &[u8], accepts: impl Fn(&Option<Id>) -> bool) -> bool {
    holds_message(frame, |message| matches!(message, Message::Response { id, .. } if accepts(&id)))
}
