//! What each caller may hold, so that one that stalls leaves room for the others.

use std::{
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use bytes::Bytes;
use parking_lot::Mutex;

use super::resume::Journal;
use crate::server::{Connection, Quota, guarded, limits};

/// All that is kept for a caller between its requests.
pub struct Account {
    pub rate: Option<RateLimit>,
    /// Requests and streams in flight.
    pub requests: Arc<Quota>,
    /// The bytes of large bodies in flight, and of large replies that are reserved or not read yet.
    pub bytes: Arc<Quota>,
    /// The JSON values of bodies in flight. A body waits for these while it holds its bytes,
    /// so in one quota the bodies could keep each other waiting.
    pub values: Arc<Quota>,
    pub journal: Arc<Mutex<Journal>>,
    /// Takes stateless notifications. Their handlers outlive their exchanges, so it is this
    /// connection's limit on calls in flight that bounds them.
    pub notifications: OnceLock<Connection>,
}

impl Account {
    /// Whether a request, a session or an unread reply still counts against it.
    pub fn is_in_use(self: &Arc<Self>) -> bool {
        Arc::strong_count(self) > 1 || Arc::strong_count(&self.bytes) > 1
    }

    /// Gives the same bytes, which count against the quota until they are written and dropped.
    pub fn count_unread(&self, bytes: Bytes) -> Bytes {
        if bytes.len() <= limits::SMALL_BODY_BYTES {
            return bytes;
        }
        let charge = self.bytes.charge(bytes.len());
        guarded(bytes, charge)
    }
}

/// Allows this many requests a second, which may all come at once.
pub struct RateLimit {
    interval: Duration,
    /// When the requests so far would have been done, had they come evenly.
    due: Mutex<Instant>,
}

impl RateLimit {
    /// `None` for 0, which is no limit.
    pub fn new(per_second: u32) -> Option<Self> {
        let interval = Duration::from_secs(1).checked_div(per_second)?;
        Some(Self { interval, due: Mutex::new(Instant::now()) })
    }

    pub fn allows(&self, now: Instant) -> bool {
        let mut due = self.due.lock();
        let next = now.max(*due) + self.interval;
        let is_allowed = next <= now + Duration::from_secs(1);
        if is_allowed {
            *due = next;
        }
        is_allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_limit_allows_one_burst_and_then_its_rate() {
        let (limit, start) = (RateLimit::new(10).unwrap(), Instant::now());
        let allowed = |millis| {
            (0..50).filter(|_| limit.allows(start + Duration::from_millis(millis))).count()
        };
        assert_eq!([0, 50, 300, 60_000].map(allowed), [10, 0, 3, 10]);
    }
}
