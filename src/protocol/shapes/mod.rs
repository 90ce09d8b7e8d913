//! The one table of message shapes, which serves both the linter and the downgrade.

use serde_json::{Map, Value};

use super::Revision;

/// Rewrites the 2026-07-28 result of `method` into what `revision` defines.
pub fn downgrade_result(_method: &str, result: &mut Map<String, Value>, _revision: Revision) {
    for key in ["resultType", "ttlMs", "cacheScope"] {
        result.shift_remove(key);
    }
}

/// Rewrites the params of a request or notification from the server into what `revision` defines.
pub fn downgrade_params(_method: &str, _params: &mut Map<String, Value>, _revision: Revision) {}
