//! The open sessions. Each belongs to the caller that opened it.

use std::{collections::HashMap, sync::Arc, time::Duration};

use http::StatusCode;
use parking_lot::Mutex;
use tokio::time::{Instant, interval};
use uuid::Uuid;

use super::{
    Conversation, Exchange, HttpOptions, Refusal,
    old_sse::Feed,
    pool::{Lease, Pool},
    resume::{Journal, Streams},
};
use crate::{
    protocol::Side,
    server::{Connection, FrameReceiver, FrameSender, Peer, Runtime},
    traffic::Recorder,
};

/// How many bytes of events are kept for resumption. Callers have equal shares.
const JOURNAL_BYTES: usize = 32 << 20;

pub struct Sessions {
    runtime: Runtime,
    recorder: Recorder,
    open: Mutex<HashMap<Uuid, Arc<Session>>>,
    places: Pool,
    /// By account.
    journals: Vec<Arc<Mutex<Journal>>>,
    idle: Duration,
}

/// It is in use while anything but the table of sessions holds it.
pub struct Session {
    pub id: Uuid,
    pub connection: Connection,
    pub conversation: Arc<Conversation>,
    pub delivery: Delivery,
    account: usize,
    used: Mutex<Instant>,
    _place: Lease,
}

/// How a session's frames reach its client.
pub enum Delivery {
    Streamable(Streams),
    /// On the one stream of the HTTP+SSE transport, with which the session ends.
    OldSse(Feed),
}

impl Sessions {
    pub fn new(
        runtime: Runtime,
        recorder: Recorder,
        options: &HttpOptions,
        callers: usize,
    ) -> Self {
        let journal = |_| Arc::new(Mutex::new(Journal::new(JOURNAL_BYTES / callers)));
        Self {
            runtime,
            recorder,
            open: Mutex::default(),
            places: Pool::new(options.max_sessions, callers),
            journals: (0..callers).map(journal).collect(),
            idle: options.session_idle,
        }
    }

    pub fn open_streamable(&self, exchange: &Exchange) -> Result<Arc<Session>, Refusal> {
        let journal = self.journals[exchange.account].clone();
        self.open(exchange, |id, outbox| Delivery::Streamable(Streams::new(id, journal, outbox)))
    }

    /// `delivery` is given the session's id and what will be sent outside any call.
    pub fn open(
        &self,
        exchange: &Exchange,
        delivery: impl FnOnce(Uuid, FrameReceiver) -> Delivery,
    ) -> Result<Arc<Session>, Refusal> {
        let account = exchange.account;
        let _place = self.place(account)?;
        let (id, recording) = (Uuid::new_v4(), self.recorder.conversation());
        let (outlet, unprompted) = FrameSender::new();
        let session = Arc::new(Session {
            id,
            connection: self.runtime.connect(Peer {
                caller: exchange.caller(),
                unprompted: Some(outlet),
                recording: Some(recording.clone()),
            }),
            conversation: Conversation::new(recording),
            delivery: delivery(id, unprompted),
            account,
            used: Mutex::new(Instant::now()),
            _place,
        });
        self.open.lock().insert(id, session.clone());
        Ok(session)
    }

    /// Many clients never end their sessions, so the caller's own stalest one makes room.
    fn place(&self, account: usize) -> Result<Lease, Refusal> {
        let make_room = || {
            let stalest = self.stalest_unused(account)?;
            self.end(stalest, Side::Server, "the session made room for another");
            self.places.take(account, 1)
        };
        self.places.take(account, 1).or_else(make_room).ok_or_else(|| {
            Refusal::busy("Too many sessions are in use; end some, or raise --max-sessions")
        })
    }

    fn stalest_unused(&self, account: usize) -> Option<Uuid> {
        let open = self.open.lock();
        let own = open.values().filter(|session| session.account == account && is_unused(session));
        own.min_by_key(|session| *session.used.lock()).map(|session| session.id)
    }

    /// Another caller's session is no more to be found than one that never was.
    pub fn find(&self, id: &[u8], exchange: &Exchange) -> Result<Arc<Session>, Refusal> {
        let found =
            Uuid::try_parse_ascii(id).ok().and_then(|id| self.open.lock().get(&id).cloned());
        let session =
            found.filter(|found| found.account == exchange.account).ok_or_else(not_found)?;
        *session.used.lock() = Instant::now();
        Ok(session)
    }

    pub fn end(&self, id: Uuid, from: Side, reason: &'static str) {
        let Some(session) = self.open.lock().remove(&id) else { return };
        session.close(from, reason);
        if let Delivery::Streamable(streams) = &session.delivery {
            streams.end();
        }
    }

    /// Ends every session, but lets their calls finish.
    pub fn close_all(&self) {
        let open = std::mem::take(&mut *self.open.lock());
        open.values().for_each(|session| session.close(Side::Server, "stopped by a signal"));
    }

    /// Ends sessions as they expire, for ever.
    pub async fn expire(&self) {
        let period = (self.idle / 4).clamp(Duration::from_millis(100), Duration::from_secs(10));
        let mut sweep = interval(period);
        loop {
            sweep.tick().await;
            let mut expired = Vec::new();
            for session in self.open.lock().values() {
                let mut used = session.used.lock();
                if !is_unused(session) {
                    *used = Instant::now();
                } else if used.elapsed() >= self.idle {
                    expired.push(session.id);
                }
            }
            expired.into_iter().for_each(|id| self.end(id, Side::Server, "the session was idle"));
        }
    }
}

impl Session {
    pub fn streams(&self) -> Result<&Streams, Refusal> {
        match &self.delivery {
            Delivery::Streamable(streams) => Ok(streams),
            Delivery::OldSse(_) => Err(not_found()),
        }
    }

    fn close(&self, from: Side, reason: &'static str) {
        self.conversation.end(from, reason);
        self.connection.close();
    }
}

fn is_unused(session: &Arc<Session>) -> bool {
    Arc::strong_count(session) == 1 && matches!(session.delivery, Delivery::Streamable(_))
}

pub fn not_found() -> Refusal {
    let message = "The session has ended or is unknown here; start a new one with initialize";
    Refusal::new(StatusCode::NOT_FOUND, message)
}
