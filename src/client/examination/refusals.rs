//! What the HTTP status with which an opening was refused says of its cause, and what a host meets
//! when it is asked to sign in.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::{StatusCode, header};
use jiff::Timestamp;
use serde_json::Value;

use super::{
    Examiner,
    addresses::shown,
    finding, finding_with,
    http_probes::{ORIGIN, cors_lists, text},
    monitor::Exchange,
};
use crate::{
    client::{
        Target,
        oauth::{Agent, Discovery, challenge_in},
        remote::Remote,
        web::bare,
    },
    lint::{
        Finding, Severity,
        oauth::{SIGN_IN_CORS, SIGN_IN_NEEDED},
        proxies,
    },
    text::clip,
    traffic::redact::loggable,
};

/// How much of a response's body a finding quotes.
const MAX_QUOTED_BYTES: usize = 200;
/// Words in lower case with which servers refuse a `Host` header.
const HOST_WORDS: &[&str] = &[
    "host header",
    "invalid host",
    "host not allowed",
    "host is not",
    "allowedhosts",
    "allowed_hosts",
    "disallowed host",
    "only allowed at",
];

const UNREACHABLE: &str = "a proxy cannot reach the server behind it";
const START_IT: &str = "start the server, on the address and port that the proxy is set up for";
/// A status, words of which its body has one if any are given, the cause and the remedy.
const OTHER_CAUSES: [(u16, &[&str], &str, &str); 8] = [
    (400, &["plain http request", "to an https"], "the port speaks TLS", "use https://"),
    (
        400,
        &["stream is not readable", "-32700"],
        "a valid body was consumed or changed before the server read it",
        "hand the parsed body to the transport, or keep body parsers off this route",
    ),
    (
        403,
        &[],
        "the server or a firewall forbids the request",
        "give the credentials that it wants, or let MCP clients past the bot filter",
    ),
    (406, &[], "a valid `Accept` is refused, or a proxy replaces it", "pass it on, and accept it"),
    (415, &[], "a valid `Content-Type` is refused, or a proxy replaces it", "pass it on"),
    (502, &[], UNREACHABLE, START_IT),
    (503, &[], UNREACHABLE, START_IT),
    (504, &[], UNREACHABLE, START_IT),
];

/// Names the cause of a status that says enough by itself.
pub fn refusal(remote: &Remote, response: &Exchange) -> Option<Finding> {
    use proxies::{FAILED_HANDSHAKE, REFUSED_HOST, REFUSED_TOKEN, SINGLE_SESSION};
    let answer = describe(remote, response);
    let (rule, cause) = match response.status?.as_u16() {
        status @ (400 | 403 | 421) if status == 421 || response.says(HOST_WORDS) => {
            (REFUSED_HOST, "a guard against DNS rebinding refuses the `Host` header")
        }
        400 | 403 if response.says(&["origin"]) && !response.says(&["<html"]) => (
            REFUSED_HOST,
            "a guard against DNS rebinding wants an `Origin`, which hosts do not send",
        ),
        401 | 403 if has_credentials(remote) => (REFUSED_TOKEN, &*token_fault(remote, response)),
        401 => (SIGN_IN_NEEDED, "the server asks for a token, so no more is examined"),
        400 | 500 if response.says(&["already initialized", "already connected", "be reused"]) => {
            (SINGLE_SESSION, "the server takes only one session, and an earlier client has had it")
        }
        status => {
            let is_it =
                |it: &&(_, &[_], _, _)| it.0 == status && (it.1.is_empty() || response.says(it.1));
            let (.., cause, remedy) = OTHER_CAUSES.iter().find(is_it)?;
            return Some(finding_with(remedy, FAILED_HANDSHAKE, format!("{cause}: {answer}")));
        }
    };
    Some(finding(rule, format!("{cause}: {answer}")))
}

impl Examiner {
    /// Walks the chain that starts at a 401, if one has kept something from being examined.
    pub(super) async fn examine_sign_in(&mut self) {
        let denial = self.monitor.lock().denial.take().filter(|_| self.found.has_failed());
        let (Target::Url(remote), Some(denial)) = (&self.target, denial) else { return };
        let agent = Agent::alone(&remote.url, self.monitor.lock().contract.clone());
        let found = Discovery::of(&agent, Some(&denial), Some(ORIGIN)).await;
        // A server with keys of its own need not know OAuth.
        if !found.has_metadata && has_credentials(remote) {
            return;
        }
        self.findings.extend(found.findings);
        if denial.contains_key(header::ACCESS_CONTROL_ALLOW_ORIGIN)
            && !cors_lists(&denial, header::ACCESS_CONTROL_EXPOSE_HEADERS, "www-authenticate")
        {
            let message = "CORS does not expose `WWW-Authenticate`, so clients in a browser cannot read the challenge";
            self.report(SIGN_IN_CORS, message);
        }
        self.findings.sort_by_key(|finding| finding.severity != Severity::Error);
        self.found.sign_in = found.steps;
    }
}

fn has_credentials(remote: &Remote) -> bool {
    let is_credential = |name: &str| ["auth", "key", "token"].iter().any(|it| name.contains(it));
    remote.headers.keys().any(|name| is_credential(name.as_str()))
}

/// What is wrong with the credentials that were sent. It repeats nothing secret of them.
fn token_fault(remote: &Remote, response: &Exchange) -> String {
    let value = text(&remote.headers, header::AUTHORIZATION);
    let words = Vec::from_iter(value.split_whitespace());
    let faults = claim_faults(words.last().unwrap_or(&""), remote, response);
    let fault = match words[..] {
        [.., token] if token.starts_with(['$', '%', '<']) => {
            "the token is refused, and looks like a variable that was not expanded"
        }
        [word] if word.eq_ignore_ascii_case("bearer") => "the token is empty",
        [_] => "the token is refused, and has no `Bearer` before it",
        [first, second, _] if first.eq_ignore_ascii_case(second) => {
            "the token is refused, and has `Bearer` before it twice"
        }
        _ if !faults.is_empty() => {
            return loggable(&format!("the token is refused, and {}", faults.join(", and ")));
        }
        _ if response.says(&["scope"]) && response.status == Some(StatusCode::FORBIDDEN) => {
            "the token is refused for lack of a scope"
        }
        _ if response.says(&["missing", "no auth", "no token", "not provided"])
            && !response.says(&["or invalid", "invalid or"]) =>
        {
            "the server misses the token that was sent: a proxy strips its header, or the server reads another"
        }
        _ => "the token that was sent is refused",
    };
    fault.into()
}

/// What the challenge and, for a JSON Web Token, its own claims hold against a token.
fn claim_faults(token: &str, remote: &Remote, response: &Exchange) -> Vec<String> {
    let claims = token.split('.').nth(1).and_then(|it| BASE64_URL_SAFE_NO_PAD.decode(it).ok());
    let claims: Value = claims.and_then(|it| serde_json::from_slice(&it).ok()).unwrap_or_default();
    let time = |name: &str| Timestamp::from_second(claims[name].as_f64()? as i64).ok();
    let words = |name: &str| match &claims[name] {
        Value::Array(list) => Vec::from_iter(list.iter().filter_map(Value::as_str)),
        text => Vec::from_iter(text.as_str().unwrap_or_default().split_whitespace()),
    };
    let (mut faults, now) = (Vec::new(), Timestamp::now());
    faults.extend(time("exp").filter(|it| *it < now).map(|it| format!("has expired at {it}")));
    faults.extend(time("nbf").filter(|it| *it > now).map(|it| format!("is not valid until {it}")));

    let (audience, endpoint) = (words("aud"), bare(&remote.url) + "/");
    let covers = |name: &&str| endpoint.starts_with(&format!("{}/", name.trim_end_matches('/')));
    if !audience.is_empty() && !audience.iter().any(covers) {
        faults.push(format!("names another audience than this URL ({})", audience.join(", ")));
    }

    let challenge = challenge_in(&response.headers).unwrap_or_default();
    let held = [words("scope"), words("scp")].concat();
    let needed = challenge.scope.as_deref().unwrap_or_default().split_whitespace();
    let missing = Vec::from_iter(needed.filter(|scope| !held.contains(scope)));
    if challenge.asks_for_scope() && !missing.is_empty() {
        faults.push(format!("lacks the scope {}", missing.join(" ")));
    }
    faults
}

/// A response with its URL, status and the start of its body.
fn describe(remote: &Remote, response: &Exchange) -> String {
    let url = shown(remote.url.join(&response.path).as_ref().unwrap_or(&remote.url));
    let body =
        match clip(&loggable(String::from_utf8_lossy(&response.body).trim()), MAX_QUOTED_BYTES) {
            body if body.is_empty() || body.starts_with('<') => String::new(),
            body => format!(" ({body})"),
        };
    format!("{url} answered HTTP {}{body}", response.status.unwrap_or_default())
}
