//! Whether JSON is a JSON-RPC message, and reads the same in every parser.

use foldhash::HashSet;

use super::{Json, Name, Path, Report, framing::OVERSIZED_FRAME, rules, tree};
use crate::protocol::{Envelope, Invalid, Message, json};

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
pub fn check_envelope<'a>(envelope: &Envelope<'a>, report: &mut Report) -> Option<Message<'a>> {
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
    for (key, value) in envelope.members.iter() {
        let at = Path::Root.key(key);
        match own.iter().position(|name| *name == key) {
            Some(index) if std::mem::replace(&mut met[index], true) => {
                report_duplicate(&at, report)
            }
            Some(_) if key == "params" && value.get() == "null" => {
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

/// Decodes params, a result or an error, unless it is too large or has no one meaning.
pub fn decode<'a>(
    text: &'a str,
    mended: &'a mut String,
    at: &Path<'_>,
    report: &mut Report,
) -> Option<Json<'a>> {
    if json::has_too_many_values(text.as_bytes()) {
        report.add(OVERSIZED_FRAME, at, "the message holds too many values");
        return None;
    }
    let mut value = serde_json::from_str(text).ok();
    if value.is_none()
        && let Some(text) = replace_lone_surrogates(text)
    {
        report.add(LONE_SURROGATE, at, "a string holds half of a surrogate pair");
        *mended = text;
        value = serde_json::from_str(mended).ok();
    }
    if value.is_none() {
        report.add(UNCHECKED, at, format_args!("{} has a number out of range", at.name()));
    }
    value.filter(|value| has_unique_keys(value, at, report))
}

/// The JSON text with U+FFFD for each lone surrogate; `None` if it has none.
fn replace_lone_surrogates(text: &str) -> Option<String> {
    let unit = |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let (mut mended, mut copied, mut at) = (String::new(), 0, 0);
    while let Some(offset) = text.as_bytes().get(at..).and_then(|rest| memchr::memchr(b'\\', rest))
    {
        at += offset;
        at += match (unit(at), unit(at + 6)) {
            (Some(0xD800..0xDC00), Some(0xDC00..0xE000)) => 12,
            (Some(0xD800..0xE000), _) => {
                mended.extend([&text[copied..at], "\u{fffd}"]);
                copied = at + 6;
                6
            }
            _ => 2,
        };
    }
    (copied > 0).then(|| mended + &text[copied..])
}

fn has_unique_keys(value: &Json<'_>, at: &Path<'_>, report: &mut Report) -> bool {
    match value {
        Json::Array(items) => items
            .iter()
            .enumerate()
            .all(|(index, item)| has_unique_keys(item, &at.index(index), report)),
        Json::Object(object) => {
            let mut met = (object.len() > MAX_COMPARED_KEYS).then(HashSet::default);
            tree::members(value).enumerate().all(|(index, (key, member))| {
                let is_new = match &mut met {
                    Some(met) => met.insert(key),
                    None => object.keys().take(index).all(|earlier| earlier != key),
                };
                if !is_new {
                    report_duplicate(&at.key(key), report);
                }
                is_new && has_unique_keys(member, &at.key(key), report)
            })
        }
        _ => true,
    }
}

fn report_duplicate(at: &Path<'_>, report: &mut Report) {
    report.add(DUPLICATE_KEY, at, format_args!("{} is given more than once", at.name()));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn surrogates_are_mended_as_the_standard_library_would() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..2000 {
            let units = [0xD83D, 0xDCDA, u16::from(b'\\'), u16::from(b'u'), 0xE9];
            let units: Vec<u16> = (0..rng.usize(..6)).filter_map(|_| rng.choice(units)).collect();
            let spell = |unit: &u16| match char::from_u32((*unit).into()) {
                Some('\\') => r"\\".into(),
                Some(letter) => letter.to_string(),
                None => format!("\\u{unit:x}"),
            };
            let text = format!("\"{}\"", units.iter().map(spell).collect::<String>());
            let mended = replace_lone_surrogates(&text);
            assert_eq!(mended.is_some(), String::from_utf16(&units).is_err(), "{text}");
            let decoded: String = serde_json::from_str(&mended.unwrap_or(text)).unwrap();
            assert_eq!(decoded, String::from_utf16_lossy(&units));
        }
    }
}
