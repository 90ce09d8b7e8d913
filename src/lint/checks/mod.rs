//! What the checks remember, and how an entry is taken apart for them.

mod messages;

use super::{
    Finding,
    report::{Path, Report},
    rules::{
        calls, forms, framing, http, ids, lifecycle, methods, oauth, omissions, pagination,
        process, progress, proxies, rounds, sessions, shape, tasks, values,
    },
    tree::{self, Json},
    validation::Schemas,
};
use crate::{
    conversation::{Observation, Outcome, Recent, RequestKey, Role, Route, State},
    protocol::{Entry, Event, Payload, Revision, Side},
};

/// A message, with what the checks need to know of its circumstances.
#[derive(Clone, Copy)]
pub struct Seen<'a> {
    pub entry: &'a Entry,
    pub from: Side,
    /// The method; of a response, that of its request, or empty if that is not a standard one.
    pub method: &'a str,
    /// The params, the result or the error, or else the part of them that is being checked.
    pub body: &'a Json<'a>,
    /// Where the body is in the message.
    pub at: Path<'a>,
    pub is_error: bool,
    pub revision: Revision,
    pub role: Role,
    pub route: &'a Route,
    /// How the conversation stood before it.
    pub state: State,
}

impl Seen<'_> {
    /// The same message, with a member of its body as the body.
    pub fn member<'a>(&'a self, key: &'a str) -> Seen<'a> {
        Seen { body: self.body.get(key), at: self.at.key(key), ..*self }
    }

    /// Each key of the body, and the same message with that member as the body.
    pub fn members(&self) -> impl Iterator<Item = (&str, Seen<'_>)> {
        let members = self.body.members();
        members.map(|(key, body)| (key, Seen { body, at: self.at.key(key), ..*self }))
    }

    /// The same message, with each item of its body as the body.
    pub fn items(&self) -> impl Iterator<Item = Seen<'_>> {
        let items = self.body.items().enumerate();
        items.map(|(index, body)| Seen { body, at: self.at.index(index), ..*self })
    }

    /// The revision of a message that does not name its own, if that is known.
    pub fn known_revision(&self) -> Option<Revision> {
        // Clients of 2025-03-26 name no version in a header, so a handshake is the only clue.
        let unnamed = self.state.negotiated().filter(|it| *it >= Revision::V2025_03_26);
        let own = self.state.revision.filter(|_| self.state.is_one_conversation);
        own.or(self.route.revision).or(unnamed)
    }
}

/// What the checks remember across conversations.
#[derive(Default)]
pub struct Shared {
    pub tools: calls::Definitions,
    pub schemas: Schemas,
    common: shape::CommonMembers,
    session_ends: sessions::SessionEnds,
    /// Without a session, a client's next request may come on any connection.
    sessionless: Box<History>,
}

impl Shared {
    /// What only the end of the recording shows.
    pub fn finish(&mut self) -> Vec<Finding> {
        let mut report = Report::new(0, Side::Client);
        std::mem::take(&mut self.sessionless).duties.finish(&mut report);
        self.session_ends = Default::default();
        report.findings
    }
}

/// What a server has told a client that later requests build on.
#[derive(Default)]
struct History {
    tools: calls::Tools,
    tasks: tasks::Tasks,
    duties: omissions::Duties,
}

#[derive(Default)]
pub struct Checks {
    pub calls: ids::Calls,
    process: process::Process,
    session_loss: proxies::SessionLoss,
    sign_in: oauth::SignIn,
    /// Whether each side has sent a batch.
    has_batched: [bool; 2],
    reported: Recent<()>,
    framing: framing::Framing,
    streams: http::Streams,
    session: lifecycle::Session,
    tokens: progress::Tokens,
    cursors: pagination::Cursors,
    /// The level that the server has confirmed for the session.
    log_level: Option<usize>,
    rounds: rounds::Rounds,
    history: Box<History>,
    visits: forms::Visits,
    uris: values::GivenUris,
}

impl Checks {
    /// Whether this fault has not been reported lately.
    pub fn is_new(&mut self, finding: &Finding) -> bool {
        let key = tree::hash((finding.rule, finding.from, &finding.message));
        let is_new = self.reported.get(key).is_none();
        self.reported.insert(key, ());
        is_new
    }

    pub fn observe(&mut self, seen: &Observation<'_>, shared: &mut Shared, report: &mut Report) {
        match seen.entry.event {
            Event::Frame(_) | Event::Head => self.frame(seen, shared, report),
            _ => self.other_event(seen, report),
        }
        self.process.observe(seen, report);
    }

    fn frame(&mut self, observed: &Observation<'_>, shared: &mut Shared, report: &mut Report) {
        let Observation { entry, mut route, state, .. } = *observed;
        let posted = route.request().and_then(|request| self.calls.open.get(&request));
        route.revision = posted.and_then(|call| call.revision).or(route.revision);
        let (from, revision) = (entry.from, report.revision);
        let mut seen = Seen {
            entry,
            from,
            method: "",
            body: Json::null(),
            at: Path::Root,
            is_error: false,
            revision,
            role: Role::Other,
            route: &route,
            state,
        };
        seen.revision = seen.known_revision().unwrap_or(revision);
        report.revision = seen.revision;
        // Without a session, the checks use the history that such conversations share.
        let swap = |own: &mut _, shared: &mut _| {
            if !state.is_one_conversation {
                std::mem::swap(own, shared)
            }
        };
        swap(&mut self.history, &mut shared.sessionless);
        self.pass_time(observed);
        if self.streams.check(observed, route, report)
            && let Some(payload) = self.framing.check(observed, report)
        {
            let is_batch = matches!(payload, Payload::Batch(_));
            if is_batch {
                let is_provoked =
                    self.judged(state).has_gap || self.has_batched[from.other() as usize];
                methods::check_batch(&seen, payload, is_provoked, report);
                self.has_batched[from as usize] = true;
            }
            for (index, (envelope, role)) in observed.messages().enumerate() {
                report.batch_index = is_batch.then_some(index);
                let seen = Seen { role, state: self.judged(state), ..seen };
                self.message(envelope, seen, shared, report);
            }
        }
        swap(&mut self.history, &mut shared.sessionless);
        shared.session_ends.observe(observed, report);
        if !report.findings.is_empty() {
            self.session.era.review(&seen, report);
            self.uris.excuse(report);
            // A hand-written file is about the fault that it shows, and may leave out the handshake.
            self.session.is_excerpt = true;
        }
        self.session_loss.observe(observed);
        self.sign_in.observe(entry, report);
        self.streams.remember(entry, report);
        self.calls.update(observed, report);
    }

    fn other_event(&mut self, observed: &Observation<'_>, report: &mut Report) {
        self.pass_time(observed);
        let Observation { entry, state, ended, .. } = observed;
        // Without a session, a client gives up on a request by hanging up.
        if entry.from == Side::Client && !state.is_one_conversation {
            let own = ended.requests.iter().filter(|ending| ending.conn == entry.conn);
            for ending in own.filter(|ending| ending.outcome == Outcome::Unanswered) {
                self.give_up(entry, ending.request, ending.outcome, report);
            }
        }
    }

    fn give_up(&self, entry: &Entry, request: RequestKey, outcome: Outcome, report: &mut Report) {
        if let Some(call) = self.calls.open.get(&request) {
            omissions::check_timeout(entry, call, outcome, self.tokens.has_progress(call), report);
        }
    }

    fn pass_time(&mut self, observed: &Observation<'_>) {
        let has_gap = self.judged(observed.state).has_gap;
        self.history.duties.pass_time(observed.entry.time, has_gap);
    }

    pub fn finish(mut self, state: State) -> impl Iterator<Item = Finding> {
        let mut report = Report::new(0, Side::Server);
        self.session.era.finish(&mut report);
        if self.judged(state).is_whole() {
            self.history.duties.finish(&mut report);
            self.session.finish(state, &mut report);
        }
        self.session_loss.finish(&mut report);
        let mut unanswered =
            Vec::from_iter(self.calls.finish().filter(|_| state.is_one_conversation));
        let end = self.process.finish(unanswered.iter().any(|it| it.from == Side::Server));
        // A crash explains the requests that it left unanswered.
        unanswered.retain(|_| end.as_ref().is_none_or(|it| it.rule != process::SERVER_CRASH.name));
        unanswered.into_iter().chain(end).chain(report.findings)
    }

    /// To the rules, a message that could not be judged is as good as missing.
    fn judged(&self, state: State) -> State {
        State { has_gap: state.has_gap || self.calls.has_unjudged, ..state }
    }
}
