//! An HTTP server on loopback that a test answers by hand.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    thread,
};

pub struct Request {
    /// The request line and the headers, in lower case.
    pub head: String,
    pub body: Vec<u8>,
    pub stream: TcpStream,
}

impl Request {
    /// `head` is a status and any headers, with CRLF between them.
    pub fn answer(&mut self, head: &str, body: impl AsRef<[u8]>) {
        let head = format!("HTTP/1.1 {head}\r\nconnection: close\r\n\r\n");
        let _ = self.stream.write_all(&[head.as_bytes(), body.as_ref()].concat());
    }
}

/// Gives the server's origin, as in `http://127.0.0.1:40000`.
pub fn serve(mut handle: impl FnMut(Request) + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for stream in listener.incoming() {
            let (mut reader, mut head) = (BufReader::new(stream.unwrap()), String::new());
            while reader.read_line(&mut head).unwrap() > 2 {}
            let head = head.to_lowercase();
            let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
            let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
            reader.read_exact(&mut body).unwrap();
            handle(Request { head, body, stream: reader.into_inner() });
        }
    });
    origin
}
