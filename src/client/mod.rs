//! The one client, of any server: a command, a URL, or a server in this process.
//!
//! A [`Link`] carries frames to a [`Target`] and reports what happens. A [`Dialogue`] speaks the
//! protocol over links, and an `Examination` is what `check` finds out with one.

mod calls;
#[cfg(feature = "cli")]
pub mod catalog;
mod dialogue;
#[cfg(feature = "cli")]
pub mod difference;
#[cfg(feature = "cli")]
mod examination;
pub mod frontend;
mod in_process;
mod launch;
mod link;
mod negotiation;
#[cfg(feature = "cli")]
pub mod oauth;
mod outcome;
mod piped;
pub mod process;
#[cfg(feature = "cli")]
pub mod remote;
mod router;
#[cfg(feature = "cli")]
pub mod schema;
#[cfg(feature = "issuer")]
pub mod web;

#[cfg(feature = "cli")]
pub use self::examination::{Examination, Plan};
pub use self::{
    dialogue::{Dialogue, List},
    frontend::Frontend,
    in_process::Client,
    link::{HttpPolicy, Link, Refusal, Report, Target},
    outcome::{Failure, Reply, ReplyResult},
};
