//! Listening on HTTP.
//!
//! A [`Listener`] accepts connections, applies the guards, and hands each request that passes to a
//! service as an [`Exchange`], which records it and its response. The MCP endpoint is one such
//! service.

mod accepts;
mod conversation;
mod endpoint;
mod exchange;
mod faulty;
mod guard;
mod hosts;
mod listener;
mod mirror;
mod old_sse;
mod options;
mod pool;
mod post;
mod reply;
mod resume;
mod sessions;
mod socket;
pub mod tls;
mod tokens;
mod unread;

use std::{io, sync::Arc};

pub use conversation::Conversation;
use endpoint::Endpoint;
pub use exchange::Exchange;
#[cfg(feature = "cli")]
pub use exchange::{RequestPermit, needs_permit};
pub use hosts::Hosts;
pub use listener::Listener;
pub use options::HttpOptions;
pub use reply::{EVENT_STREAM, Refusal, Reply, SseEvent, has_content_type};

use super::stop_signal;
use crate::{Log, Server, server::Runtime, traffic::Recorder};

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
        let listener = Listener::bind(&options, Some(&self)).await?;
        let recorder = Recorder::start(log)?;
        let callers: Vec<_> = listener.callers().collect();
        let endpoint = Endpoint::new(Runtime::start(self), recorder.clone(), &options, &callers);
        let endpoint = Arc::new(endpoint);
        let service = {
            let endpoint = endpoint.clone();
            move |exchange| endpoint.clone().answer(exchange)
        };
        listener.announce("/mcp");
        listener.serve(&recorder, endpoint.run_until(stop), service).await;
        // A handshake that was under way may have opened a session since.
        endpoint.sessions.close_all();
        recorder.finish();
        Ok(())
    }
}

/// A mistake in the options.
fn invalid(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, message.into())
}
