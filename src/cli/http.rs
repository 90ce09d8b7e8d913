//! The options of listening on HTTP.

use std::{
    env, fs, future, io,
    net::{Ipv4Addr, SocketAddr, ToSocketAddrs},
    num::{NonZeroU64, NonZeroUsize},
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use tokio::runtime::Handle;

use super::with_home;
use crate::{HttpOptions, issuer};

#[derive(clap::Args)]
#[command(next_help_heading = "HTTP")]
pub struct HttpArgs {
    /// Listen on HTTP, at HOST:PORT or a port of 127.0.0.1 [default: 127.0.0.1:8000]
    #[arg(long, value_name = "ADDR", env = "MCP_LOUPE_HTTP", value_parser = address)]
    #[arg(num_args = 0..=1, default_missing_value = "8000")]
    http: Option<SocketAddr>,

    /// Require a bearer token from this file, which has lines of NAME TOKEN [GRANT];
    /// MCP_LOUPE_TOKENS can hold the lines instead
    #[arg(long, value_name = "FILE", env = "MCP_LOUPE_TOKEN_FILE")]
    token_file: Option<PathBuf>,

    /// Require a JWT access token from this OAuth authorization server
    #[arg(long, value_name = "URL", env = "MCP_LOUPE_OAUTH_ISSUER")]
    pub oauth_issuer: Option<String>,

    /// The URL at which clients reach this server, and so the audience of their tokens
    /// [default: the loopback URL that it listens on]
    #[arg(long, value_name = "URL", env = "MCP_LOUPE_OAUTH_RESOURCE")]
    oauth_resource: Option<String>,

    /// Have clients ask for this scope when they first sign in [default: mcp:read-only,mcp:all]
    #[arg(long, value_name = "SCOPE", env = "MCP_LOUPE_OAUTH_SCOPE", value_delimiter = ',')]
    #[arg(value_parser = scope)]
    oauth_scope: Vec<String>,

    /// Accept this name in the Host header
    #[arg(long, value_name = "NAME", env = "MCP_LOUPE_ALLOW_HOST", value_delimiter = ',')]
    allow_host: Vec<String>,

    /// Let web pages of this origin use the server, given as SCHEME://HOST
    #[arg(long, value_name = "ORIGIN", env = "MCP_LOUPE_ALLOW_ORIGIN", value_delimiter = ',')]
    allow_origin: Vec<String>,

    /// Serve HTTPS with this certificate chain (PEM)
    #[arg(long, value_name = "FILE", env = "MCP_LOUPE_TLS_CERT", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// The certificate's private key (PEM)
    #[arg(long, value_name = "FILE", env = "MCP_LOUPE_TLS_KEY", requires = "tls_cert")]
    tls_key: Option<PathBuf>,

    /// Requests a second for each caller; 0 is no limit [default: 0 on loopback, else 200]
    #[arg(long, value_name = "N", env = "MCP_LOUPE_RATE_LIMIT")]
    rate_limit: Option<u32>,

    /// How many connections may be open [default: 8192]
    #[arg(long, value_name = "N", env = "MCP_LOUPE_MAX_CONNECTIONS")]
    max_connections: Option<NonZeroUsize>,

    /// How many sessions may be open [default: 4096]
    #[arg(long, value_name = "N", env = "MCP_LOUPE_MAX_SESSIONS")]
    max_sessions: Option<NonZeroUsize>,

    /// End a session that has had no request or open stream for this long [default: 1800]
    #[arg(long, value_name = "SECONDS", env = "MCP_LOUPE_SESSION_IDLE")]
    session_idle: Option<NonZeroU64>,
}

impl HttpArgs {
    pub fn is_given(&self) -> bool {
        self.http.is_some()
    }

    /// `None` without `--http`.
    pub fn options(self) -> anyhow::Result<Option<HttpOptions>> {
        let Some(address) = self.http else {
            if self.token_file.is_some() || self.oauth_issuer.is_some() || self.tls_cert.is_some() {
                tracing::warn!("tokens and TLS are not used on stdio; add --http");
            }
            return Ok(None);
        };
        let tokens = secret(self.token_file.as_deref(), "MCP_LOUPE_TOKENS")?;
        let is_guarded = tokens.is_some() || self.oauth_issuer.is_some();
        let is_loopback = address.ip().to_canonical().is_loopback();
        // Other blank variables count as unset, but these would let everybody in.
        for variable in ["MCP_LOUPE_TOKEN_FILE", "MCP_LOUPE_OAUTH_ISSUER"] {
            ensure!(
                is_guarded || env::var_os(variable).is_none(),
                "{variable} is empty; give it a value, or unset it to serve without tokens"
            );
        }
        ensure!(
            is_guarded || is_loopback,
            "{address} is not a loopback address, so anyone could call; give tokens with \
             --token-file or MCP_LOUPE_TOKENS, name an --oauth-issuer, or listen on 127.0.0.1"
        );
        let defaults = HttpOptions::new(address);
        let seconds = |count: NonZeroU64| Duration::from_secs(count.get());
        let options = HttpOptions {
            tokens,
            hosts: self.allow_host,
            origins: self.allow_origin,
            tls: self.tls_cert.map(with_home).zip(self.tls_key.map(with_home)),
            rate_limit: self.rate_limit,
            max_connections: self.max_connections.map_or(defaults.max_connections, Into::into),
            max_sessions: self.max_sessions.map_or(defaults.max_sessions, Into::into),
            session_idle: self.session_idle.map_or(defaults.session_idle, seconds),
            other_threads: start_threads().context("cannot start a thread for each core")?,
            ..defaults
        };
        let Some(url) = self.oauth_issuer else { return Ok(Some(options)) };
        ensure!(options.tokens.is_none(), "both tokens and --oauth-issuer are given; keep one");
        ensure!(
            is_loopback || self.oauth_resource.is_some(),
            "{address} does not say how clients reach this server; give that URL with \
             --oauth-resource https://HOST/mcp"
        );
        Ok(Some(issuer::protect(options, &url, self.oauth_resource.as_deref(), &self.oauth_scope)?))
    }
}

/// Starts a runtime for each core but this thread's and the recorder's. A call then stays on the
/// thread of its connection, which costs less than threads that take work from each other.
fn start_threads() -> io::Result<Vec<Handle>> {
    /// More threads would only wait for the recorder.
    const MAX_CORES: usize = 4;
    let start = |_| {
        let runtime = super::new_runtime()?;
        let handle = runtime.handle().clone();
        thread::Builder::new()
            .name("http".into())
            .spawn(move || runtime.block_on(future::pending::<()>()))?;
        Ok(handle)
    };
    (2..thread::available_parallelism().map_or(1, usize::from).min(MAX_CORES)).map(start).collect()
}

/// The text of a file, or else of a variable. A secret is never an argument, which others can see.
pub fn secret(file: Option<&Path>, variable: &str) -> anyhow::Result<Option<String>> {
    match (file, env::var(variable)) {
        (Some(file), _) => fs::read_to_string(with_home(file))
            .map(Some)
            .with_context(|| format!("cannot read {}", file.display())),
        (None, Ok(text)) => Ok(Some(text)),
        (None, Err(env::VarError::NotPresent)) => Ok(None),
        (None, Err(env::VarError::NotUnicode(_))) => bail!("{variable} is not UTF-8 text"),
    }
}

/// RFC 6749's alphabet, and spaces between scopes.
fn scope(text: &str) -> Result<String, &'static str> {
    let scopes = Vec::from_iter(text.split_whitespace());
    let is_plain = scopes.concat().chars().all(|c| c.is_ascii_graphic() && !r#""\"#.contains(c));
    let scopes = Some(scopes.join(" ")).filter(|scopes| is_plain && !scopes.is_empty());
    scopes.ok_or("give a scope, such as mcp:all")
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    if let Ok(port) = text.trim_start_matches(':').parse::<u16>() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let found = text.to_socket_addrs().into_iter().flatten();
    found.min_by_key(SocketAddr::is_ipv6).ok_or("give a port, or HOST:PORT as in 127.0.0.1:8000")
}
