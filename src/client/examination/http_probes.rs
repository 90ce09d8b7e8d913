//! Asks an HTTP server as browsers and other HTTP libraries do, with headers that links do not send.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use reqwest::{RequestBuilder, Response};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{
    Examiner, SHORT_TIMEOUT,
    addresses::{misleading, shown},
    finding,
};
use crate::{
    client::{
        Target,
        dialogue::plain_initialize,
        remote::{Remote, body::is_event_stream},
        web::USER_AGENT,
    },
    lint::{Finding, Rule, proxies},
    protocol::{
        Revision,
        header::{SESSION, VERSION, lists_type},
    },
};

/// A page on this machine, which is the origin that a server is most likely to allow.
pub const ORIGIN: &str = "http://localhost:6274";
const WITH_CHARSET: &str = "application/json; charset=utf-8";
/// A stream that lasts this long is taken to stay open.
const STREAM_TIMEOUT: Duration = Duration::from_millis(400);
/// The empty block with which a gzip stream is flushed.
const FLUSH: &[u8] = &[0, 0, 0xff, 0xff];
/// How much of a compressed stream is read in search of one.
const MAX_STREAM_BYTES: usize = 1 << 20;

/// Sends the request that opens a conversation, with one more header.
#[derive(Clone)]
struct HttpProber {
    client: reqwest::Client,
    remote: Remote,
    is_sse: bool,
    timeout: Duration,
}

impl Examiner {
    /// Examines what lies between a client and an HTTP server.
    pub(super) async fn probe_http(&mut self) {
        let Target::Url(remote) = self.target.clone() else { return };
        let evidence = self.evidence();
        let is_sse = evidence.endpoint.is_some();
        self.found.is_streamable = !is_sse;
        if self.dialogue.revision().has_handshake() {
            self.probe_sessions().await;
        }
        // These open more sessions, and their failure would tell nothing new.
        if self.has_found(proxies::SINGLE_SESSION) {
            return;
        }
        if is_sse {
            let mut message = "the server speaks only the old HTTP+SSE transport here".to_owned();
            let other = self.find_endpoint(&remote).await.filter(|it| !it.ends_with("/sse"));
            message.extend(other.map(|other| format!(", but also answers at {other}")));
            self.report(proxies::OLD_TRANSPORT, message);
        }
        let Ok(client) = remote.client() else { return };
        let timeout = self.dialogue.timeout.min(5 * SHORT_TIMEOUT);
        let mut prober = HttpProber { client, remote: remote.with_token(), is_sse, timeout };
        let slash = prober.probe_slash().await;
        let moved = evidence.redirect().and_then(|(_, to)| prober.remote.url.join(to).ok());
        if let Some(moved) = moved.filter(|it| it.origin() == prober.remote.url.origin()) {
            prober.remote.url = moved;
        }
        let (pages, cors) = prober.probe_cors(evidence.has_session).await;
        self.note("web pages", pages);
        let gzip = prober.probe_compression().await;
        let charset =
            prober.probe_header(proxies::REFUSED_CHARSET, header::CONTENT_TYPE, WITH_CHARSET).await;
        let agent = prober.probe_header(proxies::NEEDS_USER_AGENT, header::USER_AGENT, "").await;
        let stream = prober.probe_stream(self.dialogue.revision()).await;
        self.findings.extend([slash, cors, gzip, charset, agent, stream].into_iter().flatten());
    }
}

impl HttpProber {
    /// People type a URL with and without a final slash, and servers redirect one to the other.
    async fn probe_slash(&self) -> Option<Finding> {
        let (given, mut other) = (self.remote.url.path(), self.clone());
        let path = given.strip_suffix('/').map_or_else(|| format!("{given}/"), Into::into);
        other.remote.url.set_path(&path);
        let url = &other.remote.url;
        let location = text(other.head(None).await?.headers(), header::LOCATION);
        // A redirect to some other page is a site's answer to any unknown path.
        let (name, target) = (path.trim_end_matches('/').rsplit('/').next()?, url.join(&location));
        let target = target.ok().filter(|it| it.path().trim_end_matches('/').ends_with(name))?;
        let fault = misleading(url, &target)?;
        let message = format!("{} redirects to {}, which {fault}", shown(url), shown(&location));
        Some(finding(&proxies::WRONG_ADDRESS.graded(false), message))
    }

    /// Says whether a page may use the server, and what keeps it from that.
    async fn probe_cors(&self, has_session: bool) -> (&'static str, Option<Finding>) {
        let url = &self.remote.url;
        let mut needed = vec!["content-type", "mcp-protocol-version"];
        needed.extend(has_session.then_some(SESSION.as_str()));
        let has_token = self.remote.headers.contains_key(header::AUTHORIZATION);
        needed.extend(has_token.then_some("authorization"));
        // A browser sends no credentials with a preflight.
        let preflight =
            self.client.request(Method::OPTIONS, url.clone()).header(header::ORIGIN, ORIGIN);
        let preflight = preflight.header(header::ACCESS_CONTROL_REQUEST_METHOD, "POST");
        let preflight = preflight.header(header::ACCESS_CONTROL_REQUEST_HEADERS, needed.join(","));
        let preflight = self.send(preflight).await;
        let response = self.head(Some((header::ORIGIN, ORIGIN))).await;
        let (Some(preflight), Some(response)) = (preflight, response) else {
            return ("not tested, as a request with `Origin` got no response", None);
        };
        let (allowed, answered) = (preflight.headers(), response.headers());
        let origin = |headers| text(headers, header::ACCESS_CONTROL_ALLOW_ORIGIN);
        needed.retain(|name| !cors_lists(allowed, header::ACCESS_CONTROL_ALLOW_HEADERS, name));
        let mut faults = Vec::new();
        match (origin(allowed).as_str(), origin(answered).as_str()) {
            ("", "") => return ("cannot use it: there is no CORS for a page on localhost", None),
            (_, twice) if twice.contains(',') => faults.push("`Access-Control-Allow-Origin` has several values, as when both a proxy and the server set it".into()),
            ("", _) => faults.push(format!("the preflight gets HTTP {} without `Access-Control-Allow-Origin`", preflight.status())),
            _ if !preflight.status().is_success() => faults.push(format!("the preflight gets HTTP {}", preflight.status())),
            ("*" | ORIGIN, "") => faults.push("only the preflight has `Access-Control-Allow-Origin`".into()),
            _ if needed.is_empty() => {}
            _ => faults.push(format!("`Access-Control-Allow-Headers` lacks {}", needed.join(", "))),
        }
        if answered.contains_key(&SESSION)
            && !cors_lists(answered, header::ACCESS_CONTROL_EXPOSE_HEADERS, SESSION.as_str())
        {
            faults.push("`Access-Control-Expose-Headers` does not expose `Mcp-Session-Id`, so a page loses its session".into());
        }
        if faults.is_empty() {
            return ("can use it, if their origin is allowed", None);
        }
        let message = format!("CORS keeps a browser from the server: {}", faults.join("; "));
        ("cannot use it: its CORS is incomplete", Some(finding(proxies::INCOMPLETE_CORS, message)))
    }

    /// Hosts keep a GET open for what the server sends unasked, and open it again when it ends.
    async fn probe_stream(&self, revision: Revision) -> Option<Finding> {
        let url = Some(&self.remote.url).filter(|_| !self.is_sse)?;
        let opened = self.open(None).await.filter(|it| it.status().is_success())?;
        let mut headers = self.remote.headers.clone();
        headers.extend(opened.headers().get(&SESSION).map(|id| (SESSION.clone(), id.clone())));
        headers.insert(&VERSION, HeaderValue::from_static(revision.as_str()));
        let initialized = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
        self.send(self.post(&initialized).headers(headers.clone())).await?;
        let get = self.client.get(url.clone()).headers(headers);
        let reading = async {
            let mut response = self.send(get.header(header::ACCEPT, "text/event-stream")).await?;
            match response.status() {
                status @ (StatusCode::BAD_REQUEST | StatusCode::INTERNAL_SERVER_ERROR) => {
                    Some(format!("gets HTTP {status}"))
                }
                _ if !is_event_stream(response.headers()) => None,
                // With an event, the server may be asking the client to poll.
                _ if matches!(response.chunk().await, Ok(Some(_))) => None,
                _ => Some("gets one that ends at once, so a host reconnects in a loop".into()),
            }
        };
        let fault = timeout(STREAM_TIMEOUT, reading).await;
        self.close(&opened).await;
        let message = format!("a GET for the server's stream {}", fault.ok()??);
        Some(finding(proxies::BROKEN_STREAM, message))
    }

    /// Reports a request that is refused with one header as some clients have it, and served without.
    async fn probe_header(&self, rule: &Rule, name: HeaderName, value: &str) -> Option<Finding> {
        let status = self.head(Some((name.clone(), value))).await?.status();
        let is_refused = matches!(status.as_u16(), 400 | 403 | 406 | 415);
        let is_the_cause = is_refused && self.head(None).await?.status().is_success();
        let how = match value {
            "" => format!("without `{name}`"),
            _ => format!("with `{name}: {value}`"),
        };
        is_the_cause.then(|| finding(rule, format!("a request {how} gets HTTP {status}")))
    }

    /// Most hosts accept gzip. A compressor that never flushes holds events back.
    async fn probe_compression(&self) -> Option<Finding> {
        let held = "for a client that accepts gzip, the event stream is compressed and its events are held back";
        let Some(mut response) = self.open(Some((header::ACCEPT_ENCODING, "gzip"))).await else {
            let message = "a client that accepts gzip gets no response: a proxy compresses the event stream and holds it back";
            // Without gzip it must still answer, or the server is only busy.
            return self.head(None).await.map(|_| finding(proxies::HELD_STREAM, message));
        };
        let is_compressed = is_event_stream(response.headers())
            && text(response.headers(), header::CONTENT_ENCODING).contains("gzip");
        let mut bytes = Vec::new();
        let is_flushed = timeout(SHORT_TIMEOUT, async {
            while is_compressed
                && bytes.len() < MAX_STREAM_BYTES
                && let Ok(Some(chunk)) = response.chunk().await
            {
                bytes.extend(chunk);
                // A flush that follows the 10 bytes of the header directly lets no event through.
                if memchr::memmem::find(bytes.get(16..).unwrap_or_default(), FLUSH).is_some() {
                    return true;
                }
            }
            !is_compressed
        });
        let is_flushed = is_flushed.await;
        self.close(&response).await;
        match is_flushed {
            Ok(true) => None,
            Ok(false) => {
                let message =
                    format!("{held} until it ends, so progress and questions come too late");
                Some(finding(&proxies::HELD_STREAM.graded(false), message))
            }
            Err(_) => Some(finding(proxies::HELD_STREAM, held)),
        }
    }

    /// Opens a conversation and ends it at once, for the status and headers of the response.
    async fn head(&self, extra: Option<(HeaderName, &str)>) -> Option<Response> {
        let response = self.open(extra).await?;
        self.close(&response).await;
        Some(response)
    }

    async fn open(&self, extra: Option<(HeaderName, &str)>) -> Option<Response> {
        let Remote { url, headers, .. } = &self.remote;
        let request = match self.is_sse {
            true => self.client.get(url.clone()).header(header::ACCEPT, "text/event-stream"),
            false => self.post(&plain_initialize()),
        };
        let mut headers = headers.clone();
        headers.extend(extra.and_then(|(name, value)| Some((name, value.parse().ok()?))));
        self.send(request.headers(headers)).await
    }

    fn post(&self, message: &Value) -> RequestBuilder {
        let post = self.client.post(self.remote.url.clone()).json(message);
        post.header(header::ACCEPT, "application/json, text/event-stream")
    }

    /// Ends the session that a response has opened.
    async fn close(&self, response: &Response) {
        if let Some(session) = response.headers().get(&SESSION) {
            let delete = self.client.delete(self.remote.url.clone());
            self.send(delete.headers(self.remote.headers.clone()).header(&SESSION, session)).await;
        }
    }

    /// An empty `User-Agent` stands for none.
    async fn send(&self, request: RequestBuilder) -> Option<Response> {
        // A connection whose last request was refused unread may stall the next.
        let mut request = request.header(header::CONNECTION, "close").build().ok()?;
        let headers = request.headers_mut();
        let agent = headers.entry(header::USER_AGENT);
        if agent.or_insert(HeaderValue::from_static(USER_AGENT)).is_empty() {
            headers.remove(header::USER_AGENT);
        }
        timeout(self.timeout, self.client.execute(request)).await.ok()?.ok()
    }
}

/// Whether a CORS header covers the header `name`. A wildcard never covers `Authorization`.
pub fn cors_lists(headers: &HeaderMap, list: HeaderName, name: &str) -> bool {
    lists_type(headers, list.clone(), name)
        || name != "authorization" && lists_type(headers, list, "*")
}

/// All values of a header, with commas between them.
pub fn text(headers: &HeaderMap, name: HeaderName) -> String {
    Vec::from_iter(headers.get_all(name).iter().filter_map(|value| value.to_str().ok())).join(",")
}
