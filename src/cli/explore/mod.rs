//! What `call`, `list`, `run` and `shell` share: their options, and a session at a terminal.

pub mod arguments;
pub mod completion;
mod console;
mod frontend;
pub mod listing;
mod questions;
pub mod result;
mod session;
mod stderr_view;

use std::time::Duration;

use anstyle::{AnsiColor, Style};

use self::questions::AnswerArgs;
pub use self::session::{Mode, Session};
use super::{
    builtin::BuiltinArgs,
    recording::RecordingArgs,
    target::{TargetArgs, seconds},
};
use crate::Revision;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default().bold();
const YELLOW: Style = AnsiColor::Yellow.on_default();

#[derive(clap::Args)]
#[command(mut_args = hide_assistant)]
pub struct SessionArgs {
    /// Speak this revision, such as 2025-11-25, instead of finding out what the server speaks
    #[arg(long)]
    pub revision: Option<Revision>,

    /// How long to wait for a reply; progress starts the wait anew
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    timeout: Duration,

    /// Show every envelope on stderr, and all that the server writes there
    #[arg(long, short)]
    verbose: bool,

    #[command(flatten)]
    target: TargetArgs,

    #[command(flatten)]
    pub answers: AnswerArgs,

    #[command(flatten)]
    recording: RecordingArgs,

    #[command(flatten)]
    builtin: BuiltinArgs,
}

/// The options for calendars, music and lights work here too, but `serve --help` describes them.
fn hide_assistant(arg: clap::Arg) -> clap::Arg {
    if arg.get_help_heading() == Some("Assistant") { arg.hide(true) } else { arg }
}

/// The name that a misspelled one most likely stands for.
fn nearest<'a>(wrong: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |name: &str| crate::text::clip(name, 200).to_lowercase().replace(['-', '_'], "");
    let wrong = plain(wrong);
    let likeness = |name: &str| {
        let name = plain(name);
        let is_part = wrong.len() > 2 && name.contains(&wrong);
        strsim::normalized_damerau_levenshtein(&wrong, &name).max(if is_part { 0.6 } else { 0.0 })
    };
    let scored = names.map(|name| (likeness(name), name)).filter(|(score, _)| *score >= 0.6);
    scored.min_by(|one, other| other.0.total_cmp(&one.0)).map(|(_, name)| name)
}
