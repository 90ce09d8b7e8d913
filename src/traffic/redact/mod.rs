//! Masks secrets in whatever is written down. It works on the text, so every other byte stays as it
//! was, and malformed frames are covered too.
//!
//! A value is a secret if it is known to be one (`known`), has the shape of one (`shape`), stands
//! where a password does (`login`), or looks enough like one (`look`) for the name that it stands
//! under (`name`). So is base64 that holds one (`encoded`).

mod encoded;
mod escape;
mod http;
mod known;
mod label;
mod login;
mod look;
mod name;
mod scan;
mod shape;
mod table;
#[cfg(test)]
mod tests;
mod text;

use std::{cmp::Reverse, collections::VecDeque, ops::Range, sync::Arc};

use ::http::{HeaderName, HeaderValue};
use foldhash::HashMap;
use regex::bytes::{Captures, Regex};

use self::{
    known::{DECLARED, Known},
    label::Labels,
    look::Look,
};
pub use self::{
    known::{declare, declare_command, declare_header, declare_url},
    label::without_numbers,
};
use crate::{
    conversation::Conn,
    protocol::{Entry, Event, Http, MASK_START},
    text::{Escaped, clip},
};

/// How much a conversation remembers of its latest secrets, which is about 150 of them.
const REMEMBERED_BYTES: usize = 64 << 10;
const MAX_LOGGED_BYTES: usize = 1000;
/// How many headers a conversation keeps the outcome for, and how long each may be.
const KEPT_HEADERS: usize = 16;
const MAX_KEPT_HEADER_BYTES: usize = 2 << 10;

/// Headers that come with every request and hold no secret, so they are not searched.
const PLAIN_HEADERS: [&str; 6] =
    ["accept", "content-length", "content-type", "host", "mcp-method", "mcp-protocol-version"];

/// Text that belongs to no conversation, with its secrets masked.
pub fn masked(text: &str) -> String {
    Redactor::default().mask_text(&None, text)
}

/// Text from the wire, fit for a log line: masked, clipped and escaped.
pub fn loggable(text: &str) -> String {
    printable(&masked(text))
}

/// Text that is masked already, clipped and escaped.
pub fn printable(text: &str) -> String {
    Escaped(clip(text, MAX_LOGGED_BYTES)).to_string()
}

/// A secret, and where it stands in some text.
#[derive(Clone)]
pub struct Secret {
    pub at: Range<usize>,
    /// As it reads, without escapes.
    pub value: Vec<u8>,
    name: String,
    /// The quote to put around the mask, where the secret is a number.
    quote: String,
}

impl Secret {
    fn new(text: &[u8], at: Range<usize>, name: &[u8]) -> Self {
        let name = name.iter().skip_while(|byte| **byte == b'-').take(name::MAX_NAME);
        let name = name.map(|byte| if name::is_name_byte(byte) { char::from(*byte) } else { '_' });
        Self { value: text[at.clone()].into(), at, name: name.collect(), quote: String::new() }
    }
}

/// Masks the entries of any number of conversations.
#[derive(Default)]
pub struct Redactor {
    conversations: HashMap<Conn, Remembered>,
    pub labels: Labels,
}

#[derive(Default)]
struct Remembered {
    /// The latest first.
    secrets: VecDeque<Known>,
    /// Stderr is in the middle of a private key.
    is_in_key: bool,
    /// Most headers are the same in each request. Emptied when a secret becomes known.
    headers: Vec<KeptHeader>,
}

struct KeptHeader {
    name: HeaderName,
    value: Vec<u8>,
    /// How many secrets had been declared when it was searched.
    declared: usize,
    masked: Option<HeaderValue>,
}

impl Redactor {
    /// The entry with its secrets masked; `None` if it has none.
    pub fn mask(&mut self, entry: &Entry) -> Option<Entry> {
        let conn = &entry.conn;
        let mut http = entry.http.as_deref().and_then(|http| self.mask_http(conn, http, &[]));
        let (text, found) = match &entry.event {
            Event::Frame(frame) if entry.cut.is_some() => (&frame[..], cut_token(frame)),
            Event::Frame(frame) => (&frame[..], Vec::new()),
            Event::Stderr(line) => {
                let own = self.conversations.entry(conn.clone()).or_default();
                (line.as_bytes(), shape::private_keys(line.as_bytes(), &mut own.is_in_key))
            }
            Event::Dropped(text) | Event::Closed(text) => (text.as_bytes(), Vec::new()),
            Event::Started(start) => {
                let mut new = start.clone();
                for text in new.command.iter_mut().chain([&mut new.folder, &mut new.path]) {
                    let found = known::in_argument(text.as_bytes());
                    if let Some(masked) = self.mask_bytes(conn, text.as_bytes(), found) {
                        *text = lossy(masked);
                    }
                }
                return (new != *start)
                    .then(|| Entry { event: Event::Started(new), ..entry.clone() });
            }
            Event::Head | Event::Gap(_) => (&[][..], Vec::new()),
        };
        let secrets = self.secrets(conn, text, found);
        let event = self.replace(text, &secrets).map(|new| match entry.event {
            Event::Stderr(_) => Event::Stderr(lossy(new)),
            Event::Dropped(_) => Event::Dropped(lossy(new)),
            Event::Closed(_) => Event::Closed(lossy(new)),
            _ => Event::Frame(new.into()),
        });
        if event.is_some() {
            // A header may repeat a secret of the body.
            http = entry.http.as_deref().and_then(|http| self.mask_http(conn, http, &secrets));
        }
        (event.is_some() || http.is_some()).then(|| Entry {
            event: event.unwrap_or_else(|| entry.event.clone()),
            http: http.or_else(|| entry.http.clone()),
            conn: conn.clone(),
            injected: entry.injected.clone(),
            ..*entry
        })
    }

    /// Text from or about a conversation, with its secrets masked.
    pub fn mask_text(&mut self, conn: &Conn, text: &str) -> String {
        self.mask_bytes(conn, text.as_bytes(), Vec::new()).map_or_else(|| text.into(), lossy)
    }

    /// Tells it a secret, which keeps this label and is masked wherever it turns up, however short.
    pub fn adopt(&mut self, conn: &Conn, label: &str, value: &str) {
        let name = label.split('.').next().unwrap_or(label);
        let mut secret = Secret::new(value.as_bytes(), 0..value.len(), name.as_bytes());
        let Remembered { secrets: own, headers, .. } =
            self.conversations.entry(conn.clone()).or_default();
        headers.clear();
        own.retain(|known| known.value != secret.value);
        own.extend(Known::always_searched(&secret.name, &secret.value));
        self.remember(conn, &mut secret);
        self.labels.assign(&secret, label);
    }

    /// Drops what is remembered of a conversation that has ended.
    pub fn forget(&mut self, conn: &Conn) {
        self.conversations.remove(conn);
    }

    fn mask_http(&mut self, conn: &Conn, http: &Http, in_body: &[Secret]) -> Option<Box<Http>> {
        let (mut masked, copy) = (None, || Box::new(http.clone()));
        if let Some(path) = http.path.as_ref().filter(|path| *path != "/mcp")
            && let Some(path) =
                self.mask_bytes(conn, path.as_bytes(), http::in_path(path.as_bytes()))
        {
            masked.get_or_insert_with(copy).path = Some(lossy(path));
        }
        for (index, (name, value)) in http.headers.iter().enumerate() {
            if !PLAIN_HEADERS.contains(&name.as_str())
                && let Some(new) = self.mask_header(conn, name, value.as_bytes(), in_body)
                && let Some((_, old)) = Arc::make_mut(&mut masked.get_or_insert_with(copy).headers)
                    .iter_mut()
                    .nth(index)
            {
                *old = new;
            }
        }
        if let Some(id) = &http.event_id
            && let Some(id) = self.mask_bytes(conn, id.as_bytes(), Vec::new())
        {
            masked.get_or_insert_with(copy).event_id = Some(lossy(id));
        }
        masked
    }

    fn mask_header(
        &mut self,
        conn: &Conn,
        name: &HeaderName,
        value: &[u8],
        in_body: &[Secret],
    ) -> Option<HeaderValue> {
        let declared = DECLARED.read().len();
        let can_be_kept = in_body.is_empty() && value.len() <= MAX_KEPT_HEADER_BYTES;
        let mut kept = self.conversations.get(conn).into_iter().flat_map(|own| &own.headers);
        if let Some(kept) = kept.find(|kept| kept.name == name)
            && (can_be_kept && kept.value == value && kept.declared == declared)
        {
            return kept.masked.clone();
        }
        let masked = self.mask_bytes(conn, value, http::in_header(name.as_str(), value, in_body));
        let masked =
            masked.map(|new| new.try_into().unwrap_or(HeaderValue::from_static("[masked:header]")));
        let kept = &mut self.conversations.entry(conn.clone()).or_default().headers;
        kept.retain(|kept| kept.name != name);
        if can_be_kept && kept.len() < KEPT_HEADERS {
            let (name, value) = (name.clone(), value.into());
            kept.push(KeptHeader { name, value, declared, masked: masked.clone() });
        }
        masked
    }

    fn mask_bytes(&mut self, conn: &Conn, text: &[u8], found: Vec<Secret>) -> Option<Vec<u8>> {
        let secrets = self.secrets(conn, text, found);
        self.replace(text, &secrets)
    }

    /// The secrets in the text, in order and apart from each other. `found` are some of them.
    pub fn secrets(&mut self, conn: &Conn, text: &[u8], mut found: Vec<Secret>) -> Vec<Secret> {
        // A header that is one secret as a whole needs no search.
        let is_whole = found.first().is_some_and(|secret| secret.at == (0..text.len()));
        if !is_whole {
            found.append(&mut self.scan(conn, text));
        }
        // A secret that is new may also stand elsewhere in this text.
        if found.iter_mut().filter_map(|secret| self.remember(conn, secret)).count() > 0 {
            found.append(&mut self.scan(conn, text));
        }
        found.sort_by_key(|secret| (secret.at.start, Reverse(secret.at.end)));
        found.dedup_by(|later, earlier| {
            let overlaps = later.at.start < earlier.at.end;
            if overlaps && later.at.end > earlier.at.end {
                earlier.value.extend(&text[earlier.at.end..later.at.end]);
                earlier.at.end = later.at.end;
            }
            overlaps
        });
        found
    }

    fn scan(&self, conn: &Conn, text: &[u8]) -> Vec<Secret> {
        let declared = DECLARED.read();
        let remembered = self.conversations.get(conn).into_iter().flat_map(|own| &own.secrets);
        let may_occur = |known: &&Known| known.anchor.iter().any(|run| run.find(text).is_some());
        scan::find(text, &Vec::from_iter(remembered.chain(&*declared).filter(may_occur)), 0)
    }

    /// `Some` if the secret is new. One that is not gets back the name that it first had.
    fn remember(&mut self, conn: &Conn, secret: &mut Secret) -> Option<()> {
        let Remembered { secrets: own, headers, .. } =
            self.conversations.entry(conn.clone()).or_default();
        if let Some(index) = own.iter().position(|known| known.value == secret.value) {
            let known = own.remove(index)?;
            secret.name.clone_from(&known.name);
            own.push_front(known);
            return None;
        }
        let size = |value: &[u8]| size_of::<Known>() + 2 * value.len();
        let known = (size(&secret.value) < REMEMBERED_BYTES / 4)
            .then(|| Known::new(&secret.name, &secret.value));
        own.push_front(known.filter(|known| known.anchor.is_some())?);
        headers.clear();
        while own.iter().map(|known| size(&known.value)).sum::<usize>() > REMEMBERED_BYTES {
            own.pop_back();
        }
        Some(())
    }

    /// The text with a mask for each secret; `None` if there are none.
    pub fn replace(&mut self, text: &[u8], secrets: &[Secret]) -> Option<Vec<u8>> {
        let (mut masked, mut done) = (Vec::with_capacity(secrets.first().map(|_| text.len())?), 0);
        for secret @ Secret { at, quote, .. } in secrets {
            masked.extend(&text[done..at.start]);
            let label = self.labels.of(secret);
            masked.extend([quote, MASK_START, &label, "]", quote].iter().flat_map(|it| it.bytes()));
            done = at.end;
        }
        masked.extend(&text[done..]);
        Some(masked)
    }
}

/// The last word of a frame that was cut, if it may be the start of a token.
fn cut_token(text: &[u8]) -> Vec<Secret> {
    let word = text.iter().rev().take_while(|byte| name::is_name_byte(byte) || **byte == b'.');
    look::judge(text, text.len() - word.count()..text.len(), b"cut", Look::Mixed)
}

fn lossy(text: Vec<u8>) -> String {
    String::from_utf8_lossy(&text).into()
}

/// A pattern over bytes, in which blanks mean nothing unless they are escaped.
fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?x-u){text}")).expect("a fixed pattern")
}

/// Where the first group that took part in a match is.
fn first_group(groups: &Captures<'_>) -> Option<Range<usize>> {
    groups.iter().skip(1).flatten().next().map(|group| group.range())
}
