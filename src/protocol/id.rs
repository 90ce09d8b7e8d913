//! Request ids, kept exactly as they were spelled.

use std::{
    borrow::Cow,
    fmt,
    hash::{Hash, Hasher},
};

use serde::Serialize;
use serde_json::value::RawValue;

use super::json::{self, Kind};

/// The longest spelling of one byte, as in `\u0061`.
const ESCAPE_BYTES: usize = 6;

/// A string or number id. It is written back as it was sent, however large or oddly escaped, and
/// two spellings of one string are equal.
#[derive(Clone, Debug, Serialize)]
pub struct Id(Box<RawValue>);

impl Id {
    /// `None` unless the value is a string or a number.
    pub fn new(value: &RawValue) -> Option<Self> {
        matches!(Kind::of(value), Kind::String | Kind::Number).then(|| Self(value.to_owned()))
    }

    /// The id's JSON text, with its quotes if it is a string.
    pub fn as_json(&self) -> &str {
        self.0.get()
    }

    /// The id as a value, for use inside a message. Null if no value can hold it, as with `1e999`.
    pub fn to_value(&self) -> serde_json::Value {
        serde_json::from_str(self.as_json()).unwrap_or_default()
    }

    fn identity(&self) -> (bool, Cow<'_, str>) {
        match json::string(&self.0) {
            Some(text) => (true, text),
            None => (false, self.as_json().into()),
        }
    }
}

impl PartialEq for Id {
    fn eq(&self, other: &Self) -> bool {
        let (own, others) = (self.as_json(), other.as_json());
        // Spares reading a huge id for each small one that it is compared with.
        let is_comparable =
            own.len().max(others.len()) / ESCAPE_BYTES <= own.len().min(others.len());
        own == others || (is_comparable && self.identity() == other.identity())
    }
}

impl Eq for Id {}

impl Hash for Id {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_json())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_string_are_one_id_and_a_number_is_another() {
        let id = |json: &str| Id::new(serde_json::from_str(json).unwrap()).unwrap();
        let quoted = |letter: &str| id(&format!("\"{}\"", letter.repeat(100)));
        assert_eq!(quoted("a"), quoted(r"\u0061"));
        assert_ne!(id("1"), id("\"1\""));
    }
}
