//! Masks secrets in whatever is written down. It works on the text, so every other byte stays as it
//! was, and malformed frames and JSON inside strings are covered too.

use std::{borrow::Cow, collections::VecDeque, ops::Range, sync::LazyLock};

use http::{HeaderName, HeaderValue};
use memchr::memmem::Finder;
use regex::bytes::Regex;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    protocol::{Entry, Event, MASK_START, json::Members},
    text::{Escaped, clip},
};

/// How many secrets are remembered, to be masked wherever they turn up again.
const REMEMBERED: usize = 32;

/// Headers that come with every request and hold no secret, so they are not searched.
const PLAIN_HEADERS: [&str; 6] =
    ["accept", "content-length", "content-type", "host", "mcp-method", "mcp-protocol-version"];

/// Tokens that are known by their shape.
static SHAPE: LazyLock<Regex> = LazyLock::new(|| {
    let shapes = [
        r"sk-[\w-]{20,}",
        r"[sr]k_(?:live|test)_\w{16,}",
        r"gh[pousr]_\w{30,}",
        r"github_pat_\w{30,}",
        r"glpat-[\w-]{20,}",
        r"xox[abprs]-[\w-]{10,}",
        r"(?:npm|hf)_[[:alnum:]]{30,}",
        r"A[KS]IA[0-9A-Z]{16}\b",
        r"AIza[\w-]{35}\b",
        r"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*",
        r"[Bb]earer [\w.~+/-]{16,}=*",
        r#"://[^\s/:@"\\]{0,64}:[^\s/@"\\]{1,128}@"#,
        r#"BEGIN [A-Z ]{0,16}PRIVATE KEY-----(?:[^"\\-]|\\+[nr/])+"#,
    ];
    Regex::new(&format!("(?-u){}", shapes.join("|"))).expect("a fixed pattern")
});

/// Whether a key, header or variable of this name holds a secret.
pub fn is_secret_name(name: &str) -> bool {
    if !may_be_secret_name(name.as_bytes()) {
        return false;
    }
    let ends_with = |suffix: &&str| {
        let mut letters = name.bytes().rev().filter(u8::is_ascii_alphanumeric);
        suffix
            .bytes()
            .rev()
            .all(|letter| letters.next().is_some_and(|own| own.eq_ignore_ascii_case(&letter)))
    };
    let any = |suffixes: &[&str]| suffixes.iter().any(ends_with);
    if any(&["token"]) {
        return !any(&[
            "progresstoken",
            "pagetoken",
            "nexttoken",
            "continuationtoken",
            "synctoken",
        ]);
    }
    if any(&["key"]) {
        return any(&[
            "apikey",
            "appkey",
            "applicationkey",
            "accesskey",
            "secretkey",
            "privatekey",
            "authkey",
            "signingkey",
            "encryptionkey",
            "licensekey",
            "subscriptionkey",
            "statekey",
            "huekey",
        ]);
    }
    any(&[
        "secret",
        "password",
        "passwd",
        "passphrase",
        "authorization",
        "cookie",
        "credential",
        "credentials",
    ])
}

/// Text from the wire, fit for a log line: masked, clipped and escaped.
pub fn loggable(text: &str) -> String {
    Escaped(clip(&Redactor::default().mask_text(text), 1000)).to_string()
}

/// A stretch of text to replace.
struct Secret<'a> {
    at: Range<usize>,
    name: &'a str,
    /// The quote to put around the mask, where the secret is not a string.
    quote: &'a [u8],
}

#[derive(Default)]
pub struct Redactor {
    remembered: VecDeque<(Finder<'static>, String)>,
}

impl Redactor {
    /// The entry with its secrets masked; `None` if it has none.
    pub fn mask(&mut self, entry: &Entry) -> Option<Entry> {
        let mut entry = Cow::Borrowed(entry);
        let event = match &entry.event {
            Event::Frame(frame) => self.mask_bytes(frame).map(|frame| Event::Frame(frame.into())),
            Event::Stderr(line) => self.mask_str(line).map(Event::Stderr),
            Event::Dropped(text) => self.mask_str(text).map(Event::Dropped),
            Event::Closed(reason) => self.mask_str(reason).map(Event::Closed),
            Event::Head | Event::Gap(_) => None,
        };
        if let Some(event) = event {
            entry.to_mut().event = event;
        }
        if let Some(http) = &entry.http {
            let path = http.path.as_deref().and_then(|path| self.mask_str(path));
            let headers: Vec<_> =
                http.headers.iter().map(|(name, value)| self.mask_header(name, value)).collect();
            if (path.is_some() || headers.iter().any(Option::is_some))
                && let Some(http) = &mut entry.to_mut().http
            {
                http.path = path.or(http.path.take());
                for ((_, value), masked) in http.headers.iter_mut().zip(headers) {
                    *value = masked.unwrap_or_else(|| value.clone());
                }
            }
        }
        match entry {
            Cow::Owned(masked) => Some(masked),
            Cow::Borrowed(_) => None,
        }
    }

    pub fn mask_text(&mut self, text: &str) -> String {
        self.mask_str(text).unwrap_or_else(|| text.into())
    }

    fn mask_str(&mut self, text: &str) -> Option<String> {
        Some(String::from_utf8_lossy(&self.mask_bytes(text.as_bytes())?).into())
    }

    fn mask_header(&mut self, name: &HeaderName, value: &HeaderValue) -> Option<HeaderValue> {
        let value = value.as_bytes();
        let masked = if is_secret_name(name.as_str()) {
            let schemes = [&b"Bearer "[..], b"Basic "];
            let scheme =
                schemes.into_iter().find(|scheme| value.starts_with(scheme)).unwrap_or_default();
            let secret = Secret { at: scheme.len()..value.len(), name: name.as_str(), quote: b"" };
            self.remember(value, &secret);
            replace(value, vec![secret])
        } else if PLAIN_HEADERS.contains(&name.as_str()) {
            return None;
        } else {
            self.mask_bytes(value)?
        };
        Some(HeaderValue::try_from(masked).unwrap_or(HeaderValue::from_static("[masked:header]")))
    }

    fn mask_bytes(&mut self, text: &[u8]) -> Option<Vec<u8>> {
        let mut secrets = assigned_secrets(text);
        secrets.iter().for_each(|secret| self.remember(text, secret));
        for (finder, name) in &self.remembered {
            let found = finder.find_iter(text).filter(|&start| !follows_escape(text, start));
            secrets.extend(found.map(|start| Secret {
                at: start..start + finder.needle().len(),
                name,
                quote: b"",
            }));
        }
        secrets
            .extend(SHAPE.find_iter(text).filter_map(|found| shaped_secret(text, found.range())));
        (!secrets.is_empty()).then(|| replace(text, secrets))
    }

    /// Plain words and numbers are not remembered: masking them everywhere would ruin the record.
    fn remember(&mut self, text: &[u8], secret: &Secret<'_>) {
        let value = &text[secret.at.clone()];
        let has = |class: fn(&u8) -> bool| value.iter().any(class);
        let is_distinctive =
            has(u8::is_ascii_alphabetic) && (value.len() >= 12 || has(u8::is_ascii_digit));
        if secret.quote.is_empty()
            && (6..=1024).contains(&value.len())
            && is_distinctive
            && self.remembered.iter().all(|(known, _)| known.needle() != value)
        {
            self.remembered.truncate(REMEMBERED - 1);
            self.remembered.push_front((Finder::new(value).into_owned(), secret.name.into()));
        }
    }
}

fn replace(text: &[u8], mut secrets: Vec<Secret<'_>>) -> Vec<u8> {
    secrets.sort_by_key(|secret| secret.at.start);
    let (mut masked, mut done) = (Vec::with_capacity(text.len()), 0);
    for Secret { at, name, quote } in secrets {
        if at.start >= done {
            masked.extend(
                [&text[done..at.start], quote, MASK_START.as_bytes(), name.as_bytes(), b"]", quote]
                    .concat(),
            );
        }
        done = done.max(at.end);
    }
    masked.extend(&text[done..]);
    masked
}

/// The values that are assigned to secret names: `"name": value`, `name: 'value'`, `NAME=value`.
fn assigned_secrets(text: &[u8]) -> Vec<Secret<'_>> {
    let mut secrets: Vec<Secret> = Vec::new();
    for sign in memchr::memchr2_iter(b':', b'=', text) {
        let run_before = |end: usize, limit, is_in: fn(&u8) -> bool| {
            end - text[..end].iter().rev().take(limit).take_while(|byte| is_in(byte)).count()
        };
        let end = run_before(sign, 64, |byte| matches!(byte, b'"' | b'\'' | b'\\' | b' '));
        if !may_be_secret_name(&text[..end])
            || secrets.last().is_some_and(|last| sign < last.at.end)
        {
            continue;
        }
        let start =
            run_before(end, 64, |byte| byte.is_ascii_alphanumeric() || b"_-".contains(byte));
        let start = start + usize::from(follows_escape(text, start));
        let name = str::from_utf8(&text[start..end]).unwrap_or_default();
        let gap = text[sign + 1..]
            .iter()
            .take_while(|byte| text[sign] == b':' && byte.is_ascii_whitespace());
        if is_secret_name(name)
            && let Some((at, quote)) = value_at(text, sign + 1 + gap.count(), &text[end..=sign])
            && !at.is_empty()
            && !text[at.clone()].starts_with(MASK_START.as_bytes())
        {
            secrets.push(Secret { at, name, quote });
        }
    }
    secrets
}

/// A quick look at the last three letters, which rules out nearly every name.
fn may_be_secret_name(name: &[u8]) -> bool {
    let ending = name.last_chunk::<3>().map(|ending| ending.map(|letter| letter | 0x20));
    matches!(
        ending.as_ref(),
        Some(b"key" | b"ken" | b"ret" | b"ord" | b"swd" | b"ase" | b"kie" | b"ial" | b"als")
    ) || name.last_chunk::<6>().is_some_and(|ending| ending.eq_ignore_ascii_case(b"zation"))
}

/// The value that starts at `at` after `operator`, and the quote that its mask needs.
fn value_at<'a>(text: &[u8], at: usize, operator: &'a [u8]) -> Option<(Range<usize>, &'a [u8])> {
    let rest = &text[at..];
    let run = |from: usize, ends: &[u8]| {
        from..from + text[from..].iter().take_while(|byte| !ends.contains(byte)).count()
    };
    let escapes = rest.iter().take_while(|&&byte| byte == b'\\').count();
    let key_quote = match operator.iter().position(|&byte| byte != b'\\') {
        Some(end) if operator[end] == b'"' => Some(&operator[..=end]),
        _ => None,
    };
    // Anything else between the name and its sign, and it is no assignment.
    let between = operator[key_quote.map_or(0, <[u8]>::len)..operator.len() - 1].trim_ascii_end();
    if !matches!(between, b"" | b"'") || (key_quote.is_some() && operator.ends_with(b"=")) {
        return None;
    }
    match (rest.get(escapes)?, key_quote) {
        (b'"', Some(quote)) if quote.len() == escapes + 1 => {
            Some((string_content(text, at + escapes + 1, escapes), b""))
        }
        // Without a quoted key, a bare quote in a frame ends the string that holds the name.
        (b'"', None) if escapes % 2 == 1 || !matches!(text, [b'{' | b'[', ..]) => {
            Some((string_content(text, at + escapes + 1, escapes), b""))
        }
        (b'\'', _) if escapes == 0 => Some((run(at + 1, b"'\"\\\n"), b"")),
        (b'0'..=b'9' | b'-', Some(quote)) if escapes == 0 => {
            Some((run(at, b",}] \t\r\n\"\\"), quote))
        }
        (b'{' | b'[', Some(quote @ b"\"")) => {
            let value = <&RawValue>::deserialize(&mut serde_json::Deserializer::from_slice(rest));
            let length = value
                .map_or(Some(rest.len()), |value| holds_data(value).then(|| value.get().len()))?;
            Some((at..at + length, quote))
        }
        _ if operator == b"=" => Some((run(at, b" \t\r\n\"'\\&,;)"), b"")),
        _ => None,
    }
}

/// The content of a string that opened with `escapes` backslashes and a quote, as one inside
/// another string does. It also ends where the outermost string or the text does.
fn string_content(text: &[u8], start: usize, escapes: usize) -> Range<usize> {
    let end = memchr::memchr_iter(b'"', &text[start..]).find_map(|offset| {
        let quote = start + offset;
        let backslashes =
            text[start..quote].iter().rev().take_while(|&&byte| byte == b'\\').count();
        match backslashes % (2 * escapes + 2) == escapes {
            true => Some(quote - escapes),
            false => (backslashes % 2 == 0).then_some(quote),
        }
    });
    start..end.unwrap_or(text.len())
}

/// An argument called `password` has a schema under that name, which is no secret.
fn holds_data(value: &RawValue) -> bool {
    let Some(members) = Members::of(value) else { return value.get() != "[]" };
    let types = ["string", "object", "array", "number", "integer", "boolean"];
    let is_schema = members.iter().any(|(key, value)| match key {
        "type" => types.iter().any(|name| value.get().contains(name)),
        _ => matches!(
            key,
            "$ref" | "anyOf" | "oneOf" | "allOf" | "enum" | "requestedSchema" | "method"
        ),
    });
    !is_schema && members.iter().any(|(key, _)| !matches!(key, "description" | "title"))
}

fn shaped_secret(text: &[u8], mut at: Range<usize>) -> Option<Secret<'static>> {
    let found = &text[at.clone()];
    let name = if let Some(login) = found.strip_prefix(b"://") {
        at = at.start + 4 + memchr::memchr(b':', login)?..at.end - 1;
        "password"
    } else {
        // In JSON text, the `n` of a line break is no part of the word after it.
        let in_word = at.start > 0
            && text[at.start - 1].is_ascii_alphanumeric()
            && !follows_escape(text, at.start - 1);
        if in_word || follows_escape(text, at.start) {
            return None;
        }
        at.start += if found[1..].starts_with(b"earer ") { "Bearer ".len() } else { 0 };
        "token"
    };
    Some(Secret { at, name, quote: b"" })
}

fn follows_escape(text: &[u8], at: usize) -> bool {
    text[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::protocol::{Http, Side, json::tests::arbitrary};

    fn mask(text: &str) -> String {
        Redactor::default().mask_text(text)
    }

    #[test]
    fn secrets_are_masked_and_nothing_else_changes() {
        let token = format!("ghp_{}", "a1".repeat(18));
        for (text, masked) in [
            (r#"{"API_Key" : "a\"b", "n": 1.0}"#, r#"{"API_Key" : "[masked:API_Key]", "n": 1.0}"#),
            (r#"{"password":1234}"#, r#"{"password":"[masked:password]"}"#),
            (
                r#"{"credentials":{"a":"b"},"c":1}"#,
                r#"{"credentials":"[masked:credentials]","c":1}"#,
            ),
            (
                r#"{"t":"{\"accessToken\":\"x\"}"}"#,
                r#"{"t":"{\"accessToken\":\"[masked:accessToken]\"}"}"#,
            ),
            (r#"{"password":"cut sho"#, r#"{"password":"[masked:password]"#),
            ("/mcp?a=1&token=x&b=2", "/mcp?a=1&token=[masked:token]&b=2"),
            ("{ secret: 'x' }", "{ secret: '[masked:secret]' }"),
            ("db://ann:pw@host/", "db://ann:[masked:password]@host/"),
            (&format!(r#"["a\n{token}"]"#), r#"["a\n[masked:token]"]"#),
        ] {
            assert_eq!(mask(text), masked);
        }
    }

    #[test]
    fn what_only_looks_like_a_secret_is_kept() {
        for text in [
            r#"{"progressToken":"p1","maxTokens":9,"key":"C major","nextPageToken":"2"}"#,
            r#"{"properties":{"password":{"type":"string"}},"required":["password"]}"#,
            r#"{"text":"a task-management-system-for-all, at ?token=","password":null}"#,
        ] {
            assert_eq!(mask(text), text);
        }
    }

    #[test]
    fn a_secret_is_masked_where_it_turns_up_again() {
        let mut redactor = Redactor::default();
        let mut http = Http::default();
        http.headers.insert("authorization", HeaderValue::from_static("Bearer hunter2"));
        let entry = Entry { http: Some(Box::new(http)), ..Entry::new(Side::Client, Event::Head) };
        let headers = redactor.mask(&entry).unwrap().http.unwrap().headers;
        assert_eq!(headers["authorization"], "Bearer [masked:authorization]");
        assert_eq!(redactor.mask_text("bad login hunter2"), "bad login [masked:authorization]");
    }

    #[test]
    fn json_stays_json_and_loses_its_secret_at_any_depth_of_quoting() {
        let mut rng = fastrand::Rng::with_seed(5);
        for _ in 0..3000 {
            let pieces = ["token=", "password", ": ", "\"", "'", "\\", "7", "{", "://a:b@", " "];
            let noise: String = (0..rng.usize(..8)).filter_map(|_| rng.choice(pieces)).collect();
            let secret = format!("{}XYZZY", arbitrary(&mut rng, 1));
            let mut value = json!({ "api_key": secret, "other": arbitrary(&mut rng, 2) });
            for _ in 0..rng.usize(..3) {
                value = json!({ "text": value.to_string() });
            }
            let masked = mask(&json!([noise, value]).to_string());
            assert!(serde_json::from_str::<Value>(&masked).is_ok(), "{masked}");
            assert!(!masked.contains("XYZZY"), "{masked}");
        }
    }
}
