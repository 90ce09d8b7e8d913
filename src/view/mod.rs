//! The browser's view of captures: an embedded page, the API that it draws from, and its session
//! with a target.

mod api;
mod capture_list;
mod detail;
mod open_capture;
mod session;

use std::{
    io,
    net::{IpAddr, Ipv4Addr},
    sync::Arc,
    time::Duration,
};

use axum::{
    Router,
    extract::{Request, State},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::get,
};
use futures_util::future::OptionFuture;
use http::{HeaderName, HeaderValue, StatusCode, header};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;

pub use self::session::Session;
use crate::{timeline::Place, transport::http::Hosts};

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

/// How long one request may read for. The page asks again for as long as there is more, so a huge
/// capture shows its first rows at once, and nothing is read while nobody looks.
const BUDGET: Duration = Duration::from_millis(100);

const SCRIPT: &str = "text/javascript; charset=utf-8";
const PAGE: &[(&str, &str, &str)] = &[
    ("", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("style.css", "text/css; charset=utf-8", include_str!("page/style.css")),
    ("icon.svg", "image/svg+xml", include_str!("page/icon.svg")),
    ("address.js", SCRIPT, include_str!("page/address.js")),
    ("api.js", SCRIPT, include_str!("page/api.js")),
    ("captures.js", SCRIPT, include_str!("page/captures.js")),
    ("detail.js", SCRIPT, include_str!("page/detail.js")),
    ("dom.js", SCRIPT, include_str!("page/dom.js")),
    ("editor.js", SCRIPT, include_str!("page/editor.js")),
    ("main.js", SCRIPT, include_str!("page/main.js")),
    ("panel.js", SCRIPT, include_str!("page/panel.js")),
    ("questions.js", SCRIPT, include_str!("page/questions.js")),
    ("row.js", SCRIPT, include_str!("page/row.js")),
    ("summary.js", SCRIPT, include_str!("page/summary.js")),
    ("table.js", SCRIPT, include_str!("page/table.js")),
];

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";
const HEADERS: [(HeaderName, &str); 5] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

pub struct Viewer {
    listener: TcpListener,
    /// The first segment of every path. Unlike a cookie, it is not sent to the host's other ports.
    token: Arc<str>,
}

impl Viewer {
    /// Listens on loopback; port 0 is any free one.
    pub async fn bind(port: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((LOOPBACK, port)).await?;
        Ok(Self { listener, token: uuid::Uuid::new_v4().simple().to_string().into() })
    }

    pub fn url(&self) -> io::Result<String> {
        Ok(format!("http://{}/{}/", self.listener.local_addr()?, self.token))
    }

    /// Serves the page, and holds the session's conversation, until `stop`.
    pub async fn serve(
        self,
        place: Place,
        session: Option<Arc<Session>>,
        stop: impl Future<Output = ()>,
    ) -> io::Result<()> {
        let root = format!("/{}/", self.token);
        let mut routes =
            Router::new().nest(&format!("{root}api"), api::routes(place, session.clone()));
        for &(name, kind, text) in PAGE {
            let file = move || async move { ([(header::CONTENT_TYPE, kind)], text) };
            routes = routes.route(&format!("{root}{name}"), get(file));
        }
        let guarded = routes.layer(middleware::from_fn_with_state(self.token, guard));
        let served = tokio::select! {
            served = axum::serve(self.listener, guarded).into_future() => served,
            Some(never) = OptionFuture::from(session.as_deref().map(Session::run)) => match never {},
            () = stop => Ok(()),
        };
        OptionFuture::from(session.as_deref().map(Session::end)).await;
        served
    }
}

async fn guard(State(token): State<Arc<str>>, request: Request, next: Next) -> Response {
    let given = request.uri().path().split('/').nth(1).unwrap_or("");
    let refuse = |cause| {
        let advice = format!("{cause}; open the URL that `mcp-loupe view` printed\n");
        (StatusCode::FORBIDDEN, advice).into_response()
    };
    let mut response = if Hosts::default().check(request.headers(), LOOPBACK).is_err() {
        refuse("the Host or Origin is foreign")
    } else if bool::from(given.as_bytes().ct_eq(token.as_bytes())) {
        next.run(request).await
    } else {
        refuse("the token is missing or old")
    };
    let headers = HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value)));
    response.headers_mut().extend(headers);
    response
}
