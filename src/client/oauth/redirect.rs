//! Takes the authorization server's answer, which the browser brings to a port on loopback.

use std::{collections::HashMap, io, net::Ipv4Addr, time::Duration};

use axum::{
    Router,
    extract::{OriginalUri, Query},
    routing::get,
};
use http::{StatusCode, Uri};
use tokio::{net::TcpListener, sync::mpsc, time::timeout};
use tokio_util::sync::CancellationToken;

use crate::client::router::SIGN_IN_TIMEOUT;

/// How long the browser has for taking its page, since it may also hold idle connections.
const PAGE_TIMEOUT: Duration = Duration::from_secs(1);
const PATH: &str = "/callback";

pub type Parameters = HashMap<String, String>;

pub struct Redirect {
    listener: TcpListener,
    /// The address to which the browser is to be sent back.
    pub uri: String,
}

impl Redirect {
    pub async fn bind(port: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        Ok(Self { uri: format!("http://{}{PATH}", listener.local_addr()?), listener })
    }

    /// Waits for the answer that has this `state`. Any other is turned away.
    pub async fn answer(self, state: String) -> Option<(Uri, Parameters)> {
        let (sender, mut answers) = mpsc::channel(1);
        let take = async move |OriginalUri(uri), Query(parameters): Query<Parameters>| {
            if parameters.get("state") != Some(&state) {
                return (StatusCode::BAD_REQUEST, "This is not the sign-in that mcp-loupe began.");
            }
            let _ = sender.try_send((uri, parameters));
            (StatusCode::OK, "mcp-loupe has the answer, and shows the outcome. Close this page.")
        };
        let stop = CancellationToken::new();
        let serving = axum::serve(self.listener, Router::new().route(PATH, get(take)));
        let serving = serving.with_graceful_shutdown(stop.clone().cancelled_owned());
        let (serving, stop) = (tokio::spawn(serving.into_future()), stop.drop_guard());
        let answer = timeout(SIGN_IN_TIMEOUT, answers.recv()).await;
        drop(stop);
        let _ = timeout(PAGE_TIMEOUT, serving).await;
        answer.ok()?
    }
}
