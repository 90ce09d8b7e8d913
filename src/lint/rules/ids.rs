//! Request ids, and what the checks remember of each request until it ends.

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use super::{
    Name, Report, Seen, capabilities::Capabilities, questions::Question, rules,
    subscriptions::Filter, tree,
};
use crate::{
    conversation::{Cancelled, Observation, Outcome, RequestKey, Reuse, Role, Stray},
    lint::Finding,
    protocol::{Id, Revision, Side, shapes::Method},
};

const PING: &str = r#"client: {"id":1,"method":"ping"}"#;
const PONG: &str = r#"server: {"id":1,"result":{}}"#;

rules! {
    /// An id is a string or an integer. Some receivers drop a request with any other number.
    FRACTIONAL_ID = Error("fractional-id", MESSAGES) {
        remedy: "use a string or an integer",
        given: Session [],
        bad: [r#"client: {"id":1.5,"method":"ping"}"#],
        good: [PING],
    }
    /// Two requests in flight must not share an id. Before 2026-07-28 an id must not be used twice
    /// in a session at all.
    REUSED_ID = Error("reused-id", MESSAGES) {
        remedy: "give each request a new id, such as from a counter",
        given: Session [PING, PONG],
        bad: [PING],
        good: [r#"client: {"id":2,"method":"ping"}"#],
    }
    /// A response must carry its request's id, with the same type, and a notification must not be
    /// answered. Only the error for a frame that could not be read may have no id.
    UNEXPECTED_RESPONSE = Error("unexpected-response", MESSAGES) {
        remedy: "answer only requests, each under the id that it came with",
        given: Session [PING],
        bad: [r#"server: {"id":"1","result":{}}"#],
        good: [PONG],
    }
    /// A request has exactly one response.
    ANSWERED_TWICE = Error("answered-twice", MESSAGES) {
        remedy: "send one result or one error for each request",
        given: Session [PING],
        bad: [PONG, PONG],
        good: [PONG],
    }
    /// Every request needs a response unless it is cancelled. This is a warning because a recording
    /// may end before the answer was due.
    UNANSWERED_REQUEST = Warning("unanswered-request", MESSAGES) {
        remedy: "answer every request, if only with an error, and flush the output",
        given: Session [],
        bad: [PING],
        good: [PING, PONG],
    }
    /// A cancellation must name a request that its sender issued, and never `initialize`. In
    /// 2026-07-28 a server cancels only `subscriptions/listen`. Where HTTP lets a cancellation
    /// overtake its request, an unknown id is a warning.
    INVALID_CANCELLATION = Error("invalid-cancellation", CANCELLATION) {
        remedy: "cancel only a request of your own that is in flight, by its exact id",
        given: Session [PING],
        bad: [r#"client: {"method":"notifications/cancelled","params":{"requestId":2}}"#],
        good: [r#"client: {"method":"notifications/cancelled","params":{"requestId":1}}"#],
    }
}

/// A longer id is not kept to be named in a finding.
const MAX_KEPT_ID: usize = 64;

/// What is remembered of a request until it is answered.
#[derive(Clone, Default)]
pub struct Call {
    pub key: RequestKey,
    /// The digest of its id.
    pub id: u64,
    pub line: u64,
    pub time: Option<Timestamp>,
    answerer: Side,
    /// Its id, unless that is long.
    short_id: Option<Id>,
    /// `None` where the request was not understood, so that its response cannot be judged.
    pub revision: Option<Revision>,
    pub method: Option<&'static Method>,
    /// Stands for the name or URI that the request is about.
    pub subject: u64,
    /// The hash of its arguments, in 2026-07-28.
    pub arguments: u64,
    /// Whether its version, which is no known revision, is surely one that the server lacks.
    pub lacks_version: Option<bool>,
    /// Whether it would be a fault to leave it unanswered.
    pub is_awaited: bool,

    /// The specification tells the server to refuse it.
    pub must_fail: bool,
    /// The server did not declare the capability that it needs.
    pub is_undeclared: bool,
    pub asks_for_task: bool,
    /// Its only right result is a task.
    pub needs_task: bool,
    /// The key of the task that it is about.
    pub task: Option<u64>,
    pub client: Capabilities,
    pub token: Option<u64>,
    pub cursor: Option<u64>,
    pub question: Option<Question>,
    pub log_level: Option<usize>,
    /// What a `subscriptions/listen` request asks for.
    pub filter: Option<Filter>,
    pub is_acknowledged: bool,
}

impl Call {
    pub fn new(key: RequestKey, id: &Id, time: Option<Timestamp>, report: &mut Report) -> Self {
        let is_fraction = |number: f64| number.is_finite() && number.fract() != 0.0;
        let spelling = id.as_json();
        if spelling.contains(['.', '-']) && spelling.parse().is_ok_and(is_fraction) {
            report.add(FRACTIONAL_ID, "/id", "the id is a number with a fraction");
        }
        Self {
            key,
            id: id.digest(),
            line: report.line,
            time,
            answerer: report.from.other(),
            short_id: (spelling.len() <= MAX_KEPT_ID).then(|| id.clone()),
            is_awaited: true,
            ..Self::default()
        }
    }

    /// The method, if it is a standard one.
    pub fn name(&self) -> &'static str {
        self.method.map_or("", |method| method.name)
    }
}

/// The requests in flight, of the client and of the server.
#[derive(Default)]
pub struct Calls {
    /// A message could not be judged, so the absence of what it may have said proves nothing.
    pub has_unjudged: bool,
    pub open: HashMap<RequestKey, Call>,
    /// The requests in flight that were not understood. Some have no entry in `open`.
    unclear: HashSet<RequestKey>,
    unanswered: [Unanswered; 2],
}

/// What one side has left unanswered.
#[derive(Default)]
struct Unanswered {
    /// The finding about the first of those requests, which counts the others.
    finding: Option<Finding>,
    /// How many of its faulty frames may have been meant as answers. Each excuses one request.
    excuses: usize,
    /// The other side sent something that this one may refuse without an id.
    may_refuse: bool,
}

impl Calls {
    /// Whether every request that this message could refer to was seen and understood.
    pub fn are_known(&self, seen: &Seen<'_>) -> bool {
        let is_seen = seen.state.is_whole() || seen.route.is_alone();
        is_seen && !seen.state.has_forgotten && self.unclear.is_empty()
    }

    pub fn open(&mut self, mut call: Call, seen: &Seen<'_>, report: &mut Report) {
        let Role::Request { reuse, .. } = seen.role else { return };
        match reuse.filter(|_| seen.state.is_whole()) {
            Some(Reuse::InFlight(_)) => {
                report.add(REUSED_ID, "/id", "another request with this id is still in flight");
            }
            Some(_) if call.revision.is_some_and(Revision::has_handshake) => {
                report.add(REUSED_ID, "/id", "this id was used before in the session");
            }
            _ => {}
        }
        if let Some(Reuse::InFlight(other) | Reuse::Cancelled(other)) = reuse {
            // Nobody can be sure which of the two a response is for.
            self.open.remove(&other);
            self.unclear.insert(other);
            (call.revision, call.is_awaited) = (None, false);
        }
        self.open.insert(call.key, call);
    }

    /// The request by which to judge a response.
    pub fn answer(&mut self, role: Role, is_error: bool, report: &mut Report) -> Option<Call> {
        let unanswered = &mut self.unanswered[report.from as usize];
        let message = match role {
            Role::Reply { outcome: Outcome::Refused, .. } => return None,
            Role::Reply { request, .. } => return self.open.remove(&request),
            _ if self.has_unjudged => return None,
            Role::Stray(Stray::AlreadyAnswered) => {
                report.add(ANSWERED_TWICE, "/id", "this request was already answered");
                return None;
            }
            Role::Stray(Stray::Retyped(request)) => {
                let message =
                    "the id has another type than the request's: a string is not a number";
                report.add(UNEXPECTED_RESPONSE, "/id", message);
                return self.open.remove(&request);
            }
            Role::Stray(Stray::NoId) if !(is_error && unanswered.may_refuse) => {
                "the response has no id: it answers a notification, or lost its request's id"
            }
            Role::Stray(Stray::UnknownId) => "no request in flight has this id",
            _ => return None,
        };
        report.add(UNEXPECTED_RESPONSE, "/id", message);
        unanswered.excuses += usize::from(!self.open.is_empty());
        None
    }

    /// Applies the tracker's view of an entry, so that requests that the rules skipped end too.
    pub fn update(&mut self, seen: &Observation<'_>, report: &Report) {
        let from = seen.entry.from;
        self.unanswered[from as usize].excuses += seen.unreadable;
        self.unanswered[from.other() as usize].may_refuse |= !report.findings.is_empty();
        let is_unclear = |call: Option<&Call>| call.is_none_or(|it| it.revision.is_none());
        for role in &seen.roles {
            match *role {
                Role::Request { key, .. } if is_unclear(self.open.get(&key)) => {
                    _ = self.unclear.insert(key)
                }
                Role::Reply { request, outcome } => self.end(request, outcome),
                _ => {}
            }
        }
        // An HTTP response that should have held the answer has a finding of its own.
        let has_status = seen.entry.http.as_ref().is_some_and(|http| http.status.is_some());
        if let Some(key) = seen.route.request().filter(|_| has_status && report.errors > 0) {
            self.open.entry(key).and_modify(|call| call.is_awaited = false);
        }
    }

    pub fn end(&mut self, key: RequestKey, outcome: Outcome) {
        self.unclear.remove(&key);
        let is_owed = |call: &Call| call.is_awaited && outcome == Outcome::Unanswered;
        let Some(call) = self.open.remove(&key).filter(is_owed) else { return };
        let unanswered = &mut self.unanswered[call.answerer as usize];
        if unanswered.excuses > 0 {
            unanswered.excuses -= 1;
        } else if let Some(first) = &mut unanswered.finding {
            first.count += 1;
        } else {
            let id = call.short_id.map(|id| format!(" {}", Name(id.as_json()))).unwrap_or_default();
            let method = call.method.map(|it| format!(" ({})", it.name)).unwrap_or_default();
            let mut report = Report::new(call.line, call.answerer);
            report.revision = call.revision.unwrap_or(report.revision);
            let message = format_args!("request{id}{method} was never answered");
            report.add(UNANSWERED_REQUEST, "/id", message);
            unanswered.finding = report.findings.pop();
        }
    }

    pub fn finish(self) -> impl Iterator<Item = Finding> {
        self.unanswered.into_iter().rev().filter_map(|unanswered| unanswered.finding)
    }
}

pub fn check_cancellation(seen: &Seen<'_>, calls: &Calls, report: &mut Report) {
    let Role::Cancellation(cancelled) = seen.role else { return };
    let is_initialize = |key| calls.open.get(&key).is_some_and(|call| call.name() == "initialize");
    let is_sure = || seen.state.is_whole() && !tree::has_mask(seen.body.get("requestId"));
    let (is_must, message) = match cancelled {
        Cancelled::Foreign => (true, "a server may cancel only `subscriptions/listen`"),
        Cancelled::Request(key, _) if is_initialize(key) => {
            (true, "`initialize` must not be cancelled")
        }
        // Only a warning: until the task is made, there is no id for `tasks/cancel`.
        Cancelled::Request(key, _) if calls.open.get(&key).is_some_and(|it| it.asks_for_task) => {
            (false, "a request for a task is to be cancelled with `tasks/cancel`")
        }
        Cancelled::NeverSent if is_sure() => {
            (seen.route.is_ordered(seen.from), "no request with this id was sent")
        }
        _ => return,
    };
    report.add_graded(is_must, INVALID_CANCELLATION, "/params/requestId", message);
}
