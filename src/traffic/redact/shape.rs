//! Secrets that are known by their shape, whatever they are called.

use std::{ops::Range, sync::LazyLock};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use regex::bytes::{Match, Regex};

use super::{Secret, name::is_name_byte, run, skip_scheme};

static SHAPES: LazyLock<Regex> = LazyLock::new(|| {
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
        // The start of a JWT matches by itself, or each later search would read it again.
        r"eyJ[\w-]{8,}(?:\.eyJ[\w-]{8,}\.[\w-]*)?",
        r"[Bb]earer [\w.~+/-]{16,}=*",
        r#"://[^\s/:@"]{0,64}:[^\s/@"]{1,128}@"#,
        r#"BEGIN [A-Z ]{0,16}PRIVATE KEY-----[^"-]+"#,
        r#"requestState" ?: ?""#,
    ];
    Regex::new(&format!("(?-u){}", shapes.join("|"))).expect("a fixed pattern")
});

/// Whether [`find`] might find something.
pub fn occurs_in(text: &[u8]) -> bool {
    matches(text).next().is_some()
}

pub fn find(text: &[u8]) -> impl Iterator<Item = Secret> {
    matches(text).filter_map(|found| match found.as_bytes() {
        [b':', b'/', b'/', login @ ..] => {
            let user = memchr::memchr(b':', login)?;
            Some(Secret::new(found.end() - login.len() + user + 1..found.end() - 1, "password"))
        }
        [.., b'"'] => request_state(text, found.end()),
        _ => token(text, found.range()),
    })
}

fn matches(text: &[u8]) -> impl Iterator<Item = Match<'_>> {
    let is_plain_base64 = |found: &[u8]| found.starts_with(b"eyJ") && !found.contains(&b'.');
    SHAPES.find_iter(text).filter(move |found| !is_plain_base64(found.as_bytes()))
}

fn token(text: &[u8], at: Range<usize>) -> Option<Secret> {
    let is_inside_word = text[..at.start].last().is_some_and(u8::is_ascii_alphanumeric);
    let start = skip_scheme(text, at.start);
    // A `WWW-Authenticate` challenge has these where a request has its token.
    let is_challenge =
        matches!(&text[start..at.end], b"resource_metadata=" | b"error_description=");
    (!is_inside_word && !is_challenge).then(|| Secret::new(start..at.end, "token"))
}

/// Request state carries the client's earlier answers in base64, with any secret among them.
fn request_state(text: &[u8], start: usize) -> Option<Secret> {
    let payload = BASE64_URL_SAFE_NO_PAD.decode(&text[run(text, start, is_name_byte)]).ok()?;
    let whole = run(text, start, |byte| *byte != b'"');
    (!super::find(&payload, 0).is_empty()).then(|| Secret::new(whole, "requestState"))
}

/// The last word of a frame that was cut, if it may be the start of a token.
pub fn cut_token(text: &[u8]) -> Option<Secret> {
    let word = text.rsplit(|byte| !is_name_byte(byte) && *byte != b'.').next()?;
    let classes = [u8::is_ascii_lowercase, u8::is_ascii_uppercase, u8::is_ascii_digit];
    let is_mixed = classes.into_iter().filter(|class| word.iter().any(class)).count() > 1;
    (word.len() >= 8 && is_mixed).then(|| Secret::new(text.len() - word.len()..text.len(), "cut"))
}
