//! The folder of captures, which is kept to a bounded size.

use std::{
    cmp::Reverse,
    fs::{self, File},
    io::{self, BufReader, Read, Seek, SeekFrom},
    ops::RangeInclusive,
    path::{Path, PathBuf},
};

use jiff::{Timestamp, civil::DateTime};

use super::{Cause, Mistake, Reader, format};
use crate::protocol::{Event, MAX_FRAME_BYTES};

/// A run goes on in a new file past this size.
pub(super) const FILE_BYTES: u64 = 64 << 20;
const FOLDER_BYTES: u64 = 512 << 20;
const FOLDER_FILES: usize = 1000;
const PREFIX: &str = "capture-";
const TIME_IN_NAME: &str = "%Y%m%dT%H%M%S%.3fZ";
/// How long after its last entry an untouched file was modified. Some file systems round that down,
/// and version 0.1.0 left it at the time of writing.
const WRITE_DELAY_MS: RangeInclusive<i128> = -2000..=10;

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

/// Creates a folder that only its owner can enter, unless it exists.
pub fn create_private(folder: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

/// Removes the oldest captures until a new one fits, and gives the path for it.
pub(super) fn make_room(folder: &Path) -> io::Result<PathBuf> {
    create_private(folder)?;
    prune(folder, FOLDER_BYTES - FILE_BYTES, FOLDER_FILES - 1)?;
    let time = Timestamp::now().strftime(TIME_IN_NAME);
    Ok(folder.join(format!("{PREFIX}{time}-{}.jsonl", std::process::id())))
}

fn prune(folder: &Path, max_bytes: u64, max_files: usize) -> io::Result<()> {
    let mut bytes = 0;
    let captures = list(folder)?.into_iter().filter(|(path, _)| pid_in_name(path).is_some());
    for (index, (path, metadata)) in captures.enumerate() {
        bytes += metadata.len();
        if (bytes > max_bytes || index >= max_files) && is_untouched(&path).unwrap_or(false) {
            // Another process may be pruning too.
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

/// The process id in a name that a recorder gave. Renamed captures are never removed.
pub fn pid_in_name(path: &Path) -> Option<u32> {
    let (time, pid) = path.file_stem()?.to_str()?.strip_prefix(PREFIX)?.split_once('-')?;
    DateTime::strptime(TIME_IN_NAME, time).ok().and(pid.parse().ok())
}

/// Whether the file is as a recorder left it: finished, and neither edited nor a copy. A recorder
/// gives its file the time of the last entry as the time of modification.
fn is_untouched(path: &Path) -> io::Result<bool> {
    let (file, mut start) = (File::open(path)?, Vec::new());
    file.try_lock()?;
    (&file).take(format::HEADER_START.len() as u64).read_to_end(&mut start)?;
    let read_from = |offset| {
        let mut file = BufReader::new(&file);
        file.seek(SeekFrom::Start(offset)).map(|_| Reader::new(file))
    };
    let mut head = read_from(0)?;
    head.next();
    let (pid, metadata) = (head.header()["pid"].as_u64(), file.metadata()?);
    // The last entry is seldom large, so short ends of the file are tried first.
    let mut last = None;
    for bytes in [64 << 10, 4 << 20, 2 * MAX_FRAME_BYTES as u64] {
        let tail = read_from(metadata.len().saturating_sub(bytes))?;
        let items = tail.take_while(|it| !matches!(it, Err(Mistake { cause: Cause::Io(_), .. })));
        last = last.or_else(|| items.flatten().filter_map(|found| found.entry.time).last());
    }
    let modified = Timestamp::try_from(metadata.modified()?).map_err(io::Error::other)?;
    let delay = last.map(|last| modified.duration_since(last).as_millis());
    Ok(format::HEADER_START.starts_with(&start)
        && pid.is_none_or(|pid| pid_in_name(path).map(u64::from) == Some(pid))
        && delay.is_none_or(|delay| WRITE_DELAY_MS.contains(&delay)))
}

/// Whether the file is a capture without a whole entry, as a full disk leaves one.
pub fn is_empty_capture(path: &Path) -> bool {
    let mut start = Vec::new();
    let is_read = File::open(path).and_then(|file| file.take(1 << 16).read_to_end(&mut start));
    is_read.is_ok_and(|length| length < 1 << 16)
        && format::HEADER_START.starts_with(&start[..start.len().min(format::HEADER_START.len())])
        && Reader::new(&start[..]).flatten().all(|found| matches!(found.entry.event, Event::Gap(_)))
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
    fn only_our_own_oldest_finished_and_untouched_captures_are_removed() {
        let folder = tempfile::tempdir().unwrap();
        let time: Timestamp = "2027-01-02T03:04:05Z".parse().unwrap();
        let capture = format!(
            "{{\"loupe\":1,\"pid\":7}}\n{{\"from\":\"client\",\"time\":\"{time}\",\"raw\":\"\"}}\n"
        );
        // Its last entry is longer than the end of the file that is read first.
        let large =
            capture.replace(r#""raw":"""#, &format!(r#""raw":"{}""#, "x".repeat(100 << 10)));
        let files = [
            ("capture-20270102T030401.000Z-7", &*capture, 0, cfg!(unix)),
            ("capture-20270102T030402.000Z-7", &*capture, 0, false),
            ("capture-20270102T030403.000Z-7", "", 0, false),
            ("capture-20270102T030404.000Z-7", &*capture, 1, true),
            ("capture-20270102T030406.000Z-7", &*large, 0, false),
            ("capture-20270102T030407.000Z-7", &*large, 1, true),
            ("capture-20270102T030408.000Z-8", &*large, 0, true),
            ("capture-20270102T030405.000Z-7", "someone else's", 0, true),
            ("capture-20270102T030402.000Z-72", &*capture, 0, true),
            ("capture-20270102T030402.000Z-7 copy", &*capture, 0, true),
            ("capture-edited-20270102T030402.000Z-7", &*capture, 0, true),
        ];
        let path = |name| folder.path().join(format!("{name}.jsonl"));
        for (name, content, edited_after, _) in files {
            fs::write(path(name), content).unwrap();
            let modified = time + std::time::Duration::from_secs(edited_after);
            File::options()
                .write(true)
                .open(path(name))
                .unwrap()
                .set_modified(modified.try_into().unwrap())
                .unwrap();
        }
        let in_use = File::open(path(files[0].0)).unwrap();
        mark_in_use(&in_use);
        prune(folder.path(), 0, 0).unwrap();
        for (name, .., survives) in files {
            assert_eq!(path(name).exists(), survives, "{name}");
        }
    }
}
