//! `mcp-loupe check`.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::ExitCode,
    slice,
};

use anyhow::{Context, anyhow, bail};

use super::{
    check_settings::{diagnose, explain_failure, wrong_transport},
    configured::{self, Configured},
    diagnostics::{self, Diagnostics, Options},
    examine::{LiveArgs, examine},
    target::{TargetArgs, files},
};
use crate::{
    client::Target,
    hosts::Host,
    text::Escaped,
    traffic::{
        Cause, Located, Mistake, Reader,
        run::{is_continuation, runs},
    },
    transport::stop_signal,
};

/// Say what is wrong with recorded conversations, or with a live server
#[derive(clap::Args)]
#[command(override_usage = "mcp-loupe check [OPTIONS] <FILE>...
       mcp-loupe check [OPTIONS] -- <COMMAND>...
       mcp-loupe check [OPTIONS] --url <URL>
       mcp-loupe check [OPTIONS] --server <NAME>
       mcp-loupe check [OPTIONS] --config <FILE>")]
#[command(
    after_help = "A live server is asked for each revision and list, and sent a few bad requests.
None of its tools is called. --host shows what that host makes of each tool. --config without
--server checks that file of settings, and starts nothing.

Examples:
  mcp-loupe check capture.jsonl
  mcp-loupe check -- python server.py
  mcp-loupe check --revision 2025-11-25 --log contract.jsonl --url http://127.0.0.1:8000/mcp
  mcp-loupe check --server github --host codex
  mcp-loupe check --config .mcp.json
  mcp-loupe check --deny-warnings --allow tool-name --format json *.jsonl
  mcp-loupe check --explain stray-output"
)]
pub struct Args {
    /// Captures to lint, or folders of them; - is standard input
    #[arg(value_name = "FILE", required_unless_present_any = ["explain", "TargetArgs", "config"])]
    #[arg(conflicts_with_all = ["TargetArgs", "config"])]
    files: Vec<PathBuf>,
    /// Describe a rule, with examples
    #[arg(long, value_name = "RULE", value_parser = diagnostics::rule, exclusive = true)]
    explain: Option<(&'static str, String)>,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    live: LiveArgs,
    #[command(flatten)]
    target: TargetArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    if let Some((_, explanation)) = &args.explain {
        diagnostics::print_line(explanation)?;
        return Ok(ExitCode::SUCCESS);
    }
    let (host, configured) = (args.target.host, args.target.configured()?);
    let settings = match (&configured, &args.target.config) {
        (Some(Configured { file, server }), _) => Some(diagnose(file, slice::from_ref(server))),
        (None, Some(path)) => {
            let file = configured::read(path, host, &args.target.terminal()?)?;
            if file.host.is_none() {
                configured::note(
                    "the file's host is not known, so its limits are not checked; give --host",
                );
            }
            Some(diagnose(&file, &file.servers))
        }
        (None, None) => None,
    };
    let can_start = configured.as_ref().is_none_or(|it| it.server.connection.is_some());
    if can_start && let Some(target) = args.target.resolve(configured.as_ref())? {
        return check_server(target, configured.as_ref().zip(settings), &args).await;
    }
    if let Some(settings) = settings {
        return Ok(diagnostics::print(&[settings], None, &args.options)?);
    }
    let runs = runs(files(&args.files)?);
    let checked: Vec<_> =
        runs.iter().map(|parts| check_run(parts, host)).collect::<Result<_, _>>()?;
    Ok(diagnostics::print(&checked, None, &args.options)?)
}

/// `settings` are the server's definition and the findings about it, if a host's file has it.
async fn check_server(
    target: Target,
    mut settings: Option<(&Configured, Diagnostics)>,
    args: &Args,
) -> anyhow::Result<ExitCode> {
    let (examination, mut diagnostics) = examine(target.clone(), &args.live).await?;
    let name = settings.as_ref().map(|(configured, _)| &*configured.server.name);
    diagnostics.add_outlook(args.target.host, name);
    if let (Some((configured, found)), Target::Command(launch)) = (&mut settings, &target)
        && (examination.failure.is_some() || !examination.failures.is_empty())
    {
        configured::note("it failed; trying it with this terminal's variables and folder");
        let causes = tokio::select! {
            causes = explain_failure(configured, launch, args.live.timeout) => causes,
            () = stop_signal()? => bail!("stopped by a signal"),
        };
        causes.into_iter().for_each(|cause| found.add(cause));
    }
    if let Some((configured, found)) = settings.as_mut().filter(|_| examination.is_streamable) {
        wrong_transport(configured).into_iter().for_each(|finding| found.add(finding));
    }
    let all = Vec::from_iter([diagnostics].into_iter().chain(settings.map(|(_, found)| found)));
    let status = diagnostics::print(&all, Some(&examination), &args.options)?;
    examination.failure.map_or(Ok(status), |failure| Err(failure.into()))
}

/// `parts` are the files into which a recorder split one capture. Mostly there is one. With a
/// `host`, also says what that makes of the tools that the capture lists.
fn check_run(parts: &[PathBuf], host: Option<&'static Host>) -> anyhow::Result<Diagnostics> {
    let name = |path: &PathBuf| path.to_string_lossy().into_owned();
    let context = |path| move || format!("cannot check {}", Escaped(&name(path)));
    let mut diagnostics = Diagnostics::new(name(&parts[0]));
    if host.is_some() {
        diagnostics = diagnostics.with_catalogue();
    }
    for (index, path) in parts.iter().enumerate() {
        if index > 0 {
            diagnostics.continue_in(name(path));
        }
        read(path, index > 0, &mut diagnostics).with_context(context(path))?;
    }
    if diagnostics.is_empty() && diagnostics.is_clean() {
        let cause = anyhow!("it holds no frames; record with `serve --log` or `tap --log`");
        return Err(cause).with_context(context(&parts[0]));
    }
    diagnostics.finish();
    diagnostics.add_outlook(host, None);
    Ok(diagnostics)
}

fn read(path: &Path, is_later_part: bool, diagnostics: &mut Diagnostics) -> anyhow::Result<()> {
    let source: Box<dyn BufRead> = match path.to_str() {
        Some("-") => Box::new(io::stdin().lock()),
        _ => Box::new(BufReader::with_capacity(1 << 16, File::open(path)?)),
    };
    let name = path.to_string_lossy();
    let mut reader = Reader::new(source);
    while let Some(item) = reader.next() {
        match item {
            Ok(Located { entry, .. }) if is_later_part && is_continuation(&entry) => {}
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
    Ok(())
}
