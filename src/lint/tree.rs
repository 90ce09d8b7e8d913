//! Decoded JSON that borrows from its frame, and lenient ways to look into it.

use std::{
    hash::{BuildHasher, Hash},
    sync::LazyLock,
};

use crate::protocol::{MASK_START, json::Kind};

/// Looking up what is not there gives null.
pub type Json<'a> = serde_json_borrow::Value<'a>;

/// State holds hashes in place of wire text, so that its size does not depend on what is sent.
pub fn hash(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

/// Identifies a string or a number, unless it is masked.
pub fn key(value: &Json<'_>) -> Option<u64> {
    text(value).map(hash).or_else(|| value.is_number().then(|| hash(value)))
}

/// A string's text, unless it is masked.
pub fn text<'a>(value: &'a Json<'_>) -> Option<&'a str> {
    value.as_str().filter(|text| !text.contains(MASK_START))
}

/// Whether a secret was replaced anywhere in the value.
pub fn has_mask(value: &Json<'_>) -> bool {
    value.as_str().is_some_and(|text| text.contains(MASK_START))
        || items(value).iter().any(has_mask)
        || members(value).any(|(_, member)| has_mask(member))
}

/// Roughly how many bytes it takes to keep the value.
pub fn size(value: &Json<'_>) -> usize {
    const BYTES_PER_VALUE: usize = 32;
    let inner = items(value)
        .iter()
        .map(size)
        .chain(members(value).map(|(key, member)| key.len() + size(member)));
    BYTES_PER_VALUE + value.as_str().map_or(0, str::len) + inner.sum::<usize>()
}

pub fn items<'a>(value: &'a Json<'a>) -> &'a [Json<'a>] {
    value.as_array().unwrap_or_default()
}

pub fn members<'a>(value: &'a Json<'a>) -> impl Iterator<Item = (&'a str, &'a Json<'a>)> {
    let members = value.as_object().map_or(&[][..], |object| object.as_vec());
    members.iter().map(|(key, member)| (&**key, member))
}

/// An object that may be left out when it is empty. `None` for any other value.
pub fn or_empty<'a>(object: &'a Json<'a>) -> Option<&'a Json<'a>> {
    static EMPTY: LazyLock<Json<'static>> = LazyLock::new(|| Json::Object(Default::default()));
    if object.is_null() { Some(&EMPTY) } else { object.is_object().then_some(object) }
}

/// A value that may be one item or a list of them.
pub fn one_or_more<'a>(value: &'a Json<'a>) -> &'a [Json<'a>] {
    value.as_array().unwrap_or(std::slice::from_ref(value))
}

pub fn is_true(value: &Json<'_>) -> bool {
    value.as_bool() == Some(true)
}

pub fn kind(value: &Json<'_>) -> Kind {
    match value {
        Json::Null => Kind::Null,
        Json::Bool(_) => Kind::Boolean,
        Json::Number(_) => Kind::Number,
        Json::Str(_) => Kind::String,
        Json::Array(_) => Kind::Array,
        Json::Object(_) => Kind::Object,
    }
}
