//! Lints a run of entries, and renders the findings for a person or a program.

use std::{
    collections::VecDeque,
    io::{self, Write},
    ops::Range,
    path::PathBuf,
    process::ExitCode,
};

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use anstream::adapter::strip_str;
use bytes::Bytes;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};
use serde::Serialize;

use super::{hosts::Outlook, junit};
use crate::{
    client::Examination,
    conversation::Tracker,
    hosts::{Catalogue, Host, settings},
    lint::{self, Finding, Linter, NAMED_TOOLS, Rule, Severity},
    protocol::{Entry, Event, Payload, json::Locator},
    text::{Escaped, clip, counted, is_unsafe},
    traffic::redact::Redactor,
};

/// How many bytes of a frame are shown before a fault.
const SHOWN_BEFORE: usize = 40;
/// How many are shown of the fault and what follows it.
const SHOWN_FROM: usize = 70;
/// How many frames are kept, in case a later entry shows one of them to be at fault.
const RECENT_FRAMES: usize = 64;
const MAX_KEPT_FRAME: usize = 1 << 16;

#[derive(clap::Args)]
pub struct Options {
    /// Leave out the findings of a rule
    #[arg(long, value_name = "RULE", value_delimiter = ',', value_parser = allowed)]
    allow: Vec<&'static str>,
    /// Exit with status 1 for warnings too
    #[arg(long)]
    deny_warnings: bool,
    /// How to print the findings
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
    /// Also write a JUnit XML report to this file
    #[arg(long, value_name = "FILE", value_parser = junit::path)]
    junit: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

/// Parses the name of a rule, or of a finding about settings, and gives it with its explanation.
pub fn rule(name: &str) -> Result<(&'static str, String), String> {
    if let Some(rule) = Rule::named(name) {
        return Ok((rule.name, format!("{rule}\n{}", Rule::NOTATION)));
    }
    let is_it = |(it, _): &&(&str, &str)| it.eq_ignore_ascii_case(&name.replace('_', "-"));
    let (name, cause) = settings::RULES.iter().find(is_it).ok_or_else(|| {
        let names = Rule::all().map(|rule| rule.name).chain(settings::RULES.iter().map(|it| it.0));
        format!("there is no such rule; the rules are {}", Vec::from_iter(names).join(", "))
    })?;
    Ok((name, format!("### {name} (in a host's settings)\n\n{cause}.")))
}

fn allowed(name: &str) -> Result<&'static str, String> {
    Ok(rule(name)?.0)
}

/// The findings about one run of a recorder, or one live server.
#[derive(Default)]
pub struct Diagnostics {
    source: String,
    /// The later files of a split capture, each with how many lines came before it.
    parts: Vec<(u64, String)>,
    /// The position of the latest entry, which counts the lines of earlier parts too.
    position: u64,
    tracker: Tracker,
    linter: Linter,
    /// For entries that still have their secrets.
    redactor: Option<Redactor>,
    findings: Vec<Finding>,
    /// One for each finding.
    excerpts: Vec<Option<Excerpt>>,
    recent: VecDeque<(u64, Bytes)>,
    frames: u64,
    /// How many servers were checked, if the source is a file of settings.
    pub servers: Option<u64>,
    catalogue: Option<Catalogue>,
    outlook: Option<Outlook>,
}

impl Diagnostics {
    /// `source` names where the entries come from.
    pub fn new(source: String) -> Self {
        Self { source, linter: Linter::with_repeats(), ..Self::default() }
    }

    /// Also gathers the tools that are listed, for [`Self::add_outlook`].
    pub fn with_catalogue(self) -> Self {
        Self { catalogue: Some(Catalogue::default()), ..self }
    }

    /// Lints entries as they were sent, and masks what it keeps of them.
    pub fn with_masking(self) -> Self {
        Self { redactor: Some(Redactor::default()), ..self }
    }

    /// Has the report say what each host, or the `chosen` one, makes of the tools gathered.
    pub fn add_outlook(&mut self, chosen: Option<&'static Host>, server: Option<&str>) {
        let outlook = |tools| Outlook::new(self.source.clone(), &tools, chosen, server);
        self.outlook = self.catalogue.take().map(outlook);
    }

    /// Takes the entries that follow to be from the next file of the same run.
    pub fn continue_in(&mut self, source: String) {
        self.parts.push((self.position, source));
    }

    /// Lints the next entry, and keeps what `judge` makes of its findings. `text` is the
    /// entry in its file, if it comes from one.
    pub fn observe(
        &mut self,
        line: u64,
        entry: &Entry,
        text: &[u8],
        judge: impl FnMut(Finding) -> Option<Finding>,
    ) {
        let line = line + self.parts.last().map_or(0, |(before, _)| *before);
        self.position = line;
        let masked = self.redactor.as_mut().and_then(|redactor| redactor.mask(entry));
        let (sent, entry) = (entry, masked.as_ref().unwrap_or(entry));
        // Stderr and the like are only quoted, and a secret that a quote cuts can no longer be masked.
        let is_judged = matches!(sent.event, Event::Frame(_) | Event::Head);
        let mut seen = self.tracker.observe(line, if is_judged { sent } else { entry });
        let mut findings = self.linter.observe_stored(&seen, text);
        if let Some(redactor) = &mut self.redactor {
            findings
                .iter_mut()
                .for_each(|it| it.mask(|text| redactor.mask_text(&entry.conn, text)));
        }
        if masked.is_some() {
            (seen.entry, seen.payload) = (entry, entry.frame().map(|frame| Payload::parse(frame)));
        }
        self.catalogue.iter_mut().for_each(|catalogue| catalogue.observe(&seen));
        self.frames += u64::from(entry.frame().is_some());
        self.recent.push_back((line, entry.frame().cloned().unwrap_or_else(|| head(entry))));
        self.add_all(findings.into_iter().filter_map(judge));
        self.recent.pop_back_if(|(_, frame)| frame.len() > MAX_KEPT_FRAME);
        if self.recent.len() > RECENT_FRAMES {
            self.recent.pop_front();
        }
    }

    /// Adds what only the end of the entries shows.
    pub fn finish(&mut self) {
        let findings = self.linter.finish(&self.tracker.finish());
        self.add_all(findings);
    }

    fn by_line<'a>(&'a self) -> Vec<Shown<'a>> {
        let show = |(finding, excerpt): (&'a Finding, _)| {
            let tools = finding.tools.iter().flat_map(|tools| tools.names()).collect();
            let part = self.parts.iter().rfind(|(before, _)| *before < finding.line);
            let (before, file) = part.map_or((0, &self.source), |(before, file)| (*before, file));
            let finding = Finding { line: finding.line - before, ..finding.clone() };
            Shown { finding, file, tools, excerpt, is_of_settings: self.servers.is_some() }
        };
        let mut all = Vec::from_iter(self.findings.iter().zip(&self.excerpts));
        all.sort_by_key(|(finding, _)| finding.line);
        all.into_iter().map(show).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.frames == 0
    }

    pub fn is_clean(&self) -> bool {
        self.findings.is_empty()
    }

    /// Adds a finding, or counts it as a repeat.
    pub fn add(&mut self, finding: Finding) {
        self.add_all([finding]);
    }

    /// A large frame may have hundreds of findings, so it is parsed once for all of their excerpts.
    fn add_all(&mut self, findings: impl IntoIterator<Item = Finding>) {
        findings.into_iter().for_each(|finding| _ = lint::fold(&mut self.findings, finding));
        for new in self.findings[self.excerpts.len()..].chunk_by(|a, b| a.line == b.line) {
            let frame = self.recent.iter().rfind(|(line, _)| *line == new[0].line);
            let frame = frame.map(|(_, frame)| String::from_utf8_lossy(frame));
            let mut frame = frame.as_deref().map(|frame| (frame, Locator::new(frame)));
            self.excerpts.extend(new.iter().map(|finding| {
                frame
                    .as_mut()
                    .map(|(frame, locator)| Excerpt::new(frame, locator, &finding.pointer))
            }));
        }
    }
}

/// What stands for an entry that has no frame.
fn head(entry: &Entry) -> Bytes {
    if let Event::Closed(reason) = &entry.event {
        return reason.clone().into();
    }
    let Some(http) = &entry.http else { return Bytes::new() };
    match (&http.method, http.status) {
        (Some(method), _) => format!("HTTP {method}").into(),
        (_, Some(status)) => format!("HTTP {status}").into(),
        _ => Bytes::new(),
    }
}

/// The part of a frame around a fault, safe to print.
struct Excerpt {
    text: String,
    fault: Range<usize>,
}

impl Excerpt {
    fn new(frame: &str, locator: &mut Locator<'_>, pointer: &str) -> Self {
        let located = locator.locate(pointer).filter(|_| !pointer.is_empty());
        // Where the whole frame is at fault, a character that cannot be seen is the likely cause.
        let unseen = || frame.match_indices(is_unsafe).next().map(|(at, c)| at..at + c.len());
        let Range { start, end } = located.or_else(unseen).unwrap_or(0..frame.len());
        let first = frame.ceil_char_boundary(start.saturating_sub(SHOWN_BEFORE));
        let last = start + clip(&frame[start..], SHOWN_FROM).len();
        let end = end.min(last);
        let before =
            format!("{}{}", if first > 0 { "…" } else { "" }, Escaped(&frame[first..start]));
        let marked = Escaped(&frame[start..end]).to_string();
        let (after, more) = (Escaped(&frame[end..last]), if last < frame.len() { "…" } else { "" });
        let fault = before.len()..before.len() + marked.len();
        let text = format!("{before}{marked}{after}{more}");
        Self { text, fault }
    }
}

/// A finding that is to be shown.
#[derive(Serialize)]
struct Shown<'a> {
    #[serde(flatten)]
    finding: Finding,
    file: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<&'a str>,
    #[serde(skip)]
    excerpt: &'a Option<Excerpt>,
    #[serde(skip)]
    is_of_settings: bool,
}

/// Prints the findings, after the examination of a live server, and gives the exit status that they call for.
pub fn print(
    all: &[Diagnostics],
    examination: Option<&Examination>,
    options: &Options,
) -> io::Result<ExitCode> {
    let outlooks = Vec::from_iter(all.iter().filter_map(|it| it.outlook.as_ref()));
    let mut shown: Vec<_> = all.iter().flat_map(Diagnostics::by_line).collect();
    shown.retain(|shown| !options.allow.contains(&shown.finding.rule));
    let errors = shown.iter().filter(|shown| shown.finding.severity == Severity::Error).count();
    let text = match options.format {
        Format::Json => {
            let mut report = serde_json::json!({ "findings": shown });
            if let Some(examination) = examination {
                report["server"] = serde_json::json!(examination);
            }
            if !outlooks.is_empty() {
                report["hosts"] = serde_json::json!(outlooks);
            }
            report.to_string()
        }
        Format::Text => {
            let frames = match all {
                [Diagnostics { servers: Some(servers), .. }] => counted(*servers, "server"),
                _ => counted(all.iter().map(|diagnostics| diagnostics.frames).sum(), "frame"),
            };
            let warnings = counted((shown.len() - errors) as u64, "warning");
            let errors = counted(errors as u64, "error");
            let findings: String = shown.iter().map(|shown| render(shown) + "\n\n").collect();
            let examination = examination.map(table).unwrap_or_default();
            let hosts: String = outlooks.iter().map(|outlook| outlook.to_string()).collect();
            format!("{examination}{hosts}{findings}{errors} and {warnings} in {frames}")
        }
    };
    print_line(&text)?;
    let fails = |it: &Shown<'_>| options.deny_warnings || it.finding.severity == Severity::Error;
    if let Some(path) = &options.junit {
        junit::write(path, suite(all, &shown, fails))?;
    }
    Ok(if shown.iter().any(fails) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// A test case for each finding, and one that passes for each source that has none.
fn suite(
    all: &[Diagnostics],
    shown: &[Shown<'_>],
    fails: impl Fn(&Shown<'_>) -> bool,
) -> TestSuite {
    let mut suite = TestSuite::new("check");
    for it in shown {
        let (Finding { rule, message, .. }, text) =
            (&it.finding, strip_str(&render(it)).to_string());
        let status = match fails(it) {
            true => junit::non_success(NonSuccessKind::Failure, &text),
            false if *rule == "unchecked" => TestCaseStatus::skipped(),
            false => TestCaseStatus::success(),
        };
        let mut case = TestCase::new(format!("{rule}: {message}"), status);
        case.set_classname(it.file).set_system_out(text);
        suite.add_test_case(case);
    }
    for Diagnostics { source, parts, .. } in all {
        let is_own =
            |it: &Shown<'_>| it.file == source || parts.iter().any(|(_, part)| it.file == part);
        if !shown.iter().any(is_own) {
            suite.add_test_case(TestCase::new(source, TestCaseStatus::success()));
        }
    }
    suite
}

/// The table of what a live server offers, and of the steps to its authorization server.
fn table(
    Examination { name, revisions, start_up_ms, answers, sign_in, .. }: &Examination,
) -> String {
    let steps = sign_in.iter().map(|step| format!("{:26}{}\n", step.link, step.outcome));
    let steps = steps.collect::<String>() + if sign_in.is_empty() { "" } else { "\n" };
    let Some(start_up) = start_up_ms.map(|it| format!("{:.2} s", it as f64 / 1000.0)) else {
        return steps;
    };
    let revisions = Vec::from_iter(revisions.iter().map(|it| it.as_str())).join(", ");
    let answers = answers.iter().map(|(name, it)| (name.as_str(), it.as_str().unwrap_or_default()));
    let rows = [("server", name.as_str()), ("revisions", &revisions), ("time to start", &start_up)];
    let rows = rows.into_iter().chain(answers);
    rows.map(|(name, text)| format!("{name:26}{text}\n")).collect::<String>() + "\n" + &steps
}

/// Prints to stdout, in colour where that suits. A reader that has left is not an error.
pub fn print_line(text: &str) -> io::Result<()> {
    match writeln!(anstream::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

fn render(Shown { finding, file, tools, excerpt, is_of_settings }: &Shown<'_>) -> String {
    let level = match finding.severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
    };
    let (file, line) = (Escaped(file).to_string(), finding.line as usize);
    let blame = match finding.count {
        1 => format!("the {}'s fault", finding.from),
        count => format!("the {}'s fault, and {} more like it", finding.from, count - 1),
    };
    // The origin stands apart from the excerpt, whose columns are not those of the file.
    let title = level.clone().primary_title(&finding.message).id(finding.rule);
    let heading =
        title.element(if line == 0 { Origin::path(file) } else { Origin::path(file).line(line) });
    let group = Group::with_level(level);
    let group = match excerpt {
        Some(Excerpt { text, fault }) => {
            let mark = AnnotationKind::Primary.span(fault.clone()).label(blame);
            group.element(Snippet::source(text).line_start(line).annotation(mark))
        }
        // No entry shows it, and the fault may be a proxy's or the user's.
        None if line == 0 || *is_of_settings => group,
        None => group.element(Level::NOTE.message(blame)),
    };
    let names = (tools.len() > NAMED_TOOLS).then(|| Escaped(&tools.join(", ")).to_string());
    let group = group.elements(names.map(|names| Level::NOTE.with_name("tools").message(names)));
    let group = group.element(Level::HELP.message(finding.remedy));
    let group = group.element(Level::NOTE.with_name("spec").message(&finding.spec));
    // The excerpt is already short enough.
    let renderer = Renderer::styled().term_width(usize::from(u16::MAX));
    let gutter = " ".repeat(if excerpt.is_some() { line.to_string().len() } else { 0 });
    let heading = renderer.render(&[heading]).replacen('\n', &format!("\n{gutter}"), 1);
    heading + "\n" + &renderer.render(&[group])
}
