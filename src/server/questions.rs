//! Questions for a client with a handshake. It does not know `input_required` results, so it is
//! sent their questions as real requests, and the handler runs again with its answers.

use std::collections::HashMap;

use futures_util::{TryStreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use rust_mcp_schema::{RequestId, RpcError, schema_utils::ClientJsonrpcRequest};
use serde_json::Value;
use tokio::{sync::oneshot, time::sleep};

use super::{Call, Error, FrameKind, Object, Result, era, limits::INPUT_TIMEOUT, object, request};
use crate::protocol::{
    Id,
    json::{RawBuf, RawValue},
};

/// The client's result, or why there is none, worded to follow "The client was sent X and".
type Answer = Result<Value, String>;

/// The unanswered questions of one session.
#[derive(Default)]
pub(super) struct Questions(Mutex<State>);

#[derive(Default)]
struct State {
    last_id: u64,
    open: HashMap<Id, oneshot::Sender<Answer>>,
}

impl Questions {
    /// Passes an answer to the call that waits for it or, without an id, to every call that waits.
    pub fn answer(&self, id: Option<&Id>, answer: Answer) {
        let mut state = self.0.lock();
        for (_, waiting) in state.open.extract_if(|own, _| id.is_none_or(|id| id == own)) {
            let _ = waiting.send(answer.clone());
        }
    }
}

/// Cancels a question that is still unanswered when dropped, so that the client closes its dialog.
struct CancelOnDrop<'a>(&'a Call, Id);

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        let Self(call, id) = self;
        let session = &call.request.session;
        // Not `Call::notify`, which sends nothing for a cancelled call.
        if session.questions.0.lock().open.remove(id).is_some()
            && !session.closing.is_cancelled()
            && let Some(sender) = &*call.request.sender.lock()
        {
            let reason = "The request that asked this has ended";
            let params = object([("requestId", id.to_value()), ("reason", reason.into())]);
            let frame = era::outgoing(call.revision(), None, "notifications/cancelled", params);
            sender.send_now(frame);
        }
    }
}

/// Decodes the `result` or the `error` of a response from the client.
pub(super) fn read_answer(outcome: Result<&RawValue, &RawValue>) -> Answer {
    let unreadable = |error| format!("its answer cannot be read: {error}");
    match outcome {
        Ok(result) => result.decode().map_err(unreadable),
        Err(error) => {
            let error: RpcError = error.decode().map_err(unreadable)?;
            Err(format!("answered with error {}: {}", error.code, error.message))
        }
    }
}

/// Asks the questions of an `input_required` result. Gives the call and request with the answers.
pub(super) async fn next_round(call: &Call, result: Value) -> Result<(Call, ClientJsonrpcRequest)> {
    // A raw `input_required` result must not be sent in place of the final one.
    call.request.spelled.lock().take();
    let questions = result["inputRequests"].as_object().into_iter().flatten();
    let asking = questions.map(|(key, question)| async {
        Result::<_>::Ok((key.clone(), ask(call, question).await?))
    });
    // Unordered, so that one failure ends the call while other questions are still open.
    let answers: Object = FuturesUnordered::from_iter(asking).try_collect().await?;
    let mut params: Object = call.params()?;
    params.insert("inputResponses".into(), answers.into());
    params.insert("requestState".into(), result["requestState"].clone());
    let call = Call { request: call.request.clone(), retry: Some(RawBuf::encode(&params)?.into()) };
    let request = call.fields(|params| request::decode(&call, params))?;
    Ok((call, ClientJsonrpcRequest::new(RequestId::Integer(0), request)))
}

async fn ask(call: &Call, question: &Value) -> Result<Value> {
    let method = question["method"].as_str().unwrap_or_default();
    let params = question["params"].as_object().cloned().unwrap_or_default();
    let (session, (waiting, answered)) = (&call.request.session, oneshot::channel());
    let open = {
        let mut state = session.questions.0.lock();
        state.last_id += 1;
        let id = Id::from(state.last_id);
        state.open.insert(id.clone(), waiting);
        CancelOnDrop(call, id)
    };
    let frame = era::outgoing(call.revision(), Some(&open.1), method, params);
    call.send(frame, FrameKind::Interim).await;
    let failure = tokio::select! {
        biased;
        Ok(answer) = answered => match answer {
            Ok(result) => return Ok(result),
            Err(failure) => failure,
        },
        () = session.closing.cancelled() => "went away before it answered".into(),
        () = sleep(INPUT_TIMEOUT) => "did not answer in time".into(),
    };
    Err(Error::failed(format!("The client was sent {method} and {failure}")))
}
