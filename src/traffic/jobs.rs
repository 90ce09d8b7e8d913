//! A batch of jobs for the recorder's thread.
//!
//! An entry's small parts are copied into one buffer, and made anew on the other side. Memory that
//! one thread allocates and another frees, piece by piece, is much slower for both.

use std::{mem, sync::Arc};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};
use parking_lot::Mutex;

use super::{recent::RecentEntries, worker::RecorderWorker};
use crate::{
    conversation::Conn,
    protocol::{Entry, Event, Http},
};

/// A larger frame is shared, and not copied.
const MAX_COPIED_BYTES: usize = 32 << 10;
/// How much of each buffer is kept from one batch to the next.
const KEPT_BYTES: usize = 2 << 20;

/// The conversation that an entry is for.
pub struct Target {
    pub conn: Conn,
    pub recent: Option<Mutex<RecentEntries>>,
}

pub type Action = Box<dyn FnOnce(&mut RecorderWorker) + Send>;

pub enum Job<'a> {
    Record(Entry, &'a Target),
    Run(Action),
}

#[derive(Default)]
pub struct Jobs {
    packed: Vec<Packed>,
    /// One for each run of entries of the same conversation.
    targets: Vec<Arc<Target>>,
    copies: Vec<u8>,
}

#[expect(
    clippy::large_enum_variant,
    reason = "nearly all are records, and a box would cross threads"
)]
enum Packed {
    Record { entry: Entry, target: usize, is_frame_copied: bool, http: Option<PackedHttp> },
    Run(Action),
}

/// The parts of [`Http`] that are not among the copies.
struct PackedHttp {
    exchange: u64,
    method: Option<http::Method>,
    status: Option<http::StatusCode>,
    event_id: Option<String>,
    has_path: bool,
    headers: usize,
}

impl Jobs {
    /// Adds an action, and gives the bytes that this takes.
    pub fn push_action(&mut self, action: Action) -> usize {
        self.packed.push(Packed::Run(action));
        size_of::<Packed>()
    }

    /// Adds an entry, and gives the bytes that this takes.
    pub fn push_entry(&mut self, mut entry: Entry, target: &Arc<Target>) -> usize {
        let before = self.copies.len();
        if !self.targets.last().is_some_and(|last| Arc::ptr_eq(last, target)) {
            self.targets.push(target.clone());
        }
        let http = entry.http.take().map(|http| self.pack_http(*http));
        let (is_frame_copied, shared_bytes) = match &mut entry.event {
            Event::Frame(frame) if frame.len() <= MAX_COPIED_BYTES => {
                self.copy(&mem::take(frame));
                (true, 0)
            }
            Event::Frame(frame) => (false, frame.len()),
            Event::Stderr(text) | Event::Dropped(text) | Event::Closed(text) | Event::Gap(text) => {
                (false, text.len())
            }
            Event::Head | Event::Started(_) => (false, 0),
        };
        let target = self.targets.len() - 1;
        self.packed.push(Packed::Record { entry, target, is_frame_copied, http });
        size_of::<Packed>() + shared_bytes + self.copies.len() - before
    }

    fn pack_http(&mut self, http: Http) -> PackedHttp {
        let Http { exchange, method, path, status, headers, event_id } = http;
        path.iter().for_each(|path| self.copy(path.as_bytes()));
        for (name, value) in &*headers {
            self.copy(name.as_ref());
            self.copy(value.as_bytes());
        }
        let (has_path, headers) = (path.is_some(), headers.len());
        PackedHttp { exchange, method, status, event_id, has_path, headers }
    }

    fn copy(&mut self, bytes: &[u8]) {
        self.copies.extend(bytes.len().to_ne_bytes());
        self.copies.extend(bytes);
    }

    /// Gives `work` each job in turn, and leaves the batch empty.
    pub fn drain(&mut self, mut work: impl FnMut(Job<'_>)) {
        let mut copies = Copies(&self.copies);
        for packed in self.packed.drain(..) {
            work(match packed {
                Packed::Record { mut entry, target, is_frame_copied, http } => {
                    entry.http = http.map(|http| copies.unpack_http(http).into());
                    if is_frame_copied {
                        entry.event = Event::Frame(Bytes::copy_from_slice(copies.take()));
                    }
                    entry.conn.clone_from(&self.targets[target].conn);
                    Job::Record(entry, &self.targets[target])
                }
                Packed::Run(action) => Job::Run(action),
            });
        }
        self.targets.clear();
        self.copies.clear();
        self.copies.shrink_to(KEPT_BYTES);
        self.packed.shrink_to(KEPT_BYTES / size_of::<Packed>());
    }
}

/// The copies that are yet to be read, each after its length.
struct Copies<'a>(&'a [u8]);

impl<'a> Copies<'a> {
    fn take(&mut self) -> &'a [u8] {
        let Some((length, rest)) = self.0.split_first_chunk() else { return &[] };
        let copy;
        (copy, self.0) = rest.split_at(usize::from_ne_bytes(*length));
        copy
    }

    fn unpack_http(&mut self, packed: PackedHttp) -> Http {
        let PackedHttp { exchange, method, status, event_id, has_path, headers: count } = packed;
        let path = has_path.then(|| String::from_utf8_lossy(self.take()).into());
        let mut headers = HeaderMap::try_with_capacity(count).unwrap_or_default();
        for _ in 0..count {
            let (name, value) =
                (HeaderName::from_lowercase(self.take()), HeaderValue::from_bytes(self.take()));
            // Both were in a map like this one before.
            if let (Ok(name), Ok(value)) = (name, value) {
                let _ = headers.try_append(name, value);
            }
        }
        Http { exchange, method, path, status, headers: headers.into(), event_id }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Side;

    fn arbitrary(rng: &mut fastrand::Rng) -> Entry {
        let mut headers = HeaderMap::new();
        for _ in 0..rng.usize(..4) {
            let value = HeaderValue::from_bytes(&b"a \xff"[rng.usize(..=3)..]).unwrap();
            headers.append(rng.choice(["accept", "x-own"]).unwrap(), value);
        }
        let path = rng.choice([None, Some(""), Some("/é")]).unwrap().map(String::from);
        let http = Http { exchange: rng.u64(..), path, headers: headers.into(), ..Http::default() };
        let event = match rng.usize(..5) {
            0 => Event::Head,
            1 => Event::Stderr("line".into()),
            2 => Event::Frame(vec![rng.u8(..); MAX_COPIED_BYTES + 1].into()),
            _ => Event::Frame(vec![rng.u8(..); rng.usize(..20)].into()),
        };
        let conn = rng.choice(["a", "b"]).map(Arc::from);
        Entry { conn, http: rng.bool().then(|| http.into()), ..Entry::new(Side::Client, event) }
    }

    #[test]
    fn entries_come_out_as_they_went_in() {
        let (mut rng, mut jobs) = (fastrand::Rng::with_seed(5), Jobs::default());
        let targets =
            ["a", "b"].map(|conn| Arc::new(Target { conn: Some(conn.into()), recent: None }));
        for count in 0..50 {
            let (given, mut taken) =
                (Vec::from_iter((0..count).map(|_| arbitrary(&mut rng))), Vec::new());
            for entry in &given {
                let target = targets.iter().find(|it| it.conn == entry.conn).unwrap();
                jobs.push_entry(Entry { conn: None, ..entry.clone() }, target);
            }
            jobs.drain(|job| {
                if let Job::Record(entry, _) = job {
                    taken.push(entry)
                }
            });
            assert_eq!(taken, given);
        }
    }
}
