//! One client's conversation with the server. No request that comes in here goes unanswered.
//!
//! The rarer paths are boxed, so that the future of a plain request stays small.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::StreamExt;
use http::HeaderMap;
use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, oneshot},
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use super::{
    Call, Caller, Error, FrameKind, FrameSender, Result, Runtime, Server,
    call::Request,
    decode::Fields,
    era::{self, Client},
    limits::{MAX_BATCH, MAX_HANDSHAKE_DELAY, MAX_READ_DELAY},
    questions, request,
    session::Session,
};
use crate::{
    protocol::{
        Envelope, Id, Malformed, Message, Payload, Revision, code,
        json::{self, Members, RawValue},
        meta,
    },
    text::setting,
    traffic::Recording,
};

const CANCELLED: &str = "notifications/cancelled";

/// What a transport knows of a client when it connects.
#[derive(Default)]
pub struct Peer {
    /// Sends change notifications to a client with a handshake. `None` if the transport cannot.
    pub unprompted: Option<FrameSender>,
    /// The recording of this client alone. `None` where others may share the connection.
    pub recording: Option<Recording>,
}

/// How one frame came, and where its replies go.
#[derive(Clone)]
pub struct Route {
    pub caller: Arc<Caller>,
    pub sender: FrameSender,
    pub headers: Option<Arc<HeaderMap>>,
    /// The transport has established that this is a request of the stateless era.
    pub stateless: bool,
}

impl Route {
    /// The route of a client that the transport knows nothing about, as on stdio.
    pub fn direct(server: &Server, sender: FrameSender) -> Self {
        Self { caller: server.caller.clone(), sender, headers: None, stateless: false }
    }
}

/// The members of a request's `params` and of its `_meta`, both of which are objects.
pub struct Split<'a> {
    pub params: Members<'a>,
    pub meta: Members<'a>,
}

/// The server's end of a conversation. Dropping it is [`Connection::close`].
pub struct Connection {
    runtime: Runtime,
    session: Arc<Session>,
}

impl Runtime {
    pub fn connect(&self, peer: Peer) -> Connection {
        let Peer { unprompted, recording } = peer;
        let session = Session { unprompted: unprompted.into(), recording, ..Session::default() };
        Connection { runtime: self.clone(), session: session.into() }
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
                return self.receive_split(frame, envelope, None, route).await;
            }
            Ok(Payload::Batch(items)) => match self.check_batch(items.len()) {
                Ok(()) => return Box::pin(self.dispatch_batch(frame, items, route)).await,
                Err(error) => (None, error),
            },
            Err(Malformed::Blank) => return,
            Err(ref fault @ Malformed::TooDeep(ref id)) => (id.clone(), invalid_request(fault)),
            Err(fault @ Malformed::TooManyValues) => (None, invalid_request(fault)),
            Err(fault) => (None, Error::rpc(code::PARSE_ERROR, format!("Parse error: {fault}"))),
        };
        Box::pin(self.refuse(id.as_ref(), error, &route.sender)).await;
    }

    /// Takes in one message of a frame. A transport that has split its params passes them on.
    pub async fn receive_split(
        &self,
        frame: &Bytes,
        envelope: &Envelope<'_>,
        split: impl Into<Option<Split<'_>>>,
        route: &Route,
    ) {
        let text = frame.slice_ref(envelope.text.as_bytes());
        let values = envelope.size.values;
        if envelope.size.has_too_many_values() {
            return Box::pin(self.refuse_undecoded(envelope, route)).await;
        }
        let outcome = match envelope.message() {
            Ok(Message::Request { id, method, params }) => {
                self.request((text, values), id, &method, params, split.into(), route).await
            }
            Ok(Message::Notification { method, params }) => {
                if method == CANCELLED
                    && let Some(id) = Members::or_empty(params).get("requestId").and_then(Id::new)
                {
                    self.runtime.cancel(&self.session, &id);
                }
                return Box::pin(self.notification(text, values, &method, route)).await;
            }
            Ok(Message::Response { id, outcome }) => {
                if let Some(id) = id {
                    self.session.questions.answer(Some(&id), questions::read_answer(outcome));
                }
                let Err(_) = outcome else { return };
                return Box::pin(self.notification(text, values, "", route)).await;
            }
            Err(fault) => Err(invalid_request(fault)),
        };
        if let Err(error) = outcome {
            Box::pin(self.refuse(envelope.request_id().as_ref(), error, &route.sender)).await;
        }
    }

    async fn request(
        &self,
        (envelope, values): (Bytes, usize),
        id: Id,
        method: &str,
        params: Option<&RawValue>,
        split: Option<Split<'_>>,
        route: &Route,
    ) -> Result<()> {
        let (params, request_meta) = match split {
            Some(Split { params, meta }) => {
                (Fields("params", params), Fields("params._meta", meta))
            }
            None => {
                let params = Fields::new("params", params)?;
                let meta = Fields::new("params._meta", params.raw("_meta"))?;
                (params, meta)
            }
        };
        let client = era::identify(&self.session, method, &params, &request_meta, route.stateless)?;
        let log_level = request_meta.optional(meta::LOG_LEVEL)?;
        let permit = self.permit(&envelope, values, route).await?;
        let slot = self.runtime.slot().await;
        let call = Call::from(Request {
            id: Some(id),
            progress_token: request_meta.raw(meta::PROGRESS_TOKEN).and_then(Id::new),
            log_level,
            sender: Mutex::new(Some(route.sender.clone())),
            ..self.context(envelope, client, method, route, route.sender.cancellation())
        });
        let (done, finished) = (method == "initialize").then(oneshot::channel).unzip();
        slot.submit(call.clone(), request::decode(&call, &params)?, Some(permit), done);
        if let Some(finished) = finished {
            // Requests that are piped in behind `initialize` need the session that it opens.
            let _ = Box::pin(timeout(MAX_HANDSHAKE_DELAY, finished)).await;
        }
        Ok(())
    }

    /// Takes in a notification or, with an empty method, an error response. The SDK gives an id only
    /// to a request, so it carries these as requests, and the supervisor restores what they were.
    async fn notification(&self, envelope: Bytes, values: usize, method: &str, route: &Route) {
        let permit = match method {
            // Cancellations and answers must get through when no permit is left.
            CANCELLED | "" => None,
            _ => match self.permit(&envelope, values, route).await {
                Ok(permit) => Some(permit),
                Err(error) => return tracing::warn!("a notification was dropped: {error}"),
            },
        };
        let handshake = self.session.handshake.lock().clone();
        let client = handshake.unwrap_or_else(|| Client::undeclared(Revision::LATEST));
        // Its handler outlives the HTTP exchange that brought it, so nothing cancels it.
        let call = Call::from(self.context(envelope, client, method, route, Default::default()));
        let (done, finished) = oneshot::channel();
        self.runtime.slot().await.submit(call.clone(), request::custom(&call), permit, Some(done));
        // The client's next message may count on this one having been handled.
        let _ = timeout(MAX_READ_DELAY, finished).await;
    }

    async fn permit(
        &self,
        text: &[u8],
        values: usize,
        route: &Route,
    ) -> Result<OwnedSemaphorePermit> {
        self.session.permits.acquire(text.len(), values, || route.sender.is_full()).await
    }

    /// The context of a message that gets no reply. A request adds to it.
    fn context(
        &self,
        envelope: Bytes,
        client: Arc<Client>,
        method: &str,
        route: &Route,
        cancel: CancellationToken,
    ) -> Request {
        Request {
            registry: self.runtime.server().registry.clone(),
            caller: route.caller.clone(),
            session: self.session.clone(),
            client,
            id: None,
            method: method.into(),
            envelope,
            headers: route.headers.clone(),
            progress_token: None,
            progress_sink: Default::default(),
            log_level: None,
            spelled: Mutex::default(),
            reserved: Mutex::default(),
            cancel,
            sender: Mutex::default(),
        }
    }

    /// Answers a frame with an error, without the handler.
    pub async fn refuse(&self, id: Option<&Id>, error: Error, sender: &FrameSender) {
        // Lets the quick calls that came earlier answer first, which is what a reader expects.
        tokio::task::yield_now().await;
        let revision = *self.session.revision.lock();
        let (frame, kind) = era::refusal(revision, id, error.0.rpc);
        sender.send(frame, kind).await;
    }

    /// Refuses a message of too many values. If it is an answer, the call that asked fails instead.
    async fn refuse_undecoded(&self, envelope: &Envelope<'_>, route: &Route) {
        let fault = Malformed::TooManyValues;
        if let Some(Message::Response { id, .. }) = envelope.intent() {
            return self.session.questions.answer(id.as_ref(), Err(fault.to_string()));
        }
        self.refuse(envelope.request_id().as_ref(), invalid_request(fault), &route.sender).await;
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
        let head = String::from_utf8_lossy(head);
        let mut keys = json::skim(&head).map(|(key, _)| key);
        let first = keys.find(|key| matches!(*key, "method" | "params" | "result" | "error"));
        let is_response = matches!(first, Some("result" | "error"));
        if is_response {
            self.session.questions.answer(id, Err(format!("its answer is {}", self.over_limit())));
        }
        is_response
    }

    fn over_limit(&self) -> String {
        let limit = self.runtime.server().max_frame_bytes();
        format!(
            "over {limit} bytes; send less, or raise the server's {}",
            setting("max_frame_bytes")
        )
    }

    /// Nothing more will come from the client. Subscriptions end, and other calls are finished.
    pub fn close(&self) {
        self.session.closing.cancel();
        self.session.unprompted.lock().take();
    }

    fn check_batch(&self, length: usize) -> Result<()> {
        Err(invalid_request(if length == 0 {
            "the batch is empty".into()
        } else if !self.handshake().is_some_and(Revision::has_batches) {
            "only revision 2025-03-26 has batches; send each message by itself".into()
        } else if length > MAX_BATCH {
            format!("a batch holds at most {MAX_BATCH} messages; split it")
        } else {
            return Ok(());
        }))
    }

    /// Gathers the replies into one array, and passes all other frames on as they come.
    async fn dispatch_batch(&self, frame: &Bytes, items: Vec<Envelope<'_>>, route: &Route) {
        let (batch, mut frames) = route.sender.for_batch();
        let sender = route.sender.clone();
        // Held until the replies are queued, so that unread batches cannot pile up.
        let permit = self.permit(frame, 0, route).await;
        tokio::spawn(async move {
            let (gone, mut array, mut charges) = (sender.cancellation(), Vec::new(), Vec::new());
            while let Some(Some(next)) = gone.run_until_cancelled(frames.next()).await {
                if let FrameKind::Interim | FrameKind::Pause = next.kind {
                    sender.send(next.frame, next.kind).await;
                } else {
                    // The array takes twice its size while it grows.
                    charges.push(sender.charge(2 * next.frame.len()));
                    array.push(if array.is_empty() { b'[' } else { b',' });
                    array.extend(next.frame);
                }
            }
            drop(charges);
            if !array.is_empty() {
                array.push(b']');
                sender.send(array.into(), FrameKind::Result).await;
            }
            drop(permit);
        });
        let route = Route { sender: batch, ..route.clone() };
        for item in items {
            self.receive_split(frame, &item, None, &route).await;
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
