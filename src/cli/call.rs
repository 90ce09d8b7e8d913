//! `mcp-loupe call`.

use std::{io, process::ExitCode, sync::Arc, time::Duration};

use anyhow::{Context, anyhow, bail};
use serde_json::value::RawValue;

use super::{
    builtin::BuiltinArgs,
    diagnostics::print_line,
    recording::RecordingArgs,
    target::{HOW_TO_NAME, TargetArgs, seconds},
};
use crate::{
    Revision,
    client::{Dialogue, Failure, Frontend, Reply, Target},
    protocol::{
        Envelope,
        json::{self, Kind},
    },
    text::is_unsafe,
    traffic::Recorder,
    transport::stop_signal,
};

/// Send one request and print the reply; to the built-in server unless a target is given
#[derive(clap::Args)]
#[command(
    after_help = r#"The result or error goes to stdout, and the envelopes both ways to stderr.
The exit status is 1 for an error, or a result with isError.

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

    /// Speak this revision, such as 2025-11-25, instead of finding out what the server speaks
    #[arg(long)]
    revision: Option<Revision>,

    /// How long to wait for a reply
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    timeout: Duration,

    #[command(flatten)]
    target: TargetArgs,

    #[command(flatten)]
    recording: RecordingArgs,

    #[command(flatten)]
    builtin: BuiltinArgs,
}

pub async fn run(mut args: Args) -> anyhow::Result<ExitCode> {
    let params = match args.params.as_deref() {
        Some("-") => params(&io::read_to_string(io::stdin())?)?,
        given => params(given.unwrap_or("{}"))?,
    };
    let target = args.target.target()?;
    args.recording.server = target.is_none().then(|| args.builtin.settings());
    let log = args.recording.start().whole_frames();
    let target = match target {
        Some(target) => target,
        None => Target::Server(args.builtin.builder()?.build()?),
    };
    let (stop, recorder) = (stop_signal()?, Recorder::start(log)?);
    let dialogue = Dialogue::new(target, Some(recorder.clone()), args.timeout, Arc::new(Incapable));
    let outcome = tokio::select! {
        outcome = send(&dialogue, args.revision, &args.method, &params) => Some(outcome),
        () = stop => None,
    };
    dialogue.end().await;
    recorder.finish();
    let Some(reply) = outcome.context("stopped by a signal")?? else {
        return Ok(ExitCode::SUCCESS);
    };
    print_line(&pretty(reply.json.get()))?;
    Ok(u8::from(reply.is_failure()).into())
}

struct Incapable;

impl Frontend for Incapable {
    fn capabilities(&self) -> serde_json::Value {
        serde_json::json!({})
    }
}

/// Opens a conversation in which `method` exists, and sends it. A notification has no reply.
async fn send(
    dialogue: &Dialogue,
    revision: Option<Revision>,
    method: &str,
    params: &str,
) -> Result<Option<Reply>, Failure> {
    if method == "initialize" {
        return dialogue
            .initialize(revision.unwrap_or(Revision::LATEST_HANDSHAKE), params)
            .await
            .map(Some);
    }
    dialogue.open_for(method, revision).await?;
    if method.starts_with("notifications/") {
        return dialogue.notify(method, params).map(|()| None);
    }
    dialogue.request_with_headers(method, params).await.map(Some)
}

/// Checks the params as they were typed. An error does not repeat them: they may hold a secret.
fn params(text: &str) -> anyhow::Result<String> {
    const EXAMPLE: &str = r#"'{"name":"echo","arguments":{"message":"hi"}}'"#;
    let text = text.trim_start_matches('\u{feff}').trim();
    let value: &RawValue = serde_json::from_str(text).map_err(|error| {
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
    let mistake = match (Kind::of(value), envelope.members.get("_meta").map(Kind::of)) {
        _ if envelope.message().is_ok() => "that is a whole message; give only its params",
        (Kind::Object, None | Some(Kind::Object)) => return Ok(text.into()),
        (Kind::Object, _) => "`_meta` is not an object; make it one, or leave it out",
        (kind, _) => &format!("the params are {kind}; give an object"),
    };
    bail!("{mistake}, as in {EXAMPLE}")
}

/// Indents JSON with its numbers and keys as they are, and escapes what a terminal would act on.
fn pretty(json: &str) -> String {
    let json = json::compact(json);
    let mut text = String::new();
    for json::Line { depth, key, rest } in json::lines(&json) {
        if !text.is_empty() {
            text.push('\n');
        }
        text += &"  ".repeat(depth);
        let gap = if key.is_empty() { "" } else { " " };
        for c in [&json[key], gap, &json[rest]].into_iter().flat_map(str::chars) {
            if is_unsafe(c) {
                text += &format!("\\u{:04x}", u32::from(c));
            } else {
                text.push(c);
            }
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pretty_json_is_laid_out_as_usual_and_means_the_same() {
        let mut rng = fastrand::Rng::with_seed(9);
        for _ in 0..2000 {
            let value = json::tests::arbitrary(&mut rng, 4);
            let text = pretty(&value.to_string());
            assert_eq!(serde_json::from_str::<serde_json::Value>(&text).unwrap(), value);
            if !value.to_string().contains(is_unsafe) {
                assert_eq!(text, format!("{value:#}"));
            }
        }
    }

    #[test]
    fn pretty_json_keeps_numbers_and_escapes_controls() {
        assert_eq!(pretty("[1e999, \"\u{9b}2J\"]"), "[\n  1e999,\n  \"\\u009b2J\"\n]");
    }
}
