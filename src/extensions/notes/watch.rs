//! Tells subscribers of notes that this server, another one or an editor has changed.

use std::{
    collections::VecDeque,
    fs::{self, File},
    path::Path,
    sync::Arc,
    time::SystemTime,
};

use notify::{Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher, event::ModifyKind};
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::store::note_name;
use crate::Changes;

const MAX_OWN_WRITES: usize = 256;

/// The files that this server wrote last. The watcher skips them, as `add_note` announced them.
#[derive(Default)]
pub struct OwnWrites(Mutex<VecDeque<(String, SystemTime)>>);

impl OwnWrites {
    pub fn add(&self, name: &str, file: &File) {
        let Ok(written) = file.metadata().and_then(|file| file.modified()) else { return };
        let mut writes = self.0.lock();
        writes.truncate(MAX_OWN_WRITES - 1);
        writes.push_front((name.into(), written));
    }

    fn contains(&self, name: &str, path: &Path) -> bool {
        let written = fs::symlink_metadata(path).and_then(|file| file.modified());
        written.is_ok_and(|written| {
            self.0.lock().iter().any(|(own, time)| own == name && *time == written)
        })
    }
}

pub fn announce(changes: &Changes, name: &str, list_changed: bool) {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    if list_changed {
        changes.resources();
    }
    changes.resource(&format!("notes:///{}", utf8_percent_encode(name, ESCAPED)));
}

/// Watches the folder until the watcher is dropped.
pub fn watch(
    folder: &Path,
    own: Arc<OwnWrites>,
    changes: Changes,
) -> notify::Result<RecommendedWatcher> {
    fs::create_dir_all(folder)?;
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
        let Ok(Event { kind, paths, .. }) = event else { return };
        let list_changed = match kind {
            EventKind::Access(_) => return,
            EventKind::Modify(change) => matches!(change, ModifyKind::Name(_)),
            _ => true,
        };
        for path in paths {
            if let Some(name) = path.file_name().and_then(note_name)
                && !own.contains(&name, &path)
            {
                announce(&changes, &name, list_changed);
            }
        }
    })?;
    watcher.watch(folder, RecursiveMode::NonRecursive)?;
    Ok(watcher)
}
