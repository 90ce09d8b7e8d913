//! The list of captures, with the summary of each.

use std::{
    io,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use foldhash::HashMap;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::open_capture::OpenCapture;
use crate::{
    text::Escaped,
    timeline::{Place, Stamp},
};

const MAX_LISTED: usize = 200;
/// Rows are thrown away this often while a capture is read for its summary.
const SLICE: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct CaptureList(HashMap<PathBuf, Listed>);

#[derive(Default)]
struct Listed {
    /// The file as it was when it was finished. Until then, it stays open.
    finished: Option<Stamp>,
    open: Option<OpenCapture>,
    about: Value,
}

/// What the page calls a capture.
pub fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

impl CaptureList {
    /// Lists the captures, reading the newest first until `deadline`.
    pub fn list(&mut self, place: &Place, deadline: Instant) -> io::Result<Value> {
        let files = place.captures()?;
        let Place::Folder(folder) = place else {
            // The page draws no list for a single file, so that file is not read for one.
            return Ok(json!({ "folder": null, "captures": [{ "name": name(place.path()) }] }));
        };
        let (mut before, mut captures, mut loading) = (std::mem::take(&mut self.0), vec![], false);
        for (path, file) in files.iter().take(MAX_LISTED) {
            let (mut listed, stamp) = (before.remove(path).unwrap_or_default(), Stamp::of(file));
            let mut is_read = listed.finished == Some(stamp);
            while !is_read && Instant::now() < deadline {
                is_read = listed.read(path).unwrap_or_else(|error| {
                    let about = json!({ "problem": error.to_string() });
                    listed = Listed { finished: Some(stamp), open: None, about };
                    true
                });
            }
            loading |= !is_read;
            let modified = file.modified().ok().and_then(|time| Timestamp::try_from(time).ok());
            captures
                .push(json!({ "name": name(path), "modified": modified, "about": listed.about }));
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
        let mut open = self.open.take().map_or_else(|| OpenCapture::new(path), Ok)?;
        let is_read = open.catch_up(Instant::now() + SLICE)?;
        while open.capture.timeline.rows.take().is_some() {}
        let summary = &open.capture.timeline.summary;
        let peers = || summary.listed.iter().map(|(_, peers)| peers);
        let shown = |name: &str| (!name.is_empty()).then(|| Escaped(name).to_string());
        self.about = json!({
            "client": peers().find_map(|peers| shown(&peers.client.name)),
            "server": peers().find_map(|peers| shown(&peers.server.name)),
            "requests": summary.requests,
            "failed": summary.failed,
            "errors": summary.errors,
            "warnings": summary.warnings,
        });
        self.finished = open.capture.is_finished.then_some(open.capture.stamp);
        self.open = (!open.capture.is_finished).then_some(open);
        Ok(is_read)
    }
}
