//! Stdio servers that misbehave, as shell scripts.

use std::{fs::File, io::Read, process::Command, thread};

use super::{NUMBERS, complaint, entries, printed, printed_text};
use crate::support::{Ran, Sandbox};

/// A server of 2025-06-18 with no tools. `arms` are tried first on each line that it reads.
pub fn old_server(arms: &str) -> String {
    format!(
        r#"
        say() {{ printf '{{"jsonrpc":"2.0","id":%s,%s}}\n' "$id" "$1"; }}
        while read -r line; do
            id=${{line#*'"id":'}}; id=${{id%%,*}}
            case $line in
                {arms}
                *'"initialize"'*) say '"result":{{"protocolVersion":"2025-06-18","capabilities":{{"tools":{{}}}},"serverInfo":{{"name":"old","version":"1"}}}}' ;;
                *'"tools/list"'*) say '"result":{{"tools":[]}}' ;;
                *'"ping"'*) say '"result":{{}}' ;;
                *'"id":'*'"method"'*) say '"error":{{"code":-32601,"message":"No"}}' ;;
            esac
        done"#
    )
}

/// A named pipe, `alive`, that a script holds open. The thread ends once every holder is gone.
pub fn lifeline(sandbox: &Sandbox) -> thread::JoinHandle<usize> {
    let path = sandbox.path("alive");
    assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
    thread::spawn(move || File::open(path).unwrap().read_to_end(&mut Vec::new()).unwrap())
}

fn list_tools(sandbox: &Sandbox, options: &[&str], script: &str) -> Ran {
    let call = ["call", "tools/list", "--log", "log"];
    sandbox.run(&[&call[..], options, &["--", "sh", "-c", script]].concat())
}

#[test]
fn an_old_server_may_refuse_ignore_or_die_of_the_probe() {
    for arms in ["", "*discover*) ;;", "*discover*) exit 3 ;;"] {
        let ran = list_tools(&Sandbox::new(), &[], &old_server(arms));
        assert_eq!(printed(&ran, 0).to_string(), r#"{"tools":[]}"#);
    }
}

#[test]
fn a_revision_that_the_server_does_not_speak_is_not_swapped_for_another() {
    let ran = list_tools(&Sandbox::new(), &["--revision", "2025-11-25"], &old_server(""));
    assert!(complaint(&ran).contains(r#"does not speak 2025-11-25, and offers "2025-06-18""#));
}

#[test]
fn the_servers_own_requests_are_answered() {
    let asks = r#"*tools/list*)
        echo '{"jsonrpc":"2.0","id":"a","method":"ping"}'; read -r a
        echo '{"jsonrpc":"2.0","id":"b","method":"roots/list"}'; read -r b
        say "\"result\":{\"tools\":[],\"a\":$a,\"b\":$b}" ;;"#;
    // Asking for roots that were not declared is an error-level finding.
    let result = printed(&list_tools(&Sandbox::new(), &[], &old_server(asks)), 1);
    assert_eq!(result["a"].to_string(), r#"{"jsonrpc":"2.0","id":"a","result":{}}"#);
    assert_eq!(result["b"]["error"]["code"], -32601);
}

#[test]
fn numbers_keep_their_spelling_in_both_directions() {
    let script = old_server(r#"*x/echo*) say "\"result\":$line" ;;"#);
    for revision in ["2025-06-18", "2026-07-28"] {
        let call = ["call", "x/echo", NUMBERS, "--revision", revision, "--", "sh", "-c", &script];
        let echoed = printed_text(&Sandbox::new().run(&call));
        assert!(echoed.contains(NUMBERS.trim_end_matches('}')), "{echoed}");
    }
}

#[test]
fn a_reply_may_spell_its_id_another_way() {
    let script = old_server(r#"*tools/list*) id=$id.0; say '"result":{"tools":[]}' ;;"#);
    assert_eq!(printed_text(&list_tools(&Sandbox::new(), &[], &script)), r#"{"tools":[]}"#);
}

#[test]
fn a_request_that_times_out_is_cancelled() {
    let (sandbox, options) = (Sandbox::new(), ["--timeout", "0.2", "--revision", "2026-07-28"]);
    let ran = list_tools(&sandbox, &options, "cat > /dev/null");
    assert!(complaint(&ran).contains("did not answer `tools/list`"));
    assert_eq!(entries(&sandbox, "log")[1]["message"]["method"], "notifications/cancelled");
}

#[test]
fn a_server_that_exits_is_explained() {
    let script = r"printf 'no module \033[2J API_KEY=abcdef123456\n' >&2; exit 3";
    let ran = list_tools(&Sandbox::new(), &[], script);
    let complaint = complaint(&ran);
    assert!(complaint.contains("exited with status 3") && complaint.contains("no module"));
    assert!(!ran.stderr.contains('\x1b') && !ran.stderr.contains("abcdef123456"), "{ran:#?}");
}

#[test]
fn neither_a_stubborn_server_nor_its_child_is_left() {
    let sandbox = Sandbox::new();
    let lifeline = lifeline(&sandbox);
    let script = format!("exec 3> alive; trap '' TERM; sleep 600 & {}; wait", old_server(""));
    printed(&list_tools(&sandbox, &[], &script), 0);
    assert_eq!(lifeline.join().unwrap(), 0);
}
