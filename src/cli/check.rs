//! `mcp-loupe check`.

use std::{
    fs::File,
    io::{self, BufRead, BufReader},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, bail};

use super::diagnostics::{self, Diagnostics};
use crate::{
    lint::Rule,
    text::Escaped,
    traffic::{Cause, Located, Mistake, Reader},
};

/// Say what is wrong with recorded conversations
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcp-loupe check capture.jsonl
  mcp-loupe check --deny-warnings --allow tool-name --format json *.jsonl
  mcp-loupe check --explain stray-output")]
pub struct Args {
    /// Captures to lint; - is standard input
    #[arg(value_name = "FILE", required_unless_present = "explain")]
    files: Vec<PathBuf>,
    /// Describe a rule, with examples
    #[arg(long, value_name = "RULE", value_parser = diagnostics::rule, conflicts_with = "files")]
    explain: Option<&'static Rule>,
    #[command(flatten)]
    options: diagnostics::Options,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    if let Some(rule) = args.explain {
        diagnostics::print_line(&format!("{rule}\n{}", Rule::NOTATION))?;
        return Ok(ExitCode::SUCCESS);
    }
    let check = |path: &PathBuf| {
        check_file(path)
            .with_context(|| format!("cannot check {}", Escaped(&path.to_string_lossy())))
    };
    let checked: Vec<_> = args.files.iter().map(check).collect::<Result<_, _>>()?;
    Ok(diagnostics::print(&checked, &args.options)?)
}

fn check_file(path: &Path) -> anyhow::Result<Diagnostics> {
    let source: Box<dyn BufRead> = match path.to_str() {
        Some("-") => Box::new(io::stdin().lock()),
        _ => Box::new(BufReader::with_capacity(1 << 16, File::open(path)?)),
    };
    let name = path.to_string_lossy();
    let mut diagnostics = Diagnostics::new(name.to_string());
    for item in Reader::new(source) {
        match item {
            Ok(Located { entry, line, .. }) => diagnostics.observe(line, &entry),
            Err(torn @ Mistake { cause: Cause::Torn, .. }) => {
                eprintln!("note: {}: {torn}", Escaped(&name));
                // What follows, if anything, is another run.
                diagnostics.finish();
            }
            Err(mistake) => bail!("{}", Escaped(&mistake.to_string())),
        }
    }
    diagnostics.finish();
    Ok(diagnostics)
}
