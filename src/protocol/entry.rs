//! One thing that was seen on a connection: the unit of captures, fixtures and linting.

use std::{fmt, sync::Arc};

use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// One end of a conversation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    #[default]
    Client,
    Server,
}

impl Side {
    pub fn other(self) -> Self {
        match self {
            Self::Client => Self::Server,
            Self::Server => Self::Client,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Client => "client",
            Self::Server => "server",
        }
    }
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// What one side did, and the circumstances.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub from: Side,
    pub event: Event,
    /// Absent from hand-written entries, like the fields below.
    pub time: Option<Timestamp>,
    /// Names the conversation: a stdio connection, an HTTP session or, for stateless HTTP, a TCP
    /// connection. Request ids mean something only within one.
    pub conn: Option<Arc<str>>,
    pub http: Option<Box<Http>>,
    /// The frame's full size in bytes, where it was too large and only its start was kept.
    pub cut: Option<u64>,
    /// The fault rule that made or changed this frame.
    pub injected: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// A line of stdio without its line feed, an HTTP body, or the data of one SSE event.
    Frame(Bytes),
    /// An HTTP request or response without a body, or the start of a stream.
    Head,
    /// The client starts a stdio server.
    Started(Box<Start>),
    /// A line that the server wrote to stderr.
    Stderr(String),
    /// The text of a frame that a fault kept from the client.
    Dropped(String),
    /// The conversation is over, for this reason.
    Closed(String),
    /// Entries of any conversation are missing before this one, for this reason.
    Gap(String),
}

/// How a stdio server was started.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Start {
    /// The program and its arguments.
    pub command: Vec<String>,
    pub folder: String,
    /// The value of `PATH`.
    pub path: String,
    /// The names of the environment's variables. Their values are never kept.
    pub variables: Vec<String>,
}

/// The words in the reason of an [`Event::Closed`] that tell of a stdio server's process.
pub mod ending {
    pub const NOT_STARTED: &str = "cannot start ";
    /// The status follows.
    pub const EXITED: &str = "the server exited with status ";
    /// The signal follows, as in `signal: 9 (SIGKILL)`.
    pub const SIGNALLED: &str = "the server was ended by ";
    /// Follows the process of which it is said.
    pub const OUTLIVED_INPUT: &str = " was still running 2 s after its input had ended";
}

impl Event {
    /// Why a stateless conversation over HTTP ends in the ordinary way.
    pub const CONNECTION_CLOSED: &str = "the connection closed";
}

/// The HTTP side of an entry. A request has a method and a path, and a response has a status. An
/// event in a stream has neither: the stream's [`Event::Head`] came before it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Http {
    /// Shared by a request, its response and the events of that response.
    pub exchange: u64,
    pub method: Option<Method>,
    /// With its query.
    pub path: Option<String>,
    pub status: Option<StatusCode>,
    pub headers: Arc<HeaderMap>,
    /// The `id` field of an SSE event.
    pub event_id: Option<String>,
}

impl Http {
    /// Whether this is a step of signing in with OAuth. As those go to any origin, both the request
    /// and its response have a whole URL as their path.
    pub fn is_sign_in(&self) -> bool {
        self.path.as_ref().is_some_and(|path| path.starts_with("http"))
            && (self.method.is_some() || self.status.is_some())
    }
}

impl Entry {
    pub fn new(from: Side, event: Event) -> Self {
        Self { from, event, time: None, conn: None, http: None, cut: None, injected: None }
    }

    /// Whether this is a step of signing in, and so holds no message.
    pub fn is_sign_in(&self) -> bool {
        self.http.as_deref().is_some_and(Http::is_sign_in)
    }

    /// The frame's bytes, if this entry is one.
    pub fn frame(&self) -> Option<&Bytes> {
        if let Event::Frame(frame) = &self.event { Some(frame) } else { None }
    }
}
