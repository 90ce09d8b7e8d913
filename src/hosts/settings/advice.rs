//! The mistakes in a server's command that keep it from starting in a host.

use std::path::Path;

use super::{Connection, server::Reader};
use crate::hosts::setup::Folder;

/// An argument with one of these endings is taken to be a file that must exist.
const SCRIPTS: [&str; 8] = ["js", "mjs", "cjs", "ts", "py", "jar", "dll", "sh"];
/// The arguments of these programs name packages, or paths on another system.
const ELSEWHERE: [&str; 7] = ["docker", "podman", "ssh", "wsl", "kubectl", "npx", "uvx"];

impl Reader<'_> {
    pub fn advise(&mut self, connection: Option<&Connection>) {
        match connection {
            Some(Connection::Command { program, args, env, cwd }) => {
                let (_, usual) = self.server.surroundings(self.file, self.scope.terminal);
                let folder = cwd.as_ref().unwrap_or(&usual);
                if !folder.is_dir() {
                    return self.warn(
                        "missing-file",
                        "cwd",
                        "starts in a folder that does not exist",
                        "correct the path",
                    );
                }
                let is_fixed = cwd.is_some() || self.file.setup().folder == Folder::Project;
                let own_path = env.get("PATH").and_then(Option::as_ref);
                let path = own_path.or(self.scope.terminal.variables.get("PATH")).cloned();
                self.program(program, folder, is_fixed, &path.unwrap_or_default());
                let stem = Path::new(program).file_stem().unwrap_or_default();
                self.arguments(args, folder, is_fixed, ELSEWHERE.iter().any(|name| stem == *name));
            }
            Some(Connection::Url { url, .. }) if !url.contains("://") && !url.contains('$') => {
                self.error(
                    "wrong-value",
                    "url",
                    "has a URL without `http://` or `https://`",
                    "give the whole URL",
                );
            }
            _ => {}
        }
    }

    /// `is_fixed` says that the settings or the host fix the server's `folder`.
    fn program(&mut self, program: &str, folder: &Path, is_fixed: bool, path: &str) {
        let is_path = program.contains(['/', '\\']);
        let found = which::which_in(program, Some(path), folder).ok();
        let first_word = program.split(' ').next().unwrap_or_default();
        // A whole path may have spaces in it, and be missing here.
        let has_arguments = first_word != program.trim_end()
            && (!first_word.contains(['/', '\\'])
                || folder.join(first_word).is_file()
                || program.contains(" -"));
        match found {
            None if has_arguments => {
                let remedy = "give the program alone as `command`, and each argument in `args`";
                self.error("arguments-in-command", "command", "has arguments in `command`", remedy);
            }
            _ if is_path => self.file_path(
                "command",
                program,
                found.is_some() || folder.join(program).is_file(),
                is_fixed,
            ),
            None if !program.contains('$') => {
                self.warn(
                    "missing-file",
                    "command",
                    "has a `command` that is not on PATH",
                    "install it, or give its whole path",
                );
            }
            // Only a host that is not started from a terminal starts its servers in the root.
            Some(found)
                if self.file.setup().folder == Folder::Root
                    && found.starts_with(&self.scope.terminal.home) =>
            {
                let fault = format!(
                    "has a `command` in the home folder, which may not be on the PATH of {}",
                    self.file.title()
                );
                self.warn(
                    "terminal-path",
                    "command",
                    &fault,
                    "give its whole path, and PATH in `env`",
                );
            }
            _ => {}
        }
    }

    fn arguments(&mut self, args: &[String], folder: &Path, is_fixed: bool, is_elsewhere: bool) {
        // An option such as uv's --directory gives relative paths another start.
        let mut folders = args
            .windows(2)
            .filter(|pair| ["--directory", "--project", "-C", "--cwd"].contains(&&*pair[0]));
        let own_folder = folders.next().map(|pair| folder.join(&pair[1]));
        for (index, arg) in args.iter().enumerate() {
            let is_script =
                Path::new(arg).extension().is_some_and(|it| SCRIPTS.iter().any(|end| it == *end))
                    && !is_elsewhere
                    && !arg.contains(['=', ' '])
                    && !arg.contains("://");
            let is_relative =
                arg == "." || ["./", "../", ".\\", "~/"].iter().any(|start| arg.starts_with(start));
            let option = arg.split_once(' ').map(|(word, _)| word);
            if option.is_some_and(|word| word.starts_with('-') && !word.contains('=')) {
                let fault =
                    format!("has an option and its value in one argument, number {}", index + 1);
                self.warn(
                    "joined-arguments",
                    "args",
                    &fault,
                    "give each word as an argument of its own",
                );
            } else if is_script || is_relative && !arg.contains(':') {
                let is_after = own_folder.as_ref().filter(|own| **own != folder.join(arg));
                let exists = !is_script || is_after.map_or(folder, |own| own).join(arg).exists();
                self.file_path("args", arg, exists, is_fixed || is_after.is_some());
            }
        }
    }

    fn file_path(&mut self, field: &str, path: &str, exists: bool, is_fixed: bool) {
        let title = self.file.title();
        let is_whole = path.starts_with(['/', '\\']) || path.get(1..2) == Some(":");
        if path.starts_with('~') {
            let fault = format!("has `~` in `{field}`, which {title} is not known to replace");
            self.warn("literal-variable", field, &fault, "give the whole path");
        } else if path.contains('$') {
            // The variable that is left in it has a problem of its own.
        } else if !is_whole && !is_fixed {
            let fault =
                format!("has a relative path in `{field}`, but {title} may start it in any folder");
            self.warn("relative-path", field, &fault, "give the whole path");
        } else if !exists {
            self.warn(
                "missing-file",
                field,
                &format!("names a file in `{field}` that does not exist"),
                "correct the path",
            );
        }
    }
}
