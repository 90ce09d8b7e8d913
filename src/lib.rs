//! A Model Context Protocol server that records, explains and replays every envelope.

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
pub mod extensions;
mod lint;
mod protocol;
mod text;
#[cfg(feature = "cli")]
mod timeline;
mod traffic;
#[cfg(feature = "cli")]
mod view;
