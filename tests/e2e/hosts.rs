//! What hosts make of a server, and servers from hosts' settings.

use serde_json::{Value, json};

use crate::{
    http::Listening,
    support::{BINARY, Ran, Sandbox},
};

/// A capture in which these pages of tools are listed, and the first tool gives this result.
fn capture(pages: &[Value], result: Option<Value>) -> String {
    let mut lines = String::new();
    let mut exchange = |id, method, params: Value, result: &Value| {
        let request = json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params });
        let reply = json!({ "jsonrpc": "2.0", "id": id, "result": result });
        lines += &format!("{}\n", json!({ "from": "client", "message": request }));
        lines += &format!("{}\n", json!({ "from": "server", "message": reply }));
    };
    for (index, tools) in pages.iter().enumerate() {
        let params = if index == 0 { json!({}) } else { json!({ "cursor": index.to_string() }) };
        let mut page = json!({ "tools": tools });
        if index + 1 < pages.len() {
            page["nextCursor"] = (index + 1).to_string().into();
        }
        exchange(index, "tools/list", params, &page);
    }
    if let Some(result) = result {
        exchange(pages.len(), "tools/call", json!({ "name": pages[0][0]["name"] }), &result);
    }
    lines
}

fn tool(name: &str, properties: Value) -> Value {
    json!({ "name": name, "description": "Finds.", "inputSchema": { "type": "object", "properties": properties } })
}

/// The rule and message of each finding.
fn findings(ran: &Ran) -> Vec<String> {
    let report: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"));
    let text = |it: &Value| {
        format!("{}: {}", it["rule"].as_str().unwrap(), it["message"].as_str().unwrap())
    };
    report["findings"].as_array().unwrap().iter().map(text).collect()
}

fn check(capture: String) -> Vec<String> {
    findings(&Sandbox::new().feed(&["check", "--format", "json", "-"], capture))
}

#[test]
fn a_warning_names_the_hosts_and_lists_the_tools() {
    let ids = json!({ "ids[]": { "type": "string" } });
    let found = check(capture(&[json!([tool("a", ids.clone()), tool("b", ids)])], None));
    let [only] = &found[..] else { panic!("{found:?}") };
    for part in
        ["argument-name", "`ids[]`", "Claude API refuses", "Claude Code leaves out", "`a`", "`b`"]
    {
        assert!(only.contains(part), "{only}");
    }
}

#[test]
fn the_pages_of_a_list_are_counted_and_compared_as_one() {
    let page = |mark| Value::from_iter((0..50).map(|n| tool(&format!("t{mark}{n}"), json!({}))));
    assert_eq!(check(capture(&[page("a"), page("b")], None)), [""; 0]);
    let found = check(capture(&[page("_"), page("b"), json!([tool("t-7", json!({}))])], None));
    let [collision, count] = &found[..] else { panic!("{found:?}") };
    assert!(collision.contains("`t-7`") && collision.contains("`t_7`"), "{collision}");
    assert!(
        count.contains("101") && count.contains("Windsurf") && !count.contains("VS Code"),
        "{count}"
    );
}

#[test]
fn a_result_is_held_against_each_host_s_own_limit() {
    let found = |tool: &Value, block: Value| {
        check(capture(&[json!([tool])], Some(json!({ "content": [block] })))).concat()
    };
    let text = |letters| json!({ "type": "text", "text": "é".repeat(letters) });
    let image = |kind, data| json!({ "type": "image", "mimeType": kind, "data": data });
    let mut tool = tool("a", json!({}));
    assert_eq!(found(&tool, text(40_000)), "");
    assert!(found(&tool, text(60_000)).contains("Claude Code"));
    assert_eq!(found(&tool, image("image/png", "iVBORw0K".repeat(100_000))), "");
    assert!(
        found(&tool, image("image/png", "iVBORw0K".repeat(200_000))).contains("Claude Desktop")
    );
    assert!(found(&tool, image("image/jpeg", "iVBORw0K".into())).contains("`mimeType`"));
    tool["_meta"] = json!({ "anthropic/maxResultSizeChars": 100_000 });
    let allowed = found(&tool, text(60_000));
    assert!(allowed.contains("Gemini CLI") && !allowed.contains("Claude"), "{allowed}");
}

#[test]
fn one_host_is_shown_tool_by_tool_and_every_host_in_a_live_summary() {
    let sandbox = Sandbox::new();
    let tools =
        json!([tool("get-\u{1b}book", json!({ "n": { "type": "integer", "minimum": 1 } }))]);
    let ran = sandbox.feed(&["check", "--host", "Codex", "-"], capture(&[tools], None));
    let expected = r"  get-\u{1b}book → mcp__some_server__get__book";
    assert!(ran.stdout.contains(expected), "{ran:?}");
    assert!(ran.stdout.contains("    drops from the schema: `minimum`\n"), "{ran:?}");

    let ran = sandbox.run(&["check", "--revision", "2025-11-25", "--", BINARY, "serve"]);
    for label in ["definitions ", "claude-code ", "windsurf ", "gemini-api "] {
        assert!(ran.stdout.lines().any(|line| line.starts_with(label)), "{ran:?}");
    }
    assert!(ran.stdout.contains("0 errors and 0 warnings"), "{ran:?}");
}

#[test]
fn settings_that_ask_for_the_old_transport_of_a_new_server_are_named() {
    let sandbox = Sandbox::new();
    let server = Listening::start(&sandbox, &["serve"]);
    for (kind, count) in [("http", 0), ("sse", 1)] {
        let servers = json!({ "mcpServers": { "a": { "type": kind, "url": server.url } } });
        sandbox.write(".mcp.json", servers.to_string());
        let found = findings(&sandbox.run(&["check", "--server", "a", "--format", "json"]));
        assert_eq!(found.len(), count, "{found:?}");
        assert!(found.iter().all(|it| it.starts_with("wrong-transport")), "{found:?}");
    }
}

#[test]
fn a_file_of_settings_is_checked_and_nothing_is_started() {
    let sandbox = Sandbox::new();
    let servers = json!({
        "a": { "command": BINARY, "args": ["serve", "--log", sandbox.path("started.jsonl")] },
        "b": { "url": "http://127.0.0.1:9/", "headers": { "X-Key": "hunter2 ${NO_SUCH}" } },
    });
    sandbox.write(".mcp.json", format!("{:#}", json!({ "mcpServers": servers })));
    let ran = sandbox.run(&["check", "--config", ".mcp.json"]);
    assert_eq!(ran.status, Some(1), "{ran:?}");
    for part in ["error[url-without-type]", ".mcp.json:12", "`NO_SUCH`", "1 warning in 2 servers"] {
        assert!(ran.stdout.contains(part), "{ran:?}");
    }
    assert!(!format!("{ran:?}").contains("hunter2"));
    assert_eq!(
        sandbox.run(&["check", "--config", ".mcp.json", "--allow", "url-without-type"]).status,
        Some(0)
    );
    let ran = sandbox.run(&["call", "ping", "--config", ".mcp.json"]);
    assert!(ran.status == Some(2) && ran.stderr.contains(".mcp.json: a, b"), "{ran:?}");
    assert!(!sandbox.path("started.jsonl").exists());
}

#[test]
fn a_name_that_files_define_differently_has_to_be_chosen() {
    let sandbox = Sandbox::new();
    let define =
        |key: &str, args| json!({ key: { "a": { "command": BINARY, "args": args } } }).to_string();
    sandbox.write(".mcp.json", define("mcpServers", json!(["serve"])));
    sandbox.write(".cursor/mcp.json", define("mcpServers", json!(["serve"])));
    let ran = sandbox.run(&["call", "ping", "--server", "a"]);
    assert!(ran.status == Some(0) && ran.stderr.contains("serve`, from"), "{ran:?}");

    sandbox.write(".vscode/mcp.json", define("servers", json!(["${input:verb}"])));
    let ran = sandbox.run(&["call", "ping", "--server", "a"]);
    assert!(ran.status == Some(2) && ran.stderr.contains("mcp.json:1 (VS Code)"), "{ran:?}");
    let chosen = ["call", "ping", "--server", "a", "--host", "vscode", "--env", "verb=serve"];
    assert!(sandbox.run(&chosen[..6]).stderr.contains("--env verb=VALUE"));
    assert_eq!(sandbox.run(&chosen).status, Some(0));
}

#[cfg(unix)]
#[test]
fn what_a_host_withholds_or_changes_is_named_and_its_value_is_not() {
    let sandbox = Sandbox::new();
    sandbox.write("data.txt", "");
    let script = format!(r#"[ -n "$SHELF_ID" ] && [ -f data.txt ] && exec "{BINARY}" serve"#);
    let entry = json!({ "command": "sh", "args": ["-c", script, "--api-key", "k8Zq2hunter2"] });
    sandbox
        .write("claude_desktop_config.json", json!({ "mcpServers": { "a": entry } }).to_string());
    let mut command = sandbox.command(&["check", "--format", "json", "--server", "a"]);
    command.args(["--config", "claude_desktop_config.json"]).env("SHELF_ID", "ninety-nine");
    let output = command.envs((0..20).map(|n| (format!("OTHER_{n}"), "1"))).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    let ran = Ran { status: output.status.code(), stdout, stderr };
    let found =
        Vec::from_iter(findings(&ran).into_iter().filter(|it| it.starts_with("host-environment")));
    let [variable, folder] = &found[..] else { panic!("{ran:?}") };
    assert!(variable.contains("SHELF_ID") && folder.contains("working folder"), "{found:?}");
    assert!(
        !["ninety-nine", "hunter2"].iter().any(|value| format!("{ran:?}").contains(value)),
        "{ran:?}"
    );

    let given = [
        "call",
        "ping",
        "--env",
        "SHELF_ID=1",
        "--cwd",
        ".",
        "--server",
        "a",
        "--config",
        "claude_desktop_config.json",
    ];
    assert_eq!(sandbox.run(&given).status, Some(0));
}
