//! The size of a schema after a host has dropped keywords from it.

use std::ptr;

use foldhash::HashSet;
use serde_json::Value;

use super::parts::members;
use crate::protocol::subschemas::resolve;

/// What a member adds to its name and its value.
const MEMBER_BYTES: usize = r#""":,"#.len();

/// Its bytes as compact JSON, with only these keywords and only the definitions that it uses.
pub fn kept_bytes(root: &Value, kept: &[&str]) -> usize {
    let (mut bytes, mut counted, mut uncounted) = (0, HashSet::default(), vec![root]);
    while let Some(schema) = uncounted.pop() {
        if !counted.insert(ptr::from_ref(schema)) {
            continue;
        }
        uncounted.extend(schema["$ref"].as_str().and_then(|reference| resolve(root, reference)?));
        // An object has two braces, and one comma fewer than it has members. So has a list.
        bytes += 1;
        for (keyword, value) in members(schema) {
            let own_bytes = match (keyword, value) {
                (keyword, _) if !kept.contains(&keyword) => continue,
                ("$defs" | "definitions", _) => continue,
                ("properties", Value::Object(named)) => {
                    uncounted.extend(named.values());
                    1 + named.keys().map(|name| name.len() + MEMBER_BYTES).sum::<usize>()
                }
                ("anyOf" | "oneOf" | "allOf", Value::Array(listed)) => {
                    uncounted.extend(listed);
                    1 + listed.len()
                }
                ("items" | "additionalProperties", Value::Object(_)) => {
                    uncounted.push(value);
                    0
                }
                _ => value.to_string().len(),
            };
            bytes += keyword.len() + MEMBER_BYTES + own_bytes;
        }
    }
    bytes
}
