//! What the commands share for writing to a terminal, and for opening a browser.

use std::{
    borrow::Cow,
    env,
    io::{self, IsTerminal, Write},
    path::Path,
    process::Stdio,
    time::{Duration, Instant},
};

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressStyle};
use textwrap::{Options, WordSplitter};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::traffic::redact::loggable;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default().bold();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();

/// How often progress is shown: in place on a terminal, and as a new line elsewhere.
pub const BAR_INTERVAL: Duration = Duration::from_millis(200);
const LINE_INTERVAL: Duration = Duration::from_secs(2);

/// Prints to stdout, in colour where that suits. A reader that has left is not an error.
pub fn print_line(text: &str) -> io::Result<()> {
    match writeln!(anstream::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

/// Prints a remark to stderr, masked and escaped.
pub fn note(text: &str) {
    let _ = writeln!(io::stderr(), "note: {}", loggable(text));
}

/// The width of stdout, if that is a terminal.
pub fn columns() -> Option<usize> {
    terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into())
}

/// The text, shortened with an ellipsis if it is wider than `room`.
pub fn fit(text: &str, room: Option<usize>) -> Cow<'_, str> {
    let Some(room) = room.filter(|&room| text.width() > room) else { return text.into() };
    let mut used = 0;
    let start = text.chars().take_while(|c| {
        used += c.width().unwrap_or(0);
        used < room
    });
    start.chain((room > 0).then_some('…')).collect::<String>().into()
}

/// The text broken at spaces to fit `width`, with its first and later lines indented.
pub fn fill(text: &str, width: Option<usize>, first: usize, later: usize) -> String {
    let (first, later) = (" ".repeat(first), " ".repeat(later));
    let options = Options::new(width.unwrap_or(usize::MAX)).break_words(false);
    let options = options.word_splitter(WordSplitter::NoHyphenation);
    textwrap::fill(text, options.initial_indent(&first).subsequent_indent(&later))
}

/// Draws a bar or, with no fraction to fill it, a spinner.
pub fn draw_bar(bar: &mut Option<ProgressBar>, fraction: Option<f64>, message: &str) {
    let template = match fraction {
        Some(_) => "{bar:30} {percent:>3}% {wide_msg}",
        None => "{spinner} {wide_msg}",
    };
    let bar = bar.get_or_insert_with(|| ProgressBar::new(1000));
    bar.set_style(ProgressStyle::with_template(template).expect("a fixed template"));
    bar.set_position((fraction.unwrap_or(0.0) * 1000.0) as u64);
    bar.set_message(loggable(message));
    bar.enable_steady_tick(BAR_INTERVAL);
}

/// Says on stderr how far long work has got, however often it is called. Dropping it clears its bar.
pub fn progress() -> impl FnMut(Option<f64>, &str) {
    let (is_terminal, mut shown, mut bar) = (io::stderr().is_terminal(), Instant::now(), None);
    move |fraction, message| {
        if shown.elapsed() < if is_terminal { BAR_INTERVAL } else { LINE_INTERVAL } {
            return;
        }
        shown = Instant::now();
        if is_terminal {
            return draw_bar(&mut bar, fraction, message);
        }
        let percent = fraction.map(|it| format!(": {:.0}%", it * 100.0)).unwrap_or_default();
        let _ = writeln!(io::stderr(), "{}{percent}", loggable(message));
    }
}

/// Opens a URL with the command in `BROWSER`, or else as the platform does.
pub fn open_in_browser(url: &str) {
    let opened = match env::var("BROWSER") {
        Ok(browser) if !browser.trim().is_empty() => start(&browser, url),
        _ => open::that_detached(url),
    };
    if let Err(error) = opened {
        note(&format!("cannot start a browser ({error}); open the URL yourself"));
    }
}

/// Starts `browser` with no shell. The address takes the place of `%s`, or comes last.
fn start(browser: &str, url: &str) -> io::Result<()> {
    let words = match Path::new(browser).is_file() {
        true => vec![browser.to_owned()],
        false => shell_words::split(browser).map_err(io::Error::other)?,
    };
    let (program, args) = words.split_first().ok_or(io::ErrorKind::NotFound)?;
    let mut command = tokio::process::Command::new(program);
    command.args(args.iter().map(|arg| if arg == "%s" { url } else { arg }));
    command.args(args.iter().all(|arg| arg != "%s").then_some(url));
    // Under `tap`, stdin and stdout carry the protocol.
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_fitted_by_its_width_on_screen() {
        assert_eq!(fit("日本語です", Some(6)), "日本…");
        assert_eq!(fit("日本語", Some(6)), "日本語");
        assert_eq!(fit("abc", Some(0)), "");
    }
}
