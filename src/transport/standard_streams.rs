//! This process's stdin and stdout as async streams.
//!
//! Pipes and sockets, which is what hosts give a server, are polled directly. Files, terminals and
//! everything on Windows go through a thread, and are never switched to non-blocking mode.

use std::{
    io::{self, Read},
    thread,
};

use bytes::Bytes;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::mpsc,
};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::io::StreamReader;

pub struct StandardStreams {
    pub input: Box<dyn AsyncRead + Send + Unpin>,
    pub output: Box<dyn AsyncWrite + Send + Unpin>,
    #[cfg(unix)]
    _modes: [Option<unix::Mode>; 2],
}

impl StandardStreams {
    #[cfg(unix)]
    pub fn open() -> io::Result<Self> {
        use tokio::net::unix::pipe::{Receiver, Sender};

        // Both modes are saved before either is changed, since they may be one socket.
        let modes = [unix::Mode::of_pipe(io::stdin())?, unix::Mode::of_pipe(io::stdout())?];
        Ok(Self {
            input: match &modes[0] {
                Some(pipe) => Box::new(Receiver::from_owned_fd_unchecked(pipe.non_blocking()?)?),
                None => threaded_stdin(),
            },
            output: match &modes[1] {
                Some(pipe) => Box::new(Sender::from_owned_fd_unchecked(pipe.non_blocking()?)?),
                None => Box::new(tokio::io::stdout()),
            },
            _modes: modes,
        })
    }

    #[cfg(not(unix))]
    pub fn open() -> io::Result<Self> {
        Ok(Self { input: threaded_stdin(), output: Box::new(tokio::io::stdout()) })
    }
}

/// Unlike Tokio's stdin, a read that is under way does not keep the process from exiting.
fn threaded_stdin() -> Box<dyn AsyncRead + Send + Unpin> {
    let (sender, chunks) = mpsc::channel(2);
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        loop {
            let chunk = match io::stdin().read(&mut buffer) {
                Ok(0) => return,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                read => read.map(|length| Bytes::copy_from_slice(&buffer[..length])),
            };
            if sender.blocking_send(chunk).is_err() {
                return;
            }
        }
    });
    Box::new(StreamReader::new(ReceiverStream::new(chunks)))
}

#[cfg(unix)]
mod unix {
    use std::{
        io,
        os::fd::{AsFd, OwnedFd},
    };

    use rustix::fs::{FileType, OFlags, fcntl_getfl, fcntl_setfl, fstat};

    /// A pipe's or socket's flags, which other processes share. They are put back on drop.
    pub struct Mode(OwnedFd, OFlags);

    impl Mode {
        pub fn of_pipe(stream: impl AsFd) -> io::Result<Option<Self>> {
            match FileType::from_raw_mode(fstat(&stream)?.st_mode) {
                FileType::Fifo | FileType::Socket => {
                    Ok(Some(Self(stream.as_fd().try_clone_to_owned()?, fcntl_getfl(&stream)?)))
                }
                _ => Ok(None),
            }
        }

        pub fn non_blocking(&self) -> io::Result<OwnedFd> {
            fcntl_setfl(&self.0, self.1 | OFlags::NONBLOCK)?;
            // Fewer wake-ups for large frames. A socket, or a system that forbids it, does without.
            #[cfg(target_os = "linux")]
            let _ = rustix::pipe::fcntl_setpipe_size(&self.0, 1 << 20);
            self.0.try_clone()
        }
    }

    impl Drop for Mode {
        fn drop(&mut self) {
            let _ = fcntl_setfl(&self.0, self.1);
        }
    }
}
