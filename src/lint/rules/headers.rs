//! The headers that a client must send, and the session id that a server gives.

use http::{HeaderValue, Method, StatusCode, header};

use super::{Json, Name, Report, Seen, rules};
use crate::{
    conversation::{Observation, Route},
    protocol::{
        Http, MASK_START, Revision, Side,
        header::{METHOD, NAME, SESSION, VERSION, lists_type},
        mirror::{self, Mirror, Repeated},
    },
};

rules! {
    /// A POST must list both `application/json` and `text/event-stream` in `Accept`, and a GET the
    /// latter. A wildcard is a warning: some servers answer it with 406.
    ACCEPT_HEADER = Error("accept-header", HTTP) {
        remedy: "send `Accept: application/json, text/event-stream`",
        given: HttpSession [],
        bad: [r#"client: POST | accept: application/json | {"id":1,"method":"ping"}"#],
        good: [r#"client: POST | accept: application/json, text/event-stream | {"id":1,"method":"ping"}"#],
    }
    /// Servers refuse a body that is not labelled as JSON.
    CONTENT_TYPE_HEADER = Warning("content-type-header", HTTP) {
        remedy: "send `Content-Type: application/json`",
        given: HttpSession [],
        bad: [r#"client: POST | content-type: text/plain | {"id":1,"method":"ping"}"#],
        good: [r#"client: POST | content-type: application/json | {"id":1,"method":"ping"}"#],
    }
    /// From 2025-06-18 every request after `initialize` must have `MCP-Protocol-Version`. Another
    /// version than the negotiated one is a warning, and so is a missing one outside a session.
    VERSION_HEADER = Error("version-header", HTTP) {
        remedy: "send the negotiated version in `MCP-Protocol-Version` with every request",
        given: HttpSession [],
        bad: [r#"client: POST | no mcp-protocol-version | {"id":1,"method":"ping"}"#],
        good: [r#"client: POST | mcp-protocol-version: 2025-11-25 | {"id":1,"method":"ping"}"#],
    }
    /// A session's id must be visible ASCII, and the client must send it with every later request.
    /// Where only a 400 suggests that it was needed, this is a warning.
    SESSION_HEADER = Error("session-header", HTTP) {
        remedy: "give an id of visible ASCII, and send it back as `Mcp-Session-Id` with every request",
        given: HttpSession [],
        bad: [r#"client: POST | no mcp-session-id | {"id":1,"method":"ping"}"#],
        good: [r#"client: POST | mcp-session-id: s1 | {"id":1,"method":"ping"}"#],
    }
    /// In 2026-07-28 a request repeats its version, its method, its name or URI, and each argument
    /// marked `x-mcp-header` in headers, so that gateways can route it.
    MIRRORED_HEADER = Error("mirrored-header", HTTP) {
        remedy: "copy the value from the body, as `=?base64?...?=` unless it is plain ASCII",
        given: Stateless [],
        bad: [r#"client: POST | mcp-name: b | {"id":1,"method":"tools/call","params":{"name":"a"}}"#],
        good: [r#"client: POST | mcp-name: a | {"id":1,"method":"tools/call","params":{"name":"a"}}"#],
    }
}

pub fn has_type(http: &Http, wanted: &str) -> bool {
    lists_type(&http.headers, header::CONTENT_TYPE, wanted)
}

pub fn check_request(seen: &Observation<'_>, http: &Http, route: Route, report: &mut Report) {
    let is_post = http.method.as_ref().is_none_or(|method| method == Method::POST);
    let accepts = |wanted: &str| lists_type(&http.headers, header::ACCEPT, wanted);
    let (stream, json) = (("text/event-stream", "text/*"), ("application/json", "application/*"));
    let mut needed = std::iter::once(stream).chain(is_post.then_some(json));
    if let Some((kind, family)) = needed.find(|(kind, _)| !accepts(kind)) {
        let is_must = !accepts("*/*") && !accepts(family);
        let message = format_args!("`Accept` does not list `{kind}`");
        report.add_graded(is_must, ACCEPT_HEADER, "", message);
    }
    if is_post && seen.entry.frame().is_some() && !has_type(http, "application/json") {
        report.add(CONTENT_TYPE_HEADER, "", "`Content-Type` is not `application/json`");
    }
    let follows_handshake = route.revision != Some(Revision::LATEST) && !route.opens_session;
    let Some(negotiated) = seen.state.negotiated().filter(|_| follows_handshake) else { return };
    if route.in_session && !route.names_session {
        report.add(SESSION_HEADER, "", "the request lacks the session's `Mcp-Session-Id`");
    }
    if !http.headers.contains_key(&VERSION) {
        if negotiated >= Revision::V2025_06_18 {
            let message = "the request lacks `MCP-Protocol-Version`";
            report.add_graded(route.in_session, VERSION_HEADER, "", message);
        }
    } else if route.in_session && route.revision != Some(negotiated) {
        let message = format_args!("`MCP-Protocol-Version` is not the negotiated {negotiated}");
        report.add_graded(false, VERSION_HEADER, "", message);
    }
}

pub fn check_session_id(response: &Http, route: Route, is_faulty: bool, report: &mut Report) {
    let is_visible = |id: &HeaderValue| id.as_bytes().iter().all(u8::is_ascii_graphic);
    if route.opens_session && response.headers.get(&SESSION).is_some_and(|id| !is_visible(id)) {
        let message = "the session's id has a character that is not visible ASCII";
        report.add(SESSION_HEADER, "", message);
    }
    let needs_session = !route.opens_session && route.revision.is_some_and(Revision::has_handshake);
    let is_refused = response.status == Some(StatusCode::BAD_REQUEST) && !is_faulty;
    if is_refused && needs_session && !route.names_session {
        let message = "a request without `Mcp-Session-Id` was refused with 400";
        report.add_earlier(route.line, Side::Client, &SESSION_HEADER.graded(false), "", message);
    }
}

/// The name, URI or task that a request is about.
pub fn subject<'a>(seen: &Seen<'a>) -> Option<&'a Json<'a>> {
    mirror::named_by(seen.method).map(|key| seen.body.get(key))
}

/// Returns whether the server must refuse the request.
pub fn check_routing(seen: &Seen<'_>, mirrors: &[Mirror], report: &mut Report) -> bool {
    let Some(Http { headers, .. }) = seen.entry.http.as_deref() else { return false };
    if seen.revision.has_handshake() || seen.from == Side::Server || headers.is_empty() {
        return false;
    }
    let name = subject(seen).and_then(Json::as_str).map(|name| (&NAME, name));
    let standard = [(&VERSION, seen.revision.as_str()), (&METHOD, seen.method)];
    let standard = standard.into_iter().chain(name).map(|(name, text)| (name, Some(text.into())));
    let arguments = mirrors
        .iter()
        .map(|mirror| (&mirror.header, mirror.value(seen.body.member("arguments").map(Json::raw))));
    let fault = standard.chain(arguments).find_map(|(name, value): (_, Option<Repeated>)| {
        let mismatch = mirror::compare(headers, name, value.as_ref()).err()?;
        let header = headers.get(name).and_then(|header| header.to_str().ok());
        let mut texts = header.into_iter().chain(value.as_ref().map(Repeated::as_str));
        let is_masked = header.is_some() && texts.any(|text| text.contains(MASK_START));
        (!is_masked).then_some((name, mismatch))
    });
    if let Some((name, mismatch)) = fault {
        let message = format_args!("the header {} {mismatch}", Name(name.as_str()));
        report.add(MIRRORED_HEADER, "", message);
    }
    fault.is_some()
}
