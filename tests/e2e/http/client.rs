//! An HTTP client that does only as it is told, so that tests can misbehave.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
};

use serde_json::{Value, json};

use super::{Listening, listening::TIMEOUT};

#[derive(Clone)]
pub struct Request {
    line: String,
    headers: BTreeMap<String, String>,
    body: String,
}

impl Request {
    pub fn new(method: &str, path: &str) -> Self {
        Self { line: format!("{method} {path}"), headers: BTreeMap::new(), body: String::new() }
            .with("host", "localhost")
            .with("accept", "application/json, text/event-stream")
    }

    pub fn post(body: impl ToString) -> Self {
        let body = body.to_string();
        let request = Self::new("POST", "/mcp").with("content-type", "application/json");
        Self { body: body.clone(), ..request.with("content-length", &body.len().to_string()) }
    }

    /// A POST with the headers that 2026-07-28 asks for.
    pub fn stateless(message: Value) -> Self {
        let request = Self::post(&message)
            .with("mcp-protocol-version", "2026-07-28")
            .with("mcp-method", message["method"].as_str().unwrap());
        let name = ["name", "uri", "taskId"].iter().find_map(|key| message["params"][key].as_str());
        name.into_iter().fold(request, |request, name| request.with("mcp-name", name))
    }

    pub fn at(self, path: &str) -> Self {
        Self { line: format!("POST {path}"), ..self }
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.headers.insert(name.into(), value.into());
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.headers.remove(name);
        self
    }

    pub fn by(self, token: &str) -> Self {
        self.with("authorization", token)
    }

    pub fn text(&self) -> String {
        let headers = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n"));
        format!("{} HTTP/1.1\r\n{}\r\n{}", self.line, headers.collect::<String>(), self.body)
    }

    /// Sends it on a new connection, and reads the head of the response.
    pub fn send(&self, server: &impl Address) -> Response {
        Wire::open(server).write(&self.text()).response()
    }
}

/// A server on loopback.
pub trait Address {
    fn address(&self) -> String;
}

impl Address for Listening {
    fn address(&self) -> String {
        self.address.clone()
    }
}

pub struct Wire(BufReader<TcpStream>);

impl Wire {
    pub fn open(server: &impl Address) -> Self {
        let stream = TcpStream::connect(server.address()).unwrap();
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        Self(BufReader::new(stream))
    }

    pub fn write(mut self, text: &str) -> Self {
        self.0.get_mut().write_all(text.as_bytes()).unwrap();
        self
    }

    pub fn response(mut self) -> Response {
        let status = self.line().split(' ').nth(1).expect("a response").parse().unwrap();
        let fields = std::iter::from_fn(|| {
            self.line().split_once(": ").map(|(name, value)| (name.to_owned(), value.to_owned()))
        });
        let headers: BTreeMap<_, _> = fields.collect();
        let body = self.read(headers.get("content-length").map_or(0, |it| it.parse().unwrap()));
        Response { status, headers, body, wire: self }
    }

    /// Waits for the server to close the connection, which must have nothing more on it.
    pub fn ends(mut self) {
        match self.0.read(&mut [0]) {
            Ok(read) => assert_eq!(read, 0),
            Err(error) => assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset),
        }
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        self.0.read_line(&mut line).unwrap();
        line.trim_end().into()
    }

    fn read(&mut self, length: usize) -> String {
        let mut bytes = vec![0; length];
        self.0.read_exact(&mut bytes).unwrap();
        String::from_utf8(bytes).unwrap()
    }
}

pub struct Response {
    pub status: u16,
    pub headers: BTreeMap<String, String>,
    /// Of a stream, what has come and is not yet read as events.
    pub body: String,
    pub wire: Wire,
}

/// The fields of a server-sent event.
pub type Event = BTreeMap<String, String>;

impl Response {
    pub fn json(&self) -> Value {
        assert_eq!(self.headers["content-type"], "application/json");
        serde_json::from_str(&self.body).unwrap()
    }

    /// The status and the JSON-RPC error code.
    pub fn failure(&self) -> (u16, i64) {
        (self.status, self.json()["error"]["code"].as_i64().expect(&self.body))
    }

    /// The next event; `None` where the stream ends.
    pub fn event(&mut self) -> Option<Event> {
        assert_eq!(self.headers["content-type"], "text/event-stream", "{}", self.body);
        while !self.body.contains("\n\n") {
            let size = usize::from_str_radix(&self.wire.line(), 16).unwrap();
            self.body += &self.wire.read(size + 2)[..size];
            if size == 0 {
                return None;
            }
        }
        let text: String = self.body.drain(..self.body.find("\n\n")? + 2).collect();
        let fields = text.lines().filter_map(|line| line.split_once(": "));
        let event: Event = fields.map(|(name, value)| (name.into(), value.into())).collect();
        if event.is_empty() { self.event() } else { Some(event) }
    }

    /// The next event that has data, as JSON.
    pub fn message(&mut self) -> Option<Value> {
        let event = std::iter::from_fn(|| self.event()).find(|event| !event["data"].is_empty())?;
        Some(serde_json::from_str(&event["data"]).unwrap())
    }

    pub fn messages(&mut self) -> Vec<Value> {
        std::iter::from_fn(|| self.message()).collect()
    }
}

/// A session of a revision with a handshake.
pub struct Session<'a> {
    server: &'a Listening,
    pub headers: Vec<(&'static str, String)>,
}

impl<'a> Session<'a> {
    pub fn open(server: &'a Listening, revision: &str, token: Option<&str>) -> Self {
        let headers = Vec::from_iter(token.map(|token| ("authorization", token.into())));
        let mut session = Self { server, headers };
        let response = session.post(initialize(revision));
        assert_eq!(response.json()["result"]["protocolVersion"], revision);
        session.headers.push(("mcp-session-id", response.headers["mcp-session-id"].clone()));
        session.headers.push(("mcp-protocol-version", revision.into()));
        let response = session.post(notification("notifications/initialized", json!({})));
        assert_eq!((response.status, &*response.body), (202, ""));
        session
    }

    pub fn with_headers(&self, request: Request) -> Request {
        self.headers.iter().fold(request, |request, (name, value)| request.with(name, value))
    }

    pub fn post(&self, message: Value) -> Response {
        self.with_headers(Request::post(message)).send(self.server)
    }

    pub fn ask(&self, method: &str) -> Response {
        self.with_headers(Request::new(method, "/mcp")).send(self.server)
    }

    pub fn resume(&self, id: &str) -> Response {
        self.with_headers(Request::new("GET", "/mcp").with("last-event-id", id)).send(self.server)
    }
}

/// A request without the stateless era's `_meta`.
pub fn old_request(id: u64, method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
}

/// A call that asks for progress.
pub fn old_call(id: u64, tool: &str, arguments: Value) -> Value {
    let params = json!({ "name": tool, "arguments": arguments, "_meta": { "progressToken": id } });
    old_request(id, "tools/call", params)
}

pub fn notification(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "method": method, "params": params })
}

pub fn initialize(revision: &str) -> Value {
    let capabilities = json!({ "elicitation": {} });
    let info = json!({ "name": "test", "version": "1" });
    let params =
        json!({ "protocolVersion": revision, "capabilities": capabilities, "clientInfo": info });
    old_request(0, "initialize", params)
}

/// A stateless call of a tool without arguments, which asks for progress.
pub fn watched_call(id: u64, tool: &str) -> Request {
    let params = json!({ "name": tool, "_meta": { "progressToken": id } });
    Request::stateless(crate::support::request(id, "tools/call", params))
}

pub fn echo(id: u64, message: &str) -> Request {
    Request::stateless(crate::support::tool_call(id, "echo", json!({ "message": message })))
}

pub fn listen(id: u64) -> Request {
    let params = json!({ "notifications": { "toolsListChanged": true } });
    Request::stateless(crate::support::request(id, "subscriptions/listen", params))
}

/// The text of a tool's result.
pub fn text(reply: &Value) -> &str {
    reply["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{reply}"))
}
