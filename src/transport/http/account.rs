//! What each caller may hold, so that one that stalls leaves room for the others.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use governor::DefaultDirectRateLimiter;
use parking_lot::Mutex;

use super::resume::Journal;
use crate::server::{Caller, Connection, Quota, guarded, limits};

/// A caller, and all that is kept for it between requests.
pub struct Account {
    pub caller: Arc<Caller>,
    pub rate: Option<DefaultDirectRateLimiter>,
    /// Requests and streams in flight.
    pub requests: Arc<Quota>,
    /// The bytes of large bodies in flight, and of large replies that are not read yet.
    pub bytes: Arc<Quota>,
    pub journal: Arc<Mutex<Journal>>,
    /// Takes stateless notifications. Their handlers outlive their exchanges, so it is this
    /// connection's limit on calls in flight that bounds them.
    pub notifications: OnceLock<Connection>,
}

impl Account {
    /// Gives the same bytes, which count against the quota until they are written and dropped.
    pub fn count_unread(&self, bytes: Bytes) -> Bytes {
        if bytes.len() <= limits::SMALL_BODY_BYTES {
            return bytes;
        }
        let charge = self.bytes.charge(bytes.len());
        guarded(bytes, charge)
    }
}
