//! The load over HTTP: keep-alive connections with one call in flight on each.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::{
    Run,
    peers::{Era, Home, INITIALIZED, Load, Peer, peak_mib},
};

/// No more of a client than it takes, as it shares the machine with the server.
struct Connection {
    socket: TcpStream,
    head: String,
    reply: Vec<u8>,
}

impl Connection {
    async fn open(address: &str, era: Era, tool: &str) -> Self {
        let socket = TcpStream::connect(address).await.unwrap();
        socket.set_nodelay(true).unwrap();
        let head = format!(
            "POST /mcp HTTP/1.1\r\nhost: {address}\r\ncontent-type: application/json\r\n\
             accept: application/json, text/event-stream\r\nmcp-protocol-version: {era}\r\n"
        );
        let mut connection = Self { socket, head, reply: Vec::new() };
        // As a real client does; the linter then checks each call against the tool's schema.
        let list = era.request(usize::MAX >> 16, "tools/list", json!({}));
        if era == Era::Stateless {
            connection.head += "mcp-method: tools/list\r\n";
            connection.post(&list).await;
            connection.head = connection.head.replace("mcp-method: tools/list\r\n", "");
            connection.head += &format!("mcp-method: tools/call\r\nmcp-name: {tool}\r\n");
            return connection;
        }
        let session =
            header(connection.post(&era.opening()).await, "mcp-session-id: ").map(String::from);
        connection.head.extend(session.map(|session| format!("mcp-session-id: {session}\r\n")));
        connection.post(INITIALIZED).await;
        connection.post(&list).await;
        connection
    }

    async fn post(&mut self, body: &str) -> &str {
        let request = format!("{}content-length: {}\r\n\r\n{body}", self.head, body.len());
        self.socket.write_all(request.as_bytes()).await.unwrap();
        self.reply.clear();
        while !is_whole(str::from_utf8(&self.reply).unwrap()) {
            self.reply.reserve(4096);
            assert_ne!(self.socket.read_buf(&mut self.reply).await.unwrap(), 0);
        }
        str::from_utf8(&self.reply).unwrap()
    }
}

fn header<'a>(reply: &'a str, name: &str) -> Option<&'a str> {
    reply.lines().find_map(|line| line.strip_prefix(name))
}

fn is_whole(reply: &str) -> bool {
    let Some(end) = memchr::memmem::find(reply.as_bytes(), b"\r\n\r\n") else { return false };
    reply.len() - end - 4
        == header(reply, "content-length: ").expect(reply).parse::<usize>().unwrap()
}

#[tokio::main(flavor = "current_thread")]
pub async fn calls(peer: Peer, era: Era, load: &Load, connections: usize, calls: usize) -> Run {
    let home = Home::new();
    let mut server = peer.command(&home, load, "http").spawn().unwrap();
    let address = home.announced("http://");
    let opened =
        join_all((0..connections).map(|_| Connection::open(&address, era, load.tool))).await;

    let start = Instant::now();
    let loads = opened.into_iter().map(|mut connection| {
        let ((before, after), (message, _)) = (era.call(load), load.expected.clone());
        tokio::spawn(async move {
            let mut latencies = Vec::new();
            for id in 1..=calls / connections {
                let sent = Instant::now();
                let reply = connection.post(&format!("{before}{id}{after}")).await;
                assert!(reply.contains(&message), "{reply}");
                latencies.push(sent.elapsed());
            }
            latencies
        })
    });
    let mut latencies: Vec<Duration> =
        join_all(loads).await.into_iter().flat_map(Result::unwrap).collect();
    let calls_per_second = latencies.len() as f64 / start.elapsed().as_secs_f64();
    let peak_mib = peak_mib(&server);

    // Gently, so that the capture is flushed.
    std::process::Command::new("kill").arg(server.id().to_string()).status().unwrap();
    server.wait().unwrap();
    if peer == Peer::Loupe {
        home.assert_recorded(latencies.len());
    }
    latencies.sort();
    Run { calls_per_second, p99: Some(latencies[latencies.len() * 99 / 100]), peak_mib }
}
