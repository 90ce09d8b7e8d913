//! How to start a stdio server: its command, folder and environment.

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    io, iter,
    path::{self, PathBuf},
    process::Stdio,
};

use tokio::process::Command;

use crate::{
    protocol::{Entry, Event, Side, Start, ending},
    traffic::redact::{self, loggable},
};

/// Kept from a stdio server, which must neither listen on HTTP nor see the tokens.
const HTTP_VARIABLES: [&str; 3] = ["MCP_LOUPE_HTTP", "MCP_LOUPE_TOKENS", "MCP_LOUPE_TOKEN_FILE"];

/// How to start a stdio server.
#[derive(Clone, Default)]
pub struct Launch {
    pub program: OsString,
    pub args: Vec<OsString>,
    /// Changes to this process's environment, in order. `None` unsets a variable.
    pub env: Vec<(OsString, Option<OsString>)>,
    pub cwd: Option<PathBuf>,
}

impl Launch {
    /// The command, with pipes for its three streams. `used` names variables that this process has
    /// acted on, which the server does not inherit.
    pub fn command(&self, used: &[&str]) -> Command {
        self.declare_secrets();
        // What is not found fails when it is started.
        let mut command =
            Command::new(self.find().map_or_else(|| self.program.clone(), Into::into));
        command.args(&self.args).env_clear().envs(self.environment(used)).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if let Some(cwd) = &self.cwd {
            command.current_dir(cwd);
        }
        command
    }

    /// The entry with which a recording of the server begins.
    pub fn entry(&self) -> Entry {
        self.declare_secrets();
        let words = iter::once(&self.program).chain(&self.args).map(|word| word.to_string_lossy());
        let start = Start {
            command: words.map(Into::into).collect(),
            folder: self.folder().display().to_string(),
            path: self.search_path().display().to_string(),
            variables: self.environment(&[]).keys().map(|it| it.display().to_string()).collect(),
        };
        Entry::new(Side::Client, Event::Started(start.into()))
    }

    /// Explains why the command could not be started.
    pub fn cannot_start(&self, error: &io::Error) -> io::Error {
        let (name, folder) = (self.program.to_string_lossy(), self.folder());
        let cause = match error.kind() {
            _ if self.cwd.is_some() && !folder.is_dir() => {
                format!("its working folder {} does not exist", folder.display())
            }
            io::ErrorKind::PermissionDenied => {
                "permission denied; make it executable, or name its interpreter first".into()
            }
            kind if kind != io::ErrorKind::NotFound => error.to_string(),
            _ if self.find().is_some() => {
                "its interpreter was not found; check its #! line, which must not end in CRLF"
                    .into()
            }
            _ if name.starts_with("http://") || name.starts_with("https://") => {
                return io::Error::other("a URL is not a command; give it as --url URL");
            }
            _ if name.contains(' ') => {
                "command not found; give the program and each argument as separate words".into()
            }
            _ if name.contains('=') => "command not found; to set a variable, use --env".into(),
            _ if name.starts_with(['~', '$']) => {
                "no such file; no shell expands `~` or `$` here, so give its full path".into()
            }
            _ if name.contains(path::is_separator) => {
                format!("no such file, seen from {}; give its full path", folder.display())
            }
            _ => format!(
                "command not found; give its full path, or add its folder to PATH, which is {}",
                self.search_path().display()
            ),
        };
        io::Error::new(error.kind(), loggable(&format!("{}`{name}`: {cause}", ending::NOT_STARTED)))
    }

    fn declare_secrets(&self) {
        let set = self.env.iter().filter_map(|(name, value)| Some((&**name, value.as_deref()?)));
        redact::declare_command(&self.args, set);
    }

    /// Finds the program as a shell does. The standard library would miss `npx.cmd` on Windows.
    fn find(&self) -> Option<PathBuf> {
        which::which_in(&self.program, Some(self.search_path()), self.folder()).ok()
    }

    fn environment(&self, used: &[&str]) -> BTreeMap<OsString, OsString> {
        let mut variables = BTreeMap::from_iter(env::vars_os());
        variables.retain(|name, _| !HTTP_VARIABLES.iter().chain(used).any(|it| name == it));
        for (changed, value) in &self.env {
            variables.retain(|name, _| !is_same_name(name, changed));
            variables.extend(value.clone().map(|value| (changed.clone(), value)));
        }
        variables
    }

    fn search_path(&self) -> OsString {
        let path =
            self.environment(&[]).into_iter().find(|(it, _)| is_same_name(it, &"PATH".into()));
        path.map(|(_, path)| path).unwrap_or_default()
    }

    fn folder(&self) -> PathBuf {
        let folder = self.cwd.as_ref().map_or_else(env::current_dir, path::absolute);
        folder.unwrap_or_default()
    }
}

/// Windows ignores the letter case of a variable's name.
fn is_same_name(one: &OsString, other: &OsString) -> bool {
    one == other || cfg!(windows) && one.eq_ignore_ascii_case(other)
}
