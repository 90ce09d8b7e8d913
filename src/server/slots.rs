//! The limit on the calls that one connection has in flight.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use super::{Error, FrameSender, Result};
use crate::protocol::code;

const SLOTS: usize = 1024;
/// A large request takes several slots, which bounds the memory in flight too.
const BYTES_PER_SLOT: usize = 32 << 10;
/// Even the largest request leaves room for others.
const MAX_SLOTS_EACH: usize = SLOTS / 4;
/// How long one frame may hold up those behind it, among which may be a cancellation.
pub(super) const PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Slots {
    free: Arc<Semaphore>,
    /// The last wait was in vain, so the next request does not wait.
    jammed: AtomicBool,
}

impl Slots {
    pub fn new() -> Self {
        Self { free: Arc::new(Semaphore::new(SLOTS)), jammed: AtomicBool::new(false) }
    }

    /// Waits while calls are finishing or the client is behind with its reading. If they are all
    /// stuck, it refuses instead, so that the cancellations behind this request get read.
    pub async fn take(&self, bytes: usize, outlet: &FrameSender) -> Result<OwnedSemaphorePermit> {
        let count = (1 + bytes / BYTES_PER_SLOT).min(MAX_SLOTS_EACH) as u32;
        let mut taken = self.free.clone().try_acquire_many_owned(count).ok();
        while taken.is_none() && (!self.jammed.load(Relaxed) || outlet.is_full()) {
            let waited = timeout(PATIENCE, self.free.clone().acquire_many_owned(count)).await;
            taken = waited.ok().and_then(Result::ok);
            self.jammed.store(true, Relaxed);
        }
        self.jammed.store(taken.is_none(), Relaxed);
        taken.ok_or_else(|| {
            let message = format!(
                "Too many requests in flight (at most {SLOTS}); wait for some, or cancel them"
            );
            Error::rpc(code::INTERNAL_ERROR, message)
        })
    }
}
