//! The list of captures, with the summary of each.

use std::{
    io,
    path::{self, Path, PathBuf},
    time::{Duration, Instant},
};

use foldhash::HashMap;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::open_capture::OpenCapture;
use crate::{
    timeline::{Place, Stamp, Summary},
    traffic::folder,
};

const MAX_LISTED: usize = 200;
/// A capture is read for this long at a time. Only its summary is kept, not its rows.
const SLICE: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct CaptureList(HashMap<PathBuf, Listed>);

#[derive(Default)]
struct Listed {
    /// The file's stamp when its recording had ended. Until then, `open` follows the file.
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
        let Place::Folder(folder) = place else {
            // The page draws no list for a single file, so that file is not read for one.
            return Ok(json!({ "folder": null, "captures": [{ "name": name(place.path()) }] }));
        };
        let files = place.captures()?;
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
            "option": log_dir_option(folder),
            "unlisted": files.len() - captures.len(),
            "captures": captures,
            "loading": loading,
        }))
    }
}

/// What a command needs in order to record into this folder, wherever it is started.
fn log_dir_option(folder: &Path) -> String {
    let folder = path::absolute(folder).unwrap_or_else(|_| folder.into());
    if folder::default().is_ok_and(|default| default == folder) {
        return String::new();
    }
    format!(" --log-dir {}", shell_words::quote(&folder.to_string_lossy()))
}

impl Listed {
    /// Reads a slice of the file, and tells whether that reached its end.
    fn read(&mut self, path: &Path) -> io::Result<bool> {
        let mut open = self.open.take().map_or_else(|| OpenCapture::new(path), Ok)?;
        let is_read = open.catch_up(Instant::now() + SLICE)?;
        while open.capture.timeline.rows.take().is_some() {}
        let Summary { peers, requests, failed, errors, warnings, .. } =
            &open.capture.timeline.summary;
        self.about = json!({
            "peers": peers,
            "requests": requests,
            "failed": failed,
            "errors": errors,
            "warnings": warnings,
        });
        self.finished = open.capture.is_finished.then_some(open.capture.stamp);
        self.open = (!open.capture.is_finished).then_some(open);
        Ok(is_read)
    }
}
