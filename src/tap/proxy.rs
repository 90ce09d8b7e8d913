//! A tap between HTTP clients and an HTTP server, behind the guards of `serve --http`.

use std::{io, sync::Arc};

use axum::response::Response;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, HeaderName, Method, StatusCode, header};
use reqwest::{Client, RequestBuilder, Url};
use tokio_util::sync::CancellationToken;

use super::body::{self, SeenEvents};
use crate::{
    client::{
        oauth::{Agent, Attempts},
        remote::{Remote, path_of},
        web::{self, bare},
    },
    protocol::{MAX_FRAME_BYTES, Message, Payload, Side, header::SESSION},
    traffic::{Recorder, redact::masked},
    transport::{
        http::{Exchange, HttpOptions, Listener, Refusal, Reply, ServiceState, Session, Sessions},
        stop_signal,
    },
};

/// Headers that are about one connection, and so are not passed on.
const HOP_BY_HOP: [HeaderName; 8] = [
    header::CONNECTION,
    HeaderName::from_static("keep-alive"),
    header::PROXY_AUTHENTICATE,
    header::PROXY_AUTHORIZATION,
    header::TE,
    header::TRAILER,
    header::TRANSFER_ENCODING,
    header::UPGRADE,
];

pub struct Proxy {
    pub remote: Remote,
    client: Client,
    agent: Agent,
    recorder: Recorder,
    /// By session id or, for HTTP+SSE, by the path to post to.
    pub sessions: Sessions<SeenEvents>,
    pub has_faults: bool,
    /// Whether `Authorization` holds a token of the tap's own.
    has_tokens: bool,
    pub stopping: CancellationToken,
}

/// Serves until a signal to stop.
pub async fn http_to_http(
    remote: Remote,
    options: &HttpOptions,
    recorder: &Recorder,
) -> io::Result<()> {
    let stop = stop_signal()?;
    let options = &options.clone().within_file_limit();
    let state = ServiceState::new(options, None, recorder.clone())?;
    let listener = Listener::bind(options)?;
    let proxy = Arc::new(Proxy {
        client: remote.client()?,
        agent: Agent::alone(&remote.url, Some(recorder.shared_conversation())),
        remote,
        recorder: recorder.clone(),
        sessions: Sessions::new(options),
        has_faults: options.faults.is_some(),
        has_tokens: options.tokens.is_some(),
        stopping: CancellationToken::new(),
    });
    let answering = proxy.clone();
    let service = move |exchange| answering.clone().answer(exchange);
    let stop = async {
        proxy.sessions.expire_until(stop).await;
        proxy.stopping.cancel();
    };
    listener.serve(&state, stop, service).await;
    Ok(())
}

impl Proxy {
    async fn answer(self: Arc<Self>, mut exchange: Exchange) -> Response {
        let outcome = self.forward(&mut exchange).await;
        exchange.finish(outcome).await
    }

    async fn forward(self: Arc<Self>, exchange: &mut Exchange) -> Result<Reply, Refusal> {
        let own_path = exchange.uri.path_and_query().map_or("", |path| path.as_str()).to_owned();
        let key = session_key(&exchange.headers);
        let known = self.sessions.find(key.as_deref().unwrap_or(&own_path), exchange);
        let endpoint = self.endpoint_for(exchange.uri.path(), exchange.uri.query());
        let url = match (endpoint, &known, &key) {
            // A session that the tap does not know may be another caller's.
            (_, None, Some(_)) if self.has_tokens => Err("No such session; send initialize again"),
            (Some(url), ..) => Ok(url),
            (None, Some(_), None) => self.remote.url.join(&own_path).or(Err("Nothing is here")),
            (None, ..) => Err("Nothing is here; the endpoint is /mcp"),
        };
        let url = url.map_err(|message| Refusal::new(StatusCode::NOT_FOUND, message))?;

        let (start, rest) = exchange.read_body(MAX_FRAME_BYTES).await?;
        let payload = Payload::parse(&start).ok();
        let is_delete = exchange.method == Method::DELETE;
        let permit = if is_delete { None } else { exchange.admit_payload(payload.as_ref())? };
        let opens = key.is_some() || exchange.method == Method::GET || is_initialize(payload);
        let recording = (known.is_none() && opens).then(|| self.recorder.shared_conversation());
        let session = known.or(recording.map(|it| Session::new(exchange, it, Default::default())));
        exchange.begin(session.as_ref().map(|session| &session.recording));

        let request = self.client.request(exchange.method.clone(), url);
        let request = request.headers(self.headers_for(&exchange.headers));
        let request = match rest {
            None if start.is_empty() => request,
            None => request.body(start),
            Some(rest) => {
                let whole = stream::iter([Ok(start)]).chain(rest.into_data_stream());
                request.body(reqwest::Body::wrap_stream(whole))
            }
        };
        let mut response = self.send(request).await.map_err(|cause| bad_gateway(&cause))?;
        self.keep_redirect_here(&mut response, exchange.uri.query())?;

        let (status, mut headers) = (response.status(), response.headers().clone());
        if let Some((key, session)) = key.or(session_key(&headers)).zip(session.as_ref()) {
            if status == StatusCode::NOT_FOUND {
                self.sessions.remove(&key, Side::Server, "the server does not know the session");
            } else if status.is_success() && is_delete {
                self.sessions.remove(&key, Side::Client, "the session was deleted");
            } else if status.is_success() && self.sessions.insert(&key, session).is_err() {
                tracing::warn!(
                    "too many sessions are in use to follow another; raise --max-sessions"
                );
            }
        }
        let reply = body::reply(self, exchange, response, session, permit).await?;
        HOP_BY_HOP.iter().for_each(|name| _ = headers.remove(name));
        headers.extend(std::mem::take(&mut exchange.response_headers));
        exchange.response_headers = headers;
        Ok(reply)
    }

    /// Sends a request with the user's sign-in, unless the client has sent a token of its own.
    async fn send(&self, request: RequestBuilder) -> Result<reqwest::Response, String> {
        let unreachable = |error| web::unreachable(&self.remote.url, error);
        let mut request = request.build().map_err(unreachable)?;
        let has_token = request.headers().contains_key(header::AUTHORIZATION);
        let Some(account) = self.remote.account().filter(|_| !has_token) else {
            return self.client.execute(request).await.map_err(unreachable);
        };
        let mut attempts = Attempts::default();
        loop {
            account.authorize(&self.agent, request.headers_mut()).await?;
            // A body that is too large to keep cannot be sent again.
            let copy = request.try_clone();
            let response = self.client.execute(request).await.map_err(unreachable)?;
            let (Some(copy), refusal) = (copy, (response.status(), response.headers())) else {
                return Ok(response);
            };
            if !account.recover(&self.agent, copy.headers(), refusal, &mut attempts).await? {
                return Ok(response);
            }
            request = copy;
        }
    }

    /// A client that followed a redirect to the server itself would go on unrecorded. `query` is
    /// the client's own.
    fn keep_redirect_here(
        &self,
        response: &mut reqwest::Response,
        query: Option<&str>,
    ) -> Result<(), Refusal> {
        let location =
            response.headers().get(header::LOCATION).filter(|_| response.status().is_redirection());
        let target =
            location.and_then(|location| response.url().join(location.to_str().ok()?).ok());
        let Some(mut target) = target else { return Ok(()) };
        let place = bare(&target);
        if self.endpoint_for(target.path(), None).is_none_or(|url| bare(&url) != place) {
            let advice = format!("the server redirects to {}; give that as --url", masked(&place));
            return Err(bad_gateway(&advice));
        }
        target.set_query(query);
        if let Ok(path) = path_of(&target).parse() {
            response.headers_mut().insert(header::LOCATION, path);
        }
        Ok(())
    }

    /// Only the MCP endpoint is reached, so that the secrets of `--header` go nowhere else.
    fn endpoint_for(&self, path: &str, query: Option<&str>) -> Option<Url> {
        let mut url = self.remote.url.clone();
        if path != "/mcp" {
            if path.trim_end_matches('/') != url.path().trim_end_matches('/') {
                return None;
            }
            url.set_path(path);
        }
        let queries: Vec<_> = url.query().into_iter().chain(query).collect();
        let query = Some(queries.join("&")).filter(|query| !query.is_empty());
        url.set_query(query.as_deref());
        Some(url)
    }

    fn headers_for(&self, received: &HeaderMap) -> HeaderMap {
        let mut headers = received.clone();
        // Faults change frames, which they cannot do in a compressed body.
        let encodings = self.has_faults.then_some(header::ACCEPT_ENCODING);
        let token = self.has_tokens.then_some(header::AUTHORIZATION);
        let own = [header::HOST, header::EXPECT].into_iter().chain(encodings).chain(token);
        for name in HOP_BY_HOP.into_iter().chain(own) {
            headers.remove(name);
        }
        headers.extend(self.remote.headers.clone());
        headers
    }
}

/// The session id, with a prefix so that it cannot be taken for the path of an HTTP+SSE session.
fn session_key(headers: &HeaderMap) -> Option<String> {
    headers.get(&SESSION).map(|id| format!("id {}", id.as_bytes().escape_ascii()))
}

fn is_initialize(payload: Option<Payload<'_>>) -> bool {
    let Some(Payload::Single(envelope)) = payload else { return false };
    matches!(envelope.intent(), Some(Message::Request { method, .. }
        | Message::Notification { method, .. }) if method == "initialize")
}

pub fn bad_gateway(cause: &str) -> Refusal {
    Refusal::new(StatusCode::BAD_GATEWAY, format!("tap: {cause}"))
}
