//! One HTTP request of a link and its response, each recorded as it passes.

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use parking_lot::Mutex;
use reqwest::{Client, Url};

use super::{
    Remote,
    body::{Gathered, is_event_stream},
    path_of,
};
use crate::{
    client::{
        Failure,
        link::EntrySink,
        oauth::{Agent, Attempts, challenge_in},
        web::{USER_AGENT, bare, unreachable},
    },
    protocol::{Entry, Event, Http, Side},
    text::clip,
    traffic::redact::loggable,
};

const MAX_REDIRECTS: usize = 3;

/// Makes the requests of one link, all to one origin.
pub struct Requester {
    remote: Remote,
    client: Client,
    pub sink: EntrySink,
    /// The endpoint, after any redirect or `endpoint` event.
    url: Mutex<Url>,
    agent: Agent,
}

struct Request<'a> {
    method: Method,
    headers: HeaderMap,
    frame: Option<&'a Bytes>,
}

pub struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// The head, with the body unless that is a stream.
    pub entry: Entry,
    pub stream: Option<reqwest::Response>,
}

impl Requester {
    pub fn new(remote: &Remote, sink: EntrySink) -> std::io::Result<Self> {
        let (client, url) = (remote.client()?, Mutex::new(remote.url.clone()));
        let agent = Agent::new(&remote.url, sink.clone());
        Ok(Self { remote: remote.clone(), client, sink, url, agent })
    }

    /// Sends later requests to this address, unless it belongs to another origin.
    pub fn move_to(&self, address: &str) -> bool {
        let mut url = self.url.lock();
        let next = url.join(address).ok().filter(|next| next.origin() == url.origin());
        next.map(|next| *url = next).is_some()
    }

    pub async fn post(&self, mut headers: HeaderMap, frame: &Bytes) -> Result<Response, String> {
        let accepted = HeaderValue::from_static("application/json, text/event-stream");
        headers.insert(header::ACCEPT, accepted);
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        self.send(Request { method: Method::POST, headers, frame: Some(frame) }).await
    }

    pub async fn get(&self, mut headers: HeaderMap) -> Result<Response, String> {
        headers.insert(header::ACCEPT, HeaderValue::from_static("text/event-stream"));
        self.send(Request { method: Method::GET, headers, frame: None }).await
    }

    pub async fn delete(&self, headers: HeaderMap) -> Result<Response, String> {
        self.send(Request { method: Method::DELETE, headers, frame: None }).await
    }

    /// Every request of a link goes through here: it gets the user's headers and token, and is sent
    /// again where the response asks for that.
    async fn send(&self, mut request: Request<'_>) -> Result<Response, String> {
        request.headers.insert(header::USER_AGENT, HeaderValue::from_static(USER_AGENT));
        request.headers.extend(self.remote.headers.clone());
        let Some(account) = self.remote.account() else {
            return self.follow_redirects(&request).await;
        };
        let mut attempts = Attempts::default();
        loop {
            account.authorize(&self.agent, &mut request.headers).await?;
            let response = self.follow_redirects(&request).await?;
            let refusal = (response.status, &response.headers);
            // Nobody should have to sign in for ending a session.
            if request.method == Method::DELETE
                || !account.recover(&self.agent, &request.headers, refusal, &mut attempts).await?
            {
                return Ok(response);
            }
        }
    }

    async fn follow_redirects(&self, request: &Request<'_>) -> Result<Response, String> {
        for _ in 0..=MAX_REDIRECTS {
            let response = self.exchange(request).await;
            let response = response.map_err(|error| unreachable(&self.remote.url, error))?;
            // The other redirects turn a POST into a GET.
            let keeps_method = matches!(response.status.as_u16(), 307 | 308);
            let location = response.headers.get(header::LOCATION).and_then(|to| to.to_str().ok());
            if !(keeps_method && location.is_some_and(|location| self.move_to(location))) {
                return Ok(response);
            }
        }
        Err(format!("the server redirected more than {MAX_REDIRECTS} times; check the URL"))
    }

    async fn exchange(&self, request: &Request<'_>) -> reqwest::Result<Response> {
        let Request { method, headers, frame } = request;
        let http = Http { exchange: self.agent.next_exchange(), ..Http::default() };
        let url = self.url.lock().clone();
        let mut request =
            self.client.request(method.clone(), url).headers(headers.clone()).build()?;
        *request.body_mut() = frame.cloned().map(Into::into);
        let (path, headers) = (Some(path_of(request.url())), request.headers().clone().into());
        let head = Http { method: Some(method.clone()), path, headers, ..http.clone() };
        let sent = Entry::new(Side::Client, frame.cloned().map_or(Event::Head, Event::Frame));
        self.sink.record(Entry { http: Some(Box::new(head)), ..sent }).await;

        let mut response = self.client.execute(request).await?;
        let (status, headers) = (response.status(), response.headers().clone());
        let is_stream = status.is_success() && is_event_stream(&headers);
        let mut body = Gathered::default();
        while !is_stream
            && !body.is_cut()
            && let Some(chunk) = response.chunk().await?
        {
            body.push(&chunk);
        }
        let http = Http { status: Some(status), headers: headers.clone().into(), ..http };
        let (entry, stream) = (body.into_entry(Side::Server, http), is_stream.then_some(response));
        self.sink.record(entry.clone()).await;
        Ok(Response { status, headers, entry, stream })
    }

    /// The endpoint without its query or any other secret.
    pub fn address(&self) -> String {
        loggable(&bare(&self.url.lock()))
    }

    /// Explains a response that does not hold the reply.
    pub fn refusal(&self, response: &Response) -> Failure {
        let mut text = format!("{} answered HTTP {}", self.address(), response.status);
        let login = format!("mcp-loupe login {}", shell_words::quote(&self.address()));
        let challenge = challenge_in(&response.headers);
        let scope = challenge.filter(|it| it.asks_for_scope()).and_then(|it| it.scope);
        let advice: &str = match response.status.as_u16() {
            200..=299 => " with no reply to the request; check that the URL is its MCP endpoint",
            300..=399 => "; only a 307 or 308 within one origin is followed, so give the new URL",
            401 if self.remote.headers.contains_key(header::AUTHORIZATION) => {
                "; the token was refused"
            }
            401 => &format!(
                "; run `{login}`, or give a token with --header 'Authorization: Bearer TOKEN'"
            ),
            403 if let Some(scope) = scope.filter(|_| self.remote.account().is_some()) => &format!(
                "; the token lacks a scope, so run `{login} --scope {}`",
                loggable(&shell_words::quote(&scope))
            ),
            _ => "",
        };
        text += advice;
        let header = |name| response.headers.get(name).map(HeaderValue::as_bytes);
        let body = response.entry.frame().map(|it| it.trim_ascii()).filter(|it| !it.is_empty());
        let (challenge, location) = (header(header::WWW_AUTHENTICATE), header(header::LOCATION));
        for (name, bytes) in [("challenge", challenge), ("Location", location), ("body", body)] {
            let shown = bytes.map(|it| loggable(&String::from_utf8_lossy(it)));
            text.extend(shown.map(|shown| format!("\nits {name}: {}", clip(&shown, 400))));
        }
        Failure::Http(response.status, text)
    }
}
