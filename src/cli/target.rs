//! The `TARGET` of a command: the server to connect to.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use anyhow::{Context, bail, ensure};
use http::{HeaderName, HeaderValue};
use reqwest::Url;

use crate::{
    client::{Target, process::Launch, remote::Remote},
    fixture,
};

// These are parsed here and not by clap, whose errors would repeat a secret.
#[derive(clap::Args)]
#[command(next_help_heading = "Target")]
pub struct TargetArgs {
    /// The server's HTTP endpoint, such as http://127.0.0.1:8000/mcp
    #[arg(long, value_name = "URL", conflicts_with = "command")]
    url: Option<String>,

    /// A header for every request to --url, as 'Name: value'; may be repeated
    #[arg(long, short = 'H', value_name = "HEADER", requires = "url")]
    header: Vec<String>,

    /// The command that starts a stdio server, and its arguments
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl TargetArgs {
    /// The server that was named, if any.
    pub fn target(self) -> anyhow::Result<Option<Target>> {
        let Some(url) = self.url else {
            let Some((program, args)) = self.command.split_first() else { return Ok(None) };
            let launch =
                Launch { program: program.clone(), args: args.into(), ..Launch::default() };
            return Ok(Some(Target::Command(launch)));
        };
        let headers = self.header.iter().map(|text| header(text)).collect::<Result<_, _>>()?;
        Ok(Some(Target::Url(Box::new(Remote { url: endpoint(&url)?, headers }))))
    }
}

/// Advice for an argument that may be a server, given without `--` or `--url`.
pub const HOW_TO_NAME: &str = "a server is named with `-- COMMAND ARGS...` or `--url URL`";

/// The captures that the arguments before a target name: files, those in folders, and `-`.
pub fn files(paths: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if path.is_dir() {
            files.extend(fixture::find(path)?);
        } else {
            let is_there = path.exists() || path.as_os_str() == "-";
            ensure!(is_there, "{}: No such file or folder; {HOW_TO_NAME}", path.display());
            files.push(path.clone());
        }
    }
    Ok(files)
}

fn endpoint(text: &str) -> anyhow::Result<Url> {
    const EXAMPLE: &str = "write it like http://127.0.0.1:8000/mcp";
    match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) => bail!("--url does not start with http:// or https://; {EXAMPLE}"),
        Err(error) => bail!("--url is not valid ({error}); {EXAMPLE}"),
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
