//! Whether JSON is a JSON-RPC message, and reads the same in every parser.

use foldhash::HashSet;

use super::{Json, Name, Path, Report, framing::OVERSIZED_FRAME, rules};
use crate::protocol::{Envelope, Invalid, Message, json::Tree};

rules! {
    /// A message is an object with `"jsonrpc": "2.0"` and exactly one of `method`, `result` and
    /// `error`. A request's id is a string or an integer, and never null.
    INVALID_MESSAGE = Error("invalid-message", MESSAGES) {
        remedy: "send a JSON-RPC 2.0 request, notification or response",
        given: Session [],
        bad: [r#"client: {"id":null,"method":"ping"}"#],
        good: [r#"client: {"id":1,"method":"ping"}"#],
    }
    /// JSON-RPC lets `params` be left out, but not be null. Strict receivers drop such a message.
    NULL_PARAMS = Error("null-params", MESSAGES) {
        remedy: "leave `params` out, or send an object",
        given: Session [],
        bad: [r#"client: {"id":1,"method":"ping","params":null}"#],
        good: [r#"client: {"id":1,"method":"ping"}"#],
    }
    /// The TypeScript SDK refuses a message whose envelope has a member that JSON-RPC lacks.
    EXTRA_MEMBER = Warning("extra-member", MESSAGES) {
        remedy: "move it into the `_meta` of the params or the result",
        given: Session [],
        bad: [r#"client: {"id":1,"method":"ping","trace":"a"}"#],
        good: [r#"client: {"id":1,"method":"ping","params":{"_meta":{"trace":"a"}}}"#],
    }
    /// Of a repeated key some parsers keep the first value, some the last, and some refuse the
    /// message.
    DUPLICATE_KEY = Warning("duplicate-key", MESSAGES) {
        remedy: "write each key of an object once",
        given: Session [],
        bad: [r#"client: {"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","name":"b"}}"#],
        good: [r#"client: {"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a"}}"#],
    }
    /// Half of a surrogate pair is not a character, and strict parsers, such as the Python SDK's,
    /// refuse the whole message. It comes from cutting UTF-16 text in the middle of an emoji.
    LONE_SURROGATE = Warning("lone-surrogate", MESSAGES) {
        remedy: "cut text between code points",
        given: Session [],
        bad: [r#"server: {"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":"\ud83d"}}"#],
        good: [r#"server: {"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":"\ud83d\udcda"}}"#],
    }
    /// This is a limit of mcp-loupe, and no fault: a message could not be decoded, is in an unknown
    /// revision, or could not be validated in bounded time and memory. Whether it is right is not
    /// known.
    UNCHECKED = Warning("unchecked", JSON_SCHEMA) {
        remedy: "check this message in another way, or make it or its schema simpler",
        given: Session [],
        bad: [r#"client: {"jsonrpc":"2.0","id":1,"method":"my/own","params":{"a":1e999}}"#],
        good: [r#"client: {"jsonrpc":"2.0","id":1,"method":"my/own","params":{"a":1e99}}"#],
    }
}

/// Up to this many keys, comparing each pair is faster than a set.
const MAX_COMPARED_KEYS: usize = 16;

/// The message, if the envelope is one.
pub fn check_envelope<'a>(envelope: &'a Envelope<'_>, report: &mut Report) -> Option<Message<'a>> {
    let message = match envelope.message() {
        Ok(message) => message,
        Err(invalid) => {
            let at = match invalid {
                Invalid::Version => "/jsonrpc",
                Invalid::Id(_) => "/id",
                Invalid::Method(_) => "/method",
                _ => "",
            };
            report.add(INVALID_MESSAGE, at, invalid);
            return None;
        }
    };
    let own: &[&str] = match message {
        Message::Response { outcome: Ok(_), .. } => &["jsonrpc", "id", "result"],
        Message::Response { outcome: Err(_), .. } => &["jsonrpc", "id", "error"],
        _ => &["jsonrpc", "id", "method", "params"],
    };
    let mut met = [false; 4];
    for (key, value) in envelope.json.members() {
        let at = Path::Root.key(key);
        match own.iter().position(|name| *name == key) {
            Some(index) if std::mem::replace(&mut met[index], true) => {
                report_duplicate(&at, report)
            }
            Some(_) if key == "params" && value.is_null() => {
                report.add(NULL_PARAMS, at, "`params` is null");
            }
            Some(_) => {}
            None if matches!(key, "result" | "error") => {
                let message = format_args!("`{key}` must be absent from this message");
                report.add(INVALID_MESSAGE, at, message);
            }
            None => report.add(
                EXTRA_MEMBER,
                at,
                format_args!("the envelope has the member {}", Name(key)),
            ),
        }
    }
    Some(message)
}

/// Whether a message's params, result or error are small enough to be read, and have one meaning.
pub fn check_body(body: &Json<'_>, message: &Tree<'_>, at: &Path<'_>, report: &mut Report) -> bool {
    if message.size.has_too_many_values() {
        report.add(OVERSIZED_FRAME, at, "the message holds too many values");
        return false;
    }
    if message.has_lone_surrogate() {
        let at = if body.has_lone_surrogate() { at } else { &Path::Root };
        report.add(LONE_SURROGATE, at, "a string holds half of a surrogate pair");
    }
    if body.has_number_out_of_range() {
        report.add(UNCHECKED, at, format_args!("{} has a number out of range", at.name()));
        return false;
    }
    has_unique_keys(body, at, report)
}

fn has_unique_keys(value: &Json<'_>, at: &Path<'_>, report: &mut Report) -> bool {
    let mut met = (value.len() > MAX_COMPARED_KEYS).then(HashSet::default);
    value.children().enumerate().all(|(index, inner)| {
        let (key, is_member) = (inner.key(), value.is_object());
        let at = if is_member { at.key(key) } else { at.index(index) };
        let is_new = match &mut met {
            _ if !is_member => true,
            Some(met) => met.insert(key),
            None => value.children().take(index).all(|earlier| earlier.key() != key),
        };
        if !is_new {
            report_duplicate(&at, report);
        }
        is_new && (inner.is_empty() || has_unique_keys(inner, &at, report))
    })
}

fn report_duplicate(at: &Path<'_>, report: &mut Report) {
    report.add(DUPLICATE_KEY, at, format_args!("{} is given more than once", at.name()));
}
