//! Stands between a real client and a real server, and records what passes.
//!
//! Bytes are recorded first and forwarded then, so that no reply is recorded before its request.

mod bridge;
mod held;
mod pipes;
mod proxy;
mod relay;
mod sessions;
mod signals;
mod upstream;

pub use self::{bridge::stdio_to_url, pipes::stdio_to_stdio, proxy::http_to_http};
