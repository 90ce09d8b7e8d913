//! `mcp-loupe check`.

use std::{
    fs::File,
    io::{self, BufRead, BufReader},
    path::{Path, PathBuf},
    process::ExitCode,
    slice,
    time::{Duration, Instant},
};

use anyhow::{Context, bail};
use tracing::level_filters::LevelFilter;

use super::{
    check_settings::{diagnose, explain_failure, wrong_transport},
    configured::{self, Configured},
    findings::{self, Options},
    target::{TargetArgs, files, seconds},
    terminal::{note, print_line, progress},
    unless_stopped, with_home,
};
use crate::{
    Log, Revision,
    client::{Examination, Plan, Target},
    diagnostics::Diagnostics,
    hosts::Catalogue,
    text::Escaped,
    traffic::{
        Cause, Located, Mistake, Reader, Recorder,
        run::{is_continuation, runs},
        stderr,
    },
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
    #[arg(long, value_name = "RULE", value_parser = findings::rule, exclusive = true)]
    explain: Option<(&'static str, String)>,
    #[command(flatten)]
    options: Options,
    /// Try only this revision, such as 2025-11-25, and start the server only once
    #[arg(long, help_heading = "Live server")]
    revision: Option<Revision>,
    /// How long to wait for each reply
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = seconds)]
    #[arg(help_heading = "Live server")]
    timeout: Duration,
    /// Append the opening and the lists to this capture, which `replay` can use as a contract
    #[arg(long, value_name = "FILE", help_heading = "Live server")]
    log: Option<PathBuf>,
    #[command(flatten)]
    target: TargetArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    if let Some((_, explanation)) = &args.explain {
        print_line(explanation)?;
        return Ok(ExitCode::SUCCESS);
    }
    let (host, configured) = (args.target.host, args.target.configured()?);
    let can_start = configured.as_ref().is_none_or(|it| it.server.connection.is_some());
    if can_start && let Some(target) = args.target.resolve(configured.as_ref())? {
        return check_server(target, configured, &args).await;
    }
    let checked = match (configured, &args.target.config) {
        (Some(Configured { file, server }), _) => vec![diagnose(&file, &[server])],
        (None, Some(path)) => {
            let file = configured::read(path, host, &args.target.terminal()?)?;
            if file.host.is_none() {
                note("the file's host is not known, so its limits are not checked; give --host");
            }
            vec![diagnose(&file, &file.servers)]
        }
        (None, None) => {
            let runs = runs(files(&args.files)?);
            runs.iter().map(|parts| check_run(parts, host.is_some())).collect::<Result<_, _>>()?
        }
    };
    Ok(findings::print(&checked, None, &args.target, &args.options)?)
}

async fn check_server(
    target: Target,
    configured: Option<Configured>,
    args: &Args,
) -> anyhow::Result<ExitCode> {
    let (examination, diagnostics) = examine(target.clone(), args).await?;
    let mut checked = vec![diagnostics];
    if let Some(configured) = &configured {
        let mut settings = diagnose(&configured.file, slice::from_ref(&configured.server));
        if let (Target::Command(launch), true) = (&target, examination.has_failed()) {
            note("it failed; trying it with this terminal's variables and folder");
            settings.add(unless_stopped(explain_failure(configured, launch, args.timeout)).await?);
        }
        settings.add(wrong_transport(configured).filter(|_| examination.is_streamable));
        checked.push(settings);
    }
    let status = findings::print(&checked, Some(&examination), &args.target, &args.options)?;
    examination.failure.map_or(Ok(status), |failure| Err(failure.into()))
}

async fn examine(target: Target, args: &Args) -> anyhow::Result<(Examination, Diagnostics)> {
    stderr::install(LevelFilter::OFF);
    let log = args.log.as_ref().map(|file| Log::file(with_home(file)));
    let recorder = log.map(Recorder::start).transpose()?;
    let contract = recorder.as_ref().map(Recorder::shared_conversation);
    let plan = Plan { target, timeout: args.timeout, revision: args.revision, contract };
    let (mut show, started) = (progress(), Instant::now());
    let examining = Examination::of(plan, move |method| {
        show(None, &format!("checking for {} s, now at {method}", started.elapsed().as_secs()));
    });
    let outcome = unless_stopped(examining).await;
    recorder.iter().for_each(Recorder::finish);
    outcome
}

/// `parts` are the files into which a recorder split one capture. Mostly there is one.
fn check_run(parts: &[PathBuf], gathers_tools: bool) -> anyhow::Result<Diagnostics> {
    let name = |path: &PathBuf| path.to_string_lossy().into_owned();
    let context = |path| format!("cannot check {}", Escaped(&name(path)));
    let mut diagnostics = Diagnostics::new(name(&parts[0]));
    diagnostics.catalogue = gathers_tools.then(Catalogue::default);
    for (index, path) in parts.iter().enumerate() {
        if index > 0 {
            diagnostics.continue_in(name(path));
        }
        read(path, index > 0, &mut diagnostics).with_context(|| context(path))?;
    }
    if diagnostics.frames == 0 && diagnostics.findings.is_empty() {
        let advice = "record with `serve --log` or `tap --log`";
        bail!("{}: it holds no frames; {advice}", context(&parts[0]));
    }
    diagnostics.finish();
    Ok(diagnostics)
}

fn read(path: &Path, is_later_part: bool, diagnostics: &mut Diagnostics) -> anyhow::Result<()> {
    let source: Box<dyn BufRead> = match path.to_str() {
        Some("-") => Box::new(io::stdin().lock()),
        _ => Box::new(BufReader::with_capacity(1 << 16, File::open(path)?)),
    };
    let mut reader = Reader::new(source);
    while let Some(item) = reader.next() {
        match item {
            Ok(Located { entry, .. }) if is_later_part && is_continuation(&entry) => {}
            Ok(Located { entry, line, .. }) => {
                diagnostics.observe(line, &entry, reader.text(), Some)
            }
            Err(torn @ Mistake { cause: Cause::Torn, .. }) => {
                note(&format!("{}: {torn}", path.display()));
                // What follows, if anything, is another run.
                diagnostics.finish();
            }
            Err(mistake) => bail!("{}", Escaped(&mistake.to_string())),
        }
    }
    Ok(())
}
