//! Whole conversations: faults from public bug reports, and odd ones that are not faults.

use super::{
    Setting::*,
    script::{entries, expect, handshake, lint},
};

const PING: &str = r#"client: {"id":1,"method":"ping"}"#;
const PONG: &str = r#"server: {"id":1,"result":{}}"#;
const LIST: &str = r#"client: {"id":1,"method":"tools/list"}"#;
const LISTED: &str = r#"server: {"id":1,"result":{"tools":[]}}"#;
const CALL: &str =
    r#"client: {"id":1,"method":"tools/call","params":{"name":"a","_meta":{"progressToken":1}}}"#;
const DONE: &str = r#"server: {"id":1,"result":{"content":[]}}"#;
const STEP: &str =
    r#"server: {"method":"notifications/progress","params":{"progressToken":1,"progress":1}}"#;
const INITIALIZED: &str = r#"client: {"method":"notifications/initialized"}"#;
const PARSE_ERROR: &str = r#"server: {"id":null,"error":{"code":-32700,"message":"no"}}"#;
const DISCOVER: &str = r#"client: {"id":0,"method":"server/discover","params":{"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}"#;

#[test]
fn a_broken_frame_is_one_finding() {
    let [open, accept] = handshake("2025-11-25");
    expect(
        Start,
        &[&open, "server: INFO up", r#"server: {"level":30,"msg":"up"}"#, &accept, INITIALIZED],
        &["server Error stray-output"],
    );
    let pretty = [
        "server: {",
        r#"server:   "jsonrpc": "2.0", "id": 1, "result": {"a": ["#,
        "server:     1",
        "server:   ]}",
        "server: }",
    ];
    expect(Session, &[&[PING], &pretty[..]].concat(), &["server Error split-message"]);
    expect(
        Start,
        &["client: Content-Length: 9<CR>", PARSE_ERROR, "client: <CR>", &open, &accept],
        &["client Error lsp-framing"],
    );
    expect(
        Start,
        &[&open, r#"server: up{"jsonrpc":"2.0","id":0,"result":{}}"#, INITIALIZED, LIST, LISTED],
        &["server Error stray-output"],
    );
    expect(
        Session,
        &[
            CALL,
            r#"server: {"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"\ud83d"}]}}"#,
        ],
        &["server Warning lone-surrogate"],
    );
    let refusal = r#"server: {"id":1,"error":{"code":-32602,"message":"no"}}"#;
    expect(
        Session,
        &[r#"client: {"id":1,"method":"tools/call","params":null}"#, refusal],
        &["client Error null-params"],
    );
    expect(
        Session,
        &[r#"client: {"jsonrpc":"1.0","id":1,"method":"ping"}"#, refusal],
        &["client Error invalid-message"],
    );
    expect(Session, &[PING, LIST, LISTED, PONG], &["client Error reused-id"]);
}

#[test]
fn a_cut_frame_is_one_finding() {
    for cut in [3, 5] {
        let mut entries = entries(Session, &[CALL, STEP, DONE]);
        entries[cut].cut = Some(1 << 30);
        let rules: Vec<_> = lint(&entries).iter().map(|finding| finding.rule).collect();
        assert_eq!(rules, ["oversized-frame"]);
    }
}

#[test]
fn only_an_unreadable_frame_may_be_answered_without_an_id() {
    expect(Session, &["client: hello", PARSE_ERROR], &["client Error stray-output"]);
    expect(Session, &[PARSE_ERROR], &["server Error unexpected-response"]);
    expect(Session, &[r#"server: {"id":null,"result":{}}"#], &["server Error unexpected-response"]);
    expect(
        Session,
        &[PING, r#"server: {"id":7,"result":{}}"#],
        &["server Error unexpected-response"],
    );
}

#[test]
fn the_handshake_is_judged_in_any_order() {
    let [open, accept] = handshake("2024-11-05");
    expect(Start, &[&open, &accept, LIST, LISTED], &["client Error missing-initialized"]);
    expect(Start, &[&open, LIST, &accept, LISTED], &["client Error missing-initialized"]);
    expect(Start, &[&open, &accept, LIST, INITIALIZED, LISTED], &["client Warning early-request"]);
    expect(
        Start,
        &[&open, &accept, r#"client: {"method":"initialized"}"#, LIST, LISTED],
        &["client Warning misspelled-method"],
    );
    expect(Start, &[&handshake("2026-07-28")[0], &accept, INITIALIZED], &[]);
    expect(Start, &[PING, PONG, &open, &accept, INITIALIZED, LIST, LISTED], &[]);
}

#[test]
fn only_a_hand_written_file_may_leave_out_the_handshake() {
    let [open, accept] = handshake("2025-11-25");
    let refusal = r#"server: {"id":1,"error":{"code":-32600,"message":"Not initialized"}}"#;
    let modern = r#"server: {"id":1,"result":{"resultType":"complete","tools":[]}}"#;
    let roots =
        [r#"server: {"id":1,"method":"roots/list"}"#, r#"client: {"id":1,"result":{"roots":[]}}"#];
    expect(Start, &[LIST, LISTED], &[]);
    expect(Start, &roots, &[]);
    expect(Start, &[CALL, DONE, STEP], &["server Error stray-progress"]);
    for lines in [&[LIST][..], &[LIST, refusal], &[LIST, modern], &[LIST, LISTED, &open, &accept]] {
        expect(Start, lines, &["client Error no-handshake"]);
    }
    let mut recorded = entries(Start, &[LIST, LISTED]);
    recorded.iter_mut().for_each(|entry| entry.time = Some(jiff::Timestamp::UNIX_EPOCH));
    let rules: Vec<_> = lint(&recorded).iter().map(|finding| finding.rule).collect();
    assert_eq!(rules, ["no-handshake"]);
}

#[test]
fn a_fault_is_not_also_charged_to_what_follows_from_it() {
    let list = r#"client: {"id":0,"method":"resources/list"}"#;
    let listed = r#"server: {"id":0,"result":{"resources":[{"uri":"a.md","name":"a"}]}}"#;
    let read = r#"client: {"id":1,"method":"resources/read","params":{"uri":"a.md"}}"#;
    let contents = r#"server: {"id":1,"result":{"contents":[]}}"#;
    expect(Session, &[list, listed, read, contents], &["server Error invalid-uri"]);
    let both =
        r#"server: {"jsonrpc":"2.0","id":0,"result":{}}{"jsonrpc":"2.0","id":1,"result":{}}"#;
    expect(Session, &[list, PING, both], &["server Error invalid-json"]);
}

#[test]
fn the_cursor_of_a_faulty_page_is_not_an_invented_one() {
    let next = r#"client: {"id":2,"method":"tools/list","params":{"cursor":"c"}}"#;
    let last = r#"server: {"id":2,"result":{"tools":[]}}"#;
    let page = |more| {
        format!(
            r#"server: {{"jsonrpc":"2.0","id":1,"result":{{"tools":[],"nextCursor":"c"{more}}}"#
        )
    };
    for (setting, more, expected) in [
        (Session, r#"},"error":null"#, "server Error invalid-message"),
        (Session, r#","tools":[]}"#, "server Warning duplicate-key"),
        (Stateless, r#","ttlMs":0}"#, "server Error result-type"),
    ] {
        expect(setting, &[LIST, &page(more), next, last], &[expected]);
    }
}

#[test]
fn a_response_is_an_array_only_for_a_batch() {
    let wrapped = r#"server: [{"jsonrpc":"2.0","id":1,"result":{}}]"#;
    expect(Session, &[PING, wrapped], &["server Error invalid-batch"]);
}

#[test]
fn a_cancelled_id_stays_taken_in_a_session() {
    let cancel = r#"client: {"method":"notifications/cancelled","params":{"requestId":1}}"#;
    expect(Session, &[LIST, cancel, LIST, LISTED], &["client Error reused-id"]);
    expect(Stateless, &[LIST, cancel, LIST, LISTED], &[]);
}

#[test]
fn a_progress_token_has_no_fraction() {
    let call = CALL.replace(r#""progressToken":1"#, r#""progressToken":0.5"#);
    expect(Session, &[&call, DONE], &["client Error wrong-value"]);
}

#[test]
fn a_tool_is_a_task_only_where_the_server_declares_that() {
    let [open, plain] = handshake("2025-11-25");
    let able =
        plain.replace(r#""tools":{}"#, r#""tools":{},"tasks":{"requests":{"tools":{"call":{}}}}"#);
    let list = r#"client: {"id":5,"method":"tools/list"}"#;
    let listed = r#"server: {"id":5,"result":{"tools":[{"name":"a","inputSchema":{"type":"object","properties":{}},"execution":{"taskSupport":"required"}}]}}"#;
    let as_task = r#"client: {"id":1,"method":"tools/call","params":{"name":"a","task":{}}}"#;
    let fault = &["client Error task-support"][..];
    for (accept, call, expected) in [
        (&plain, CALL, &[][..]),
        (&plain, as_task, fault),
        (&able, CALL, &["client Error task-support", "server Error task-ignored"]),
        (&able, as_task, &["server Error task-ignored"]),
    ] {
        expect(Start, &[&open, accept, INITIALIZED, list, listed, call, DONE], expected);
    }
}

#[test]
fn an_answer_in_a_retry_is_held_to_its_form() {
    let call = |id, more| {
        format!(
            r#"client: {{"id":{id},"method":"tools/call","params":{{"name":"a",{more}"_meta":{{"io.modelcontextprotocol/clientCapabilities":{{"elicitation":{{}}}}}}}}}}"#
        )
    };
    let question = r#"server: {"id":0,"result":{"resultType":"input_required","inputRequests":{"q":{"method":"elicitation/create","params":{"message":"m","requestedSchema":{"type":"object","properties":{"n":{"type":"number"}},"required":["n"]}}}}}}"#;
    for (answer, expected) in [
        (r#"{"action":"accept","content":{"n":0.5}}"#, &[][..]),
        (r#"{"action":"decline"}"#, &[]),
        (r#"{"action":"accept"}"#, &["client Warning invalid-answer"]),
        (r#"{"action":"accept","content":{"n":{}}}"#, &["client Error wrong-type"]),
    ] {
        let retry = call(1, format!(r#""inputResponses":{{"q":{answer}}},"#));
        expect(Stateless, &[&call(0, String::new()), question, &retry, DONE], expected);
    }
}

#[test]
fn a_probe_does_not_fix_the_era() {
    let [open, accept] = handshake("2025-11-25");
    let discovered = r#"server: {"id":0,"result":{"resultType":"complete","supportedVersions":["2026-07-28"],"capabilities":{},"ttlMs":0,"cacheScope":"public"}}"#;
    for answer in
        [discovered, r#"server: {"id":0,"error":{"code":-32002,"message":"Not initialized"}}"#]
    {
        expect(Start, &[DISCOVER, answer, &open, &accept, INITIALIZED, LIST, LISTED], &[]);
    }
    expect(Session, &[LIST, LISTED, DISCOVER, discovered, DISCOVER, discovered], &[]);
    expect(Start, &[&DISCOVER.replace(r#""id":0"#, r#""id":9"#), &open, &accept], &[]);
    let unsupported = r#"server: {"id":0,"error":{"code":-32022,"message":"no","data":{"supported":[],"requested":"2099-01-01"}}}"#;
    let future = DISCOVER.replace("2026-07-28", "2099-01-01");
    expect(Start, &[&future, unsupported], &[]);
    expect(
        Start,
        &[&future, &unsupported.replace("supported", "other")],
        &["server Error missing-field"],
    );
}

#[test]
fn the_negotiated_revision_decides() {
    let batch = [
        r#"client: [{"jsonrpc":"2.0","id":1,"method":"ping"}]"#,
        r#"server: [{"jsonrpc":"2.0","id":1,"result":{}}]"#,
    ];
    let link = [
        CALL,
        r#"server: {"id":1,"result":{"content":[{"type":"resource_link","uri":"a:b","name":"b"}]}}"#,
    ];
    for (version, lines, expected) in [
        ("2025-03-26", batch, &[][..]),
        ("2025-06-18", batch, &["client Error invalid-batch"]),
        ("2025-03-26", link, &["server Error wrong-value"]),
        ("2025-06-18", link, &[]),
    ] {
        let [open, accept] = handshake(version);
        expect(Start, &[&open, &accept, INITIALIZED, lines[0], lines[1]], expected);
    }
}

#[test]
fn an_undeclared_feature_is_the_fault_of_whoever_insists() {
    let [open, accept] = handshake("2025-11-25");
    let ask = r#"client: {"id":1,"method":"prompts/list"}"#;
    let refusal = r#"server: {"id":1,"error":{"code":-32601,"message":"no"}}"#;
    expect(
        Start,
        &[&open, &accept, INITIALIZED, ask, refusal],
        &["client Error unsupported-feature"],
    );
    let nothing = r#"server: {"id":1,"result":{"prompts":[]}}"#;
    expect(
        Start,
        &[&open, &accept, INITIALIZED, ask, nothing],
        &["client Error unsupported-feature"],
    );
    let question = r#"server: {"id":1,"result":{"resultType":"input_required","inputRequests":{"q":{"method":"elicitation/create","params":{"mode":"url","message":"m","url":"https://example.com"}}}}}"#;
    expect(Stateless, &[CALL, question], &["server Error unsupported-feature"]);
}

#[test]
fn what_crosses_a_cancellation_is_no_fault() {
    let cancel = r#"client: {"method":"notifications/cancelled","params":{"requestId":1}}"#;
    expect(Session, &[CALL, cancel], &[]);
    expect(Session, &[CALL, cancel, STEP, DONE], &[]);
    expect(Session, &[CALL, DONE, cancel], &[]);
}

#[test]
fn a_changed_tool_is_not_held_to_its_old_schema() {
    let list = r#"client: {"id":0,"method":"tools/list"}"#;
    let listed = r#"server: {"id":0,"result":{"tools":[{"name":"a","inputSchema":{"type":"object","properties":{}},"outputSchema":{"type":"object"}}]}}"#;
    expect(Session, &[list, listed, CALL, DONE], &["server Error invalid-output"]);
    expect(
        Session,
        &[list, listed, CALL, r#"server: {"method":"notifications/tools/list_changed"}"#, DONE],
        &[],
    );
}

#[test]
fn an_answer_has_the_shape_of_its_question() {
    let question = r#"server: {"id":1,"result":{"resultType":"input_required","inputRequests":{"q":{"method":"roots/list"}}}}"#;
    let retry = r#"client: {"id":2,"method":"tools/call","params":{"name":"a","inputResponses":{"q":{"action":"accept"}}}}"#;
    expect(Stateless, &[CALL, question, retry], &["client Error missing-field"]);
}
