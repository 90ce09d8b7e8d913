//! Who is calling, and what they may use.

use std::{any::type_name, collections::BTreeSet, sync::Arc};

use http::Extensions;

use super::{Call, Error, Result, Tool};

/// Whom a request comes from. Sessions, tasks and request state belong to the caller's name. The
/// default has no name and is granted everything, as is the client of a server on stdio.
///
/// ```
/// #[derive(Clone)]
/// struct Team(u32);
///
/// let caller = mcp_loupe::Caller::new("ann").read_only().tools(["comment"]).data(Team(7));
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Caller {
    pub(crate) name: Option<String>,
    /// `None` grants everything.
    pub(crate) grant: Option<Grant>,
    pub(crate) data: Extensions,
    denial: Option<Arc<Denial>>,
}

type Denial = dyn Fn(Option<&str>) -> Error + Send + Sync;

/// The tools that a limited caller may use.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Grant {
    pub read_only: bool,
    pub tools: BTreeSet<String>,
}

impl Caller {
    /// A caller that is granted everything, until [`read_only`](Self::read_only) or
    /// [`tools`](Self::tools) limits it to what they name together.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..Self::default() }
    }

    /// Grants the tools that are [`read_only`](crate::Tool::read_only).
    pub fn read_only(mut self) -> Self {
        self.grant.get_or_insert_default().read_only = true;
        self
    }

    /// Grants the tools of these names, which may be none.
    pub fn tools(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.grant.get_or_insert_default().tools.extend(names.into_iter().map(Into::into));
        self
    }

    /// Adds a value that handlers get by its type, from [`Call::data`].
    pub fn data<T: Clone + Send + Sync + 'static>(mut self, value: T) -> Self {
        self.data.insert(value);
        self
    }

    /// The error for a request beyond the grant, which is otherwise told that nothing has that name.
    /// The function gets the tool that the caller lacks, or `None` if it would need everything.
    ///
    /// ```
    /// use mcp_loupe::{Caller, Error};
    ///
    /// let caller = Caller::new("ann").read_only().when_denied(|_tool| {
    ///     Error::forbidden("This needs the scope `write`")
    ///         .with_challenge(r#"Bearer error="insufficient_scope", scope="write""#)
    /// });
    /// ```
    pub fn when_denied(
        self,
        error: impl Fn(Option<&str>) -> Error + Send + Sync + 'static,
    ) -> Self {
        Self { denial: Some(Arc::new(error)), ..self }
    }
}

/// Who may use a resource, prompt or custom method when callers are granted only some tools.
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

impl Call {
    /// The name of the [`Caller`], such as that of its bearer token.
    pub fn caller(&self) -> Option<&str> {
        self.request.caller.name.as_deref()
    }

    /// The value of this type that [`Caller::data`] added, or a tower layer put on the HTTP request.
    pub fn data<T: Send + Sync + 'static>(&self) -> Result<&T> {
        let missing = || format!("neither the caller nor a layer has a {}", type_name::<T>());
        self.request.caller.data.get().ok_or_else(|| Error::internal(missing()))
    }

    /// Whether this caller is granted the tool.
    pub fn may_use(&self, tool: &str) -> bool {
        self.changes().tool(tool).is_some_and(|tool| self.is_granted(&tool))
    }

    pub(super) fn is_granted(&self, tool: &Tool) -> bool {
        self.request.caller.grant.as_ref().is_none_or(|grant| {
            grant.tools.contains(&tool.name) || (grant.read_only && tool.is_read_only())
        })
    }

    pub(super) fn has(&self, access: Access) -> bool {
        match access {
            _ if self.request.caller.grant.is_none() => true,
            Access::FullGrant => false,
            Access::SameAs(tool) => self.may_use(tool),
            Access::Anyone => true,
        }
    }

    /// The part that was found, if this caller may use it. To others it is `unknown`, by default.
    pub(super) fn granted<T>(
        &self,
        found: Option<(T, Access)>,
        unknown: impl FnOnce() -> Error,
    ) -> Result<T> {
        let denial = match found {
            Some((part, access)) if self.has(access) => return Ok(part),
            Some((_, Access::SameAs(tool))) => self.denial(Some(tool)),
            Some(_) => self.denial(None),
            None => None,
        };
        Err(denial.unwrap_or_else(unknown))
    }

    pub(super) fn denial(&self, tool: Option<&str>) -> Option<Error> {
        self.request.caller.denial.as_ref().map(|denial| denial(tool))
    }
}
