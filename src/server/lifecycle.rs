//! `server/discover`, `initialize` and `logging/setLevel`.

use serde_json::json;

use super::{
    Call, Object, Result,
    builder::Registry,
    call::Request,
    changes, object,
    page::{FIXED, cacheable},
};
use crate::protocol::Revision;

pub fn discover(call: &Call) -> Object {
    let newest_first = Revision::ALL.into_iter().rev().map(Revision::as_str);
    let mut result = object([("supportedVersions", newest_first.collect())]);
    result.extend(introduction(call.registry()));
    cacheable(result, FIXED)
}

pub fn initialize(call: &Call) -> Object {
    let mut result = object([("protocolVersion", json!(call.revision()))]);
    result.extend(introduction(call.registry()));
    result.insert("serverInfo".into(), call.registry().info.clone());
    result
}

/// Opens the session once `initialize` has succeeded, whether the handler or a gate answered it.
pub fn open_session(call: &Call) {
    let Request { session, client, .. } = &*call.request;
    *session.handshake.lock() = Some(client.clone());
    *session.revision.lock() = Some(client.revision);
    changes::forward_to_session(call);
}

/// The members that the results of `initialize` and `server/discover` share.
fn introduction(registry: &Registry) -> Object {
    let (resources, prompts) = (!registry.resources.is_empty(), !registry.prompts.is_empty());
    let capabilities = [
        ("tools", registry.changes.tools.read().are_offered(), json!({ "listChanged": true })),
        ("resources", resources, json!({ "subscribe": true, "listChanged": true })),
        ("prompts", prompts, json!({ "listChanged": true })),
        ("completions", resources || prompts, json!({})),
        ("logging", true, json!({})),
        ("extensions", !registry.capabilities.is_empty(), json!(registry.capabilities)),
    ];
    let offered =
        capabilities.into_iter().filter_map(|(name, on, settings)| on.then_some((name, settings)));
    let mut result = object([("capabilities", offered.collect())]);
    if let Some(instructions) = &registry.instructions {
        result.insert("instructions".into(), json!(instructions));
    }
    result
}

pub fn set_level(call: &Call) -> Result<Object> {
    *call.request.session.log_level.lock() = Some(call.fields(|it| it.required("level"))?);
    Ok(Object::new())
}
