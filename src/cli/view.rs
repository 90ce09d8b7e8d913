//! `mcp-loupe view`: captures, live, in a browser, and a target to send requests to.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
    sync::Arc,
};

use anyhow::{Context, bail};
use tracing::level_filters::LevelFilter;

use super::{
    show::{Source, cannot_read},
    target::TargetArgs,
    terminal::open_in_browser,
};
use crate::{
    Log, Revision,
    timeline::Place,
    traffic::stderr,
    transport::stop_signal,
    view::{Session, Viewer},
};

/// Watch captures live in a browser; with a target, send requests to it from there
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  mcp-loupe view
  mcp-loupe view session.jsonl --no-open --port 7000
  mcp-loupe view -- python server.py")]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// Print the URL, and do not open it
    #[arg(long)]
    no_open: bool,
    /// The loopback port to listen on [default: any free one]
    #[arg(long)]
    port: Option<u16>,
    /// Speak this revision, such as 2025-11-25, instead of finding out what the server speaks
    #[arg(long, help_heading = "Live server")]
    revision: Option<Revision>,
    /// Append the capture to this file instead of starting one in the folder
    #[arg(long, value_name = "FILE", conflicts_with = "file", help_heading = "Live server")]
    log: Option<PathBuf>,
    /// Record secrets as they are instead of masking them
    #[arg(long, help_heading = "Live server")]
    no_redact: bool,
    #[command(flatten)]
    target: TargetArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let place = args.log.clone().map(Place::File).map_or_else(|| args.source.resolve(), Ok)?;
    let mut session = None;
    if let Some(target) = args.target.target()? {
        let log = match &place {
            Place::Folder(folder) => Log::folder(folder),
            Place::File(file) if args.log.is_some() => Log::file(file),
            Place::File(_) => {
                bail!("with a target, the page shows what it records; give a folder, or --log FILE")
            }
        };
        stderr::install(LevelFilter::WARN);
        let log = Log { silent: true, unmasked: args.no_redact, ..log };
        session = Some(Arc::new(Session::new(target, args.target.server, args.revision, log)?));
    }
    place.captures().with_context(|| cannot_read(place.path()))?;

    let (stop, viewer) = (stop_signal()?, Viewer::bind(args.port.unwrap_or(0)).await);
    let viewer = viewer.context("cannot listen on that port; try another, or leave out --port")?;
    let url = viewer.url()?;
    writeln!(io::stdout(), "{url}")?;
    if !args.no_open {
        open_in_browser(&url);
    }
    Ok(viewer.serve(place, session, stop).await.map(|()| ExitCode::SUCCESS)?)
}
