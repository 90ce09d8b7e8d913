//! The built-in extensions. Each is written on the public API alone.

#[cfg(feature = "assistant")]
pub mod calendar;
#[cfg(feature = "assistant")]
pub mod lights;
#[cfg(feature = "assistant")]
pub mod music;
