//! Recorded traffic: the capture format, the recorder and redaction. Knows nothing of the server.

pub mod folder;
pub mod format;
mod reader;
pub mod redact;

pub use reader::{Cause, Located, Mistake, Reader};
