//! A tap between HTTP clients and an HTTP server, behind the guards of `serve --http`.

use std::{io, sync::Arc};

use axum::response::Response;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, HeaderName, Method, StatusCode, header};
use http_body_util::BodyExt;
use reqwest::{Client, Url};
use tokio_util::sync::CancellationToken;

use super::{held, relay, sessions::Sessions, upstream::Upstream};
use crate::{
    client::remote::{Remote, body::is_event_stream, path_of},
    protocol::{Http, MAX_FRAME_BYTES, Payload, Side, header::SESSION},
    server::Grant,
    traffic::Recorder,
    transport::{
        http::{Conversation, Exchange, HttpOptions, Listener, Refusal, Reply, needs_permit},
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
    pub recorder: Recorder,
    pub sessions: Sessions,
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
    let listener = Listener::bind(options, None).await?;
    if listener.callers().any(|caller| caller.grant != Grant::Everything) {
        return Err(io::Error::other(
            "tap forwards every request as it is, so it cannot hold a token to a grant; \
             give it tokens without one",
        ));
    }
    let proxy = Arc::new(Proxy {
        client: remote.client()?,
        remote,
        recorder: recorder.clone(),
        sessions: Sessions::new(options.max_sessions, options.session_idle),
        has_tokens: options.tokens.is_some(),
        stopping: CancellationToken::new(),
    });
    let service = {
        let proxy = proxy.clone();
        move |exchange| proxy.clone().answer(exchange)
    };
    listener.announce("/mcp");
    let stop = async {
        stop.await;
        proxy.stopping.cancel();
    };
    listener.serve(recorder, stop, service).await;
    Ok(())
}

impl Proxy {
    async fn answer(self: Arc<Self>, mut exchange: Exchange) -> Response {
        let upstream = match self.forward(&mut exchange).await {
            Ok(upstream) => upstream,
            Err(refusal) => return exchange.finish(Err(refusal)),
        };
        let (status, mut headers) =
            (upstream.response.status(), upstream.response.headers().clone());
        let head = Http { status: Some(status), headers: headers.clone(), ..Http::default() };
        for name in HOP_BY_HOP {
            headers.remove(name);
        }
        headers.extend(std::mem::take(&mut exchange.response_headers));
        if !exchange.has_faults() {
            let mut response = Response::new(relay::body(exchange, upstream, head));
            (*response.status_mut(), *response.headers_mut()) = (status, headers);
            return response;
        }
        headers.remove(header::CONTENT_LENGTH);
        let reply = if status == StatusCode::OK && is_event_stream(&headers) {
            Ok(Reply::stream(held::events(upstream, exchange.number)))
        } else {
            held::body(upstream, status).await
        };
        if reply.is_ok() {
            exchange.response_headers = headers;
        }
        Box::pin(exchange.finish_with_faults(reply)).await
    }

    async fn forward(self: Arc<Self>, exchange: &mut Exchange) -> Result<Upstream, Refusal> {
        let caller = exchange.caller();
        let own_path = exchange.uri.path_and_query().map_or("", |path| path.as_str()).to_owned();
        let session = session_in(&exchange.headers);
        let known = self.sessions.find(session.as_deref().unwrap_or(&own_path), &caller);
        let endpoint = self.endpoint_for(exchange.uri.path(), exchange.uri.query());
        let url = match (endpoint, &known, &session) {
            // It is some other caller's, or may be.
            (_, None, Some(_)) if self.has_tokens => Err("No such session; send initialize again"),
            (Some(url), ..) => Ok(url),
            (None, Some(_), None) => self.remote.url.join(&own_path).or(Err("Nothing is here")),
            (None, ..) => Err("Nothing is here; the endpoint is /mcp"),
        };
        let url = url.map_err(|message| Refusal::new(StatusCode::NOT_FOUND, message))?;

        let (start, rest) = exchange.read_start(MAX_FRAME_BYTES).await?;
        let is_seated = exchange.method != Method::DELETE && needs_permit(&Payload::parse(&start));
        let seat = is_seated.then(|| exchange.admit()).transpose()?;
        let opens = session.is_some() || exchange.method == Method::GET || is_initialize(&start);
        let fresh = || Conversation::new(self.recorder.shared_conversation());
        let conversation = known.or_else(|| opens.then(fresh));
        exchange.begin(conversation.as_ref());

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
        let sent = request.send().await;
        let mut response = sent.map_err(|error| bad_gateway(&self.remote.unreachable(error)))?;
        self.keep_redirect_here(&mut response, exchange.uri.query())?;

        let status = response.status();
        if let Some((id, conversation)) =
            session.or(session_in(response.headers())).zip(conversation.as_ref())
        {
            if status == StatusCode::NOT_FOUND {
                self.sessions.end(&id, Side::Server, "the server does not know the session");
            } else if status.is_success() && exchange.method == Method::DELETE {
                self.sessions.end(&id, Side::Client, "the session was deleted");
            } else if status.is_success() {
                self.sessions.insert(id, caller, conversation.clone());
            }
        }
        Ok(Upstream::new(self, exchange, response, conversation, seat))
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
        let place = |url: &Url| url.origin().ascii_serialization() + url.path();
        if self.endpoint_for(target.path(), None).is_none_or(|url| place(&url) != place(&target)) {
            let place = self.remote.conceal(&place(&target));
            return Err(bad_gateway(&format!(
                "the server redirects to {place}; give that as --url"
            )));
        }
        target.set_query(query);
        if let Ok(path) = path_of(&target).parse() {
            response.headers_mut().insert(header::LOCATION, path);
        }
        Ok(())
    }

    /// Only the MCP endpoint is reached, so that `--header` lends its secrets to nothing else.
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
        // Without `Accept-Encoding`, the server answers in a form that can be linted.
        let own = [header::HOST, header::EXPECT, header::ACCEPT_ENCODING];
        let token = self.has_tokens.then_some(header::AUTHORIZATION);
        for name in HOP_BY_HOP.into_iter().chain(own).chain(token) {
            headers.remove(name);
        }
        headers.extend(self.remote.headers.clone());
        headers
    }
}

/// Set apart from the path by which an HTTP+SSE conversation goes.
fn session_in(headers: &HeaderMap) -> Option<String> {
    headers.get(&SESSION).map(|id| format!("id {}", id.as_bytes().escape_ascii()))
}

fn is_initialize(frame: &[u8]) -> bool {
    let Ok(Payload::Single(envelope)) = Payload::parse(frame) else { return false };
    envelope.members.string("method").is_some_and(|method| method == "initialize")
}

pub fn bad_gateway(cause: &str) -> Refusal {
    Refusal::new(StatusCode::BAD_GATEWAY, format!("tap: {cause}"))
}
