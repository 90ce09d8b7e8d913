//! Listening on HTTP.
//!
//! A [`Listener`] accepts connections, applies the guards, and hands each request that passes to a
//! service as an [`Exchange`], which records it and its response. The MCP endpoint is one such
//! service.

mod accepts;
mod account;
mod endpoint;
mod exchange;
mod faults;
mod guard;
mod hosts;
mod listener;
mod mirror;
mod old_sse;
mod options;
mod post;
mod refusal;
mod reply;
mod resume;
mod service;
mod sessions;
pub mod tls;
mod tokens;

use std::{io, net::SocketAddr, sync::Arc};

use endpoint::Endpoint;
pub use exchange::Exchange;
pub use hosts::Hosts;
pub use listener::Listener;
pub use options::HttpOptions;
pub use refusal::Refusal;
pub use reply::{Reply, holding};
pub use service::HttpService;
pub use sessions::{Session, Sessions};
pub use tokens::bearer_token;
use tracing::level_filters::LevelFilter;

use super::stop_signal;
use crate::{
    Log, Server,
    server::Runtime,
    traffic::{Recorder, stderr},
};

impl Server {
    /// Serves clients of every revision at `/mcp`, and those of the older HTTP+SSE transport at
    /// `/sse`. It returns at SIGTERM or Ctrl-C, once the calls in flight have had time to finish.
    ///
    /// ```no_run
    /// use mcp_loupe::{HttpOptions, Log};
    ///
    /// # async fn run(server: mcp_loupe::Server) -> std::io::Result<()> {
    /// server.serve_http(HttpOptions::default(), Log::default()).await
    /// # }
    /// ```
    pub async fn serve_http(self, options: HttpOptions, log: Log) -> io::Result<()> {
        let stop = stop_signal()?;
        stderr::install(LevelFilter::INFO);
        self.serve_http_until(options, log, |_| stop).await
    }

    /// Like [`serve_http`](Self::serve_http), with no signal handler, subscriber or panic hook. Once
    /// it listens, it calls `stop` with its address, and serves until that future completes.
    ///
    /// ```no_run
    /// use mcp_loupe::{HttpOptions, Log};
    ///
    /// # async fn run(server: mcp_loupe::Server, stopped: std::future::Pending<()>) -> std::io::Result<()> {
    /// let any_port = HttpOptions::new(([127, 0, 0, 1], 0));
    /// server.serve_http_until(any_port, Log::off(), async |address| {
    ///     println!("listening on {address}");
    ///     stopped.await
    /// }).await
    /// # }
    /// ```
    pub async fn serve_http_until<Stop: Future<Output = ()>>(
        self,
        options: HttpOptions,
        log: Log,
        stop: impl FnOnce(SocketAddr) -> Stop,
    ) -> io::Result<()> {
        let listener = Listener::bind(&options, Some(&self)).await?;
        let (recorder, stop) = (Recorder::embedded(log)?, stop(listener.address));
        let endpoint = Arc::new(Endpoint::new(Runtime::start(self), &options));
        let answering = endpoint.clone();
        let service = move |exchange| answering.clone().answer(exchange);
        listener.announce("/mcp");
        listener.serve(&recorder, endpoint.run_until(stop), service).await;
        // A handshake that was under way may have opened a session since.
        endpoint.close_sessions();
        Ok(tokio::task::spawn_blocking(move || recorder.finish()).await?)
    }
}

/// A mistake in the options.
pub fn invalid(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, message.into())
}
