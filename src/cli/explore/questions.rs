//! Answers a server's questions: from the options, else from a person, else by declining.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use anyhow::{Context, bail, ensure};
use async_trait::async_trait;
use parking_lot::Mutex;
use reqwest::Url;
use rustyline::error::ReadlineError;
use serde_json::{Map, Value, json};

use super::{arguments::typed, console::Console, result::render_block};
use crate::{
    cli::{
        terminal::{BOLD, DIM, RED, open_in_browser},
        with_home,
    },
    client::{
        Frontend,
        frontend::{
            QuestionKind::{self, Form, Roots, Sample, Visit},
            TASK_STATUS, all_capabilities, sampled,
        },
        schema::{Property, Schema, array, as_typed},
    },
    text::{Escaped, as_lines, clip},
};

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Answers to the server's questions")]
pub struct AnswerArgs {
    // Not parsed by clap, whose error would repeat a secret.
    /// Fill in a field of a form; may be repeated. Or one word: accept, decline or cancel
    #[arg(long, value_name = "NAME=VALUE")]
    answer: Vec<String>,

    /// Give this text as the model's reply
    #[arg(long, value_name = "TEXT")]
    sample: Option<String>,

    /// Give this folder as a root; may be repeated
    #[arg(long, value_name = "DIR", value_parser = root)]
    root: Vec<Value>,
}

impl AnswerArgs {
    /// The capabilities that the options which were given stand for.
    pub fn capabilities(&self) -> Map<String, Value> {
        let given = [
            ("elicitation", !self.answer.is_empty()),
            ("roots", !self.root.is_empty()),
            ("sampling", self.sample.is_some()),
        ];
        let given = given.into_iter().filter(|(_, is_given)| *is_given);
        given.map(|(name, _)| (name.into(), all_capabilities()[name].take())).collect()
    }

    pub fn check(&self) -> anyhow::Result<()> {
        let is_valid = self.answer.iter().all(|word| word.contains('=') || action(word).is_some());
        ensure!(is_valid, "an --answer is NAME=VALUE, accept, decline or cancel");
        Ok(())
    }

    fn action(&self) -> Option<&'static str> {
        self.answer.iter().rev().find_map(|word| action(word))
    }

    fn values_of(&self, field: &str) -> Vec<&str> {
        self.answer.iter().filter_map(|word| word.strip_prefix(field)?.strip_prefix('=')).collect()
    }
}

fn action(word: &str) -> Option<&'static str> {
    ["accept", "decline", "cancel"].into_iter().find(|it| word.eq_ignore_ascii_case(it))
}

fn root(path: &str) -> Result<Value, &'static str> {
    let folder = with_home(path).canonicalize().or(Err("it does not exist"))?;
    let uri = Url::from_file_path(&folder).or(Err("no URI can name it"))?;
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    Ok(json!({"uri": uri.as_str(), "name": name}))
}

/// The person at the terminal and their options, as a dialogue's frontend.
#[derive(Default)]
pub struct User {
    pub console: Arc<Console>,
    pub options: AnswerArgs,
    pub capabilities: Value,
    pub lists_have_changed: AtomicBool,
    /// Set when the server asks for roots, and none were given.
    pub lacks_roots: AtomicBool,
    /// The notes that were made. A server may repeat a declined question many times.
    pub noted: Mutex<HashSet<String>>,
    /// The fields of the forms that were accepted.
    pub fields: Mutex<HashSet<String>>,
}

#[async_trait]
impl Frontend for User {
    fn capabilities(&self) -> Value {
        self.capabilities.clone()
    }

    async fn answer(&self, kind: QuestionKind, params: &Value) -> Option<Value> {
        let message = as_lines(&as_typed(&params["message"]));
        let answer = match (kind, self.options.action()) {
            (Form | Visit, Some(action @ ("decline" | "cancel"))) => Ok(json!({"action": action})),
            (Form, _) => self.fill(&message, &params["requestedSchema"]).await,
            (Visit, _) => self.visit(&message, &as_typed(&params["url"])).await,
            (Sample, _) => self.sample(params).await.map(|text| sampled(&text)),
            (Roots, _) => {
                self.lacks_roots.store(self.options.root.is_empty(), Relaxed);
                Ok(json!({"roots": self.options.root}))
            }
        };
        let Err(reason) = answer else { return answer.ok() };
        // Ctrl-C and Ctrl-D need no note.
        let key = reason.downcast_ref::<ReadlineError>();
        if key.is_none() && self.noted.lock().insert(reason.to_string()) {
            self.console.note(&format!("{reason:#}"));
        }
        let is_cancelled = matches!(key, Some(ReadlineError::Interrupted)) && kind != Sample;
        is_cancelled.then(|| json!({"action": "cancel"}))
    }

    fn notify(&self, method: &str, params: &Value) {
        self.lists_have_changed.fetch_or(method.ends_with("/list_changed"), Relaxed);
        if method == TASK_STATUS {
            let status = params["statusMessage"].as_str().or(params["status"].as_str());
            self.console.show_progress(None, status.unwrap_or_default());
        }
    }
}

impl User {
    /// Names each `--answer` that no form had a field for. If it is misspelled, a default was sent.
    pub fn note_unused_answers(&self) {
        let fields = self.fields.lock();
        for (name, _) in self.options.answer.iter().filter_map(|word| word.split_once('=')) {
            if !fields.is_empty() && !fields.contains(name) {
                self.console
                    .note(&format!("--answer {name} was not used, as no form had that field"));
            }
        }
    }

    async fn sample(&self, params: &Value) -> anyhow::Result<String> {
        let console = &self.console;
        if let Some(text) = &self.options.sample {
            return Ok(text.clone());
        }
        ensure!(console.has_terminal(), "declined to sample; give the reply with --sample TEXT");
        let _question = console.begin_question().await;
        self.heading("The server asks a model");
        if let Some(system) = params["systemPrompt"].as_str() {
            console.print(&format!("system: {}", as_lines(system)));
        }
        for message in array(&params["messages"]) {
            let shown = render_block(&message["content"], None)?;
            console.print(&format!("{}: {shown}", Escaped(&as_typed(&message["role"]))));
        }
        Ok(console.read_line("assistant: ".into()).await?)
    }

    async fn visit(&self, message: &str, url: &str) -> anyhow::Result<Value> {
        let _question = self.console.begin_question().await;
        // The parsed form has a look-alike host in Punycode, and is what a browser would get.
        let page = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let page = page.as_ref().map(Url::as_str);
        self.console.print(&format!("{message}\n  {}", Escaped(page.unwrap_or(url))));
        if self.options.action().is_some() {
            return Ok(json!({"action": "accept"}));
        }
        let advice = "declined to visit the URL; --answer accept agrees to it";
        ensure!(self.console.has_terminal(), advice);
        if let Some(page) = page
            && self.confirm("Open it in the browser?").await?
        {
            open_in_browser(page);
        }
        let is_done = self.confirm("Have you done what the page asks?").await?;
        Ok(json!({"action": if is_done { "accept" } else { "decline" }}))
    }

    /// Once the options have answered some of a form, only what is still required is asked.
    async fn fill(&self, message: &str, form: &Value) -> anyhow::Result<Value> {
        let _question = self.console.begin_question().await;
        let (fields, mut content) = (Schema::new(form).properties(), Map::new());
        for field @ &Property { name, .. } in &fields {
            if let given @ [_, ..] = &self.options.values_of(name)[..] {
                let context = || format!("declined a form over --answer {name}");
                content.insert(name.into(), checked(given, field, form).with_context(context)?);
            }
        }
        let is_scripted = self.options.action().is_some() || !content.is_empty();
        let mut open = Vec::from_iter(fields.iter().filter(|it| !content.contains_key(it.name)));
        open.retain(|it| !is_scripted || it.is_required && it.schema.default().is_none());
        match open[..] {
            [] if is_scripted => {}
            _ if !self.console.has_terminal() => {
                bail!("declined \"{}\"; answer it with {}", clip(message, 200), options_for(&open))
            }
            [] if !self.confirm(message).await? => return Ok(json!({"action": "decline"})),
            [] => {}
            [only] if fields.len() == 1 && only.schema.label() == "boolean" => {
                content.insert(only.name.into(), self.confirm(message).await?.into());
            }
            _ => {
                self.heading(message);
                for field in open {
                    let value = self.ask(field, form).await?;
                    content.extend(value.map(|value| (field.name.into(), value)));
                }
            }
        }
        for Property { name, schema, .. } in fields {
            self.fields.lock().insert(name.into());
            schema.default().map(|default| content.entry(name).or_insert(default.clone()));
        }
        Ok(json!({"action": "accept", "content": content}))
    }

    /// Asks until the value is valid. `None` leaves the field to its default, or out.
    async fn ask(&self, field: &Property<'_>, form: &Value) -> anyhow::Result<Option<Value>> {
        let Property { name, schema, is_required } = field;
        if let Some(description) = schema.text("description") {
            self.console.print(&format!("  {DIM}{}{DIM:#}", Escaped(description)));
        }
        for (value, title) in schema.choices_or_items() {
            let title = Escaped(title.unwrap_or_default());
            self.console.print(&format!("  - {} {DIM}{title}{DIM:#}", Escaped(&as_typed(value))));
        }
        let kind = match schema.types().first().copied() {
            Some("array") => "several, with commas",
            Some("boolean") => "y/n",
            kind => schema.text("format").or(kind).unwrap_or("any"),
        };
        let title = schema.text("title").unwrap_or(name);
        let prompt = match schema.default() {
            Some(default) => format!("{title} ({kind}) [{}]: ", as_typed(default)),
            None if *is_required => format!("{title} ({kind}): "),
            None => format!("{title} ({kind}, optional): "),
        };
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
            let line = self.console.read_line(format!("{question} [y/n] ")).await?;
            match &*line.trim().to_lowercase() {
                "y" | "yes" => return Ok(true),
                "n" | "no" => return Ok(false),
                _ => {}
            }
        }
    }

    fn heading(&self, question: &str) {
        self.console.print(&format!("{BOLD}{question}{BOLD:#} {DIM}(Ctrl-D declines){DIM:#}"));
    }
}

/// The options that would answer the required ones of these fields or, if none is, all of them.
fn options_for(fields: &[&Property<'_>]) -> String {
    let has_required = fields.iter().any(|it| it.is_required);
    let needed = fields.iter().filter(|it| it.is_required || !has_required);
    let options = needed.map(|it| format!("--answer {}=<{}>", it.name, it.schema.label()));
    if fields.is_empty() { "--answer accept".into() } else { Vec::from_iter(options).join(" ") }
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
