//! `mcp-loupe run`.

use std::{path::PathBuf, process::ExitCode, sync::Arc};

use anyhow::Context;

use super::{
    explore::{
        Mode, Session, SessionArgs,
        arguments::{self, Assignment, Lookup},
        result,
    },
    terminal::print_line,
    with_home,
};
use crate::{
    client::{
        Reply,
        catalog::{Item, Kind},
    },
    protocol::json,
};

/// Call a tool, get a prompt or read a resource, and show the result
#[derive(clap::Args)]
#[command(after_help = r#"Arguments:
  NAME=VALUE    takes the type that the tool's schema has for it; repeat it to fill an array
  NAME:=JSON    is sent as it is
  NAME=@FILE    is the file's contents; @- reads standard input, and @@ stands for @
  a.b=1  a[0].b=1    are nested

Without a target, it asks the built-in server.

Examples:
  mcp-loupe run get-sum a=1 b=2 -- node server.js
  mcp-loupe run close_ticket id=7 --answer confirm=yes -- python tickets.py
  mcp-loupe run prompt review code=@main.rs --url http://127.0.0.1:8000/mcp
  mcp-loupe run file:///logo.png --save out -- node server.js"#)]
pub struct Args {
    /// A tool, prompt, URI or template; put tool, prompt, resource or template first to say which
    #[arg(value_name = "TOOL")]
    name: String,

    /// Its arguments, in the forms below
    #[arg(value_name = "NAME=VALUE")]
    arguments: Vec<String>,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    session: SessionArgs,
}

#[derive(clap::Args)]
pub struct OutputArgs {
    /// Print the server's own JSON
    #[arg(long)]
    pub json: bool,

    /// Save images, audio and resources as new files in this folder
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
}

impl OutputArgs {
    pub fn print(&self, reply: &Reply) -> anyhow::Result<()> {
        let text = result::render(reply, self.save.as_ref().map(with_home).as_deref())?;
        Ok(print_line(&if self.json { json::pretty(reply.json.get()) } else { text })?)
    }
}

/// Something to run, as it was typed.
pub struct Invocation {
    kind: Option<Kind>,
    name: String,
    arguments: Vec<Assignment>,
}

impl Invocation {
    pub fn parse(words: &[String], lookup: Lookup<'_>) -> anyhow::Result<Self> {
        // A tool may be called `prompt`, and a URI may have `=` in its query.
        let is_argument = |word: &str| {
            word.starts_with('{')
                || word.split_once('=').is_some_and(|(name, _)| !name.contains(['/', '?']))
        };
        let kind = match words {
            [kind, name, ..] if !is_argument(name) => kind.parse().ok(),
            _ => None,
        };
        let (name, rest) = words[kind.iter().len()..].split_first().context("name what to run")?;
        Ok(Self { kind, name: name.clone(), arguments: arguments::parse(rest, lookup)? })
    }

    /// The item that it names, and the JSON of its arguments.
    pub async fn resolve(&self, session: &mut Session) -> anyhow::Result<(Arc<Item>, String)> {
        let is_uri = match self.kind {
            None => self.name.contains(":/"),
            Some(kind) => kind == Kind::Resources && self.name.contains(':'),
        };
        let item = match is_uri && !self.name.contains('{') {
            true => Item::unlisted(&self.name).into(),
            false => session.find(self.kind, &self.name).await?,
        };
        let arguments = arguments::build(&self.arguments, &item.schema())?;
        Ok((item, arguments))
    }
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let invocation = Invocation::parse(&[vec![args.name], args.arguments].concat(), None)?;
    let work = async |session: &mut Session| {
        session.open().await?;
        let (item, arguments) = invocation.resolve(session).await?;
        let reply = session.invoke(&item, &arguments).await?;
        args.output.print(&reply)?;
        Ok(!reply.is_failure())
    };
    Session::new(args.session, Mode::Run)?.run(work).await
}
