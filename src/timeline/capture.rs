//! A file that is read into a timeline a piece at a time, and may grow meanwhile.

use std::{
    fs::{self, File},
    io::{self, BufReader, Read, Seek, SeekFrom},
    ops::Range,
    path::{Path, PathBuf},
    time::SystemTime,
};

use super::Timeline;
use crate::{
    protocol::Entry,
    traffic::{Cause, Located, Mistake, Reader, folder},
};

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

pub struct Capture {
    pub timeline: Timeline,
    path: PathBuf,
    reader: Reader<BufReader<File>>,
    stamp: Stamp,
    last: Option<Located>,
}

/// Tells whether a file has changed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stamp(u64, Option<SystemTime>);

impl Stamp {
    pub fn of(metadata: &fs::Metadata) -> Self {
        Self(metadata.len(), metadata.modified().ok())
    }
}

impl Capture {
    /// With `following`, an unfinished last entry is waited for.
    pub fn open(path: &Path, following: bool) -> io::Result<Self> {
        let file = File::open(path)?;
        let stamp = Stamp::of(&file.metadata()?);
        let file = BufReader::with_capacity(64 << 10, file);
        let reader = if following { Reader::following(file) } else { Reader::new(file) };
        Ok(Self { timeline: Timeline::default(), path: path.into(), reader, stamp, last: None })
    }

    pub fn path(&self) -> &Path {
        &self.path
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

    /// Whether a recorder wrote the file. One without times is edited, not appended to.
    pub fn is_recorded(&self) -> bool {
        self.timeline.summary.period.is_some()
    }

    /// Whether the file has changed since the last call, other than by growing.
    pub fn was_rewritten(&mut self) -> io::Result<bool> {
        let stamp = Stamp::of(&fs::metadata(&self.path)?);
        if std::mem::replace(&mut self.stamp, stamp) == stamp {
            return Ok(false);
        }
        let Some(last) = &self.last else { return Ok(true) };
        Ok(!self.entries().get(&last.span).is_ok_and(|entry| entry == last.entry))
    }

    /// Whether the file has changed in any way since it was opened or last asked about.
    pub fn has_changed(&self) -> io::Result<bool> {
        Ok(Stamp::of(&fs::metadata(&self.path)?) != self.stamp)
    }

    pub fn entries(&self) -> Entries {
        Entries { path: self.path.clone(), file: None }
    }
}

/// Reads entries again, since rows keep only where they are.
pub struct Entries {
    path: PathBuf,
    file: Option<File>,
}

impl Entries {
    pub fn get(&mut self, span: &Range<u64>) -> io::Result<Entry> {
        let text = self.text(span)?;
        let entry = Reader::new(&text[..]).next().and_then(Result::ok).map(|found| found.entry);
        entry.ok_or_else(|| io::Error::other("the file was rewritten meanwhile; read it again"))
    }

    /// An entry as it stands in the file.
    pub fn text(&mut self, span: &Range<u64>) -> io::Result<Vec<u8>> {
        let file = match &mut self.file {
            Some(file) => file,
            None if fs::metadata(&self.path)?.is_file() => {
                self.file.insert(File::open(&self.path)?)
            }
            None => {
                return Err(io::Error::other("a pipe can be read only once; save it to a file"));
            }
        };
        file.seek(SeekFrom::Start(span.start))?;
        let mut text = Vec::with_capacity((span.end - span.start) as usize);
        file.take(span.end - span.start).read_to_end(&mut text)?;
        Ok(text)
    }
}
