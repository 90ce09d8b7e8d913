//! `mcp-loupe call`.

use std::{io, process::ExitCode};

use anyhow::{anyhow, bail};

use super::{
    explore::{Mode, Session, SessionArgs},
    target::HOW_TO_NAME,
    terminal::print_line,
};
use crate::{
    Revision,
    protocol::{
        Envelope, code,
        json::{self, Kind, RawValue},
    },
};

/// Send one request and print the reply; to the built-in server unless a target is given
#[derive(clap::Args)]
#[command(
    after_help = r#"The result or error goes to stdout, and the envelopes both ways to stderr.
The exit status is 1 for an error, a result with isError, or an error-level finding.
`list` and `run` show the same things for a person.

Examples:
  mcp-loupe call tools/call '{"name":"add_note","arguments":{"title":"Shopping","body":"Milk"}}'
  mcp-loupe call tools/list -- python server.py
  mcp-loupe call initialize --url http://127.0.0.1:8000/mcp"#
)]
pub struct Args {
    /// The method, such as tools/list
    method: String,

    /// The params, as a JSON object; - reads them from standard input
    #[arg(value_name = "JSON")]
    params: Option<String>,

    #[command(flatten)]
    session: SessionArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let params = match args.params.as_deref() {
        Some("-") => params(&io::read_to_string(io::stdin())?)?,
        given => params(given.unwrap_or("{}"))?,
    };
    let (method, has_answers) = (&*args.method, !args.session.answers.capabilities().is_empty());
    let work = async |session: &mut Session| {
        let Session { dialogue, console, revision, .. } = &*session;
        dialogue.open_for(method, *revision).await?;
        let reply = match method {
            "initialize" => {
                dialogue.initialize(revision.unwrap_or(Revision::LATEST_HANDSHAKE), &params).await?
            }
            _ if method.starts_with("notifications/") => {
                dialogue.notify(method, &params)?;
                return dialogue.end().await.map_or(Ok(true), |refusal| Err(refusal.into()));
            }
            _ if has_answers => dialogue.call(method, &params).await?,
            // A result that asks for input is then the reply.
            _ => dialogue.request_with_headers(method, &params).await?,
        };
        session.settle().await;
        print_line(&json::pretty(reply.json.get()))?;
        if reply.error_code() == Some(code::MISSING_CAPABILITY) {
            console.note("`call` declares only what --answer, --sample or --root stands for");
        }
        Ok(!reply.is_failure())
    };
    Session::new(args.session, Mode::Call)?.run(work).await
}

/// Checks the params as they were typed. An error does not repeat them: they may hold a secret.
pub fn params(text: &str) -> anyhow::Result<String> {
    const EXAMPLE: &str = r#"'{"name":"echo","arguments":{"message":"hi"}}'"#;
    let text = text.trim_start_matches('\u{feff}').trim();
    let value = RawValue::parse(text).map_err(|error| {
        let hint = match text.chars().next() {
            Some('{') if text.contains(['“', '”']) => "use straight quotes, not curly ones",
            Some('{' | '\'') if !text.contains('"') || text.starts_with('\'') => {
                "keys and strings need double quotes, which the shell may have taken away"
            }
            Some('{' | '[') | None => "give one object in single quotes",
            _ => &format!("{HOW_TO_NAME}; for params, give one object in single quotes"),
        };
        anyhow!("the params are not JSON: {error}\n{hint}, as in {EXAMPLE}")
    })?;
    let envelope = Envelope::new(value);
    let mistake = match (Kind::of(value), envelope.json.member("_meta").map(|it| it.kind())) {
        _ if envelope.message().is_ok() => "that is a whole message; give only its params",
        (Kind::Object, None | Some(Kind::Object)) => return Ok(text.into()),
        (Kind::Object, _) => "`_meta` is not an object; make it one, or leave it out",
        (kind, _) => &format!("the params are {kind}; give an object"),
    };
    bail!("{mistake}, as in {EXAMPLE}")
}
