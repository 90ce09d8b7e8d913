//! `mcp-loupe serve`.

use std::process::ExitCode;

use super::{builtin::BuiltinArgs, listen::ListenArgs};

/// Run the server, on stdio unless --http is given
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcp-loupe serve --notes-dir ~/notes
  mcp-loupe serve --http --testkit --log session.jsonl")]
pub struct Args {
    #[command(flatten)]
    pub listen: ListenArgs,

    #[command(flatten)]
    builtin: BuiltinArgs,
}

pub async fn run(mut args: Args) -> anyhow::Result<ExitCode> {
    args.listen.recording.server = Some(args.builtin.settings());
    args.listen.serve(args.builtin.builder()?).await
}
