//! A stdio server's process: how it starts, reads, writes and ends.

use jiff::Timestamp;

use super::{Report, rules};
use crate::{
    conversation::{Observation, RequestKey, Role},
    hosts::HOSTS,
    lint::Finding,
    protocol::{Entry, Event, Side, Start, ending},
    text::{Escaped, clip},
};

const PING: &str = r#"client: {"id":1,"method":"ping"}"#;
const PONG: &str = r#"server: {"id":1,"result":{}}"#;
const DISCOVER: &str = r#"client: {"id":1,"method":"server/discover"}"#;
const DISCOVERED: &str = r#"server: {"id":1,"result":{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}},"ttlMs":0,"cacheScope":"public"}}"#;

rules! {
    /// The server's process could not be started, failed, or exited while a request was waiting. A
    /// host then says only "connection closed". The finding quotes the line of stderr that most
    /// likely gives the cause.
    SERVER_CRASH = Error("server-crash", STDIO) {
        remedy: "mend what its stderr reports; if it works in a terminal, compare the folder, `PATH` and variables",
        given: Session [PING],
        bad: ["stderr: KeyError: 'WEATHER_URL'", "server closed: the server exited with status 1"],
        good: [PONG, "client closed: the server exited with status 0"],
    }
    /// Hosts give up on a server that is slow to answer its first request, some after 10
    /// seconds. A first `npx` or `uvx` run has to download the server in that time.
    SLOW_START = Warning("slow-start", LIFECYCLE) {
        remedy: "answer first and load afterwards, install the server beforehand, or raise the host's limit",
        given: Stateless [DISCOVER],
        bad: ["wait: 12s", DISCOVERED],
        good: ["wait: 1s", DISCOVERED],
    }
    /// The end of its input tells a server to exit. Not every host follows it with a signal, and one
    /// that crashes cannot, so such servers pile up.
    OUTLIVES_INPUT = Warning("outlives-input", STDIO) {
        remedy: "exit when stdin ends, whatever timers, threads or sockets are still open",
        given: Session [],
        bad: ["client closed: the server was still running 2 s after its input had ended"],
        good: ["client closed: the server exited with status 0"],
    }
    /// Output to a pipe is buffered, unlike output to a terminal. A host keeps stdin open, so a
    /// reply that waits for the server's exit never arrives.
    UNFLUSHED_OUTPUT = Error("unflushed-output", STDIO) {
        remedy: "read a line at a time, and end each reply with a line feed and a flush (in Python, `flush=True` or `-u`)",
        given: Live [],
        bad: ["The reply to `initialize` comes only once stdin is closed."],
        good: ["It comes while stdin is open."],
    }
    /// Messages are UTF-8. A server that reads them in the system's code page, as Python and Java
    /// may on Windows, garbles every argument that is not ASCII.
    WRONG_ENCODING = Error("wrong-encoding", STDIO) {
        remedy: "read and write messages as UTF-8, whatever the locale (in Python, set `PYTHONUTF8=1`)",
        given: Live [],
        bad: ["A request with the id \"é\" is answered under the id \"Ã©\"."],
        good: ["The id comes back as it was sent."],
    }
    /// An id is a number or a string. Hosts that are built on the TypeScript SDK start at 0, which a
    /// test such as `if id` takes for none, and those on the Java and Swift SDKs send strings.
    REFUSED_ID = Warning("refused-id", MESSAGES) {
        remedy: "take a message for a request if it has an `id` at all, and give that back unchanged",
        given: Live [],
        bad: ["A `ping` with the id 0 or \"plain\" gets no reply under that id."],
        good: ["It is answered as one with the id 1 is."],
    }
    /// A pipe delivers a long message in pieces. A server that parses each piece by itself, or has a
    /// line buffer of 64 KiB, fails on the first large argument.
    LONG_LINE_LOST = Warning("long-line-lost", STDIO) {
        remedy: "gather input up to the line feed before parsing it, and raise the reader's limit on a line",
        given: Live [],
        bad: ["A `ping` of 100 kB gets no result."],
        good: ["It is answered as a short one is."],
    }
}

const MAX_QUOTED_BYTES: usize = 200;
/// Words in lower case that mark a line of stderr as the report of a failure.
const FAILURE_WORDS: [&str; 9] =
    ["error", "exception", "panic", "fatal", "not found", "no such", "cannot", "denied", "missing"];
/// How a process ends that was asked to: by SIGHUP, SIGINT or SIGTERM, itself or in a shell.
const REQUESTED_ENDS: [&str; 6] = ["(SIGHUP)", "(SIGINT)", "(SIGTERM)", " 129", " 130", " 143"];

/// Words in lower case that mark a failure as one that the working folder may explain.
const FILE_WORDS: [&str; 9] = [
    "no such file",
    "enoent",
    "cannot find module",
    "read-only file",
    "erofs",
    "eacces",
    "permission denied",
    "unable to open",
    "not a git repo",
];

#[derive(Default)]
pub struct Process {
    /// The entry that ended the conversation, and its position.
    end: Option<Box<(Entry, u64)>>,
    start: Option<Box<Start>>,
    first_request: FirstRequest,
    /// The line of stderr that best explains a failure, and whether it reads like one.
    stderr: Option<(String, bool)>,
}

#[derive(Clone, Copy, Default)]
enum FirstRequest {
    #[default]
    Unsent,
    Waiting(RequestKey, Timestamp),
    Over,
}

impl Process {
    pub fn observe(&mut self, seen: &Observation<'_>, report: &mut Report) {
        match &seen.entry.event {
            Event::Frame(_) if matches!(self.first_request, FirstRequest::Over) => {}
            Event::Frame(_) => self.time_first_request(seen, report),
            Event::Started(start) => self.start = Some(start.clone()),
            Event::Stderr(line) => self.keep(line.trim()),
            Event::Closed(_) => self.end = Some((seen.entry.clone(), seen.line).into()),
            _ => {}
        }
    }

    fn time_first_request(&mut self, seen: &Observation<'_>, report: &mut Report) {
        let Some((envelope, role)) = seen.messages().next() else { return };
        match (self.first_request, role) {
            (FirstRequest::Unsent, Role::Request { key, .. }) => {
                let opens = matches!(envelope.method(), Some("initialize" | "server/discover"));
                let time = seen.entry.time.filter(|_| opens);
                self.first_request =
                    time.map_or(FirstRequest::Over, |time| FirstRequest::Waiting(key, time));
            }
            (FirstRequest::Waiting(key, _), Role::Reply { request, .. }) => {
                if let Some(wait) = self.overdue(seen.entry).filter(|_| key == request) {
                    report.add(SLOW_START, "", format_args!("the first reply took {wait}"));
                }
                self.first_request = FirstRequest::Over;
            }
            _ => {}
        }
    }

    /// How long the first request has waited, and which hosts give up before that, if any do.
    fn overdue(&self, entry: &Entry) -> Option<String> {
        let FirstRequest::Waiting(_, sent) = self.first_request else { return None };
        let waited = u64::try_from(entry.time?.duration_since(sent).as_secs()).ok()?;
        let hosts = Vec::from_iter(HOSTS.iter().filter_map(|host| {
            let limit = host.setup.as_ref()?.start_seconds.filter(|limit| *limit <= waited)?;
            Some(format!("{}: {limit} s", host.title))
        }));
        (!hosts.is_empty())
            .then(|| format!("{waited} s, longer than some hosts wait ({})", hosts.join(", ")))
    }

    /// Keeps the last line that reports a failure or, without any, the last line.
    fn keep(&mut self, line: &str) {
        let line = clip(line, MAX_QUOTED_BYTES);
        let lower = line.to_ascii_lowercase();
        // Node.js and Java put the stack after the message, and Node.js the error's members too.
        let is_detail = line.starts_with("at ")
            || line.ends_with([',', '\''])
                && line.starts_with(char::is_lowercase)
                && !lower.contains("error");
        let is_failure = !is_detail && FAILURE_WORDS.iter().any(|word| lower.contains(word));
        if !line.is_empty() && (is_failure || !matches!(self.stderr, Some((_, true)))) {
            self.stderr = Some((line.into(), is_failure));
        }
    }

    /// Judges how the process ended. `is_owed` tells that a request was still waiting.
    pub fn finish(&self, is_owed: bool) -> Option<Finding> {
        let (entry @ Entry { event: Event::Closed(reason), .. }, line) = self.end.as_deref()?
        else {
            return None;
        };
        let is_unasked = entry.from == Side::Server;
        let is_crash = match reason.strip_prefix(ending::EXITED) {
            _ if REQUESTED_ENDS.iter().any(|end| reason.ends_with(end)) => false,
            Some("0") => is_unasked && is_owed,
            Some(_) => is_unasked || is_owed,
            None if reason.starts_with(ending::SIGNALLED) => is_unasked,
            None => reason.starts_with(ending::NOT_STARTED),
        };
        if is_crash {
            Some(self.crash(reason, *line))
        } else if let Some(wait) = self.overdue(entry).filter(|_| !is_unasked) {
            let message = format!("no first reply had come after {wait}");
            Some(SLOW_START.finding(Side::Server, *line, message))
        } else {
            let has_outlived = reason.ends_with(ending::OUTLIVED_INPUT) && !is_owed;
            has_outlived.then(|| OUTLIVES_INPUT.finding(Side::Server, *line, quote(reason)))
        }
    }

    fn crash(&self, reason: &str, line: u64) -> Finding {
        let mut finding = SERVER_CRASH.finding(Side::Server, line, quote(reason));
        if reason.strip_prefix(ending::EXITED) == Some("0") {
            finding.message += " without answering";
            finding.remedy = "keep serving until stdin ends, and have a wrapper pass stdin on (`docker run` needs `-i`)";
        }
        let line = self.stderr.as_ref().map_or("", |(line, _)| line);
        if !line.is_empty() {
            finding.message += &format!(", after this on stderr: {}", quote(line));
        }
        let said = format!("{reason} {line}").to_ascii_lowercase();
        let says = |words: &[&str]| words.iter().any(|word| said.contains(word));
        if says(&["env: ", "command not found", ": not found", "not recognized as", "spawn "]) {
            finding.message += "; a program that it needs is not on its PATH";
            finding.message.extend(self.start.iter().map(|it| format!(" ({})", quote(&it.path))));
            finding.remedy = "give the full path of the program and of its interpreter, or set `PATH` in the host's settings";
        } else if says(&["no module named", "cannot find package"]) {
            finding.remedy = "install the package for the interpreter that this `PATH` finds, or give the full path of the right one";
        } else if says(&FILE_WORDS) {
            let folder = self.start.iter().map(|it| quote(&it.folder));
            finding.message.extend(folder.map(|it| format!("; its working folder was {it}")));
            finding.remedy = "use absolute paths, or set the working folder: a host may start a server in any, even `/`";
        } else if says(&["eaddrinuse", "already in use", "is locked", "already running"]) {
            finding.remedy = "hosts start a server several times at once, so give each process its own port and lock, or none";
        } else if says(&["unicodeencodeerror", "unicodedecodeerror"]) {
            finding.remedy = WRONG_ENCODING.remedy;
        } else if says(&["not a tty", "/dev/tty", "inappropriate ioctl"]) {
            finding.remedy = "a host gives its server no terminal, so do not prompt, and run `docker` with `-i` but not `-t`";
        }
        finding
    }
}

fn quote(text: &str) -> Escaped<'_> {
    Escaped(clip(text, MAX_QUOTED_BYTES))
}
