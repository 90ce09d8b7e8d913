//! A session's streams, which outlive their connections and resume from `Last-Event-ID`.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    future::poll_fn,
    sync::{Arc, Weak},
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use futures_util::{StreamExt, stream::BoxStream};
use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};
use uuid::Uuid;

use super::reply::event;
use crate::{
    fault::Chunk,
    server::{FrameKind, Outgoing},
};

/// The number of the stream that a plain GET opens. A POST's has the number of its exchange.
const UNPROMPTED: u64 = 0;
/// What keeping an event costs besides its frame.
const EVENT_BYTES: usize = 256;

/// The events of one stream sort together, in their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct EventKey {
    session: Uuid,
    stream: u64,
    /// Counted from 1; 0 is the start of the stream.
    place: u64,
}

/// One caller's latest events. The oldest make room for new ones.
#[derive(Default)]
pub struct Journal {
    events: BTreeMap<EventKey, KeptEvent>,
    order: VecDeque<EventKey>,
    bytes: usize,
    capacity: usize,
}

struct KeptEvent {
    frame: Bytes,
    sent: bool,
}

impl Journal {
    pub fn shared(capacity: usize) -> Arc<Mutex<Self>> {
        Arc::new(Mutex::new(Self { capacity, ..Self::default() }))
    }

    fn keep(&mut self, key: EventKey, frame: Bytes) {
        self.bytes += frame.len() + EVENT_BYTES;
        while self.bytes > self.capacity
            && let Some(oldest) = self.order.pop_front().and_then(|key| self.events.remove(&key))
        {
            self.bytes -= oldest.frame.len() + EVENT_BYTES;
        }
        self.order.push_back(key);
        self.events.insert(key, KeptEvent { frame, sent: false });
    }

    /// The events of a stream that follow this one, with their places.
    fn after(&mut self, key: EventKey) -> impl DoubleEndedIterator<Item = (u64, &mut KeptEvent)> {
        let range = EventKey { place: key.place.saturating_add(1), ..key }..=EventKey {
            place: u64::MAX,
            ..key
        };
        self.events.range_mut(range).map(|(key, kept)| (key.place, kept))
    }
}

/// The streams of one session. Dropping this ends them.
pub struct Streams {
    session: Uuid,
    journal: Arc<Mutex<Journal>>,
    /// The streams on which more may come. Their readers keep them alive.
    live: Mutex<HashMap<u64, Weak<Mutex<Source>>>>,
    ended: DropGuard,
}

/// What a call has still to send. Dropping it cancels the call.
pub type Frames = BoxStream<'static, Outgoing>;

/// Where a stream's new events come from.
struct Source {
    frames: Option<Frames>,
    /// The place of the latest event.
    last: u64,
    /// Stops the one reader that the stream has.
    reader: CancellationToken,
}

impl Streams {
    pub fn new(journal: Arc<Mutex<Journal>>, unprompted: Frames) -> Self {
        let (session, ended) = (Uuid::new_v4(), CancellationToken::new().drop_guard());
        let streams = Self { session, journal, live: Mutex::default(), ended };
        // Until a GET comes it has no reader, so its events go to the journal.
        streams.open(UNPROMPTED, unprompted);
        streams
    }

    /// Makes a stream of what a call sends.
    pub fn open(&self, number: u64, frames: Frames) -> Reader {
        let source = Source { frames: Some(frames), last: 0, reader: CancellationToken::new() };
        let source = Arc::new(Mutex::new(source));
        let mut live = self.live.lock();
        live.retain(|_, source| source.strong_count() > 0);
        live.insert(number, Arc::downgrade(&source));
        self.read(number, 0, Some(source))
    }

    /// Reads what is sent outside any call, from the first event that no connection has had.
    pub fn listen(&self) -> Option<Reader> {
        let start = self.key(UNPROMPTED, 0);
        let last_sent =
            self.journal.lock().after(start).rfind(|(_, kept)| kept.sent).map(|(place, _)| place);
        self.reopen(UNPROMPTED, last_sent.unwrap_or(0))
    }

    /// `None` if nothing follows the event, or ever will.
    pub fn resume(&self, last_event_id: &str) -> Option<Reader> {
        let (number, place) = last_event_id.split_once('-')?;
        self.reopen(number.parse().ok()?, place.parse().ok()?)
    }

    /// Stops every stream, which cancels the calls that feed them.
    pub fn end(&self) {
        self.ended.token().cancel();
    }

    fn reopen(&self, number: u64, place: u64) -> Option<Reader> {
        let source = self.live.lock().get(&number).and_then(Weak::upgrade);
        let has_more = match &source {
            Some(source) => place <= source.lock().last,
            None => self.journal.lock().after(self.key(number, place)).next().is_some(),
        };
        has_more.then(|| self.read(number, place, source))
    }

    /// Takes the stream over from its reader, whose connection may be dead without anyone knowing.
    fn read(&self, number: u64, place: u64, source: Option<Arc<Mutex<Source>>>) -> Reader {
        let stop = self.ended.token().child_token();
        if let Some(source) = &source {
            std::mem::replace(&mut source.lock().reader, stop.clone()).cancel();
        }
        let at = self.key(number, place);
        Reader { at, source, journal: self.journal.clone(), stop }
    }

    fn key(&self, stream: u64, place: u64) -> EventKey {
        EventKey { session: self.session, stream, place }
    }
}

/// Reads a stream for one connection. Once it is dropped, new events go to the journal alone.
pub struct Reader {
    at: EventKey,
    source: Option<Arc<Mutex<Source>>>,
    journal: Arc<Mutex<Journal>>,
    stop: CancellationToken,
}

impl Reader {
    /// An event with no data, only the id from which to resume.
    pub fn primer(&self) -> Chunk {
        Chunk::new(format!("id: {}\nretry: 500\ndata: \n\n", self.event_id()), None)
    }

    /// The next event. For a client that `polls`, the stream ends where the call asks for a pause.
    pub async fn next(&mut self, polls: bool) -> Option<Chunk> {
        if self.stop.is_cancelled() {
            return None;
        }
        let kept = self.journal.lock().after(self.at).next().map(|(at, it)| (at, it.frame.clone()));
        let (place, frame) = match kept {
            Some(kept) => kept,
            None => take(self.source.as_ref()?, self.at, &self.journal, &self.stop, polls).await?,
        };
        let missed = place.saturating_sub(self.at.place + 1);
        if missed > 0 && self.at.stream != UNPROMPTED {
            tracing::warn!("a stream resumed too late for {missed} events");
        }
        self.at.place = place;
        let mark_sent = |kept: &mut KeptEvent| std::mem::replace(&mut kept.sent, true);
        let is_repeat = self.journal.lock().events.get_mut(&self.at).is_some_and(mark_sent);
        Some(Chunk { is_repeat, ..event(frame, Some(self.event_id())) })
    }

    fn event_id(&self) -> String {
        format!("{}-{}", self.at.stream, self.at.place)
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if let Some(source) = self.source.take().filter(|source| source.lock().frames.is_some())
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let (at, journal, stop) = (self.at, self.journal.clone(), self.stop.clone());
            runtime.spawn(async move {
                while take(&source, at, &journal, &stop, false).await.is_some() {}
            });
        }
    }
}

/// Moves a source's next event into the journal, and gives it with its place, so that a reader that
/// keeps up needs no room there. `None` at the end, at `stop`, and at a pause if the client `polls`.
async fn take(
    source: &Mutex<Source>,
    at: EventKey,
    journal: &Mutex<Journal>,
    stop: &CancellationToken,
    polls: bool,
) -> Option<(u64, Bytes)> {
    let poll = |context: &mut Context<'_>| {
        let Source { frames, last, .. } = &mut *source.lock();
        // `stop` is checked under the lock, so that a reader that was replaced takes nothing more.
        while let Some(pending) = frames.as_mut().filter(|_| !stop.is_cancelled()) {
            match ready!(pending.poll_next_unpin(context)) {
                Some(Outgoing { kind: FrameKind::Pause, .. }) if polls => break,
                Some(Outgoing { kind: FrameKind::Pause, .. }) => {}
                Some(Outgoing { frame, .. }) => {
                    *last += 1;
                    journal.lock().keep(EventKey { place: *last, ..at }, frame.clone());
                    return Poll::Ready(Some((*last, frame)));
                }
                None => *frames = None,
            }
        }
        Poll::Ready(None)
    };
    stop.run_until_cancelled(poll_fn(poll)).await.flatten()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        Server,
        protocol::Payload,
        server::{FrameSender, Peer, Route, Runtime},
    };

    #[tokio::test]
    async fn a_connected_client_loses_nothing_to_a_full_journal() {
        let runtime = Runtime::start(Server::builder("test", "1").build().unwrap());
        let streams = Streams::new(Journal::shared(0), FrameSender::new().1.boxed());
        let (connection, mut readers) = (runtime.connect(Peer::default()), Vec::new());
        for number in [1, 2] {
            let (sender, frames) = FrameSender::new();
            let route = Route::direct(runtime.server(), sender);
            connection.receive(&"{".into(), &Payload::parse(b"{"), &route).await;
            readers.push(streams.open(number, frames.boxed()));
        }
        for mut reader in readers {
            let event = reader.next(true).await.unwrap();
            assert!(String::from_utf8_lossy(&event.bytes).contains("-32700"));
        }
    }

    #[test]
    fn the_journal_keeps_the_newest_events_that_fit_and_keeps_streams_apart() {
        let (session, frame) = (Uuid::new_v4(), Bytes::from(vec![b'x'; 1000 - EVENT_BYTES]));
        let mut journal = Journal { capacity: 4000, ..Journal::default() };
        for place in 1..=50 {
            journal.keep(EventKey { session, stream: 1, place }, frame.clone());
            journal.keep(EventKey { session, stream: 2, place }, frame.clone());
            assert!(journal.bytes <= 4000);
        }
        let mut places = |session, stream, place| {
            Vec::from_iter(
                journal.after(EventKey { session, stream, place }).map(|(place, _)| place),
            )
        };
        assert_eq!(places(session, 1, 0), [49, 50]);
        assert_eq!(places(session, 2, 49), [50]);
        assert!(places(session, 2, u64::MAX).is_empty());
        assert!(places(Uuid::new_v4(), 1, 0).is_empty());
    }
}
