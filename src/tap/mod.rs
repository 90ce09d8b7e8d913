//! Stands between a real client and a real server, and records what passes.
//!
//! Bytes are recorded before they are forwarded, so that no reply is recorded before its request.

mod body;
mod bridge;
mod decoder;
mod pipes;
mod proxy;
mod signals;

pub use self::{bridge::stdio_to_url, pipes::stdio_to_stdio, proxy::http_to_http};
