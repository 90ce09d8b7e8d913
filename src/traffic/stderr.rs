//! `tracing` to stderr, through a thread, so that a stderr which nobody reads stalls nothing.

use std::{
    io::{self, Write},
    sync::OnceLock,
    thread,
    time::Duration,
};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::{
    filter::{Targets, filter_fn},
    fmt,
    layer::SubscriberExt,
};

use super::spool::Spool;

static LINES: Spool<u8> = Spool::new(2 << 20);
static INSTALLED: OnceLock<bool> = OnceLock::new();

/// Logs at `level` or as `RUST_LOG` says, unless the program has a subscriber already.
pub fn install(level: LevelFilter) {
    INSTALLED.get_or_init(|| {
        let targets = std::env::var("RUST_LOG").ok().filter(|_| level != LevelFilter::OFF);
        let targets =
            targets.and_then(|targets| targets.parse().ok().filter(|_| !targets.is_empty()));
        let subscriber = tracing_subscriber::registry()
            .with(targets.unwrap_or_else(|| Targets::new().with_default(level)))
            // The SDK holds this span across an await, which would pin it on other calls' lines.
            .with(filter_fn(|callsite| callsite.name() != "mcp.dispatch"))
            .with(fmt::layer().with_target(false).with_writer(|| Spooled));
        let installed = tracing::subscriber::set_global_default(subscriber).is_ok();
        if installed {
            thread::spawn(write_out);
            // The standard hook would block its thread on a full stderr.
            std::panic::set_hook(Box::new(|panic| {
                let _ = Spooled
                    .write(format!("{}\n", super::redact::loggable(&panic.to_string())).as_bytes());
                LINES.flush(Duration::from_millis(10));
            }));
        }
        installed
    });
}

/// Writes another process's stderr to this one's, unchanged and without ever waiting.
#[cfg(feature = "cli")]
pub fn pass_on(bytes: &[u8]) {
    let _ = Spooled.write(bytes);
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

struct Spooled;

impl Write for Spooled {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        LINES.push(line.len(), line.iter().copied());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
