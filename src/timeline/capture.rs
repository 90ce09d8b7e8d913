//! A file that is read into a timeline an entry at a time, and may grow meanwhile.

use std::{
    fs::{self, File, TryLockError},
    io::{self, BufReader, Read, Seek, SeekFrom},
    ops::Range,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use super::Timeline;
use crate::{
    protocol::Entry,
    traffic::{Cause, Located, Mistake, Reader, folder, run},
};

/// Where no lock can tell, a recording that has not changed for this long is taken to be over.
const MAX_IDLE: Duration = Duration::from_secs(30);

/// Where captures are looked for.
pub enum Place {
    File(PathBuf),
    Folder(PathBuf),
}

impl Place {
    pub fn path(&self) -> &Path {
        let (Self::File(path) | Self::Folder(path)) = self;
        path
    }

    /// The most recently written first.
    pub fn captures(&self) -> io::Result<Vec<(PathBuf, fs::Metadata)>> {
        match self {
            Self::File(path) => Ok(vec![(path.clone(), fs::metadata(path)?)]),
            Self::Folder(path) => folder::list(path),
        }
    }
}

/// A file's size and time of modification, which tell whether it has changed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stamp(u64, Option<SystemTime>);

impl Stamp {
    pub fn of(metadata: &fs::Metadata) -> Self {
        Self(metadata.len(), metadata.modified().ok())
    }
}

pub struct Capture {
    pub timeline: Timeline,
    pub path: PathBuf,
    /// The file as it was when it was opened or refreshed.
    pub stamp: Stamp,
    pub is_finished: bool,
    reader: Reader<BufReader<File>>,
    /// A second handle, to read entries again: rows keep only where they are. A pipe has none.
    file: Option<File>,
    last: Option<Located>,
}

impl Capture {
    /// With `following`, an unfinished last entry is waited for.
    pub fn open(path: &Path, following: bool) -> io::Result<Self> {
        let source = BufReader::with_capacity(64 << 10, File::open(path)?);
        Ok(Self {
            timeline: Timeline::default(),
            path: path.into(),
            stamp: Stamp::of(&source.get_ref().metadata()?),
            reader: if following { Reader::following(source) } else { Reader::new(source) },
            file: path.is_file().then(|| File::open(path)).transpose()?,
            is_finished: false,
            last: None,
        })
    }

    /// How much of the file has been read, from 0 to 1.
    pub fn progress(&self) -> f64 {
        self.last.as_ref().map_or(0.0, |last| last.span.end as f64 / self.stamp.0.max(1) as f64)
    }

    /// Reads one more entry, unless the file has none for now.
    pub fn advance(&mut self) -> io::Result<bool> {
        match self.reader.next() {
            None => return Ok(false),
            Some(Ok(located)) => self.timeline.push(self.last.insert(located), self.reader.text()),
            Some(Err(Mistake { cause: Cause::Io(error), .. })) => return Err(error),
            Some(Err(mistake)) => self.timeline.push_mistake(&mistake),
        }
        Ok(true)
    }

    /// Ends the timeline, once the whole file is read.
    pub fn finish(&mut self) {
        let continues = self.timeline.rows.has_in_flight() && self.has_next_part().unwrap_or(false);
        self.timeline.finish(continues);
        self.is_finished = true;
    }

    /// Whether the recorder went on in another file of the same folder.
    fn has_next_part(&self) -> Option<bool> {
        let path = fs::canonicalize(&self.path).ok()?;
        let files = folder::list(path.parent()?).ok()?.into_iter().map(|(file, _)| file);
        let runs = run::runs(files.collect());
        Some(runs.iter().any(|parts| parts.contains(&path) && parts.last() != Some(&path)))
    }

    /// Whether a recorder has the file open. On Unix, it holds a shared lock for as long as it does.
    pub fn is_locked(&self) -> bool {
        let probe = self.file.as_ref().map(|file| file.try_lock().map(|()| file.unlock()));
        matches!(probe, Some(Err(TryLockError::WouldBlock)))
    }

    /// Whether more entries are likely to come. A file without times is edited, not appended to.
    pub fn may_grow(&self) -> bool {
        if cfg!(unix) && !self.reader.header().is_null() {
            return self.is_locked();
        }
        let idle = self.stamp.1.and_then(|modified| modified.elapsed().ok());
        self.timeline.summary.period.is_some() && idle.is_none_or(|idle| idle < MAX_IDLE)
    }

    /// Starts again if the file was rewritten, and tells whether it was. It also does if the file
    /// has grown since it was finished, because requests that were given up may have replies now.
    pub fn refresh(&mut self) -> io::Result<bool> {
        let stamp = Stamp::of(&fs::metadata(&self.path)?);
        if std::mem::replace(&mut self.stamp, stamp) == stamp || self.file.is_none() {
            return Ok(false);
        }
        // The path may name another file by now.
        self.file = Some(File::open(&self.path)?);
        let is_there = |last: &Located| self.entry(&last.span).is_ok_and(|now| now == last.entry);
        let was_rewritten = !self.last.as_ref().is_some_and(is_there);
        if was_rewritten || self.is_finished {
            *self = Self { timeline: self.timeline.emptied(), ..Self::open(&self.path, true)? };
        }
        Ok(was_rewritten)
    }

    pub fn entry(&self, span: &Range<u64>) -> io::Result<Entry> {
        let text = self.text(span)?;
        let entry = Reader::new(&text[..]).next().and_then(Result::ok).map(|found| found.entry);
        entry.ok_or_else(|| io::Error::other("the file was rewritten meanwhile; read it again"))
    }

    /// An entry as it stands in the file.
    pub fn text(&self, span: &Range<u64>) -> io::Result<Vec<u8>> {
        let advice = "a pipe can be read only once; save it to a file";
        let mut file = self.file.as_ref().ok_or_else(|| io::Error::other(advice))?;
        file.seek(SeekFrom::Start(span.start))?;
        let mut text = Vec::with_capacity((span.end - span.start) as usize);
        file.take(span.end - span.start).read_to_end(&mut text)?;
        Ok(text)
    }
}
