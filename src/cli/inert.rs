//! Refuses an option that was typed, but cannot take effect.
//!
//! clap's own `requires` and `conflicts_with` would also refuse a variable, which may be set for
//! another command.

use anyhow::bail;
use clap::{Arg, ArgMatches, Command, parser::ValueSource};

/// Options that have no effect in some circumstance.
struct Inert {
    /// Their ids, or their heading in the help.
    options: &'static [&'static str],
    when: When,
    /// Ends the sentence "… has no effect".
    reason: &'static str,
}

enum When {
    /// This option or group is typed too.
    With(&'static str),
    /// The command has this option or group, and it is neither typed nor set by a variable.
    Without(&'static str),
}

const INERT: [Inert; 9] = [
    Inert {
        options: &["Built-in server", "Assistant"],
        when: When::With("TargetArgs"),
        reason: "on another server; leave it out, or put it after `--` if it is that server's",
    },
    Inert { options: &["HTTP"], when: When::Without("http"), reason: "on stdio; add --http" },
    Inert {
        options: &["Live server"],
        when: When::Without("TargetArgs"),
        reason: "without a live server; leave it out, or name one",
    },
    Inert { options: &["log_dir"], when: When::With("log"), reason: "with --log; give only one" },
    Inert { options: &["log_dir"], when: When::With("file"), reason: "with a FILE; give only one" },
    Inert {
        options: &["calendar_refresh"],
        when: When::Without("calendar"),
        reason: "without a feed; add --calendar",
    },
    Inert {
        options: &["hue_fingerprint", "hue_ca"],
        when: When::Without("hue_bridge"),
        reason: "without a bridge; add --hue-bridge and --hue-key",
    },
    Inert {
        options: &["oauth_resource", "oauth_scope"],
        when: When::Without("oauth_issuer"),
        reason: "without an issuer; add --oauth-issuer",
    },
    Inert { options: &["hue_id"], when: When::Without("hue_ca"), reason: "without --hue-ca" },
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
    for Inert { options, when, reason } in INERT {
        let applies = match when {
            When::With(other) => is_typed(other),
            When::Without(other) => has(other) && !matches.contains_id(other),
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
