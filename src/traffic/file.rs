//! The capture file. A failing disk costs entries, which are counted and said, and nothing else.

use std::{
    fs::{File, OpenOptions},
    io::{self, Read, Seek, SeekFrom, Write},
    path::Path,
};

use jiff::Timestamp;
use tracing::{info, warn};

use super::{folder, format, recorder::Destination};

pub struct CaptureFile {
    destination: Destination,
    /// In a folder, the file is made when there is something to put in it.
    file: Option<File>,
    /// The bytes written since the last header.
    written: u64,
    lost: u64,
}

impl CaptureFile {
    /// Fails at once if a file that was asked for by name cannot be written.
    pub fn open(destination: Destination) -> io::Result<Self> {
        let file = match &destination {
            Destination::File(path) => Some(open_private(path).map_err(|error| {
                let path = path.display();
                io::Error::new(
                    error.kind(),
                    format!("the capture {path} cannot be opened ({error}); give another path"),
                )
            })?),
            _ => None,
        };
        Ok(Self { destination, file, written: 0, lost: 0 })
    }

    /// Appends whole lines in one write, which keeps them apart from those of other processes.
    pub fn append(&mut self, lines: &[u8]) {
        if lines.is_empty() || matches!(self.destination, Destination::Nowhere) {
            return;
        }
        if let Err(error) = self.try_append(lines) {
            self.written = 0;
            self.lose(memchr::memchr_iter(b'\n', lines).count() as u64, &error.to_string());
        }
    }

    fn try_append(&mut self, lines: &[u8]) -> io::Result<()> {
        if self.written > folder::FILE_BYTES && !matches!(self.destination, Destination::File(_)) {
            (self.file, self.written) = (None, 0);
        }
        let file = match &mut self.file {
            Some(file) => file,
            none => {
                let path = match &self.destination {
                    Destination::Folder(path) => folder::make_room(path)?,
                    _ => folder::make_room(&folder::default()?)?,
                };
                let file = none.insert(open_private(&path)?);
                folder::mark_in_use(file);
                info!("recording to {}", path.display());
                file
            }
        };
        if self.written == 0 {
            let fresh_line = if ends_mid_line(file) { "\n" } else { "" };
            file.write_all(
                format!("{fresh_line}{}", format::header(Timestamp::now(), self.lost)).as_bytes(),
            )?;
        }
        file.write_all(lines)?;
        self.written += lines.len() as u64;
        self.report_losses();
        Ok(())
    }

    pub fn lose(&mut self, entries: u64, cause: &str) {
        if self.lost == 0 && entries > 0 {
            warn!(
                "the capture cannot be written ({cause}); serving goes on, and what is lost is counted"
            );
        }
        self.lost += entries;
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
