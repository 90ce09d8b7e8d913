//! The client's end of a connection to any server: a command, a URL, or a server in this process.

#[cfg(feature = "cli")]
mod dialogue;
mod piped;
#[cfg(feature = "cli")]
pub mod probe;
pub mod process;
#[cfg(feature = "http")]
pub mod remote;

use std::{collections::VecDeque, ffi::OsString, fmt, io};

use bytes::Bytes;
use jiff::Timestamp;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

#[cfg(feature = "cli")]
pub use self::dialogue::{Dialogue, Failure, Listed, Reply, bars, refusal_of};
use crate::{
    Server,
    protocol::{Entry, Event, Side},
    traffic::{Recording, redact::loggable},
};

/// How many lines of the server's stderr are kept to explain a failure.
const STDERR_LINES: usize = 12;

/// A server to connect to.
#[derive(Clone)]
pub enum Target {
    /// A program that speaks stdio, and its arguments.
    Command(Vec<OsString>),
    /// A server that speaks Streamable HTTP or HTTP+SSE.
    #[cfg(feature = "http")]
    Url(Box<remote::Remote>),
    /// A server in this process, behind the same wire layer as on stdio.
    Server(Server),
}

/// Names the server without its arguments, path or query, where a secret may stand.
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Command(command) => {
                command.iter().take(1).try_for_each(|program| program.display().fmt(f))
            }
            #[cfg(feature = "http")]
            Self::Url(remote) => f.write_str(&remote.origin()),
            Self::Server(_) => f.write_str("the built-in server"),
        }
    }
}

/// One conversation with a [`Target`]. Finish it with [`Link::end`]; dropping it is less polite.
pub struct Link {
    frames: Option<mpsc::UnboundedSender<Bytes>>,
    entries: mpsc::Receiver<Seen>,
    ending: CancellationToken,
    stderr: VecDeque<String>,
}

/// The other end of a [`Link`], for the task that does its I/O.
struct Ends {
    frames: mpsc::UnboundedReceiver<Bytes>,
    witness: EntrySink,
    /// Fires when the server is no longer wanted.
    ending: CancellationToken,
}

enum Seen {
    /// What the server has to say to the link's owner.
    News(Entry),
    /// What the client sent, and what the link deals with by itself, such as a redirect.
    Aside(Entry),
}

/// Passes what happens on a link to its recording and its owner, in one order.
#[derive(Clone)]
struct EntrySink {
    entries: mpsc::Sender<Seen>,
    recording: Option<Recording>,
}

impl Link {
    /// Starts the conversation. With a recording, both directions go into it.
    pub fn open(target: &Target, recording: Option<Recording>) -> io::Result<Self> {
        let (sender, frames) = mpsc::unbounded_channel();
        let (entries, receiver) = mpsc::channel(64);
        let ending = CancellationToken::new();
        let ends =
            Ends { frames, witness: EntrySink { entries, recording }, ending: ending.clone() };
        match target {
            Target::Command(command) => piped::to_command(command, ends)?,
            #[cfg(feature = "http")]
            Target::Url(remote) => remote::connect(remote, ends)?,
            Target::Server(server) => piped::to_server(server.clone(), ends)?,
        }
        Ok(Self { frames: Some(sender), entries: receiver, ending, stderr: VecDeque::new() })
    }

    /// Queues exactly these bytes as one frame. If the server is gone, [`Link::recv`] says so.
    pub fn send(&self, frame: Bytes) {
        if let Some(frames) = &self.frames {
            let _ = frames.send(frame);
        }
    }

    /// What the server did next. The last entry is [`Event::Closed`]. Cancel safe.
    pub async fn recv(&mut self) -> Option<Entry> {
        self.recv_watching(|_| {}).await
    }

    /// Like [`Link::recv`], and shows `watch` every entry up to that one, as a recording has them.
    pub async fn recv_watching(&mut self, mut watch: impl FnMut(&Entry)) -> Option<Entry> {
        let entry = loop {
            match self.entries.recv().await? {
                Seen::Aside(entry) => watch(&entry),
                Seen::News(entry) => break entry,
            }
        };
        watch(&entry);
        if let Event::Stderr(line) = &entry.event {
            self.stderr.drain(..self.stderr.len().saturating_sub(STDERR_LINES - 1));
            self.stderr.push_back(line.clone());
        }
        Some(entry)
    }

    /// Ends the input after the frames already sent. The server may still answer them.
    pub fn close_input(&mut self) {
        self.frames = None;
    }

    /// A failure with the end of the server's stderr under it, masked and escaped.
    pub fn explain(&self, failure: &str) -> String {
        let mut text = loggable(failure);
        if !self.stderr.is_empty() {
            text += "\nthe end of its stderr:";
            text.extend(self.stderr.iter().map(|line| format!("\n  {}", loggable(line))));
        }
        text
    }

    /// Closes the input, and has a server that outstays it terminated and then killed.
    pub fn hang_up(&mut self) {
        self.close_input();
        self.ending.cancel();
    }

    /// Hangs up, and waits until the server is gone.
    pub async fn end(&mut self) {
        self.hang_up();
        while self.recv().await.is_some() {}
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.hang_up();
    }
}

impl EntrySink {
    async fn news(&self, entry: Entry) {
        self.saw(entry, Seen::News).await;
    }

    async fn aside(&self, entry: Entry) {
        self.saw(entry, Seen::Aside).await;
    }

    async fn saw(&self, mut entry: Entry, kind: fn(Entry) -> Seen) {
        let room = self.entries.reserve().await;
        entry.time = Some(Timestamp::now());
        if let Some(recording) = &self.recording {
            recording.record(entry.clone());
        }
        if let Ok(room) = room {
            room.send(kind(entry));
        }
        if let Some(recording) = &self.recording {
            recording.recorder().keep_up().await;
        }
    }

    /// The last entry. `by` is the side that ended the conversation.
    async fn closed(&self, by: Side, reason: String) {
        self.news(Entry::new(by, Event::Closed(reason))).await;
    }
}
