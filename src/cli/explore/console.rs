//! The terminal while a server is being explored: notices on stderr, a progress bar, and prompts.

use std::{
    io::{self, IsTerminal, Write},
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use rustyline::{
    Behavior, CompletionType, Config, Editor, ExternalPrinter, error::ReadlineError,
    history::FileHistory,
};

use super::{DIM, completion::Completions};
use crate::traffic::redact::loggable;

/// How many lines may wait to be drawn above the prompt.
const MAX_QUEUED: usize = 10_000;

pub type LineEditor = Editor<Completions, FileHistory>;

#[derive(Default)]
pub struct Console {
    /// `None` without a terminal. It stays locked until the line that was asked for is entered.
    editor: Option<Arc<tokio::sync::Mutex<LineEditor>>>,
    above_prompt: Option<mpsc::SyncSender<String>>,
    bar: Mutex<Option<ProgressBar>>,
    /// Held for a whole question, so that two forms do not mix their fields.
    question: tokio::sync::Mutex<()>,
}

impl Console {
    pub fn new() -> Self {
        let has_terminal = io::stdin().is_terminal() && io::stderr().is_terminal();
        let config = Config::builder().behavior(Behavior::PreferTerm).history_ignore_space(true);
        let config = config.completion_type(CompletionType::List).build();
        let Some(Ok(mut editor)) = has_terminal.then(|| LineEditor::with_config(config)) else {
            return Self::default();
        };
        // The printer blocks between two prompts, so it gets a thread.
        let above_prompt = editor.create_external_printer().ok().map(|mut printer| {
            let (sender, lines) = mpsc::sync_channel(MAX_QUEUED);
            thread::spawn(move || lines.iter().try_for_each(|line| printer.print(line)));
            sender
        });
        Self { editor: Some(Arc::new(editor.into())), above_prompt, ..Self::default() }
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

    /// Draws a bar or, with no total to fill it, a spinner. Only a terminal shows them.
    pub fn show_progress(&self, fraction: Option<f64>, message: &str) {
        if self.is_at_prompt() || !io::stderr().is_terminal() {
            return;
        }
        let template = if fraction.is_some() {
            "{bar:30} {percent:>3}% {wide_msg}"
        } else {
            "{spinner} {wide_msg}"
        };
        let mut bar = self.bar.lock();
        let bar = bar.get_or_insert_with(|| ProgressBar::new(1000));
        bar.set_style(ProgressStyle::with_template(template).expect("a fixed template"));
        bar.set_position((fraction.unwrap_or(0.0) * 1000.0) as u64);
        bar.set_message(loggable(message));
        bar.enable_steady_tick(Duration::from_millis(100));
    }

    pub fn clear_progress(&self) {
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
