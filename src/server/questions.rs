//! The requests that the server sends to a client with a handshake, until they are answered.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use rust_mcp_schema::RpcError;
use serde_json::Value;
use tokio::{sync::oneshot, time::sleep};

use super::{Call, Error, FrameKind, Object, Result, era, limits::INPUT_TIMEOUT, object};
use crate::protocol::Id;

/// The questions of one session.
#[derive(Default)]
pub(super) struct Questions(Mutex<State>);

#[derive(Default)]
struct State {
    last_id: u64,
    open: BTreeMap<u64, Question>,
}

struct Question {
    asker: Call,
    answer: oneshot::Sender<Result<Value, RpcError>>,
}

impl Questions {
    /// Passes the client's response to the call that waits for it, if one still does.
    pub fn answer(&self, id: &Id, outcome: Result<Value, RpcError>) {
        let Ok(id) = id.as_json().parse() else { return };
        if let Some(question) = self.0.lock().open.remove(&id) {
            let _ = question.answer.send(outcome);
        }
    }

    /// Fails every open question, for an answer whose id could not be read.
    pub fn fail_all(&self, error: &RpcError) {
        for question in std::mem::take(&mut self.0.lock().open).into_values() {
            let _ = question.answer.send(Err(error.clone()));
        }
    }

    fn open(&self, question: Question) -> u64 {
        let mut state = self.0.lock();
        state.last_id += 1;
        let id = state.last_id;
        state.open.insert(id, question);
        id
    }

    /// Forgets the open questions of a call, and gives their ids.
    fn abandon(&self, call: &Call) -> Vec<u64> {
        let mut state = self.0.lock();
        let is_own = |_: &u64, open: &mut Question| Arc::ptr_eq(&open.asker.request, &call.request);
        state.open.extract_if(.., is_own).map(|(id, _)| id).collect()
    }
}

/// Sends the client a request as part of a call, and waits for its answer. A call that fails or is
/// cancelled after this must [`withdraw`].
pub(super) async fn ask(call: &Call, method: &str, params: Object) -> Result<Value> {
    let session = &call.request.session;
    let (answer, answered) = oneshot::channel();
    let id = session.questions.open(Question { asker: call.clone(), answer });
    call.send(era::outgoing(call.revision(), Some(id), method, params), FrameKind::Interim).await;
    let failure = tokio::select! {
        biased;
        Ok(answer) = answered => match answer {
            Ok(result) => return Ok(result),
            Err(error) => format!("answered with error {}: {}", error.code, error.message),
        },
        () = session.closing.cancelled() => "went away before it answered".into(),
        () = sleep(INPUT_TIMEOUT) => "did not answer in time".into(),
    };
    Err(Error::failed(format!("The client was sent {method} and {failure}")))
}

/// Cancels the questions that a call has left open, so that the client closes its dialogs.
pub(super) async fn withdraw(call: &Call) {
    let session = &call.request.session;
    let abandoned = session.questions.abandon(call);
    // Not `Call::notify`, which sends nothing for a cancelled call.
    let sender = call.request.sender.lock().clone();
    let Some(sender) = sender.filter(|_| !session.closing.is_cancelled()) else { return };
    for id in abandoned {
        let reason = "The request that asked this has ended";
        let params = object([("requestId", id.into()), ("reason", reason.into())]);
        let frame = era::outgoing(call.revision(), None, "notifications/cancelled", params);
        sender.send(frame, FrameKind::Interim).await;
    }
}
