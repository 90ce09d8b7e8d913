//! The folder of captures, which is kept to a bounded size.

use std::{
    cmp::Reverse,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use jiff::Timestamp;

use super::format;

/// A run goes on in a new file past this size.
pub(super) const FILE_BYTES: u64 = 64 << 20;
const FOLDER_BYTES: u64 = 512 << 20;
const FOLDER_FILES: usize = 1000;
const PREFIX: &str = "capture-";

/// Where captures go unless told otherwise: in the platform's state folder.
pub fn default() -> io::Result<PathBuf> {
    let state = dirs::state_dir().or_else(dirs::data_local_dir).ok_or_else(|| {
        io::Error::other("there is no home folder for captures; set HOME or MCP_LOUPE_LOG_DIR")
    })?;
    Ok(state.join("mcp-loupe").join("captures"))
}

/// The captures in a folder, the most recently written first. A missing folder has none.
pub fn list(folder: &Path) -> io::Result<Vec<(PathBuf, fs::Metadata)>> {
    let files = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        files => files?,
    };
    let files = files.flatten().filter_map(|file| Some((file.path(), file.metadata().ok()?)));
    let is_jsonl = |path: &Path| path.extension().is_some_and(|extension| extension == "jsonl");
    let mut captures =
        Vec::from_iter(files.filter(|(path, file)| file.is_file() && is_jsonl(path)));
    captures.sort_by_cached_key(|(path, file)| Reverse((file.modified().ok(), path.clone())));
    Ok(captures)
}

/// Removes the oldest captures until a new one fits, and gives the path for it.
pub(super) fn make_room(folder: &Path) -> io::Result<PathBuf> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)?;
    prune(folder, FOLDER_BYTES - FILE_BYTES, FOLDER_FILES - 1)?;
    let time = Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ");
    Ok(folder.join(format!("{PREFIX}{time}-{}.jsonl", std::process::id())))
}

fn prune(folder: &Path, max_bytes: u64, max_files: usize) -> io::Result<()> {
    let mut bytes = 0;
    let captures = list(folder)?.into_iter().filter(|(path, _)| has_own_name(path));
    for (index, (path, metadata)) in captures.enumerate() {
        bytes += metadata.len();
        if (bytes > max_bytes || index >= max_files) && is_finished_capture(&path) {
            // Another process may be pruning too.
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

/// Whether a recorder gave the file its name. Copies and renamed captures are never removed.
fn has_own_name(path: &Path) -> bool {
    let stamp =
        path.file_stem().and_then(|stem| stem.to_str()?.strip_prefix(PREFIX)?.split_once("Z-"));
    stamp.is_some_and(|(_, pid)| pid.parse::<u32>().is_ok())
}

fn is_finished_capture(path: &Path) -> bool {
    let mut start = Vec::new();
    File::open(path).is_ok_and(|file| {
        file.try_lock().is_ok()
            && file.take(format::HEADER_START.len() as u64).read_to_end(&mut start).is_ok()
            && format::HEADER_START.starts_with(&start)
    })
}

/// Tells other processes that the file is being written, so that they do not prune it or take it
/// for finished. On Windows, locks would also keep readers out.
pub(super) fn mark_in_use(file: &File) {
    if cfg!(unix) {
        let _ = file.try_lock_shared();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_oldest_finished_captures_are_removed() {
        let folder = tempfile::tempdir().unwrap();
        let header = format::header(None, 1);
        let files = [
            ("capture-1Z-1.jsonl", &*header, cfg!(unix)),
            ("capture-2Z-1.jsonl", &*header, false),
            ("capture-3Z-1 copy.jsonl", &*header, true),
            ("capture-4Z-1.jsonl", "someone else's", true),
            ("kept.jsonl", &*header, true),
            ("capture-5Z-1.jsonl", &*header, true),
        ];
        for (name, content, _) in files {
            fs::write(folder.path().join(name), content).unwrap();
        }
        let in_use = File::open(folder.path().join(files[0].0)).unwrap();
        mark_in_use(&in_use);
        prune(folder.path(), header.len() as u64, 100).unwrap();
        for (name, _, survives) in files {
            assert_eq!(folder.path().join(name).exists(), survives, "{name}");
        }
    }
}
