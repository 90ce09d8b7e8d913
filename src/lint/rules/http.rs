//! The statuses, content types and streams of HTTP responses.

use http::{Method, StatusCode, header};

use super::{Call, Report, Rule, Seen, encoding::INVALID_MESSAGE, headers, rules, tree};
use crate::{
    conversation::{Carrier, Observation, Recent, Route},
    protocol::{Entry, Http, MASK_START, Message, Side, code},
};

const PING: &str = r#"client: POST | {"id":1,"method":"ping"}"#;
const PONG: &str = r#"server: 200 | {"id":1,"result":{}}"#;
const STREAM: &str = "server: 200 | content-type: text/event-stream";

rules! {
    /// An accepted notification or response gets 202 and no body, and a request gets its answer. In
    /// 2026-07-28 an unknown method gets 404, and wrong headers, metadata, versions or capabilities
    /// get 400. A GET gets a stream or 405, and a session that is over gets 404.
    WRONG_STATUS = Error("wrong-status", HTTP) {
        remedy: "answer with the status that the specification gives for the case",
        given: HttpSession [r#"client: POST | {"method":"notifications/roots/list_changed"}"#],
        bad: ["server: 204"],
        good: ["server: 202"],
    }
    /// The answer to a request is `application/json` or `text/event-stream`, and that to a GET is
    /// the latter. An HTML page often means that the URL is wrong.
    WRONG_CONTENT_TYPE = Error("wrong-content-type", HTTP) {
        remedy: "answer with `application/json` or `text/event-stream`",
        given: HttpSession [PING],
        bad: [r#"server: 200 | content-type: text/plain | {"id":1,"result":{}}"#],
        good: [PONG],
    }
    /// Many clients do not follow a redirect of a POST, or lose its body or credentials. A missing
    /// or extra slash at the end of the URL is the usual cause.
    REDIRECT = Warning("redirect", HTTP) {
        remedy: "serve the endpoint with and without a final slash, or give the client the exact URL",
        given: HttpSession [PING],
        bad: ["server: 307 | location: /mcp/"],
        good: [PONG],
    }
    /// The stream that a GET opens must not carry responses, unless it resumes an earlier one.
    RESPONSE_ON_GET_STREAM = Error("response-on-get-stream", HTTP) {
        remedy: "answer each request in the response to its own POST",
        given: HttpSession [PING, STREAM],
        bad: ["client: GET", STREAM, r#"server: event | {"id":1,"result":{}}"#],
        good: [r#"server: event | {"id":1,"result":{}}"#],
    }
    /// An event's id must be unique within the session, or a client cannot resume from it.
    REUSED_EVENT_ID = Error("reused-event-id", HTTP) {
        remedy: "number events across the session, or put the stream's name in the id",
        given: HttpSession [PING, STREAM, r#"server: event 1 | {"id":1,"result":{}}"#, r#"client: POST | {"id":2,"method":"ping"}"#, STREAM],
        bad: [r#"server: event 1 | {"id":2,"result":{}}"#],
        good: [r#"server: event 2 | {"id":2,"result":{}}"#],
    }
}

#[derive(Default)]
pub struct Streams {
    /// The exchange in which each event id was used.
    event_ids: Recent<u64>,
    /// The exchanges whose requests the server may answer as it likes.
    faulty: Recent<Fault>,
}

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Reported,
    /// A POST was recorded without a body. The response tells whether the body was ever read.
    NoBody,
}

impl Streams {
    /// Checks an entry's HTTP side. Returns whether its frame is meant to hold messages.
    pub fn check(&mut self, seen: &Observation<'_>, route: Route, report: &mut Report) -> bool {
        let entry = seen.entry;
        let Some(http) = &entry.http else { return true };
        let is_response = || {
            let mut messages = seen.messages();
            messages.any(|(envelope, _)| matches!(envelope.message(), Ok(Message::Response { .. })))
        };
        let is_blank = entry.frame().is_none_or(|frame| frame.trim_ascii().is_empty());
        // A tap records a compressed response as it decodes.
        let is_readable = !http.headers.contains_key(header::CONTENT_ENCODING)
            || matches!(seen.payload, Some(Ok(_)));
        match (entry.from, http.status, route.carrier) {
            (Side::Client, _, Carrier::Other) => false,
            (Side::Client, _, kind) => {
                // An entry written by hand may leave the headers out.
                if kind != Carrier::OldPost && !http.headers.is_empty() {
                    headers::check_request(seen, http, route, report);
                }
                is_readable
            }
            (Side::Server, None, _) => {
                let is_misplaced = !is_blank && route.carrier == Carrier::Get && is_response();
                self.check_event(http, route, is_misplaced, report);
                !is_blank
            }
            (Side::Server, Some(_), Carrier::Other | Carrier::OldPost) => is_response(),
            (Side::Server, Some(status), _) => {
                let fault = self.faulty.get(http.exchange).copied();
                let was_read = status.is_success() || status == StatusCode::BAD_REQUEST;
                if fault == Some(Fault::NoBody) && was_read {
                    let message = "the POST has no body";
                    report.add_earlier(route.line, Side::Client, INVALID_MESSAGE, "", message);
                }
                headers::check_session_id(http, route, fault.is_some(), report);
                if (fault.is_none() || !status.is_success())
                    && let Some((rule, message)) = response_fault(http, route, is_blank)
                {
                    report.add(rule, "", message);
                }
                if status.is_success() {
                    is_readable && route.requests.is_some() && report.errors == 0
                } else {
                    is_response()
                }
            }
        }
    }

    /// Notes whether an HTTP request was faulty, once it has been judged.
    pub fn remember(&mut self, entry: &Entry, report: &Report) {
        let Some(http) = entry.http.as_ref().filter(|_| entry.from == Side::Client) else { return };
        if entry.frame().is_none() && http.method == Some(Method::POST) {
            // A 400 too can come before the body is read, as for a missing `Host`.
            let is_unread = http.headers.get(header::CONTENT_LENGTH).is_some_and(|it| it != "0");
            self.faulty
                .insert(http.exchange, if is_unread { Fault::Reported } else { Fault::NoBody });
        } else if report.errors > 0 || entry.cut.is_some() {
            self.faulty.insert(http.exchange, Fault::Reported);
        }
    }

    fn check_event(&mut self, http: &Http, route: Route, is_misplaced: bool, report: &mut Report) {
        if !route.in_session {
            return;
        }
        if is_misplaced {
            report.add(RESPONSE_ON_GET_STREAM, "", "a response came on the stream of a GET");
        }
        let id = http.event_id.as_deref().filter(|id| !id.is_empty() && !id.contains(MASK_START));
        // A resumed stream repeats events, and a parser repeats the last id for events without one.
        if let Some(key) =
            id.filter(|_| matches!(route.carrier, Carrier::Post | Carrier::Get)).map(tree::hash)
        {
            if self.event_ids.get(key).is_some_and(|exchange| *exchange != http.exchange) {
                report.add(REUSED_EVENT_ID, "", "an event of another stream had this id");
            }
            self.event_ids.insert(key, http.exchange);
        }
    }
}

/// Tells whether the body of a refusal has any of some words, which are given in lower case.
pub fn body_says(entry: &Entry) -> impl Fn(&[&str]) -> bool {
    let body = String::from_utf8_lossy(entry.frame().map_or(&[], |body| body)).to_lowercase();
    move |words| words.iter().any(|word| body.contains(word))
}

/// What is wrong with the status or the content type of a response.
fn response_fault(http: &Http, route: Route, is_blank: bool) -> Option<(&'static Rule, String)> {
    let code = http.status?.as_u16();
    let is_stream = headers::has_type(http, "text/event-stream");
    // An entry written by hand may leave the headers out.
    let may_be_stream = is_stream || http.headers.is_empty();
    Some(match (code, route.carrier, route.requests) {
        (300..=399, ..) => (REDIRECT, format!("the endpoint redirects with status {code}")),
        (401, ..) if !http.headers.contains_key(header::WWW_AUTHENTICATE) => {
            super::oauth::missing_challenge(&http.headers)
        }
        (..200 | 400.., ..) => return None,
        (_, Carrier::Get | Carrier::Resume, _) if !may_be_stream => {
            (WRONG_CONTENT_TYPE, "a GET was answered with neither a stream nor status 405".into())
        }
        (_, Carrier::Get | Carrier::Resume, _) | (202, _, None) if is_blank => return None,
        (202, _, None) => {
            (WRONG_STATUS, "the 202 for a notification or response has a body".into())
        }
        (_, Carrier::Post, None) => (
            WRONG_STATUS,
            format!("a notification or response was accepted with status {code}, not 202"),
        ),
        _ if is_blank && !is_stream => {
            (WRONG_STATUS, format!("a request got status {code} and no answer"))
        }
        _ if may_be_stream || headers::has_type(http, "application/json") => return None,
        _ => (
            WRONG_CONTENT_TYPE,
            "the answer is neither `application/json` nor `text/event-stream`".into(),
        ),
    })
}

/// Checks the status that came with an error. An older server is not bound by these.
pub fn check_error_status(seen: &Seen<'_>, call: &Call, is_stateless: bool, report: &mut Report) {
    let Some(code) = seen.body.get("code").number::<i64>() else { return };
    let expected = match code {
        _ if seen.revision.has_handshake() => return,
        code::UNSUPPORTED_VERSION..=code::HEADER_MISMATCH => StatusCode::BAD_REQUEST,
        code::INVALID_PARAMS if is_stateless && call.must_fail => StatusCode::BAD_REQUEST,
        code::METHOD_NOT_FOUND if is_stateless => StatusCode::NOT_FOUND,
        _ => return,
    };
    if let Some(status) = seen.route.status.filter(|status| *status != expected) {
        let (status, expected) = (status.as_u16(), expected.as_u16());
        let message = format_args!("the error {code} came with status {status}, not {expected}");
        report.add(WRONG_STATUS, "/error/code", message);
    }
}
