//! `mcp-loupe mock`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::ensure;

use super::{listen::ListenArgs, terminal::note};
use crate::{fixture, traffic::run::runs};

/// Be the server that a capture recorded, on stdio unless --http is given
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcp-loupe mock session.jsonl
  mcp-loupe mock session.jsonl --http 127.0.0.1:8001")]
pub struct Args {
    /// A capture or fixture; for a capture that was split, its parts or their folder
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,

    /// Answer a call that was not recorded with the nearest recorded call of the same tool or prompt
    #[arg(long)]
    loose: bool,

    #[command(flatten)]
    pub listen: ListenArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let files = args.paths.iter().map(|path| fixture::find(path));
    let runs = runs(files.collect::<Result<Vec<_>, _>>()?.concat());
    ensure!(
        runs.len() == 1,
        "these are {} separate recordings; give one file, or all the parts of one capture",
        runs.len()
    );
    let (server, notes) = fixture::mock(&runs[0], args.loose)?;
    notes.iter().for_each(|text| note(text));
    args.listen.serve(server).await
}
