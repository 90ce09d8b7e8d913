//! Listening on stdio and HTTP. Knows nothing of clients or proxies.

#[cfg(feature = "http")]
pub mod http;
pub mod lines;
pub mod standard_streams;
pub mod stdio;

use std::io;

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
