//! HTTP bodies as entries: a plain body, or the events of a stream.
//!
//! Unlike the usual SSE parsers, these hold a bounded amount and keep bytes that are not UTF-8.

use std::{mem, time::Duration};

use http::{HeaderMap, header::CONTENT_TYPE};

use crate::protocol::{Entry, Event, Http, MAX_FRAME_BYTES, Side, header::lists_type};

/// How much is kept of a frame that is over the limit, and of an event's name.
const EXCERPT_BYTES: usize = 1 << 10;

pub fn is_event_stream(headers: &HeaderMap) -> bool {
    lists_type(headers, CONTENT_TYPE, "text/event-stream")
}

/// A frame that arrives in pieces. Of one over the limit, only the start is kept.
#[derive(Default)]
pub struct Gathered {
    bytes: Vec<u8>,
    size: u64,
}

impl Gathered {
    pub fn push(&mut self, piece: &[u8]) {
        self.push_start(piece, piece.len() as u64);
    }

    /// Adds a piece of `size` bytes, of which only the `start` may be at hand.
    fn push_start(&mut self, start: &[u8], size: u64) {
        self.size += size;
        if self.is_cut() {
            self.bytes.extend(start.iter().take(EXCERPT_BYTES));
            self.bytes.truncate(EXCERPT_BYTES);
            self.bytes.shrink_to(2 * EXCERPT_BYTES);
        } else {
            self.bytes.extend_from_slice(start);
        }
    }

    pub fn is_cut(&self) -> bool {
        self.size > MAX_FRAME_BYTES as u64
    }

    /// A frame, or an [`Event::Head`] if the body was empty.
    pub fn into_entry(self, from: Side, http: Http) -> Entry {
        let cut = (self.size > self.bytes.len() as u64).then_some(self.size);
        let event = if self.size == 0 { Event::Head } else { Event::Frame(self.bytes.into()) };
        Entry { http: Some(Box::new(http)), cut, ..Entry::new(from, event) }
    }
}

/// Parses server-sent events as their bytes come.
#[derive(Default)]
pub struct Events {
    exchange: u64,
    line: Gathered,
    is_past_first_line: bool,
    is_after_cr: bool,
    name: String,
    id: Option<String>,
    data: Option<Gathered>,
    /// How long the server asks a client to wait before it reconnects.
    pub retry: Option<Duration>,
}

impl Events {
    pub fn new(exchange: u64) -> Self {
        Self { exchange, ..Self::default() }
    }

    /// The events that this chunk completes. One that holds no message is a head, and the
    /// `endpoint` event of HTTP+SSE is a head with a path.
    pub fn push(&mut self, mut chunk: &[u8]) -> Vec<Entry> {
        let mut entries = Vec::new();
        while let Some(&first) = chunk.first() {
            if mem::take(&mut self.is_after_cr) && first == b'\n' {
                chunk = &chunk[1..];
                continue;
            }
            let Some(end) = memchr::memchr2(b'\n', b'\r', chunk) else { break };
            self.line.push(&chunk[..end]);
            self.is_after_cr = chunk[end] == b'\r';
            chunk = &chunk[end + 1..];
            entries.extend(self.end_line());
        }
        self.line.push(chunk);
        entries
    }

    fn end_line(&mut self) -> Option<Entry> {
        let Gathered { bytes, size } = mem::take(&mut self.line);
        let is_first = !mem::replace(&mut self.is_past_first_line, true);
        let line = bytes.strip_prefix("\u{feff}".as_bytes()).filter(|_| is_first).unwrap_or(&bytes);
        if line.is_empty() {
            return self.end_event();
        }
        let mut parts = line.splitn(2, |&byte| byte == b':');
        let (field, value) = (parts.next()?, parts.next().unwrap_or_default());
        let value = value.strip_prefix(b" ").unwrap_or(value);
        let text = || String::from_utf8_lossy(&value[..value.len().min(EXCERPT_BYTES)]);
        match field {
            b"data" => {
                if let Some(data) = &mut self.data {
                    data.push(b"\n");
                }
                let size = size - (bytes.len() - value.len()) as u64;
                self.data.get_or_insert_default().push_start(value, size);
            }
            b"event" => self.name = text().into(),
            b"id" if !value.contains(&0) => self.id = Some(String::from_utf8_lossy(value).into()),
            b"retry" if value.iter().all(u8::is_ascii_digit) => {
                self.retry = text().parse().ok().map(Duration::from_millis).or(self.retry);
            }
            _ => {}
        }
        None
    }

    fn end_event(&mut self) -> Option<Entry> {
        let (name, event_id, data) = (mem::take(&mut self.name), self.id.take(), self.data.take());
        if event_id.is_none() && data.is_none() {
            return None;
        }
        let mut http = Http { exchange: self.exchange, event_id, ..Http::default() };
        let message = match name.as_str() {
            "" | "message" => data,
            "endpoint" => {
                http.path = data.map(|data| String::from_utf8_lossy(&data.bytes).into());
                None
            }
            _ => None,
        };
        Some(message.unwrap_or_default().into_entry(Side::Server, http))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_the_same_however_the_bytes_arrive() {
        let lines: [&[u8]; 17] = [
            b"\xef\xbb\xbfid: 1",
            b"data",
            b"",
            b": keep-alive",
            b"",
            b"event: endpoint",
            b"data: /m?s=1",
            b"",
            b"retry: 20",
            b"unknown: field",
            b"data:{",
            b"data:  \xff}",
            b"",
            b"event: ping",
            b"data: 1",
            b"",
            b"data: never ended",
        ];
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..500 {
            let stream = lines.join(rng.choice([&b"\n"[..], b"\r", b"\r\n"]).unwrap());
            let mut events = Events::new(7);
            let entries = stream.chunks(rng.usize(1..30)).flat_map(|chunk| events.push(chunk));
            let found: Vec<_> = entries
                .map(|Entry { event, http, .. }| {
                    let Http { event_id, path, .. } = *http.unwrap();
                    (event, event_id, path)
                })
                .collect();
            let expected = [
                (Event::Head, Some("1".into()), None),
                (Event::Head, None, Some("/m?s=1".into())),
                (Event::Frame(b"{\n \xff}"[..].into()), None, None),
                (Event::Head, None, None),
            ];
            assert_eq!(found, expected);
            assert_eq!(events.retry, Some(Duration::from_millis(20)));
        }
    }

    #[test]
    fn an_event_over_the_limit_is_cut_and_the_next_is_whole() {
        let mut events = Events::new(1);
        events.push(b"data: ");
        for _ in 0..17 {
            events.push(&vec![b'x'; 1 << 20]);
        }
        let [cut, next] = &events.push(b"\n\ndata: {}\n\n")[..] else { panic!("not two events") };
        assert_eq!(cut.cut, Some(17 << 20));
        assert!(cut.frame().unwrap().len() <= EXCERPT_BYTES);
        assert_eq!((&next.event, next.cut), (&Event::Frame("{}".into()), None));
    }
}
