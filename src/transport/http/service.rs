//! The server as a tower service, for an app that has the listener.

use std::{
    convert::Infallible,
    io,
    net::Ipv4Addr,
    sync::Arc,
    task::{Context, Poll},
};

use axum::{
    BoxError,
    body::{Body, HttpBody},
    extract::OriginalUri,
    response::Response,
};
use bytes::Bytes;
use futures_util::{FutureExt, future::BoxFuture};
use http::{Request, header::HOST};
use tokio_util::{sync::DropGuard, task::TaskTracker};

use super::{
    Exchange, HttpOptions, Listener, Refusal, ServiceState, Sessions,
    connection::HttpConnection,
    endpoint::{Endpoint, Paths},
    invalid,
};
use crate::{Log, Server, server::Runtime, traffic::Recorder};

/// A server as a tower `Service`, with its guards. It answers at whatever path it is given, and
/// speaks the older HTTP+SSE transport at `/sse` below that. Clones share it.
///
/// ```no_run
/// use mcp_loupe::{HttpOptions, Log};
///
/// # async fn run(server: mcp_loupe::Server, stop: std::future::Pending<()>) -> std::io::Result<()> {
/// let mcp = server.into_service(HttpOptions::default(), Log::off())?;
/// let app = axum::Router::new().nest_service("/mcp", mcp.clone());
/// let listener = tokio::net::TcpListener::bind("127.0.0.1:8000").await?;
/// let stop = async move {
///     stop.await;
///     mcp.shutdown().await;
/// };
/// axum::serve(listener, app).with_graceful_shutdown(stop).await
/// # }
/// ```
#[derive(Clone)]
pub struct HttpService(Arc<Running>);

struct Running {
    state: Arc<ServiceState>,
    endpoint: Arc<Endpoint>,
    requests: TaskTracker,
    /// Stops the endpoint once the last clone is dropped.
    _stop: DropGuard,
}

impl Server {
    /// Starts the server as a service to mount, on the current Tokio runtime. It installs no signal
    /// handler, subscriber or panic hook, and changes no limit of the process.
    ///
    /// The app decides who can reach it, so set [`HttpOptions::auth`] unless that is only this
    /// machine, and name the app's host with [`HttpOptions::allow_host`].
    pub fn into_service(self, options: HttpOptions, log: Log) -> io::Result<HttpService> {
        if options.tls.is_some() {
            return Err(invalid(
                "a mounted server has no connections of its own; serve TLS in the app",
            ));
        }
        let state = ServiceState::new(&options, Some(&self), Recorder::embedded(log)?)?;
        Ok(HttpService::start(self, state, &options, Paths::Mounted))
    }
}

impl HttpService {
    pub(super) fn start(
        server: Server,
        state: Arc<ServiceState>,
        options: &HttpOptions,
        paths: Paths,
    ) -> Self {
        let runtime = Runtime::start_on(server, &options.other_threads);
        let sessions = Sessions::new(options);
        let endpoint =
            Arc::new(Endpoint { runtime, sessions, stopping: Default::default(), paths });
        tokio::spawn(endpoint.clone().expire_sessions());
        let _stop = endpoint.stopping.clone().drop_guard();
        Self(Arc::new(Running { state, endpoint, requests: TaskTracker::new(), _stop }))
    }

    /// Answers the listener's connections until `stop`, and then shuts down.
    pub(super) async fn serve(self, listener: Listener, stop: impl Future<Output = ()>) {
        let (stop, service) = (stop.map(|()| self.stop()), self.clone());
        listener.serve(&self.0.state, stop, move |it| service.clone().answer(it)).await;
        self.shutdown().await;
    }

    /// Ends subscriptions and sessions, which would keep the app from stopping, and answers new
    /// requests with 503. It returns once the calls in flight are answered and the capture is
    /// complete, so put a timeout around it if they may take too long.
    pub async fn shutdown(&self) {
        self.stop();
        self.0.requests.wait().await;
        // A handshake that was under way may have opened a session since.
        self.0.endpoint.stop();
        let recorder = self.0.state.recorder.clone();
        let _ = tokio::task::spawn_blocking(move || recorder.finish()).await;
    }

    fn stop(&self) {
        self.0.requests.close();
        self.0.endpoint.stop();
    }

    async fn answer(self, mut exchange: Exchange) -> Response {
        let outcome = match self.0.requests.is_closed() {
            true => Err(Refusal::busy("The server is shutting down; try again")),
            false => self.0.endpoint.answer(&mut exchange).await,
        };
        if self.0.requests.is_closed() {
            // A session that this request has opened would keep its stream from ending.
            self.0.endpoint.stop();
        }
        exchange.finish(outcome).await
    }
}

impl<B> tower_service::Service<Request<B>> for HttpService
where
    B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: Request<B>) -> Self::Future {
        // A router strips its prefix, which the capture and the HTTP+SSE transport need.
        if let Some(OriginalUri(whole)) = request.extensions().get().cloned() {
            *request.uri_mut() = whole;
        }
        // HTTP/2 names the host in the URI instead of a header.
        if let Some(Ok(host)) = request.uri().authority().map(|host| host.as_str().parse()) {
            request.headers_mut().entry(HOST).or_insert(host);
        }
        let (service, open) = (self.clone(), Some(self.0.requests.token()));
        let connection =
            HttpConnection::new(self.0.state.clone(), Ipv4Addr::LOCALHOST.into(), open);
        connection.answer(request.map(Body::new), move |it| service.clone().answer(it)).boxed()
    }
}
