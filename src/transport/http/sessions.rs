//! The one table of sessions, for both HTTP transports and for a proxy.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use foldhash::HashMap;
use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio::time::{Instant, interval};
use tokio_stream::wrappers::IntervalStream;

use super::{
    Exchange, HttpOptions, Refusal,
    account::Account,
    exchange::{STOPPED, SharedRecording},
};
use crate::{protocol::Side, text::setting, traffic::Recording};

/// The open sessions by id. `T` is what the service keeps for each.
pub struct Sessions<T> {
    open: Mutex<HashMap<String, Arc<Session<T>>>>,
    limit: usize,
    idle: Duration,
}

/// A session belongs to the caller that opened it, and is in use while anything but the table holds it.
pub struct Session<T> {
    pub state: T,
    pub recording: Arc<SharedRecording>,
    owner: Arc<Account>,
    last_used: Mutex<Instant>,
}

impl<T> Session<T> {
    pub fn new(exchange: &Exchange, recording: Recording, state: T) -> Arc<Self> {
        let recording = SharedRecording::new(recording, exchange.connection.service.faults.clone());
        let (owner, last_used) = (exchange.account.clone(), Mutex::new(Instant::now()));
        Arc::new(Self { state, recording, owner, last_used })
    }
}

impl<T> Sessions<T> {
    pub fn new(options: &HttpOptions) -> Self {
        Self { open: Mutex::default(), limit: options.max_sessions, idle: options.session_idle }
    }

    /// Many clients never end their sessions, so at the limit an unused one makes room: the longest
    /// unused of the caller that has most, so that one caller cannot push out another's.
    pub fn insert(&self, id: &str, session: &Arc<Session<T>>) -> Result<(), Refusal> {
        let mut open = self.open.lock();
        if open.len() >= self.limit && !open.contains_key(id) {
            let mut held = HashMap::<_, usize>::default();
            open.values().for_each(|it| *held.entry(Arc::as_ptr(&it.owner)).or_default() += 1);
            let rank =
                |it: &Session<T>| (Reverse(held[&Arc::as_ptr(&it.owner)]), *it.last_used.lock());
            let oldest = open.iter().filter(|(_, it)| is_unused(it)).min_by_key(|(_, it)| rank(it));
            let oldest = oldest.map(|(id, _)| id.clone()).and_then(|id| open.remove(&id));
            let message = format!(
                "Too many sessions are in use; end some, or raise {}",
                setting("max_sessions")
            );
            let oldest = oldest.ok_or_else(|| Refusal::busy(&message))?;
            oldest.recording.set_ending(Side::Server, "the session made room for another");
        }
        open.insert(id.into(), session.clone());
        Ok(())
    }

    /// Finds only the caller's own sessions.
    pub fn find(&self, id: &str, exchange: &Exchange) -> Option<Arc<Session<T>>> {
        let session = self.open.lock().get(id).cloned();
        let own = session.filter(|session| Arc::ptr_eq(&session.owner, &exchange.account));
        own.inspect(|session| *session.last_used.lock() = Instant::now())
    }

    pub fn remove(&self, id: &str, from: Side, reason: &'static str) {
        let removed = self.open.lock().remove(id);
        removed.inspect(|session| session.recording.set_ending(from, reason));
    }

    /// Empties the table, as the server stops.
    pub fn remove_all(&self) -> Vec<Arc<Session<T>>> {
        let all = Vec::from_iter(self.open.lock().drain().map(|(_, session)| session));
        all.iter().for_each(|it| it.recording.set_ending(Side::Server, STOPPED));
        all
    }

    /// Removes sessions as they expire, until `stop`.
    pub async fn expire_until(&self, stop: impl Future<Output = ()>) {
        let period = (self.idle / 4).clamp(Duration::from_millis(100), Duration::from_secs(10));
        let mut sweeps = std::pin::pin!(IntervalStream::new(interval(period)).take_until(stop));
        while sweeps.next().await.is_some() {
            self.open.lock().retain(|_, session| self.is_live(session));
        }
    }

    fn is_live(&self, session: &Arc<Session<T>>) -> bool {
        let mut last_used = session.last_used.lock();
        if !is_unused(session) {
            *last_used = Instant::now();
        } else if last_used.elapsed() >= self.idle {
            session.recording.set_ending(Side::Server, "the session was idle");
            return false;
        }
        true
    }
}

fn is_unused<T>(session: &Arc<Session<T>>) -> bool {
    Arc::strong_count(session) == 1
}
