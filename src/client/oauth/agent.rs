//! The HTTP requests of signing in. Each is guarded and recorded, and has none of the user's headers.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::future::BoxFuture;
use http::{HeaderValue, header};
use oauth2::{AsyncHttpClient, HttpRequest, HttpResponse};
use reqwest::Url;
use serde_json::Value;
use tokio::sync::mpsc;

use super::guard::{Zone, resolve};
use crate::{
    client::{link::EntrySink, web},
    protocol::{Entry, Event, Http, Side},
    traffic::{Recording, redact},
};

const TIMEOUT: Duration = Duration::from_secs(15);
/// The members of a response that hold secrets.
const SECRETS: [&str; 5] =
    ["access_token", "refresh_token", "id_token", "client_secret", "registration_access_token"];

/// Makes the requests with which a client signs in to one MCP endpoint.
#[derive(Clone)]
pub struct Agent {
    pub endpoint: Url,
    sink: EntrySink,
    /// The number of the conversation's latest exchange.
    exchanges: Arc<AtomicU64>,
}

/// Why a request got no response.
#[derive(Debug, thiserror::Error)]
pub enum Unanswered {
    #[error("{0} {1}")]
    Unsafe(String, &'static str),
    #[error("{0}")]
    Failed(String),
}

impl Agent {
    pub fn new(endpoint: &Url, sink: EntrySink) -> Self {
        Self { endpoint: endpoint.clone(), sink, exchanges: Arc::default() }
    }

    /// An agent that is no part of a link.
    pub fn alone(endpoint: &Url, recording: Option<Recording>) -> Self {
        Self::new(endpoint, EntrySink { reports: mpsc::channel(1).0, recording })
    }

    /// Numbers an exchange. Those of a link and of its sign-in are in one conversation.
    pub fn next_exchange(&self) -> u64 {
        self.exchanges.fetch_add(1, Relaxed) + 1
    }

    /// The addresses of `url`, if the endpoint's metadata may lead there.
    pub async fn admit(&self, url: &Url) -> Result<Vec<SocketAddr>, Unanswered> {
        let (zone, addresses) = (Zone::of_endpoint(&self.endpoint).await, resolve(url).await);
        match zone.refusal(url, &addresses) {
            Some(reason) => Err(Unanswered::Unsafe(url.to_string(), reason)),
            None => Ok(addresses),
        }
    }

    /// Sends one request, and follows no redirect.
    pub async fn send(&self, request: HttpRequest) -> Result<HttpResponse, Unanswered> {
        let (mut head, body) = request.into_parts();
        let url = Url::parse(&head.uri.to_string());
        let url = &url.map_err(|error| Unanswered::Failed(error.to_string()))?;
        let failed = |error| Unanswered::Failed(web::unreachable(url, error));
        // Connecting to the addresses that were admitted keeps a second lookup from giving others.
        let (host, addresses) = (url.host_str().unwrap_or(""), self.admit(url).await?);
        let client = web::client_for(url).resolve_to_addrs(host, &addresses);
        let client = client.timeout(TIMEOUT).build().map_err(failed)?;

        head.headers.insert(header::USER_AGENT, HeaderValue::from_static(web::USER_AGENT));
        head.headers.insert(header::ACCEPT, HeaderValue::from_static("application/json"));
        let (method, headers) = (Some(head.method.clone()), head.headers.clone().into());
        let http = Http { method, headers, ..self.begin(url) };
        self.record(Side::Client, http.clone(), &body).await;
        let request = client.request(head.method, url.clone()).headers(head.headers).body(body);
        let mut response = request.send().await.map_err(failed)?;
        let body = web::read_document(&mut response).await.map_err(Unanswered::Failed)?;
        let document: Value = serde_json::from_slice(&body).unwrap_or_default();
        for name in SECRETS {
            document[name].as_str().inspect(|secret| redact::declare(name, secret));
        }
        let (status, headers) = (response.status(), response.headers().clone());
        let http =
            Http { method: None, status: Some(status), headers: headers.clone().into(), ..http };
        self.record(Side::Server, http, &body).await;
        let mut response = HttpResponse::new(body);
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        Ok(response)
    }

    /// What the request and the response of a new exchange have in common.
    pub(super) fn begin(&self, url: &Url) -> Http {
        Http { exchange: self.next_exchange(), path: Some(url.to_string()), ..Http::default() }
    }

    pub(super) async fn record(&self, from: Side, http: Http, body: &[u8]) {
        let event = if body.is_empty() { Event::Head } else { Event::Frame(body.to_vec().into()) };
        self.sink.record(Entry { http: Some(http.into()), ..Entry::new(from, event) }).await;
    }
}

impl<'a> AsyncHttpClient<'a> for Agent {
    type Error = Unanswered;
    type Future = BoxFuture<'a, Result<HttpResponse, Unanswered>>;

    fn call(&'a self, request: HttpRequest) -> Self::Future {
        Box::pin(self.send(request))
    }
}
