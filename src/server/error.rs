//! Why a request was not answered with its result.

use std::fmt;

use rust_mcp_schema::RpcError;
use serde_json::{Value, json};

use super::{Object, limits::MAX_QUOTED_BYTES};
use crate::protocol::{Revision, code};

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
pub struct Error(pub(super) Box<Failure>);

pub(super) struct Failure {
    pub rpc: RpcError,
    pub kind: Kind,
}

pub(super) enum Kind {
    /// A tool reports this as an `isError` result, so that the model can act on it.
    Reportable,
    Protocol,
    /// A missing resource, whose code depends on the caller's revision.
    NotFound,
    /// Not a failure: the `input_required` result with which the request pauses.
    InputRequired(Object),
}

impl Error {
    pub(super) fn new(kind: Kind, code: i64, message: impl Into<String>) -> Self {
        Self(Box::new(Failure {
            rpc: RpcError { code, message: message.into(), data: None },
            kind,
        }))
    }

    /// The work could not be done: an `isError` result from a tool, and -32603 from anything else.
    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(Kind::Reportable, code::INTERNAL_ERROR, message)
    }

    /// An argument is wrong: an `isError` result from a tool, and -32602 from anything else.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Kind::Reportable, code::INVALID_PARAMS, message)
    }

    /// There is no resource at this URI, with the code that the caller's revision expects.
    pub fn not_found(uri: &str) -> Self {
        let message = "Resource not found; resources/list has those that exist";
        Self::new(Kind::NotFound, code::INVALID_PARAMS, message).with_data(json!({ "uri": uri }))
    }

    /// A JSON-RPC error with this code, even from a tool.
    pub fn rpc(code: i64, message: impl Into<String>) -> Self {
        Self::new(Kind::Protocol, code, message)
    }

    /// Adds the `data` member of the JSON-RPC error.
    pub fn with_data(mut self, data: Value) -> Self {
        self.0.rpc.data = Some(data);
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

    /// What a client of this revision gets: an error, or the result with which the request pauses.
    pub(super) fn into_outcome(self, revision: Revision) -> Result<Object, RpcError> {
        match self.0.kind {
            Kind::InputRequired(result) => Ok(result),
            Kind::NotFound if revision.has_handshake() => {
                Err(RpcError { code: code::RESOURCE_NOT_FOUND, ..self.0.rpc })
            }
            _ => Err(self.0.rpc),
        }
    }
}

pub(super) fn internal(message: impl Into<String>) -> RpcError {
    Error::failed(message).0.rpc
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
        self.0.rpc.serialize(serializer)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.rpc.message)
    }
}

// `main` prints its error with `Debug`.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
