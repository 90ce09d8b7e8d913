//! The library as its users meet it: through the public API and the in-process client.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::Relaxed},
};

use mcp_loupe::{
    Call, Caller, Client, Error, Extension, Gate, Input, Log, Method, NoArgs, Notification, Prompt,
    Resource, Result, Revision, Server, Tool, bind,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::support::{Sandbox, request};

#[expect(dead_code, reason = "its `main` is not run here")]
#[path = "../../examples/tracker/main.rs"]
mod tracker;

fn server(extension: impl Extension) -> Server {
    Server::builder("test", "1").with(extension).build().unwrap()
}

async fn refusal(client: &Client, arguments: Value) -> String {
    client.call::<Value>("t", arguments).await.unwrap_err().to_string()
}

#[derive(Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
struct Paging {
    #[schemars(range(max = 13))]
    limit: Option<u32>,
}

#[derive(Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Shape {
    Circle { radius: f64 },
    Label { text: String },
}

#[derive(Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
struct Drawing {
    #[serde(flatten)]
    paging: Paging,
    shapes: Vec<Shape>,
    extra: Option<Shape>,
}

#[tokio::test]
async fn arguments_that_break_the_schema_are_named_and_never_quoted() {
    let client = Client::new(&server(Tool::new("t", "", async |it: Drawing, _| Ok(it))));
    for (arguments, fault) in [
        (json!({}), "shapes is required"),
        (json!({ "shapes": [], "limit": 200 }), "limit is greater than the maximum of 13"),
        (json!({ "shapes": [], "limit": "s3cret" }), "limit must be an integer, not a string"),
        (
            json!({ "shapes": [{ "kind": "s3cret" }] }),
            r#"shapes[0].kind must be one of "circle", "label""#,
        ),
        (json!({ "shapes": [{ "kind": "label" }] }), "shapes[0].text is required"),
        (json!({ "shapes": [7] }), "shapes[0] must be an object, not a number"),
        (
            json!({ "shapes": [], "extra": { "kind": "label", "text": 1 } }),
            "extra.text must be a string, not a number",
        ),
    ] {
        assert_eq!(
            refusal(&client, arguments).await,
            format!("Invalid arguments: arguments.{fault}.")
        );
    }
    assert!(refusal(&client, json!({ "shapes": "[]" })).await.contains("encoded twice"));
    let shapes = vec![Shape::Circle { radius: 1.5 }];
    let drawing = Drawing { paging: Paging { limit: None }, shapes, extra: None };
    assert_eq!(client.call::<Drawing>("t", &drawing).await.unwrap(), drawing);
}

#[tokio::test]
async fn a_schema_that_is_made_at_run_time_holds_and_a_broken_one_is_a_mistake() {
    let tool = |stage: Value| {
        let schema = json!({ "type": "object", "properties": { "stage": stage } });
        Tool::new("t", "", async |_: Value, _| Ok(())).set("inputSchema", schema)
    };
    let client = Client::new(&server(tool(json!({ "enum": ["dev", "staging"] }))));
    client.call::<()>("t", json!({ "stage": "dev" })).await.unwrap();
    let fault = refusal(&client, json!({ "stage": "prod" })).await;
    assert!(fault.ends_with(r#"arguments.stage must be one of "dev", "staging"."#), "{fault}");
    assert!(Server::builder("test", "1").with(tool(json!({ "type": 7 }))).build().is_err());
}

#[tokio::test]
async fn the_output_follows_from_the_type_in_every_revision() -> Result<()> {
    let server = Server::builder("test", "1")
        .with(Tool::new("struct", "", async |_: NoArgs, _| Ok(Paging { limit: Some(1) })))
        .with(Tool::new("tagged", "", async |shape: Shape, _| Ok(shape)))
        .with(Tool::new("text", "", async |_: NoArgs, _| Ok("7")))
        .with(Tool::new("vec", "", async |_: NoArgs, _| Ok(vec![1, 2])))
        .build()?;
    let listed: Value = Client::new(&server).request("tools/list", ()).await?;
    let has_schema = [0, 1, 2, 3].map(|at| listed["tools"][at]["outputSchema"]["type"] == "object");
    assert_eq!(has_schema, [true, true, false, false]);
    for revision in Revision::ALL {
        let (client, label) =
            (Client::new(&server).revision(revision), Shape::Label { text: "a".into() });
        assert_eq!(client.call::<Paging>("struct", ()).await?, Paging { limit: Some(1) });
        assert_eq!(client.call::<Shape>("tagged", &label).await?, label);
        assert_eq!(client.call::<String>("text", ()).await?, "7");
        assert_eq!(client.call::<Vec<u8>>("vec", ()).await?, [1, 2]);
    }
    Ok(())
}

#[tokio::test]
async fn prompts_and_templates_parse_numbers_and_leave_strings_alone() -> Result<()> {
    #[derive(Debug, Deserialize, JsonSchema)]
    #[expect(dead_code, reason = "only shown")]
    struct Page {
        name: String,
        #[schemars(range(max = 13))]
        number: u32,
        draft: Option<bool>,
    }
    let show = async |page: Page, _| Ok(format!("{page:?}"));
    let server = Server::builder("test", "1").with(Prompt::new("p", "", show));
    let client =
        Client::new(&server.with(Resource::new("a://{name}/{number}", "r", show)).build()?);
    let shown = r#"Page { name: "007", number: 7, draft: None }"#;
    assert_eq!(client.read::<String>("a://007/007").await?, shown);
    assert_eq!(client.read::<String>("a://b/c").await.unwrap_err().code(), -32602);
    let get = |number| {
        let arguments = json!({ "name": "007", "number": number, "draft": "" });
        client.request::<Value>("prompts/get", json!({ "name": "p", "arguments": arguments }))
    };
    assert_eq!(get("7").await?["messages"][0]["content"]["text"], shown);
    assert_eq!(get("200").await.unwrap_err().data().unwrap()["path"], "params.arguments.number");
    Ok(())
}

#[tokio::test]
async fn a_prompt_parses_flattened_numbers_and_takes_a_blank_for_absent() -> Result<()> {
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Search {
        text: String,
        #[serde(default)]
        page: u32,
        exact: bool,
        #[serde(flatten)]
        paging: Paging,
    }
    let show = async |search: Search, _| Ok(json!(search).to_string());
    let client = Client::new(&server(Prompt::new("p", "", show)));
    let get = |exact| {
        let arguments = json!({ "text": "5", "page": " ", "exact": exact, "limit": "5" });
        client.request::<Value>("prompts/get", json!({ "name": "p", "arguments": arguments }))
    };
    let shown = r#"{"text":"5","page":0,"exact":true,"limit":5}"#;
    assert_eq!(get("true").await?["messages"][0]["content"]["text"], shown);
    let error = get("").await.unwrap_err().to_string();
    assert!(error.contains("arguments.exact is required"), "{error}");
    Ok(())
}

#[tokio::test]
async fn any_error_converts_with_its_secrets_masked() -> anyhow::Result<()> {
    const TEXT: &str = "cannot reach postgres://app:k3Jx9vQ2mZp7@db/main";
    let failures: [fn() -> Result<()>; 5] = [
        || Err(anyhow::anyhow!(TEXT))?,
        || Err(Box::<dyn std::error::Error>::from(TEXT))?,
        || Err(Box::<dyn std::error::Error + Send + Sync>::from(TEXT))?,
        || Err(std::io::Error::other(TEXT))?,
        || Err(Error::internal(TEXT)),
    ];
    for (index, fail) in failures.into_iter().enumerate() {
        let client =
            Client::new(&server(Tool::new("t", "", move |_: NoArgs, _| async move { fail() })));
        client.request::<Value>("tools/list", ()).await?;
        let sent = refusal(&client, json!({})).await;
        assert!(!sent.contains("k3Jx9") && sent.contains("cannot reach") == (index < 4), "{sent}");
    }
    Ok(())
}

#[tokio::test]
async fn a_gate_stops_a_notification() -> Result<()> {
    let wiped = Arc::new(AtomicU32::new(0));
    let wipe = bind(&wiped, async |wiped: Arc<AtomicU32>, _: Value, _| {
        wiped.fetch_add(1, Relaxed);
        Ok(())
    });
    let gate = Gate::new(async |call: Call| match call.id() {
        None if call.params::<Value>()?["key"] != "right" => Err(Error::forbidden("No key")),
        _ => Ok(None),
    });
    let server = Server::builder("test", "1").with(gate).with(Notification::new("wipe", wipe));
    let client = Client::new(&server.build()?);
    for (key, count) in [("wrong", 0), ("right", 1)] {
        client.notify("wipe", json!({ "key": key })).await?;
        client.request::<Value>("tools/list", ()).await?;
        assert_eq!(wiped.load(Relaxed), count);
    }
    Ok(())
}

#[tokio::test]
async fn a_question_that_has_changed_is_asked_again() -> Result<()> {
    for revision in [Revision::V2025_06_18, Revision::LATEST] {
        let oldest = Arc::new(AtomicU32::new(2));
        let delete = bind(&oldest, async |oldest: Arc<AtomicU32>, _: NoArgs, call: Call| {
            let id = oldest.load(Relaxed);
            Ok(call.elicit::<NoArgs>("sure", &format!("Delete issue {id}?"))?.map(|_| id))
        });
        let server = server(Tool::new("t", "", delete));
        let client = Client::new(&server).revision(revision).on_elicit(move |question| {
            oldest.store(3, Relaxed);
            (question["message"] == "Delete issue 2?").then(|| json!({}))
        });
        assert_eq!(client.call::<Option<u32>>("t", ()).await?, None);

        let unasked = json!({ "name": "t", "inputResponses": { "sure": { "action": "accept" } } });
        assert_eq!(client.request::<Value>("tools/call", unasked).await?["content"], json!([]));
    }
    Ok(())
}

#[tokio::test]
async fn the_client_plays_the_user_the_model_and_the_roots() -> Result<()> {
    let ask = async |_: NoArgs, call: Call| {
        let sample = Input::sample("One?", 9).assistant("1").user("Two?").system("Count.");
        let answers = call.ask([("model", sample), ("roots", Input::roots())])?;
        call.progress(1.0, None, "asked").await;
        let limit = call.elicit::<Paging>("paging", "How many?")?.and_then(|it| it.limit);
        Ok(json!([answers["model"]["content"]["text"], answers["roots"]["roots"][0]["uri"], limit]))
    };
    let client = Client::new(&server(Tool::new("t", "", ask)))
        .on_sample(|params| format!("{} {}", params["systemPrompt"], params["messages"][1]["role"]))
        .roots(&["file:///work"])
        .on_elicit(|_| Some(json!({ "limit": 5 })));
    let answers: Value = client.call("t", ()).await?;
    assert_eq!(answers, json!([r#""Count." "assistant""#, "file:///work", 5]));
    assert_eq!(client.notifications()[0]["params"]["message"], "asked");
    let client = client.on_elicit(|_| Some(json!({ "limit": 200 })));
    assert!(refusal(&client, json!({})).await.contains("content.limit is greater"));
    Ok(())
}

#[tokio::test]
async fn tools_come_and_go_and_clients_are_told() -> Result<()> {
    let server = Server::builder("test", "1").live_tools().build()?;
    let client = Client::new(&server).revision(Revision::V2025_11_25);
    let tool = || Tool::new("t", "", async |_: NoArgs, _| Ok(1));
    assert!(refusal(&client, json!({})).await.contains("Unknown tool"));
    server.changes().add_tool(tool())?;
    assert!(server.changes().add_tool(tool()).is_err());
    assert_eq!(client.call::<u8>("t", ()).await?, 1);
    assert_eq!(Client::new(&server).request::<Value>("tools/list", ()).await?["ttlMs"], 0);
    assert!(server.changes().remove_tool("t") && !server.changes().remove_tool("t"));
    assert!(refusal(&client, json!({})).await.contains("Unknown tool"));
    let changed = json!("notifications/tools/list_changed");
    let methods = client.notifications().into_iter().map(|mut it| it["method"].take());
    assert_eq!(Vec::from_iter(methods), [changed.clone(), changed]);
    Ok(())
}

#[tokio::test]
async fn any_reader_and_writer_is_served_as_the_caller() -> Result<()> {
    let who =
        Method::new("who", async |_: NoArgs, call: Call| Ok(json!({ "name": call.caller() })));
    let (request, mut output) = (request(1, "who", json!({})).to_string(), Vec::new());
    server(who)
        .as_caller(Caller::new("ann"))
        .serve(request.as_bytes(), &mut output, Log::off())
        .await?;
    assert_eq!(serde_json::from_slice::<Value>(&output)?["result"]["name"], "ann");
    Ok(())
}

#[test]
fn fixtures_run_as_a_caller_report_as_a_value_and_are_updated() {
    let who =
        Method::new("who", async |_: NoArgs, call: Call| Ok(json!({ "name": call.caller() })));
    let server = server(who);
    let [ann, bo] = ["ann", "bo"].map(|name| server.as_caller(Caller::new(name)));
    let result = json!({ "name": "ann", "resultType": "complete", "_meta": "[match:*]" });
    let reply =
        json!({ "from": "server", "message": { "jsonrpc": "2.0", "id": 1, "result": result } });
    let request = json!({ "from": "client", "message": request(1, "who", json!({})) });
    let sandbox = Sandbox::new();
    let file = sandbox.write("who.jsonl", format!("{request}\n{reply}\n"));

    ann.replay(&file);
    let failed = bo.try_replay(&file);
    let report = failed.to_string();
    assert!(
        failed.failed[0].0 == file && report.contains("bo") && !report.contains("--"),
        "{report}"
    );
    assert_eq!(bo.update_fixtures(&file).updated, std::slice::from_ref(&file));
    assert_eq!(bo.try_replay(&file).passed, [file]);
    assert_eq!(bo.try_replay(sandbox.path("absent")).failed.len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn check_finds_nothing_in_the_tracker() -> Result<()> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/mcp", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, tracker::app("ann=5d1f0c7be2a94f63")?.0).into_future());
    let key = "Authorization: Bearer 5d1f0c7be2a94f63";
    let ran = Sandbox::new().run(&["check", "--url", &url, "--header", key]);
    assert!(ran.status == Some(0) && ran.stdout.contains("0 errors and 0 warnings"), "{ran:?}");
    Ok(())
}
