//! The era bridge. The handler speaks 2026-07-28; this lets clients that open with `initialize`
//! use it too, and gives each client only what its revision defines.

use std::sync::Arc;

use bytes::Bytes;
use rust_mcp_schema::RpcError;
use serde_json::{Value, json};

use super::{
    Call, Error, FrameKind, Object, Result,
    builder::Registry,
    call::Spelled,
    decode::{Fields, bad_params},
    error::quoted,
    limits::MAX_HANDSHAKE_BYTES,
    object,
    session::Session,
};
use crate::protocol::{
    Id, Revision, code, edit,
    frame::{self, Body},
    json::{self, Kind, RawBuf},
    meta, shapes,
};

/// The client that a request is from.
#[derive(Clone)]
pub(super) struct Client {
    pub revision: Revision,
    /// False if there was neither a handshake nor `_meta`, so that the revision is a guess.
    pub is_declared: bool,
    /// The params of its `initialize`. They stay undecoded, since the SDK's types refuse settings
    /// that the specification allows.
    pub handshake: Option<Arc<RawBuf>>,
}

impl Client {
    pub fn undeclared(revision: Revision) -> Self {
        Self { revision, is_declared: false, handshake: None }
    }
}

/// The client as the request's `_meta` or `initialize` params describe it, or else as the session's
/// handshake did. With `stateless`, the transport has already ruled out a handshake.
pub(super) fn identify(
    session: &Session,
    method: &str,
    params: &Fields<'_>,
    request_meta: &Fields<'_>,
    stateless: bool,
) -> Result<Client> {
    let handshake = session.handshake.lock().clone();
    let version = request_meta.text(meta::VERSION)?;
    let restates_handshake = version.is_none_or(|version| {
        handshake.as_ref().is_some_and(|client| client.revision.as_str() == version)
    });
    let (revision, fields, capabilities, info) = if stateless || !restates_handshake {
        let version = version.ok_or_else(|| request_meta.missing(meta::VERSION))?;
        if version != Revision::LATEST.as_str() {
            return Err(unsupported_version(version));
        }
        if request_meta.raw(meta::CAPABILITIES).is_none() {
            return Err(request_meta.missing(meta::CAPABILITIES));
        }
        *session.revision.lock() = Some(Revision::LATEST);
        (Revision::LATEST, request_meta, meta::CAPABILITIES, meta::CLIENT_INFO)
    } else if method == "initialize" {
        if params.object.raw().get().len() > MAX_HANDSHAKE_BYTES {
            let fault =
                format!("takes over {} KiB; link to large icons", MAX_HANDSHAKE_BYTES >> 10);
            return Err(bad_params("params".into(), &fault));
        }
        let asked = params.required::<String>("protocolVersion")?.parse().ok();
        let revision = asked.filter(|asked: &Revision| asked.has_handshake());
        (revision.unwrap_or(Revision::LATEST_HANDSHAKE), params, "capabilities", "clientInfo")
    } else {
        return Ok(handshake.unwrap_or_else(|| Client::undeclared(Revision::LATEST_HANDSHAKE)));
    };
    fields.check_object(capabilities).and(fields.check_object(info))?;
    let handshake = revision.has_handshake().then(|| params.object.raw().to_owned().into());
    Ok(Client { revision, is_declared: true, handshake })
}

/// Refuses a method that the caller's revision lacks, and all but `ping` from an undeclared client.
pub(super) fn check_method(call: &Call) -> Result<()> {
    let (name, revision) = (call.method(), call.revision());
    let core = shapes::Method::core_request(name, revision);
    if !call.request.client.is_declared && name != "ping" {
        if core.is_none() && !call.registry().methods.contains_key(name) {
            return Err(Error::method_not_found(name));
        }
        let (version, capabilities) = (meta::VERSION, meta::CAPABILITIES);
        let fault = format!(
            "needs {version:?} and {capabilities:?}, as there was no handshake; \
             send initialize first, or put both on each request"
        );
        return Err(bad_params("params._meta".into(), &fault));
    }
    if core.is_some_and(|method| !method.revisions.contains(revision)) {
        let message = format!("Method not found: '{name}' does not exist in revision {revision}");
        return Err(Error::rpc(code::METHOD_NOT_FOUND, message));
    }
    Ok(())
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

/// A request (with an id) or a notification from the server.
pub(super) fn outgoing(
    revision: Revision,
    id: Option<&Id>,
    method: &str,
    mut params: Object,
) -> Bytes {
    shapes::downgrade_params(method, &mut params, revision);
    let params = (!params.is_empty()).then_some(Value::Object(params));
    frame::call(id.map(Id::as_json), method, params.as_ref().map(Body::Value))
}

/// The reply to a call.
pub(super) fn reply(call: &Call, outcome: Result<Object, RpcError>) -> (Bytes, FrameKind) {
    let (id, spelled) = (call.request.id.as_ref(), call.request.spelled.lock().take());
    let id_text = id.map(Id::as_json);
    let kind =
        outcome.as_ref().map_or_else(|error| FrameKind::Error(error.code), |_| FrameKind::Result);
    let frame = match (outcome, &spelled) {
        (Ok(mut result), Some(Spelled::Whole(raw))) if Kind::of(raw) == Kind::Object => {
            let added = adapt(call, &mut result).into_iter().flatten();
            result.extend(added.map(|(key, text)| (key.into(), text.parse().unwrap_or_default())));
            frame::response(id_text, Ok(Body::Text(&edit::respell(&result.into(), Some(raw)))))
        }
        (outcome, Some(Spelled::Whole(raw))) => {
            let text = Body::Text(&json::compact(raw.get()));
            frame::response(id_text, outcome.and(Ok(text)).or(Err(text)))
        }
        (Err(error), _) => return refusal(Some(call.revision()), id, error),
        (Ok(mut result), _) => {
            let [kind, meta] = adapt(call, &mut result)
                .map(|added| added.map(|(key, text)| (key, Body::Text(text))));
            let [content, structured] = match &spelled {
                Some(Spelled::Output { texts, structured }) => [
                    texts.as_ref().map(|texts| ("content", Body::TextBlocks(texts))),
                    structured.as_ref().map(|it| ("structuredContent", Body::Text(it.get()))),
                ],
                _ => [None, None],
            };
            let more = [content, structured, kind, meta];
            frame::response(id_text, Ok(Body::Extended(&result, &more)))
        }
    };
    (frame, kind)
}

/// Makes a result what the caller's revision defines, and gives the members that it still lacks.
fn adapt<'a>(call: &'a Call, result: &mut Object) -> [Option<(&'a str, &'a str)>; 2] {
    if call.revision().has_handshake() {
        shapes::downgrade_result(call.method(), result, call.revision());
        return [None, None];
    }
    let Registry { info, result_meta, .. } = call.registry();
    if let Some(Value::Object(own)) = result.get_mut("_meta") {
        own.insert(meta::SERVER_INFO.into(), info.clone());
    }
    let defaults = [("resultType", r#""complete""#), ("_meta", &**result_meta)];
    defaults.map(|member @ (key, _)| (!result.contains_key(key)).then_some(member))
}

/// An error response. JSON-RPC spells an unknown id as null; from 2025-11-25, MCP leaves it out.
pub(super) fn refusal(
    revision: Option<Revision>,
    id: Option<&Id>,
    error: RpcError,
) -> (Bytes, FrameKind) {
    let id = id.map(Id::as_json).or((revision < Some(Revision::V2025_11_25)).then_some("null"));
    let mut body = object([("code", error.code.into()), ("message", error.message.into())]);
    body.extend(error.data.map(|data| ("data".into(), data)));
    (frame::response(id, Err(Body::Value(&body.into()))), FrameKind::Error(error.code))
}
