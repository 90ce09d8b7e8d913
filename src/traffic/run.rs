//! Finds the files that are parts of one run. A recorder in a folder goes on in a new file past a
//! size, and starts that file with a `gap` that says so.

use std::{
    fs::File,
    io::BufReader,
    path::{Path, PathBuf},
};

use foldhash::HashMap;
use jiff::Timestamp;

use super::Reader;
use crate::protocol::{Entry, Event};

/// The reason of the `gap` with which each later part starts.
pub(super) const CONTINUED: &str = "this run's earlier entries are in another file";

/// Whether this is the `gap` that opens a later part. Nothing is missing there, for a reader that
/// has just read the part before.
pub fn is_continuation(entry: &Entry) -> bool {
    matches!(&entry.event, Event::Gap(reason) if reason == CONTINUED)
}

/// The files as runs, each with its parts in order. Most runs have one part. So does a file that
/// cannot be read, or whose earlier part is not among these.
pub fn runs(files: Vec<PathBuf>) -> Vec<Vec<PathBuf>> {
    let mut parts = Vec::from_iter(files.iter().enumerate().filter_map(Part::read));
    parts.sort_by_key(|part| (part.time, part.continues));
    let mut runs = Vec::from_iter(files.into_iter().map(|file| vec![file]));
    // For each recorder, where its run stands in the list, and the number of its last part.
    let mut latest = HashMap::<_, (usize, u64)>::default();
    for part in parts {
        match latest.get_mut(&part.recorder) {
            Some((run, last)) if part.continues && part.number.is_none_or(|n| n == *last + 1) => {
                let file = runs[part.index].pop();
                runs[*run].extend(file);
                *last += 1;
            }
            _ => _ = latest.insert(part.recorder, (part.index, part.number.unwrap_or(1))),
        }
    }
    runs.retain(|parts| !parts.is_empty());
    runs
}

/// What the start of a capture says of its place in a run.
struct Part {
    index: usize,
    /// The process id, and the prefix that a recorder gives to the names of its conversations.
    recorder: (Option<u64>, Option<String>),
    time: Option<Timestamp>,
    /// From 2. Version 0.1.0 did not number parts.
    number: Option<u64>,
    continues: bool,
}

impl Part {
    fn read((index, path): (usize, impl AsRef<Path>)) -> Option<Self> {
        // A pipe can be read only once.
        let file = File::open(Some(path).filter(|path| path.as_ref().is_file())?).ok()?;
        let mut reader = Reader::new(BufReader::new(file));
        let mut first = reader.next()?.ok()?.entry;
        let (header, continues) = (reader.header().clone(), is_continuation(&first));
        while let Event::Gap(_) = first.event {
            first = reader.next()?.ok()?.entry;
        }
        let prefix = first.conn.and_then(|conn| Some(conn.rsplit_once('-')?.0.into()));
        let time = header["time"].as_str().and_then(|time| time.parse().ok());
        let recorder = (header["pid"].as_u64(), prefix);
        Some(Self { index, recorder, time, number: header["part"].as_u64(), continues })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn parts_join_their_own_run_in_order_unless_one_is_missing() {
        let folder = tempfile::tempdir().unwrap();
        let files = [
            ("c", "x", 3, Some(json!(null))),
            ("a", "x", 1, None),
            ("other", "y", 2, Some(json!(null))),
            ("b", "x", 2, Some(json!(2))),
            ("e", "x", 5, Some(json!(5))),
        ];
        let files = files.map(|(name, run, second, part)| {
            let time = format!("2027-01-02T00:00:0{second}Z");
            let header = json!({ "loupe": 1, "time": time, "pid": 1, "part": part });
            let gap = part.map(|_| json!({ "from": "server", "gap": CONTINUED }).to_string());
            let entry = json!({ "from": "client", "conn": format!("{run}-{second}"), "raw": "" });
            let path = folder.path().join(name);
            std::fs::write(&path, format!("{header}\n{}\n{entry}", gap.unwrap_or_default()))
                .unwrap();
            path
        });
        let [c, a, other, b, e] = files.clone();
        assert_eq!(runs(files.into()), [vec![a, b, c], vec![other], vec![e]]);
    }
}
