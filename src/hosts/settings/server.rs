//! One server of a file of settings, as its host would start or reach it.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::{File, Problem, Terminal, variables::Scope};
use crate::hosts::setup::Folder;

const URL_FIELDS: [&str; 3] = ["httpUrl", "url", "serverUrl"];
const REMOTE_TYPES: [&str; 4] = ["http", "streamable-http", "streamableHttp", "sse"];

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
    Command {
        program: String,
        args: Vec<String>,
        /// `None` unsets a variable.
        env: BTreeMap<String, Option<String>>,
        cwd: Option<PathBuf>,
    },
    Url {
        url: String,
        headers: BTreeMap<String, String>,
    },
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
        project: Option<PathBuf>,
        terminal: &Terminal,
    ) -> Self {
        let name = keys.last().copied().unwrap_or_default().into();
        let server =
            Self { name, line: file.line_of(keys), project: project.clone(), ..Self::default() };
        let project = project.as_deref().or(file.project(terminal)).unwrap_or(&terminal.folder);
        let scope = Scope { syntax: file.setup().variables, terminal, project };
        let mut reader = Reader { file, entry, scope, server, keys };
        let connection = reader.connection();
        reader.advise(connection.as_ref());
        Self { connection, ..reader.server }
    }

    /// The changes that the host makes to the terminal's environment before those of the settings,
    /// and the folder in which it starts a server that names none.
    pub fn surroundings(
        &self,
        file: &File,
        terminal: &Terminal,
    ) -> (Vec<(String, Option<String>)>, PathBuf) {
        let setup = file.setup();
        let project =
            self.project.as_deref().or(file.project(terminal)).unwrap_or(&terminal.folder);
        let withheld = terminal.variables.keys().filter(|name| !setup.inherited.passes(name));
        let added = setup.added.iter().map(|&(name, value)| {
            (
                name.into(),
                Some(if value == "." { project.to_string_lossy().into() } else { value.into() }),
            )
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
        let line = self.file.line_of(&[self.keys, &Vec::from_iter(field.splitn(2, '.'))].concat());
        let message = format!("the server `{}` {fault}", self.server.name);
        self.server.problems.push(Problem::error(rule, line, message, remedy));
    }

    pub fn warn(&mut self, rule: &'static str, field: &str, fault: &str, remedy: &'static str) {
        self.error(rule, field, fault, remedy);
        self.server.problems.last_mut().into_iter().for_each(|added| added.is_error = false);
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
            self.warn(
                "wrong-value",
                "type",
                "has an unknown `type`",
                "write `stdio`, `http` or `sse`",
            );
        }
        let Some(field) = url.filter(|_| is_remote || entry.get("command").is_none()) else {
            if entry.get("command").is_none() || is_remote {
                let fault =
                    if is_remote { "has no `url`" } else { "has no `command` and no `url`" };
                self.error(
                    "missing-command",
                    "",
                    fault,
                    "give the server's `command`, or its `url`",
                );
            }
            return self.command();
        };
        if !self.reads(field) {
            let remedy = if self.reads("url") {
                "name it `url`"
            } else {
                "add it as a connector, or bridge to it with `mcp-loupe tap --url`"
            };
            self.error(
                "ignored-field",
                field,
                &format!("has `{field}`, which {title} does not read"),
                remedy,
            );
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
            self.error(
                "wrong-value",
                "args",
                "has `args` that are not a list",
                "give each argument as a string in a list",
            );
        }
        let written = [&entry["command"]].into_iter().chain(listed);
        self.server.written =
            written.map(|it| it.as_str().map_or(it.to_string(), String::from)).collect();
        let args = listed.iter().filter_map(|arg| self.path("args", arg)).collect();
        let mut env = BTreeMap::from_iter(self.env_file().unwrap_or_default());
        for passed in self.field("env_vars").and_then(Value::as_array).into_iter().flatten() {
            let name = passed.as_str().or(passed["name"].as_str()).unwrap_or_default();
            env.extend(self.variable("env_vars", name).map(|value| (name.into(), Some(value))));
        }
        for (name, value) in self.members("env") {
            let value = Some(value).filter(|value| !value.is_null());
            env.insert(
                name.clone(),
                value.and_then(|value| self.text(&format!("env.{name}"), value)),
            );
        }
        let cwd = self.field("cwd").and_then(|cwd| self.path("cwd", cwd));
        Some(Connection::Command {
            program,
            args,
            env,
            cwd: cwd.map(|cwd| self.scope.project.join(cwd)),
        })
    }

    fn env_file(&mut self) -> Option<Vec<(String, Option<String>)>> {
        let path = self.field("envFile").and_then(|path| self.path("envFile", path))?;
        let fault = match fs::read_to_string(self.scope.project.join(path)) {
            Ok(text) => {
                let lines = dotenvy::from_read_iter(text.trim_start_matches('\u{feff}').as_bytes());
                match lines.map(|line| line.map(|(name, value)| (name, Some(value)))).collect() {
                    Ok(variables) => return Some(variables),
                    Err(_) => "has an `envFile` with a line that is not NAME=VALUE".into(),
                }
            }
            Err(error) => format!("has an `envFile` that cannot be read: {error}"),
        };
        self.error(
            "unreadable-env-file",
            "envFile",
            &fault,
            "correct the path or the line; quote a value with spaces",
        );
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
                headers.extend(value.map(|value| (name.clone(), value)));
            }
        }
        let name = self.field("bearer_token_env_var").and_then(Value::as_str);
        let token = name.and_then(|name| self.variable("bearer_token_env_var", name));
        headers.extend(token.map(|token| ("Authorization".into(), format!("Bearer {token}"))));
        headers
    }
}
