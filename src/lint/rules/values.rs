//! What strings and numbers of the right type must also be: URIs, base64, `_meta` keys.

use super::{Json, Name, Path, Report, listed, rules, shape::WRONG_VALUE, tree};
use crate::protocol::{
    MASK_START, Revision, Side,
    shapes::{Field, Shape},
};

rules! {
    /// Images, audio and blobs are bare base64 in the standard alphabet, and not a `data:` URL.
    /// Missing padding and line breaks, which only some decoders take, are a warning.
    INVALID_BASE64 = Error("invalid-base64", SCHEMA) {
        remedy: "send the bytes as standard base64, padded, on one line and with no prefix",
        given: Session [r#"client: {"id":1,"method":"tools/call","params":{"name":"a"}}"#],
        bad: [r#"server: {"id":1,"result":{"content":[{"type":"image","mimeType":"image/png","data":"data:image/png;base64,AA=="}]}}"#],
        good: [r#"server: {"id":1,"result":{"content":[{"type":"image","mimeType":"image/png","data":"AA=="}]}}"#],
    }
    /// A URI starts with a scheme, so a bare path is not one. A character that needs escaping, such
    /// as a space, is a warning. The braces of a URI template must pair up.
    INVALID_URI = Error("invalid-uri", SCHEMA) {
        remedy: "give the URI a scheme, such as `file://`, and percent-encode the rest",
        given: Session [],
        bad: [r#"client: {"id":1,"method":"resources/read","params":{"uri":"/notes/a.md"}}"#],
        good: [r#"client: {"id":1,"method":"resources/read","params":{"uri":"file:///notes/a.md"}}"#],
    }
    /// From 2025-06-18 a `_meta` key is an optional prefix of dotted labels with one slash, and a
    /// name that starts and ends with a letter or digit. An extension's name must have the prefix.
    INVALID_META_KEY = Error("invalid-meta-key", META) {
        remedy: "name the key like `com.example/my-key`",
        given: Session [],
        bad: [r#"client: {"id":1,"method":"ping","params":{"_meta":{"_trace":1}}}"#],
        good: [r#"client: {"id":1,"method":"ping","params":{"_meta":{"com.example/trace":1}}}"#],
    }
    /// Clients must refuse an icon with an unsafe scheme, such as `file:` or `javascript:`.
    UNSAFE_ICON = Warning("unsafe-icon", SCHEMA) {
        remedy: "serve the icon over HTTPS, or embed it as a `data:` URI",
        given: Session [r#"client: {"id":1,"method":"prompts/list"}"#],
        bad: [r#"server: {"id":1,"result":{"prompts":[{"name":"a","icons":[{"src":"file:///a.png"}]}]}}"#],
        good: [r#"server: {"id":1,"result":{"prompts":[{"name":"a","icons":[{"src":"https://example.com/a.png"}]}]}}"#],
    }
}

/// Whether the server has given out a faulty URI, which the client can only send back as it is.
#[derive(Default)]
pub struct GivenUris(bool);

impl GivenUris {
    /// Removes the findings that blame the client for sending such a URI back.
    pub fn excuse(&mut self, report: &mut Report) {
        report.findings.retain(|finding| {
            let is_about_uri = finding.rule == INVALID_URI.name;
            self.0 |= is_about_uri && finding.from == Side::Server;
            let is_echo = finding.from == Side::Client && finding.pointer.ends_with("/params/uri");
            !(self.0 && is_about_uri && is_echo)
        });
    }
}

/// Checks a string or a number that has the JSON type of its shape.
pub fn check(shape: &Shape, value: &Json<'_>, at: &Path<'_>, report: &mut Report) {
    let (text, number) =
        (value.as_str().unwrap_or_default(), value.number::<f64>().unwrap_or_default());
    let must_be = |expected: &str| (WRONG_VALUE, true, format!("must be {expected}"));
    let (rule, is_must, fault) = match *shape {
        Shape::Integer if number.fract() != 0.0 => must_be("an integer"),
        Shape::Between(least, _) if number < least => must_be(&format!("at least {least}")),
        Shape::Between(_, most) if number > most => must_be(&format!("at most {most}")),
        Shape::Word(words) if !words.contains(&text) => {
            must_be(&listed(words.iter().copied().map(Name), "or"))
        }
        Shape::Timestamp if jiff::fmt::temporal::Pieces::parse(text).is_err() => {
            must_be("an ISO 8601 time")
        }
        Shape::Uri if scheme(text).is_none() => (INVALID_URI, true, "has no scheme".into()),
        Shape::Uri if text.contains(|c: char| c.is_ascii_control() || " \"<>\\".contains(c)) => {
            (INVALID_URI, false, "has a character that must be percent-encoded".into())
        }
        Shape::UriTemplate if !braces_pair_up(text) => {
            (INVALID_URI, true, "has an unpaired brace".into())
        }
        Shape::Base64 => match base64_fault(text) {
            Some((is_must, fault)) => (INVALID_BASE64, is_must, fault.into()),
            None => return,
        },
        _ => return,
    };
    if !tree::has_mask(value) {
        report.add_graded(is_must, rule, at, format_args!("{} {fault}", at.name()));
    }
}

/// Checks what a field's name, and not its shape, asks of it.
pub fn check_named(field: &Field, value: &Json<'_>, at: &Path<'_>, report: &mut Report) {
    match field.name {
        "_meta" | "extensions" if report.revision >= Revision::V2025_06_18 => {
            let needs_prefix = field.name == "extensions";
            let known = if let Shape::Object(known) = field.shape { known } else { &[] };
            let own =
                value.members().filter(|(key, _)| known.iter().all(|field| field.name != *key));
            for (key, _) in
                own.filter(|(key, _)| !is_meta_key(key, needs_prefix) && !key.contains(MASK_START))
            {
                let message = format_args!("{} is not a valid key of `{}`", Name(key), field.name);
                report.add(INVALID_META_KEY, at.key(key), message);
            }
        }
        "src" => {
            let is_safe = |scheme: &str| {
                ["https", "http", "data"].iter().any(|safe| scheme.eq_ignore_ascii_case(safe))
            };
            if let Some(scheme) = value.as_str().and_then(scheme).filter(|scheme| !is_safe(scheme))
            {
                let message = format_args!("an icon has the scheme {}", Name(scheme));
                report.add(UNSAFE_ICON, at, message);
            }
        }
        _ => {}
    }
}

pub fn scheme(uri: &str) -> Option<&str> {
    let (scheme, _) = uri.split_once(':')?;
    let is_valid =
        scheme.starts_with(|c: char| c.is_ascii_alphabetic()) && is_made_of(scheme, b"+-.");
    is_valid.then_some(scheme)
}

/// Whether the text has only ASCII letters, digits and the given marks.
pub fn is_made_of(text: &str, marks: &[u8]) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || marks.contains(&byte))
}

fn braces_pair_up(template: &str) -> bool {
    let braces: String = template.matches(['{', '}']).collect();
    braces.as_bytes().chunks(2).all(|pair| pair == b"{}")
}

/// What is wrong with base64 text, and whether no decoder would take it.
fn base64_fault(text: &str) -> Option<(bool, &'static str)> {
    let digits = text.trim_end_matches('=');
    // With no early exit, this loop runs on whole vectors of bytes.
    let is_digit = |byte: u8| byte.is_ascii_alphanumeric() | (byte == b'+') | (byte == b'/');
    if digits.bytes().fold(true, |all, byte| all & is_digit(byte)) {
        return match (digits.len() % 4, text.len() - digits.len()) {
            (0, 0) | (2, 2) | (3, 1) => None,
            (2 | 3, 0) => Some((false, "lacks its base64 padding")),
            _ => Some((true, "has a length that base64 cannot have")),
        };
    }
    Some(match text {
        _ if text.starts_with("data:") => (true, "is a `data:` URL, not bare base64"),
        _ if is_made_of(text, b"+/=\r\n") && text.contains('\n') => {
            (false, "is base64 with line breaks")
        }
        _ if is_made_of(digits, b"-_") => (true, "is not in the standard base64 alphabet"),
        _ => (true, "is not base64"),
    })
}

fn is_meta_key(key: &str, needs_prefix: bool) -> bool {
    let is_alphanumeric = |c: char| c.is_ascii_alphanumeric();
    let is_label = |label: &str| {
        label.starts_with(|c: char| c.is_ascii_alphabetic())
            && label.ends_with(is_alphanumeric)
            && is_made_of(label, b"-")
    };
    let is_name = |name: &str| {
        name.is_empty()
            || name.starts_with(is_alphanumeric)
                && name.ends_with(is_alphanumeric)
                && is_made_of(name, b"-_.")
    };
    match key.split_once('/') {
        Some((prefix, name)) => prefix.split('.').all(is_label) && is_name(name),
        None => !needs_prefix && is_name(key),
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};

    use super::*;

    #[test]
    fn base64_is_sound_exactly_when_it_decodes() {
        let mut rng = fastrand::Rng::with_seed(4);
        for _ in 0..5000 {
            // These digits leave no stray bits, which decoders may refuse and RFC 4648 lets pass.
            let text: String = (0..rng.usize(..9))
                .filter_map(|_| rng.choice("AAQw==-\né".chars().collect::<Vec<_>>()))
                .collect();
            assert_eq!(
                base64_fault(&text).is_none(),
                BASE64_STANDARD.decode(&text).is_ok(),
                "{text:?}"
            );
        }
    }

    #[test]
    fn meta_keys_follow_the_grammar() {
        for key in ["", "a", "progressToken", "com.example/a_b.c", "a/", "x-1.y/2"] {
            assert!(is_meta_key(key, false), "{key}");
        }
        for key in ["_a", "a-", "/a", "1a/b", "a..b/c", "a_b/c", "a/b/c", "a b", "é"] {
            assert!(!is_meta_key(key, false), "{key}");
        }
        assert!(!is_meta_key("tasks", true));
    }
}
