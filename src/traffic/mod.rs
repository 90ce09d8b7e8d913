//! Recorded traffic: the capture format, the recorder and redaction. Knows nothing of the server.

mod file;
pub mod folder;
pub mod format;
mod reader;
mod recent;
mod recorder;
pub mod redact;
mod scribe;
mod spool;
pub mod stderr;
mod summary;

pub use reader::{Cause, Located, Mistake, Reader};
pub use recorder::{Log, Recorder, Recording};
