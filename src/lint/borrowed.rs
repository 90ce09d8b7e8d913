//! Lets a validator read the tree that borrows from a frame. Copying it into a `serde_json::Value`
//! would take longer than all other checks of a structured result together.

use std::{borrow::Cow, iter, ptr};

use jsonschema::{
    JsonType,
    json::{self, NodeIdentity, cmp},
};
use serde_json::{Number, Value};

use crate::protocol::json::{Children, Json, Kind, Tree};

pub struct Borrowed;

impl json::Json for Borrowed {
    type Node<'a> = &'a Json<'a>;
    type PreparedKey = Box<str>;
    type StringBuffer = ();

    // Looking a key up is a pass over the members too.
    const MEMBERS_PER_PROPERTY: usize = usize::MAX;

    fn prepare_key(key: &str) -> Box<str> {
        key.into()
    }

    fn with_string_node<T>((): &mut (), text: &str, f: impl FnOnce(Self::Node<'_>) -> T) -> T {
        Tree::with_value(&text.into(), |string| f(string))
    }
}

impl<'a> json::Node<'a, Borrowed> for &'a Json<'a> {
    type Object = Self;
    type Array = Self;
    type Number = Number;

    fn as_object(&self) -> Option<Self> {
        self.is_object().then_some(self)
    }

    fn as_array(&self) -> Option<Self> {
        (self.kind() == Kind::Array).then_some(self)
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        Json::as_str(self).map(Cow::Borrowed)
    }

    fn as_number(&self) -> Option<Number> {
        self.number::<u64>().map(Number::from).or_else(|| self.number())
    }

    fn as_boolean(&self) -> Option<bool> {
        (self.kind() == Kind::Boolean).then(|| self.is_true())
    }

    fn is_null(&self) -> bool {
        Json::is_null(self)
    }

    fn is_number(&self) -> bool {
        self.kind() == Kind::Number
    }

    fn json_type(&self) -> JsonType {
        match self.kind() {
            Kind::Null => JsonType::Null,
            Kind::Boolean => JsonType::Boolean,
            Kind::Number => JsonType::Number,
            Kind::String => JsonType::String,
            Kind::Array => JsonType::Array,
            Kind::Object => JsonType::Object,
        }
    }

    /// The default would copy the value for each choice of an `enum`.
    fn equals_value(&self, other: &Value) -> bool {
        match (self.kind(), other) {
            (Kind::Array, Value::Array(other)) if self.len() == other.len() => {
                iter::zip(self.items(), other).all(|(own, other)| own.equals_value(other))
            }
            (Kind::Object, Value::Object(other)) if self.len() == other.len() => {
                let mut members = Json::members(self);
                members.all(|(key, own)| other.get(key).is_some_and(|it| own.equals_value(it)))
            }
            (Kind::Array | Kind::Object, _) => false,
            (Kind::String, _) => other.as_str() == self.as_str(),
            _ => cmp::equal(&self.to_value(), other),
        }
    }

    fn to_value(&self) -> Cow<'a, Value> {
        Cow::Owned(Value::from(*self))
    }

    fn identity(&self) -> Option<NodeIdentity> {
        Some(NodeIdentity::new(ptr::from_ref(*self).addr()))
    }
}

impl<'a> json::Object<'a, Borrowed> for &'a Json<'a> {
    type Node = Self;
    type MemberName = &'a str;
    type MembersIter = iter::Map<Children<'a, 'a>, fn(Self) -> (&'a str, Self)>;

    fn len(&self) -> usize {
        Json::len(self)
    }

    fn get(&self, key: &Box<str>) -> Option<Self> {
        self.member(key)
    }

    fn members(&self) -> Self::MembersIter {
        self.children().map(|member| (member.key(), member))
    }
}

impl<'a> json::Array<'a, Borrowed> for &'a Json<'a> {
    type Node = Self;
    type ElementsIter = Children<'a, 'a>;

    fn len(&self) -> usize {
        Json::len(self)
    }

    fn elements(&self) -> Self::ElementsIter {
        self.children()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::protocol::json::tests::arbitrary;

    #[test]
    fn a_borrowed_value_gets_the_verdict_of_its_copy() {
        let mut rng = fastrand::Rng::with_seed(8);
        let mut verdicts = [0; 2];
        for _ in 0..100 {
            let values = Vec::from_iter((0..6).map(|_| arbitrary(&mut rng, 2)));
            let keys = values.iter().filter_map(Value::as_object).flat_map(|it| it.keys());
            let key = keys.last().map_or("", String::as_str);
            for schema in [
                json!({ "enum": [values[0], values[1], 1.0] }),
                json!({ "const": values[2] }),
                json!({ "required": [key], "properties": { key: { "type": "string" } } }),
                json!({ "items": { "$ref": "#" }, "type": ["array", "integer", "null"] }),
                json!({ "propertyNames": { "maxLength": 1 }, "uniqueItems": true, "minimum": 2 }),
            ] {
                let owned = jsonschema::validator_for(&schema).unwrap();
                let borrowed = jsonschema::options_for::<Borrowed>().build(&schema).unwrap();
                for value in values.iter().chain([&json!(1)]) {
                    let is_valid = Tree::with_value(value, |value| borrowed.is_valid(value));
                    assert_eq!(is_valid, owned.is_valid(value), "{schema} {value}");
                    verdicts[usize::from(is_valid)] += 1;
                }
            }
        }
        assert!(verdicts.iter().all(|count| *count > 500), "{verdicts:?}");
    }
}
