//! How conversations turn into rows, and rows into fixtures.

use serde_json::{Value, json};

use super::*;
use crate::{
    lint::{Finding, Severity},
    protocol::Side,
    traffic::Reader,
};

pub fn finding(line: u64, pointer: &str) -> Finding {
    Finding {
        rule: "rule",
        severity: Severity::Error,
        from: Side::Server,
        line,
        pointer: pointer.into(),
        message: String::new(),
        remedy: "",
        spec: String::new(),
        count: 1,
        tools: None,
    }
}

fn entry(from: &str, mut message: Value) -> Value {
    message["jsonrpc"] = "2.0".into();
    json!({ "from": from, "message": message })
}

fn ask(id: u64, method: &str, params: Value) -> Value {
    entry("client", json!({ "id": id, "method": method, "params": params }))
}

fn answer(id: u64, result: Value) -> Value {
    entry("server", json!({ "id": id, "result": result }))
}

fn tell(from: &str, method: &str, params: Value) -> Value {
    entry(from, json!({ "method": method, "params": params }))
}

fn with(mut entry: Value, key: &str, value: Value) -> Value {
    entry[key] = value;
    entry
}

fn file(entries: &[Value]) -> String {
    entries.iter().map(|entry| format!("{entry}\n")).collect()
}

fn read(entries: &[Value]) -> Timeline {
    let mut timeline = Timeline::default();
    Reader::new(file(entries).as_bytes()).for_each(|located| timeline.push(&located.unwrap(), b""));
    timeline
}

/// Each row's name, lines and outcome, once the recording has ended.
fn rows(entries: &[Value]) -> Vec<String> {
    let mut timeline = read(entries);
    timeline.finish(false);
    let describe = |row: &Row| {
        let lines: Vec<_> = row.parts.iter().map(|part| part.line).collect();
        let outcome = row.outcome.map(|outcome| format!("{outcome:?}")).unwrap_or_default();
        format!("{} {lines:?} {outcome}", row.name).trim_end().into()
    };
    timeline.rows.held().iter().map(describe).collect()
}

#[test]
fn a_reply_joins_the_request_of_its_own_connection_and_direction() {
    let on = |conn: &str, entry| with(entry, "conn", conn.into());
    let entries = [
        on("a", ask(1, "first", json!({}))),
        on("b", ask(1, "second", json!({}))),
        on("a", entry("server", json!({ "id": 1, "method": "roots/list" }))),
        on("b", answer(1, json!({ "isError": true }))),
        on("a", entry("client", json!({ "id": 1, "result": {} }))),
        on("b", answer(1, json!({}))),
    ];
    let expected =
        ["first [1] Unanswered", "second [2, 4] ToolError", "roots/list [3, 5] Ok", "reply [6] Ok"];
    assert_eq!(rows(&entries), expected);
}

#[test]
fn a_cancelled_request_takes_a_late_reply_unless_its_id_was_used_again() {
    let cancel = |id| tell("client", "notifications/cancelled", json!({ "requestId": id }));
    let entries = [
        ask(1, "late", json!({})),
        ask(2, "stopped", json!({})),
        cancel(1),
        cancel(2),
        ask(2, "again", json!({})),
        answer(1, json!({})),
        answer(2, json!({})),
    ];
    let rows = rows(&entries);
    assert_eq!(rows[..2], ["late [1, 6] Ok", "stopped [2] Cancelled"]);
    assert_eq!(rows[4], "again [5, 7] Ok");
}

#[test]
fn batches_and_broken_frames_have_rows() {
    let message = |entry: Value| entry["message"].clone();
    let entries = [
        json!({ "from": "client", "message": [message(ask(1, "a", json!({}))), 7] }),
        json!({ "from": "server", "message": [{ "id": 1, "result": {} }] }),
        json!({ "from": "client", "message": { "id": 2, "method": "no version" } }),
        entry("server", json!({ "id": 2, "error": { "code": -32600, "message": "no" } })),
        json!({ "from": "server", "raw": "Listening" }),
        json!({ "from": "server", "raw": "{\"result\":", "cut": 99 }),
        json!({ "from": "server", "stderr": "oops" }),
    ];
    let expected = [
        "a [1, 2] Error",
        "malformed [1] Error",
        "malformed [3, 4] Error",
        "malformed [5] Error",
        "cut frame [6]",
        "stderr [7]",
    ];
    assert_eq!(rows(&entries), expected);
}

#[test]
fn an_http_response_joins_its_request_whatever_its_body() {
    let post = |n: u64, entry| with(entry, "http", json!({ "exchange": n, "method": "POST" }));
    let stream = with(
        json!({ "exchange": 1, "status": 200 }),
        "headers",
        json!({ "content-type": "text/event-stream" }),
    );
    let status = |n: u64, status: u16| json!({ "exchange": n, "status": status });
    let head = |n, code| json!({ "from": "server", "http": status(n, code) });
    let entries = [
        post(1, ask(1, "streamed", json!({}))),
        post(2, ask(2, "refused", json!({}))),
        post(3, tell("client", "accepted", json!({}))),
        json!({ "from": "client", "http": { "exchange": 4, "method": "GET", "path": "/mcp" } }),
        json!({ "from": "server", "http": stream }),
        json!({ "from": "server", "raw": "Unauthorized", "http": status(2, 401) }),
        head(3, 202),
        head(4, 405),
        with(answer(1, json!({})), "http", json!({ "exchange": 1 })),
    ];
    let expected = [
        "streamed [1, 5, 9] Ok",
        "refused [2, 6] Refused",
        "accepted [3, 7]",
        "GET [4, 8] Refused",
    ];
    assert_eq!(rows(&entries), expected);
}

#[test]
fn a_finding_goes_to_its_own_message_or_a_row_of_its_own() {
    let batch = [1, 2].map(|id| ask(id, "m", json!({}))["message"].clone());
    let mut rows = read(&[json!({ "from": "client", "message": batch })]).rows;
    rows.add_finding(finding(1, "/1/method"));
    let pointers = |row: Row| row.findings.into_iter().map(|f| f.pointer).collect::<Vec<_>>();
    assert!(!pointers(rows.take().unwrap()).contains(&"/1/method".into()));
    assert!(pointers(rows.take().unwrap()).contains(&"/1/method".into()));
    rows.add_finding(finding(1, "/0"));
    assert_eq!(pointers(rows.take().unwrap()), ["/0"]);
}

#[test]
fn each_request_ends_once_however_early_its_row_is_taken() {
    let mut rng = fastrand::Rng::with_seed(5);
    for _ in 0..300 {
        let entries: Vec<_> = (0..30)
            .map(|_| match (rng.bool(), rng.u64(..4)) {
                (true, id) => ask(id, "m", json!({})),
                (false, id) => answer(id, json!({})),
            })
            .collect();
        let (mut early, mut taken) = (Timeline::default(), Vec::new());
        for located in Reader::new(file(&entries).as_bytes()) {
            early.push(&located.unwrap(), b"");
            taken.extend((0..rng.u8(..3)).filter_map(|_| early.rows.take()));
        }
        let mut whole = read(&entries);
        early.finish(false);
        whole.finish(false);
        let endings = |rows: Vec<&Row>| {
            let ended =
                rows.into_iter().filter(|row| row.kind == Kind::Request && row.outcome.is_some());
            let mut lines: Vec<Vec<_>> =
                ended.map(|row| row.parts.iter().map(|part| part.line).collect()).collect();
            lines.sort();
            lines
        };
        let early = taken.iter().chain(early.rows.held()).collect();
        assert_eq!(endings(early), endings(whole.rows.held().iter().collect()));
    }
}

#[test]
fn a_call_that_timed_out_has_failed_and_one_whose_reply_may_be_missing_has_not() {
    let cancel = |id, reason| {
        tell("client", "notifications/cancelled", json!({ "requestId": id, "reason": reason }))
    };
    let mut entries = Vec::from_iter((1..=3).map(|id| ask(id, "m", json!({}))));
    entries.extend([cancel(1, "Request timed out"), cancel(2, "no longer needed")]);
    entries.extend([answer(1, json!({})), json!({ "from": "server", "gap": "the disk was full" })]);
    let mut timeline = read(&entries);
    timeline.finish(false);
    let requests = timeline.rows.held().iter().take(3);
    let shown = Vec::from_iter(requests.map(|row| (row.outcome_text().unwrap(), row.failed())));
    assert_eq!(shown, [("timed out", true), ("cancelled", false), ("unknown", false)]);
    assert_eq!(timeline.summary.failed, 1);
}

#[test]
fn the_count_of_failures_is_that_of_the_rows_however_early_they_are_taken() {
    let mut rng = fastrand::Rng::with_seed(11);
    for _ in 0..500 {
        let mut entries = Vec::new();
        for exchange in 0..12 {
            let id = rng.u64(..3);
            let reason = json!({ "requestId": id, "reason": "timeout" });
            let posts = [
                ask(id, "m", json!({})),
                tell("client", "notifications/cancelled", reason),
                entry("client", json!({ "id": id, "result": {} })),
                json!({ "from": "client", "raw": "{" }),
                json!({ "from": "client" }),
            ];
            let responses = [
                answer(id, json!({})),
                entry("server", json!({ "id": null, "error": { "code": 1, "message": "" } })),
                entry("server", json!({ "id": id, "method": "roots/list" })),
                json!({ "from": "server", "raw": "No" }),
                json!({ "from": "server" }),
            ];
            let status = rng.choice([200, 202, 307, 401]);
            let request = json!({ "exchange": exchange, "method": "POST", "path": "/mcp" });
            let response = json!({ "exchange": exchange, "status": status });
            entries.push(with(rng.choice(posts).unwrap(), "http", request));
            entries.push(with(rng.choice(responses).unwrap(), "http", response));
        }
        let (mut early, mut whole) = (Timeline::default(), read(&entries));
        for located in Reader::new(file(&entries).as_bytes()) {
            early.push(&located.unwrap(), b"");
            while rng.u8(..3) > 0 && early.rows.take().is_some() {}
        }
        early.finish(false);
        whole.finish(false);
        let failed = whole.rows.held().iter().filter(|row| row.failed()).count() as u64;
        let counts = [whole.summary.failed, early.summary.failed];
        assert_eq!(counts, [failed; 2], "{}", file(&entries));
    }
}

#[test]
fn conversations_that_never_close_are_not_kept_for_ever() {
    let entries = (0..10_000).map(|n| with(ask(1, "m", json!({})), "conn", n.to_string().into()));
    let mut timeline = Timeline::default();
    for located in Reader::new(file(&Vec::from_iter(entries)).as_bytes()) {
        timeline.push(&located.unwrap(), b"");
        while timeline.rows.take().is_some() {}
    }
    assert_eq!((timeline.summary.conversations, timeline.summary.failed), (10_000, 0));
    // Each request that was still kept comes again with its outcome.
    timeline.finish(false);
    let kept = timeline.rows.held().iter().filter(|row| row.resumed).count();
    assert!((1..=4096).contains(&kept), "{kept}");
}

/// A fixture of the row at `line`.
fn fixture(entries: &[Value], line: u64) -> String {
    let saved = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&saved, file(entries)).unwrap();
    let mut capture = Capture::open(saved.path(), false).unwrap();
    while capture.advance().unwrap() {}
    let rows = capture.timeline.rows.held();
    let chosen = rows.iter().position(|row| row.line == line).into_iter().collect();
    excerpt(&capture, chosen).unwrap().unwrap_or_default()
}

/// The lines of `entries` that it keeps.
fn kept(entries: &[Value], line: u64) -> Vec<usize> {
    let fixture = fixture(entries, line);
    let line_of = |entry: serde_json::Result<Value>| {
        let entry = entry.unwrap();
        entries.iter().position(|original| *original == entry).unwrap() + 1
    };
    serde_json::Deserializer::from_str(&fixture).into_iter().map(line_of).collect()
}

#[test]
fn a_fixture_has_the_handshake_and_what_happened_during_its_request() {
    let progress =
        |token| tell("server", "notifications/progress", json!({ "progressToken": token }));
    let call = |id| ask(id, "tools/call", json!({ "_meta": { "progressToken": id } }));
    let entries = [
        ask(1, "initialize", json!({})),
        answer(1, json!({})),
        tell("client", "notifications/initialized", json!({})),
        call(2),
        call(3),
        progress(2),
        progress(3),
        answer(2, json!({})),
        entry("server", json!({ "id": 0, "method": "elicitation/create" })),
        entry("client", json!({ "id": 0, "result": {} })),
        json!({ "from": "server", "stderr": "noise" }),
        answer(3, json!({})),
    ];
    assert_eq!(kept(&entries, 4), [1, 2, 3, 4, 6, 8]);
    assert_eq!(kept(&entries, 5), [1, 2, 3, 5, 7, 9, 10, 12]);
    assert_eq!(kept(&entries, 9), kept(&entries, 5));
    assert!(kept(&entries, 11).is_empty());
}

#[test]
fn a_fixture_has_the_earlier_rounds_of_its_request() {
    let entries = [
        ask(1, "tools/list", json!({})),
        answer(1, json!({ "nextCursor": "a" })),
        ask(2, "tools/call", json!({})),
        answer(2, json!({ "resultType": "input_required", "requestState": "s" })),
        ask(3, "tools/list", json!({ "cursor": "a" })),
        answer(3, json!({ "nextCursor": "b" })),
        ask(4, "tools/list", json!({ "cursor": "b" })),
        answer(4, json!({})),
        ask(5, "tools/call", json!({ "inputResponses": {}, "requestState": "s" })),
        answer(5, json!({})),
    ];
    assert_eq!(kept(&entries, 7), [1, 2, 5, 6, 7, 8]);
    assert_eq!(kept(&entries, 9), [3, 4, 9, 10]);
}

#[test]
fn a_fixture_has_what_brought_its_replies_about() {
    let subscribed = json!({ "_meta": { crate::protocol::meta::SUBSCRIPTION_ID: 1 } });
    let entries = [
        ask(1, "subscriptions/listen", json!({})),
        ask(2, "tools/call", json!({})),
        tell("server", "notifications/tools/list_changed", subscribed),
        answer(2, json!({})),
        ask(3, "tools/call", json!({})),
        answer(3, json!({ "taskId": "t" })),
        ask(4, "tasks/cancel", json!({ "taskId": "t" })),
        answer(4, json!({})),
        json!({ "from": "client", "raw": "{" }),
        ask(5, "tasks/get", json!({ "taskId": "t" })),
        entry("server", json!({ "id": null, "error": {} })),
        answer(5, json!({})),
    ];
    assert_eq!(kept(&entries, 1), [1, 2, 3, 4]);
    assert_eq!(kept(&entries, 10), [5, 6, 7, 8, 10, 12]);
    assert_eq!(kept(&entries, 11), [9, 11]);
}

#[test]
fn a_fixture_loses_its_noise_and_keeps_its_masks() {
    let masked = with(ask(1, "m", json!({ "key": "[masked:key]" })), "masked", true.into());
    let refusal = json!({ "from": "server", "http": { "exchange": 1, "status": 401 } });
    let post = with(masked, "http", json!({ "exchange": 1, "method": "POST" }));
    let reply = with(answer(0, json!({})), "http", json!({ "exchange": 0 }));
    let opening = with(ask(0, "initialize", json!({})), "http", json!({ "exchange": 0 }));
    let clean = [opening, reply, post, refusal];
    assert_eq!(fixture(&clean[2..], 1), "");
    let noisy = clean.clone().map(|mut entry| {
        entry["http"]["headers"] = json!({ "host": "localhost" });
        with(with(entry, "time", "2026-08-01T10:00:00Z".into()), "conn", "c".into())
    });
    assert_eq!(fixture(&noisy, 3), file(&clean));
}

#[test]
fn a_fixture_keeps_the_time_of_a_poll_that_raced_with_its_task() {
    let working = answer(1, json!({ "status": "working" }));
    let poll =
        [ask(1, "tasks/get", json!({})), with(working, "time", "2026-08-01T10:00:00Z".into())];
    assert_eq!(fixture(&poll, 1), file(&poll));
}

#[test]
fn what_a_server_announces_as_it_starts_is_part_of_the_opening() {
    let entries = [
        tell("client", "notifications/initialized", json!({})),
        ask(1, "tools/list", json!({})),
        tell("server", "notifications/tools/list_changed", json!({})),
        answer(1, json!({})),
        ask(2, "tools/call", json!({})),
        answer(2, json!({})),
    ];
    assert_eq!(kept(&entries, 5), [1, 3, 5, 6]);
}

#[test]
fn a_probe_or_an_early_call_does_not_end_the_opening() {
    for (first, expected) in
        [("tools/list", &[3, 5, 7, 8][..]), ("tools/call", &[3, 4, 5, 6, 7, 8])]
    {
        let entries = [
            ask(1, "server/discover", json!({})),
            entry("server", json!({ "id": 1, "error": { "code": -32601, "message": "" } })),
            tell("client", "notifications/initialized", json!({})),
            ask(2, first, json!({})),
            tell("server", "notifications/tools/list_changed", json!({})),
            answer(2, json!({})),
            ask(3, "tools/call", json!({})),
            answer(3, json!({})),
            ask(4, "tools/call", json!({})),
            tell("server", "notifications/tools/list_changed", json!({ "of": 4 })),
            answer(4, json!({})),
        ];
        assert_eq!(kept(&entries, 7), expected);
    }
}

#[test]
fn the_first_request_for_roots_is_part_of_the_opening_however_late_it_comes() {
    let entries = [
        tell("client", "notifications/initialized", json!({})),
        ask(1, "tools/call", json!({})),
        answer(1, json!({})),
        ask(2, "tools/call", json!({})),
        answer(2, json!({})),
        entry("server", json!({ "id": 0, "method": "roots/list" })),
        entry("client", json!({ "id": 0, "result": {} })),
        tell("server", "notifications/message", json!({})),
        ask(3, "tools/call", json!({})),
        answer(3, json!({})),
    ];
    assert_eq!(kept(&entries, 2), [1, 2, 3, 6, 7, 8]);
    assert_eq!(kept(&entries, 9), [1, 6, 7, 8, 9, 10]);
}

#[test]
fn a_fixture_says_how_the_built_in_server_was_set_up_for_its_rows() {
    let header = |testkit| json!({ "loupe": 1, "server": { "testkit": testkit } });
    let run = |testkit, id| [header(testkit), ask(id, "ping", json!({})), answer(id, json!({}))];
    let entries = [run(false, 1), run(true, 2)].concat();
    assert_eq!(kept(&entries, 2), [1, 2, 3]);
    assert_eq!(kept(&entries, 5), [4, 5, 6]);
}
