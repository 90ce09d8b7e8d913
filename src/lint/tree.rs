//! Lenient ways to look into JSON that may be malformed or masked.

use std::hash::{BuildHasher, Hash};

pub use crate::protocol::json::Json;
use crate::protocol::{MASK_START, json::Kind};

/// State holds hashes in place of wire text, so that its size does not depend on what is sent.
pub fn hash(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

/// Identifies a string or a number, unless it is masked.
pub fn key(value: &Json<'_>) -> Option<u64> {
    text(value).map(hash).or_else(|| (value.kind() == Kind::Number).then(|| hash(value)))
}

/// A string's text, unless it is masked.
pub fn text<'a>(value: &'a Json<'_>) -> Option<&'a str> {
    value.as_str().filter(|text| !text.contains(MASK_START))
}

/// Whether a secret was replaced anywhere in the value.
pub fn has_mask(value: &Json<'_>) -> bool {
    value.all().filter_map(Json::as_str).any(|text| text.contains(MASK_START))
}

/// Roughly how many bytes it takes to keep the value.
pub fn size(value: &Json<'_>) -> usize {
    const BYTES_PER_VALUE: usize = 28;
    BYTES_PER_VALUE * value.count() + value.raw().get().len()
}

/// An object that may be left out when it is empty. `None` for any other value.
pub fn or_empty<'a>(object: &'a Json<'a>) -> Option<&'a Json<'a>> {
    if object.is_null() { Some(Json::empty_object()) } else { object.is_object().then_some(object) }
}

/// A value that may be one item or a list of them.
pub fn one_or_more<'a>(value: &'a Json<'a>) -> impl Iterator<Item = &'a Json<'a>> {
    value.items().chain((value.kind() != Kind::Array).then_some(value))
}
