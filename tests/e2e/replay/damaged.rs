//! Captures that a crash, a fault or a limit has left incomplete.

use super::*;
use crate::support::tool_call;

#[test]
fn a_capture_is_read_up_to_where_it_was_cut() {
    let (header, torn) = (r#"{"loupe":1,"pid":7}"#, r#"{"from":"server","time":"2027-"#);
    let ran = replay_text(&[header, PING, PONG, PING, torn].join("\n"));
    assert_says(&ran, 0, &["line 5: the recording was cut short"]);
}

#[test]
fn faults_and_oversized_frames_are_left_out() {
    let injected = PONG.replace("{}}", r#"{"made":"up"}},"injected":"ping:set""#);
    let garbage = r#"{"from":"server","raw":"garbage","injected":"ping:garbage"}"#;
    let cut = r#"{"from":"client","raw":"{\"id\":9,","cut":99999999}"#;
    let refusal = r#"{"from":"server","message":{"jsonrpc":"2.0","id":9,"error":{"code":-32600}}}"#;
    let ran = replay_text(&[PING, garbage, &injected, cut, refusal, PING, PONG].join("\n"));
    assert_says(&ran, 0, &["left out", ": 3"]);
}

#[test]
fn a_reply_that_a_fault_only_held_up_is_compared_and_mocked() {
    let sandbox = Sandbox::new();
    let call = tool_call(1, "echo", json!({ "message": "hi" }));
    let faults = ["--fault=*:delay=1ms", "--fault=tools/call:split"];
    sandbox.feed(&[&["serve", "--log=f.jsonl"], &faults[..]].concat(), format!("{call}\n"));
    assert_says(
        &replay(&sandbox, &["f.jsonl", "--", BINARY, "mock", "f.jsonl"]),
        0,
        &["1 message"],
    );
    sandbox.write("f.jsonl", sandbox.read("f.jsonl").replace(r#""text":"hi""#, r#""text":"ho""#));
    assert_says(&replay(&sandbox, &["f.jsonl"]), 1, &["at /result/content/0/text"]);
}

#[test]
fn a_capture_with_faults_on_notifications_and_questions_replays() {
    for action in ["drop", "duplicate", "remove=/params/total", "garbage"] {
        let progress = format!("--fault=notifications/progress,nth=2:{action}");
        let logs = "--fault=notifications/message:drop";
        let sandbox = Sandbox::new();
        let questions = "--fault=elicitation/create:set=/params/message=7";
        let serve = ["serve", "--testkit", "--log=f.jsonl", &progress, logs, questions];
        let mut talk = Talk::start(sandbox.command(&serve));
        let mut call = tool_call(1, "test_tool_with_progress", json!({}));
        call["params"]["_meta"]["progressToken"] = 1.into();
        talk.send(call);
        let mut call = tool_call(2, "test_logging_tool", json!({}));
        call["params"]["_meta"]["io.modelcontextprotocol/logLevel"] = "alert".into();
        talk.send(call);
        talk.finish();

        let mut client = Client::start(&sandbox, &serve);
        client.initialize("2025-06-18");
        let question = client.ask(tool("test_streaming_elicitation", json!({})));
        client.ask(json!({ "id": question["id"], "result": ada() }));
        drop(client);
        assert_says(&replay(&sandbox, &["f.jsonl"]), 0, &["left out"]);
    }
}

#[test]
fn a_reply_whose_request_was_lost_in_a_gap_is_not_expected() {
    let gap = r#"{"from":"server","gap":"the disk was full"}"#;
    let ran = replay_text(&[PING, PONG, gap, &PONG.replace('1', "2"), PING, PONG].join("\n"));
    assert_says(&ran, 0, &["2 messages", "the disk was full"]);
}

#[test]
fn a_gap_excuses_only_the_conversations_that_span_it() {
    let gap = r#"{"from":"server","gap":"the disk was full"}"#;
    let closed = r#"{"from":"client","closed":"done"}"#;
    // The server answers this too, and the fixture has no reply for it.
    let extra = &PING.replace('1', "2");
    assert_says(&replay_text(&[PING, PONG, extra, gap, PING, PONG].join("\n")), 0, &[]);
    for lines in [
        &[gap, PING, PONG, extra][..],
        &[PING, PONG, gap, closed, PING, PONG, extra],
        &[PING, PONG, extra, closed, PING, PONG, gap],
    ] {
        assert_says(&replay_text(&lines.join("\n")), 1, &["an unexpected message"]);
    }
}
