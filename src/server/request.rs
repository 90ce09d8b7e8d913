//! From a message's params to the SDK's request types.
//!
//! The type is picked by the method's name. Left to its untagged enums, the SDK would take a known
//! method with bad params for an unknown one. What its types cannot hold, such as fractions in
//! `inputResponses` and in the client's capabilities, stays in the call context.

use rust_mcp_schema::{
    CallToolRequest, CallToolRequestParams, ClientRequest, CompleteRequest, CompleteRequestParams,
    CompleteRequestRef, DiscoverRequest, GetPromptRequest, GetPromptRequestParams, JsonrpcRequest,
    ListPromptsRequest, ListResourceTemplatesRequest, ListResourcesRequest, ListToolsRequest,
    PaginatedRequestParams, PromptReference, ReadResourceRequest, ReadResourceRequestParams,
    RequestId, RequestMetaObject, RequestParams, ResourceTemplateReference,
    SubscriptionsListenRequest, SubscriptionsListenRequestParams,
    schema_utils::ClientJsonrpcRequest,
};

use super::{
    Call, Result,
    decode::{Fields, bad_params},
};
use crate::protocol::Revision;

/// The request that the runtime is given for a call, under an id of our own.
pub(super) fn decode(
    call: &Call,
    id: RequestId,
    params: &Fields<'_>,
) -> Result<ClientJsonrpcRequest> {
    use ClientRequest as Request;

    let meta = RequestMetaObject {
        protocol_version: Revision::LATEST.as_str().into(),
        ..Default::default()
    };
    let paginated =
        |meta| Result::<_>::Ok(PaginatedRequestParams { cursor: params.optional("cursor")?, meta });
    let request_state = params.optional("requestState")?;
    // Only checked here; `Call::ask` reads the answers.
    params.object("inputResponses")?;
    let input_responses = None;
    let request = match call.method() {
        "tools/call" => {
            let (name, arguments) = (params.required("name")?, params.optional("arguments")?);
            let params =
                CallToolRequestParams { name, arguments, meta, input_responses, request_state };
            Request::CallToolRequest(CallToolRequest::new(id, params))
        }
        "tools/list" => Request::ListToolsRequest(ListToolsRequest::new(id, paginated(meta)?)),
        "resources/list" => {
            Request::ListResourcesRequest(ListResourcesRequest::new(id, paginated(meta)?))
        }
        "resources/templates/list" => Request::ListResourceTemplatesRequest(
            ListResourceTemplatesRequest::new(id, paginated(meta)?),
        ),
        "resources/read" => {
            let uri = params.required("uri")?;
            let params = ReadResourceRequestParams { uri, meta, input_responses, request_state };
            Request::ReadResourceRequest(ReadResourceRequest::new(id, params))
        }
        "prompts/list" => {
            Request::ListPromptsRequest(ListPromptsRequest::new(id, paginated(meta)?))
        }
        "prompts/get" => {
            let (name, arguments) = (params.required("name")?, params.optional("arguments")?);
            let params =
                GetPromptRequestParams { name, arguments, meta, input_responses, request_state };
            Request::GetPromptRequest(GetPromptRequest::new(id, params))
        }
        "completion/complete" => {
            let (ref_, argument) = (reference(params)?, params.required("argument")?);
            let params = CompleteRequestParams {
                ref_,
                argument,
                context: params.optional("context")?,
                meta,
            };
            Request::CompleteRequest(CompleteRequest::new(id, params))
        }
        "subscriptions/listen" => {
            let notifications = params.required("notifications")?;
            let params = SubscriptionsListenRequestParams { notifications, meta };
            Request::SubscriptionsListenRequest(SubscriptionsListenRequest::new(id, params))
        }
        "server/discover" => {
            Request::DiscoverRequest(DiscoverRequest::new(id, RequestParams { meta }))
        }
        // A custom method decodes its own params from the call.
        method => {
            return Ok(ClientJsonrpcRequest::Custom(JsonrpcRequest::new(id, method.into(), None)));
        }
    };
    Ok(ClientJsonrpcRequest::Standard(request))
}

fn reference(params: &Fields<'_>) -> Result<CompleteRequestRef> {
    let reference = Fields::new("params.ref", Some(params.required("ref")?))?;
    match &*reference.required::<String>("type")? {
        "ref/prompt" => Ok(PromptReference::new(reference.required("name")?, None).into()),
        "ref/resource" => Ok(ResourceTemplateReference::new(reference.required("uri")?).into()),
        _ => Err(bad_params("params.ref.type".into(), "must be ref/prompt or ref/resource")),
    }
}
