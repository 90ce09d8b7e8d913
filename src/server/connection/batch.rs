//! Batches, which only 2025-03-26 has. Their replies go back as one array.

use bytes::Bytes;
use futures_util::StreamExt;

use super::{Connection, Route, refusal::invalid_request};
use crate::{
    protocol::{Envelope, Revision},
    server::{FrameKind, FrameReceiver, FrameSender, limits::MAX_BATCH},
};

impl Connection {
    pub(super) async fn receive_batch(&self, frame: &Bytes, items: &[Envelope<'_>], route: &Route) {
        if let Some(fault) = self.batch_fault(items.len()) {
            return self.refuse(None, invalid_request(fault), &route.sender).await;
        }
        let (sender, (batch, frames)) = (route.sender.clone(), route.sender.for_batch());
        // Held until the replies are queued, so that unread batches cannot pile up.
        let permit = self.session.permits.acquire(frame.len(), 0, || sender.is_full()).await;
        tokio::spawn(async move {
            gather(frames, &sender).await;
            drop(permit);
        });
        let route = Route { sender: batch, ..route.clone() };
        for item in items {
            self.receive_message(frame, item, &route).await;
        }
    }

    fn batch_fault(&self, length: usize) -> Option<String> {
        if length == 0 {
            Some("the batch is empty".into())
        } else if !self.handshake().is_some_and(Revision::has_batches) {
            Some("only revision 2025-03-26 has batches; send each message by itself".into())
        } else {
            (length > MAX_BATCH)
                .then(|| format!("a batch holds at most {MAX_BATCH} messages; split it"))
        }
    }
}

/// Sends the replies as one array, and passes all other frames on as they come.
async fn gather(mut frames: FrameReceiver, sender: &FrameSender) {
    let (gone, mut array, mut charges) = (sender.cancellation(), Vec::new(), Vec::new());
    while let Some(Some(next)) = gone.run_until_cancelled(frames.next()).await {
        if let FrameKind::Interim | FrameKind::Pause = next.kind {
            sender.send(next.frame, next.kind).await;
        } else {
            // The array takes twice its size while it grows.
            charges.push(sender.charge(2 * next.frame.len()));
            array.push(if array.is_empty() { b'[' } else { b',' });
            array.extend(next.frame);
        }
    }
    drop(charges);
    if !array.is_empty() {
        array.push(b']');
        sender.send(array.into(), FrameKind::Result).await;
    }
}
