//! Why a request was not answered with its result.

use std::fmt;

use rust_mcp_schema::RpcError;
use serde_json::{Value, json};

use super::Object;
use crate::protocol::code;

/// What tools, resources, prompts and methods return.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a request failed. Any standard error converts with `?`, as [`Error::failed`].
///
/// ```
/// use mcp_loupe::{Error, Result};
///
/// fn half(text: &str) -> Result<u32> {
///     let number: u32 = text.parse()?;
///     if number % 2 == 1 {
///         return Err(Error::invalid("`number` must be even."));
///     }
///     Ok(number / 2)
/// }
/// # assert!(half("x").is_err() && half("3").is_err());
/// ```
pub struct Error(pub(super) Box<Kind>);

pub(super) enum Kind {
    /// A tool reports this as an `isError` result, so that the model can act on it.
    Reportable(RpcError),
    Protocol(RpcError),
    /// Not a failure: the `input_required` result with which the request pauses.
    InputRequired(Object),
}

impl Error {
    /// The work could not be done: an `isError` result from a tool, and -32603 from anything else.
    pub fn failed(message: impl Into<String>) -> Self {
        Self(Box::new(Kind::Reportable(rpc(code::INTERNAL_ERROR, message))))
    }

    /// An argument is wrong: an `isError` result from a tool, and -32602 from anything else.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self(Box::new(Kind::Reportable(rpc(code::INVALID_PARAMS, message))))
    }

    /// There is no resource at this URI, with the code that the caller's revision expects.
    pub fn not_found(uri: &str) -> Self {
        Self::rpc(code::INVALID_PARAMS, "Resource not found; resources/list has those that exist")
            .with_data(json!({ "uri": uri }))
    }

    /// A JSON-RPC error with this code, even from a tool.
    pub fn rpc(code: i64, message: impl Into<String>) -> Self {
        Self(Box::new(Kind::Protocol(rpc(code, message))))
    }

    /// Adds the `data` member of the JSON-RPC error.
    pub fn with_data(mut self, data: Value) -> Self {
        if let Kind::Reportable(error) | Kind::Protocol(error) = &mut *self.0 {
            error.data = Some(data);
        }
        self
    }

    pub(super) fn invalid_params(message: impl Into<String>) -> Self {
        Self::rpc(code::INVALID_PARAMS, message)
    }

    pub(super) fn method_not_found(method: &str) -> Self {
        Self::rpc(code::METHOD_NOT_FOUND, format!("Method not found: {}", quoted(method)))
    }

    /// The client named a tool, prompt or template that does not exist or is not granted to it.
    pub(super) fn unknown(kind: &str, name: &str, list_method: &str) -> Self {
        let name = quoted(name);
        Self::invalid_params(format!("Unknown {kind} {name}; {list_method} has those that exist"))
    }

    /// The `input_required` result, if the request is only pausing.
    pub(super) fn into_paused_result(self) -> Result<Object, RpcError> {
        match *self.0 {
            Kind::Reportable(error) | Kind::Protocol(error) => Err(error),
            Kind::InputRequired(result) => Ok(result),
        }
    }

    pub(super) fn into_rpc(self) -> RpcError {
        self.into_paused_result().err().unwrap_or_else(|| rpc(code::INTERNAL_ERROR, INPUT_REQUIRED))
    }
}

/// How much of the client's own text a message repeats.
pub(super) const MAX_QUOTED_BYTES: usize = 200;
const INPUT_REQUIRED: &str = "The request needs input from the client";

pub(super) fn rpc(code: i64, message: impl Into<String>) -> RpcError {
    RpcError { code, message: message.into(), data: None }
}

/// A name that the client chose, short enough to repeat in a message.
pub(super) fn quoted(name: &str) -> String {
    format!("'{}'", crate::text::clip(name, MAX_QUOTED_BYTES))
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Self::failed(error.to_string())
    }
}

/// As a JSON-RPC error object.
impl serde::Serialize for Error {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &*self.0 {
            Kind::Reportable(error) | Kind::Protocol(error) => error.serialize(serializer),
            Kind::InputRequired(_) => {
                rpc(code::INTERNAL_ERROR, INPUT_REQUIRED).serialize(serializer)
            }
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match &*self.0 {
            Kind::Reportable(error) | Kind::Protocol(error) => &error.message,
            Kind::InputRequired(_) => INPUT_REQUIRED,
        })
    }
}

// `main` prints its error with `Debug`.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
