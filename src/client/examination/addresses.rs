//! Addresses that lead nowhere: a wrong path, a redirect, or an `endpoint` event.

use http::{Method, header};
use reqwest::Url;

use super::{
    Examiner, SHORT_TIMEOUT, finding, finding_with,
    http_probes::text,
    monitor::{Evidence, Exchange},
};
use crate::{
    client::{Target, remote::Remote, web::bare},
    lint::{Finding, proxies},
    protocol::Revision,
    traffic::redact::loggable,
};

impl Examiner {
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
            let dialogue = self.unmonitored(Target::Url(other.into())).within(SHORT_TIMEOUT);
            let reply = dialogue.initialize(Revision::LATEST_HANDSHAKE, "{}").await;
            dialogue.end().await;
            if reply.is_ok_and(|reply| !reply.is_error) {
                return Some(address);
            }
        }
        None
    }
}

/// What an address that the server gave has lost of the one that was asked for.
pub fn misleading(asked: &Url, given: &Url) -> Option<String> {
    let prefix = asked.path().trim_matches('/').split_once('/').map(|it| format!("/{}", it.0));
    let prefix = prefix.filter(|it| !format!("{}/", given.path()).starts_with(&format!("{it}/")));
    let (fault, unknown) = match (asked.scheme(), given.scheme()) {
        ("https", "http") => ("goes from https to http".into(), "that a proxy ends TLS"),
        (asked, given) if asked != given => return None,
        _ if asked.origin() != given.origin() => {
            ("has another host or port".into(), "its public address")
        }
        _ => (format!("lacks the prefix {}", loggable(&prefix?)), "where a proxy has put it"),
    };
    Some(format!("{fault}: the server does not know {unknown}"))
}

/// Blames a redirect or an `endpoint` event, if the opening failed at one or just after it.
pub fn wrong_address(remote: &Remote, evidence: &Evidence, last: &Exchange) -> Option<Finding> {
    let is_missing = matches!(last.status.map(|it| it.as_u16()), Some(404 | 405))
        || last.status.is_some_and(|it| it == 400) && last.says(&["session"]);
    let (what, address, is_followed) = match (&evidence.endpoint, evidence.redirect()) {
        (Some(to), _) => {
            ("has an `endpoint` event that names".into(), &**to, last.method == Method::POST)
        }
        (_, Some((exchange, to))) => {
            let what = format!("redirects with {} to Location", exchange.status?.as_u16());
            (what, to, !std::ptr::eq(exchange, last))
        }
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
    let is_sign_in = ["login", "signin", "auth"].iter().any(|word| address.contains(word));
    Some(match fault {
        _ if is_followed && !is_missing && !is_page => return None,
        _ if is_followed && evidence.endpoint.is_some() && last.says(&["session"]) => {
            let fault = "refuses the session that the stream has just opened: another instance answers, without shared or sticky sessions";
            finding(proxies::LOST_SESSION, message(fault))
        }
        _ if is_sign_in && evidence.endpoint.is_none() => {
            let remedy = "let requests to the endpoint past the proxy's sign-in page, and answer them with 401 and a challenge";
            finding_with(remedy, proxies::WRONG_ADDRESS, message("is a sign-in page for browsers"))
        }
        Some(fault) => finding(proxies::WRONG_ADDRESS, message(&fault)),
        None if is_followed => finding(proxies::WRONG_ADDRESS, message("does not serve MCP")),
        None => {
            let remedy = "give the host the final URL, or redirect once and with 307 or 308";
            let fault = "clients do not follow with the same POST";
            finding_with(remedy, proxies::WRONG_URL, message(fault))
        }
    })
}

/// An address that is safe to print: without its query and user, masked and escaped.
pub fn shown(address: impl AsRef<str>) -> String {
    let address = address.as_ref().split(['?', '#']).next().unwrap_or_default();
    loggable(&Url::parse(address).map_or(address.into(), |url| bare(&url)))
}
