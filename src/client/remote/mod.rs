//! Links over HTTP: Streamable HTTP in both eras, and the older HTTP+SSE.

#[cfg(feature = "cli")]
pub mod body;
#[cfg(feature = "cli")]
mod exchange;
#[cfg(feature = "cli")]
mod headers;
#[cfg(feature = "cli")]
mod link;
#[cfg(feature = "cli")]
mod stream;

use std::{error::Error, io, iter, net::IpAddr, time::Duration};

use http::HeaderMap;
use reqwest::{Client, ClientBuilder, Url, redirect};

#[cfg(feature = "cli")]
pub(super) use self::link::connect;
#[cfg(feature = "cli")]
use super::oauth::Account;
use crate::{traffic::redact, transport::http::tls};

pub const USER_AGENT: &str = concat!("mcp-loupe/", env!("CARGO_PKG_VERSION"));
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Advice for a failure whose cause contains these words.
const HINTS: [(&str, &str); 6] = [
    ("UnknownIssuer", ADD_ISSUER),
    ("BadSignature", ADD_ISSUER),
    ("No CA certificates", "; install the system's roots, or check SSL_CERT_FILE"),
    ("CaUsedAsEndEntity", "; make the server's certificate with basicConstraints=CA:FALSE"),
    ("InvalidContentType", "; the server does not speak TLS, so try http://"),
    ("invalid HTTP version", "; if the server speaks TLS, try https://"),
];
const ADD_ISSUER: &str = "; add its issuer to the system's roots or, on Linux, to SSL_CERT_FILE";

/// Where an HTTP server is, and the headers that every request to it gets.
#[derive(Clone)]
pub struct Remote {
    pub url: Url,
    pub headers: HeaderMap,
    #[cfg(feature = "cli")]
    pub account: Option<Account>,
}

impl Remote {
    /// A server that gets no headers and no token.
    pub fn at(url: Url) -> Self {
        Self {
            url,
            headers: HeaderMap::new(),
            #[cfg(feature = "cli")]
            account: None,
        }
    }

    /// The user's sign-in, unless it is for another URL or a header takes its place.
    #[cfg(feature = "cli")]
    pub fn account(&self) -> Option<&Account> {
        let is_replaced = self.headers.contains_key(http::header::AUTHORIZATION);
        self.account.as_ref().filter(|account| account.is_for(&self.url) && !is_replaced)
    }

    /// The same server, with the current token among its headers.
    #[cfg(feature = "cli")]
    pub fn with_token(&self) -> Self {
        let mut remote = self.clone();
        let token = self.account().and_then(Account::stored_token);
        remote.headers.extend(token.map(|token| (http::header::AUTHORIZATION, token)));
        remote
    }

    /// The part of the URL that cannot hold a secret.
    pub fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    /// A client that follows no redirect, so that the headers go to no other server. From now on
    /// the secrets in the URL and the headers are masked.
    pub fn client(&self) -> io::Result<Client> {
        redact::declare_url(self.url.as_str());
        for (name, value) in &self.headers {
            redact::declare_header(name.as_str(), value.as_bytes());
        }
        self.builder().build().map_err(|error| io::Error::other(self.unreachable(error)))
    }

    pub fn builder(&self) -> ClientBuilder {
        // It fails only if there is a provider already, which will do.
        let _ = tls::crypto().install_default();
        let mut client =
            Client::builder().redirect(redirect::Policy::none()).connect_timeout(CONNECT_TIMEOUT);
        if self.url.scheme() == "http" {
            client = client.tls_certs_only([]);
        }
        if self.is_on_this_machine() {
            client = client.no_proxy();
        }
        client
    }

    /// Why a request failed, without its URL.
    pub fn unreachable(&self, error: reqwest::Error) -> String {
        let error = error.without_url();
        let causes = iter::successors(Some(&error as &dyn Error), |&error| error.source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        let hint = match HINTS.iter().find(|(words, _)| cause.contains(words)) {
            Some((_, hint)) => hint,
            None if error.is_connect() => "; check the URL, and that the server runs",
            None => "",
        };
        format!("the connection to {} failed: {cause}{hint}", self.origin())
    }

    pub fn is_on_this_machine(&self) -> bool {
        let host = self.url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        match host.parse::<IpAddr>().map(|address| address.to_canonical()) {
            Ok(address) => address.is_loopback() || address.is_unspecified(),
            Err(_) => host.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
        }
    }
}

/// A URL's path with its query, as a capture has it.
pub fn path_of(url: &Url) -> String {
    url.query().map_or_else(|| url.path().into(), |query| format!("{}?{query}", url.path()))
}
