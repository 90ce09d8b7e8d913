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
    io,
    path::{Path, PathBuf},
};

pub use self::{
    file::File,
    server::{Connection, Server},
};
use super::{HOSTS, Host};

/// The names of the problems that a file can have, the last of which only starting a server shows.
#[rustfmt::skip]
pub const RULES: [&str; 18] = [
    "settings-syntax", "wrong-key", "no-servers", "repeated-key", "missing-command",
    "url-without-type", "wrong-value", "ignored-field", "arguments-in-command", "joined-arguments",
    "relative-path", "missing-file", "terminal-path", "unset-variable", "literal-variable",
    "stray-space", "unreadable-env-file", "host-environment",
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
    fn error(rule: &'static str, line: usize, message: String, remedy: &'static str) -> Self {
        Self { rule, is_error: true, line, message, remedy }
    }

    fn warning(rule: &'static str, line: usize, message: String, remedy: &'static str) -> Self {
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
