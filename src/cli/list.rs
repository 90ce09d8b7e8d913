//! `mcp-loupe list`.

use std::process::ExitCode;

use super::{
    diagnostics::print_line,
    explore::{BOLD, Mode, Session, SessionArgs, listing},
};
use crate::{
    client::catalog::Kind,
    protocol::{edit, json},
    traffic::redact::masked,
};

/// Show a server's tools, prompts and resources, or explain one
#[derive(clap::Args)]
#[command(after_help = "Without a target, it shows the built-in server.

Examples:
  mcp-loupe list -- node server.js
  mcp-loupe list tools get-sum --url http://127.0.0.1:8000/mcp")]
pub struct Args {
    /// Show only tools, prompts, resources or templates
    kind: Option<Kind>,

    /// Explain this one, with its arguments and an example
    name: Option<String>,

    /// Print the server's own JSON, from every page
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    session: SessionArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let work = async |session: &mut Session| {
        session.open().await?;
        let text = match &args.name {
            Some(name) => explain(session, args.kind, name, args.json, Some(options(name))).await?,
            None => overview(session, args.kind, args.json).await?,
        };
        session.settle().await;
        print_line(&text)?;
        Ok(true)
    };
    Session::new(args.session, Mode::List)?.run(work).await
}

pub async fn overview(
    session: &mut Session,
    only: Option<Kind>,
    as_json: bool,
) -> anyhow::Result<String> {
    let mut lists = Vec::new();
    for kind in Kind::ALL.into_iter().filter(|kind| only.is_none_or(|only| only == *kind)) {
        let items = session.items(kind).await;
        // One list that the server refuses does not hide the others.
        let items = if only.is_some() { Some(items?) } else { session.tolerate(items)? };
        lists.extend(items.map(|items| (kind, items)));
    }
    if as_json {
        let members = lists.iter().map(|(kind, items)| {
            (
                kind.list().2,
                format!("[{}]", Vec::from_iter(items.iter().map(|it| it.raw.get())).join(",")),
            )
        });
        return Ok(json::pretty(&edit::object(members)));
    }
    let is_whole = only.is_some() || lists.len() == Kind::ALL.len();
    lists.retain(|(_, items)| !items.is_empty());
    Ok(match &lists[..] {
        [] if !is_whole => String::new(),
        [] => format!(
            "The server offers no {}s.",
            only.map_or("tools, prompts or resource", Kind::noun)
        ),
        [(kind, items)] if only.is_some() || *kind == Kind::Tools => listing::table(items),
        _ => {
            let sections = lists.iter().map(|(kind, items)| {
                let (heading, style) = (kind.noun().to_uppercase(), BOLD.underline());
                format!("{style}{heading}S{style:#}\n{}", listing::table(items))
            });
            Vec::from_iter(sections).join("\n\n")
        }
    })
}

/// With `options`, the example is a whole command; without, it is a line for the shell.
pub async fn explain(
    session: &mut Session,
    kind: Option<Kind>,
    name: &str,
    as_json: bool,
    options: Option<String>,
) -> anyhow::Result<String> {
    let (items, at) = session.find(kind, name).await?;
    Ok(match options {
        _ if as_json => json::pretty(items[at].raw.get()),
        Some(options) => listing::explanation(&items[at], "mcp-loupe run ", &options),
        None => listing::explanation(&items[at], "", ""),
    })
}

/// This process's arguments without `list KIND NAME`, masked: they name the same server.
fn options(name: &str) -> String {
    let mut words =
        Vec::from_iter(std::env::args_os().skip(2).map(|it| it.to_string_lossy().into_owned()));
    let is_kind = |word: &String| word.parse::<Kind>().is_ok();
    for is_own in [&is_kind as &dyn Fn(&String) -> bool, &|word| word == name] {
        words.iter().position(is_own).map(|at| words.remove(at));
    }
    masked(&Vec::from_iter(words.iter().map(|word| listing::quoted(word))).join(" "))
}
