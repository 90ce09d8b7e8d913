//! `mcp-loupe replay`.

use std::{
    fs,
    io::{self, IsTerminal, Write},
    path::{Path, PathBuf},
    process::ExitCode,
    time::{Duration, Instant},
};

use anstyle::{AnsiColor, Style};
use anyhow::{Context, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::{
    builtin,
    target::{HOW_TO_NAME, TargetArgs, files, seconds},
};
use crate::{
    client::Target,
    fixture::{self, Options, Report},
    text::{Escaped, counted},
    timeline::Stamp,
    traffic::run::runs,
};

/// How often progress is shown: as a bar on a terminal, and as a line elsewhere.
const BAR_INTERVAL: Duration = Duration::from_millis(200);
const LINE_INTERVAL: Duration = Duration::from_secs(2);

/// The longest time limit. A longer one could overflow the clock.
const FOREVER: Duration = Duration::from_secs(1 << 30);

/// Run fixtures or captures as tests; against the built-in server, unless a target is given
#[derive(clap::Args)]
#[command(after_help = "\
A masked secret such as [masked:api_key] is sent from the variable MCP_LOUPE_SECRET_API_KEY.

Examples:
  mcp-loupe replay fixtures -- node server.js
  mcp-loupe replay session.jsonl --update --url http://127.0.0.1:8000/mcp")]
pub struct Args {
    /// Fixture files, or folders to search for .jsonl files
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,

    /// Rewrite what differs, keeping wildcards, comments and layout
    #[arg(long)]
    update: bool,

    /// Write a JUnit XML report to this file
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,

    /// How long to wait for each expected message
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = seconds)]
    timeout: Duration,

    #[command(flatten)]
    target: TargetArgs,
}

/// The outcome of one fixture.
enum Verdict {
    Passed(Report),
    Updated(Report),
    Failed(Report),
    Unusable(anyhow::Error),
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let target = args.target.target()?;
    let fixtures = runs(files(&args.paths)?);
    let mut options = Options { step_limit: args.timeout.min(FOREVER), ..Options::default() };
    if args.update {
        options.failure_limit = usize::MAX;
    }

    let mut suite = TestSuite::new("replay");
    let mut updated = 0;
    for parts in &fixtures {
        let (file, started) = (&parts[0], Instant::now());
        let verdict = replay(parts, target.clone(), options, args.update).await;
        let verdict = verdict.unwrap_or_else(Verdict::Unusable);
        // A closed stdout must not change the exit status or the JUnit report.
        let _ = verdict.print(parts);
        updated += usize::from(matches!(verdict, Verdict::Updated(_)));
        let mut case = TestCase::new(file.display().to_string(), verdict.status());
        case.set_time(started.elapsed());
        suite.add_test_case(case);
    }

    let (failed, unusable) = (suite.failures, suite.errors);
    let passed = fixtures.len() - updated - failed - unusable;
    let others = [(updated, "updated"), (failed, "failed"), (unusable, "could not run")];
    let others = others.iter().filter(|(count, _)| *count > 0);
    let others: String = others.map(|(count, word)| format!(", {count} {word}")).collect();
    let _ = writeln!(io::stdout(), "{passed} passed{others}");
    if failed > 0 && target.is_none() {
        let _ = writeln!(io::stderr(), "note: this tested the built-in server; {HOW_TO_NAME}");
    }
    if let Some(path) = args.junit {
        write_junit(&path, suite).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(ExitCode::from(if unusable > 0 { 2 } else { u8::from(failed > 0) }))
}

async fn replay(
    parts: &[PathBuf],
    target: Option<Target>,
    options: Options,
    update: bool,
) -> anyhow::Result<Verdict> {
    let file = &parts[0];
    let scratch;
    let target = match target {
        Some(target) => target,
        None => {
            scratch = tempfile::tempdir().context("cannot make a folder for scratch data")?;
            Target::Server(builtin::for_fixture(file, scratch.path())?)
        }
    };
    let stamp = |part| fs::metadata(part).ok().map(|metadata| Stamp::of(&metadata));
    let stamps = || Vec::from_iter(parts.iter().map(stamp));
    let (before, mut progress) = (stamps(), Progress::new(file));
    let report =
        fixture::replay(parts, &target, options, |(done, all)| progress.show(done, all)).await?;
    Ok(if report.failures.is_empty() {
        Verdict::Passed(report)
    } else if update && report.is_whole && report.is_acceptable() {
        // The edits are for the bytes that were read.
        ensure!(
            stamps() == before,
            "{} changed during its replay; update it again",
            file.display()
        );
        for part in parts {
            let updated = fixture::update(&report, part);
            updated.with_context(|| format!("cannot update {}", part.display()))?;
        }
        Verdict::Updated(report)
    } else {
        Verdict::Failed(report)
    })
}

impl Verdict {
    fn print(&self, parts: &[PathBuf]) -> io::Result<()> {
        let (word, color, detail) = match self {
            Self::Passed(report) => ("ok", AnsiColor::Green, counted(report.matched, "message")),
            Self::Updated(report) => {
                ("updated", AnsiColor::Yellow, counted(report.failures.len() as u64, "change"))
            }
            Self::Failed(_) => ("FAILED", AnsiColor::Red, String::new()),
            Self::Unusable(_) => ("ERROR", AnsiColor::Red, String::new()),
        };
        let (style, mut out) =
            (Style::new().bold().fg_color(Some(color.into())), anstream::stdout());
        let detail = if detail.is_empty() { detail } else { format!(" ({detail})") };
        writeln!(out, "{style}{word:7}{style:#} {}{detail}", Escaped(&parts[0].to_string_lossy()))?;
        for part in &parts[1..] {
            writeln!(out, "  continued in {}", Escaped(&part.to_string_lossy()))?;
        }
        match self {
            Self::Passed(report) | Self::Updated(report) | Self::Failed(report) => {
                report.notes.iter().try_for_each(|note| writeln!(out, "  note: {note}"))?;
            }
            Self::Unusable(error) => {
                writeln!(io::stderr(), "error: {}", Escaped(&format!("{error:#}")))?
            }
        }
        if let Self::Failed(report) = self {
            writeln!(out, "{report}\n")?;
        }
        Ok(())
    }

    fn status(&self) -> TestCaseStatus {
        let (kind, text) = match self {
            Self::Passed(_) | Self::Updated(_) => return TestCaseStatus::success(),
            Self::Failed(report) => (NonSuccessKind::Failure, report.to_string()),
            Self::Unusable(error) => (NonSuccessKind::Error, format!("{error:#}")),
        };
        let mut status = TestCaseStatus::non_success(kind);
        status.set_message(text.lines().next().unwrap_or_default()).set_description(&*text);
        status
    }
}

fn write_junit(path: &Path, suite: TestSuite) -> anyhow::Result<()> {
    let mut report = quick_junit::Report::new("mcp-loupe");
    report.add_test_suite(suite);
    path.parent().map(fs::create_dir_all).transpose()?;
    Ok(fs::write(path, report.to_string()?)?)
}

/// Shows on stderr how far a long file has got.
struct Progress<'a> {
    file: &'a Path,
    shown: Instant,
    bar: Option<ProgressBar>,
}

impl<'a> Progress<'a> {
    fn new(file: &'a Path) -> Self {
        let style = ProgressStyle::with_template("{wide_bar} {percent}%").ok();
        let style = style.filter(|_| io::stderr().is_terminal());
        let bar = style.map(|style| ProgressBar::no_length().with_style(style));
        Self { file, shown: Instant::now(), bar }
    }

    fn show(&mut self, done: u64, all: u64) {
        if self.shown.elapsed() < if self.bar.is_some() { BAR_INTERVAL } else { LINE_INTERVAL } {
            return;
        }
        self.shown = Instant::now();
        if let Some(bar) = &self.bar {
            bar.set_length(all);
            bar.set_position(done);
        } else {
            let (name, percent) = (self.file.to_string_lossy(), done * 100 / all.max(1));
            let _ = writeln!(io::stderr(), "{}: {percent}%", Escaped(&name));
        }
    }
}
