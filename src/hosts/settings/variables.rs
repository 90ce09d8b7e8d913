//! Replaces the variables in a value of the settings, as each host writes them.

use std::path::{MAIN_SEPARATOR_STR, Path};

use super::{Terminal, read_text};
use crate::hosts::setup::Variables;

/// Why a variable was not replaced by a value. Each holds the variable's name.
#[derive(Debug, PartialEq)]
pub enum Unresolved {
    Unset(String),
    /// It is written as another host would have it, so this one passes it on as text.
    Foreign(String),
    /// The host asks its user for the value.
    Input(String),
}

pub struct Scope<'a> {
    pub syntax: Variables,
    pub terminal: &'a Terminal,
    pub project: &'a Path,
}

impl Scope<'_> {
    pub fn expand(&self, text: &str, unresolved: &mut Vec<Unresolved>) -> String {
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once('$') {
            let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
            let bare = &after[..after.len() - after.trim_start_matches(is_name).len()];
            let (name, length) = match after.strip_prefix('{').and_then(|it| it.split_once('}')) {
                Some((name, _)) => (name, name.len() + "{}".len()),
                None if self.syntax == Variables::Shell => (bare, bare.len()),
                None => ("", 0),
            };
            let value = (!name.is_empty()).then(|| self.value(name));
            let value = value.and_then(|value| value.map_err(|why| unresolved.push(why)).ok());
            // An editor takes a variable that is unset as empty. Other hosts leave it as written.
            let is_empty = self.syntax == Variables::Editor && name.starts_with("env:");
            expanded += before;
            expanded += &value.unwrap_or_else(|| {
                if is_empty { String::new() } else { format!("${}", &after[..length]) }
            });
            rest = &after[length..];
        }
        expanded + rest
    }

    fn value(&self, reference: &str) -> Result<String, Unresolved> {
        let variable = |name: &str| self.terminal.variables.get(name).cloned();
        let path = |path: &Path| Ok(path.to_string_lossy().into());
        let (name, default) =
            reference.split_once(":-").map_or((reference, None), |(name, it)| (name, Some(it)));
        let (kind, subject) = name.split_once(':').unwrap_or(("", name));
        let is_editor = self.syntax == Variables::Editor;
        match (kind, subject) {
            ("", "workspaceFolder") if !is_editor => Err(Unresolved::Foreign(name.into())),
            ("", _) if matches!(self.syntax, Variables::Braces | Variables::Shell) => {
                variable(name).or(default.map(String::from)).ok_or(Unresolved::Unset(name.into()))
            }
            _ if !is_editor => Err(Unresolved::Foreign(name.into())),
            ("env", name) => variable(name).ok_or(Unresolved::Unset(name.into())),
            ("input", id) => variable(id).ok_or(Unresolved::Input(id.into())),
            ("config" | "command", _) => variable(name).ok_or(Unresolved::Input(name.into())),
            ("file", file) => read_text(self.terminal.with_home(file).as_ref())
                .map(|text| text.trim().into())
                .or(Err(Unresolved::Unset(name.into()))),
            ("", "workspaceFolder" | "workspaceRoot" | "cwd") => path(self.project),
            ("", "workspaceFolderBasename") => {
                path(self.project.file_name().unwrap_or_default().as_ref())
            }
            ("", "userHome") => path(&self.terminal.home),
            ("", "pathSeparator" | "/") => Ok(MAIN_SEPARATOR_STR.into()),
            _ => Err(Unresolved::Foreign(name.into())),
        }
    }
}
