//! Who is let in: by host and origin, then by token, then by rate.

use std::{io, net::IpAddr, num::NonZeroU32, sync::Arc};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};

use super::{
    Hosts, HttpOptions, Refusal, invalid,
    pool::Pool,
    tokens::{self, Token},
    unread::Unread,
};
use crate::{Server, server::Caller};

/// Requests a second for each caller, off loopback.
const DEFAULT_RATE: u32 = 200;
/// How many bytes of large bodies may be held at once.
const BODY_BYTES: usize = 512 << 20;
/// How many bytes of large frames may wait for their clients to read them.
const UNREAD_BYTES: usize = 512 << 20;

pub struct Guard {
    hosts: Hosts,
    tokens: Vec<Token>,
    /// One for each token, or one for everybody.
    pub accounts: Vec<Account>,
    pub requests: Pool,
    pub bodies: Pool,
    pub unread: Unread,
}

pub struct Account {
    pub caller: Arc<Caller>,
    rate: Option<DefaultDirectRateLimiter>,
}

impl Guard {
    pub fn new(
        options: &HttpOptions,
        server: Option<&Server>,
        connections: usize,
    ) -> io::Result<Self> {
        let tokens = match &options.tokens {
            Some(text) => tokens::parse(text, server)?,
            None => Vec::new(),
        };
        let mut callers: Vec<_> = tokens.iter().map(|token| token.caller.clone()).collect();
        if callers.is_empty() {
            if !options.is_loopback() {
                return Err(invalid(format!(
                    "{} is not a loopback address, so anyone could call; give tokens with \
                     --token-file or MCP_LOUPE_TOKENS, or listen on 127.0.0.1",
                    options.address
                )));
            }
            callers.push(Caller::default());
        }
        let rate = options.rate_limit.or((!options.is_loopback()).then_some(DEFAULT_RATE));
        let quota = rate.and_then(NonZeroU32::new).map(Quota::per_second);
        let account =
            |caller| Account { caller: Arc::new(caller), rate: quota.map(RateLimiter::direct) };
        Ok(Self {
            hosts: Hosts::new(&options.hosts, &options.origins)?,
            tokens,
            // The connections that are left over carry cancellations, answers and refusals.
            requests: Pool::new(connections - connections / 4, callers.len()),
            bodies: Pool::new(BODY_BYTES, callers.len()),
            unread: Unread::new(UNREAD_BYTES, callers.len()),
            accounts: callers.into_iter().map(account).collect(),
        })
    }

    /// The index of the caller's account.
    pub fn check(&self, headers: &HeaderMap, local: IpAddr) -> Result<usize, Refusal> {
        self.hosts.check(headers, local)?;
        let index = self.authenticate(headers)?;
        if self.accounts[index].rate.as_ref().is_some_and(|rate| rate.check().is_err()) {
            let message = "Too many requests a second; slow down, or raise --rate-limit";
            return Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, message).retry_soon());
        }
        Ok(index)
    }

    fn authenticate(&self, headers: &HeaderMap) -> Result<usize, Refusal> {
        if self.tokens.is_empty() {
            return Ok(0);
        }
        let shown = headers.get(header::AUTHORIZATION);
        shown.and_then(|shown| tokens::find(&self.tokens, shown)).ok_or_else(|| {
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
        let is_limited =
            |options| Guard::new(&options, None, 8).unwrap().accounts[0].rate.is_some();
        let open = HttpOptions::new(([0, 0, 0, 0], 0));
        assert!(Guard::new(&open, None, 8).is_err());
        let guarded = open.tokens("ann aaaaaaaaaaaaaaaa");
        assert!(is_limited(guarded.clone()));
        assert!(!is_limited(guarded.rate_limit(0)));
        assert!(!is_limited(HttpOptions::default()));
    }
}
