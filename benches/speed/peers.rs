//! Starts the servers that are timed, and makes the messages that they are sent.

use std::{
    env, fmt,
    fs::{self, File},
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use serde_json::{Value, json};

pub const BINARY: &str = env!("CARGO_BIN_EXE_mcp-loupe");
/// The first argument with which this program is started as a server.
pub const ROLE: &str = "be-a-server";

#[derive(Clone, Copy, PartialEq)]
pub enum Peer {
    Loupe,
    Rmcp,
    /// Hyper with a fixed reply: what any HTTP server costs, before it does anything.
    Bare,
}

impl Peer {
    /// The server that has the load's tool.
    pub fn command(self, home: &Home, load: &Load, transport: &str) -> Command {
        match (self, load.tool, transport) {
            (Self::Loupe, "echo", "stdio") => home.loupe(&["serve"]),
            (Self::Loupe, "echo", _) => home.loupe(&["serve", "--http", "127.0.0.1:0"]),
            (Self::Loupe, ..) => home.own_server(&["shop", transport]),
            (Self::Rmcp, tool, _) => home.own_server(&["rmcp", transport, tool]),
            (Self::Bare, ..) => home.own_server(&["bare"]),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Era {
    Stateless,
    Handshake,
}

impl fmt::Display for Era {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Stateless { "2026-07-28" } else { "2025-11-25" })
    }
}

impl Era {
    pub fn request(self, id: usize, method: &str, mut params: Value) -> String {
        if self == Self::Stateless {
            params["_meta"] = json!({
                "io.modelcontextprotocol/protocolVersion": "2026-07-28",
                "io.modelcontextprotocol/clientInfo": { "name": "bench", "version": "1" },
                "io.modelcontextprotocol/clientCapabilities": {},
            });
        }
        json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }).to_string()
    }

    /// The request that a client opens with.
    pub fn opening(self) -> String {
        let client = json!({ "name": "bench", "version": "1" });
        match self {
            Self::Stateless => self.request(0, "server/discover", json!({})),
            Self::Handshake => {
                self.request(0, "initialize", json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client }))
            }
        }
    }

    /// The text of a call on either side of its id.
    pub fn call(self, load: &Load) -> (String, String) {
        let params = json!({ "name": load.tool, "arguments": load.arguments });
        let call = self.request(0, "tools/call", params);
        let (before, after) = call.split_once(":0,").unwrap();
        (format!("{before}:"), format!(",{after}"))
    }
}

/// A call that is made again and again.
pub struct Load {
    pub tool: &'static str,
    pub arguments: Value,
    /// Text that each reply has, and its least size.
    pub expected: (String, usize),
}

impl Load {
    pub fn echo(bytes: usize) -> Self {
        Self {
            tool: "echo",
            arguments: json!({ "message": prose(bytes) }),
            expected: (prose(32), bytes),
        }
    }
}

pub const INITIALIZED: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;

/// Prose of this many bytes, which needs no escapes.
pub fn prose(bytes: usize) -> String {
    "The quick brown fox jumps over the lazy dog. ".chars().cycle().take(bytes).collect()
}

/// A scratch home, in which the binary's default folders lie and stderr goes to a file.
pub struct Home(pub tempfile::TempDir);

impl Home {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().into()
    }

    pub fn loupe(&self, args: &[&str]) -> Command {
        self.configure(Command::new(BINARY), args)
    }

    pub fn own_server(&self, kind: &[&str]) -> Command {
        self.configure(Command::new(env::current_exe().unwrap()), &[&[ROLE], kind].concat())
    }

    fn configure(&self, mut command: Command, args: &[&str]) -> Command {
        command.args(args).env_clear().env("HOME", self.0.path());
        command
            .env("MCP_LOUPE_LOG_DIR", self.path("captures"))
            .env("NOTES_DIR", self.path("notes"));
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(self.path("stderr")).unwrap());
        command
    }

    /// Waits until a line of stderr has `marker`, and gives the word after it.
    pub fn announced(&self, marker: &str) -> String {
        loop {
            let log = fs::read_to_string(self.path("stderr")).unwrap();
            if let Some((line, _)) =
                log.split_once(marker).and_then(|(_, rest)| rest.split_once('\n'))
            {
                return line.split(['/', ' ']).next().unwrap().into();
            }
            std::thread::yield_now();
        }
    }

    /// Fails unless the capture has both frames of each call, and the linter found nothing but
    /// that a result of 1 MiB is more than hosts take.
    pub fn assert_recorded(&self, calls: usize) {
        let files = fs::read_dir(self.path("captures")).unwrap();
        let lines = files
            .flat_map(|file| BufReader::new(File::open(file.unwrap().path()).unwrap()).lines());
        let frames = lines.map(Result::unwrap).inspect(|line| {
            let mut rules = line.split("\"rule\":").skip(1);
            assert!(rules.all(|rule| rule.starts_with("\"large-result\"")), "{line}");
        });
        assert!(frames.filter(|line| line.contains("\"message\":{")).count() >= 2 * calls);
    }
}

/// The most memory that a running process has held, where the system says; otherwise 0.
pub fn peak_mib(process: &Child) -> f64 {
    let status = fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap_or_default();
    let kib = status
        .split_once("VmHWM:")
        .and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok());
    kib.unwrap_or(0.0) / 1024.0
}
