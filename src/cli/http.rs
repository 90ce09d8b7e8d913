//! The options of listening on HTTP.

#[derive(clap::Args)]
pub struct HttpArgs {}
