//! How `serve` and `mock` listen.

use std::{path::PathBuf, process::ExitCode};

use anyhow::ensure;

use super::{
    fault::FaultArgs,
    http::{HttpArgs, secret},
    recording::RecordingArgs,
};
use crate::{Builder, HttpOptions, protocol::MAX_FRAME_BYTES};

const SHORTEST_STATE_KEY: usize = 32;

#[derive(clap::Args)]
pub struct ListenArgs {
    /// Refuse a frame or HTTP body that is larger than this
    #[arg(long, value_name = "BYTES", env = "MCP_LOUPE_MAX_FRAME_BYTES", default_value_t = MAX_FRAME_BYTES)]
    max_frame_bytes: usize,

    /// Sign request state with the key in this file, which instances behind a balancer must share;
    /// MCP_LOUPE_STATE_KEY can hold the key instead [default: a random key]
    #[arg(long, value_name = "FILE", env = "MCP_LOUPE_STATE_KEY_FILE")]
    state_key_file: Option<PathBuf>,

    #[command(flatten)]
    pub recording: RecordingArgs,

    #[command(flatten)]
    pub http: HttpArgs,

    #[command(flatten)]
    fault: FaultArgs,
}

impl ListenArgs {
    pub async fn serve(self, mut server: Builder) -> anyhow::Result<ExitCode> {
        if let Some(key) = secret(self.state_key_file.as_deref(), "MCP_LOUPE_STATE_KEY")? {
            let key = key.trim_start_matches('\u{feff}').trim();
            ensure!(
                key.len() >= SHORTEST_STATE_KEY,
                "the state key is shorter than {SHORTEST_STATE_KEY} characters; \
                 `openssl rand -hex 32` makes one"
            );
            server = server.state_key(key);
        }
        let server = server.max_frame_bytes(self.max_frame_bytes).build()?;
        let log = self.recording.start();
        let listening = self.http.options()?;
        let faults = self.fault.faults(listening.is_some())?;
        match listening {
            Some(options) => server.serve_http(HttpOptions { faults, ..options }, log).await?,
            None => server.serve_stdio_with(faults, log).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
