//! The library's server inside an axum app, with an auth hook.

use std::{
    future::{Pending, pending},
    net::SocketAddr,
    sync::Arc,
};

use axum::{Extension, Router};
use mcp_loupe::{
    Background, Call, Caller, Error, HttpOptions, HttpService, Log, NoArgs, Output, Result, Server,
    Tool, bind, extensions::Tasks,
};
use serde_json::{Value, json};
use tokio::{
    net::TcpListener,
    runtime::Runtime,
    sync::{Notify, oneshot},
    time::timeout,
};

use super::{
    client::{Address, Request, Response, initialize, listen, old_call, text},
    listening::TIMEOUT,
};
use crate::support::{Sandbox, request, tool_call};

const PATH: &str = "/api/rpc";
const NEEDS_WRITE: &str = r#"Bearer error="insufficient_scope", scope="write""#;

#[derive(Clone)]
struct Team(&'static str);
#[derive(Clone)]
struct Region(&'static str);

impl Address for SocketAddr {
    fn address(&self) -> String {
        self.to_string()
    }
}

fn server(release: &Arc<Notify>) -> Server {
    let who = Tool::new("who", "", async |_: NoArgs, call: Call| {
        let (Team(team), Region(region)) = (call.data()?, call.data()?);
        Ok(format!("{} {team} {region}", call.caller().unwrap_or_default()))
    });
    let wait = bind(release, async |release: Arc<Notify>, _: NoArgs, call: Call| {
        call.notify("notifications/test/started", Default::default()).await;
        release.notified().await;
        Ok("released")
    });
    let tasks = Tasks::default();
    let job = bind(&tasks, |tasks: Tasks, _: NoArgs, call: Call| {
        tasks.run(call.clone(), async move |_| {
            call.progress(1.0, Some(4.0), "sorting").await;
            pending::<Result<Output>>().await
        })
    });
    let server = Server::builder("test", "1").with(who.read_only()).with(tasks);
    server.with(Tool::new("wait", "", wait)).with(Tool::new("job", "", job)).build().unwrap()
}

fn options() -> HttpOptions {
    let options = HttpOptions::new(([127, 0, 0, 1], 0)).auth(async |head| {
        let caller = match head.headers.get("authorization").map(|it| it.to_str()).transpose()? {
            Some(name @ ("ann" | "bo")) => Caller::new(name),
            Some("ann reading") => Caller::new("ann").read_only().when_denied(|tool| {
                Error::forbidden(format!("{tool:?} writes")).with_challenge(NEEDS_WRITE)
            }),
            Some("banned") => return Err(Error::forbidden("You are banned")),
            Some(_) => Err(std::io::Error::other("the database is down"))?,
            None => return Err(Error::unauthorized("Sign in").with_challenge("Bearer realm=app")),
        };
        Ok(caller.data(Team("red")))
    });
    options.publish("/.well-known/about", |head| json!({ "path": head.uri.path() }))
}

struct App {
    address: SocketAddr,
    mcp: HttpService,
    release: Arc<Notify>,
    runtime: Runtime,
}

impl App {
    fn start(log: Log) -> Self {
        let (runtime, release) = (Runtime::new().unwrap(), Arc::default());
        let (address, mcp) = runtime.block_on(async {
            let mcp = server(&release).into_service(options(), log).unwrap();
            let api = Router::new().nest_service("/rpc", mcp.clone());
            let api =
                api.route_service("/sse", mcp.clone()).route_service("/messages", mcp.clone());
            let app = Router::new().nest("/api", api).layer(Extension(Region("north")));
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let address = listener.local_addr().unwrap();
            tokio::spawn(axum::serve(listener, app).into_future());
            (address, mcp)
        });
        Self { address, mcp, release, runtime }
    }

    fn ask(&self, user: &str, message: Value) -> Response {
        Request::stateless(message).at(PATH).by(user).send(&self.address)
    }
}

#[test]
fn the_hook_says_who_calls_and_handlers_see_its_data_and_a_layers() {
    let app = App::start(Log::off());
    let who = || tool_call(1, "who", json!({}));
    assert_eq!(text(&app.ask("bo", who()).json()), "bo red north");

    let unknown = Request::stateless(who()).at(PATH).send(&app.address);
    assert_eq!((unknown.status, &*unknown.headers["www-authenticate"]), (401, "Bearer realm=app"));
    assert_eq!(app.ask("banned", who()).status, 403);
    let failed = app.ask("other", who());
    assert!(failed.status == 500 && !failed.body.contains("database"), "{}", failed.body);
    let foreign = Request::stateless(who()).at(PATH).by("bo").with("origin", "https://a.example");
    assert_eq!(foreign.send(&app.address).status, 403);
}

#[test]
fn a_session_is_its_callers_and_each_request_has_its_own_grant() {
    let app = App::start(Log::off());
    let opened = Request::post(initialize("2025-11-25")).at(PATH).by("ann").send(&app.address);
    let call = |user, tool| {
        let request = Request::post(old_call(1, tool, json!({}))).at(PATH).by(user);
        request.with("mcp-session-id", &opened.headers["mcp-session-id"]).send(&app.address)
    };
    assert_eq!(call("bo", "who").status, 404);
    assert_eq!(text(&call("ann reading", "who").json()), "ann red north");
    let stateless = app.ask("ann reading", tool_call(1, "job", json!({})));
    for denied in [call("ann reading", "job"), stateless] {
        assert_eq!((denied.status, &*denied.headers["www-authenticate"]), (403, NEEDS_WRITE));
    }
    assert_eq!(call("ann reading", "absent").failure(), (200, -32602));
}

#[test]
fn a_task_is_its_callers_and_shows_its_progress() {
    let app = App::start(Log::off());
    let ask = |user, mut message: Value| {
        let capabilities = json!({ "extensions": { "io.modelcontextprotocol/tasks": {} } });
        message["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] = capabilities;
        app.ask(user, message).json()
    };
    let task = ask("ann", tool_call(1, "job", json!({})))["result"]["taskId"].clone();
    let get = |user| ask(user, request(2, "tasks/get", json!({ "taskId": task })));
    assert_eq!(get("bo")["error"]["code"], -32602);
    assert!((0..1000).any(|_| get("ann")["result"]["statusMessage"] == "1 of 4: sorting"));
}

#[test]
fn the_older_transport_is_told_the_whole_path() {
    let app = App::start(Log::off());
    let mut stream = Request::new("GET", "/api/rpc/sse").by("ann").send(&app.address);
    let path = stream.event().unwrap()["data"].clone();
    assert!(path.starts_with("/api/rpc/messages?"), "{path}");
    let posted = Request::post(initialize("2024-11-05")).at(&path).by("ann").send(&app.address);
    assert_eq!(posted.status, 202);
    assert_eq!(stream.message().unwrap()["result"]["protocolVersion"], "2024-11-05");
}

#[test]
fn it_may_be_mounted_at_a_path_that_the_older_transport_uses() {
    let app = App::start(Log::off());
    for path in ["/api/sse", "/api/messages"] {
        let opened = Request::post(initialize("2025-11-25")).at(path).by("ann").send(&app.address);
        assert_eq!(opened.status, 200, "{path}: {}", opened.body);
        let request = Request::new("DELETE", path).by("ann");
        let request = request.with("mcp-session-id", &opened.headers["mcp-session-id"]);
        assert_eq!(request.send(&app.address).status, 200, "{path}");
    }
}

#[test]
fn a_shutdown_ends_subscriptions_finishes_calls_and_completes_the_capture() {
    let sandbox = Sandbox::new();
    let app = App::start(Log::file(sandbox.path("capture.jsonl")));
    Request::post(initialize("2025-11-25")).at(PATH).by("ann").send(&app.address);
    let mut changes = listen(1).at(PATH).by("ann").send(&app.address);
    let mut waiting = app.ask("ann", tool_call(2, "wait", json!({})));
    assert!(changes.message().is_some() && waiting.message().is_some());

    let mcp = app.mcp.clone();
    let shutdown = app.runtime.spawn(async move { timeout(TIMEOUT, mcp.shutdown()).await });
    assert_eq!(changes.messages().last().unwrap()["id"], 1);
    assert_eq!(app.ask("ann", tool_call(3, "who", json!({}))).status, 503);
    assert!(!shutdown.is_finished());
    app.release.notify_one();
    assert_eq!(text(&waiting.message().unwrap()), "released");
    app.runtime.block_on(shutdown).unwrap().unwrap();
    let capture = sandbox.read("capture.jsonl");
    assert!(capture.contains("released") && capture.contains("the server was stopped"));
    assert!(!tracing::dispatcher::has_been_set());
}

#[test]
fn a_server_of_its_own_reports_its_address_publishes_and_stops() {
    let ((report, address), (stop, stopped)) = (oneshot::channel(), oneshot::channel::<()>());
    let runtime = Runtime::new().unwrap();
    let until = async |address| {
        report.send(address).unwrap();
        let _ = stopped.await;
    };
    let serving =
        runtime.spawn(server(&Arc::default()).serve_http_until(options(), Log::off(), until));
    let address: SocketAddr = address.blocking_recv().unwrap();
    let document = Request::new("GET", "/.well-known/about").send(&address);
    assert_eq!(document.json(), json!({ "path": "/.well-known/about" }));
    assert_eq!(Request::new("GET", "/.well-known/other").send(&address).status, 401);
    drop(stop);
    runtime.block_on(async { timeout(TIMEOUT, serving).await }).unwrap().unwrap().unwrap();
}

#[tokio::test]
async fn a_server_that_cannot_listen_starts_nothing() {
    let taken = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let task = Background::new(|_| -> Pending<()> { panic!("the background task was started") });
    let server = Server::builder("test", "1").with(task).build().unwrap();
    let options = HttpOptions::new(taken.local_addr().unwrap());
    let error = server.serve_http_until(options, Log::off(), async |_| {}).await.unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::AddrInUse);
}
