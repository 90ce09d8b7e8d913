//! From a request's params to the SDK's request types.
//!
//! The type is picked by the method's name. Left to its untagged enums, the SDK would take a known
//! method with bad params for an unknown one. What its types cannot hold, such as fractions in
//! `inputResponses` and in the client's capabilities, stays in the call context.

use rust_mcp_schema::{
    CallToolRequestParams, CompleteRequestParams, CompleteRequestRef, GetPromptRequestParams,
    PaginatedRequestParams, PromptReference, ReadResourceRequestParams, RequestMetaObject,
    RequestParams, ResourceTemplateReference, SubscriptionsListenRequestParams,
    schema_utils::{CustomRequest, RequestFromClient as Request},
};

use super::{
    Call, Object, Result,
    decode::{Fields, bad_params},
    era,
};
use crate::protocol::{Revision, json::RawValue};

/// The request that the runtime is given for a call.
pub(super) fn decode(call: &Call, params: &Fields<'_>) -> Result<Request> {
    // The handler refuses a method that this client cannot call, whatever is wrong with its params.
    typed(call, params).or_else(|error| match era::check_method(call) {
        Ok(()) => Err(error),
        Err(_) => Ok(custom(call)),
    })
}

pub(super) fn custom(call: &Call) -> Request {
    let params = call.params().ok().filter(|params: &Object| !params.is_empty());
    Request::CustomRequest(CustomRequest { method: call.method().into(), params })
}

fn typed(call: &Call, params: &Fields<'_>) -> Result<Request> {
    let protocol_version = Revision::LATEST.as_str().into();
    let meta = RequestMetaObject { protocol_version, ..Default::default() };
    let page =
        |meta| params.optional("cursor").map(|cursor| PaginatedRequestParams { cursor, meta });
    // The answers are only checked here; `Call::ask` reads them.
    params.check_object("inputResponses")?;
    let (input_responses, request_state) = (None, params.optional("requestState")?);
    Ok(match call.method() {
        "tools/call" => {
            let (name, arguments) = (params.required("name")?, params.members("arguments")?);
            let params =
                CallToolRequestParams { name, arguments, meta, input_responses, request_state };
            Request::CallToolRequest(params)
        }
        "tools/list" => Request::ListToolsRequest(page(meta)?),
        "resources/list" => Request::ListResourcesRequest(page(meta)?),
        "resources/templates/list" => Request::ListResourceTemplatesRequest(page(meta)?),
        "resources/read" => {
            let uri = params.required("uri")?;
            let params = ReadResourceRequestParams { uri, meta, input_responses, request_state };
            Request::ReadResourceRequest(params)
        }
        "prompts/list" => Request::ListPromptsRequest(page(meta)?),
        "prompts/get" => {
            let (name, arguments) = (params.required("name")?, params.optional("arguments")?);
            let params =
                GetPromptRequestParams { name, arguments, meta, input_responses, request_state };
            Request::GetPromptRequest(params)
        }
        "completion/complete" => {
            let (ref_, argument) = (reference(params)?, params.required("argument")?);
            let context = params.optional("context")?;
            Request::CompleteRequest(CompleteRequestParams { ref_, argument, context, meta })
        }
        "subscriptions/listen" => {
            let notifications = params.required("notifications")?;
            let params = SubscriptionsListenRequestParams { notifications, meta };
            Request::SubscriptionsListenRequest(params)
        }
        "server/discover" => Request::DiscoverRequest(RequestParams { meta }),
        _ => custom(call),
    })
}

fn reference(params: &Fields<'_>) -> Result<CompleteRequestRef> {
    params.required::<&RawValue>("ref")?;
    let reference = Fields::new("params.ref", params.object.get("ref"))?;
    match &*reference.required::<String>("type")? {
        "ref/prompt" => Ok(PromptReference::new(reference.required("name")?, None).into()),
        "ref/resource" => Ok(ResourceTemplateReference::new(reference.required("uri")?).into()),
        _ => Err(bad_params("params.ref.type".into(), "must be ref/prompt or ref/resource")),
    }
}
