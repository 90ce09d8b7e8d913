//! The built-in server and its options.

use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::builder::BoolishValueParser;

use super::{assistant::AssistantArgs, with_home};
use crate::{
    Builder, Server,
    extensions::{Debugging, Notes, Testkit},
};

#[derive(clap::Args)]
#[command(next_help_heading = "Built-in server")]
pub struct BuiltinArgs {
    /// The notes folder; NOTES_DIR works too [default: mcp-loupe/notes in the platform's data folder]
    #[arg(long, value_name = "DIR", env = "MCP_LOUPE_NOTES_DIR")]
    notes_dir: Option<PathBuf>,

    /// Add the tools, resources and prompts that exercise each protocol feature
    #[arg(long, env = "MCP_LOUPE_TESTKIT", value_parser = BoolishValueParser::new())]
    testkit: bool,

    /// How many items a page of a list has
    #[arg(long, value_name = "N", env = "MCP_LOUPE_PAGE_SIZE", default_value = "500")]
    page_size: std::num::NonZeroUsize,

    #[command(flatten)]
    assistant: AssistantArgs,
}

impl BuiltinArgs {
    /// The server on the user's own data.
    pub fn builder(self) -> anyhow::Result<Builder> {
        let data = || {
            let data = dirs::data_dir()
                .context("there is no home folder; set HOME, or give --notes-dir and --calendar");
            data.map(|data| data.join("mcp-loupe"))
        };
        let named = self.notes_dir.or_else(|| {
            std::env::var_os("NOTES_DIR").filter(|dir| !dir.is_empty()).map(PathBuf::from)
        });
        let notes =
            named.map(with_home).map_or_else(|| data().map(|data| data.join("notes")), Ok)?;
        let server = core(&notes, self.testkit).page_size(self.page_size.get());
        self.assistant.extend(server, &data().unwrap_or(notes))
    }
}

/// The server for fixtures: with the test kit, and with its data in `scratch` whatever the
/// environment says.
pub fn on_scratch_data(scratch: &Path) -> anyhow::Result<Server> {
    let server = core(&scratch.join("notes"), true);
    Ok(AssistantArgs::default().extend(server, scratch)?.build()?)
}

fn core(notes: &Path, testkit: bool) -> Builder {
    Server::builder("mcp-loupe", env!("CARGO_PKG_VERSION"))
        .with(Debugging)
        .with(Notes::new(notes))
        .with(testkit.then_some(Testkit))
}
