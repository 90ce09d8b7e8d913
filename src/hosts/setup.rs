//! Where a host keeps its servers, and how it starts them.

use super::Source;

pub struct Setup {
    /// A path that starts with `~/` is in the home folder, one with `%/` in the platform's folder
    /// of application settings, and any other relative one in the project.
    pub files: &'static [&'static str],
    pub syntax: FileSyntax,
    /// The top-level key that holds the servers.
    pub key: &'static str,
    /// The keys of a server that the host reads, of those that only some hosts do.
    pub fields: &'static [&'static str],
    /// Whether a `url` needs a `type` beside it.
    pub needs_type: bool,
    /// Whether it takes `~` for the home folder in `command`, `args` and `cwd`.
    pub expands_home: bool,
    pub variables: Variables,
    pub inherited: Inherited,
    /// The variables that the host sets. `.` stands for the project's folder.
    pub added: &'static [(&'static str, &'static str)],
    /// Where a server without a `cwd` starts.
    pub folder: Folder,
    /// How long the host waits for a server to start, if that is known.
    pub start_seconds: Option<u64>,
    pub source: Source,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FileSyntax {
    /// JSON. Whether the host takes comments and trailing commas is not known.
    Json,
    /// JSON with comments, but no trailing commas.
    Comments,
    CommentsAndCommas,
    Toml,
}

/// How variables are written in the settings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Variables {
    None,
    /// `${NAME}` and `${NAME:-default}`.
    Braces,
    /// Those, and `$NAME`.
    Shell,
    /// `${env:NAME}`, `${workspaceFolder}`, `${userHome}` and the like.
    Editor,
}

/// What a server gets of the host's own environment.
#[derive(Clone, Copy)]
pub enum Inherited {
    All,
    /// These names. Hosts have other lists on Windows, where all is passed on instead.
    Only(&'static [&'static str]),
    /// All but the names that hold one of the first words, and the second names.
    AllBut(&'static [&'static str], &'static [&'static str]),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Folder {
    /// Wherever the host was started, or an unknown one.
    Current,
    Project,
    Root,
}

impl Inherited {
    pub fn passes(self, name: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(names) => cfg!(windows) || names.contains(&name),
            Self::AllBut(words, names) => {
                let name = name.to_uppercase();
                !words.iter().any(|word| name.contains(word)) && !names.contains(&&*name)
            }
        }
    }
}
