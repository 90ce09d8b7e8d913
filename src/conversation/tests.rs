//! What the tracker makes of conversations, sound and faulty.

use std::collections::BTreeSet;

use http::StatusCode;

use super::*;
use crate::protocol::{Http, Revision, Side};

/// `> members` is a message from the client and `< members` one from the server.
fn entry(line: &str) -> Entry {
    let from = if line.starts_with('>') { Side::Client } else { Side::Server };
    let event = match line[1..].trim() {
        "gap" => Event::Gap(String::new()),
        "closed" => Event::Closed(String::new()),
        members => Event::Frame(format!(r#"{{"jsonrpc":"2.0",{members}}}"#).into()),
    };
    Entry::new(from, event)
}

fn over_http(exchange: u64, status: Option<StatusCode>, line: &str) -> Entry {
    Entry { http: Some(Box::new(Http { exchange, status, ..Http::default() })), ..entry(line) }
}

/// The role of the last message, and the outcome of each request in the order of their ends.
fn track(entries: impl IntoIterator<Item = Entry>) -> (Role, Vec<(u64, Outcome)>) {
    let (mut tracker, mut last, mut outcomes) = (Tracker::default(), Role::Other, Vec::new());
    let unanswered = |ended: Ended| ended.requests.into_iter().map(|it| (it.request.0, it.outcome));
    for (line, entry) in (1..).zip(entries) {
        let seen = tracker.observe(line, &entry);
        last = seen.roles.last().copied().unwrap_or(last);
        for role in seen.roles {
            if let Role::Reply { request, outcome } = role {
                outcomes.push((request.0, outcome));
            }
        }
        outcomes.extend(unanswered(seen.ended));
    }
    outcomes.extend(unanswered(tracker.finish()));
    (last, outcomes)
}

fn outcomes(lines: &[&str]) -> Vec<(u64, Outcome)> {
    track(lines.iter().copied().map(entry)).1
}

const ASK: &str = r#"> "id":1,"method":"m","params":{"_meta":{"progressToken":7}}"#;
const OK: &str = r#"< "id":1,"result":{}"#;
const ERROR: &str = r#"< "id":1.0,"error":{}"#;
const CANCEL: &str = r#"> "method":"notifications/cancelled","params":{"requestId":1}"#;
const TIME_OUT: &str =
    r#"> "method":"notifications/cancelled","params":{"requestId":1,"reason":"Request timed out"}"#;

#[test]
fn each_way_to_end_has_its_outcome() {
    for (rest, outcome) in [
        (&[OK][..], Outcome::Ok),
        (&[ERROR], Outcome::Error),
        (&[r#"< "id":1,"result":{},"error":{}"#], Outcome::Error),
        (
            &[r#"< "id":1,"result":{"content":[{"isError":false}],"isError": true}"#],
            Outcome::ToolError,
        ),
        (&[r#"< "id":1,"result":{"resultType":"input_required"}"#], Outcome::InputRequired),
        (&[CANCEL], Outcome::Cancelled),
        (&[CANCEL, OK], Outcome::Ok),
        (&[TIME_OUT], Outcome::TimedOut),
        (&[TIME_OUT, OK], Outcome::TimedOut),
        (&["> closed", OK], Outcome::Unanswered),
        (&[r#"< "id":"1","result":{}"#], Outcome::Unanswered),
        (&["< gap"], Outcome::Unknown),
    ] {
        assert_eq!(outcomes(&[&[ASK], rest].concat()), [(0, outcome)], "{rest:?}");
    }
}

#[test]
fn requests_under_one_id_are_answered_in_turn_and_a_cancelled_one_gives_way() {
    assert_eq!(outcomes(&[ASK, ASK, OK, ERROR]), [(0, Outcome::Ok), (1, Outcome::Error)]);
    assert_eq!(outcomes(&[ASK, CANCEL, ASK, OK]), [(1, Outcome::Ok), (0, Outcome::Cancelled)]);
}

#[test]
fn over_http_a_reply_goes_to_the_request_of_its_own_exchange() {
    let refusal = r#"< "id":null,"error":{}"#;
    let (_, outcomes) = track([
        over_http(1, None, ASK),
        over_http(2, None, ASK),
        over_http(3, None, ASK),
        over_http(3, Some(StatusCode::UNAUTHORIZED), refusal),
        over_http(2, Some(StatusCode::OK), OK),
        over_http(1, Some(StatusCode::OK), ERROR),
    ]);
    assert_eq!(outcomes, [(2, Outcome::Refused), (1, Outcome::Ok), (0, Outcome::Error)]);
}

#[test]
fn a_message_that_finds_no_request_says_why() {
    let progress = r#"< "method":"notifications/progress","params":{"progressToken":7.0}"#;
    for (lines, role) in [
        (&[ASK, progress][..], Role::Progress(Some(RequestKey(0)))),
        (&[ASK, OK, progress], Role::Progress(None)),
        (&[ASK, OK, OK], Role::Stray(Stray::AlreadyAnswered)),
        (&[ASK, OK, "< gap", OK], Role::Stray(Stray::Unseen)),
        (&[OK], Role::Stray(Stray::UnknownId)),
        (&[ASK, r#"< "id":"1","result":{}"#], Role::Stray(Stray::Retyped(RequestKey(0)))),
        (&[CANCEL], Role::Cancellation(Cancelled::NeverSent)),
        (&[ASK, OK, CANCEL], Role::Cancellation(Cancelled::Nothing)),
    ] {
        assert_eq!(track(lines.iter().copied().map(entry)).0, role, "{lines:?}");
    }
}

#[test]
fn a_conversation_knows_its_client_and_revision() {
    let initialize = r#"> "id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","clientInfo":{"name":"c","version":"2"}}"#;
    let accept = r#"< "id":1,"result":{"protocolVersion":"2025-06-18"}"#;
    let stateless = r#"> "id":2,"method":"m","params":{"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientInfo":{"name":"d"}}}"#;
    for (lines, client, handshake, revision) in [
        (&[initialize, accept][..], "c 2", Handshake::Answered, Some(Revision::V2025_06_18)),
        (&[initialize, ERROR], "c 2", Handshake::Unopened, None),
        (&[initialize, ERROR, stateless], "d", Handshake::Unopened, Some(Revision::LATEST)),
    ] {
        let mut tracker = Tracker::default();
        lines.iter().for_each(|line| _ = tracker.observe(0, &entry(line)));
        let conversation = tracker.conversation(&None).unwrap();
        assert_eq!(&*conversation.peers.client.name, client);
        let state = conversation.state();
        assert_eq!((state.handshake, state.revision), (handshake, revision));
    }
}

#[test]
fn every_request_ends_exactly_once() {
    let mut rng = fastrand::Rng::with_seed(11);
    let lines = [ASK, ASK, ASK, OK, ERROR, CANCEL, TIME_OUT, "< gap", "> closed"];
    let statuses = [None, Some(StatusCode::OK), Some(StatusCode::FORBIDDEN)];
    for _ in 0..500 {
        let chosen = Vec::from_iter((0..rng.usize(..30)).filter_map(|_| rng.choice(lines)));
        let is_http = rng.bool();
        let entries = chosen.iter().map(|line| {
            let status = rng.choice(statuses).flatten().filter(|_| line.starts_with('<'));
            let entry = if is_http { over_http(rng.u64(..3), status, line) } else { entry(line) };
            Entry { conn: rng.bool().then(|| "other".into()), ..entry }
        });
        let ended = Vec::from_iter(track(entries).1.iter().map(|(key, _)| *key));
        let asked = chosen.iter().filter(|line| **line == ASK).count();
        assert_eq!((ended.len(), BTreeSet::from_iter(ended).len()), (asked, asked), "{chosen:?}");
    }
}

#[test]
fn unclosed_conversations_are_forgotten_and_their_requests_not_called_unanswered() {
    let (mut tracker, mut outcomes) = (Tracker::default(), Vec::new());
    for line in 0..2 * MAX_CONVERSATIONS as u64 {
        let entry = Entry { conn: Some(line.to_string().into()), ..entry(ASK) };
        outcomes.extend(tracker.observe(line, &entry).ended.requests.iter().map(|it| it.outcome));
        assert!(tracker.conversations.len() <= MAX_CONVERSATIONS);
    }
    assert!(!outcomes.is_empty() && outcomes.iter().all(|outcome| *outcome == Outcome::Unknown));
}
