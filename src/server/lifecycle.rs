//! The requests with which a client opens, and with which one that has a handshake sets up its
//! session.

use serde::Deserialize;
use serde_json::json;

use super::{
    Call, Level, Object, Result,
    builder::Registry,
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
    if let Some(instructions) = &registry.instructions {
        result.insert("instructions".into(), json!(instructions));
    }
    result
}

pub fn set_level(call: &Call) -> Result<Object> {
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

pub fn subscribe(call: &Call) -> Result<Object> {
    call.request.session.interests.follow(call, &call.params::<Subscription>()?.uri)?;
    Ok(Object::new())
}

pub fn unsubscribe(call: &Call) -> Result<Object> {
    call.request.session.interests.unfollow(&call.params::<Subscription>()?.uri);
    Ok(Object::new())
}
