//! The client as the library offers it, for tests of a server in this process.

use std::{mem, sync::Arc, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::{
    Dialogue, Frontend, Target,
    frontend::{QuestionKind, sampled},
};
use crate::{Error, Result, Revision, Server, protocol::json::to_value};

/// How long a request may go without a reply or progress, so that a test fails instead of hanging.
const TIMEOUT: Duration = Duration::from_secs(60);

/// A client of a server in this process, for tests. It is the client of the command line: it sends
/// real frames, answers questions, and follows a task to its end.
///
/// ```
/// use mcp_loupe::{Caller, Client, NoArgs, Revision, Server, Tool};
///
/// # #[tokio::main] async fn main() -> mcp_loupe::Result<()> {
/// let tool = Tool::new("answer", "Gives the answer.", async |_: NoArgs, _| Ok(42));
/// let server = Server::builder("oracle", "1.0.0").with(tool).build()?;
/// let client = Client::new(&server.as_caller(Caller::new("ann"))).revision(Revision::V2025_06_18);
/// assert_eq!(client.call::<u8>("answer", ()).await?, 42);
/// # Ok(()) }
/// ```
#[must_use]
pub struct Client {
    server: Server,
    revision: Revision,
    user: Arc<Mutex<User>>,
    dialogue: OnceCell<Dialogue>,
}

type Answerer<T> = Option<Arc<dyn Fn(&Value) -> T + Send + Sync>>;

/// Answers questions as it was told to, and keeps the server's notifications.
#[derive(Default)]
struct User {
    fill: Answerer<Option<Value>>,
    reply: Answerer<String>,
    roots: Vec<Value>,
    notifications: Vec<Value>,
}

#[async_trait]
impl Frontend for Mutex<User> {
    async fn answer(&self, kind: QuestionKind, params: &Value) -> Option<Value> {
        // The test's own code does not run under the lock.
        let fill = self.lock().fill.clone();
        let reply = self.lock().reply.clone();
        Some(match kind {
            QuestionKind::Form | QuestionKind::Visit => {
                json!({ "action": "accept", "content": fill?(params)? })
            }
            QuestionKind::Sample => sampled(&reply?(params)),
            QuestionKind::Roots => json!({ "roots": self.lock().roots }),
        })
    }

    fn notify(&self, method: &str, params: &Value) {
        self.lock().notifications.push(json!({ "method": method, "params": params }));
    }
}

impl Client {
    /// A client of the latest revision, which declines every question. It connects at its first
    /// request, as the caller of [`Server::as_caller`].
    pub fn new(server: &Server) -> Self {
        let (server, revision) = (server.clone(), Revision::LATEST);
        Self { server, revision, user: Arc::default(), dialogue: OnceCell::new() }
    }

    /// Speaks this revision.
    pub fn revision(self, revision: Revision) -> Self {
        Self { revision, dialogue: OnceCell::new(), ..self }
    }

    /// Fills in each form with what `fill` gives for its params, or declines it on `None`.
    pub fn on_elicit(self, fill: impl Fn(&Value) -> Option<Value> + Send + Sync + 'static) -> Self {
        self.user.lock().fill = Some(Arc::new(fill));
        self
    }

    /// Plays the model, with the text that `reply` gives for the params of a sampling request.
    pub fn on_sample(self, reply: impl Fn(&Value) -> String + Send + Sync + 'static) -> Self {
        self.user.lock().reply = Some(Arc::new(reply));
        self
    }

    /// Has these `file://` URIs as its roots.
    pub fn roots(self, uris: &[&str]) -> Self {
        self.user.lock().roots = uris.iter().map(|uri| json!({ "uri": uri })).collect();
        self
    }

    /// Calls a tool, and decodes its structured content or else its text. An `isError` result is an
    /// error with that text. `()` stands for no arguments.
    pub async fn call<T: DeserializeOwned>(
        &self,
        tool: &str,
        arguments: impl Serialize,
    ) -> Result<T> {
        let params = json!({ "name": tool, "arguments": object(arguments)? });
        let result: Value = self.request("tools/call", params).await?;
        let text = text_of(&result["content"]);
        if result["isError"] == true {
            return Err(Error::failed(text.unwrap_or_default()));
        }
        let structured = result.get("structuredContent").map(T::deserialize);
        match structured {
            Some(Ok(value)) => Ok(value),
            Some(Err(error)) => decode(text).map_err(|_| error.into()),
            None => decode(text),
        }
    }

    /// Reads a resource, and gives its text or decodes the JSON in it.
    pub async fn read<T: DeserializeOwned>(&self, uri: &str) -> Result<T> {
        let result: Value = self.request("resources/read", json!({ "uri": uri })).await?;
        decode(text_of(&result["contents"]))
    }

    /// Sends any request, such as `prompts/get` or a custom one, and decodes its whole result.
    pub async fn request<T: DeserializeOwned>(
        &self,
        method: &str,
        params: impl Serialize,
    ) -> Result<T> {
        let mut params = object(params)?;
        if params["_meta"].is_null() {
            params["_meta"] = json!({ "progressToken": uuid::Uuid::new_v4().to_string() });
        }
        let reply = self.dialogue().await?.call(method, &params.to_string()).await?;
        let mut body = to_value(&reply.json);
        if !reply.is_error {
            return Ok(T::deserialize(body)?);
        }
        let message = body["message"].as_str().unwrap_or_default();
        let error = Error::rpc(reply.error_code().unwrap_or_default(), message);
        Err(body.get_mut("data").map(Value::take).into_iter().fold(error, Error::with_data))
    }

    /// Sends a notification. The server handles it before the next request.
    pub async fn notify(&self, method: &str, params: impl Serialize) -> Result<()> {
        let params = object(params)?.to_string();
        Ok(self.dialogue().await?.notify(method, &params)?)
    }

    /// Takes the notifications that have come so far, each with its `method` and `params`: progress,
    /// log messages, the states of tasks and, with a handshake, changes to lists.
    pub fn notifications(&self) -> Vec<Value> {
        mem::take(&mut self.user.lock().notifications)
    }

    async fn dialogue(&self) -> Result<&Dialogue> {
        let open = async || {
            let target = Target::Server(self.server.clone());
            let dialogue = Dialogue::new(target, None, TIMEOUT, self.user.clone());
            dialogue.open(Some(self.revision)).await?;
            dialogue.set_log_level("debug").await?;
            Ok(dialogue)
        };
        self.dialogue.get_or_try_init(open).await
    }
}

fn object(params: impl Serialize) -> Result<Value> {
    match serde_json::to_value(params)? {
        Value::Null => Ok(json!({})),
        object @ Value::Object(_) => Ok(object),
        _ => Err(Error::invalid("params and arguments are objects; give a struct, a map or ()")),
    }
}

/// The text of all blocks that have some, a line each.
fn text_of(blocks: &Value) -> Option<String> {
    let texts = blocks.as_array()?.iter().filter_map(|block| block["text"].as_str());
    texts.map(String::from).reduce(|all, text| all + "\n" + &text)
}

/// A `T` that is the text itself, or else the JSON in it. No text is `()` or `None`.
fn decode<T: DeserializeOwned>(text: Option<String>) -> Result<T> {
    let Some(text) = text else { return Ok(T::deserialize(Value::Null)?) };
    let is_json = text.starts_with(['{', '[']);
    let (plain, parsed) = (T::deserialize(json!(text)), serde_json::from_str(&text));
    Ok(if is_json { parsed.or_else(|error| plain.map_err(|_| error)) } else { plain.or(parsed) }?)
}
