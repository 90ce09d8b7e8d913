//! Requests and their replies, any number at a time, in either era. Params and results stay JSON
//! text, so no number is rounded.

use std::{collections::HashSet, sync::Arc, time::Duration};

use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{
    Failure, Frontend, Link, Reply, ReplyResult, Target,
    router::{Request, Router},
};
use crate::{
    protocol::{
        Id, Revision, edit,
        frame::{self, Body},
        json::{self, RawBuf, RawValue},
        meta,
    },
    traffic::{Recorder, redact::loggable},
};

/// Past this many pages, or this many bytes of them, a list is taken to have no end.
const MAX_PAGES: usize = 1000;
const MAX_LIST_BYTES: usize = 256 << 20;

/// A client of one target. Its first message starts a conversation, and so does the first one after
/// [`Dialogue::end`]. Clones share the conversation. Dropping a request's future cancels it.
#[derive(Clone)]
pub struct Dialogue {
    pub(super) target: Arc<Target>,
    pub(super) frontend: Arc<dyn Frontend>,
    pub(super) recorder: Option<Recorder>,
    /// How long a reply may take, counted from the request, its last progress or the last answer.
    pub(super) timeout: Duration,
    pub(super) state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub(super) struct State {
    router: Option<Arc<Router>>,
    last_id: u64,
    /// What a handshake settled on.
    negotiated: Option<Revision>,
    pub opening: Option<Reply>,
    /// The level that each stateless request asks for.
    pub log_level: Option<&'static str>,
}

/// As much of a list as could be read.
pub struct List {
    pub items: Vec<RawBuf>,
    pub pages: usize,
    /// The last page, or the error that came in its place.
    pub last: Reply,
    /// The pages came round again, or passed a limit.
    pub is_endless: bool,
}

impl Dialogue {
    pub fn new(
        target: Target,
        recorder: Option<Recorder>,
        timeout: Duration,
        frontend: Arc<dyn Frontend>,
    ) -> Self {
        Self { target: target.into(), frontend, recorder, timeout, state: Arc::default() }
    }

    /// The same dialogue, with a timeout of at most `limit`.
    pub fn within(&self, limit: Duration) -> Self {
        Self { timeout: self.timeout.min(limit), ..self.clone() }
    }

    /// The stateless revision, until a handshake settles on another.
    pub fn revision(&self) -> Revision {
        self.state.lock().negotiated.unwrap_or(Revision::LATEST)
    }

    /// The name and version that the server gave in its opening, masked and escaped.
    pub fn server_name(&self) -> String {
        let info = |it: &Reply| it.get(&["serverInfo"]).or(it.get(&["_meta", meta::SERVER_INFO]));
        let info: Value = self.state.lock().opening.as_ref().and_then(info).unwrap_or_default();
        let name = ["name", "version"].map(|key| info[key].as_str().unwrap_or_default());
        loggable(name.join(" ").trim())
    }

    /// Whether the server's capabilities have something other than `false` under these keys.
    pub fn offers(&self, keys: &[&str]) -> bool {
        let (state, keys) = (self.state.lock(), [&["capabilities"], keys].concat());
        let value = state.opening.as_ref().and_then(|opening| opening.get::<Value>(&keys));
        value.is_some_and(|value| value != false)
    }

    /// Whether a conversation was started, and the server is still there.
    pub fn is_connected(&self) -> bool {
        self.state.lock().router.as_ref().is_some_and(|router| !router.is_closed())
    }

    /// Does the handshake. The members of `params` override the usual ones.
    pub async fn initialize(&self, revision: Revision, params: &str) -> ReplyResult {
        let capabilities = capabilities_in(revision, self.frontend.capabilities());
        let usual = initialize_params(revision, capabilities);
        let params = edit::merge(&usual.to_string(), params);
        let reply = self.request_without_meta("initialize", &params).await?;
        if !reply.is_error {
            let offered = reply.text(&["protocolVersion"]).and_then(|name| name.parse().ok());
            self.notify("notifications/initialized", "{}")?;
            let mut state = self.state.lock();
            state.negotiated = Some(offered.unwrap_or(revision).min(Revision::LATEST_HANDSHAKE));
            state.opening = Some(reply.clone());
        }
        Ok(reply)
    }

    /// Sends one request, with the `_meta` that its revision requires. `params` is a JSON object.
    /// To have questions answered and tasks followed too, use [`Dialogue::call`].
    pub async fn request(&self, method: &str, params: &str) -> ReplyResult {
        self.request_without_meta(method, &self.with_meta(params)).await
    }

    pub async fn request_without_meta(&self, method: &str, params: &str) -> ReplyResult {
        let (router, id) = (self.router()?, self.next_id());
        let frame = message(Some(&id), method, params);
        let progress_token = json::find(params, "/_meta/progressToken").and_then(Id::new);
        let (id, method, timeout) = (Some(id), method.into(), self.timeout);
        router.request(Request { id, method, progress_token, timeout }, frame).await
    }

    /// Sends a frame that is no valid request, and waits for a response that nobody else awaits.
    pub async fn send_invalid(&self, text: &str) -> ReplyResult {
        let (method, timeout) = (text.into(), self.timeout);
        let request = Request { id: None, method, progress_token: None, timeout };
        self.router()?.request(request, text.to_owned().into()).await
    }

    pub fn notify(&self, method: &str, params: &str) -> Result<(), Failure> {
        self.router().map(|router| router.send(message(None, method, params)))
    }

    /// Sends a request whose reply is of no use, unless the conversation has been ended.
    pub(super) fn request_and_forget(&self, method: &str, params: &str) {
        let router = self.state.lock().router.clone();
        if let Some(router) = router {
            router.send(message(Some(&self.next_id()), method, &self.with_meta(params)));
        }
    }

    /// Reads a list up to its end, an error, a repeated cursor or a limit. `member` is where a page
    /// has its items.
    pub async fn list(&self, method: &str, member: &str) -> Result<List, Failure> {
        let (mut items, mut pages, mut bytes) = (Vec::<RawBuf>::new(), 0, 0);
        let (mut params, mut cursors) = (json!({}), HashSet::new());
        loop {
            let last = self.request(method, &params.to_string()).await?;
            let earlier = items.len();
            items.extend(last.get::<Vec<_>>(&[member]).unwrap_or_default());
            (pages, bytes) = (pages + 1, bytes + last.json.get().len());
            let Some(cursor) = last.text(&["nextCursor"]) else {
                return Ok(List { items, pages, last, is_endless: false });
            };
            let has_room = pages < MAX_PAGES && bytes < MAX_LIST_BYTES;
            if has_room && cursors.insert(Sha256::digest(&*cursor)) {
                params = json!({"cursor": cursor});
                continue;
            }
            let mut seen = HashSet::new();
            items.retain(|item| seen.insert(Sha256::digest(item.get())));
            // Some servers mean an empty cursor as the end, and answer it with the first page.
            let has_ended = items.len() <= earlier && cursors.contains(&Sha256::digest(""));
            let is_endless = !(has_room && has_ended);
            return Ok(List { items, pages, last, is_endless });
        }
    }

    /// Ends the conversation, and waits until the server is gone. Says why a notification did not
    /// reach it, if one did not.
    pub async fn end(&self) -> Option<Failure> {
        let router = std::mem::take(&mut *self.state.lock()).router?;
        router.end().await
    }

    fn router(&self) -> Result<Arc<Router>, Failure> {
        let mut state = self.state.lock();
        if let Some(router) = &state.router {
            return Ok(router.clone());
        }
        let recording = self.recorder.as_ref().map(Recorder::shared_conversation);
        let link = Link::open(&self.target, recording);
        let link = link.map_err(|error| Failure::Disconnected(error.to_string()))?;
        Ok(state.router.insert(Router::start(link, self.frontend.clone()).into()).clone())
    }

    fn next_id(&self) -> Id {
        let mut state = self.state.lock();
        state.last_id += 1;
        state.last_id.into()
    }

    fn with_meta(&self, params: &str) -> String {
        if self.revision().has_handshake() {
            return params.into();
        }
        let mut usual = json!({
            meta::VERSION: Revision::LATEST,
            meta::CAPABILITIES: self.frontend.capabilities(),
            meta::CLIENT_INFO: info(),
        });
        if let Some(level) = self.state.lock().log_level {
            usual[meta::LOG_LEVEL] = level.into();
        }
        let own = json::find(params, "/_meta").map_or("{}", RawValue::get);
        edit::merge(params, &edit::object([("_meta", edit::merge(&usual.to_string(), own))]))
    }
}

/// The capabilities without what a revision of the handshake era lacks.
fn capabilities_in(revision: Revision, capabilities: Value) -> Value {
    let members = capabilities.as_object().into_iter().flatten();
    let known = members.filter_map(|(name, value)| match &**name {
        "extensions" => None,
        "elicitation" if revision < Revision::V2025_06_18 => None,
        "elicitation" if revision == Revision::V2025_06_18 => Some((name, json!({}))),
        _ => Some((name, value.clone())),
    });
    known.collect()
}

pub(super) fn initialize_params(revision: Revision, capabilities: Value) -> Value {
    json!({"protocolVersion": revision, "capabilities": capabilities, "clientInfo": info()})
}

/// An `initialize` for those who send it without a dialogue.
pub(super) fn plain_initialize() -> Value {
    let params = initialize_params(Revision::LATEST_HANDSHAKE, json!({}));
    json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params})
}

fn info() -> Value {
    json!({"name": "mcp-loupe", "version": env!("CARGO_PKG_VERSION")})
}

fn message(id: Option<&Id>, method: &str, params: &str) -> Bytes {
    let params = json::compact(params);
    frame::call(id.map(Id::as_json), method, (params != "{}").then_some(Body::Text(&params)))
}
