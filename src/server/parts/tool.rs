//! Tools: `tools/list` and `tools/call`.

use rust_mcp_schema::CallToolRequestParams;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Boxed, Output, boxed, schema};
use crate::server::{
    Builder, Call, Error, Extension, Object, Result, decode,
    error::Kind,
    object,
    page::{FIXED, page},
};

/// A function that the model can call. Its schema comes from the type of its arguments, doc
/// comments included, and an argument that does not fit is reported to the model by name.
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
    name: String,
    pub(in crate::server) definition: Object,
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
        R: Into<Output> + 'static,
        Fut: Future<Output = Result<R>> + Send + 'static,
    {
        let name = name.into();
        let definition = object([
            ("name", name.clone().into()),
            ("description", description.into()),
            ("inputSchema", schema::input::<A>()),
        ]);
        Self {
            name,
            definition,
            run: boxed(|given, _| decode::arguments(given), handler, |it| Ok(it.into())),
        }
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

    /// Declares the type of what the tool gives to [`Output::structured`].
    pub fn output<T: JsonSchema>(self) -> Self {
        self.set("outputSchema", schema::output::<T>())
    }

    /// Sets any member of the definition, such as `title`, `icons` or a hand-written `inputSchema`.
    pub fn set(mut self, member: &str, value: impl Into<Value>) -> Self {
        self.definition.insert(member.into(), value.into());
        self
    }

    pub(in crate::server) fn is_read_only(&self) -> bool {
        self.definition.get("annotations").is_some_and(|hints| hints["readOnlyHint"] == true)
    }
}

impl Extension for Tool {
    fn extend(self, mut server: Builder) -> Builder {
        if self.definition.get("inputSchema").is_none_or(|schema| schema["type"] != "object") {
            let name = &self.name;
            server.mistake(format!("the arguments of '{name}' are not an object, so use a struct"));
        }
        server.register("tool", |registry| &mut registry.tools, self.name.clone(), self)
    }
}

pub fn list(call: &Call, cursor: Option<String>) -> Result<Object> {
    let granted = call.registry().tools.iter().filter(|(name, _)| call.may_use(name));
    let tools = granted.map(|(name, tool)| ([name.as_str(), ""], &tool.definition));
    page(call, "tools", FIXED, cursor, tools, Object::clone)
}

pub async fn call(call: &Call, params: CallToolRequestParams) -> Result<Object> {
    let CallToolRequestParams { name, arguments, .. } = params;
    let tool = call.registry().tools.get(&name).filter(|_| call.may_use(&name));
    let tool = tool.ok_or_else(|| Error::unknown("tool", &name, "tools/list"))?;
    match (tool.run)(arguments.unwrap_or_default().into(), call.clone()).await {
        Ok(output) => Ok(output.into_result()),
        Err(error) => error.into_tool_result(),
    }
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
