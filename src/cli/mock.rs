//! `mcp-loupe mock`.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use super::listen::ListenArgs;
use crate::fixture;

/// Be the server that a capture recorded, on stdio unless --http is given
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcp-loupe mock session.jsonl
  mcp-loupe mock session.jsonl --http 127.0.0.1:8001")]
pub struct Args {
    /// A capture or fixture
    file: PathBuf,

    #[command(flatten)]
    pub listen: ListenArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (server, notes) = fixture::mock(&args.file)?;
    for note in notes {
        let _ = writeln!(io::stderr(), "note: {note}");
    }
    args.listen.serve(server).await
}
