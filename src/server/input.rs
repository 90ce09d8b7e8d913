//! Asking the client for input: elicitation, sampling and roots, with signed request state.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{
    Call, Error, Object, Result,
    decode::bad_params,
    error::Kind,
    object,
    parts::{schema, validate::Validator},
};
use crate::protocol::{Revision, code, shapes};

/// Something to ask the client for with [`Call::ask`]. It serializes as the request that it is.
///
/// ```
/// let question = mcp_loupe::Input::sample("Name a colour.", 10);
/// assert_eq!(serde_json::json!(question)["method"], "sampling/createMessage");
/// ```
#[derive(Clone, Debug, Serialize)]
pub struct Input {
    method: &'static str,
    params: Value,
    /// The member that every answer has.
    #[serde(skip)]
    answer_key: &'static str,
}

impl Input {
    /// Asks the user to fill in a form, given as a flat JSON Schema. The answer has an `action`
    /// and, if that is `accept`, the `content`. A field of type `array` needs 2025-11-25 or later.
    pub fn form(message: &str, schema: Value) -> Self {
        Self::elicit(json!({ "message": message, "requestedSchema": schema }))
    }

    /// Asks the user to fill in a struct of strings, numbers, booleans and plain enums.
    /// [`Input::accepted`] reads the answer.
    pub fn form_of<T: JsonSchema>(message: &str) -> Self {
        Self::form(message, schema::form::<T>())
    }

    /// What the user filled in, checked against the form, or `None` if they declined or cancelled.
    pub fn accepted<T: DeserializeOwned + JsonSchema>(answer: &Value) -> Result<Option<T>> {
        if answer["action"] != "accept" {
            return Ok(None);
        }
        let content =
            answer.get("content").filter(|it| !it.is_null()).cloned().unwrap_or(json!({}));
        let validator = Validator::new(&schema::accepted::<T>()).map_err(Error::internal)?;
        match validator.fault("content", &content) {
            Some((path, fault)) => Err(Error::invalid(format!("Invalid answer: {path} {fault}."))),
            None => Ok(Some(serde_json::from_value(content)?)),
        }
    }

    /// Asks the user to visit a page, for what must not pass through the client.
    pub fn url(message: &str, url: &str) -> Self {
        Self::elicit(json!({ "mode": "url", "message": message, "url": url }))
    }

    fn elicit(params: Value) -> Self {
        Self { method: "elicitation/create", params, answer_key: "action" }
    }

    /// Asks the client's model, with this as the user's first message. The answer has its `content`.
    ///
    /// ```
    /// let question = mcp_loupe::Input::sample("Name a colour.", 10)
    ///     .assistant("Blue.")
    ///     .user("Another.")
    ///     .system("Answer in one word.")
    ///     .set("temperature", 0.2);
    /// ```
    pub fn sample(prompt: &str, max_tokens: u32) -> Self {
        let params = json!({ "messages": [], "maxTokens": max_tokens });
        Self { method: "sampling/createMessage", params, answer_key: "content" }.user(prompt)
    }

    /// Adds a message from the user to a [`sample`](Self::sample).
    pub fn user(self, text: &str) -> Self {
        self.message("user", text)
    }

    /// Adds a message from the model to a [`sample`](Self::sample).
    pub fn assistant(self, text: &str) -> Self {
        self.message("assistant", text)
    }

    fn message(mut self, role: &str, text: &str) -> Self {
        if let Some(Value::Array(messages)) = self.params.get_mut("messages") {
            messages.push(json!({ "role": role, "content": { "type": "text", "text": text } }));
        }
        self
    }

    /// Sets the system prompt of a [`sample`](Self::sample).
    pub fn system(self, prompt: &str) -> Self {
        self.set("systemPrompt", prompt)
    }

    /// Sets any member of the params, such as `temperature` or `modelPreferences`.
    pub fn set(mut self, member: &str, value: impl Into<Value>) -> Self {
        self.params[member] = value.into();
        self
    }

    /// Asks for the client's folders. The answer has its `roots`.
    pub fn roots() -> Self {
        Self { method: "roots/list", params: json!({}), answer_key: "roots" }
    }

    /// The capability that the client would have to declare, if it has not.
    fn missing_capability(&self, call: &Call) -> Option<Value> {
        let method = shapes::Method::find(self.method, Revision::LATEST_HANDSHAKE)?;
        let (name, since) = (*method.capability.first()?, method.revisions.first);
        let declared = &call.capabilities()[name];
        let (has, needed, since) = if self.params["mode"] == "url" {
            (declared["url"].is_object(), json!({ "url": {} }), Revision::V2025_11_25)
        } else if name == "elicitation" && declared["url"].is_object() {
            // A capability that lists modes means forms only if it lists them.
            (declared["form"].is_object(), json!({ "form": {} }), since)
        } else {
            (declared.is_object(), json!({}), since)
        };
        (!has || call.revision() < since).then(|| json!({ name: needed }))
    }

    fn has_multiple_choice(&self) -> bool {
        let fields = self.params["requestedSchema"]["properties"].as_object();
        fields.is_some_and(|fields| fields.values().any(|field| field["type"] == "array"))
    }
}

/// What a request carries from round to round, signed but not encrypted.
#[derive(Serialize, Deserialize)]
struct State {
    /// A digest of the caller and the request, so that no other can use this state.
    request: String,
    /// A digest of each question that was asked, so that an answer counts for no other.
    asked: BTreeMap<String, String>,
    answers: Object,
}

impl Call {
    /// Gets answers from the client, as an object with the keys of the questions.
    ///
    /// Until they have all come, this returns an error: pass it on with `?`. The request then
    /// pauses, and its handler runs again from the top with the answers, perhaps on another
    /// instance. So ask before you change anything. If a question has changed by then, it is asked
    /// again.
    ///
    /// ```
    /// use mcp_loupe::{Call, Input, NoArgs, Result};
    /// use serde_json::json;
    ///
    /// async fn greet(_: NoArgs, call: Call) -> Result<String> {
    ///     let form = json!({ "type": "object", "properties": { "name": { "type": "string" } } });
    ///     let answers = call.ask([("who", Input::form("Who are you?", form))])?;
    ///     let name = answers["who"]["content"]["name"].as_str().unwrap_or("stranger");
    ///     Ok(format!("Hello, {name}."))
    /// }
    /// ```
    pub fn ask<'a>(&self, questions: impl IntoIterator<Item = (&'a str, Input)>) -> Result<Value> {
        let mut state = self.state()?;
        let (mut answered, mut open) = (Object::new(), Object::new());
        for (key, input) in questions {
            let question = digest(json!(input));
            let was_asked = state.asked.insert(key.into(), question.clone()) == Some(question);
            match state.answers.get(key) {
                Some(answer) if answer.get(input.answer_key).is_none() => {
                    let Input { method, answer_key, .. } = input;
                    let fault = format!("must be a result of {method}, with `{answer_key}`");
                    return Err(bad_params(format!("params.inputResponses.{key}"), &fault));
                }
                Some(answer) if was_asked => _ = answered.insert(key.into(), answer.clone()),
                _ => {
                    self.can_answer(&input)?;
                    state.answers.remove(key);
                    open.insert(key.into(), json!(input));
                }
            }
        }
        if open.is_empty() {
            return Ok(answered.into());
        }
        state.answers.retain(|key, _| state.asked.contains_key(key));
        let signed = self.registry().state.encode(&serde_json::to_vec(&state)?);
        let result = object([
            ("resultType", "input_required".into()),
            ("inputRequests", open.into()),
            ("requestState", signed.into()),
        ]);
        let message = "The request needs input from the client";
        Err(Error::new(Kind::InputRequired(result), code::INTERNAL_ERROR, message))
    }

    /// [Asks](Self::ask) the user to fill in a `T`, under this key. `None` if they do not.
    ///
    /// ```
    /// use mcp_loupe::{Call, NoArgs, Result};
    ///
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Seats {
    ///     count: u8,
    /// }
    ///
    /// async fn book(_: NoArgs, call: Call) -> Result<u8> {
    ///     Ok(call.elicit("seats", "How many seats?")?.map_or(0, |Seats { count }| count))
    /// }
    /// ```
    pub fn elicit<T: DeserializeOwned + JsonSchema>(
        &self,
        key: &str,
        message: &str,
    ) -> Result<Option<T>> {
        Input::accepted(&self.ask([(key, Input::form_of::<T>(message))])?[key])
    }

    /// Fails, with the error that the client should get, unless it can be asked for this.
    pub fn can_answer(&self, input: &Input) -> Result<()> {
        if self.revision() < Revision::V2025_11_25 && input.has_multiple_choice() {
            return Err(Error::failed(
                "This form has a multiple-choice field, which needs revision 2025-11-25 or later",
            ));
        }
        let Some(needed) = input.missing_capability(self) else { return Ok(()) };
        let message = format!(
            "This needs {}, so the client has to declare the capability {needed} \
             on a revision that has it",
            input.method
        );
        if self.revision().has_handshake() {
            return Err(Error::failed(message));
        }
        let data = json!({ "requiredCapabilities": needed });
        Err(Error::rpc(code::MISSING_CAPABILITY, message).with_data(data))
    }

    /// Whether the client has declared the protocol extension with this id.
    pub fn has_extension(&self, id: &str) -> bool {
        !self.revision().has_handshake() && self.capabilities()["extensions"][id].is_object()
    }

    /// Fails, with the error that the client should get, if it could have declared this extension
    /// and has not. A client whose revision has no extensions passes.
    pub fn require_extension(&self, id: &str) -> Result<()> {
        if self.revision().has_handshake() || self.has_extension(id) {
            return Ok(());
        }
        let data = json!({ "requiredCapabilities": { "extensions": { id: {} } } });
        let message = format!("This needs the client to declare {id}");
        Err(Error::rpc(code::MISSING_CAPABILITY, message).with_data(data))
    }

    /// The answers of this round and of earlier ones.
    fn state(&self) -> Result<State> {
        let answers = self.fields(|params| params.optional("inputResponses"))?.unwrap_or_default();
        let mut state = State { request: self.digest()?, asked: BTreeMap::new(), answers };
        if let Some(signed) = self.fields(|params| params.optional::<String>("requestState"))? {
            let earlier = (self.registry().state.decode(&signed))
                .and_then(|json| serde_json::from_slice::<State>(&json).ok())
                .filter(|earlier| earlier.request == state.request)
                .ok_or_else(|| {
                    let fault = "was changed, has expired, or belongs to another request, caller \
                                 or state key; send the request again without it";
                    bad_params("params.requestState".into(), fault)
                })?;
            state.asked = earlier.asked;
            state.answers.extend(earlier.answers);
        }
        Ok(state)
    }

    fn digest(&self) -> Result<String> {
        let mut params: Object = self.params()?;
        params.retain(|key, value| {
            !matches!(&**key, "_meta" | "inputResponses" | "requestState") && *value != json!({})
        });
        Ok(digest(json!([self.caller(), self.method(), params])))
    }
}

fn digest(mut value: Value) -> String {
    value.sort_all_objects();
    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(value.to_string()))
}
