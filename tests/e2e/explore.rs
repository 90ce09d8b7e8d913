//! `list`, `run` and `shell`, without a terminal.

use serde_json::Value;

use crate::{
    call::{complaint, printed},
    http::Listening,
    support::{BINARY, Ran, Sandbox},
};

const ERAS: [&str; 2] = ["2025-11-25", "2026-07-28"];

/// Runs a command line on the built-in server with its test kit.
fn loupe(sandbox: &Sandbox, line: &str) -> Ran {
    sandbox.run(&Vec::from_iter(line.split(' ').chain(["--testkit"])))
}

#[track_caller]
fn output(ran: &Ran) -> &str {
    assert_eq!(ran.status, Some(0), "{ran:#?}");
    ran.stdout.trim_end()
}

fn squeezed(line: &str) -> String {
    Vec::from_iter(line.split_whitespace()).join(" ")
}

#[test]
fn every_page_is_listed_with_a_line_for_each_item() {
    let sandbox = Sandbox::new();
    let all = printed(&loupe(&sandbox, "list --json"), 0);
    let count = |kind: &str| all[kind].as_array().unwrap().len();
    let tools = loupe(&sandbox, "list tools --page-size 3");
    assert_eq!(output(&tools).lines().count(), count("tools"));
    assert!(
        tools
            .stdout
            .lines()
            .map(squeezed)
            .any(|it| it.starts_with("greet name:string Greets at once,"))
    );
    let kinds = ["tools", "prompts", "resources", "resourceTemplates"];
    let headings_and_gaps = 2 * kinds.len() - 1;
    let lines = output(&loupe(&sandbox, "list")).lines().count();
    assert_eq!(lines, kinds.map(count).iter().sum::<usize>() + headings_and_gaps);
}

#[test]
fn the_example_of_an_explanation_runs() {
    let sandbox = Sandbox::new();
    let ran = loupe(&sandbox, "list tool greet");
    assert!(squeezed(output(&ran)).contains("name: string, required Who to greet."), "{ran:#?}");
    let example = output(&ran).lines().last().unwrap().trim().strip_prefix("mcp-loupe ").unwrap();
    assert_eq!(output(&sandbox.run(&Vec::from_iter(example.split(' ')))), "Hello, NAME!");
}

#[test]
fn tools_prompts_resources_and_templates_are_run_alike() {
    let sandbox = Sandbox::new();
    sandbox.write("name.txt", "\u{feff}Ada");
    for (line, expected) in [
        ("run greet name=007", "Hello, 007!"),
        ("run tool greet name=@name.txt", "Hello, Ada!"),
        ("run greet name=\x1b[2J\tb\r\nc", "Hello, \\u{1b}[2J\tb\nc!"),
        ("run test_prompt_with_arguments arg1=1 arg2=b", "user: "),
        ("run test://static-text", "static text"),
        ("run test://template/{id}/data id=a/b", "a/b"),
    ] {
        let ran = loupe(&sandbox, line);
        assert!(output(&ran).contains(expected), "{ran:#?}");
    }
    assert_eq!(
        printed(&loupe(&sandbox, "run greet name=A --json"), 0)["content"][0]["text"],
        "Hello, A!"
    );
    assert_eq!(loupe(&sandbox, "run test_error_handling").status, Some(1));
}

#[test]
fn a_mistake_gets_the_nearest_name_and_calls_nothing() {
    for (line, cause) in [
        ("run gret name=A", "did you mean `greet`"),
        ("run greet nmae=A", "did you mean `name`"),
        ("run slow_compute seconds=soon", "type number"),
        ("run greet node server.js", "-- COMMAND"),
        ("list node server.js", "-- COMMAND"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("log", "");
        let ran = loupe(&sandbox, &format!("{line} --log log"));
        assert!(complaint(&ran).contains(cause), "{ran:#?}");
        assert!(!sandbox.read("log").contains("tools/call"));
    }
}

#[test]
fn media_are_described_or_saved_as_new_files() {
    let sandbox = Sandbox::new();
    assert!(output(&loupe(&sandbox, "run test_image_content")).starts_with("[image, image/png, "));
    sandbox.write("out/image-1.png", "mine");
    output(&loupe(&sandbox, "run test_image_content --save out"));
    assert!(std::fs::read(sandbox.path("out/image-2.png")).unwrap().starts_with(b"\x89PNG"));
    assert_eq!(sandbox.read("out/image-1.png"), "mine");
}

#[test]
fn questions_are_answered_from_the_options_in_both_eras() {
    for revision in ERAS {
        let sandbox = Sandbox::new();
        sandbox.write("a root/file", "");
        let tool = "test_input_required_result_multiple_inputs";
        let answers =
            ["--answer", "name=007", "--sample", "Hi", "--root", "a root", "--revision", revision];
        let call = ["call", "tools/call", &format!(r#"{{"name":"{tool}"}}"#), "--testkit"];
        for command in [&["run", tool, "--testkit", "--json"], &call] {
            let result = printed(&sandbox.run(&[&command[..], &answers].concat()), 0);
            let given: Value =
                serde_json::from_str(result["content"][0]["text"].as_str().unwrap()).unwrap();
            assert_eq!(given["user_name"]["content"]["name"], "007");
            assert_eq!(given["greeting"]["content"]["text"], "Hi");
            assert!(
                given["client_roots"]["roots"][0]["uri"].as_str().unwrap().ends_with("/a%20root")
            );
        }
    }
}

#[test]
fn what_has_no_answer_is_declined_and_the_option_is_named() {
    for revision in ERAS {
        for (line, status, shown, noted) in [
            (
                "test_elicitation message=Who?",
                0,
                "decline",
                "--answer username=<string> --answer email",
            ),
            (
                "test_elicitation message=Who? --answer email=a",
                0,
                "decline",
                "with --answer username",
            ),
            ("test_elicitation_sep1034_defaults --answer age=old", 0, "decline", "type integer"),
            (
                "test_elicitation_sep1034_defaults --answer age=7",
                0,
                r#"{"age":7,"name":"John Doe""#,
                "",
            ),
            ("test_elicitation_sep1034_defaults --answer age=7 --answer nmae=A", 0, "John", "nmae"),
            ("test_elicitation_url", 0, "decline", "https://example.com/sign-in"),
            ("test_sampling prompt=Hi", 1, "", "--sample TEXT"),
            ("test_input_required_result_list_roots", 0, "[]", "--root DIR"),
        ] {
            let ran = loupe(&Sandbox::new(), &format!("run {line} --revision {revision}"));
            let is_right = ran.stdout.contains(shown) && ran.stderr.contains(noted);
            assert!(ran.status == Some(status) && is_right, "{line} in {revision}: {ran:#?}");
        }
    }
}

#[test]
fn tasks_are_followed_and_log_messages_shown() {
    let sandbox = Sandbox::new();
    assert_eq!(output(&loupe(&sandbox, "run slow_compute seconds=0.3")), "Computed for 0.3 s.");
    assert!(
        output(&loupe(&sandbox, "run multi_input --answer name=Ada --answer confirm=n"))
            .contains("Ada")
    );
    assert_eq!(loupe(&sandbox, "run failing_job").status, Some(1));
    for revision in ERAS {
        let ran = loupe(&sandbox, &format!("run test_logging_tool --revision {revision}"));
        assert!(
            ran.stderr.contains("] Info message\n") && !ran.stderr.contains("Debug"),
            "{ran:#?}"
        );
    }
}

#[test]
fn a_script_is_one_conversation_whose_capture_replays() {
    let script = "\u{feff}# A note\r\n\r\nadd_note title='A fire' body=Hot\r\necho message=$.name\r\n\
                  call tools/call {\"name\": \"echo\", \"arguments\": {\"message\": \"raw\"}}\n$.content[0].type\nexit\nnever";
    for revision in ERAS {
        let sandbox = Sandbox::new();
        let shell = ["shell", "--log", "log", "--revision", revision, "--", BINARY, "serve", "-q"];
        let ran = sandbox.feed(&shell, script);
        assert!(
            output(&ran).contains("}\na-fire\n{") && output(&ran).ends_with("}\ntext"),
            "{ran:#?}"
        );
        output(&Sandbox::new().run(&[
            "replay",
            sandbox.path("log").to_str().unwrap(),
            "--",
            BINARY,
            "serve",
            "-q",
        ]));
    }
}

#[test]
fn a_script_goes_on_after_a_failed_call_but_not_after_a_mistake() {
    let sandbox = Sandbox::new();
    let ran = sandbox.feed(&["shell", "--testkit"], "test_error_handling\ngreet name=A\n");
    assert!(ran.status == Some(1) && ran.stdout.ends_with("Hello, A!\n"), "{ran:#?}");
    let ran = sandbox.feed(
        &["shell", "--testkit"],
        "greet name=A\ntest_error_handling\ngreet name=$\ngreet name=B",
    );
    assert!(complaint(&ran).contains("line 3") && !ran.stdout.contains("Hello, B"), "{ran:#?}");
}

#[test]
fn a_call_without_a_result_neither_stops_a_script_nor_leaves_an_earlier_result() {
    for revision in ERAS {
        let shell = ["shell", "--testkit", "--revision", revision];
        let script = "test_sampling prompt=Hi\ngreet name=A\ntest_sampling prompt=Hi\ngreet name=$";
        let ran = Sandbox::new().feed(&shell, script);
        assert!(complaint(&ran).contains("line 4: there is no `$`"), "{ran:#?}");
        assert_eq!(ran.stdout.matches("Hello, ").count(), 1, "{ran:#?}");
    }
}

#[test]
fn a_mistake_in_a_script_gets_advice_that_fits_the_shell() {
    for (line, cause) in [("greet name=@-\nAda", "@FILE"), ("greet name=Ada King", "quote")] {
        let ran = Sandbox::new().feed(&["shell", "--testkit"], line);
        assert!(complaint(&ran).contains(cause) && !ran.stderr.contains("--url"), "{ran:#?}");
    }
}

#[test]
fn a_shell_reaches_an_http_server_in_both_eras() {
    let sandbox = Sandbox::new();
    let server = Listening::start(&sandbox, &["serve", "--testkit"]);
    for revision in ERAS {
        let shell = ["shell", "--url", &server.url, "--revision", revision, "--answer", "name=Ada"];
        let ran = sandbox.feed(
            &shell,
            "test_streaming_elicitation\ntest_header_parameter region=Zürich\n$.region",
        );
        assert!(
            output(&ran).starts_with("Hello, Ada!") && output(&ran).ends_with("\nZürich"),
            "{ran:#?}"
        );
    }
}

#[cfg(unix)]
mod scripted {
    use std::io::{BufRead, BufReader};

    use rustix::process::{Pid, Signal, kill_process};

    use super::*;
    use crate::call::scripts::old_server;

    const ONE_TOOL: &str = r#"*tools/list*) say '"result":{"tools":[{"name":"t","inputSchema":{"type":"object"}}]}' ;;"#;

    fn on_script(args: &[&str], script: &str) -> Ran {
        Sandbox::new().run(&[args, &["--", "sh", "-c", script]].concat())
    }

    #[test]
    fn an_example_repeats_no_part_of_a_secret() {
        let script = old_server(ONE_TOOL);
        let target =
            ["--env", "DB_PASS=it's tail1", "--", "sh", "-c", &script, "--password", "a'tail2"];
        let ran = Sandbox::new().run(&[&["list", "tools", "t"], &target[..]].concat());
        assert!(
            output(&ran).contains("--password '[masked:") && !ran.stdout.contains("tail"),
            "{ran:#?}"
        );
    }

    #[test]
    fn a_page_that_comes_round_again_is_listed_once() {
        for (cursor, status) in [("", 0), ("a", 1)] {
            let arms = ONE_TOOL.replace("}]}", &format!(r#"}}],"nextCursor":"{cursor}"}}"#));
            let ran = on_script(&["list"], &old_server(&arms));
            assert_eq!((ran.status, &*ran.stdout), (Some(status), "t\n"), "{ran:#?}");
        }
    }

    #[test]
    fn the_shell_lists_what_there_is_now_without_being_told_of_a_change() {
        let arms = ONE_TOOL.replace(r#""t""#, r#""t'$((n += 1))'""#);
        let ran =
            Sandbox::new().feed(&["shell", "--", "sh", "-c", &old_server(&arms)], "list\nlist");
        assert_eq!(output(&ran), "t1\nt2");
    }

    #[test]
    fn a_task_may_outlast_the_time_limit_after_its_question() {
        let task = r#""taskId":"a","status":"input_required","ttl":null,"createdAt":"2026-01-01T00:00:00Z","lastUpdatedAt":"2026-01-01T00:00:00Z""#;
        let arms = format!(
            r#"{ONE_TOOL} *tools/call*) say '"result":{{"task":{{{task}}}}}' ;;
            *tasks/result*) sleep 3; say '"result":{{"content":[{{"type":"text","text":"Done"}}]}}' ;;"#
        );
        let ran = on_script(&["run", "t", "--timeout", "2"], &old_server(&arms));
        assert_eq!(ran.stdout, "Done\n", "{ran:#?}");
    }

    #[test]
    fn what_the_probe_provoked_is_shown_only_on_request() {
        for ending in [r#"say '"error":{"code":-32602,"message":"No"}'"#, "exit 1"] {
            let arms =
                format!("*discover*) printf 'Failed to validate\\nnoise\\n' >&2; {ending} ;;");
            let script = format!("echo Started >&2; {}", old_server(&arms));
            let ran = on_script(&["list"], &script);
            assert_eq!(
                (ran.status, ran.stderr.split("note: ").next()),
                (Some(0), Some("Started\n"))
            );
            assert_eq!(ran.stderr.contains("started twice"), ending == "exit 1");
            assert!(!on_script(&["call", "tools/list"], &script).stderr.contains("validate"));
            assert!(on_script(&["list", "-v"], &script).stderr.contains("noise"));
        }
    }

    #[test]
    fn complaints_stay_hidden_when_they_come_with_the_replies() {
        let arms = r#"*discover*) read -r next; echo Failed to validate >&2; seq 300 >&2; say '"error":{"code":-32602,"message":"No"}'
            id=2; say '"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"slow","version":"1"}}' ;;"#;
        assert_eq!(on_script(&["list"], &old_server(arms)).stderr, "");
    }

    #[test]
    fn an_error_level_finding_is_never_hidden() {
        for command in [&["list", "-q"][..], &["call", "tools/list", "-q"]] {
            let ran =
                on_script(command, &format!("echo Hello; echo Started >&2; {}", old_server("")));
            assert!(
                ran.stderr.starts_with("error[stray-output]") && ran.status == Some(1),
                "{ran:#?}"
            );
            assert!(!ran.stderr.contains("Started"));
        }
    }

    #[test]
    fn progress_extends_the_time_limit() {
        let arms = r#"*tools/call*) for step in $(seq 40); do sleep 0.1
            echo '{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":1,"progress":'$step'}}'
            done; say '"result":{"content":[{"type":"text","text":"Done"}]}' ;;"#;
        let ran =
            on_script(&["run", "t", "--timeout", "3"], &old_server(&format!("{ONE_TOOL} {arms}")));
        assert_eq!(output(&ran), "Done");
    }

    #[test]
    fn ctrl_c_cancels_the_call() {
        let sandbox = Sandbox::new();
        let script = old_server(&format!("{ONE_TOOL} *tools/call*) echo Called >&2 ;;"));
        let mut child = sandbox
            .command(&["run", "t", "--log", "log", "--", "sh", "-c", &script])
            .spawn()
            .unwrap();
        let mut stderr = BufReader::new(child.stderr.take().unwrap()).lines();
        stderr.find(|line| line.as_ref().unwrap() == "Called").unwrap().unwrap();
        kill_process(Pid::from_child(&child), Signal::INT).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(2));
        assert!(sandbox.read("log").contains("notifications/cancelled"));
    }
}
