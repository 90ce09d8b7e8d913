//! Limits on what each caller holds at once.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use bytes::Bytes;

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
