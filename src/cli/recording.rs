//! The options of the commands that record traffic.

use std::path::PathBuf;

use clap::builder::BoolishValueParser;
use tracing::level_filters::LevelFilter;

use super::with_home;
use crate::{Log, traffic::stderr};

#[derive(clap::Args)]
#[command(next_help_heading = "Recording")]
pub struct RecordingArgs {
    /// Append the capture to this file instead of starting one in the capture folder
    #[arg(long, value_name = "FILE", env = "MCP_LOUPE_LOG")]
    pub log: Option<PathBuf>,

    /// The capture folder [default: mcp-loupe/captures in the platform's state folder]
    #[arg(long, value_name = "DIR", env = "MCP_LOUPE_LOG_DIR")]
    log_dir: Option<PathBuf>,

    /// Record secrets as they are instead of masking them
    #[arg(long, env = "MCP_LOUPE_NO_REDACT", value_parser = BoolishValueParser::new())]
    no_redact: bool,

    /// Log no traffic to stderr; RUST_LOG is the finer control
    #[arg(long, short, env = "MCP_LOUPE_QUIET", value_parser = BoolishValueParser::new())]
    pub quiet: bool,

    /// The built-in server's settings, for the capture's header; `None` for any other server.
    #[arg(skip)]
    pub server: Option<serde_json::Value>,
}

impl RecordingArgs {
    /// Starts the log on stderr, and says where the capture goes.
    pub fn start(self) -> Log {
        stderr::install(if self.quiet { LevelFilter::OFF } else { LevelFilter::INFO });
        let (file, folder) = (self.log.map(with_home), self.log_dir.map(with_home));
        let log = file.map(Log::file).or(folder.map(Log::folder)).unwrap_or_default();
        Log { server: self.server, unmasked: self.no_redact, ..log }
    }
}
