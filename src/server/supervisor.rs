//! Wraps the handler: sets the call context, stops cancelled work and contains panics.

use std::{panic::AssertUnwindSafe, pin::pin, sync::Arc};

use async_trait::async_trait;
use futures_util::{FutureExt, TryFutureExt, future::BoxFuture};
use rust_mcp_schema::{
    JsonrpcNotification, RpcError, ServerResult,
    schema_utils::{ClientJsonrpcNotification, ClientJsonrpcRequest},
};
use rust_mcp_sdk::{McpServer, error::SdkResult, mcp_server::McpServerHandler};
use serde::Deserialize;

use super::{
    Call, Object,
    connection::NO_METHOD,
    error::internal,
    handler::{from_sdk, to_sdk},
    limits::MAX_INPUT_ROUNDS,
    permits::run_in_turn,
    questions,
    runtime::PendingCalls,
};
use crate::protocol::json::{self, RawValue};

tokio::task_local! {
    static CALL: Call;
}

/// The call that the handler is running for, which the SDK does not pass to it.
pub(super) fn current_call() -> Result<Call, RpcError> {
    CALL.try_with(Call::clone).map_err(|_| internal("No call is in progress"))
}

pub(super) struct Supervisor {
    pub handler: Arc<dyn McpServerHandler>,
    pub pending: Arc<PendingCalls>,
}

impl Supervisor {
    /// Runs the handler, and again with the answers whenever a client with a handshake is asked.
    async fn run<'a>(
        &'a self,
        mut call: Call,
        mut handling: BoxFuture<'a, Result<ServerResult, RpcError>>,
        runtime: Arc<dyn McpServer>,
    ) -> Result<Object, RpcError> {
        // The rarer paths are boxed, so that the future of a plain request stays small.
        if call.request.id.is_none() {
            let _ = Box::pin(CALL.scope(call.clone(), self.deliver(&call, runtime))).await;
            return Ok(Object::new());
        }
        for _ in 0..MAX_INPUT_ROUNDS {
            let result = CALL.scope(call.clone(), handling.map_ok(from_sdk)).await?;
            let needs_input = || result.get("resultType").is_some_and(|it| it == "input_required");
            if !call.revision().has_handshake() || !needs_input() {
                return Ok(result);
            }
            let again =
                |(call, request)| (call, self.handler.handle_request(request, runtime.clone()));
            let asking = Box::pin(questions::next_round(&call, result.into()).map_ok(again));
            (call, handling) = asking.await.map_err(|error| error.0.rpc)?;
        }
        let message = format!("The request still needs input after {MAX_INPUT_ROUNDS} rounds");
        Err(internal(message))
    }

    /// Gives the handler a notification or an error response, decoded from what the client sent.
    async fn deliver(&self, call: &Call, runtime: Arc<dyn McpServer>) -> SdkResult<()> {
        let message = RawValue::parse(call.envelope()).map(json::to_value).unwrap_or_default();
        if let Some(error) = message.get("error").filter(|_| call.method() == NO_METHOD) {
            let error = RpcError::deserialize(error).unwrap_or_else(|_| RpcError::parse_error());
            return self.handle_error(&error, runtime).await;
        }
        // The SDK's types cannot hold params that are no object.
        let without_params = |_| {
            let notification = JsonrpcNotification::new(call.method().into(), None);
            ClientJsonrpcNotification::CustomNotification(notification)
        };
        let notification = serde_json::from_value(message).unwrap_or_else(without_params);
        self.handle_notification(notification, runtime).await
    }
}

#[async_trait]
impl McpServerHandler for Supervisor {
    /// The SDK's request is large, so it goes into the handler's future before another can hold it.
    fn handle_request<'a: 'f, 'f>(
        &'a self,
        request: ClientJsonrpcRequest,
        runtime: Arc<dyn McpServer>,
    ) -> BoxFuture<'f, Result<ServerResult, RpcError>> {
        let call = self.pending.call(request.request_id());
        let handling = self.handler.handle_request(request, runtime.clone());
        Box::pin(async move {
            let call = call.ok_or_else(RpcError::internal_error)?;
            let work =
                pin!(AssertUnwindSafe(self.run(call.clone(), handling, runtime)).catch_unwind());
            let work = call.request.cancel.run_until_cancelled(run_in_turn(&call, work));
            let failure = match work.await {
                Some(Ok(Ok(outcome))) => return outcome.map(to_sdk),
                Some(Err(no_room)) => return Err(no_room.0.rpc),
                Some(Ok(Err(_))) => "The handler panicked; the server's stderr says where",
                None => "The request was cancelled",
            };
            Err(internal(failure))
        })
    }

    async fn handle_notification(
        &self,
        notification: ClientJsonrpcNotification,
        runtime: Arc<dyn McpServer>,
    ) -> SdkResult<()> {
        self.handler.handle_notification(notification, runtime).await
    }

    async fn handle_error(&self, error: &RpcError, runtime: Arc<dyn McpServer>) -> SdkResult<()> {
        self.handler.handle_error(error, runtime).await
    }
}
