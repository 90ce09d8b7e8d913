//! Assembles a server from extensions.

use std::{collections::BTreeMap, sync::Arc};

use rust_mcp_sdk::mcp_server::RequestStateCodec;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{
    Access, Background, Caller, Changes, Gate, Method, Object, Prompt, Resource,
    limits::{INPUT_TIMEOUT, PAGE_SIZE},
};
use crate::protocol::{MAX_FRAME_BYTES, meta};

/// Something that adds to a server: a [`Tool`](super::Tool), [`Resource`], [`Prompt`], [`Method`],
/// [`Notification`](super::Notification), [`Capability`](super::Capability), [`Gate`] or
/// [`Background`] task, or a type of your own that adds several.
///
/// ```
/// use mcp_loupe::{Builder, Capability, Extension, NoArgs, Tool};
///
/// struct Coin;
///
/// impl Extension for Coin {
///     fn extend(self, server: Builder) -> Builder {
///         server
///             .with(Capability::new("com.example/coin", serde_json::Map::new()))
///             .with(Tool::new("toss", "Tosses a bent coin.", |_: NoArgs, _| async { Ok("heads") }))
///     }
/// }
/// ```
pub trait Extension {
    /// Adds this extension's parts with [`Builder::with`].
    fn extend(self, server: Builder) -> Builder;
}

/// An extension that may be switched off.
impl<E: Extension> Extension for Option<E> {
    fn extend(self, server: Builder) -> Builder {
        self.into_iter().fold(server, Builder::with)
    }
}

/// An assembled server. Clones share it.
///
/// ```
/// use mcp_loupe::{NoArgs, Server, Tool};
///
/// let server = Server::builder("clock", "1.0.0")
///     .with(Tool::new("tick", "Ticks.", |_: NoArgs, _call| async { Ok("tock") }))
///     .build()?;
/// # Ok::<(), mcp_loupe::BuildError>(())
/// ```
#[derive(Clone)]
pub struct Server {
    pub(super) registry: Arc<Registry>,
    /// Who calls where nothing authenticates.
    pub(crate) caller: Arc<Caller>,
}

/// Everything that extensions have registered.
pub(super) struct Registry {
    /// The name and version.
    pub info: Value,
    /// The `_meta` of a result that has none of its own, as JSON text.
    pub result_meta: String,
    pub instructions: Option<String>,
    /// By URI or URI template.
    pub resources: BTreeMap<String, Resource>,
    pub prompts: BTreeMap<String, Prompt>,
    pub methods: BTreeMap<String, Method>,
    pub notifications: BTreeMap<String, Method>,
    pub capabilities: BTreeMap<String, Object>,
    pub gates: Vec<Gate>,
    pub background: Vec<Background>,
    /// Holds the tools too, as they may change.
    pub changes: Changes,
    pub page_size: usize,
    pub max_frame_bytes: usize,
    pub state: RequestStateCodec,
}

impl Server {
    /// Starts to assemble a server that introduces itself with this name and version.
    pub fn builder(name: impl Into<String>, version: impl Into<String>) -> Builder {
        let info = json!({ "name": name.into(), "version": version.into() });
        let registry = Registry {
            result_meta: json!({ meta::SERVER_INFO: info }).to_string(),
            info,
            instructions: None,
            resources: BTreeMap::new(),
            prompts: BTreeMap::new(),
            methods: BTreeMap::new(),
            notifications: BTreeMap::new(),
            capabilities: BTreeMap::new(),
            gates: Vec::new(),
            background: Vec::new(),
            changes: Changes::new(),
            page_size: PAGE_SIZE,
            max_frame_bytes: MAX_FRAME_BYTES,
            state: state_codec(uuid::Uuid::new_v4().as_bytes()),
        };
        Builder { registry, mistakes: Vec::new() }
    }

    /// The same server, whose clients are this caller unless an HTTP auth hook says otherwise. With
    /// it, tests and fixtures run as a user.
    pub fn as_caller(&self, caller: Caller) -> Self {
        Self { registry: self.registry.clone(), caller: caller.into() }
    }

    /// The handle that adds and removes tools, and tells clients of changes.
    pub fn changes(&self) -> &Changes {
        &self.registry.changes
    }

    pub(crate) fn max_frame_bytes(&self) -> usize {
        self.registry.max_frame_bytes
    }
}

fn state_codec(secret: &[u8]) -> RequestStateCodec {
    RequestStateCodec::with_key(Sha256::digest(secret).into()).with_max_age(INPUT_TIMEOUT)
}

/// A server that is being assembled; see [`Server`].
#[must_use]
pub struct Builder {
    pub(super) registry: Registry,
    mistakes: Vec<String>,
}

/// Why a server cannot be assembled, such as a name that is used twice.
#[derive(Debug, thiserror::Error)]
#[error("the server cannot be assembled: {}", .0.join("; "))]
pub struct BuildError(pub(super) Vec<String>);

impl Builder {
    /// Adds an extension. This is the one way to register anything.
    pub fn with(self, extension: impl Extension) -> Self {
        extension.extend(self)
    }

    /// Tells the model how to use this server.
    pub fn instructions(mut self, instructions: impl Into<String>) -> Self {
        self.registry.instructions = Some(instructions.into());
        self
    }

    /// Says that [`Changes::add_tool`] or [`Changes::remove_tool`] will be used. The server then
    /// offers tools even while it has none, and tells clients not to cache their list.
    pub fn live_tools(self) -> Self {
        self.registry.changes.tools.write().is_live = true;
        self
    }

    /// How many items a page of a list has: 500 unless set.
    pub fn page_size(mut self, items: usize) -> Self {
        self.registry.page_size = items.max(1);
        self
    }

    /// The size past which a frame or HTTP body is refused: 16 MiB unless set.
    pub fn max_frame_bytes(mut self, limit: usize) -> Self {
        self.registry.max_frame_bytes = limit;
        self
    }

    /// The secret that signs request state: random unless set. Give all instances behind a load
    /// balancer the same one, so that any of them can continue a request.
    pub fn state_key(mut self, secret: impl AsRef<[u8]>) -> Self {
        self.registry.state = state_codec(secret.as_ref());
        self
    }

    /// Finishes the server, or lists every mistake in it.
    pub fn build(self) -> Result<Server, BuildError> {
        let Self { registry, mut mistakes } = self;
        let accesses = (registry.resources.iter().map(|(name, part)| (name, part.access)))
            .chain(registry.prompts.iter().map(|(name, part)| (name, part.access)))
            .chain(registry.methods.iter().map(|(name, part)| (name, part.access)))
            .chain(registry.notifications.iter().map(|(name, part)| (name, part.access)));
        for (name, access) in accesses {
            if let Access::SameAs(tool) = access
                && registry.changes.tool(tool).is_none()
            {
                mistakes.push(format!("'{name}' takes its access from '{tool}', which is no tool"));
            }
        }
        let server = Server { registry: registry.into(), caller: Arc::default() };
        if mistakes.is_empty() { Ok(server) } else { Err(BuildError(mistakes)) }
    }

    /// Notes something for [`Builder::build`] to report.
    pub(super) fn mistake(&mut self, mistake: String) {
        self.mistakes.push(mistake);
    }

    /// Stores a part under its name in one of the registry's tables.
    pub(super) fn register<T>(
        mut self,
        kind: &str,
        table: fn(&mut Registry) -> &mut BTreeMap<String, T>,
        name: String,
        part: T,
    ) -> Self {
        if table(&mut self.registry).insert(name.clone(), part).is_some() {
            self.mistake(format!("the {kind} '{name}' is added twice, so rename one"));
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{NoArgs, Notification, Tool};

    #[test]
    fn every_mistake_is_named() {
        let tool = || Tool::new("twin", "", |_: NoArgs, _| async { Ok("") });
        let method = |name| Method::new(name, |_: NoArgs, _| async { Ok(Object::new()) });
        let server = Server::builder("test", "1")
            .with(tool())
            .with(tool())
            .with(method("tools/list"))
            .with(method("a/b").access(Access::SameAs("absent")))
            .with(Notification::new("notifications/cancelled", |_: NoArgs, _| async { Ok(()) }))
            .with(Tool::new("scalar", "", |_: String, _| async { Ok("") }));
        let error = server.build().err().unwrap().to_string();
        for culprit in
            ["'twin' is added twice", "'tools/list'", "'absent'", "/cancelled'", "'scalar'"]
        {
            assert!(error.contains(culprit), "{error}");
        }
    }
}
