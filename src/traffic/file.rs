//! The capture file. If the disk fails, the lost entries are counted and serving goes on.

use std::{
    fs::{File, OpenOptions},
    io::{self, IoSlice, Read, Seek, SeekFrom, Write},
    path::Path,
};

use jiff::Timestamp;
use tracing::{info, warn};

use super::{
    Log, folder,
    format::{self, Remarks},
    recorder::Destination,
    run,
};
use crate::protocol::{Entry, Event, Side};

/// How much of the buffer is kept from one flush to the next.
const BUFFER_BYTES: usize = 4 << 20;
/// A larger frame is written from where it is. Windows cannot write several pieces in one call.
const MAX_BUFFERED_FRAME: usize = if cfg!(unix) { 64 << 10 } else { usize::MAX };

#[derive(Default)]
pub struct CaptureFile {
    log: Log,
    /// In a folder, the file is made when there is something to put in it.
    file: Option<File>,
    buffer: Vec<u8>,
    /// The time of the last entry in the buffer.
    latest: Option<Timestamp>,
    /// The bytes written since the last header.
    written: u64,
    /// Entries that were not written, and have not been reported yet.
    lost: u64,
    /// How many files this run has filled.
    filled: u64,
}

impl CaptureFile {
    /// Fails at once if a file that was asked for by name cannot be written.
    pub fn open(log: Log) -> io::Result<Self> {
        let mut capture = Self { log, ..Self::default() };
        if let Destination::File(path) = &capture.log.destination {
            capture.file = Some(open_private(path).map_err(|error| {
                let (path, advice) = (path.display(), "make its folder, or give another path");
                let message = format!("the capture {path} cannot be opened ({error}); {advice}");
                io::Error::new(error.kind(), message)
            })?);
        }
        Ok(capture)
    }

    /// The last bytes that the file holds already.
    pub fn tail(&self, bytes: u64) -> Vec<u8> {
        self.file.as_ref().map(|file| tail(file, bytes)).unwrap_or_default()
    }

    /// Buffers an entry, and gives its line. A large one is written at once, and gives nothing.
    pub fn append(&mut self, entry: &Entry, remarks: Remarks<'_>) -> &[u8] {
        let start = self.buffer.len();
        if start == 0 && self.written == 0 && self.lost == 0 {
            // The file is named on stderr ahead of its first entry. `flush` reports any failure.
            let _ = self.start_file();
        }
        let mut large = None;
        format::encode_with(entry, remarks, &mut self.buffer, |frame, buffer| match frame.len() {
            ..=MAX_BUFFERED_FRAME => buffer.extend_from_slice(frame),
            _ => large = Some((buffer.len(), frame)),
        });
        self.latest = entry.time;
        large.inspect(|(at, frame)| self.flush_around(*at, frame));
        self.buffer.get(start..).unwrap_or_default()
    }

    /// Writes the buffered lines in one call, which keeps them apart from other processes' lines.
    pub fn flush(&mut self) {
        self.flush_around(0, &[]);
    }

    /// Flushes, with a frame that belongs `at` this place in the buffer.
    fn flush_around(&mut self, at: usize, frame: &[u8]) {
        if !self.buffer.is_empty()
            && let Err(error) = self.write(at, frame)
        {
            self.lose(memchr::memchr_iter(b'\n', &self.buffer).count() as u64, &error.to_string());
        }
        self.buffer.clear();
        self.buffer.shrink_to(BUFFER_BYTES);
    }

    /// In a folder, makes the next file unless one is open.
    fn start_file(&mut self) -> io::Result<()> {
        match &self.log.destination {
            _ if self.file.is_some() => {}
            Destination::Folder(path) => self.file = Some(start_in(path)?),
            Destination::DefaultFolder => self.file = Some(start_in(&folder::default()?)?),
            Destination::File(_) | Destination::Nowhere => {}
        }
        Ok(())
    }

    fn write(&mut self, at: usize, frame: &[u8]) -> io::Result<()> {
        let is_in_folder = !matches!(self.log.destination, Destination::File(_));
        if is_in_folder && self.written > folder::FILE_BYTES {
            (self.file, self.written, self.filled) = (None, 0, self.filled + 1);
        }
        let continues = self.filled > 0 && self.file.is_none();
        self.start_file()?;
        let Some(file) = &mut self.file else { return Ok(()) };
        if self.written == 0 {
            // A crash or a full disk may have left the last line unfinished.
            let ends_mid_line = tail(file, 1).iter().any(|last| *last != b'\n');
            let mut opening = Vec::from(if ends_mid_line { "\n" } else { "" });
            opening.extend(
                format::header(self.log.server.as_ref(), self.filled + 1, &self.buffer).bytes(),
            );
            let lost = || format!("up to {} entries could not be written", self.lost);
            let reasons = [continues.then(|| run::CONTINUED.into()), (self.lost > 0).then(lost)];
            for reason in reasons.into_iter().flatten() {
                let gap = Entry::new(Side::Server, Event::Gap(reason));
                format::encode(&gap, Remarks::default(), &mut opening);
            }
            file.write_all(&opening)?;
            self.written = opening.len() as u64;
        }
        let (before, after) = self.buffer.split_at(at);
        write_pieces(file, &mut [before, frame, after].map(IoSlice::new))?;
        if let Some(time) = self.latest.filter(|_| is_in_folder) {
            // By this the folder's bound tells that nobody has edited the file.
            let _ = time.try_into().map(|time| file.set_modified(time));
        }
        self.written += (self.buffer.len() + frame.len()) as u64;
        self.report_losses();
        Ok(())
    }

    pub fn lose(&mut self, entries: u64, cause: &str) {
        if entries == 0 {
            return;
        }
        if self.lost == 0 {
            warn!(
                "the capture cannot be written ({cause}); serving goes on, and what is lost is counted"
            );
        }
        self.lost += entries;
        // The next write starts with a header, and marks the gap.
        self.written = 0;
    }

    pub fn report_losses(&mut self) {
        if self.lost > 0 {
            warn!("up to {} entries were dropped from the capture", std::mem::take(&mut self.lost));
        }
    }
}

fn write_pieces(file: &mut File, mut pieces: &mut [IoSlice<'_>]) -> io::Result<()> {
    // An error that lasts comes again below.
    let written = file.write_vectored(pieces).unwrap_or(0);
    IoSlice::advance_slices(&mut pieces, written);
    pieces.iter().try_for_each(|rest| file.write_all(rest))
}

fn start_in(folder: &Path) -> io::Result<File> {
    let path = folder::make_room(folder)?;
    open_private(&path).inspect(|_| info!("recording to {}", path.display()))
}

fn open_private(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options.read(true).append(true).create(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let file = options.open(path)?;
    folder::mark_in_use(&file);
    #[cfg(unix)]
    if file.metadata()?.is_file() {
        // The file may have been there already; one of another owner stays as its owner set it.
        let _ = file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600));
    }
    Ok(file)
}

/// Empty for a pipe or a device, which has no size.
fn tail(mut file: &File, bytes: u64) -> Vec<u8> {
    let size = file.metadata().ok().filter(|it| it.is_file()).map_or(0, |it| it.len());
    let (start, mut tail) = (SeekFrom::Start(size.saturating_sub(bytes)), Vec::new());
    let _ = file.seek(start).and_then(|_| file.take(bytes.min(size)).read_to_end(&mut tail));
    tail
}
