//! `mcp-loupe check`.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, bail, ensure};

use super::{
    diagnostics::{self, Diagnostics, Options},
    target::{TargetArgs, files, seconds},
};
use crate::{
    client::{Examination, Target},
    lint::{Finding, Rule},
    protocol::{Entry, Event, Side},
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
  mcp-loupe check --url http://127.0.0.1:8000/mcp
  mcp-loupe check --deny-warnings --allow tool-name --format json *.jsonl
  mcp-loupe check --explain stray-output"
)]
pub struct Args {
    /// Captures to lint, or folders of them; - is standard input
    #[arg(value_name = "FILE", required_unless_present_any = ["explain", "TargetArgs"])]
    #[arg(conflicts_with = "TargetArgs")]
    files: Vec<PathBuf>,
    /// Describe a rule, with examples
    #[arg(long, value_name = "RULE", value_parser = diagnostics::rule, conflicts_with = "files")]
    explain: Option<&'static Rule>,
    #[command(flatten)]
    options: Options,
    /// How long to wait for each reply of a live server
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = seconds)]
    timeout: Duration,
    #[command(flatten)]
    target: TargetArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    if let Some(rule) = args.explain {
        diagnostics::print_line(&format!("{rule}\n{}", Rule::NOTATION))?;
        return Ok(ExitCode::SUCCESS);
    }
    if let Some(target) = args.target.target()? {
        return check_server(target, args.timeout, &args.options).await;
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
    timeout: Duration,
    options: &Options,
) -> anyhow::Result<ExitCode> {
    let mut diagnostics = Diagnostics::new(target.to_string());
    let (mut line, mut is_first, mut has_sent) = (0, true, false);
    let watch = |entry: &Entry| {
        line += 1;
        has_sent |= entry.from == Side::Server && entry.frame().is_some();
        // Later conversations ask for old revisions on purpose.
        let is_provoked =
            |rule| !is_first && matches!(rule, "doubtful-version" | "no-capabilities");
        // The examination's own error explains a server that never sent anything.
        let keep = |it: &Finding| it.from == Side::Server && has_sent && !is_provoked(it.rule);
        diagnostics.observe(line, entry, &[], keep);
        is_first &= !matches!(entry.event, Event::Closed(_));
    };
    let outcome = Examination::of(target, timeout, watch).await;
    let mut status = ExitCode::SUCCESS;
    if outcome.is_ok() || !diagnostics.is_clean() {
        status = diagnostics::print(&[diagnostics], outcome.as_ref().ok(), options)?;
    }
    Ok(if outcome?.failures.is_empty() { status } else { ExitCode::FAILURE })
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
                diagnostics.observe(line, &entry, reader.text(), |_| true)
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
        !diagnostics.is_empty(),
        "it holds no frames; record with `serve --log` or `tap --log`"
    );
    diagnostics.finish();
    Ok(diagnostics)
}
