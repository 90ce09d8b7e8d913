//! The terminal while a server is being explored: notices on stderr, a progress bar, and prompts.

use std::{
    io::{self, IsTerminal, Write},
    sync::{Arc, atomic::AtomicBool, mpsc},
    thread,
};

use indicatif::ProgressBar;
use parking_lot::Mutex;
use rustyline::{
    Behavior, CompletionType, Config, Editor, ExternalPrinter, error::ReadlineError,
    history::FileHistory,
};

use super::completion::Completions;
use crate::{
    cli::terminal::{DIM, draw_bar},
    traffic::redact::loggable,
};

/// How many lines may wait to be drawn above the prompt.
const MAX_QUEUED: usize = 10_000;

pub type LineEditor = Editor<Completions, FileHistory>;

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum Verbosity {
    #[default]
    Errors,
    Findings,
    /// The recorder logs each envelope and finding itself.
    Envelopes,
    /// It logs the server's stderr too.
    Everything,
}

#[derive(Default)]
pub struct Console {
    pub verbosity: Verbosity,
    /// Whether something that was shown makes the exit status 1.
    pub has_errors: AtomicBool,
    /// Whether the last line of the server's stderr is on the screen.
    pub has_shown_stderr: AtomicBool,
    /// `None` without a terminal. It stays locked until the line that was asked for is entered.
    editor: Option<Arc<tokio::sync::Mutex<LineEditor>>>,
    above_prompt: Option<mpsc::SyncSender<String>>,
    bar: Mutex<Option<ProgressBar>>,
    /// Held for a whole question, so that two forms do not mix their fields.
    question: tokio::sync::Mutex<()>,
}

impl Console {
    pub fn new(verbosity: Verbosity) -> Self {
        let has_terminal = io::stdin().is_terminal() && io::stderr().is_terminal();
        let config = Config::builder().behavior(Behavior::PreferTerm).history_ignore_space(true);
        let config = config.completion_type(CompletionType::List).build();
        let mut editor = has_terminal.then(|| LineEditor::with_config(config).ok()).flatten();
        let printer = editor.as_mut().and_then(|editor| editor.create_external_printer().ok());
        // The printer blocks between two prompts, so it gets a thread.
        let above_prompt = printer.map(|mut printer| {
            let (sender, lines) = mpsc::sync_channel(MAX_QUEUED);
            thread::spawn(move || lines.iter().try_for_each(|line| printer.print(line)));
            sender
        });
        let editor = editor.map(|editor| Arc::new(editor.into()));
        Self { verbosity, editor, above_prompt, ..Self::default() }
    }

    pub fn has_terminal(&self) -> bool {
        self.editor.is_some()
    }

    /// Writes text that is safe for a terminal to stderr, above any prompt or bar.
    pub fn print(&self, text: &str) {
        let queue = self.above_prompt.as_ref().filter(|_| self.is_at_prompt());
        if queue.is_some_and(|queue| queue.try_send(format!("{text}\n")).is_ok()) {
            return;
        }
        let write = || drop(writeln!(anstream::stderr(), "{text}"));
        match &*self.bar.lock() {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }

    pub fn note(&self, text: &str) {
        self.print(&format!("{DIM}note: {}{DIM:#}", loggable(text)));
    }

    pub fn show_progress(&self, fraction: Option<f64>, message: &str) {
        let is_wanted = self.verbosity == Verbosity::Findings && io::stderr().is_terminal();
        if is_wanted && !self.is_at_prompt() {
            draw_bar(&mut self.bar.lock(), fraction, message);
        }
    }

    fn clear_progress(&self) {
        self.bar.lock().take().inspect(ProgressBar::finish_and_clear);
    }

    pub async fn read_line(&self, prompt: String) -> Result<String, ReadlineError> {
        self.with_editor(move |editor| editor.readline(&prompt)).await
    }

    /// Does something with the editor, once it is free, on a thread that may block.
    pub async fn with_editor<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut LineEditor) -> Result<T, ReadlineError> + Send + 'static,
    ) -> Result<T, ReadlineError> {
        let mut editor = self.editor.clone().ok_or(ReadlineError::Eof)?.lock_owned().await;
        self.clear_progress();
        tokio::task::spawn_blocking(move || work(&mut editor)).await.map_err(io::Error::other)?
    }

    /// Waits until the terminal is free for a question, which lasts as long as the guard.
    pub async fn begin_question(&self) -> tokio::sync::MutexGuard<'_, ()> {
        self.take_over("the server has a question; press Enter to see it").await
    }

    /// Waits for any open question, and for a prompt that has outlived its own.
    pub async fn settle(&self) {
        drop(self.take_over("the question was withdrawn; press Enter").await);
    }

    /// A prompt cannot be taken back: it keeps the terminal in raw mode until its line is entered.
    async fn take_over(&self, note: &str) -> tokio::sync::MutexGuard<'_, ()> {
        let guard = self.question.lock().await;
        self.clear_progress();
        if self.is_at_prompt() {
            self.note(note);
            let _ = self.with_editor(|_| Ok(())).await;
        }
        guard
    }

    fn is_at_prompt(&self) -> bool {
        self.editor.as_ref().is_some_and(|editor| editor.try_lock().is_err())
    }
}
