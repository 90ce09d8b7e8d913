//! The calendar, music and lights, through the binary and against stand-ins on loopback.

mod calendar;
mod lights;
mod music;
mod stand_in;

use std::{
    io::{BufRead, BufReader, Lines, Write},
    process::{Child, ChildStdout, Command},
};

use serde_json::{Value, json};

use crate::support::Sandbox;

/// A running server, after its handshake.
struct Session {
    server: Child,
    lines: Lines<BufReader<ChildStdout>>,
    notifications: Vec<Value>,
}

impl Session {
    fn start(sandbox: &Sandbox, options: &[&str]) -> Self {
        Self::of(sandbox.command(&["serve"]).args(options))
    }

    fn of(command: &mut Command) -> Self {
        let mut server = command.spawn().unwrap();
        let lines = BufReader::new(server.stdout.take().unwrap()).lines();
        let mut session = Self { server, lines, notifications: Vec::new() };
        let client = json!({ "name": "test", "version": "1" });
        let hello =
            json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client });
        session.ask("initialize", hello);
        session.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        session
    }

    fn send(&mut self, message: Value) {
        writeln!(self.server.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    fn receive(&mut self) -> Value {
        serde_json::from_str(&self.lines.next().unwrap().unwrap()).unwrap()
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = fastrand::u32(..);
        self.send(json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }));
        loop {
            match self.receive() {
                reply if reply["id"] == id => return reply.get("result").unwrap_or(&reply).clone(),
                notification => self.notifications.push(notification),
            }
        }
    }

    /// The text of a tool's result, or of its error.
    fn call(&mut self, name: &str, arguments: Value) -> Result<String, String> {
        let result = self.ask("tools/call", json!({ "name": name, "arguments": arguments }));
        let text = result["content"][0]["text"].as_str().unwrap().to_owned();
        if result["isError"] == true { Err(text) } else { Ok(text) }
    }

    /// Waits to be told that a resource has changed, and gives its URI.
    fn updated(&mut self) -> Value {
        let notification = self.notifications.pop().unwrap_or_else(|| self.receive());
        assert_eq!(notification["method"], "notifications/resources/updated");
        notification["params"]["uri"].clone()
    }

    /// Ends the session, and gives what the server wrote to stderr.
    fn finish(self) -> String {
        String::from_utf8(self.server.wait_with_output().unwrap().stderr).unwrap()
    }
}

#[track_caller]
fn assert_has(text: String, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

#[test]
fn only_the_calendar_is_on_until_more_is_set_up() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&["serve"]);
    command.envs(
        ["MPD", "HUE_BRIDGE", "CALENDAR", "TZ"].map(|name| (format!("MCP_LOUPE_{name}"), "")),
    );
    let tools = Session::of(&mut command).ask("tools/list", json!({})).to_string();
    assert!(tools.contains("get_calendar_events"));
    assert!(!tools.contains("play_music") && !tools.contains("set_light"));
}

#[test]
fn a_wrong_setting_is_explained_without_its_secret() {
    let sandbox = Sandbox::new();
    for (options, cause) in [
        ("--calendar htps://example.invalid/SECRET", "must start with https://"),
        ("--calendar http://example.invalid/SECRET", "must start with https://"),
        ("--calendar https://[/SECRET", "feed 1 is not usable"),
        ("--tz Berlin", "is not a time zone"),
        ("--mpd SECRET@localhost:port", "HOST:PORT"),
        ("--hue-key SECRET", "both --hue-bridge and --hue-key"),
        ("--hue-key SECRET --hue-bridge localhost", "either --hue-fingerprint or --hue-ca"),
        (
            "--hue-key SECRET --hue-bridge localhost --hue-fingerprint 12:34",
            "64 hexadecimal digits",
        ),
    ] {
        let ran = sandbox.run(&["serve"].into_iter().chain(options.split(' ')).collect::<Vec<_>>());
        assert!(ran.status == Some(2) && !ran.stderr.contains("SECRET"), "{ran:?}");
        assert_has(ran.stderr, cause);
    }
}

#[test]
fn help_shows_no_secret() {
    let secrets =
        ["CALENDAR", "MPD", "HUE_KEY"].map(|name| (format!("MCP_LOUPE_{name}"), "SECRET"));
    let help = Sandbox::new().command(&["serve", "--help"]).envs(secrets).output().unwrap().stdout;
    let help = String::from_utf8(help).unwrap();
    assert!(help.contains("MCP_LOUPE_HUE_KEY") && !help.contains("SECRET"), "{help}");
}
