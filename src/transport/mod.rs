//! How frames travel: stdio and HTTP, listening and connecting. Knows nothing of tools.

pub mod client;
// Only the command line makes rules.
#[cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]
pub mod fault;
#[cfg(feature = "http")]
pub mod http;
pub mod lines;
pub mod standard_streams;
pub mod stdio;
#[cfg(feature = "cli")]
pub mod tap;

use std::{io, time::Duration};

#[cfg(feature = "http")]
use crate::protocol::{Message, Payload};

/// How long calls in flight get to finish after a signal to stop.
pub const DRAIN: Duration = Duration::from_secs(5);

/// An error response that a transport makes by itself. The `id` is JSON text.
fn error_frame(id: Option<&str>, code: i64, message: &str) -> String {
    let id = id.map(|id| format!(r#""id":{id},"#)).unwrap_or_default();
    let error = serde_json::json!({ "code": code, "message": message });
    format!(r#"{{"jsonrpc":"2.0",{id}"error":{error}}}"#)
}

/// Whether the frame is a message that `accepts`, or a batch with one.
#[cfg(feature = "http")]
fn holds_message(frame: &[u8], accepts: impl Fn(Message<'_>) -> bool) -> bool {
    let payload = Payload::parse(frame);
    let mut envelopes = payload.iter().flat_map(Payload::envelopes);
    envelopes.any(|envelope| envelope.message().is_ok_and(&accepts))
}

/// Starts to listen for SIGTERM and Ctrl-C, and completes at the first of them.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        Ok(async move {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        })
    }
    #[cfg(not(unix))]
    {
        // Without a console there is no Ctrl-C, which is no reason to stop.
        Ok(async {
            if tokio::signal::ctrl_c().await.is_err() {
                std::future::pending().await
            }
        })
    }
}
