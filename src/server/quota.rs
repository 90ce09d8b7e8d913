//! Limits on what each caller holds at once.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use bytes::Bytes;
use tokio::{
    sync::Mutex,
    time::{Instant, sleep},
};

use super::limits::{ROOM_CHECK_PERIOD, ROOM_TIMEOUT};

/// The same bytes, which keep `guard` until they and all their clones are dropped.
pub fn guarded(bytes: Bytes, guard: impl Send + 'static) -> Bytes {
    struct Guarded<T>(Bytes, T);

    impl<T> AsRef<[u8]> for Guarded<T> {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }
    Bytes::from_owner(Guarded(bytes, guard))
}

/// A limit on an amount, as one caller sees it. Where callers share the limit, none may hold more
/// than is left free, so a stalled one always leaves room for the others.
pub struct Quota {
    own: AtomicUsize,
    /// What all callers hold together. `None` where there is only one.
    total: Option<Arc<AtomicUsize>>,
    limit: usize,
    /// Each is held by the first of those that wait: for room, and for an excess to end. The
    /// latter may hold room themselves, so they must not wait behind the former.
    queues: [Mutex<()>; 2],
    /// The last wait for room timed out, so the next one does not begin.
    timed_out: AtomicBool,
}

/// An amount that counts as used until this is dropped.
pub struct Charge(Arc<Quota>, usize);

impl Quota {
    pub fn new(limit: usize, total: Option<Arc<AtomicUsize>>) -> Arc<Self> {
        let (own, queues, timed_out) = Default::default();
        Arc::new(Self { own, total, limit, queues, timed_out })
    }

    /// Counts the amount even past the limit, since a reply that exists cannot be refused.
    pub fn charge(self: &Arc<Self>, amount: usize) -> Charge {
        self.counters().for_each(|used| _ = used.fetch_add(amount, Relaxed));
        Charge(self.clone(), amount)
    }

    /// Counts the amount if it fits.
    pub fn take(self: &Arc<Self>, amount: usize) -> Option<Charge> {
        self.fits(amount).then(|| self.charge(amount))
    }

    /// Counts the amount once it fits, in the order of asking. `None` if the queue stands still.
    pub async fn wait_for(self: &Arc<Self>, amount: usize) -> Option<Charge> {
        // Under half, so that even the largest fits in a caller's share.
        let amount = amount.min(self.limit / 5 * 2);
        let _first = self.queues[usize::from(amount == 0)].lock().await;
        let deadline = Instant::now() + ROOM_TIMEOUT;
        while !self.fits(amount) && !self.timed_out.load(Relaxed) && Instant::now() < deadline {
            // Room may come from any caller, and no request should pay for waking a queue.
            sleep(ROOM_CHECK_PERIOD).await;
        }
        let charge = self.take(amount);
        self.timed_out.store(charge.is_none(), Relaxed);
        charge
    }

    /// Never true of a caller that holds nothing, whatever the others hold.
    pub fn is_exceeded(&self) -> bool {
        !self.fits(0)
    }

    /// Whether it is exceeded, and waiting has not helped.
    #[cfg(feature = "http")]
    pub fn is_stalled(&self) -> bool {
        self.timed_out.load(Relaxed) && self.is_exceeded()
    }

    fn fits(&self, amount: usize) -> bool {
        self.own.load(Relaxed) + amount == 0
            || self.counters().map(|used| used.load(Relaxed) + amount).sum::<usize>() <= self.limit
    }

    fn counters(&self) -> impl Iterator<Item = &AtomicUsize> {
        self.total.as_deref().into_iter().chain([&self.own])
    }
}

#[cfg(feature = "http")]
impl Charge {
    /// Gives back what is over this amount.
    pub fn at_most(self, amount: usize) -> Self {
        self.0.charge(self.1.min(amount))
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

    #[tokio::test(start_paused = true)]
    async fn a_wait_lasts_while_the_queue_moves_and_fails_once_it_stands_still() {
        let quota = Quota::new(10, None);
        let hold = async |_| {
            let charge = quota.wait_for(100).await;
            sleep(ROOM_TIMEOUT / 2).await;
            charge.is_some()
        };
        assert_eq!(futures_util::future::join_all((0..20).map(hold)).await, [true; 20]);
        let unread = quota.charge(10);
        assert!(quota.wait_for(1).await.is_none());
        drop(unread);
        assert!(quota.wait_for(1).await.is_some());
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
