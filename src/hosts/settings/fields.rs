//! Reads the single fields of a server's entry, and notes what is wrong with them.

use serde_json::Value;

use super::{server::Reader, variables::Unresolved};
use crate::hosts::{parts::members, setup::Variables};

impl<'a> Reader<'a> {
    /// A field that only some hosts read, if this one does.
    pub fn field(&mut self, field: &str) -> Option<&'a Value> {
        let value = self.entry.get(field)?;
        if !self.reads(field) {
            let fault = format!("has `{field}`, which {} is not known to read", self.file.title());
            let remedy = "do without it: give whole paths, and variables in `env`";
            self.warn("ignored-field", field, &fault, remedy);
        }
        self.reads(field).then_some(value)
    }

    pub fn members(&mut self, field: &str) -> Vec<(&'a str, &'a Value)> {
        let value = &self.entry[field];
        if !value.is_object() && !value.is_null() {
            let fault = format!("has `{field}` that is not an object");
            self.error("wrong-value", field, &fault, "give each value under its name");
        }
        members(value).collect()
    }

    /// The value of a variable that a field names.
    pub fn variable(&mut self, field: &str, name: &str) -> Option<String> {
        let value = self.scope.terminal.variables.get(name).cloned();
        if value.is_none() {
            self.unresolved(field, Unresolved::Unset(name.into()));
        }
        value
    }

    pub fn path(&mut self, field: &str, value: &Value) -> Option<String> {
        let text = self.text(field, value)?;
        let expands_home = self.file.setup().expands_home;
        Some(if expands_home { self.scope.terminal.with_home(&text) } else { text })
    }

    /// A string with its variables replaced.
    pub fn text(&mut self, field: &str, value: &Value) -> Option<String> {
        let Some(text) = value.as_str() else {
            let is_scalar = value.is_number() || value.is_boolean();
            let report = if is_scalar { Self::warn } else { Self::error };
            let fault = format!("has a value in `{field}` that is not a string");
            report(self, "wrong-value", field, &fault, "write it as one string, in quotes");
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
