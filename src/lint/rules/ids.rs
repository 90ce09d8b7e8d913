//! Request ids, and what the checks remember of each request until it ends.

use foldhash::{HashMap, HashSet};

use super::{capabilities::Capabilities, subscriptions::Subscription};
use crate::{
    conversation::{Cancelled, Observation, Outcome, RequestKey, Reuse, Role, State, Stray},
    lint::{
        Finding,
        catalogue::rules,
        checks::Seen,
        report::{Name, Report},
        tree,
    },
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
#[derive(Default)]
pub struct Call {
    pub key: RequestKey,
    /// The digest of its id.
    pub id: u64,
    pub line: u64,
    is_from_server: bool,
    /// Its id, unless that is long.
    short_id: Option<Id>,
    /// `None` where the request was not understood, so that its response cannot be judged.
    pub revision: Option<Revision>,
    pub method: Option<&'static Method>,
    /// Stands for the name or URI that the request is about.
    pub subject: u64,
    /// Whether it would be a fault to leave it unanswered.
    pub is_awaited: bool,
    pub is_cancelled: bool,
    /// The specification tells the server to refuse it.
    pub must_fail: bool,
    /// The server did not declare the capability that it needs.
    pub is_undeclared: bool,
    pub asks_for_task: bool,
    pub client: Capabilities,
    pub token: Option<u64>,
    pub cursor: Option<u64>,
    pub form: Option<u64>,
    pub log_level: Option<usize>,
    pub subscription: Option<Subscription>,
}

impl Call {
    pub fn new(key: RequestKey, id: Id, report: &mut Report) -> Self {
        let is_fraction = |number: f64| number.is_finite() && number.fract() != 0.0;
        let spelling = id.as_json();
        if spelling.contains(['.', '-']) && spelling.parse().is_ok_and(is_fraction) {
            report.add(FRACTIONAL_ID, "/id", "the id is a number with a fraction");
        }
        Self {
            key,
            id: id.digest(),
            line: report.line,
            is_from_server: report.from == Side::Server,
            short_id: (spelling.len() <= MAX_KEPT_ID).then_some(id),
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
    open: HashMap<RequestKey, Call>,
    /// Those that were not understood, whether or not they are in `open`.
    unclear: HashSet<RequestKey>,
    unanswered: [Unanswered; 2],
}

/// What one side has left unanswered.
#[derive(Default)]
struct Unanswered {
    /// The first of those requests, and how many there are.
    first: Option<Box<Call>>,
    count: u64,
    /// How many faulty frames of this side may have been meant as answers. They have a finding.
    excuses: usize,
    /// The other side sent something that this one may refuse without an id.
    may_refuse: bool,
}

impl Calls {
    pub fn get(&self, key: RequestKey) -> Option<&Call> {
        self.open.get(&key)
    }

    pub fn in_flight(&self) -> impl Iterator<Item = &Call> {
        self.open.values()
    }

    /// Whether every request that this message could refer to was seen and understood.
    pub fn are_known(&self, seen: &Seen<'_>) -> bool {
        seen.knows_requests() && self.unclear.is_empty()
    }

    pub fn open(
        &mut self,
        mut call: Call,
        reuse: Option<Reuse>,
        state: State,
        report: &mut Report,
    ) {
        match reuse.filter(|_| state.is_whole()) {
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
    pub fn answer(
        &mut self,
        role: Role,
        is_error: bool,
        is_excused: bool,
        report: &mut Report,
    ) -> Option<Call> {
        let unanswered = &mut self.unanswered[report.from as usize];
        let message = match role {
            Role::Reply { outcome: Outcome::Refused, .. } => return None,
            Role::Reply { request, .. } => return self.open.remove(&request),
            _ if is_excused => return None,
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

    /// Keeps up with the tracker once an entry has been judged, whether or not it could be.
    pub fn update(&mut self, seen: &Observation<'_>, report: &Report) {
        let from = seen.entry.from;
        self.unanswered[from as usize].excuses += seen.unreadable;
        self.unanswered[from.other() as usize].may_refuse |= !report.findings.is_empty();
        for role in &seen.roles {
            match *role {
                Role::Request { key, .. }
                    if self.get(key).is_none_or(|it| it.revision.is_none()) =>
                {
                    self.unclear.insert(key);
                }
                Role::Reply { request, outcome } => self.end(request, outcome),
                Role::Cancellation(Cancelled::Request(key, _)) => {
                    self.open.entry(key).and_modify(|call| call.is_cancelled = true);
                }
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
        let answerer = if call.is_from_server { Side::Client } else { Side::Server };
        let unanswered = &mut self.unanswered[answerer as usize];
        if unanswered.excuses > 0 {
            unanswered.excuses -= 1;
        } else {
            unanswered.first.get_or_insert_with(|| call.into());
            unanswered.count += 1;
        }
    }

    pub fn finish(&self, report: &mut Report) {
        for from in [Side::Server, Side::Client] {
            let Unanswered { first: Some(call), count, .. } = &self.unanswered[from as usize]
            else {
                continue;
            };
            let id = call.short_id.as_ref().map(|id| format!(" {}", Name(id.as_json())));
            let id = id.unwrap_or_default();
            let method =
                call.method.map(|method| format!(" ({})", method.name)).unwrap_or_default();
            report.revision = call.revision.unwrap_or(Revision::LATEST_HANDSHAKE);
            let message = format_args!("request{id}{method} was never answered");
            let finding = report.finding(UNANSWERED_REQUEST, "/id", message);
            report.push(Finding { line: call.line, from, count: *count, ..finding });
        }
    }
}

pub fn check_cancellation(seen: &Seen<'_>, calls: &Calls, report: &mut Report) {
    let Role::Cancellation(cancelled) = seen.role else { return };
    let is_initialize = |key| calls.get(key).is_some_and(|call| call.name() == "initialize");
    let is_sure = || seen.state.is_whole() && !tree::has_mask(seen.body.get("requestId"));
    let (is_must, message) = match cancelled {
        Cancelled::Foreign => (true, "a server may cancel only `subscriptions/listen`"),
        Cancelled::Request(key, _) if is_initialize(key) => {
            (true, "`initialize` must not be cancelled")
        }
        Cancelled::NeverSent if is_sure() => {
            (seen.route.is_ordered(seen.from), "no request with this id was sent")
        }
        _ => return,
    };
    report.add_graded(is_must, INVALID_CANCELLATION, "/params/requestId", message);
}
