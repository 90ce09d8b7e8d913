//! The command line: each command parses, calls the library and renders.

mod check;
mod show;
mod view;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Check(check::Args),
    Show(show::Args),
    View(view::Args),
}

/// Runs the command that the process was started with.
#[tokio::main(flavor = "current_thread")]
pub async fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Check(args) => check::run(args).await,
        Command::Show(args) => show::run(args).await,
        Command::View(args) => view::run(args).await,
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}
