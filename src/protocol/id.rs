//! Request ids, kept exactly as they were spelled.

use std::{
    borrow::Cow,
    fmt,
    hash::{BuildHasher, Hash, Hasher},
};

use serde::Serialize;

use super::json::{self, Kind, RawBuf, RawValue};

/// A request id or a progress token: a string or a number. It is written back as it was sent,
/// however large or oddly escaped. Two spellings of one value, such as `1` and `1.0`, are equal.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Id {
    json: RawBuf,
    #[serde(skip)]
    digest: u64,
}

impl Id {
    /// `None` unless the value is a string or a number.
    pub fn new(value: &RawValue) -> Option<Self> {
        matches!(Kind::of(value), Kind::String | Kind::Number).then(|| Self {
            json: value.to_owned(),
            digest: foldhash::quality::FixedState::default().hash_one(identity(value)),
        })
    }

    /// The id's JSON text, with its quotes if it is a string.
    pub fn as_json(&self) -> &str {
        self.json.get()
    }

    /// A hash that equal ids share, to keep in place of an id of any size.
    pub fn digest(&self) -> u64 {
        self.digest
    }

    /// The id as a value, for use inside a message. Null if no value can hold it, as with `1e999`.
    pub fn to_value(&self) -> serde_json::Value {
        self.json.decode().unwrap_or_default()
    }

    /// The same id in the other type: `"1"` for `1`, and `1` for `"1"`.
    pub fn retyped(&self) -> Option<Self> {
        let text = json::string(&self.json).unwrap_or_else(|| format!("\"{self}\"").into());
        let other = RawValue::parse(&text).ok()?;
        Self::new(other).filter(|_| Kind::of(other) != Kind::of(&self.json))
    }
}

fn identity(value: &RawValue) -> (Kind, Cow<'_, str>) {
    match Kind::of(value) {
        Kind::Number => (Kind::Number, json::canonical_number(value.get())),
        kind => (kind, json::string(value).unwrap_or(value.get().into())),
    }
}

impl From<u64> for Id {
    fn from(number: u64) -> Self {
        let json = RawBuf::encode(&number).expect("a number is JSON");
        Self::new(&json).expect("a number is an id")
    }
}

impl PartialEq for Id {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest && identity(&self.json) == identity(&other.json)
    }
}

impl Eq for Id {}

impl Hash for Id {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.digest.hash(state);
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

    fn id(json: &str) -> Id {
        Id::new(serde_json::from_str(json).unwrap()).unwrap()
    }

    #[test]
    fn spellings_of_one_value_are_one_id() {
        let long = format!("1{}", "0".repeat(50));
        let equal = [(r#""a""#, r#""\u0061""#), ("1", "1.0"), ("-0", "0"), ("-120", "-1.2e2")];
        for (one, other) in equal.into_iter().chain([(&*long, "1e50")]) {
            assert_eq!(id(one), id(other));
        }
        for (one, other) in [("1", r#""1""#), ("9007199254740992", "9007199254740993")] {
            assert_ne!(id(one), id(other));
        }
    }

    #[test]
    fn only_a_number_and_its_digits_are_each_other_retyped() {
        assert_eq!(id("1").retyped(), Some(id(r#""1""#)));
        assert_eq!(id(r#""1""#).retyped(), Some(id("1")));
        assert_eq!((id(r#""a""#).retyped(), id(r#""\"a\"""#).retyped()), (None, None));
    }
}
