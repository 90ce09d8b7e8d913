//! A stream of server-sent events that is reopened when it ends, as the WHATWG standard has it.

use std::{collections::VecDeque, time::Duration};

use http::{HeaderMap, HeaderValue, header::RETRY_AFTER};
use tokio::time::sleep;

use super::{
    body::Events,
    exchange::{Requester, Response},
};
use crate::protocol::Entry;

/// The pause before a stream is reopened, unless the server names one.
const RETRY: Duration = Duration::from_millis(500);
const MIN_RETRY: Duration = Duration::from_millis(10);
/// The pause doubles with each attempt that brings no event, up to this.
const MAX_BACKOFF: Duration = Duration::from_secs(30);

pub struct EventStream {
    response: Response,
    parser: Events,
    parsed: VecDeque<Entry>,
    /// The id of the last event that had one. An empty id is not sent back.
    pub last_id: Option<String>,
    retry: Duration,
    /// How often it has been reopened, or that was tried, since its last event.
    pub attempts: u32,
}

impl EventStream {
    pub fn new(response: Response) -> Self {
        let parser = Events::new(response.entry.http.as_ref().map_or(0, |http| http.exchange));
        Self { response, parser, parsed: VecDeque::new(), last_id: None, retry: RETRY, attempts: 0 }
    }

    /// The next event, or `None` once the connection has ended or broken.
    pub async fn next(&mut self) -> Option<Entry> {
        while self.parsed.is_empty() {
            let chunk = self.response.stream.as_mut()?.chunk().await.ok()??;
            self.parsed = self.parser.push(&chunk).into();
        }
        let event = self.parsed.pop_front()?;
        let id = event.http.as_ref().and_then(|http| http.event_id.clone());
        (self.last_id, self.attempts) = (id.or(self.last_id.take()), 0);
        Some(event)
    }

    /// Waits, and connects again. False if the server refuses for good. After a passing failure
    /// it is true, and the stream is at its end once more.
    pub async fn reopen(&mut self, http: &Requester, headers: impl Fn() -> HeaderMap) -> bool {
        self.retry = self.parser.retry.unwrap_or(self.retry).max(MIN_RETRY);
        let backoff = self.retry.saturating_mul(1 << self.attempts.min(12)).min(MAX_BACKOFF);
        let asked =
            self.response.headers.get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
        sleep(self.retry.max(backoff).max(Duration::from_secs(asked.unwrap_or(0)))).await;
        self.attempts += 1;

        let mut headers = headers();
        let id = self.last_id.as_deref().filter(|id| !id.is_empty());
        if let Some(id) = id.and_then(|id| HeaderValue::from_bytes(id.as_bytes()).ok()) {
            headers.insert("last-event-id", id);
        }
        let Ok(response) = http.get(headers).await else { return true };
        Self { response: self.response, parser: self.parser, .. } = Self::new(response);
        self.response.stream.is_some()
            || matches!(self.response.status.as_u16(), 408 | 429 | 500 | 502..=504)
    }
}
