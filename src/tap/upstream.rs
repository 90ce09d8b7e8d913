//! The server's response to a proxied request, as it comes.

use std::sync::Arc;

use bytes::Bytes;
use http::Method;
use regex::bytes::Regex;

use super::proxy::Proxy;
use crate::{
    client::remote::{body::is_event_stream, path_of},
    protocol::{Entry, Side, header::SESSION},
    server::Caller,
    transport::http::{Conversation, Exchange, RequestPermit},
};

/// How much of a line is held back to see whether it names an endpoint.
const MAX_ENDPOINT_BYTES: usize = 4 << 10;

pub struct Upstream {
    pub response: reqwest::Response,
    proxy: Arc<Proxy>,
    caller: Arc<Caller>,
    conversation: Option<Arc<Conversation>>,
    /// It may be a stream of HTTP+SSE, and its first event has not come yet.
    awaits_endpoint: bool,
    /// Where the stream's `endpoint` event said to post.
    endpoint: Option<String>,
    /// It would never end by itself.
    is_endless: bool,
    is_resumed: bool,
    _seat: Option<RequestPermit>,
}

impl Upstream {
    pub fn new(
        proxy: Arc<Proxy>,
        exchange: &Exchange,
        response: reqwest::Response,
        conversation: Option<Arc<Conversation>>,
        seat: Option<RequestPermit>,
    ) -> Self {
        let is_endless = exchange.method == Method::GET;
        Self {
            awaits_endpoint: is_endless
                && !exchange.headers.contains_key(&SESSION)
                && is_event_stream(response.headers())
                && response.content_length().is_none(),
            response,
            proxy,
            caller: exchange.caller(),
            conversation,
            endpoint: None,
            is_endless,
            is_resumed: exchange.headers.contains_key("last-event-id"),
            _seat: seat,
        }
    }

    /// The next bytes. They are the server's own, except that an endpoint that is named by its full
    /// address loses the origin, which would lead the client around the tap.
    pub async fn next(&mut self) -> Option<reqwest::Result<Bytes>> {
        if !self.awaits_endpoint {
            return self.chunk().await;
        }
        let mut lines = Vec::new();
        while !matches!(lines.last(), Some(b'\n' | b'\r')) && lines.len() < MAX_ENDPOINT_BYTES {
            match self.chunk().await {
                Some(Ok(chunk)) => lines.extend(chunk),
                None if !lines.is_empty() => break,
                end => return end,
            }
        }
        let origin = regex::escape(&self.proxy.remote.origin());
        if let Ok(address) = Regex::new(&format!("(?mR)^(data: ?){origin}/")) {
            lines = address.replace(&lines, b"$1/").into_owned();
        }
        Some(Ok(lines.into()))
    }

    async fn chunk(&mut self) -> Option<reqwest::Result<Bytes>> {
        self.proxy.recorder.keep_up().await;
        tokio::select! {
            chunk = self.response.chunk() => chunk.transpose(),
            () = self.proxy.stopping.cancelled(), if self.is_endless => None,
        }
    }

    /// Notes an event that is passed on. Tells whether it is one that a resumed stream repeats.
    pub fn note(&mut self, event: &Entry) -> bool {
        self.awaits_endpoint = false;
        let Some(conversation) = &self.conversation else { return false };
        if self.endpoint.is_none()
            && let Some(path) = self.endpoint_in(event)
        {
            self.proxy.sessions.insert(path.clone(), self.caller.clone(), conversation.clone());
            self.endpoint = Some(path);
        }
        conversation.note_relayed(event) && self.is_resumed
    }

    /// The path that an `endpoint` event names, if it is on the same server.
    fn endpoint_in(&self, event: &Entry) -> Option<String> {
        let base = &self.proxy.remote.url;
        let url = base.join(event.http.as_ref()?.path.as_deref()?).ok()?;
        // Joined to the server's URL again, `//` would name another host.
        (url.origin() == base.origin() && !url.path().starts_with("//")).then(|| path_of(&url))
    }
}

impl Drop for Upstream {
    fn drop(&mut self) {
        if let Some(endpoint) = &self.endpoint {
            self.proxy.sessions.end(endpoint, Side::Client, "the stream closed");
        }
    }
}
