//! The report of `check`, for a person or a program.

use std::{io, path::PathBuf, process::ExitCode};

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use anstream::adapter::strip_str;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::{hosts::HostReport, junit, target::TargetArgs, terminal::print_line};
use crate::{
    client::Examination,
    diagnostics::{Diagnostics, Excerpt, Shown},
    hosts::settings,
    lint::{Finding, NAMED_TOOLS, Rule, Severity},
    text::{Escaped, counted},
};

#[derive(clap::Args)]
pub struct Options {
    /// Leave out the findings of a rule
    #[arg(long, value_name = "RULE", value_delimiter = ',', value_parser = |name: &str| rule(name).map(|it| it.0))]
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

/// Prints the findings, after the examination of a live server, and gives the exit status that they call for.
pub fn print(
    all: &[Diagnostics],
    examination: Option<&Examination>,
    TargetArgs { host, server, .. }: &TargetArgs,
    options: &Options,
) -> io::Result<ExitCode> {
    let hosts = Vec::from_iter(all.iter().filter_map(|it| {
        Some(HostReport::new(it.source.clone(), it.catalogue.as_ref()?, *host, server.as_deref()))
    }));
    let mut shown: Vec<_> = all.iter().flat_map(Diagnostics::by_line).collect();
    shown.retain(|shown| !options.allow.contains(&shown.finding.rule));
    let errors = shown.iter().filter(|shown| shown.finding.severity == Severity::Error).count();
    let text = match options.format {
        Format::Json => {
            let mut report = serde_json::json!({ "findings": shown });
            if let Some(examination) = examination {
                report["server"] = serde_json::json!(examination);
            }
            if !hosts.is_empty() {
                report["hosts"] = serde_json::json!(hosts);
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
            let hosts: String = hosts.iter().map(ToString::to_string).collect();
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
        let Finding { rule, message, .. } = &it.finding;
        let text = strip_str(&render(it)).to_string();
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
fn table(examination: &Examination) -> String {
    let Examination { name, revisions, start_up_ms, answers, sign_in, .. } = examination;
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
