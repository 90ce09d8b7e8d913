//! What a JSON Schema says about a value that a person is to type.

use std::collections::HashSet;

use serde_json::{Map, Value};

/// How many subschemas are read for one value, whatever their references.
const MAX_PARTS: usize = 1024;
/// Nested members are described to this depth, and until there are this many in all, since a schema
/// may refer to itself.
pub const MAX_DEPTH: usize = 3;
pub const MAX_FIELDS: usize = 500;
const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// A schema, with all that it combines or refers to within its own document.
#[derive(Clone)]
pub struct Schema<'a> {
    root: &'a Value,
    parts: Vec<&'a Value>,
    /// How many of the first parts apply to every value. The others are among alternatives.
    binding: usize,
}

pub struct Property<'a> {
    pub name: &'a str,
    pub schema: Schema<'a>,
    pub is_required: bool,
}

impl<'a> Schema<'a> {
    pub fn new(root: &'a Value) -> Self {
        Self { root, parts: Vec::new(), binding: 0 }.of([root])
    }

    fn of(&self, nodes: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut schema = Self { root: self.root, parts: Vec::from_iter(nodes), binding: 0 };
        // An alternative whose only other one is null is how generators write an optional value.
        let is_sole = |list: &[Value]| list.iter().filter(|it| it["type"] != "null").count() == 1;
        schema.follow(|keyword, list| keyword == "allOf" || is_sole(list));
        schema.binding = schema.parts.len();
        schema.follow(|_, _| true);
        schema
    }

    /// Adds what the parts refer to, and the subschemas of each combinator that is `wanted`.
    fn follow(&mut self, wanted: impl Fn(&str, &[Value]) -> bool) {
        let (Self { root, parts, .. }, mut read) = (self, 0);
        while let Some(&part) = parts.get(read) {
            let target = part["$ref"].as_str().and_then(|to| root.pointer(to.strip_prefix('#')?));
            let combinators = COMBINATORS.iter().filter(|key| wanted(key, array(&part[key])));
            for next in combinators.flat_map(|key| array(&part[key])).chain(target) {
                if parts.len() < MAX_PARTS && !parts.iter().any(|it| std::ptr::eq(*it, next)) {
                    parts.push(next);
                }
            }
            read += 1;
        }
    }

    fn all(&self, keyword: &str) -> impl Iterator<Item = &'a Value> {
        self.parts.iter().filter_map(move |part| part.get(keyword))
    }

    pub fn text(&self, keyword: &str) -> Option<&'a str> {
        self.all(keyword).find_map(Value::as_str)
    }

    pub fn default(&self) -> Option<&'a Value> {
        self.all("default").find(|value| !value.is_null())
    }

    /// A value to start from: the default, or else the first choice.
    pub fn suggestion(&self) -> Option<&'a Value> {
        self.default().or_else(|| Some(self.choices().first()?.0))
    }

    /// The types that it names, other than null.
    pub fn types(&self) -> Vec<&'a str> {
        let named = self.all("type").flat_map(|kind| array(kind).iter().chain([kind]));
        let implied = [("properties", "object"), ("items", "array")].into_iter();
        let implied = implied.filter_map(|(key, kind)| self.all(key).next().map(|_| kind));
        let mut types = Vec::new();
        for kind in named.filter_map(Value::as_str).chain(implied) {
            if kind != "null" && !types.contains(&kind) {
                types.push(kind);
            }
        }
        types
    }

    /// The values that it lists, each with any title.
    pub fn choices(&self) -> Vec<(&'a Value, Option<&'a str>)> {
        let of_part = |&part: &&'a Value| {
            let listed = array(&part["enum"]).iter().enumerate();
            let listed = listed.map(move |(at, value)| (value, part["enumNames"][at].as_str()));
            listed.chain(part.get("const").map(|value| (value, part["title"].as_str())))
        };
        self.parts.iter().flat_map(of_part).collect()
    }

    /// Its choices and, for an array, those of its items.
    pub fn choices_or_items(&self) -> Vec<(&'a Value, Option<&'a str>)> {
        [self.choices(), self.item(0).choices()].concat()
    }

    /// Whether no value is allowed but its choices.
    pub fn has_only_choices(&self) -> bool {
        let is_free = |part: &&Value| {
            let mut limits = ["enum", "const", "$ref"].iter().chain(&COMBINATORS);
            part["type"] != "null" && limits.all(|key| part.get(key).is_none())
        };
        !self.choices().is_empty() && !self.parts.iter().any(is_free)
    }

    pub fn properties(&self) -> Vec<Property<'a>> {
        let required = self.parts[..self.binding].iter().flat_map(|part| array(&part["required"]));
        let required: HashSet<_> = required.filter_map(Value::as_str).collect();
        let names = self.all("properties").filter_map(Value::as_object).flat_map(Map::keys);
        let mut seen = HashSet::new();
        let property = |name: &'a String| Property {
            name,
            schema: self.member(name),
            is_required: required.contains(&**name),
        };
        names.filter(|name| seen.insert(*name)).map(property).collect()
    }

    /// Its properties, each followed by its own, with their paths. `item_step` leads into an array.
    pub fn fields(&self, item_step: &str) -> Vec<(String, Property<'a>)> {
        let members = |schema: &Self, prefix: String, depth: usize| {
            let properties = schema.properties().into_iter().rev();
            properties.map(move |it| (format!("{prefix}{}", it.name), it, depth))
        };
        let (mut fields, mut stack) = (Vec::new(), Vec::from_iter(members(self, String::new(), 0)));
        while let Some((path, property, depth)) = stack.pop() {
            if depth < MAX_DEPTH && fields.len() < MAX_FIELDS {
                let schema = &property.schema;
                stack.extend(members(&schema.item(0), format!("{path}{item_step}."), depth + 1));
                stack.extend(members(schema, format!("{path}."), depth + 1));
            }
            fields.push((path, property));
        }
        fields
    }

    pub fn has_property(&self, name: &str) -> bool {
        self.all("properties").any(|properties| properties.get(name).is_some())
    }

    /// Whether it expects members besides its properties.
    pub fn is_open(&self) -> bool {
        let has_properties =
            self.all("properties").filter_map(Value::as_object).any(|it| !it.is_empty());
        let additional = self.all("additionalProperties").map(|it| *it != false).max();
        self.all("patternProperties").next().is_some() || additional.unwrap_or(!has_properties)
    }

    pub fn member(&self, name: &str) -> Self {
        if self.has_property(name) {
            self.of(self.all("properties").filter_map(|properties| properties.get(name)))
        } else {
            self.of(self.all("additionalProperties"))
        }
    }

    pub fn item(&self, index: usize) -> Self {
        let tuples = self.all("prefixItems").chain(self.all("items"));
        match Vec::from_iter(tuples.filter_map(|tuple| tuple.get(index))) {
            none if none.is_empty() => self.of(self.all("items")),
            own => self.of(own),
        }
    }

    /// Its type in one word, such as `string`, `number[]` or `asc|desc`.
    pub fn label(&self) -> String {
        self.label_to(2)
    }

    fn label_to(&self, depth: usize) -> String {
        let choices = Vec::from_iter(self.choices().iter().map(|(value, _)| as_typed(value)));
        let item = || self.item(usize::MAX).label_to(depth - 1);
        let name = |kind: &str| match (kind == "array" && depth > 0).then(item) {
            Some(item) if item.contains('|') => format!("({item})[]"),
            Some(item) => format!("{item}[]"),
            None => kind.into(),
        };
        match self.types() {
            _ if self.has_only_choices() && choices.concat().len() <= 30 => choices.join("|"),
            _ if self.has_only_choices() => "enum".into(),
            none if none.is_empty() => "any".into(),
            types => Vec::from_iter(types.into_iter().map(name)).join("|"),
        }
    }
}

/// A value as a person types it: a string has no quotes.
pub fn as_typed(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

pub fn array(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_every_alternative_needs_is_required() {
        let properties = json!({"a": {}, "b": {}, "c": {}});
        let (a, b) = (json!({"required": ["a"]}), json!({"required": ["b"]}));
        let object = json!({"properties": properties, "required": ["c"]});
        for (schema, expected) in [
            (json!({"properties": properties, "required": ["c"], "anyOf": [a, b]}), "c"),
            (json!({"properties": properties, "oneOf": [a, b]}), ""),
            (json!({"properties": properties, "allOf": [a, b]}), "ab"),
            (
                json!({"anyOf": [{"$ref": "#/$defs/o"}, {"type": "null"}], "$defs": {"o": object}}),
                "c",
            ),
            (
                json!({"$ref": "#/$defs/o", "oneOf": [{"properties": {"d": {}}}, a], "$defs": {"o": object}}),
                "c",
            ),
        ] {
            let required =
                Schema::new(&schema).properties().into_iter().filter(|it| it.is_required);
            assert_eq!(String::from_iter(required.map(|it| it.name)), expected, "{schema}");
        }
    }
}
