//! The call context: what a handler knows of its request, and its ways to reach the client.

use std::{
    ops::Deref,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use http::HeaderMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{
    Access, Caller, Changes, Charge, Error, FrameKind, FrameSender, Result,
    builder::Registry,
    decode::{self, Fields},
    era::{self, Client},
    limits::SMALL_BODY_BYTES,
    object,
    session::Session,
};
use crate::{
    protocol::{
        Entry, Event, Http, Id, Revision, Side, code,
        json::{self, RawBuf, RawValue, Tree, to_value},
        meta,
    },
    traffic::{
        format::{self, Remarks},
        redact::Redactor,
    },
};

/// The severity of a log message, least severe first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "the levels of RFC 5424")]
pub enum Level {
    Debug,
    Info,
    Notice,
    Warning,
    Error,
    Critical,
    Alert,
    Emergency,
}

/// One request or notification, as its handler sees it. Clones are cheap.
///
/// ```
/// use mcp_loupe::{Call, Level, NoArgs, Result, Tool};
///
/// async fn count(_: NoArgs, call: Call) -> Result<String> {
///     for step in 1..=3 {
///         call.progress(step.into(), Some(3.0), "counting").await;
///     }
///     call.log(Level::Info, "counted to three").await;
///     Ok(format!("Done, on {}.", call.revision()))
/// }
/// let tool = Tool::new("count", "Counts to three.", count);
/// ```
#[derive(Clone)]
pub struct Call {
    pub(super) request: Arc<Request>,
    /// Replaces the params when the handler runs again with the answers to its questions.
    pub(super) retry: Option<Arc<RawBuf>>,
}

pub(super) struct Request {
    pub registry: Arc<Registry>,
    pub caller: Arc<Caller>,
    pub session: Arc<Session>,
    pub client: Client,
    /// `None` for a notification.
    pub id: Option<Id>,
    pub method: String,
    pub envelope: Bytes,
    pub headers: Option<Arc<HeaderMap>>,
    pub progress_token: Option<Id>,
    pub progress_sink: OnceLock<Box<ProgressSink>>,
    pub log_level: Option<Level>,
    pub spelled: Mutex<Option<Spelled>>,
    /// The room that [`Call::reserve`] has taken.
    pub reserved: Mutex<Option<Charge>>,
    pub cancel: CancellationToken,
    /// `None` once the reply is sent, so that nothing can follow it, and for a notification.
    pub sender: Mutex<Option<FrameSender>>,
}

/// A part of the reply that is written as it is, without becoming a value in the SDK's result.
pub(super) enum Spelled {
    /// The result or error that [`Call::answer_raw`] gave.
    Whole(RawBuf),
    /// A tool's `content`, if that is all text, and its `structuredContent`.
    Output { texts: Option<Vec<String>>, structured: Option<RawBuf> },
}

type ProgressSink = dyn Fn(f64, Option<f64>, &str) + Send + Sync;

impl From<Request> for Call {
    fn from(request: Request) -> Self {
        Self { request: Arc::new(request), retry: None }
    }
}

impl Call {
    /// The method that was called.
    pub fn method(&self) -> &str {
        &self.request.method
    }

    /// The request's id, a string or a number. A notification has none.
    pub fn id(&self) -> Option<Value> {
        self.request.id.as_ref().map(Id::to_value)
    }

    /// The message exactly as it arrived.
    pub fn envelope(&self) -> &str {
        str::from_utf8(&self.request.envelope).unwrap_or_default()
    }

    /// Decodes the params. Absent params count as an empty object.
    pub fn params<T: DeserializeOwned>(&self) -> Result<T> {
        decode::from_raw("params", "", self.raw_params()?)
    }

    /// Waits until the server has memory for a reply of about this many bytes, and keeps that until
    /// the call ends. Call it before fetching a large result, so that many such calls take turns.
    pub async fn reserve(&self, bytes: usize) -> Result<()> {
        let Request { sender, reserved, envelope, .. } = &*self.request;
        let sender = sender.lock().clone().filter(|_| bytes > SMALL_BODY_BYTES);
        if let Some(sender) = sender {
            *reserved.lock() = None;
            // A reply is held as a value and as text. A large request holds room already.
            let room =
                sender.wait_for_room(bytes.saturating_mul(2), envelope.len() <= SMALL_BODY_BYTES);
            let room = room.await?;
            *reserved.lock() = room;
        }
        Ok(())
    }

    /// What `read` makes of the members of the params.
    pub(super) fn fields<T>(&self, read: impl FnOnce(&Fields<'_>) -> Result<T>) -> Result<T> {
        read(&Fields::new("params", &Tree::of(self.raw_params()?))?)
    }

    fn raw_params(&self) -> Result<&RawValue> {
        let sent = || json::find(self.envelope(), "/params").filter(|sent| sent.get() != "null");
        let params = self.retry.as_deref().map(RawBuf::deref).or_else(sent);
        Ok(params.map_or_else(|| RawValue::parse("{}"), Ok)?)
    }

    /// The headers of the request, if it came over HTTP. They may hold credentials.
    pub fn headers(&self) -> Option<&HeaderMap> {
        self.request.headers.as_deref()
    }

    /// The revision that the client speaks. Results are written for the latest whatever it is.
    pub fn revision(&self) -> Revision {
        self.request.client.revision
    }

    /// The capabilities that the client declared, in its handshake or on this request.
    pub fn capabilities(&self) -> Value {
        self.declared("capabilities", meta::CAPABILITIES).unwrap_or_else(|| json!({}))
    }

    /// What the client says it is. It is not verified; see [`Call::caller`].
    pub fn client_info(&self) -> Value {
        self.declared("clientInfo", meta::CLIENT_INFO).unwrap_or_default()
    }

    /// The object that the client gave in its handshake or, with none, in this request's `_meta`.
    fn declared(&self, key: &str, meta_key: &str) -> Option<Value> {
        let declared = match &self.request.client.handshake {
            Some(params) => json::at(params, &[key]),
            None => json::at(self.raw_params().ok()?, &["_meta", meta_key]),
        };
        declared.map(to_value).filter(|it| it.is_object() && self.request.client.is_declared)
    }

    /// This caller's recent entries as they stand in the capture, oldest first.
    /// `None` where callers cannot be told apart (stateless HTTP) or nothing is recorded.
    pub async fn recent_traffic(&self) -> Option<Vec<Value>> {
        self.request.session.recording.as_ref()?.recent().await
    }

    /// This message alone as an entry of a capture, with secrets masked: its exact text under
    /// `raw` and its headers under `http`, and with it the `client` and its `capabilities`.
    pub fn masked_entry(&self) -> Value {
        let mut entry = Entry::new(Side::Client, Event::Frame(self.request.envelope.clone()));
        let headers = self.request.headers.clone();
        entry.http = headers.map(|headers| Box::new(Http { headers, ..Http::default() }));
        let mut redactor = Redactor::default();
        let masked = redactor.mask(&entry);
        let mut line = Vec::new();
        let remarks = Remarks { masked: masked.is_some(), ..Remarks::default() };
        format::encode(&masked.unwrap_or(entry), remarks, &mut line);
        let mut entry: Value = serde_json::from_slice(&line).unwrap_or_default();
        let mut mask = |declared: Value| {
            serde_json::from_str(&redactor.mask_text(&None, &declared.to_string()))
                .unwrap_or_default()
        };
        entry["client"] = mask(self.client_info());
        entry["capabilities"] = mask(self.capabilities());
        entry
    }

    /// The handle that tells subscribers of changes.
    pub fn changes(&self) -> &Changes {
        &self.registry().changes
    }

    /// Completes when the client cancels or goes away. The handler's future is then dropped, so
    /// only work that it handed to a thread or another task needs to watch this.
    pub async fn cancelled(&self) {
        self.request.cancel.cancelled().await;
    }

    /// Reports progress, if the client asked for it. `progress` must grow with each report.
    pub async fn progress(&self, progress: f64, total: Option<f64>, message: &str) {
        if let Some(sink) = self.request.progress_sink.get() {
            return sink(progress, total, message);
        }
        let Some(token) = &self.request.progress_token else { return };
        let mut params =
            object([("progressToken", token.to_value()), ("progress", number(progress))]);
        if let Some(total) = total {
            params.insert("total".into(), number(total));
        }
        if !message.is_empty() {
            params.insert("message".into(), message.into());
        }
        self.notify("notifications/progress", params).await;
    }

    /// Gives this call's reports of progress to `sink` from now on, for work that outlives the reply.
    /// Only the first sink counts.
    pub fn redirect_progress(&self, sink: impl Fn(f64, Option<f64>, &str) + Send + Sync + 'static) {
        let _ = self.request.progress_sink.set(Box::new(sink));
    }

    /// Sends a log message, if the client asked for messages of this level.
    pub async fn log(&self, level: Level, data: impl Into<Value>) {
        let Request { session, log_level, .. } = &*self.request;
        let of_session = self
            .revision()
            .has_handshake()
            .then(|| session.log_level.lock().unwrap_or(Level::Info));
        if of_session.or(*log_level).is_some_and(|threshold| level >= threshold) {
            let params = object([("level", json!(level)), ("data", data.into())]);
            self.notify("notifications/message", params).await;
        }
    }

    /// Sends any notification as part of this call. It does nothing after the reply, or in the
    /// handler of a notification.
    pub async fn notify(&self, method: &str, params: serde_json::Map<String, Value>) {
        self.send(era::outgoing(self.revision(), None, method, params), FrameKind::Interim).await;
    }

    /// Where the call's HTTP stream can be resumed, closes it. The call goes on, and the client
    /// has to reconnect for the rest.
    pub async fn pause_stream(&self) {
        self.send(Bytes::new(), FrameKind::Pause).await;
    }

    /// What a [`Gate`](super::Gate) returns to answer with this JSON as the `result` or the `error`.
    /// An error is sent as it is. A result is adapted to the client's revision like any other, and
    /// each part that this leaves alone keeps its spelling.
    pub(crate) fn answer_raw(
        &self,
        outcome: Result<&RawValue, &RawValue>,
    ) -> Result<Option<Value>> {
        if !self.has(Access::FullGrant) {
            return Ok(None);
        }
        let (Ok(raw) | Err(raw)) = outcome;
        *self.request.spelled.lock() = Some(Spelled::Whole(raw.to_owned()));
        match (outcome, to_value(raw)) {
            (Ok(_), result) => Ok(Some(if result.is_object() { result } else { Value::Null })),
            (Err(_), error) => {
                Err(Error::rpc(error["code"].as_i64().unwrap_or(code::INTERNAL_ERROR), ""))
            }
        }
    }

    pub(super) async fn send(&self, frame: Bytes, kind: FrameKind) {
        let sender = self.request.sender.lock().clone();
        if let Some(sender) = sender.filter(|_| !self.request.cancel.is_cancelled()) {
            sender.send(frame, kind).await;
        }
    }

    pub(super) fn registry(&self) -> &Registry {
        &self.request.registry
    }
}

/// Writes 3 rather than 3.0, which clients that expect an integer refuse.
fn number(value: f64) -> Value {
    let whole = value as i64;
    if whole as f64 == value { whole.into() } else { value.into() }
}
