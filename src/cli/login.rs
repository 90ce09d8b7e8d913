//! `mcp-loupe login`.

use std::{
    env,
    io::{self, Write},
    path::Path,
    process::{ExitCode, Stdio},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, anyhow, bail};
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use reqwest::Url;

use super::{diagnostics::print_line, recording::RecordingArgs, target::endpoint};
use crate::{
    Log,
    client::{
        Dialogue, Failure, Frontend, Target,
        oauth::{Account, Agent, Client},
        remote::Remote,
    },
    protocol::Entry,
    traffic::{Recorder, redact::loggable},
    transport::stop_signal,
};

const REPLY_TIMEOUT: Duration = Duration::from_secs(30);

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
        let was_there = account.forget().await.map_err(anyhow::Error::msg)?;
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
    let target = Target::Url(Remote::at(url.clone()).into());
    let signing_in = async {
        let refusal = refusal_of(target, Some(recorder.clone())).await?;
        let agent = Agent::alone(&url, Some(recorder.shared_conversation()));
        let signing_in = account.sign_in(&agent, refusal.as_ref(), client, &args.scope, browse);
        signing_in.await.map_err(anyhow::Error::msg)
    };
    let outcome = tokio::select! {
        outcome = signing_in => outcome,
        () = stop_signal()? => Err(anyhow!("stopped by a signal")),
    };
    recorder.finish();
    let (issuer, scopes) = outcome?;
    let scopes = if scopes.is_empty() { "its default scopes".into() } else { scopes.join(" ") };
    print_line(&loggable(&format!("Signed in at {issuer}, having asked for {scopes}.")))?;
    Ok(ExitCode::SUCCESS)
}

/// Keeps the headers of a 401.
#[derive(Default)]
struct Refusal(Mutex<Option<HeaderMap>>);

impl Frontend for Refusal {
    fn watch(&self, entry: &Entry) {
        let http = entry.http.as_ref().filter(|it| it.status == Some(StatusCode::UNAUTHORIZED));
        http.inspect(|http| *self.0.lock() = Some(http.headers.clone()));
    }
}

/// Opens a conversation, and gives the headers with which the server asks for a token. Some servers
/// ask only once a tool is called.
pub async fn refusal_of(
    target: Target,
    recorder: Option<Recorder>,
) -> anyhow::Result<Option<HeaderMap>> {
    let refusal = Arc::<Refusal>::default();
    let dialogue = Dialogue::new(target, recorder, REPLY_TIMEOUT, refusal.clone());
    let opened = dialogue.open(None).await;
    dialogue.end().await;
    match (refusal.0.lock().take(), opened) {
        (None, Err(failure @ (Failure::Disconnected(_) | Failure::Timeout(_)))) => bail!(failure),
        (headers, _) => Ok(headers),
    }
}

/// Prints the address, for a machine without a browser, and tries to open it.
pub fn browse(url: &Url) {
    let _ = writeln!(io::stderr(), "To sign in, open this address in a browser:\n{url}");
    let opened = match env::var("BROWSER") {
        Ok(browser) if !browser.trim().is_empty() => start(&browser, url),
        _ => open::that_detached(url.as_str()),
    };
    if let Err(error) = opened {
        let _ = writeln!(io::stderr(), "note: no browser could be started: {error}");
    }
}

/// Starts `browser` with no shell. The address takes the place of `%s`, or comes last.
fn start(browser: &str, url: &Url) -> io::Result<()> {
    let mut words = match Path::new(browser).is_file() {
        true => vec![browser.to_owned()],
        false => shell_words::split(browser).map_err(io::Error::other)?,
    };
    match words.iter_mut().skip(1).find(|word| *word == "%s") {
        Some(word) => *word = url.to_string(),
        None => words.push(url.to_string()),
    }
    let mut command = tokio::process::Command::new(&words[0]);
    // Under `tap`, stdin and stdout carry the protocol.
    command.args(&words[1..]).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command.spawn().map(drop)
}
