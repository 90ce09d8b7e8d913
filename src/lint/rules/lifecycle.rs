//! The handshake, and the revision by which each message is judged.

use super::{
    Json, Report, Seen, capabilities::Capabilities, era::Era, rules, shape::MISSING_META, tree,
};
use crate::{
    conversation::{Handshake, State},
    protocol::{Revision, Side, meta},
};

const INITIALIZE: &str = r#"client: {"id":0,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"c","version":"1"}}}"#;
const ACCEPT: &str = r#"server: {"id":0,"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}}"#;
const INITIALIZED: &str = r#"client: {"method":"notifications/initialized"}"#;
const LIST: &str = r#"client: {"id":1,"method":"tools/list"}"#;

rules! {
    /// Before 2026-07-28 a conversation must open with `initialize`. From then on each request must
    /// name its version in `_meta`. This client did neither. A hand-written file may leave the
    /// handshake out, as long as the server serves its requests.
    NO_HANDSHAKE = Error("no-handshake", LIFECYCLE) {
        remedy: "open with `initialize`, or give every request the `_meta` of 2026-07-28",
        given: Start [],
        bad: [LIST],
        good: [INITIALIZE, ACCEPT, INITIALIZED, LIST],
    }
    /// The client must end the handshake with `notifications/initialized`. Some servers refuse every
    /// request until it comes.
    MISSING_INITIALIZED = Error("missing-initialized", LIFECYCLE) {
        remedy: "send `notifications/initialized` once `initialize` is answered",
        given: Start [INITIALIZE, ACCEPT],
        bad: [LIST],
        good: [INITIALIZED, LIST],
    }
    /// Until the handshake is over, neither side should send a request other than `ping`.
    EARLY_REQUEST = Warning("early-request", LIFECYCLE) {
        remedy: "wait for the answer to `initialize` and for `notifications/initialized`",
        given: Start [INITIALIZE],
        bad: [INITIALIZED, LIST, ACCEPT],
        good: [ACCEPT, INITIALIZED, LIST],
    }
    /// A session has one handshake. Many servers refuse a second.
    REPEATED_INITIALIZE = Warning("repeated-initialize", LIFECYCLE) {
        remedy: "initialize once, or start a new connection",
        given: Start [INITIALIZE, ACCEPT],
        bad: [INITIALIZE],
        good: [INITIALIZED],
    }
    /// The handshake names a version that does not exist, or the server answers with one that has no
    /// handshake or is later than the client asked for. The client will probably disconnect.
    DOUBTFUL_VERSION = Warning("doubtful-version", LIFECYCLE) {
        remedy: "name a revision from 2024-11-05 to 2025-11-25, and answer with the client's own if possible",
        given: Start [INITIALIZE],
        bad: [r#"server: {"id":0,"result":{"protocolVersion":"1.0","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}}"#],
        good: [ACCEPT],
    }
    /// A client asks only for what the server declares. With no capability the server is connected,
    /// but shows no tools.
    NO_CAPABILITIES = Warning("no-capabilities", CAPABILITIES) {
        remedy: "declare what the server offers, such as `\"tools\": {}`",
        given: Start [INITIALIZE],
        bad: [r#"server: {"id":0,"result":{"protocolVersion":"2025-06-18","capabilities":{},"serverInfo":{"name":"s","version":"1"}}}"#, INITIALIZED],
        good: [ACCEPT, INITIALIZED],
    }
}

#[derive(Default)]
pub struct Session {
    /// The client sent `notifications/initialized`, or its absence was reported.
    is_initialized: bool,
    /// The line of the first request that came before `notifications/initialized`.
    early_request: Option<u64>,
    /// The line of a hand-written request that had no handshake before it.
    unopened_request: Option<u64>,
    /// The file seems to be an excerpt that leaves the handshake out.
    pub is_excerpt: bool,
    /// The line at which the server declared nothing, until the client asks for something anyway.
    empty_offer: Option<u64>,
    pub client: Option<Capabilities>,
    /// What the server declared in the handshake.
    offered: Option<Capabilities>,
    /// What it declared in `server/discover`.
    discovered: Option<Capabilities>,
    /// The client sent a 2026-07-28 request that was more than a probe.
    client_is_stateless: bool,
    pub era: Era,
}

impl Session {
    /// Whether the client uses both eras, so that a notification may belong to either.
    pub fn has_both_eras(&self, state: State) -> bool {
        self.client_is_stateless && state.handshake != Handshake::Unopened
    }

    /// Whether requests are coming with no handshake, so that the server need not answer them.
    pub fn lacks_opening(&self) -> bool {
        self.unopened_request.is_some() && !self.is_excerpt
    }

    pub fn server(&self, revision: Revision) -> Option<Capabilities> {
        if revision.has_handshake() { self.offered } else { self.discovered }
    }

    /// What the sender of a message declared, if that is known.
    pub fn declared(&self, seen: &Seen<'_>) -> Option<Capabilities> {
        match seen.from {
            Side::Client => self.client.filter(|_| seen.state.is_whole()),
            Side::Server => self.server(seen.revision),
        }
    }

    /// The revision by which to judge a request, unless that cannot be known.
    pub fn request(&mut self, seen: &Seen<'_>, report: &mut Report) -> Option<Revision> {
        let is_hand_written = seen.entry.time.is_none();
        if seen.from == Side::Server {
            let is_before = seen.revision.has_handshake() && !self.is_initialized;
            let may_be_excerpt = is_hand_written && seen.state.handshake == Handshake::Unopened;
            if seen.state.is_whole() && is_before && !may_be_excerpt && seen.method != "ping" {
                let message = "the server sent a request before `notifications/initialized`";
                report.add(EARLY_REQUEST, "/method", message);
            }
            return Some(self.era.revision(seen.revision));
        }
        if seen.method == "initialize" {
            return Some(self.initialize(seen, report));
        }
        self.empty_offer = None;
        let is_probe = seen.method == "server/discover";
        let own = seen.body.get("_meta");
        let is_stateless = match own.get(meta::VERSION).as_str().map(str::parse::<Revision>) {
            Some(Ok(Revision::LATEST)) => true,
            Some(Ok(_)) if seen.state.handshake != Handshake::Unopened => false,
            // The server will say that it does not speak that version.
            Some(_) => return None,
            None => {
                is_probe
                    || seen.route.revision == Some(Revision::LATEST)
                    || !own.get(meta::CAPABILITIES).is_null()
                        && seen.state.handshake == Handshake::Unopened
            }
        };
        if is_stateless {
            self.client_is_stateless |= !is_probe;
            return Some(Revision::LATEST);
        }
        match seen.state.handshake {
            _ if !seen.state.is_whole() || seen.method == "ping" => {}
            Handshake::Unopened if self.client_is_stateless => {
                report.add(MISSING_META, "/params", "`params` needs `_meta`");
                return None;
            }
            Handshake::Unopened => {
                self.unopened_request.get_or_insert(report.line);
                if !is_hand_written {
                    self.report_no_handshake(report);
                    return None;
                }
            }
            _ if !self.is_initialized => {
                self.early_request.get_or_insert(report.line);
            }
            Handshake::Asked => {
                let message = "the client sent a request before `initialize` was answered";
                report.add(EARLY_REQUEST, "/method", message);
            }
            Handshake::Answered => {}
        }
        Some(seen.revision.min(Revision::LATEST_HANDSHAKE))
    }

    fn initialize(&mut self, seen: &Seen<'_>, report: &mut Report) -> Revision {
        self.report_no_handshake(report);
        if seen.state.is_whole() && seen.state.handshake != Handshake::Unopened {
            report.add(REPEATED_INITIALIZE, "/method", "the client sent `initialize` again");
        } else {
            // A client that falls back to the handshake has given up on 2026-07-28.
            self.client_is_stateless &= self.era.is_stateless();
            (self.is_initialized, self.early_request) = (false, None);
        }
        self.client = Some(Capabilities::of(seen.body.get("capabilities")));
        let asked = tree::text(seen.body.get("protocolVersion"));
        // A client may ask for a later version than it can get.
        let is_later = |date: jiff::civil::Date| date > jiff::civil::date(2025, 11, 25);
        if asked.is_some_and(|asked| asked.parse().is_ok_and(is_later)) {
            return Revision::LATEST_HANDSHAKE;
        }
        handshake_version(seen.body, "/params/protocolVersion", report)
            .unwrap_or(Revision::LATEST_HANDSHAKE)
    }

    pub fn notified(&mut self, seen: &Seen<'_>, report: &mut Report) {
        let Seen { from, method, state, .. } = *seen;
        if from != Side::Client || !is_initialized(method) {
            return;
        }
        self.is_initialized = true;
        // What the client sent while its `initialize` was being refused is not a further fault.
        let is_open = state.is_whole() && state.handshake != Handshake::Unopened;
        if let Some(line) = self.early_request.take().filter(|_| is_open) {
            let message = "the client sent a request before `notifications/initialized`";
            report.add_earlier(line, from, EARLY_REQUEST, "/method", message);
        }
    }

    /// A malformed `notifications/initialized` is not also a missing one.
    pub fn excuse_initialized(&mut self, method: &str) {
        self.is_initialized |= is_initialized(method);
    }

    /// The revision by which to judge a notification.
    pub fn notification(&mut self, seen: &Seen<'_>, report: &mut Report) -> Revision {
        let names_subscription = !seen.body.get("_meta").get(meta::SUBSCRIPTION_ID).is_null();
        match seen.from {
            Side::Server if names_subscription && self.client_is_stateless => {
                self.era.confirm(report);
                Revision::LATEST
            }
            Side::Server => self.era.revision(seen.revision),
            Side::Client => seen.revision,
        }
    }

    /// The revision by which to judge a response, unless there is none. `seen` has its request's.
    pub fn response(&mut self, seen: &Seen<'_>, report: &mut Report) -> Option<Revision> {
        let Seen { revision: asked_in, is_error, .. } = *seen;
        let declared = || Some(Capabilities::of(seen.body.get("capabilities")));
        if !asked_in.has_handshake() {
            let revision = if is_error || seen.from == Side::Client {
                asked_in
            } else {
                self.era.result(seen, report)?
            };
            if !is_error && seen.method == "server/discover" {
                self.discovered = declared();
            }
            return Some(revision);
        }
        match seen.method {
            "initialize" if is_error => {}
            "initialize" => {
                self.offered = declared();
                let negotiated = handshake_version(seen.body, "/result/protocolVersion", report);
                if let Some(later) = negotiated.filter(|answer| *answer > asked_in) {
                    let message =
                        format_args!("the client asked for {asked_in}, and may not know {later}");
                    report.add(DOUBTFUL_VERSION, "/result/protocolVersion", message);
                }
                let offer = seen.body.get("capabilities");
                self.empty_offer = (offer.is_object() && offer.is_empty()).then_some(report.line);
                return negotiated.or(Some(asked_in));
            }
            "ping" => {}
            // A result with no `resultType` is from an older server, which had a handshake.
            _ if seen.state.handshake == Handshake::Unopened => {
                self.is_excerpt |= !is_error && seen.body.get("resultType").is_null();
            }
            // Until a request is answered, `notifications/initialized` may only be late.
            _ if seen.state.is_whole() && seen.from == Side::Server => {
                self.report_missing_initialized(report)
            }
            _ => {}
        }
        seen.state.negotiated().filter(|_| seen.state.is_whole()).or(Some(asked_in))
    }

    fn report_no_handshake(&mut self, report: &mut Report) {
        if let Some(line) = self.unopened_request.take() {
            let message =
                "a request came with no handshake before it and no version in its `_meta`";
            report.add_earlier(line, Side::Client, NO_HANDSHAKE, "/method", message);
        }
    }

    fn report_missing_initialized(&mut self, report: &mut Report) {
        if let Some(line) = self.early_request.take() {
            self.is_initialized = true;
            let message = "the client went on without sending `notifications/initialized`";
            report.add_earlier(line, Side::Client, MISSING_INITIALIZED, "/method", message);
        }
    }

    pub fn finish(mut self, state: State, report: &mut Report) {
        report.revision = state.negotiated().unwrap_or(Revision::LATEST_HANDSHAKE);
        if self.lacks_opening() {
            self.report_no_handshake(report);
        }
        if state.handshake == Handshake::Answered {
            self.report_missing_initialized(report);
        }
        if let Some(line) = self.empty_offer {
            let message = "the server declared no capability, and the client asked for nothing";
            let at = "/result/capabilities";
            report.add_earlier(line, Side::Server, NO_CAPABILITIES, at, message);
        }
    }
}

fn is_initialized(method: &str) -> bool {
    method.strip_prefix("notifications/").unwrap_or(method) == "initialized"
}

fn handshake_version(body: &Json<'_>, at: &str, report: &mut Report) -> Option<Revision> {
    let message = match tree::text(body.get("protocolVersion"))?.parse::<Revision>() {
        Ok(revision) if revision.has_handshake() => return Some(revision),
        Ok(_) => "2026-07-28 has no handshake",
        Err(_) => "the version is not a revision of the specification",
    };
    report.add(DOUBTFUL_VERSION, at, message);
    None
}
