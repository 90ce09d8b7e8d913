//! Links over HTTP: Streamable HTTP in both eras, and the older HTTP+SSE.

pub mod body;
mod exchange;
mod headers;
mod link;
mod stream;

use std::io;

use http::{HeaderMap, header::AUTHORIZATION};
use reqwest::{Client, Url};

pub(super) use self::link::connect;
use super::{
    oauth::{Account, Resolver},
    web,
};
use crate::traffic::redact;

/// Where an HTTP server is, and the headers that every request to it gets.
#[derive(Clone)]
pub struct Remote {
    pub url: Url,
    pub headers: HeaderMap,
    pub account: Option<Account>,
}

impl Remote {
    /// The user's sign-in, unless it is for another URL or a header takes its place.
    pub fn account(&self) -> Option<&Account> {
        let is_replaced = self.headers.contains_key(AUTHORIZATION);
        self.account.as_ref().filter(|account| account.is_for(&self.url) && !is_replaced)
    }

    /// The same server, with the current token among its headers.
    pub fn with_token(&self) -> Self {
        let mut remote = self.clone();
        let token = self.account().and_then(Account::stored_token);
        remote.headers.extend(token.map(|token| (AUTHORIZATION, token)));
        remote
    }

    /// From now on the secrets in the URL and the headers are masked.
    pub fn client(&self) -> io::Result<Client> {
        redact::declare_url(self.url.as_str());
        for (name, value) in &self.headers {
            redact::declare_header(name.as_str(), value.as_bytes());
        }
        let client = web::client_for(&self.url).dns_resolver(Resolver).build();
        client.map_err(|error| io::Error::other(web::unreachable(&self.url, error)))
    }
}

/// A URL's path with its query, as a capture has it.
pub fn path_of(url: &Url) -> String {
    url.query().map_or_else(|| url.path().into(), |query| format!("{}?{query}", url.path()))
}
