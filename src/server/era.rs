//! The era bridge. The handler speaks 2026-07-28; this lets clients that open with `initialize`
//! use it too, and gives each client only what its revision defines.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{TryStreamExt, stream::FuturesUnordered};
use rust_mcp_schema::{GenericResult, RpcError, ServerResult};
use serde_json::{Value, json, value::RawValue};

use super::{
    Call, Error, FrameKind, Level, Object, Result,
    call::Request,
    decode::{Fields, bad_params},
    error::quoted,
    object, questions,
    session::Session,
    to_object,
};
use crate::protocol::{
    Id, Revision, code, edit,
    frame::{self, Body},
    json::{self, Kind},
    meta, shapes,
};

/// The eras in which a method of the protocol itself exists.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Eras {
    Handshake,
    Stateless,
    Both,
}

/// `None` for a custom method.
pub(super) fn eras_of(method: &str) -> Option<Eras> {
    match method {
        "tools/call"
        | "tools/list"
        | "resources/list"
        | "resources/templates/list"
        | "resources/read"
        | "prompts/list"
        | "prompts/get"
        | "completion/complete" => Some(Eras::Both),
        "initialize"
        | "ping"
        | "logging/setLevel"
        | "resources/subscribe"
        | "resources/unsubscribe" => Some(Eras::Handshake),
        "server/discover" | "subscriptions/listen" => Some(Eras::Stateless),
        _ => None,
    }
}

/// What a client has declared, in its handshake or on one request. It stays undecoded, since the
/// SDK's types refuse settings that the specification allows.
pub(super) struct Client {
    pub revision: Revision,
    pub capabilities: Option<Box<RawValue>>,
    pub info: Option<Box<RawValue>>,
}

impl Client {
    /// A client that has declared nothing.
    pub fn unknown(revision: Revision) -> Self {
        Self { revision, capabilities: None, info: None }
    }

    fn declared(
        revision: Revision,
        fields: &Fields<'_>,
        capabilities: &str,
        info: &str,
    ) -> Result<Arc<Self>> {
        let capabilities = fields.object(capabilities)?.map(RawValue::to_owned);
        let info = fields.object(info)?.map(RawValue::to_owned);
        Ok(Arc::new(Self { revision, capabilities, info }))
    }
}

/// Who a request is from: its own `_meta` says, or else the session's handshake. `initialize` is
/// noted here, in the order of the frames, so that requests piped in behind it are understood.
/// `stateless` is set where the transport has already established that era.
pub(super) fn identify(
    session: &Session,
    method: &str,
    params: &Fields<'_>,
    request_meta: &Fields<'_>,
    stateless: bool,
) -> Result<Arc<Client>> {
    let handshake = session.handshake.lock().clone();
    let version: Option<String> = request_meta.optional(meta::VERSION)?;
    let restates_handshake = version.as_deref().is_none_or(|version| {
        handshake.as_ref().is_some_and(|client| client.revision.as_str() == version)
    });
    let eras = eras_of(method);
    if stateless || !restates_handshake {
        let client = stateless_client(request_meta)?;
        *session.revision.lock() = Some(client.revision);
        return match eras {
            Some(Eras::Handshake) => Err(absent_from(client.revision, method)),
            _ => Ok(client),
        };
    }
    if method == "initialize" {
        let asked = params.required::<String>("protocolVersion")?.parse().ok();
        let revision = asked
            .filter(|asked: &Revision| asked.has_handshake())
            .unwrap_or(Revision::LATEST_HANDSHAKE);
        let client = Client::declared(revision, params, "capabilities", "clientInfo")?;
        *session.handshake.lock() = Some(client.clone());
        *session.revision.lock() = Some(revision);
        return Ok(client);
    }
    match (handshake, eras) {
        (Some(client), Some(Eras::Stateless)) => Err(absent_from(client.revision, method)),
        (Some(client), _) => Ok(client),
        (None, _) if method == "ping" => Ok(Arc::new(Client::unknown(Revision::LATEST_HANDSHAKE))),
        (None, None) if !session.server.0.methods.contains_key(method) => {
            Err(Error::method_not_found(method))
        }
        (None, _) => Err(bad_params(
            "params._meta".into(),
            &format!(
                "needs {:?} and {:?}, as there was no handshake; send initialize first, \
                 or put both on each request",
                meta::VERSION,
                meta::CAPABILITIES
            ),
        )),
    }
}

fn stateless_client(request_meta: &Fields<'_>) -> Result<Arc<Client>> {
    let version: String = request_meta.required(meta::VERSION)?;
    if version != Revision::LATEST.as_str() {
        return Err(unsupported_version(&version));
    }
    request_meta.required::<&RawValue>(meta::CAPABILITIES)?;
    Client::declared(Revision::LATEST, request_meta, meta::CAPABILITIES, meta::CLIENT_INFO)
}

/// Refuses a request that states a version other than the stateless one.
pub fn unsupported_version(requested: &str) -> Error {
    let supported: Vec<_> = Revision::ALL.into_iter().rev().collect();
    let message = format!(
        "Unsupported protocol version {}; use {}, or open with initialize for an earlier one",
        quoted(requested),
        Revision::LATEST
    );
    Error::rpc(code::UNSUPPORTED_VERSION, message)
        .with_data(json!({ "supported": supported, "requested": requested }))
}

fn absent_from(revision: Revision, method: &str) -> Error {
    let message = format!("Method not found: '{method}' does not exist in revision {revision}");
    Error::rpc(code::METHOD_NOT_FOUND, message)
}

/// The least severe log message that the client wants from this request.
pub(super) fn log_threshold(request: &Request) -> Option<Level> {
    if request.client.revision.has_handshake() {
        Some(*request.session.log_level.lock())
    } else {
        request.log_level
    }
}

/// Whether the result asks for input in a way that this client does not know.
pub(super) fn needs_round(call: &Call, result: &ServerResult) -> bool {
    call.revision().has_handshake()
        && matches!(result, ServerResult::Result(result) if result.result_type == "input_required")
}

/// Turns an `input_required` result into real requests to an old client, and gives the call that
/// retries with its answers.
pub(super) async fn next_round(call: &Call, result: ServerResult) -> Result<Call> {
    call.request.raw_reply.lock().take();
    let result = json!(result);
    let inputs = result["inputRequests"].as_object().into_iter().flatten();
    let asking = inputs.map(|(key, question)| async move {
        let method = question["method"].as_str().unwrap_or_default();
        let params = question["params"].as_object().cloned().unwrap_or_default();
        Result::<_>::Ok((key.clone(), questions::ask(call, method, params).await?))
    });
    // Unordered, so that one failure ends the call while other questions are still open.
    let answers: Object = FuturesUnordered::from_iter(asking).try_collect().await?;
    let mut params: Object = call.params()?;
    params.insert("inputResponses".into(), answers.into());
    params.insert("requestState".into(), result["requestState"].clone());
    let retry = Some(serde_json::value::to_raw_value(&params)?.into());
    Ok(Call { request: call.request.clone(), retry })
}

/// A request (with an id) or a notification from the server.
pub(super) fn outgoing(
    revision: Revision,
    id: Option<u64>,
    method: &str,
    mut params: Object,
) -> Bytes {
    if revision.has_handshake() {
        shapes::downgrade_params(method, &mut params, revision);
    }
    let id = id.map(|id| id.to_string());
    let params = (!params.is_empty()).then_some(Value::Object(params));
    frame::call(id.as_deref(), method, params.as_ref().map(Body::Value))
}

/// The reply to a call.
pub(super) fn reply(call: &Call, outcome: Result<ServerResult, RpcError>) -> (Bytes, FrameKind) {
    let (id, revision) = (call.request.id.as_ref(), call.revision());
    let raw = call.request.raw_reply.lock().take();
    let respond =
        |outcome: Result<Body<'_>, Body<'_>>| frame::response(id.map(Id::as_json), outcome);
    let mut result = match (outcome, &raw) {
        (Ok(result), _) => members(result),
        (Err(error), None) => return refusal(Some(revision), id, error),
        (Err(error), Some(raw)) => {
            return (
                respond(Err(Body::Text(&json::compact(raw.get())))),
                FrameKind::Error(error.code),
            );
        }
    };
    if revision.has_handshake() {
        shapes::downgrade_result(call.method(), &mut result, revision);
    } else if let Value::Object(own) = result.entry("_meta").or_insert_with(|| Object::new().into())
    {
        own.insert(meta::SERVER_INFO.into(), call.registry().info.clone());
    }
    let frame = match raw {
        None => respond(Ok(Body::Value(&result.into()))),
        Some(raw) if Kind::of(&raw) == Kind::Object => {
            respond(Ok(Body::Text(&edit::respell(&result.into(), Some(&raw)))))
        }
        Some(raw) => respond(Ok(Body::Text(&json::compact(raw.get())))),
    };
    (frame, FrameKind::Result)
}

fn members(result: ServerResult) -> Object {
    let ServerResult::Result(GenericResult { result_type, extra: Some(mut members), .. }) = result
    else {
        return to_object(result).unwrap_or_default();
    };
    members.insert("resultType".into(), result_type.into());
    members
}

/// An error response. JSON-RPC spells an unknown id as null; from 2025-11-25, MCP leaves it out.
pub(super) fn refusal(
    revision: Option<Revision>,
    id: Option<&Id>,
    error: RpcError,
) -> (Bytes, FrameKind) {
    let id = id.map(Id::as_json).or((revision < Some(Revision::V2025_11_25)).then_some("null"));
    let mut body = object([("code", error.code.into()), ("message", error.message.into())]);
    if let Some(data) = error.data {
        body.insert("data".into(), data);
    }
    (frame::response(id, Err(Body::Value(&body.into()))), FrameKind::Error(error.code))
}
