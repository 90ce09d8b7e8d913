//! Custom methods, notifications and capabilities, gates, and background tasks.

use futures_util::{FutureExt, future::BoxFuture};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{Boxed, boxed};
use crate::{
    protocol::{Revision, shapes},
    server::{Access, Builder, Call, Changes, Error, Extension, Object, Result, to_object},
    traffic::redact::loggable,
};

/// A custom request method. Its result must serialize to a JSON object.
///
/// ```
/// use mcp_loupe::Method;
///
/// #[derive(serde::Deserialize)]
/// struct Sum {
///     terms: Vec<f64>,
/// }
///
/// let method = Method::new("com.example/sum", |Sum { terms }, _call| async move {
///     Ok(serde_json::json!({ "sum": terms.iter().sum::<f64>() }))
/// });
/// ```
#[must_use]
pub struct Method {
    name: String,
    run: Boxed<(), Object>,
    pub(in crate::server) access: Access,
}

impl Method {
    /// A method whose params are decoded into `P`; params that do not fit get -32602.
    pub fn new<P, R, Fut>(
        name: impl Into<String>,
        handler: impl Fn(P, Call) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        P: DeserializeOwned + 'static,
        R: Serialize + 'static,
        Fut: Future<Output = Result<R>> + Send + 'static,
    {
        let run = boxed(|(), call| call.params(), handler, to_object);
        Self { name: name.into(), run, access: Access::default() }
    }

    /// Says which callers with a limited grant may use it: none, unless set.
    pub fn access(self, access: Access) -> Self {
        Self { access, ..self }
    }
}

impl Extension for Method {
    fn extend(self, mut server: Builder) -> Builder {
        if shapes::Method::core_request(&self.name, Revision::LATEST).is_some() {
            let name = &self.name;
            server.mistake(format!("the method '{name}' is the protocol's own, so use a Gate"));
        }
        server.register("method", |registry| &mut registry.methods, self.name.clone(), self)
    }
}

/// What to do on a notification from the client. [`Call::notify`] sends one the other way.
///
/// ```
/// use mcp_loupe::{NoArgs, Notification};
///
/// let wake = Notification::new("notifications/com.example/wake", |_: NoArgs, call| async move {
///     call.changes().resources();
///     Ok(())
/// });
/// ```
#[must_use]
pub struct Notification(Method);

impl Notification {
    /// A handler whose params are decoded into `P`. Nothing is sent back: a failure is logged.
    /// The client's next message waits for it, for up to a second.
    pub fn new<P, Fut>(
        name: impl Into<String>,
        handler: impl Fn(P, Call) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        P: DeserializeOwned + 'static,
        Fut: Future<Output = Result<()>> + Send + 'static,
    {
        Self(Method::new(name, handler))
    }

    /// Says which callers with a limited grant may send it: none, unless set.
    pub fn access(self, access: Access) -> Self {
        Self(self.0.access(access))
    }
}

impl Extension for Notification {
    fn extend(self, mut server: Builder) -> Builder {
        let name = self.0.name.clone();
        if name == "notifications/cancelled" {
            server.mistake(format!("the server handles '{name}' itself, so use Call::cancelled"));
        }
        server.register("notification", |registry| &mut registry.notifications, name, self.0)
    }
}

/// Advertises an extension under `capabilities.extensions`, or `experimental` for older clients.
///
/// ```
/// let capability = mcp_loupe::Capability::new("com.example/coin", serde_json::Map::new());
/// ```
#[must_use]
pub struct Capability {
    id: String,
    settings: Object,
}

impl Capability {
    /// The id has a reverse-DNS prefix, as in `com.example/coin`.
    pub fn new(id: impl Into<String>, settings: serde_json::Map<String, Value>) -> Self {
        Self { id: id.into(), settings }
    }
}

impl Extension for Capability {
    fn extend(self, server: Builder) -> Builder {
        server.register("capability", |registry| &mut registry.capabilities, self.id, self.settings)
    }
}

/// Sees every request and notification before it is routed. Gates run in the order in which they
/// were added. To tell callers apart, use an auth hook and not a gate.
///
/// ```
/// use mcp_loupe::{Error, Gate};
///
/// let gate = Gate::new(|call| async move {
///     match call.method() {
///         "prompts/get" => Err(Error::rpc(403, "Prompts are switched off")),
///         _ => Ok(None),
///     }
/// });
/// ```
#[must_use]
pub struct Gate(Boxed<(), Option<Value>>);

impl Gate {
    /// `Ok(None)` lets the request pass and an error refuses it. `Ok(Some(result))` answers it,
    /// though not for a caller with a limited grant, who could get around the grant that way.
    /// A notification that is refused or answered is dropped, unless it is a cancellation.
    pub fn new<Fut>(inspect: impl Fn(Call) -> Fut + Send + Sync + 'static) -> Self
    where
        Fut: Future<Output = Result<Option<Value>>> + Send + 'static,
    {
        Self(boxed(|(), _| Ok(()), move |(), call| inspect(call), Ok))
    }
}

impl Extension for Gate {
    fn extend(self, mut server: Builder) -> Builder {
        server.registry.gates.push(self);
        server
    }
}

/// A task that runs for as long as the server does, to watch for changes.
///
/// ```
/// use std::time::Duration;
///
/// let ticking = mcp_loupe::Background::new(|changes| async move {
///     loop {
///         tokio::time::sleep(Duration::from_secs(60)).await;
///         changes.resource("clock://now");
///     }
/// });
/// ```
#[must_use]
pub struct Background(
    pub(in crate::server) Box<dyn Fn(Changes) -> BoxFuture<'static, ()> + Send + Sync>,
);

impl Background {
    /// The function is called when the server starts, before any request is read.
    pub fn new<Fut>(task: impl Fn(Changes) -> Fut + Send + Sync + 'static) -> Self
    where
        Fut: Future<Output = ()> + Send + 'static,
    {
        Self(Box::new(move |changes| task(changes).boxed()))
    }
}

impl Extension for Background {
    fn extend(self, mut server: Builder) -> Builder {
        server.registry.background.push(self);
        server
    }
}

/// The answer of the first gate that has one.
pub async fn run_gates(call: &Call) -> Result<Option<Object>> {
    for Gate(inspect) in &call.registry().gates {
        if let Some(answer) = inspect((), call.clone()).await?
            && call.has(Access::FullGrant)
        {
            return to_object(answer).map(Some);
        }
    }
    Ok(None)
}

pub async fn call(call: &Call) -> Result<Object> {
    let found = call.registry().methods.get(call.method()).map(|method| (method, method.access));
    let method = call.granted(found, || Error::method_not_found(call.method()))?;
    (method.run)((), call.clone()).await
}

/// Runs a notification's handler, if it has one and the gates have let it pass.
pub async fn notify(call: &Call, verdict: Result<Option<Object>>) {
    let found = call.registry().notifications.get(call.method());
    let Some(notification) = found.filter(|it| call.has(it.access)) else { return };
    let outcome = match verdict {
        Ok(None) => (notification.run)((), call.clone()).await.map(drop),
        stopped => stopped.map(drop),
    };
    if let Err(error) = outcome {
        tracing::warn!("{} failed: {}", notification.name, loggable(&error.to_string()));
    }
}
