//! One file of settings: whose it is, and which servers it defines.

use std::{
    io,
    path::{Path, PathBuf},
};

use jsonc_parser::{CollectOptions, ParseOptions, ast, common::Ranged};
use serde_json::Value;

use super::{Problem, Server, Terminal, read_text};
use crate::{
    hosts::{
        HOSTS, Host,
        parts::members,
        setup::{FileSyntax, Setup},
        table::USUAL_SETUP,
    },
    text::clip,
};

pub struct File {
    pub path: PathBuf,
    /// `None` if neither the path nor the content tells.
    pub host: Option<&'static Host>,
    pub servers: Vec<Server>,
    /// Those of the file as a whole. Each server has its own.
    pub problems: Vec<Problem>,
    pub(super) text: String,
}

impl File {
    /// Reads the file as `host` does, or else as the host to which it seems to belong.
    pub fn read(path: &Path, host: Option<&'static Host>, terminal: &Terminal) -> io::Result<Self> {
        let text = read_text(path)?;
        let path = terminal.folder.join(path).components().collect::<PathBuf>();
        let host = host.filter(|host| host.setup.is_some()).or_else(|| host_by_path(&path));
        let mut file = Self { path, host, servers: Vec::new(), problems: Vec::new(), text };
        if let Some(root) = file.parse() {
            file.host = file.host.or_else(|| host_by_shape(&root, &file.text));
            file.add_servers(&root, terminal);
        }
        if file.servers.is_empty() && file.problems.is_empty() {
            let message = format!("the file defines no server under `{}`", file.setup().key);
            let remedy = "check that it is the right file";
            file.problems.push(Problem::warning("no-servers", 1, message, remedy));
        }
        Ok(file)
    }

    /// The definition of this name that applies in the terminal's folder.
    pub fn server(&self, name: &str, terminal: &Terminal) -> Option<&Server> {
        let applies = |it: &&Server| it.project.iter().all(|it| terminal.folder.starts_with(it));
        let named = self.servers.iter().filter(|server| server.name == name);
        named.filter(applies).max_by_key(|server| &server.project)
    }

    pub fn setup(&self) -> &'static Setup {
        self.host.and_then(|host| host.setup.as_ref()).unwrap_or(&USUAL_SETUP)
    }

    pub fn title(&self) -> &'static str {
        self.host.map_or("the host", |host| host.title)
    }

    /// The folder of the project whose file this is, or else the terminal's.
    pub(super) fn project<'a>(&'a self, terminal: &'a Terminal) -> &'a Path {
        let own = self.setup().files.iter().find(|pattern| self.path.ends_with(pattern));
        let folder = own.and_then(|own| self.path.ancestors().nth(own.split('/').count()));
        folder.filter(|folder| *folder != terminal.home).unwrap_or(&terminal.folder)
    }

    /// The line of the last of these nested keys that is found.
    pub(super) fn line_of(&self, keys: &[&str]) -> usize {
        let find = |from: usize, key: &&str| {
            let rest = &self.text[from..];
            let is_key = |(at, _): &(usize, &str)| {
                let after = rest[at + key.len()..].trim_start_matches(['"', ' ']);
                rest[..*at].ends_with(['"', '.', '[', ' ', '\n'])
                    && after.starts_with([':', '=', '.', ']'])
            };
            from + rest.match_indices(key).find(is_key).map_or(0, |(at, _)| at)
        };
        self.line_at(keys.iter().fold(0, find))
    }

    fn line_at(&self, offset: usize) -> usize {
        1 + memchr::memchr_iter(b'\n', clip(&self.text, offset).as_bytes()).count()
    }

    fn parse(&mut self) -> Option<Value> {
        let is_toml = self.path.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml"));
        let parsed = if is_toml {
            let at = |error: &toml::de::Error| error.span().map_or(0, |span| span.start);
            toml::from_str(&self.text).map_err(|error| (at(&error), error.message().to_owned()))
        } else {
            self.parse_json().map_err(|error| (error.range().start, error.kind().to_string()))
        };
        let fail = |(at, cause): (usize, String)| {
            let remedy = "correct it; a backslash in a Windows path is written twice";
            let message = format!("the file cannot be parsed: {cause}");
            let line = self.line_at(at);
            self.problems.push(Problem::error("settings-syntax", line, message, remedy));
        };
        parsed.map_err(fail).ok()
    }

    /// Takes comments and trailing commas, and reports them unless the host is known to take them.
    fn parse_json(&mut self) -> Result<Value, jsonc_parser::errors::ParseError> {
        let parse = |syntax| {
            jsonc_parser::parse_to_ast(&self.text, &CollectOptions::default(), &options(syntax))
        };
        let root = parse(FileSyntax::CommentsAndCommas)?.value;
        let (syntax, mut problems) = (self.setup().syntax, Vec::new());
        if let Some(error) = parse(syntax).err().filter(|_| self.host.is_some()) {
            let message = format!("{} is not known to take this: {}", self.title(), error.kind());
            let remedy = "write plain JSON, without comments and trailing commas";
            let problem = Problem::error("settings-syntax", error.line_display(), message, remedy);
            problems.push(Problem { is_error: syntax != FileSyntax::Json, ..problem });
        }
        for key in root.iter().flat_map(|root| repeated_keys(root, 3)) {
            let (name, line) = (key.name.as_str(), self.line_at(key.name.start()));
            let message =
                format!("the key `{name}` is repeated, so what came under it before is lost");
            problems.push(Problem::warning("repeated-key", line, message, "merge the two"));
        }
        let root = root.map(Value::from).unwrap_or_default();
        self.problems = problems;
        Ok(root)
    }

    fn add_servers(&mut self, root: &Value, terminal: &Terminal) {
        let name = self.path.file_name().unwrap_or_default();
        // VS Code also reads Claude Code's file, and has its servers among its general settings.
        let expected = if name == ".mcp.json" { USUAL_SETUP.key } else { self.setup().key };
        let is_claude_settings = self.path.parent().is_some_and(|it| it.ends_with(".claude"))
            && name.to_string_lossy().starts_with("settings.");
        let title = self.title();
        for (key, value) in members(root).chain(members(&root["mcp"])) {
            let is_server = ["command", "url"].iter().any(|field| value[field].is_string());
            let fault = if is_claude_settings && is_servers_key(key) {
                let message = "Claude Code reads no servers from this file".into();
                Some((message, "move them to `.mcp.json`"))
            } else if key == expected {
                None
            } else if is_servers_key(key) {
                let message =
                    format!("the servers are under `{key}`, but {title} reads `{expected}`");
                Some((message, "rename the key"))
            } else {
                let message =
                    format!("`{key}` looks like a server, but is not inside `{expected}`");
                (is_server && value["type"] != "command").then_some((message, "move it there"))
            };
            if let Some((message, remedy)) = fault {
                let line = self.line_of(&[key]);
                self.problems.push(Problem::error("wrong-key", line, message, remedy));
            }
            if is_servers_key(key) {
                self.add_all(value, &[key], None, terminal);
            }
        }
        for (folder, project) in members(&root["projects"]) {
            if let Some(servers) = project.get(expected) {
                self.add_all(servers, &[folder, expected], Some(folder.as_ref()), terminal);
            }
        }
    }

    fn add_all(&mut self, all: &Value, keys: &[&str], project: Option<&Path>, terminal: &Terminal) {
        if !all.is_object() {
            let (line, remedy) = (self.line_of(keys), "give each server under its name");
            let message = "the servers are not an object".into();
            self.problems.push(Problem::error("wrong-value", line, message, remedy));
        }
        for (name, entry) in members(all) {
            let server = Server::read(self, &[keys, &[name]].concat(), entry, project, terminal);
            self.servers.push(server);
        }
    }
}

fn is_servers_key(key: &str) -> bool {
    let letters = key.to_lowercase().replace(['_', '-', '.', ' '], "");
    ["mcpservers", "mcpserver", "servers"].contains(&&*letters)
}

fn host_by_path(path: &Path) -> Option<&'static Host> {
    let is_at = |pattern: &&str| path.ends_with(pattern.trim_start_matches(['~', '%', '/']));
    let mut hosts = HOSTS.iter().copied();
    let usual = hosts.find(|host| host.setup.iter().any(|setup| setup.files.iter().any(is_at)));
    usual.or_else(|| match (path.parent()?.file_name()?.to_str()?, path.file_name()?.to_str()?) {
        (_, "claude_desktop_config.json") => Host::named("claude-desktop"),
        (".claude", _) => Host::named("claude-code"),
        (".vscode" | "User", _) => Host::named("vscode"),
        _ => None,
    })
}

fn host_by_shape(root: &Value, text: &str) -> Option<&'static Host> {
    let marks =
        [("\"httpUrl\"", "gemini-cli"), ("\"serverUrl\"", "windsurf"), ("${env:", "cursor")];
    Host::named(match root {
        _ if root["mcp_servers"].is_object() => "codex",
        _ if root["servers"].is_object() || root["mcp"]["servers"].is_object() => "vscode",
        _ => marks.into_iter().find(|(mark, _)| text.contains(mark))?.1,
    })
}

fn options(syntax: FileSyntax) -> ParseOptions {
    ParseOptions {
        allow_comments: syntax != FileSyntax::Json,
        allow_trailing_commas: syntax == FileSyntax::CommentsAndCommas,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    }
}

/// The members that repeat an earlier key of their object, down to this many levels.
fn repeated_keys<'a>(value: &'a ast::Value<'a>, levels: usize) -> Vec<&'a ast::ObjectProp<'a>> {
    let (mut seen, mut repeated) = (foldhash::HashSet::default(), Vec::new());
    for member in value.as_object().filter(|_| levels > 0).into_iter().flat_map(|it| &it.properties)
    {
        repeated.extend((!seen.insert(member.name.as_str())).then_some(member));
        repeated.extend(repeated_keys(&member.value, levels - 1));
    }
    repeated
}
