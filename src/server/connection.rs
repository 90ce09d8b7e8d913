//! One client's conversation with the server. No request that comes in here goes unanswered.

use std::sync::Arc;

use bytes::Bytes;
use http::HeaderMap;
use parking_lot::Mutex;
use serde_json::value::RawValue;
use tokio::sync::OwnedSemaphorePermit;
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
                let incoming = Incoming { connection: self, frame, envelope, route, batch: None };
                return incoming.dispatch(None).await;
            }
            Ok(Payload::Batch(items)) => match self.check_batch(items.len()) {
                Ok(()) => return Box::pin(self.dispatch_batch(frame, items, route)).await,
                Err(error) => (None, error),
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
        Incoming { connection: self, frame, envelope, route, batch: None }
            .dispatch(Some(split))
            .await;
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
        let mut keys = json::skim(&head).map(|(key, _)| key);
        let first = keys.find(|key| matches!(*key, "method" | "params" | "result" | "error"));
        if !matches!(first, Some("result" | "error")) {
            return false;
        }
        for id in id.map_or_else(|| questions.open_ids(), |id| vec![id.clone()]) {
            questions.answer(&id, Err(format!("its answer is {}", self.over_limit())));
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

    async fn dispatch_batch(&self, frame: &Bytes, items: Vec<&RawValue>, route: &Route) {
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
        for item in items {
            let (envelope, batch) = (&Envelope::new(item), Some(&batch));
            Incoming { connection: self, frame, envelope, route, batch }.dispatch(None).await;
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.close();
    }
}

/// One message of a frame, on its way to the runtime.
struct Incoming<'a> {
    connection: &'a Connection,
    frame: &'a Bytes,
    envelope: &'a Envelope<'a>,
    route: &'a Route,
    /// Collects the replies, if the frame is a batch.
    batch: Option<&'a FrameSender>,
}

impl Incoming<'_> {
    async fn dispatch(&self, split: Option<Split<'_>>) {
        let Connection { runtime, session, .. } = self.connection;
        // Cancellations and answers take no permit: they must get through when none is left.
        let (method, permit) = match self.envelope.message() {
            Ok(Message::Request { id, method, params }) => {
                match self.request(id, &method, params, split).await {
                    Ok(()) => return,
                    Err(error) => return self.refuse(error).await,
                }
            }
            Ok(Message::Notification { method, params }) if method == "notifications/cancelled" => {
                if let Some(id) = Members::or_empty(params).get("requestId").and_then(Id::new) {
                    runtime.cancel(session, &id);
                }
                (method, None)
            }
            Ok(Message::Notification { method, .. }) => match self.permit().await {
                Ok(permit) => (method, Some(permit)),
                Err(error) => return tracing::warn!("a notification was dropped: {error}"),
            },
            Ok(Message::Response { id, outcome }) => {
                if let Some(id) = id {
                    session.questions.answer(&id, questions::read_answer(outcome));
                }
                let Err(_) = outcome else { return };
                ("".into(), None)
            }
            Err(fault) => return self.refuse(invalid_request(fault)).await,
        };
        // The runtime keeps an id only for a request, so it carries a notification or an error
        // response as one, and the supervisor gives the handler the message that came.
        let handshake = session.handshake.lock().clone();
        let client = handshake.unwrap_or_else(|| Client::undeclared(Revision::LATEST));
        // Its handler outlives the HTTP exchange that brought it, so nothing cancels it.
        let call = Call::from(self.context(client, &method, CancellationToken::new()));
        let request = request::custom(&call, None);
        let pending = PendingCall { call, batch: None, _permit: permit, _done: None };
        // The client's next message may count on this one having been handled.
        runtime.submit_and_wait(pending, request, MAX_READ_DELAY).await;
    }

    async fn request(
        &self,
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
        let Connection { runtime, session, .. } = self.connection;
        let client = era::identify(session, method, &params, &request_meta, self.route.stateless)?;
        let call = Call::from(Request {
            id: Some(id),
            progress_token: request_meta.raw(meta::PROGRESS_TOKEN).and_then(Id::new),
            log_level: request_meta.optional(meta::LOG_LEVEL)?,
            sender: Mutex::new(Some(self.route.sender.clone())),
            ..self.context(client, method, self.route.sender.cancellation())
        });
        let _permit = Some(self.permit().await?);
        let request = request::decode(&call, &params)?;
        let pending = PendingCall { call, batch: self.batch.cloned(), _permit, _done: None };
        match method {
            // Requests that are piped in behind it need the session that it opens.
            "initialize" => runtime.submit_and_wait(pending, request, MAX_HANDSHAKE_DELAY).await,
            _ => runtime.submit(pending, request).await,
        }
        Ok(())
    }

    async fn permit(&self) -> Result<OwnedSemaphorePermit> {
        self.connection.permits.acquire(self.envelope.text.len(), &self.route.sender).await
    }

    async fn refuse(&self, error: Error) {
        let sender = self.batch.unwrap_or(&self.route.sender);
        self.connection.refuse(self.envelope.request_id().as_ref(), error, sender).await;
    }

    /// The context of a message that gets no reply, and the base for that of a request.
    fn context(&self, client: Arc<Client>, method: &str, cancel: CancellationToken) -> Request {
        Request {
            session: self.connection.session.clone(),
            client,
            id: None,
            method: method.into(),
            envelope: self.frame.slice_ref(self.envelope.text.as_bytes()),
            headers: self.route.headers.clone(),
            progress_token: None,
            log_level: None,
            raw_reply: Mutex::default(),
            cancel,
            sender: Mutex::default(),
        }
    }
}

fn invalid_request(fault: impl std::fmt::Display) -> Error {
    Error::rpc(code::INVALID_REQUEST, format!("Invalid request: {fault}"))
}
