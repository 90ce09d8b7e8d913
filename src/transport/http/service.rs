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
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};

use super::{
    Exchange, HttpOptions, Refusal,
    endpoint::Endpoint,
    guard::Guard,
    invalid,
    listener::{HttpConnection, ListenerState},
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
pub struct HttpService {
    state: Arc<ListenerState>,
    endpoint: Arc<Endpoint>,
    requests: TaskTracker,
    /// Ends sessions and subscriptions, at shutdown or once the last clone is dropped.
    stop: Arc<DropGuard>,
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
        let guard = Guard::new(&options, Some(&self), options.max_connections)?;
        let state = ListenerState::new(guard, None, Recorder::embedded(log)?, None);
        let endpoint = Arc::new(Endpoint::new(Runtime::start(self), &options));
        let stop = CancellationToken::new();
        let (running, stopped) = (endpoint.clone(), stop.clone().cancelled_owned());
        tokio::spawn(async move { running.run_until(stopped).await });
        Ok(HttpService {
            state,
            endpoint,
            requests: TaskTracker::new(),
            stop: stop.drop_guard().into(),
        })
    }
}

impl HttpService {
    /// Ends subscriptions and sessions, which would keep the app from stopping, and answers new
    /// requests with 503. It returns once the calls in flight are answered and the capture is
    /// complete, so put a timeout around it if they may take too long.
    pub async fn shutdown(&self) {
        self.stop.token().cancel();
        self.requests.close();
        self.requests.wait().await;
        let recorder = self.state.recorder.clone();
        let _ = tokio::task::spawn_blocking(move || recorder.finish()).await;
    }

    async fn answer(self, exchange: Exchange) -> Response {
        if self.requests.is_closed() {
            let refusal = Refusal::busy("The server is shutting down; try again");
            return Box::pin(exchange.finish(Err(refusal))).await;
        }
        let response = self.endpoint.clone().answer_mounted(exchange).await;
        if self.requests.is_closed() {
            // This request may have opened a session since the others were ended.
            self.endpoint.close_sessions();
        }
        response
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
        let (service, open) = (self.clone(), Some(self.requests.token()));
        let connection = HttpConnection::new(self.state.clone(), Ipv4Addr::LOCALHOST.into(), open);
        connection.answer(request.map(Body::new), move |it| service.clone().answer(it)).boxed()
    }
}
