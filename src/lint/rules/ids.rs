//! Pairs responses and cancellations with their requests.

use foldhash::HashMap;

use super::{capabilities::Capabilities, subscriptions::Subscription};
use crate::{
    lint::{
        Finding,
        catalogue::rules,
        conversation::Seen,
        recent::Recent,
        report::{Name, Report},
        route::Route,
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

/// Past this many requests in flight from one side, they are forgotten.
const MAX_OPEN: usize = 4096;
/// A longer id is not kept to be named in a finding.
const MAX_KEPT_ID: usize = 64;

/// What is remembered of a request until it is answered.
#[derive(Default)]
pub struct Call {
    /// Stands for the id, within the exchange where each exchange is a conversation of its own.
    pub key: u64,
    pub line: u64,
    id: Option<Id>,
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
    pub fn new(id: &Id, route: Route, report: &mut Report) -> Self {
        let is_fraction = |number: f64| number.is_finite() && number.fract() != 0.0;
        let spelling = id.as_json();
        if spelling.contains(['.', '-']) && spelling.parse().is_ok_and(is_fraction) {
            report.add(FRACTIONAL_ID, "/id", "the id is a number with a fraction");
        }
        let key = route.scoped(report.from, tree::id_key(id));
        Self { key, line: report.line, is_awaited: true, ..Self::default() }
    }

    /// The method, if it is a standard one.
    pub fn name(&self) -> &'static str {
        self.method.map_or("", |method| method.name)
    }
}

/// The requests of the client and of the server.
#[derive(Default)]
pub struct Requests([Sent; 2]);

#[derive(Default)]
struct Sent {
    open: HashMap<u64, Call>,
    /// Whether each was part of a session, in which its id stays taken.
    ended: Recent<bool>,
    /// How many frames from this side may have been requests that are not in `open`.
    unknown_requests: usize,
    /// How many in `open` have no revision.
    not_understood: usize,
    /// How many frames from the other side may have been responses to those in `open`.
    unknown_responses: usize,
    /// This side sent something that the other may refuse without an id.
    has_faulted: bool,
}

impl Requests {
    pub fn get(&self, from: Side, key: u64) -> Option<&Call> {
        self.0[from as usize].open.get(&key)
    }

    pub fn in_flight(&self, from: Side) -> impl Iterator<Item = &Call> {
        self.0[from as usize].open.values()
    }

    /// Whether every request in flight from this side was understood.
    pub fn are_known(&self, from: Side) -> bool {
        let sent = &self.0[from as usize];
        sent.unknown_requests == 0 && sent.not_understood == 0
    }

    /// Notes messages that could not be read, each of which may have been of any kind.
    pub fn missed(&mut self, from: Side, count: usize) {
        self.0[from as usize].unknown_requests += count;
        self.0[from.other() as usize].unknown_responses += count;
    }

    pub fn faulted(&mut self, from: Side) {
        self.0[from as usize].has_faulted = true;
    }

    /// Drops a request of the client whose HTTP exchange is over.
    pub fn abandon(&mut self, key: u64) {
        let sent = &mut self.0[Side::Client as usize];
        if sent.end(key).is_some() {
            // The client may send it again as it was, for example after signing in.
            sent.ended.insert(key, false);
        }
    }

    /// A new session may use any id again.
    pub fn forget_ended(&mut self) {
        self.0.iter_mut().for_each(|sent| sent.ended = Recent::default());
    }

    pub fn open(&mut self, id: Id, mut call: Call, whole: bool, report: &mut Report) {
        let sent = &mut self.0[report.from as usize];
        if sent.open.len() >= MAX_OPEN {
            sent.unknown_requests += sent.open.drain().count();
            sent.not_understood = 0;
        }
        let stays_taken = whole && call.revision.is_some_and(Revision::has_handshake);
        if let Some(other) = sent.open.get(&call.key) {
            if whole && !other.is_cancelled {
                report.add(REUSED_ID, "/id", "another request with this id is still in flight");
            } else if stays_taken {
                report.add(REUSED_ID, "/id", "this id was used before in the session");
            }
            // Nobody can tell which of the two a response is for.
            (call.revision, call.is_awaited) = (None, false);
            sent.unknown_requests += 1;
        } else if stays_taken && sent.ended.get(call.key) == Some(&true) {
            report.add(REUSED_ID, "/id", "this id was used before in the session");
        }
        call.id = Some(id).filter(|id| id.as_json().len() <= MAX_KEPT_ID);
        sent.not_understood += usize::from(call.revision.is_none());
        let replaced = sent.open.insert(call.key, call);
        sent.not_understood -= usize::from(replaced.is_some_and(|call| call.revision.is_none()));
    }

    /// The request that a response answers.
    pub fn settle(
        &mut self,
        id: Option<&Id>,
        is_error: bool,
        route: Route,
        whole: bool,
        report: &mut Report,
    ) -> Option<Call> {
        let asker = report.from.other();
        let sent = &mut self.0[asker as usize];
        let key = id.map(|id| route.scoped(asker, tree::id_key(id)));
        if let Some(call) = key.and_then(|key| sent.end(key)) {
            return Some(call);
        }
        let is_excused = id.is_none() && is_error && sent.has_faulted;
        if is_excused || route.is_refusal() || !(whole || route.is_alone()) {
            return None;
        }
        if sent.unknown_requests > 0 {
            sent.unknown_requests -= 1;
            return None;
        }
        if key.is_some_and(|key| sent.ended.get(key).is_some()) {
            report.add(ANSWERED_TWICE, "/id", "this request was already answered");
            return None;
        }
        let retyped = id.and_then(retyped).and_then(|key| sent.end(route.scoped(asker, key)));
        let message = match (id, &retyped) {
            (None, _) => {
                "the response has no id: it answers a notification, or lost its request's id"
            }
            (_, Some(_)) => "the id has another type than the request's: a string is not a number",
            (_, None) => "no request in flight has this id",
        };
        report.add(UNEXPECTED_RESPONSE, "/id", message);
        sent.unknown_responses += usize::from(retyped.is_none() && !sent.open.is_empty());
        retyped
    }

    pub fn cancel(&mut self, seen: &Seen<'_>, report: &mut Report) {
        let Some(key) = tree::key(seen.body.get("requestId")) else { return };
        let ends_stream = seen.from == Side::Server && !seen.revision.has_handshake();
        let asker = if ends_stream { Side::Client } else { seen.from };
        let (sent, key) = (&mut self.0[asker as usize], seen.route.scoped(asker, key));
        let at = "/params/requestId";
        let message = match sent.open.get_mut(&key) {
            Some(call) if ends_stream && call.subscription.is_none() => {
                "a server may cancel only `subscriptions/listen`"
            }
            Some(call) => {
                call.is_cancelled = true;
                if call.name() != "initialize" {
                    return;
                }
                "`initialize` must not be cancelled"
            }
            None if seen.whole && sent.unknown_requests == 0 && sent.ended.never_had(key) => {
                let (is_must, message) =
                    (seen.route.is_ordered(seen.from), "no request with this id was sent");
                return report.add_graded(is_must, INVALID_CANCELLATION, at, message);
            }
            None => return,
        };
        report.add(INVALID_CANCELLATION, at, message);
    }

    pub fn finish(&self, report: &mut Report) {
        for (sent, answerer) in self.0.iter().zip([Side::Server, Side::Client]) {
            let awaited = sent.open.values().filter(|call| call.is_awaited && !call.is_cancelled);
            let mut awaited: Vec<_> = awaited.collect();
            awaited.sort_by_key(|call| (call.line, call.key));
            let Some(awaited @ [first, ..]) = awaited.get(sent.unknown_responses..) else {
                continue;
            };
            let id =
                first.id.as_ref().map(|id| format!(" {}", Name(id.as_json()))).unwrap_or_default();
            let method =
                first.method.map(|method| format!(" ({})", method.name)).unwrap_or_default();
            report.revision = first.revision.unwrap_or(Revision::LATEST_HANDSHAKE);
            let finding = report.finding(
                UNANSWERED_REQUEST,
                "/id",
                format_args!("request{id}{method} was never answered"),
            );
            report.push(Finding {
                line: first.line,
                from: answerer,
                count: awaited.len() as u64,
                ..finding
            });
        }
    }
}

impl Sent {
    fn end(&mut self, key: u64) -> Option<Call> {
        let call = self.open.remove(&key)?;
        self.not_understood -= usize::from(call.revision.is_none());
        self.ended.insert(key, call.revision.is_some_and(Revision::has_handshake));
        Some(call)
    }
}

/// The key of `"1"` for the id `1`, and the other way round.
fn retyped(id: &Id) -> Option<u64> {
    match id.as_json().strip_prefix('"') {
        Some(digits) => digits.trim_end_matches('"').parse::<i128>().ok().map(tree::hash),
        None => Some(tree::hash(id.as_json())),
    }
}
