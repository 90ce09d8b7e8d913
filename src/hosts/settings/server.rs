//! One server of a file of settings, as its host would start or reach it.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::{File, Problem, Terminal, read_text, variables::Scope};
use crate::hosts::setup::Folder;

const URL_FIELDS: [&str; 3] = ["httpUrl", "url", "serverUrl"];
const REMOTE_TYPES: [&str; 4] = ["http", "streamable-http", "streamableHttp", "sse"];

/// Changes to an environment, in which `None` unsets a variable.
pub type Environment = BTreeMap<String, Option<String>>;

#[derive(Clone, Default)]
pub struct Server {
    pub name: String,
    pub line: usize,
    /// The only folder for which it is defined, in a file that has several projects.
    pub project: Option<PathBuf>,
    /// `None` if the settings give neither a command nor a URL.
    pub connection: Option<Connection>,
    /// The host is told to use the old HTTP+SSE transport.
    pub is_sse: bool,
    /// The command and its arguments as they are written, with no variable replaced.
    pub written: Vec<String>,
    /// Each value that the host asks its user for, by its field and the id of the input.
    pub inputs: Vec<(String, String)>,
    pub problems: Vec<Problem>,
}

/// What the settings say, with their variables replaced.
#[derive(Clone, Debug, PartialEq)]
pub enum Connection {
    Command { program: String, args: Vec<String>, env: Environment, cwd: Option<PathBuf> },
    Url { url: String, headers: BTreeMap<String, String> },
}

/// Reads one entry, and notes what is wrong with it.
pub(super) struct Reader<'a> {
    pub file: &'a File,
    pub entry: &'a Value,
    pub scope: Scope<'a>,
    pub server: Server,
    /// The keys that lead to the entry.
    keys: &'a [&'a str],
}

impl Server {
    pub(super) fn read(
        file: &File,
        keys: &[&str],
        entry: &Value,
        project: Option<&Path>,
        terminal: &Terminal,
    ) -> Self {
        let name = keys.last().copied().unwrap_or_default().into();
        let (line, own) = (file.line_of(keys), project.map(Path::to_owned));
        let server = Self { name, line, project: own, ..Self::default() };
        let project = project.unwrap_or(file.project(terminal));
        let scope = Scope { syntax: file.setup().variables, terminal, project };
        let mut reader = Reader { file, entry, scope, server, keys };
        let connection = reader.connection();
        reader.advise(connection.as_ref());
        Self { connection, ..reader.server }
    }

    /// The changes that the host makes to the terminal's environment before those of the settings,
    /// and the folder in which it starts a server that names none.
    pub fn surroundings(&self, file: &File, terminal: &Terminal) -> (Environment, PathBuf) {
        let setup = file.setup();
        let project = self.project.as_deref().unwrap_or(file.project(terminal));
        let withheld = terminal.variables.keys().filter(|name| !setup.inherited.passes(name));
        let added = setup.added.iter().map(|&(name, value)| {
            let value = if value == "." { project.to_string_lossy() } else { value.into() };
            (name.into(), Some(value.into()))
        });
        let folder = match setup.folder {
            Folder::Current if terminal.folder.starts_with(project) => &terminal.folder,
            Folder::Current | Folder::Project => project,
            Folder::Root => Path::new("/"),
        };
        (withheld.map(|name| (name.clone(), None)).chain(added).collect(), folder.into())
    }
}

impl Reader<'_> {
    pub fn error(&mut self, rule: &'static str, field: &str, fault: &str, remedy: &'static str) {
        let (line, message) = self.place(field, fault);
        self.server.problems.push(Problem::error(rule, line, message, remedy));
    }

    pub fn warn(&mut self, rule: &'static str, field: &str, fault: &str, remedy: &'static str) {
        let (line, message) = self.place(field, fault);
        self.server.problems.push(Problem::warning(rule, line, message, remedy));
    }

    /// The line of a field such as `args` or `env.NAME`, and the sentence about its fault.
    fn place(&self, field: &str, fault: &str) -> (usize, String) {
        let line = self.file.line_of(&[self.keys, &Vec::from_iter(field.splitn(2, '.'))].concat());
        (line, format!("the server `{}` {fault}", self.server.name))
    }

    /// Whether the host reads a field that only some do. An unknown host is taken to read any.
    pub fn reads(&self, field: &str) -> bool {
        self.file.host.is_none() || self.file.setup().fields.contains(&field)
    }

    fn connection(&mut self) -> Option<Connection> {
        let (entry, title) = (self.entry, self.file.title());
        let mut given = URL_FIELDS.into_iter().filter(|field| entry.get(field).is_some());
        let url = given.clone().find(|field| self.reads(field)).or(given.next());
        let kind = entry["type"].as_str();
        self.server.is_sse = kind == Some("sse");
        let is_remote = kind.is_some_and(|kind| REMOTE_TYPES.contains(&kind));
        if kind.is_some_and(|kind| !is_remote && !["stdio", "ws"].contains(&kind)) {
            let remedy = "write `stdio`, `http` or `sse`";
            self.warn("wrong-value", "type", "has an unknown `type`", remedy);
        }
        let Some(field) = url.filter(|_| is_remote || entry.get("command").is_none()) else {
            if entry.get("command").is_none() || is_remote {
                let fault =
                    if is_remote { "has no `url`" } else { "has no `command` and no `url`" };
                let remedy = "give the server's `command`, or its `url`";
                self.error("missing-command", "", fault, remedy);
            }
            return self.command();
        };
        if !self.reads(field) {
            let remedy = if self.reads("url") {
                "name it `url`"
            } else {
                "add it as a connector, or bridge to it with `mcp-loupe tap --url`"
            };
            let fault = format!("has `{field}`, which {title} does not read");
            self.error("ignored-field", field, &fault, remedy);
        } else if kind == Some("stdio") || kind.is_none() && self.file.setup().needs_type {
            let fault =
                format!("has a `url` without a remote `type`, so {title} takes it for a command");
            self.error("url-without-type", field, &fault, r#"add "type": "http", or "sse""#);
        }
        Some(Connection::Url { url: self.text(field, &entry[field])?, headers: self.headers() })
    }

    fn command(&mut self) -> Option<Connection> {
        let entry = self.entry;
        let program = self.path("command", entry.get("command")?)?;
        let listed = entry["args"].as_array().map_or(&[][..], Vec::as_slice);
        if !entry["args"].is_array() && !entry["args"].is_null() {
            let remedy = "give each argument as a string in a list";
            self.error("wrong-value", "args", "has `args` that are not a list", remedy);
        }
        let written = [&entry["command"]].into_iter().chain(listed);
        self.server.written =
            written.map(|it| it.as_str().map_or(it.to_string(), String::from)).collect();
        let args = listed.iter().filter_map(|arg| self.path("args", arg)).collect();
        let mut env = self.env_file().unwrap_or_default();
        for passed in self.field("env_vars").and_then(Value::as_array).into_iter().flatten() {
            let name = passed.as_str().or(passed["name"].as_str()).unwrap_or_default();
            env.extend(self.variable("env_vars", name).map(|value| (name.into(), Some(value))));
        }
        for (name, value) in self.members("env") {
            let value = Some(value).filter(|value| !value.is_null());
            let value = value.and_then(|value| self.text(&format!("env.{name}"), value));
            env.insert(name.into(), value);
        }
        let cwd = self.field("cwd").and_then(|cwd| self.path("cwd", cwd));
        let cwd = cwd.map(|cwd| self.scope.project.join(cwd));
        Some(Connection::Command { program, args, env, cwd })
    }

    fn env_file(&mut self) -> Option<Environment> {
        let path = self.field("envFile").and_then(|path| self.path("envFile", path))?;
        let variables = |text: String| {
            let lines = dotenvy::from_read_iter(text.as_bytes());
            lines.map(|line| line.map(|(name, value)| (name, Some(value)))).collect()
        };
        let fault = match read_text(&self.scope.project.join(path)).map(variables) {
            Ok(Ok(variables)) => return Some(variables),
            Ok(Err(_)) => "has an `envFile` with a line that is not NAME=VALUE".into(),
            Err(error) => format!("has an `envFile` that cannot be read: {error}"),
        };
        let remedy = "correct the path or the line; quote a value with spaces";
        self.error("unreadable-env-file", "envFile", &fault, remedy);
        None
    }

    fn headers(&mut self) -> BTreeMap<String, String> {
        let mut headers = BTreeMap::new();
        for field in ["headers", "http_headers", "env_http_headers"] {
            let members = self.field(field).map(|_| self.members(field)).unwrap_or_default();
            for (name, value) in members {
                let value = match field {
                    "env_http_headers" => self.variable(field, value.as_str().unwrap_or_default()),
                    _ => self.text(&format!("{field}.{name}"), value),
                };
                headers.extend(value.map(|value| (name.into(), value)));
            }
        }
        let name = self.field("bearer_token_env_var").and_then(Value::as_str);
        let token = name.and_then(|name| self.variable("bearer_token_env_var", name));
        headers.extend(token.map(|token| ("Authorization".into(), format!("Bearer {token}"))));
        headers
    }
}
