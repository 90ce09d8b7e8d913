//! `mcp-loupe view`: captures, live, in a browser, and a target to send requests to.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
    sync::Arc,
};

use anyhow::{Context, ensure};

use super::{
    recording::RecordingArgs,
    show::{Source, cannot_read},
    target::TargetArgs,
    with_home,
};
use crate::{
    Log, Revision,
    timeline::Place,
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
    /// A capture or fixture, or a folder of them [default: the folder of captures]
    file: Option<PathBuf>,
    /// Print the URL, and do not open it
    #[arg(long)]
    no_open: bool,
    /// The loopback port to listen on [default: any free one]
    #[arg(long)]
    port: Option<u16>,
    /// Speak this revision, such as 2025-11-25, instead of finding out what the server speaks
    #[arg(long, help_heading = "Live server")]
    revision: Option<Revision>,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    recording: RecordingArgs,
}

pub async fn run(mut args: Args) -> anyhow::Result<ExitCode> {
    let target = args.target.target()?;
    ensure!(
        target.is_none() || args.file.as_ref().is_none_or(|file| file.is_dir()),
        "with a target, the page shows what it records; give a folder, or --log FILE to append to"
    );
    let file = args.file.or(args.recording.log.as_ref().map(with_home));
    let place = Source { file, log_dir: args.recording.log_dir.as_ref().map(with_home) }.resolve()?;
    if let Place::Folder(folder) = &place {
        (args.recording.log, args.recording.log_dir) = (None, Some(folder.clone()));
    }
    let session = target.map(|target| {
        let log = Log { silent: true, ..args.recording.start() };
        Session::new(target, args.target.server, args.revision, log).map(Arc::new)
    });
    let session = session.transpose()?;
    place.captures().with_context(|| cannot_read(place.path()))?;

    let (stop, viewer) = (stop_signal()?, Viewer::bind(args.port.unwrap_or(0)).await);
    let viewer = viewer.context("cannot listen on that port; try another, or leave out --port")?;
    let url = viewer.url()?;
    writeln!(io::stdout(), "{url}")?;
    if !args.no_open && open::that_detached(&url).is_err() {
        writeln!(io::stderr(), "cannot start a browser; open the URL yourself")?;
    }
    Ok(viewer.serve(place, session, stop).await.map(|()| ExitCode::SUCCESS)?)
}
