//! One conversation, and what each entry does to it.

use std::ops::RangeBounds;

use http::header::CONTENT_ENCODING;
use memchr::memmem;

use super::{
    Cancelled, Carrier, Conn, Ended, Ending, Handshake, Observation, Outcome, Peers, RequestKey,
    Role, Route, Stray,
    requests::{Name, Pending, Purpose, Requests},
    route::Routes,
};
use crate::protocol::{
    Entry, Envelope, Http, Id, Malformed, Message, Payload, Revision, Side, json::Json, meta,
};

/// How a conversation stands.
#[derive(Clone, Copy, Debug, Default)]
pub struct State {
    pub handshake: Handshake,
    /// The revision that the handshake settled on or, with none, that of a stateless client.
    pub revision: Option<Revision>,
    /// It is between one client and one server, unlike a connection of stateless HTTP.
    pub is_one_conversation: bool,
    /// Some of its messages are missing, or could not be read.
    pub has_gap: bool,
    /// Some of its requests in flight were forgotten.
    pub has_forgotten: bool,
}

impl State {
    /// Whether everything so far was seen. If not, the absence of a message proves nothing.
    pub fn is_whole(self) -> bool {
        self.is_one_conversation && !self.has_gap
    }

    /// The revision that the handshake settled on.
    pub fn negotiated(self) -> Option<Revision> {
        self.revision.filter(|revision| revision.has_handshake())
    }
}

#[derive(Default)]
pub struct Conversation {
    pub peers: Peers,
    pub(super) last_line: u64,
    conn: Conn,
    state: State,
    /// The client has made a request.
    has_asked: bool,
    /// The server has given a result.
    has_served: bool,
    routes: Routes,
    /// The route of the latest entry.
    route: Route,
    requests: Requests,
}

impl Conversation {
    pub(super) fn new(conn: Conn, has_gap: bool) -> Self {
        Self { conn, state: State { has_gap, ..State::default() }, ..Self::default() }
    }

    pub fn state(&self) -> State {
        State {
            is_one_conversation: self.routes.is_one_conversation(),
            has_forgotten: self.requests.forgotten > 0,
            ..self.state
        }
    }

    pub(super) fn in_flight(&self) -> usize {
        self.requests.pending.len()
    }

    pub(super) fn observe<'a>(
        &mut self,
        line: u64,
        entry: &'a Entry,
        next: &mut RequestKey,
        mut ended: Ended,
    ) -> Observation<'a> {
        self.last_line = line;
        self.route = self.routes.route(line, entry);
        let state = self.state();
        let payload = entry.frame().map(|frame| Payload::parse(frame));
        let (mut roles, mut unreadable) = (Vec::new(), 0);
        match &payload {
            _ if entry.cut.is_some() => {
                self.requests.may_miss_replies(entry.from.other());
                unreadable = 1;
            }
            Some(Ok(payload)) => {
                for envelope in payload.envelopes() {
                    roles.push(self.message(entry.from, envelope, next));
                }
            }
            Some(Err(Malformed::TooDeep(id))) => {
                let request = |id| self.request(entry.from, id, "", Json::null(), next);
                (roles, unreadable) = (id.iter().map(request).collect(), 1);
            }
            Some(Err(fault)) => unreadable = messages_in_malformed(entry, fault, &self.route),
            None => {}
        }
        if unreadable > 0 {
            self.state.has_gap = true;
            self.requests.forget_ids();
        }
        // A reply that was redirected or refused never arrived, and may be sent again.
        if self.route.holds_reply && self.route.is_refusal() {
            self.requests.forgotten += 1;
        }
        if self.routes.remember(entry, &self.route)
            && let Some((first, last)) = self.route.requests
        {
            let is_encoded = |http: &Http| http.headers.contains_key(CONTENT_ENCODING);
            let unknown = entry.http.as_deref().is_some_and(is_encoded).then_some(Outcome::Unknown);
            let outcome = self.route.status.and_then(Outcome::of_status).or(unknown);
            self.end_requests(first..=last, outcome, &mut ended);
        }
        Observation { line, entry, payload, state, route: self.route, roles, unreadable, ended }
    }

    /// Notes that any number of this conversation's entries may be missing here.
    pub(super) fn miss_entries(&mut self) {
        self.state.has_gap = true;
        self.requests.forget_ids();
        self.requests.may_miss_replies(Side::Client);
        self.requests.may_miss_replies(Side::Server);
    }

    pub(super) fn forget_before(&mut self, kept: RequestKey, ended: &mut Ended) {
        let before = self.requests.pending.len();
        self.end_requests(..kept, Some(Outcome::Unknown), ended);
        self.requests.forgotten += before - self.requests.pending.len();
    }

    pub(super) fn close(mut self, ended: &mut Ended) {
        let state = self.state();
        self.end_requests(.., None, ended);
        ended.conversations.push((self.conn, state));
    }

    /// Ends the requests in `keys` with `outcome`. If that is `None`, each gets its `unanswered`.
    fn end_requests(
        &mut self,
        keys: impl RangeBounds<RequestKey> + Clone,
        outcome: Option<Outcome>,
        ended: &mut Ended,
    ) {
        while let Some((&request, _)) = self.requests.pending.range(keys.clone()).next()
            && let Some(pending) = self.requests.end(request, false)
        {
            self.note_failure(&pending);
            let outcome = outcome.filter(|_| !pending.is_cancelled).unwrap_or(pending.unanswered);
            ended.requests.push(Ending { conn: self.conn.clone(), request, outcome });
        }
    }

    fn message(&mut self, from: Side, envelope: &Envelope<'_>, next: &mut RequestKey) -> Role {
        let is_bare_reply = |id| {
            let is_bare = from == Side::Server && envelope.json.member("method").is_none();
            is_bare && self.find(Side::Client, id).is_some()
        };
        match envelope.intent() {
            _ if from == Side::Client && self.route.carrier == Carrier::Other => Role::Other,
            // A server that means `"result": undefined` sends only the id.
            Some(Message::Request { id, .. }) if is_bare_reply(id) => {
                self.response(Side::Client, Some(id), Err(Json::null()))
            }
            Some(Message::Request { id, method, params }) => {
                self.request(from, id, method, params.unwrap_or(Json::null()), next)
            }
            Some(Message::Notification { method, params }) => {
                self.notification(from, method, params.unwrap_or(Json::null()))
            }
            Some(Message::Response { id, outcome }) => {
                let outcome = envelope.fault.map_or(outcome, |_| Err(Json::null()));
                self.response(from.other(), id, outcome)
            }
            None => Role::Other,
        }
    }

    /// The request in flight that the current entry means by this id.
    fn find(&self, asker: Side, id: &Id) -> Option<RequestKey> {
        self.requests.find(Name::id(asker, id), asker, &self.route)
    }

    /// The method is empty if it cannot be read.
    fn request(
        &mut self,
        asker: Side,
        id: &Id,
        method: &str,
        params: &Json<'_>,
        next: &mut RequestKey,
    ) -> Role {
        let purpose = match (asker, method) {
            (Side::Client, "initialize") => Purpose::Initialize,
            (Side::Client, "server/discover") => Purpose::Discover,
            (Side::Client, "subscriptions/listen") => Purpose::Listen,
            _ => Purpose::Other,
        };
        let key = std::mem::replace(next, RequestKey(next.0 + 1));
        if asker == Side::Client {
            self.note_request(purpose, params);
            if self.route.carrier != Carrier::Stdio {
                self.route.requests = Some((self.route.request().unwrap_or(key), key));
                self.route.opens_session = purpose == Purpose::Initialize;
            }
        }
        let is_listen = purpose == Purpose::Listen;
        let is_stateless = self.state.revision == Some(Revision::LATEST);
        let request = Pending {
            asker,
            id: Name::id(asker, id),
            token: in_meta(params, meta::PROGRESS_TOKEN).map(|token| Name::token(asker, &token)),
            purpose,
            takes_id: !method.is_empty() && !is_stateless && purpose != Purpose::Discover,
            // Hanging up is how a subscription ends.
            unanswered: if is_listen { Outcome::Cancelled } else { Outcome::Unanswered },
            is_cancelled: false,
        };
        self.requests.open(key, request, &self.route)
    }

    /// Notes what a client's request says about the conversation.
    fn note_request(&mut self, purpose: Purpose, params: &Json<'_>) {
        let is_opening = matches!(purpose, Purpose::Initialize | Purpose::Discover);
        // Whatever is missing before a conversation opens is not part of it.
        if !std::mem::replace(&mut self.has_asked, true) && is_opening {
            self.state.has_gap = false;
        }
        let is_unopened = self.state.handshake == Handshake::Unopened;
        if purpose == Purpose::Initialize {
            self.peers.learn(Side::Client, params);
            self.requests.forget_ids();
            if is_unopened || !self.state().is_whole() {
                (self.state.handshake, self.state.revision) = (Handshake::Asked, None);
            }
        } else if is_unopened && self.state.revision.is_none() {
            self.peers.learn(Side::Client, params);
            // A client that probes may yet fall back to the handshake.
            let is_stateless = |revision: &Revision| !revision.has_handshake() && !is_opening;
            self.state.revision = self.peers.revision().filter(is_stateless);
        }
    }

    fn notification(&mut self, from: Side, method: &str, params: &Json<'_>) -> Role {
        match method {
            "notifications/progress" => {
                let token = Id::new(params.get(meta::PROGRESS_TOKEN).raw());
                let find = |name| self.requests.find(name, from.other(), &self.route);
                Role::Progress(token.and_then(|token| find(Name::token(from.other(), &token))))
            }
            "notifications/cancelled" => Role::Cancellation(self.cancel(from, params)),
            _ => {
                let id = in_meta(params, meta::SUBSCRIPTION_ID).filter(|_| from == Side::Server);
                Role::Notification(id.and_then(|id| self.find(Side::Client, &id)))
            }
        }
    }

    fn cancel(&mut self, from: Side, params: &Json<'_>) -> Cancelled {
        let Some(id) = Id::new(params.get("requestId").raw()) else {
            return Cancelled::Nothing;
        };
        // A stateless server makes no requests. What it cancels is a client's subscription.
        let ends_stream = from == Side::Server
            && (self.state.revision.or(self.route.revision) == Some(Revision::LATEST)
                || in_meta(params, meta::SUBSCRIPTION_ID).is_some());
        let asker = if ends_stream { Side::Client } else { from };
        let (key, is_whole) = (self.find(asker, &id), self.state().is_whole());
        let was_never_sent = is_whole && self.requests.was_never_sent(Name::id(asker, &id));
        match key.and_then(|key| Some((key, self.requests.pending.get_mut(&key)?))) {
            Some((_, request)) if ends_stream && request.purpose != Purpose::Listen => {
                Cancelled::Foreign
            }
            Some((key, request)) => {
                let reason = params.get("reason").as_str().unwrap_or_default();
                if !std::mem::replace(&mut request.is_cancelled, true) {
                    request.unanswered = Outcome::of_cancellation(reason);
                }
                Cancelled::Request(key, request.unanswered)
            }
            None if was_never_sent => Cancelled::NeverSent,
            None => Cancelled::Nothing,
        }
    }

    fn response(
        &mut self,
        asker: Side,
        id: Option<&Id>,
        body: Result<&Json<'_>, &Json<'_>>,
    ) -> Role {
        let named = id.and_then(|id| self.find(asker, id));
        // A refusal of the HTTP request often has no id, or one that the server made up.
        let refused =
            self.route.request().filter(|_| self.route.is_refusal() && asker == Side::Client);
        let request = named.or(refused);
        let pending = request.and_then(|request| self.requests.end(request, named.is_some()));
        let Some((request, pending)) = request.zip(pending) else {
            return Role::Stray(self.stray(asker, id));
        };
        match body {
            Ok(result) if named.is_some() && asker == Side::Client => {
                self.note_result(pending.purpose, result);
            }
            _ => self.note_failure(&pending),
        }
        self.route.holds_reply |= asker == Side::Server;
        let outcome = match pending.unanswered {
            Outcome::TimedOut => Outcome::TimedOut,
            _ if named.is_none() => Outcome::Refused,
            _ => Outcome::of_response(body),
        };
        Role::Reply { request, outcome }
    }

    fn note_result(&mut self, purpose: Purpose, result: &Json<'_>) {
        let is_first = !std::mem::replace(&mut self.has_served, true);
        if is_first || matches!(purpose, Purpose::Initialize | Purpose::Discover) {
            self.peers.learn(Side::Server, result);
        }
        if purpose == Purpose::Initialize {
            self.state.handshake = Handshake::Answered;
            self.state.revision = self.peers.revision().filter(|known| known.has_handshake());
        }
    }

    fn note_failure(&mut self, request: &Pending) {
        if request.purpose == Purpose::Initialize && self.state.handshake == Handshake::Asked {
            self.state.handshake = Handshake::Unopened;
        }
    }

    fn stray(&mut self, asker: Side, id: Option<&Id>) -> Stray {
        let state = self.state();
        if state.has_forgotten {
            self.requests.forgotten -= 1;
            return Stray::Unseen;
        }
        let is_over = id.is_some_and(|id| self.requests.is_over(Name::id(asker, id)));
        let sees_requests = state.is_one_conversation || self.route.is_alone();
        match id.and_then(Id::retyped).and_then(|id| self.find(asker, &id)) {
            _ if self.route.is_refusal() || !sees_requests => Stray::Unseen,
            // Ids are forgotten at a gap, so the request and both its replies were seen.
            _ if is_over => Stray::AlreadyAnswered,
            _ if state.has_gap && !self.route.is_alone() => Stray::Unseen,
            Some(request) => Stray::Retyped(request),
            None if id.is_some() => Stray::UnknownId,
            None => Stray::NoId,
        }
    }
}

/// The id or token under this key of `_meta`.
fn in_meta(params: &Json<'_>, key: &str) -> Option<Id> {
    Id::new(params.get("_meta").get(key).raw())
}

/// How many messages a frame that is not JSON seems to hold.
fn messages_in_malformed(entry: &Entry, fault: &Malformed, route: &Route) -> usize {
    let frame = entry.frame().map_or(&[][..], |frame| frame);
    let is_meant = match (route.carrier, fault) {
        (Carrier::Other, _) | (_, Malformed::Blank) => false,
        (Carrier::Stdio, Malformed::Incomplete(_)) => frame.starts_with(b"{") || frame == b"[",
        (Carrier::Stdio, _) => false,
        // A response's body concerns only its own exchange, which ends with it.
        _ if entry.http.as_ref().is_some_and(|http| http.status.is_some()) => return 0,
        _ => true,
    };
    memmem::find_iter(frame, b"jsonrpc").count().max(is_meant.into())
}
