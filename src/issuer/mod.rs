//! Accepting the access tokens of an OAuth issuer, as an auth hook and a published document.

mod keys;
mod signature;
mod token;

use std::{
    io,
    sync::{Arc, OnceLock},
};

use http::{header::HOST, request::Parts};
use reqwest::Url;
use serde_json::{Value, json};

use self::{keys::Keys, token::Rejection};
use crate::{
    Caller, Error, HttpOptions, Result,
    client::web::bare,
    protocol::oauth::{origin_and_path, resource_metadata_urls},
    transport::http::{bearer_token, invalid},
};

/// The scopes that stand for the grants. The last is followed by a tool's name.
const ALL: &str = "mcp:all";
const READ_ONLY: &str = "mcp:read-only";
const TOOL: &str = "mcp:tool:";

impl HttpOptions {
    /// Requires a JWT access token that `issuer` made for `resource`, the URL at which clients reach
    /// this server, and publishes the metadata that leads them to that issuer. A token's subject is
    /// the caller, and its scopes are the grant: `mcp:all`, `mcp:read-only` or `mcp:tool:NAME`.
    ///
    /// ```no_run
    /// let options = mcp_loupe::HttpOptions::default()
    ///     .oauth_issuer("https://login.example.com", "https://mcp.example.com/mcp")?;
    /// # std::io::Result::Ok(())
    /// ```
    pub fn oauth_issuer(self, issuer: &str, resource: &str) -> io::Result<Self> {
        protect(self, issuer, Some(resource), &[])
    }
}

/// Without a `resource`, it is the URL that the server comes to listen on. `scopes` are those that
/// a client is told to ask for when it first signs in.
pub fn protect(
    mut options: HttpOptions,
    issuer: &str,
    resource: Option<&str>,
    scopes: &[String],
) -> io::Result<HttpOptions> {
    let resource = resource.map(parse_url).transpose()?;
    options.hosts.extend(resource.as_ref().and_then(Url::host_str).map(String::from));
    let resource = resource.map(|url| url.as_str().trim_end_matches('/').to_owned());
    let places = resource_metadata_urls(resource.as_deref().unwrap_or("http://localhost/mcp"));
    signature::install();
    let server = Arc::new(ResourceServer {
        keys: Keys::new(issuer.trim())?,
        resource,
        own_origin: options.own_origin.clone(),
        // Hosts call only the tools that are listed, so with less they would never ask for more.
        scope: if scopes.is_empty() { [READ_ONLY, ALL].join(" ") } else { scopes.join(" ") },
    });
    for place in places {
        let server = server.clone();
        options = options.publish(origin_and_path(&place).1, move |head| server.metadata(head));
    }
    Ok(options.auth(move |head| server.clone().caller(head)))
}

/// The URL of an issuer or a resource.
fn parse_url(text: &str) -> io::Result<Url> {
    let is_plain =
        |url: &Url| matches!(url.scheme(), "http" | "https") && url.as_str() == bare(url);
    Url::parse(text).ok().filter(is_plain).ok_or_else(|| {
        invalid(format!("{text:?} is not a URL of the form https://HOST/PATH, with no query"))
    })
}

struct ResourceServer {
    keys: Arc<Keys>,
    resource: Option<String>,
    own_origin: Arc<OnceLock<String>>,
    scope: String,
}

impl ResourceServer {
    /// The URLs of this server, which never depend on a request: its sender could choose them.
    fn resources(&self) -> Vec<String> {
        match (&self.resource, self.own_origin.get()) {
            (None, Some(origin)) => {
                let by_name = origin.replace("//127.0.0.1:", "//localhost:");
                vec![format!("{origin}/mcp"), format!("{by_name}/mcp")]
            }
            (resource, _) => Vec::from_iter(resource.clone()),
        }
    }

    /// The URL that the client used, which is the only one that it accepts in the metadata.
    fn resource_for(&self, head: &Parts) -> String {
        let host = head.headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
        let is_other = |url: &String| !origin_and_path(url).0.ends_with(host);
        self.resources().into_iter().min_by_key(is_other).unwrap_or_default()
    }

    fn metadata(&self, head: &Parts) -> Value {
        json!({
            "resource": self.resource_for(head),
            "authorization_servers": [self.keys.issuer],
            "scopes_supported": Vec::from_iter(self.scope.split(' ')),
            "bearer_methods_supported": ["header"],
        })
    }

    async fn caller(self: Arc<Self>, head: Parts) -> Result<Caller> {
        let metadata = resource_metadata_urls(&self.resource_for(&head)).swap_remove(0);
        let challenge = move |error: &str, scope: &str| {
            format!(r#"Bearer {error}resource_metadata="{metadata}", scope="{scope}""#)
        };
        let Some(token) = bearer_token(&head.headers) else {
            let message = format!("An access token is required; sign in at {}", self.keys.issuer);
            return Err(Error::unauthorized(message).with_challenge(challenge("", &self.scope)));
        };
        let claims = match token::verify(token, &self.keys, &self.resources()).await {
            Ok(claims) => claims,
            Err(Rejection::IssuerUnavailable) => {
                let message = "The issuer's keys cannot be fetched; the server's log has the cause";
                return Err(Error::rpc(503, message));
            }
            Err(Rejection::Invalid(cause)) => {
                let error = format!(r#"error="invalid_token", error_description="{cause}", "#);
                return Err(Error::unauthorized(format!("{cause}; sign in again"))
                    .with_challenge(challenge(&error, &self.scope)));
            }
        };
        let lacks = move |scope: &str| {
            Error::forbidden(format!("The token lacks a scope; sign in again, asking for {scope}"))
                .with_challenge(challenge(r#"error="insufficient_scope", "#, scope))
        };
        let caller = grant(Caller::new(&claims.sub), &claims.scopes());
        Ok(caller.ok_or_else(|| lacks(&self.scope))?.when_denied(move |_| lacks(ALL)))
    }
}

/// `None` if no scope is one of ours.
fn grant(caller: Caller, scopes: &[&str]) -> Option<Caller> {
    let tools = Vec::from_iter(scopes.iter().filter_map(|scope| scope.strip_prefix(TOOL)));
    if scopes.contains(&ALL) {
        Some(caller)
    } else if scopes.contains(&READ_ONLY) {
        Some(caller.read_only().tools(tools))
    } else {
        (!tools.is_empty()).then(|| caller.tools(tools))
    }
}
