//! The examples in the README and the guide work as they are written.

use serde_json::Value;

use crate::support::Sandbox;

const README: &str = include_str!("../../README.md");

fn blocks<'a>(page: &'a str, language: &'a str) -> Vec<&'a str> {
    let fenced = page.split("```").skip(1).step_by(2);
    let blocks: Vec<_> =
        fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect();
    assert!(!blocks.is_empty());
    blocks
}

/// Runs shell commands with `mcp-loupe` and `your-server` on the path, and gives their stdout.
#[cfg(unix)]
fn shell(commands: &str, banner: &str) -> (Option<i32>, String) {
    use std::{fs, os::unix::fs::PermissionsExt, process::Command};

    let sandbox = Sandbox::new();
    let server =
        sandbox.write("bin/your-server", format!("#!/bin/sh\n{banner}\nexec mcp-loupe serve -q\n"));
    fs::set_permissions(server, PermissionsExt::from_mode(0o755)).unwrap();
    std::os::unix::fs::symlink(crate::support::BINARY, sandbox.path("bin/mcp-loupe")).unwrap();
    let mut shell = Command::new("/bin/sh");
    shell.args(["-ec", commands]).current_dir(sandbox.path("")).env_clear();
    let output =
        shell.env("HOME", sandbox.path("")).env("PATH", sandbox.path("bin")).output().unwrap();
    (output.status.code(), String::from_utf8(output.stdout).unwrap())
}

#[cfg(unix)]
#[test]
fn the_readme_commands_succeed() {
    let commands = blocks(README, "sh").concat().replace("cargo run --release --", "mcp-loupe");
    let (status, output) = shell(&commands, "");
    assert_eq!(status, Some(0), "{output}");
    assert!(output.contains("\nhello\n") && output.contains("1 passed"), "{output}");
}

#[cfg(unix)]
#[test]
fn the_readme_finding_is_real() {
    let (status, output) = shell("mcp-loupe check -- your-server", "echo Starting up...");
    assert_eq!(status, Some(1));
    assert!(output.contains(blocks(README, "text")[0]), "{output}");
}

#[test]
fn the_readme_settings_start_a_server() {
    for settings in blocks(README, "json") {
        let settings: Value = serde_json::from_str(settings).unwrap();
        let server = &settings.as_object().unwrap().values().next().unwrap()["loupe"];
        let args: Vec<_> =
            server["args"].as_array().unwrap().iter().filter_map(Value::as_str).collect();
        let ran = Sandbox::new().feed(&args, r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#);
        assert!(server["command"] == "mcp-loupe" && ran.stdout.contains("result"), "{ran:?}");
    }
}

#[test]
fn the_guide_shows_the_examples_as_they_are() {
    let squeeze = |code: &str| code.split_whitespace().collect::<String>();
    let examples = squeeze(concat!(
        include_str!("../../examples/greeter/main.rs"),
        include_str!("../../examples/counter/main.rs"),
        include_str!("../../examples/tracker/main.rs")
    ));
    for code in blocks(include_str!("../../docs/extending.md"), "rust") {
        assert!(examples.contains(&squeeze(code)), "{code}");
    }
}

#[test]
fn each_command_has_an_example_in_its_help() {
    let sandbox = Sandbox::new();
    for command in [
        "serve",
        "list",
        "run",
        "shell",
        "call",
        "login",
        "replay",
        "check",
        "tap",
        "mock",
        "show",
        "view",
        "completions",
    ] {
        let help = sandbox.run(&[command, "--help"]).stdout;
        let (_, examples) = help.split_once("\nExample").expect(command);
        assert!(examples.contains(&format!("mcp-loupe {command}")), "{help}");
    }
}
