//! Wraps the handler: sets the call context, stops cancelled work and contains panics.

use std::{panic::AssertUnwindSafe, sync::Arc};

use async_trait::async_trait;
use futures_util::FutureExt;
use rust_mcp_schema::{
    RequestId, RpcError, ServerResult,
    schema_utils::{ClientJsonrpcNotification, ClientJsonrpcRequest},
};
use rust_mcp_sdk::{McpServer, error::SdkResult, mcp_server::McpServerHandler};

use super::{
    Call, Error, Result, decode::Fields, era, error::rpc, limits::MAX_INPUT_ROUNDS, questions,
    request, runtime::Flights,
};
use crate::protocol::code;

tokio::task_local! {
    static CALL: Call;
}

/// The call that the handler is running for. The SDK does not tell it.
pub(super) fn current_call() -> Result<Call, RpcError> {
    CALL.try_with(Call::clone).map_err(|_| rpc(code::INTERNAL_ERROR, "No call is in progress"))
}

/// The member in which a notification, which has no id, carries the id of its flight.
pub(super) const FLIGHT_KEY: &str = "flight";

pub(super) struct Supervisor {
    pub handler: Arc<dyn McpServerHandler>,
    pub flights: Arc<Flights>,
}

impl Supervisor {
    /// Runs the handler, and again with the answers whenever an old client has to be asked.
    async fn run_rounds(
        &self,
        mut call: Call,
        mut request: ClientJsonrpcRequest,
        runtime: Arc<dyn McpServer>,
    ) -> Result<ServerResult, RpcError> {
        let id = request.request_id().clone();
        for _ in 0..MAX_INPUT_ROUNDS {
            let result = CALL
                .scope(call.clone(), self.handler.handle_request(request, runtime.clone()))
                .await?;
            if !era::needs_round(&call, &result) {
                return Ok(result);
            }
            let retry = async {
                let call = era::next_round(&call, result).await?;
                let params = Fields::new("params", Some(call.raw_params()?))?;
                Ok((request::decode(&call, id.clone(), &params)?, call))
            };
            // Boxed, so that the many calls that need no input do not carry its state.
            (request, call) = Box::pin(retry).await.map_err(Error::into_rpc)?;
        }
        Err(rpc(
            code::INTERNAL_ERROR,
            format!("The request still needs input after {MAX_INPUT_ROUNDS} rounds"),
        ))
    }
}

async fn supervise<T>(
    call: &Call,
    work: impl Future<Output = Result<T, RpcError>>,
) -> Result<T, RpcError> {
    let work = AssertUnwindSafe(work).catch_unwind();
    match call.request.cancel.run_until_cancelled(work).await {
        Some(Ok(outcome)) => outcome,
        Some(Err(_)) => {
            Err(rpc(code::INTERNAL_ERROR, "The handler panicked; the server's stderr says where"))
        }
        None => Err(rpc(code::INTERNAL_ERROR, "The request was cancelled")),
    }
}

#[async_trait]
impl McpServerHandler for Supervisor {
    async fn handle_request(
        &self,
        request: ClientJsonrpcRequest,
        runtime: Arc<dyn McpServer>,
    ) -> Result<ServerResult, RpcError> {
        let call = self.flights.call(request.request_id()).ok_or_else(RpcError::internal_error)?;
        let outcome = supervise(&call, self.run_rounds(call.clone(), request, runtime)).await;
        if outcome.is_err() {
            Box::pin(questions::withdraw(&call)).await;
        }
        outcome
    }

    async fn handle_notification(
        &self,
        notification: ClientJsonrpcNotification,
        runtime: Arc<dyn McpServer>,
    ) -> SdkResult<()> {
        let ClientJsonrpcNotification::CustomNotification(custom) = &notification else {
            return self.handler.handle_notification(notification, runtime).await;
        };
        let key = custom.params.as_ref().and_then(|params| params.get(FLIGHT_KEY)?.as_i64());
        let id = RequestId::Integer(key.ok_or_else(RpcError::internal_error)?);
        let call = self.flights.call(&id).ok_or_else(RpcError::internal_error)?;
        let handling =
            CALL.scope(call.clone(), self.handler.handle_notification(notification, runtime));
        // Whatever becomes of a notification, there is nobody to tell.
        let _ = supervise(&call, handling.map(Ok)).await;
        self.flights.land(&id, Err(RpcError::internal_error())).await;
        Ok(())
    }

    async fn handle_error(&self, error: &RpcError, runtime: Arc<dyn McpServer>) -> SdkResult<()> {
        self.handler.handle_error(error, runtime).await
    }
}
