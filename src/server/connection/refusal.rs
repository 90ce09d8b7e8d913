//! Errors for frames that never reach the handler.

use super::Connection;
use crate::{
    protocol::{Envelope, Id, Malformed, Message, code, json},
    server::{Error, FrameSender, era},
    text::setting,
};

impl Connection {
    /// Answers a frame with an error, without the handler.
    pub async fn refuse(&self, id: Option<&Id>, error: Error, sender: &FrameSender) {
        // Lets the quick calls that came earlier answer first, which is what a reader expects.
        tokio::task::yield_now().await;
        let revision = *self.session.revision.lock();
        let (frame, kind) = era::refusal(revision, id, error.0.rpc);
        sender.send(frame, kind).await;
    }

    /// Refuses a message of too many values. If it is an answer, the call that asked fails instead.
    pub(super) async fn refuse_undecoded(&self, envelope: &Envelope<'_>, sender: &FrameSender) {
        let fault = Malformed::TooManyValues;
        if let Some(Message::Response { id, .. }) = envelope.intent() {
            return self.session.questions.answer(id, Err(fault.to_string()));
        }
        self.refuse(envelope.request_id(), invalid_request(fault), sender).await;
    }

    /// Refuses a frame that is over the size limit and starts with `head`. A response gets no reply.
    pub async fn refuse_oversized(&self, head: &[u8], id: Option<Id>, sender: &FrameSender) {
        if !self.fail_oversized_answer(head, id.as_ref()) {
            let fault = format!("the frame is {}", self.over_limit());
            self.refuse(id.as_ref(), invalid_request(fault), sender).await;
        }
    }

    /// If a frame over the size limit is a response, fails the call that waits for it and returns
    /// true. Without its id, every call that waits for an answer fails.
    pub fn fail_oversized_answer(&self, head: &[u8], id: Option<&Id>) -> bool {
        let head = String::from_utf8_lossy(head);
        let mut keys = json::skim(&head).map(|(key, _)| key);
        let first = keys.find(|key| matches!(*key, "method" | "params" | "result" | "error"));
        let is_response = matches!(first, Some("result" | "error"));
        if is_response {
            self.session.questions.answer(id, Err(format!("its answer is {}", self.over_limit())));
        }
        is_response
    }

    fn over_limit(&self) -> String {
        let limit = self.runtime.server().max_frame_bytes();
        format!(
            "over {limit} bytes; send less, or raise the server's {}",
            setting("max_frame_bytes")
        )
    }
}

pub(super) fn invalid_request(fault: impl std::fmt::Display) -> Error {
    Error::rpc(code::INVALID_REQUEST, format!("Invalid request: {fault}"))
}
