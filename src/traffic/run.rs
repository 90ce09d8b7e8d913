//! Finds the files that are parts of one run. A recorder in a folder goes on in a new file past a
//! size, and starts that file with a `gap` that says so.

use std::{
    fs::File,
    io::BufReader,
    path::{Path, PathBuf},
};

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
    let read =
        |(index, path): (usize, PathBuf)| (Part::read(&path).unwrap_or_default(), index, path);
    let mut parts = Vec::from_iter(files.into_iter().enumerate().map(read));
    parts.sort();
    let mut runs =
        Vec::from_iter(parts.chunk_by(|(earlier, ..), (later, ..)| later.follows(earlier)));
    runs.sort_by_key(|run| run[0].1);
    runs.iter().map(|run| run.iter().map(|(.., path)| path.clone()).collect()).collect()
}

/// What the start of a capture says of its place in a run. The parts of a run sort in order.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Part {
    /// The process id, and the prefix that a recorder gives to the names of its conversations.
    recorder: Option<(Option<u64>, Option<String>)>,
    time: Option<Timestamp>,
    continues: bool,
    /// From 2. Version 0.1.0 did not number parts.
    number: Option<u64>,
}

impl Part {
    fn read(path: &Path) -> Option<Self> {
        // A pipe can be read only once.
        let mut reader =
            Reader::new(BufReader::new(path.is_file().then(|| File::open(path))?.ok()?));
        let mut first = reader.next()?.ok()?.entry;
        let (header, continues) = (reader.header().clone(), is_continuation(&first));
        while let Event::Gap(_) = first.event {
            first = reader.next()?.ok()?.entry;
        }
        let prefix = first.conn.and_then(|conn| Some(conn.rsplit_once('-')?.0.into()));
        let time = header["time"].as_str().and_then(|time| time.parse().ok());
        let recorder = Some((header["pid"].as_u64(), prefix));
        Some(Self { recorder, time, continues, number: header["part"].as_u64() })
    }

    fn follows(&self, earlier: &Self) -> bool {
        let is_next = |number| earlier.number.unwrap_or(1).checked_add(1) == Some(number);
        self.continues && self.recorder == earlier.recorder && self.number.is_none_or(is_next)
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
