//! How a request ended, and the one meaning of "failed".

use http::StatusCode;

use crate::protocol::json::Json;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Ok,
    /// The server asked for input, and the client is to try again.
    InputRequired,
    /// The server made a task, which has the result later.
    Task,
    /// A result with `isError`.
    ToolError,
    /// A JSON-RPC error, or a response that is not a valid message.
    Error,
    /// An HTTP status from 400 up, with no response under the request's id.
    Refused,
    /// An HTTP redirect. The client may send the request again.
    Redirected,
    /// Its sender cancelled it, or hung up on a subscription.
    Cancelled,
    /// Its sender cancelled it for taking too long. A late reply does not change that.
    TimedOut,
    /// The conversation, the recording or the HTTP exchange ended first.
    Unanswered,
    /// Its reply may be in an entry that is missing, was cut, or came after it was forgotten.
    Unknown,
}

impl Outcome {
    /// Whether the sender went without a result that it wanted.
    pub fn is_failure(self) -> bool {
        matches!(
            self,
            Self::ToolError | Self::Error | Self::Refused | Self::TimedOut | Self::Unanswered
        )
    }

    /// The outcome that a `result` or an `error` gives.
    pub fn of_response(outcome: Result<&Json<'_>, &Json<'_>>) -> Self {
        let Ok(result) = outcome else { return Self::Error };
        let unusual = result.members().find_map(|(key, value)| match key {
            "isError" if value.is_true() => Some(Self::ToolError),
            "resultType" if value.as_str() == Some("input_required") => Some(Self::InputRequired),
            "resultType" if value.as_str() == Some("task") => Some(Self::Task),
            _ => None,
        });
        unusual.unwrap_or(Self::Ok)
    }

    /// The outcome that an HTTP status gives, unless it is a success.
    pub fn of_status(status: StatusCode) -> Option<Self> {
        let outcome = if status.is_redirection() { Self::Redirected } else { Self::Refused };
        (!status.is_success()).then_some(outcome)
    }

    /// The outcome that a cancellation gives. Only its reason, which is free text, tells of a timeout.
    pub fn of_cancellation(reason: &str) -> Self {
        let letters = reason.chars().filter(char::is_ascii_alphabetic);
        let letters: String = letters.map(|letter| letter.to_ascii_lowercase()).collect();
        let is_late = ["timeout", "timedout", "deadline"].iter().any(|word| letters.contains(word));
        if is_late { Self::TimedOut } else { Self::Cancelled }
    }
}
