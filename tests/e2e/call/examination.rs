//! `check TARGET`.

use serde_json::{Value, json};

use super::{REVISIONS, canned, complaint, printed, scripts::old_server};
use crate::{
    http::Listening,
    support::{BINARY, Ran, Sandbox, json_lines},
};

fn check(sandbox: &Sandbox, target: &[&str]) -> Ran {
    sandbox.run(&[&["check", "--format", "json"], target].concat())
}

fn check_script(script: &str, status: i32) -> Value {
    printed(&check(&Sandbox::new(), &["--", "sh", "-c", script]), status)
}

fn rules(report: &Value) -> Vec<&str> {
    report["findings"].as_array().unwrap().iter().map(|it| it["rule"].as_str().unwrap()).collect()
}

#[test]
fn our_own_server_draws_no_finding_and_has_no_tool_called() {
    let sandbox = Sandbox::new();
    let server = Listening::start(&sandbox, &["serve", "--page-size", "2"]);
    let stdio = ["--", BINARY, "serve", "--page-size", "2", "--log", "log"];
    for target in [&stdio[..], &["--url", &server.url]] {
        let report = printed(&check(&sandbox, target), 0);
        assert_eq!(report["findings"], json!([]));
        assert_eq!(report["server"]["revisions"], json!(REVISIONS));
        let answers = &report["server"]["answers"];
        assert!(answers["tools/list"].as_str().unwrap().ends_with(" pages"));
        assert_eq!(answers["unknown method"], "error -32601");
        assert_eq!(answers["missing _meta"], "error -32602");
        assert_eq!(answers["invalid request"], "error -32600");
        assert_eq!(answers["not JSON"], "error -32700");
    }
    assert!(!sandbox.read("log").contains(r#""method":"tools/call""#));
}

#[test]
fn a_fault_in_every_conversation_is_one_finding_without_its_secret() {
    let script = format!("echo 'Ready, API_KEY=abcdef123456'; {}", old_server(""));
    let ran = Sandbox::new().run(&["check", "--", "sh", "-c", &script]);
    assert_eq!((ran.status, ran.stdout.matches("error[").count()), (Some(1), 1), "{ran:#?}");
    assert!(ran.stdout.contains("error[stray-output]") && !ran.stdout.contains("abcdef123456"));
}

#[test]
fn a_secret_is_judged_as_it_was_sent_and_is_not_shown() {
    let secret = "ghp_R8kq2LmZ7xW4vN9bT3cY6dF1hJ5sA0eUgP2o";
    let tools = ["a", "b"].map(|end| {
        json!({ "name": format!("{secret}.{end}"), "inputSchema": { "type": "object", "properties": {} } })
    });
    let script =
        old_server(&format!(r#"*tools/list*) say '"result":{}' ;;"#, json!({ "tools": tools })));
    for format in ["text", "json"] {
        let ran = Sandbox::new().run(&["check", "--format", format, "--", "sh", "-c", &script]);
        assert!(ran.stdout.contains("tool-name") && !ran.stdout.contains(&secret[8..]), "{ran:#?}");
    }
}

#[test]
fn a_missing_ping_and_lists_that_get_no_answer_are_one_finding_each() {
    let report = check_script(
        &old_server(r#"*'"ping"'*) say '"error":{"code":-32601,"message":"No"}' ;;"#),
        1,
    );
    assert_eq!(rules(&report), ["unimplemented-method"]);
    assert_eq!(report["findings"][0]["message"], "the server does not know `ping`");
    let report = check_script(&old_server("*prompts/*|*resources/list*) ;;"), 0);
    assert_eq!(rules(&report), ["timed-out"]);
    assert!(report["findings"][0]["message"].as_str().unwrap().contains("is not declared"));
}

#[test]
fn an_undeclared_list_is_a_fault_only_if_it_has_items() {
    for (prompts, status, expected) in
        [("[]", 0, &[][..]), (r#"[{"name":"a"}]"#, 1, &["undeclared-capability"])]
    {
        let arms = format!(r#"*prompts/list*) say '"result":{{"prompts":{prompts}}}' ;;"#);
        assert_eq!(rules(&check_script(&old_server(&arms), status)), expected);
    }
}

#[test]
fn repeating_the_handshake_draws_no_finding() {
    let report = check_script(&old_server("").replace(r#"{"tools":{}}"#, "{}"), 0);
    assert_eq!(rules(&report), [""; 0]);
}

#[test]
fn a_cursor_that_comes_round_again_is_a_finding() {
    let arms = r#"*tools/list*) say '"result":{"tools":[],"nextCursor":"a"}' ;;"#;
    let report = check_script(&old_server(arms), 0);
    assert_eq!(rules(&report), ["endless-pages"]);
    assert_eq!(report["server"]["revisions"], json!(["2025-06-18"]));
}

#[test]
fn a_number_too_large_for_a_float_hides_no_tool() {
    let tools = r#"[{"name":"a","inputSchema":{"type":"object","maxProperties":1e999}}]"#;
    let arms = format!(r#"*tools/list*) say '"result":{{"tools":{tools}}}' ;;"#);
    let answers = &check_script(&old_server(&arms), 0)["server"]["answers"];
    assert_eq!(answers["tools/list"], "1 listed");
    assert_eq!(answers["invalid request"], "error -32601 (No); expected -32600");
}

#[test]
fn a_list_without_an_end_is_given_up() {
    let arms = r#"*tools/list*) say "\"result\":{\"tools\":[],\"nextCursor\":\"$id\"}" ;;"#;
    let answer = &check_script(&old_server(arms), 0)["server"]["answers"]["tools/list"];
    assert_eq!(answer, "0 listed on 1000 pages, without reaching the last page");
}

#[test]
fn a_list_that_cannot_be_read_fails_the_check() {
    for (arms, cause) in [
        ("*tools/list*) echo KeyError >&2; exit 1 ;;", "KeyError"),
        (r#"*tools/list*) say '"error":{"code":-32603,"message":"Oops"}' ;;"#, "Oops"),
    ] {
        let report = check_script(&old_server(arms), 1);
        assert!(report["server"]["failures"]["tools/list"].as_str().unwrap().contains(cause));
    }
}

#[test]
fn a_server_that_dies_of_a_bad_frame_is_reported() {
    let report = check_script(&old_server("*'not JSON'*) exit 4 ;;"), 0);
    assert_eq!(report["server"]["answers"]["not JSON"], "the server exited with status 4");
    let message = report["findings"][0]["message"].as_str().unwrap();
    assert!(message.starts_with("after `check` sent a line that is not JSON on purpose"));
}

#[test]
fn a_server_that_cannot_start_is_explained() {
    let url = canned::serve(|mut request| {
        request.answer("401 Unauthorized\r\nwww-authenticate: Bearer realm=\"shop\"", "");
    });
    for (target, causes) in [
        (&["--", "no-such-server"][..], ["no-such-server", "command not found"]),
        (&["--", "sh", "-c", "echo no module >&2; exit 3"], ["status 3", "no module"]),
        (&["--timeout", "0.1", "--", "sh", "-c", "cat > /dev/null"], ["not answer", "initialize"]),
        (&["--url", &url], ["401", r#"realm="shop""#]),
    ] {
        let ran = check(&Sandbox::new(), target);
        assert!(causes.iter().all(|cause| complaint(&ran).contains(cause)), "{ran:#?}");
        assert_eq!(printed(&ran, 2)["findings"][0]["severity"], "error");
    }
}

#[test]
fn a_fault_of_the_process_is_named() {
    let server = old_server("");
    let lsp = r"while read -r line; do case $line in Content-Length*) printf 'Content-Length: 2\r\n\r\n{}' ;; esac; done";
    for (script, status, rule, cause) in [
        (format!("{server}; sleep 60"), 0, "outlives-input", "the server was still running"),
        (format!("sleep 60 & {server}"), 0, "outlives-input", "a process that the server started"),
        (format!("out=$({server}); echo \"$out\""), 2, "unflushed-output", "stdin was closed"),
        (
            old_server(r#"*accented*) id='"accented Ã© é"'; say '"result":{}' ;;"#),
            1,
            "wrong-encoding",
            "Ã©",
        ),
        (old_server(r#"*'"id":0,'*) ;;"#), 0, "refused-id", "the id 0"),
        (old_server(r#"*'"plain"'*) id=null; say '"result":{}' ;;"#), 0, "refused-id", "plain"),
        (old_server("*padding*) exit 1 ;;"), 0, "long-line-lost", "100 kB"),
        (lsp.into(), 2, "lsp-framing", "Content-Length"),
        ("echo 'Listening on port 80' >&2; cat >/dev/null".into(), 2, "failed-handshake", "HTTP"),
        ("exec env no-such-interpreter".into(), 2, "server-crash", "not on its PATH"),
        ("cat settings.json".into(), 2, "server-crash", "its working folder was /"),
    ] {
        let timeout = if status == 2 { "2" } else { "30" };
        let ran = check(&Sandbox::new(), &["--timeout", timeout, "--", "sh", "-c", &script]);
        let report = printed(&ran, status);
        assert_eq!(rules(&report), [rule], "{report:#}");
        assert!(report["findings"][0]["message"].as_str().unwrap().contains(cause), "{report:#}");
    }
}

#[test]
fn a_launcher_may_exit_while_its_child_serves() {
    let script = format!("exec 3<&0; (sleep 1; {}) <&3 &", old_server(""));
    assert_eq!(rules(&check_script(&script, 0)), [""; 0]);
}

#[test]
fn a_server_is_started_twice_and_never_twice_at_once() {
    let script = format!("mkdir lock || exit 1; echo >> starts; {BINARY} serve -q; rmdir lock");
    for (options, starts) in [(&[][..], 2), (&["--revision", "2025-06-18"], 1)] {
        let sandbox = Sandbox::new();
        let report =
            printed(&check(&sandbox, &[options, &["--", "sh", "-c", &script]].concat()), 0);
        assert_eq!((rules(&report), sandbox.read("starts").len()), (vec![], starts));
    }
}

#[test]
fn a_capable_client_is_listed_for_too() {
    let tools =
        r#"[{"name":"a","description":"A.","inputSchema":{"type":"object","properties":{}}}]"#;
    let arms = r#"*tools/list*) say "\"result\":{\"tools\":${tools:-[]}}" ;;"#;
    let remember = format!("case $line in *sampling*) tools='{tools}' ;; esac; case $line in");
    let report = check_script(&old_server(arms).replace("case $line in", &remember), 0);
    let answer = report["server"]["answers"]["tools/list"].as_str().unwrap();
    assert!(answer.starts_with("1 listed; 0 to a client"), "{answer}");
}

#[test]
fn the_log_is_a_contract_that_says_how_the_server_was_started() {
    let (sandbox, server) = (Sandbox::new(), old_server(""));
    let target = ["--env", "SHOP_TOKEN=abcdef123456", "--", "sh", "-c", &server];
    printed(&check(&sandbox, &[&["--log", "log"], &target[..]].concat()), 0);
    let started = &json_lines(&sandbox.read("log"))[1]["started"];
    assert_eq!(started["command"], json!(["sh", "-c", server]));
    assert!(started["variables"].as_array().unwrap().contains(&json!("SHOP_TOKEN")));
    assert!(!sandbox.read("log").contains("abcdef123456"));
    let shown = sandbox.run(&["show", "log"]).stdout;
    let labels = shown.lines().skip(1).take(4).map(|row| row.split_whitespace().nth(3).unwrap());
    assert_eq!(Vec::from_iter(labels), ["command", "folder", "PATH", "variables"]);

    assert_eq!(printed(&check(&sandbox, &["log"]), 0)["findings"], json!([]));
    let replay = |server: &str| sandbox.run(&["replay", "log", "--", "sh", "-c", server]).status;
    assert_eq!(replay(&server), Some(0));
    assert_eq!(replay(&old_server(r#"*tools/list*) say '"result":{"tools":[7]}' ;;"#)), Some(1));
}

#[test]
fn a_capture_of_a_crash_is_an_error_that_quotes_it() {
    let crash = r"printf 'Error: no key\n    at main (a.js:1)\nNode.js v22\n' >&2; exit 1";
    for (command, cause) in
        [(&["sh", "-c", crash][..], "Error: no key"), (&["no-such-server"], "PATH")]
    {
        let sandbox = Sandbox::new();
        let ping = r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#;
        sandbox.feed(&[&["tap", "--log", "log", "--"], command].concat(), format!("{ping}\n"));
        let report = printed(&check(&sandbox, &["log"]), 1);
        assert_eq!(rules(&report), ["server-crash"]);
        assert!(report["findings"][0]["message"].as_str().unwrap().contains(cause), "{report:#}");
    }
}

#[test]
fn an_option_without_effect_is_refused_unless_a_variable_sets_it() {
    for words in [
        "call ping --testkit -- true",
        "call ping --tz UTC --url http://127.0.0.1:1/mcp",
        "check --revision 2025-11-25 log",
        "serve --rate-limit 5",
        "serve --hue-id 7",
        "tap --log a --log-dir b -- true",
        "show log --log-dir b",
        "login --client-secret a --forget https://example.com/mcp",
    ] {
        let ran = Sandbox::new().run(&Vec::from_iter(words.split(' ')));
        assert!(complaint(&ran).contains("has no effect"), "{words}: {ran:#?}");
    }
    let sandbox = Sandbox::new();
    let mut call = sandbox.command(&["call", "ping", "--", "sh", "-c", &old_server("")]);
    assert!(call.env("MCP_LOUPE_TESTKIT", "1").output().unwrap().status.success());
}
