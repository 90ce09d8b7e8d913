//! `mcp-loupe show`: a capture as a timeline in the terminal.

mod printer;

use std::{
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, bail};
use foldhash::HashMap;

use self::printer::Printer;
use super::terminal::columns;
use crate::{
    timeline::{Capture, Filter, Place, Stamp},
    traffic::folder,
};

/// How many rows are held back, so that their replies and findings can join them.
const LOOK_AHEAD: usize = 4096;
const POLL: Duration = Duration::from_millis(100);
/// How many captures of a folder are followed at once.
const MAX_FOLLOWED: usize = 64;

/// Print a capture as a timeline
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  mcp-loupe show
  mcp-loupe show --follow --errors --findings
  mcp-loupe show session.jsonl --method tools/call --payloads")]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// Keep printing what is recorded; without FILE, in any capture of the folder
    #[arg(long, short)]
    follow: bool,
    /// Print every message in full, with its HTTP headers
    #[arg(long, short, visible_alias = "full")]
    payloads: bool,
    /// Only this method, such as tools/call, or family, such as tools (repeatable)
    #[arg(long, short, help_heading = "Filters")]
    method: Vec<String>,
    /// Only what failed: errors, refusals, timeouts, malformed frames and unanswered requests
    #[arg(long, help_heading = "Filters")]
    errors: bool,
    /// Only rows with findings; with --errors, rows with either
    #[arg(long, help_heading = "Filters")]
    findings: bool,
    /// Only this connection
    #[arg(long, value_name = "NAME", help_heading = "Filters")]
    conn: Option<String>,
    /// Only rows whose messages or findings hold this text, in any letter case
    #[arg(long, value_name = "TEXT", help_heading = "Filters")]
    search: Option<String>,
}

/// Where `show` and `view` find captures.
#[derive(clap::Args)]
pub struct Source {
    /// A capture or fixture, or a folder of them [default: the folder of captures]
    file: Option<PathBuf>,
    /// The folder of captures [default: in the platform's state folder]
    #[arg(long, env = "MCP_LOUPE_LOG_DIR", value_name = "DIR")]
    log_dir: Option<PathBuf>,
}

impl Source {
    pub fn resolve(self) -> io::Result<Place> {
        Ok(match self.file {
            Some(folder) if folder.is_dir() => Place::Folder(folder),
            Some(file) => Place::File(file),
            None => Place::Folder(self.log_dir.map_or_else(folder::default, Ok)?),
        })
    }
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let printer = Printer::new(BufWriter::new(anstream::stdout()), columns());
    let Args { source, follow, payloads, method, errors, findings, conn, search } = args;
    let filter = Filter { method, errors, findings, conn, search, ..Filter::default() };
    let mut show = Show { printer, filter, payloads };
    let place = source.resolve()?;
    if follow { show.follow(&place).await } else { show.once(&place) }?;
    Ok(ExitCode::SUCCESS)
}

pub fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

struct Show<W> {
    printer: Printer<W>,
    filter: Filter,
    payloads: bool,
}

impl<W: Write> Show<W> {
    fn once(&mut self, place: &Place) -> anyhow::Result<()> {
        let captures = place.captures().with_context(|| cannot_read(place.path()))?;
        let Some((path, _)) = captures.first() else {
            bail!(
                "there is no capture in {}; record one with `mcp-loupe serve` or `mcp-loupe tap`",
                place.path().display()
            );
        };
        let mut capture = Capture::open(path, false).with_context(|| cannot_read(path))?;
        self.conclude(&mut capture)?;
        match capture.timeline.summary.unreadable {
            0 => Ok(()),
            _ => bail!("{} has lines that are not entries, marked `unreadable`", path.display()),
        }
    }

    /// Follows the newest capture, and each other one from when it is written to, until Ctrl-C.
    async fn follow(&mut self, place: &Place) -> anyhow::Result<()> {
        let list = || place.captures().with_context(|| cannot_read(place.path()));
        let older = list()?.into_iter().skip(1);
        let mut stamps: HashMap<_, _> =
            older.map(|(path, file)| (path, Stamp::of(&file))).collect();
        // The most recently written is last, as each poll goes through them from the oldest.
        let mut followed = Vec::<Capture>::new();
        let mut interrupt = std::pin::pin!(tokio::signal::ctrl_c());
        if list()?.is_empty() {
            writeln!(io::stderr(), "waiting for a capture in {:?}", place.path())?;
        }
        loop {
            for (path, file) in list()?.into_iter().rev() {
                let stamp = Stamp::of(&file);
                let changed = stamps.insert(path.clone(), stamp) != Some(stamp);
                let known = followed.iter().position(|capture| capture.path == path);
                if changed || known.is_some() {
                    let known = known.map(|place| followed.remove(place));
                    match self.catch_up(&path, known) {
                        Err(_) if !path.exists() => {}
                        capture => followed.push(capture?),
                    }
                }
            }
            followed.drain(..followed.len().saturating_sub(MAX_FOLLOWED));
            self.printer.out.flush()?;
            if tokio::time::timeout(POLL, &mut interrupt).await.is_ok() {
                return followed.last_mut().map_or(Ok(()), |capture| self.conclude(capture));
            }
        }
    }

    /// Reads what is new, but prints only the rows of the last poll, so that quick replies join them.
    fn catch_up(&mut self, path: &Path, known: Option<Capture>) -> anyhow::Result<Capture> {
        let open = || Capture::open(path, true).with_context(|| cannot_read(path));
        let mut capture = known.map_or_else(open, Ok)?;
        if capture.refresh()? {
            self.printer.capture = None;
        }
        let waited = capture.timeline.rows.held().len();
        let printed = self.read(&mut capture)?;
        self.print(&mut capture, waited.saturating_sub(printed))?;
        Ok(capture)
    }

    /// Reads to the end of the file, and gives the number of rows printed to keep memory bounded.
    fn read(&mut self, capture: &mut Capture) -> anyhow::Result<usize> {
        let mut printed = 0;
        while capture.advance().with_context(|| cannot_read(&capture.path))? {
            if capture.timeline.rows.held().len() >= 2 * LOOK_AHEAD {
                self.print(capture, LOOK_AHEAD)?;
                printed += LOOK_AHEAD;
            }
        }
        Ok(printed)
    }

    fn print(&mut self, capture: &mut Capture, rows: usize) -> anyhow::Result<()> {
        for _ in 0..rows {
            let Some(row) = capture.timeline.rows.take() else { break };
            if !self.filter.admits(&row) || !self.filter.finds(&row, capture)? {
                continue;
            }
            self.printer.heading(&capture.path)?;
            self.printer.row(&row, &capture.timeline.summary)?;
            for part in row.parts.iter().filter(|_| self.payloads) {
                self.printer.payload(&row, part, &capture.entry(&part.span)?)?;
            }
        }
        Ok(())
    }

    /// Prints the rest and the summary. Requests go on waiting only if a recorder is still writing.
    fn conclude(&mut self, capture: &mut Capture) -> anyhow::Result<()> {
        let is_live = capture.is_locked();
        self.read(capture)?;
        if !is_live {
            capture.finish();
        }
        self.printer.heading(&capture.path)?;
        self.print(capture, usize::MAX)?;
        self.printer.summary(&capture.timeline.summary)?;
        Ok(self.printer.out.flush()?)
    }
}
