//! Lints a run of entries for `check`: folds the findings, and keeps an excerpt for each.

use std::{collections::VecDeque, ops::Range};

use bytes::Bytes;
use serde::Serialize;

use crate::{
    conversation::Tracker,
    hosts::Catalogue,
    lint::{self, Finding, Linter},
    protocol::{
        Entry, Event, Http, Payload,
        json::{self, Tree},
    },
    text::{Escaped, clip, is_unsafe},
    traffic::redact::Redactor,
};

/// How many bytes of a frame are shown before a fault.
const SHOWN_BEFORE: usize = 40;
/// How many are shown of the fault and what follows it.
const SHOWN_FROM: usize = 70;
/// How many frames are kept, in case a later entry shows one of them to be at fault.
const RECENT_FRAMES: usize = 64;
const MAX_KEPT_FRAME: usize = 1 << 16;

/// The findings about one run of a recorder, or one live server.
#[derive(Default)]
pub struct Diagnostics {
    /// Where the entries come from.
    pub source: String,
    /// The later files of a split capture, each with how many lines came before it.
    pub parts: Vec<(u64, String)>,
    /// The position of the latest entry, which counts the lines of earlier parts too.
    position: u64,
    tracker: Tracker,
    linter: Linter,
    /// For entries that still have their secrets.
    redactor: Option<Redactor>,
    pub findings: Vec<Finding>,
    /// One for each finding.
    excerpts: Vec<Option<Excerpt>>,
    recent: VecDeque<(u64, Bytes)>,
    pub frames: u64,
    /// How many servers were checked, if the source is a file of settings.
    pub servers: Option<u64>,
    /// The tools that are listed, if they are wanted.
    pub catalogue: Option<Catalogue>,
}

impl Diagnostics {
    pub fn new(source: String) -> Self {
        Self { source, linter: Linter::with_repeats(), ..Self::default() }
    }

    /// Lints entries as they were sent, masks what it keeps of them, and gathers their tools.
    pub fn live(source: String) -> Self {
        let (redactor, catalogue) = (Some(Redactor::default()), Some(Catalogue::default()));
        Self { redactor, catalogue, ..Self::new(source) }
    }

    /// Takes the entries that follow to be from the next file of the same run.
    pub fn continue_in(&mut self, source: String) {
        self.parts.push((self.position, source));
    }

    /// Lints the next entry, and keeps what `judge` makes of its findings. `text` is the
    /// entry in its file, if it comes from one.
    pub fn observe(
        &mut self,
        line: u64,
        entry: &Entry,
        text: &[u8],
        judge: impl FnMut(Finding) -> Option<Finding>,
    ) {
        let line = line + self.parts.last().map_or(0, |(before, _)| *before);
        self.position = line;
        let masked = self.redactor.as_mut().and_then(|redactor| redactor.mask(entry));
        let (sent, entry) = (entry, masked.as_ref().unwrap_or(entry));
        // Stderr and the like are only quoted, and a secret that a quote cuts can no longer be masked.
        let is_judged = matches!(sent.event, Event::Frame(_) | Event::Head);
        let mut seen = self.tracker.observe(line, if is_judged { sent } else { entry });
        let mut findings = self.linter.observe_stored(&seen, text);
        if let Some(redactor) = &mut self.redactor {
            let mut mask = |text: &str| redactor.mask_text(&entry.conn, text);
            findings.iter_mut().for_each(|finding| finding.mask(&mut mask));
        }
        if masked.is_some() {
            (seen.entry, seen.payload) = (entry, entry.frame().map(|frame| Payload::parse(frame)));
        }
        self.catalogue.iter_mut().for_each(|catalogue| catalogue.observe(&seen));
        self.frames += u64::from(entry.frame().is_some());
        self.recent.push_back((line, entry.frame().cloned().unwrap_or_else(|| head(entry))));
        self.add(findings.into_iter().filter_map(judge));
        self.recent.pop_back_if(|(_, frame)| frame.len() > MAX_KEPT_FRAME);
        if self.recent.len() > RECENT_FRAMES {
            self.recent.pop_front();
        }
    }

    /// Adds what only the end of the entries shows.
    pub fn finish(&mut self) {
        let findings = self.linter.finish(&self.tracker.finish());
        self.add(findings);
    }

    pub fn by_line<'a>(&'a self) -> Vec<Shown<'a>> {
        let show = |(finding, excerpt): (&'a Finding, _)| {
            let tools = finding.tools.iter().flat_map(|tools| tools.names()).collect();
            let part = self.parts.iter().rfind(|(before, _)| *before < finding.line);
            let (before, file) = part.map_or((0, &self.source), |(before, file)| (*before, file));
            let finding = Finding { line: finding.line - before, ..finding.clone() };
            Shown { finding, file, tools, excerpt, is_of_settings: self.servers.is_some() }
        };
        let mut all = Vec::from_iter(self.findings.iter().zip(&self.excerpts));
        all.sort_by_key(|(finding, _)| finding.line);
        all.into_iter().map(show).collect()
    }

    /// Adds each finding, or counts it as a repeat. A large frame may have hundreds, so it is parsed
    /// once for all of their excerpts.
    pub fn add(&mut self, findings: impl IntoIterator<Item = Finding>) {
        findings.into_iter().for_each(|finding| _ = lint::fold(&mut self.findings, finding));
        for new in self.findings[self.excerpts.len()..].chunk_by(|a, b| a.line == b.line) {
            let frame = self.recent.iter().rfind(|(line, _)| *line == new[0].line);
            let frame = frame.map(|(_, frame)| String::from_utf8_lossy(frame));
            let tree = frame.as_deref().and_then(|frame| Tree::parse(frame).ok());
            let excerpt =
                |it: &Finding| Some(Excerpt::new(frame.as_ref()?, tree.as_ref(), &it.pointer));
            self.excerpts.extend(new.iter().map(excerpt));
        }
    }
}

/// What stands for an entry that has no frame.
fn head(entry: &Entry) -> Bytes {
    match (&entry.event, entry.http.as_deref()) {
        (Event::Closed(reason), _) => reason.clone().into(),
        (_, Some(Http { method: Some(method), .. })) => format!("HTTP {method}").into(),
        (_, Some(Http { status: Some(status), .. })) => format!("HTTP {status}").into(),
        _ => Bytes::new(),
    }
}

/// The part of a frame around a fault, safe to print.
pub struct Excerpt {
    pub text: String,
    pub fault: Range<usize>,
}

impl Excerpt {
    fn new(frame: &str, tree: Option<&Tree<'_>>, pointer: &str) -> Self {
        let located =
            tree.filter(|_| !pointer.is_empty()).map(|it| json::locate(frame, it, pointer));
        // Where the whole frame is at fault, a character that cannot be seen is the likely cause.
        let unseen = || frame.match_indices(is_unsafe).next().map(|(at, c)| at..at + c.len());
        let Range { start, end } = located.or_else(unseen).unwrap_or(0..frame.len());
        let first = frame.ceil_char_boundary(start.saturating_sub(SHOWN_BEFORE));
        let last = start + clip(&frame[start..], SHOWN_FROM).len();
        let end = end.min(last);
        let before =
            format!("{}{}", if first > 0 { "…" } else { "" }, Escaped(&frame[first..start]));
        let marked = Escaped(&frame[start..end]).to_string();
        let (after, more) = (Escaped(&frame[end..last]), if last < frame.len() { "…" } else { "" });
        let fault = before.len()..before.len() + marked.len();
        let text = format!("{before}{marked}{after}{more}");
        Self { text, fault }
    }
}

/// A finding that is to be shown.
#[derive(Serialize)]
pub struct Shown<'a> {
    #[serde(flatten)]
    pub finding: Finding,
    pub file: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<&'a str>,
    #[serde(skip)]
    pub excerpt: &'a Option<Excerpt>,
    #[serde(skip)]
    pub is_of_settings: bool,
}
