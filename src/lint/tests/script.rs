//! Turns the notation of the rules' examples into entries, and lints them.

use std::sync::Arc;

use http::{HeaderMap, HeaderName};
use serde_json::{Value, json};

use crate::{
    conversation::Tracker,
    lint::{Finding, Linter, catalogue::Setting},
    protocol::{Entry, Event, Http, Side, meta},
};

const INITIALIZE: &str = r#"{"id":"open","method":"initialize","params":{"protocolVersion":"2025-11-25","clientInfo":{"name":"c","version":"1"},"capabilities":{"roots":{"listChanged":true},"sampling":{"tools":{}},"elicitation":{"form":{},"url":{}}}}}"#;
const ACCEPT: &str = r#"{"id":"open","result":{"protocolVersion":"2025-11-25","serverInfo":{"name":"s","version":"1"},"capabilities":{"tools":{"listChanged":true},"prompts":{},"resources":{},"logging":{},"completions":{},"tasks":{"cancel":{},"requests":{"tools":{"call":{}}}}}}}"#;
const INITIALIZED: &str = r#"{"method":"notifications/initialized"}"#;

pub fn entries(setting: Setting, lines: &[&str]) -> Vec<Entry> {
    let opening = match setting {
        Setting::Start | Setting::Stateless | Setting::Live => vec![],
        Setting::Session => vec![
            format!("client: {INITIALIZE}"),
            format!("server: {ACCEPT}"),
            format!("client: {INITIALIZED}"),
        ],
        Setting::HttpSession => vec![
            format!("client: POST | no mcp-session-id | {INITIALIZE}"),
            format!("server: 200 | mcp-session-id: s1 | {ACCEPT}"),
            format!("client: POST | {INITIALIZED}"),
            "server: 202".into(),
        ],
    };
    let mut exchange = 0;
    let lines = opening.iter().map(String::as_str).chain(lines.iter().copied());
    let mut entries: Vec<Entry> = Vec::new();
    let mut time = None;
    for line in lines {
        // Entries have times only in a script that lets time pass.
        if let Some(wait) = line.strip_prefix("wait: ") {
            let now = time.unwrap_or(jiff::Timestamp::UNIX_EPOCH);
            entries.iter_mut().for_each(|entry| entry.time = entry.time.or(Some(now)));
            time = Some(now + wait.parse::<jiff::SignedDuration>().unwrap());
        } else {
            let mut entry = Entry { time, ..entry(setting, line, &mut exchange) };
            // A response in signing in repeats the URL of its request.
            let request = entries.last().filter(|it| it.is_sign_in() && it.from != entry.from);
            if let Some((response, request)) = entry.http.as_mut().zip(request) {
                response.path = response.path.take().or(request.http.clone().unwrap().path);
            }
            entries.push(entry);
        }
    }
    entries
}

pub fn lint(entries: &[Entry]) -> Vec<Finding> {
    lint_with(Linter::default(), entries)
}

pub fn lint_with(mut linter: Linter, entries: &[Entry]) -> Vec<Finding> {
    let (mut tracker, mut findings) = (Tracker::default(), Vec::new());
    for (entry, line) in entries.iter().zip(1..) {
        findings.extend(linter.observe(&tracker.observe(line, entry)));
    }
    findings.extend(linter.finish(&tracker.finish()));
    assert!(linter.conversations.is_empty());
    findings
}

/// The entries as a recorder would have them, each line so many milliseconds after the one before.
pub fn recorded(setting: Setting, lines: &[&str], step: i64) -> Vec<Entry> {
    let wait = format!("wait: {step}ms");
    entries(setting, &Vec::from_iter(lines.iter().flat_map(|line| [&wait, *line])))
}

pub fn handshake(version: &str) -> [String; 2] {
    let about = r#"{"name":"a","version":"1"}"#;
    [
        format!(
            r#"client: {{"id":0,"method":"initialize","params":{{"protocolVersion":"{version}","capabilities":{{}},"clientInfo":{about}}}}}"#
        ),
        format!(
            r#"server: {{"id":0,"result":{{"protocolVersion":"{version}","capabilities":{{"tools":{{}}}},"serverInfo":{about}}}}}"#
        ),
    ]
}

/// `expected` has the side, severity and rule of each finding.
#[track_caller]
pub fn expect(setting: Setting, lines: &[&str], expected: &[&str]) {
    expect_of(&entries(setting, lines), expected);
}

#[track_caller]
pub fn expect_of(entries: &[Entry], expected: &[&str]) {
    let findings = lint(entries);
    let found: Vec<_> = findings
        .iter()
        .map(|found| format!("{} {:?} {}", found.from, found.severity, found.rule))
        .collect();
    assert_eq!(found, expected, "{findings:#?}");
}

fn entry(setting: Setting, line: &str, exchange: &mut u64) -> Entry {
    let (from, rest) = match line.split_once(": ").unwrap() {
        ("client", rest) => (Side::Client, rest),
        ("server", rest) => (Side::Server, rest),
        ("client closed", reason) => return Entry::new(Side::Client, Event::Closed(reason.into())),
        ("server closed", reason) => return Entry::new(Side::Server, Event::Closed(reason.into())),
        (_, text) => return Entry::new(Side::Server, Event::Stderr(text.into())),
    };
    let mut parts: Vec<_> = rest.split(" | ").collect();
    let mut http = Http::default();
    match parts[0].split_once(' ').unwrap_or((parts[0], "")) {
        (method @ ("POST" | "GET" | "DELETE"), path) => {
            *exchange += 1;
            http.method = method.parse().ok();
            http.path = Some(if path.is_empty() { "/mcp" } else { path }.into());
        }
        ("event", id) => http.event_id = Some(id.into()),
        ("endpoint", path) => http.path = Some(path.into()),
        (status, "") if status.len() == 3 && status.parse::<u16>().is_ok() => {
            http.status = status.parse().ok()
        }
        _ => return Entry::new(from, Event::Frame(frame(setting, from, rest).into())),
    }
    let is_header = |part: &str| {
        part.starts_with("no ") || part.starts_with(char::is_lowercase) && part.contains(": ")
    };
    let has_body = parts.len() > 1 && !is_header(parts[parts.len() - 1]);
    let body = parts.pop_if(|_| has_body).map(|body| frame(setting, from, body));
    if http.method.is_some() || http.status.is_some() {
        http.headers = usual_headers(setting, from, body.as_deref()).into();
    }
    for part in &parts[1..] {
        match part.split_once(": ") {
            Some((name, value)) => Arc::make_mut(&mut http.headers)
                .insert(name.parse::<HeaderName>().unwrap(), value.parse().unwrap()),
            None => Arc::make_mut(&mut http.headers).remove(&part["no ".len()..]),
        };
    }
    http.exchange = *exchange;
    let event = body.map_or(Event::Head, |body| Event::Frame(body.into()));
    Entry { http: Some(http.into()), ..Entry::new(from, event) }
}

fn usual_headers(setting: Setting, from: Side, body: Option<&[u8]>) -> HeaderMap {
    let message: Value =
        body.and_then(|body| serde_json::from_slice(body).ok()).unwrap_or_default();
    let mut headers = vec![("content-type", body.map(|_| "application/json"))];
    if from == Side::Client {
        headers.push(("accept", Some("application/json, text/event-stream")));
        headers.extend(match setting {
            Setting::Stateless => vec![
                ("mcp-protocol-version", Some("2026-07-28")),
                ("mcp-method", message["method"].as_str()),
                ("mcp-name", message["params"]["name"].as_str()),
            ],
            Setting::HttpSession => {
                vec![("mcp-protocol-version", Some("2025-11-25")), ("mcp-session-id", Some("s1"))]
            }
            _ => vec![("mcp-protocol-version", Some("2025-11-25"))],
        });
    }
    headers
        .into_iter()
        .filter_map(|(name, value)| Some((name.parse().unwrap(), value?.parse().unwrap())))
        .collect()
}

fn frame(setting: Setting, from: Side, text: &str) -> Vec<u8> {
    let tool =
        |n| format!(r#"{{"name":"t{n}","inputSchema":{{"type":"object","properties":{{}}}}}}"#);
    let mut text = text
        .replace("<CR>", "\r")
        .replace("<BOM>", "\u{feff}")
        .replace("<U+2028>", "\u{2028}")
        .replace("<500 letters>", &"a".repeat(500))
        .replace("<60000 letters>", &"a".repeat(60_000))
        .replace("<101 tools>", &Vec::from_iter((0..101).map(tool)).join(","))
        .replace("<101 strings>", &[r#""a""#; 101].join(","))
        .replace("<200 nested arrays>", &("[".repeat(200) + &"]".repeat(200)));
    if text.starts_with(r#"{"id""#) || text.starts_with(r#"{"method""#) {
        let mut message: Value = serde_json::from_str(&text).expect(&text);
        message["jsonrpc"] = "2.0".into();
        if setting == Setting::Stateless {
            make_stateless(&mut message, from);
        }
        text = message.to_string();
    }
    text.split("<0xE9>").map(str::as_bytes).collect::<Vec<_>>().join(&0xE9)
}

fn make_stateless(message: &mut Value, from: Side) {
    let (target, defaults) = if message.get("result").is_some() {
        (
            &mut message["result"],
            json!({ "resultType": "complete", "ttlMs": 0, "cacheScope": "private" }),
        )
    } else if from == Side::Client && message.get("id").is_some() {
        (
            &mut message["params"]["_meta"],
            json!({ meta::VERSION: "2026-07-28", meta::CAPABILITIES: { "roots": {} } }),
        )
    } else {
        return;
    };
    for (key, value) in defaults.as_object().unwrap() {
        if target[key].is_null() {
            target[key] = value.clone();
        }
    }
}
