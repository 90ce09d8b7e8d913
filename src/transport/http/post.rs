//! A POST to `/mcp`: which era it is of, and how that era answers it.

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use http::{HeaderMap, HeaderValue, StatusCode};
use scopeguard::ScopeGuard;
use uuid::Uuid;

use super::{
    Exchange, Refusal, Reply,
    accepts::Accepts,
    endpoint::{Delivery, Endpoint, ServerSession, events, has_handshake, session_id},
    mirror, refusal,
    reply::{events_of, holding},
    resume::Streams,
};
use crate::{
    Revision,
    protocol::{
        Malformed, Message, Payload, Side, code,
        header::{SESSION, VERSION},
        json::Json,
        meta,
    },
    server::{FrameKind, FrameReceiver, FrameSender, Outgoing, Peer, Route, unsupported_version},
};

/// A POST's body, and what the transport needs to know of it.
struct Post<'a> {
    frame: &'a Bytes,
    payload: &'a Result<Payload<'a>, Malformed>,
    /// `None` for a batch, for what is not a message, and for one that is refused undecoded.
    message: Option<Message<'a>>,
    params: &'a Json<'a>,
    /// The version in `_meta`.
    version: Option<&'a str>,
}

impl<'a> Post<'a> {
    fn new(frame: &'a Bytes, payload: &'a Result<Payload<'a>, Malformed>) -> Self {
        let message = match payload {
            Ok(Payload::Single(it)) if !it.json.size.has_too_many_values() => it.message().ok(),
            _ => None,
        };
        let params = match message {
            Some(Message::Request { params, .. } | Message::Notification { params, .. }) => params,
            _ => None,
        };
        let params = params.unwrap_or(Json::null());
        let version = params.get("_meta").get(meta::VERSION).as_str();
        Self { frame, payload, message, params, version }
    }

    fn is_request(&self) -> bool {
        matches!(self.message, Some(Message::Request { .. }))
    }

    fn is_stateless(&self, headers: &HeaderMap) -> bool {
        let restates_session =
            |version: &str| headers.contains_key(&SESSION) && has_handshake(version.as_bytes());
        headers.get(&VERSION).is_some_and(|version| !has_handshake(version.as_bytes()))
            || !self.version.is_none_or(restates_session)
    }
}

pub async fn answer(endpoint: &Endpoint, exchange: &mut Exchange) -> Result<Reply, Refusal> {
    let frame = endpoint.read_frame(exchange).await?;
    let payload = Payload::parse(&frame);
    let post = Post::new(&frame, &payload);
    if post.is_stateless(&exchange.headers) {
        return stateless(endpoint, exchange, post).await;
    }
    if let Some(id) = session_id(exchange) {
        let session = endpoint.find_session(id, exchange)?;
        return in_session(&session, exchange, post).await;
    }
    match (post.message, post.payload) {
        (Some(Message::Request { method: "initialize", .. }), _) => {
            Box::pin(initialize(endpoint, exchange, post)).await
        }
        (Some(_), _) | (_, Ok(Payload::Batch(_))) => {
            let message = format!(
                "The Mcp-Session-Id header is missing; send the one that the reply to initialize \
                 had, or use revision {}, which needs none",
                Revision::LATEST
            );
            Err(Refusal::new(StatusCode::BAD_REQUEST, message))
        }
        // That it is no message matters more than the session that it lacks.
        (None, _) => Box::pin(stateless(endpoint, exchange, post)).await,
    }
}

/// Only a handshake that succeeds opens a session, or ends another to make room for it.
async fn initialize(
    endpoint: &Endpoint,
    exchange: &mut Exchange,
    post: Post<'_>,
) -> Result<Reply, Refusal> {
    let journal = exchange.account.journal.clone();
    let session = endpoint.new_session(exchange, |unprompted| {
        Delivery::Streamable(Streams::new(journal, unprompted))
    });
    session.recording.set_ending(Side::Server, "the handshake failed");
    let reply = in_session(&session, exchange, post).await?;
    if session.state.connection.handshake().is_some() {
        let id = Uuid::new_v4().simple().to_string();
        endpoint.sessions.insert(&id, &session)?;
        exchange.response_headers.extend(HeaderValue::try_from(id).map(|id| (SESSION.clone(), id)));
    }
    Ok(reply)
}

/// Answers without a session. A client that disconnects has cancelled its request.
async fn stateless(
    endpoint: &Endpoint,
    exchange: &mut Exchange,
    post: Post<'_>,
) -> Result<Reply, Refusal> {
    let unsupported = check_headers(endpoint, &exchange.headers, &post)?;
    let permit = exchange.admit_payload(post.payload.as_ref().ok())?;
    exchange.begin(None);
    let recording = &exchange.connection.recording().recording;
    let connect =
        || endpoint.runtime.connect(Peer { recording: Some(recording.clone()), unprompted: None });
    let connection = connect();
    let is_well_formed = post.is_request()
        && post.version.is_some()
        && post.params.get("_meta").get(meta::CAPABILITIES).is_object();
    let (route, mut frames) = route(exchange, true);
    match (unsupported, post.payload) {
        (Some(version), Ok(Payload::Single(envelope))) => {
            let (id, error) = (envelope.request_id(), unsupported_version(&version));
            connection.refuse(id, error, &route.sender).await;
        }
        (_, payload) if matches!(post.message, Some(Message::Notification { .. })) => {
            let connection = exchange.account.notifications.get_or_init(connect);
            Box::pin(connection.receive(post.frame, payload, &route)).await;
        }
        (_, payload) => connection.receive(post.frame, payload, &route).await,
    }
    drop(route);

    let accepts = Accepts::of(&exchange.headers);
    let Some(first) = accepts.first_of(&mut frames, false).await else {
        return Ok(Reply::ACCEPTED);
    };
    let status =
        challenged(exchange, &first).unwrap_or(stateless_status(first.kind, is_well_formed));
    if accepts.is_plain(&first, status) {
        return Ok(Reply::Plain(status, first.frame));
    }
    let mut stopping = Box::pin(endpoint.stopping.clone().cancelled_owned());
    let rest = stream::poll_fn(move |context| {
        // As the server stops, a subscription ends with its result, and any other call is finished.
        if stopping.poll_unpin(context).is_ready() {
            connection.close();
        }
        frames.poll_next_unpin(context)
    });
    Ok(Reply::events(events_of(holding(permit, stream::iter([first]).chain(rest)))))
}

/// The 401 or 403 of an error with a challenge, which is added to the response's headers.
fn challenged(exchange: &mut Exchange, reply: &Outgoing) -> Option<StatusCode> {
    let FrameKind::Error(code) = reply.kind else { return None };
    let status = refusal::auth_status(code)?;
    let reply: serde_json::Value = serde_json::from_slice(&reply.frame).ok()?;
    exchange.response_headers.extend([refusal::challenge(&reply["error"]["data"])?]);
    Some(status)
}

fn stateless_status(first: FrameKind, is_well_formed: bool) -> StatusCode {
    match first {
        FrameKind::Error(code::METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
        FrameKind::Error(code::MISSING_CAPABILITY | code::UNSUPPORTED_VERSION) => {
            StatusCode::BAD_REQUEST
        }
        FrameKind::Error(_) if !is_well_formed => StatusCode::BAD_REQUEST,
        _ => StatusCode::OK,
    }
}

/// Checks a stateless POST's headers against its body. Gives the version, if it is not supported.
fn check_headers(
    endpoint: &Endpoint,
    headers: &HeaderMap,
    post: &Post<'_>,
) -> Result<Option<String>, Refusal> {
    if post.message.is_none() {
        return Ok(None);
    }
    if let Some(version) = post.version {
        mirror::compare(headers, &VERSION, Some(version.into()))?;
    }
    if let Some(version) = headers.get(&VERSION)
        && version != Revision::LATEST.as_str()
    {
        return Ok(Some(String::from_utf8_lossy(version.as_bytes()).into()));
    }
    match &post.message {
        Some(Message::Request { method, .. }) => {
            mirror::check_request(headers, method, post.params, endpoint.runtime.server())?;
        }
        Some(Message::Response { .. }) => {
            let message = "A stateless client sends no responses; \
                           repeat the request with inputResponses instead";
            return Err(Refusal::new(StatusCode::BAD_REQUEST, message));
        }
        _ => {}
    }
    Ok(None)
}

/// Answers in a session. The call goes on if its client disconnects.
async fn in_session(
    session: &ServerSession,
    exchange: &mut Exchange,
    post: Post<'_>,
) -> Result<Reply, Refusal> {
    let streams = session.state.streams()?;
    let permit = exchange.admit_payload(post.payload.as_ref().ok())?;
    exchange.begin(Some(&session.recording));
    let (expects_reply, is_request) = (permit.is_some(), post.is_request());
    let (route, frames) = route(exchange, false);
    // If the client disconnects before the first frame, the call's frames go to the journal.
    let (number, frames) = (exchange.number, holding(permit, frames));
    let mut frames = scopeguard::guard(frames, |frames| drop(streams.open(number, frames.boxed())));
    session.state.connection.receive(post.frame, post.payload, &route).await;
    drop(route);

    let accepts = Accepts::of(&exchange.headers);
    let first = accepts.first_of(&mut *frames, session.state.polls()).await;
    let frames = ScopeGuard::into_inner(frames);
    let Some(first) = first else {
        // A request that was cancelled gets a stream without a response.
        return Ok(if expects_reply { Reply::events(stream::empty()) } else { Reply::ACCEPTED });
    };
    let status = challenged(exchange, &first).unwrap_or(match first.kind {
        FrameKind::Error(_) if !is_request => StatusCode::BAD_REQUEST,
        _ => StatusCode::OK,
    });
    if accepts.is_plain(&first, status) {
        return Ok(Reply::Plain(status, first.frame));
    }
    let reader = streams.open(number, stream::iter([first]).chain(frames).boxed());
    let primer = session.state.polls().then(|| reader.primer());
    Ok(Reply::events(stream::iter(primer).chain(events(session.clone(), reader))))
}

/// The route on which a POST's frames come back, and its receiving end.
pub fn route(exchange: &Exchange, stateless: bool) -> (Route, FrameReceiver) {
    let (sender, frames) = FrameSender::within(Some(exchange.account.bytes.clone()));
    let (caller, headers) = (exchange.caller.clone(), Some(exchange.headers.clone()));
    (Route { caller, sender, headers, stateless }, frames)
}

#[cfg(test)]
mod tests {
    use std::{future::pending, net::SocketAddr, thread};

    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::TcpStream,
        runtime,
        sync::mpsc,
    };

    use crate::{Error, Gate, HttpOptions, Log, NoArgs, Result, Server, Tool};

    const INITIALIZE: &str = r#""id":1,"method":"initialize","params":{"capabilities":{},
        "protocolVersion":"2025-11-25","clientInfo":{"name":"test","version":"1"}}"#;

    /// Posts a message with these members on a new connection, and gives the whole response.
    async fn post(address: SocketAddr, more_headers: &str, members: &str) -> String {
        let body = format!(r#"{{"jsonrpc":"2.0",{members}}}"#);
        let request = format!(
            "POST /mcp HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n{more_headers}\
             content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        let (mut client, mut response) =
            (TcpStream::connect(address).await.unwrap(), String::new());
        client.write_all(request.as_bytes()).await.unwrap();
        client.read_to_string(&mut response).await.unwrap();
        response
    }

    #[tokio::test]
    async fn an_initialize_that_a_gate_refuses_opens_no_session() {
        let gate = Gate::new(|_| async { Err(Error::rpc(7, "Keep out")) });
        let server = Server::builder("test", "1").with(gate).build().unwrap();
        let mut response = String::new();
        let ask = async |address| response = post(address, "", INITIALIZE).await;
        let options = HttpOptions::new(([127, 0, 0, 1], 0));
        server.serve_http_until(options, Log::off(), ask).await.unwrap();
        assert!(
            response.contains("Keep out") && !response.contains("mcp-session-id"),
            "{response}"
        );
    }

    #[tokio::test]
    async fn a_call_runs_on_the_thread_of_its_connection_and_is_cancelled_from_another() {
        let other =
            runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let (report, mut threads) = mpsc::unbounded_channel();
        let tool = Tool::new("wait", "Never ends.", move |_: NoArgs, _| {
            report.send(thread::current().id()).unwrap();
            pending::<Result<()>>()
        });
        let server = Server::builder("test", "1").with(tool).build().unwrap();
        let other_threads = vec![other.handle().clone()];
        let options = HttpOptions { other_threads, ..HttpOptions::new(([127, 0, 0, 1], 0)) };
        let talk = async |address| {
            let opened = post(address, "", INITIALIZE).await;
            let session =
                opened.split_inclusive('\n').find(|it| it.starts_with("mcp-session-id")).unwrap();
            let call =
                post(address, session, r#""id":2,"method":"tools/call","params":{"name":"wait"}"#);
            let cancel = async {
                assert_ne!(threads.recv().await.unwrap(), thread::current().id());
                post(
                    address,
                    session,
                    r#""method":"notifications/cancelled","params":{"requestId":2}"#,
                )
                .await
            };
            let (called, cancelled) = tokio::join!(call, cancel);
            assert!(cancelled.starts_with("HTTP/1.1 202"), "{cancelled}");
            assert!(called.starts_with("HTTP/1.1 200") && !called.contains("jsonrpc"), "{called}");
        };
        server.serve_http_until(options, Log::off(), talk).await.unwrap();
        other.shutdown_background();
    }
}
