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

pub(super) struct CallPermits {
    free: Arc<Semaphore>,
    /// The last wait for a permit timed out, so the next request is refused without waiting.
    timed_out: AtomicBool,
}

impl CallPermits {
    pub fn new() -> Self {
        Self { free: Arc::new(Semaphore::new(CALL_PERMITS)), timed_out: AtomicBool::new(false) }
    }

    /// Waits while calls are finishing or the client is behind with its reading. If no call
    /// finishes, it refuses instead, so that the cancellations behind this request get read.
    pub async fn acquire(
        &self,
        bytes: usize,
        sender: &FrameSender,
    ) -> Result<OwnedSemaphorePermit> {
        let count = (1 + bytes / BYTES_PER_PERMIT).min(MAX_PERMITS_PER_CALL) as u32;
        let mut permit = self.free.clone().try_acquire_many_owned(count).ok();
        while permit.is_none() && (!self.timed_out.load(Relaxed) || sender.is_full()) {
            let waited = timeout(MAX_READ_DELAY, self.free.clone().acquire_many_owned(count)).await;
            permit = waited.ok().and_then(Result::ok);
            self.timed_out.store(true, Relaxed);
        }
        self.timed_out.store(permit.is_none(), Relaxed);
        permit.ok_or_else(|| {
            let message = format!(
                "Too many requests in flight (at most {CALL_PERMITS}); wait for some, or cancel them"
            );
            Error::rpc(code::INTERNAL_ERROR, message)
        })
    }
}
