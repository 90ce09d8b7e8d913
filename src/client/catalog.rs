//! What a server offers: tools, prompts, resources and templates, all seen as things to run.

use std::{str::FromStr, sync::Arc};

use iri_string::{
    spec::UriSpec,
    template::{UriTemplateStr, simple_context::SimpleContext},
};
use serde_json::{Map, Value, json};

use super::{
    Dialogue, Failure, ReplyResult, Target,
    schema::{Schema, array, as_typed},
};
use crate::{
    protocol::{
        code, edit,
        json::{self, RawBuf},
        mirror,
    },
    traffic::redact::loggable,
};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Tools,
    Prompts,
    Resources,
    Templates,
}

/// Reads its noun, in either number and any letter case.
impl FromStr for Kind {
    type Err = &'static str;

    fn from_str(word: &str) -> Result<Self, Self::Err> {
        let noun = word.strip_suffix(['s', 'S']).unwrap_or(word);
        let kind = Self::ALL.into_iter().find(|kind| noun.eq_ignore_ascii_case(kind.noun()));
        kind.ok_or("expected tools, prompts, resources or templates")
    }
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Tools, Self::Prompts, Self::Resources, Self::Templates];

    pub fn noun(self) -> &'static str {
        ["tool", "prompt", "resource", "template"][self as usize]
    }

    /// Every kind, unless there is `only` one to look at.
    pub fn all_or(only: Option<Self>) -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(move |kind| only.is_none_or(|only| only == *kind))
    }

    pub fn capability(self) -> &'static str {
        ["tools", "prompts", "resources", "resources"][self as usize]
    }

    pub fn list_method(self) -> &'static str {
        ["tools/list", "prompts/list", "resources/list", "resources/templates/list"][self as usize]
    }

    /// The member of a page that has the items.
    pub fn member(self) -> &'static str {
        ["tools", "prompts", "resources", "resourceTemplates"][self as usize]
    }
}

pub struct Item {
    pub kind: Kind,
    /// What it is run by: a name, a URI or a URI template.
    pub key: String,
    pub raw: RawBuf,
    pub value: Value,
    /// The schema of its arguments, which is made up for all but a tool.
    pub schema: Value,
}

impl Dialogue {
    /// The items of a kind from every page, and a note if some may be missing. As a host does, it
    /// asks only for what the server declares.
    pub async fn items(&self, kind: Kind) -> Result<(Vec<Arc<Item>>, Option<String>), Failure> {
        if !self.offers(&[kind.capability()]) {
            return Ok((Vec::new(), None));
        }
        let (method, noun) = (kind.list_method(), kind.noun());
        let list = self.list(method, kind.member()).await?;
        let is_absent = list.last.error_code() == Some(code::METHOD_NOT_FOUND) && list.pages == 1;
        if list.last.is_error && !is_absent {
            return Err(Failure::Unfinished(format!("`{method}` got {}", list.last.describe())));
        }
        // The specification has such a client leave these tools out. The linter names each.
        let mirrors = matches!(*self.target, Target::Url(_)) && !self.revision().has_handshake();
        let items = list.items.into_iter().map(|raw| Item::new(kind, raw));
        let is_faulty =
            |schema: &_| mirror::annotations(schema).iter().any(|it| it.fault.is_some());
        let items = items.filter(|item| !(mirrors && is_faulty(&item.schema)));
        let endless = || format!("the list of {noun}s has no last page, so some may be missing");
        Ok((items.map(Arc::new).collect(), list.is_endless.then(endless)))
    }

    /// Calls a tool, gets a prompt or reads a resource, to the end. `arguments` is a JSON object.
    pub async fn invoke(&self, item: &Item, arguments: &str, progress_token: u64) -> ReplyResult {
        let name = json!(item.key).to_string();
        let named = || edit::object([("name", &*name), ("arguments", arguments)]);
        let read = |uri: &str| ("resources/read", json!({"uri": uri}).to_string());
        let (method, params) = match item.kind {
            Kind::Tools => ("tools/call", named()),
            Kind::Prompts => ("prompts/get", named()),
            Kind::Resources => read(&item.key),
            Kind::Templates => read(&item.expand(arguments).map_err(Failure::Unsent)?),
        };
        let mut extra = json!({"_meta": {"progressToken": progress_token}});
        if item.needs_task() && self.offers(&["tasks", "requests", "tools", "call"]) {
            extra["task"] = json!({});
        }
        self.call(method, &edit::merge(&params, &extra.to_string())).await
    }
}

impl Item {
    pub fn new(kind: Kind, raw: RawBuf) -> Self {
        let mut value = json::to_value(&raw);
        let key = as_typed(&value[["name", "name", "uri", "uriTemplate"][kind as usize]]);
        let schema = match kind {
            Kind::Tools => value.get_mut("inputSchema").map(Value::take).unwrap_or_default(),
            Kind::Prompts | Kind::Resources => schema_of(array(&value["arguments"])),
            Kind::Templates => schema_of(&variables(&key)),
        };
        Self { kind, key, raw, value, schema }
    }

    /// A resource that no list has, such as one that a template or a link stands for.
    pub fn unlisted(uri: &str) -> Self {
        Self::new(Kind::Resources, RawBuf::encode(&json!({"uri": uri})).unwrap_or_default())
    }

    pub fn schema(&self) -> Schema<'_> {
        Schema::new(&self.schema)
    }

    pub fn needs_task(&self) -> bool {
        self.value["execution"]["taskSupport"] == "required"
    }

    /// The URI that a template stands for with these variables.
    fn expand(&self, variables: &str) -> Result<String, String> {
        let variables: Map<_, _> = serde_json::from_str(variables).unwrap_or_default();
        let mut required = self.schema().properties().into_iter().filter(|it| it.is_required);
        if let Some(missing) = required.find(|it| !variables.contains_key(it.name)) {
            return Err(format!("the template needs a value for `{}`", loggable(missing.name)));
        }
        let mut context = SimpleContext::new();
        for (name, value) in variables {
            context.insert(name, as_typed(&value));
        }
        let uri = UriTemplateStr::new(&self.key).and_then(|it| it.expand::<UriSpec, _>(&context));
        let by_hand = "the template is not one of RFC 6570; give the whole URI instead";
        uri.map(|uri| uri.to_string()).map_err(|_| by_hand.into())
    }
}

/// The variables of a URI template, in the form of a prompt's arguments.
fn variables(template: &str) -> Vec<Value> {
    let expressions = template.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    let variables = expressions.flat_map(|expression| {
        let required = !expression.starts_with(['?', '&', ';', '#']);
        let names = expression.trim_start_matches(['+', '#', '.', '/', ';', '?', '&']).split(',');
        names.map(move |name| json!({"name": name.split([':', '*']).next(), "required": required}))
    });
    variables.collect()
}

fn schema_of(arguments: &[Value]) -> Value {
    let string = |it: &Value| {
        (as_typed(&it["name"]), json!({"type": "string", "description": it["description"]}))
    };
    let required = arguments.iter().filter(|it| it["required"] == true).map(|it| &it["name"]);
    json!({
        "properties": Value::from_iter(arguments.iter().map(string)),
        "required": Vec::from_iter(required),
        "additionalProperties": false,
    })
}
