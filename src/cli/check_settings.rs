//! The part of `check` that is about a host's settings and its way of starting a server.

use std::time::Duration;

use super::configured::Configured;
use crate::{
    client::{
        difference::{self, Difference},
        process::Launch,
    },
    diagnostics::Diagnostics,
    hosts::settings::{File, Problem, Server},
    lint::{Finding, Severity},
    protocol::Side,
    text::Escaped,
    traffic::redact::masked,
};

/// The findings about a file as a whole and about these of its servers.
pub fn diagnose(file: &File, servers: &[Server]) -> Diagnostics {
    let mut diagnostics = Diagnostics::new(file.path.display().to_string());
    diagnostics.servers = Some(servers.len() as u64);
    let problems = file.problems.iter().chain(servers.iter().flat_map(|server| &server.problems));
    diagnostics.add(problems.map(|problem| finding(file, problem)));
    diagnostics
}

/// For a server that was reached over Streamable HTTP, if its host is told to use another transport.
pub fn wrong_transport(Configured { file, server }: &Configured) -> Option<Finding> {
    let message =
        format!("the server `{}` has the `type` `sse`, but speaks Streamable HTTP", server.name);
    let problem =
        Problem::warning("wrong-transport", server.line, message, r#"write "type": "http""#);
    server.is_sse.then(|| finding(file, &problem))
}

/// For a server that failed as its host starts it: why it works from the terminal, if it does.
pub async fn explain_failure(
    Configured { file, server }: &Configured,
    launch: &Launch,
    timeout: Duration,
) -> Vec<Finding> {
    let (name, host) = (&server.name, file.title());
    let explain = |difference| {
        let (cause, remedy) = match difference {
            Difference::Folder => (
                format!("the working folder: {host} starts it in another one"),
                "give whole paths, or have the server find its files from its own location",
            ),
            Difference::Withheld(variable) => (
                format!("the variable {}, which {host} does not pass on", variable.display()),
                "give the variable in the server's `env`",
            ),
            Difference::Changed(variable) => (
                format!("the variable {}, which gets another value", variable.display()),
                "correct its value in the server's `env` or `envFile`, or take it out there",
            ),
        };
        let message = format!(
            "the server `{name}` works from this terminal, and fails as {host} starts it, because of {cause}"
        );
        finding(file, &Problem::error("host-environment", server.line, message, remedy))
    };
    difference::find(launch, timeout).await.into_iter().map(explain).collect()
}

fn finding(file: &File, problem: &Problem) -> Finding {
    Finding {
        rule: problem.rule,
        severity: if problem.is_error { Severity::Error } else { Severity::Warning },
        from: Side::Client,
        line: problem.line as u64,
        pointer: String::new(),
        message: Escaped(&masked(&problem.message)).to_string(),
        remedy: problem.remedy,
        spec: file.setup().source.link.into(),
        count: 1,
        tools: None,
    }
}
