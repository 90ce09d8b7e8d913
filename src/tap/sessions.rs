//! Which conversation a proxied request belongs to, and whose it is.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{protocol::Side, server::Caller, transport::http::Conversation};

/// By session id or, for HTTP+SSE, by the path to post to.
pub struct Sessions {
    open: Mutex<HashMap<String, Session>>,
    limit: usize,
    idle: Duration,
}

struct Session {
    owner: Arc<Caller>,
    conversation: Arc<Conversation>,
    used: Instant,
}

impl Sessions {
    pub fn new(limit: usize, idle: Duration) -> Self {
        Self { open: Mutex::default(), limit, idle }
    }

    pub fn find(&self, key: &str, caller: &Arc<Caller>) -> Option<Arc<Conversation>> {
        let mut open = self.open.lock();
        let session = open.get_mut(key).filter(|session| Arc::ptr_eq(&session.owner, caller))?;
        session.used = Instant::now();
        Some(session.conversation.clone())
    }

    /// Makes room by forgetting the idle sessions, and else the one that was used longest ago.
    pub fn insert(&self, key: String, owner: Arc<Caller>, conversation: Arc<Conversation>) {
        let mut open = self.open.lock();
        if open.contains_key(&key) {
            return;
        }
        let is_in_use = |session: &Session| Arc::strong_count(&session.conversation) > 1;
        open.retain(|_, session| is_in_use(session) || session.used.elapsed() < self.idle);
        if open.len() >= self.limit {
            // A caller's own go first, so that it cannot push out another's.
            let rank = |session: &Session| {
                (!Arc::ptr_eq(&session.owner, &owner), is_in_use(session), session.used)
            };
            let oldest = open.iter().min_by_key(|(_, session)| rank(session));
            if let Some(oldest) = oldest.map(|(key, _)| key.clone()) {
                open.remove(&oldest);
            }
        }
        open.insert(key, Session { owner, conversation, used: Instant::now() });
    }

    pub fn end(&self, key: &str, by: Side, reason: &'static str) {
        if let Some(session) = self.open.lock().remove(key) {
            session.conversation.end(by, reason);
        }
    }
}
