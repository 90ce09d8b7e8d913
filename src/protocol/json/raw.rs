//! JSON text that is known to be valid, so that it is split without being checked again.
//!
//! serde_json's type of the same purpose checks each member twice at each level of nesting.

use std::{borrow::Borrow, fmt, ops::Deref};

use ref_cast::{RefCastCustom, ref_cast_custom};
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser::Error};

use super::{Tree, parser::NodeLimits};

/// One value as it was spelled, without white space around it.
#[derive(Debug, RefCastCustom)]
#[repr(transparent)]
pub struct RawValue(str);

impl RawValue {
    pub const NULL: &Self = Self::of_valid("null");

    pub fn parse(text: &str) -> serde_json::Result<&Self> {
        Tree::parse_within(text, 0, NodeLimits::NONE).map(|_| Self::of_valid(text.trim_ascii()))
    }

    #[ref_cast_custom]
    pub(super) const fn of_valid(text: &str) -> &Self;

    pub fn get(&self) -> &str {
        &self.0
    }

    pub fn decode<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_str(&self.0)
    }
}

impl fmt::Display for RawValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl Serialize for RawValue {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let value: &serde_json::value::RawValue = self.decode().map_err(S::Error::custom)?;
        value.serialize(serializer)
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for &'a RawValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = <&serde_json::value::RawValue>::deserialize(deserializer)?;
        Ok(RawValue::of_valid(value.get()))
    }
}

/// An owned [`RawValue`].
#[derive(Clone, Debug)]
pub struct RawBuf(Box<str>);

impl RawBuf {
    pub fn parse(text: &str) -> serde_json::Result<Self> {
        RawValue::parse(text).map(RawValue::to_owned)
    }

    /// The value on one line.
    pub fn encode(value: &impl Serialize) -> serde_json::Result<Self> {
        let text = serde_json::to_string(value)?;
        // A value may hold JSON text, which is written as it is spelled.
        let has_lines = memchr::memchr2(b'\n', b'\r', text.as_bytes()).is_some();
        Ok(Self(if has_lines { super::compact(&text) } else { text }.into()))
    }
}

impl Default for RawBuf {
    fn default() -> Self {
        RawValue::NULL.to_owned()
    }
}

impl Deref for RawBuf {
    type Target = RawValue;

    fn deref(&self) -> &RawValue {
        RawValue::of_valid(&self.0)
    }
}

impl Borrow<RawValue> for RawBuf {
    fn borrow(&self) -> &RawValue {
        self
    }
}

impl ToOwned for RawValue {
    type Owned = RawBuf;

    fn to_owned(&self) -> RawBuf {
        RawBuf(self.0.into())
    }
}

impl Serialize for RawBuf {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (**self).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for RawBuf {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Box::<serde_json::value::RawValue>::deserialize(deserializer)?.into()))
    }
}
