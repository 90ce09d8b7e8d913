//! The server's response to a proxied request, as it comes.

use std::{collections::VecDeque, hash::BuildHasher, io, sync::Arc, time::Duration};

use bytes::Bytes;
use foldhash::quality::FixedState;
use http::Method;
use parking_lot::Mutex;

use super::proxy::Proxy;
use crate::{
    client::remote::path_of,
    protocol::{Entry, Side, header::SESSION},
    transport::http::{Exchange, RequestPermit, Session},
};

/// How many of a session's events are remembered, to know them when they come again.
const REMEMBERED_EVENTS: usize = 1024;

/// Hashes of the latest events that were passed on in a session.
pub type SeenEvents = Mutex<VecDeque<u64>>;

pub struct Upstream {
    pub response: reqwest::Response,
    proxy: Arc<Proxy>,
    session: Option<Arc<Session<SeenEvents>>>,
    /// It may be a stream of HTTP+SSE, and its first event has not come yet.
    pub awaits_endpoint: bool,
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
            awaits_endpoint: is_endless && !exchange.headers.contains_key(&SESSION),
            response,
            proxy,
            session,
            endpoint: None,
            is_endless,
            is_resumed: exchange.headers.contains_key("last-event-id"),
            _permit: permit,
        }
    }

    pub async fn next(&mut self) -> Option<io::Result<Bytes>> {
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

    /// If this event names an endpoint on the same server, takes the origin out of it, which would
    /// lead the client around the tap, and lets the client post to that path.
    pub fn follow_endpoint(&mut self, event: &mut Entry, text: &mut Vec<u8>) -> Option<()> {
        self.awaits_endpoint = false;
        let (base, named) = (&self.proxy.remote.url, event.http.as_mut()?.path.as_mut()?);
        let (url, origin) = (base.join(named).ok()?, self.proxy.remote.origin());
        // Joined to the server's URL again, `//` would name another host.
        if self.endpoint.is_some() || url.origin() != base.origin() || url.path().starts_with("//")
        {
            return None;
        }
        let path = path_of(&url);
        // A body of a declared length cannot be shortened.
        if named.starts_with(&origin) && self.response.content_length().is_none() {
            let at = memchr::memmem::rfind(text, named.as_bytes())?;
            text.splice(at..at + named.len(), path.bytes());
            named.clone_from(&path);
        }
        self.proxy.sessions.insert(&path, self.session.as_ref()?).ok()?;
        self.endpoint = Some(path);
        Some(())
    }

    /// Remembers an event that is passed on. Tells whether it is one that a resumed stream repeats.
    pub fn is_repeat(&self, event: &Entry) -> bool {
        let Some(session) = &self.session else { return false };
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
}

impl Drop for Upstream {
    fn drop(&mut self) {
        if let Some(endpoint) = &self.endpoint {
            self.proxy.sessions.remove(endpoint, Side::Client, "the stream closed");
        }
    }
}
