//! The one client, of any server: a command, a URL, or a server in this process.
//!
//! A [`Link`] carries frames to a [`Target`] and reports what happens as entries. A `Dialogue`
//! speaks the protocol over links, and an `Examination` is what `check` finds out with one.

#[cfg(feature = "cli")]
mod dialogue;
#[cfg(feature = "cli")]
mod examination;
mod link;
#[cfg(feature = "cli")]
mod negotiation;
#[cfg(feature = "cli")]
mod outcome;
mod piped;
pub mod process;
#[cfg(feature = "http")]
pub mod remote;

pub use self::link::{Link, Target};
#[cfg(feature = "cli")]
pub use self::{
    dialogue::{Dialogue, check_params},
    examination::Examination,
    outcome::{Failure, Reply, refusal_of},
};
