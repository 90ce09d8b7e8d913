//! Prints rows and summaries for a terminal.

use std::{
    borrow::Cow,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use anstyle::{AnsiColor, Style};
use jiff::{SignedDuration, tz::TimeZone};
use unicode_width::UnicodeWidthStr;

use crate::{
    cli::terminal::{BOLD, DIM, GREEN, RED, YELLOW, fill, fit},
    conversation::Outcome,
    lint::{Finding, Severity},
    protocol::{Entry, Side},
    text::{Escaped, counted},
    timeline::{Kind, Listing, Part, Row, Summary, head},
};

const PLAIN: Style = Style::new();
const CYAN: Style = AnsiColor::Cyan.on_default();
const MAGENTA: Style = AnsiColor::Magenta.on_default();

/// Where all that belongs under a row starts.
const INDENT: usize = 8;
/// The widths of a row's time, of its title where there is no terminal, and of a summary's labels.
const TIME_WIDTH: usize = "00:00:00.000 ".len();
const TITLE_WIDTH: usize = 44;
const LABEL_WIDTH: usize = 10;
/// A narrower terminal is taken to be this wide.
const MIN_COLUMNS: usize = 60;

pub struct Printer<W> {
    pub out: W,
    /// The terminal's width. Without one, nothing is shortened or wrapped.
    columns: Option<usize>,
    zone: TimeZone,
    /// The capture whose heading was printed last, and the connection of its last row.
    pub capture: Option<PathBuf>,
    conn: Option<Arc<str>>,
}

impl<W: Write> Printer<W> {
    pub fn new(out: W, columns: Option<usize>) -> Self {
        let columns = columns.map(|columns| columns.max(MIN_COLUMNS));
        Self { out, columns, zone: TimeZone::system(), capture: None, conn: None }
    }

    /// Names the capture, unless the last row was from it too.
    pub fn heading(&mut self, path: &Path) -> io::Result<()> {
        if self.capture.replace(path.into()).is_some_and(|last| last == path) {
            return Ok(());
        }
        self.conn = None;
        writeln!(self.out, "{BOLD}{}{BOLD:#}", Escaped(&path.to_string_lossy()))
    }

    /// Prints a row and its findings. `summary` tells what the rest of the capture is like.
    pub fn row(&mut self, row: &Row, summary: &Summary) -> io::Result<()> {
        if let Some(conn) = &row.conn
            && self
                .conn
                .replace(conn.clone())
                .map_or(summary.conversations > 1, |last| last != *conn)
        {
            writeln!(self.out, "{DIM}   ── {conn}{DIM:#}")?;
        }
        let timed = summary.period.is_some();
        let mut lead = format!("{:>5} ", row.line);
        match row.end.filter(|_| row.resumed).or(row.start) {
            Some(time) => lead += &self.zone.to_datetime(time).strftime("%T%.3f ").to_string(),
            None if timed => lead += &" ".repeat(TIME_WIDTH),
            None => {}
        }
        let (arrow, colour) = match (row.kind, row.from) {
            (Kind::Stderr | Kind::Closed | Kind::Note, _) => ('·', DIM),
            _ if row.resumed => ('↳', DIM),
            (_, Side::Client) => ('→', CYAN),
            (_, Side::Server) => ('←', MAGENTA),
        };
        write!(self.out, "{DIM}{lead}{DIM:#}{colour}{arrow}{colour:#} ")?;
        let room = self.columns.map(|columns| columns.saturating_sub(lead.len() + 2));
        if let Some(outcome) = row.outcome_text() {
            self.exchange(row, outcome, room, timed)?;
        } else {
            self.title(row, room)?;
        }
        writeln!(self.out)?;
        if let Some(rule) = &row.injected {
            self.paragraph(YELLOW, "injected", rule)?;
        }
        row.findings.iter().try_for_each(|finding| self.finding(finding))
    }

    /// Prints the name and subject, and gives their width.
    fn title(&mut self, row: &Row, room: Option<usize>) -> io::Result<usize> {
        let style = match row.kind {
            Kind::Request | Kind::Http => BOLD,
            Kind::Malformed => RED,
            Kind::Cut | Kind::Reply | Kind::Note => YELLOW,
            Kind::Notification => PLAIN,
            Kind::Stderr | Kind::Closed => DIM,
        };
        let name = fit(&row.name, room);
        let subject = fit(&row.subject, room.map(|room| room.saturating_sub(name.width() + 1)));
        let gap = if subject.is_empty() { "" } else { " " };
        write!(self.out, "{style}{name}{style:#}{gap}{subject}")?;
        Ok(name.width() + gap.len() + subject.width())
    }

    /// Prints a row that has an outcome: its title, how long it took, and its answer.
    fn exchange(
        &mut self,
        row: &Row,
        word: &str,
        room: Option<usize>,
        timed: bool,
    ) -> io::Result<()> {
        let column = room.map_or(TITLE_WIDTH, |room| room / 2);
        let padding = column.saturating_sub(self.title(row, room.map(|_| column))?);
        let style = match row.outcome {
            _ if row.failed() => RED,
            Some(Outcome::Ok | Outcome::Task) => GREEN,
            Some(Outcome::InputRequired) => CYAN,
            Some(Outcome::Cancelled | Outcome::Redirected) => YELLOW,
            _ => DIM,
        };
        let took = row.took().map(duration).unwrap_or_default();
        let took = if timed { format!(" {took:>7}") } else { took };
        write!(self.out, "{:padding$}{DIM}{took}{DIM:#} {style}{word}{style:#}", "")?;

        let answer = row.answer_text();
        let used = column + took.width() + word.len() + 2;
        match fit(&answer, room.map(|room| room.saturating_sub(used))) {
            // The text of an error is what the reader came for, so it is never cut.
            Cow::Owned(_) if row.failed() => {
                write!(self.out, "\n{}", fill(&answer, self.columns, INDENT, INDENT))
            }
            answer if answer.is_empty() => Ok(()),
            answer => write!(self.out, " {answer}"),
        }
    }

    fn finding(&mut self, finding: &Finding) -> io::Result<()> {
        let Finding { rule, from, line, message, remedy, .. } = finding;
        let (severity, style) = match finding.severity {
            Severity::Error => ("error", RED),
            Severity::Warning => ("warning", YELLOW.bold()),
        };
        let pointer = Escaped(&finding.pointer);
        let at = if finding.pointer.is_empty() { "" } else { " at " };
        let label = format!("{severity}[{rule}]");
        self.paragraph(style, &label, &format!("{message} ({from}, line {line}{at}{pointer})"))?;
        self.paragraph(DIM, "help:", remedy)
    }

    /// Prints a labelled text under a row.
    fn paragraph(&mut self, style: Style, label: &str, text: &str) -> io::Result<()> {
        let text = fill(&format!("{style}{label}{style:#} {text}"), self.columns, INDENT, INDENT);
        writeln!(self.out, "{text}")
    }

    /// Prints one of a row's entries in full.
    pub fn payload(&mut self, row: &Row, part: &Part, entry: &Entry) -> io::Result<()> {
        let (bar, side) = if entry.from == Side::Client { ('>', CYAN) } else { ('<', MAGENTA) };
        let lead = format!("{:INDENT$}{side}{bar}{side:#}", "");
        for line in head(entry) {
            writeln!(self.out, "{lead} {DIM}{line}{DIM:#}")?;
        }
        Listing::new(entry, part, &row.findings).lines().try_for_each(|line| {
            let style = if line.marked { YELLOW.underline() } else { PLAIN };
            writeln!(self.out, "{lead} {}{style}{}{style:#}", "  ".repeat(line.depth), line.text)
        })
    }

    pub fn summary(&mut self, summary: &Summary) -> io::Result<()> {
        writeln!(self.out)?;
        for peers in &summary.peers {
            for (side, peer) in [("client", &peers.client), ("server", &peers.server)] {
                match (&*peer.name, &*peer.capabilities) {
                    (name, "") => self.fact(side, name),
                    ("", capabilities) => self.fact(side, &format!("unnamed ({capabilities})")),
                    (name, capabilities) => self.fact(side, &format!("{name} ({capabilities})")),
                }?;
            }
            self.fact("revision", &peers.version)?;
        }
        let mut traffic = format!(
            "{}, {}, {} failed",
            counted(summary.frames, "frame"),
            counted(summary.requests, "request"),
            summary.failed
        );
        if summary.unknown > 0 {
            traffic += &format!(", {} unknown", summary.unknown);
        }
        if summary.conversations > 1 {
            traffic += &format!(", in {} conversations", summary.conversations);
        }
        if let Some((first, last)) = summary.period {
            let day = self.zone.to_datetime(first).date();
            traffic += &format!(", over {} on {day}", duration(last.duration_since(first)));
        }
        self.fact("traffic", &traffic)?;
        for (row, label) in summary.slowest.iter().zip(["slowest", "", ""]) {
            let took = row.took().map(duration).unwrap_or_default();
            let text = format!("{took}  line {}  {} {}", row.line, row.name, row.subject);
            let room = self.columns.map(|columns| columns - LABEL_WIDTH);
            self.fact(label, &fit(&text, room))?;
        }
        let findings = match (summary.errors, summary.warnings) {
            (0, 0) => "none".into(),
            (errors, warnings) => {
                format!("{}, {}", counted(errors, "error"), counted(warnings, "warning"))
            }
        };
        self.fact("findings", &findings)
    }

    /// Prints a line of the summary, unless it is empty.
    fn fact(&mut self, label: &str, text: &str) -> io::Result<()> {
        let line = format!("{DIM}{label:LABEL_WIDTH$}{DIM:#}{text}");
        let line = fill(&line, self.columns, 0, LABEL_WIDTH);
        if text.is_empty() { Ok(()) } else { writeln!(self.out, "{line}") }
    }
}

fn duration(took: SignedDuration) -> String {
    match took.as_secs_f64() {
        seconds @ ..0.001 => format!("{:.0} µs", seconds * 1e6),
        seconds @ ..0.1 => format!("{:.1} ms", seconds * 1e3),
        seconds @ ..1.0 => format!("{:.0} ms", seconds * 1e3),
        seconds @ ..100.0 => format!("{seconds:.1} s"),
        seconds @ ..6000.0 => format!("{:.0} min", seconds / 60.0),
        seconds => format!("{:.1} h", seconds / 3600.0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_fact_is_wrapped_under_its_own_start_whatever_its_styles() {
        let mut printer = Printer::new(anstream::StripStream::new(Vec::new()), Some(60));
        let word = "w".repeat(50);
        printer.fact("server", &format!("{word} {word}{word}")).unwrap();
        let printed = String::from_utf8(printer.out.into_inner()).unwrap();
        assert_eq!(printed, format!("server    {word}\n          {word}{word}\n"));
    }
}
