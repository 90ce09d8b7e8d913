//! The issuer's public keys: finding them, keeping them, and fetching them again.

use std::{io, sync::Arc, time::Duration};

use http::header;
use jsonwebtoken::{Algorithm, DecodingKey, Header, jwk::Jwk};
use parking_lot::RwLock;
use reqwest::Url;
use serde::Deserialize;
use serde_json::Value;
use tokio::{
    runtime::Handle,
    sync::Mutex,
    time::{Instant, timeout},
};

use super::{parse_url, token::Rejection};
use crate::{
    client::web, protocol::oauth::issuer_metadata_urls, traffic::redact::loggable,
    transport::http::invalid,
};

/// How long a key that the issuer has withdrawn is still trusted.
const MAX_AGE: Duration = Duration::from_secs(300);
/// Anybody can cause a fetch with a made-up token. So after a few, there is one in each interval.
const FETCH_BURST: u32 = 4;
const FETCH_INTERVAL: Duration = Duration::from_secs(10);
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Keys {
    /// As it was given, since metadata and tokens must have the very same text.
    pub issuer: String,
    is_on_this_machine: bool,
    cached: RwLock<Arc<Cached>>,
    /// When the fetches so far would have been done, at one an interval. It is held during a fetch.
    due: Mutex<Instant>,
}

/// The outcome of the last fetch. One that failed leaves the keys of the one before.
#[derive(Default)]
struct Cached {
    keys: Arc<[Key]>,
    at: Option<Instant>,
    has_failed: bool,
}

struct Key {
    id: Option<String>,
    algorithm: Option<Algorithm>,
    public: DecodingKey,
}

impl Keys {
    /// Starts the first fetch if there is a runtime, so that a wrong URL is logged at once.
    pub fn new(issuer: &str) -> io::Result<Arc<Self>> {
        let url = parse_url(issuer)?;
        let is_on_this_machine = web::is_on_this_machine(&url);
        if url.scheme() != "https" && !is_on_this_machine {
            return Err(invalid(format!("the keys of {issuer} could be forged; use https://")));
        }
        let (issuer, due) = (issuer.to_owned(), Mutex::new(Instant::now()));
        let keys = Arc::new(Self { issuer, is_on_this_machine, cached: RwLock::default(), due });
        if let Ok(runtime) = Handle::try_current() {
            runtime.spawn(keys.clone().refresh(keys.cached()));
        }
        Ok(keys)
    }

    /// What `verify` gives for the first key that it accepts. If there is none, the issuer may
    /// have a new one.
    pub async fn find_map<T>(
        self: &Arc<Self>,
        header: &Header,
        verify: impl Fn(&DecodingKey) -> Option<T>,
    ) -> Result<T, Rejection> {
        let find = |cached: &Cached| {
            cached.keys.iter().filter(|key| key.fits(header)).find_map(|key| verify(&key.public))
        };
        let cached = self.cached();
        if cached.at.is_some_and(|at| at.elapsed() < MAX_AGE)
            && let Some(found) = find(&cached)
        {
            return Ok(found);
        }
        // As a task, the fetch outlives a client that hangs up, and serves the others.
        let _ = tokio::spawn(self.clone().refresh(cached)).await;
        let cached = self.cached();
        find(&cached).ok_or(if cached.has_failed {
            Rejection::IssuerUnavailable
        } else {
            Rejection::Invalid("The token is not signed with a key of the issuer")
        })
    }

    fn cached(&self) -> Arc<Cached> {
        self.cached.read().clone()
    }

    /// Replaces `outdated`, unless another request has done so or there were too many fetches.
    async fn refresh(self: Arc<Self>, outdated: Arc<Cached>) {
        let mut due = self.due.lock().await;
        let now = Instant::now();
        let next = now.max(*due) + FETCH_INTERVAL;
        if !Arc::ptr_eq(&outdated, &self.cached()) || next > now + FETCH_INTERVAL * FETCH_BURST {
            return;
        }
        *due = next;
        let fetched = timeout(FETCH_TIMEOUT, self.fetch()).await;
        let fetched = fetched.unwrap_or_else(|_| Err("it did not answer in time".into()));
        if let Err(cause) = &fetched {
            tracing::warn!("cannot fetch the keys of {}: {}", self.issuer, loggable(cause));
        }
        let has_failed = fetched.is_err();
        let keys = fetched.unwrap_or_else(|_| outdated.keys.clone());
        *self.cached.write() = Arc::new(Cached { keys, at: Some(Instant::now()), has_failed });
    }

    async fn fetch(&self) -> Result<Arc<[Key]>, String> {
        let mut cause =
            "it publishes no metadata at the well-known addresses; check the URL".into();
        for url in issuer_metadata_urls(&self.issuer) {
            let metadata = self.get(&url).await?;
            match (metadata["issuer"].as_str(), metadata["jwks_uri"].as_str()) {
                (None, _) => {}
                (Some(other), _) if other != self.issuer => {
                    cause = format!("its metadata names the issuer {other}; give exactly that URL");
                }
                (_, None) => cause = "its metadata has no jwks_uri; have it issue JWTs".into(),
                (_, Some(url)) => {
                    let set = self.get(url).await?;
                    let keys = set["keys"].as_array().ok_or(format!("{url} has no set of keys"))?;
                    return Ok(keys.iter().filter_map(Key::read).collect());
                }
            }
        }
        Err(cause)
    }

    /// The JSON at `url`, or null if something else is there.
    async fn get(&self, url: &str) -> Result<Value, String> {
        let url = &Url::parse(url).map_err(|_| format!("{url} is not a URL"))?;
        let is_https = url.scheme() == "https";
        let is_safe = if web::is_on_this_machine(url) { self.is_on_this_machine } else { is_https };
        if !is_safe {
            return Err(format!("{url} is not an HTTPS address of another machine"));
        }
        let failed = |error| web::unreachable(url, error);
        let client = web::client_for(url).user_agent(web::USER_AGENT).build().map_err(failed)?;
        let request = client.get(url.clone()).header(header::ACCEPT, "application/json");
        let mut response = request.send().await.map_err(failed)?;
        match response.status() {
            status if status.is_server_error() => Err(format!("{url} answers {status}")),
            status if !status.is_success() => Ok(Value::Null),
            _ => Ok(serde_json::from_slice(&web::read_document(&mut response).await?)
                .unwrap_or_default()),
        }
    }
}

impl Key {
    /// `None` for a key that is not for signatures or is of an unknown kind, as a set may have.
    fn read(json: &Value) -> Option<Self> {
        let jwk = Jwk::deserialize(json).ok().filter(|_| json["use"] != "enc")?;
        let algorithm = json["alg"].as_str().map(str::parse).transpose().ok()?;
        Some(Self { public: DecodingKey::from_jwk(&jwk).ok()?, id: jwk.common.key_id, algorithm })
    }

    fn fits(&self, header: &Header) -> bool {
        self.public.family() == header.alg.family()
            && self.algorithm.is_none_or(|algorithm| algorithm == header.alg)
            && (header.kid.is_none() || header.kid == self.id)
    }
}
