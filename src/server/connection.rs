//! One client's conversation with the server. No request that comes in here goes unanswered.

use std::sync::Arc;

use bytes::Bytes;
use http::HeaderMap;
use parking_lot::Mutex;
use rust_mcp_schema::{
    CancelledNotification, CancelledNotificationParams, JsonrpcErrorResponse, JsonrpcNotification,
    schema_utils::{ClientJsonrpcNotification, ClientMessage},
};
use serde_json::{json, value::RawValue};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{
    Call, Caller, Error, FrameKind, FrameSender, Result, Runtime,
    call::Request,
    decode::Fields,
    era::{self, Client},
    error::rpc,
    limits::{MAX_BATCH, MAX_READ_DELAY},
    object, request,
    runtime::Flight,
    session::Session,
    slots::Slots,
    supervisor::FLIGHT_KEY,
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
    /// For what an old client is sent outside any call. `None` if there is no way to.
    pub unprompted: Option<FrameSender>,
    /// The recording of this client alone. `None` where others may share the connection.
    pub recording: Option<Recording>,
}

/// How one frame came, and the way back for whatever it leads to.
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

/// The server's end of a conversation. Dropping it is [`Connection::close`].
pub struct Connection {
    runtime: Runtime,
    session: Arc<Session>,
    slots: Slots,
}

impl Connection {
    pub(super) fn new(runtime: Runtime, peer: Peer) -> Self {
        let session = Arc::new(Session::new(runtime.server.clone(), peer));
        Self { runtime, session, slots: Slots::new() }
    }

    /// The revision that a handshake has settled on.
    pub fn handshake(&self) -> Option<Revision> {
        self.session.handshake.lock().as_ref().map(|client| client.revision)
    }

    /// Takes in a frame, of which `payload` is the parse. It returns once the work has started;
    /// replies follow on the route's sender.
    pub async fn receive(
        &self,
        frame: &Bytes,
        payload: Result<Payload<'_>, Malformed>,
        route: &Route,
    ) {
        let (id, error) = match payload {
            Ok(Payload::Single(envelope)) => {
                return self
                    .take(Arrival { frame, envelope: &envelope, route, batch: None }, None)
                    .await;
            }
            Ok(Payload::Batch(items)) => match self.batch_fault(items.len()) {
                None => return Box::pin(self.take_batch(frame, items, route)).await,
                Some(fault) => (None, invalid_request(fault)),
            },
            Err(Malformed::Blank) => return,
            Err(ref fault @ Malformed::TooDeep(ref id)) => (id.clone(), invalid_request(fault)),
            Err(fault) => (None, Error::rpc(code::PARSE_ERROR, format!("Parse error: {fault}"))),
        };
        self.refuse(id.as_ref(), error, &route.sender).await;
    }

    /// Like [`Connection::receive`], for a request that the transport has had to look into.
    pub async fn receive_split(
        &self,
        frame: &Bytes,
        envelope: &Envelope<'_>,
        split: Split<'_>,
        route: &Route,
    ) {
        self.take(Arrival { frame, envelope, route, batch: None }, Some(split)).await;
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
            self.refuse(id.as_ref(), self.too_large(), sender).await;
        }
    }

    /// If a frame over the size limit is a response, fails the call that waits for it and returns
    /// true. Without its id, every call that waits for an answer fails.
    pub fn fail_oversized_answer(&self, head: &[u8], id: Option<&Id>) -> bool {
        let head = String::from_utf8_lossy(head);
        let mut keys = json::skim_start(&head).map(|(key, _)| key);
        let telling = keys.find(|key| matches!(*key, "method" | "params" | "result" | "error"));
        let is_response = matches!(telling, Some("result" | "error"));
        let error = self.too_large().into_rpc();
        match id {
            Some(id) if is_response => self.session.questions.answer(id, Err(error)),
            None if is_response => self.session.questions.fail_all(&error),
            _ => {}
        }
        is_response
    }

    fn too_large(&self) -> Error {
        let limit = self.runtime.server.max_frame_bytes();
        invalid_request(format!(
            "the frame is over {limit} bytes; send less, or raise the server's --max-frame-bytes"
        ))
    }

    /// Nothing more will come from the client. Subscriptions end, and other calls are finished.
    pub fn close(&self) {
        self.session.closing.cancel();
        self.session.unprompted.lock().take();
    }

    fn batch_fault(&self, length: usize) -> Option<String> {
        if length == 0 {
            Some("the batch is empty".into())
        } else if !self.handshake().is_some_and(Revision::has_batches) {
            Some("only revision 2025-03-26 has batches; send each message by itself".into())
        } else if length > MAX_BATCH {
            Some(format!("a batch holds at most {MAX_BATCH} messages; split it"))
        } else {
            None
        }
    }

    async fn take_batch(&self, frame: &Bytes, items: Vec<&RawValue>, route: &Route) {
        let (batch, mut replies) = FrameSender::new();
        let sender = route.sender.clone();
        // Held until the replies are queued, so that unread batches cannot pile up.
        let slots = self.slots.take(frame.len(), &sender).await;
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
            drop(slots);
        });
        for item in items {
            let envelope = &Envelope::new(item);
            self.take(Arrival { frame, envelope, route, batch: Some(&batch) }, None).await;
        }
    }

    async fn take(&self, arrival: Arrival<'_>, split: Option<Split<'_>>) {
        // The rarer kinds are boxed, so that requests do not carry their state.
        let outcome = match arrival.envelope.message() {
            Ok(Message::Request { id, method, params }) => {
                self.request(arrival, id, &method, params, split).await
            }
            Ok(Message::Notification { method, params }) => {
                return Box::pin(self.notification(arrival, &method, params)).await;
            }
            Ok(Message::Response { id, outcome }) => {
                return Box::pin(self.response(id, outcome)).await;
            }
            Err(fault) => Err(invalid_request(fault)),
        };
        if let Err(error) = outcome {
            let sender = arrival.batch.unwrap_or(&arrival.route.sender);
            self.refuse(arrival.envelope.request_id().as_ref(), error, sender).await;
        }
    }

    async fn request(
        &self,
        arrival: Arrival<'_>,
        id: Id,
        method: &str,
        raw: Option<&RawValue>,
        split: Option<Split<'_>>,
    ) -> Result<()> {
        let (params, request_meta) = match split {
            Some(Split { params, meta }) => {
                (Fields::of("params", params), Fields::of("params._meta", meta))
            }
            None => {
                let params = Fields::new("params", raw)?;
                let meta = Fields::new("params._meta", params.raw("_meta"))?;
                (params, meta)
            }
        };
        let client =
            era::identify(&self.session, method, &params, &request_meta, arrival.route.stateless)?;
        let call = Call::from(Request {
            id: Some(id),
            progress_token: request_meta.raw(meta::PROGRESS_TOKEN).and_then(Id::new),
            log_level: request_meta.optional(meta::LOG_LEVEL)?,
            ..arrival.request(&self.session, client, method, raw)
        });
        let flight = self.admit(call.clone(), &arrival).await?;
        let message = |id| request::decode(&call, id, &params).map(ClientMessage::Request);
        self.runtime.launch(flight, message).await;
        Ok(())
    }

    async fn notification(&self, arrival: Arrival<'_>, method: &str, params: Option<&RawValue>) {
        if method == "notifications/cancelled" {
            return self.cancel(params.and_then(Members::of).unwrap_or_default()).await;
        }
        let handshake = self.session.handshake.lock().clone();
        let client = handshake.unwrap_or_else(|| Arc::new(Client::unknown(Revision::LATEST)));
        // Its handler outlives the HTTP exchange that brought it, and has no reply to send.
        let request = Request {
            sender: Mutex::new(None),
            cancel: CancellationToken::new(),
            ..arrival.request(&self.session, client, method, params)
        };
        // Nothing is sent on this sender; it closes when the flight lands.
        let (in_flight, mut landing) = FrameSender::new();
        let flight = match self.admit(request.into(), &arrival).await {
            Ok(flight) => Flight { reply_to: Some(in_flight), ..flight },
            Err(error) => return tracing::warn!("a notification was dropped: {error}"),
        };
        let message = |id| {
            let params = Some(object([(FLIGHT_KEY, json!(id))]));
            let notification = JsonrpcNotification::new(method.into(), params);
            Ok(ClientMessage::Notification(ClientJsonrpcNotification::CustomNotification(
                notification,
            )))
        };
        self.runtime.launch(flight, message).await;
        // What the client sent next counts on this having been handled, unless that takes long.
        let _ = timeout(MAX_READ_DELAY, landing.queue.recv()).await;
    }

    async fn cancel(&self, params: Members<'_>) {
        if let Some(id) = params.get("requestId").and_then(Id::new) {
            self.runtime.cancel(|Call { request, .. }| {
                Arc::ptr_eq(&request.session, &self.session)
                    && request.id.as_ref() == Some(&id)
                    && request.method != "initialize"
            });
        }
        let reason = params.string("reason").map(String::from);
        let notification = CancelledNotification::new(CancelledNotificationParams {
            reason,
            ..Default::default()
        });
        let notification = ClientJsonrpcNotification::CancelledNotification(notification);
        self.runtime.report(ClientMessage::Notification(notification)).await;
    }

    async fn response(&self, id: Option<Id>, outcome: Result<&RawValue, &RawValue>) {
        let unreadable =
            |error| rpc(code::PARSE_ERROR, format!("the response is malformed: {error}"));
        let outcome = match outcome {
            Ok(result) => serde_json::from_str(result.get()).map_err(unreadable),
            Err(error) => Err(serde_json::from_str(error.get()).unwrap_or_else(unreadable)),
        };
        if let Err(error) = &outcome {
            let response = JsonrpcErrorResponse::new(error.clone(), None);
            self.runtime.report(ClientMessage::Error(response)).await;
        }
        if let Some(id) = id {
            self.session.questions.answer(&id, outcome);
        }
    }

    async fn admit(&self, call: Call, arrival: &Arrival<'_>) -> Result<Flight> {
        let _slots = self.slots.take(arrival.envelope.text.len(), &arrival.route.sender).await?;
        Ok(Flight { call, reply_to: arrival.batch.cloned(), _slots })
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.close();
    }
}

/// A message and the circumstances in which it came.
#[derive(Clone, Copy)]
struct Arrival<'a> {
    frame: &'a Bytes,
    envelope: &'a Envelope<'a>,
    route: &'a Route,
    batch: Option<&'a FrameSender>,
}

impl Arrival<'_> {
    fn request(
        &self,
        session: &Arc<Session>,
        client: Arc<Client>,
        method: &str,
        params: Option<&RawValue>,
    ) -> Request {
        Request {
            session: session.clone(),
            client,
            id: None,
            method: method.into(),
            envelope: self.frame.slice_ref(self.envelope.text.as_bytes()),
            params: params.map(|params| self.frame.slice_ref(params.get().as_bytes())),
            headers: self.route.headers.clone(),
            progress_token: None,
            log_level: None,
            raw_reply: Mutex::default(),
            cancel: self.route.sender.cancellation(),
            sender: Mutex::new(Some(self.route.sender.clone())),
        }
    }
}

fn invalid_request(fault: impl std::fmt::Display) -> Error {
    Error::rpc(code::INVALID_REQUEST, format!("Invalid request: {fault}"))
}
