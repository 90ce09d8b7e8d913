//! The mistakes in a server's command that keep it from starting in a host.

use std::path::Path;

use super::{
    Connection,
    server::{Environment, Reader},
};
use crate::hosts::setup::Folder;

/// An argument with one of these endings is taken to be a file that must exist.
const SCRIPTS: [&str; 8] = ["js", "mjs", "cjs", "ts", "py", "jar", "dll", "sh"];
/// The arguments of these programs name packages, or paths on another system.
const ELSEWHERE: [&str; 7] = ["docker", "podman", "ssh", "wsl", "kubectl", "npx", "uvx"];
/// These programs hand their arguments to a shell.
const SHELLS: [&str; 5] = ["cmd", "powershell", "pwsh", "ssh", "wsl"];
const OPERATORS: [&str; 7] = ["&&", "||", "|", ">", "2>", "2>&1", "2>/dev/null"];
/// The usual long options of `docker run` that take no value.
const DOCKER_SWITCHES: [&str; 5] =
    ["--rm", "--init", "--interactive", "--privileged", "--read-only"];
/// The variables that `docker` and `podman` read themselves start with these.
const ENGINE_VARIABLES: [&str; 5] = ["DOCKER_", "CONTAINER", "PATH", "HOME", "XDG_"];
/// Names that people give to fields, and the names that hosts read.
const MISSPELT: [(&str, &str); 7] = [
    ("arg", "args"),
    ("arguments", "args"),
    ("envs", "env"),
    ("environment", "env"),
    ("header", "headers"),
    ("workingDirectory", "cwd"),
    ("working_directory", "cwd"),
];

impl Reader<'_> {
    pub fn advise(&mut self, connection: Option<&Connection>) {
        self.field_names();
        match connection {
            Some(Connection::Command { program, args, env, cwd }) => {
                self.start(program, args, env, cwd.as_deref());
            }
            Some(Connection::Url { url, .. }) if !url.contains("://") && !url.contains('$') => {
                let fault = "has a URL without `http://` or `https://`";
                self.error("wrong-value", "url", fault, "give the whole URL");
            }
            _ => {}
        }
    }

    fn start(&mut self, program: &str, args: &[String], env: &Environment, cwd: Option<&Path>) {
        let (_, usual) = self.server.surroundings(self.file, self.scope.terminal);
        let folder = cwd.unwrap_or(&usual);
        if !folder.is_dir() {
            let fault = "starts in a folder that does not exist";
            return self.warn("missing-file", "cwd", fault, "correct the path");
        }
        let is_fixed = cwd.is_some() || self.file.setup().folder == Folder::Project;
        let own_path = env.get("PATH").and_then(Option::as_ref);
        let path = own_path.or(self.scope.terminal.variables.get("PATH")).cloned();
        self.program(program, folder, is_fixed, &path.unwrap_or_default());
        let stem = Path::new(program).file_stem().unwrap_or_default();
        let is_any = |names: &[&str]| names.iter().any(|name| stem == *name);
        self.arguments(args, folder, is_fixed, is_any(&ELSEWHERE));
        if !is_any(&SHELLS) {
            self.shell_syntax(args);
        }
        if is_any(&["docker", "podman"]) && args.first().is_some_and(|it| it == "run") {
            self.container(args, env);
        }
        for (name, value) in env {
            if let Some(path) = value.as_ref().filter(|it| it.starts_with("~/")) {
                self.file_path(&format!("env.{name}"), path, true, true);
            }
        }
    }

    fn field_names(&mut self) {
        for (field, is_off) in [("disabled", true), ("enabled", false)] {
            if self.entry[field] == is_off {
                self.warn("disabled-server", field, "is switched off", "take that line out");
            }
        }
        for (field, meant) in MISSPELT {
            if self.entry.get(field).is_some() && self.entry.get(meant).is_none() {
                let fault = format!("has `{field}`, where hosts read `{meant}`");
                self.warn("ignored-field", field, &fault, "rename it");
            }
        }
    }

    fn shell_syntax(&mut self, args: &[String]) {
        let is_quoted = |arg: &str| {
            let inner = |quote| arg.strip_prefix(quote)?.strip_suffix(quote);
            ['"', '\''].into_iter().any(|quote| inner(quote).is_some_and(|it| !it.contains(quote)))
        };
        if let Some(index) = args.iter().position(|it| OPERATORS.contains(&&**it) || is_quoted(it))
        {
            let fault = format!("has a shell's quotes or operator in argument {}", index + 1);
            let remedy = "take it out, or run the whole line with `sh -c`: no shell reads `args`";
            self.warn("shell-syntax", "args", &fault, remedy);
        }
    }

    /// Checks the arguments of `docker run`.
    fn container(&mut self, args: &[String], env: &Environment) {
        // The options end at the image: the first word that follows no option with a value.
        let is_switches = |arg: &str| {
            arg.strip_prefix('-').is_some_and(|it| it.chars().all(|c| "itdqP".contains(c)))
        };
        let takes_value = |arg: &str| {
            let is_long_switch = DOCKER_SWITCHES.contains(&arg);
            arg.starts_with('-') && !arg.contains('=') && !is_switches(arg) && !is_long_switch
        };
        let is_option = |pair: &&[String]| pair[1].starts_with('-') || takes_value(&pair[0]);
        let options = Vec::from_iter(args.windows(2).take_while(is_option).map(|it| &*it[1]));
        let has = |letter: char, long: &str| {
            options.iter().any(|it| {
                it.trim_end_matches("=true") == long || is_switches(it) && it.contains(letter)
            })
        };
        let fault = if has('t', "--tty") {
            Some("with `-t`, but a host has no terminal to give it")
        } else if has('d', "--detach") {
            Some("with `-d`, which leaves the host nothing to talk to")
        } else {
            (!has('i', "--interactive")).then_some("without `-i`, so its input ends at once")
        };
        if let Some(fault) = fault {
            let fault = format!("runs a container {fault}");
            self.error("container-options", "args", &fault, "give `-i`, and neither `-t` nor `-d`");
        }
        let written = self.server.written.join(" ");
        let is_lost = |name: &&String| {
            !written.contains(*name) && !ENGINE_VARIABLES.iter().any(|it| name.starts_with(it))
        };
        if let Some(name) = env.keys().find(is_lost).filter(|_| !written.contains("--env-file")) {
            let fault = format!("has the variable `{name}`, which does not reach its container");
            let remedy = "add `-e` and the variable's name to `args`, before the image";
            self.warn("container-options", &format!("env.{name}"), &fault, remedy);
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
        // Only a host that is not started from a terminal starts its servers in the root.
        let is_from_desktop = self.file.setup().folder == Folder::Root;
        match found {
            None if has_arguments => {
                let remedy = "give the program alone as `command`, and each argument in `args`";
                self.error("arguments-in-command", "command", "has arguments in `command`", remedy);
            }
            _ if is_path => {
                let exists = found.is_some() || folder.join(program).is_file();
                self.file_path("command", program, exists, is_fixed);
            }
            None if !program.contains('$') => {
                let fault = "has a `command` that is not on PATH";
                self.warn("missing-file", "command", fault, "install it, or give its whole path");
            }
            Some(found) if is_from_desktop && found.starts_with(&self.scope.terminal.home) => {
                let doubt = format!("may not be on the PATH of {}", self.file.title());
                let fault = format!("has a `command` in the home folder, which {doubt}");
                let remedy = "give its whole path, and PATH in `env`";
                self.warn("terminal-path", "command", &fault, remedy);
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
                let remedy = "give each word as an argument of its own";
                self.warn("joined-arguments", "args", &fault, remedy);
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
            let fault = format!("names a file in `{field}` that does not exist");
            self.warn("missing-file", field, &fault, "correct the path");
        }
    }
}
