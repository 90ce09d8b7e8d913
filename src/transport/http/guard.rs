//! Who is let in: by host and origin, then by the auth hook, then by rate.

use std::{
    collections::HashMap,
    io, mem,
    net::IpAddr,
    sync::{Arc, OnceLock, atomic::AtomicUsize},
    time::Instant,
};

use http::{HeaderMap, HeaderValue, Method, StatusCode, header, request::Parts};
use parking_lot::Mutex;
use serde_json::Value;

use super::{
    Hosts, HttpOptions, Refusal,
    account::{Account, RateLimit},
    invalid,
    options::{Auth, Document},
    resume::Journal,
    tokens,
};
use crate::{
    Caller, Server,
    server::{Quota, limits},
    text::setting,
};

pub struct Guard {
    hosts: Hosts,
    auth: Option<Auth>,
    documents: Vec<Document>,
    limits: AccountLimits,
    accounts: Mutex<Accounts>,
    /// Everybody where there is no auth, and the sender of a request that is refused.
    pub anonymous: (Arc<Caller>, Arc<Account>),
}

/// By the caller's name, each with the time of its last request.
type Accounts = HashMap<Option<String>, (Arc<Account>, Instant)>;

struct AccountLimits {
    rate: u32,
    requests: usize,
    journal_bytes: usize,
    /// The requests, bytes and values that all callers hold together. `None` if there is only one.
    totals: Option<[Arc<AtomicUsize>; 3]>,
}

impl AccountLimits {
    fn open(&self) -> Arc<Account> {
        let [requests, bytes, values] =
            self.totals.clone().map(|it| it.map(Some)).unwrap_or_default();
        Arc::new(Account {
            rate: RateLimit::new(self.rate),
            requests: Quota::new(self.requests, requests),
            bytes: Quota::new(limits::HTTP_BYTES, bytes),
            values: Quota::new(limits::HTTP_VALUES, values),
            journal: Journal::shared(self.journal_bytes),
            notifications: OnceLock::new(),
        })
    }
}

impl Guard {
    pub fn new(options: &HttpOptions, server: Option<&Server>) -> io::Result<Self> {
        let is_loopback = options.address.ip().to_canonical().is_loopback();
        let (auth, callers) = match (&options.auth, &options.tokens) {
            (Some(_), Some(_)) => return Err(invalid("both auth and tokens are set; keep one")),
            (Some(auth), None) => (Some(auth.clone()), limits::ASSUMED_CALLERS),
            (None, Some(text)) => {
                let tokens = tokens::parse(text, server)?;
                let callers = tokens.len();
                (Some(tokens::auth(tokens)), callers)
            }
            (None, None) if is_loopback => (None, 1),
            (None, None) => {
                return Err(invalid(format!(
                    "{} is not a loopback address, so anyone could call; require tokens, or listen \
                     on 127.0.0.1",
                    options.address
                )));
            }
        };
        let default_rate = if is_loopback { 0 } else { limits::REQUESTS_PER_SECOND };
        let limits = AccountLimits {
            rate: options.rate_limit.unwrap_or(default_rate),
            requests: limits::requests_in_flight(options.max_connections),
            journal_bytes: limits::JOURNAL_BYTES / callers,
            totals: (callers > 1).then(Default::default),
        };
        Ok(Self {
            hosts: Hosts::new(&options.hosts, &options.origins)?,
            auth,
            documents: options.documents.clone(),
            accounts: Mutex::default(),
            anonymous: (server.map(|it| it.caller.clone()).unwrap_or_default(), limits.open()),
            limits,
        })
    }

    /// The published document that a request from an allowed host asks for, if any.
    pub fn document(&self, head: &Parts, local: IpAddr) -> Option<Value> {
        let (_, document) = self.documents.iter().find(|(path, _)| path == head.uri.path())?;
        let is_allowed =
            head.method == Method::GET && self.hosts.check(&head.headers, local).is_ok();
        is_allowed.then(|| document(head))
    }

    /// The caller and its account, if the request is let in. The caller takes over what tower layers
    /// have put on the request.
    pub async fn check(
        &self,
        head: &mut Parts,
        local: IpAddr,
    ) -> Result<(Arc<Caller>, Arc<Account>), Refusal> {
        self.hosts.check(&head.headers, local)?;
        let (mut caller, account) = match &self.auth {
            None => self.anonymous.clone(),
            Some(auth) => {
                let caller = auth(head).await.map_err(Refusal::of_auth)?;
                let account = self.account(&caller.name);
                (caller, account)
            }
        };
        if account.rate.as_ref().is_some_and(|rate| !rate.allows(Instant::now())) {
            let message = format!(
                "Too many requests a second; slow down, or raise {}",
                setting("rate_limit")
            );
            return Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, message).retry_soon());
        }
        if !head.extensions.is_empty() {
            // Where both have a value of one type, the hook's counts.
            let data = &mut Arc::make_mut(&mut caller).data;
            let from_hook = mem::replace(data, mem::take(&mut head.extensions));
            data.extend(from_hook);
        }
        Ok((caller, account))
    }

    fn account(&self, name: &Option<String>) -> Arc<Account> {
        let (mut accounts, now) = (self.accounts.lock(), Instant::now());
        if let Some((account, last_used)) = accounts.get_mut(name) {
            *last_used = now;
            return account.clone();
        }
        // Before the table grows, it drops the callers that have left.
        if accounts.len() == accounts.capacity() {
            accounts.retain(|_, (it, used)| it.is_in_use() || now - *used < limits::ACCOUNT_IDLE);
        }
        accounts.entry(name.clone()).or_insert((self.limits.open(), now)).0.clone()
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
        let is_limited = |options| Guard::new(&options, None).unwrap().limits.rate > 0;
        let open = HttpOptions::new(([0, 0, 0, 0], 0));
        assert!(Guard::new(&open, None).is_err());
        let guarded = open.tokens("ann 5d1f0c7be2a94f63");
        assert!(is_limited(guarded.clone()));
        assert!(!is_limited(guarded.rate_limit(0)));
        assert!(!is_limited(HttpOptions::default()));
    }
}
