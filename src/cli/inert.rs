//! Refuses an option that was typed, but cannot take effect.
//!
//! clap's own `requires` and `conflicts_with` would also refuse a variable, which may be set for
//! another command.

use anyhow::bail;
use clap::{Arg, ArgMatches, Command, parser::ValueSource};

use self::When::{With, Without};

enum When {
    /// This option or group is typed too.
    With(&'static str),
    /// The command has this option or group, and it is neither typed nor set by a variable.
    Without(&'static str),
}

/// The ids of options or their heading in the help, when they are inert, and the end of the sentence
/// "… has no effect".
const INERT: [(&[&str], When, &str); 10] = [
    (
        &["Built-in server", "Assistant"],
        With("TargetArgs"),
        "on another server; leave it out, or put it after `--` if it is that server's",
    ),
    (&["HTTP"], Without("http"), "on stdio; add --http"),
    (&["Live server"], Without("TargetArgs"), "without a live server; leave it out, or name one"),
    (&["log_dir"], With("log"), "with --log; give only one"),
    (&["log_dir"], With("file"), "with a FILE; give only one"),
    (&["calendar_refresh"], Without("calendar"), "without a feed; add --calendar"),
    (
        &["hue_fingerprint", "hue_ca"],
        Without("hue_bridge"),
        "without a bridge; add --hue-bridge and --hue-key",
    ),
    (&["hue_id"], Without("hue_ca"), "without --hue-ca"),
    (
        &["oauth_resource", "oauth_scope"],
        Without("oauth_issuer"),
        "without an issuer; add --oauth-issuer",
    ),
    (&["client_secret"], Without("client_id"), "without its client; add --client-id"),
];

/// Checks the options of the subcommand that `matches` names.
pub fn refuse(command: &Command, matches: &ArgMatches) -> anyhow::Result<()> {
    let Some((name, matches)) = matches.subcommand() else { return Ok(()) };
    let Some(command) = command.find_subcommand(name) else { return Ok(()) };
    let has = |id: &str| {
        command.get_arguments().any(|it| it.get_id() == id)
            || command.get_groups().any(|it| it.get_id() == id)
    };
    let is_typed = |id: &str| has(id) && matches.value_source(id) == Some(ValueSource::CommandLine);
    for (options, when, reason) in INERT {
        let applies = match when {
            With(other) => is_typed(other),
            Without(other) => has(other) && !matches.contains_id(other),
        };
        let is_listed = |arg: &&Arg| {
            let names = [Some(arg.get_id().as_str()), arg.get_help_heading()];
            names.into_iter().flatten().any(|name| options.contains(&name))
        };
        let mut listed = command.get_arguments().filter(is_listed);
        if applies && let Some(arg) = listed.find(|arg| is_typed(arg.get_id().as_str())) {
            bail!("--{} has no effect {reason}", arg.get_long().unwrap_or_default());
        }
    }
    Ok(())
}
