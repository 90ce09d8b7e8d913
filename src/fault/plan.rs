//! What is really sent in place of one frame, when and how.

use std::{io, time::Duration};

use bytes::Bytes;
use futures_util::{FutureExt, Stream, StreamExt, stream};
use http::StatusCode;
use tokio::time::{Instant, sleep, sleep_until};

use super::{Action, Chunk, Injector, Rule, edit};
use crate::protocol::{Entry, Event, Http, Id, Side};

pub const GARBAGE: &str = "This line is not JSON. It was injected by --fault.";
/// A split frame goes byte by byte, or in this many writes if it is longer.
const MAX_PIECES: usize = 500;
/// Long enough for one write to be read before the next.
const PAUSE: Duration = Duration::from_millis(1);

/// The error with which a plan ends a connection.
#[derive(Debug, thiserror::Error)]
#[error("disconnected by a fault")]
pub struct Disconnected;

impl Disconnected {
    pub fn caused(error: &io::Error) -> bool {
        error.get_ref().is_some_and(|cause| cause.is::<Self>())
    }
}

/// If it is dropped before it is carried out, the capture says that the frame was not sent.
pub struct Plan {
    injector: Injector,
    /// The text of the rules that act.
    pub rules: String,
    /// The server's frame, until some form of it is sent.
    pub(super) unsent: Option<String>,
    event_id: Option<String>,
    pub due: Instant,
    pub status: Option<StatusCode>,
    pub frames: Vec<Bytes>,
    /// No form of the server's frame is among the frames.
    pub drops: bool,
    pub splits: bool,
    pub disconnects: bool,
}

impl Plan {
    pub(super) fn new(
        injector: &Injector,
        original: Option<&str>,
        edited: String,
        event_id: Option<String>,
        rules: &[Rule],
    ) -> Self {
        let count = |action| rules.iter().filter(|rule| rule.action == action).count();
        let (mut frame, mut due, mut status) = (Bytes::from(edited), Instant::now(), None);
        for rule in rules {
            match rule.action {
                Action::Delay(delay) => due += delay,
                Action::Status(given) => status = Some(given),
                _ => {}
            }
        }
        let [truncates, splits, disconnects] =
            [Action::Truncate, Action::Split, Action::Disconnect].map(|action| count(action) > 0);
        if truncates {
            frame.truncate(frame.len() / 2);
        }
        let drops = count(Action::Drop) > 0 || (disconnects && !truncates);
        let mut frames = vec![GARBAGE.into(); count(Action::Garbage)];
        if !drops && !frame.is_empty() {
            frames.extend(vec![frame; 1 + count(Action::Duplicate)]);
        }
        injector.withheld.lock().extend(event_id.clone());
        let rules = Vec::from_iter(rules.iter().map(|rule| rule.text.as_str())).join("; ");
        let (injector, unsent) = (injector.clone(), original.map(String::from));
        Self { injector, rules, unsent, event_id, due, status, frames, drops, splits, disconnects }
    }

    /// A response with another status. It has no body, unless a rule makes an error for it.
    pub(super) fn of_status(injector: &Injector, id: Option<&Id>, rules: &[Rule]) -> Self {
        let has_error = rules.iter().any(|rule| matches!(rule.action, Action::Error(_)));
        let id = id.filter(|_| has_error);
        let body = id.map(|id| edit::apply(&edit::error(id.as_json(), 0), &mut rules.to_vec()));
        Self::new(injector, None, body.unwrap_or_default(), None, rules)
    }

    /// Notes that the frames are being sent.
    pub fn mark_sent(&mut self) {
        self.unsent.take_if(|_| !self.drops);
        if let Some(id) = self.event_id.as_ref().filter(|_| !self.drops && !self.disconnects) {
            self.injector.withheld.lock().remove(id);
        }
    }

    /// Carries the plan out once it is due. `encode` wraps a frame as the transport does.
    pub fn into_stream(self, encode: fn(Entry) -> Chunk) -> impl Stream<Item = io::Result<Chunk>> {
        let pauses = self.splits || self.disconnects;
        let chunks = sleep_until(self.due).map(move |()| stream::iter(self.into_chunks(encode)));
        chunks.flatten_stream().then(move |chunk| async move {
            if pauses {
                sleep(PAUSE).await;
            }
            chunk
        })
    }

    fn into_chunks(mut self, encode: fn(Entry) -> Chunk) -> Vec<io::Result<Chunk>> {
        self.mark_sent();
        let mut chunks = Vec::new();
        for (index, frame) in self.frames.iter().enumerate() {
            let http = |id| Box::new(Http { event_id: Some(id), ..Http::default() });
            let http = self.event_id.clone().map(http);
            let mut whole = encode(Entry { http, ..self.entry(Event::Frame(frame.clone())) });
            let mut text = [&whole.bytes[..], whole.suffix].concat();
            // A frame that the disconnect cuts short never gets its line end.
            let is_cut = self.disconnects && !self.drops && index + 1 == self.frames.len();
            while text.pop_if(|byte| is_cut && *byte == b'\n').is_some() {}
            let size = text.len().div_ceil(if self.splits { MAX_PIECES } else { 1 }).max(1);
            for piece in text.chunks(size).map(Bytes::copy_from_slice) {
                chunks.push(Ok(Chunk::new(piece, whole.entry.take())));
            }
        }
        chunks.extend(self.take_unsent().map(|entry| Ok(Chunk::new(Bytes::new(), Some(entry)))));
        chunks.extend(self.disconnects.then(|| Err(io::Error::other(Disconnected))));
        chunks
    }

    fn entry(&self, event: Event) -> Entry {
        Entry { injected: Some(self.rules.clone()), ..Entry::new(Side::Server, event) }
    }

    fn take_unsent(&mut self) -> Option<Entry> {
        self.unsent.take().map(|frame| self.entry(Event::Dropped(frame)))
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        if let Some(entry) = self.take_unsent() {
            self.injector.recording.record(entry);
        }
    }
}
