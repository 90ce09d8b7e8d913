//! What keeps a client from signing in: the challenge, the two metadata documents and the token.

use http::{HeaderMap, StatusCode, header::WWW_AUTHENTICATE};
use serde_json::Value;

use super::{Name, Report, Rule, rules};
use crate::{
    lint::{Finding, Severity},
    protocol::{Entry, MASK_START, Side},
};

rules! {
    /// The server wants a token, so nothing behind its sign-in was examined.
    SIGN_IN_NEEDED = Warning("sign-in-needed", AUTHORIZATION) {
        remedy: "add --login, or give a token with --header 'Authorization: Bearer TOKEN'",
        given: Live [],
        bad: ["A request without a token gets 401."],
        good: ["`check` has a token that the server accepts."],
    }
    /// Hosts start to sign in when a request gets 401 with a `Bearer` challenge in
    /// `WWW-Authenticate`. Some gateways rename that header, as Amazon's API Gateway does. Otherwise
    /// it is a warning, as some hosts go on to the well-known addresses.
    MISSING_CHALLENGE = Error("missing-challenge", AUTHORIZATION) {
        remedy: "have the 401 reach the client with `WWW-Authenticate: Bearer resource_metadata=\"URL\"`",
        given: HttpSession [r#"client: POST | {"id":1,"method":"ping"}"#],
        bad: ["server: 401 | x-amzn-remapped-www-authenticate: Bearer"],
        good: ["server: 401 | www-authenticate: Bearer"],
    }
    /// A host learns where to sign in from two JSON documents: the metadata of the protected
    /// resource, and that of its authorization server. It is a warning where some hosts find a way.
    MISSING_METADATA = Error("missing-metadata", AUTHORIZATION) {
        remedy: "serve the document as JSON at its well-known address, to requests without a token",
        given: Live [],
        bad: ["/.well-known/oauth-protected-resource/mcp gets 404, 401 or a web page."],
        good: ["It gets the document."],
    }
    /// The metadata lacks something without which no host can sign in.
    INVALID_METADATA = Error("invalid-metadata", AUTHORIZATION) {
        remedy: "publish the members that RFC 9728 and RFC 8414 require, for the authorization code flow",
        given: Start ["client: GET https://a.example/.well-known/oauth-protected-resource"],
        bad: [r#"server: 200 | {"resource":"https://a.example"}"#],
        good: [r#"server: 200 | {"resource":"https://a.example","authorization_servers":["https://b.example"]}"#],
    }
    /// A client must not use metadata whose `resource` is not the URL that it called. It is a warning
    /// for a parent of that URL or a final slash, which only strict clients refuse.
    RESOURCE_MISMATCH = Error("resource-mismatch", AUTHORIZATION) {
        remedy: "set `resource` to the endpoint's public URL, exactly as hosts are given it",
        given: Live [],
        bad: ["The metadata of https://a.example/mcp has the `resource` http://localhost:8000/mcp."],
        good: ["It has https://a.example/mcp."],
    }
    /// A client must not use metadata whose `issuer` differs at all from the name under which it
    /// looked that up.
    ISSUER_MISMATCH = Error("issuer-mismatch", AUTHORIZATION) {
        remedy: "spell the entry of `authorization_servers` exactly as that server spells its `issuer`",
        given: Live [],
        bad: ["`authorization_servers` has https://b.example/, whose `issuer` is https://b.example."],
        good: ["Both are https://b.example."],
    }
    /// Since 2025-11-25, a client must refuse an authorization server that does not advertise PKCE.
    NO_PKCE = Error("no-pkce", AUTHORIZATION) {
        remedy: "support PKCE, and list \"S256\" in `code_challenge_methods_supported`",
        given: Start [GET_ISSUER],
        bad: [r#"server: 200 | {"issuer":"https://b.example","authorization_endpoint":"https://b.example/a","token_endpoint":"https://b.example/t","registration_endpoint":"https://b.example/r"}"#],
        good: [SOUND_ISSUER],
    }
    /// A host that has no client id of its own for this authorization server cannot get one.
    NO_REGISTRATION = Warning("no-registration", AUTHORIZATION) {
        remedy: "support client ID metadata documents or dynamic registration, or give each user a client id to enter",
        given: Start [GET_ISSUER],
        bad: [r#"server: 200 | {"issuer":"https://b.example","authorization_endpoint":"https://b.example/a","token_endpoint":"https://b.example/t","code_challenge_methods_supported":["S256"]}"#],
        good: [SOUND_ISSUER],
    }
    /// Codes and tokens must travel over HTTPS, except on loopback. The metadata of a public server
    /// must not lead a client into its own network either.
    UNSAFE_ADDRESS = Error("unsafe-address", AUTHORIZATION) {
        remedy: "publish public https:// addresses; behind a proxy, tell the server its public URL",
        given: Live [],
        bad: ["The metadata of https://a.example/mcp names http://a.example/token."],
        good: ["It names https://a.example/token."],
    }
    /// A client that runs in a web page reads the challenge and the metadata only if CORS lets it.
    SIGN_IN_CORS = Warning("sign-in-cors", AUTHORIZATION) {
        remedy: "send `Access-Control-Allow-Origin: *` with the metadata, and expose `WWW-Authenticate`",
        given: Live [],
        bad: ["The metadata comes without `Access-Control-Allow-Origin`."],
        good: ["It comes with that header."],
    }
    /// Clients refuse the answer of a token endpoint unless it has a token and says of which type.
    INVALID_TOKEN_RESPONSE = Error("invalid-token-response", AUTHORIZATION) {
        remedy: "answer with a JSON object that has `access_token` and `\"token_type\":\"Bearer\"`",
        given: Start ["client: POST https://b.example/t | grant_type=refresh_token"],
        bad: [r#"server: 200 | {"access_token":"a"}"#],
        good: [r#"server: 200 | {"access_token":"a","token_type":"Bearer"}"#],
    }
}

const GET_ISSUER: &str = "client: GET https://b.example/.well-known/oauth-authorization-server";
const SOUND_ISSUER: &str = r#"server: 200 | {"issuer":"https://b.example","authorization_endpoint":"https://b.example/a","token_endpoint":"https://b.example/t","registration_endpoint":"https://b.example/r","code_challenge_methods_supported":["S256"]}"#;

/// Judges the recorded steps of signing in, one at a time.
#[derive(Default)]
pub struct SignIn {
    /// Clients read only the first document that they find of an authorization server.
    has_issuer: bool,
    asks_for_token: bool,
}

impl SignIn {
    pub fn observe(&mut self, entry: &Entry, report: &mut Report) {
        let Some(http) = entry.http.as_ref().filter(|http| http.is_sign_in()) else { return };
        if http.status == Some(StatusCode::OK) && entry.cut.is_none() {
            for finding in self.check_document(entry) {
                report.push(Finding { line: report.line, ..finding });
            }
        }
        self.asks_for_token = entry.frame().is_some_and(|form| form.starts_with(b"grant_type="));
    }

    #[cold]
    fn check_document(&mut self, entry: &Entry) -> Vec<Finding> {
        let body = entry.frame().and_then(|body| serde_json::from_slice(body).ok());
        let document: Value = body.unwrap_or_default();
        if self.asks_for_token {
            let missing = ["access_token", "token_type"].into_iter();
            let missing = missing.filter(|member| !document[member].is_string());
            let fault = |member| format!("the token response is not JSON with `{member}`");
            missing.map(|member| finding(INVALID_TOKEN_RESPONSE, fault(member))).collect()
        } else if document.get("issuer").is_some() && document.get("resource").is_none() {
            let is_first = !std::mem::replace(&mut self.has_issuer, true);
            if is_first { issuer_faults(&document) } else { Vec::new() }
        } else if document.get("resource").is_some() {
            self.has_issuer = false;
            resource_faults(&document)
        } else {
            Vec::new()
        }
    }
}

pub fn finding(rule: &Rule, message: impl std::fmt::Display) -> Finding {
    rule.finding(Side::Server, 0, message)
}

/// What to say of a 401 without `WWW-Authenticate`.
#[cold]
pub fn missing_challenge(headers: &HeaderMap) -> (&'static Rule, String) {
    const NEVER_SENT: &Rule = &Rule { severity: Severity::Warning, ..*MISSING_CHALLENGE };
    const HARM: &str = "so hosts that wait for a challenge never start to sign in";
    match headers.keys().find(|name| name.as_str().contains(WWW_AUTHENTICATE.as_str())) {
        Some(name) => {
            let name = Name(name.as_str());
            (MISSING_CHALLENGE, format!("a gateway renamed `WWW-Authenticate` to {name}, {HARM}"))
        }
        None => (NEVER_SENT, format!("the 401 has no `WWW-Authenticate` header, {HARM}")),
    }
}

/// What a protected resource's metadata lacks.
pub fn resource_faults(document: &Value) -> Vec<Finding> {
    let required = [
        (&document["resource"], "`resource`"),
        (&document["authorization_servers"][0], "a list of `authorization_servers`"),
    ];
    let fault = |what| format!("the resource metadata lacks {what}, so no host can sign in");
    let missing = required.into_iter().filter(|(value, _)| !value.is_string());
    missing.map(|(_, what)| finding(INVALID_METADATA, fault(what))).collect()
}

/// What an authorization server's metadata lacks.
pub fn issuer_faults(document: &Value) -> Vec<Finding> {
    let mut findings = Vec::new();
    // A masked item may be the one that is wanted.
    let lacks = |member: &str, item| {
        !lists(&document[member], item) && !document[member].to_string().contains(MASK_START)
    };
    let mut add = |rule, fault: &str| {
        findings.push(finding(rule, format_args!("the authorization server's metadata {fault}")));
    };
    for member in ["issuer", "authorization_endpoint", "token_endpoint"] {
        if !document[member].is_string() {
            add(INVALID_METADATA, &format!("lacks `{member}`, so no host can sign in"));
        }
    }
    for (member, item) in
        [("response_types_supported", "code"), ("grant_types_supported", "authorization_code")]
    {
        if !document[member].is_null() && lacks(member, item) {
            add(INVALID_METADATA, &format!("lacks \"{item}\" in `{member}`, which hosts use"));
        }
    }
    if lacks("code_challenge_methods_supported", "S256") {
        let fault = "does not advertise PKCE with S256 in `code_challenge_methods_supported`, so hosts must refuse to sign in";
        add(NO_PKCE, fault);
    }
    if !document["registration_endpoint"].is_string()
        && document["client_id_metadata_document_supported"] != true
    {
        let fault = "has no `registration_endpoint` and accepts no client ID metadata document, so only hosts that are given a client id can sign in";
        add(NO_REGISTRATION, fault);
    }
    findings
}

/// Whether `list` is an array that holds `item`.
pub fn lists(list: &Value, item: &str) -> bool {
    list.as_array().is_some_and(|list| list.iter().any(|listed| listed == item))
}
