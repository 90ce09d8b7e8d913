//! Accepts connections and guards them, for any service.

use std::{
    collections::HashMap,
    convert::Infallible,
    io,
    net::{IpAddr, SocketAddr},
    pin::pin,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::{body::Body, response::Response};
use bytes::Bytes;
use http::{HeaderMap, Request, StatusCode};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::{
    rt::TokioIo,
    server::graceful::{GracefulShutdown, Watcher},
};
use parking_lot::Mutex;
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    task::{self, AbortHandle, JoinSet},
    time::{Instant, interval, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{either::Either, task::task_tracker::TaskTrackerToken};

use super::{Exchange, HttpOptions, Reply, exchange::SharedRecording, guard::Guard, tls};
use crate::{Server, fault::Faults, protocol::Side, server::limits, traffic::Recorder};

/// How often idle connections are looked for.
const SWEEP: Duration = Duration::from_secs(5);

pub struct Listener {
    socket: TcpListener,
    pub(super) address: SocketAddr,
    tls: Option<TlsAcceptor>,
    guard: Guard,
    max_connections: usize,
    faults: Option<Faults>,
}

/// What all connections share.
pub(super) struct ListenerState {
    guard: Guard,
    tls: Option<TlsAcceptor>,
    pub recorder: Recorder,
    exchanges: AtomicU64,
    pub faults: Option<Faults>,
}

impl ListenerState {
    pub fn new(
        guard: Guard,
        tls: Option<TlsAcceptor>,
        recorder: Recorder,
        faults: Option<Faults>,
    ) -> Arc<Self> {
        Arc::new(Self { guard, tls, recorder, exchanges: AtomicU64::new(0), faults })
    }
}

/// One TCP connection or, in an app that has the connections, one request.
pub(super) struct HttpConnection {
    pub listener: Arc<ListenerState>,
    local: IpAddr,
    recording: OnceLock<Arc<SharedRecording>>,
    /// Since when it has waited for the client; `None` while a request is in flight.
    idle_since: Mutex<Option<Instant>>,
    task: OnceLock<AbortHandle>,
    /// Last, so that a shutdown which waits for it finds the recording closed.
    _open: Option<TaskTrackerToken>,
}

impl Listener {
    /// Checks the options, also against the server if there is one, and only then takes the address.
    pub async fn bind(options: &HttpOptions, server: Option<&Server>) -> io::Result<Self> {
        let max_connections = within_file_limit(options.max_connections);
        let guard = Guard::new(options, server, max_connections)?;
        let tls = options.tls.as_ref().map(|(chain, key)| tls::acceptor(chain, key)).transpose()?;
        let socket = listen(options.address).map_err(|error| {
            let message =
                format!("cannot listen on {}: {error}; give another address", options.address);
            io::Error::new(error.kind(), message)
        })?;
        let (address, faults) = (socket.local_addr()?, options.faults.clone());
        let listener = Self { address, socket, tls, guard, max_connections, faults };
        options.own_origin.get_or_init(|| listener.origin());
        Ok(listener)
    }

    fn origin(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }

    /// Logs the URL of this path.
    pub fn announce(&self, path: &str) {
        tracing::info!("listening on {}{path}", self.origin());
        if self.tls.is_none() && !self.address.ip().to_canonical().is_loopback() {
            tracing::warn!(
                "tokens travel in the clear; give a TLS certificate, or put TLS in front"
            );
        }
    }

    /// Serves until `stop`, and then lets the requests in flight finish.
    pub async fn serve<S, F>(self, recorder: &Recorder, stop: impl Future<Output = ()>, service: S)
    where
        S: Fn(Exchange) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Response> + Send + 'static,
    {
        let Self { mut socket, tls, guard, max_connections, faults, .. } = self;
        let state = ListenerState::new(guard, tls, recorder.clone(), faults);
        let (graceful, mut tasks) = (GracefulShutdown::new(), JoinSet::new());
        let (mut open, mut stop, mut sweep) = (OpenConnections::new(), pin!(stop), interval(SWEEP));
        loop {
            tokio::select! {
                () = &mut stop => break,
                _ = sweep.tick() => open.values().for_each(|it| it.close_if_idle()),
                Some(ended) = tasks.join_next_with_id() => {
                    open.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
                }
                // Unlike Tokio's own, this `accept` waits and tries again after a failure.
                (stream, _) = axum::serve::Listener::accept(&mut socket) => {
                    // This fails only for a client that has already gone.
                    let Ok(local) = configure(&stream) else { continue };
                    if open.len() < max_connections || make_room(&mut open).is_some() {
                        let new = HttpConnection::new(state.clone(), local, None);
                        let work = new.clone().serve(stream, graceful.watcher(), service.clone());
                        open.insert(new.task.get_or_init(|| tasks.spawn(work)).id(), new);
                    }
                }
            }
        }
        drop(socket);
        open.values().for_each(|connection| connection.set_ending("stopped by a signal"));
        let _ = timeout(limits::DRAIN_TIMEOUT, graceful.shutdown()).await;
        tasks.shutdown().await;
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Windows this would let another process take the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(limits::ACCEPT_BACKLOG)
}

/// Sets a new connection's options, and gives the address that it came to.
fn configure(stream: &TcpStream) -> io::Result<IpAddr> {
    #[cfg(target_os = "linux")]
    let _ = rustix::net::sockopt::set_tcp_user_timeout(
        stream,
        limits::CONNECTION_IDLE.as_millis() as u32,
    );
    stream.set_nodelay(true)?;
    Ok(stream.local_addr()?.ip())
}

/// Raises the process's limit on open files, and gives how many connections fit within it.
fn within_file_limit(connections: usize) -> usize {
    const OTHER_FILES: u64 = 128;
    let wanted = (connections as u64).saturating_add(OTHER_FILES);
    let files = rlimit::increase_nofile_limit(wanted).unwrap_or(wanted);
    (files - OTHER_FILES.min(files / 2)).min(connections as u64) as usize
}

type OpenConnections = HashMap<task::Id, Arc<HttpConnection>>;

/// Closes the connection that has been idle longest, so that stalled clients keep nobody out.
fn make_room(open: &mut OpenConnections) -> Option<()> {
    let idle = open.iter().filter_map(|(id, it)| Some((*id, (*it.idle_since.lock())?)));
    let (oldest, _) = idle.min_by_key(|(_, since)| *since)?;
    open.remove(&oldest).map(|it| it.close("the connection made room for another"))
}

impl HttpConnection {
    pub fn new(
        listener: Arc<ListenerState>,
        local: IpAddr,
        _open: Option<TaskTrackerToken>,
    ) -> Arc<Self> {
        let (recording, idle_since) = (OnceLock::new(), Mutex::new(Some(Instant::now())));
        Arc::new(Self { listener, local, recording, idle_since, task: OnceLock::new(), _open })
    }

    /// The recording of this connection's stateless and refused requests.
    pub fn recording(&self) -> &Arc<SharedRecording> {
        let ListenerState { recorder, faults, .. } = &*self.listener;
        let start = || SharedRecording::new(recorder.shared_conversation(), faults.clone());
        self.recording.get_or_init(start)
    }

    /// Only an idle connection is closed for taking too long, or to make room.
    pub fn set_idle(&self, is_idle: bool) {
        *self.idle_since.lock() = is_idle.then(Instant::now);
    }

    fn close_if_idle(&self) {
        if self.idle_since.lock().is_some_and(|since| since.elapsed() >= limits::CONNECTION_IDLE) {
            self.close("the connection was idle");
        }
    }

    fn close(&self, reason: &'static str) {
        self.set_ending(reason);
        self.task.get().inspect(|task| task.abort());
    }

    fn set_ending(&self, reason: &'static str) {
        self.recording.get().inspect(|recording| recording.set_ending(Side::Server, reason));
    }

    async fn serve<F: Future<Output = Response> + Send + 'static>(
        self: Arc<Self>,
        stream: TcpStream,
        watcher: Watcher,
        service: impl Fn(Exchange) -> F + Clone + Send + Sync + 'static,
    ) {
        let stream = match &self.listener.tls {
            None => Either::Left(stream),
            Some(tls) => match Box::pin(tls.accept(stream)).await {
                Ok(stream) => Either::Right(Box::new(stream)),
                // A load balancer's check connects and leaves.
                Err(error) if error.kind() != io::ErrorKind::InvalidData => return,
                Err(error) => return tracing::warn!("a TLS handshake failed: {error}"),
            },
        };
        let service = service_fn(move |request: Request<Incoming>| {
            self.clone().answer(request.map(Body::new), service.clone())
        });
        let connection = http1::Builder::new()
            .max_header_size(limits::HEAD_BYTES)
            // Hyper then holds a body itself and not a copy, which the count of unread bytes needs.
            .writev(true)
            .serve_connection(TokioIo::new(stream), service);
        if let Err(error) = watcher.watch(connection).await
            && error.is_parse()
        {
            tracing::warn!(
                "a request is not HTTP/1.1 ({error}); does the URL have the right scheme?"
            );
        }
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
        let ListenerState { guard, recorder, exchanges, .. } = &*self.listener;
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

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    /// All that a client gets which sends this and stalls. The paused clock skips the wait.
    async fn stall_after(sent: &str) -> String {
        let listener = Listener::bind(&HttpOptions::new(([127, 0, 0, 1], 0)), None).await.unwrap();
        let mut client = TcpStream::connect(listener.address).await.unwrap();
        client.write_all(sent.as_bytes()).await.unwrap();
        let mut received = String::new();
        let closed = async { _ = client.read_to_string(&mut received).await.unwrap() };
        let echo = |mut exchange: Exchange| async {
            let body = exchange.read_body(100).await;
            exchange.finish(body.map(|(body, _)| Reply::Plain(StatusCode::OK, body))).await
        };
        listener.serve(&Recorder::silent().unwrap(), closed, echo).await;
        received
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_that_stalls_at_any_point_is_disconnected() {
        let head = "POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n";
        assert_eq!(stall_after("").await, "");
        assert_eq!(stall_after(&head[..20]).await, "");
        assert!(stall_after(&format!("{head}{{")).await.starts_with("HTTP/1.1 408"));
        assert!(stall_after(&format!("{head}{{}}")).await.starts_with("HTTP/1.1 200"));
    }
}
