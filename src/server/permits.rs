//! The limits on the calls that one connection has in flight, and on how fast they start.

use std::{
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
};

use futures_util::future::poll_immediate;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use super::{
    Call, Error, Result,
    limits::{
        BYTES_PER_PERMIT, CALL_PERMITS, MAX_PERMITS_FOR_BYTES, MAX_READ_DELAY, SLOW_CALLS,
        START_TIME, STARTING_CALLS, VALUES_PER_PERMIT,
    },
};
use crate::protocol::code;

pub struct CallPermits {
    free: Arc<Semaphore>,
    /// The last wait for a permit timed out, so the next request is refused without waiting.
    timed_out: AtomicBool,
    starting: Semaphore,
    /// Calls that are still running after their start.
    slow: AtomicUsize,
}

impl Default for CallPermits {
    fn default() -> Self {
        let free = Arc::new(Semaphore::new(CALL_PERMITS));
        let (timed_out, slow) = Default::default();
        Self { free, timed_out, starting: Semaphore::new(STARTING_CALLS), slow }
    }
}

impl CallPermits {
    /// Waits while calls are finishing or the client `is_behind` with its reading. If no call
    /// finishes, it refuses instead, so that the cancellations behind this request get read.
    pub async fn acquire(
        &self,
        bytes: usize,
        values: usize,
        is_behind: impl Fn() -> bool,
    ) -> Result<OwnedSemaphorePermit> {
        let for_bytes = (1 + bytes / BYTES_PER_PERMIT).min(MAX_PERMITS_FOR_BYTES);
        let count = (for_bytes + values / VALUES_PER_PERMIT) as u32;
        let mut permit = self.free.clone().try_acquire_many_owned(count).ok();
        while permit.is_none() && (!self.timed_out.load(Relaxed) || is_behind()) {
            let waiting = timeout(MAX_READ_DELAY, self.free.clone().acquire_many_owned(count));
            permit = Box::pin(waiting).await.ok().and_then(Result::ok);
            self.timed_out.store(true, Relaxed);
        }
        self.timed_out.store(permit.is_none(), Relaxed);
        permit.ok_or_else(|| {
            let message = format!(
                "Too many requests in flight (at most {CALL_PERMITS}, fewer if they are large); \
                 wait for some, or cancel them"
            );
            Error::rpc(code::INTERNAL_ERROR, message)
        })
    }
}

/// Runs a call's work once the client has read enough of its replies, and few other calls are
/// starting. Unread replies then stop new calls before those can add their own.
pub(super) async fn run_in_turn<F: Future>(
    call: &Call,
    mut work: Pin<&mut F>,
) -> Result<F::Output> {
    let request = &call.request;
    if request.id.is_none() {
        return Ok(work.await);
    }
    let CallPermits { starting, slow, .. } = &request.session.permits;
    let turn = starting.acquire().await;
    let full = request.sender.lock().as_ref().filter(|sender| sender.is_full()).cloned();
    if let Some(sender) = full {
        Box::pin(sender.wait_for_room(0, true)).await?;
    }
    // Most calls end at once, and need no timer.
    if let Some(output) = poll_immediate(&mut work).await {
        return Ok(output);
    }
    if slow.load(Relaxed) < SLOW_CALLS
        && let Ok(output) = Box::pin(timeout(START_TIME, &mut work)).await
    {
        return Ok(output);
    }
    drop(turn);
    slow.fetch_add(1, Relaxed);
    scopeguard::defer! { slow.fetch_sub(1, Relaxed); }
    Ok(work.await)
}
