//! The limit on the calls that one connection has in flight.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use super::{
    Error, FrameSender, Result,
    limits::{BYTES_PER_PERMIT, CALL_PERMITS, MAX_PERMITS_PER_CALL, MAX_READ_DELAY},
};
use crate::protocol::code;

pub(super) struct Slots {
    free: Arc<Semaphore>,
    /// The last wait was in vain, so the next request does not wait.
    jammed: AtomicBool,
}

impl Slots {
    pub fn new() -> Self {
        Self { free: Arc::new(Semaphore::new(CALL_PERMITS)), jammed: AtomicBool::new(false) }
    }

    /// Waits while calls are finishing or the client is behind with its reading. If they are all
    /// stuck, it refuses instead, so that the cancellations behind this request get read.
    pub async fn take(&self, bytes: usize, sender: &FrameSender) -> Result<OwnedSemaphorePermit> {
        let count = (1 + bytes / BYTES_PER_PERMIT).min(MAX_PERMITS_PER_CALL) as u32;
        let mut taken = self.free.clone().try_acquire_many_owned(count).ok();
        while taken.is_none() && (!self.jammed.load(Relaxed) || sender.is_full()) {
            let waited = timeout(MAX_READ_DELAY, self.free.clone().acquire_many_owned(count)).await;
            taken = waited.ok().and_then(Result::ok);
            self.jammed.store(true, Relaxed);
        }
        self.jammed.store(taken.is_none(), Relaxed);
        taken.ok_or_else(|| {
            let message = format!(
                "Too many requests in flight (at most {CALL_PERMITS}); wait for some, or cancel them"
            );
            Error::rpc(code::INTERNAL_ERROR, message)
        })
    }
}
