//! Why no conversation could be opened, as far as the entries and a few more requests tell.

use http::Method;
use tokio::time::timeout;

use super::{
    Examiner, SHORT_TIMEOUT,
    addresses::{shown, wrong_address},
    finding, finding_with, first_line,
    monitor::{Evidence, Exchange},
    refusals::refusal,
};
use crate::{
    client::{
        Failure, Link, Report, Target,
        dialogue::plain_initialize,
        remote::{Remote, body::is_event_stream},
    },
    lint::{Finding, framing, process, proxies},
    protocol::{code, ending},
};

impl Examiner {
    /// Names the cause of a failed opening, unless the linter does or it is unknown.
    pub(super) async fn explain(&self, failure: &Failure) -> Option<Finding> {
        let evidence = self.evidence();
        match failure {
            _ if let Target::Url(remote) = &self.target => self.explain_http(remote, failure).await,
            Failure::Disconnected(cause) if cause.starts_with(ending::NOT_STARTED) => {
                let remedy = "give a command that can be run as it stands, with no shell and from any folder";
                Some(finding_with(remedy, process::SERVER_CRASH, cause))
            }
            Failure::Timeout(_) if evidence.has_late_frame => {
                let message = "the reply to `initialize` came only once stdin was closed: the output is not flushed, or the input is read only at its end";
                Some(finding(process::UNFLUSHED_OUTPUT, message))
            }
            Failure::Timeout(_) if evidence.listens => {
                let remedy = "start it with its option for stdio, or give its address with --url";
                let message =
                    "the server does not answer on stdio, and says that it listens on HTTP";
                Some(finding_with(remedy, proxies::FAILED_HANDSHAKE, message))
            }
            Failure::Timeout(_) if self.answers_lsp_framing().await => {
                let message =
                    "the server answers only a message with a `Content-Length` header, as in LSP";
                Some(finding(framing::LSP_FRAMING, message))
            }
            Failure::Timeout(_) => {
                let remedy = "flush after each reply, and read stdin a line at a time; if it is only slow, raise --timeout";
                Some(finding_with(remedy, proxies::FAILED_HANDSHAKE, first_line(failure)))
            }
            _ => None,
        }
    }

    async fn answers_lsp_framing(&self) -> bool {
        let Ok(mut link) = Link::open(&self.target, None) else { return false };
        let body = plain_initialize().to_string();
        // The link's line feed is the last byte of the body.
        link.send(format!("Content-Length: {}\r\n\r\n{body}", body.len() + 1).into());
        let answering = async {
            while let Some(report) = link.recv().await {
                let Report::Frame(line) = report else { continue };
                if line.to_ascii_lowercase().starts_with(b"content-length") {
                    return true;
                }
            }
            false
        };
        let answers = timeout(self.dialogue.timeout.min(2 * SHORT_TIMEOUT), answering).await;
        link.end().await;
        answers.unwrap_or(false)
    }

    async fn explain_http(&self, remote: &Remote, failure: &Failure) -> Option<Finding> {
        let evidence = &self.evidence();
        if let (Failure::Disconnected(cause), None) = (failure, evidence.last_status) {
            let remedy = if cause.contains("certificate") {
                "serve the whole chain of a certificate for this name, from an authority that the host trusts (for Node.js, by `NODE_EXTRA_CA_CERTS`)"
            } else {
                "start the server, and have it listen on the URL's address, port and scheme"
            };
            return Some(finding_with(remedy, proxies::FAILED_HANDSHAKE, first_line(cause)));
        }
        let last = evidence.exchanges.iter().rfind(|it| it.method != Method::DELETE)?;
        let cause = wrong_address(remote, evidence, last);
        match (cause.or_else(|| refusal(&remote.with_token(), last)), failure) {
            (Some(cause), _) => Some(cause),
            (None, Failure::Timeout(_)) => held_stream(remote, evidence, last),
            // A JSON-RPC error comes from a server that is there, and refuses this revision.
            (None, Failure::Handshake(_)) => None,
            (None, _) => {
                let (url, status) = (shown(&remote.url), evidence.exchanges.first()?.status?);
                let other = self.find_endpoint(remote).await?;
                let message = format!(
                    "{url} is no MCP endpoint (HTTP {status}), but the server answers at {other}"
                );
                Some(finding(proxies::WRONG_URL, message))
            }
        }
    }
}

/// Blames a proxy if the server misses the headers that were sent with `server/discover`.
pub fn stripped_headers(evidence: &Evidence) -> Option<Finding> {
    let code = code::HEADER_MISMATCH.to_string();
    evidence.exchanges.iter().find(|response| response.says(&[&code]))?;
    let remedy =
        "have each proxy pass on `MCP-Protocol-Version` and every header that starts with `Mcp-`";
    let message =
        "the server misses headers that were sent with `server/discover`: a proxy strips them";
    Some(finding_with(remedy, proxies::FAILED_HANDSHAKE, message))
}

/// Explains a server that served `initialize`, and nothing after it.
pub fn only_first_served(evidence: &Evidence) -> Option<Finding> {
    let has_stream = |it: &Exchange| it.method == Method::GET && is_event_stream(&it.headers);
    if evidence.last_status?.is_server_error() {
        let message = "the first request was served, and each later one fails with a server error: one transport is reused for all";
        return Some(finding(proxies::SINGLE_SESSION, message));
    }
    let is_stuck = evidence.exchanges.last()?.status.is_none();
    let remedy =
        "serve requests side by side (on threads or several workers), or answer the GET with 405";
    let message = "while the stream of a GET is open, no request is answered: the server handles one at a time";
    let is_blocked = is_stuck && evidence.exchanges.iter().any(has_stream);
    is_blocked.then(|| finding_with(remedy, proxies::SINGLE_SESSION, message))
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
    let message = format!("at {url}, {what}: a proxy buffers it, or the server does not flush it");
    Some(finding(proxies::HELD_STREAM, message))
}
