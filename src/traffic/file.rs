//! The capture file. A failing disk costs entries, which are counted and said, and nothing else.

use std::{
    fs::{File, OpenOptions},
    io::{self, Read, Seek, SeekFrom, Write},
    path::Path,
};

use serde_json::Value;
use tracing::{info, warn};

use super::{
    Log, folder,
    format::{self, Remarks},
    recorder::Destination,
    run,
};
use crate::protocol::{Entry, Event, Side};

pub struct CaptureFile {
    destination: Destination,
    server: Option<Value>,
    /// In a folder, the file is made when there is something to put in it.
    file: Option<File>,
    /// The bytes written since the last header.
    written: u64,
    /// Entries that were not written, and have not been reported yet.
    lost: u64,
    /// How many files this run has had, counting the current one.
    part: u64,
}

impl CaptureFile {
    /// Fails at once if a file that was asked for by name cannot be written.
    pub fn open(Log { destination, server, .. }: Log) -> io::Result<Self> {
        let file = match &destination {
            Destination::File(path) => Some(open_private(path).map_err(|error| {
                let path = path.display();
                let message =
                    format!("the capture {path} cannot be opened ({error}); make its folder, or give another path");
                io::Error::new(error.kind(), message)
            })?),
            _ => None,
        };
        Ok(Self { destination, server, file, written: 0, lost: 0, part: 1 })
    }

    /// Makes the file and says where, ahead of the first entry's line on stderr.
    pub fn prepare(&mut self) {
        if !matches!(self.destination, Destination::Nowhere) {
            // A failure comes again with the first entries, which are then counted.
            let _ = self.try_append(&[]);
        }
    }

    /// Appends whole lines in one write, which keeps them apart from those of other processes.
    pub fn append(&mut self, lines: &[u8]) {
        if lines.is_empty() || matches!(self.destination, Destination::Nowhere) {
            return;
        }
        if let Err(error) = self.try_append(lines) {
            self.lose(memchr::memchr_iter(b'\n', lines).count() as u64, &error.to_string());
        }
    }

    fn try_append(&mut self, lines: &[u8]) -> io::Result<()> {
        if self.written > folder::FILE_BYTES && !matches!(self.destination, Destination::File(_)) {
            self.file = None;
            self.written = 0;
            self.part += 1;
        }
        let continues = self.part > 1 && self.file.is_none();
        let file = match &mut self.file {
            Some(file) => file,
            none => {
                let path = match &self.destination {
                    Destination::Folder(path) => folder::make_room(path)?,
                    _ => folder::make_room(&folder::default()?)?,
                };
                let file = none.insert(open_private(&path)?);
                info!("recording to {}", path.display());
                file
            }
        };
        if self.written == 0 {
            let mut opening = Vec::from(if ends_mid_line(file) { "\n" } else { "" });
            opening.extend(format::header(self.server.as_ref(), self.part).bytes());
            let lost = || format!("up to {} entries could not be written", self.lost);
            let reasons = [continues.then(|| run::CONTINUED.into()), (self.lost > 0).then(lost)];
            for reason in reasons.into_iter().flatten() {
                let gap = Entry::new(Side::Server, Event::Gap(reason));
                format::encode(&gap, Remarks::default(), &mut opening);
            }
            file.write_all(&opening)?;
            self.written = opening.len() as u64;
        }
        file.write_all(lines)?;
        self.written += lines.len() as u64;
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

/// Whether a crash or a full disk has left the last line unfinished.
fn ends_mid_line(file: &mut File) -> bool {
    let mut last = [0];
    file.metadata().is_ok_and(|metadata| metadata.is_file())
        && file.seek(SeekFrom::End(-1)).and_then(|_| file.read_exact(&mut last)).is_ok()
        && last != *b"\n"
}
