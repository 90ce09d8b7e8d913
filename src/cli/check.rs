//! `mcp-loupe check`.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, bail, ensure};

use super::{
    diagnostics::{self, Diagnostics, Options},
    examine::{LiveArgs, examine},
    target::{TargetArgs, files},
};
use crate::{
    client::Target,
    lint::Rule,
    text::Escaped,
    traffic::{Cause, Located, Mistake, Reader},
};

/// Say what is wrong with recorded conversations, or with a live server
#[derive(clap::Args)]
#[command(override_usage = "mcp-loupe check [OPTIONS] <FILE>...
       mcp-loupe check [OPTIONS] -- <COMMAND>...
       mcp-loupe check [OPTIONS] --url <URL>")]
#[command(
    after_help = "A live server is asked for each revision and list, and sent a few bad requests.
None of its tools is called.

Examples:
  mcp-loupe check capture.jsonl
  mcp-loupe check -- python server.py
  mcp-loupe check --revision 2025-11-25 --log contract.jsonl --url http://127.0.0.1:8000/mcp
  mcp-loupe check --deny-warnings --allow tool-name --format json *.jsonl
  mcp-loupe check --explain stray-output"
)]
pub struct Args {
    /// Captures to lint, or folders of them; - is standard input
    #[arg(value_name = "FILE", required_unless_present_any = ["explain", "TargetArgs"])]
    #[arg(conflicts_with = "TargetArgs")]
    files: Vec<PathBuf>,
    /// Describe a rule, with examples
    #[arg(long, value_name = "RULE", value_parser = diagnostics::rule, exclusive = true)]
    explain: Option<&'static Rule>,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    live: LiveArgs,
    #[command(flatten)]
    target: TargetArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    if let Some(rule) = args.explain {
        diagnostics::print_line(&format!("{rule}\n{}", Rule::NOTATION))?;
        return Ok(ExitCode::SUCCESS);
    }
    if let Some(target) = args.target.target()? {
        return check_server(target, &args.live, &args.options).await;
    }
    let check = |path: &PathBuf| {
        check_file(path)
            .with_context(|| format!("cannot check {}", Escaped(&path.to_string_lossy())))
    };
    let checked: Vec<_> = files(&args.files)?.iter().map(check).collect::<Result<_, _>>()?;
    Ok(diagnostics::print(&checked, None, &args.options)?)
}

async fn check_server(
    target: Target,
    live: &LiveArgs,
    options: &Options,
) -> anyhow::Result<ExitCode> {
    let (examination, diagnostics) = examine(target, live).await?;
    let status = diagnostics::print(&[diagnostics], Some(&examination), options)?;
    examination.failure.map_or(Ok(status), |failure| Err(failure.into()))
}

fn check_file(path: &Path) -> anyhow::Result<Diagnostics> {
    let source: Box<dyn BufRead> = match path.to_str() {
        Some("-") => Box::new(io::stdin().lock()),
        _ => Box::new(BufReader::with_capacity(1 << 16, File::open(path)?)),
    };
    let name = path.to_string_lossy();
    let mut diagnostics = Diagnostics::new(name.to_string());
    let mut reader = Reader::new(source);
    while let Some(item) = reader.next() {
        match item {
            Ok(Located { entry, line, .. }) => {
                diagnostics.observe(line, &entry, reader.text(), Some)
            }
            Err(torn @ Mistake { cause: Cause::Torn, .. }) => {
                let _ = writeln!(io::stderr(), "note: {}: {torn}", Escaped(&name));
                // What follows, if anything, is another run.
                diagnostics.finish();
            }
            Err(mistake) => bail!("{}", Escaped(&mistake.to_string())),
        }
    }
    ensure!(
        !diagnostics.is_empty() || !diagnostics.is_clean(),
        "it holds no frames; record with `serve --log` or `tap --log`"
    );
    diagnostics.finish();
    Ok(diagnostics)
}
