//! The server: what extensions register, and the path from a frame to the handler and back.
//! Knows nothing of sockets or of any one extension.

mod builder;
mod call;
mod caller;
mod changes;
mod connection;
mod decode;
mod era;
mod error;
mod frame_queue;
mod handler;
mod input;
mod lifecycle;
pub mod limits;
mod page;
mod parts;
mod permits;
mod questions;
mod quota;
mod request;
mod runtime;
mod session;
mod supervisor;
#[cfg(test)]
mod tests;
mod wire;

pub use builder::{BuildError, Builder, Extension, Server};
pub use call::{Call, Level};
pub use caller::{Access, Caller};
pub use changes::Changes;
pub use connection::{Connection, Peer, Route};
pub use era::unsupported_version;
pub use error::{Error, Result};
pub use frame_queue::{FrameKind, FrameReceiver, FrameSender, Outgoing};
pub use input::Input;
pub use limits::PAGE_SIZE;
pub use parts::{
    Background, Capability, Contents, Gate, IntoOutput, Method, NoArgs, Notification, Output,
    Prompt, Resource, Tool, bind,
};
pub use permits::CallPermits;
pub use quota::{Charge, Quota, guarded};
pub use runtime::Runtime;

/// A JSON object: the params or the result of a message.
type Object = serde_json::Map<String, serde_json::Value>;

/// An object of these members.
fn object<const N: usize>(members: [(&str, serde_json::Value); N]) -> Object {
    members.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}

/// A handler's value as a result. `()` is an empty one.
fn to_object(result: impl serde::Serialize) -> Result<Object> {
    match serde_json::to_value(result)? {
        serde_json::Value::Object(result) => Ok(result),
        serde_json::Value::Null => Ok(Object::new()),
        _ => {
            Err(Error::failed("The handler's result is not a JSON object; return a struct or map"))
        }
    }
}
