//! A limit that callers share, and that none of them can use up for the others.

use std::sync::Arc;

use parking_lot::Mutex;

/// So many requests, sessions or bytes. Where there are several callers, none may come to hold more
/// than is free: the first gets at most half, the next half of the rest, and so on.
pub struct Pool(Arc<Mutex<Ledger>>);

struct Ledger {
    free: usize,
    /// By caller.
    held: Vec<usize>,
}

/// A part of a pool, which goes back when this is dropped.
pub struct Lease {
    ledger: Arc<Mutex<Ledger>>,
    caller: usize,
    amount: usize,
}

impl Pool {
    pub fn new(capacity: usize, callers: usize) -> Self {
        Self(Arc::new(Mutex::new(Ledger { free: capacity, held: vec![0; callers] })))
    }

    pub fn take(&self, caller: usize, amount: usize) -> Option<Lease> {
        let mut lease = Lease { ledger: self.0.clone(), caller, amount: 0 };
        lease.grow_to(amount).then_some(lease)
    }
}

impl Lease {
    /// Whether there was room.
    pub fn grow_to(&mut self, amount: usize) -> bool {
        let more = amount.saturating_sub(self.amount);
        let Ledger { free, held } = &mut *self.ledger.lock();
        let counted = if held.len() > 1 { held[self.caller] } else { 0 };
        let fits = counted.saturating_add(more) <= *free;
        if fits {
            *free -= more;
            held[self.caller] += more;
            self.amount += more;
        }
        fits
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut ledger = self.ledger.lock();
        ledger.free += self.amount;
        ledger.held[self.caller] -= self.amount;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take_all(pool: &Pool, caller: usize) -> Vec<Lease> {
        std::iter::from_fn(|| pool.take(caller, 1)).collect()
    }

    #[test]
    fn a_sole_caller_gets_everything() {
        assert_eq!(take_all(&Pool::new(16, 1), 0).len(), 16);
    }

    #[test]
    fn a_greedy_caller_leaves_half_and_gives_back_what_it_took() {
        let pool = Pool::new(16, 3);
        let taken = [0, 1, 2].map(|caller| take_all(&pool, caller));
        assert_eq!(taken.each_ref().map(Vec::len), [8, 4, 2]);
        drop(taken);
        assert_eq!(take_all(&pool, 2).len(), 8);
    }
}
