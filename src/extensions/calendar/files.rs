//! Calendars on disk, read again when they change. Everything here blocks.

use std::{
    collections::HashMap,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use jiff::tz::TimeZone;
use parking_lot::Mutex;

use super::{
    day::SourceState,
    schedule::{Schedule, read_bounded},
};
use crate::extensions::polling::Stamp;

/// How many folders deep to look. It also ends a loop of links.
const MAX_DEPTH: usize = 4;

#[derive(Default)]
pub struct Files {
    pub paths: Vec<PathBuf>,
    /// The folder to read when no source is given. It need not exist.
    pub default: Option<PathBuf>,
    cache: Mutex<HashMap<PathBuf, (Stamp, SourceState)>>,
}

/// Each calendar file, or why a path gives none.
pub type Listing = Vec<(PathBuf, Result<Stamp, String>)>;

impl Files {
    pub fn list(&self) -> Listing {
        let mut listing = Listing::new();
        for path in &self.paths {
            let before = listing.len();
            visit(path, 0, &mut listing);
            if listing.len() == before {
                listing.push((path.clone(), Err("the folder has no .ics file".into())));
            }
        }
        if let Some(folder) = &self.default
            && folder.exists()
        {
            visit(folder, 0, &mut listing);
        }
        listing.sort_by(|(a, _), (b, _)| a.as_os_str().cmp(b.as_os_str()));
        listing
    }

    pub fn read(&self, viewer: &TimeZone) -> Vec<SourceState> {
        let mut cache = self.cache.lock();
        let mut before = std::mem::take(&mut *cache);
        let read = |(path, stamp): (PathBuf, Result<Stamp, String>)| {
            let stamp = match stamp {
                Ok(stamp) => stamp,
                Err(problem) => return source(&path, Err(problem)),
            };
            let settled = stamp.has_settled();
            let source = match before.remove(&path) {
                Some((old, source)) if old == stamp => source,
                _ => source(&path, load(&path, viewer)),
            };
            // A failure is not kept: a change of permissions leaves the stamp as it was.
            if settled && source.problem.is_none() {
                cache.insert(path, (stamp, source.clone()));
            }
            source
        };
        self.list().into_iter().map(read).collect()
    }
}

fn visit(path: &Path, depth: usize, listing: &mut Listing) {
    let wanted = depth == 0 || path.extension().is_some_and(|end| end.eq_ignore_ascii_case("ics"));
    let found = match fs::metadata(path) {
        Ok(metadata) if metadata.is_dir() => match visit_folder(path, depth, listing) {
            Ok(()) => return,
            Err(error) => Err(error),
        },
        _ if !wanted => return,
        Ok(metadata) if !metadata.is_file() => Err(io::Error::other("it is not a regular file")),
        Ok(metadata) => Stamp::of(&metadata),
        Err(error) => Err(error),
    };
    listing.push((path.to_owned(), found.map_err(|error| error.to_string())));
}

fn visit_folder(folder: &Path, depth: usize, listing: &mut Listing) -> io::Result<()> {
    if depth == MAX_DEPTH {
        return Err(io::Error::other(format!("it is more than {} folders deep", MAX_DEPTH - 1)));
    }
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            visit(&entry.path(), depth + 1, listing);
        }
    }
    Ok(())
}

pub fn load(path: &Path, viewer: &TimeZone) -> Result<Schedule, String> {
    let bytes = File::open(path).and_then(read_bounded).map_err(|error| error.to_string())?;
    Schedule::read(&bytes, viewer)
}

fn source(path: &Path, schedule: Result<Schedule, String>) -> SourceState {
    let name = path.display().to_string();
    let name = match name.split_once('/') {
        // It may be a feed's secret URL, pasted without its scheme.
        Some((host, _)) if host.trim_matches('.').contains('.') && !Path::new(host).exists() => {
            format!("{host}/…")
        }
        _ => name,
    };
    let problem = schedule.as_ref().err().cloned();
    SourceState { name, problem, schedule: schedule.ok().map(Arc::new) }
}
