//! Requests and their replies, one at a time, in either era. Params and results stay JSON text.

use std::{collections::HashSet, time::Duration};

use bytes::Bytes;
use serde_json::{Value, json, value::RawValue};
use sha2::{Digest, Sha256};

use super::{Failure, Link, Reply, Target, refusal_of};
use crate::{
    protocol::{
        Entry, Envelope, Event, Id, Message, Payload, Revision, code, edit,
        frame::{self, Body},
        json::{self, Kind},
        meta,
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
    close_reason: Option<String>,
}

/// How much of a list was read.
pub struct ListSummary {
    pub pages: usize,
    pub items: usize,
    pub last: Reply,
}

impl<W: FnMut(&Entry)> Dialogue<W> {
    pub fn new(target: Target, recorder: Option<Recorder>, timeout: Duration, watch: W) -> Self {
        let (revision, link, close_reason) = (Revision::LATEST, None, None);
        Self { target, revision, recorder, timeout, watch, link, last_id: 0, close_reason }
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
        let id = self.last_id.to_string();
        let own = serde_json::from_str(&id).ok().and_then(Id::new);
        self.exchange(method, message(Some(&id), method, params), |id| id == own).await
    }

    /// Sends a frame that is no valid request. Its reply is the next response, whatever its id.
    pub async fn send_invalid(&mut self, frame: &'static str) -> Result<Reply, Failure> {
        self.exchange(frame, frame.into(), |_| true).await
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
            while link.recv_watching(&mut self.watch).await.is_some() {}
        }
        (self.link, self.close_reason) = (None, None);
        (self.revision, self.last_id) = (Revision::LATEST, 0);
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

    /// Sends a frame, and waits for the response whose id `is_own`. A timeout calls it `name`.
    async fn exchange(
        &mut self,
        name: &str,
        frame: Bytes,
        is_own: impl Fn(Option<Id>) -> bool,
    ) -> Result<Reply, Failure> {
        self.send(frame.clone())?;
        let outcome = tokio::time::timeout(self.timeout, self.receive(&frame, is_own)).await;
        outcome.unwrap_or_else(|_| {
            let failure = format!("the server did not answer `{name}` in {:?}", self.timeout);
            Err(Failure::Timeout(self.explain(&failure)))
        })
    }

    /// Waits for the reply to `sent`, and answers the server's requests meanwhile.
    async fn receive(
        &mut self,
        sent: &Bytes,
        is_own: impl Fn(Option<Id>) -> bool,
    ) -> Result<Reply, Failure> {
        let exchange_of = |entry: &Entry| entry.http.as_ref().map(|http| http.exchange);
        let mut exchange = None;
        while let Some(link) = &mut self.link {
            let watch = |entry: &Entry| {
                if entry.frame() == Some(sent) {
                    exchange = exchange_of(entry);
                }
                (self.watch)(entry);
            };
            let Some(entry) = link.recv_watching(watch).await else { break };
            if let Event::Closed(reason) = &entry.event {
                self.close_reason = Some(reason.clone());
            }
            let refusal =
                refusal_of(&entry, &self.target).filter(|_| exchange_of(&entry) == exchange);
            // The body of a 401 or the like is about the caller, even if it looks like a reply.
            let is_blocked = refusal.as_ref().is_some_and(Failure::blocks_all_requests);
            let frame = entry.frame().filter(|_| !is_blocked).map_or(&[][..], |frame| frame);
            for envelope in Payload::parse(frame).iter().flat_map(Payload::envelopes) {
                match envelope.message() {
                    // An error in the request's own HTTP response needs no id to be its reply.
                    Ok(Message::Response { id, outcome: outcome @ (Ok(json) | Err(json)) })
                        if is_own(id.clone()) || refusal.is_some() && outcome.is_err() =>
                    {
                        return Ok(Reply { json: json.to_owned(), is_error: outcome.is_err() });
                    }
                    Ok(Message::Request { id, method, .. }) => link.send(answer(&id, &method)),
                    _ => {}
                }
            }
            if entry.cut.is_some() && entry.frame().is_some() {
                let limit = crate::protocol::MAX_FRAME_BYTES >> 20;
                let failure =
                    format!("the server sent a frame of over {limit} MiB, the most that is read");
                return Err(Failure::Disconnected(failure));
            }
            refusal.map_or(Ok(()), Err)?;
        }
        let reason = self.close_reason.as_deref().unwrap_or("the connection was lost");
        Err(Failure::Disconnected(self.explain(reason)))
    }

    fn explain(&self, failure: &str) -> String {
        self.link.as_ref().map(|link| link.explain(failure)).unwrap_or_default()
    }
}

/// Says why a value cannot be a request's params. The text repeats none of it: it may be secret.
pub fn check_params(params: &RawValue) -> Result<(), String> {
    let envelope = Envelope::new(params);
    match (Kind::of(params), envelope.members.get("_meta").map(Kind::of)) {
        _ if envelope.message().is_ok() => {
            Err("that is a whole message; give only its params".into())
        }
        (Kind::Object, None | Some(Kind::Object)) => Ok(()),
        (Kind::Object, _) => Err("`_meta` is not an object; make it one, or leave it out".into()),
        (kind, _) => Err(format!("the params are {kind}; give an object")),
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
