//! The server's response to a proxied request, as it comes.

use std::{collections::VecDeque, hash::BuildHasher, io, sync::Arc, time::Duration};

use bytes::Bytes;
use foldhash::quality::FixedState;
use http::Method;
use parking_lot::Mutex;
use regex::bytes::Regex;

use super::proxy::Proxy;
use crate::{
    client::remote::{body::is_event_stream, path_of},
    protocol::{Entry, Side, header::SESSION},
    transport::http::{Exchange, RequestPermit, Session},
};

/// How much of a line is held back to see whether it names an endpoint.
const MAX_ENDPOINT_BYTES: usize = 4 << 10;
/// How many of a session's events are remembered, to know them when they come again.
const REMEMBERED_EVENTS: usize = 1024;

/// Hashes of the latest events that were passed on in a session.
pub type SeenEvents = Mutex<VecDeque<u64>>;

pub struct Upstream {
    pub response: reqwest::Response,
    proxy: Arc<Proxy>,
    session: Option<Arc<Session<SeenEvents>>>,
    /// It may be a stream of HTTP+SSE, and its first event has not come yet.
    awaits_endpoint: bool,
    /// Where the stream's `endpoint` event said to post.
    endpoint: Option<String>,
    /// It is the stream of a GET, which would never end by itself.
    is_endless: bool,
    is_resumed: bool,
    _permit: Option<RequestPermit>,
}

impl Upstream {
    pub fn new(
        proxy: Arc<Proxy>,
        exchange: &Exchange,
        response: reqwest::Response,
        session: Option<Arc<Session<SeenEvents>>>,
        permit: Option<RequestPermit>,
    ) -> Self {
        let is_endless = exchange.method == Method::GET;
        Self {
            awaits_endpoint: is_endless
                && !exchange.headers.contains_key(&SESSION)
                && is_event_stream(response.headers())
                && response.content_length().is_none(),
            response,
            proxy,
            session,
            endpoint: None,
            is_endless,
            is_resumed: exchange.headers.contains_key("last-event-id"),
            _permit: permit,
        }
    }

    /// The next bytes. They are the server's own, except that an endpoint that is named by its full
    /// address loses the origin, which would lead the client around the tap.
    pub async fn next(&mut self) -> Option<io::Result<Bytes>> {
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

    async fn chunk(&mut self) -> Option<io::Result<Bytes>> {
        let chunk = tokio::select! {
            chunk = self.response.chunk() => chunk,
            () = self.proxy.stopping.cancelled(), if self.is_endless => Ok(None),
        };
        if chunk.is_err() {
            // Hyper drops what it has not written yet when a body fails.
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        chunk.map_err(io::Error::other).transpose()
    }

    /// Notes an event that is passed on. Tells whether it is one that a resumed stream repeats.
    pub fn note(&mut self, event: &Entry) -> bool {
        self.awaits_endpoint = false;
        let Some(session) = &self.session else { return false };
        if self.endpoint.is_none() {
            let insert = |path: &String| self.proxy.sessions.insert(path, session).is_ok();
            self.endpoint = self.endpoint_in(event).filter(insert);
        }
        let Some(id) = event.http.as_ref().and_then(|http| http.event_id.as_ref()) else {
            return false;
        };
        let (hash, mut seen) =
            (FixedState::default().hash_one((id, event.frame())), session.state.lock());
        let is_repeat = self.is_resumed && seen.contains(&hash);
        if !is_repeat {
            seen.truncate(REMEMBERED_EVENTS - 1);
            seen.push_front(hash);
        }
        is_repeat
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
            self.proxy.sessions.remove(endpoint, Side::Client, "the stream closed");
        }
    }
}
