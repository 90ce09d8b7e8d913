//! `mcp-loupe login`.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::Context;
use http::HeaderMap;
use reqwest::Url;

use super::{
    recording::RecordingArgs,
    target::endpoint,
    terminal::{open_in_browser, print_line},
    unless_stopped,
};
use crate::{
    Log,
    client::{
        Target,
        oauth::{Account, Agent, Client, refusal_of},
        remote::Remote,
    },
    traffic::{Recorder, redact::loggable},
};

/// Sign in to an HTTP server with OAuth; every command with its --url then uses that sign-in
#[derive(clap::Args)]
#[command(
    after_help = "The browser is opened through BROWSER, if that is set. Without --client-id,
mcp-loupe registers itself. `check --url URL` says why signing in fails.

Examples:
  mcp-loupe login https://example.com/mcp
  mcp-loupe login --client-id abc123 --port 8765 https://example.com/mcp
  mcp-loupe login --forget https://example.com/mcp"
)]
pub struct Args {
    /// The server's HTTP endpoint
    url: String,

    /// Remove the sign-in from this machine
    #[arg(long, conflicts_with_all = ["client_id", "scope", "port"])]
    forget: bool,

    /// The id of a client that is registered already, or the URL of a client metadata document
    #[arg(long, value_name = "ID", visible_alias = "client-metadata")]
    client_id: Option<String>,

    /// The secret of --client-id
    #[arg(long, value_name = "SECRET", env = "MCP_LOUPE_CLIENT_SECRET", hide_env_values = true)]
    client_secret: Option<String>,

    /// A scope to ask for; may be repeated [default: those that the server names]
    #[arg(long)]
    scope: Vec<String>,

    /// The port of the redirect address, http://127.0.0.1:PORT/callback [default: a free one]
    #[arg(long)]
    port: Option<u16>,

    #[command(flatten)]
    recording: RecordingArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let url = endpoint(&args.url, "the URL")?;
    let account = Account::new(&url, None).context("there is no home folder; set HOME")?;
    if args.forget {
        let was_there = account.store.remove().await.map_err(anyhow::Error::msg)?;
        print_line(if was_there { "Forgot the sign-in." } else { "There is no such sign-in." })?;
        return Ok(ExitCode::SUCCESS);
    }
    let client = Client {
        is_given: args.client_id.is_some(),
        id: args.client_id.unwrap_or_default(),
        secret: args.client_secret,
        port: args.port.unwrap_or(0),
        ..Client::default()
    };
    let recorder = Recorder::start(Log { silent: true, ..args.recording.start() })?;
    let remote = Remote { url: url.clone(), headers: HeaderMap::new(), account: None };
    let signing_in = async {
        let refusal = refusal_of(Target::Url(remote.into()), Some(recorder.clone())).await?;
        let agent = Agent::alone(&url, Some(recorder.shared_conversation()));
        let signing_in = account.sign_in(&agent, refusal.as_ref(), client, &args.scope, browse);
        signing_in.await.map_err(anyhow::Error::msg)
    };
    let outcome = unless_stopped(signing_in).await.flatten();
    recorder.finish();
    let (issuer, scopes) = outcome?;
    let scopes = if scopes.is_empty() { "its default scopes".into() } else { scopes.join(" ") };
    print_line(&loggable(&format!("Signed in at {issuer}, having asked for {scopes}.")))?;
    Ok(ExitCode::SUCCESS)
}

/// Prints the address, for a machine without a browser, and tries to open it.
pub fn browse(url: &Url) {
    let _ = writeln!(io::stderr(), "To sign in, open this address in a browser:\n{url}");
    open_in_browser(url.as_str());
}
