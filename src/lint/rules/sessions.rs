//! The end of an HTTP session. What follows it is recorded in other conversations, so sessions are
//! followed by their ids.

use http::StatusCode;
use jiff::{SignedDuration, Timestamp};

use super::{
    Report, headers,
    http::{WRONG_STATUS, body_says},
    omissions::elapsed,
    rules,
};
use crate::{
    conversation::{Carrier, Observation, Recent, session_key},
    protocol::{Http, Revision, Side},
};

rules! {
    /// A 404 says that the session is over. The client must then open another, with an `initialize`
    /// that names no session, or all its requests fail. This is a warning for a request that may
    /// have crossed with the 404.
    DEAD_SESSION = Error("dead-session", HTTP) {
        remedy: "on a 404, forget the session's id, send `initialize` again and repeat the request",
        given: HttpSession [r#"client: POST | {"id":1,"method":"ping"}"#, "server: 404"],
        bad: [r#"client: POST | {"id":2,"method":"ping"}"#, "server: 404"],
        good: [r#"client: POST | no mcp-session-id | {"id":2,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"c","version":"1"}}}"#],
    }
}

/// A request that is refused this soon after another may have been sent before the client knew.
const CROSSING_TIME: SignedDuration = SignedDuration::from_millis(250);
const NO_STREAM: &str = "a GET got status 404 (expected a stream or 405), which tells a client that its session is over";
/// With "session", these words in a refusal say that the server does not know it.
const UNKNOWN: [&str; 6] = ["valid", "not found", "unknown", "expired", "no such", "terminated"];

#[derive(Default)]
pub struct SessionEnds(Recent<Session, 1024>);

#[derive(Default)]
struct Session {
    was_issued: bool,
    has_served: bool,
    has_streamed: bool,
    /// The line of a 404 for a GET, which may or may not have meant the session.
    refused_stream: Option<u64>,
    deleted_at: Option<u64>,
    /// The line and the time of the first 404, since the session last worked.
    not_found: Option<(u64, Option<Timestamp>)>,
}

impl SessionEnds {
    pub fn observe(&mut self, seen: &Observation<'_>, report: &mut Report) {
        let Some(http @ Http { status: Some(status), .. }) = seen.entry.http.as_deref() else {
            return;
        };
        let route = seen.route;
        if let Some(session) = route.session.map(|key| self.0.get_or_default(key)) {
            session.check_reuse(seen, *status, report);
            if status.is_success() {
                session.accepted(seen, report);
            } else {
                session.refused(seen, http, *status, report);
            }
        } else if route.asks_for_stream
            && !route.names_session
            && *status == StatusCode::NOT_FOUND
            && route.revision.is_some_and(Revision::has_handshake)
        {
            report.add(WRONG_STATUS, "", "a GET got status 404 (expected a stream or 405)");
        }
        if route.opens_session
            && status.is_success()
            && let Some(key) = session_key(&http.headers)
        {
            self.0.insert(key, Session { was_issued: true, ..Session::default() });
        }
    }
}

impl Session {
    fn check_reuse(&self, seen: &Observation<'_>, status: StatusCode, report: &mut Report) {
        let route = seen.route;
        let Some((_, time)) = self.not_found.filter(|(line, _)| *line < route.line) else { return };
        let message = match route.carrier {
            _ if route.opens_session => "`initialize` names a session that had got 404",
            Carrier::Post | Carrier::Get | Carrier::Resume if status == StatusCode::NOT_FOUND => {
                "the client went on with a session that had got 404, and did not initialize again"
            }
            _ => return,
        };
        let is_sure = route.opens_session
            || elapsed(time, seen.entry.time).is_none_or(|it| it >= CROSSING_TIME);
        report.add_earlier(route.line, Side::Client, &DEAD_SESSION.graded(is_sure), "", message);
    }

    fn accepted(&mut self, seen: &Observation<'_>, report: &mut Report) {
        self.has_streamed |= seen.route.asks_for_stream;
        if seen.route.is_delete && self.was_issued {
            self.deleted_at.get_or_insert(seen.line);
        }
        if seen.route.carrier != Carrier::Post {
            return;
        }
        if let Some(line) = self.refused_stream.take_if(|line| *line < seen.route.line) {
            report.add_earlier(line, Side::Server, WRONG_STATUS, "", NO_STREAM);
        }
        if self.deleted_at.is_some_and(|line| line < seen.route.line) {
            report.add(WRONG_STATUS, "", "a deleted session is still served (expected 404)");
        }
        (self.has_served, self.not_found) = (true, None);
    }

    #[cold]
    fn refused(
        &mut self,
        seen: &Observation<'_>,
        http: &Http,
        status: StatusCode,
        report: &mut Report,
    ) {
        let says = body_says(seen.entry);
        let is_first_get = seen.route.asks_for_stream
            && !self.has_streamed
            && self.was_issued
            && self.not_found.is_none()
            && self.deleted_at.is_none();
        match (status.as_u16(), seen.route.carrier) {
            // A framework answers with a page where no route takes a GET.
            (404, _) if is_first_get && headers::has_type(http, "text/html") => {
                report.add(WRONG_STATUS, "", NO_STREAM)
            }
            (404, _) if is_first_get && !says(&["session"]) => {
                self.refused_stream = Some(seen.line)
            }
            (404, Carrier::Post | Carrier::Get | Carrier::Resume) if !says(&["-32601"]) => {
                self.not_found.get_or_insert((seen.line, seen.entry.time));
            }
            (code @ (400 | 401 | 410 | 500), Carrier::Post)
                if says(&["session"]) && says(&UNKNOWN)
                    && !http.headers.contains_key(http::header::WWW_AUTHENTICATE)
                    // One that has never worked is not over, but lost on the way.
                    && (self.has_served || !self.was_issued) =>
            {
                let message = format_args!(
                    "a session that is over got status {code} (expected 404), so clients do not initialize again"
                );
                report.add_graded(self.has_served, WRONG_STATUS, "", message);
            }
            _ => {}
        }
    }
}
