//! Hands work to a thread in batches, so that whoever adds to it never waits for a disk or a pipe.

use std::{mem, time::Duration};

use parking_lot::{Condvar, Mutex};

/// How long items gather before they are taken. While they keep coming, nobody has to be woken.
const LINGER: Duration = Duration::from_millis(2);
/// A batch of this many bytes is taken at once.
const FULL_BATCH: usize = 256 << 10;

pub struct BatchQueue<T> {
    state: Mutex<State<T>>,
    wake: Condvar,
    taken: Condvar,
    /// Past this many bytes, items are dropped.
    limit: usize,
}

struct State<T> {
    items: Vec<T>,
    bytes: usize,
    dropped: u64,
    /// The consumer has done all there was, and sleeps until it is woken.
    idle: bool,
    flushing: bool,
    closed: bool,
}

impl<T> BatchQueue<T> {
    pub const fn new(limit: usize) -> Self {
        let state = State {
            items: Vec::new(),
            bytes: 0,
            dropped: 0,
            idle: false,
            flushing: false,
            closed: false,
        };
        Self { state: Mutex::new(state), wake: Condvar::new(), taken: Condvar::new(), limit }
    }

    /// Adds items of about this many bytes, or counts one drop if the consumer is stuck.
    pub fn push(&self, bytes: usize, items: impl IntoIterator<Item = T>) {
        let mut state = self.state.lock();
        if state.bytes > self.limit {
            state.dropped += 1;
            return;
        }
        state.items.extend(items);
        state.bytes += bytes;
        if mem::take(&mut state.idle) || state.bytes >= FULL_BATCH {
            self.wake.notify_one();
        }
    }

    pub fn bytes(&self) -> usize {
        self.state.lock().bytes
    }

    /// Gives each batch to `consume`, with the number of drops that followed it, until closed.
    pub fn drain(&self, mut consume: impl FnMut(&mut Vec<T>, u64)) {
        let mut batch = Vec::new();
        loop {
            let mut state = self.state.lock();
            if state.bytes < FULL_BATCH && !state.flushing {
                self.wake.wait_for(&mut state, LINGER);
            }
            while state.items.is_empty() {
                (state.idle, state.flushing) = (true, false);
                self.taken.notify_all();
                if state.closed {
                    return;
                }
                self.wake.wait(&mut state);
            }
            mem::swap(&mut state.items, &mut batch);
            state.bytes = 0;
            let dropped = mem::take(&mut state.dropped);
            self.taken.notify_all();
            drop(state);
            consume(&mut batch, dropped);
            batch.clear();
        }
    }

    /// Blocks until everything has been consumed. Gives up, with `false`, if a batch takes longer
    /// than `timeout`.
    pub fn flush(&self, timeout: Duration) -> bool {
        let mut state = self.state.lock();
        while !state.idle {
            state.flushing = true;
            self.wake.notify_one();
            if self.taken.wait_for(&mut state, timeout).timed_out() {
                return false;
            }
        }
        true
    }

    /// Lets [`BatchQueue::drain`] return once it has consumed everything.
    pub fn close(&self) {
        self.state.lock().closed = true;
        self.wake.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_passes_the_limit_is_counted_and_the_rest_arrives_in_order() {
        let queue = BatchQueue::new(2);
        (0..5).for_each(|item| queue.push(1, [item]));
        queue.close();
        let mut batches = Vec::new();
        queue.drain(|batch, dropped| batches.push((batch.clone(), dropped)));
        assert_eq!(batches, [(vec![0, 1, 2], 2)]);
    }
}
