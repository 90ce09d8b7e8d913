//! The folder of notes: one Markdown file each. Everything here blocks.

use std::{
    collections::HashMap,
    ffi::OsStr,
    fs::{self, File, OpenOptions},
    io::{self, ErrorKind, Read, Write},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;

use super::name::slug;
use crate::extensions::polling::{Stamp, Stamps};

const MAX_NOTE_BYTES: u64 = 64 << 20;
const DRAFT_PREFIX: &str = ".mcp-loupe-draft-";
/// A draft this old was left by a process that was killed.
const DRAFT_LIFETIME: Duration = Duration::from_secs(60 * 60);
const BYTE_ORDER_MARK: char = '\u{feff}';

pub struct Store {
    folder: PathBuf,
    listing: Mutex<Option<(Stamp, Arc<[String]>)>>,
    /// The notes as subscribers know them.
    pub announced: Stamps<String>,
}

/// The name of the note in a file: `Trip` for `Trip.md`. Hidden files are not notes.
fn note_name(file: &OsStr) -> Option<String> {
    let file = file.to_string_lossy();
    let (name, extension) = file.rsplit_once('.')?;
    (extension.eq_ignore_ascii_case("md") && !file.starts_with('.')).then(|| name.into())
}

impl Store {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, listing: Mutex::default(), announced: Stamps::default() }
    }

    /// The names of all notes, sorted.
    pub fn names(&self) -> io::Result<Arc<[String]>> {
        let changed = fs::metadata(&self.folder).and_then(|folder| Stamp::of(&folder)).ok();
        if let Some((listed, names)) = &*self.listing.lock()
            && changed == Some(*listed)
        {
            return Ok(names.clone());
        }
        let settled = changed.filter(|changed| changed.has_settled());
        let mut names = Vec::new();
        self.scan(|name, _| names.push(name))?;
        names.sort_unstable();
        names.dedup();
        let names: Arc<[String]> = names.into();
        *self.listing.lock() = settled.map(|changed| (changed, names.clone()));
        Ok(names)
    }

    /// The stamp of each note. A folder that cannot be read has none.
    pub fn stamps(&self) -> HashMap<String, Stamp> {
        let mut stamps = HashMap::new();
        let _ = self.scan(|name, file| {
            stamps.extend(file.metadata().and_then(|it| Stamp::of(&it)).map(|stamp| (name, stamp)));
        });
        stamps
    }

    /// The name, the file and the size of the note that a title or a listed name refers to.
    pub fn locate(&self, title: &str) -> io::Result<Option<(String, PathBuf, usize)>> {
        let Some((name, path)) = self.find(title)? else { return Ok(None) };
        let size = path.symlink_metadata()?.len().min(MAX_NOTE_BYTES) as usize;
        Ok(Some((name, path, size)))
    }

    /// The name and body of a note that was located.
    pub fn read(name: String, path: &Path, size: usize) -> io::Result<(String, String)> {
        let mut bytes = Vec::with_capacity(size + 1);
        open_without_following(path)?.take(MAX_NOTE_BYTES + 1).read_to_end(&mut bytes)?;
        let unreadable = |why| Err(io::Error::new(ErrorKind::InvalidData, format!("{name} {why}")));
        if bytes.len() as u64 > MAX_NOTE_BYTES {
            return unreadable("is over 64 MiB. Split it.");
        }
        match encoding_rs::UTF_8.decode(&bytes) {
            (.., true) => unreadable("is not UTF-8 text. Save it as that."),
            (body, ..) => Ok((name, body.into())),
        }
    }

    /// Saves a note, whole and durably, unless there is one with this slug. The caller announces it.
    pub fn create(&self, name: &str, body: &str) -> io::Result<bool> {
        if self.find(name)?.is_some() {
            return Ok(false);
        }
        fs::create_dir_all(&self.folder)?;
        let mut draft = tempfile::Builder::new().prefix(DRAFT_PREFIX).tempfile_in(&self.folder)?;
        if body.starts_with(BYTE_ORDER_MARK) {
            // `read` strips one byte-order mark, so the body's own needs another before it.
            write!(draft, "{BYTE_ORDER_MARK}")?;
        }
        draft.write_all(body.as_bytes())?;
        draft.as_file().sync_all()?;
        let mut announced = self.announced.lock();
        let file = match draft.persist_noclobber(self.folder.join(format!("{name}.md"))) {
            Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => return Ok(false),
            saved => saved?,
        };
        announced.insert(name.into(), Stamp::of(&file.metadata()?)?);
        #[cfg(unix)]
        File::open(&self.folder)?.sync_all()?;
        Ok(true)
    }

    /// Finds the note of exactly this name or, failing that, one with the same slug.
    fn find(&self, title: &str) -> io::Result<Option<(String, PathBuf)>> {
        let wanted = slug(title);
        let is_file_name = !title.starts_with('.') && !title.contains(['/', '\\', ':', '\0']);
        for name in is_file_name.then_some(title).into_iter().chain(wanted.as_deref()) {
            let paths =
                ["md", "MD", "Md", "mD"].map(|ending| self.folder.join(format!("{name}.{ending}")));
            let is_note = |path: &PathBuf| path.symlink_metadata().is_ok_and(|file| file.is_file());
            if let Some(path) = paths.into_iter().find(is_note).filter(|_| !name.is_empty()) {
                return Ok(Some((name.into(), path)));
            }
        }
        let mut matches = Vec::new();
        self.scan(|name, file| {
            if name == title || (wanted.is_some() && slug(&name) == wanted) {
                matches.push((name, file.path()));
            }
        })?;
        Ok(matches.into_iter().min_by_key(|(name, path)| (name != title, path.clone())))
    }

    /// Visits the regular files that are notes. Symbolic links are not.
    fn scan(&self, mut visit: impl FnMut(String, &fs::DirEntry)) -> io::Result<()> {
        let files = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            files => files?,
        };
        for file in files {
            let file = file?;
            match note_name(&file.file_name()) {
                Some(name) if file.file_type().is_ok_and(|it| it.is_file()) => visit(name, &file),
                Some(_) => {}
                None => remove_if_abandoned(&file),
            }
        }
        Ok(())
    }
}

fn remove_if_abandoned(file: &fs::DirEntry) {
    let age = || file.metadata().ok()?.modified().ok()?.elapsed().ok();
    if file.file_name().to_string_lossy().starts_with(DRAFT_PREFIX) && age() > Some(DRAFT_LIFETIME)
    {
        let _ = fs::remove_file(file.path());
    }
}

/// The file may have been swapped for a link or a pipe since it was listed.
fn open_without_following(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    {
        use rustix::fs::OFlags;
        let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed();
        std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, flags);
    }
    options.read(true).open(path)
}
