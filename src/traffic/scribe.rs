//! The recorder's thread: each entry is linted, masked, and written to the file, to stderr and to
//! its conversation's recent traffic.

use std::{collections::VecDeque, sync::Arc};

use foldhash::HashMap;
use serde_json::Value;
use tokio::sync::oneshot;

use super::{
    Log,
    file::CaptureFile,
    format::{self, Remarks},
    redact::Redactor,
    summary::Summarizer,
};
use crate::{
    lint::{Finding, Linter},
    protocol::{Entry, Event, Malformed, Payload},
};

/// How many bytes of a conversation's latest lines are kept.
const RECENT_BYTES: usize = 64 << 10;
/// Of a line too long for that, this much of the frame is kept.
const EXCERPT_BYTES: usize = 1 << 10;

pub enum Job {
    Record { entry: Entry, keep: bool },
    Recall { conn: Arc<str>, reply: oneshot::Sender<Vec<Value>> },
    ReportLosses,
}

pub struct Scribe {
    linter: Linter,
    redactor: Option<Redactor>,
    summarizer: Option<Summarizer>,
    file: CaptureFile,
    recent: HashMap<Arc<str>, VecDeque<u8>>,
    lines: Vec<u8>,
    count: u64,
}

impl Scribe {
    pub fn new(log: &Log, file: CaptureFile, logs: bool) -> Self {
        Self {
            linter: Linter::default(),
            redactor: (!log.unmasked).then(Redactor::default),
            summarizer: logs.then(|| Summarizer::new(log)),
            file,
            recent: HashMap::default(),
            lines: Vec::new(),
            count: 0,
        }
    }

    pub fn work(&mut self, jobs: impl Iterator<Item = Job>, dropped: u64) {
        for job in jobs {
            match job {
                Job::Record { entry, keep } => self.record(entry, keep),
                Job::Recall { conn, reply } => drop(reply.send(self.recall(&conn))),
                Job::ReportLosses => {
                    self.write_lines();
                    self.file.report_losses();
                }
            }
        }
        self.write_lines();
        self.file.lose(dropped, "the recorder was stuck");
    }

    fn write_lines(&mut self) {
        self.file.append(&self.lines);
        self.lines.clear();
        self.lines.shrink_to(4 << 20);
    }

    fn record(&mut self, entry: Entry, keep: bool) {
        if self.count == 0 {
            self.file.prepare();
        }
        self.count += 1;
        let payload = entry.frame().map(|frame| Payload::parse(frame));
        let mut findings = self.linter.observe(self.count, &entry, payload.as_ref());
        let masked = self.redactor.as_mut().and_then(|redactor| {
            let masked = redactor.mask(&entry);
            for Finding { message, pointer, .. } in &mut findings {
                (*message, *pointer) = (redactor.mask_text(message), redactor.mask_text(pointer));
            }
            masked
        });
        match masked {
            None => self.write(&entry, payload, false, &findings, keep),
            Some(entry) => {
                let payload = entry.frame().map(|frame| Payload::parse(frame));
                self.write(&entry, payload, true, &findings, keep);
            }
        }
    }

    fn write(
        &mut self,
        entry: &Entry,
        payload: Option<Result<Payload<'_>, Malformed>>,
        masked: bool,
        findings: &[Finding],
        keep: bool,
    ) {
        if let Some(summarizer) = &mut self.summarizer {
            summarizer.log(entry, payload.as_ref(), findings);
        }
        let remarks = Remarks { is_json: matches!(payload, Some(Ok(_))), masked, findings };
        let start = self.lines.len();
        format::encode(entry, remarks, &mut self.lines);
        match (&entry.conn, &entry.event) {
            (Some(conn), Event::Closed(_)) => drop(self.recent.remove(conn)),
            (Some(conn), _) if keep => {
                let recent = self.recent.entry(conn.clone()).or_default();
                remember(recent, &self.lines[start..], entry, remarks);
            }
            _ => {}
        }
    }

    fn recall(&mut self, conn: &str) -> Vec<Value> {
        let recent = self.recent.get_mut(conn).map(VecDeque::make_contiguous).unwrap_or_default();
        // The oldest line has usually lost its start, and so is not an entry.
        let lines = recent
            .split(|&byte| byte == b'\n')
            .filter(|line| line.starts_with(format::ENTRY_START));
        lines.filter_map(|line| serde_json::from_slice(line).ok()).collect()
    }
}

fn remember(recent: &mut VecDeque<u8>, line: &[u8], entry: &Entry, remarks: Remarks<'_>) {
    let mut excerpt = Vec::new();
    if let Some(frame) = entry.frame().filter(|frame| frame.len() > RECENT_BYTES / 8) {
        let event = Event::Frame(frame.slice(..EXCERPT_BYTES));
        let cut = entry.cut.or(Some(frame.len() as u64));
        format::encode(
            &Entry { event, cut, ..entry.clone() },
            Remarks { is_json: false, ..remarks },
            &mut excerpt,
        );
    }
    let line = if excerpt.is_empty() { line } else { &excerpt };
    recent.drain(..(recent.len() + line.len()).saturating_sub(RECENT_BYTES).min(recent.len()));
    recent.extend(line);
}
