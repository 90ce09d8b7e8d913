//! Reads the files in which hosts keep their servers. Nothing here writes a file or starts a
//! process, and no message repeats a value: any of them may be a secret.

mod advice;
mod fields;
mod file;
mod server;
#[cfg(test)]
mod tests;
mod variables;

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
};

pub use self::{
    file::File,
    server::{Connection, Server},
};
use super::{HOSTS, Host};

/// The largest file that is read. Claude Code's settings grow to megabytes.
const MAX_BYTES: u64 = 64 << 20;

/// The name and cause of each problem that a file can have. Only a live server shows the last two.
#[rustfmt::skip]
pub const RULES: &[(&str, &str)] = &[
    ("settings-syntax", "The file cannot be parsed, or has comments or commas that its host refuses"),
    ("wrong-key", "The servers are under another key, or in a file that the host does not read"),
    ("no-servers", "The file has no servers"),
    ("repeated-key", "A second `mcpServers`, or a second server of one name, hides the first"),
    ("disabled-server", "The server is switched off"),
    ("missing-command", "The server has neither a command nor a URL"),
    ("url-without-type", "The host takes a server without a remote `type` for a command"),
    ("wrong-value", "A field has the wrong form"),
    ("ignored-field", "The host does not read a field, or it is misspelt"),
    ("arguments-in-command", "`command` has several words, and no shell splits them"),
    ("joined-arguments", "An argument has several words, and no shell splits them"),
    ("shell-syntax", "An argument has quotes or an operator such as `&&`, and no shell reads them"),
    ("container-options", "`docker run` lacks `-i`, has `-t` or `-d`, or does not pass on a variable"),
    ("relative-path", "A path depends on a folder that the host does not fix"),
    ("missing-file", "A file or folder is not there, or a command is not on `PATH`"),
    ("terminal-path", "The command is in your home folder, where Claude Desktop may not look"),
    ("unset-variable", "A variable is not set here"),
    ("literal-variable", "The host does not replace a variable in this form, or `~`"),
    ("stray-space", "A value starts or ends with white space, as pasted tokens do"),
    ("unreadable-env-file", "The `envFile` is missing or has a bad line"),
    ("wrong-transport", "`type` is `sse`, and the server speaks Streamable HTTP at that URL"),
    ("host-environment", "The server works from the terminal, and not as the host starts it"),
];

/// The terminal's side of things, against which settings are read.
#[derive(Clone, Default)]
pub struct Terminal {
    pub variables: BTreeMap<String, String>,
    pub folder: PathBuf,
    pub home: PathBuf,
    /// The platform's folder of application settings.
    pub applications: PathBuf,
}

/// A mistake in a file of settings.
#[derive(Clone, Debug)]
pub struct Problem {
    pub rule: &'static str,
    /// The host cannot start the server.
    pub is_error: bool,
    pub line: usize,
    /// Not escaped.
    pub message: String,
    pub remedy: &'static str,
}

impl Problem {
    pub fn error(rule: &'static str, line: usize, message: String, remedy: &'static str) -> Self {
        Self { rule, is_error: true, line, message, remedy }
    }

    pub fn warning(rule: &'static str, line: usize, message: String, remedy: &'static str) -> Self {
        Self { rule, is_error: false, line, message, remedy }
    }
}

impl Terminal {
    pub fn current() -> io::Result<Self> {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        Ok(Self {
            variables: std::env::vars_os().filter_map(text).collect(),
            folder: std::env::current_dir()?,
            home: dirs::home_dir().unwrap_or_default(),
            applications: dirs::config_dir().unwrap_or_default(),
        })
    }

    /// The files that exist of those in which this host, or else any, looks for servers. A
    /// project's file is the nearest one from the current folder up.
    pub fn usual_files(&self, only: Option<&Host>) -> Vec<(&'static Host, PathBuf)> {
        let mut found = Vec::new();
        for &host in HOSTS.iter().filter(|host| only.is_none_or(|only| only == **host)) {
            for pattern in host.setup.iter().flat_map(|setup| setup.files) {
                let path = match pattern.split_at(2) {
                    ("~/", rest) => Some(self.home.join(rest)),
                    ("%/", rest) => Some(self.applications.join(rest)),
                    _ => self.folder.ancestors().map(|it| it.join(pattern)).find(|it| it.is_file()),
                };
                let is_new = |path: &PathBuf| found.iter().all(|(_, other)| other != path);
                let path = path.filter(|path| path.is_file() && is_new(path));
                found.extend(path.map(|path| (host, path)));
            }
        }
        found
    }

    /// The path with the home folder in place of a leading `~`.
    fn with_home(&self, path: &str) -> String {
        let rest = Path::new(path).strip_prefix("~").ok();
        rest.map_or(path.into(), |rest| self.home.join(rest).to_string_lossy().into())
    }
}

/// The text of a file of settings, or of one that they name, without a byte order mark.
fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    if fs::File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        return Err(io::Error::other("it is over 64 MiB, too large for a file of settings"));
    }
    let text =
        str::from_utf8(&bytes).or(Err(io::Error::other("it is not UTF-8; save it as UTF-8")))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}
