//! A plain client on a link: it opens in either era, and asks one thing at a time.

use std::{collections::HashSet, io, time::Duration};

use bytes::Bytes;
use http::{StatusCode, header};
use serde_json::{Value, json, value::RawValue};
use sha2::{Digest, Sha256};
use tokio::time::timeout;

use super::{Link, Target};
use crate::{
    protocol::{
        Entry, Event, Id, Message, Payload, Revision, code,
        edit::merge,
        frame::{self, Body},
        json::{Members, compact},
        meta,
    },
    traffic::{Recording, redact::loggable},
};

/// Past this many pages, a list is taken to have no end.
const MAX_PAGES: usize = 1000;

/// The `result` or the `error` of a response, as it was spelled.
#[derive(Debug)]
pub struct Reply {
    pub json: String,
    pub is_error: bool,
}

impl Reply {
    pub fn value(&self) -> Value {
        serde_json::from_str(&self.json).unwrap_or_default()
    }

    pub fn error_code(&self) -> Option<i64> {
        self.is_error.then(|| self.value()["code"].as_i64()).flatten()
    }

    /// The code and message of an error, fit to print.
    pub fn describe(&self) -> String {
        let error = self.value();
        let message = error["message"].as_str().unwrap_or_default();
        loggable(&format!("error {} ({message})", error["code"]))
    }
}

/// How far a list was read.
pub struct Listed {
    pub pages: usize,
    pub items: usize,
    pub last: Reply,
}

/// Why a request got no reply. Each says so in text that is fit to print.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Gone(String),
    #[error("{0}")]
    Silent(String),
    /// An HTTP response that is not an answer.
    #[error("{1}")]
    Refused(StatusCode, String),
}

/// `W` is shown every entry, in both directions.
pub struct Dialogue<W> {
    target: Target,
    link: Link,
    watch: W,
    /// What requests are written for: the stateless revision, until a handshake settles on another.
    pub revision: Revision,
    /// How long a reply is waited for.
    pub patience: Duration,
    last_id: u64,
    /// Why the link closed, once it has.
    closed: Option<String>,
}

impl<W: FnMut(&Entry)> Dialogue<W> {
    pub fn open(
        target: &Target,
        recording: Option<Recording>,
        patience: Duration,
        watch: W,
    ) -> io::Result<Self> {
        let (link, target) = (Link::open(target, recording)?, target.clone());
        Ok(Self {
            target,
            link,
            watch,
            revision: Revision::LATEST,
            patience,
            last_id: 0,
            closed: None,
        })
    }

    /// Does the handshake. The members of `params` take the place of the usual ones.
    pub async fn initialize(&mut self, revision: Revision, params: &str) -> Result<Reply, Failure> {
        let usual = json!({"protocolVersion": revision, "capabilities": {}, "clientInfo": info()});
        let params = merge(&usual.to_string(), params);
        let reply = self.request_exactly("initialize", &params).await?;
        if !reply.is_error {
            let offered = reply.value()["protocolVersion"].as_str().map(str::parse);
            self.revision =
                offered.and_then(Result::ok).unwrap_or(revision).min(Revision::LATEST_HANDSHAKE);
            self.notify("notifications/initialized", "{}");
        }
        Ok(reply)
    }

    /// Sends a request with what its revision asks of every one. `params` is a JSON object.
    pub async fn request(&mut self, method: &str, params: &str) -> Result<Reply, Failure> {
        if self.revision.has_handshake() {
            return self.request_exactly(method, params).await;
        }
        let usual = json!({
            meta::VERSION: self.revision,
            meta::CAPABILITIES: {},
            meta::CLIENT_INFO: info(),
        });
        let own = members(params).get("_meta").map_or("{}", RawValue::get);
        let meta = format!(r#"{{"_meta":{}}}"#, merge(&usual.to_string(), own));
        self.request_exactly(method, &merge(params, &meta)).await
    }

    /// Sends a request with just these params.
    pub async fn request_exactly(&mut self, method: &str, params: &str) -> Result<Reply, Failure> {
        self.last_id += 1;
        let frame = message(Some(&self.last_id.to_string()), method, params);
        self.link.send(frame.clone());
        let Ok(outcome) = timeout(self.patience, self.reply(&frame)).await else {
            let failure = format!("the server did not answer `{method}` in {:?}", self.patience);
            return Err(Failure::Silent(self.link.explain(&failure)));
        };
        outcome
    }

    pub fn notify(&mut self, method: &str, params: &str) {
        self.link.send(message(None, method, params));
    }

    /// Tells the server that the last request is no longer wanted.
    pub fn cancel(&mut self) {
        self.notify("notifications/cancelled", &json!({"requestId": self.last_id}).to_string());
    }

    /// Sends a frame that is no valid request. It is answered by an error under any id, or none.
    pub async fn provoke(&mut self, frame: &'static str) -> Result<Reply, Failure> {
        let frame = Bytes::from(frame);
        self.link.send(frame.clone());
        let outcome = timeout(self.patience, self.response(&frame, |_, _| true)).await;
        outcome.unwrap_or_else(|_| Err(Failure::Silent("ignored".into())))
    }

    /// Reads a list up to its end, an error, a cursor that comes round again, or too many pages.
    /// `member` is where a page has its items.
    pub async fn list(&mut self, method: &str, member: &str) -> Result<Listed, Failure> {
        let (mut pages, mut items, mut params) = (0, 0, "{}".to_owned());
        let mut cursors = HashSet::new();
        loop {
            let last = self.request(method, &params).await?;
            let page = last.value();
            (pages, items) = (pages + 1, items + page[member].as_array().map_or(0, Vec::len));
            match page["nextCursor"].as_str() {
                Some(cursor) if pages < MAX_PAGES && cursors.insert(Sha256::digest(cursor)) => {
                    params = json!({"cursor": cursor}).to_string();
                }
                _ => return Ok(Listed { pages, items, last }),
            }
        }
    }

    /// Ends the conversation, and waits until the server is gone.
    pub async fn end(&mut self) {
        self.link.hang_up();
        while self.link.recv_watching(&mut self.watch).await.is_some() {}
    }

    async fn reply(&mut self, request: &Bytes) -> Result<Reply, Failure> {
        let own = self.last_id.to_string();
        self.response(request, |id, is_refusal| {
            is_refusal || id.is_some_and(|id| id.as_json() == own)
        })
        .await
    }

    /// Waits for a response that `accepts`, which is also told whether it is an HTTP error for the
    /// frame that was `sent`. Meanwhile it answers the server's requests.
    async fn response(
        &mut self,
        sent: &Bytes,
        accepts: impl Fn(Option<&Id>, bool) -> bool,
    ) -> Result<Reply, Failure> {
        let mut exchange = None;
        loop {
            let watch = |entry: &Entry| {
                if entry.frame() == Some(sent) {
                    exchange = entry.http.as_ref().map(|http| http.exchange);
                }
                (self.watch)(entry);
            };
            let Some(entry) = self.link.recv_watching(watch).await else {
                let reason = self.closed.as_deref().unwrap_or("the connection was lost");
                return Err(Failure::Gone(self.link.explain(reason)));
            };
            if let Event::Closed(reason) = &entry.event {
                self.closed = Some(reason.clone());
            }
            let refusal = entry.http.as_ref().filter(|http| Some(http.exchange) == exchange);
            let refusal = refusal.and_then(|_| refusal_of(&entry, &self.target));
            // Whatever its body says, this is about who asks and not about the request.
            let is_barred = matches!(&refusal, Some(Failure::Refused(status, _)) if bars(*status));
            let frame = entry.frame().filter(|_| !is_barred).map_or(&[][..], |frame| frame);
            for envelope in Payload::parse(frame).iter().flat_map(Payload::envelopes) {
                match envelope.message() {
                    Ok(Message::Response { id, outcome })
                        if accepts(id.as_ref(), refusal.is_some() && outcome.is_err()) =>
                    {
                        let (Ok(body) | Err(body)) = outcome;
                        return Ok(Reply { json: body.get().into(), is_error: outcome.is_err() });
                    }
                    Ok(Message::Request { id, method, .. }) => self.link.send(answer(&id, &method)),
                    _ => {}
                }
            }
            if let Some(size) = entry.cut.filter(|_| entry.frame().is_some()) {
                let failure = format!("the server sent a frame of over {} MiB", size >> 20);
                return Err(Failure::Gone(failure + ", which is more than is read"));
            }
            if let Some(refusal) = refusal {
                return Err(refusal);
            }
        }
    }
}

/// Whether a status says that no request of this client will be served.
pub fn bars(status: StatusCode) -> bool {
    matches!(status.as_u16(), 300..=399 | 401 | 403 | 407 | 429)
}

/// What a plain HTTP response means, if its body turns out not to be the answer.
pub fn refusal_of(entry: &Entry, target: &Target) -> Option<Failure> {
    let (Some(http), Target::Url(remote)) = (&entry.http, target) else { return None };
    let status = http.status?;
    if status.is_success() && super::remote::body::is_event_stream(&http.headers) {
        return None;
    }
    let mut text = format!("the server answered HTTP {status}");
    text += match status.as_u16() {
        200..=299 => " with no reply to the request; check that the URL is its MCP endpoint",
        300..=399 => ", which is followed only as 307 or 308 within one origin; give the new URL",
        401 => "; give a token with --header 'Authorization: Bearer TOKEN'",
        _ => "",
    };
    let challenge = http.headers.get(header::WWW_AUTHENTICATE).map(|value| value.as_bytes());
    let body = entry.frame().map(|body| body.trim_ascii()).filter(|body| !body.is_empty());
    for (name, bytes) in [("challenge", challenge), ("body", body)] {
        let shown = bytes.map(|bytes| loggable(&remote.conceal(&String::from_utf8_lossy(bytes))));
        text.extend(shown.map(|shown| format!("\nits {name}: {}", crate::text::clip(&shown, 400))));
    }
    Some(Failure::Refused(status, text))
}

fn info() -> Value {
    json!({"name": "mcp-loupe", "version": env!("CARGO_PKG_VERSION")})
}

fn message(id: Option<&str>, method: &str, params: &str) -> Bytes {
    let params = compact(params);
    frame::call(id, method, (params != "{}").then_some(Body::Text(&params)))
}

/// This client declares no capability, so it serves only `ping`.
fn answer(id: &Id, method: &str) -> Bytes {
    match method {
        "ping" => frame::response(Some(id.as_json()), Ok(Body::Text("{}"))),
        _ => frame::error(Some(id.as_json()), code::METHOD_NOT_FOUND, "Method not found"),
    }
}

fn members(object: &str) -> Members<'_> {
    serde_json::from_str(object).unwrap_or_default()
}
