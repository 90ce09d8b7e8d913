//! `mcp-loupe tap`.

use std::{ffi::OsString, process::ExitCode};

use anyhow::{Context, ensure};

use super::{fault::FaultArgs, http::HttpArgs, recording::RecordingArgs, target::TargetArgs};
use crate::{HttpOptions, client::Target, tap, traffic::Recorder};

/// Stand between a real client and a real server; record and lint both
#[derive(clap::Args)]
#[command(after_help = "Put it in the host's configuration, in front of the server's command.
The exit status is the server's.

Examples:
  mcp-loupe tap -- python server.py
  mcp-loupe tap --log session.jsonl --http 127.0.0.1:8001 --url http://127.0.0.1:8000/mcp")]
pub struct Args {
    /// A command given without `--`. It is accepted here so that the error can explain the form.
    #[arg(hide = true)]
    stray: Vec<OsString>,

    #[command(flatten)]
    target: TargetArgs,

    #[command(flatten)]
    recording: RecordingArgs,

    #[command(flatten)]
    pub http: HttpArgs,

    #[command(flatten)]
    fault: FaultArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let target = args.target.target()?.filter(|_| args.stray.is_empty());
    let target = target.context("name the server to tap: `-- COMMAND ARGS...` or `--url URL`")?;
    ensure!(
        !args.http.is_given() || args.http.oauth_issuer.is_none(),
        "tap forwards every request as it is, so it cannot enforce scopes; leave out --oauth-issuer"
    );
    let listening = args.http.options()?;
    ensure!(
        listening.is_none() || matches!(target, Target::Url(_)),
        "--http needs --url: tap cannot put HTTP in front of a stdio server; leave out --http"
    );
    let log = crate::Log { stderr_is_passed_on: true, ..args.recording.start() };
    let faults = args.fault.faults(listening.is_some())?;
    let recorder = Recorder::start(log)?;
    let recording = || recorder.shared_conversation();
    let status = match (target, listening) {
        (Target::Url(remote), Some(options)) => {
            let options = HttpOptions { faults, ..options };
            tap::http_to_http(*remote, &options, &recorder).await.map(|()| 0)
        }
        (Target::Command(launch), _) => tap::stdio_to_stdio(&launch, faults, &recording()).await,
        (url, _) => tap::stdio_to_url(&url, faults, &recording()).await.map(|()| 0),
    };
    recorder.finish();
    Ok(status?.into())
}
