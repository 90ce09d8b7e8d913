//! The one `ServerHandlerCore`. Every request, on every transport and revision, is routed here.

use std::sync::Arc;

use async_trait::async_trait;
use rust_mcp_schema::{
    GenericResult, RpcError, ServerResult,
    schema_utils::{CustomRequest, NotificationFromClient, RequestFromClient},
};
use rust_mcp_sdk::{McpServer, RequestContext, mcp_server::ServerHandlerCore};
use serde_json::Value;
use tracing::debug;

use super::{
    Call, Object, Result, changes, lifecycle,
    parts::{completion, custom, prompt, resource, tool},
    supervisor::current_call,
};
use crate::traffic::redact::loggable;

pub(super) struct Handler;

#[async_trait]
impl ServerHandlerCore for Handler {
    async fn handle_request(
        &self,
        request: RequestFromClient,
        _context: &RequestContext,
        _runtime: Arc<dyn McpServer>,
    ) -> Result<ServerResult, RpcError> {
        use RequestFromClient as Request;

        let call = &current_call()?;
        debug!("request {} on {}", loggable(call.method()), call.revision());
        if let Some(outcome) = custom::pass_gates(call).await.transpose() {
            return conclude(call, outcome);
        }
        let outcome = match request {
            Request::DiscoverRequest(_) => Ok(lifecycle::discover(call)),
            Request::ListToolsRequest(params) => tool::list(call, params.cursor),
            Request::CallToolRequest(params) => {
                tool::call(call, params.name, params.arguments).await
            }
            Request::ListResourcesRequest(params) => resource::list(call, params.cursor).await,
            Request::ListResourceTemplatesRequest(params) => {
                resource::templates(call, params.cursor)
            }
            Request::ReadResourceRequest(params) => resource::read(call, params.uri).await,
            Request::ListPromptsRequest(params) => prompt::list(call, params.cursor),
            Request::GetPromptRequest(params) => {
                prompt::get(call, params.name, params.arguments).await
            }
            Request::CompleteRequest(params) => {
                completion::complete(call, params.ref_, params.argument).await
            }
            Request::SubscriptionsListenRequest(params) => {
                changes::listen(call, params.notifications).await
            }
            Request::CustomRequest(CustomRequest { method, .. }) => match &*method {
                "initialize" => Ok(lifecycle::initialize(call)),
                "ping" => Ok(Object::new()),
                "logging/setLevel" => lifecycle::set_level(call),
                "resources/subscribe" => lifecycle::subscribe(call),
                "resources/unsubscribe" => lifecycle::unsubscribe(call),
                _ => custom::call(call).await,
            },
        };
        conclude(call, outcome)
    }

    async fn handle_notification(
        &self,
        notification: NotificationFromClient,
        _runtime: Arc<dyn McpServer>,
    ) -> Result<(), RpcError> {
        match notification {
            // The connection has already stopped the work, in the order of the frames.
            NotificationFromClient::CancelledNotification(params) => {
                let reason = params.reason.as_deref().unwrap_or("no reason");
                debug!("cancellation: {}", loggable(reason));
            }
            NotificationFromClient::CustomNotification(notification) => {
                debug!("notification {}", loggable(&notification.method));
                custom::notify(&current_call()?).await;
            }
        }
        Ok(())
    }

    async fn handle_error(&self, error: &RpcError, _: Arc<dyn McpServer>) -> Result<(), RpcError> {
        debug!("error {} from the client: {}", error.code, loggable(&error.message));
        Ok(())
    }
}

/// Puts an outcome into the SDK's open result type, which unlike its others loses no member.
fn conclude(call: &Call, outcome: Result<Object>) -> Result<ServerResult, RpcError> {
    let mut result = outcome.or_else(|error| error.into_outcome(call.revision()))?;
    let result_type = match result.shift_remove("resultType") {
        Some(Value::String(name)) => name,
        _ => "complete".into(),
    };
    Ok(ServerResult::Result(GenericResult { meta: None, result_type, extra: Some(result) }))
}
