//! The one `ServerHandlerCore`. Every request, on every transport and revision, is routed here.

use std::sync::Arc;

use async_trait::async_trait;
use rust_mcp_schema::{
    GenericResult, RpcError, ServerResult,
    schema_utils::{NotificationFromClient, RequestFromClient},
};
use rust_mcp_sdk::{McpServer, RequestContext, mcp_server::ServerHandlerCore};
use tracing::{Level, debug, enabled};

use super::{
    Call, Object, Result, changes, era, lifecycle,
    parts::{completion, custom, prompt, resource, tool},
    supervisor::current_call,
};
use crate::traffic::redact::{loggable, masked, printable};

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
        log_envelope("request", call);
        let finish =
            |outcome: Result<_>| outcome.or_else(|error| error.into_outcome(call.revision()));
        era::check_method(call).map_err(|error| error.0.rpc)?;
        if let Some(outcome) = custom::run_gates(call).await.transpose() {
            return finish(outcome).map(to_sdk);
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
            Request::GetPromptRequest(params) => prompt::get(call, params).await,
            Request::CompleteRequest(params) => {
                completion::complete(call, params.ref_, params.argument).await
            }
            Request::SubscriptionsListenRequest(params) => {
                changes::listen(call, params.notifications).await
            }
            // The SDK knows only 2026-07-28, so to it the methods of older revisions are custom.
            Request::CustomRequest(request) => match &*request.method {
                "initialize" => Ok(lifecycle::initialize(call)),
                "ping" => Ok(Object::new()),
                "logging/setLevel" => lifecycle::set_level(call),
                "resources/subscribe" => changes::subscribe(call),
                "resources/unsubscribe" => changes::unsubscribe(call),
                _ => custom::call(call).await,
            },
        };
        finish(outcome).map(to_sdk)
    }

    async fn handle_notification(
        &self,
        notification: NotificationFromClient,
        _runtime: Arc<dyn McpServer>,
    ) -> Result<(), RpcError> {
        let call = &current_call()?;
        log_envelope("notification", call);
        let verdict = custom::run_gates(call).await;
        match notification {
            // The connection has already cancelled the call, before it read the next frame.
            NotificationFromClient::CancelledNotification(_) => {}
            NotificationFromClient::CustomNotification(_) => custom::notify(call, verdict).await,
        }
        Ok(())
    }

    /// The connection has already given the error to the call that asked the client.
    async fn handle_error(&self, _: &RpcError, _: Arc<dyn McpServer>) -> Result<(), RpcError> {
        log_envelope("error", &current_call()?);
        Ok(())
    }
}

/// The recording masks the line, as it knows the secrets of the headers and of earlier messages.
fn log_envelope(kind: &'static str, call: &Call) {
    if !enabled!(Level::DEBUG) {
        return;
    }
    let (method, revision) = (loggable(call.method()), call.revision());
    let log =
        move |envelope: &str| debug!("{kind} {method} on {revision}: {}", printable(envelope));
    match &call.request.session.recording {
        Some(recording) => recording.mask(call.envelope().into(), log),
        None => log(&masked(call.envelope())),
    }
}

/// Results pass through the SDK in its generic type, as the others drop members that they lack.
pub(super) fn to_sdk(result: Object) -> ServerResult {
    ServerResult::Result(GenericResult { extra: Some(result), ..GenericResult::default() })
}

pub(super) fn from_sdk(result: ServerResult) -> Object {
    let ServerResult::Result(result) = result else { return Object::new() };
    result.extra.unwrap_or_default()
}
