//! What passes between a host and its server besides bytes: signals, and how each of them ended.

use std::{future::pending, io, process::ExitStatus};

use futures_util::{Stream, StreamExt, stream};

use crate::client::process::Process;

/// The signals that this process gets, each as a function that passes it to the server.
#[cfg(unix)]
pub fn signals() -> io::Result<impl Stream<Item = impl FnOnce(&Process)> + Unpin> {
    use rustix::process::Signal;
    use tokio::signal::unix::{self, SignalKind};

    let mut streams = Vec::new();
    for signal in [Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT, Signal::USR1, Signal::USR2]
    {
        let mut listener = unix::signal(SignalKind::from_raw(signal.as_raw()))?;
        let received = stream::poll_fn(move |context| listener.poll_recv(context));
        streams.push(received.map(move |()| move |server: &Process| server.signal(signal)));
    }
    Ok(stream::select_all(streams))
}

/// A console gives Ctrl-C to the server by itself.
#[cfg(not(unix))]
pub fn signals() -> io::Result<impl Stream<Item = impl FnOnce(&Process)> + Unpin> {
    let stop = stream::once(crate::transport::stop_signal()?).chain(stream::pending());
    Ok(Box::pin(stop).map(|()| |_: &Process| {}))
}

/// As a shell has it: 128 and the number of the signal, where one ended the process.
pub fn exit_code(status: &ExitStatus) -> u8 {
    let code = status.code();
    #[cfg(unix)]
    let code = code.or(std::os::unix::process::ExitStatusExt::signal(status).map(|it| 128 + it));
    code.and_then(|code| code.try_into().ok()).unwrap_or(1)
}

/// Completes once the process that started this one is gone, and so can no longer end the server.
pub fn orphaned() -> impl Future<Output = ()> {
    #[cfg(unix)]
    let host = std::os::unix::process::parent_id();
    async move {
        #[cfg(unix)]
        while std::os::unix::process::parent_id() == host {
            tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        }
        if cfg!(not(unix)) {
            pending().await
        }
    }
}
