//! Who is let in: by host and origin, then by token, then by rate.

use std::{
    io,
    net::IpAddr,
    num::NonZeroU32,
    sync::{Arc, OnceLock},
};

use governor::RateLimiter;
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};

use super::{
    Hosts, HttpOptions, Refusal,
    account::Account,
    invalid,
    resume::Journal,
    tokens::{self, Token},
};
use crate::{
    Server,
    server::{Caller, Quota, limits},
};

pub struct Guard {
    hosts: Hosts,
    pub tokens: Vec<Token>,
    /// One for each token.
    accounts: Vec<Arc<Account>>,
    /// The account of everybody where there are no tokens, and of a request that is refused.
    pub anonymous: Arc<Account>,
}

impl Guard {
    pub fn new(
        options: &HttpOptions,
        server: Option<&Server>,
        connections: usize,
    ) -> io::Result<Self> {
        let is_loopback = options.address.ip().to_canonical().is_loopback();
        let tokens = match &options.tokens {
            Some(text) => tokens::parse(text, server)?,
            None if is_loopback => Vec::new(),
            None => {
                return Err(invalid(format!(
                    "{} is not a loopback address, so anyone could call; give tokens with \
                     --token-file or MCP_LOUPE_TOKENS, or listen on 127.0.0.1",
                    options.address
                )));
            }
        };
        let rate = options.rate_limit.or((!is_loopback).then_some(limits::REQUESTS_PER_SECOND));
        let rate = rate.and_then(NonZeroU32::new).map(governor::Quota::per_second);
        let callers = tokens.len().max(1);
        let [requests, bytes] = [(); 2].map(|()| (callers > 1).then(Arc::default));
        let account = |caller: &Caller| {
            Arc::new(Account {
                caller: Arc::new(caller.clone()),
                rate: rate.map(RateLimiter::direct),
                requests: Quota::new(limits::requests_in_flight(connections), requests.clone()),
                bytes: Quota::new(limits::HTTP_BYTES, bytes.clone()),
                journal: Journal::shared(limits::JOURNAL_BYTES / callers),
                notifications: OnceLock::new(),
            })
        };
        Ok(Self {
            hosts: Hosts::new(&options.hosts, &options.origins)?,
            accounts: tokens.iter().map(|token| account(&token.caller)).collect(),
            anonymous: account(&Caller::default()),
            tokens,
        })
    }

    /// The caller's account, if the request is let in.
    pub fn check(&self, headers: &HeaderMap, local: IpAddr) -> Result<&Arc<Account>, Refusal> {
        self.hosts.check(headers, local)?;
        let account = self.authenticate(headers)?;
        if account.rate.as_ref().is_some_and(|rate| rate.check().is_err()) {
            let message = "Too many requests a second; slow down, or raise --rate-limit";
            return Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, message).retry_soon());
        }
        Ok(account)
    }

    fn authenticate(&self, headers: &HeaderMap) -> Result<&Arc<Account>, Refusal> {
        if self.tokens.is_empty() {
            return Ok(&self.anonymous);
        }
        let shown = headers.get(header::AUTHORIZATION);
        let index = shown.and_then(|shown| tokens::find(&self.tokens, shown));
        index.map(|index| &self.accounts[index]).ok_or_else(|| {
            let (fault, challenge) = match shown {
                Some(_) => ("The token is not valid", r#"Bearer error="invalid_token""#),
                None => ("A token is required", r#"Bearer realm="mcp""#),
            };
            let message =
                format!("{fault}; send it in the Authorization header, after the word Bearer");
            Refusal::new(StatusCode::UNAUTHORIZED, message)
                .with(header::WWW_AUTHENTICATE, challenge)
        })
    }

    /// Adds the CORS headers for an origin that was allowed by name. Tells whether the request is
    /// a preflight, which carries no token and needs no more than these.
    pub fn cors(&self, method: &Method, request: &HeaderMap, response: &mut HeaderMap) -> bool {
        let origin = request.get(header::ORIGIN);
        let Some(origin) = origin.filter(|origin| self.hosts.names_origin(origin)) else {
            return false;
        };
        let fixed = HeaderValue::from_static;
        response.extend([
            (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone()),
            (header::ACCESS_CONTROL_EXPOSE_HEADERS, fixed("*")),
            (header::VARY, fixed("origin")),
        ]);
        if method != Method::OPTIONS {
            return false;
        }
        response.insert(header::ACCESS_CONTROL_ALLOW_METHODS, fixed("GET, POST, DELETE"));
        if let Some(asked) = request.get(header::ACCESS_CONTROL_REQUEST_HEADERS) {
            response.insert(header::ACCESS_CONTROL_ALLOW_HEADERS, asked.clone());
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn off_loopback_tokens_are_required_and_the_rate_is_limited() {
        let is_limited = |options| Guard::new(&options, None, 8).unwrap().anonymous.rate.is_some();
        let open = HttpOptions::new(([0, 0, 0, 0], 0));
        assert!(Guard::new(&open, None, 8).is_err());
        let guarded = open.tokens("ann aaaaaaaaaaaaaaaa");
        assert!(is_limited(guarded.clone()));
        assert!(!is_limited(guarded.rate_limit(0)));
        assert!(!is_limited(HttpOptions::default()));
    }
}
