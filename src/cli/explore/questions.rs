//! Answers a server's questions: from the options, else from a person, else by declining.

use std::{
    collections::HashSet,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use anyhow::{Context, bail, ensure};
use parking_lot::Mutex;
use reqwest::Url;
use rustyline::error::ReadlineError;
use serde_json::{Map, Value, json};

use super::{BOLD, DIM, RED, arguments::typed, console::Console, result::render_block};
use crate::{
    cli::with_home,
    client::{
        frontend::decline,
        schema::{Property, Schema, array, as_typed},
    },
    text::{Escaped, as_lines},
};

const ACTIONS: [&str; 3] = ["accept", "decline", "cancel"];

#[derive(clap::Args)]
#[command(next_help_heading = "Answers to the server's questions")]
pub struct AnswerArgs {
    /// Fill in a field of a form; may be repeated. Or one word: accept, decline or cancel
    #[arg(long, value_name = "NAME=VALUE")]
    answer: Vec<String>,

    /// Give this text as the model's reply
    #[arg(long, value_name = "TEXT")]
    sample: Option<String>,

    /// Give this folder as a root; may be repeated
    #[arg(long, value_name = "DIR")]
    root: Vec<PathBuf>,
}

impl AnswerArgs {
    /// The capabilities that the options which were given stand for.
    pub fn capabilities(&self) -> Vec<&'static str> {
        let given = [
            ("elicitation", !self.answer.is_empty()),
            ("sampling", self.sample.is_some()),
            ("roots", !self.root.is_empty()),
        ];
        given.into_iter().filter_map(|(name, is_given)| is_given.then_some(name)).collect()
    }
}

pub struct Answerer {
    console: Arc<Console>,
    fields: Vec<(String, String)>,
    action: Option<&'static str>,
    sample: Option<String>,
    roots: Vec<Value>,
    /// Set when the server asks for roots, and none were given.
    pub lacks_roots: AtomicBool,
    /// The notes that were made. A server may repeat a declined question many times.
    noted: Mutex<HashSet<String>>,
}

impl Answerer {
    pub fn new(args: AnswerArgs, console: Arc<Console>) -> anyhow::Result<Self> {
        let (mut fields, mut action) = (Vec::new(), None);
        for word in &args.answer {
            match (
                word.split_once('='),
                ACTIONS.into_iter().find(|it| word.eq_ignore_ascii_case(it)),
            ) {
                (Some((name, value)), _) => fields.push((name.into(), value.into())),
                (None, named @ Some(_)) => action = named,
                (None, None) => bail!("an --answer is NAME=VALUE, accept, decline or cancel"),
            }
        }
        let root = |path: &PathBuf| {
            let folder = with_home(path).canonicalize().ok();
            let uri = folder.as_ref().and_then(|folder| Url::from_file_path(folder).ok());
            let uri =
                uri.with_context(|| format!("the --root {} does not exist", path.display()))?;
            let name = folder.as_ref().and_then(|folder| folder.file_name()).unwrap_or_default();
            Ok(json!({"uri": uri.as_str(), "name": name.to_string_lossy()}))
        };
        let roots = args.root.iter().map(root).collect::<anyhow::Result<_>>()?;
        Ok(Self {
            console,
            fields,
            action,
            sample: args.sample,
            roots,
            lacks_roots: false.into(),
            noted: Mutex::default(),
        })
    }

    pub async fn answer(&self, method: &str, params: &Value) -> Result<Value, Value> {
        let answer = match method {
            "elicitation/create" => self.elicit(params).await,
            "sampling/createMessage" => self.sample(params).await,
            "roots/list" => {
                self.lacks_roots.store(self.roots.is_empty(), Relaxed);
                Ok(json!({"roots": self.roots}))
            }
            _ => return decline(method),
        };
        answer.or_else(|reason| {
            match reason.downcast_ref() {
                Some(ReadlineError::Interrupted) if method == "elicitation/create" => {
                    return Ok(json!({"action": "cancel"}));
                }
                Some(_) => {}
                None if self.noted.lock().insert(reason.to_string()) => {
                    self.console.note(&format!("{reason:#}"))
                }
                None => {}
            }
            decline(method)
        })
    }

    async fn sample(&self, params: &Value) -> anyhow::Result<Value> {
        let mut text = self.sample.clone();
        if text.is_none() {
            ensure!(
                self.console.has_terminal(),
                "declined to sample; give the reply with --sample TEXT"
            );
            let _question = self.console.begin_question().await;
            self.console.print(&format!(
                "{BOLD}The server asks a model{BOLD:#} {DIM}(Ctrl-D declines){DIM:#}"
            ));
            params["systemPrompt"]
                .as_str()
                .inspect(|it| self.console.print(&format!("system: {}", as_lines(it))));
            for message in array(&params["messages"]) {
                let (role, shown) =
                    (as_typed(&message["role"]), render_block(&message["content"], None)?);
                self.console.print(&format!("{}: {shown}", Escaped(&role)));
            }
            text = Some(self.console.read_line("assistant: ".into()).await?);
        }
        let content = json!({"type": "text", "text": text});
        Ok(
            json!({"role": "assistant", "content": content, "model": "mcp-loupe", "stopReason": "endTurn"}),
        )
    }

    async fn elicit(&self, params: &Value) -> anyhow::Result<Value> {
        if let Some(action @ ("decline" | "cancel")) = self.action {
            return Ok(json!({"action": action}));
        }
        let (_question, message) =
            (self.console.begin_question().await, as_lines(&as_typed(&params["message"])));
        match params["url"].as_str() {
            Some(url) if params["mode"] == "url" => self.visit(&message, url).await,
            _ => self.fill(&message, &params["requestedSchema"]).await,
        }
    }

    async fn visit(&self, message: &str, url: &str) -> anyhow::Result<Value> {
        // The parsed form has a look-alike host in Punycode, and is what a browser would get.
        let page = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        self.console
            .print(&format!("{message}\n  {}", Escaped(page.as_ref().map_or(url, Url::as_str))));
        if self.action.is_none() {
            ensure!(
                self.console.has_terminal(),
                "declined to visit the URL; --answer accept agrees to it"
            );
            if let Some(page) = page
                && self.confirm("Open it in the browser?").await?
                && open::that_detached(page.as_str()).is_err()
            {
                self.console.note("cannot start a browser; open the URL yourself");
            }
            if !self.confirm("Have you done what the page asks?").await? {
                return Ok(json!({"action": "decline"}));
            }
        }
        Ok(json!({"action": "accept"}))
    }

    /// Once the options have answered some of a form, only what is still required is asked.
    async fn fill(&self, message: &str, form: &Value) -> anyhow::Result<Value> {
        let (fields, mut content) = (Schema::new(form).properties(), Map::new());
        for field in &fields {
            let given = self.fields.iter().filter(|(name, _)| name == field.name).map(|it| &*it.1);
            if let given @ [_, ..] = &Vec::from_iter(given)[..] {
                let value = checked(given, field, form);
                content.insert(
                    field.name.into(),
                    value
                        .with_context(|| format!("declined a form over --answer {}", field.name))?,
                );
            }
        }
        let is_scripted = self.action.is_some() || !content.is_empty();
        let is_due =
            |it: &&Property| !is_scripted || it.is_required && it.schema.default().is_none();
        let open = Vec::from_iter(
            fields.iter().filter(is_due).filter(|it| !content.contains_key(it.name)),
        );
        match open[..] {
            [] if is_scripted => {}
            _ if !self.console.has_terminal() => {
                let has_required = open.iter().any(|it| it.is_required);
                let needed = open.iter().filter(|it| it.is_required || !has_required);
                let options =
                    Vec::from_iter(needed.map(|it| format!("{}=<{}>", it.name, it.schema.label())));
                let options =
                    if open.is_empty() { "accept".into() } else { options.join(" --answer ") };
                bail!(
                    "declined \"{}\"; answer it with --answer {options}",
                    crate::text::clip(message, 200)
                );
            }
            [] if !self.confirm(message).await? => return Ok(json!({"action": "decline"})),
            [] => {}
            [only] if fields.len() == 1 && only.schema.label() == "boolean" => {
                content.insert(only.name.into(), self.confirm(message).await?.into());
            }
            _ => {
                self.console
                    .print(&format!("{BOLD}{message}{BOLD:#} {DIM}(Ctrl-D declines){DIM:#}"));
                for field in open {
                    content.extend(
                        self.ask(field, form).await?.map(|value| (field.name.into(), value)),
                    );
                }
            }
        }
        for (name, default) in fields.iter().filter_map(|it| Some((it.name, it.schema.default()?)))
        {
            content.entry(name).or_insert_with(|| default.clone());
        }
        Ok(json!({"action": "accept", "content": content}))
    }

    /// Asks until the value is valid. `None` leaves the field to its default, or out.
    async fn ask(&self, field: &Property<'_>, form: &Value) -> anyhow::Result<Option<Value>> {
        let Property { name, schema, is_required } = field;
        let about =
            schema.text("description").map(|text| format!("  {DIM}{}{DIM:#}", Escaped(text)));
        let choices = [schema.choices(), schema.item(0).choices()].concat().into_iter().map(
            |(value, title)| {
                format!(
                    "  - {} {DIM}{}{DIM:#}",
                    Escaped(&as_typed(value)),
                    Escaped(title.unwrap_or_default())
                )
            },
        );
        about.into_iter().chain(choices).for_each(|line| self.console.print(&line));
        let kind = match schema.types().first().copied() {
            Some("array") => "several, with commas",
            Some("boolean") => "y/n",
            kind => schema.text("format").or(kind).unwrap_or("any"),
        };
        let default = schema.default().map(|value| format!(" [{}]", as_typed(value)));
        let optional = if *is_required || default.is_some() { "" } else { ", optional" };
        let prompt = format!(
            "{} ({kind}{optional}){}: ",
            schema.text("title").unwrap_or(name),
            default.unwrap_or_default()
        );
        loop {
            let line = self.console.read_line(Escaped(&prompt).to_string()).await?;
            let mistake = match checked(&[&line], field, form) {
                _ if line.is_empty() && (!is_required || schema.default().is_some()) => {
                    return Ok(None);
                }
                _ if line.is_empty() => "it is required".into(),
                Ok(value) => return Ok(Some(value)),
                Err(mistake) => mistake.to_string(),
            };
            self.console.print(&format!("  {RED}{}{RED:#}", Escaped(&mistake)));
        }
    }

    async fn confirm(&self, question: &str) -> anyhow::Result<bool> {
        loop {
            match &*self
                .console
                .read_line(format!("{question} [y/n] "))
                .await?
                .trim()
                .to_lowercase()
            {
                "y" | "yes" => return Ok(true),
                "n" | "no" => return Ok(false),
                _ => {}
            }
        }
    }
}

/// The value of a field, typed and validated. An array takes each text, split at its commas.
fn checked(texts: &[&str], field: &Property<'_>, form: &Value) -> anyhow::Result<Value> {
    let json = if field.schema.types() == ["array"] {
        let items = texts.iter().flat_map(|text| text.split(',')).filter(|item| !item.is_empty());
        let items = items.map(|item| typed(item.trim(), &field.schema.item(0)));
        format!("[{}]", items.collect::<anyhow::Result<Vec<_>>>()?.join(","))
    } else {
        typed(texts.last().unwrap_or(&""), &field.schema)?
    };
    let value = serde_json::from_str(&json)?;
    // A schema that cannot be compiled is for the linter to report.
    let validator =
        jsonschema::options().should_validate_formats(true).build(&form["properties"][field.name]);
    match validator.as_ref().map(|validator| validator.validate(&value)) {
        Ok(Err(mistake)) => bail!("{}", mistake.masked_with("it")),
        _ => Ok(value),
    }
}
