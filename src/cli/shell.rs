//! `mcp-loupe shell`.

use std::{fs, io, path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Context, anyhow, bail};
use rustyline::error::ReadlineError;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{
    call,
    explore::{Mode, Session, SessionArgs, completion::Completions, listing, result},
    list,
    run::{Invocation, OutputArgs},
    terminal::{BOLD, DIM, print_line},
};
use crate::{
    client::{Failure, Reply, ReplyResult, catalog::Kind},
    protocol::json::{self, RawBuf},
    text::as_lines,
    traffic::redact::Redactor,
};

const HELP: &str = "\
TOOL [NAME=VALUE]...     Call a tool, as `mcp-loupe run` does; the same goes for a prompt or a URI
list [KIND [NAME]]       Show the tools, prompts, resources or templates, or explain one
help NAME                Explain one of them
$.PATH                   Show a field of the last result; as a VALUE, use it: id=$.items[0].id
call METHOD [JSON]       Send a raw request or notification
watch URI                Be told when a resource changes
run NAME ...             Run something that has the name of one of these commands
exit                     End the conversation, as Ctrl-D does; Ctrl-C cancels a call";

/// How long `watch` waits for a refusal, since a stateless server does not reply to agree.
const WATCH_WAIT: Duration = Duration::from_millis(100);

/// Explore a server in one conversation, at a prompt or from a script on standard input
#[derive(clap::Args)]
#[command(after_help = format!("Commands:\n{}

Without a target, it talks to the built-in server.

Examples:
  mcp-loupe shell -- python tickets.py
  mcp-loupe shell --log fixtures/tickets.jsonl -- python tickets.py < script.txt", textwrap::indent(HELP, "  ")))]
pub struct Args {
    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    session: SessionArgs,
}

struct Shell {
    output: OutputArgs,
    /// The result of the last call that was sent, if that succeeded.
    last: Option<Reply>,
    has_failed: bool,
    /// Sees each line and result, to know a secret that is typed again under a harmless name.
    secrets: Redactor,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut session = Session::new(args.session, Mode::Shell)?;
    let (output, secrets) = (args.output, Redactor::default());
    let mut shell = Shell { output, last: None, has_failed: false, secrets };
    if !session.console.has_terminal() {
        return session.run(async |session| shell.run_script(session).await).await;
    }
    let outcome = shell.converse(&mut session).await;
    session.end(outcome).await
}

impl Shell {
    /// A call that fails does not stop the script, but a line that cannot be run does.
    async fn run_script(&mut self, session: &mut Session) -> anyhow::Result<bool> {
        connect(session).await?;
        let (mut lines, mut number) = (BufReader::new(tokio::io::stdin()).lines(), 0);
        while let Some(line) = lines.next_line().await.context("cannot read the script")? {
            number += 1;
            let outcome = self.execute(session, &line).await;
            if session.tolerate(outcome.with_context(|| format!("line {number}")))? == Some(false) {
                break;
            }
        }
        Ok(!self.has_failed)
    }

    async fn converse(&mut self, session: &mut Session) -> anyhow::Result<bool> {
        unless_interrupted(connect(session)).await?;
        let (console, history) = (session.console.clone(), history_file());
        let (name, revision) = (session.dialogue.server_name(), session.dialogue.revision());
        let advice = "Try list, help and Tab; Ctrl-D ends.";
        console.print(&format!("{BOLD}{name}{BOLD:#} {DIM}({revision}). {advice}{DIM:#}"));
        if let Some(file) = history.clone() {
            let _ = console.with_editor(move |editor| editor.load_history(&file)).await;
        }
        let mut readable = Kind::ALL.to_vec();
        loop {
            let completions = unless_interrupted(completions(session, &mut readable)).await.ok();
            session.settle().await;
            let reading = console.with_editor(move |editor| {
                editor.set_helper(completions);
                let text = editor.readline("> ");
                editor.set_helper(None);
                text
            });
            let text = match reading.await {
                Err(ReadlineError::Interrupted) => continue,
                Err(ReadlineError::Eof) => return Ok(true),
                text => text?,
            };
            if !holds_secret(&text, &mut self.secrets) {
                let (entry, file) = (text.clone(), history.clone());
                let adding = console.with_editor(move |editor| {
                    editor.add_history_entry(entry)?;
                    file.map_or(Ok(()), |file| editor.append_history(&file))
                });
                // A history that cannot be kept is no reason to stop.
                let _ = adding.await;
            }
            // Pasted text may have several lines.
            for line in text.lines() {
                match unless_interrupted(self.execute(session, line)).await {
                    Ok(true) => {}
                    Ok(false) => return Ok(true),
                    Err(error) => {
                        recover(session, error).await;
                        break;
                    }
                }
            }
        }
    }

    /// Does what one line says. False if that is to stop.
    async fn execute(&mut self, session: &mut Session, line: &str) -> anyhow::Result<bool> {
        let line = line.trim_start_matches('\u{feff}').trim();
        // The JSON of a raw request needs no quotes.
        let words: Vec<String> = match line.split_once(char::is_whitespace) {
            Some(("call", rest)) => {
                let rest = rest.trim_start();
                let (method, params) = rest.split_once(char::is_whitespace).unwrap_or((rest, "{}"));
                ["call", method, params.trim().trim_matches('\'')].map(String::from).into()
            }
            _ => shell_words::split(line).ok().context("a quote is not closed")?,
        };
        let as_json = self.output.json;
        let text = match Vec::from_iter(words.iter().map(String::as_str))[..] {
            [] => return Ok(true),
            ["exit" | "quit"] => return Ok(false),
            ["help" | "?"] => HELP.into(),
            [word] if let Some(field) = self.lookup(word).transpose()? => {
                let text = json::string(&field).filter(|_| !as_json);
                text.map_or_else(|| json::pretty(field.get()), |it| as_lines(&it))
            }
            _ if !session.dialogue.is_connected() && session.console.has_terminal() => {
                session.console.note("the conversation has ended; starting another");
                connect(session).await?;
                return Box::pin(self.execute(session, line)).await;
            }
            ["list"] => describe(session, None, None, as_json).await?,
            ["list", kind] => describe(session, Some(kind), None, as_json).await?,
            ["list", kind, name] => describe(session, Some(kind), Some(name), as_json).await?,
            ["help", name] => describe(session, None, Some(name), as_json).await?,
            ["watch", uri] => return watch(session, uri).await.map(|()| true),
            ["call", method, params] => {
                let params = call::params(params)?;
                if method.starts_with("notifications/") {
                    session.dialogue.notify(method, &params)?;
                    return Ok(true);
                }
                let reply = self.remember(session.dialogue.call(method, &params)).await?;
                json::pretty(reply.json.get())
            }
            _ => {
                let words = &words[usize::from(words.len() > 1 && words[0] == "run")..];
                let invocation = Invocation::parse(words, Some(&|word| self.lookup(word)))?;
                let (item, arguments) = invocation.resolve(session).await?;
                let reply = self.remember(session.invoke(&item, &arguments)).await?;
                return self.output.print(&reply).map(|()| true);
            }
        };
        session.settle().await;
        print_line(&text)?;
        Ok(true)
    }

    /// Makes a call. If it gets no reply, `$` must not stand for the result of an earlier one.
    async fn remember(&mut self, call: impl Future<Output = ReplyResult>) -> ReplyResult {
        self.last = None;
        let reply = call.await?;
        self.secrets.mask_text(&None, reply.json.get());
        self.has_failed |= reply.is_failure();
        self.last = (!reply.is_failure()).then(|| reply.clone());
        Ok(reply)
    }

    /// The part of the last result that `$` or `$.PATH` names. `None` for any other value.
    fn lookup(&self, word: &str) -> Option<anyhow::Result<RawBuf>> {
        if word == "@-" {
            return Some(Err(anyhow!("the shell reads standard input itself; give @FILE instead")));
        }
        let path =
            word.strip_prefix('$').filter(|it| it.is_empty() || it.starts_with(['.', '[']))?;
        Some(match &self.last {
            None => Err(anyhow!("there is no `{word}`, as the last call failed or none was made")),
            Some(last) => result::field(last, path)
                .with_context(|| format!("the last result has no `{word}`; `$` shows it")),
        })
    }
}

async fn connect(session: &mut Session) -> anyhow::Result<()> {
    if let Err(failure) = session.open().await {
        session.dialogue.end().await;
        bail!(failure);
    }
    let dialogue = session.dialogue.clone();
    session.subscriptions.spawn(async move { dialogue.watch_lists().await });
    Ok(())
}

/// What `list` shows. It asks again, since a server need not announce that a list has changed.
async fn describe(
    session: &mut Session,
    kind: Option<&str>,
    name: Option<&str>,
    as_json: bool,
) -> anyhow::Result<String> {
    let advice = "list tools, prompts, resources or templates; `help NAME` explains one";
    let kind = kind.map(str::parse).transpose().ok().context(advice)?;
    session.lists.clear();
    let Some(name) = name else { return list::overview(session, kind, as_json).await };
    let item = session.find(kind, name).await?;
    Ok(if as_json { json::pretty(item.raw.get()) } else { listing::explanation(&item, "", "") })
}

/// Shows an error. If the server has lost the session, the next command starts another.
async fn recover(session: &Session, error: anyhow::Error) {
    let is_lost = matches!(error.downcast_ref(), Some(Failure::Http(status, _)) if *status == 404);
    session.settle().await;
    session.show_error(error);
    if is_lost {
        session.dialogue.end().await;
    }
}

async fn watch(session: &mut Session, uri: &str) -> anyhow::Result<()> {
    if !session.dialogue.offers(&["resources", "subscribe"]) {
        bail!("the server does not declare subscriptions to resources");
    }
    let (dialogue, console, uri) =
        (session.dialogue.clone(), session.console.clone(), uri.to_owned());
    let (done, waiting) = tokio::sync::oneshot::channel::<()>();
    session.subscriptions.spawn(async move {
        if let Ok(reply @ Reply { is_error: true, .. }) = dialogue.watch_resource(&uri).await {
            console.note(&format!("watching {uri} got {}", reply.describe()));
        }
        drop(done);
    });
    let _ = tokio::time::timeout(WATCH_WAIT, waiting).await;
    Ok(())
}

async fn unless_interrupted<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::select! {
        outcome = work => outcome,
        io::Result::Ok(()) = tokio::signal::ctrl_c() => bail!("cancelled"),
    }
}

/// A list that cannot be read is taken out of `readable`, so that it does not delay each prompt.
async fn completions(
    session: &mut Session,
    readable: &mut Vec<Kind>,
) -> anyhow::Result<Completions> {
    let mut items = Vec::new();
    if session.dialogue.is_connected() {
        for kind in std::mem::take(readable) {
            let Ok(listed) = session.items(kind).await else { continue };
            items.extend(listed);
            readable.push(kind);
        }
    }
    Ok(Completions { items, revision: session.dialogue.revision() })
}

fn history_file() -> Option<PathBuf> {
    let folder = dirs::state_dir().or_else(dirs::data_local_dir)?.join("mcp-loupe");
    fs::create_dir_all(&folder).ok().map(|()| folder.join("history"))
}

/// Whether a capture would mask any of these lines, or any of the arguments that they stand for.
fn holds_secret(lines: &str, secrets: &mut Redactor) -> bool {
    let words = lines.lines().flat_map(|line| shell_words::split(line).unwrap_or_default());
    let words = Vec::from_iter(words);
    let members = words.iter().filter_map(|word| word.split_once('=')).map(|(name, value)| {
        let key = name.rsplit(['.', '[', ']', ':']).find(|step| step.contains(char::is_alphabetic));
        let is_reference =
            value.starts_with("$.") || value.starts_with('@') && !value.starts_with("@@");
        json!({key.unwrap_or(name): if is_reference { "" } else { value }}).to_string()
    });
    let texts = Vec::from_iter(members.chain(lines.lines().map(String::from)));
    texts != Vec::from_iter(texts.iter().map(|text| secrets.mask_text(&None, text)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_with_secrets_are_known_in_every_form() {
        for line in [
            "login password=hunter2",
            "login 'password=a b'",
            "login auth[api_key]=abc123def",
            r#"login password:='"hunter2"'"#,
            r#"login auth:='{"password":"hunter2"}'"#,
            r#"call tools/call {"name":"login","arguments":{"password":"hunter2"}}"#,
            "login password='never closed",
        ] {
            assert!(holds_secret(line, &mut Redactor::default()), "{line}");
        }
        assert!(!holds_secret("close_ticket id=$.id title='A fire'", &mut Redactor::default()));
    }

    #[test]
    fn a_secret_is_known_again_under_a_harmless_name() {
        let (line, mut secrets) = ("echo message=k3Qz8wLp2Vx9", Redactor::default());
        assert!(!holds_secret(line, &mut secrets));
        assert!(holds_secret("login password=k3Qz8wLp2Vx9", &mut secrets));
        assert!(holds_secret(line, &mut secrets));
    }
}
