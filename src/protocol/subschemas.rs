//! The schemas within a JSON Schema. Data, such as a `default` or an `enum`, is not among them.

use foldhash::HashMap;
use serde_json::Value;

use super::json::pointer_token;
use crate::text::clip;

/// The keywords whose value is a map of schemas.
const NAMING_KEYWORDS: [&str; 6] =
    ["properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"];
/// Those whose value is a schema or a list of them: for items, for members, and for the value itself.
const APPLYING_KEYWORDS: [&[&str]; 3] = [
    &["items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"],
    &["additionalProperties", "unevaluatedProperties", "propertyNames"],
    &["allOf", "anyOf", "oneOf", "not", "if", "then", "else"],
];
/// How much of a key a pointer repeats.
const MAX_KEY_BYTES: usize = 256;

/// A schema and each object within it that is a schema, the outer ones first.
pub struct Subschemas<'a>(Vec<Subschema<'a>>);

pub struct Subschema<'a> {
    pub value: &'a Value,
    /// The index of the schema that holds it, and the keyword there. The root has none.
    pub parent: Option<(usize, &'a str)>,
    step: Step<'a>,
}

/// Where a schema stands within its keyword's value.
enum Step<'a> {
    Whole,
    Key(&'a str),
    Index(usize),
}

impl<'a> Subschemas<'a> {
    pub fn of(root: &'a Value) -> Self {
        let root = Subschema { value: root, parent: None, step: Step::Whole };
        let (mut all, mut next) = (Vec::from_iter(root.value.is_object().then_some(root)), 0);
        while let Some(members) = all.get(next).and_then(|schema| schema.value.as_object()) {
            for (keyword, value) in members {
                let parent = Some((next, keyword.as_str()));
                let within = steps(keyword, value).filter(|(_, value)| value.is_object());
                all.extend(within.map(|(step, value)| Subschema { value, parent, step }));
            }
            next += 1;
        }
        Self(all)
    }

    pub fn iter(&self) -> std::slice::Iter<'_, Subschema<'a>> {
        self.0.iter()
    }

    /// The JSON pointer from the root to one of them.
    pub fn pointer(&self, schema: &Subschema<'_>) -> String {
        let Some((parent, keyword)) = schema.parent else { return String::new() };
        let keyword = format!("{}/{keyword}", self.pointer(&self.0[parent]));
        match schema.step {
            Step::Whole => keyword,
            Step::Key(key) => format!("{keyword}/{}", pointer_token(clip(key, MAX_KEY_BYTES))),
            Step::Index(index) => format!("{keyword}/{index}"),
        }
    }

    /// The keys that lead to one of them, if it is reached through `properties` alone.
    pub fn property_path(&self, schema: &Subschema<'_>) -> Option<Vec<String>> {
        match (schema.parent, &schema.step) {
            (None, _) => Some(Vec::new()),
            (Some((parent, "properties")), &Step::Key(key)) => {
                Some([self.property_path(&self.0[parent])?, vec![key.into()]].concat())
            }
            _ => None,
        }
    }

    /// What the `$ref` of one of them points to: `Some(None)` if nothing, and `None` if it has no
    /// reference that is a plain JSON pointer.
    fn target(&self, schema: &Subschema<'_>) -> Option<Option<&'a Value>> {
        resolve(self.0.first()?.value, schema.value["$ref"].as_str()?)
    }

    /// Whether one below the root has an id, which gives the references within it another meaning.
    pub fn has_inner_base(&self) -> bool {
        self.iter().skip(1).any(|it| it.value["$id"].is_string() || it.value["id"].is_string())
    }

    /// One whose `$ref` is known to lead nowhere.
    pub fn dangling(&self) -> Option<&Subschema<'a>> {
        self.iter()
            .find(|schema| self.target(schema) == Some(None))
            .filter(|_| !self.has_inner_base())
    }

    /// One whose `$ref` cannot be replaced by what it points to, because that would never end.
    pub fn recursive(&self) -> Option<&Subschema<'a>> {
        let indexes = self.iter().zip(0..).map(|(schema, index)| (&raw const *schema.value, index));
        let indexes: HashMap<_, usize> = indexes.collect();
        let target = |schema| indexes.get(&std::ptr::from_ref(self.target(schema)??)).copied();
        // A schema is finite once all that it holds or refers to is.
        let (mut users, mut needs) = (vec![Vec::new(); self.0.len()], vec![0; self.0.len()]);
        for (index, schema) in self.iter().enumerate() {
            let held = schema.parent.map(|(parent, _)| (parent, index));
            for (user, used) in held.into_iter().chain(target(schema).map(|used| (index, used))) {
                users[used].push(user);
                needs[user] += 1;
            }
        }
        let mut finite = Vec::from_iter((0..needs.len()).filter(|&index| needs[index] == 0));
        while let Some(index) = finite.pop() {
            for &user in &users[index] {
                needs[user] -= 1;
                finite.extend((needs[user] == 0).then_some(user));
            }
        }
        self.iter().rfind(|schema| target(schema).is_some_and(|index| needs[index] > 0))
    }
}

/// The values under a keyword that are schemas, if they are objects.
fn steps<'a>(keyword: &str, value: &'a Value) -> impl Iterator<Item = (Step<'a>, &'a Value)> {
    let applies = APPLYING_KEYWORDS.iter().any(|group| group.contains(&keyword));
    let named = value.as_object().filter(|_| NAMING_KEYWORDS.contains(&keyword));
    let listed = value.as_array().filter(|_| applies).into_iter().flatten().enumerate();
    (named.into_iter().flatten().map(|(key, schema)| (Step::Key(key), schema)))
        .chain(listed.map(|(index, schema)| (Step::Index(index), schema)))
        .chain(applies.then_some((Step::Whole, value)))
}

/// What a reference within the schema points to: `Some(None)` if nothing, and `None` if it is not
/// a plain JSON pointer.
pub fn resolve<'a>(root: &'a Value, reference: &str) -> Option<Option<&'a Value>> {
    let pointer =
        reference.strip_prefix('#').filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
    Some(root.pointer(&percent_encoding::percent_decode_str(pointer).decode_utf8().ok()?))
}

/// Whether a schema is small enough to ask a validator where it is wrong. Each level of the error
/// copies what is below it, and each wrong value gets a pointer of its own.
pub fn can_locate_in(schema: &Value) -> bool {
    schema.to_string().len() <= 64 << 10 && pointer_bytes(schema, 0) <= 4 << 20
}

/// The length of the pointers to a value and to all that is in it, given the length of its own.
fn pointer_bytes(value: &Value, own: usize) -> usize {
    own + match value {
        Value::Array(items) => items.iter().map(|it| pointer_bytes(it, own + 4)).sum(),
        Value::Object(members) => {
            members.iter().map(|(key, it)| pointer_bytes(it, own + 1 + key.len())).sum()
        }
        _ => 0,
    }
}

/// The names in a schema's `type`, which is one or a list.
pub fn types(schema: &Value) -> impl Iterator<Item = &str> {
    let kind = &schema["type"];
    kind.as_array()
        .map_or(std::slice::from_ref(kind), Vec::as_slice)
        .iter()
        .filter_map(Value::as_str)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_pointer_leads_to_its_schema_and_none_to_data() {
        let root = json!({
            "properties": { "a/b": { "anyOf": [true, { "items": {} }] }, "default": {} },
            "default": { "items": {} },
        });
        let all = Subschemas::of(&root);
        let pointers = Vec::from_iter(all.iter().map(|schema| all.pointer(schema)));
        let within = ["a~1b", "default", "a~1b/anyOf/1", "a~1b/anyOf/1/items"];
        assert_eq!(pointers[1..], within.map(|rest| format!("/properties/{rest}")));
        assert!(all.iter().zip(&pointers).all(|(it, at)| root.pointer(at) == Some(it.value)));
    }

    #[test]
    fn a_schema_is_recursive_if_following_its_references_never_ends() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..500 {
            let links: Vec<Vec<usize>> =
                (0..5).map(|_| (0..rng.usize(..2)).map(|_| rng.usize(..6)).collect()).collect();
            let refer = |to: &usize| json!({ "$ref": format!("#/$defs/{to}") });
            let define = |(name, to): (usize, &Vec<usize>)| {
                (name.to_string(), json!({ "anyOf": Vec::from_iter(to.iter().map(refer)) }))
            };
            let root = json!({ "$defs": Value::from_iter(links.iter().enumerate().map(define)) });
            let step = |from: Vec<usize>, _| {
                from.into_iter().filter_map(|at| links.get(at)).flatten().copied().collect()
            };
            let never_ends = !(0..6).fold(Vec::from_iter(0..5), step).is_empty();
            let all = Subschemas::of(&root);
            assert_eq!(all.recursive().is_some(), never_ends, "{root}");
            assert_eq!(all.dangling().is_some(), links.concat().contains(&5), "{root}");
        }
    }
}
