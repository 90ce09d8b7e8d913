//! The response to a request that does not reach the server.

use bytes::Bytes;
use http::{
    HeaderName, HeaderValue, StatusCode,
    header::{RETRY_AFTER, WWW_AUTHENTICATE},
};
use serde_json::Value;

use crate::{
    Error,
    protocol::{Id, code, frame},
};

#[derive(Debug)]
pub struct Refusal {
    pub status: StatusCode,
    pub message: String,
    code: i64,
    pub(super) header: Option<(HeaderName, HeaderValue)>,
}

impl Refusal {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        let code =
            if status.is_server_error() { code::INTERNAL_ERROR } else { code::INVALID_REQUEST };
        Self { status, message: message.into(), code, header: None }
    }

    /// The 401, 403 or 503 that an auth hook gave. The cause of any other failure is only logged.
    pub(super) fn of_auth(error: Error) -> Self {
        if error.code() == i64::from(StatusCode::SERVICE_UNAVAILABLE.as_u16()) {
            return Self::busy(&error.to_string());
        }
        let Some(status) = auth_status(error.code()) else {
            return Self::new(
                StatusCode::INTERNAL_SERVER_ERROR,
                Error::internal(error).to_string(),
            );
        };
        Self { header: error.data().and_then(challenge), ..Self::new(status, error.to_string()) }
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
        Self { header: Some((name, HeaderValue::from_static(value))), ..self }
    }

    pub(super) fn retry_soon(self) -> Self {
        self.with(RETRY_AFTER, "1")
    }

    /// As a JSON-RPC error, which over HTTP needs no id.
    pub(super) fn to_frame(&self, id: Option<Id>) -> Bytes {
        frame::error(id.as_ref().map(Id::as_json), self.code, &self.message)
    }
}

/// The status that [`Error::unauthorized`] and [`Error::forbidden`] stand for, by their codes.
pub(super) fn auth_status(code: i64) -> Option<StatusCode> {
    let statuses = [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN];
    statuses.into_iter().find(|status| i64::from(status.as_u16()) == code)
}

/// The header that [`Error::with_challenge`] asks for, from the error's `data`.
pub(super) fn challenge(data: &Value) -> Option<(HeaderName, HeaderValue)> {
    Some((WWW_AUTHENTICATE, data["challenge"].as_str()?.parse().ok()?))
}
