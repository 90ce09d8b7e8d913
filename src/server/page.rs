//! Pages of lists, and their cache hints.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::Value;

use super::{Call, Object, Result, decode::bad_params, object};

/// How long a client may keep what is fixed when the server is assembled.
pub const FIXED: Duration = Duration::from_secs(5 * 60);

/// The page that follows `cursor`, as a result with the items under `field`.
///
/// `items` are in the order of their keys. A cursor holds the last key that was listed, so it
/// stays valid on another instance and while items come and go.
pub fn page<'a, T>(
    call: &Call,
    field: &str,
    fresh_for: Duration,
    cursor: Option<String>,
    items: impl Iterator<Item = ([&'a str; 2], T)>,
    describe: impl Fn(T) -> Object,
) -> Result<Object> {
    let after = cursor.map(|cursor| position(field, &cursor)).transpose()?;
    let after = after.as_ref().map(|[group, name]| [group.as_str(), name.as_str()]);
    let mut rest = items.skip_while(|(key, _)| Some(*key) <= after);
    let mut last = None;
    let listed = rest.by_ref().take(call.registry().page_size).map(|(key, item)| {
        last = Some(key);
        Value::Object(describe(item))
    });
    let mut result = object([(field, listed.collect())]);
    if rest.next().is_some() {
        let cursor = BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(&(field, last))?);
        result.insert("nextCursor".into(), cursor.into());
    }
    Ok(cacheable(result, fresh_for))
}

fn position(field: &str, cursor: &str) -> Result<[String; 2]> {
    let decoded = BASE64_URL_SAFE_NO_PAD.decode(cursor).ok();
    match decoded.and_then(|json| serde_json::from_slice::<(String, _)>(&json).ok()) {
        Some((list, key)) if list == field => Ok(key),
        _ => Err(bad_params(
            "params.cursor".into(),
            "is not a nextCursor of this list; leave it out to get the first page",
        )),
    }
}

/// Adds cache hints. They are always private, since grants make results differ between callers.
pub fn cacheable(mut result: Object, fresh_for: Duration) -> Object {
    let millis = u64::try_from(fresh_for.as_millis()).unwrap_or(u64::MAX);
    result.extend(object([("ttlMs", millis.into()), ("cacheScope", "private".into())]));
    result
}
