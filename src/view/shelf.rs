//! The list of captures, with who spoke in each and how it went.

use std::{
    io,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use foldhash::HashMap;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::open::Open;
use crate::timeline::{Peers, Place, Stamp};

const MAX_LISTED: usize = 200;
/// How many of the newest captures stay open, so that what they gain is all that must be read.
const KEPT_OPEN: usize = 16;
/// Rows are thrown away this often while a capture is read for its summary.
const SLICE: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Shelf(HashMap<PathBuf, Listed>);

#[derive(Default, Serialize)]
struct Listed {
    /// The file as it was when it was last read to its end.
    #[serde(skip)]
    stamp: Option<Stamp>,
    #[serde(skip)]
    open: Option<Open>,
    client: Box<str>,
    server: Box<str>,
    requests: u64,
    errors: u64,
    warnings: u64,
    /// Why it cannot be read.
    problem: Option<String>,
}

/// What the page calls a capture.
pub fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

impl Shelf {
    /// Lists the captures, reading the newest first until `deadline`.
    pub fn list(&mut self, place: &Place, deadline: Instant) -> io::Result<Value> {
        let files = place.captures()?;
        let Place::Folder(folder) = place else {
            // One file has no list to be in, so it is not read twice for one.
            let captures = [json!({ "name": name(place.path()), "about": Listed::default() })];
            return Ok(json!({ "folder": null, "captures": captures }));
        };
        let (mut before, mut captures, mut loading) = (std::mem::take(&mut self.0), vec![], false);
        for (rank, (path, file)) in files.iter().take(MAX_LISTED).enumerate() {
            let (mut listed, stamp) = (before.remove(path).unwrap_or_default(), Stamp::of(file));
            while listed.stamp != Some(stamp) && Instant::now() < deadline {
                let ended = listed.read(path);
                listed.problem = ended.as_ref().err().map(io::Error::to_string);
                listed.stamp = ended.unwrap_or(true).then_some(stamp);
            }
            let is_read = listed.stamp == Some(stamp);
            loading |= !is_read;
            listed.open.take_if(|_| is_read && rank >= KEPT_OPEN);
            let modified = file.modified().ok().and_then(|time| Timestamp::try_from(time).ok());
            captures.push(json!({ "name": name(path), "modified": modified, "about": listed }));
            self.0.insert(path.clone(), listed);
        }
        Ok(json!({
            "folder": folder.to_string_lossy(),
            "unlisted": files.len() - captures.len(),
            "captures": captures,
            "loading": loading,
        }))
    }
}

impl Listed {
    /// Reads a slice of the file, and tells whether that reached its end.
    fn read(&mut self, path: &Path) -> io::Result<bool> {
        let open = match &mut self.open {
            Some(open) => open,
            None => self.open.insert(Open::new(path)?),
        };
        let ended = open.catch_up(Instant::now() + SLICE)?;
        let timeline = &mut open.capture.timeline;
        while timeline.rows.take().is_some() {}
        let summary = &timeline.summary;
        let first_named = |side: fn(&Peers) -> &str| {
            let mut names = summary.listed.iter().map(|conversation| side(&conversation.peers));
            names.find(|name| !name.is_empty()).unwrap_or("").into()
        };
        self.client = first_named(|peers| &peers.client.name);
        self.server = first_named(|peers| &peers.server.name);
        (self.requests, self.errors, self.warnings) =
            (summary.requests, summary.errors, summary.warnings);
        Ok(ended)
    }
}
