//! The servers that are timed, and the messages that they are sent.

use std::{
    env, fmt,
    fs::{self, File},
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    sync::Arc,
};

use axum::serve::ListenerExt;
use rmcp::{
    ServerHandler, ServiceExt,
    handler::server::{router::tool::ToolRouter, wrapper::Parameters},
    tool, tool_handler, tool_router,
    transport::streamable_http_server::{
        StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
    },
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
    /// rmcp gets fewer pipelined calls, so that both run for about as long.
    pub fn share(self, calls: usize) -> usize {
        if self == Self::Rmcp { calls / 10 } else { calls }
    }

    pub fn command(self, home: &Home, http: bool) -> Command {
        match (self, http) {
            (Self::Loupe, false) => home.loupe(&["serve"]),
            (Self::Loupe, true) => home.loupe(&["serve", "--http", "127.0.0.1:0"]),
            (Self::Rmcp, false) => home.own_server("stdio"),
            (Self::Rmcp, true) => home.own_server("http"),
            (Self::Bare, _) => home.own_server("bare"),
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

    /// The text of an `echo` call on either side of its id.
    pub fn echo(self, message: &str) -> (String, String) {
        let call = self.request(
            0,
            "tools/call",
            json!({ "name": "echo", "arguments": { "message": message } }),
        );
        let (before, after) = call.split_once(":0,").unwrap();
        (format!("{before}:"), format!(",{after}"))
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

    pub fn own_server(&self, kind: &str) -> Command {
        self.configure(Command::new(env::current_exe().unwrap()), &[ROLE, kind])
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

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Message {
    message: String,
}

#[derive(Clone)]
struct Echo(ToolRouter<Self>);

#[tool_router]
impl Echo {
    #[tool(description = "Returns the message.")]
    fn echo(&self, Parameters(Message { message }): Parameters<Message>) -> String {
        message
    }
}

#[tool_handler(router = self.0)]
impl ServerHandler for Echo {}

#[tokio::main(flavor = "current_thread")]
pub async fn serve_bare() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    eprintln!("http://{}/mcp", listener.local_addr().unwrap());
    let reply =
        hyper::service::service_fn(|_| async { http::Response::builder().body(prose(160)) });
    while let Ok((socket, _)) = listener.accept().await {
        socket.set_nodelay(true).unwrap();
        tokio::spawn(
            hyper::server::conn::http1::Builder::new()
                .serve_connection(hyper_util::rt::TokioIo::new(socket), reply),
        );
    }
}

/// rmcp on `stdio` or `http`, or a library server with this many tools.
#[tokio::main]
pub async fn serve(kind: &str) {
    let echo = Echo(Echo::tool_router());
    match kind {
        "stdio" => drop(echo.serve(rmcp::transport::stdio()).await.unwrap().waiting().await),
        "http" => {
            // Without sessions, which is the only way in which it replies with plain JSON.
            let config = StreamableHttpServerConfig::default()
                .with_legacy_session_mode(false)
                .with_json_response(true);
            let service = StreamableHttpService::new(
                move || Ok(echo.clone()),
                Arc::new(NeverSessionManager::default()),
                config,
            );
            let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
            eprintln!("http://{}/mcp", listener.local_addr().unwrap());
            let listener = listener.tap_io(|socket| socket.set_nodelay(true).unwrap());
            axum::serve(listener, axum::Router::new().route_service("/mcp", service))
                .await
                .unwrap();
        }
        tools => {
            let tool = |n| {
                mcp_loupe::Tool::new(
                    format!("tool_{n}"),
                    "Returns the message.",
                    async |Message { message }, _| Ok(message),
                )
            };
            let server = (0..tools.parse().unwrap())
                .map(tool)
                .fold(mcp_loupe::Server::builder("many", "1"), mcp_loupe::Builder::with);
            server
                .build()
                .unwrap()
                .serve_stdio(mcp_loupe::Log::folder(env::var("MCP_LOUPE_LOG_DIR").unwrap()))
                .await
                .unwrap();
        }
    }
}
