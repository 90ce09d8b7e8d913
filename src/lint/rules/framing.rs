//! Whether a frame is one whole piece of JSON, and nothing else.

use super::{Report, rules};
use crate::{
    conversation::Observation,
    protocol::{Malformed, Payload},
};

rules! {
    /// On stdio every line must be an MCP message. A banner, a log line or a blank line makes
    /// clients show a parse error, or drop the server.
    STRAY_OUTPUT = Error("stray-output", STDIO) {
        remedy: "write only MCP messages here, and send logs to stderr",
        given: Session [],
        bad: ["server: Server is ready"],
        good: ["stderr: Server is ready"],
    }
    /// A line feed ends a message on stdio, so a pretty-printed one arrives as pieces that mean
    /// nothing.
    SPLIT_MESSAGE = Error("split-message", STDIO) {
        remedy: "write each message whole, as compact JSON on one line",
        given: Session [],
        bad: ["client: {", r#"client:   "jsonrpc": "2.0", "id": 1, "method": "ping""#, "client: }"],
        good: [r#"client: {"jsonrpc": "2.0", "id": 1, "method": "ping"}"#],
    }
    /// MCP does not use the headers of the Language Server Protocol. The body that follows them has
    /// no line end, so the other side waits for ever.
    LSP_FRAMING = Error("lsp-framing", STDIO) {
        remedy: "drop the headers and end each message with a line feed",
        given: Session [],
        bad: ["client: Content-Length: 40<CR>", "client: <CR>"],
        good: [r#"client: {"id":1,"method":"ping"}"#],
    }
    /// A message must be one JSON value. `NaN`, single quotes, trailing commas, raw control
    /// characters and text on the same line are not JSON.
    INVALID_JSON = Error("invalid-json", MESSAGES) {
        remedy: "encode each message with a JSON library, and send nothing with it",
        given: Session [],
        bad: [r#"client: {"jsonrpc":"2.0","id":1,"method":"ping",}"#],
        good: [r#"client: {"jsonrpc":"2.0","id":1,"method":"ping"}"#],
    }
    /// Messages must be UTF-8. On Windows a program's standard streams often are not.
    NOT_UTF8 = Error("not-utf8", STDIO) {
        remedy: "set the stream's encoding to UTF-8",
        given: Session [],
        bad: [r#"client: {"jsonrpc":"2.0","id":"caf<0xE9>","method":"ping"}"#],
        good: [r#"client: {"jsonrpc":"2.0","id":"café","method":"ping"}"#],
    }
    /// RFC 8259 forbids a byte order mark before JSON that is sent, and most parsers refuse it.
    BYTE_ORDER_MARK = Error("byte-order-mark", STDIO) {
        remedy: "write UTF-8 without a byte order mark",
        given: Session [],
        bad: [r#"client: <BOM>{"jsonrpc":"2.0","id":1,"method":"ping"}"#],
        good: [r#"client: {"jsonrpc":"2.0","id":1,"method":"ping"}"#],
    }
    /// A carriage return is white space to JSON, but some line readers fail on it or end the line
    /// there. Text mode on Windows adds it.
    CARRIAGE_RETURN = Warning("carriage-return", STDIO) {
        remedy: "end each line with a bare line feed",
        given: Session [],
        bad: [r#"client: {"jsonrpc":"2.0","id":1,"method":"ping"}<CR>"#],
        good: [r#"client: {"jsonrpc":"2.0","id":1,"method":"ping"}"#],
    }
    /// U+2028 and U+2029 are legal in a JSON string, but some line readers end a line at them.
    LINE_SEPARATOR = Warning("line-separator", STDIO) {
        remedy: "write them as the escapes \\u2028 and \\u2029",
        given: Session [],
        bad: [r#"server: {"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":"a<U+2028>b"}}"#],
        good: [r#"server: {"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":"a\u2028b"}}"#],
    }
    /// The specification sets no limit on a message's size or depth, but receivers do. A frame past
    /// the limits of mcp-loupe is not examined further.
    OVERSIZED_FRAME = Warning("oversized-frame", MESSAGES) {
        remedy: "send less in one message: use pages, or a link to a resource",
        given: Session [],
        bad: [r#"client: {"jsonrpc":"2.0","id":1,"method":"my/own","params":{"a":<200 nested arrays>}}"#],
        good: [r#"client: {"jsonrpc":"2.0","id":1,"method":"my/own","params":{"a":[[]]}}"#],
    }
}

#[derive(Default)]
pub struct Framing {
    /// For each side, whether the lines that come next belong to a fault that was already reported.
    is_in_fault: [bool; 2],
}

impl Framing {
    /// The entry's payload, unless it is not worth reading as messages.
    pub fn check<'a>(
        &mut self,
        seen: &'a Observation,
        report: &mut Report,
    ) -> Option<&'a Payload<'a>> {
        let (entry, payload) = (seen.entry, seen.payload.as_ref()?);
        let frame = entry.frame().map_or(&[][..], |frame| frame);
        if entry.cut.is_some() {
            report.add(OVERSIZED_FRAME, "", "the frame is over the size limit");
            return None;
        }
        let is_line = entry.http.is_none();
        let is_in_fault = &mut self.is_in_fault[entry.from as usize];
        let continues = std::mem::take(is_in_fault);
        let is_meant = |payload: &Payload<'_>| {
            if continues {
                payload.envelopes().any(|envelope| envelope.message().is_ok())
            } else {
                !is_line || is_meant_as_message(payload)
            }
        };
        if let Some(payload) = payload.as_ref().ok().filter(|payload| is_meant(payload)) {
            check_characters(frame, is_line, report);
            return Some(payload);
        }
        let has_message = memchr::memmem::find(frame, b"jsonrpc").is_some();
        let opens = frame.starts_with(b"{") || frame.trim_ascii_end() == b"[";
        let (rule, message) = match payload {
            Err(Malformed::Incomplete(_)) if is_line && opens => {
                *is_in_fault = true;
                report.add(SPLIT_MESSAGE, "", "the line ends in the middle of a JSON value");
                return None;
            }
            _ if continues => {
                let is_last = frame.trim_ascii().is_empty()
                    || !frame.starts_with(b" ")
                        && !frame.starts_with(b"\t")
                        && frame.trim_ascii_end().ends_with(b"}");
                *is_in_fault = !is_last;
                return None;
            }
            Err(Malformed::LspHeader) if is_line => {
                *is_in_fault = true;
                (LSP_FRAMING, "this is a header of LSP framing, which MCP does not use")
            }
            Err(Malformed::TooDeep(_)) => (OVERSIZED_FRAME, "the frame nests too deeply"),
            Err(Malformed::TooManyValues) => (OVERSIZED_FRAME, "the frame holds too many values"),
            Err(Malformed::TooManyItems) => (OVERSIZED_FRAME, "the batch holds too many items"),
            Err(Malformed::NotUtf8(_)) => (NOT_UTF8, "the frame is not UTF-8"),
            _ if !is_line => (INVALID_JSON, "the body or event is not JSON"),
            _ if has_message && opens => (INVALID_JSON, "the line is not one valid JSON value"),
            _ if has_message => (STRAY_OUTPUT, "other output shares a line with a message"),
            Err(Malformed::Blank) => (STRAY_OUTPUT, "a blank line is not an MCP message"),
            _ => (STRAY_OUTPUT, "this line is not an MCP message"),
        };
        report.add(rule, "", message);
        None
    }
}

/// Tells a faulty message from other output that happens to be JSON, such as a structured log.
fn is_meant_as_message(payload: &Payload<'_>) -> bool {
    let is_empty_batch = matches!(payload, Payload::Batch(items) if items.is_empty());
    is_empty_batch
        || payload.envelopes().any(|envelope| {
            let has = |key| envelope.json.member(key).is_some();
            has("jsonrpc")
                || has("method") && !has("level")
                || has("id") && (has("result") || has("error"))
                || envelope.text().starts_with("\"{")
        })
}

fn check_characters(frame: &[u8], is_line: bool, report: &mut Report) {
    if frame.starts_with("\u{feff}".as_bytes()) {
        report.add(BYTE_ORDER_MARK, "", "the frame starts with a byte order mark");
    }
    if !is_line {
        return;
    }
    let found = memchr::memchr3_iter(b'\n', b'\r', 0xE2, frame).find_map(|at| match frame[at..] {
        [b'\n', _, ..] | [b'\r', b'\n', _, ..] => {
            Some((SPLIT_MESSAGE, "the message spans several lines"))
        }
        [b'\r', ..] => Some((CARRIAGE_RETURN, "the line has a carriage return, as in CRLF")),
        [0xE2, 0x80, 0xA8 | 0xA9, ..] => {
            Some((LINE_SEPARATOR, "a string holds a raw U+2028 or U+2029"))
        }
        _ => None,
    });
    if let Some((rule, message)) = found {
        report.add(rule, "", message);
    }
}
