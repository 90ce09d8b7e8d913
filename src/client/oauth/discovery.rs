//! Walks from a server's challenge to its authorization server's metadata, as hosts do. It goes on
//! after a fault, and registers nothing.

use http::{HeaderMap, Request, header};
use oauth2::HttpResponse;
use reqwest::Url;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Agent, agent::Unanswered, challenge_in};
use crate::{
    client::web::bare,
    lint::{
        Finding, Rule, Severity,
        oauth::{self as rules, *},
    },
    protocol::oauth::{RESOURCE_METADATA, issuer_metadata_urls, resource_metadata_urls},
    traffic::redact::loggable,
};

const MAX_REDIRECTS: usize = 3;

/// What the walk found. The steps and the findings are masked and escaped.
#[derive(Default)]
pub struct Discovery {
    pub steps: Vec<Step>,
    pub findings: Vec<Finding>,
    /// The first of the findings that rules out signing in.
    pub obstacle: Option<Finding>,
    /// Whether the server publishes either document.
    pub has_metadata: bool,
    /// The metadata of the protected resource, or null.
    pub(super) resource: Value,
    /// The metadata of the authorization server, or null.
    pub(super) issuer: Value,
}

/// One link of the chain, and what came of it.
#[derive(Serialize)]
pub struct Step {
    pub link: &'static str,
    pub outcome: String,
}

struct Walk<'a> {
    agent: &'a Agent,
    /// Without its user, password and query, which are not for an authorization server.
    endpoint: Url,
    /// The origin of a web page, if the walk is also to tell what only other clients would meet.
    page: Option<&'static str>,
    found: Discovery,
}

impl Discovery {
    /// `refusal` has the headers of the response that asked for a token, if one did. With the origin
    /// of a `page`, CORS is checked too, and every well-known address of the issuer is tried.
    pub async fn of(
        agent: &Agent,
        refusal: Option<&HeaderMap>,
        page: Option<&'static str>,
    ) -> Self {
        let endpoint = bare(&agent.endpoint).parse().unwrap_or_else(|_| agent.endpoint.clone());
        let mut walk = Walk { agent, endpoint, page, found: Self::default() };
        let named = refusal.and_then(|headers| walk.read_challenge(headers));
        match walk.find_resource(named.as_ref()).await {
            Ok(()) => walk.find_issuer().await,
            Err(misses) => walk.fall_back_to_origin(&misses).await,
        }
        walk.check_endpoints().await;
        walk.found
    }
}

impl Walk<'_> {
    /// Gives the address of the resource's metadata, if the challenge names one.
    fn read_challenge(&mut self, headers: &HeaderMap) -> Option<String> {
        let challenge = challenge_in(headers);
        let header = headers.get(header::WWW_AUTHENTICATE);
        let shown = header.map_or("none".into(), |it| String::from_utf8_lossy(it.as_bytes()));
        self.step("challenge", &shown);
        // The linter reports a 401 that has no such header at all.
        if header.is_some() && challenge.is_none() {
            let message = "`WWW-Authenticate` has no `Bearer` challenge, so hosts that wait for one never start to sign in";
            self.report(&MISSING_CHALLENGE.graded(false), message);
        }
        challenge?.resource_metadata
    }

    /// The error says what each address gave in place of the document.
    async fn find_resource(&mut self, named: Option<&String>) -> Result<(), String> {
        let mut urls = resource_metadata_urls(self.endpoint.as_str());
        urls.retain(|url| Some(url) != named);
        let mut misses = Vec::new();
        for url in named.into_iter().chain(&urls) {
            let fetched = self.fetch("resource metadata", url).await;
            let Ok(document) = fetched.map_err(|miss| misses.push(miss)) else { continue };
            if let (Some(_), Some(miss)) = (&named, misses.first()) {
                let message = format!(
                    "the challenge's `resource_metadata` leads nowhere, and hosts look no further: {miss}"
                );
                self.report(MISSING_METADATA, &message);
            }
            self.add_faults(resource_faults(&document));
            if let Some(resource) = document["resource"].as_str() {
                self.check_resource(resource, named.is_none() && url.ends_with(RESOURCE_METADATA));
            }
            (self.found.resource, self.found.has_metadata) = (document, true);
            return Ok(());
        }
        Err(misses.join("; "))
    }

    /// `is_of_origin` says that the document was found as that of the whole origin.
    fn check_resource(&mut self, resource: &str, is_of_origin: bool) {
        let endpoint = self.endpoint.clone();
        let mismatch =
            format!("the metadata's `resource` is {resource}, not the endpoint {endpoint}");
        let named = Url::parse(resource).ok();
        let named = named.filter(|it| it.origin() == endpoint.origin() && it.fragment().is_none());
        let folder = |url: &Url| format!("{}/", url.path().trim_end_matches('/'));
        match named {
            Some(url) if url.path() == endpoint.path() || is_of_origin && url.path() == "/" => {}
            Some(url) if folder(&endpoint).starts_with(&folder(&url)) => {
                let message = format!("{mismatch}, so hosts that compare them exactly refuse it");
                self.report(&RESOURCE_MISMATCH.graded(false), &message);
            }
            _ => self.block(RESOURCE_MISMATCH, &format!("{mismatch}, so hosts refuse to sign in")),
        }
    }

    async fn find_issuer(&mut self) {
        let issuer = self.found.resource["authorization_servers"][0].clone();
        let Some(issuer) = issuer.as_str() else { return };
        if let Err(misses) = self.read_issuer(issuer).await {
            let message = format!(
                "no metadata of the authorization server {issuer} could be read, so hosts cannot sign in: {misses}"
            );
            self.block(MISSING_METADATA, &message);
        }
    }

    /// In 2025-03-26 the server's origin is the authorization server, and may have no metadata.
    async fn fall_back_to_origin(&mut self, misses: &str) {
        let origin = self.endpoint.origin().ascii_serialization();
        let is_found = self.read_issuer(&origin).await.is_ok();
        let hurt = match is_found {
            true => {
                "only hosts that still look for it as in 2025-03-26 find the authorization server"
            }
            false => {
                "hosts do not know where to sign in with OAuth (if the server has tokens of its own, give one with --header)"
            }
        };
        let message = format!("no protected resource metadata could be read, so {hurt}: {misses}");
        self.report(&MISSING_METADATA.graded(!is_found), &message);
        if !is_found {
            self.found.issuer = json!({
                "issuer": origin,
                "authorization_endpoint": format!("{origin}/authorize"),
                "token_endpoint": format!("{origin}/token"),
                "registration_endpoint": format!("{origin}/register"),
            });
        }
    }

    /// The error says what each address gave in place of the document.
    async fn read_issuer(&mut self, issuer: &str) -> Result<(), String> {
        let mut misses = Vec::new();
        for url in issuer_metadata_urls(issuer) {
            if self.found.issuer.is_null() {
                let fetched = self.fetch("issuer metadata", &url).await;
                self.found.issuer = fetched.map_err(|miss| misses.push(miss)).unwrap_or_default();
            } else if self.page.is_some() {
                // Hosts do not get as far as this address, so it is a step but draws no finding.
                let known = self.found.findings.len();
                let _ = self.fetch("issuer metadata", &url).await;
                self.found.findings.truncate(known);
            }
        }
        if self.found.issuer.is_null() {
            return Err(misses.join("; "));
        }
        self.found.has_metadata = true;
        // An origin that no document has named may be spelled with a final slash.
        let is_same = |own: &str| {
            own == issuer || self.found.resource.is_null() && own.strip_suffix('/') == Some(issuer)
        };
        if let Some(own) = self.found.issuer["issuer"].as_str().filter(|own| !is_same(own)) {
            let is_slash = own.trim_end_matches('/') == issuer.trim_end_matches('/');
            let hint = if is_slash { " (by a final slash)" } else { "" };
            let message = format!(
                "the metadata's `issuer` {own} differs from the authorization server {issuer}{hint}, so hosts that check it refuse to sign in"
            );
            self.block(ISSUER_MISMATCH, &message);
        }
        self.add_faults(issuer_faults(&self.found.issuer));
        Ok(())
    }

    async fn check_endpoints(&mut self) {
        if let Err(fault) = self.agent.admit(&self.endpoint).await {
            self.block(UNSAFE_ADDRESS, &format!("the endpoint {fault}"));
        }
        if !self.found.has_metadata {
            return;
        }
        for member in ["registration_endpoint", "authorization_endpoint", "token_endpoint"] {
            let Some(address) = self.found.issuer[member].as_str().map(String::from) else {
                continue;
            };
            self.step(member, &address);
            let Ok(url) = Url::parse(&address) else {
                let message =
                    format!("the `{member}` {address} is no full URL, so hosts refuse it");
                self.block(INVALID_METADATA, &message);
                continue;
            };
            if let Err(fault) = self.agent.admit(&url).await {
                self.block(UNSAFE_ADDRESS, &format!("the `{member}` {fault}"));
            }
        }
    }

    /// Gives the document at `url`, or says what came instead.
    async fn fetch(&mut self, link: &'static str, url: &str) -> Result<Value, String> {
        let outcome = match self.get(url).await {
            Ok(response) => self.read_document(url, &response),
            Err(fault @ Unanswered::Unsafe(..)) => {
                // The next well-known address has the same origin, and so the same fault.
                if self.found.findings.iter().all(|it| it.rule != UNSAFE_ADDRESS.name) {
                    self.report(UNSAFE_ADDRESS, &fault.to_string());
                }
                Err("is not followed".into())
            }
            Err(failure) => Err(format!("gives no response ({failure})")),
        };
        let line = format!("{url} {}", outcome.as_ref().err().map_or("has it", String::as_str));
        self.step(link, &line);
        outcome.map_err(|_| line)
    }

    fn read_document(&mut self, url: &str, response: &HttpResponse) -> Result<Value, String> {
        let (status, body) = (response.status(), response.body());
        if !status.is_success() {
            let is_guarded = matches!(status.as_u16(), 401 | 403);
            let fault = if is_guarded { ", but must be open without a token" } else { "" };
            return Err(format!("answers HTTP {status}{fault}"));
        }
        let Ok(document @ Value::Object(_)) = serde_json::from_slice(body) else {
            let is_page = body.trim_ascii_start().starts_with(b"<");
            let what = if is_page { "an HTML page" } else { "something else" };
            let miss = format!("answers with {what} where a JSON object belongs");
            let message = format!("{url} {miss}, and hosts that parse it stop there");
            self.report(MISSING_METADATA, &message);
            return Err(miss);
        };
        let allows = response.headers().contains_key(header::ACCESS_CONTROL_ALLOW_ORIGIN);
        if self.page.is_some() && !allows {
            let message = format!(
                "{url} lacks the CORS header `Access-Control-Allow-Origin`, so clients in a browser cannot sign in"
            );
            self.report(SIGN_IN_CORS, &message);
        }
        Ok(document)
    }

    async fn get(&self, url: &str) -> Result<HttpResponse, Unanswered> {
        let invalid = || Unanswered::Failed("it is no full URL".into());
        let mut url = Url::parse(url).map_err(|_| invalid())?;
        for _ in 0..=MAX_REDIRECTS {
            let mut request = Request::get(url.as_str());
            if let Some(page) = self.page {
                request = request.header(header::ORIGIN, page);
            }
            let response =
                self.agent.send(request.body(Vec::new()).map_err(|_| invalid())?).await?;
            let location = response.headers().get(header::LOCATION);
            match location.and_then(|location| url.join(location.to_str().ok()?).ok()) {
                Some(next) if response.status().is_redirection() => url = next,
                _ => return Ok(response),
            }
        }
        Err(Unanswered::Failed(format!("it redirects more than {MAX_REDIRECTS} times")))
    }

    fn step(&mut self, link: &'static str, outcome: &str) {
        self.found.steps.push(Step { link, outcome: loggable(outcome) });
    }

    fn report(&mut self, rule: &Rule, message: &str) {
        self.found.findings.push(rules::finding(rule, loggable(message)));
    }

    fn block(&mut self, rule: &Rule, message: &str) {
        self.add_faults(vec![rules::finding(rule, loggable(message))]);
    }

    /// Adds findings of which each error rules out signing in.
    fn add_faults(&mut self, faults: Vec<Finding>) {
        let error = faults.iter().find(|fault| fault.severity == Severity::Error);
        self.found.obstacle = self.found.obstacle.take().or(error.cloned());
        self.found.findings.extend(faults);
    }
}
