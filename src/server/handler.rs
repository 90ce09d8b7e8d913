//! The one `ServerHandlerCore`. Every request, on every transport and revision, is routed here.

use std::sync::Arc;

use async_trait::async_trait;
use rust_mcp_schema::{
    GenericResult, RpcError, ServerResult,
    schema_utils::{CustomRequest, NotificationFromClient, RequestFromClient},
};
use rust_mcp_sdk::{McpServer, RequestContext, mcp_server::ServerHandlerCore};
use serde::Deserialize;
use serde_json::{Value, json};
use tracing::debug;

use super::{
    Call, Error, Level, Object, Result,
    builder::Registry,
    changes,
    error::Kind,
    object,
    page::{FIXED, cacheable},
    parts::{completion, custom, prompt, resource, tool},
    runtime::current_call,
};
use crate::{protocol::Revision, traffic::redact::loggable};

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
            return conclude(outcome);
        }
        let outcome = match request {
            Request::DiscoverRequest(_) => Ok(discover(call.registry())),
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
                "initialize" => Ok(initialize(call)),
                "ping" => Ok(Object::new()),
                "logging/setLevel" => set_level(call),
                "resources/subscribe" => subscribe(call),
                "resources/unsubscribe" => unsubscribe(call),
                _ => custom::call(call).await,
            },
        };
        conclude(outcome)
    }

    async fn handle_notification(
        &self,
        notification: NotificationFromClient,
        _runtime: Arc<dyn McpServer>,
    ) -> Result<(), RpcError> {
        match notification {
            // The connection has already stopped the work, in the order of the frames.
            NotificationFromClient::CancelledNotification(params) => {
                debug!(
                    "cancellation: {}",
                    loggable(params.reason.as_deref().unwrap_or("no reason"))
                );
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

fn discover(registry: &Registry) -> Object {
    let mut result = object([(
        "supportedVersions",
        Revision::ALL.iter().rev().map(|revision| revision.as_str()).collect(),
    )]);
    result.extend(introduction(registry));
    cacheable(result, FIXED)
}

fn initialize(call: &Call) -> Object {
    changes::follow_session(call);
    let mut result = object([("protocolVersion", json!(call.revision()))]);
    result.extend(introduction(call.registry()));
    result.insert("serverInfo".into(), call.registry().info.clone());
    result
}

/// The capabilities and instructions, which both eras open with.
fn introduction(registry: &Registry) -> Object {
    let (resources, prompts) = (!registry.resources.is_empty(), !registry.prompts.is_empty());
    let capabilities = [
        ("tools", !registry.tools.is_empty(), json!({ "listChanged": true })),
        ("resources", resources, json!({ "subscribe": true, "listChanged": true })),
        ("prompts", prompts, json!({ "listChanged": true })),
        ("completions", resources || prompts, json!({})),
        ("logging", true, json!({})),
        ("extensions", !registry.capabilities.is_empty(), json!(registry.capabilities)),
    ];
    let offered =
        capabilities.into_iter().filter_map(|(name, on, settings)| on.then_some((name, settings)));
    let mut result = object([("capabilities", offered.collect())]);
    result.extend(registry.instructions.clone().map(|text| ("instructions".into(), text.into())));
    result
}

fn set_level(call: &Call) -> Result<Object> {
    #[derive(Deserialize)]
    struct Params {
        level: Level,
    }
    *call.request.session.log_level.lock() = call.params::<Params>()?.level;
    Ok(Object::new())
}

#[derive(Deserialize)]
struct Subscription {
    uri: String,
}

fn subscribe(call: &Call) -> Result<Object> {
    call.request.session.interests.follow(call, &call.params::<Subscription>()?.uri)?;
    Ok(Object::new())
}

fn unsubscribe(call: &Call) -> Result<Object> {
    call.request.session.interests.unfollow(&call.params::<Subscription>()?.uri);
    Ok(Object::new())
}

/// Puts an outcome into the SDK's open result type, which unlike its others loses no member.
fn conclude(outcome: Result<Object>) -> Result<ServerResult, RpcError> {
    let mut result = outcome.or_else(|error| match *error.0 {
        Kind::InputRequired(result) => Ok(result),
        failure => Err(Error(Box::new(failure)).into_rpc()),
    })?;
    let result_type = match result.shift_remove("resultType") {
        Some(Value::String(name)) => name,
        _ => "complete".into(),
    };
    Ok(ServerResult::Result(GenericResult { meta: None, result_type, extra: Some(result) }))
}
