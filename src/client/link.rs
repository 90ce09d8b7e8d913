//! A connection to a server, whatever its transport: frames go in, and reports come out.

use std::{collections::VecDeque, fmt, io};

use bytes::Bytes;
use jiff::Timestamp;
use tokio::sync::mpsc;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Failure, Reply, piped, process::Launch};
use crate::{
    Server,
    protocol::{Entry, Event, Id, Message, Payload},
    traffic::{
        Recording,
        redact::{Redactor, loggable, printable},
    },
};

/// How many lines of the server's stderr are kept to explain a failure.
const STDERR_LINES: usize = 12;

/// A server to connect to.
#[derive(Clone)]
pub enum Target {
    /// A program that speaks stdio.
    Command(Launch),
    /// A server that speaks Streamable HTTP or HTTP+SSE.
    #[cfg(feature = "cli")]
    Url(Box<super::remote::Remote>),
    /// A server in this process, behind the same wire layer as on stdio.
    Server(Server),
}

/// Names the server without its arguments, path or query, which may hold a secret.
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Command(launch) => launch.program.display().fmt(f),
            #[cfg(feature = "cli")]
            Self::Url(remote) => remote.url.origin().ascii_serialization().fmt(f),
            Self::Server(_) => f.write_str("the built-in server"),
        }
    }
}

/// One conversation with a [`Target`]. Dropping it hangs up without waiting for the server.
pub struct Link {
    frames: Option<mpsc::UnboundedSender<Bytes>>,
    reports: mpsc::Receiver<Report>,
    hang_up: Option<DropGuard>,
    stderr: VecDeque<String>,
    /// Sees every entry, as stderr may repeat a secret of any of them.
    redactor: Redactor,
}

/// How a link behaves over HTTP.
#[derive(Clone, Copy, Default)]
pub struct HttpPolicy {
    /// Each request gets a moment to reach the server before the next is sent.
    pub keeps_order: bool,
    /// When the server has lost the session, the handshake is repeated without a word to the owner.
    pub renews_session: bool,
}

/// The other end of a [`Link`], held by the task that does its I/O.
pub struct LinkIo {
    pub frames: mpsc::UnboundedReceiver<Bytes>,
    pub sink: EntrySink,
    pub hang_up: CancellationToken,
}

/// What a link tells its owner.
pub enum Report {
    /// Anything that passed, either way, as a recording has it. The last is [`Event::Closed`].
    Entry(Entry),
    /// A whole frame from the server, after its entry.
    Frame(Bytes),
    Refused(Box<Refusal>),
}

/// An HTTP exchange that failed, or ended without the replies that were due.
pub struct Refusal {
    /// The requests that still wait for a reply.
    pub requests: Vec<Id>,
    /// Whether the exchange held any request, even a cancelled one.
    pub had_request: bool,
    pub failure: Failure,
    /// A plain response, whose body may still be a JSON-RPC error.
    pub response: Option<Entry>,
}

impl Refusal {
    /// The JSON-RPC error in the body, and its id.
    pub fn reply(&self) -> Option<(Option<Id>, Reply)> {
        let payload = Payload::parse(self.response.as_ref()?.frame()?).ok()?;
        match payload.envelopes().next()?.message() {
            Ok(Message::Response { id, outcome: Err(error) }) => {
                Some((id.cloned(), Err(error.raw()).into()))
            }
            _ => None,
        }
    }
}

/// Passes a link's entries to its recording and to its owner, in the same order.
#[derive(Clone)]
pub struct EntrySink {
    pub reports: mpsc::Sender<Report>,
    pub recording: Option<Recording>,
}

impl Link {
    /// Starts the conversation. With a recording, both directions go into it.
    pub fn open(target: &Target, recording: Option<Recording>) -> io::Result<Self> {
        Self::open_with(target, recording, HttpPolicy::default())
    }

    #[cfg_attr(not(feature = "cli"), allow(unused_variables))]
    pub fn open_with(
        target: &Target,
        recording: Option<Recording>,
        policy: HttpPolicy,
    ) -> io::Result<Self> {
        let (sender, frames) = mpsc::unbounded_channel();
        let (reports, receiver) = mpsc::channel(64);
        let hang_up = CancellationToken::new();
        let io =
            LinkIo { frames, sink: EntrySink { reports, recording }, hang_up: hang_up.clone() };
        match target {
            Target::Command(command) => piped::to_command(command, io)?,
            #[cfg(feature = "cli")]
            Target::Url(remote) => super::remote::connect(remote, policy, io)?,
            Target::Server(server) => piped::to_server(server.clone(), io)?,
        }
        let hang_up = Some(hang_up.drop_guard());
        let (stderr, redactor) = Default::default();
        Ok(Self { frames: Some(sender), reports: receiver, hang_up, stderr, redactor })
    }

    /// Queues exactly these bytes as one frame. If the server is gone, [`Link::recv`] says so.
    pub fn send(&self, frame: Bytes) {
        if let Some(frames) = &self.frames {
            let _ = frames.send(frame);
        }
    }

    /// What happened next. Cancel safe.
    pub async fn recv(&mut self) -> Option<Report> {
        let report = self.reports.recv().await?;
        if let Report::Entry(entry) = &report
            && let Event::Stderr(line) = &self.redactor.mask(entry).as_ref().unwrap_or(entry).event
        {
            self.stderr.drain(..self.stderr.len().saturating_sub(STDERR_LINES - 1));
            self.stderr.push_back(line.clone());
        }
        Some(report)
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
            text.extend(self.stderr.iter().map(|line| format!("\n  {}", printable(line))));
        }
        text
    }

    /// Leaves what the server has written to stderr so far out of later explanations.
    pub fn forget_stderr(&mut self) {
        self.stderr.clear();
    }

    /// Closes the input. A server that does not exit then is terminated, and at last killed.
    pub fn hang_up(&mut self) {
        (self.frames, self.hang_up) = (None, None);
    }

    /// Hangs up, and waits until the server is gone.
    pub async fn end(&mut self) {
        self.hang_up();
        while self.recv().await.is_some() {}
    }
}

impl EntrySink {
    /// Records an entry, and passes on its frame, if it has a whole one.
    pub async fn deliver(&self, entry: Entry) {
        let frame = entry.frame().filter(|_| entry.cut.is_none()).cloned();
        self.record(entry).await;
        if let Some(frame) = frame {
            let _ = self.reports.send(Report::Frame(frame)).await;
        }
    }

    /// Records what the client sent, or what the link handles by itself, such as a redirect.
    pub async fn record(&self, mut entry: Entry) {
        let permit = self.reports.reserve().await;
        entry.time = Some(Timestamp::now());
        if let Some(recording) = &self.recording {
            recording.record(entry.clone());
        }
        if let Ok(permit) = permit {
            permit.send(Report::Entry(entry));
        }
        if let Some(recording) = &self.recording {
            recording.recorder().keep_up().await;
        }
    }
}
