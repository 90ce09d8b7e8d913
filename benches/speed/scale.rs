//! Each feature at a usual size and at ten times that.

use std::{
    env, fs,
    io::{self, BufRead, BufReader, Write},
    net::TcpStream,
    process::Stdio,
    time::Instant,
};

use serde_json::json;

use crate::{
    Report, millis,
    peers::{Era, Home, ROLE, peak_mib},
    stdio::Pipe,
    synthetic,
};

pub fn run(report: &Report) {
    let captures = Home::new();
    for factor in [1, 10] {
        let row = |what: &str, usual: usize, measure: &dyn Fn(usize) -> String| {
            report
                .row(&what.replace('N', &(usual * factor).to_string()), || measure(usual * factor));
        };
        row("tools/list, N tools", 1000, &tools);
        row("N notes", 10_000, &notes);
        row("calendar, N events", 5000, &|events| calendar(&synthetic::calendar(events)));
        row("calendar, N birthdays", 5000, &|events| calendar(&synthetic::birthdays(events)));
        row("a change for N subscribers", 100, &subscribers);
        for command in ["check", "show", "replay", "replay --learn"] {
            row(&format!("{command}, N calls"), 10_000, &|calls| {
                let (home, capture) = (Home::new(), synthetic::capture(&captures, calls));
                fs::copy(capture, home.path("copy.jsonl")).unwrap();
                batch(&home, command, &[&home.path("copy.jsonl")], "")
            });
        }
        for command in ["list", "run tool_7 message=hi", "check", "check --host claude-code"] {
            row(&format!("{command}, a server of N tools"), 100, &|tools| {
                against(command, tools, "")
            });
        }
        row("shell, N commands", 1000, &|lines| {
            against("shell", 100, &"tool_7 message=hi\n".repeat(lines))
        });
        row("mock, N calls recorded", 10_000, &|calls| mock(&captures, calls));
        row("view, N calls", 10_000, &|calls| view(&captures, calls));
    }
}

fn all_pages(pipe: &mut Pipe, method: &str) {
    let mut page = pipe.ask(method, json!({}));
    while page["nextCursor"].is_string() {
        page = pipe.ask(method, json!({ "cursor": page["nextCursor"] }));
    }
}

fn tools(count: usize) -> String {
    let home = Home::new();
    let mut pipe = Pipe::open(home.own_server(&["tools", &count.to_string()]), Era::Stateless);
    format!("{:.1} ms for all pages", millis(11, || all_pages(&mut pipe, "tools/list")))
}

fn notes(count: usize) -> String {
    let home = Home::new();
    fs::create_dir(home.path("notes")).unwrap();
    (0..count).for_each(|n| fs::write(home.path(&format!("notes/note-{n}.md")), "text").unwrap());
    let mut pipe = Pipe::open(home.loupe(&["serve"]), Era::Stateless);
    let mut titles = (0..).map(|n| format!("New {n}"));
    let add = millis(11, || {
        drop(pipe.tool("add_note", json!({ "title": titles.next(), "body": "text" })))
    });
    let read = millis(11, || drop(pipe.tool("read_note", json!({ "title": "Note 7" }))));
    let list = millis(11, || drop(pipe.tool("list_notes", json!({}))));
    let pages = millis(3, || all_pages(&mut pipe, "resources/list"));
    format!(
        "add {add:.1} ms, read {read:.2} ms, list {list:.0} ms, all resource pages {pages:.0} ms"
    )
}

fn calendar(ics: &str) -> String {
    let home = Home::new();
    fs::write(home.path("large.ics"), ics).unwrap();
    let command =
        home.loupe(&["serve", "--calendar", &home.path("large.ics"), "--tz", "Europe/London"]);
    let mut pipe = Pipe::open(command, Era::Stateless);
    let mut query = || drop(pipe.tool("get_calendar_events", json!({ "date": "2026-12-01" })));
    format!("first query {:.0} ms, warm {:.1} ms", millis(1, &mut query), millis(21, &mut query))
}

fn subscribers(count: usize) -> String {
    let home = Home::new();
    let mut pipe = Pipe::open(home.loupe(&["serve", "--testkit"]), Era::Stateless);
    for _ in 0..count {
        pipe.start(
            "subscriptions/listen",
            json!({ "notifications": { "toolsListChanged": true } }),
        );
        pipe.line();
    }
    let told = millis(21, || {
        pipe.start("tools/call", json!({ "name": "test_trigger_tool_change" }));
        (0..=count).for_each(|_| drop(pipe.line()));
    });
    pipe.child.kill().unwrap();
    format!("{told:.1} ms until all are told")
}

/// A command whose target is a server with this many tools.
fn against(command: &str, tools: usize, input: &str) -> String {
    let server = env::current_exe().unwrap();
    let target = ["--", server.to_str().unwrap(), ROLE, "tools", &tools.to_string()];
    batch(&Home::new(), command, &target, input)
}

/// A command that ends by itself. Its memory is sampled while it runs.
fn batch(home: &Home, command: &str, args: &[&str], input: &str) -> String {
    fs::write(home.path("input"), input).unwrap();
    let args = Vec::from_iter(command.split(' ').chain(args.iter().copied()));
    let mut peak = 0.0_f64;
    let time = millis(3, || {
        let input = fs::File::open(home.path("input")).unwrap();
        let mut child = home.loupe(&args).stdin(input).stdout(Stdio::null()).spawn().unwrap();
        while child.try_wait().unwrap().inspect(|status| assert!(status.success())).is_none() {
            peak = peak.max(peak_mib(&child));
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
    });
    format!("{time:.0} ms, {peak:.0} MiB")
}

fn mock(home: &Home, calls: usize) -> String {
    let (command, start) =
        (home.loupe(&["mock", &synthetic::capture(home, calls)]), Instant::now());
    let mut pipe = Pipe::open(command, Era::Stateless);
    let loaded = start.elapsed().as_millis();
    let mut messages = (0..calls).step_by(7).map(|n| json!({ "message": format!("message {n}") }));
    let lookup = millis(1001, || drop(pipe.tool("echo", messages.next().unwrap())));
    format!("ready in {loaded} ms, {:.0} µs a call, {:.0} MiB", lookup * 1e3, peak_mib(&pipe.child))
}

/// Asks for rows as the page does, until the whole capture is read.
fn view(home: &Home, calls: usize) -> String {
    let capture = synthetic::capture(home, calls);
    let start = Instant::now();
    let mut viewer = home.loupe(&["view", "--no-open", &capture]).spawn().unwrap();
    let url = BufReader::new(viewer.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let (address, token) = url.split_once("http://").unwrap().1.split_once('/').unwrap();
    let is_loading = || {
        let mut socket = TcpStream::connect(address).unwrap();
        let path = format!("/{token}api/rows?capture={calls}.jsonl&limit=50");
        write!(socket, "GET {path} HTTP/1.0\r\nhost: {address}\r\n\r\n").unwrap();
        let reply = io::read_to_string(socket).unwrap();
        assert!(reply.contains("tools/call"), "{reply}");
        reply.contains(r#""loading":true"#)
    };
    is_loading();
    let first = start.elapsed().as_millis();
    while is_loading() {}
    let (all, peak) = (start.elapsed().as_millis(), peak_mib(&viewer));
    viewer.kill().and_then(|()| viewer.wait()).unwrap();
    format!("first rows in {first} ms, all in {all} ms, {peak:.0} MiB")
}
