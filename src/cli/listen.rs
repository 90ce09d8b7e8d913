//! How `serve` and `mock` listen.

use std::process::ExitCode;

use super::{http::HttpArgs, recording::RecordingArgs};
use crate::{Builder, protocol::MAX_FRAME_BYTES};

#[derive(clap::Args)]
pub struct ListenArgs {
    /// Refuse a frame or HTTP body that is larger than this
    #[arg(long, value_name = "BYTES", env = "MCP_LOUPE_MAX_FRAME_BYTES", default_value_t = MAX_FRAME_BYTES)]
    max_frame_bytes: usize,

    #[command(flatten)]
    recording: RecordingArgs,

    #[command(flatten)]
    http: HttpArgs,
}

impl ListenArgs {
    pub async fn serve(self, server: Builder) -> anyhow::Result<ExitCode> {
        let server = server.max_frame_bytes(self.max_frame_bytes).build()?;
        server.serve_stdio(self.recording.start()).await?;
        Ok(ExitCode::SUCCESS)
    }
}
