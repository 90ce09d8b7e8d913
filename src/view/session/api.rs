//! What the page asks of its session. Nothing in a request can name a command or an address.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{Query, Request, State},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{MethodFilter, MethodRouter, on},
};
use http::{HeaderValue, Method, StatusCode, header};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Session, form, offers};
use crate::{
    client::catalog::Kind,
    protocol::{
        Envelope, Message, edit,
        json::{self, Members, RawValue},
        meta,
    },
};

/// Each route takes what it needs.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Params {
    /// The id of a tool, prompt or resource.
    item: String,
    /// Without an item, the method of a raw request. Without either, the text is a whole frame.
    method: String,
    /// Of a running call or a question.
    number: u64,
    action: String,
    #[serde(skip)]
    text: String,
}

type Answer = Result<Value, String>;

pub fn routes(session: Arc<Session>) -> Router {
    let (get, post) = (MethodFilter::GET, MethodFilter::POST);
    Router::new()
        .route("/status", route(get, |session, _| Ok(session.status())))
        .route("/items", route(get, |session, _| Ok(session.page.state.lock().offers.list())))
        .route("/item", route(get, item))
        .route("/question", route(get, question))
        .route("/validate", route(post, validate))
        .route("/send", route(post, send))
        .route("/cancel", route(post, cancel))
        .route("/answer", route(post, answer))
        .route("/restart", route(post, |session, _| Ok(json!(session.restart.notify_one()))))
        .layer(middleware::from_fn(require_own_origin))
        .with_state(session)
}

fn route(method: MethodFilter, job: fn(&Session, Params) -> Answer) -> MethodRouter<Arc<Session>> {
    on(method, async move |State(session): State<Arc<Session>>, Query(params), text| {
        let answer = job(&session, Params { text, ..params });
        answer.map(Json).map_err(|advice| (StatusCode::UNPROCESSABLE_ENTITY, advice))
    })
}

/// Another page on loopback may read with the token, but only ours may send.
async fn require_own_origin(request: Request, next: Next) -> Response {
    let [origin, host] = [header::ORIGIN, header::HOST].map(|name| request.headers().get(name));
    let is_own = |(origin, host): (&HeaderValue, &HeaderValue)| {
        origin.as_bytes().strip_prefix(b"http://") == Some(host.as_bytes())
    };
    if request.method() == Method::GET || origin.zip(host).is_some_and(is_own) {
        return next.run(request).await;
    }
    (StatusCode::FORBIDDEN, "only the page of `mcp-loupe view` may send\n").into_response()
}

const UNLISTED: &str = "The server does not list this any more. Send it as a raw request.";
const WITHDRAWN: &str = "The server has withdrawn this question.";

fn item(session: &Session, params: Params) -> Answer {
    let offers = &mut session.page.state.lock().offers;
    let item = offers.find(&params.item).ok_or(UNLISTED)?;
    Ok(offers.describe(&item))
}

fn question(session: &Session, params: Params) -> Answer {
    Ok(session.page.state.lock().questions.get(&params.number).ok_or(WITHDRAWN)?.describe())
}

fn validate(session: &Session, params: Params) -> Answer {
    let state = session.page.state.lock();
    let asked = state.questions.get(&params.number).and_then(|question| question.schema().cloned());
    let item = state.offers.find(&params.item);
    drop(state);
    let schema = item.as_ref().map(|item| &item.schema).or(asked.as_ref());
    Ok(form::problem(&params.text, schema).into())
}

fn send(session: &Session, Params { item, method, text, .. }: Params) -> Answer {
    let method = method.trim().to_owned();
    if !session.dialogue.is_connected() {
        return Err("The server is not connected. Restart it first.".into());
    }
    if item.is_empty() && method.is_empty() {
        // On stdio a line end would make two frames of it.
        let frame = text.replace(['\r', '\n'], "");
        session.start("a frame".into(), async move |dialogue, _| {
            dialogue.send_invalid(&frame).await.map(drop)
        });
        return Ok(Value::Null);
    }
    let advice = "To send it all the same, choose a raw request and leave its method empty";
    let typed =
        RawValue::parse(&text).map_err(|error| format!("This is not JSON: {error}. {advice}."))?;
    if !item.is_empty() {
        let item = session.page.state.lock().offers.find(&item).ok_or(UNLISTED)?;
        session.start(item.key.clone(), async move |dialogue, token| {
            dialogue.invoke(&item, &text, token).await.map(drop)
        });
    } else if json::Kind::of(typed) != json::Kind::Object {
        return Err(format!("The params are not an object. {advice}."));
    } else if method.starts_with("notifications/") {
        session.dialogue.notify(&method, &text).map_err(|failure| failure.to_string())?;
    } else {
        session.start(method.clone(), async move |dialogue, token| {
            let own = json!({ "_meta": { meta::PROGRESS_TOKEN: token } }).to_string();
            dialogue.call(&method, &edit::merge(&own, &text)).await.map(drop)
        });
    }
    Ok(Value::Null)
}

fn cancel(session: &Session, params: Params) -> Answer {
    session.page.state.lock().calls.remove(&params.number).inspect(|call| call.task.abort());
    Ok(Value::Null)
}

fn answer(session: &Session, Params { number, action, text, .. }: Params) -> Answer {
    let text = if action == "accept" && !text.is_empty() { &text } else { "null" };
    let typed =
        serde_json::from_str(text).map_err(|error| format!("This is not JSON: {error}."))?;
    session.page.state.lock().questions.remove(&number).ok_or(WITHDRAWN)?.reply(&action, typed);
    Ok(Value::Null)
}

/// A recorded message as something to edit and send again: as a raw request and, if it only runs an
/// item, as that item's arguments.
pub fn draft(message: &str) -> Value {
    let envelope = RawValue::parse(message).ok().map(Envelope::new);
    let Some(Ok(
        Message::Request { method, params, .. } | Message::Notification { method, params },
    )) = envelope.as_ref().map(Envelope::message)
    else {
        return json!({ "method": "", "params": message });
    };
    // The session has its own revision, capabilities and progress tokens.
    let params = Members::or_empty(params.map(|params| params.raw()));
    let is_typed =
        |key: &str| key != meta::PROGRESS_TOKEN && !key.starts_with("io.modelcontextprotocol/");
    let meta = Members::or_empty(params.get("_meta"));
    let meta =
        edit::object(meta.iter().filter(|(key, _)| is_typed(key)).map(|(key, it)| (key, it.get())));
    let kept =
        params.iter().map(|(key, value)| (key, if key == "_meta" { &*meta } else { value.get() }));
    let kept = Vec::from_iter(kept.filter(|&member| member != ("_meta", "{}")));
    let kinds = [("tools/call", Kind::Tools), ("prompts/get", Kind::Prompts)];
    let kind = kinds.into_iter().find(|(name, _)| *name == method);
    let is_plain = kept.iter().all(|(key, _)| ["name", "arguments"].contains(key));
    let item = kind.zip(params.string("name")).filter(|_| is_plain);
    json!({
        "method": method,
        "params": json::pretty(&edit::object(kept)),
        "item": item.map(|((_, kind), name)| offers::id(kind, &name)),
        "arguments": json::pretty(params.get("arguments").map_or("{}", RawValue::get)),
    })
}
