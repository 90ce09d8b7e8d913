//! The option that makes `serve`, `mock` and `tap` misbehave.

use crate::fault::{FORMS, Faults};

const HELP: &str =
    "Misbehave on purpose, as in tools/call:delay=2s; repeat it, or put ; between rules";

#[derive(clap::Args)]
#[command(next_help_heading = "Faults")]
pub struct FaultArgs {
    #[arg(long, value_name = "RULE", env = "MCP_LOUPE_FAULT", value_delimiter = ';')]
    #[arg(help = HELP, long_help = format!("{HELP}\n\n{FORMS}"))]
    fault: Vec<String>,
}

impl FaultArgs {
    /// Call it after the log has started, so that its warnings are shown.
    pub fn faults(&self, listens_on_http: bool) -> anyhow::Result<Option<Faults>> {
        Faults::parse(&self.fault, listens_on_http).map_err(anyhow::Error::msg)
    }
}
