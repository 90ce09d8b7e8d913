//! One server of a file of settings, as its host would start or reach it.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::{
    File, Problem, Terminal,
    variables::{Scope, Unresolved},
};
use crate::hosts::setup::{Folder, Variables};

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

impl<'a> Reader<'a> {
    /// A field that only some hosts read, if this one does.
    fn field(&mut self, field: &str) -> Option<&'a Value> {
        let value = self.entry.get(field)?;
        if !self.reads(field) {
            let fault = format!("has `{field}`, which {} is not known to read", self.file.title());
            self.warn(
                "ignored-field",
                field,
                &fault,
                "do without it: give whole paths, and variables in `env`",
            );
        }
        self.reads(field).then_some(value)
    }

    fn members(&mut self, field: &str) -> Vec<(&'a String, &'a Value)> {
        let value = &self.entry[field];
        if !value.is_object() && !value.is_null() {
            self.error(
                "wrong-value",
                field,
                &format!("has `{field}` that is not an object"),
                "give each value under its name",
            );
        }
        value.as_object().into_iter().flatten().collect()
    }

    /// The value of a variable that a field names.
    fn variable(&mut self, field: &str, name: &str) -> Option<String> {
        let value = self.scope.terminal.variables.get(name).cloned();
        if value.is_none() {
            self.unresolved(field, Unresolved::Unset(name.into()));
        }
        value
    }

    fn path(&mut self, field: &str, value: &Value) -> Option<String> {
        let text = self.text(field, value)?;
        Some(if self.file.setup().expands_home {
            self.scope.terminal.with_home(&text)
        } else {
            text
        })
    }

    /// A string with its variables replaced.
    fn text(&mut self, field: &str, value: &Value) -> Option<String> {
        let Some(text) = value.as_str() else {
            let is_scalar = value.is_number() || value.is_boolean();
            let report = if is_scalar { Self::warn } else { Self::error };
            report(
                self,
                "wrong-value",
                field,
                &format!("has a value in `{field}` that is not a string"),
                "write it as one string, in quotes",
            );
            return is_scalar.then(|| value.to_string());
        };
        if text.trim() != text {
            let fault = format!("has white space around a value in `{field}`");
            self.warn("stray-space", field, &fault, "take it out; it is passed on as it is");
        }
        let mut unresolved = Vec::new();
        let expanded = self.scope.expand(text, &mut unresolved);
        let bare = text.rsplit(' ').next().and_then(|word| word.strip_prefix('$'));
        let is_name = |name: &&str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_uppercase() || c == '_')
        };
        let bare = bare.filter(is_name).filter(|_| self.scope.syntax != Variables::Shell);
        unresolved.extend(bare.map(|name| Unresolved::Foreign(name.into())));
        unresolved.into_iter().for_each(|why| self.unresolved(field, why));
        Some(expanded)
    }

    fn unresolved(&mut self, field: &str, why: Unresolved) {
        // A shell, or a bridge such as mcp-remote, replaces variables in its own arguments.
        let is_for_program = |name: &str| {
            let has_script =
                self.server.written.iter().any(|arg| ["-c", "-lc", "/c"].contains(&&**arg));
            field == "args" && (has_script || self.entry["env"].get(name).is_some())
        };
        match why {
            Unresolved::Input(id) => self.server.inputs.push((field.into(), id)),
            Unresolved::Unset(name) | Unresolved::Foreign(name) if is_for_program(&name) => {}
            Unresolved::Unset(name) => {
                let fault = format!("uses `{name}` in `{field}`, which is not set");
                self.warn("unset-variable", field, &fault, "set it where the host is started");
            }
            Unresolved::Foreign(name) => {
                let fault = format!(
                    "has the variable `{name}` in `{field}`, in a form that {} does not replace",
                    self.file.title()
                );
                let remedy = match self.scope.syntax {
                    Variables::None => "write the value itself",
                    Variables::Braces | Variables::Shell => {
                        "write `${NAME}` for a variable of the environment"
                    }
                    Variables::Editor => "write `${env:NAME}` for a variable of the environment",
                };
                self.warn("literal-variable", field, &fault, remedy);
            }
        }
    }
}
