//! Why a request was not answered with its result.

use std::fmt;

use rust_mcp_schema::RpcError;
use serde_json::{Value, json};

use super::{Object, limits::MAX_QUOTED_BYTES};
use crate::{
    protocol::{Revision, code},
    traffic::redact::{loggable, masked},
};

/// The JSON-RPC error codes of a refusal are the HTTP statuses.
const UNAUTHORIZED: i64 = 401;
const FORBIDDEN: i64 = 403;

/// What tools, resources, prompts and methods return.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a request failed. Any other error converts with `?`, `anyhow::Error` and `Box<dyn Error>`
/// included: it becomes [`Error::failed`], with the secrets in its text masked.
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

    /// A failure whose cause the client must not see. The cause is logged, and the client is given a
    /// reference to that line.
    pub fn internal(cause: impl fmt::Display) -> Self {
        let reference = uuid::Uuid::new_v4().as_fields().0;
        tracing::error!("internal error {reference:08x}: {}", loggable(&format!("{cause:#}")));
        Self::failed(format!("Internal error {reference:08x}; the server's log has its cause"))
    }

    /// The caller is not known. Over HTTP this is a 401, with the challenge `Bearer` unless set.
    pub fn unauthorized(message: impl Into<String>) -> Self {
        Self::rpc(UNAUTHORIZED, message).with_challenge("Bearer")
    }

    /// The caller may not do this. Over HTTP this is a 403 if it comes from the auth hook or has a
    /// challenge, and otherwise a JSON-RPC error with that code.
    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::rpc(FORBIDDEN, message)
    }

    /// Sets the `WWW-Authenticate` header of a 401 or 403. It is `data.challenge` in the error too.
    pub fn with_challenge(self, challenge: impl Into<String>) -> Self {
        self.with_data(json!({ "challenge": challenge.into() }))
    }

    /// The JSON-RPC error code.
    pub fn code(&self) -> i64 {
        self.0.rpc.code
    }

    /// The `data` member of the JSON-RPC error.
    pub fn data(&self) -> Option<&Value> {
        self.0.rpc.data.as_ref()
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

impl<E: fmt::Display + Unpin> From<E> for Error {
    fn from(error: E) -> Self {
        Self::failed(masked(&error.to_string()))
    }
}

// The conversion above must leave out `Error` itself, or it would overlap `From<T> for T`. So it
// asks for `Unpin`, which other errors have and this bound, which never holds, takes away.
#[doc(hidden)]
impl Unpin for Error where for<'a> Error: Copy {}

impl std::error::Error for Error {}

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
