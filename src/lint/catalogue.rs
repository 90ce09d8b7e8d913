//! What a rule is, and how it is explained.

use std::fmt;

use super::{Finding, Severity, rules::GROUPS};
use crate::protocol::{Revision, Side};

/// One kind of fault. Displays as its explanation, in Markdown.
#[derive(Clone, Copy, Debug)]
pub struct Rule {
    pub name: &'static str,
    pub(super) severity: Severity,
    pub(super) reason: &'static str,
    pub remedy: &'static str,
    pub(super) page: Page,
    pub(super) setting: Setting,
    /// The lines with which both examples start.
    pub(super) given: &'static [&'static str],
    pub(super) bad: &'static [&'static str],
    pub(super) good: &'static [&'static str],
}

/// Declares a file's rules, each as a constant and all as `RULES`. The doc comment is the reason.
macro_rules! rules {
    ($(
        $(#[doc = $reason:literal])+
        $constant:ident = $severity:ident($name:literal, $page:ident) {
            remedy: $remedy:literal,
            given: $setting:ident $given:tt,
            bad: $bad:tt,
            good: $good:tt,
        }
    )+) => {
        $(pub const $constant: &$crate::lint::Rule = &$crate::lint::Rule {
            name: $name,
            severity: $crate::lint::Severity::$severity,
            reason: concat!($($reason, "\n"),+),
            remedy: $remedy,
            page: $crate::lint::catalogue::Page::$page,
            setting: $crate::lint::catalogue::Setting::$setting,
            given: &$given,
            bad: &$bad,
            good: &$good,
        };)+
        pub const RULES: &[&$crate::lint::Rule] = &[$($constant),+];
    };
}
pub(super) use rules;

/// What came before a rule's examples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Setting {
    Start,
    Session,
    HttpSession,
    Stateless,
    /// Only the examination of a live server finds the fault. The examples are prose.
    Live,
}

/// A page of the specification: where the handshake era has it, and where 2026-07-28 does.
#[derive(Clone, Copy, Debug)]
pub(super) struct Page(Option<&'static str>, Option<&'static str>);

impl Page {
    pub const MESSAGES: Self = Self::both("basic#messages");
    pub const META: Self = Self::both("basic#_meta");
    pub const JSON_SCHEMA: Self = Self::both("basic#json-schema-usage");
    pub const SCHEMA: Self = Self::both("schema");
    pub const AUTHORIZATION: Self = Self::both("basic/authorization");
    pub const TOOLS: Self = Self::both("server/tools");
    pub const LOGGING: Self = Self::both("server/utilities/logging");
    pub const PAGINATION: Self = Self::both("server/utilities/pagination");
    pub const COMPLETION: Self = Self::both("server/utilities/completion");
    pub const ROOTS: Self = Self::both("client/roots");
    pub const SAMPLING: Self = Self::both("client/sampling");
    pub const ELICITATION: Self = Self::both("client/elicitation");
    pub const STDIO: Self = Self(Some("basic/transports#stdio"), Some("basic/transports/stdio"));
    pub const HTTP: Self =
        Self(Some("basic/transports#streamable-http"), Some("basic/transports/streamable-http"));
    pub const LIFECYCLE: Self = Self(Some("basic/lifecycle"), Some("basic/versioning"));
    pub const CAPABILITIES: Self =
        Self(Some("basic/lifecycle#capability-negotiation"), Some("basic#_meta"));
    pub const PROGRESS: Self =
        Self(Some("basic/utilities/progress"), Some("basic/patterns/progress"));
    pub const CANCELLATION: Self =
        Self(Some("basic/utilities/cancellation"), Some("basic/patterns/cancellation"));
    pub const TASKS: Self = Self(Some("basic/utilities/tasks"), None);
    pub const ERROR_CODES: Self = Self(None, Some("basic#error-codes"));
    pub const CACHING: Self = Self(None, Some("server/utilities/caching"));
    pub const ROUNDS: Self = Self(None, Some("basic/patterns/mrtr"));
    pub const SUBSCRIPTIONS: Self = Self(None, Some("basic/patterns/subscriptions"));

    const fn both(path: &'static str) -> Self {
        Self(Some(path), Some(path))
    }

    /// The page in `revision`, or in the nearest one that has it.
    pub fn link(self, revision: Revision) -> String {
        let (revision, path) = match self {
            Self(Some(path @ "schema"), _) => (revision.max(Revision::V2025_06_18), path),
            Self(Some(path), _) if revision.has_handshake() => (revision, path),
            Self(_, Some(path)) => (Revision::LATEST, path),
            Self(path, None) => (Revision::LATEST_HANDSHAKE, path.unwrap_or_default()),
        };
        format!("https://modelcontextprotocol.io/specification/{revision}/{path}")
    }
}

impl Rule {
    /// What an example's notation means.
    pub const NOTATION: &str = "\
        Examples are abridged. Unless a message starts with `jsonrpc`, what every message must\n\
        have is left out, and so are the HTTP headers that are right.";

    pub fn all() -> impl Iterator<Item = &'static Self> {
        GROUPS.iter().flat_map(|(_, rules)| rules.iter().copied())
    }

    /// The rule of this name, in any letter case and with `_` for `-`.
    pub fn named(name: &str) -> Option<&'static Self> {
        let name = name.replace('_', "-");
        Self::all().find(|rule| rule.name.eq_ignore_ascii_case(&name))
    }

    /// A finding about the whole entry at `line`.
    pub fn finding(&self, from: Side, line: u64, message: impl fmt::Display) -> Finding {
        let Self { name: rule, severity, remedy, page, .. } = *self;
        let (message, spec) = (message.to_string(), page.link(Revision::LATEST_HANDSHAKE));
        Finding {
            rule,
            severity,
            from,
            line,
            pointer: String::new(),
            message,
            remedy,
            spec,
            count: 1,
            tools: None,
        }
    }

    /// The rule as it applies to one case: only a warning unless that case breaks a MUST.
    pub fn graded(&self, is_must: bool) -> Self {
        Self { severity: if is_must { self.severity } else { Severity::Warning }, ..*self }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "### {} ({})\n", self.name, format!("{:?}", self.severity).to_lowercase())?;
        self.reason.lines().try_for_each(|line| writeln!(f, "{}", line.trim_start()))?;
        let (revision, setting) = match self.setting {
            Setting::Start => (Revision::LATEST_HANDSHAKE, "At the start of a conversation"),
            Setting::Session => (Revision::LATEST_HANDSHAKE, "After a 2025-11-25 handshake"),
            Setting::HttpSession => (Revision::LATEST_HANDSHAKE, "In a 2025-11-25 HTTP session"),
            Setting::Stateless => (Revision::LATEST, "In 2026-07-28"),
            Setting::Live => (Revision::LATEST_HANDSHAKE, "When `check` examines a live server"),
        };
        writeln!(f, "\nRemedy: {}.\n\n```text\n# {setting}", self.remedy)?;
        for (heading, lines) in [("", self.given), ("# Bad\n", self.bad), ("# Good\n", self.good)] {
            f.write_str(heading)?;
            lines.iter().try_for_each(|line| writeln!(f, "{line}"))?;
        }
        writeln!(f, "```\n\n<{}>", self.page.link(revision))
    }
}
