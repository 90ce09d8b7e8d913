//! `mcp-loupe list`.

use std::process::ExitCode;

use serde_json::json;

use super::{
    explore::{Mode, Session, SessionArgs, listing},
    target::HOW_TO_NAME,
    terminal::{BOLD, print_line},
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
    #[arg(value_parser = |word: &str| word.parse::<Kind>().map_err(|it| format!("{it}; {HOW_TO_NAME}")))]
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
            None => overview(session, args.kind, args.json).await?,
            Some(name) => match session.find(args.kind, name).await? {
                item if args.json => json::pretty(item.raw.get()),
                item => listing::explanation(&item, "mcp-loupe run ", &options(name)),
            },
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
    for kind in Kind::all_or(only) {
        let items = session.items(kind).await;
        // One list that the server refuses does not hide the others.
        let items = if only.is_some() { Some(items?) } else { session.tolerate(items)? };
        lists.extend(items.map(|items| (kind, items)));
    }
    if as_json {
        let members = lists.iter().map(|(kind, items)| {
            let items = Vec::from_iter(items.iter().map(|it| it.raw.get()));
            (kind.member(), format!("[{}]", items.join(",")))
        });
        return Ok(json::pretty(&edit::object(members)));
    }
    let is_whole = only.is_some() || lists.len() == Kind::ALL.len();
    lists.retain(|(_, items)| !items.is_empty());
    let noun = only.map_or("tools, prompts or resource", Kind::noun);
    Ok(match &lists[..] {
        [] if !is_whole => String::new(),
        [] => format!("The server offers no {noun}s."),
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

/// This process's arguments without `list KIND NAME`, masked: they name the same server.
fn options(name: &str) -> String {
    let mut words =
        Vec::from_iter(std::env::args_os().skip(2).map(|it| it.to_string_lossy().into_owned()));
    let is_kind = |word: &String| word.parse::<Kind>().is_ok();
    for is_own in [&is_kind as &dyn Fn(&String) -> bool, &|word| word == name] {
        words.iter().position(is_own).map(|at| words.remove(at));
    }
    // Quoting could split a secret, so the words are masked first, as a list of arguments.
    let words: Vec<String> =
        serde_json::from_str(&masked(&json!(words).to_string())).unwrap_or_default();
    Vec::from_iter(words.iter().map(|word| listing::quoted(word))).join(" ")
}
