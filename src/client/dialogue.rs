//! Requests and their replies, one at a time, in either era. Params and results stay JSON text.

use std::{collections::HashSet, time::Duration};

use bytes::Bytes;
use serde_json::{Value, json, value::RawValue};
use sha2::{Digest, Sha256};

use super::{Failure, Link, Reply, Report, Target};
use crate::{
    protocol::{
        Entry, Event, Id, MAX_FRAME_BYTES, Message, Payload, Revision, code, edit,
        frame::{self, Body},
        json, meta,
    },
    traffic::Recorder,
};

/// Past this many pages, a list is taken to have no end.
const MAX_PAGES: usize = 1000;

/// A client of one target. Its first message opens a conversation, and so does the first one after
/// [`Dialogue::end`].
pub struct Dialogue<W> {
    pub target: Target,
    /// The stateless revision, until a handshake settles on another.
    pub revision: Revision,
    recorder: Option<Recorder>,
    /// How long each reply may take.
    timeout: Duration,
    /// Is shown every entry, in both directions.
    watch: W,
    link: Option<Link>,
    last_id: u64,
    close_reason: String,
}

/// How much of a list was read.
pub struct ListSummary {
    pub pages: usize,
    pub items: usize,
    pub last: Reply,
}

impl<W: FnMut(&Entry)> Dialogue<W> {
    pub fn new(target: Target, recorder: Option<Recorder>, timeout: Duration, watch: W) -> Self {
        let (revision, close_reason) = (Revision::LATEST, String::new());
        Self { target, revision, recorder, timeout, watch, link: None, last_id: 0, close_reason }
    }

    /// Runs `step` with a timeout of at most `limit`.
    pub async fn within<T>(
        &mut self,
        limit: Duration,
        step: impl AsyncFnOnce(&mut Self) -> T,
    ) -> T {
        let usual = self.timeout;
        self.timeout = usual.min(limit);
        let outcome = step(self).await;
        self.timeout = usual;
        outcome
    }

    /// Does the handshake. The members of `params` override the usual ones.
    pub async fn initialize(&mut self, revision: Revision, params: &str) -> Result<Reply, Failure> {
        let usual = json!({"protocolVersion": revision, "capabilities": {}, "clientInfo": info()});
        let params = edit::merge(&usual.to_string(), params);
        let reply = self.request_without_meta("initialize", &params).await?;
        if !reply.is_error {
            let offered = reply.text(&["protocolVersion"]).and_then(|name| name.parse().ok());
            self.revision = offered.unwrap_or(revision).min(Revision::LATEST_HANDSHAKE);
            self.notify("notifications/initialized", "{}")?;
        }
        Ok(reply)
    }

    /// Sends a request with the `_meta` that its revision requires. `params` is a JSON object.
    pub async fn request(&mut self, method: &str, params: &str) -> Result<Reply, Failure> {
        if self.revision.has_handshake() {
            return self.request_without_meta(method, params).await;
        }
        let usual = json!({
            meta::VERSION: self.revision,
            meta::CAPABILITIES: {},
            meta::CLIENT_INFO: info(),
        });
        let own = json::find(params, "/_meta").map_or("{}", RawValue::get);
        let meta = edit::object([("_meta", edit::merge(&usual.to_string(), own))]);
        self.request_without_meta(method, &edit::merge(params, &meta)).await
    }

    pub async fn request_without_meta(
        &mut self,
        method: &str,
        params: &str,
    ) -> Result<Reply, Failure> {
        self.last_id += 1;
        let id = Id::from(self.last_id);
        self.exchange(method, message(Some(id.as_json()), method, params), Some(id)).await
    }

    /// Sends a frame that is no valid request. Its reply is the next response, whatever its id.
    pub async fn send_invalid(&mut self, frame: &'static str) -> Result<Reply, Failure> {
        self.exchange(frame, frame.into(), None).await
    }

    pub fn notify(&mut self, method: &str, params: &str) -> Result<(), Failure> {
        self.send(message(None, method, params))
    }

    /// Tells the server that the last request is no longer wanted.
    pub fn cancel(&mut self) -> Result<(), Failure> {
        self.notify("notifications/cancelled", &json!({"requestId": self.last_id}).to_string())
    }

    /// Reads a list up to its end, an error, a repeated cursor or [`MAX_PAGES`]. `member` is where
    /// a page has its items.
    pub async fn list(&mut self, method: &str, member: &str) -> Result<ListSummary, Failure> {
        let (mut pages, mut items, mut params) = (0, 0, "{}".to_owned());
        let mut cursors = HashSet::new();
        loop {
            let last = self.request(method, &params).await?;
            pages += 1;
            items += last.get::<Vec<&RawValue>>(&[member]).map_or(0, |page| page.len());
            match last.text(&["nextCursor"]) {
                Some(cursor) if pages < MAX_PAGES && cursors.insert(Sha256::digest(&*cursor)) => {
                    params = json!({"cursor": cursor}).to_string();
                }
                _ => return Ok(ListSummary { pages, items, last }),
            }
        }
    }

    /// Ends the conversation, and waits until the server is gone.
    pub async fn end(&mut self) {
        if let Some(link) = &mut self.link {
            link.hang_up();
            while let Some(report) = link.recv().await {
                if let Report::Entry(entry) = report {
                    (self.watch)(&entry);
                }
            }
        }
        (self.link, self.revision, self.last_id) = (None, Revision::LATEST, 0);
    }

    fn send(&mut self, frame: Bytes) -> Result<(), Failure> {
        if self.link.is_none() {
            let recording = self.recorder.as_ref().map(Recorder::shared_conversation);
            let link = Link::open(&self.target, recording);
            self.link = Some(link.map_err(|error| Failure::Disconnected(error.to_string()))?);
        }
        self.link.iter().for_each(|link| link.send(frame.clone()));
        Ok(())
    }

    /// Sends a frame, and waits for the response with this id, or with any. A timeout names it.
    async fn exchange(
        &mut self,
        name: &str,
        frame: Bytes,
        id: Option<Id>,
    ) -> Result<Reply, Failure> {
        self.send(frame)?;
        let outcome = tokio::time::timeout(self.timeout, self.receive(id)).await;
        outcome.unwrap_or_else(|_| {
            let failure = format!("the server did not answer `{name}` in {:?}", self.timeout);
            Err(Failure::Timeout(self.explain(&failure)))
        })
    }

    /// Waits for a reply, and answers the server's requests meanwhile.
    async fn receive(&mut self, own: Option<Id>) -> Result<Reply, Failure> {
        while let Some(link) = &mut self.link
            && let Some(report) = link.recv().await
        {
            match report {
                Report::Entry(entry) => {
                    (self.watch)(&entry);
                    self.close_reason = match entry.event {
                        Event::Closed(reason) => reason,
                        Event::Frame(_) if entry.cut.is_some() => format!(
                            "the server sent a frame of over {} MiB, the most that is read",
                            MAX_FRAME_BYTES >> 20
                        ),
                        _ => continue,
                    };
                    break;
                }
                Report::Frame(frame) => {
                    for envelope in Payload::parse(&frame).iter().flat_map(Payload::envelopes) {
                        match envelope.message() {
                            Ok(Message::Response { id, outcome }) if id == own || own.is_none() => {
                                return Ok(outcome.into());
                            }
                            Ok(Message::Request { id, method, .. }) => {
                                link.send(answer(&id, &method))
                            }
                            _ => {}
                        }
                    }
                }
                Report::Refused(refusal) if refusal.requests.first() == own.as_ref() => {
                    // The body of a 401 or the like is about the caller, not about the request.
                    let reply = refusal.reply().filter(|_| !refusal.failure.blocks_all_requests());
                    return reply.map(|(_, reply)| reply).ok_or(refusal.failure);
                }
                Report::Refused(_) => {}
            }
        }
        Err(Failure::Disconnected(self.explain(&self.close_reason)))
    }

    fn explain(&self, failure: &str) -> String {
        self.link.as_ref().map(|link| link.explain(failure)).unwrap_or_default()
    }
}

fn info() -> Value {
    json!({"name": "mcp-loupe", "version": env!("CARGO_PKG_VERSION")})
}

fn message(id: Option<&str>, method: &str, params: &str) -> Bytes {
    let params = json::compact(params);
    frame::call(id, method, (params != "{}").then_some(Body::Text(&params)))
}

/// This client declares no capability, so it serves only `ping`.
fn answer(id: &Id, method: &str) -> Bytes {
    match method {
        "ping" => frame::response(Some(id.as_json()), Ok(Body::Text("{}"))),
        _ => frame::error(Some(id.as_json()), code::METHOD_NOT_FOUND, "Method not found"),
    }
}
