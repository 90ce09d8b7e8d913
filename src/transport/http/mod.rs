//! Listening on HTTP.
//!
//! Each request that passes the guards goes to a service as an [`Exchange`], which records it and
//! its response. The server's is [`HttpService`], whether an app mounts it or a [`Listener`] accepts
//! its connections.

mod accepts;
mod account;
mod connection;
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

use std::{io, net::SocketAddr};

pub use connection::ServiceState;
use endpoint::Paths;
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
        let options = options.within_file_limit();
        let state = ServiceState::new(&options, Some(&self), Recorder::embedded(log)?)?;
        // Bound first, so that a server which cannot listen starts no background task.
        let listener = Listener::bind(&options)?;
        let service = HttpService::start(self, state, &options, Paths::Own);
        let stop = stop(listener.address);
        service.serve(listener, stop).await;
        Ok(())
    }
}

/// A mistake in the options.
pub fn invalid(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, message.into())
}
