//! The queue of frames on their way to a client. It is bounded in bytes, so a client that reads
//! slowly slows only its own calls.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::Stream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    Charge, Error, Quota, Result,
    limits::{SEND_QUEUE_BYTES, SMALL_BODY_BYTES, START_TIME},
};
use crate::protocol::code;

/// A frame for the client. It counts towards the queue's limit until it is dropped.
pub struct Outgoing {
    pub frame: Bytes,
    pub kind: FrameKind,
    _room: OwnedSemaphorePermit,
    _charge: Option<Charge>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameKind {
    /// A result, or the replies to a batch.
    Result,
    /// An error response with this code.
    Error(i64),
    /// A notification or a request.
    Interim,
    /// No frame: a transport that can resume a stream closes this one for now.
    Pause,
}

/// The sending end.
#[derive(Clone)]
pub struct FrameSender(Arc<Sender>);

struct Sender {
    queue: mpsc::UnboundedSender<Outgoing>,
    room: Arc<Semaphore>,
    quota: Option<Arc<Quota>>,
    /// Its replies are gathered, so none makes room before the last has come.
    is_batch: bool,
    gone: CancellationToken,
}

/// The receiving end. It ends when every [`FrameSender`] is dropped, which is when nothing more will be
/// sent. Dropping it cancels the calls that would have answered to it.
pub struct FrameReceiver {
    pub queue: mpsc::UnboundedReceiver<Outgoing>,
    _gone: DropGuard,
}

impl Stream for FrameReceiver {
    type Item = Outgoing;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Outgoing>> {
        self.queue.poll_recv(context)
    }
}

impl FrameSender {
    pub fn new() -> (Self, FrameReceiver) {
        Self::within(None)
    }

    /// A queue whose frames also count against the caller's `quota` of bytes.
    pub fn within(quota: Option<Arc<Quota>>) -> (Self, FrameReceiver) {
        Self::open(quota, false)
    }

    fn open(quota: Option<Arc<Quota>>, is_batch: bool) -> (Self, FrameReceiver) {
        let (sender, queue) = mpsc::unbounded_channel();
        let gone = CancellationToken::new();
        let receiver = FrameReceiver { queue, _gone: gone.clone().drop_guard() };
        let room = Arc::new(Semaphore::new(SEND_QUEUE_BYTES as usize));
        (Self(Arc::new(Sender { queue: sender, room, quota, is_batch, gone })), receiver)
    }

    /// A queue for the replies to a batch, within the same quota.
    pub(super) fn for_batch(&self) -> (Self, FrameReceiver) {
        Self::open(self.0.quota.clone(), true)
    }

    /// Counts bytes that are held for the client outside the queue.
    pub(super) fn charge(&self, bytes: usize) -> Option<Charge> {
        self.0.quota.as_ref().map(|quota| quota.charge(bytes))
    }

    /// Queues a frame once there is room. A frame over the limit waits until the queue is empty.
    pub(super) async fn send(&self, frame: Bytes, kind: FrameKind) {
        let size =
            u32::try_from(frame.len()).map_or(SEND_QUEUE_BYTES, |size| size.min(SEND_QUEUE_BYTES));
        let _charge = (frame.len() > SMALL_BODY_BYTES).then(|| self.charge(frame.len())).flatten();
        if let Ok(_room) = self.0.room.clone().acquire_many_owned(size).await {
            let _ = self.0.queue.send(Outgoing { frame, kind, _room, _charge });
        }
    }

    /// Queues a small notification even if the queue is full, for a caller that cannot wait.
    pub(super) fn send_now(&self, frame: Bytes) {
        if let Ok(_room) = self.0.room.clone().try_acquire_many_owned(0) {
            let _ = self.0.queue.send(Outgoing {
                frame,
                kind: FrameKind::Interim,
                _room,
                _charge: None,
            });
        }
    }

    /// Whether the client has too much to read.
    pub(super) fn is_full(&self) -> bool {
        self.0.room.available_permits() == 0
            || self.0.quota.as_ref().is_some_and(|it| it.is_exceeded())
    }

    /// Waits until the frames that are waiting now are queued, and the quota has room for `bytes`.
    /// The wait can fail for a batch or a call that is not `patient`, which may hold that room itself.
    pub(super) async fn wait_for_room(
        &self,
        bytes: usize,
        patient: bool,
    ) -> Result<Option<Charge>> {
        let _ = self.0.room.acquire().await;
        let Some(quota) = &self.0.quota else { return Ok(None) };
        loop {
            match quota.wait_for(bytes).await {
                Some(charge) => return Ok(Some(charge)),
                None if patient && !self.0.is_batch => tokio::time::sleep(START_TIME).await,
                None => {
                    let message = "Too many large replies are held; \
                                   send this request again by itself, once you have read them";
                    return Err(Error::rpc(code::INTERNAL_ERROR, message));
                }
            }
        }
    }

    /// A token that is cancelled when the client has gone.
    pub(super) fn cancellation(&self) -> CancellationToken {
        self.0.gone.child_token()
    }
}

#[cfg(test)]
mod tests {
    use futures_util::{FutureExt, StreamExt};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_unread_reply_on_one_queue_holds_up_the_callers_other_queues() {
        let quota = Some(Quota::new(SMALL_BODY_BYTES, None));
        let [(first, mut frames), (second, _frames)] =
            [(); 2].map(|()| FrameSender::within(quota.clone()));
        first.send(vec![0; SMALL_BODY_BYTES + 1].into(), FrameKind::Result).await;
        assert!(second.is_full() && second.wait_for_room(0, true).now_or_never().is_none());
        frames.next().await;
        second.wait_for_room(0, true).await.unwrap();
    }
}
