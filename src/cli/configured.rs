//! Finds the server that `--server` names in hosts' settings.

use std::path::Path;

use anyhow::{Context, bail, ensure};

use super::terminal::note;
use crate::{
    hosts::{
        Host,
        settings::{Connection, File, Server, Terminal},
    },
    traffic::redact::declare_command,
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
        for file in files.iter().filter(|file| file.servers.is_empty()) {
            for problem in file.problems.iter().filter(|it| it.is_error) {
                note(&format!("{}:{}: {}", file.path.display(), problem.line, problem.message));
            }
        }
        ensure!(
            !files.is_empty(),
            "no file of a host's settings was found; name one with --config FILE"
        );
        let defined: String = files.iter().map(defined_in).collect();
        let find = |file: File| Some(Self { server: file.server(name, terminal)?.clone(), file });
        let mut found = Vec::from_iter(files.into_iter().filter_map(find));
        ensure!(!found.is_empty(), "no server is named `{name}`; these are defined:{defined}");
        if found.iter().any(|it| it.server.connection != found[0].server.connection) {
            let places = found.iter().map(|it| format!("\n  {} ({})", it.place(), it.file.title()));
            let advice = "choose one with --config FILE or --host NAME";
            bail!(
                "several files define `{name}` differently; {advice}:{}",
                String::from_iter(places)
            );
        }
        Ok(found.swap_remove(0))
    }

    /// The file and line of the definition.
    pub fn place(&self) -> String {
        format!("{}:{}", self.file.path.display(), self.server.line)
    }

    /// Says what is about to be started or reached, and from which file.
    pub fn announce(&self, target: &str) {
        let Self { file, server } = self;
        declare_command(&server.written, []);
        let what = match server.connection {
            Some(Connection::Command { .. }) => format!("starting `{}`", server.written.join(" ")),
            _ => format!("connecting to {target}"),
        };
        let how = file.host.map(|host| format!("as {} does", host.title));
        let how = how.as_deref().unwrap_or("a file of no known host");
        note(&format!("{what}, from {}, {how}", self.place()));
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

/// A new line with the file's path and the names of its servers.
pub fn defined_in(file: &File) -> String {
    let name = |server: &Server| match &server.project {
        Some(folder) => format!("{} (in {})", server.name, folder.display()),
        None => server.name.clone(),
    };
    let names = Vec::from_iter(file.servers.iter().map(name)).join(", ");
    format!("\n  {}: {}", file.path.display(), if names.is_empty() { "none" } else { &names })
}
