//! Hands items to a thread in batches, so that a producer never waits for a disk or a pipe.

use std::{
    io, mem,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};
use tokio::sync::Notify;

/// How long a batch gathers items, so that the consumer is not woken for each one.
const LINGER: Duration = Duration::from_millis(2);
/// A batch of this many bytes is taken at once. A larger one could hold up, for as long as it takes,
/// a producer that shares the consumer's core.
const FULL_BATCH: usize = 32 << 10;

/// The producers' end of a queue whose batches are of type `T`. Once it is dropped, the thread
/// consumes what is left and ends.
pub struct BatchQueue<T>(Arc<Shared<T>>);

struct Shared<T> {
    state: Mutex<State<T>>,
    changed: Condvar,
    taken: Notify,
    /// Past this many queued bytes, items are dropped.
    limit: usize,
}

struct State<T> {
    batch: T,
    bytes: usize,
    dropped: u64,
    /// When the consumer last took a batch or was woken; `None` while it has nothing to do.
    busy_since: Option<Instant>,
    closed: bool,
}

impl<T: Default + Send + 'static> BatchQueue<T> {
    /// Starts a thread that gives `consume` each batch to empty, and the number of drops that
    /// followed it.
    pub fn start(
        name: &str,
        limit: usize,
        mut consume: impl FnMut(&mut T, u64) + Send + 'static,
    ) -> io::Result<Self> {
        let (batch, bytes, dropped, busy_since, closed) = Default::default();
        let state = Mutex::new(State { batch, bytes, dropped, busy_since, closed });
        let shared =
            Arc::new(Shared { state, changed: Condvar::new(), taken: Notify::new(), limit });
        let (queue, mut batch) = (Self(shared.clone()), T::default());
        thread::Builder::new().name(name.into()).spawn(move || {
            while let Some(dropped) = shared.take(&mut batch) {
                consume(&mut batch, dropped);
            }
        })?;
        Ok(queue)
    }

    /// Lets `add` put something in the batch and say how many bytes that takes, or counts one drop
    /// if the queue is full.
    pub fn push(&self, add: impl FnOnce(&mut T) -> usize) {
        let mut state = self.0.state.lock();
        if state.bytes > self.0.limit {
            state.dropped += 1;
            return;
        }
        state.bytes += add(&mut state.batch);
        if state.busy_since.is_none() || state.bytes >= FULL_BATCH {
            state.busy_since.get_or_insert_with(Instant::now);
            self.0.changed.notify_all();
        }
    }

    /// Waits until at most `bytes` are queued, unless a batch takes longer than `timeout`.
    pub async fn shrink_to(&self, bytes: usize, timeout: Duration) {
        let behind_since =
            || Some(self.0.state.lock()).filter(|state| state.bytes > bytes)?.busy_since;
        while let (taken, Some(since)) = (self.0.taken.notified(), behind_since())
            && tokio::time::timeout_at((since + timeout).into(), taken).await.is_ok()
        {}
    }

    /// Blocks until everything is consumed; `false` if a batch takes longer than `timeout`.
    pub fn flush(&self, timeout: Duration) -> bool {
        let (mut state, changed) = (self.0.state.lock(), &self.0.changed);
        changed.notify_all();
        while state.busy_since.is_some() && !changed.wait_for(&mut state, timeout).timed_out() {}
        state.busy_since.is_none()
    }
}

impl<T> Drop for BatchQueue<T> {
    fn drop(&mut self) {
        self.0.state.lock().closed = true;
        self.0.changed.notify_all();
    }
}

impl<T> Shared<T> {
    /// Waits for a batch, and gives the number of drops. `None` once the queue is closed and empty.
    fn take(&self, batch: &mut T) -> Option<u64> {
        let mut state = self.state.lock();
        while state.bytes == 0 && !state.closed {
            state.busy_since = None;
            self.changed.notify_all();
            self.changed.wait(&mut state);
        }
        if state.bytes < FULL_BATCH {
            self.changed.wait_for(&mut state, LINGER);
        }
        mem::swap(&mut state.batch, batch);
        state.busy_since = Some(Instant::now());
        self.changed.notify_all();
        self.taken.notify_waiters();
        (mem::take(&mut state.bytes) > 0).then(|| mem::take(&mut state.dropped))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn what_passes_the_limit_is_counted_and_the_rest_arrives_in_order() {
        let ((report, batches), (resume, resumed)) = (mpsc::channel(), mpsc::channel::<()>());
        let consume = move |batch: &mut Vec<u8>, dropped| {
            report.send((mem::take(batch), dropped)).unwrap();
            let _ = resumed.recv();
        };
        let queue = BatchQueue::start("test", 2, consume).unwrap();
        let push = |item| {
            queue.push(|batch| {
                batch.push(item);
                1
            })
        };
        push(9);
        assert_eq!(batches.recv().unwrap(), (vec![9], 0));
        (0..5).for_each(push);
        drop((queue, resume));
        assert_eq!(Vec::from_iter(batches), [(vec![0, 1, 2], 2)]);
    }
}
