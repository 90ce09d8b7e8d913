//! `mcp-loupe view`: captures, live, in a browser.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::Context;

use super::show::{Source, cannot_read};
use crate::view::Viewer;

/// Watch captures live in a browser
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  mcp-loupe view
  mcp-loupe view session.jsonl --no-open --port 7000")]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// Print the URL, and do not open it
    #[arg(long)]
    no_open: bool,
    /// The loopback port to listen on [default: any free one]
    #[arg(long)]
    port: Option<u16>,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let place = args.source.resolve()?;
    place.captures().with_context(|| cannot_read(place.path()))?;
    let viewer = Viewer::bind(args.port.unwrap_or(0)).await;
    let viewer = viewer.context("cannot listen on that port; try another, or leave out --port")?;
    let url = viewer.url()?;
    writeln!(io::stdout(), "{url}")?;
    if !args.no_open && open::that_detached(&url).is_err() {
        writeln!(io::stderr(), "cannot start a browser; open the URL yourself")?;
    }
    tokio::select! {
        served = viewer.serve(place) => served?,
        interrupted = tokio::signal::ctrl_c() => interrupted?,
    }
    Ok(ExitCode::SUCCESS)
}
