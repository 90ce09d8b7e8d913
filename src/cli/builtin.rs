//! The built-in server and its options.

use std::{
    fs::File,
    io::BufReader,
    path::{Path, PathBuf},
};

use anyhow::Context;
use clap::builder::BoolishValueParser;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{assistant::AssistantArgs, with_home};
use crate::{
    Builder, Server,
    extensions::{Debugging, Notes, Testkit},
    server::PAGE_SIZE,
    traffic::Reader,
};

const RELEASE: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
#[command(next_help_heading = "Built-in server")]
pub struct BuiltinArgs {
    /// The notes folder; NOTES_DIR works too [default: mcp-loupe/notes in the platform's data folder]
    #[arg(long, value_name = "DIR", env = "MCP_LOUPE_NOTES_DIR")]
    notes_dir: Option<PathBuf>,

    #[command(flatten)]
    settings: Settings,

    #[command(flatten)]
    assistant: AssistantArgs,
}

/// What a capture's header notes of the server, so that `replay` can set it up the same way.
#[derive(clap::Args, Clone, Copy, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    /// Add the tools, resources and prompts that exercise each protocol feature
    #[arg(long, env = "MCP_LOUPE_TESTKIT", value_parser = BoolishValueParser::new())]
    testkit: bool,

    /// How many items a page of a list has
    #[arg(long, value_name = "N", env = "MCP_LOUPE_PAGE_SIZE", default_value_t = PAGE_SIZE)]
    page_size: usize,
}

/// The settings for a fixture whose header has none.
impl Default for Settings {
    fn default() -> Self {
        Self { testkit: true, page_size: PAGE_SIZE }
    }
}

impl BuiltinArgs {
    /// The settings to note in the header of a capture.
    pub fn settings(&self) -> Value {
        json!(self.settings)
    }

    /// The server on the user's own data.
    pub fn builder(self) -> anyhow::Result<Builder> {
        let data = dirs::data_dir().map(|data| data.join("mcp-loupe"));
        let alias = std::env::var_os("NOTES_DIR").filter(|dir| !dir.is_empty()).map(PathBuf::from);
        let notes = self.notes_dir.or(alias).map(with_home);
        let notes = notes
            .or_else(|| Some(data.as_ref()?.join("notes")))
            .context("there is no home folder; set HOME, or give --notes-dir and --calendar")?;
        let server = core(&notes, self.settings, RELEASE);
        self.assistant.extend(server, &data.unwrap_or(notes)).map_err(anyhow::Error::msg)
    }
}

/// The server for a fixture: set up as its header says, and with its data in `scratch` whatever
/// the environment says.
pub fn for_fixture(fixture: &Path, scratch: &Path) -> anyhow::Result<Server> {
    let mut reader = Reader::new(BufReader::new(File::open(fixture)?));
    // The header stands before the first entry. A mistake in the file is for the replay to report.
    reader.next();
    let header = reader.header();
    // Replies name the server's version, and a recording should outlast an upgrade.
    let release = header["release"].as_str().unwrap_or(RELEASE);
    let server = core(&scratch.join("notes"), noted_settings(header)?, release);
    Ok(AssistantArgs::default().extend(server, scratch).map_err(anyhow::Error::msg)?.build()?)
}

fn noted_settings(header: &Value) -> anyhow::Result<Settings> {
    let example = r#"write it like {"loupe":1,"server":{"testkit":true,"page_size":100}}"#;
    let mut keys = header.as_object().into_iter().flat_map(|members| members.keys());
    let stray = keys.find(|key| !["loupe", "server", "comment"].contains(&key.as_str()));
    if let Some(key) = stray.filter(|_| header["release"].is_null() && header["pid"].is_null()) {
        anyhow::bail!("its header has the unknown field {key:?}; {example}");
    }
    let settings = Option::deserialize(&header["server"]).map(Option::unwrap_or_default);
    settings.map_err(|error| anyhow::anyhow!("its header cannot be read ({error}); {example}"))
}

fn core(notes: &Path, settings: Settings, release: &str) -> Builder {
    Server::builder("mcp-loupe", release)
        .page_size(settings.page_size)
        .with(Debugging)
        .with(Notes::new(notes))
        .with(settings.testkit.then_some(Testkit))
}
