//! What a client fails to do, and what only looks like it.

use super::{
    Setting::*,
    script::{entries, expect, expect_of, lint, recorded},
};
use crate::protocol::{Entry, Event, Side};

const LIST: &str = r#"client: {"id":1,"method":"tools/list"}"#;
const LISTED: &str = r#"server: {"id":1,"result":{"tools":[]}}"#;
const PAGE: &str = r#"server: {"id":1,"result":{"tools":[],"nextCursor":"a"}}"#;
const CHANGED: &str = r#"server: {"method":"notifications/tools/list_changed"}"#;
const CALL: &str = r#"client: {"id":2,"method":"tools/call","params":{"name":"a"}}"#;
const DONE: &str = r#"server: {"id":2,"result":{"content":[]}}"#;

fn ping(id: u8) -> String {
    format!(r#"client: POST | {{"id":{id},"method":"ping"}}"#)
}

#[test]
fn a_client_is_faulted_only_if_it_had_time_to_read_on() {
    let closed_after = |step| {
        let mut all = recorded(Session, &[LIST, PAGE, "stderr: "], step);
        all.last_mut().unwrap().event = Event::Closed("over".into());
        all
    };
    expect_of(&closed_after(10), &[]);
    expect_of(&closed_after(6000), &["client Warning unfollowed-cursor"]);
    let mut with_gap = entries(Session, &[LIST, PAGE, CALL, DONE]);
    with_gap.insert(5, Entry::new(Side::Server, Event::Gap("dropped".into())));
    expect_of(&with_gap, &[]);
}

#[test]
fn without_a_session_the_next_page_may_be_read_on_another_connection() {
    let rules = |next| {
        let lines = [
            r#"client: POST | {"id":1,"method":"tools/list"}"#,
            r#"server: 200 | {"id":1,"result":{"tools":[],"nextCursor":"a"}}"#,
            next,
        ];
        let mut all = entries(Start, &lines);
        all[2].conn = Some("other".into());
        Vec::from_iter(lint(&all).iter().map(|finding| finding.rule))
    };
    assert_eq!(
        rules(r#"client: POST | {"id":2,"method":"tools/list","params":{"cursor":"a"}}"#),
        [""; 0]
    );
    assert_eq!(
        rules(r#"client: POST | {"id":2,"method":"tools/call","params":{"name":"a"}}"#),
        ["unfollowed-cursor"]
    );
}

#[test]
fn a_change_is_owed_a_list_only_if_one_was_read_before_it() {
    expect(Session, &[LIST, CHANGED, LISTED, CALL, DONE], &[]);
    let again = [LIST, LISTED].map(|line| line.replace(":1", ":3"));
    expect(Session, &[LIST, LISTED, &again[0], CHANGED, &again[1], CALL, DONE], &[]);
    let lines = [LIST, LISTED, CHANGED, CALL, DONE];
    expect_of(&recorded(Session, &lines, 20), &[]);
    expect_of(&recorded(Session, &lines, 1000), &["client Warning stale-list"]);
}

#[test]
fn a_timeout_is_blamed_on_the_side_that_could_have_prevented_it() {
    let with_token = r#"client: {"id":2,"method":"tools/call","params":{"name":"a","_meta":{"progressToken":1}}}"#;
    let step =
        r#"server: {"method":"notifications/progress","params":{"progressToken":1,"progress":1}}"#;
    let cancel = r#"client: {"method":"notifications/cancelled","params":{"requestId":2}}"#;
    expect_of(&recorded(Session, &[CALL, cancel], 7000), &[]);
    expect_of(&recorded(Session, &[CALL, cancel], 60_000), &["client Warning timed-out"]);
    expect_of(&recorded(Session, &[with_token, cancel], 60_000), &["server Warning timed-out"]);
    expect_of(
        &recorded(Session, &[with_token, step, cancel], 30_000),
        &["client Warning timed-out"],
    );
    let roots = r#"server: {"id":2,"method":"roots/list"}"#;
    let gave_up = cancel.replace("client", "server");
    expect_of(&recorded(Session, &[roots, &gave_up], 60_000), &["client Warning timed-out"]);
    let refusal = r#"client: {"id":2,"error":{"code":-32601,"message":"no"}}"#;
    expect(Session, &[roots, refusal], &["client Warning unimplemented-method"]);
}

#[test]
fn without_a_session_a_client_gives_up_by_hanging_up_or_on_another_connection() {
    let call = CALL.replace("client:", "client: POST |");
    let lines = [&call, "client closed: the connection closed"];
    expect_of(&recorded(Stateless, &lines, 60_000), &["client Warning timed-out"]);
    expect_of(&recorded(Stateless, &lines, 7000), &[]);
    let cancel = r#"client: POST | {"method":"notifications/cancelled","params":{"requestId":2,"reason":"Request timed out"}}"#;
    expect(Start, &[cancel], &["client Warning timed-out"]);
}

#[test]
fn a_request_may_cross_with_the_end_of_its_session() {
    let lines = [&ping(1), "server: 404", &ping(2), "server: 404"];
    expect_of(&recorded(HttpSession, &lines, 1), &["client Warning dead-session"]);
    let mut later = recorded(HttpSession, &lines, 1000);
    later[6..].iter_mut().for_each(|entry| entry.conn = Some("other".into()));
    expect_of(&later, &["client Error dead-session"]);
    expect(HttpSession, &[&ping(1), "server: 404", "client: DELETE", "server: 404"], &[]);
    let unknown =
        |id| format!(r#"server: 404 | {{"id":{id},"error":{{"code":-32601,"message":"no"}}}}"#);
    let own = |id| ping(id).replace("ping", "my/own");
    expect(HttpSession, &[&own(1), &unknown(1), &own(2), &unknown(2)], &[]);
}

#[test]
fn sessions_are_told_apart_by_their_masks() {
    let in_session =
        |id, mask| ping(id).replace("POST", &format!("POST | mcp-session-id: [masked:{mask}]"));
    let first = in_session(1, "session");
    for (mask, expected) in [("session", &["client Error dead-session"][..]), ("session.2", &[])] {
        expect(Start, &[&first, "server: 404", &in_session(2, mask), "server: 404"], expected);
    }
}

#[test]
fn a_session_that_is_over_gets_404_and_one_that_is_not_never_does() {
    let (fault, pong) = (&["server Error wrong-status"], r#"server: 200 | {"id":1,"result":{}}"#);
    let invalid =
        r#"server: 400 | {"id":null,"error":{"code":-32000,"message":"No valid session ID"}}"#;
    expect(HttpSession, &[&ping(1), invalid], fault);
    expect(HttpSession, &["client: DELETE", "server: 200", &ping(1), pong], fault);
    expect(HttpSession, &["client: DELETE", "server: 405", &ping(1), pong], &[]);
    expect(HttpSession, &["client: GET", "server: 404 | content-type: text/html"], fault);
    expect(HttpSession, &["client: GET", "server: 404", &ping(1), pong], fault);
    expect(HttpSession, &["client: GET", "server: 404"], &[]);
    expect(Start, &["client: GET", "server: 404"], fault);
    expect(Start, &["client: GET /.well-known/a | accept: application/json", "server: 404"], &[]);
}
