//! What passes between a host and its server besides bytes: signals, and how each of them ended.

pub use platform::{Signals, exit_code, orphaned};

#[cfg(unix)]
mod platform {
    use std::{
        future::poll_fn,
        io,
        os::unix::process::{ExitStatusExt, parent_id},
        process::ExitStatus,
        task::Poll,
        time::Duration,
    };

    use rustix::process::Signal;
    use tokio::signal::unix::{self, SignalKind};

    use crate::client::process::Process;

    pub struct Signals(Vec<(Signal, unix::Signal)>);

    pub struct Received(Signal);

    impl Signals {
        pub fn listen() -> io::Result<Self> {
            let passed_on =
                [Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT, Signal::USR1, Signal::USR2];
            let listen =
                |signal: Signal| Ok((signal, unix::signal(SignalKind::from_raw(signal.as_raw()))?));
            passed_on.into_iter().map(listen).collect::<io::Result<_>>().map(Self)
        }

        pub async fn next(&mut self) -> Received {
            poll_fn(|cx| {
                let mut all = self.0.iter_mut();
                let ready = all.find_map(|(signal, stream)| {
                    stream.poll_recv(cx).is_ready().then_some(*signal)
                });
                ready.map(Received).map_or(Poll::Pending, Poll::Ready)
            })
            .await
        }
    }

    impl Received {
        pub fn pass_to(self, server: &Process) {
            server.signal(self.0);
        }
    }

    /// As a shell has it: 128 and the number of the signal, where one ended the process.
    pub fn exit_code(status: &ExitStatus) -> u8 {
        let code = status.code().or(status.signal().map(|signal| 128 + signal));
        code.and_then(|code| code.try_into().ok()).unwrap_or(1)
    }

    /// Completes once the process that started this one is gone, and so can end the server no more.
    pub fn orphaned() -> impl Future<Output = ()> {
        let host = parent_id();
        async move {
            while parent_id() == host {
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
        }
    }
}

/// A console gives Ctrl-C to the server by itself.
#[cfg(not(unix))]
mod platform {
    use std::{future::pending, io, process::ExitStatus};

    use crate::client::process::Process;

    pub struct Signals;

    pub struct Received;

    impl Signals {
        pub fn listen() -> io::Result<Self> {
            Ok(Self)
        }

        pub async fn next(&mut self) -> Received {
            if tokio::signal::ctrl_c().await.is_err() {
                pending::<()>().await;
            }
            Received
        }
    }

    impl Received {
        pub fn pass_to(self, _: &Process) {}
    }

    pub fn exit_code(status: &ExitStatus) -> u8 {
        status.code().and_then(|code| code.try_into().ok()).unwrap_or(1)
    }

    pub async fn orphaned() {
        pending().await
    }
}
