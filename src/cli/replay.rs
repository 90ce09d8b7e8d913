//! `mcp-loupe replay`.

use std::{
    io::{self, IsTerminal, Write},
    path::{Path, PathBuf},
    process::ExitCode,
    time::{Duration, Instant},
};

use anstyle::{AnsiColor, Style};
use anyhow::Context;
use indicatif::{ProgressBar, ProgressStyle};
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::{
    builtin, junit,
    target::{HOW_TO_NAME, TargetArgs, files, seconds},
};
use crate::{
    client::Target,
    fixture::{self, Mode, Options, Report, Unusable, Verdict},
    text::{Escaped, counted},
    traffic::run::runs,
};

/// How often progress is shown: as a bar on a terminal, and as a line elsewhere.
const BAR_INTERVAL: Duration = Duration::from_millis(200);
const LINE_INTERVAL: Duration = Duration::from_secs(2);

/// The longest time limit. A longer one could overflow the clock.
const FOREVER: Duration = Duration::from_secs(1 << 30);

type Outcome = Result<Report, Unusable>;

/// Run fixtures or captures as tests; against the built-in server, unless a target is given
#[derive(clap::Args)]
#[command(after_help = "\
A masked secret such as [masked:api_key] is sent from the variable MCP_LOUPE_SECRET_API_KEY.

Examples:
  mcp-loupe replay fixtures -- node server.js
  mcp-loupe replay session.jsonl --learn -- node server.js
  mcp-loupe replay session.jsonl --update --url http://127.0.0.1:8000/mcp")]
pub struct Args {
    /// Fixture files, or folders to search for .jsonl files
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,

    /// Rewrite what differs, keeping wildcards, comments and layout
    #[arg(long)]
    update: bool,

    /// Update even if a success becomes an error, a wildcard is lost or the server is another one
    #[arg(long, requires = "update")]
    force: bool,

    /// Run each file several times, and write wildcards for the ids and times that vary
    #[arg(long, conflicts_with = "update")]
    learn: bool,

    /// Fail only for changes that break a client, and not for what was added or reworded
    #[arg(long)]
    allow_compatible: bool,

    /// Write a JUnit XML report to this file
    #[arg(long, value_name = "FILE", value_parser = junit::path)]
    junit: Option<PathBuf>,

    /// How long to wait for each expected message
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = seconds)]
    timeout: Duration,

    #[command(flatten)]
    target: TargetArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let target = args.target.target()?;
    let fixtures = runs(files(&args.paths)?);
    if let Some(target) = target.as_ref().filter(|_| args.target.login) {
        // A step's timeout leaves no time for signing in.
        super::login::refusal_of(target.clone(), None).await?;
    }
    let mode = match (args.update, args.learn) {
        (true, _) => Mode::Update { force: args.force },
        (_, true) => Mode::Learn,
        _ => Mode::Check,
    };
    let (step_limit, allows_compatible) = (args.timeout.min(FOREVER), args.allow_compatible);
    let options = Options { mode, step_limit, allows_compatible, is_builtin: target.is_none() };
    if args.learn {
        let warning = "learning runs each file against the server three to six times, so its calls take effect that often";
        let _ = writeln!(io::stderr(), "note: {warning}");
    }

    let (mut suite, mut rewritten) = (TestSuite::new("replay"), 0);
    for parts in &fixtures {
        let started = Instant::now();
        let outcome = replay(parts, target.as_ref(), options).await;
        // A closed stdout must not change the exit status or the JUnit report.
        let _ = print(&outcome, parts);
        let verdict = outcome.as_ref().map(|report| report.verdict);
        rewritten += usize::from(matches!(verdict, Ok(Verdict::Updated | Verdict::Learned)));
        let mut case = TestCase::new(parts[0].display().to_string(), status(&outcome));
        case.set_time(started.elapsed());
        suite.add_test_case(case);
    }

    let (failed, unusable) = (suite.failures, suite.errors);
    let passed = fixtures.len() - rewritten - failed - unusable;
    let others = [
        (rewritten, if args.learn { "learned" } else { "updated" }),
        (failed, "failed"),
        (unusable, "could not run"),
    ];
    let others = others.iter().filter(|(count, _)| *count > 0);
    let others: String = others.map(|(count, word)| format!(", {count} {word}")).collect();
    let _ = writeln!(io::stdout(), "{passed} passed{others}");
    if failed > 0 && target.is_none() {
        let _ = writeln!(io::stderr(), "note: this tested the built-in server; {HOW_TO_NAME}");
    }
    if let Some(path) = args.junit {
        junit::write(&path, suite)?;
    }
    Ok(ExitCode::from(if unusable > 0 { 2 } else { u8::from(failed > 0) }))
}

async fn replay(parts: &[PathBuf], target: Option<&Target>, options: Options) -> Outcome {
    let (file, mut folders) = (&parts[0], Vec::new());
    // Each run of the built-in server starts on empty data.
    let mut builtin = || {
        let scratch = tempfile::tempdir().context("cannot make a folder for scratch data")?;
        let server = builtin::for_fixture(file, scratch.path())?;
        folders.push(scratch);
        anyhow::Ok(Target::Server(server))
    };
    let target = || {
        let target = target.cloned().map_or_else(&mut builtin, Ok);
        target.map_err(|error| Unusable::new(file, None, format_args!("{error:#}")))
    };
    let mut progress = Progress::new(file);
    fixture::replay(parts, target, options, |(done, all)| progress.show(done, all)).await
}

fn print(outcome: &Outcome, parts: &[PathBuf]) -> io::Result<()> {
    let count = |count, noun| format!(" ({})", counted(count, noun));
    let (word, color, detail) = match outcome.as_ref().map(|report| (report.verdict, report)) {
        Ok((Verdict::Passed, it)) => ("ok", AnsiColor::Green, count(it.matched, "message")),
        Ok((Verdict::Updated, it)) => {
            ("updated", AnsiColor::Yellow, count(it.failures.len() as u64, "change"))
        }
        Ok((Verdict::Learned, it)) => {
            ("learned", AnsiColor::Yellow, count(it.learned.len() as u64, "wildcard"))
        }
        Ok((Verdict::Failed, _)) => ("FAILED", AnsiColor::Red, String::new()),
        Err(_) => ("ERROR", AnsiColor::Red, String::new()),
    };
    let (style, mut out) = (Style::new().bold().fg_color(Some(color.into())), anstream::stdout());
    writeln!(out, "{style}{word:7}{style:#} {}{detail}", Escaped(&parts[0].to_string_lossy()))?;
    for part in &parts[1..] {
        writeln!(out, "  continued in {}", Escaped(&part.to_string_lossy()))?;
    }
    let report = match outcome {
        Ok(report) => report,
        Err(error) => return writeln!(io::stderr(), "error: {error}"),
    };
    report.notes.iter().try_for_each(|note| writeln!(out, "  note: {note}"))?;
    let text = report.to_string();
    if text.is_empty() { Ok(()) } else { writeln!(out, "{text}") }
}

fn status(outcome: &Outcome) -> TestCaseStatus {
    let (kind, text) = match outcome {
        Ok(report) if report.verdict != Verdict::Failed => return TestCaseStatus::success(),
        Ok(report) => (NonSuccessKind::Failure, report.to_string()),
        Err(error) => (NonSuccessKind::Error, error.to_string()),
    };
    junit::non_success(kind, &text)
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
