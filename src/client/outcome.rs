//! What comes of a request: the server's reply, or why there is none.

use std::borrow::Cow;

use http::StatusCode;

use crate::{
    protocol::json::{self, RawBuf, RawValue},
    traffic::redact::loggable,
};

pub type ReplyResult = Result<Reply, Failure>;

/// The `result` or the `error` of a response. It is never decoded whole, which would round numbers.
#[derive(Clone, Debug)]
pub struct Reply {
    pub json: RawBuf,
    pub is_error: bool,
}

impl From<Result<&RawValue, &RawValue>> for Reply {
    fn from(outcome @ (Ok(json) | Err(json)): Result<&RawValue, &RawValue>) -> Self {
        Self { json: json.to_owned(), is_error: outcome.is_err() }
    }
}

impl Reply {
    /// The value under these keys of nested objects, if it is a `T` and not null.
    pub fn get<'a, T: serde::Deserialize<'a>>(&'a self, keys: &[&str]) -> Option<T> {
        serde_json::from_str(json::at(&self.json, keys)?.get()).ok()?
    }

    pub fn text(&self, keys: &[&str]) -> Option<Cow<'_, str>> {
        json::string(self.get(keys)?)
    }

    /// One member, as a result of its own.
    pub fn part(&self, key: &str) -> Self {
        Ok(self.get(&[key]).unwrap_or(RawValue::NULL)).into()
    }

    pub fn error_code(&self) -> Option<i64> {
        self.get(&["code"]).filter(|_| self.is_error)
    }

    /// Whether it is an error, or the result of a tool that failed.
    pub fn is_failure(&self) -> bool {
        self.is_error || self.get(&["isError"]) == Some(true)
    }

    /// The code and message of an error, masked and escaped.
    pub fn describe(&self) -> String {
        let code = self.get(&["code"]).unwrap_or(RawValue::NULL);
        loggable(&format!("error {code} ({})", self.text(&["message"]).unwrap_or_default()))
    }
}

/// Why a request got no reply. The text is masked and escaped.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub enum Failure {
    /// The server did not start, or the connection was lost.
    Disconnected(String),
    Timeout(String),
    /// An HTTP response that does not hold the reply.
    #[error("{1}")]
    Http(StatusCode, String),
    /// The server refused the handshake, or the revision that was asked for.
    Handshake(String),
    /// A question was left unanswered, or a task ended without a result.
    Unfinished(String),
    /// The request could not be made from what was given.
    Unsent(String),
}

impl Failure {
    /// Whether any other request would fail too: a redirect, a denial of access or a rate limit.
    pub fn blocks_all_requests(&self) -> bool {
        let Self::Http(status, _) = self else { return false };
        matches!(status.as_u16(), 300..=399 | 401 | 403 | 407 | 429)
    }
}
