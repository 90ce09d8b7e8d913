//! A tap between HTTP clients and an HTTP server, behind the guards of `serve --http`.

use std::{io, sync::Arc};

use axum::{body::Body, response::Response};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, HeaderName, Method, StatusCode, header};
use http_body_util::BodyExt;
use reqwest::{Client, Url};
use tokio_util::sync::CancellationToken;

use super::{held, sessions::Sessions};
use crate::{
    protocol::{Entry, Http, MAX_FRAME_BYTES, Payload, Side, header::SESSION},
    server::{Caller, Grant},
    traffic::Recorder,
    transport::{
        client::remote::{
            Remote,
            body::{Events, Gathered, is_event_stream},
            path_of,
        },
        http::{Conversation, Exchange, HttpOptions, Listener, Refusal, Reply, Seat},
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

struct Proxy {
    remote: Remote,
    client: Client,
    recorder: Recorder,
    sessions: Sessions,
    /// Whether `Authorization` holds a token of the tap's own.
    has_tokens: bool,
    stopping: CancellationToken,
}

/// Serves until a signal to stop.
pub async fn http_to_http(
    remote: Remote,
    options: &HttpOptions,
    recorder: &Recorder,
) -> io::Result<()> {
    let stop = stop_signal()?;
    let listener = Listener::bind(options).await?;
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
        let (response, conversation, _seat) = match self.forward(&mut exchange).await {
            Ok(forwarded) => forwarded,
            Err(refusal) => return exchange.finish(Err(refusal)),
        };
        let (status, mut headers) = (response.status(), response.headers().clone());
        let head = Http { status: Some(status), headers: headers.clone(), ..Http::default() };
        HOP_BY_HOP.iter().for_each(|name| drop(headers.remove(name)));
        headers.extend(std::mem::take(&mut exchange.response_headers));
        let (left, caller) = (response.content_length(), exchange.caller());
        let is_endless = exchange.method == Method::GET;
        let source = Source {
            proxy: self,
            caller,
            conversation,
            endpoint: None,
            response,
            is_endless,
            _seat,
        };
        if exchange.has_faults() {
            headers.remove(header::CONTENT_LENGTH);
            let reply = match status == StatusCode::OK && is_event_stream(&headers) {
                true => Ok(Reply::stream(held::events(source, exchange.number))),
                false => held::body(source, status).await,
            };
            if reply.is_ok() {
                exchange.response_headers = headers;
            }
            return Box::pin(exchange.finish_with_faults(reply)).await;
        }
        let mut relay = Relay { exchange, source, left, reading: Reading::Done };
        if is_event_stream(&headers) {
            relay.exchange.record(Side::Server, None, head);
            relay.reading = Reading::Events(Events::new(relay.exchange.number));
        } else {
            relay.reading = Reading::Plain(Gathered::default(), head);
            relay.note(&[]);
        }
        let chunks =
            stream::unfold(relay, |mut relay| async { Some((relay.next().await?, relay)) });
        let mut response = Response::new(Body::from_stream(chunks));
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        response
    }

    async fn forward(
        &self,
        exchange: &mut Exchange,
    ) -> Result<(reqwest::Response, Option<Arc<Conversation>>, Seat), Refusal> {
        let caller = exchange.caller();
        let own_path = exchange.uri.path_and_query().map_or("", |path| path.as_str()).to_owned();
        let session = session_in(&exchange.headers);
        let known = self.sessions.find(session.as_deref().unwrap_or(&own_path), &caller);
        let url = match (self.endpoint_for(exchange), &known, &session) {
            // It is some other caller's, or may be.
            (_, None, Some(_)) if self.has_tokens => Err("No such session; send initialize again"),
            (Some(url), ..) => Ok(url),
            (None, Some(_), None) => self.remote.url.join(&own_path).or(Err("Nothing is here")),
            (None, ..) => Err("Nothing is here; the endpoint is /mcp"),
        };
        let url = url.map_err(|message| Refusal::new(StatusCode::NOT_FOUND, message))?;

        let (start, rest) = exchange.read_start(MAX_FRAME_BYTES).await?;
        let seat = exchange.admit()?;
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
        let response = request.send().await.map_err(|error| {
            Refusal::new(
                StatusCode::BAD_GATEWAY,
                format!("tap: {}", self.remote.unreachable(error)),
            )
        })?;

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
        Ok((response, conversation, seat))
    }

    /// Only the MCP endpoint is reached, so that `--header` lends its secrets to nothing else.
    fn endpoint_for(&self, exchange: &Exchange) -> Option<Url> {
        let (mut url, path) = (self.remote.url.clone(), exchange.uri.path());
        if path != "/mcp" {
            (path.trim_end_matches('/') == url.path().trim_end_matches('/')).then_some(())?;
            url.set_path(path);
        }
        let queries: Vec<_> = url.query().into_iter().chain(exchange.uri.query()).collect();
        let query = Some(queries.join("&")).filter(|query| !query.is_empty());
        url.set_query(query.as_deref());
        Some(url)
    }

    fn headers_for(&self, received: &HeaderMap) -> HeaderMap {
        let mut headers = received.clone();
        // Without `Accept-Encoding`, the server answers in a form that can be linted.
        let own = [header::HOST, header::EXPECT, header::ACCEPT_ENCODING];
        let token = self.has_tokens.then_some(header::AUTHORIZATION);
        HOP_BY_HOP.into_iter().chain(own).chain(token).for_each(|name| drop(headers.remove(name)));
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

/// The server's response, as it comes.
pub(super) struct Source {
    proxy: Arc<Proxy>,
    caller: Arc<Caller>,
    conversation: Option<Arc<Conversation>>,
    /// Where the stream's `endpoint` event said to post.
    endpoint: Option<String>,
    response: reqwest::Response,
    /// It would never end by itself.
    is_endless: bool,
    _seat: Seat,
}

impl Source {
    pub async fn next(&mut self) -> Option<reqwest::Result<Bytes>> {
        self.proxy.recorder.keep_up().await;
        tokio::select! {
            chunk = self.response.chunk() => chunk.transpose(),
            () = self.proxy.stopping.cancelled(), if self.is_endless => None,
        }
    }

    pub fn note_endpoint(&mut self, event: &Entry) {
        let address = event.http.as_ref().and_then(|http| http.path.as_deref());
        let base = &self.proxy.remote.url;
        let url = address.filter(|_| self.endpoint.is_none()).and_then(|to| base.join(to).ok());
        let path = url.filter(|url| url.origin() == base.origin()).map(|url| path_of(&url));
        // Joined to the server's URL again, `//` would name another host.
        let path = path.filter(|path| !path.starts_with("//"));
        if let (Some(path), Some(conversation)) = (path, &self.conversation) {
            self.proxy.sessions.insert(path.clone(), self.caller.clone(), conversation.clone());
            self.endpoint = Some(path);
        }
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        if let Some(endpoint) = &self.endpoint {
            self.proxy.sessions.end(endpoint, Side::Client, "the stream closed");
        }
    }
}

/// A response on its way to the client, byte for byte.
struct Relay {
    exchange: Exchange,
    source: Source,
    /// How many bytes are still to come, if the server said.
    left: Option<u64>,
    reading: Reading,
}

enum Reading {
    Plain(Gathered, Http),
    Events(Events),
    Done,
}

impl Relay {
    async fn next(&mut self) -> Option<reqwest::Result<Bytes>> {
        Some(self.source.next().await?.inspect(|chunk| self.note(chunk)))
    }

    fn note(&mut self, chunk: &[u8]) {
        match &mut self.reading {
            Reading::Plain(body, _) => body.push(chunk),
            Reading::Events(events) => {
                for event in events.push(chunk) {
                    self.source.note_endpoint(&event);
                    self.exchange.record_entry(event);
                }
            }
            Reading::Done => {}
        }
        self.left = self.left.map(|left| left.saturating_sub(chunk.len() as u64));
        if self.left == Some(0) {
            self.finish();
        }
    }

    fn finish(&mut self) {
        if let Reading::Plain(body, head) = std::mem::replace(&mut self.reading, Reading::Done) {
            let head = Http { exchange: self.exchange.number, ..head };
            self.exchange.record_entry(body.into_entry(Side::Server, head));
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.finish();
    }
}
