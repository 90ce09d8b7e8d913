//! Where to listen, and whom to let in.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use http::request::Parts;
use serde_json::Value;
use tokio::runtime::Handle;

use crate::{Caller, Result, fault::Faults, server::limits};

/// Says who a request is from, given its head.
pub type Auth = Arc<dyn Fn(&Parts) -> BoxFuture<'static, Result<Arc<Caller>>> + Send + Sync>;
/// A path, and the function that makes the JSON which is published there.
pub type Document = (String, Arc<dyn Fn(&Parts) -> Value + Send + Sync>);

/// Where a server listens on HTTP, and whom it lets in. The default is `127.0.0.1:8000`, for any
/// program on this machine and no foreign web page.
///
/// ```
/// let options = mcp_loupe::HttpOptions::new(([0, 0, 0, 0], 8443))
///     .tokens("reader 0f3a9c51d27e4b86a1c07d5e read-only")
///     .tls("cert.pem", "key.pem")
///     .allow_host("mcp.example.com");
/// ```
#[derive(Clone)]
#[must_use]
pub struct HttpOptions {
    pub(crate) address: SocketAddr,
    /// The scheme and address, port 0 resolved, once the server listens.
    pub(crate) own_origin: Arc<OnceLock<String>>,
    pub(crate) tokens: Option<String>,
    pub(crate) auth: Option<Auth>,
    pub(crate) documents: Vec<Document>,
    pub(crate) hosts: Vec<String>,
    pub(crate) origins: Vec<String>,
    pub(crate) tls: Option<(PathBuf, PathBuf)>,
    pub(crate) rate_limit: Option<u32>,
    pub(crate) max_connections: usize,
    pub(crate) max_sessions: usize,
    pub(crate) session_idle: Duration,
    pub(crate) faults: Option<Faults>,
    /// The Tokio runtimes that take connections in turn with the current one.
    pub(crate) other_threads: Vec<Handle>,
}

impl Default for HttpOptions {
    fn default() -> Self {
        Self::new((Ipv4Addr::LOCALHOST, 8000))
    }
}

impl HttpOptions {
    /// Listens on this address. Any but a loopback one needs [`auth`](Self::auth) or
    /// [`tokens`](Self::tokens).
    pub fn new(address: impl Into<SocketAddr>) -> Self {
        Self {
            address: address.into(),
            own_origin: Arc::default(),
            tokens: None,
            auth: None,
            documents: Vec::new(),
            hosts: Vec::new(),
            origins: Vec::new(),
            tls: None,
            rate_limit: None,
            max_connections: limits::CONNECTIONS,
            max_sessions: limits::SESSIONS,
            session_idle: limits::SESSION_IDLE,
            faults: None,
            other_threads: Vec::new(),
        }
    }

    /// Says who each request is from, before its body is read or its session is found. The hook
    /// refuses with [`Error::unauthorized`](crate::Error::unauthorized) or
    /// [`Error::forbidden`](crate::Error::forbidden). An error with the code 503 has the client try
    /// again. Any other error is logged, and is a 500.
    ///
    /// ```
    /// use mcp_loupe::{Caller, Error, HttpOptions};
    ///
    /// # async fn user_with_key(_: &[u8]) -> std::io::Result<Option<String>> { Ok(None) }
    /// let options = HttpOptions::default().auth(async |head| {
    ///     let key = head.headers.get("x-api-key").ok_or(Error::unauthorized("Send X-Api-Key"))?;
    ///     let user = user_with_key(key.as_bytes()).await?;
    ///     user.map(Caller::new).ok_or(Error::unauthorized("The key is not valid"))
    /// });
    /// ```
    pub fn auth<Fut>(self, hook: impl Fn(Parts) -> Fut + Send + Sync + 'static) -> Self
    where
        Fut: Future<Output = Result<Caller>> + Send + 'static,
    {
        let auth: Auth =
            Arc::new(move |head| hook(head.clone()).map(|it| it.map(Arc::new)).boxed());
        Self { auth: Some(auth), ..self }
    }

    /// Answers a GET of this path with JSON, without asking who is calling. It is for documents
    /// such as `/.well-known/oauth-protected-resource`.
    pub fn publish(
        mut self,
        path: impl Into<String>,
        document: impl Fn(&Parts) -> Value + Send + Sync + 'static,
    ) -> Self {
        self.documents.push((path.into(), Arc::new(document)));
        self
    }

    /// Requires one of these bearer tokens. Each line is `NAME TOKEN [GRANT]`, where the grant is
    /// `all` (the default), `read-only` or the names of tools.
    pub fn tokens(self, lines: impl Into<String>) -> Self {
        Self { tokens: Some(lines.into()), ..self }
    }

    /// Accepts this name in the `Host` header, with any port.
    pub fn allow_host(mut self, name: impl Into<String>) -> Self {
        self.hosts.push(name.into());
        self
    }

    /// Lets web pages of this origin, such as `https://app.example.com`, use the server.
    pub fn allow_origin(mut self, origin: impl Into<String>) -> Self {
        self.origins.push(origin.into());
        self
    }

    /// Serves HTTPS with the certificate chain and the private key in these PEM files.
    pub fn tls(self, certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        Self { tls: Some((certificate.into(), key.into())), ..self }
    }

    /// How many requests a second each caller may make; 0 is no limit. Unless set, there is none on
    /// loopback, and it is 200 elsewhere.
    pub fn rate_limit(self, per_second: u32) -> Self {
        Self { rate_limit: Some(per_second), ..self }
    }

    /// How many connections may be open: 8,192 unless set. Three quarters as many requests may be
    /// in flight.
    pub fn max_connections(self, limit: usize) -> Self {
        Self { max_connections: limit.max(1), ..self }
    }

    /// How many sessions may be open: 4,096 unless set.
    pub fn max_sessions(self, limit: usize) -> Self {
        Self { max_sessions: limit.max(1), ..self }
    }

    /// How long a session lasts with no request or open stream: 30 minutes unless set.
    pub fn session_idle(self, limit: Duration) -> Self {
        Self { session_idle: limit, ..self }
    }
}
