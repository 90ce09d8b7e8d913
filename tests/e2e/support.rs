//! What the tests share.

use std::{
    fs,
    io::{self, BufRead, BufReader, Write},
    path::PathBuf,
    process::{self, Child, ChildStdout, Command, Stdio},
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use serde_json::{Value, json};

pub const BINARY: &str = env!("CARGO_BIN_EXE_mcp-loupe");

/// How long one test may take. The slowest needs seconds; the rest is for a loaded machine.
const DEADLINE: Duration = Duration::from_secs(180);

thread_local! {
    /// Each test has a thread of its own, whose end drops this and so stops the watchdog.
    static WATCHDOG: mpsc::Sender<()> = start_watchdog();
}

/// Fails the run if the current test outlasts [`DEADLINE`], whatever it is waiting for. A blocked
/// thread cannot be made to panic, so the whole process exits.
fn start_watchdog() -> mpsc::Sender<()> {
    let test = thread::current().name().unwrap_or("a test").to_owned();
    let (running, finished) = mpsc::channel();
    thread::spawn(move || {
        if finished.recv_timeout(DEADLINE) == Err(RecvTimeoutError::Timeout) {
            // The harness would capture `eprintln!`, and never get to show it.
            let _ = writeln!(io::stderr(), "\nerror: {test} is still waiting after {DEADLINE:?}");
            #[cfg(target_os = "linux")]
            kill_children();
            process::exit(101);
        }
    });
    running
}

/// Kills the processes that the tests started, since `process::exit` runs no destructors.
#[cfg(target_os = "linux")]
fn kill_children() {
    use rustix::process::{Pid, Signal, kill_process};

    for thread in fs::read_dir("/proc/self/task").into_iter().flatten().flatten() {
        let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        for child in children.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?)) {
            let _ = kill_process(child, Signal::KILL);
        }
    }
}

/// A scratch home and working folder, so that no test touches the user's own data.
///
/// A test's first sandbox also starts its [`DEADLINE`], so no wait needs a timeout of its own.
pub struct Sandbox(tempfile::TempDir);

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub fn new() -> Self {
        WATCHDOG.with(|_| ());
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The binary with piped stdio. Notes go to `notes` and captures to `captures`.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(BINARY);
        command.args(args).current_dir(self.0.path()).env_clear();
        command
            .envs(std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "SYSTEMROOT"));
        command.env("HOME", self.0.path()).env("NOTES_DIR", self.path("notes"));
        command.env("MCP_LOUPE_LOG_DIR", self.path("captures"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        self.feed(args, "")
    }

    /// Runs the binary to its end with `input` as its stdin.
    pub fn feed(&self, args: &[&str], input: impl Into<Vec<u8>>) -> Ran {
        let mut child = self.command(args).spawn().unwrap();
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.into());
        thread::spawn(move || stdin.write_all(&input));
        let output = child.wait_with_output().unwrap();
        Ran {
            status: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

/// Each line of the text as JSON.
pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
}

/// A request of the stateless era, from a client without capabilities.
pub fn request(id: u64, method: &str, mut params: Value) -> Value {
    params["_meta"]["io.modelcontextprotocol/protocolVersion"] = "2026-07-28".into();
    params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({});
    json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
}

pub fn tool_call(id: u64, tool: &str, arguments: Value) -> Value {
    request(id, "tools/call", json!({ "name": tool, "arguments": arguments }))
}

/// A running stdio server, killed on drop.
pub struct Talk {
    pub child: Child,
    output: BufReader<ChildStdout>,
}

impl Talk {
    pub fn start(mut command: Command) -> Self {
        let mut child = command.spawn().unwrap();
        Self { output: BufReader::new(child.stdout.take().unwrap()), child }
    }

    pub fn send(&mut self, frame: impl std::fmt::Display) {
        self.child.stdin.as_ref().unwrap().write_all(format!("{frame}\n").as_bytes()).unwrap();
    }

    /// The next message; `None` once stdout has ended.
    pub fn next(&mut self) -> Option<Value> {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line.ends_with('\n').then(|| serde_json::from_str(&line).expect(&line))
    }

    pub fn ask(&mut self, frame: impl std::fmt::Display) -> Value {
        self.send(frame);
        self.next().expect("a reply")
    }

    /// The text of a tool's result.
    pub fn tool(&mut self, tool: &str, arguments: Value) -> String {
        let reply = self.ask(tool_call(1, tool, arguments));
        reply["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{reply}")).into()
    }

    /// Closes stdin and waits for the exit status.
    pub fn finish(&mut self) -> Option<i32> {
        self.child.wait().unwrap().code()
    }
}

impl Drop for Talk {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
