//! The capture format: one entry as one line of JSON, and back.

use std::{borrow::Cow, error::Error};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    lint::Finding,
    protocol::{
        Entry, Event, Http, MASK_START, Side, WILDCARD_START,
        json::{self, Members, RawValue},
    },
};

/// The newest format. It adds `started` entries and learned wildcards to format 1.
pub const VERSION: u64 = 2;

pub(super) const HEADER_START: &[u8] = br#"{"loupe":"#;
pub(super) const ENTRY_START: &[u8] = br#"{"from":"#;

/// The line with which a run begins writing to a file. `server` says how it was set up, and `part`
/// is 1 unless the run began in another file. It names format 1 if that has all of the
/// `entries` that come first, so that version 0.1.0 can read them.
pub fn header(server: Option<&Value>, part: u64, entries: &[u8]) -> String {
    let version = memchr::memmem::find(entries, br#","started":{"#).map_or(1, |_| VERSION);
    let (release, time, pid) = (env!("CARGO_PKG_VERSION"), Timestamp::now(), std::process::id());
    let mut header = json!({ "loupe": version, "release": release, "time": time, "pid": pid });
    if part > 1 {
        header["part"] = part.into();
    }
    if let Some(server) = server {
        header["server"] = server.clone();
    }
    format!("{header}\n")
}

/// What a recorder knows about an entry besides the entry itself.
#[derive(Clone, Copy, Default)]
pub struct Remarks<'a> {
    /// The frame is known to be JSON within the nesting limit, so it can stand as `message`.
    pub is_json: bool,
    /// A secret in the entry was replaced.
    pub masked: bool,
    pub findings: &'a [Finding],
}

/// Appends an entry to `out` as one line, from which every byte of its frame can be recovered.
pub fn encode(entry: &Entry, remarks: Remarks<'_>, out: &mut Vec<u8>) {
    encode_with(entry, remarks, out, |message, out| out.extend_from_slice(message));
}

/// Like [`encode`], but leaves it to `put` to add a frame that stands in the line as it is.
pub(super) fn encode_with<'a>(
    entry: &'a Entry,
    remarks: Remarks<'_>,
    out: &mut Vec<u8>,
    put: impl FnOnce(&'a [u8], &mut Vec<u8>),
) {
    out.extend_from_slice(ENTRY_START);
    json::write_string(entry.from.as_str(), out);
    if let Some(time) = &entry.time {
        out.extend(br#","time":""#);
        super::time::write::<6>(*time, out);
        out.push(b'"');
    }
    text_member(out, "conn", entry.conn.as_deref());
    match &entry.event {
        Event::Frame(frame) if remarks.is_json && is_one_bare_line(frame) => {
            out.extend(br#","message":"#);
            put(frame, out);
        }
        Event::Frame(frame) => match str::from_utf8(frame) {
            Ok(text) => text_member(out, "raw", Some(text)),
            Err(_) => member(out, "base64", Some(BASE64_STANDARD.encode(frame))),
        },
        Event::Head => {}
        Event::Started(start) => member(out, "started", Some(start)),
        Event::Stderr(line) => text_member(out, "stderr", Some(line)),
        Event::Dropped(text) => member(out, "dropped", Some(text)),
        Event::Closed(reason) => member(out, "closed", Some(reason)),
        Event::Gap(reason) => member(out, "gap", Some(reason)),
    }
    if let Some(http) = &entry.http {
        out.extend(br#","http":{"exchange":"#);
        let _ = serde_json::to_writer(&mut *out, &http.exchange);
        text_member(out, "method", http.method.as_ref().map(Method::as_str));
        text_member(out, "path", http.path.as_deref());
        member(out, "event_id", http.event_id.as_ref());
        member(out, "status", http.status.map(u16::from));
        if !http.headers.is_empty() {
            out.extend(br#","headers":"#);
            write_headers(&http.headers, out);
        }
        out.push(b'}');
    }
    member(out, "cut", entry.cut);
    member(out, "injected", entry.injected.as_ref());
    member(out, "masked", remarks.masked.then_some(true));
    // Version 0.1.0 lacks this member. It gave different secrets one mask, and masked any value.
    member(out, "numbered", remarks.masked.then_some(true));
    let is_literal = entry.frame().is_some_and(|frame| looks_edited(frame, remarks.masked));
    member(out, "literal", is_literal.then_some(true));
    let findings = || remarks.findings.iter().map(without_line).collect::<Value>();
    member(out, "findings", (!remarks.findings.is_empty()).then(findings));
    out.extend(b"}\n");
}

/// Whether the frame's own text would be taken for a wildcard or a mask when it is replayed.
fn looks_edited(frame: &[u8], masked: bool) -> bool {
    memchr::memchr_iter(b'[', frame).any(|at| {
        let opens = |start: &str| frame[at..].starts_with(start.as_bytes());
        opens(WILDCARD_START) || (!masked && opens(MASK_START))
    })
}

/// A recorder cannot know line numbers in a file that other processes append to.
fn without_line(finding: &Finding) -> Value {
    let mut finding = json!(finding);
    finding.as_object_mut().map(|members| members.shift_remove("line"));
    finding
}

/// Whether embedding the frame as it is keeps all of its bytes inside the value.
fn is_one_bare_line(frame: &[u8]) -> bool {
    matches!(frame, [b'{', .., b'}'] | [b'[', .., b']'])
        && memchr::memchr2(b'\n', b'\r', frame).is_none()
}

/// Writes headers as an object; a repeated header has an array of values.
fn write_headers(headers: &HeaderMap, out: &mut Vec<u8>) {
    let write = |value, out: &mut _| json::write_string(&header_text(value), out);
    // A name's values come one after another.
    let all = Vec::from_iter(headers);
    json::write_each(*b"{}", all.chunk_by(|a, b| a.0 == b.0), out, |named, out| {
        json::write_string(named[0].0.as_str(), out);
        out.push(b':');
        match named {
            [(_, only)] => write(*only, out),
            many => json::write_each(*b"[]", many.iter().map(|(_, value)| *value), out, write),
        }
    });
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a string or an array of strings")]
enum Values<'a> {
    One(Cow<'a, str>),
    Many(Vec<Cow<'a, str>>),
}

/// A header's bytes as Latin-1, in which every byte is a character.
fn header_text(value: &HeaderValue) -> Cow<'_, str> {
    let ascii = str::from_utf8(value.as_bytes()).ok().filter(|text| text.is_ascii());
    ascii.map_or_else(|| value.as_bytes().iter().copied().map(char::from).collect(), Cow::Borrowed)
}

/// Appends a member to an open object, if it has a value.
fn member(out: &mut Vec<u8>, key: &str, value: Option<impl Serialize>) {
    if let Some(value) = value {
        open_member(out, key);
        // Neither a vector nor any value written here can fail.
        let _ = serde_json::to_writer(out, &value);
    }
}

/// Like [`member`], but quicker for text.
fn text_member(out: &mut Vec<u8>, key: &str, text: Option<&str>) {
    if let Some(text) = text {
        open_member(out, key);
        json::write_string(text, out);
    }
}

fn open_member(out: &mut Vec<u8>, key: &str) {
    [",\"", key, "\":"].iter().for_each(|part| out.extend(part.as_bytes()));
}

/// What a line of a file holds, or several lines that belong together.
#[derive(Debug)]
pub(super) enum Piece {
    Entry(Entry),
    Header(Value),
    /// A comment or a blank line.
    Comment,
}

/// Decodes one line, or several that hold one pretty-printed entry.
pub(super) fn decode(piece: &[u8]) -> Result<Piece, String> {
    let piece = piece.strip_prefix("\u{feff}".as_bytes()).unwrap_or(piece).trim_ascii();
    if piece.is_empty() || piece.starts_with(b"#") || piece.starts_with(b"//") {
        return Ok(Piece::Comment);
    }
    let text = str::from_utf8(piece).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or("this is not UTF-8 text; save the file as UTF-8")?;
    let members = Members::parse(text)
        .map_err(|error| format!("expected one JSON object, but: {error} of the entry"))?;
    if let Some(version) = field::<u64>(&members, "loupe")? {
        let newer = format!("format {version} is newer than this release reads; upgrade mcp-loupe");
        let header = members.iter().map(|(key, value)| (key, json::to_value(value)));
        return if version > VERSION { Err(newer) } else { Ok(Piece::Header(header.collect())) };
    }
    let http = field(&members, "http")?.map(decode_http).transpose();
    let http = http.map_err(|error| format!(r#""http" cannot be read: {error}"#))?;
    let Some(event) = decode_event(&members)?.or(http.as_ref().map(|_| Event::Head)) else {
        return match members.get("comment") {
            Some(_) if members.get("from").is_none() => Ok(Piece::Comment),
            _ => Err(r#"an entry needs "from" and one of "message", "raw" and "base64""#.into()),
        };
    };
    let from = match members.string("from") {
        Some(side) if side.eq_ignore_ascii_case("client") => Side::Client,
        Some(side) if side.eq_ignore_ascii_case("server") => Side::Server,
        _ => return Err(r#""from" must be "client" or "server""#.into()),
    };
    Ok(Piece::Entry(Entry {
        from,
        event,
        time: field(&members, "time")?,
        conn: field(&members, "conn")?,
        http,
        cut: field(&members, "cut")?,
        injected: field(&members, "injected")?,
    }))
}

/// Whether an entry, as it stands in a file, has this field set to `true`.
pub fn is_marked(entry: &[u8], field: &str) -> bool {
    let entry = str::from_utf8(entry).unwrap_or_default().trim_start_matches('\u{feff}');
    json::find(entry, &format!("/{field}")).is_some_and(|value| value.get() == "true")
}

fn decode_event(members: &Members<'_>) -> Result<Option<Event>, String> {
    let base64 = field::<String>(members, "base64")?.map(|text| BASE64_STANDARD.decode(text));
    let base64 =
        base64.transpose().map_err(|error| format!(r#""base64" cannot be decoded: {error}"#))?;
    let events = [
        members.get("message").map(message_frame).map(Event::Frame),
        field(members, "raw")?.map(|text: String| Event::Frame(text.into())),
        base64.map(|frame| Event::Frame(frame.into())),
        field(members, "started")?.map(Event::Started),
        field(members, "stderr")?.map(Event::Stderr),
        field(members, "dropped")?.map(Event::Dropped),
        field(members, "closed")?.map(Event::Closed),
        field(members, "gap")?.map(Event::Gap),
    ];
    let mut events = events.into_iter().flatten();
    match (events.next(), events.next()) {
        (event, None) => Ok(event),
        _ => Err(r#"an entry takes only one of "message", "raw" and "base64""#.into()),
    }
}

/// A message on one line is the frame, byte for byte; a pretty-printed one is put on one line.
fn message_frame(message: &RawValue) -> Bytes {
    match memchr::memchr2(b'\n', b'\r', message.get().as_bytes()) {
        Some(_) => json::compact(message.get()).into(),
        None => Bytes::copy_from_slice(message.get().as_bytes()),
    }
}

fn decode_http(http: Members<'_>) -> Result<Box<Http>, Box<dyn Error>> {
    let mut headers = HeaderMap::new();
    for (name, values) in field::<Members>(&http, "headers")?.unwrap_or_default().iter() {
        let texts = match values.decode()? {
            Values::One(text) => vec![text],
            Values::Many(texts) => texts,
        };
        for text in texts {
            let latin1: Vec<u8> = text.chars().map(u8::try_from).collect::<Result<_, _>>()?;
            headers.try_append(HeaderName::try_from(name)?, latin1.try_into()?)?;
        }
    }
    Ok(Box::new(Http {
        exchange: field(&http, "exchange")?.unwrap_or_default(),
        method: field::<String>(&http, "method")?.map(|method| method.parse()).transpose()?,
        path: field(&http, "path")?,
        status: field(&http, "status")?.map(StatusCode::from_u16).transpose()?,
        headers: headers.into(),
        event_id: field(&http, "event_id")?,
    }))
}

fn field<'a, T: Deserialize<'a>>(members: &Members<'a>, key: &str) -> Result<Option<T>, String> {
    let Some(value) = members.get(key) else { return Ok(None) };
    value.decode().map_err(|error| format!(r#""{key}" cannot be read: {error}"#))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Payload;

    fn round_trip(entry: &Entry) {
        let is_json = entry.frame().is_some_and(|frame| Payload::parse(frame).is_ok());
        let mut line = Vec::new();
        encode(entry, Remarks { is_json, ..Remarks::default() }, &mut line);
        assert_eq!(memchr::memchr(b'\n', &line), Some(line.len() - 1));
        match decode(&line) {
            Ok(Piece::Entry(decoded)) => assert_eq!(&decoded, entry),
            other => panic!("{}: {other:?}", line.escape_ascii()),
        }
    }

    #[test]
    fn every_byte_of_a_frame_survives() {
        let mut rng = fastrand::Rng::with_seed(3);
        let odd = r#"{"b": 1e999,  "a":"\ud83d", "a":123456789012345678901234567890}"#;
        for round in 0..3000 {
            let mut frame = match round % 3 {
                0 => odd.into(),
                1 => json::tests::arbitrary(&mut rng, 3).to_string().into_bytes(),
                _ => format!("{:#}", json::tests::arbitrary(&mut rng, 3)).into_bytes(),
            };
            if rng.bool() {
                frame.insert(rng.usize(..=frame.len()), rng.choice(*b" \r\t\xff\0").unwrap());
            }
            round_trip(&Entry::new(Side::Client, Event::Frame(frame.into())));
        }
    }

    #[test]
    fn every_field_of_an_entry_survives() {
        let mut headers = HeaderMap::new();
        headers.append("accept", HeaderValue::from_static("a"));
        headers.append("accept", HeaderValue::from_bytes(b"\xff").unwrap());
        headers.append("host", HeaderValue::from_static("localhost"));
        let status = Some(StatusCode::ACCEPTED);
        round_trip(&Entry {
            time: Some("2027-01-02T03:04:05.678901Z".parse().unwrap()),
            conn: Some("c1".into()),
            http: Some(Box::new(Http {
                exchange: 7,
                status,
                headers: headers.into(),
                ..Http::default()
            })),
            cut: Some(9),
            injected: Some("ping:drop".into()),
            ..Entry::new(Side::Server, Event::Head)
        });
    }
}
