//! The response to a request that does not reach the server.

use bytes::Bytes;
use http::{HeaderName, StatusCode, header::RETRY_AFTER};

use crate::protocol::{Id, code, frame};

#[derive(Debug)]
pub struct Refusal {
    pub status: StatusCode,
    pub message: String,
    code: i64,
    pub(super) header: Option<(HeaderName, &'static str)>,
}

impl Refusal {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        let code =
            if status.is_server_error() { code::INTERNAL_ERROR } else { code::INVALID_REQUEST };
        Self { status, message: message.into(), code, header: None }
    }

    /// A 400 with this JSON-RPC error code.
    pub(super) fn bad_request(code: i64, message: impl Into<String>) -> Self {
        Self { code, ..Self::new(StatusCode::BAD_REQUEST, message) }
    }

    /// A limit is reached for now.
    pub(super) fn busy(message: &str) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message).retry_soon()
    }

    pub(super) fn with(self, name: HeaderName, value: &'static str) -> Self {
        Self { header: Some((name, value)), ..self }
    }

    pub(super) fn retry_soon(self) -> Self {
        self.with(RETRY_AFTER, "1")
    }

    /// As a JSON-RPC error, which over HTTP needs no id.
    pub(super) fn to_frame(&self, id: Option<Id>) -> Bytes {
        frame::error(id.as_ref().map(Id::as_json), self.code, &self.message)
    }
}
