//! Who is calling, and what they may use.

use std::collections::BTreeSet;

/// Whom a request comes from, as far as the transport can tell.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Caller {
    /// The name of the caller's token; `None` where there are no tokens.
    pub name: Option<String>,
    pub grant: Grant,
}

/// The tools that a caller may use.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Grant {
    #[default]
    Everything,
    ReadOnly,
    Tools(BTreeSet<String>),
}

impl Grant {
    pub(super) fn covers(&self, tool: &str, read_only: bool) -> bool {
        match self {
            Self::Everything => true,
            Self::ReadOnly => read_only,
            Self::Tools(names) => names.contains(tool),
        }
    }
}

/// Who may use a resource, prompt or custom method when bearer tokens are granted only some tools.
/// Grants name tools, so everything else says which tool's data it shows.
///
/// ```
/// use mcp_loupe::{Access, NoArgs, Resource};
///
/// let resource = Resource::new("clock://now", "now", |_: NoArgs, _call| async { Ok("noon") })
///     .access(Access::SameAs("tell_time"));
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub enum Access {
    /// Only callers that are granted everything.
    #[default]
    FullGrant,
    /// Whoever may call the tool of this name.
    SameAs(&'static str),
    /// Every caller: it shows nothing, or only the caller's own data.
    Anyone,
}
