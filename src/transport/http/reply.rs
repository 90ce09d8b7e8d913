//! What a request can be answered with.

use std::pin::Pin;

use bytes::Bytes;
use futures_util::Stream;
use http::{
    HeaderMap, HeaderName, StatusCode,
    header::{CONTENT_TYPE, RETRY_AFTER},
};

use crate::protocol::{Entry, Id, code, frame, header::media_types};

pub const JSON: &str = "application/json";
pub const EVENT_STREAM: &str = "text/event-stream";

/// Only the first type counts, as it does when a browser decides what a page may post.
pub fn has_content_type(headers: &HeaderMap, wanted: &str) -> bool {
    media_types(headers, CONTENT_TYPE).next().is_some_and(|kind| kind.eq_ignore_ascii_case(wanted))
}

pub enum Reply {
    Empty(StatusCode),
    Json(StatusCode, Bytes),
    Stream(Pin<Box<dyn Stream<Item = SseEvent> + Send>>),
}

impl Reply {
    pub fn stream(events: impl Stream<Item = SseEvent> + Send + 'static) -> Self {
        Self::Stream(Box::pin(events))
    }
}

pub enum SseEvent {
    /// A frame. It is a `repeat` if an earlier connection was sent it too.
    Message { frame: Bytes, id: Option<String>, repeat: bool },
    /// No frame, only the id from which to resume.
    Primer(String),
    /// Where a client of the HTTP+SSE transport is to post.
    Endpoint(String),
    /// A piece of another server's stream as it came, and the event that it completes.
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    Relayed { text: Bytes, entry: Option<Box<Entry>>, repeat: bool },
    /// Another server's stream broke off, so this one must.
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    Break,
}

impl SseEvent {
    /// A frame of a stream that cannot be resumed.
    pub fn plain(frame: Bytes) -> Self {
        Self::Message { frame, id: None, repeat: false }
    }

    /// Its frame and id, if it holds a whole frame that is sent for the first time.
    pub(super) fn news(&self) -> Option<(&Bytes, &Option<String>)> {
        match self {
            Self::Message { frame, id, repeat: false } => Some((frame, id)),
            Self::Relayed { entry: Some(entry), repeat: false, .. } if entry.cut.is_none() => {
                Some((entry.frame()?, &entry.http.as_ref()?.event_id))
            }
            _ => None,
        }
    }

    /// Takes back that it is a repeat, if `is_new` holds for its id.
    pub(super) fn renew_if(&mut self, is_new: impl FnOnce(&str) -> bool) {
        let (id, repeat) = match self {
            Self::Message { id, repeat, .. } => (id.as_deref(), repeat),
            Self::Relayed { entry: Some(entry), repeat, .. } => {
                (entry.http.as_ref().and_then(|http| http.event_id.as_deref()), repeat)
            }
            _ => return,
        };
        *repeat = *repeat && !id.is_some_and(is_new);
    }

    pub fn encode(&self) -> Bytes {
        match self {
            Self::Relayed { text, .. } => text.clone(),
            Self::Break => Bytes::new(),
            Self::Primer(id) => format!("id: {id}\nretry: 500\ndata: \n\n").into(),
            Self::Endpoint(path) => format!("event: endpoint\ndata: {path}\n\n").into(),
            Self::Message { frame, id, .. } => {
                let mut text = Vec::with_capacity(frame.len() + 64);
                text.extend(b"event: message\n");
                if let Some(id) = id {
                    text.extend(format!("id: {id}\n").bytes());
                }
                for line in frame.split(|byte| matches!(byte, b'\r' | b'\n')) {
                    text.extend(b"data: ");
                    text.extend(line);
                    text.push(b'\n');
                }
                text.push(b'\n');
                text.into()
            }
        }
    }
}

/// A request that is turned away before it reaches the server.
#[derive(Debug)]
pub struct Refusal {
    pub status: StatusCode,
    pub message: String,
    code: i64,
    pub(super) header: Option<(HeaderName, &'static str)>,
}

impl Refusal {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        let code =
            if status.is_server_error() { code::INTERNAL_ERROR } else { code::INVALID_REQUEST };
        Self { status, message: message.into(), code, header: None }
    }

    /// A 400 with this JSON-RPC error code.
    pub(super) fn bad_request(code: i64, message: impl Into<String>) -> Self {
        Self { code, ..Self::new(StatusCode::BAD_REQUEST, message) }
    }

    /// A limit is reached for now.
    pub(super) fn busy(message: &str) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message).retry_soon()
    }

    pub(super) fn with(self, name: HeaderName, value: &'static str) -> Self {
        Self { header: Some((name, value)), ..self }
    }

    pub(super) fn retry_soon(self) -> Self {
        self.with(RETRY_AFTER, "1")
    }

    /// As a JSON-RPC error, which HTTP lets go without an id.
    pub(super) fn to_frame(&self, id: Option<Id>) -> Bytes {
        frame::error(id.as_ref().map(Id::as_json), self.code, &self.message)
    }
}
