//! `mcp-loupe check TARGET`: examines a live server.

use std::{
    io::{self, IsTerminal, Write},
    mem,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use indicatif::ProgressBar;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tracing::level_filters::LevelFilter;

use super::{diagnostics::Diagnostics, target::seconds, with_home};
use crate::{
    Log, Revision,
    client::{Examination, Judge, Plan, Target},
    lint::{process::SERVER_CRASH, proxies::FAILED_HANDSHAKE},
    protocol::{Entry, Payload, Side},
    traffic::{Recorder, stderr},
    transport::stop_signal,
};

/// How often progress is shown: in place on a terminal, and as a new line elsewhere.
const SPINNER_INTERVAL: Duration = Duration::from_millis(200);
const LINE_INTERVAL: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
#[command(next_help_heading = "Live server")]
pub struct LiveArgs {
    /// Try only this revision, such as 2025-11-25, and start the server only once
    #[arg(long)]
    revision: Option<Revision>,

    /// How long to wait for each reply
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = seconds)]
    pub timeout: Duration,

    /// Append the opening and the lists to this capture, which `replay` can use as a contract
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
}

/// Gives what was found out, and every finding. If no conversation opened, one is an error.
pub async fn examine(
    target: Target,
    args: &LiveArgs,
) -> anyhow::Result<(Examination, Diagnostics)> {
    stderr::install(LevelFilter::OFF);
    let log = args.log.as_ref().map(|file| Log::file(with_home(file)));
    let recorder = log.map(Recorder::start).transpose()?;
    let contract = recorder.as_ref().map(Recorder::shared_conversation);
    let diagnostics = Diagnostics::new(target.to_string()).with_catalogue().with_masking();
    let watched = Arc::new(Mutex::new(Watched { diagnostics, ..Watched::default() }));
    let shared = watched.clone();
    let watch =
        Box::new(move |entry: &Entry, judge: &mut Judge| shared.lock().observe(entry, judge));
    let plan = Plan { target, timeout: args.timeout, revision: args.revision, contract };
    let stop = stop_signal()?;
    let examination = tokio::select! {
        examination = Examination::of(plan, watch) => Some(examination),
        () = show_progress(&watched) => None,
        () = stop => None,
    };
    recorder.iter().for_each(Recorder::finish);
    let mut examination = examination.context("stopped by a signal")?;

    let Watched { mut diagnostics, has_crashed, .. } = mem::take(&mut *watched.lock());
    let is_explained = has_crashed || !examination.findings.is_empty();
    if let Some(failure) = examination.failure.as_ref().filter(|_| !is_explained) {
        let failure = failure.to_string();
        let cause = failure.lines().next().unwrap_or_default();
        diagnostics.add(FAILED_HANDSHAKE.finding(Side::Server, 0, cause));
    }
    examination.findings.drain(..).for_each(|finding| diagnostics.add(finding));
    Ok((examination, diagnostics))
}

/// What the entries have shown so far.
#[derive(Default)]
struct Watched {
    diagnostics: Diagnostics,
    has_crashed: bool,
    /// The method that was sent last.
    method: String,
}

impl Watched {
    fn observe(&mut self, entry: &Entry, judge: &mut Judge) {
        if let (Side::Client, Some(frame)) = (entry.from, entry.frame())
            && let Ok(Payload::Single(envelope)) = Payload::parse(frame)
            && let Some(method) = envelope.members.string("method")
        {
            self.method = method.into();
        }
        self.diagnostics.observe(judge.line, entry, &[], |finding| {
            self.has_crashed |= finding.rule == SERVER_CRASH.name;
            judge.judge(finding)
        });
    }
}

/// Says on stderr how far the examination is, until it is dropped.
async fn show_progress(watched: &Mutex<Watched>) {
    let spinner = io::stderr().is_terminal().then(ProgressBar::new_spinner);
    let started = Instant::now();
    loop {
        sleep(if spinner.is_some() { SPINNER_INTERVAL } else { LINE_INTERVAL }).await;
        let text = format!(
            "checking for {} s, now at {}",
            started.elapsed().as_secs(),
            watched.lock().method
        );
        match &spinner {
            Some(spinner) => spinner.set_message(text),
            None => _ = writeln!(io::stderr(), "{text}"),
        }
    }
}
