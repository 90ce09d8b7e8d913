//! The limit on what waits for clients to read it. Past it, those who stall are let go.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use parking_lot::Mutex;

pub struct Unread(Arc<Mutex<Ledger>>);

struct Ledger {
    capacity: usize,
    last_number: u64,
    callers: Vec<Share>,
}

#[derive(Default)]
struct Share {
    bytes: usize,
    /// By number, so the oldest is first.
    pieces: BTreeMap<u64, Waiting>,
}

struct Waiting {
    size: usize,
    /// Closes the piece's connection.
    close: Box<dyn FnOnce() + Send>,
}

/// A piece of a response. It is counted until it is dropped, which is once it is written.
struct Counted {
    piece: Bytes,
    ledger: Arc<Mutex<Ledger>>,
    caller: usize,
    number: u64,
}

impl Unread {
    pub fn new(capacity: usize, callers: usize) -> Self {
        let callers = (0..callers).map(|_| Share::default()).collect();
        Self(Arc::new(Mutex::new(Ledger { capacity, last_number: 0, callers })))
    }

    /// Gives the same bytes, which now count. To make room for them, the caller that has most
    /// unread loses the connections that have waited longest.
    pub fn count(
        &self,
        caller: usize,
        piece: Bytes,
        close: impl FnOnce() + Send + 'static,
    ) -> Bytes {
        let (mut ledger, size) = (self.0.lock(), piece.len());
        while let Some(stalled) = ledger.take_in_the_way_of(size) {
            (stalled.close)();
        }
        ledger.last_number += 1;
        let number = ledger.last_number;
        let share = &mut ledger.callers[caller];
        share.bytes += size;
        share.pieces.insert(number, Waiting { size, close: Box::new(close) });
        Bytes::from_owner(Counted { piece, ledger: self.0.clone(), caller, number })
    }
}

impl Ledger {
    /// The next piece that has to go before one of this size fits.
    fn take_in_the_way_of(&mut self, size: usize) -> Option<Waiting> {
        let held: usize = self.callers.iter().map(|share| share.bytes).sum();
        if held + size <= self.capacity {
            return None;
        }
        let largest = self.callers.iter_mut().max_by_key(|share| share.bytes)?;
        let oldest = *largest.pieces.keys().next()?;
        largest.remove(oldest)
    }
}

impl Share {
    fn remove(&mut self, number: u64) -> Option<Waiting> {
        self.pieces.remove(&number).inspect(|waiting| self.bytes -= waiting.size)
    }
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.piece
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.ledger.lock().callers[self.caller].remove(self.number);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn the_oldest_of_the_caller_with_most_goes_and_what_is_written_counts_no_more() {
        let (unread, (sender, closed)) = (Unread::new(10, 2), mpsc::channel());
        let count = |caller, text: &'static str| {
            let sender = sender.clone();
            unread.count(caller, text.into(), move || sender.send(text).unwrap())
        };
        let _stalled = [count(0, "aa"), count(1, "bbb"), count(1, "ccc")];
        for _ in 0..5 {
            assert_eq!(count(0, "dd"), "dd");
        }
        assert_eq!(closed.try_iter().count(), 0);
        let _third = count(0, "eee");
        assert_eq!(Vec::from_iter(closed.try_iter()), ["bbb"]);
        let _oversized = count(0, "ffffffffffff");
        assert_eq!(Vec::from_iter(closed.try_iter()), ["aa", "ccc", "eee"]);
    }
}
