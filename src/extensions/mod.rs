//! The built-in extensions. Each is written on the public API alone.

#[cfg(feature = "assistant")]
pub mod calendar;
mod debug;
#[cfg(feature = "assistant")]
pub mod lights;
#[cfg(feature = "assistant")]
pub mod music;
#[cfg(feature = "assistant")]
mod notes;
mod tasks;
mod testkit;

pub use debug::Debugging;
#[cfg(feature = "assistant")]
pub use notes::Notes;
pub use tasks::{Task, Tasks};
pub use testkit::Testkit;
