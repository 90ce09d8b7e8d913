//! Recorded traffic: the capture format, the recorder and redaction. Knows nothing of the server.

mod batch_queue;
mod file;
pub mod folder;
pub mod format;
mod jobs;
mod log_line;
pub mod placeholder;
mod reader;
mod recent;
mod recorder;
pub mod redact;
pub mod run;
pub mod stderr;
mod time;
mod worker;

pub use reader::{Cause, Located, Mistake, Reader};
pub use recorder::{Log, Recorder, Recording};
