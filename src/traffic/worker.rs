//! The recorder's thread: each entry is linted, masked, and written to the file, to stderr and to
//! its conversation's recent traffic.

use std::{
    io,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use parking_lot::Mutex;

use super::{
    Log,
    file::CaptureFile,
    format::Remarks,
    jobs::{Job, Jobs},
    log_line::EntryLogger,
    recent::RecentEntries,
    redact::Redactor,
};
use crate::{
    conversation::{Conn, Observation, Tracker},
    lint::{Finding, Linter},
    protocol::{Entry, Payload},
};

/// How much of the end of an existing capture is searched for masks.
const EARLIER_BYTES: u64 = 4 << 20;

/// Is shown each entry, masked, with its findings.
pub type Observer = Box<dyn FnMut(&Observation<'_>, &[Finding]) + Send>;

#[derive(Default)]
pub struct RecorderWorker {
    observer: Option<Observer>,
    log: Log,
    tracker: Tracker,
    linter: Linter,
    redactor: Redactor,
    logger: EntryLogger,
    file: CaptureFile,
    count: u64,
}

impl RecorderWorker {
    pub fn new(log: Log, observer: Option<Observer>) -> io::Result<Self> {
        let file = CaptureFile::open(log.clone())?;
        let mut redactor = Redactor::default();
        // The secrets of this run may differ from those of earlier runs in the same file.
        redactor.labels.reserve_all(&file.tail(EARLIER_BYTES));
        Ok(Self { file, log, observer, redactor, ..Self::default() })
    }

    /// Does a batch of jobs, and counts each in `begun`.
    pub fn work(&mut self, jobs: &mut Jobs, dropped: u64, begun: &AtomicU64) {
        jobs.drain(|job| {
            begun.fetch_add(1, Relaxed);
            match job {
                Job::Record(entry, target) => self.record(&entry, target.recent.as_ref()),
                Job::Run(action) => action(self),
            }
        });
        self.flush();
        self.file.lose(dropped, "the recorder was stuck");
    }

    /// Masks text about a conversation. Of one that has ended, the secrets are no longer known.
    pub fn mask(&mut self, conn: &Conn, text: &str) -> String {
        match self.tracker.conversation(conn) {
            Some(_) => self.redactor.mask_text(conn, text),
            None => "...".into(),
        }
    }

    pub fn flush(&mut self) {
        self.file.flush();
    }

    pub fn report_losses(&mut self) {
        self.flush();
        self.file.report_losses();
    }

    fn record(&mut self, entry: &Entry, recent: Option<&Mutex<RecentEntries>>) {
        self.count += 1;
        let mut seen = self.tracker.observe(self.count, entry);
        let mut findings = self.linter.observe(&seen);

        let mut masked = None;
        if !self.log.unmasked {
            masked = self.redactor.mask(entry);
            for finding in &mut findings {
                finding.mask(|text| self.redactor.mask_text(&entry.conn, text));
            }
        }
        seen.ended.conversations.iter().for_each(|(conn, _)| self.redactor.forget(conn));
        if let Some(masked) = &masked {
            seen.entry = masked;
            if masked.frame().map(|frame| frame.as_ptr())
                != entry.frame().map(|frame| frame.as_ptr())
            {
                seen.payload = masked.frame().map(|frame| Payload::parse(frame));
            }
        }
        let (entry, is_json) = (seen.entry, matches!(seen.payload, Some(Ok(_))));
        let remarks = Remarks { is_json, masked: masked.is_some(), findings: &findings };
        let line = self.file.append(entry, remarks);
        if let Some(recent) = recent {
            recent.lock().push(line, entry, remarks);
        }
        if let Some(observer) = &mut self.observer {
            observer(&seen, &findings);
        }
        if !self.log.silent {
            self.logger.log(&self.log, &seen, &findings);
        }
    }
}
