//! The client's end of a connection to any server: a command, a URL, or a server in this process.

mod piped;
pub mod process;
#[cfg(feature = "http")]
pub mod remote;

use std::{collections::VecDeque, ffi::OsString, io};

use bytes::Bytes;
use jiff::Timestamp;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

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

/// One conversation with a [`Target`]. Finish it with [`Link::end`]; dropping it is less polite.
pub struct Link {
    frames: Option<mpsc::UnboundedSender<Bytes>>,
    entries: mpsc::Receiver<Entry>,
    ending: CancellationToken,
    stderr: VecDeque<String>,
}

/// The other end of a [`Link`], for the task that does its I/O.
struct Ends {
    frames: mpsc::UnboundedReceiver<Bytes>,
    witness: Witness,
    /// Fires when the server is no longer wanted.
    ending: CancellationToken,
}

/// Passes what happens on a link to its recording and its owner, in one order.
#[derive(Clone)]
struct Witness {
    entries: mpsc::Sender<Entry>,
    recording: Option<Recording>,
}

impl Link {
    /// Starts the conversation. With a recording, both directions go into it.
    pub fn open(target: &Target, recording: Option<Recording>) -> io::Result<Self> {
        let (sender, frames) = mpsc::unbounded_channel();
        let (entries, receiver) = mpsc::channel(64);
        let ending = CancellationToken::new();
        let ends = Ends { frames, witness: Witness { entries, recording }, ending: ending.clone() };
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
        loop {
            let entry = self.recv_either().await?;
            if entry.from == Side::Server || matches!(entry.event, Event::Closed(_)) {
                return Some(entry);
            }
        }
    }

    /// Like [`Link::recv`], but with the client's entries too, as they went out.
    pub async fn recv_either(&mut self) -> Option<Entry> {
        let entry = self.entries.recv().await?;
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

impl Witness {
    async fn saw(&self, mut entry: Entry) {
        let room = self.entries.reserve().await;
        entry.time = Some(Timestamp::now());
        if let Some(recording) = &self.recording {
            recording.record(entry.clone());
        }
        if let Ok(room) = room {
            room.send(entry);
        }
        if let Some(recording) = &self.recording {
            recording.recorder().keep_up().await;
        }
    }

    /// The last entry. `by` is the side that ended the conversation.
    async fn closed(&self, by: Side, reason: String) {
        self.saw(Entry::new(by, Event::Closed(reason))).await;
    }
}
