//! A session's streams, which outlive their connections and resume from `Last-Event-ID`.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    future::poll_fn,
    sync::{Arc, Weak},
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::{SseEvent, exchange::RequestPermit};
use crate::server::{FrameKind, FrameReceiver, Outgoing};

/// The number of the stream that a plain GET opens. A POST's has the number of its exchange.
const UNPROMPTED: u64 = 0;
/// What keeping an event costs besides its frame.
const EVENT_BYTES: usize = 256;

/// Which event. Those of one stream sort together, in their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    session: Uuid,
    stream: u64,
    /// Counted from 1; 0 is the start of the stream.
    place: u64,
}

/// One caller's latest events. The oldest make room for new ones.
pub struct Journal {
    events: BTreeMap<Key, Kept>,
    order: VecDeque<Key>,
    bytes: usize,
    capacity: usize,
}

struct Kept {
    frame: Bytes,
    sent: bool,
}

impl Journal {
    pub fn new(capacity: usize) -> Self {
        Self { events: BTreeMap::new(), order: VecDeque::new(), bytes: 0, capacity }
    }

    fn keep(&mut self, key: Key, frame: Bytes) {
        self.bytes += frame.len() + EVENT_BYTES;
        while self.bytes > self.capacity
            && let Some(oldest) = self.order.pop_front().and_then(|key| self.events.remove(&key))
        {
            self.bytes -= oldest.frame.len() + EVENT_BYTES;
        }
        self.order.push_back(key);
        self.events.insert(key, Kept { frame, sent: false });
    }

    /// The events of a stream that follow this one, with their places.
    fn after(&mut self, key: Key) -> impl DoubleEndedIterator<Item = (u64, &mut Kept)> {
        let range =
            Key { place: key.place.saturating_add(1), ..key }..=Key { place: u64::MAX, ..key };
        self.events.range_mut(range).map(|(key, kept)| (key.place, kept))
    }
}

/// The streams of one session.
pub struct Streams {
    session: Uuid,
    journal: Arc<Mutex<Journal>>,
    /// Those on which more may come. Their readers keep them alive.
    live: Mutex<HashMap<u64, Weak<Mutex<Source>>>>,
    ended: CancellationToken,
}

/// Where a stream's new events come from.
struct Source {
    call: Option<(FrameReceiver, Option<RequestPermit>)>,
    last: u64,
    /// Stops the one reader that the stream has.
    reader: CancellationToken,
}

impl Streams {
    pub fn new(session: Uuid, journal: Arc<Mutex<Journal>>, unprompted: FrameReceiver) -> Self {
        let streams =
            Self { session, journal, live: Mutex::default(), ended: CancellationToken::new() };
        // Until a GET comes it has no reader, so its events go to the journal.
        streams.open(UNPROMPTED, unprompted, None, None);
        streams
    }

    /// Makes a stream of what a call sends, starting with what has been taken from it already.
    pub fn open(
        &self,
        number: u64,
        outbox: FrameReceiver,
        seat: Option<RequestPermit>,
        first: Option<Bytes>,
    ) -> Reader {
        let last = u64::from(first.is_some());
        if let Some(frame) = &first {
            self.journal.lock().keep(self.key(number, last), frame.clone());
        }
        let source = Source { call: Some((outbox, seat)), last, reader: CancellationToken::new() };
        let source = Arc::new(Mutex::new(source));
        let mut live = self.live.lock();
        live.retain(|_, source| source.strong_count() > 0);
        live.insert(number, Arc::downgrade(&source));
        let mut reader = self.read(number, 0, Some(source));
        reader.first = first;
        reader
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
        self.ended.cancel();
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
        let stop = self.ended.child_token();
        if let Some(source) = &source {
            std::mem::replace(&mut source.lock().reader, stop.clone()).cancel();
        }
        let at = self.key(number, place);
        Reader { at, first: None, source, journal: self.journal.clone(), stop }
    }

    fn key(&self, stream: u64, place: u64) -> Key {
        Key { session: self.session, stream, place }
    }
}

/// Reads a stream for one connection. Once it is dropped, new events go to the journal alone.
pub struct Reader {
    at: Key,
    /// Held here too, since a reader that keeps up must not depend on the journal having room.
    first: Option<Bytes>,
    source: Option<Arc<Mutex<Source>>>,
    journal: Arc<Mutex<Journal>>,
    stop: CancellationToken,
}

/// What a source had.
enum Taken {
    Event(u64, Bytes),
    Pause,
    End,
}

impl Reader {
    /// The id of the last event read, or of the stream's start.
    pub fn event_id(&self) -> String {
        format!("{}-{}", self.at.stream, self.at.place)
    }

    /// The next event. A client that `polls` is let go where the call asks for a pause.
    pub async fn next(&mut self, polls: bool) -> Option<SseEvent> {
        while !self.stop.is_cancelled() {
            if let Some((place, frame)) = self.next_at_hand() {
                return Some(self.deliver(place, frame));
            }
            match take(self.source.as_ref()?, self.at, &self.journal, &self.stop).await {
                Taken::Event(place, frame) => return Some(self.deliver(place, frame)),
                Taken::Pause if polls => break,
                Taken::Pause => {}
                Taken::End => self.source = None,
            }
        }
        None
    }

    fn next_at_hand(&mut self) -> Option<(u64, Bytes)> {
        if let Some(first) = self.first.take() {
            return Some((1, first));
        }
        let mut journal = self.journal.lock();
        journal.after(self.at).next().map(|(place, kept)| (place, kept.frame.clone()))
    }

    fn deliver(&mut self, place: u64, frame: Bytes) -> SseEvent {
        let missed = place.saturating_sub(self.at.place + 1);
        if missed > 0 && self.at.stream != UNPROMPTED {
            tracing::warn!("a stream resumed too late for {missed} events");
        }
        self.at.place = place;
        let mut journal = self.journal.lock();
        let kept = journal.events.get_mut(&self.at);
        let repeat = kept.is_some_and(|kept| std::mem::replace(&mut kept.sent, true));
        SseEvent::Message { frame, id: Some(self.event_id()), repeat }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if let Some(source) = self.source.take().filter(|_| !self.stop.is_cancelled())
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let (at, journal, stop) = (self.at, self.journal.clone(), self.stop.clone());
            runtime.spawn(async move {
                while !matches!(take(&source, at, &journal, &stop).await, Taken::End) {}
            });
        }
    }
}

/// Moves the next event from a source into the journal, unless `stop` comes first.
async fn take(
    source: &Mutex<Source>,
    at: Key,
    journal: &Mutex<Journal>,
    stop: &CancellationToken,
) -> Taken {
    let poll = |context: &mut Context<'_>| {
        let Source { call, last, .. } = &mut *source.lock();
        // Looked at under the lock, so that a reader that was replaced takes nothing more.
        let Some((outbox, _)) = call.as_mut().filter(|_| !stop.is_cancelled()) else {
            return Poll::Ready(Taken::End);
        };
        Poll::Ready(match ready!(outbox.queue.poll_recv(context)) {
            Some(Outgoing { kind: FrameKind::Pause, .. }) => Taken::Pause,
            Some(Outgoing { frame, .. }) => {
                *last += 1;
                journal.lock().keep(Key { place: *last, ..at }, frame.clone());
                Taken::Event(*last, frame)
            }
            None => {
                *call = None;
                Taken::End
            }
        })
    };
    stop.run_until_cancelled(poll_fn(poll)).await.unwrap_or(Taken::End)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::server::FrameSender;

    #[tokio::test]
    async fn a_connected_client_loses_nothing_to_a_full_journal() {
        let journal = Arc::new(Mutex::new(Journal::new(0)));
        let streams = Streams::new(Uuid::new_v4(), journal, FrameSender::new().1);
        let open = |number| streams.open(number, FrameSender::new().1, None, Some("reply".into()));
        for mut reader in [1, 2].map(open) {
            let event = reader.next(true).await;
            assert!(matches!(event, Some(SseEvent::Message { frame, .. }) if frame == "reply"));
        }
    }

    #[test]
    fn the_journal_keeps_the_newest_events_that_fit_and_keeps_streams_apart() {
        let (session, frame) = (Uuid::new_v4(), Bytes::from(vec![b'x'; 1000 - EVENT_BYTES]));
        let mut journal = Journal::new(4000);
        for place in 1..=50 {
            journal.keep(Key { session, stream: 1, place }, frame.clone());
            journal.keep(Key { session, stream: 2, place }, frame.clone());
            assert!(journal.bytes <= 4000);
        }
        let mut places = |session, stream, place| {
            Vec::from_iter(journal.after(Key { session, stream, place }).map(|(place, _)| place))
        };
        assert_eq!(places(session, 1, 0), [49, 50]);
        assert_eq!(places(session, 2, 49), [50]);
        assert!(places(session, 2, u64::MAX).is_empty());
        assert!(places(Uuid::new_v4(), 1, 0).is_empty());
    }
}
