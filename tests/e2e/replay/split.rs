//! Captures that the recorder split into parts.

use super::*;

/// Records a session, and splits it into `parts/1.jsonl` and `parts/2.jsonl` between a request and
/// its reply. Version 0.1.0 did not number its parts.
fn split(is_numbered: bool) -> Sandbox {
    let sandbox = Sandbox::new();
    let mut client = Client::recorded(&sandbox);
    client.initialize("2025-06-18");
    for message in ["one", "two", "three"] {
        client.ask(tool("echo", json!({ "message": message })));
    }
    drop(client);
    let capture = sandbox.read("capture.jsonl");
    let lines = Vec::from_iter(capture.lines());
    let at = lines.iter().position(|line| line.contains(r#""text":"two""#)).unwrap();
    let mut header: Value = serde_json::from_str(lines[0]).unwrap();
    if is_numbered {
        header["part"] = 2.into();
    }
    let gap = json!({ "from": "server", "gap": "this run's earlier entries are in another file" });
    sandbox.write("parts/1.jsonl", lines[..at].join("\n") + "\n");
    sandbox.write("parts/2.jsonl", format!("{header}\n{gap}\n{}\n", lines[at..].join("\n")));
    sandbox
}

#[test]
fn the_parts_are_replayed_and_mocked_as_one_run() {
    for sandbox in [split(true), split(false)] {
        for paths in [&["parts"][..], &["parts/2.jsonl", "parts/1.jsonl"]] {
            let ran = replay(&sandbox, paths);
            assert_says(&ran, 0, &["4 messages", "continued in", "1 passed"]);
            assert!(!ran.stdout.contains("missing"), "{ran:?}");
            let mock = [&["capture.jsonl", "--", BINARY, "mock"], paths].concat();
            assert_says(&replay(&sandbox, &mock), 0, &["4 messages"]);
        }
        assert_says(&sandbox.run(&["mock", "parts", "capture.jsonl"]), 2, &["separate recordings"]);
    }
}

#[test]
fn a_failure_is_reported_and_updated_in_its_own_part() {
    let sandbox = split(true);
    let parts = ["parts/1.jsonl", "parts/2.jsonl"];
    let right = parts.map(|part| sandbox.read(part));
    for (part, text) in parts.iter().zip(&right) {
        sandbox.write(part, text.replace(r#""text":""#, r#""text":"not "#));
    }
    assert_says(&replay(&sandbox, &["parts"]), 1, &["1.jsonl:6:", "2.jsonl:3:", "2.jsonl:5:"]);
    assert_says(&replay(&sandbox, &["parts", "--update"]), 0, &["3 changes"]);
    assert_eq!(parts.map(|part| sandbox.read(part)), right);
}

#[test]
fn a_later_part_alone_is_called_that_and_is_not_updated() {
    let sandbox = split(false);
    let before = sandbox.read("parts/2.jsonl");
    assert_says(&replay(&sandbox, &["parts/2.jsonl", "--update"]), 2, &["a later part"]);
    assert_eq!(sandbox.read("parts/2.jsonl"), before);
}
