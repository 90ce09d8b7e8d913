//! One request and its response: reading the body, admitting the request, and recording both.

use std::sync::Arc;

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode, Uri, request::Parts};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tokio::time::timeout;

use super::{Refusal, account::Account, connection::HttpConnection};
use crate::{
    fault::{Faults, Injector, Plan},
    protocol::{
        Entry, Event, Http, Message, Payload, Side,
        json::{self, Size},
    },
    server::{Caller, Charge, limits},
    traffic::Recording,
    transport::lines::EXCERPT_BYTES,
};

/// Why conversations end when a signal or the app stops the server.
pub(super) const STOPPED: &str = "the server was stopped";

/// The recording that the exchanges of a session or connection share. The last of them closes it.
pub struct SharedRecording {
    pub recording: Recording,
    pub injector: Option<Injector>,
    ending: Mutex<(Side, &'static str)>,
}

impl SharedRecording {
    pub fn new(recording: Recording, faults: Option<Faults>) -> Arc<Self> {
        let injector = faults.map(|faults| Injector::new(faults, recording.clone()));
        let ending = Mutex::new((Side::Client, Event::CONNECTION_CLOSED));
        Arc::new(Self { recording, injector, ending })
    }

    /// Sets who ended the conversation and why, for the entry that closes it.
    pub fn set_ending(&self, from: Side, reason: &'static str) {
        *self.ending.lock() = (from, reason);
    }
}

impl Drop for SharedRecording {
    fn drop(&mut self) {
        let (from, reason) = *self.ending.get_mut();
        self.recording.close(from, reason);
    }
}

/// Counts a request, and its body if that is large, as in flight.
pub type RequestPermit = (Charge, Vec<Charge>);

pub struct Exchange {
    /// Unique in the run.
    pub number: u64,
    pub method: Method,
    pub uri: Uri,
    pub headers: Arc<HeaderMap>,
    pub response_headers: HeaderMap,
    pub(super) caller: Arc<Caller>,
    pub(super) account: Arc<Account>,
    pub(super) connection: Arc<HttpConnection>,
    /// What has not been read of the request.
    pub(super) body: Option<Body>,
    /// The body, once it is read.
    pub(super) frame: Bytes,
    /// The least that the body's size is, where `frame` is only its start.
    cut: Option<u64>,
    body_charges: Vec<Charge>,
    /// Set once the request is recorded.
    recording: Option<Arc<SharedRecording>>,
    /// The response's status and headers, which are recorded with its first entry.
    pub(super) unrecorded_head: Option<Box<Http>>,
    /// The fault that answers with a status, whatever the server does.
    pub(super) status_plan: Option<Box<Plan>>,
    /// The fault rules that made or changed a plain response.
    pub(super) injected: Option<String>,
}

impl Exchange {
    pub(super) fn new(
        number: u64,
        head: Parts,
        body: Body,
        (caller, account): (Arc<Caller>, Arc<Account>),
        connection: Arc<HttpConnection>,
    ) -> Self {
        Self {
            number,
            method: head.method,
            uri: head.uri,
            headers: Arc::new(head.headers),
            response_headers: HeaderMap::new(),
            caller,
            account,
            connection,
            body: Some(body),
            frame: Bytes::new(),
            cut: None,
            body_charges: Vec::new(),
            recording: None,
            unrecorded_head: None,
            status_plan: None,
            injected: None,
        }
    }

    /// Reads the whole body or, if it is over the limit, gives its start and the unread rest.
    pub async fn read_body(&mut self, limit: usize) -> Result<(Bytes, Option<Body>), Refusal> {
        let (mut start, declared) = (Vec::new(), self.body.as_ref().map(Body::size_hint));
        let declared = declared.and_then(|size| usize::try_from(size.exact()?).ok());
        self.collect(&mut start, limit, limits::SMALL_BODY_BYTES).await?;
        if start.len() > limits::SMALL_BODY_BYTES {
            // Boxed, so that the future of a small request stays small.
            Box::pin(self.collect_large(&mut start, limit, declared)).await?;
        }
        let start = Bytes::from(start);
        let rest = self.body.take();
        self.cut = rest.as_ref().map(|rest| rest.size_hint().lower() + start.len() as u64);
        self.frame = start.clone();
        self.frame.truncate(if rest.is_some() { EXCERPT_BYTES } else { limit });
        // A frame of too many values is refused without being decoded.
        if self.frame.len() > 2 * limits::FEW_VALUES
            && let values @ limits::FEW_VALUES..=json::MAX_VALUES = Size::of(&self.frame).values
        {
            let room = Box::pin(self.account.values.wait_for(values)).await;
            self.body_charges.push(room.ok_or_else(no_room)?);
        }
        Ok((start, rest))
    }

    /// Takes room for all of a large body before reading on, as bodies that each held a part could
    /// keep each other from ending. It counts twice: as text, and once it is decoded.
    async fn collect_large(
        &mut self,
        whole: &mut Vec<u8>,
        limit: usize,
        declared: Option<usize>,
    ) -> Result<(), Refusal> {
        if declared.is_some_and(|size| size > limit) {
            return Ok(());
        }
        let account = self.account.clone();
        let most = declared.unwrap_or(limit).saturating_mul(2);
        // The client is not the one that is slow.
        self.connection.set_idle(false);
        let room = account.bytes.wait_for(most).await.ok_or_else(no_room)?;
        self.connection.set_idle(true);
        let _ = whole.try_reserve_exact(declared.unwrap_or(0).saturating_sub(whole.len()));
        self.collect(whole, limit, usize::MAX).await?;
        self.body_charges.push(room.at_most(2 * whole.len()));
        self.connection.service.recorder.keep_up().await;
        Ok(())
    }

    /// Reads on until the body ends, is known to be over the `limit`, or has more than `enough`.
    async fn collect(
        &mut self,
        whole: &mut Vec<u8>,
        limit: usize,
        enough: usize,
    ) -> Result<(), Refusal> {
        let allowed = limits::BODY_TIMEOUT;
        timeout(allowed, self.read_chunks(whole, limit, enough)).await.unwrap_or_else(|_| {
            self.body = None;
            let message = format!("The body took over {allowed:?} to arrive; send it at once");
            Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, message))
        })
    }

    async fn read_chunks(
        &mut self,
        whole: &mut Vec<u8>,
        limit: usize,
        enough: usize,
    ) -> Result<(), Refusal> {
        while let Some(body) = self.body.as_mut().filter(|_| whole.len() <= enough) {
            let next =
                if body.size_hint().lower().saturating_add(whole.len() as u64) <= limit as u64 {
                    if body.is_end_stream() { None } else { body.frame().await }
                } else if whole.len() < EXCERPT_BYTES
                    && let Ok(next @ Some(_)) = timeout(limits::EXCERPT_TIMEOUT, body.frame()).await
                {
                    next
                } else {
                    break;
                };
            match next {
                None => self.body = None,
                Some(Ok(chunk)) => whole.extend_from_slice(&chunk.into_data().unwrap_or_default()),
                Some(Err(error)) => {
                    let message = format!("The body broke off ({error}); send it again");
                    return Err(Refusal::new(StatusCode::BAD_REQUEST, message));
                }
            }
        }
        Ok(())
    }

    /// Reads and drops the rest of the body, as closing on it could cost the client the response.
    pub(super) fn discard_body(&mut self) {
        if let Some(mut body) = self.body.take().filter(|body| !body.is_end_stream()) {
            let discard = async move { while let Some(Ok(_)) = body.frame().await {} };
            tokio::spawn(timeout(limits::DISCARD_TIMEOUT, discard));
        }
    }

    /// Admits a request that starts work or a stream. Keep the permit for as long as that lasts.
    /// Until this is called, the connection counts as idle.
    pub fn admit(&mut self) -> Result<RequestPermit, Refusal> {
        if self.account.bytes.is_stalled() {
            return Err(no_room());
        }
        let request = self.account.requests.take(1).ok_or_else(|| {
            Refusal::busy("Too many requests and streams are in flight; wait for some, or end them")
        })?;
        self.connection.set_idle(false);
        Ok((request, std::mem::take(&mut self.body_charges)))
    }

    /// A notification or a response needs no permit, so that a cancellation always gets through.
    pub fn admit_payload(
        &mut self,
        body: Option<&Payload>,
    ) -> Result<Option<RequestPermit>, Refusal> {
        let is_exempt = body.is_some_and(|body| {
            body.envelopes()
                .all(|it| it.message().is_ok_and(|it| !matches!(it, Message::Request { .. })))
        });
        (!is_exempt).then(|| self.admit()).transpose()
    }

    /// Records the request as accepted, in a session's recording or else in its connection's.
    pub fn begin(&mut self, session: Option<&Arc<SharedRecording>>) {
        if let Some(injector) = self.record_request(session).injector.clone() {
            self.status_plan = injector.note(&self.frame).map(Box::new);
        }
    }

    /// Records the request, once. A body that was not read is known by the request's headers alone.
    pub(super) fn record_request(
        &mut self,
        session: Option<&Arc<SharedRecording>>,
    ) -> &SharedRecording {
        self.recording.get_or_insert_with(|| {
            let shared = session.unwrap_or_else(|| self.connection.recording());
            let http = Some(Box::new(Http {
                exchange: self.number,
                method: Some(self.method.clone()),
                path: self.uri.path_and_query().map(|path| path.as_str().into()),
                headers: self.headers.clone(),
                status: None,
                event_id: None,
            }));
            let entry = body_entry(Side::Client, self.frame.clone());
            shared.recording.record(Entry { http, cut: self.cut, ..entry });
            shared.clone()
        })
    }

    /// Records the response's head, with the body of a plain response.
    pub(super) fn record_head(&mut self, body: Bytes) {
        let injected = self.injected.take();
        self.record(Entry { injected, ..body_entry(Side::Server, body) });
    }

    /// Records a part of the response.
    pub(super) fn record(&mut self, mut entry: Entry) {
        entry.http = self.unrecorded_head.take().or(entry.http);
        entry.http.iter_mut().for_each(|http| http.exchange = self.number);
        self.record_request(None).recording.record(entry);
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        // Even an exchange that the client left halfway is in the capture.
        self.record_request(None);
        if self.unrecorded_head.is_some() {
            self.record_head(Bytes::new());
        }
        self.connection.set_idle(true);
    }
}

fn body_entry(from: Side, body: Bytes) -> Entry {
    Entry::new(from, if body.is_empty() { Event::Head } else { Event::Frame(body) })
}

fn no_room() -> Refusal {
    Refusal::busy("Too many large requests and unread replies are in flight; wait for some to end")
}
