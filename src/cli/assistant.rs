//! The options of the calendar, music and lights.

use std::path::Path;

use crate::Builder;

#[derive(clap::Args, Default)]
pub struct AssistantArgs {}

impl AssistantArgs {
    /// Adds the extensions that these options ask for. `data` is the folder for their defaults.
    pub fn extend(self, server: Builder, _data: &Path) -> anyhow::Result<Builder> {
        Ok(server)
    }
}
