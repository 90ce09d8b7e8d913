//! Accepts connections, for any service.

use std::{
    collections::HashMap,
    io,
    net::{IpAddr, SocketAddr},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use axum::{body::Body, response::Response};
use http::Request;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::{
    rt::TokioIo,
    server::graceful::{GracefulShutdown, Watcher},
};
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    runtime::Handle,
    task::{self, AbortHandle, JoinSet},
    time::{interval, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;

use super::{
    Exchange, HttpOptions, ServiceState, connection::HttpConnection, exchange::STOPPED, tls,
};
use crate::server::limits;

/// How often idle connections are looked for.
const SWEEP: Duration = Duration::from_secs(5);

pub struct Listener {
    socket: TcpListener,
    pub(super) address: SocketAddr,
    tls: Option<TlsAcceptor>,
    max_connections: usize,
    threads: Vec<Handle>,
}

impl HttpOptions {
    /// Raises the process's limit on open files, and allows only the connections that fit within it.
    pub(crate) fn within_file_limit(self) -> Self {
        const OTHER_FILES: u64 = 128;
        let connections = self.max_connections as u64;
        let wanted = connections.saturating_add(OTHER_FILES);
        let files = rlimit::increase_nofile_limit(wanted).unwrap_or(wanted);
        self.max_connections((files - OTHER_FILES.min(files / 2)).min(connections) as usize)
    }
}

impl Listener {
    pub fn bind(options: &HttpOptions) -> io::Result<Self> {
        let tls = options.tls.as_ref().map(|(chain, key)| tls::acceptor(chain, key)).transpose()?;
        let socket = listen(options.address).map_err(|error| {
            let message =
                format!("cannot listen on {}: {error}; give another address", options.address);
            io::Error::new(error.kind(), message)
        })?;
        let (address, max_connections) = (socket.local_addr()?, options.max_connections);
        let threads = [&[Handle::current()], &*options.other_threads].concat();
        let listener = Self { address, socket, tls, max_connections, threads };
        options.own_origin.get_or_init(|| listener.origin());
        Ok(listener)
    }

    fn origin(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }

    /// Serves until `stop`, and then lets the requests in flight finish.
    pub async fn serve<F: Future<Output = Response> + Send + 'static>(
        mut self,
        state: &Arc<ServiceState>,
        stop: impl Future<Output = ()>,
        service: impl Fn(Exchange) -> F + Clone + Send + Sync + 'static,
    ) {
        tracing::info!("listening on {}/mcp", self.origin());
        if self.tls.is_none() && !self.address.ip().to_canonical().is_loopback() {
            tracing::warn!(
                "tokens travel in the clear; give a TLS certificate, or put TLS in front"
            );
        }
        let (graceful, mut tasks) = (GracefulShutdown::new(), JoinSet::new());
        let (mut open, mut stop, mut sweep) = (OpenConnections::new(), pin!(stop), interval(SWEEP));
        loop {
            tokio::select! {
                () = &mut stop => break,
                _ = sweep.tick() => close_idle(&open),
                Some(ended) = tasks.join_next_with_id() => {
                    open.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
                }
                // Unlike Tokio's own, this `accept` waits and tries again after a failure.
                (stream, _) = axum::serve::Listener::accept(&mut self.socket) => {
                    // This fails only for a client that has already gone.
                    let Ok((stream, local)) = configure(stream) else { continue };
                    if open.len() < self.max_connections || make_room(&mut open).is_some() {
                        let new = HttpConnection::new(state.clone(), local, None);
                        let (tls, watcher) = (self.tls.clone(), graceful.watcher());
                        let serving = serve(new.clone(), stream, tls, watcher, service.clone());
                        let task = tasks.spawn_on(serving, &self.threads[0]);
                        self.threads.rotate_left(1);
                        open.insert(task.id(), (new, task));
                    }
                }
            }
        }
        drop(self.socket);
        open.values().for_each(|(connection, _)| connection.set_ending(STOPPED));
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

/// Sets a new connection's options and frees it for any thread. Gives the address that it came to.
fn configure(stream: TcpStream) -> io::Result<(std::net::TcpStream, IpAddr)> {
    let stream = stream.into_std()?;
    #[cfg(target_os = "linux")]
    let _ = rustix::net::sockopt::set_tcp_user_timeout(
        &stream,
        limits::CONNECTION_IDLE.as_millis() as u32,
    );
    stream.set_nodelay(true)?;
    stream.local_addr().map(|local| (stream, local.ip()))
}

type OpenConnections = HashMap<task::Id, (Arc<HttpConnection>, AbortHandle)>;

fn close((connection, task): &(Arc<HttpConnection>, AbortHandle), reason: &'static str) {
    connection.set_ending(reason);
    task.abort();
}

fn close_idle(open: &OpenConnections) {
    for entry @ (connection, _) in open.values() {
        if connection.idle_since().is_some_and(|since| since.elapsed() >= limits::CONNECTION_IDLE) {
            close(entry, "the connection was idle");
        }
    }
}

/// Closes the connection that has been idle longest, so that stalled clients keep nobody out.
fn make_room(open: &mut OpenConnections) -> Option<()> {
    let idle = open.iter().filter_map(|(id, (it, _))| Some((*id, it.idle_since()?)));
    let (oldest, _) = idle.min_by_key(|(_, since)| *since)?;
    open.remove(&oldest).map(|it| close(&it, "the connection made room for another"))
}

async fn serve<F: Future<Output = Response> + Send + 'static>(
    connection: Arc<HttpConnection>,
    stream: std::net::TcpStream,
    tls: Option<TlsAcceptor>,
    watcher: Watcher,
    service: impl Fn(Exchange) -> F + Clone + Send + Sync + 'static,
) {
    let Ok(stream) = TcpStream::from_std(stream) else { return };
    let stream = match tls {
        None => Either::Left(stream),
        Some(tls) => match Box::pin(tls.accept(stream)).await {
            Ok(stream) => Either::Right(Box::new(stream)),
            // A load balancer's check connects and leaves.
            Err(error) if error.kind() != io::ErrorKind::InvalidData => return,
            Err(error) => return tracing::warn!("a TLS handshake failed: {error}"),
        },
    };
    let service = service_fn(move |request: Request<Incoming>| {
        connection.clone().answer(request.map(Body::new), service.clone())
    });
    let serving = http1::Builder::new()
        .max_header_size(limits::HEAD_BYTES)
        // Hyper then holds a body itself and not a copy, which the count of unread bytes needs.
        .writev(true)
        .serve_connection(TokioIo::new(stream), service);
    if let Err(error) = watcher.watch(serving).await
        && error.is_parse()
    {
        tracing::warn!("a request is not HTTP/1.1 ({error}); does the URL have the right scheme?");
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;
    use crate::{traffic::Recorder, transport::http::Reply};

    /// All that a client gets which sends this and stalls. The paused clock skips the wait.
    async fn stall_after(sent: &str) -> String {
        let options = HttpOptions::new(([127, 0, 0, 1], 0));
        let state = ServiceState::new(&options, None, Recorder::silent().unwrap()).unwrap();
        let listener = Listener::bind(&options).unwrap();
        let mut client = TcpStream::connect(listener.address).await.unwrap();
        client.write_all(sent.as_bytes()).await.unwrap();
        let mut received = String::new();
        let closed = async { _ = client.read_to_string(&mut received).await.unwrap() };
        let echo = |mut exchange: Exchange| async {
            let body = exchange.read_body(100).await;
            exchange.finish(body.map(|(body, _)| Reply::Plain(http::StatusCode::OK, body))).await
        };
        listener.serve(&state, closed, echo).await;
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
