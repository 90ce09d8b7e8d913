//! The recorder's thread: each entry is linted, masked, and written to the file, to stderr and to
//! its conversation's recent traffic.

use std::{io, sync::Arc};

use parking_lot::Mutex;

use super::{
    Log, file::CaptureFile, format::Remarks, log_line::EntryLogger, recent::RecentEntries,
    redact::Redactor,
};
use crate::{
    conversation::{Conn, Observation, Tracker},
    lint::{Finding, Linter},
    protocol::{Entry, Payload},
};

/// How much of the end of an existing capture is searched for masks.
const EARLIER_BYTES: u64 = 4 << 20;

pub enum Job {
    Record(Entry, Option<Arc<Mutex<RecentEntries>>>),
    /// Masks text about a conversation, and passes it on.
    Mask(Conn, String, Box<dyn FnOnce(&str) + Send>),
    /// Runs once the entries before it are written.
    Run(Box<dyn FnOnce(&mut CaptureFile) + Send>),
}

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

    pub fn work(&mut self, jobs: impl Iterator<Item = Job>, dropped: u64) {
        for job in jobs {
            match job {
                Job::Record(entry, recent) => self.record(&entry, recent.as_deref()),
                // The secrets of a conversation that has ended are no longer known.
                Job::Mask(conn, _, then) if self.tracker.conversation(&conn).is_none() => {
                    then("...")
                }
                Job::Mask(conn, text, then) => then(&self.redactor.mask_text(&conn, &text)),
                Job::Run(action) => {
                    self.file.flush();
                    action(&mut self.file);
                }
            }
        }
        self.file.flush();
        self.file.lose(dropped, "the recorder was stuck");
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
