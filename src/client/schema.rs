//! What a JSON Schema says about a value that a person is to type.

use serde_json::Value;

/// How many subschemas are read for one value, whatever their references.
const MAX_PARTS: usize = 1024;
const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// A schema, with all that it combines or refers to within its own document.
#[derive(Clone)]
pub struct Schema<'a> {
    root: &'a Value,
    parts: Vec<&'a Value>,
}

pub struct Property<'a> {
    pub name: &'a str,
    pub schema: Schema<'a>,
    pub is_required: bool,
}

impl<'a> Schema<'a> {
    pub fn new(root: &'a Value) -> Self {
        Self { root, parts: Vec::new() }.of([root])
    }

    fn of(&self, nodes: impl IntoIterator<Item = &'a Value>) -> Self {
        let (mut parts, mut read) = (Vec::from_iter(nodes), 0);
        while let Some(&part) = parts.get(read) {
            let target =
                part["$ref"].as_str().and_then(|to| self.root.pointer(to.strip_prefix('#')?));
            for next in COMBINATORS.iter().flat_map(|key| array(&part[key])).chain(target) {
                if parts.len() < MAX_PARTS && !parts.iter().any(|it| std::ptr::eq(*it, next)) {
                    parts.push(next);
                }
            }
            read += 1;
        }
        Self { root: self.root, parts }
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

    /// Whether no value is allowed but its choices.
    pub fn has_only_choices(&self) -> bool {
        let is_free = |part: &&Value| {
            let mut limits = ["enum", "const", "$ref"].iter().chain(&COMBINATORS);
            part["type"] != "null" && limits.all(|key| part.get(key).is_none())
        };
        !self.choices().is_empty() && !self.parts.iter().any(is_free)
    }

    pub fn properties(&self) -> Vec<Property<'a>> {
        let objects = Vec::from_iter(self.all("properties").filter_map(Value::as_object));
        // What one alternative requires, another may not.
        let has_alternatives = self.all("anyOf").chain(self.all("oneOf")).next().is_some();
        let binding = if has_alternatives && objects.len() > 1 { 1 } else { MAX_PARTS };
        let required = self.parts.iter().take(binding).flat_map(|part| array(&part["required"]));
        let required = Vec::from_iter(required.filter_map(Value::as_str));
        let names = objects.iter().enumerate().flat_map(|(at, object)| {
            let earlier = &objects[..at];
            object.keys().filter(move |name| !earlier.iter().any(|it| it.contains_key(*name)))
        });
        let property = |name: &'a String| Property {
            name,
            schema: self.member(name),
            is_required: required.contains(&name.as_str()),
        };
        names.map(property).collect()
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
        let name = |kind: &str| match (kind == "array" && depth > 0)
            .then(|| self.item(usize::MAX).label_to(depth - 1))
        {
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
