//! One client's conversation with the server. No request that comes in here goes unanswered.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::HeaderMap;
use parking_lot::Mutex;
use rust_mcp_schema::schema_utils::RequestFromClient;
use serde_json::value::RawValue;
use tokio::{
    sync::{OwnedSemaphorePermit, oneshot},
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use super::{
    Call, Caller, Error, FrameKind, FrameSender, Result, Runtime,
    call::Request,
    decode::Fields,
    era::{self, Client},
    limits::{MAX_BATCH, MAX_HANDSHAKE_DELAY, MAX_READ_DELAY},
    permits::CallPermits,
    questions, request,
    runtime::PendingCall,
    session::Session,
};
use crate::{
    protocol::{
        Envelope, Id, Malformed, Message, Payload, Revision, code,
        json::{self, Members},
        meta,
    },
    traffic::Recording,
};

/// What a transport knows of a client when it connects.
#[derive(Default)]
pub struct Peer {
    pub caller: Arc<Caller>,
    /// Takes what a client with a handshake is sent outside any call. `None` if nothing can be.
    pub unprompted: Option<FrameSender>,
    /// The recording of this client alone. `None` where others may share the connection.
    pub recording: Option<Recording>,
}

/// How one frame came, and where its replies go.
pub struct Route {
    pub sender: FrameSender,
    pub headers: Option<Arc<HeaderMap>>,
    /// The transport has established that this is a request of the stateless era.
    pub stateless: bool,
}

/// The members of a request's `params` and of its `_meta`, both of which are objects.
pub struct Split<'a> {
    pub params: Members<'a>,
    pub meta: Members<'a>,
}

/// One message of a frame, and how it came.
#[derive(Clone, Copy)]
struct Incoming<'a> {
    frame: &'a Bytes,
    envelope: &'a Envelope<'a>,
    route: &'a Route,
    /// Collects the replies, if the frame is a batch.
    batch: Option<&'a FrameSender>,
}

/// The server's end of a conversation. Dropping it is [`Connection::close`].
pub struct Connection {
    runtime: Runtime,
    session: Arc<Session>,
    permits: CallPermits,
}

impl Runtime {
    pub fn connect(&self, peer: Peer) -> Connection {
        let session = Arc::new(Session::new(self.server().clone(), peer));
        Connection { runtime: self.clone(), session, permits: CallPermits::new() }
    }
}

impl Connection {
    /// The revision that a successful `initialize` has settled on.
    pub fn handshake(&self) -> Option<Revision> {
        self.session.handshake.lock().as_ref().map(|client| client.revision)
    }

    /// Takes in a frame, of which `payload` is the parse. It returns once the work has started or,
    /// for `initialize` and notifications, is done. Replies follow on the route's sender.
    pub async fn receive(
        &self,
        frame: &Bytes,
        payload: Result<Payload<'_>, Malformed>,
        route: &Route,
    ) {
        let (id, error) = match payload {
            Ok(Payload::Single(ref envelope)) => {
                return self.dispatch(Incoming { frame, envelope, route, batch: None }, None).await;
            }
            Ok(Payload::Batch(items)) => match Box::pin(self.batch(frame, items, route)).await {
                Ok(()) => return,
                Err(fault) => (None, invalid_request(fault)),
            },
            Err(Malformed::Blank) => return,
            Err(ref fault @ Malformed::TooDeep(ref id)) => (id.clone(), invalid_request(fault)),
            Err(fault) => (None, Error::rpc(code::PARSE_ERROR, format!("Parse error: {fault}"))),
        };
        self.refuse(id.as_ref(), error, &route.sender).await;
    }

    /// Like [`Connection::receive`], for a request whose params the transport has already split.
    pub async fn receive_split(
        &self,
        frame: &Bytes,
        envelope: &Envelope<'_>,
        split: Split<'_>,
        route: &Route,
    ) {
        self.dispatch(Incoming { frame, envelope, route, batch: None }, Some(split)).await;
    }

    /// Answers a frame with an error, without the handler.
    pub async fn refuse(&self, id: Option<&Id>, error: Error, sender: &FrameSender) {
        // Lets the quick calls that came earlier answer first, which is what a reader expects.
        tokio::task::yield_now().await;
        let revision = *self.session.revision.lock();
        let (frame, kind) = era::refusal(revision, id, error.into_rpc());
        sender.send(frame, kind).await;
    }

    /// Refuses a frame that is over the size limit and starts with `head`. A response gets no reply.
    pub async fn refuse_oversized(&self, head: &[u8], id: Option<Id>, sender: &FrameSender) {
        if !self.fail_oversized_answer(head, id.as_ref()) {
            let fault = format!("the frame is {}", self.over_limit());
            self.refuse(id.as_ref(), invalid_request(fault), sender).await;
        }
    }

    /// If a frame over the size limit is a response, fails the call that waits for it and returns
    /// true. Without its id, every call that waits for an answer fails.
    pub fn fail_oversized_answer(&self, head: &[u8], id: Option<&Id>) -> bool {
        let (head, questions) = (String::from_utf8_lossy(head), &self.session.questions);
        let mut keys = json::skim_start(&head).map(|(key, _)| key);
        let first = keys.find(|key| matches!(*key, "method" | "params" | "result" | "error"));
        if !matches!(first, Some("result" | "error")) {
            return false;
        }
        for id in id.map_or_else(|| questions.open_ids(), |id| vec![id.clone()]) {
            questions
                .answer(&id, Err(Error::failed(format!("its answer is {}", self.over_limit()))));
        }
        true
    }

    fn over_limit(&self) -> String {
        let limit = self.runtime.server().max_frame_bytes();
        format!("over {limit} bytes; send less, or raise the server's --max-frame-bytes")
    }

    /// Nothing more will come from the client. Subscriptions end, and other calls are finished.
    pub fn close(&self) {
        self.session.closing.cancel();
        self.session.unprompted.lock().take();
    }

    /// Dispatches the messages of a batch, or says why it is refused.
    async fn batch(
        &self,
        frame: &Bytes,
        items: Vec<&RawValue>,
        route: &Route,
    ) -> Result<(), String> {
        if items.is_empty() {
            return Err("the batch is empty".into());
        } else if !self.handshake().is_some_and(Revision::has_batches) {
            return Err("only revision 2025-03-26 has batches; send each message by itself".into());
        } else if items.len() > MAX_BATCH {
            return Err(format!("a batch holds at most {MAX_BATCH} messages; split it"));
        }
        let (batch, mut replies) = FrameSender::new();
        let sender = route.sender.clone();
        // Held until the replies are queued, so that unread batches cannot pile up.
        let permit = self.permits.acquire(frame.len(), &sender).await;
        tokio::spawn(async move {
            let mut array = Vec::new();
            while let Some(reply) = replies.queue.recv().await {
                array.push(if array.is_empty() { b'[' } else { b',' });
                array.extend(reply.frame);
            }
            if !array.is_empty() {
                array.push(b']');
                sender.send(array.into(), FrameKind::Result).await;
            }
            drop(permit);
        });
        for envelope in items.into_iter().map(Envelope::new) {
            let incoming = Incoming { frame, envelope: &envelope, route, batch: Some(&batch) };
            self.dispatch(incoming, None).await;
        }
        Ok(())
    }

    async fn dispatch(&self, incoming: Incoming<'_>, split: Option<Split<'_>>) {
        // The rarer kinds are boxed, so that the future of a request stays small.
        let outcome = match incoming.envelope.message() {
            Ok(Message::Request { id, method, params }) => {
                self.request(incoming, id, &method, params, split).await
            }
            Ok(Message::Notification { method, params }) => {
                return Box::pin(self.notification(incoming, &method, params)).await;
            }
            Ok(Message::Response { id, outcome }) => {
                return Box::pin(self.response(incoming, id, outcome)).await;
            }
            Err(fault) => Err(invalid_request(fault)),
        };
        if let Err(error) = outcome {
            let sender = incoming.batch.unwrap_or(&incoming.route.sender);
            self.refuse(incoming.envelope.request_id().as_ref(), error, sender).await;
        }
    }

    async fn request(
        &self,
        incoming: Incoming<'_>,
        id: Id,
        method: &str,
        params: Option<&RawValue>,
        split: Option<Split<'_>>,
    ) -> Result<()> {
        let (params, request_meta) = match split {
            Some(Split { params, meta }) => {
                (Fields::of("params", params), Fields::of("params._meta", meta))
            }
            None => {
                let params = Fields::new("params", params)?;
                let meta = Fields::new("params._meta", params.raw("_meta"))?;
                (params, meta)
            }
        };
        let Route { sender, stateless, .. } = incoming.route;
        let client = era::identify(&self.session, method, &params, &request_meta, *stateless)?;
        let call = Call::from(Request {
            id: Some(id),
            progress_token: request_meta.raw(meta::PROGRESS_TOKEN).and_then(Id::new),
            log_level: request_meta.optional(meta::LOG_LEVEL)?,
            sender: Mutex::new(Some(sender.clone())),
            ..self.new_request(incoming, client, method, sender.cancellation())
        });
        let _permit = Some(self.permits.acquire(incoming.envelope.text.len(), sender).await?);
        let request = request::decode(&call, &params)?;
        let pending = PendingCall { call, batch: incoming.batch.cloned(), _permit, _done: None };
        if method == "initialize" {
            // Requests that are piped in behind it need the session that it opens.
            Box::pin(self.submit_and_wait(pending, request, MAX_HANDSHAKE_DELAY)).await;
        } else {
            self.runtime.submit(pending, request).await;
        }
        Ok(())
    }

    async fn notification(&self, incoming: Incoming<'_>, method: &str, params: Option<&RawValue>) {
        if method == "notifications/cancelled" {
            if let Some(id) = Members::or_empty(params).get("requestId").and_then(Id::new) {
                self.runtime.cancel(&self.session, &id);
            }
            // It takes no permit, since it must get through when there are none left.
            return self.deliver(incoming, method, None).await;
        }
        match self.permits.acquire(incoming.envelope.text.len(), &incoming.route.sender).await {
            Ok(permit) => self.deliver(incoming, method, Some(permit)).await,
            Err(error) => tracing::warn!("a notification was dropped: {error}"),
        }
    }

    async fn response(
        &self,
        incoming: Incoming<'_>,
        id: Option<Id>,
        outcome: Result<&RawValue, &RawValue>,
    ) {
        let failure = |error| {
            let error = questions::client_error(&json::to_value(error));
            Error::failed(format!("answered with error {}: {}", error.code, error.message))
        };
        let unreadable = |error| Error::failed(format!("its answer cannot be read: {error}"));
        if let Some(id) = id {
            let result = |result: &RawValue| serde_json::from_str(result.get()).map_err(unreadable);
            self.session.questions.answer(&id, outcome.map_err(failure).and_then(result));
        }
        if outcome.is_err() {
            self.deliver(incoming, "", None).await;
        }
    }

    /// Gives the handler a notification or an error response. The runtime keeps an id only for a
    /// request, so it carries these as one, and the supervisor hands on the message that came.
    async fn deliver(
        &self,
        incoming: Incoming<'_>,
        method: &str,
        _permit: Option<OwnedSemaphorePermit>,
    ) {
        let handshake = self.session.handshake.lock().clone();
        let client = handshake.unwrap_or_else(|| Client::undeclared(Revision::LATEST));
        // Its handler outlives the HTTP exchange that brought it, so nothing cancels it.
        let call = Call::from(self.new_request(incoming, client, method, CancellationToken::new()));
        let request = request::custom(&call, None);
        // The client's next message may count on this one having been handled.
        let pending = PendingCall { call, batch: None, _permit, _done: None };
        self.submit_and_wait(pending, request, MAX_READ_DELAY).await;
    }

    async fn submit_and_wait(
        &self,
        pending: PendingCall,
        request: RequestFromClient,
        limit: Duration,
    ) {
        let (done, finished) = oneshot::channel();
        self.runtime.submit(PendingCall { _done: Some(done), ..pending }, request).await;
        let _ = timeout(limit, finished).await;
    }

    /// The context of a message that gets no reply, and the base for that of a request.
    fn new_request(
        &self,
        incoming: Incoming<'_>,
        client: Arc<Client>,
        method: &str,
        cancel: CancellationToken,
    ) -> Request {
        Request {
            session: self.session.clone(),
            client,
            id: None,
            method: method.into(),
            envelope: incoming.frame.slice_ref(incoming.envelope.text.as_bytes()),
            headers: incoming.route.headers.clone(),
            progress_token: None,
            log_level: None,
            raw_reply: Mutex::default(),
            cancel,
            sender: Mutex::default(),
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.close();
    }
}

fn invalid_request(fault: impl std::fmt::Display) -> Error {
    Error::rpc(code::INVALID_REQUEST, format!("Invalid request: {fault}"))
}
