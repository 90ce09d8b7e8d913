//! The recorder's thread: each entry is linted, masked, and written to the file, to stderr and to
//! its conversation's recent traffic.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{
    Log,
    file::CaptureFile,
    format::{self, Remarks},
    log_line::EntryLogger,
    recent::RecentEntries,
    redact::Redactor,
};
use crate::{
    conversation::Tracker,
    lint::Linter,
    protocol::{Entry, Payload},
};

/// How much of the buffer for lines is kept from one batch to the next.
const BUFFER_BYTES: usize = 4 << 20;

pub enum Job {
    Record(Entry, Option<Arc<Mutex<RecentEntries>>>),
    /// Says when the jobs before it are done.
    Signal(oneshot::Sender<()>),
    ReportLosses,
}

pub struct RecorderWorker {
    tracker: Tracker,
    linter: Linter,
    redactor: Option<Redactor>,
    logger: Option<EntryLogger>,
    file: CaptureFile,
    lines: Vec<u8>,
    count: u64,
}

impl RecorderWorker {
    pub fn new(log: &Log, file: CaptureFile, logs: bool) -> Self {
        Self {
            tracker: Tracker::default(),
            linter: Linter::default(),
            redactor: (!log.unmasked).then(Redactor::default),
            logger: logs.then(|| EntryLogger::new(log)),
            file,
            lines: Vec::new(),
            count: 0,
        }
    }

    pub fn work(&mut self, jobs: impl Iterator<Item = Job>, dropped: u64) {
        for job in jobs {
            match job {
                Job::Record(entry, recent) => self.record(&entry, recent.as_deref()),
                Job::Signal(done) => done.send(()).unwrap_or_default(),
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
        self.lines.shrink_to(BUFFER_BYTES);
    }

    fn record(&mut self, entry: &Entry, recent: Option<&Mutex<RecentEntries>>) {
        if self.count == 0 {
            self.file.prepare();
        }
        self.count += 1;
        let mut seen = self.tracker.observe(self.count, entry);
        let mut findings = self.linter.observe(&seen);

        let mut masked = None;
        if let Some(redactor) = &mut self.redactor {
            masked = redactor.mask(entry);
            for finding in &mut findings {
                finding.message = redactor.mask_text(&finding.message);
                finding.pointer = redactor.mask_text(&finding.pointer);
            }
        }
        if let Some(masked) = &masked {
            (seen.entry, seen.payload) =
                (masked, masked.frame().map(|frame| Payload::parse(frame)));
        }
        if let Some(logger) = &mut self.logger {
            logger.log(&seen, &findings);
        }
        let (entry, is_json) = (seen.entry, matches!(seen.payload, Some(Ok(_))));
        let remarks = Remarks { is_json, masked: masked.is_some(), findings: &findings };
        let start = self.lines.len();
        format::encode(entry, remarks, &mut self.lines);
        if let Some(recent) = recent {
            recent.lock().push(&self.lines[start..], entry, remarks);
        }
    }
}
