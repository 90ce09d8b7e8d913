//! One client's conversation with the server. No request that comes in here goes unanswered.
//!
//! The rarer paths are boxed, so that the future of a plain request stays small.

mod batch;
mod refusal;

use std::sync::Arc;

use bytes::Bytes;
use http::HeaderMap;
use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, oneshot},
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use self::refusal::invalid_request;
use super::{
    Call, Caller, Error, FrameSender, Result, Runtime, Server,
    call::Request,
    decode::Fields,
    era::{self, Client},
    limits::{MAX_HANDSHAKE_DELAY, MAX_READ_DELAY},
    questions, request,
    session::Session,
};
use crate::{
    protocol::{Envelope, Id, Malformed, Message, Payload, Revision, code, json::Json, meta},
    traffic::Recording,
};

const CANCELLED: &str = "notifications/cancelled";
/// What stands for the method of an error response, which has none.
pub(super) const NO_METHOD: &str = "";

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

/// One message, the frame that holds it, and how that came.
#[derive(Clone, Copy)]
struct Incoming<'a> {
    frame: &'a Bytes,
    envelope: &'a Envelope<'a>,
    route: &'a Route,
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
        payload: &Result<Payload<'_>, Malformed>,
        route: &Route,
    ) {
        let (id, error) = match payload {
            Ok(Payload::Single(envelope)) => {
                return self.receive_message(frame, envelope, route).await;
            }
            Ok(Payload::Batch(items)) => {
                return Box::pin(self.receive_batch(frame, items, route)).await;
            }
            Err(Malformed::Blank) => return,
            Err(fault @ Malformed::TooDeep(id)) => (id.as_ref(), invalid_request(fault)),
            Err(fault @ (Malformed::TooManyItems | Malformed::TooManyValues)) => {
                (None, invalid_request(fault))
            }
            Err(fault) => (None, Error::rpc(code::PARSE_ERROR, format!("Parse error: {fault}"))),
        };
        Box::pin(self.refuse(id, error, &route.sender)).await;
    }

    /// Takes in one message of a frame.
    async fn receive_message(&self, frame: &Bytes, envelope: &Envelope<'_>, route: &Route) {
        if envelope.json.size.has_too_many_values() {
            return Box::pin(self.refuse_undecoded(envelope, &route.sender)).await;
        }
        let incoming = Incoming { frame, envelope, route };
        let outcome = match envelope.message() {
            Ok(Message::Request { id, method, params }) => {
                self.request(incoming, id, method, params.unwrap_or(Json::null())).await
            }
            Ok(Message::Notification { method, params }) => {
                if method == CANCELLED
                    && let Some(id) =
                        params.and_then(|params| Id::new(params.get("requestId").raw()))
                {
                    self.runtime.cancel(&self.session, &id);
                }
                return Box::pin(self.notification(incoming, method)).await;
            }
            Ok(Message::Response { id, outcome }) => {
                if id.is_some() {
                    let outcome = outcome.map(Json::raw).map_err(Json::raw);
                    self.session.questions.answer(id, questions::read_answer(outcome));
                }
                let Err(_) = outcome else { return };
                return Box::pin(self.notification(incoming, NO_METHOD)).await;
            }
            Err(fault) => Err(invalid_request(fault)),
        };
        if let Err(error) = outcome {
            Box::pin(self.refuse(envelope.request_id(), error, &route.sender)).await;
        }
    }

    async fn request(
        &self,
        incoming: Incoming<'_>,
        id: &Id,
        method: &str,
        params: &Json<'_>,
    ) -> Result<()> {
        let Route { sender, stateless, .. } = incoming.route;
        let params = Fields::new("params", params)?;
        let request_meta = Fields::new("params._meta", params.object.get("_meta"))?;
        let client = era::identify(&self.session, method, &params, &request_meta, *stateless)?;
        let log_level = request_meta.optional(meta::LOG_LEVEL)?;
        let permit = self.permit(incoming).await?;
        let slot = self.runtime.slot().await;
        let call = Call::from(Request {
            id: Some(id.clone()),
            progress_token: request_meta.raw(meta::PROGRESS_TOKEN).and_then(Id::new),
            log_level,
            sender: Mutex::new(Some(sender.clone())),
            ..self.context(incoming, client, method, sender.cancellation())
        });
        let (done, finished) = (method == "initialize").then(oneshot::channel).unzip();
        slot.submit(call.clone(), request::decode(&call, &params)?, Some(permit), done);
        if let Some(finished) = finished {
            // Requests that are piped in behind `initialize` need the session that it opens.
            let _ = Box::pin(timeout(MAX_HANDSHAKE_DELAY, finished)).await;
        }
        Ok(())
    }

    /// Takes in a notification or an error response. The SDK gives an id only to a request, so it
    /// carries these as requests, and the supervisor restores what they were.
    async fn notification(&self, incoming: Incoming<'_>, method: &str) {
        let permit = match method {
            // Cancellations and answers must get through when no permit is left.
            CANCELLED | NO_METHOD => None,
            _ => match self.permit(incoming).await {
                Ok(permit) => Some(permit),
                Err(error) => return tracing::warn!("a notification was dropped: {error}"),
            },
        };
        let handshake = self.session.handshake.lock().clone();
        let client = handshake.unwrap_or_else(|| Client::undeclared(Revision::LATEST));
        // Its handler outlives the HTTP exchange that brought it, so nothing cancels it.
        let call = Call::from(self.context(incoming, client, method, Default::default()));
        let (done, finished) = oneshot::channel();
        self.runtime.slot().await.submit(call.clone(), request::custom(&call), permit, Some(done));
        // The client's next message may count on this one having been handled.
        let _ = timeout(MAX_READ_DELAY, finished).await;
    }

    fn permit(
        &self,
        Incoming { envelope, route, .. }: Incoming<'_>,
    ) -> impl Future<Output = Result<OwnedSemaphorePermit>> {
        let is_behind = || route.sender.is_full();
        self.session.permits.acquire(envelope.text().len(), envelope.json.size.values, is_behind)
    }

    /// The context of a message that gets no reply. A request adds to it.
    fn context(
        &self,
        Incoming { frame, envelope, route }: Incoming<'_>,
        client: Client,
        method: &str,
        cancel: CancellationToken,
    ) -> Request {
        Request {
            registry: self.runtime.server().registry.clone(),
            caller: route.caller.clone(),
            session: self.session.clone(),
            client,
            id: None,
            method: method.into(),
            envelope: frame.slice_ref(envelope.text().as_bytes()),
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

    /// Nothing more will come from the client. Subscriptions end, and other calls are finished.
    pub fn close(&self) {
        self.session.closing.cancel();
        self.session.unprompted.lock().take();
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.close();
    }
}
