//! Lets a validator read the tree that borrows from a frame. Copying it into a `serde_json::Value`
//! would take longer than all other checks of a structured result together.

use std::{borrow::Cow, iter, ptr, slice};

use jsonschema::{
    JsonType,
    json::{self, NodeIdentity, cmp},
};
use serde_json::{Number, Value};
use serde_json_borrow::{KeyStrType, Map};

use super::tree::Json;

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
        f(&text.into())
    }
}

impl<'a> json::Node<'a, Borrowed> for &'a Json<'a> {
    type Object = &'a Map<'a>;
    type Array = &'a [Json<'a>];
    type Number = Number;

    fn as_object(&self) -> Option<Self::Object> {
        Json::as_object(self)
    }

    fn as_array(&self) -> Option<Self::Array> {
        Json::as_array(self)
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        Json::as_str(self).map(Cow::Borrowed)
    }

    fn as_number(&self) -> Option<Number> {
        if let Json::Number(number) = self { Some((*number).into()) } else { None }
    }

    fn as_boolean(&self) -> Option<bool> {
        self.as_bool()
    }

    fn is_null(&self) -> bool {
        Json::is_null(self)
    }

    fn json_type(&self) -> JsonType {
        match self {
            Json::Null => JsonType::Null,
            Json::Bool(_) => JsonType::Boolean,
            Json::Number(_) => JsonType::Number,
            Json::Str(_) => JsonType::String,
            Json::Array(_) => JsonType::Array,
            Json::Object(_) => JsonType::Object,
        }
    }

    /// The default would copy the value for each choice of an `enum`.
    fn equals_value(&self, other: &Value) -> bool {
        match (self, other) {
            (Json::Array(own), Value::Array(other)) if own.len() == other.len() => {
                iter::zip(own, other).all(|(own, other)| own.equals_value(other))
            }
            (Json::Object(own), Value::Object(other)) if own.len() == other.len() => {
                own.iter().all(|(key, own)| other.get(key).is_some_and(|it| own.equals_value(it)))
            }
            (Json::Array(_) | Json::Object(_), _) => false,
            (Json::Str(own), _) => other.as_str() == Some(own),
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

type Member<'a> = (KeyStrType<'a>, Json<'a>);

impl<'a> json::Object<'a, Borrowed> for &'a Map<'a> {
    type Node = &'a Json<'a>;
    type MemberName = &'a str;
    type MembersIter =
        iter::Map<slice::Iter<'a, Member<'a>>, fn(&'a Member<'a>) -> (&'a str, Self::Node)>;

    fn len(&self) -> usize {
        Map::len(self)
    }

    fn get(&self, key: &Box<str>) -> Option<Self::Node> {
        Map::get(self, key)
    }

    fn members(&self) -> Self::MembersIter {
        Map::as_vec(self).iter().map(|(key, member)| (key, member))
    }
}

impl<'a> json::Array<'a, Borrowed> for &'a [Json<'a>] {
    type Node = &'a Json<'a>;
    type ElementsIter = slice::Iter<'a, Json<'a>>;

    fn len(&self) -> usize {
        <[_]>::len(self)
    }

    fn elements(&self) -> Self::ElementsIter {
        self.iter()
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
                    let is_valid = borrowed.is_valid(&value.into());
                    assert_eq!(is_valid, owned.is_valid(value), "{schema} {value}");
                    verdicts[usize::from(is_valid)] += 1;
                }
            }
        }
        assert!(verdicts.iter().all(|count| *count > 500), "{verdicts:?}");
    }
}
