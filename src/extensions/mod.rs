//! The built-in extensions. Each is written on the public API alone.

#[cfg(feature = "assistant")]
mod calendar;
mod debug;
#[cfg(feature = "assistant")]
mod lights;
#[cfg(feature = "assistant")]
mod music;
#[cfg(feature = "assistant")]
mod notes;
#[cfg(feature = "assistant")]
mod polling;
#[cfg(feature = "assistant")]
mod service;
mod tasks;
mod testkit;

pub use debug::Debugging;
pub use tasks::{Task, Tasks};
pub use testkit::Testkit;
#[cfg(feature = "assistant")]
pub use {
    calendar::Calendar,
    lights::{Lights, Trust},
    music::Music,
    notes::Notes,
};
