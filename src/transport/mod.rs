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

/// How long calls in flight get to finish after a signal to stop.
pub const DRAIN: Duration = Duration::from_secs(5);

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
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
