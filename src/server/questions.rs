//! Questions for a client with a handshake. It does not know `input_required` results, so it is
//! sent their questions as real requests, and the handler runs again with its answers.

use std::collections::HashMap;

use futures_util::{TryStreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use rust_mcp_schema::{RequestId, RpcError, ServerResult, schema_utils::ClientJsonrpcRequest};
use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};
use tokio::{sync::oneshot, time::sleep};

use super::{Call, Error, FrameKind, Object, Result, era, limits::INPUT_TIMEOUT, object, request};
use crate::protocol::Id;

/// A result from the client, or the end of a sentence that says why there is none.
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
    /// Passes an answer to the call that waits for it, if one still does.
    pub fn answer(&self, id: &Id, answer: Answer) {
        if let Some(waiting) = self.0.lock().open.remove(id) {
            let _ = waiting.send(answer);
        }
    }

    pub fn open_ids(&self) -> Vec<Id> {
        self.0.lock().open.keys().cloned().collect()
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
            sender.send_now(era::outgoing(
                call.revision(),
                None,
                "notifications/cancelled",
                params,
            ));
        }
    }
}

/// Decodes the `result` or the `error` of a response from the client.
pub(super) fn read_answer(outcome: Result<&RawValue, &RawValue>) -> Answer {
    let unreadable = |error| format!("its answer cannot be read: {error}");
    match outcome {
        Ok(result) => serde_json::from_str(result.get()).map_err(unreadable),
        Err(error) => {
            let error: RpcError = serde_json::from_str(error.get()).map_err(unreadable)?;
            Err(format!("answered with error {}: {}", error.code, error.message))
        }
    }
}

/// Whether the result has questions that this client must be sent as requests.
pub(super) fn must_ask(call: &Call, result: &ServerResult) -> bool {
    call.revision().has_handshake()
        && matches!(result, ServerResult::Result(result) if result.result_type == "input_required")
}

/// Asks the questions of an `input_required` result. Gives the call and request with the answers.
pub(super) async fn next_round(
    call: &Call,
    id: RequestId,
    result: ServerResult,
) -> Result<(Call, ClientJsonrpcRequest)> {
    // If `Call::answer_raw` gave this result, its text is not that of the reply.
    call.request.raw_reply.lock().take();
    let result = json!(result);
    let questions = result["inputRequests"].as_object().into_iter().flatten();
    let asking = questions.map(|(key, question)| async {
        Result::<_>::Ok((key.clone(), ask(call, question).await?))
    });
    // Unordered, so that one failure ends the call while other questions are still open.
    let answers: Object = FuturesUnordered::from_iter(asking).try_collect().await?;
    let mut params: Object = call.params()?;
    params.insert("inputResponses".into(), answers.into());
    params.insert("requestState".into(), result["requestState"].clone());
    let call = Call { request: call.request.clone(), retry: Some(to_raw_value(&params)?.into()) };
    let request = request::decode(&call, &call.fields()?)?;
    Ok((call, ClientJsonrpcRequest::new(id, request)))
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
