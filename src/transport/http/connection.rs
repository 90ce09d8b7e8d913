//! One connection to a service, and the guards that each of its requests passes.

use std::{
    convert::Infallible,
    io,
    net::IpAddr,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use axum::{body::Body, response::Response};
use bytes::Bytes;
use http::{HeaderMap, Request, StatusCode};
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::{Exchange, HttpOptions, Reply, exchange::SharedRecording, guard::Guard};
use crate::{Server, fault::Faults, protocol::Side, traffic::Recorder};

/// What all connections to one service share.
pub struct ServiceState {
    guard: Guard,
    pub(super) recorder: Recorder,
    exchanges: AtomicU64,
    pub(super) faults: Option<Faults>,
}

impl ServiceState {
    /// Checks the options, also against the server if there is one.
    pub fn new(
        options: &HttpOptions,
        server: Option<&Server>,
        recorder: Recorder,
    ) -> io::Result<Arc<Self>> {
        let (guard, faults) = (Guard::new(options, server)?, options.faults.clone());
        Ok(Arc::new(Self { guard, recorder, exchanges: AtomicU64::new(0), faults }))
    }
}

/// One TCP connection or, in an app that has the connections, one request.
pub(super) struct HttpConnection {
    pub service: Arc<ServiceState>,
    local: IpAddr,
    recording: OnceLock<Arc<SharedRecording>>,
    /// Since when it has waited for the client; `None` while a request is in flight.
    idle_since: Mutex<Option<Instant>>,
    /// Last, so that a shutdown which waits for it finds the recording closed.
    _open: Option<TaskTrackerToken>,
}

impl HttpConnection {
    pub fn new(
        service: Arc<ServiceState>,
        local: IpAddr,
        _open: Option<TaskTrackerToken>,
    ) -> Arc<Self> {
        let (recording, idle_since) = (OnceLock::new(), Mutex::new(Some(Instant::now())));
        Arc::new(Self { service, local, recording, idle_since, _open })
    }

    /// The recording of this connection's stateless and refused requests.
    pub fn recording(&self) -> &Arc<SharedRecording> {
        let ServiceState { recorder, faults, .. } = &*self.service;
        let start = || SharedRecording::new(recorder.shared_conversation(), faults.clone());
        self.recording.get_or_init(start)
    }

    /// Only an idle connection is closed for taking too long, or to make room.
    pub fn set_idle(&self, is_idle: bool) {
        *self.idle_since.lock() = is_idle.then(Instant::now);
    }

    pub fn idle_since(&self) -> Option<Instant> {
        *self.idle_since.lock()
    }

    /// Sets why the server ends the connection, for the entry that closes its recording.
    pub fn set_ending(&self, reason: &'static str) {
        self.recording.get().inspect(|recording| recording.set_ending(Side::Server, reason));
    }

    /// Answers `/healthz`, a published document and whatever the guards refuse. `service` does the rest.
    pub async fn answer<F: Future<Output = Response>>(
        self: Arc<Self>,
        request: Request<Body>,
        service: impl Fn(Exchange) -> F,
    ) -> Result<Response, Infallible> {
        self.set_idle(true);
        if request.uri().path() == "/healthz" {
            return Ok(Response::new("ok\n".into()));
        }
        let ServiceState { guard, recorder, exchanges, .. } = &*self.service;
        let (mut head, body) = request.into_parts();
        let (mut cors, mut sender) = (HeaderMap::new(), None);
        let outcome = if guard.cors(&head.method, &head.headers, &mut cors) {
            Some(Ok(Reply::Plain(StatusCode::NO_CONTENT, Bytes::new())))
        } else if let Some(document) = guard.document(&head, self.local) {
            Some(Ok(Reply::Plain(StatusCode::OK, document.to_string().into())))
        } else {
            guard.check(&mut head, self.local).await.map(|it| sender = Some(it)).err().map(Err)
        };
        let sender = sender.unwrap_or_else(|| guard.anonymous.clone());
        let number = exchanges.fetch_add(1, Relaxed) + 1;
        let mut exchange = Exchange::new(number, head, body, sender, self.clone());
        exchange.response_headers = cors;
        recorder.keep_up().await;
        let Some(outcome) = outcome else { return Ok(service(exchange).await) };
        Ok(Box::pin(exchange.finish(outcome)).await)
    }
}
