//! Tools: `tools/list` and `tools/call`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Boxed, IntoOutput, Output, boxed, schema, validate::Validator};
use crate::{
    protocol::mirror::Mirror,
    server::{
        Builder, Call, Error, Extension, Object, Result, decode,
        error::Kind,
        object,
        page::{FIXED, page},
    },
};

/// A function that the model can call. Its schemas come from the types of its arguments and its
/// result, doc comments included. An argument that does not fit is reported to the model by name,
/// and the handler does not run.
///
/// ```
/// use mcp_loupe::Tool;
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Shout {
///     /// What to say.
///     text: String,
/// }
///
/// let tool = Tool::new("shout", "Says it louder.", |Shout { text }, _call| async move {
///     Ok(text.to_uppercase())
/// })
/// .read_only();
/// ```
#[must_use]
pub struct Tool {
    pub(in crate::server) name: String,
    pub(in crate::server) definition: Object,
    /// The schema that arguments must fit. Unlike the `inputSchema`, a derived one takes null for
    /// an optional argument.
    accepted: Value,
    /// Set when the tool is added.
    validator: Option<Validator>,
    /// The arguments that a stateless HTTP request repeats in headers. Set with the validator.
    pub(crate) mirrors: Vec<Mirror>,
    run: Boxed<Value, Output>,
}

impl Tool {
    /// Clients treat a tool as destructive unless it is [`Tool::read_only`] or [`Tool::additive`].
    pub fn new<A, R, Fut>(
        name: impl Into<String>,
        description: &str,
        handler: impl Fn(A, Call) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema + 'static,
        R: IntoOutput + 'static,
        Fut: Future<Output = Result<R>> + Send + 'static,
    {
        let (name, accepted) = (name.into(), schema::accepted::<A>());
        let mut definition = object([
            ("name", name.clone().into()),
            ("description", description.into()),
            ("inputSchema", schema::advertised(accepted.clone())),
        ]);
        definition.extend(R::output_schema().map(|schema| ("outputSchema".into(), schema)));
        let run = boxed(|given, _| decode::arguments(given), handler, R::into_output);
        Self { name, definition, accepted, validator: None, mirrors: Vec::new(), run }
    }

    /// It changes nothing, so read-only tokens are granted it.
    pub fn read_only(self) -> Self {
        self.hint("readOnlyHint", true).hint("destructiveHint", false)
    }

    /// It changes something, but destroys nothing.
    pub fn additive(self) -> Self {
        self.hint("readOnlyHint", false).hint("destructiveHint", false)
    }

    /// Sets one of the tool's annotations, such as `idempotentHint` or `openWorldHint`.
    pub fn hint(mut self, name: &str, value: bool) -> Self {
        if let Value::Object(hints) = self.definition.entry("annotations").or_insert(json!({})) {
            hints.insert(name.into(), value.into());
        }
        self
    }

    /// Declares the type of the structured content, for a tool that returns an [`Output`].
    pub fn output<T: JsonSchema>(self) -> Self {
        self.set("outputSchema", schema::output::<T>())
    }

    /// Sets any member of the definition, such as `title`, `icons` or a hand-written `inputSchema`.
    pub fn set(mut self, member: &str, value: impl Into<Value>) -> Self {
        self.definition.insert(member.into(), value.into());
        if member == "inputSchema" {
            self.accepted = self.definition[member].clone();
        }
        self
    }

    /// The tool, ready to be called, or the mistake in it.
    pub(in crate::server) fn compiled(self) -> Result<Self, String> {
        let name = &self.name;
        if self.accepted["type"] != "object" {
            return Err(format!("the arguments of '{name}' are not an object, so use a struct"));
        }
        let validator =
            Validator::new(&self.accepted).map_err(|fault| format!("'{name}' {fault}"))?;
        let mirrors = Mirror::all_in(&self.definition["inputSchema"]);
        Ok(Self { validator: Some(validator), mirrors, ..self })
    }

    pub(in crate::server) fn is_read_only(&self) -> bool {
        self.definition.get("annotations").is_some_and(|hints| hints["readOnlyHint"] == true)
    }
}

impl Extension for Tool {
    fn extend(self, mut server: Builder) -> Builder {
        let added = server.registry.changes.tools.write().insert(self);
        if let Err(mistake) = added {
            server.mistake(mistake);
        }
        server
    }
}

pub fn list(call: &Call, cursor: Option<String>) -> Result<Object> {
    let tools = call.changes().tools.read();
    let granted = tools.by_name.values().filter(|tool| call.is_granted(tool));
    let listed = granted.map(|tool| ([tool.name.as_str(), ""], &tool.definition));
    let fresh_for = if tools.is_live { Duration::ZERO } else { FIXED };
    page(call, "tools", fresh_for, cursor, listed, Object::clone)
}

pub async fn call(call: &Call, name: String, arguments: Option<Object>) -> Result<Object> {
    let unknown = || Error::unknown("tool", &name, "tools/list");
    let tool = call.changes().tool(&name).ok_or_else(unknown)?;
    if !call.is_granted(&tool) {
        return Err(call.denial(Some(&name)).unwrap_or_else(unknown));
    }
    let arguments = arguments.unwrap_or_default().into();
    let outcome = match tool.validator.iter().try_for_each(|it| it.check(&arguments)) {
        Ok(()) => (tool.run)(arguments, call.clone()).await,
        Err(error) => Err(error),
    };
    outcome.map(|output| output.into_reply(call)).or_else(Error::into_tool_result)
}

impl Error {
    /// The `isError` result that a tool's failure becomes, or the error itself if it is a
    /// protocol error or a request for input.
    pub fn into_tool_result(self) -> Result<serde_json::Map<String, Value>> {
        let Kind::Reportable = self.0.kind else { return Err(self) };
        let mut result = Output::from(self.0.rpc.message).into_result();
        result.insert("isError".into(), true.into());
        Ok(result)
    }
}
