//! What follows a handshake over HTTP: the session's stream, its renewal, and the older transport.

use std::sync::Arc;

use http::{HeaderMap, StatusCode};
use tokio::{sync::oneshot, task::JoinSet, time::timeout};

use super::{EventStream, HttpLink, Post, Response, SHORT_TIMEOUT, holds_response};
use crate::protocol::{frame, header::SESSION};

pub const INITIALIZED: &str = "notifications/initialized";

impl HttpLink {
    /// Repeats the handshake after a request got a 404. True if there is a new session to try.
    pub(super) async fn renew_session(self: &Arc<Self>, post: &Post) -> Result<bool, String> {
        let may_renew = self.policy.renews_session && !post.requests.is_empty();
        let Some(lost) = post.headers.get(&SESSION).filter(|_| may_renew) else { return Ok(false) };
        let locked = self.initialize.lock().await;
        // Another request may have been here first.
        if self.headers.lock().session.as_ref() != Some(lost) {
            return Ok(true);
        }
        let Some(initialize) = &*locked else { return Ok(false) };
        let response = self.http.post(HeaderMap::new(), initialize).await?;
        if !response.status.is_success() {
            return Ok(false);
        }
        let session = response.headers.get(&SESSION).cloned();
        let mut stream = EventStream::new(response);
        while let Some(event) = stream.next().await {
            let is_reply = event.frame().is_some_and(|frame| holds_response(frame, |_| true));
            self.http.sink.record(event).await;
            if is_reply {
                break;
            }
        }
        let mut headers = self.session_headers();
        headers.remove(&SESSION);
        headers.extend(session.clone().map(|session| (SESSION.clone(), session)));
        self.http.post(headers, &frame::call(None, INITIALIZED, None)).await?;
        // Only now may other requests use it.
        self.headers.lock().session = session;
        self.listen().await;
        Ok(true)
    }

    /// Opens the session's stream, if the server has one, in place of any earlier session's.
    pub(super) async fn listen(self: &Arc<Self>) {
        let (this, (opened, opening)) = (self.clone(), oneshot::channel::<()>());
        let listening = async move {
            let session = || this.session_headers();
            let Ok(response @ Response { stream: Some(_), .. }) = this.http.get(session()).await
            else {
                return;
            };
            let mut stream = EventStream::new(response);
            drop(opened);
            this.pass_on(&mut stream, || false).await;
            while stream.reopen(&this.http, session).await {
                this.pass_on(&mut stream, || false).await;
            }
        };
        let mut listener = JoinSet::new();
        listener.spawn(listening);
        *self.listener.lock() = listener;
        let _ = timeout(SHORT_TIMEOUT, opening).await;
    }

    /// Tries HTTP+SSE, where one stream names the address to post to and carries every answer.
    pub(super) async fn fall_back_to_sse(
        &self,
        initialize: &Post,
        refusal: Response,
    ) -> Result<Option<Response>, String> {
        let no_endpoint = format!(
            "{} answered `initialize` with HTTP {}, and has no HTTP+SSE stream there \
             either; check the URL's path, which is often /mcp",
            self.http.address(),
            refusal.status
        );
        let response = self.http.get(HeaderMap::new()).await?;
        // A server of HTTP+SSE asks for its token here.
        if response.status == StatusCode::UNAUTHORIZED {
            return Ok(Some(response));
        }
        let mut stream = EventStream::new(response);
        let first = stream.next().await.ok_or(&no_endpoint)?;
        let endpoint = first.http.as_ref().and_then(|http| http.path.clone());
        self.http.sink.record(first).await;
        if !self.http.move_to(&endpoint.ok_or(no_endpoint)?) {
            return Err("the server's `endpoint` event leads to another origin".into());
        }
        self.headers.lock().is_sse = true;
        let posting = async {
            match self.http.post(HeaderMap::new(), &initialize.frame).await {
                Ok(response) if response.status.is_success() => std::future::pending().await,
                refused => refused.map(Some),
            }
        };
        tokio::select! {
            refused = posting => return refused,
            () = self.pass_on(&mut stream, || false) => self.stream_lost.cancel(),
        }
        Ok(None)
    }
}

/// Whether this refusal of `initialize` suggests a server of HTTP+SSE.
pub fn may_be_sse(response: &Response) -> bool {
    let body = response.entry.frame().map_or(&[][..], |body| body);
    match response.status.as_u16() {
        400 => !holds_response(body, |_| true),
        404 => !holds_response(body, |id| id.is_some()),
        status => status == 405,
    }
}
