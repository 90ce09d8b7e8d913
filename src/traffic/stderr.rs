//! `tracing` to stderr, through a thread, so that a stderr which nobody reads stalls nothing.

use std::{
    fmt::{Debug, Write as _},
    io::{self, Write},
    sync::LazyLock,
    time::Duration,
};

use jiff::Timestamp;
use tracing::{Event, Metadata, Subscriber, field::Field, level_filters::LevelFilter, span};
use tracing_subscriber::filter::Targets;

use super::batch_queue::BatchQueue;
use crate::text::Escaped;

/// Past this much that stderr has not taken, lines are dropped and counted.
const BACKLOG_BYTES: usize = 2 << 20;

static LINES: LazyLock<io::Result<BatchQueue<Vec<u8>>>> =
    LazyLock::new(|| BatchQueue::start("stderr", BACKLOG_BYTES, write_out));

/// Logs at `level` or as `RUST_LOG` says, unless the program has a subscriber already.
pub fn install(level: LevelFilter) {
    let filter = std::env::var("RUST_LOG").ok();
    let filter = filter.filter(|filter| !filter.is_empty() && level != LevelFilter::OFF);
    let targets = filter.and_then(|filter| filter.parse().ok());
    let subscriber = LineSubscriber(targets.unwrap_or_else(|| Targets::new().with_default(level)));
    if tracing::subscriber::set_global_default(subscriber).is_ok() {
        // The standard hook would block its thread on a full stderr.
        std::panic::set_hook(Box::new(|panic| {
            pass_on(format!("{}\n", super::redact::loggable(&panic.to_string())).as_bytes());
            LINES.iter().for_each(|lines| _ = lines.flush(Duration::from_millis(10)));
        }));
    }
}

/// Writes to stderr, unchanged and without ever waiting.
pub fn pass_on(bytes: &[u8]) {
    queue(|lines| lines.extend(bytes));
}

fn queue(write: impl FnOnce(&mut Vec<u8>)) {
    let Ok(lines) = &*LINES else { return };
    lines.push(|lines| {
        let before = lines.len();
        write(lines);
        lines.len() - before
    });
}

/// Blocks until the log is written, or it is clear that nobody reads it.
pub fn flush() {
    if let Some(Ok(lines)) = LazyLock::get(&LINES) {
        lines.flush(Duration::from_millis(500));
    }
}

fn write_out(lines: &mut Vec<u8>, dropped: u64) {
    if dropped > 0 {
        let _ = writeln!(lines, "{dropped} log lines were dropped, as stderr was not read in time");
    }
    // There is nowhere left to report a broken stderr.
    let _ = io::stderr().write_all(lines);
    lines.clear();
}

/// Writes each event as one line. The usual formatter would cost as much as the linter does.
struct LineSubscriber(Targets);

impl Subscriber for LineSubscriber {
    /// No spans: the SDK holds one across an await, which would put it on other calls' lines.
    fn enabled(&self, callsite: &Metadata<'_>) -> bool {
        !callsite.is_span() && self.0.would_enable(callsite.target(), callsite.level())
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        self.0.iter().map(|(_, level)| level).chain(self.0.default_level()).max()
    }

    fn event(&self, event: &Event<'_>) {
        let mut line = String::with_capacity(256);
        line.extend([" ", event.metadata().level().as_str()]);
        event.record(&mut |field: &Field, value: &dyn Debug| match field.name() {
            "message" => _ = write!(line, " {value:?}"),
            name => _ = write!(line, " {name}={value:?}"),
        });
        if !Escaped(&line).is_plain() {
            line = Escaped(&line).to_string();
        }
        line.push('\n');
        queue(|lines| {
            super::time::write::<3>(Timestamp::now(), lines);
            lines.extend(line.as_bytes());
        });
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }
    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}
