//! What each caller may hold, so that one that stalls leaves room for the others.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use bytes::Bytes;
use governor::DefaultDirectRateLimiter;
use parking_lot::Mutex;

use super::resume::Journal;
use crate::server::{Caller, Connection, limits};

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
        Bytes::from_owner(Counted { _charge: self.bytes.charge(bytes.len()), bytes })
    }
}

struct Counted {
    bytes: Bytes,
    _charge: Charge,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// A limit on an amount, as one caller sees it. Where callers share the limit, none may hold more
/// than is left free, so a stalled one always leaves room for the others.
pub struct Quota {
    own: AtomicUsize,
    /// What all callers hold together. `None` where there is only one.
    total: Option<Arc<AtomicUsize>>,
    limit: usize,
}

/// An amount that counts as used until this is dropped.
pub struct Charge(Arc<Quota>, usize);

impl Quota {
    pub fn new(limit: usize, total: Option<Arc<AtomicUsize>>) -> Arc<Self> {
        Arc::new(Self { own: AtomicUsize::new(0), total, limit })
    }

    /// Counts the amount even past the limit, since a reply that exists cannot be refused.
    pub fn charge(self: &Arc<Self>, amount: usize) -> Charge {
        self.counters().for_each(|used| _ = used.fetch_add(amount, Relaxed));
        Charge(self.clone(), amount)
    }

    /// Counts the amount if it fits.
    pub fn take(self: &Arc<Self>, amount: usize) -> Option<Charge> {
        Some(self.charge(amount)).filter(|_| !self.is_exceeded())
    }

    /// Never true of a caller that holds nothing, whatever the others hold.
    pub fn is_exceeded(&self) -> bool {
        self.own.load(Relaxed) > 0
            && self.counters().map(|used| used.load(Relaxed)).sum::<usize>() > self.limit
    }

    fn counters(&self) -> impl Iterator<Item = &AtomicUsize> {
        self.total.as_deref().into_iter().chain([&self.own])
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.counters().for_each(|used| _ = used.fetch_sub(self.1, Relaxed));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn callers() -> [Arc<Quota>; 3] {
        let total = Some(Arc::default());
        [(); 3].map(|()| Quota::new(16, total.clone()))
    }

    #[test]
    fn each_caller_gets_half_of_what_the_others_leave_and_gives_it_back() {
        let take_all = |quota: &Arc<Quota>| Vec::from_iter(std::iter::from_fn(|| quota.take(1)));
        let callers = callers();
        let taken = callers.each_ref().map(take_all);
        assert_eq!(taken.each_ref().map(Vec::len), [8, 4, 2]);
        drop(taken);
        assert_eq!(take_all(&callers[2]).len(), 8);
        assert_eq!(take_all(&Quota::new(16, None)).len(), 16);
    }

    #[test]
    fn a_charge_past_the_limit_holds_up_its_caller_and_not_one_that_holds_nothing() {
        let [stalled, other, _] = callers();
        let unread = stalled.charge(50);
        assert!(stalled.is_exceeded() && !other.is_exceeded());
        drop(unread);
        assert!(!stalled.is_exceeded());
    }
}
