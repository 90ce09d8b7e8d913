//! Masks secrets in whatever is written down. It works on the text, so every other byte stays as it
//! was, and malformed frames and JSON inside strings are covered too.

mod assignment;
mod escaped;
mod name;
mod shape;

use std::{collections::VecDeque, ops::Range};

use http::{HeaderName, HeaderValue};
use memchr::memmem::Finder;
use parking_lot::RwLock;

use crate::{
    protocol::{Entry, Event, Http, MASK_START},
    text::{Escaped, clip},
};

/// How many secrets are remembered, to be masked wherever they turn up again.
const REMEMBERED: usize = 32;
/// How many strings inside each other are unescaped.
const MAX_QUOTING: usize = 8;
const MAX_LOGGED_BYTES: usize = 1000;

/// Headers that come with every request and hold no secret, so they are not searched.
const PLAIN_HEADERS: [&str; 6] =
    ["accept", "content-length", "content-type", "host", "mcp-method", "mcp-protocol-version"];

/// The values and names of the secrets that this process was given.
static DECLARED: RwLock<Vec<(Finder<'static>, String)>> = RwLock::new(Vec::new());

/// Makes a value known as a secret, to be masked wherever it turns up from now on.
pub fn declare(name: &str, value: &str) {
    if is_distinctive(value.as_bytes()) {
        DECLARED.write().push((Finder::new(value).into_owned(), name.into()));
    }
}

/// The text with its secrets masked, for a report.
pub fn masked(text: &str) -> String {
    Redactor::default().mask_text(text)
}

/// Text from the wire, fit for a log line: masked, clipped and escaped.
pub fn loggable(text: &str) -> String {
    Escaped(clip(&masked(text), MAX_LOGGED_BYTES)).to_string()
}

/// A stretch of text to replace.
struct Secret {
    at: Range<usize>,
    name: String,
    /// The quote to put around the mask, where the secret is not a string.
    quote: String,
}

impl Secret {
    fn new(at: Range<usize>, name: &str) -> Self {
        Self { at, name: name.into(), quote: String::new() }
    }
}

#[derive(Default)]
pub struct Redactor {
    /// Values and their names, the latest first.
    remembered: VecDeque<(Finder<'static>, String)>,
}

impl Redactor {
    /// The entry with its secrets masked; `None` if it has none.
    pub fn mask(&mut self, entry: &Entry) -> Option<Entry> {
        // The body may repeat a header's secret, and a header the body's.
        for (name, value) in entry.http.iter().flat_map(|http| &http.headers) {
            if let Some(secret) = header_secret(name, value) {
                self.remember(value.as_bytes(), &secret);
            }
        }
        let event = self.mask_event(entry);
        let http = entry.http.as_deref().and_then(|http| self.mask_http(http));
        (event.is_some() || http.is_some()).then(|| Entry {
            from: entry.from,
            event: event.unwrap_or_else(|| entry.event.clone()),
            time: entry.time,
            conn: entry.conn.clone(),
            http: http.map(Box::new).or_else(|| entry.http.clone()),
            cut: entry.cut,
            injected: entry.injected.clone(),
        })
    }

    pub fn mask_text(&mut self, text: &str) -> String {
        self.mask_str(text).unwrap_or_else(|| text.into())
    }

    fn mask_event(&mut self, entry: &Entry) -> Option<Event> {
        match &entry.event {
            Event::Frame(frame) => {
                let mut secrets = self.secrets(frame);
                secrets.extend(entry.cut.and_then(|_| shape::cut_token(frame)));
                replace(frame, secrets).map(|frame| Event::Frame(frame.into()))
            }
            Event::Stderr(line) => self.mask_str(line).map(Event::Stderr),
            Event::Dropped(text) => self.mask_str(text).map(Event::Dropped),
            Event::Closed(reason) => self.mask_str(reason).map(Event::Closed),
            Event::Head | Event::Gap(_) => None,
        }
    }

    fn mask_http(&mut self, http: &Http) -> Option<Http> {
        let path = http.path.as_deref().and_then(|path| self.mask_str(path));
        let values: Vec<_> =
            http.headers.iter().map(|(name, value)| self.mask_header(name, value)).collect();
        if path.is_none() && values.iter().all(Option::is_none) {
            return None;
        }
        let mut masked = http.clone();
        masked.path = path.or(masked.path);
        for (value, replacement) in masked.headers.values_mut().zip(values) {
            if let Some(replacement) = replacement {
                *value = replacement;
            }
        }
        Some(masked)
    }

    fn mask_header(&mut self, name: &HeaderName, value: &HeaderValue) -> Option<HeaderValue> {
        let secrets = match header_secret(name, value) {
            Some(secret) => vec![secret],
            None if PLAIN_HEADERS.contains(&name.as_str()) => return None,
            None => self.secrets(value.as_bytes()),
        };
        let masked = replace(value.as_bytes(), secrets)?;
        Some(HeaderValue::try_from(masked).unwrap_or(HeaderValue::from_static("[masked:header]")))
    }

    fn mask_str(&mut self, text: &str) -> Option<String> {
        let masked = replace(text.as_bytes(), self.secrets(text.as_bytes()))?;
        Some(String::from_utf8_lossy(&masked).into())
    }

    /// What the text shows to be secret, and what is remembered to be.
    fn secrets(&mut self, text: &[u8]) -> Vec<Secret> {
        let mut secrets = find(text, 0);
        for secret in &secrets {
            self.remember(text, secret);
        }
        for (finder, name) in self.remembered.iter().chain(&*DECLARED.read()) {
            for start in finder.find_iter(text).filter(|&start| !follows_escape(text, start)) {
                secrets.push(Secret::new(start..start + finder.needle().len(), name));
            }
        }
        secrets
    }

    fn remember(&mut self, text: &[u8], secret: &Secret) {
        let value = &text[skip_scheme(&text[..secret.at.end], secret.at.start)..secret.at.end];
        let is_new = || self.remembered.iter().all(|(known, _)| known.needle() != value);
        if secret.quote.is_empty() && is_distinctive(value) && is_new() {
            self.remembered.truncate(REMEMBERED - 1);
            self.remembered.push_front((Finder::new(value).into_owned(), secret.name.clone()));
        }
    }
}

/// Plain words and numbers are not: masking them everywhere would ruin the record.
fn is_distinctive(value: &[u8]) -> bool {
    (6..=1024).contains(&value.len())
        && value.iter().any(u8::is_ascii_alphabetic)
        && (value.len() >= 12 || value.iter().any(u8::is_ascii_digit))
}

fn header_secret(name: &HeaderName, value: &HeaderValue) -> Option<Secret> {
    let is_secret = name::is_secret(name.as_str().as_bytes());
    is_secret.then(|| Secret::new(skip_scheme(value.as_bytes(), 0)..value.len(), name.as_str()))
}

/// The secrets in text that stands inside `depth` strings.
fn find(text: &[u8], depth: usize) -> Vec<Secret> {
    if !may_hold_secret(text) {
        return Vec::new();
    }
    let mut inner = Vec::new();
    let mut rest = text.to_vec();
    for content in escaped::strings(text) {
        if depth < MAX_QUOTING && may_hold_secret(&text[content.clone()]) {
            let unescaped = escaped::unescape(&text[content.clone()]);
            let mut found = find(&unescaped, depth + 1);
            escaped::respell(&mut found, text, content.clone());
            escaped::blank(&mut rest[content], &unescaped);
            inner.append(&mut found);
        }
    }
    // Of two that start together the first names the mask, and a key says more than a shape.
    assignment::find(&rest).into_iter().chain(shape::find(&rest)).chain(inner).collect()
}

/// Rules out nearly every frame, without copying any of it.
fn may_hold_secret(text: &[u8]) -> bool {
    assignment::occurs_in(text) || shape::occurs_in(text) || escaped::hides_ascii(text)
}

/// The text with a mask for each secret; `None` if there are none.
fn replace(text: &[u8], mut secrets: Vec<Secret>) -> Option<Vec<u8>> {
    if secrets.is_empty() {
        return None;
    }
    secrets.sort_by_key(|secret| secret.at.start);
    let mut masked = Vec::with_capacity(text.len());
    let mut done = 0;
    for Secret { at, name, quote } in secrets {
        if at.start >= done {
            masked.extend(&text[done..at.start]);
            masked.extend(format!("{quote}{MASK_START}{name}]{quote}").bytes());
        }
        done = done.max(at.end);
    }
    masked.extend(&text[done..]);
    Some(masked)
}

/// The bytes from `start` on that belong together.
fn run(text: &[u8], start: usize, belongs: impl Fn(&u8) -> bool) -> Range<usize> {
    start..start + text[start..].iter().take_while(|byte| belongs(byte)).count()
}

/// Where credentials start that may be led by the name of their scheme, which is no secret.
fn skip_scheme(text: &[u8], start: usize) -> usize {
    let leads = |scheme: &&str| {
        let word = text[start..].get(..scheme.len());
        word.is_some_and(|word| word.eq_ignore_ascii_case(scheme.as_bytes()))
    };
    start + ["Bearer ", "Basic "].into_iter().find(leads).map_or(0, str::len)
}

fn follows_escape(text: &[u8], at: usize) -> bool {
    text[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1
}

#[cfg(test)]
mod tests;
