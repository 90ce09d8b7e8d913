//! Features that are used without having been declared.

use std::sync::LazyLock;

use super::{Call, Json, Path, Report, Seen, Session, rules, tasks, tree};
use crate::protocol::{
    Revision, Side, meta,
    shapes::{METHODS, Method},
};

const INITIALIZE: &str = r#"client: {"id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"c","version":"1"}}}"#;
const ACCEPT: &str = r#"server: {"id":0,"result":{"protocolVersion":"2025-11-25","capabilities":{"prompts":{}},"serverInfo":{"name":"s","version":"1"}}}"#;
const INITIALIZED: &str = r#"client: {"method":"notifications/initialized"}"#;

rules! {
    /// A side that supports a feature must declare it, or most clients never ask: the server is
    /// connected, but shows no tools. A change notification without `listChanged` or `subscribe` is
    /// a warning.
    UNDECLARED_CAPABILITY = Error("undeclared-capability", CAPABILITIES) {
        remedy: "add the capability to those that this side declares",
        given: Start [INITIALIZE, ACCEPT, INITIALIZED],
        bad: [r#"client: {"id":1,"method":"tools/list"}"#, r#"server: {"id":1,"result":{"tools":[{"name":"a","inputSchema":{"type":"object","properties":{}}}]}}"#],
        good: [r#"client: {"id":1,"method":"prompts/list"}"#, r#"server: {"id":1,"result":{"prompts":[{"name":"a"}]}}"#],
    }
    /// A side must use only the features that the other declared. This is a warning where the
    /// specification says SHOULD, as it does before 2025-06-18, or leaves the client free to try.
    UNSUPPORTED_FEATURE = Error("unsupported-feature", CAPABILITIES) {
        remedy: "look at the other side's capabilities first",
        given: Start [INITIALIZE, ACCEPT, INITIALIZED],
        bad: [r#"server: {"id":1,"method":"roots/list"}"#],
        good: [r#"server: {"id":1,"method":"ping"}"#],
    }
}

/// Every capability that a check asks about: those that methods need, and those of single features.
static KNOWN: LazyLock<Vec<&[&str]>> = LazyLock::new(|| {
    let mut known: Vec<&[&str]> = vec![&["extensions"]];
    known.extend(METHODS.iter().filter_map(|method| tasks::capability(method.name)));
    known.extend([
        &["sampling", "tools"][..],
        &["sampling", "context"],
        &["elicitation", "form"],
        &["elicitation", "url"],
    ]);
    known.extend(METHODS.iter().map(|method| method.capability).filter(|path| !path.is_empty()));
    known.sort_unstable();
    known.dedup();
    known
});

/// Which of [`KNOWN`] a side lacks, a bit for each. The default lacks none, and so draws no finding.
#[derive(Clone, Copy, Default)]
pub struct Capabilities(u32);

impl Capabilities {
    /// What is malformed or masked counts as declared.
    pub fn of(declared: &Json<'_>) -> Self {
        fn lacks(value: &Json<'_>, path: &[&str]) -> bool {
            match path {
                [key, rest @ ..] if value.is_object() => lacks(value.get(key), rest),
                _ => matches!(value.raw().get(), "null" | "false"),
            }
        }
        match declared.len() {
            _ if !declared.is_object() => Self::default(),
            0 => Self(u32::MAX),
            _ => {
                let lacking = KNOWN.iter().enumerate().filter(|(_, path)| lacks(declared, path));
                Self(lacking.map(|(bit, _)| 1 << bit).sum())
            }
        }
    }

    /// What either of the two has.
    pub fn or(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub fn has(self, path: &[&str]) -> bool {
        KNOWN.iter().position(|known| *known == path).is_none_or(|bit| self.0 & (1 << bit) == 0)
    }
}

pub fn request(seen: &Seen<'_>, call: &mut Call, session: &Session, report: &mut Report) {
    if !seen.revision.has_handshake() {
        call.client = Capabilities::of(seen.body.get("_meta").get(meta::CAPABILITIES));
    }
    let Some(method) = call.method else { return };
    match (seen.from, session.client) {
        // The answer shows whether the client asked in vain or the server failed to declare.
        (Side::Client, _) => {
            call.is_undeclared =
                session.server(seen.revision).is_some_and(|server| !server.has(method.capability));
        }
        (Side::Server, Some(client)) if seen.state.is_whole() => {
            check_asking(method, seen.body, client, &Path::Root, report);
            if let Some(needed) = tasks::capability(method.name).filter(|_| call.asks_for_task) {
                call.needs_task = client.has(needed);
                if !call.needs_task {
                    let message = lacking(needed, Side::Client);
                    report.add_graded(false, UNSUPPORTED_FEATURE, "/params/task", message);
                }
            }
        }
        (Side::Server, _) => {}
    }
}

/// Checks a request of the server's, whether it is a message or one of `inputRequests`.
pub fn check_asking(
    method: &Method,
    params: &Json<'_>,
    client: Capabilities,
    at: &Path<'_>,
    report: &mut Report,
) {
    let has = |key| !params.get(key).is_null();
    let context = tree::text(params.get("includeContext")).unwrap_or("none");
    let (is_must, needed): (_, &[&str]) = match method.name {
        _ if !client.has(method.capability) => {
            (report.revision >= Revision::V2025_06_18, method.capability)
        }
        _ if report.revision < Revision::V2025_11_25 => return,
        "elicitation/create" if params.get("mode").as_str() == Some("url") => {
            (true, &["elicitation", "url"])
        }
        // A client that names no mode has forms.
        "elicitation/create" if client.has(&["elicitation", "url"]) => {
            (true, &["elicitation", "form"])
        }
        "sampling/createMessage" if has("tools") || has("toolChoice") => {
            (true, &["sampling", "tools"])
        }
        "sampling/createMessage" if context != "none" => (false, &["sampling", "context"]),
        _ => return,
    };
    if !client.has(needed) {
        let message = lacking(needed, Side::Client);
        report.add_graded(is_must, UNSUPPORTED_FEATURE, at.key("method"), message);
    }
}

/// The message for a use of what `side` did not declare.
pub fn lacking(needed: &[&str], side: Side) -> String {
    format!("this needs the capability `{}`, which the {side} did not declare", needed.join("."))
}

pub fn response(seen: &Seen<'_>, call: &Call, report: &mut Report) {
    let Some(method) = call.method.filter(|_| call.is_undeclared) else { return };
    // A refusal, or an empty answer out of politeness, does not show that the server has the feature.
    if seen.is_error || seen.body.get("isError").is_true() || !has_items(seen.body) {
        let is_must = seen.revision >= Revision::V2025_06_18 && seen.revision.has_handshake();
        let (rule, message) =
            (UNSUPPORTED_FEATURE.graded(is_must), lacking(method.capability, seen.from));
        report.add_earlier(call.line, Side::Client, &rule, "/method", message);
    } else {
        report_undeclared(true, method.capability, "/result", report);
    }
}

fn has_items(result: &Json<'_>) -> bool {
    let mut own = result.members().filter(|(key, _)| *key != "_meta");
    own.any(|(_, member)| member.items().next().is_some() || has_items(member))
}

pub fn notification(seen: &Seen<'_>, method: &Method, session: &Session, report: &mut Report) {
    if session.declared(seen).is_some_and(|own| !own.has(method.capability)) {
        report_undeclared(method.capability.len() == 1, method.capability, "/method", report);
    }
}

pub fn report_undeclared(is_must: bool, needed: &[&str], at: &str, report: &mut Report) {
    let (side, needed) = (report.from, needed.join("."));
    let message =
        format_args!("the {side} uses the capability `{needed}` without having declared it");
    report.add_graded(is_must, UNDECLARED_CAPABILITY, at, message);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_capability_has_a_bit() {
        assert!(KNOWN.len() <= u32::BITS as usize);
        assert!(KNOWN.contains(&&["extensions", crate::protocol::shapes::TASKS_EXTENSION][..]));
    }
}
