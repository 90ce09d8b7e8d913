//! The `TARGET` of a command: the server to connect to.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use anyhow::{Context, bail, ensure};
use http::{HeaderMap, HeaderName, HeaderValue, header::AUTHORIZATION};
use reqwest::Url;

use super::{
    configured::{self, Configured},
    login,
    terminal::note,
};
use crate::{
    client::{Target, oauth::Account, process::Launch, remote::Remote},
    fixture,
    hosts::{
        HOSTS, Host,
        settings::{Connection, Terminal},
    },
    traffic::folder,
};

// Most of these are parsed here and not by clap, whose errors would repeat a secret.
#[derive(clap::Args)]
#[command(next_help_heading = "Target")]
#[group(skip)]
pub struct TargetArgs {
    /// The server's HTTP endpoint, such as http://127.0.0.1:8000/mcp
    #[arg(long, value_name = "URL", group = "TargetArgs")]
    url: Option<String>,

    /// A header for every request to an HTTP server, as 'Name: value'; may be repeated
    #[arg(long, short = 'H', value_name = "HEADER", requires = "TargetArgs")]
    header: Vec<String>,

    /// Sign in with OAuth, or ask for more scope, when an HTTP server demands it
    #[arg(long, requires = "TargetArgs")]
    pub login: bool,

    /// A variable for a stdio server; may be repeated
    #[arg(long, value_name = "NAME=VALUE", requires = "TargetArgs")]
    env: Vec<String>,

    /// The folder to start a stdio server in
    #[arg(long, value_name = "DIR", requires = "TargetArgs")]
    cwd: Option<PathBuf>,

    /// A server of a host's settings, started as that host starts it
    #[arg(long, value_name = "NAME", group = "TargetArgs")]
    pub server: Option<String>,

    /// The file of settings that defines --server [default: the hosts' usual files]
    #[arg(long, value_name = "FILE", conflicts_with_all = ["url", "command"])]
    pub config: Option<PathBuf>,

    /// The host that is meant, such as claude-code, claude-desktop, codex, gemini-cli or vscode
    #[arg(long, value_name = "NAME", value_parser = host)]
    pub host: Option<&'static Host>,

    /// The command that starts a stdio server, and its arguments
    #[arg(last = true, value_name = "COMMAND", group = "TargetArgs")]
    command: Vec<OsString>,
}

impl TargetArgs {
    /// The server that was named, if any. What is wrong with its settings goes to stderr.
    pub fn target(&self) -> anyhow::Result<Option<Target>> {
        let configured = self.configured()?;
        if let Some(Configured { file, server }) = &configured {
            let problems = file.problems.iter().chain(&server.problems);
            problems.for_each(|it| note(&format!("{}; {}", it.message, it.remedy)));
        }
        match (&self.server, &self.config, self.host) {
            (None, Some(path), host) => {
                let file = configured::read(path, host, &self.terminal()?)?;
                bail!("name a server with --server NAME{}", configured::defined_in(&file))
            }
            (None, None, Some(_)) => {
                bail!("--host has no effect here without --server; leave it out, or use `check`")
            }
            _ => {}
        }
        self.resolve(configured.as_ref())
    }

    /// The definition of `--server`, if that was given.
    pub fn configured(&self) -> anyhow::Result<Option<Configured>> {
        let Some(name) = &self.server else { return Ok(None) };
        Configured::find(name, self.config.as_deref(), self.host, &self.terminal()?).map(Some)
    }

    /// The server that was named, given what [`Self::configured`] found.
    pub fn resolve(&self, configured: Option<&Configured>) -> anyhow::Result<Option<Target>> {
        let target = match (configured, &self.url, &self.command[..]) {
            (Some(configured), ..) => self.as_configured(configured)?,
            (_, Some(url), _) => self.remote(endpoint(url, "--url")?, HeaderMap::new())?,
            (_, _, [program, args @ ..]) => self.launch(Launch {
                program: program.clone(),
                args: args.into(),
                ..<_>::default()
            })?,
            _ => return Ok(None),
        };
        configured.inspect(|configured| configured.announce(&target.to_string()));
        Ok(Some(target))
    }

    /// A stdio server, with what the options add.
    fn launch(&self, mut launch: Launch) -> anyhow::Result<Target> {
        let advice = "is for an HTTP server; give a stdio server --env";
        ensure!(self.header.is_empty(), "--header {advice}");
        ensure!(!self.login, "--login {advice}");
        let variables = self.variables()?.into_iter();
        launch.env.extend(variables.map(|(name, value)| (name.into(), Some(value.into()))));
        launch.cwd = self.cwd.as_ref().map(super::with_home).or(launch.cwd);
        Ok(Target::Command(launch))
    }

    /// An HTTP server, with what the options add.
    fn remote(&self, url: Url, mut headers: HeaderMap) -> anyhow::Result<Target> {
        if self.cwd.is_some() || self.url.is_some() && !self.env.is_empty() {
            bail!("--env and --cwd are for a stdio server; give an HTTP server --header");
        }
        headers.extend(self.header.iter().map(|it| header(it)).collect::<Result<HeaderMap, _>>()?);
        if self.login && headers.contains_key(AUTHORIZATION) {
            bail!("--login has no effect with an Authorization header; give only one");
        }
        let account = Account::new(&url, self.login.then_some(login::browse));
        Ok(Target::Url(Remote { url, headers, account }.into()))
    }

    /// This process's surroundings, with `--env` among the variables that settings can name.
    pub fn terminal(&self) -> anyhow::Result<Terminal> {
        let mut terminal = Terminal::current()?;
        terminal.variables.extend(self.variables()?);
        Ok(terminal)
    }

    fn variables(&self) -> anyhow::Result<Vec<(String, String)>> {
        let variable = |text: &String| {
            let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty())?;
            Some((name.into(), value.into()))
        };
        let variables = self.env.iter().map(variable).collect::<Option<_>>();
        variables.context("an --env is not of the form NAME=VALUE")
    }

    fn as_configured(&self, configured: &Configured) -> anyhow::Result<Target> {
        let Configured { file, server } = configured;
        let (name, host, place) = (&server.name, file.title(), configured.place());
        let variables = self.env.iter().filter_map(|it| Some(("env", it.split_once('=')?.0)));
        let headers = self.header.iter().filter_map(|it| Some(("headers", it.split_once(':')?.0)));
        let given = Vec::from_iter(variables.chain(headers).map(|(of, key)| format!("{of}.{key}")));
        let is_given = |field: &String| given.iter().any(|it| it.eq_ignore_ascii_case(field));
        if let Some((field, id)) = server.inputs.iter().find(|(field, _)| !is_given(field)) {
            bail!(
                "{host} asks its user for `{id}` in `{field}` of `{name}`; give it as --env {id}=VALUE"
            );
        }
        match server.connection.clone() {
            Some(Connection::Command { program, args, env, cwd }) => {
                let (changes, folder) = server.surroundings(file, &self.terminal()?);
                let env = changes.into_iter().chain(env);
                self.launch(Launch {
                    program: program.into(),
                    args: args.into_iter().map(Into::into).collect(),
                    env: env.map(|(name, value)| (name.into(), value.map(Into::into))).collect(),
                    cwd: cwd.or(Some(folder)),
                })
            }
            Some(Connection::Url { url, headers }) => {
                let context = || format!("cannot use `{name}` of {}", file.path.display());
                let headers =
                    headers.iter().map(|(name, value)| header(&format!("{name}:{value}")));
                let headers = headers.collect::<Result<_, _>>().with_context(context)?;
                self.remote(endpoint(&url, "its URL").with_context(context)?, headers)
            }
            None => bail!("{place} gives `{name}` no command and no URL"),
        }
    }
}

fn host(name: &str) -> Result<&'static Host, String> {
    Host::named(name).ok_or_else(|| {
        let names = Vec::from_iter(HOSTS.iter().map(|host| host.name));
        format!("there is no such host; the hosts are {}", names.join(", "))
    })
}

/// Advice for an argument that may be a server, given without `--` or `--url`.
pub const HOW_TO_NAME: &str = "a server is named with `-- COMMAND ARGS...` or `--url URL`";

/// The captures that the arguments before a target name: files, those in folders, and `-`.
pub fn files(paths: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if path.is_dir() {
            let (empty, others): (Vec<_>, Vec<_>) =
                fixture::find(path)?.into_iter().partition(|file| folder::is_empty_capture(file));
            ensure!(!others.is_empty(), "{}: its files hold no entries", path.display());
            for file in empty {
                note(&format!("{} holds no entries, and is left out", file.display()));
            }
            files.extend(others);
        } else {
            let is_there = path.exists() || path.as_os_str() == "-";
            ensure!(is_there, "{}: No such file or folder; {HOW_TO_NAME}", path.display());
            files.push(path.clone());
        }
    }
    Ok(files)
}

/// Parses the URL that the argument `name` gives.
pub fn endpoint(text: &str, name: &str) -> anyhow::Result<Url> {
    const EXAMPLE: &str = "write it like http://127.0.0.1:8000/mcp";
    match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) => bail!("{name} does not start with http:// or https://; {EXAMPLE}"),
        Err(error) => bail!("{name} is not valid ({error}); {EXAMPLE}"),
    }
}

fn header(text: &str) -> anyhow::Result<(HeaderName, HeaderValue)> {
    const FORM: &str = "a --header is not of the form 'Name: value'";
    let (name, value) = text.split_once(':').context(FORM)?;
    let name: HeaderName = name.trim().parse().ok().context(FORM)?;
    ensure!(!value.trim().is_empty(), "the --header {name} has no value; is a variable unset?");
    let value = value.trim().parse().ok().with_context(|| {
        format!("the --header {name} has a line break or control character in its value")
    })?;
    Ok((name, value))
}

/// Parses a `--timeout`.
pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.trim_end_matches('s').parse().ok().filter(|seconds| *seconds > 0.0);
    let duration = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.ok_or("expected a number of seconds above 0, such as 10 or 0.5")
}
