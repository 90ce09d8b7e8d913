//! Loads over stdio.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command},
    time::Instant,
};

use serde_json::{Value, json};

use crate::{
    Report, Run, median,
    peers::{BINARY, Era, Home, INITIALIZED, Load, Peer, peak_mib},
};

/// A server that has been opened, and is closed on drop.
pub struct Pipe {
    pub child: Child,
    output: BufReader<ChildStdout>,
    era: Era,
    last_id: usize,
}

impl Pipe {
    pub fn open(mut command: Command, era: Era) -> Self {
        let mut child = command.spawn().unwrap();
        let output = BufReader::with_capacity(1 << 20, child.stdout.take().unwrap());
        let mut pipe = Self { child, output, era, last_id: 0 };
        pipe.send(&era.opening());
        assert!(pipe.line().contains("\"result\""));
        if era == Era::Handshake {
            pipe.send(INITIALIZED);
        }
        pipe
    }

    fn write(&mut self, bytes: &[u8]) {
        self.child.stdin.as_ref().unwrap().write_all(bytes).unwrap();
    }

    pub fn send(&mut self, frame: &str) {
        self.write(format!("{frame}\n").as_bytes());
    }

    pub fn line(&mut self) -> String {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line
    }

    pub fn start(&mut self, method: &str, params: Value) {
        self.last_id += 1;
        self.send(&self.era.request(self.last_id, method, params));
    }

    /// The result of a request, which must be a success.
    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        self.start(method, params);
        let mut reply: Value = serde_json::from_str(&self.line()).unwrap();
        assert!(reply["result"].is_object() && reply["result"]["isError"] != true, "{reply}");
        reply["result"].take()
    }

    pub fn tool(&mut self, name: &str, arguments: Value) -> Value {
        self.ask("tools/call", json!({ "name": name, "arguments": arguments }))
    }

    /// Keeps `window` calls in flight, checks each reply, and gives the calls a second.
    pub fn repeat(&mut self, load: &Load, window: usize, calls: usize) -> f64 {
        let ((before, after), (text, bytes)) = (self.era.call(load), &load.expected);
        let expected = memchr::memmem::Finder::new(text);
        let (mut sent, mut answered, mut requests, mut reply) = (0, 0, Vec::new(), Vec::new());
        let start = Instant::now();
        while answered < calls {
            requests.clear();
            while sent < calls.min(answered + window) {
                (sent, self.last_id) = (sent + 1, self.last_id + 1);
                writeln!(requests, "{before}{}{after}", self.last_id).unwrap();
            }
            self.write(&requests);
            loop {
                reply.clear();
                self.output.read_until(b'\n', &mut reply).unwrap();
                assert!(
                    reply.len() > *bytes && expected.find(&reply).is_some(),
                    "{}",
                    reply.escape_ascii()
                );
                answered += 1;
                if self.output.buffer().is_empty() {
                    break;
                }
            }
        }
        calls as f64 / start.elapsed().as_secs_f64()
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}

pub fn calls(peer: Peer, era: Era, load: &Load, window: usize, calls: usize) -> Run {
    let home = Home::new();
    let mut pipe = Pipe::open(peer.command(&home, load, "stdio"), era);
    // As a real client does; the linter then checks each call against the tool's schema.
    pipe.ask("tools/list", json!({}));
    let calls_per_second = pipe.repeat(load, window, calls);
    let peak_mib = peak_mib(&pipe.child);
    drop(pipe);
    if peer == Peer::Loupe {
        home.assert_recorded(calls);
    }
    Run { calls_per_second, p99: None, peak_mib }
}

pub fn start_up(report: &Report) {
    let time = |home: &Home| {
        let millis = median((0..51).map(|_| {
            let (command, start) = (home.loupe(&["serve"]), Instant::now());
            let _pipe = Pipe::open(command, Era::Handshake);
            start.elapsed().as_secs_f64() * 1e3
        }));
        format!("{millis:.1} ms")
    };
    report.row("start to first reply", || time(&Home::new()));
    report.row("start to first reply, 1,000 captures", || {
        let home = Home::new();
        fs::create_dir(home.path("captures")).unwrap();
        (0..1000).for_each(|n| {
            fs::write(home.path(&format!("captures/capture-{n}Z-1.jsonl")), "{\"loupe\":1}\n")
                .unwrap()
        });
        time(&home)
    });
}

pub fn memory(report: &Report) {
    report.row("memory over a million calls", || {
        let home = Home::new();
        let mut pipe = Pipe::open(home.loupe(&["serve"]), Era::Handshake);
        let peaks = [100_000, 900_000].map(|calls| {
            pipe.repeat(&Load::echo(32), 64, calls);
            peak_mib(&pipe.child)
        });
        format!("{:.0} MiB after 100,000, {:.0} MiB after 1,000,000", peaks[0], peaks[1])
    });
}

pub fn tap(report: &Report) {
    for (size, bytes, calls) in [("32 B", 32, 10_000), ("1 MiB", 1 << 20, 50)] {
        report.row(&format!("tap, {size} messages"), || {
            let micros = |args: &[&str]| {
                let home = Home::new();
                1e6 / Pipe::open(home.loupe(args), Era::Stateless).repeat(
                    &Load::echo(bytes),
                    1,
                    calls,
                )
            };
            let added = (0..5)
                .map(|_| micros(&["tap", "--", BINARY, "serve", "-q"]) - micros(&["serve", "-q"]));
            format!("adds {:.0} µs to a call", median(added))
        });
    }
}
