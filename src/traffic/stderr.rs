//! `tracing` to stderr, through a thread, so that a stderr which nobody reads stalls nothing.

use std::{
    cell::RefCell,
    fmt::{self, Write as _},
    io::{self, Write},
    sync::OnceLock,
    thread,
    time::Duration,
};

use jiff::Timestamp;
use tracing::{
    Event, Metadata, Subscriber,
    field::{Field, Visit},
    level_filters::LevelFilter,
    span,
};
use tracing_subscriber::filter::Targets;

use super::batch_queue::BatchQueue;
use crate::text::Escaped;

/// Past this much that stderr has not taken, lines are dropped and counted.
const BACKLOG_BYTES: usize = 2 << 20;

static LINES: BatchQueue<u8> = BatchQueue::new(BACKLOG_BYTES);
static INSTALLED: OnceLock<bool> = OnceLock::new();

/// Logs at `level` or as `RUST_LOG` says, unless the program has a subscriber already.
pub fn install(level: LevelFilter) {
    INSTALLED.get_or_init(|| {
        let targets = match std::env::var("RUST_LOG") {
            Ok(filter) if !filter.is_empty() && level != LevelFilter::OFF => filter.parse().ok(),
            _ => None,
        };
        let subscriber =
            LineSubscriber(targets.unwrap_or_else(|| Targets::new().with_default(level)));
        let installed = tracing::subscriber::set_global_default(subscriber).is_ok();
        if installed {
            thread::spawn(write_out);
            // The standard hook would block its thread on a full stderr.
            std::panic::set_hook(Box::new(|panic| {
                pass_on(format!("{}\n", super::redact::loggable(&panic.to_string())).as_bytes());
                LINES.flush(Duration::from_millis(10));
            }));
        }
        installed
    });
}

/// Writes to stderr, unchanged and without ever waiting.
pub fn pass_on(bytes: &[u8]) {
    LINES.push(bytes.len(), bytes.iter().copied());
}

/// Blocks until the log is written, or it is clear that nobody reads it.
pub fn flush() {
    if INSTALLED.get() == Some(&true) {
        LINES.flush(Duration::from_millis(500));
    }
}

fn write_out() {
    LINES.drain(|lines, dropped| {
        if dropped > 0 {
            let _ =
                writeln!(lines, "{dropped} log lines were dropped, as stderr was not read in time");
        }
        // There is nowhere left to report a broken stderr.
        let _ = io::stderr().write_all(lines);
    });
}

/// One line an event. With two lines to a call, the usual formatter would cost as much as the linter.
struct LineSubscriber(Targets);

/// A thread's line buffer, which keeps its timestamp for as long as that is right.
#[derive(Default)]
struct LineBuffer {
    text: String,
    millisecond: i64,
}

const TIME_BYTES: usize = "2027-01-02T03:04:05.678Z ".len();

impl Subscriber for LineSubscriber {
    /// No spans: the SDK holds one across an await, which would pin it on other calls' lines.
    fn enabled(&self, callsite: &Metadata<'_>) -> bool {
        !callsite.is_span() && self.0.would_enable(callsite.target(), callsite.level())
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        self.0.iter().map(|(_, level)| level).chain(self.0.default_level()).max()
    }

    fn event(&self, event: &Event<'_>) {
        thread_local!(static LINE: RefCell<LineBuffer> = RefCell::default());
        // Taken, not borrowed, in case a value logs while it is being displayed.
        let mut line = LINE.try_with(RefCell::take).unwrap_or_default();
        let now = Timestamp::now();
        if line.millisecond != now.as_millisecond() {
            line.millisecond = now.as_millisecond();
            line.text = format!("{now:.3} ");
        }
        line.text.truncate(TIME_BYTES);
        line.text.push_str(event.metadata().level().as_str());
        event.record(&mut line);
        line.text.push('\n');
        pass_on(line.text.as_bytes());
        let _ = LINE.try_with(|kept| kept.replace(line));
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }
    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

impl Visit for LineBuffer {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.text.push(' ');
        if field.name() != "message" {
            let _ = write!(self.text, "{field}=");
        }
        Escaped(value).push_to(&mut self.text);
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}
