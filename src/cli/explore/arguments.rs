//! From `NAME=VALUE` words to a JSON object, typed by a schema. Numbers keep their spelling, and no
//! error repeats a value, which may be a secret.

use std::{fs, io};

use anyhow::{Context, bail, ensure};
use serde_json::Value;

use crate::{
    cli::{target::HOW_TO_NAME, with_home},
    client::schema::{Schema, as_typed},
    protocol::{
        edit,
        json::{self, Kind, Members, RawBuf, RawValue},
    },
    text::clip,
};

/// How many steps a nested name may have.
const MAX_STEPS: usize = 64;

pub struct Assignment {
    name: String,
    value: Given,
}

enum Given {
    /// It takes the type that the schema has for it.
    Text(String),
    /// It is sent as it is.
    Json(String),
    /// A part of the last result, which is converted only if the schema has another type for it.
    Field(RawBuf),
}

/// Finds the part of the last result that a word such as `$.id` names. `None` for any other word.
/// Only the shell has one.
pub type Lookup<'a> = Option<&'a dyn Fn(&str) -> Option<anyhow::Result<RawBuf>>>;

/// Reads `NAME=TEXT`, `NAME:=JSON`, either with `@FILE` as its value, and whole JSON objects.
pub fn parse(words: &[String], lookup: Lookup<'_>) -> anyhow::Result<Vec<Assignment>> {
    let mut assignments = Vec::new();
    for (index, word) in words.iter().enumerate() {
        if word.starts_with('{') {
            let members: Members =
                serde_json::from_str(word).context("the arguments are not JSON")?;
            let members = members.iter().map(|(name, it)| (name, Given::Json(it.get().into())));
            assignments
                .extend(members.map(|(name, value)| Assignment { name: name.into(), value }));
            continue;
        }
        let Some((name, text)) = word.split_once('=') else {
            // On the command line it may be a server, given without `--`.
            let (number, hint) = (index + 1, lookup.map_or(HOW_TO_NAME, |_| ""));
            bail!("argument {number} is not NAME=VALUE; quote a value that has spaces\n{hint}");
        };
        let (name, is_json) = name.strip_suffix(':').map_or((name, false), |name| (name, true));
        let value = match (lookup.and_then(|lookup| lookup(text)).transpose()?, is_json) {
            (Some(field), true) => Given::Json(field.get().into()),
            (Some(field), false) => Given::Field(field),
            (None, false) => Given::Text(contents(name, text)?),
            (None, true) => {
                let text = contents(name, text)?;
                RawValue::parse(&text).with_context(|| {
                    format!(r#"`{name}` is not JSON; put it in single quotes, as in {name}:='{{"a":1}}'"#)
                })?;
                Given::Json(text)
            }
        };
        assignments.push(Assignment { name: name.into(), value });
    }
    Ok(assignments)
}

/// The text itself or, for `@FILE`, what that file holds. `@@` stands for `@`.
fn contents(name: &str, text: &str) -> anyhow::Result<String> {
    let contents = match text.strip_prefix('@') {
        None => return Ok(text.into()),
        Some(literal) if literal.starts_with('@') => return Ok(literal.into()),
        Some("-") => io::read_to_string(io::stdin()),
        Some(path) => fs::read_to_string(with_home(path)),
    };
    let advice = format!("for text that starts with @, write {name}=@@...");
    let contents = contents.context(format!("cannot read the file for `{name}` ({advice})"))?;
    Ok(contents.trim_start_matches('\u{feff}').into())
}

/// The JSON text of an object with these members, and no others.
pub fn build(assignments: &[Assignment], schema: &Schema<'_>) -> anyhow::Result<String> {
    let mut root = Node::Object(Vec::new());
    for Assignment { name, value } in assignments {
        ensure!(name.matches(['.', '[']).count() < MAX_STEPS, "a name has over {MAX_STEPS} steps");
        root.assign(name, value, schema).with_context(|| format!("cannot set `{name}`"))?;
    }
    Ok(root.to_json())
}

enum Node {
    Unset,
    Json(String),
    Object(Vec<(String, Node)>),
    Array(Vec<Node>),
}

impl Node {
    /// Puts a value at `path`, which has the steps that are left of a name.
    fn assign(&mut self, path: &str, value: &Given, schema: &Schema<'_>) -> anyhow::Result<()> {
        if path.is_empty() {
            return self.set(value, schema);
        }
        let path = path.strip_prefix('.').filter(|_| !schema.has_property(path)).unwrap_or(path);
        let (step, rest) = if schema.has_property(path) { (path, "") } else { first_step(path) };
        let is_array =
            schema.types().contains(&"array") || schema.types().is_empty() && path.starts_with('[');
        let is_index = step.is_empty() || is_array && step.parse::<usize>().is_ok();
        if let Self::Unset = self {
            *self = if is_index { Self::Array(Vec::new()) } else { Self::Object(Vec::new()) };
        }
        match self {
            Self::Array(items) if is_index => {
                let index = step.parse().unwrap_or(items.len());
                ensure!(index <= items.len(), "item {} has to come first", items.len());
                items.resize_with(items.len().max(index + 1), || Self::Unset);
                items[index].assign(rest, value, &schema.item(index))
            }
            Self::Object(members) if !is_index => {
                check_name(step, value, schema)?;
                let index =
                    members.iter().position(|(name, _)| name == step).unwrap_or(members.len());
                members.resize_with(members.len().max(index + 1), || (step.into(), Self::Unset));
                members[index].1.assign(rest, value, &schema.member(step))
            }
            _ => bail!("an earlier argument has set it in another way"),
        }
    }

    fn set(&mut self, value: &Given, schema: &Schema<'_>) -> anyhow::Result<()> {
        let json = match value {
            Given::Json(json) => Ok(json.clone()),
            Given::Text(text) => typed(text, schema),
            Given::Field(field) if schema.types().is_empty() || has_type(field, schema) => {
                Ok(field.get().into())
            }
            Given::Field(field) => {
                typed(&json::string(field).unwrap_or(field.get().into()), schema)
            }
        };
        // Brackets are around JSON whose quotes a shell has taken, and not around one item.
        let is_list = matches!(value, Given::Text(it) if it.starts_with('[') && it.ends_with(']'));
        match (&self, json) {
            (Self::Unset, Ok(json)) => *self = Self::Json(json),
            // A name that is repeated fills an array. A schema may be an array of itself.
            (Self::Unset | Self::Array(_), Err(_)) if is_flat_array(schema) && !is_list => {
                self.assign("[]", value, schema)?
            }
            (_, Err(error)) => bail!("{error}; `:=` sends any JSON"),
            (_, Ok(_)) => bail!("it is given twice"),
        }
        Ok(())
    }

    fn to_json(&self) -> String {
        match self {
            Self::Unset => "null".into(),
            Self::Json(json) => json.clone(),
            Self::Object(members) => {
                edit::object(members.iter().map(|(name, node)| (&**name, node.to_json())))
            }
            Self::Array(items) => {
                format!("[{}]", Vec::from_iter(items.iter().map(Self::to_json)).join(","))
            }
        }
    }
}

fn is_flat_array(schema: &Schema<'_>) -> bool {
    schema.types().contains(&"array") && !schema.item(0).types().contains(&"array")
}

/// Splits `a.b`, `a[0]` or `[a].b` after `a`.
pub fn first_step(path: &str) -> (&str, &str) {
    let bracketed = path.strip_prefix('[').and_then(|path| path.split_once(']'));
    let end = path.char_indices().skip(1).find(|(_, c)| matches!(c, '.' | '['));
    bracketed.unwrap_or_else(|| path.split_at(end.map_or(path.len(), |(at, _)| at)))
}

/// Refuses a name that the server would most likely ignore.
fn check_name(name: &str, value: &Given, schema: &Schema<'_>) -> anyhow::Result<()> {
    if schema.has_property(name) || schema.is_open() && matches!(value, Given::Json(_)) {
        return Ok(());
    }
    let known = Vec::from_iter(schema.properties().iter().map(|property| property.name));
    match nearest(name, known.iter().copied()) {
        Some(near) if schema.is_open() => {
            bail!("did you mean `{near}`? If not, give JSON with `:=`")
        }
        Some(near) => bail!("there is no such argument; did you mean `{near}`?"),
        None if schema.is_open() => Ok(()),
        None if known.is_empty() => bail!("there are no arguments"),
        None => bail!("there is no such argument; there are: {}", known.join(", ")),
    }
}

/// The name that a misspelled one most likely stands for.
pub fn nearest<'a>(wrong: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |name: &str| clip(name, 200).to_lowercase().replace(['-', '_'], "");
    let wrong = plain(wrong);
    let likeness = |name: &str| {
        let name = plain(name);
        let is_part = wrong.len() > 2 && name.contains(&wrong);
        strsim::normalized_damerau_levenshtein(&wrong, &name).max(if is_part { 0.6 } else { 0.0 })
    };
    let scored = names.map(|name| (likeness(name), name)).filter(|(score, _)| *score >= 0.6);
    scored.min_by(|one, other| other.0.total_cmp(&one.0)).map(|(_, name)| name)
}

/// The JSON for text that was typed, in a type that the schema allows.
pub fn typed(text: &str, schema: &Schema<'_>) -> anyhow::Result<String> {
    let (choices, types) = (schema.choices(), schema.types());
    let spelled = Vec::from_iter(choices.iter().map(|(value, _)| as_typed(value)));
    if let Some(at) = spelled.iter().position(|choice| choice == text) {
        return Ok(choices[at].0.to_string());
    }
    ensure!(!schema.has_only_choices(), "it takes one of: {}", spelled.join(", "));
    let json = RawValue::parse(text).ok().filter(|it| Kind::of(it) != Kind::String);
    let takes = |kind| types.contains(&kind);
    match (json, &*text.trim().to_lowercase()) {
        (Some(json), _) if types.is_empty() || has_type(json, schema) => Ok(json.get().into()),
        _ if types.is_empty() || takes("string") => Ok(Value::from(text).to_string()),
        (_, "true" | "yes" | "y") if takes("boolean") => Ok("true".into()),
        (_, "false" | "no" | "n") if takes("boolean") => Ok("false".into()),
        _ => bail!("it takes a value of type {}", schema.label()),
    }
}

fn has_type(value: &RawValue, schema: &Schema<'_>) -> bool {
    let names: &[_] = match Kind::of(value) {
        Kind::Null => &[],
        Kind::Boolean => &["boolean"],
        Kind::Number if json::canonical_number(value.get()).contains("e-") => &["number"],
        Kind::Number => &["number", "integer"],
        Kind::String => &["string"],
        Kind::Array => &["array"],
        Kind::Object => &["object"],
    };
    schema.types().iter().any(|kind| names.contains(kind))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn built(line: &str, schema: &Value) -> Result<String, String> {
        let last = r#"{"id":7,"digits":"12"}"#;
        let lookup = |word: &str| {
            Some(Ok(json::find(last, &format!("/{}", word.strip_prefix("$.")?))?.to_owned()))
        };
        let assignments = parse(&Vec::from_iter(line.split(' ').map(String::from)), Some(&lookup));
        assignments
            .and_then(|it| build(&it, &Schema::new(schema)))
            .map_err(|error| format!("{error:#}"))
    }

    fn schema() -> Value {
        json!({
            "$defs": {"node": {"properties": {"n": {"type": "integer"}, "next": {"$ref": "#/$defs/node"}}}},
            "properties": {
                "zip": {"type": "string"},
                "n": {"type": "integer"},
                "x": {"anyOf": [{"type": "number"}, {"type": "null"}]},
                "on": {"type": "boolean"},
                "order": {"enum": ["asc", "1", 2]},
                "tags": {"type": "array", "items": {"type": "string"}},
                "nodes": {"type": "array", "items": {"$ref": "#/$defs/node"}},
                "node": {"allOf": [{"$ref": "#/$defs/node"}]},
                "a.b": {"type": "string"},
                "map": {"type": "object", "additionalProperties": {"type": "string"}},
                "any": {},
                "loop": {"type": "array", "items": {"$ref": "#/properties/loop"}},
            },
        })
    }

    #[test]
    fn values_take_the_type_that_the_schema_has_for_them() {
        for (line, expected) in [
            ("zip=01234 n=3", r#"{"zip":"01234","n":3}"#),
            ("zip=true x=1.50 on=Yes", r#"{"zip":"true","x":1.50,"on":true}"#),
            ("zip= n=1234567890123456789012", r#"{"zip":"","n":1234567890123456789012}"#),
            (r#"zip:=1 n:="a" x:=null"#, r#"{"zip":1,"n":"a","x":null}"#),
            ("zip=a=b:=c order=1", r#"{"zip":"a=b:=c","order":"1"}"#),
            ("order=2 zip=@@a", r#"{"order":2,"zip":"@a"}"#),
            ("tags=1 tags=b tags[]=c", r#"{"tags":["1","b","c"]}"#),
            ("tags[]=[a] zip=[b]", r#"{"tags":["[a]"],"zip":"[b]"}"#),
            (r#"tags=["a"]"#, r#"{"tags":["a"]}"#),
            ("node.next.n=1 node[n]=2", r#"{"node":{"next":{"n":1},"n":2}}"#),
            ("nodes[0].n=1 nodes.1.n=2", r#"{"nodes":[{"n":1},{"n":2}]}"#),
            ("a.b=1 map.k=1 map.0=2", r#"{"a.b":"1","map":{"k":"1","0":"2"}}"#),
            ("any.a=1 any.b=01 any.c[0]=true", r#"{"any":{"a":1,"b":"01","c":[true]}}"#),
            (r#"{"zip":5} n=1"#, r#"{"zip":5,"n":1}"#),
            ("zip=$.id n=$.digits any=$.digits", r#"{"zip":"7","n":12,"any":"12"}"#),
        ] {
            assert_eq!(built(line, &schema()).as_deref(), Ok(expected), "{line}");
        }
    }

    #[test]
    fn mistakes_are_named_and_no_value_is_repeated() {
        for (line, cause) in [
            ("zpi=hunter2", "did you mean `zip`"),
            ("node.nxt.n=1", "did you mean `next`"),
            ("qqq=1", "there are: zip, n"),
            ("n=hunter2", "type integer"),
            ("n=1.5", "type integer"),
            ("order=hunter2", "one of: asc, 1, 2"),
            ("zip=a zip=b", "twice"),
            ("tags=[hunter2,b]", "type string[]"),
            ("nodes[2].n=1", "item 0"),
            ("node:={} node.n=1", "another way"),
            ("any:=hunter2", "not JSON"),
            ("zip=@hunter2", "@@"),
            ("hunter2", "NAME=VALUE"),
            ("loop=1", "type array[]"),
        ] {
            let error = built(line, &schema()).unwrap_err();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{line}: {error}");
        }
    }

    #[test]
    fn any_words_give_a_json_object_or_an_error() {
        let mut rng = fastrand::Rng::with_seed(16);
        let pieces = [
            "any", "node", "nodes", "loop", "n", "é", ".", "[", "]", "0", "=", "=", ":=", " ", "\"",
        ];
        for _ in 0..5000 {
            let line: String = (0..rng.usize(1..9)).map(|_| rng.choice(pieces).unwrap()).collect();
            let schema = if rng.bool() { schema() } else { json::tests::arbitrary(&mut rng, 3) };
            if let Ok(text) = built(&line, &schema) {
                assert!(serde_json::from_str::<Value>(&text).unwrap().is_object(), "{line}");
            }
        }
    }
}
