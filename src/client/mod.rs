//! The one client, of any server: a command, a URL, or a server in this process.
//!
//! A [`Link`] carries frames to a [`Target`] and reports what happens. A [`Dialogue`] speaks the
//! protocol over links, and an [`Examination`] is what `check` finds out with one.

mod calls;
mod dialogue;
mod examination;
pub mod frontend;
mod link;
mod negotiation;
mod outcome;
mod piped;
pub mod process;
#[cfg(feature = "cli")]
pub mod remote;
mod router;

pub use self::{
    dialogue::{Dialogue, List},
    examination::Examination,
    frontend::Frontend,
    link::{Link, Refusal, Report, Target},
    outcome::{Failure, Reply},
};
