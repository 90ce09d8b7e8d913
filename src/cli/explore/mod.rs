//! What `call`, `list`, `run` and `shell` share: their options, and a session with one server.

pub mod arguments;
pub mod completion;
mod console;
pub mod listing;
mod questions;
pub mod result;
mod stderr_view;

use std::{
    collections::HashMap,
    process::ExitCode,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use anyhow::{anyhow, bail, ensure};
use tokio::task::JoinSet;
use tracing::level_filters::LevelFilter;

use self::{
    console::{Console, Verbosity},
    questions::{AnswerArgs, User},
};
use super::{
    builtin::BuiltinArgs,
    recording::RecordingArgs,
    target::{TargetArgs, seconds},
    terminal::RED,
    unless_stopped,
};
use crate::{
    Log, Revision,
    client::{
        Dialogue, Failure, ReplyResult, Target,
        catalog::{Item, Kind},
        frontend::all_capabilities,
    },
    text::as_lines,
    traffic::{Recorder, stderr},
};

#[derive(clap::Args)]
#[command(mut_args = hide_assistant)]
pub struct SessionArgs {
    /// Speak this revision, such as 2025-11-25, instead of finding out what the server speaks
    #[arg(long)]
    revision: Option<Revision>,

    /// How long to wait for a reply; progress starts the wait anew
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    timeout: Duration,

    /// Show every envelope on stderr, and all that the server writes there
    #[arg(long, short)]
    verbose: bool,

    #[command(flatten)]
    target: TargetArgs,

    #[command(flatten)]
    pub answers: AnswerArgs,

    #[command(flatten)]
    recording: RecordingArgs,

    #[command(flatten)]
    builtin: BuiltinArgs,
}

/// The options for calendars, music and lights work here too, but `serve --help` describes them.
fn hide_assistant(arg: clap::Arg) -> clap::Arg {
    if arg.get_help_heading() == Some("Assistant") { arg.hide(true) } else { arg }
}

/// The command that holds the session.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Mode {
    /// Envelopes are shown, and only what an option answers is declared.
    #[default]
    Call,
    List,
    Run,
    Shell,
}

pub struct Session {
    pub dialogue: Dialogue,
    pub console: Arc<Console>,
    user: Arc<User>,
    recorder: Recorder,
    pub revision: Option<Revision>,
    log_level: &'static str,
    /// The lists that were read, until the server says that one has changed.
    pub lists: HashMap<Kind, Vec<Arc<Item>>>,
    /// Each call's number is its progress token.
    calls: u64,
    /// Tasks that keep subscriptions open.
    pub subscriptions: JoinSet<()>,
}

impl Session {
    /// Sets everything up, and sends nothing yet.
    pub fn new(mut args: SessionArgs, mode: Mode) -> anyhow::Result<Self> {
        let verbosity = match mode {
            _ if args.recording.quiet => Verbosity::Errors,
            _ if args.verbose => Verbosity::Everything,
            Mode::Call => Verbosity::Envelopes,
            Mode::List | Mode::Run | Mode::Shell => Verbosity::Findings,
        };
        args.answers.check()?;
        let capabilities = match mode {
            Mode::Call => args.answers.capabilities().into(),
            _ => all_capabilities(),
        };
        let (console, options) = (Arc::new(Console::new(verbosity)), args.answers);
        let user =
            Arc::new(User { console: console.clone(), options, capabilities, ..User::default() });

        let target = args.target.target()?;
        args.recording.server = target.is_none().then(|| args.builtin.settings());
        if verbosity == Verbosity::Findings {
            stderr::install(LevelFilter::WARN);
        }
        let log = Log {
            silent: verbosity < Verbosity::Envelopes,
            stderr_is_passed_on: verbosity < Verbosity::Everything,
            ..args.recording.start().whole_frames()
        };
        let target = match target {
            Some(target) => target,
            None => Target::Server(args.builtin.builder()?.build()?),
        };
        let observer = stderr_view::observer(console.clone(), mode);
        let recorder = Recorder::observed(log, Some(Box::new(observer)))?;
        Ok(Self {
            dialogue: Dialogue::new(target, Some(recorder.clone()), args.timeout, user.clone()),
            console,
            user,
            recorder,
            revision: args.revision,
            log_level: if args.verbose { "debug" } else { "info" },
            lists: HashMap::new(),
            calls: 0,
            subscriptions: JoinSet::new(),
        })
    }

    /// Does `work` unless a signal stops it, and ends the conversation. It tells whether all went well.
    pub async fn run(
        mut self,
        work: impl AsyncFnOnce(&mut Self) -> anyhow::Result<bool>,
    ) -> anyhow::Result<ExitCode> {
        let outcome = unless_stopped(work(&mut self)).await.flatten();
        self.end(outcome).await
    }

    pub async fn end(mut self, outcome: anyhow::Result<bool>) -> anyhow::Result<ExitCode> {
        self.subscriptions.shutdown().await;
        self.dialogue.end().await;
        self.settle().await;
        self.user.note_unused_answers();
        let is_fine = self.tolerate(outcome.map_err(|it| self.without_repeats(it)))? == Some(true);
        Ok(u8::from(!is_fine || self.console.has_errors.load(Relaxed)).into())
    }

    /// Shows a failure that is no reason to stop, and has it count for the exit status.
    pub fn tolerate<T>(&self, outcome: anyhow::Result<T>) -> anyhow::Result<Option<T>> {
        match outcome {
            Err(error) if matches!(error.downcast_ref(), Some(Failure::Unfinished(_))) => {
                self.show_error(error);
                self.console.has_errors.store(true, Relaxed);
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    /// Lets stderr catch up, so that what is printed next comes after it.
    pub async fn settle(&self) {
        self.recorder.finish();
        self.console.settle().await;
    }

    pub fn show_error(&self, error: anyhow::Error) {
        let text = as_lines(&format!("{:#}", self.without_repeats(error)));
        self.console.print(&format!("{RED}error:{RED:#} {text}"));
    }

    /// Takes the end of the server's stderr out of an error, if it is on the screen already.
    fn without_repeats(&self, error: anyhow::Error) -> anyhow::Error {
        let quotes_stderr =
            matches!(error.downcast_ref(), Some(Failure::Disconnected(_) | Failure::Timeout(_)));
        if quotes_stderr && self.console.has_shown_stderr.load(Relaxed) {
            return anyhow!("{}", format!("{error:#}").lines().next().unwrap_or_default());
        }
        error
    }

    /// Starts a conversation, in place of any earlier one.
    pub async fn open(&mut self) -> Result<(), Failure> {
        self.subscriptions.shutdown().await;
        self.dialogue.end().await;
        (self.lists, self.calls) = (HashMap::new(), 0);
        self.dialogue.open(self.revision).await
    }

    /// All the items of a kind.
    pub async fn items(&mut self, kind: Kind) -> anyhow::Result<Vec<Arc<Item>>> {
        if self.user.lists_have_changed.swap(false, Relaxed) {
            self.lists.clear();
        }
        if !self.lists.contains_key(&kind) {
            let (items, shortfall) = self.dialogue.items(kind).await?;
            self.console.has_errors.fetch_or(shortfall.is_some(), Relaxed);
            shortfall.inspect(|shortfall| self.console.note(shortfall));
            self.lists.insert(kind, items);
        }
        Ok(self.lists[&kind].clone())
    }

    pub async fn find(&mut self, kind: Option<Kind>, name: &str) -> anyhow::Result<Arc<Item>> {
        let was_listed = !self.lists.is_empty();
        let mut all = Vec::new();
        for kind in Kind::all_or(kind) {
            let items = self.items(kind).await?;
            if let Some(item) = items.iter().find(|it| it.key == name || it.value["name"] == name) {
                return Ok(item.clone());
            }
            all.extend(items);
        }
        // A list may have changed without notice.
        if was_listed {
            self.lists.clear();
            return Box::pin(self.find(kind, name)).await;
        }
        let noun = kind.map_or("tool, prompt or resource", Kind::noun);
        let is_declared = Kind::all_or(kind).any(|kind| self.dialogue.offers(&[kind.capability()]));
        ensure!(is_declared, "the server declares no {noun}; `call` sends any request");
        match arguments::nearest(name, all.iter().map(|item| &*item.key)) {
            Some(near) => bail!("there is no {noun} `{name}`; did you mean `{near}`?"),
            None => bail!("there is no {noun} `{name}`; `list` shows what there is"),
        }
    }

    /// Calls a tool, gets a prompt or reads a resource. `arguments` is a JSON object.
    pub async fn invoke(&mut self, item: &Item, arguments: &str) -> ReplyResult {
        if self.calls == 0 {
            self.dialogue.set_log_level(self.log_level).await?;
        }
        self.calls += 1;
        // Many servers ask for roots as they start, which is not worth a note.
        self.user.lacks_roots.store(false, Relaxed);
        let reply = self.dialogue.invoke(item, arguments, self.calls).await;
        self.settle().await;
        if self.user.lacks_roots.load(Relaxed) {
            self.console.note("the server asked for roots; give some with --root DIR");
        }
        reply
    }
}
