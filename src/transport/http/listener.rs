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

use axum::response::Response;
use bytes::Bytes;
use http::{Request, StatusCode};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::{
    rt::TokioIo,
    server::graceful::{GracefulShutdown, Watcher},
};
use parking_lot::Mutex;
use tokio::{
    net::{TcpListener, TcpStream},
    task::{self, AbortHandle, JoinSet},
    time::{Instant, interval, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;

use super::{
    Conversation, Exchange, HttpOptions, Reply,
    exchange::SMALL_BODY,
    guard::Guard,
    socket::{IDLE, accept, listen, within_file_limit},
    tls,
};
use crate::{
    Server, fault::Faults, protocol::Side, server::Caller, traffic::Recorder, transport::DRAIN,
};

/// How often idle connections are looked for.
const SWEEP: Duration = Duration::from_secs(5);
const MAX_HEAD_BYTES: usize = 64 << 10;

pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    tls: Option<TlsAcceptor>,
    guard: Guard,
    max_connections: usize,
    faults: Option<Faults>,
}

/// What all connections share.
struct Site {
    guard: Guard,
    tls: Option<TlsAcceptor>,
    recorder: Recorder,
    exchanges: AtomicU64,
    faults: Option<Faults>,
}

/// One TCP connection.
pub(super) struct Link {
    site: Arc<Site>,
    local: IpAddr,
    shared: OnceLock<Arc<Conversation>>,
    /// Since when it is the client's turn; `None` while a request is in flight.
    idle_since: Mutex<Option<Instant>>,
    task: OnceLock<AbortHandle>,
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
        Ok(Self { address, socket, tls, guard, max_connections, faults })
    }

    /// Everyone who may call. Enforcing their grants is up to the service.
    pub fn callers(&self) -> impl Iterator<Item = &Caller> {
        self.guard.accounts.iter().map(|account| &*account.caller)
    }

    /// Logs the URL of this path.
    pub fn announce(&self, path: &str) {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        tracing::info!("listening on {scheme}://{}{path}", self.address);
        if self.tls.is_none() && !self.address.ip().to_canonical().is_loopback() {
            tracing::warn!("tokens travel in the clear; give --tls-cert, or put TLS in front");
        }
    }

    /// Serves until `stop`, and then lets the requests in flight finish. `/healthz` and whatever
    /// the guards refuse are answered here, and the rest by `service`.
    pub async fn serve<S, F>(self, recorder: &Recorder, stop: impl Future<Output = ()>, service: S)
    where
        S: Fn(Exchange) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Response> + Send + 'static,
    {
        let Self { socket, tls, guard, max_connections, faults, .. } = self;
        let site =
            Arc::new(Site { guard, tls, recorder: recorder.clone(), exchanges: 0.into(), faults });
        let (graceful, mut open) = (GracefulShutdown::new(), Connections::default());
        let (mut stop, mut sweep) = (pin!(stop), interval(SWEEP));
        loop {
            tokio::select! {
                () = &mut stop => break,
                _ = sweep.tick() => open.close_idle(),
                Some(ended) = open.tasks.join_next_with_id() => {
                    open.links.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
                }
                (stream, local) = accept(&socket) => {
                    if open.links.len() < max_connections || open.make_room() {
                        let link = Link::new(site.clone(), local);
                        let work = link.clone().serve(stream, graceful.watcher(), service.clone());
                        let task = open.tasks.spawn(work);
                        open.links.insert(link.task.get_or_init(|| task).id(), link.clone());
                    }
                }
            }
        }
        drop(socket);
        open.links.values().for_each(|link| link.end("stopped by a signal"));
        let _ = timeout(DRAIN, graceful.shutdown()).await;
        open.tasks.shutdown().await;
    }
}

#[derive(Default)]
struct Connections {
    tasks: JoinSet<()>,
    links: HashMap<task::Id, Arc<Link>>,
}

impl Connections {
    fn close_idle(&mut self) {
        for link in self.links.values() {
            if link.idle_since.lock().is_some_and(|since| since.elapsed() >= IDLE) {
                link.close("the connection was idle");
            }
        }
    }

    /// Closes the connection that has been idle longest, so that stalled clients keep nobody out.
    fn make_room(&mut self) -> bool {
        let idle =
            self.links.iter().filter_map(|(id, link)| Some((*id, (*link.idle_since.lock())?)));
        let oldest = idle.min_by_key(|(_, since)| *since);
        let Some(link) = oldest.and_then(|(id, _)| self.links.remove(&id)) else { return false };
        link.close("the connection made room for another");
        true
    }
}

impl Link {
    fn new(site: Arc<Site>, local: IpAddr) -> Arc<Self> {
        let idle_since = Mutex::new(Some(Instant::now()));
        Arc::new(Self { site, local, shared: OnceLock::new(), idle_since, task: OnceLock::new() })
    }

    pub fn guard(&self) -> &Guard {
        &self.site.guard
    }

    pub fn recorder(&self) -> &Recorder {
        &self.site.recorder
    }

    pub fn faults(&self) -> Option<&Faults> {
        self.site.faults.as_ref()
    }

    /// The conversation of this connection's stateless and refused requests.
    pub fn shared(&self) -> &Arc<Conversation> {
        self.shared.get_or_init(|| Conversation::new(self.recorder().shared_conversation()))
    }

    /// From now on it counts as idle.
    pub fn wait_for_client(&self) {
        *self.idle_since.lock() = Some(Instant::now());
    }

    /// From now on it is not closed for being idle.
    pub fn work(&self) {
        *self.idle_since.lock() = None;
    }

    /// Gives the same bytes, which count as unread on this connection until they are dropped.
    pub fn count_unread(self: &Arc<Self>, account: usize, piece: Bytes) -> Bytes {
        if piece.len() <= SMALL_BODY {
            return piece;
        }
        let link = self.clone();
        let close = move || link.close("the client did not read, and the room was needed");
        self.guard().unread.count(account, piece, close)
    }

    fn close(&self, reason: &'static str) {
        self.end(reason);
        if let Some(task) = self.task.get() {
            task.abort();
        }
    }

    /// Says why the server will have ended it.
    fn end(&self, reason: &'static str) {
        if let Some(conversation) = self.shared.get() {
            conversation.end(Side::Server, reason);
        }
    }

    async fn serve<F: Future<Output = Response> + Send + 'static>(
        self: Arc<Self>,
        stream: TcpStream,
        watcher: Watcher,
        service: impl Fn(Exchange) -> F + Clone + Send + Sync + 'static,
    ) {
        let stream = match &self.site.tls {
            None => Either::Left(stream),
            Some(tls) => match Box::pin(tls.accept(stream)).await {
                Ok(stream) => Either::Right(Box::new(stream)),
                // A load balancer's check connects and leaves.
                Err(error) if error.kind() != io::ErrorKind::InvalidData => return,
                Err(error) => return tracing::warn!("a TLS handshake failed: {error}"),
            },
        };
        let service = service_fn(move |request| self.clone().answer(request, service.clone()));
        let connection = http1::Builder::new()
            .max_header_size(MAX_HEAD_BYTES)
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

    async fn answer<F: Future<Output = Response>>(
        self: Arc<Self>,
        request: Request<Incoming>,
        service: impl Fn(Exchange) -> F,
    ) -> Result<Response, Infallible> {
        if request.uri().path() == "/healthz" {
            self.wait_for_client();
            return Ok(Response::new("ok\n".into()));
        }
        let number = self.site.exchanges.fetch_add(1, Relaxed) + 1;
        let mut exchange = Exchange::new(number, request, self.clone());
        self.recorder().keep_up().await;
        let Exchange { method, headers, response_headers, .. } = &mut exchange;
        if self.guard().cors(method, headers, response_headers) {
            return Ok(exchange.finish(Ok(Reply::Empty(StatusCode::NO_CONTENT))));
        }
        match self.guard().check(headers, self.local) {
            Ok(account) => exchange.account = account,
            Err(refusal) => return Ok(exchange.finish(Err(refusal))),
        }
        Ok(service(exchange).await)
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
            exchange.finish(body.map(|body| Reply::Json(StatusCode::OK, body)))
        };
        listener.serve(&Recorder::silent().unwrap(), closed, echo).await;
        received
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_that_stalls_at_any_point_is_let_go() {
        let head = "POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n";
        assert_eq!(stall_after("").await, "");
        assert_eq!(stall_after(&head[..20]).await, "");
        assert!(stall_after(&format!("{head}{{")).await.starts_with("HTTP/1.1 408"));
        assert!(stall_after(&format!("{head}{{}}")).await.starts_with("HTTP/1.1 200"));
    }
}
