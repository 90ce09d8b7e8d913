//! The one table of message shapes, which serves both the linter and the downgrade.
//!
//! `methods` lists every request and notification, and `parts` what they are made of. A field whose
//! type changed is listed once for each range of revisions. A field that is not listed may
//! hold anything.

mod downgrade;
mod methods;
#[cfg(test)]
mod official;
mod parts;

pub use downgrade::{downgrade_params, downgrade_result};
pub use methods::{
    CREATED_TASK, INPUT_REQUIRED, METHODS, NOTIFICATION, REQUEST, RESULT, TASKS_EXTENSION, error,
};
pub use parts::{LOG_LEVELS, TASK, TOOL};

use super::{Revision, Side};

/// What a JSON value must look like.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Any,
    Null,
    Boolean,
    Number,
    Integer,
    /// A number within these bounds.
    Between(f64, f64),
    Text,
    Uri,
    UriTemplate,
    Base64,
    Timestamp,
    /// One of these strings.
    Word(&'static [&'static str]),
    List(&'static Shape),
    /// An object with any keys.
    Map(&'static Shape),
    Object(&'static [Field]),
    /// The alternative that has the value's JSON type.
    Either(&'static [Shape]),
    /// An object whose member of this name picks the variant. An optional variant is the default.
    Tagged(&'static str, &'static [Field]),
}

/// A member of an object, or a variant of a tagged one.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub name: &'static str,
    pub shape: Shape,
    pub presence: Presence,
    pub revisions: Revisions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Required,
    Optional,
    /// The object needs at least one of its fields that are marked so.
    Alternative,
}

/// A request or a notification.
#[derive(Clone, Copy, Debug)]
pub struct Method {
    pub name: &'static str,
    /// `None` where either side may send it.
    pub sender: Option<Side>,
    /// Besides those of every [`REQUEST`] or [`NOTIFICATION`].
    pub params: Shape,
    /// Besides those of every [`RESULT`]; `None` for a notification.
    pub result: Option<&'static [Field]>,
    /// The path of the capability that a request's receiver, or a notification's sender, declares.
    pub capability: &'static [&'static str],
    pub revisions: Revisions,
}

/// From which revision and until which one something exists, both included.
#[derive(Clone, Copy, Debug)]
pub struct Revisions {
    pub first: Revision,
    pub last: Revision,
}

impl Revisions {
    const ALL: Self = Self { first: Revision::V2024_11_05, last: Revision::LATEST };

    pub fn contains(self, revision: Revision) -> bool {
        self.first <= revision && revision <= self.last
    }
}

impl Field {
    /// The field as `revision` has it, or else as another revision does.
    pub fn find(fields: &'static [Self], name: &str, revision: Revision) -> Option<&'static Self> {
        let mut named = fields.iter().filter(|field| field.name == name);
        let first = named.next()?;
        if first.revisions.contains(revision) {
            return Some(first);
        }
        named.find(|field| field.revisions.contains(revision)).or(Some(first))
    }

    /// The variant that a tag picks, or that its absence does.
    pub fn variant(variants: &'static [Self], tag: Option<&str>) -> Option<&'static Self> {
        variants.iter().find(|variant| match tag {
            Some(tag) => variant.name == tag,
            None => variant.presence == Presence::Optional,
        })
    }

    const fn since(mut self, first: Revision) -> Self {
        self.revisions.first = first;
        self
    }

    const fn until(mut self, last: Revision) -> Self {
        self.revisions.last = last;
        self
    }
}

impl Method {
    /// The method as `revision` has it, or else as another revision does.
    pub fn find(name: &str, revision: Revision) -> Option<&'static Self> {
        let named = || METHODS.iter().filter(|method| method.name == name);
        named().find(|method| method.revisions.contains(revision)).or_else(|| named().next())
    }

    /// A request that the protocol itself gives clients, in any revision. Tasks are left to an
    /// extension, as in 2026-07-28.
    pub fn core_request(name: &str, revision: Revision) -> Option<&'static Self> {
        let is_client_request =
            |method: &&Self| method.result.is_some() && method.sender != Some(Side::Server);
        Self::find(name, revision).filter(is_client_request).filter(|_| !name.starts_with("tasks/"))
    }

    const fn needs(mut self, capability: &'static [&'static str]) -> Self {
        self.capability = capability;
        self
    }

    const fn since(mut self, first: Revision) -> Self {
        self.revisions.first = first;
        self
    }

    const fn until(mut self, last: Revision) -> Self {
        self.revisions.last = last;
        self
    }
}

const fn req(name: &'static str, shape: Shape) -> Field {
    Field { name, shape, presence: Presence::Required, revisions: Revisions::ALL }
}

const fn opt(name: &'static str, shape: Shape) -> Field {
    Field { presence: Presence::Optional, ..req(name, shape) }
}

const fn alt(name: &'static str, shape: Shape) -> Field {
    Field { presence: Presence::Alternative, ..req(name, shape) }
}
