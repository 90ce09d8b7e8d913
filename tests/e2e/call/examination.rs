//! `check TARGET`.

use serde_json::{Value, json};

use super::{REVISIONS, canned, complaint, printed, scripts::old_server};
use crate::{
    http::Listening,
    support::{BINARY, Ran, Sandbox},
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
fn an_undeclared_list_is_a_fault_only_if_it_has_items() {
    for (prompts, status, expected) in
        [("[]", 0, &[][..]), (r#"[{"name":"a"}]"#, 1, &["undeclared-capability"])]
    {
        let arms = format!(r#"*prompts/list*) say '"result":{{"prompts":{prompts}}}' ;;"#);
        assert_eq!(rules(&check_script(&old_server(&arms), status)), expected);
    }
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
        assert_eq!(ran.stdout, "");
    }
}
