//! The command line: each command parses, calls the library and renders.

mod assistant;
mod builtin;
mod call;
mod check;
mod check_settings;
mod configured;
mod explore;
mod fault;
mod findings;
mod hosts;
mod http;
mod inert;
mod junit;
mod list;
mod listen;
mod login;
mod mock;
mod recording;
mod replay;
mod run;
mod serve;
mod shell;
mod show;
mod tap;
mod target;
mod terminal;
mod view;

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::{Arg, CommandFactory, FromArgMatches, Parser};
use tokio::runtime::{Builder, Runtime};

use crate::{text::Escaped, traffic::stderr, transport::stop_signal};

/// A Model Context Protocol (MCP) server that records, explains and replays every envelope.
#[derive(Parser)]
#[command(
    version,
    max_term_width = 100,
    after_help = "\
Exit status: 0 fine, 1 a test failed or an error was found, 2 the command could not run.

Example:
  mcp-loupe list -- node server.js"
)]
enum Cli {
    Serve(serve::Args),
    List(list::Args),
    Run(run::Args),
    Shell(shell::Args),
    Call(call::Args),
    Login(login::Args),
    Replay(replay::Args),
    Check(check::Args),
    Tap(tap::Args),
    Mock(mock::Args),
    Show(show::Args),
    View(view::Args),
    /// Print a script that completes these commands in a shell
    #[command(after_help = "Example:\n  source <(mcp-loupe completions bash)")]
    Completions {
        /// The shell to complete in
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let mut command =
        Cli::command().mut_subcommands(|command| command.mut_args(ignore_blank_variable));
    let matches = command.get_matches_mut();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let outcome = inert::refuse(&command, &matches).and_then(|()| run(cli));
    stderr::flush();
    match outcome {
        Ok(status) => status,
        // Whoever reads the output, such as `head`, has seen enough.
        Err(error) if is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            for line in format!("error: {error:#}").lines() {
                let _ = writeln!(io::stderr(), "{}", Escaped(line));
            }
            ExitCode::from(2)
        }
    }
}

fn run(cli: Cli) -> anyhow::Result<ExitCode> {
    let runtime = new_runtime()?;
    crate::text::NAMES_FLAGS.store(true, std::sync::atomic::Ordering::Relaxed);
    let outcome = runtime.block_on(async {
        match cli {
            Cli::Serve(args) => serve::run(args).await,
            Cli::List(args) => list::run(args).await,
            Cli::Run(args) => run::run(args).await,
            Cli::Shell(args) => shell::run(args).await,
            Cli::Call(args) => call::run(args).await,
            Cli::Login(args) => login::run(args).await,
            Cli::Replay(args) => replay::run(args).await,
            Cli::Check(args) => check::run(args).await,
            Cli::Tap(args) => tap::run(args).await,
            Cli::Mock(args) => mock::run(args).await,
            Cli::Show(args) => show::run(args).await,
            Cli::View(args) => view::run(args).await,
            Cli::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "mcp-loupe", &mut script);
                io::stdout().write_all(&script)?;
                Ok(ExitCode::SUCCESS)
            }
        }
    });
    // A thread may be stuck writing to a stdout that nobody reads.
    runtime.shutdown_background();
    outcome
}

/// A runtime for one thread. It finishes a burst of calls before it turns to reading and writing,
/// so that their replies leave together.
fn new_runtime() -> io::Result<Runtime> {
    const TASKS_IN_A_ROW: u32 = 255;
    Builder::new_current_thread().event_interval(TASKS_IN_A_ROW).enable_all().build()
}

/// Does `work`, unless Ctrl-C or SIGTERM comes first.
async fn unless_stopped<T>(work: impl Future<Output = T>) -> anyhow::Result<T> {
    tokio::select! {
        outcome = work => Ok(outcome),
        () = stop_signal()? => anyhow::bail!("stopped by a signal"),
    }
}

/// A host passes a setting that was left blank as an empty variable.
fn ignore_blank_variable(arg: Arg) -> Arg {
    let value = arg.get_env().and_then(std::env::var_os);
    if value.is_some_and(|value| value.is_empty()) { arg.env(None) } else { arg }
}

/// Expands a leading `~`, since a host starts its servers without a shell.
fn with_home(path: impl AsRef<Path>) -> PathBuf {
    let expanded = || Some(dirs::home_dir()?.join(path.as_ref().strip_prefix("~").ok()?));
    expanded().unwrap_or_else(|| path.as_ref().into())
}

/// Whether stdout was closed. An error about any other pipe has context added to it.
fn is_broken_pipe(error: &anyhow::Error) -> bool {
    let cause = error.chain().next().and_then(|cause| cause.downcast_ref::<io::Error>());
    cause.is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}
