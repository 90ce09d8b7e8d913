//! The recorder as transports see it. It only queues: the work is done off the reply path.

use std::{
    io,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{sync::oneshot, time::timeout};
use tracing::level_filters::LevelFilter;

use super::{
    batch_queue::BatchQueue,
    jobs::{Jobs, Target},
    recent::RecentEntries,
    stderr,
    worker::{Observer, RecorderWorker},
};
use crate::protocol::{Entry, Event, Side};

/// With this many bytes queued, transports stop reading until the recorder has caught up.
const BEHIND_BYTES: usize = 1 << 20;
/// With this many, the recorder must be stuck, and entries are dropped and counted.
const STUCK_BYTES: usize = 128 << 20;
/// How long a recorder that makes no progress is waited for.
const STALL_TIMEOUT: Duration = Duration::from_secs(5);

/// Where a server records its traffic. By default every frame is linted and goes, with secrets
/// masked, to a new file in the platform's state folder and as a `tracing` line to stderr.
///
/// ```
/// let log = mcp_loupe::Log::file("session.jsonl").unmasked();
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Log {
    pub(crate) destination: Destination,
    pub(crate) unmasked: bool,
    pub(crate) whole_frames: bool,
    /// The server's stderr reaches ours by itself, and so gets no log line.
    pub(crate) stderr_is_passed_on: bool,
    /// No entry gets a log line.
    pub(crate) silent: bool,
    /// The built-in server's settings, for the capture's header.
    pub(crate) server: Option<Value>,
}

#[derive(Clone, Debug, Default)]
pub(crate) enum Destination {
    #[default]
    DefaultFolder,
    Folder(PathBuf),
    File(PathBuf),
    Nowhere,
}

impl Log {
    /// Appends to this file, which other processes may append to as well.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self { destination: Destination::File(path.into()), ..Self::default() }
    }

    /// Starts a new file in this folder, and removes the oldest captures there to bound its size.
    pub fn folder(path: impl Into<PathBuf>) -> Self {
        Self { destination: Destination::Folder(path.into()), ..Self::default() }
    }

    /// Writes no file.
    pub fn stderr_only() -> Self {
        Self { destination: Destination::Nowhere, ..Self::default() }
    }

    /// Writes no file, and logs no frames.
    pub fn off() -> Self {
        Self { silent: true, ..Self::stderr_only() }
    }

    /// Leaves secrets as they are.
    pub fn unmasked(self) -> Self {
        Self { unmasked: true, ..self }
    }

    /// Puts each frame itself on stderr, not just a summary.
    pub fn whole_frames(self) -> Self {
        Self { whole_frames: true, ..self }
    }
}

/// Records any number of conversations into one capture. Clones share it.
#[derive(Clone)]
pub struct Recorder {
    jobs: Arc<BatchQueue<Jobs>>,
    /// How many jobs the worker has begun, which tells a slow worker from a stuck one.
    begun: Arc<AtomicU64>,
    /// Sets this run's conversations apart from others in the same file.
    run: u32,
    conversations: Arc<AtomicU64>,
}

impl Recorder {
    /// Starts a recorder, and the log on stderr if there is none yet.
    pub fn start(log: Log) -> io::Result<Self> {
        stderr::install(LevelFilter::INFO);
        Self::embedded(log)
    }

    /// Starts a recorder, and leaves the subscriber and the panic hook to the program.
    pub fn embedded(log: Log) -> io::Result<Self> {
        Self::observed(log, None)
    }

    /// Like [`Recorder::embedded`], with an observer that runs on the recorder's thread.
    pub fn observed(log: Log, observer: Option<Observer>) -> io::Result<Self> {
        let mut worker = RecorderWorker::new(log, observer)?;
        let begun = Arc::<AtomicU64>::default();
        let counter = begun.clone();
        let jobs = BatchQueue::start("recorder", STUCK_BYTES, move |jobs, dropped| {
            worker.work(jobs, dropped, &counter);
        })?;
        let run = uuid::Uuid::new_v4().as_fields().0;
        Ok(Self { jobs: jobs.into(), begun, run, conversations: Arc::default() })
    }

    /// A recorder that writes nothing anywhere, and only remembers recent entries.
    pub fn silent() -> io::Result<Self> {
        Self::embedded(Log::off())
    }

    /// Starts a conversation of one client, whose recent entries are kept for that client to see.
    pub fn conversation(&self) -> Recording {
        self.start_conversation(Some(Mutex::default()))
    }

    /// Starts a conversation that several clients may take part in.
    pub fn shared_conversation(&self) -> Recording {
        self.start_conversation(None)
    }

    fn start_conversation(&self, recent: Option<Mutex<RecentEntries>>) -> Recording {
        let number = self.conversations.fetch_add(1, Relaxed) + 1;
        let conn = Some(format!("{:08x}-{number}", self.run).into());
        Recording { recorder: self.clone(), target: Arc::new(Target { conn, recent }) }
    }

    /// Has the worker do this after the jobs so far, which holds about this many bytes until then.
    fn run(&self, bytes: usize, action: impl FnOnce(&mut RecorderWorker) + Send + 'static) {
        self.jobs.push(|jobs| bytes + jobs.push_action(Box::new(action)));
    }

    /// Waits until the recorder is not behind. Call it before reading more from a peer.
    pub async fn keep_up(&self) {
        self.jobs.shrink_to(BEHIND_BYTES, STALL_TIMEOUT).await;
    }

    /// Blocks until everything is in the file and on stderr. Call it before the process exits.
    pub fn finish(&self) {
        self.run(0, RecorderWorker::report_losses);
        let mut begun = self.begun.load(Relaxed);
        while !self.jobs.flush(STALL_TIMEOUT) {
            if std::mem::replace(&mut begun, self.begun.load(Relaxed)) == begun {
                tracing::warn!("the capture lacks its last entries, as its file accepts no more");
                break;
            }
        }
        stderr::flush();
    }
}

/// One conversation of a [`Recorder`]. End it with [`Recording::close`].
#[derive(Clone)]
pub struct Recording {
    recorder: Recorder,
    target: Arc<Target>,
}

impl Recording {
    pub fn recorder(&self) -> &Recorder {
        &self.recorder
    }

    /// Records an entry as of now, in this conversation.
    pub fn record(&self, mut entry: Entry) {
        self.recorder.jobs.push(|jobs| {
            // Under the queue's lock, so that times stay in order when several threads record.
            entry.time = Some(Timestamp::now());
            jobs.push_entry(entry, &self.target)
        });
    }

    /// Records that `from` ended the conversation, and why.
    pub fn close(&self, from: Side, reason: impl Into<String>) {
        self.record(Entry::new(from, Event::Closed(reason.into())));
    }

    /// Masks text with all that is known of this conversation so far, and gives it to `then` on the
    /// recorder's thread.
    pub fn mask(&self, text: String, then: impl FnOnce(&str) + Send + 'static) {
        let (bytes, conn) = (text.len(), self.target.conn.clone());
        self.recorder.run(bytes, move |worker| then(&worker.mask(&conn, &text)));
    }

    /// The latest entries, up to now; `None` if several clients may share the conversation.
    pub async fn recent(&self) -> Option<Vec<Value>> {
        let (recent, (signal, caught_up)) = (self.target.recent.as_ref()?, oneshot::channel());
        self.recorder.run(0, |worker| {
            worker.flush();
            let _ = signal.send(());
        });
        // If the recorder is stuck, the newest entries are left out.
        let _ = timeout(STALL_TIMEOUT, caught_up).await;
        Some(recent.lock().entries())
    }
}
