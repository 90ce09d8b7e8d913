//! Prompts: `prompts/list` and `prompts/get`.

use rust_mcp_schema::GetPromptRequestParams;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Boxed, Output, boxed, completion::Completers, schema, validate::Validator};
use crate::{
    protocol::subschemas::types,
    server::{
        Access, Builder, Call, Error, Extension, Object, Result, decode, object,
        page::{FIXED, page},
    },
};

/// Messages that the user can pick to start with. Its arguments come from a struct of strings,
/// numbers and booleans.
///
/// ```
/// use mcp_loupe::Prompt;
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Poem {
///     /// What it is about.
///     topic: String,
/// }
///
/// let prompt = Prompt::new("poem", "Asks for a poem.", |Poem { topic }, _call| async move {
///     Ok(format!("Write a poem about {topic}."))
/// })
/// .complete("topic", |typed, _call| async move { Ok(vec![format!("{typed} at dawn")]) });
/// ```
#[must_use]
pub struct Prompt {
    name: String,
    definition: Object,
    /// Why the schema of its arguments cannot be used.
    mistake: Option<String>,
    run: Boxed<Value, Output>,
    pub(super) completers: Completers,
    pub(in crate::server) access: Access,
}

impl Prompt {
    /// A prompt whose handler's blocks each become a message from the user.
    pub fn new<A, R, Fut>(
        name: impl Into<String>,
        description: &str,
        handler: impl Fn(A, Call) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema + 'static,
        R: Into<Output> + 'static,
        Fut: Future<Output = Result<R>> + Send + 'static,
    {
        let (name, schema) = (name.into(), schema::accepted::<A>());
        let definition = object([
            ("name", name.clone().into()),
            ("description", description.into()),
            ("arguments", arguments(&schema)),
        ]);
        let validator = Validator::new(&schema);
        let mistake = validator.as_ref().err().map(|fault| format!("'{name}' {fault}"));
        let decode = move |given, _: &Call| {
            let given = decode::retyped::<A>(retyped_by(&schema, given));
            validator.iter().try_for_each(|it| it.check(&given))?;
            decode::arguments(given)
        };
        let run = boxed(decode, handler, |it| Ok(it.into()));
        Self {
            name,
            definition,
            mistake,
            run,
            completers: Completers::new(),
            access: Access::default(),
        }
    }

    /// Suggests values for an argument, from what has been typed so far.
    pub fn complete<Fut>(
        mut self,
        argument: &str,
        suggest: impl Fn(String, Call) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = Result<Vec<String>>> + Send + 'static,
    {
        self.completers.insert(argument.into(), boxed(|typed, _| Ok(typed), suggest, Ok));
        self
    }

    /// Says which callers with a limited grant may use it: none, unless set.
    pub fn access(self, access: Access) -> Self {
        Self { access, ..self }
    }
}

/// Serde cannot say which field of a flattened struct it refuses as a string, but the schema can.
fn retyped_by(schema: &Value, mut given: Value) -> Value {
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        if types(property).any(|kind| matches!(kind, "integer" | "number" | "boolean")) {
            decode::retype(&mut given, name);
        }
    }
    given
}

fn arguments(schema: &Value) -> Value {
    let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
    let describe = |(name, property): (&String, &Value)| {
        let mut argument = object([("name", json!(name))]);
        if let Some(description) = property.get("description") {
            argument.insert("description".into(), description.clone());
        }
        argument.insert("required".into(), required.contains(&json!(name)).into());
        Value::from(argument)
    };
    schema["properties"].as_object().into_iter().flatten().map(describe).collect()
}

impl Extension for Prompt {
    fn extend(mut self, mut server: Builder) -> Builder {
        if let Some(mistake) = self.mistake.take() {
            server.mistake(mistake);
        }
        server.register("prompt", |registry| &mut registry.prompts, self.name.clone(), self)
    }
}

pub fn list(call: &Call, cursor: Option<String>) -> Result<Object> {
    let granted = call.registry().prompts.iter().filter(|(_, prompt)| call.has(prompt.access));
    let prompts = granted.map(|(name, prompt)| ([name.as_str(), ""], &prompt.definition));
    page(call, "prompts", FIXED, cursor, prompts, Object::clone)
}

pub async fn get(call: &Call, params: GetPromptRequestParams) -> Result<Object> {
    let arguments = json!(params.arguments.unwrap_or_default());
    Ok((find(call, &params.name)?.run)(arguments, call.clone()).await?.into_prompt())
}

pub(super) fn find<'a>(call: &'a Call, name: &str) -> Result<&'a Prompt> {
    let found = call.registry().prompts.get(name).map(|prompt| (prompt, prompt.access));
    call.granted(found, || Error::unknown("prompt", name, "prompts/list"))
}
