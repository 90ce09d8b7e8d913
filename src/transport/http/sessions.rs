//! The one table of sessions, for both HTTP transports and for a proxy.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::time::{Instant, interval};

use super::{Exchange, HttpOptions, Refusal, account::Account, exchange::SharedRecording};
use crate::{protocol::Side, traffic::Recording};

/// The open sessions by id. `T` is what the service keeps for each.
pub struct Sessions<T> {
    open: Mutex<HashMap<String, Arc<Session<T>>>>,
    limit: usize,
    idle: Duration,
}

/// It belongs to the caller that opened it, and is in use while anything but the table holds it.
pub struct Session<T> {
    pub state: T,
    pub recording: Arc<SharedRecording>,
    owner: Arc<Account>,
    last_used: Mutex<Instant>,
}

impl<T> Session<T> {
    pub fn new(exchange: &Exchange, recording: Recording, state: T) -> Arc<Self> {
        let recording =
            SharedRecording::new(recording, exchange.connection.listener.faults.clone());
        let (owner, last_used) = (exchange.account.clone(), Mutex::new(Instant::now()));
        Arc::new(Self { state, recording, owner, last_used })
    }
}

impl<T> Sessions<T> {
    pub fn new(options: &HttpOptions) -> Self {
        Self { open: Mutex::default(), limit: options.max_sessions, idle: options.session_idle }
    }

    /// Many clients never end their sessions, so at a limit the longest unused one makes room. A
    /// caller that holds its whole share can only replace its own.
    pub fn insert(&self, id: &str, session: &Arc<Session<T>>) -> Result<(), Refusal> {
        let mut open = self.open.lock();
        if open.contains_key(id) {
            return Ok(());
        }
        let is_own = |other: &&Arc<Session<T>>| Arc::ptr_eq(&other.owner, &session.owner);
        let share = session.owner.max_sessions;
        let has_share = open.len() >= share && open.values().filter(is_own).count() >= share;
        if has_share || open.len() >= self.limit {
            let unused = open.iter().filter(|(_, it)| is_unused(it) && (!has_share || is_own(it)));
            let (oldest, other) =
                unused.min_by_key(|(_, it)| *it.last_used.lock()).ok_or_else(|| {
                    Refusal::busy("Too many sessions are in use; end some, or raise --max-sessions")
                })?;
            other.recording.set_ending(Side::Server, "the session made room for another");
            let oldest = oldest.clone();
            open.remove(&oldest);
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
        all.iter().for_each(|it| it.recording.set_ending(Side::Server, "stopped by a signal"));
        all
    }

    /// Removes sessions as they expire, until `stop`.
    pub async fn expire_until(&self, stop: impl Future<Output = ()>) {
        let period = (self.idle / 4).clamp(Duration::from_millis(100), Duration::from_secs(10));
        let (mut sweep, mut stop) = (interval(period), std::pin::pin!(stop));
        loop {
            tokio::select! {
                () = &mut stop => return,
                _ = sweep.tick() => self.open.lock().retain(|_, session| self.is_live(session)),
            }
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
