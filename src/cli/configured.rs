//! Finds the server that `--server` names in hosts' settings.

use std::{
    io::{self, Write},
    path::Path,
};

use anyhow::{Context, bail};

use crate::{
    hosts::{
        Host,
        settings::{Connection, File, Server, Terminal},
    },
    traffic::redact::{declare_command, loggable},
};

/// A server, and the file that defines it.
pub struct Configured {
    pub file: File,
    pub server: Server,
}

impl Configured {
    /// Looks in `config`, or else in the usual files of `host`, or else of every host.
    pub fn find(
        name: &str,
        config: Option<&Path>,
        host: Option<&'static Host>,
        terminal: &Terminal,
    ) -> anyhow::Result<Self> {
        let files = match config {
            Some(path) => vec![read(path, host, terminal)?],
            None => usual_files(host.filter(|host| host.setup.is_some()), terminal),
        };
        // A file that cannot be parsed may be the one that defines it.
        for file in &files {
            for problem in file.problems.iter().filter(|it| it.is_error && file.servers.is_empty())
            {
                note(&format!("{}:{}: {}", file.path.display(), problem.line, problem.message));
            }
        }
        let found = Vec::from_iter(
            files
                .iter()
                .enumerate()
                .filter_map(|(index, file)| Some((index, file.server(name, terminal)?))),
        );
        let Some(&(index, server)) = found.first() else { bail!(not_found(name, &files)) };
        if found.iter().any(|(_, other)| other.connection != server.connection) {
            let place = |&(index, server): &(usize, &Server)| {
                format!(
                    "\n  {}:{} ({})",
                    files[index].path.display(),
                    server.line,
                    files[index].title()
                )
            };
            let places: String = found.iter().map(place).collect();
            bail!(
                "several files define `{name}` differently; choose one with --config FILE or --host NAME:{places}"
            );
        }
        let server = server.clone();
        Ok(Self { file: files.into_iter().nth(index).context("the file is gone")?, server })
    }

    /// Says what is about to be started or reached, and from which file.
    pub fn announce(&self, target: &str) {
        let Self { file, server } = self;
        declare_command(&server.written, []);
        let what = match server.connection {
            Some(Connection::Command { .. }) => format!("starting `{}`", server.written.join(" ")),
            _ => format!("connecting to {target}"),
        };
        let how = file
            .host
            .map_or("a file of no known host".into(), |host| format!("as {} does", host.title));
        note(&format!("{what}, from {}:{}, {how}", file.path.display(), server.line));
    }
}

pub fn read(path: &Path, host: Option<&'static Host>, terminal: &Terminal) -> anyhow::Result<File> {
    let path = super::with_home(path);
    File::read(&path, host, terminal).with_context(|| format!("cannot read {}", path.display()))
}

fn usual_files(host: Option<&'static Host>, terminal: &Terminal) -> Vec<File> {
    let read = |(host, path): (_, std::path::PathBuf)| {
        read(&path, Some(host), terminal).inspect_err(|error| note(&format!("{error:#}"))).ok()
    };
    terminal.usual_files(host).into_iter().filter_map(read).collect()
}

fn not_found(name: &str, files: &[File]) -> String {
    if files.is_empty() {
        return "no file of a host's settings was found; name one with --config FILE".into();
    }
    let listed: String = files.iter().map(|file| format!("\n  {}", defined_in(file))).collect();
    format!("no server is named `{name}`; these are defined:{listed}")
}

/// The file's path and the names of its servers.
pub fn defined_in(file: &File) -> String {
    let name = |server: &Server| match &server.project {
        Some(folder) => format!("{} (in {})", server.name, folder.display()),
        None => server.name.clone(),
    };
    let names = Vec::from_iter(file.servers.iter().map(name)).join(", ");
    format!("{}: {}", file.path.display(), if names.is_empty() { "none" } else { &names })
}

pub fn note(text: &str) {
    let _ = writeln!(io::stderr(), "note: {}", loggable(text));
}
