//! Why no conversation could be opened, as far as the entries and a few more requests tell.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::{Method, StatusCode, header};
use jiff::Timestamp;
use reqwest::Url;
use serde_json::json;
use tokio::time::timeout;

use super::{
    Examiner, SHORT_TIMEOUT,
    browser::text,
    finding, first_line,
    trail::{Evidence, Exchange},
};
use crate::{
    client::{
        Failure, Link, Report, Target,
        dialogue::initialize_params,
        remote::{Remote, body::is_event_stream},
    },
    lint::{Finding, framing, process, proxies},
    protocol::{Revision, code, ending},
    text::clip,
    traffic::redact::loggable,
};

/// How much of a response's body a finding quotes.
const MAX_QUOTED_BYTES: usize = 200;

impl Examiner {
    /// Names the cause of a failed opening, unless the linter does or it is unknown.
    pub(super) async fn explain(&self, failure: &Failure) -> Option<Finding> {
        let evidence = self.trail.lock().evidence.clone();
        match &self.target {
            Target::Url(remote) => self.explain_http(remote, &evidence, failure).await,
            _ => self.explain_stdio(&evidence, failure).await,
        }
    }

    async fn explain_stdio(&self, evidence: &Evidence, failure: &Failure) -> Option<Finding> {
        match failure {
            Failure::Disconnected(cause) if cause.starts_with(ending::NOT_STARTED) => {
                let remedy = "give a command that can be run as it stands, with no shell and from any folder";
                Some(Finding { remedy, ..finding(process::SERVER_CRASH, cause) })
            }
            Failure::Timeout(_) if evidence.has_late_frame => {
                let message = "the reply to `initialize` came only once stdin was closed: the output is not flushed, or the input is read only at its end";
                Some(finding(process::UNFLUSHED_OUTPUT, message))
            }
            Failure::Timeout(_) if evidence.listens => {
                let remedy = "start it with its option for stdio, or give its address with --url";
                let message =
                    "the server does not answer on stdio, and says that it listens on HTTP";
                Some(Finding { remedy, ..finding(proxies::FAILED_HANDSHAKE, message) })
            }
            Failure::Timeout(_) if self.answers_lsp_framing().await => {
                let message =
                    "the server answers only a message with a `Content-Length` header, as in LSP";
                Some(finding(framing::LSP_FRAMING, message))
            }
            Failure::Timeout(_) => {
                let remedy = "flush after each reply, and read stdin a line at a time; if it is only slow, raise --timeout";
                Some(Finding { remedy, ..finding(proxies::FAILED_HANDSHAKE, first_line(failure)) })
            }
            _ => None,
        }
    }

    async fn answers_lsp_framing(&self) -> bool {
        let Ok(mut link) = Link::open(&self.target, None) else { return false };
        let params = initialize_params(Revision::LATEST_HANDSHAKE, json!({}));
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params})
            .to_string();
        // The link's line feed is the last byte of the body.
        link.send(format!("Content-Length: {}\r\n\r\n{body}", body.len() + 1).into());
        let answering = async {
            while let Some(report) = link.recv().await {
                if matches!(report, Report::Frame(line) if line.to_ascii_lowercase().starts_with(b"content-length"))
                {
                    return true;
                }
            }
            false
        };
        let answers = timeout(self.timeout.min(2 * SHORT_TIMEOUT), answering).await;
        link.end().await;
        answers.unwrap_or(false)
    }

    async fn explain_http(
        &self,
        remote: &Remote,
        evidence: &Evidence,
        failure: &Failure,
    ) -> Option<Finding> {
        let last = evidence.exchanges.iter().rfind(|it| it.method != Method::DELETE)?;
        if matches!(last.status, Some(StatusCode::UNAUTHORIZED)) && !has_credentials(remote) {
            return sign_in(remote, last);
        }
        if let Some(cause) = wrong_address(remote, evidence, last).or_else(|| refusal(remote, last))
        {
            return Some(cause);
        }
        if matches!(failure, Failure::Timeout(_)) {
            return held_stream(remote, evidence, last);
        }
        // A JSON-RPC error comes from a server that is there, and refuses this revision.
        let first = evidence
            .exchanges
            .first()?
            .status
            .filter(|_| !matches!(failure, Failure::Handshake(_)))?;
        let path = self.find_endpoint(remote).await?;
        let message = format!(
            "{} is no MCP endpoint (HTTP {first}), but the server answers at {path}",
            shown(&remote.url)
        );
        Some(finding(proxies::WRONG_URL, message))
    }

    /// Another of the usual paths at which the same origin speaks MCP.
    pub(super) async fn find_endpoint(&self, remote: &Remote) -> Option<String> {
        let given = remote.url.path();
        let trimmed = given.trim_end_matches('/');
        let base = trimmed.strip_suffix("/mcp").or(trimmed.strip_suffix("/sse")).unwrap_or(trimmed);
        let below =
            ["/mcp", "/sse", "/mcp/", "/mcp/mcp", "/mcp/sse", ""].map(|end| format!("{base}{end}"));
        let mut paths = Vec::from(below);
        paths.extend(["/mcp", "/sse"].into_iter().filter(|_| !base.is_empty()).map(String::from));
        for path in paths {
            let mut other = remote.clone();
            other.url.set_path(&path);
            if other.url == remote.url {
                continue;
            }
            let address = shown(&other.url);
            let dialogue = self.bystander(Target::Url(other.into())).within(SHORT_TIMEOUT);
            let reply = dialogue.initialize(Revision::LATEST_HANDSHAKE, "{}").await;
            dialogue.end().await;
            if reply.is_ok_and(|reply| !reply.is_error) {
                return Some(address);
            }
        }
        None
    }
}

/// Blames a proxy if the server misses the headers that were sent with `server/discover`.
pub fn stripped_headers(evidence: &Evidence) -> Option<Finding> {
    let code = code::HEADER_MISMATCH.to_string();
    evidence.exchanges.iter().find(|response| says(response, &[&code]))?;
    let remedy =
        "have each proxy pass on `MCP-Protocol-Version` and every header that starts with `Mcp-`";
    let message =
        "the server misses headers that were sent with `server/discover`: a proxy strips them";
    Some(Finding { remedy, ..finding(proxies::FAILED_HANDSHAKE, message) })
}

/// Explains a server that served `initialize`, and nothing after it.
pub fn only_first_served(evidence: &Evidence) -> Option<Finding> {
    let has_stream = |it: &Exchange| it.method == Method::GET && is_event_stream(&it.headers);
    if evidence.last_status?.is_server_error() {
        let message = "the first request was served, and each later one fails with a server error: one transport is reused for all";
        return Some(finding(proxies::SINGLE_SESSION, message));
    }
    let is_stuck = evidence.exchanges.last()?.status.is_none();
    (is_stuck && evidence.exchanges.iter().any(has_stream)).then(|| Finding {
        remedy: "serve requests side by side (on threads or several workers), or answer the GET with 405",
        ..finding(proxies::SINGLE_SESSION, "while the stream of a GET is open, no request is answered: the server handles one at a time")
    })
}

/// An address that is safe to print: without its query and user, masked and escaped.
pub fn shown(address: impl AsRef<str>) -> String {
    let address = address.as_ref().split(['?', '#']).next().unwrap_or_default();
    let without_user =
        Url::parse(address).map(|url| url.origin().ascii_serialization() + url.path());
    loggable(without_user.as_deref().unwrap_or(address))
}

/// Explains a 401 to a request without credentials.
fn sign_in(remote: &Remote, response: &Exchange) -> Option<Finding> {
    let remedy = "give a token with --header 'Authorization: Bearer TOKEN'";
    let message = format!("the server asks for a token: {}", describe(remote, response));
    Some(Finding { remedy, ..finding(proxies::FAILED_HANDSHAKE, message) })
}

/// What an address that the server gave has lost of the one that was asked for.
pub fn misleading(asked: &Url, given: &Url) -> Option<String> {
    let first_segment =
        |url: &Url| url.path().trim_matches('/').split_once('/').map(|it| format!("/{}/", it.0));
    let prefix =
        first_segment(asked).filter(|prefix| !format!("{}/", given.path()).starts_with(prefix));
    let fault = match prefix {
        _ if (asked.scheme(), given.scheme()) == ("https", "http") => {
            "goes from https to http: the server does not know that a proxy ends TLS"
        }
        _ if asked.scheme() != given.scheme() => return None,
        _ if asked.origin() != given.origin() => {
            "has another host or port: the server does not know its public address"
        }
        Some(prefix) => {
            return Some(format!(
                "lacks the prefix {}: the server does not know where a proxy has put it",
                loggable(prefix.trim_end_matches('/'))
            ));
        }
        None => return None,
    };
    Some(fault.into())
}

/// Blames a redirect or an `endpoint` event, if the opening failed at one or just after it.
fn wrong_address(remote: &Remote, evidence: &Evidence, last: &Exchange) -> Option<Finding> {
    let is_missing = matches!(last.status.map(|it| it.as_u16()), Some(404 | 405));
    let (what, address, is_followed) = match (&evidence.endpoint, evidence.redirect()) {
        (Some(endpoint), _) => (
            "has an `endpoint` event that names".into(),
            endpoint.as_str(),
            last.method == Method::POST,
        ),
        (_, Some((exchange, to))) => (
            format!("redirects with {} to Location", exchange.status?.as_u16()),
            to,
            !std::ptr::eq(exchange, last),
        ),
        _ => return None,
    };
    let message =
        |fault| format!("{} {what} {}, which {fault}", shown(&remote.url), shown(address));
    let is_page = text(&last.headers, header::CONTENT_TYPE).contains("html");
    let redirects =
        evidence.exchanges.iter().filter(|it| it.headers.contains_key(header::LOCATION));
    let fault = match remote.url.join(address) {
        Err(_) => Some("is not a valid address".into()),
        Ok(_) if redirects.count() > 2 => Some("redirects again, in a loop".into()),
        Ok(given) => misleading(&remote.url, &given),
    };
    match fault {
        _ if is_followed && !is_missing && !is_page => None,
        _ if is_followed && says(last, &["session"]) => {
            let message = message(
                "refuses the session that the stream has just opened: another instance answers, without shared or sticky sessions",
            );
            Some(finding(proxies::LOST_SESSION, message))
        }
        _ if ["login", "signin", "auth"].iter().any(|word| address.contains(word)) => {
            let remedy = "let requests to the endpoint past the proxy's sign-in page, and answer them with 401 and a challenge";
            Some(Finding {
                remedy,
                ..finding(proxies::WRONG_ADDRESS, message("is a sign-in page for browsers"))
            })
        }
        Some(fault) => Some(finding(proxies::WRONG_ADDRESS, message(&fault))),
        None if is_followed => Some(finding(proxies::WRONG_ADDRESS, message("does not serve MCP"))),
        None => {
            let remedy = "give the host the final URL, or redirect once and with 307 or 308";
            let fault = "clients do not follow with the same POST";
            Some(Finding { remedy, ..finding(proxies::WRONG_URL, message(fault)) })
        }
    }
}

/// Names the cause of a status that says enough by itself.
fn refusal(remote: &Remote, response: &Exchange) -> Option<Finding> {
    let handshake =
        |remedy, cause| (Finding { remedy, ..finding(proxies::FAILED_HANDSHAKE, "") }, cause);
    let (rule, cause) = match response.status?.as_u16() {
        421 => (
            finding(proxies::REFUSED_HOST, ""),
            "a guard against DNS rebinding refuses the `Host` header",
        ),
        400 | 403
            if says(
                response,
                &[
                    "host header",
                    "invalid host",
                    "host not allowed",
                    "host is not",
                    "allowedhosts",
                    "allowed_hosts",
                    "disallowed host",
                    "invalid hostname",
                ],
            ) =>
        {
            (
                finding(proxies::REFUSED_HOST, ""),
                "a guard against DNS rebinding refuses the `Host` header",
            )
        }
        400 | 403 if says(response, &["origin"]) && !says(response, &["<html"]) => (
            finding(proxies::REFUSED_HOST, ""),
            "a guard against DNS rebinding refuses the request for its `Origin`, which hosts do not send",
        ),
        401 | 403 if has_credentials(remote) => {
            (finding(proxies::REFUSED_TOKEN, ""), token_fault(remote, response))
        }
        403 => handshake(
            "give the credentials that it wants, or let MCP clients past the firewall or bot filter",
            "the server or a firewall forbids the request",
        ),
        406 => handshake(
            "have the proxy pass `Accept` on, and accept both JSON and event streams",
            "the `Accept` header that was sent is refused, or a proxy replaces it",
        ),
        415 => handshake(
            "have the proxy pass `Content-Type` on",
            "the `Content-Type` that was sent is refused, or a proxy replaces it",
        ),
        502..=504 => handshake(
            "start the server, on the address and port that the proxy is set up for",
            "a proxy cannot reach the server behind it",
        ),
        400 | 500
            if says(
                response,
                &["already initialized", "already connected", "cannot be reused"],
            ) =>
        {
            (
                finding(proxies::SINGLE_SESSION, ""),
                "the server takes only one session, which an earlier client has had",
            )
        }
        400 if says(response, &["plain http request", "http request to an https"]) => {
            handshake("give the URL with https://", "the port speaks TLS")
        }
        400 if says(response, &["stream is not readable", "-32700"]) => handshake(
            "hand the parsed body to the transport, or keep body parsers and rewriting proxies off this route",
            "the server cannot read a body that was valid: something before it has consumed or changed it",
        ),
        _ => return None,
    };
    Some(Finding { message: format!("{cause}: {}", describe(remote, response)), ..rule })
}

fn has_credentials(remote: &Remote) -> bool {
    let is_credential = |name: &str| ["auth", "key", "token"].iter().any(|it| name.contains(it));
    remote.headers.keys().any(|name| is_credential(name.as_str()))
}

/// What is wrong with the credentials that were sent. It repeats nothing of them.
fn token_fault(remote: &Remote, response: &Exchange) -> &'static str {
    let value = text(&remote.headers, header::AUTHORIZATION);
    let words = Vec::from_iter(value.split_whitespace());
    let expiry = words.last().and_then(|token| {
        let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
        serde_json::from_slice::<serde_json::Value>(&claims).ok()?["exp"].as_i64()
    });
    match words[..] {
        [.., token] if token.starts_with(['$', '%', '<']) => {
            "the token is refused, and looks like a variable that was not expanded"
        }
        [word] if word.eq_ignore_ascii_case("bearer") => "the token is empty",
        [_] => "the token is refused, and has no `Bearer` before it",
        [first, second, _] if first.eq_ignore_ascii_case(second) => {
            "the token is refused, and has `Bearer` before it twice"
        }
        _ if expiry.is_some_and(|expiry| expiry < Timestamp::now().as_second()) => {
            "the token is refused, and has expired"
        }
        _ if says(response, &["scope"]) && response.status == Some(StatusCode::FORBIDDEN) => {
            "the token is refused for lack of a scope"
        }
        _ if says(response, &["missing", "no auth", "no token", "not provided"])
            && !says(response, &["or invalid", "invalid or"]) =>
        {
            "the server misses the token that was sent: a proxy strips its header, or the server reads another"
        }
        _ => "the token that was sent is refused",
    }
}

/// Blames a buffer, if a stream was opened or asked for and nothing came of it.
fn held_stream(remote: &Remote, evidence: &Evidence, last: &Exchange) -> Option<Finding> {
    let what = match last.status {
        None if last.method == Method::GET => "the request for an event stream got no response",
        Some(_) if is_event_stream(&last.headers) && !last.has_event => {
            "the event stream opened, but no event came"
        }
        Some(status) if status.is_success() && evidence.endpoint.is_some() => {
            "`initialize` was accepted, but its reply never came on the event stream"
        }
        _ => return None,
    };
    let url = shown(&remote.url);
    Some(finding(
        proxies::HELD_STREAM,
        format!("at {url}, {what}: a proxy buffers it, or the server does not flush it"),
    ))
}

/// Whether the body or the challenge has any of these words, which are in lower case.
fn says(response: &Exchange, words: &[&str]) -> bool {
    let said = format!(
        "{} {}",
        String::from_utf8_lossy(&response.body),
        text(&response.headers, header::WWW_AUTHENTICATE)
    );
    let said = said.to_lowercase();
    words.iter().any(|word| said.contains(word))
}

/// A response with its URL, status and the start of its body.
fn describe(remote: &Remote, response: &Exchange) -> String {
    let url = remote.url.join(&response.path).map_or_else(|_| remote.origin(), |url| shown(&url));
    let body = loggable(String::from_utf8_lossy(&response.body).trim());
    let body = Some(clip(&body, MAX_QUOTED_BYTES))
        .filter(|body| !body.is_empty() && !body.starts_with('<'));
    let body = body.map(|body| format!(" ({body})")).unwrap_or_default();
    format!("{url} answered HTTP {}{body}", response.status.unwrap_or_default())
}
