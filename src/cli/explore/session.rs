//! One server, explored from a terminal: connecting, its lists, running things, and the end.

use std::{
    collections::HashMap,
    process::ExitCode,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use anyhow::{anyhow, bail, ensure};
use tokio::task::JoinSet;
use tracing::level_filters::LevelFilter;

use super::{
    RED, SessionArgs,
    arguments::{self, Assignment},
    console::Console,
    frontend::Terminal,
    nearest,
    questions::Answerer,
    stderr_view::{StderrView, Verbosity, Verdict},
};
use crate::{
    Log, Revision,
    client::{
        Dialogue, Failure, Reply, Target,
        catalog::{Item, Kind},
        frontend,
    },
    text::as_lines,
    traffic::{Recorder, stderr},
    transport::stop_signal,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// `call`: envelopes are shown, and only what an option answers is declared.
    Raw,
    List,
    Run,
    Shell,
}

pub struct Session {
    pub dialogue: Dialogue,
    pub console: Arc<Console>,
    terminal: Arc<Terminal>,
    recorder: Recorder,
    verdict: Arc<Verdict>,
    revision: Option<Revision>,
    log_level: &'static str,
    lists: HashMap<Kind, Arc<[Item]>>,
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
            Mode::Raw => Verbosity::Envelopes,
            Mode::List | Mode::Run | Mode::Shell => Verbosity::Findings,
        };
        let mut capabilities = frontend::all_capabilities();
        if let (Mode::Raw, Some(all)) = (mode, capabilities.as_object_mut()) {
            all.retain(|name, _| args.answers.capabilities().contains(&&**name));
        }
        let console = Arc::new(Console::new());
        let terminal = Arc::new(Terminal {
            console: console.clone(),
            answerer: Answerer::new(args.answers, console.clone())?,
            capabilities,
            shows_progress: verbosity == Verbosity::Findings,
            lists_have_changed: false.into(),
        });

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
        let mut view = StderrView::new(console.clone(), verbosity, mode);
        let verdict = view.verdict.clone();
        let recorder = Recorder::observed(
            log,
            Some(Box::new(move |seen, findings| view.observe(seen, findings))),
        )?;
        Ok(Self {
            dialogue: Dialogue::new(target, Some(recorder.clone()), args.timeout, terminal.clone()),
            console,
            terminal,
            recorder,
            verdict,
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
        let stop = stop_signal()?;
        let outcome = tokio::select! {
            outcome = work(&mut self) => outcome,
            () = stop => Err(anyhow!("stopped by a signal")),
        };
        self.end(outcome).await
    }

    pub async fn end(mut self, outcome: anyhow::Result<bool>) -> anyhow::Result<ExitCode> {
        self.subscriptions.shutdown().await;
        self.dialogue.end().await;
        self.settle().await;
        let is_fine = self.tolerate(outcome)?.unwrap_or(false);
        Ok(u8::from(!is_fine || self.verdict.has_errors.load(Relaxed)).into())
    }

    /// Shows a failure that is no reason to stop, and has it count for the exit status.
    pub fn tolerate<T>(&self, outcome: anyhow::Result<T>) -> anyhow::Result<Option<T>> {
        match outcome {
            Err(error) if matches!(error.downcast_ref(), Some(Failure::Unfinished(_))) => {
                self.show_error(error);
                self.verdict.has_errors.store(true, Relaxed);
                Ok(None)
            }
            outcome => outcome.map(Some).map_err(|error| self.without_repeats(error)),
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
        match error.downcast_ref() {
            Some(Failure::Disconnected(_) | Failure::Timeout(_))
                if self.verdict.has_shown_stderr.load(Relaxed) =>
            {
                anyhow!("{}", format!("{error:#}").lines().next().unwrap_or_default())
            }
            _ => error,
        }
    }

    /// Starts a conversation, in place of any earlier one.
    pub async fn open(&mut self) -> Result<(), Failure> {
        self.subscriptions.shutdown().await;
        self.dialogue.end().await;
        (self.lists, self.calls) = (HashMap::new(), 0);
        self.dialogue.open(self.revision).await
    }

    /// All the items of a kind, which are kept until the server says that a list has changed.
    pub async fn items(&mut self, kind: Kind) -> anyhow::Result<Arc<[Item]>> {
        if self.terminal.lists_have_changed.swap(false, Relaxed) {
            self.lists.clear();
        }
        if let Some(items) = self.lists.get(&kind) {
            return Ok(items.clone());
        }
        let (items, is_whole) = self.dialogue.items(kind).await?;
        if !is_whole {
            self.console.note(&format!(
                "the list of {}s has no last page, so some may be missing",
                kind.noun()
            ));
            self.verdict.has_errors.store(true, Relaxed);
        }
        Ok(self.lists.entry(kind).or_insert(items.into()).clone())
    }

    /// The list that has an item of this name, and its place there.
    pub async fn find(
        &mut self,
        kind: Option<Kind>,
        name: &str,
    ) -> anyhow::Result<(Arc<[Item]>, usize)> {
        let kinds =
            Vec::from_iter(Kind::ALL.into_iter().filter(|it| kind.is_none_or(|kind| kind == *it)));
        // A list may have changed without notice.
        for is_fresh in [self.lists.is_empty(), true] {
            for &kind in &kinds {
                let items = self.items(kind).await?;
                if let Some(at) =
                    items.iter().position(|it| it.key == name || it.value["name"] == name)
                {
                    return Ok((items, at));
                }
            }
            if is_fresh {
                break;
            }
            self.lists.clear();
        }
        let noun = kind.map_or("tool, prompt or resource", Kind::noun);
        let is_declared = kinds.iter().any(|kind| self.dialogue.offers(&[kind.list().0]));
        ensure!(is_declared, "the server declares no {noun}; `call` sends any request");
        let lists = kinds.iter().filter_map(|kind| self.lists.get(kind));
        match nearest(name, lists.flat_map(|items| items.iter()).map(|item| &*item.key)) {
            Some(near) => bail!("there is no {noun} `{name}`; did you mean `{near}`?"),
            None => bail!("there is no {noun} `{name}`; `list` shows what there is"),
        }
    }

    /// Calls a tool, gets a prompt or reads a resource.
    pub async fn invoke(&mut self, item: &Item, given: &[Assignment]) -> anyhow::Result<Reply> {
        let arguments = arguments::build(given, &item.schema())?;
        if self.calls == 0 {
            self.dialogue.set_log_level(self.log_level).await?;
        }
        self.calls += 1;
        self.terminal.answerer.lacks_roots.store(false, Relaxed);
        let reply = self.dialogue.invoke(item, &arguments, self.calls).await?;
        self.settle().await;
        // Many servers ask for roots as they start, which is not worth a note.
        if self.terminal.answerer.lacks_roots.load(Relaxed) {
            self.console.note("the server asked for roots; give some with --root DIR");
        }
        Ok(reply)
    }
}
