//! Whole conversations over HTTP.

use super::{
    Setting::*,
    script::{expect, handshake},
};

const STREAM: &str = "server: 200 | content-type: text/event-stream";

#[test]
fn a_connection_without_a_session_may_be_part_of_any_conversation() {
    let (post, ok) = (
        r#"client: POST | {"id":1,"method":"tools/list","params":{"cursor":"c"}}"#,
        r#"server: 200 | {"id":1,"result":{"tools":[]}}"#,
    );
    expect(
        Start,
        &[
            post,
            ok,
            post,
            ok,
            r#"client: POST | {"id":5,"result":{}}"#,
            "server: 202",
            post,
            STREAM,
        ],
        &[],
    );
    expect(
        Start,
        &[post, r#"server: 200 | {"id":2,"result":{}}"#],
        &["server Error unexpected-response"],
    );
    expect(
        Start,
        &[post, r#"server: 400 | {"id":"server-error","error":{"code":-32600,"message":"no"}}"#],
        &["client Warning session-header"],
    );
}

#[test]
fn a_cancellation_may_overtake_its_request() {
    let cancel = r#"client: POST | {"method":"notifications/cancelled","params":{"requestId":1}}"#;
    expect(HttpSession, &[cancel, "server: 202"], &["client Warning invalid-cancellation"]);
}

#[test]
fn request_state_may_come_over_another_connection() {
    let call = r#"client: POST | {"id":1,"method":"tools/call","params":{"name":"a"}}"#;
    let wait =
        r#"server: 200 | {"id":1,"result":{"resultType":"input_required","requestState":"s1"}}"#;
    let retry = |more| {
        format!(r#"client: POST | {{"id":2,"method":"tools/call","params":{{"name":"a",{more}}}}}"#)
    };
    expect(Stateless, &[call, wait, &retry(r#""requestState":"s2""#)], &[]);
    expect(
        Stateless,
        &[call, wait, &retry(r#""inputResponses":{}"#)],
        &["client Warning changed-request-state"],
    );
}

#[test]
fn other_http_traffic_is_left_alone() {
    let ping = r#"client: POST | {"id":1,"method":"ping"}"#;
    let denied = r#"server: 401 | www-authenticate: Bearer | {"error":"invalid_token"}"#;
    let token = [
        "client: POST /token | no mcp-session-id | grant_type=code",
        r#"server: 200 | {"expires_in":1}"#,
    ];
    expect(
        HttpSession,
        &[
            ping,
            denied,
            token[0],
            token[1],
            ping,
            STREAM,
            "server: event 1 | ",
            r#"server: event 2 | {"id":1,"result":{}}"#,
        ],
        &[],
    );
    let [open, _] = handshake("2024-11-05");
    let post = open.replace("client: ", "client: POST /messages | accept: */* | ");
    expect(
        Start,
        &[
            "client: GET /sse",
            STREAM,
            "server: endpoint /messages",
            &post,
            "server: 202 | Accepted",
        ],
        &["server Warning unanswered-request"],
    );
}

#[test]
fn a_stateless_request_is_held_to_its_headers() {
    let bare = r#"client: POST | {"jsonrpc":"2.0","id":1,"method":"tools/list","params":{}}"#;
    expect(
        Stateless,
        &[bare, r#"server: 400 | {"id":1,"error":{"code":-32602,"message":"no"}}"#],
        &["client Error missing-meta"],
    );
    let list = r#"client: POST | {"id":1,"method":"tools/list"}"#;
    let listed = r#"server: 200 | {"id":1,"result":{"tools":[{"name":"a","inputSchema":{"type":"object","properties":{"b":{"type":"string","x-mcp-header":"B"}}}}]}}"#;
    let call = |header| {
        format!(
            r#"client: POST | {header} | {{"id":2,"method":"tools/call","params":{{"name":"a","arguments":{{"b":"é"}}}}}}"#
        )
    };
    expect(Stateless, &[list, listed, &call("mcp-param-b: =?base64?w6k=?=")], &[]);
    expect(Stateless, &[list, listed, &call("mcp-param-b: [masked:b]")], &[]);
    expect(Stateless, &[list, listed, &call("no mcp-param-b")], &["client Error mirrored-header"]);
    let unknown = r#"server: 200 | {"id":1,"error":{"code":-32601,"message":"no"}}"#;
    expect(Stateless, &[list, unknown], &[]);
    expect(
        Stateless,
        &[list, listed, bare, r#"server: 200 | {"id":1,"error":{"code":-32602,"message":"no"}}"#],
        &["client Error missing-meta", "server Error wrong-status"],
    );
    expect(Stateless, &[list, listed, list, unknown], &["server Error wrong-status"]);
}

#[test]
fn a_reply_that_did_not_arrive_may_be_sent_again() {
    let (ask, reply) =
        (r#"server: event | {"id":1,"method":"ping"}"#, r#"client: POST | {"id":1,"result":{}}"#);
    let twice = |first| ["client: GET", STREAM, ask, reply, first, reply, "server: 202"];
    expect(HttpSession, &twice("server: 307 | location: /mcp/"), &["server Warning redirect"]);
    expect(HttpSession, &twice("server: 401 | www-authenticate: Bearer"), &[]);
    expect(HttpSession, &twice("server: 202"), &["client Error answered-twice"]);
}
