//! One request and its response. Every frame comes in and goes out here, and is recorded.

use std::{io, pin::Pin, sync::Arc, time::Duration};

use axum::{body::Body, response::Response};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode, Uri, header};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use tokio::time::timeout;

use super::{
    Conversation, Refusal, Reply, SseEvent,
    listener::Link,
    pool::Lease,
    reply::{EVENT_STREAM, JSON},
};
use crate::{
    fault::Plan,
    protocol::{Entry, Event, Http, Malformed, Message, Payload, Side},
    server::Caller,
};

/// How long a body may take to arrive.
const BODY_TIMEOUT: Duration = Duration::from_secs(60);
/// A body or frame up to this size does not count towards the limits on all of them together.
pub(super) const SMALL_BODY: usize = 16 << 10;
/// How much is recorded of a body that is passed on although it is over the limit.
const EXCERPT_BYTES: usize = 1 << 10;
/// How long the rest of a refused body is read. Closing on it could cost the client the refusal.
const LINGER: Duration = Duration::from_secs(5);
/// A quiet stream gets a comment this often, so that proxies keep it and a vanished client shows.
pub(super) const KEEP_ALIVE: Duration = Duration::from_secs(15);
pub(super) const COMMENT: Bytes = Bytes::from_static(b":\n\n");

/// A request's place among those in flight.
pub struct RequestPermit {
    _request: Lease,
    _body: Option<Lease>,
}

/// All but a notification or a response does, since those must get through when no seat is free.
pub fn needs_permit(posted: &Result<Payload<'_>, Malformed>) -> bool {
    let Ok(Payload::Single(envelope)) = posted else { return true };
    matches!(envelope.message(), Ok(Message::Request { .. }) | Err(_))
}

pub struct Exchange {
    /// Unique in the run.
    pub number: u64,
    pub method: Method,
    pub uri: Uri,
    pub headers: Arc<HeaderMap>,
    pub response_headers: HeaderMap,
    /// The index of the caller's account.
    pub(super) account: usize,
    pub(super) link: Arc<Link>,
    /// What has not been read of the request.
    body: Option<Incoming>,
    frame: Option<Bytes>,
    /// The least that the body's size is, where `frame` is only its start.
    cut: Option<u64>,
    frame_lease: Option<Lease>,
    /// Set once the request is recorded.
    pub(super) conversation: Option<Arc<Conversation>>,
    /// What a fault answers, whatever the server does.
    pub(super) overruled: Option<Box<Plan>>,
}

impl Exchange {
    pub(super) fn new(number: u64, request: Request<Incoming>, link: Arc<Link>) -> Self {
        let (head, body) = request.into_parts();
        link.wait_for_client();
        Self {
            number,
            method: head.method,
            uri: head.uri,
            headers: Arc::new(head.headers),
            response_headers: HeaderMap::new(),
            account: 0,
            link,
            body: Some(body),
            frame: None,
            cut: None,
            frame_lease: None,
            conversation: None,
            overruled: None,
        }
    }

    pub fn caller(&self) -> Arc<Caller> {
        self.link.guard().accounts[self.account].caller.clone()
    }

    pub fn has_faults(&self) -> bool {
        self.link.faults().is_some()
    }

    /// Reads the whole body, if it is within the limits of size and time.
    pub async fn read_body(&mut self, limit: usize) -> Result<Bytes, Refusal> {
        let frame = self.read_within(limit, 0).await?;
        if self.body.is_some() {
            let message = format!(
                "The body is over {limit} bytes; send less, or raise the server's --max-frame-bytes"
            );
            return Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, message));
        }
        self.frame = Some(frame.clone()).filter(|frame| !frame.is_empty());
        Ok(frame)
    }

    /// For a proxy: the whole body or, if it is over the limit, its start and the unread rest.
    pub async fn read_start(&mut self, limit: usize) -> Result<(Bytes, Option<Incoming>), Refusal> {
        let start = self.read_within(limit, EXCERPT_BYTES).await?;
        let rest = self.body.take();
        self.cut = rest.as_ref().map(|rest| rest.size_hint().lower() + start.len() as u64);
        let kept = if rest.is_some() { start.len().min(EXCERPT_BYTES) } else { start.len() };
        self.frame = Some(start.slice(..kept)).filter(|frame| !frame.is_empty());
        Ok((start, rest))
    }

    /// Leaves the rest unread once the body is known to be over the limit, and `least` is read.
    async fn read_within(&mut self, limit: usize, least: usize) -> Result<Bytes, Refusal> {
        let Ok(collected) = timeout(BODY_TIMEOUT, self.collect(limit, least)).await else {
            self.body = None;
            let message = format!("The body took over {BODY_TIMEOUT:?} to arrive; send it at once");
            return Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, message));
        };
        collected
    }

    async fn collect(&mut self, limit: usize, least: usize) -> Result<Bytes, Refusal> {
        let mut whole = Vec::new();
        while let Some(body) = &mut self.body {
            let size = body.size_hint().lower().saturating_add(whole.len() as u64);
            if size > limit as u64 && whole.len() >= least {
                break;
            }
            let next = if body.is_end_stream() { None } else { body.frame().await };
            match next {
                None => self.body = None,
                Some(Err(error)) => {
                    let message = format!("The body broke off ({error}); send it again");
                    return Err(Refusal::new(StatusCode::BAD_REQUEST, message));
                }
                Some(Ok(chunk)) => {
                    let chunk = chunk.into_data().unwrap_or_default();
                    self.hold(whole.len() + chunk.len())?;
                    whole.extend_from_slice(&chunk);
                }
            }
        }
        Ok(whole.into())
    }

    /// Counts a body of this size towards the limit on all bodies.
    fn hold(&mut self, size: usize) -> Result<(), Refusal> {
        let fits = match &mut self.frame_lease {
            _ if size <= SMALL_BODY => true,
            Some(lease) => lease.grow_to(size),
            None => {
                self.frame_lease = self.link.guard().bodies.take(self.account, size);
                self.frame_lease.is_some()
            }
        };
        let busy = || Refusal::busy("Too many large requests are in flight; wait for some to end");
        fits.then_some(()).ok_or_else(busy)
    }

    /// Finds room for a request that starts work or a stream. Keep the seat for as long as that
    /// lasts. Until this is called, the connection counts as idle.
    pub fn admit(&mut self) -> Result<RequestPermit, Refusal> {
        let _request = self.link.guard().requests.take(self.account, 1).ok_or_else(|| {
            Refusal::busy("Too many requests and streams are in flight; wait for some, or end them")
        })?;
        self.link.work();
        Ok(RequestPermit { _request, _body: self.frame_lease.take() })
    }

    /// Takes the request on, in a session's conversation or else in its connection's.
    pub fn begin(&mut self, conversation: Option<&Arc<Conversation>>) {
        self.record_request(conversation);
        if let (Some(faults), Some(conversation)) = (self.link.faults(), &self.conversation) {
            let injector = conversation.injector.get_or_init(|| faults.injector());
            self.overruled =
                self.frame.as_ref().and_then(|frame| injector.note(frame)).map(Box::new);
        }
    }

    fn record_request(&mut self, conversation: Option<&Arc<Conversation>>) {
        if self.conversation.is_none() {
            self.conversation = Some(conversation.unwrap_or_else(|| self.link.shared()).clone());
            let request = Http {
                method: Some(self.method.clone()),
                path: self.uri.path_and_query().map(|path| path.as_str().into()),
                headers: HeaderMap::clone(&self.headers),
                ..Http::default()
            };
            self.record(Side::Client, self.frame.clone(), request);
        }
    }

    /// Records a part of this exchange, which must have begun.
    pub fn record(&self, from: Side, frame: Option<Bytes>, http: Http) {
        self.record_entry(self.entry(from, frame, http));
    }

    fn entry(&self, from: Side, frame: Option<Bytes>, http: Http) -> Entry {
        let http = Some(Box::new(Http { exchange: self.number, ..http }));
        let entry = Entry::new(from, frame.map_or(Event::Head, Event::Frame));
        Entry { http, cut: self.cut.filter(|_| from == Side::Client), ..entry }
    }

    pub fn record_entry(&self, entry: Entry) {
        if let Some(conversation) = &self.conversation {
            conversation.recording.record(entry);
        }
    }

    /// A `repeat` is recorded by its id alone, or it would read as a second answer.
    pub fn record_event(&self, event: Entry, repeat: bool) {
        self.record_entry(if repeat {
            Entry { event: Event::Head, cut: None, ..event }
        } else {
            event
        });
    }

    /// Records the outcome and makes it the response.
    pub fn finish(mut self, outcome: Result<Reply, Refusal>) -> Response {
        self.record_request(None);
        let reply = outcome.unwrap_or_else(|refusal| self.refuse(refusal));
        self.head(&reply, None).map(|()| match reply {
            Reply::Empty(_) => Body::empty(),
            Reply::Json(_, frame) => self.count_unread(frame).into(),
            Reply::Stream(events) => self.write_events(events),
        })
    }

    /// Gives the same piece of a response, counted towards the limit on what is unread.
    pub(super) fn count_unread(&self, piece: Bytes) -> Bytes {
        self.link.count_unread(self.account, piece)
    }

    /// Records the start of the response, which is all of a plain one, and gives its head.
    pub(super) fn head(&mut self, reply: &Reply, injected: Option<&str>) -> Response<()> {
        if let Some(mut body) = self.body.take().filter(|body| !body.is_end_stream()) {
            let discard = async move { while let Some(Ok(_)) = body.frame().await {} };
            tokio::spawn(timeout(LINGER, discard));
        }
        let fixed = HeaderValue::from_static;
        let mut headers = std::mem::take(&mut self.response_headers);
        let (status, frame) = match reply {
            Reply::Empty(status) => (*status, None),
            Reply::Json(status, frame) => {
                headers.entry(header::CONTENT_TYPE).or_insert(fixed(JSON));
                (*status, Some(frame.clone()))
            }
            Reply::Stream(_) => {
                headers.insert(header::CONTENT_TYPE, fixed(EVENT_STREAM));
                headers.insert(header::CACHE_CONTROL, fixed("no-cache"));
                headers.insert("x-accel-buffering", fixed("no"));
                (StatusCode::OK, None)
            }
        };
        let head = Http { status: Some(status), headers: headers.clone(), ..Http::default() };
        let entry = self.entry(Side::Server, frame, head);
        self.record_entry(Entry { injected: injected.map(String::from), ..entry });
        let mut response = Response::new(());
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        response
    }

    fn refuse(&mut self, refusal: Refusal) -> Reply {
        if let Some((name, value)) = &refusal.header {
            self.response_headers.insert(name, HeaderValue::from_static(value));
        }
        let id = match self.frame.as_deref().map(Payload::parse) {
            Some(Ok(Payload::Single(envelope))) => envelope.request_id(),
            _ => None,
        };
        Reply::Json(refusal.status, refusal.to_frame(id))
    }

    fn write_events(self, events: Pin<Box<dyn Stream<Item = SseEvent> + Send>>) -> Body {
        Body::from_stream(stream::unfold((self, events), |(exchange, mut events)| async move {
            exchange.link.recorder().keep_up().await;
            let text = match timeout(KEEP_ALIVE, events.next()).await {
                Ok(event) => exchange.write_event(event?),
                Err(_) => COMMENT,
            };
            Some((io::Result::Ok(text), (exchange, events)))
        }))
    }

    pub(super) fn write_event(&self, event: SseEvent) -> Bytes {
        let text = self.count_unread(event.encode());
        match event {
            SseEvent::Message { frame, id, repeat } => {
                let http = Http { event_id: id, ..Http::default() };
                self.record_event(self.entry(Side::Server, Some(frame), http), repeat);
            }
            SseEvent::Endpoint(path) => {
                self.record(Side::Server, None, Http { path: Some(path), ..Http::default() });
            }
            SseEvent::Relayed { entry: Some(entry), repeat, .. } => {
                self.record_event(*entry, repeat)
            }
            SseEvent::Primer(_) | SseEvent::Relayed { entry: None, .. } | SseEvent::Break => {}
        }
        text
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        // Even a request whose client left before it was whole is in the capture.
        self.record_request(None);
        self.link.wait_for_client();
    }
}
