//! The servers that this program is started as.

use std::{env, sync::Arc};

use axum::serve::ListenerExt;
use mcp_loupe::{Builder, HttpOptions, Log, Server, Tool};
use rmcp::{
    Json, ServerHandler, ServiceExt,
    handler::server::{router::tool::ToolRouter, wrapper::Parameters},
    tool, tool_handler, tool_router,
    transport::streamable_http_server::{
        StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
    },
};

use crate::{
    peers::prose,
    shop::{self, Page, Search},
};

pub fn serve(kind: &[&str]) {
    match *kind {
        ["bare"] => bare(),
        ["rmcp", transport, tool] => rmcp(transport, tool),
        ["shop", transport] => {
            let search = async |search, _| Ok(shop::search(search));
            library(transport, shop::tool_names().map(|it| Tool::new(it, shop::ABOUT, search)));
        }
        ["tools", count] => {
            let echo = async |Message { message }, _| Ok(message);
            let tool = |n| Tool::new(format!("tool_{n}"), "Returns the message.", echo);
            library("stdio", (0..count.parse().unwrap()).map(tool));
        }
        _ => panic!("there is no server {kind:?}"),
    }
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Message {
    message: String,
}

/// A server on this crate's library, as its guide writes one.
#[tokio::main]
async fn library(transport: &str, tools: impl Iterator<Item = Tool>) {
    let server = tools.fold(Server::builder("bench", "1"), Builder::with).build().unwrap();
    let log = Log::folder(env::var("MCP_LOUPE_LOG_DIR").unwrap());
    match transport {
        "stdio" => server.serve_stdio(log).await.unwrap(),
        _ => server.serve_http(HttpOptions::new(([127, 0, 0, 1], 0)), log).await.unwrap(),
    }
}

#[derive(Clone)]
struct Rmcp(Arc<ToolRouter<Self>>);

#[tool_router]
impl Rmcp {
    #[tool(description = "Returns the message.")]
    fn echo(&self, Parameters(Message { message }): Parameters<Message>) -> String {
        message
    }

    #[tool]
    fn search(&self, Parameters(search): Parameters<Search>) -> Json<Page> {
        Json(shop::search(search))
    }
}

#[tool_handler(router = self.0)]
impl ServerHandler for Rmcp {}

#[tokio::main]
async fn rmcp(transport: &str, tool: &str) {
    let mut router = Rmcp::tool_router();
    let search = router.map.remove("search").unwrap();
    for name in shop::tool_names().filter(|_| tool != "echo") {
        let mut route = search.clone();
        (route.attr.name, route.attr.description) = (name.into(), Some(shop::ABOUT.into()));
        router.add_route(route);
    }
    let server = Rmcp(router.into());
    if transport == "stdio" {
        return drop(server.serve(rmcp::transport::stdio()).await.unwrap().waiting().await);
    }
    // Without sessions, which is the only way in which it replies with plain JSON.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true);
    let sessions = Arc::new(NeverSessionManager::default());
    let service = StreamableHttpService::new(move || Ok(server.clone()), sessions, config);
    let listener = listen().await.tap_io(|socket| socket.set_nodelay(true).unwrap());
    axum::serve(listener, axum::Router::new().route_service("/mcp", service)).await.unwrap();
}

#[tokio::main(flavor = "current_thread")]
async fn bare() {
    let listener = listen().await;
    let reply =
        hyper::service::service_fn(|_| async { http::Response::builder().body(prose(160)) });
    while let Ok((socket, _)) = listener.accept().await {
        socket.set_nodelay(true).unwrap();
        tokio::spawn(
            hyper::server::conn::http1::Builder::new()
                .serve_connection(hyper_util::rt::TokioIo::new(socket), reply),
        );
    }
}

async fn listen() -> tokio::net::TcpListener {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    eprintln!("http://{}/mcp", listener.local_addr().unwrap());
    listener
}
