//! `mcp-loupe replay`.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::Context;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::{
    builtin, junit,
    target::{HOW_TO_NAME, TargetArgs, files, seconds},
    terminal::{GREEN, RED, YELLOW, note, progress},
};
use crate::{
    client::{Target, oauth::refusal_of},
    fixture::{self, Mode, Options, Report, Unusable, Verdict},
    text::{Escaped, counted},
    traffic::run::runs,
};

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
        refusal_of(target.clone(), None).await?;
    }
    let mode = match (args.update, args.learn) {
        (true, _) => Mode::Update { force: args.force },
        (_, true) => Mode::Learn,
        _ => Mode::Check,
    };
    let (step_limit, allows_compatible) = (args.timeout.min(FOREVER), args.allow_compatible);
    let options = Options { mode, step_limit, allows_compatible, is_builtin: target.is_none() };
    if args.learn {
        note(
            "learning runs each file against the server three to six times, so its calls take effect that often",
        );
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
        note(&format!("this tested the built-in server; {HOW_TO_NAME}"));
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
    let (mut show, name) = (progress(), file.to_string_lossy());
    let report = |(done, all): (u64, u64)| show(Some(done as f64 / all.max(1) as f64), &name);
    fixture::replay(parts, target, options, report).await
}

fn print(outcome: &Outcome, parts: &[PathBuf]) -> io::Result<()> {
    let count = |count, noun| format!(" ({})", counted(count as u64, noun));
    let (word, style, detail) = match outcome.as_ref().map(|report| (report.verdict, report)) {
        Ok((Verdict::Passed, it)) => ("ok", GREEN, count(it.matched as usize, "message")),
        Ok((Verdict::Updated, it)) => ("updated", YELLOW, count(it.failures.len(), "change")),
        Ok((Verdict::Learned, it)) => ("learned", YELLOW, count(it.learned.len(), "wildcard")),
        Ok((Verdict::Failed, _)) => ("FAILED", RED, String::new()),
        Err(_) => ("ERROR", RED, String::new()),
    };
    let (style, mut out) = (style.bold(), anstream::stdout());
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
