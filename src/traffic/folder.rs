//! The default folder of captures.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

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
    let mut captures: Vec<_> = files
        .filter_map(|file| {
            let file = file.ok()?;
            let (path, metadata) = (file.path(), file.metadata().ok()?);
            (metadata.is_file() && path.extension()? == "jsonl").then_some((path, metadata))
        })
        .collect();
    captures.sort_by(|(a_path, a), (b_path, b)| {
        (b.modified().ok(), b_path).cmp(&(a.modified().ok(), a_path))
    });
    Ok(captures)
}
