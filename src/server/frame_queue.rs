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

use super::limits::SEND_QUEUE_BYTES;

/// A frame for the client. It counts towards the queue's limit until it is dropped.
pub struct Outgoing {
    pub frame: Bytes,
    pub kind: FrameKind,
    _room: OwnedSemaphorePermit,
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
pub struct FrameSender {
    queue: mpsc::UnboundedSender<Outgoing>,
    room: Arc<Semaphore>,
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
        let (sender, queue) = mpsc::unbounded_channel();
        let gone = CancellationToken::new();
        let receiver = FrameReceiver { queue, _gone: gone.clone().drop_guard() };
        let room = Arc::new(Semaphore::new(SEND_QUEUE_BYTES as usize));
        (Self { queue: sender, room, gone }, receiver)
    }

    /// Queues a frame once there is room. A frame over the limit waits until the queue is empty.
    pub(super) async fn send(&self, frame: Bytes, kind: FrameKind) {
        let size =
            u32::try_from(frame.len()).map_or(SEND_QUEUE_BYTES, |size| size.min(SEND_QUEUE_BYTES));
        if let Ok(_room) = self.room.clone().acquire_many_owned(size).await {
            let _ = self.queue.send(Outgoing { frame, kind, _room });
        }
    }

    /// Queues a small notification even if the queue is full, for a caller that cannot wait.
    pub(super) fn send_now(&self, frame: Bytes) {
        if let Ok(_room) = self.room.clone().try_acquire_many_owned(0) {
            let _ = self.queue.send(Outgoing { frame, kind: FrameKind::Interim, _room });
        }
    }

    /// Whether senders are waiting for the client to read.
    pub(super) fn is_full(&self) -> bool {
        self.room.available_permits() == 0
    }

    /// A token that is cancelled when the client has gone.
    pub(super) fn cancellation(&self) -> CancellationToken {
        self.gone.child_token()
    }
}
