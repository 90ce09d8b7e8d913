//! What a library server's results are on the wire, in each revision.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use mcp_loupe::{
    Builder, Call, Extension, Log, Method, NoArgs, Output, Revision, Server, Tool, bind,
    extensions::Tasks,
};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json, value::RawValue};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};

use crate::support::request;

const TIMEOUT: Duration = Duration::from_secs(60);
const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";

/// A client that sees each reply as text.
struct Wire {
    stream: BufReader<DuplexStream>,
    revision: Revision,
}

impl Wire {
    async fn open(revision: Revision, extension: impl Extension) -> Self {
        let server = Server::builder("test", "1").with(extension).build().unwrap();
        let (ours, theirs) = tokio::io::duplex(1 << 16);
        let (input, output) = tokio::io::split(theirs);
        tokio::spawn(server.serve(input, output, Log::off()));
        let mut wire = Self { stream: BufReader::new(ours), revision };
        if revision.has_handshake() {
            wire.ask("initialize", json!({ "protocolVersion": revision })).await;
        }
        wire
    }

    /// The line that answers a request. A stateless one declares the tasks extension.
    async fn ask(&mut self, method: &str, params: Value) -> String {
        let mut message = request(1, method, params.clone());
        if self.revision.has_handshake() {
            message["params"] = params;
        } else {
            message["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] =
                json!({ "extensions": { "io.modelcontextprotocol/tasks": {} } });
        }
        self.stream.write_all(format!("{message}\n").as_bytes()).await.unwrap();
        let mut line = String::new();
        let read = tokio::time::timeout(TIMEOUT, self.stream.read_line(&mut line));
        read.await.unwrap().unwrap();
        line
    }

    /// The result, which must be spelled as a value would be: compact, and with no key repeated.
    async fn result(&mut self, method: &str, params: Value) -> Value {
        let line = self.ask(method, params).await;
        let mut reply: Value = serde_json::from_str(&line).unwrap();
        assert_eq!(reply.to_string().replace('\u{2028}', r"\u2028"), line.trim_end());
        reply["result"].take()
    }

    async fn call(&mut self) -> Value {
        self.result("tools/call", json!({ "name": "t" })).await
    }
}

/// A tool named `t` that always gives this output.
fn tool(output: Output) -> Tool {
    Tool::new("t", "", move |_: NoArgs, _| std::future::ready(Ok(output.clone())))
}

/// The result, with the members that the stateless revision adds to each.
fn complete(mut result: Value, revision: Revision) -> Value {
    if !revision.has_handshake() {
        result["resultType"] = "complete".into();
        result["_meta"][SERVER_INFO] = json!({ "name": "test", "version": "1" });
    }
    result
}

/// A tool's result of one text block.
fn tool_result(text: &str, structured: Option<&Value>) -> Value {
    let mut result = json!({ "content": [{ "type": "text", "text": text }] });
    if let Some(structured) = structured {
        result["structuredContent"] = structured.clone();
    }
    result
}

#[derive(Serialize, JsonSchema)]
struct Reading {
    place: &'static str,
    celsius: f32,
}

const READING: Reading = Reading { place: "a \"b\"\n\u{2028}", celsius: 21.1 };

fn reading() -> Value {
    json!({ "place": READING.place, "celsius": 21.1 })
}

#[tokio::test]
async fn a_struct_is_text_and_from_2025_06_18_structured_content_too() {
    for revision in Revision::ALL {
        let mut wire =
            Wire::open(revision, Tool::new("t", "", async |_: NoArgs, _| Ok(READING))).await;
        let structured = (revision >= Revision::V2025_06_18).then(reading);
        let expected = tool_result(&reading().to_string(), structured.as_ref());
        assert_eq!(wire.call().await, complete(expected, revision));
    }
}

#[tokio::test]
async fn structured_content_that_a_revision_cannot_carry_is_text_unless_there_is_some() {
    let contents = [(reading(), Revision::V2025_06_18), (json!([1, 2]), Revision::V2026_07_28)];
    for (content, since) in contents {
        for revision in Revision::ALL {
            let structured = (revision >= since).then_some(&content);
            let with_text = tool(Output::from("Mild.").structured(content.clone()));
            let result = Wire::open(revision, with_text).await.call().await;
            assert_eq!(result, complete(tool_result("Mild.", structured), revision));

            let alone = tool(Output::default().structured(content.clone()));
            let expected = match structured {
                Some(content) => json!({ "content": [], "structuredContent": content }),
                None => tool_result(&content.to_string(), None),
            };
            let result = Wire::open(revision, alone).await.call().await;
            assert_eq!(result, complete(expected, revision));
        }
    }
}

#[tokio::test]
async fn a_task_keeps_structured_content_for_its_result() {
    struct AsTask(Output);

    impl Extension for AsTask {
        fn extend(self, server: Builder) -> Builder {
            let tasks = Tasks::default();
            let run = bind(&(tasks.clone(), self.0), |(tasks, output), _: NoArgs, call: Call| {
                tasks.run(call, async |_| Ok(output))
            });
            server.with(tasks).with(Tool::new("t", "", run))
        }
    }

    for (output, text) in [
        (Output::json(READING).unwrap(), reading().to_string()),
        (Output::from("Mild.").structured(reading()), "Mild.".into()),
    ] {
        let mut wire = Wire::open(Revision::LATEST, AsTask(output)).await;
        let mut task = wire.call().await;
        assert!(task["resultType"] == "task" && task.get("structuredContent").is_none(), "{task}");
        let deadline = Instant::now() + TIMEOUT;
        while task["status"] == "working" && Instant::now() < deadline {
            task = wire.result("tasks/get", json!({ "taskId": task["taskId"] })).await;
        }
        let mut expected = tool_result(&text, Some(&reading()));
        expected["resultType"] = "complete".into();
        assert_eq!(task["result"], expected);
    }
}

#[tokio::test]
async fn a_result_keeps_its_own_meta_and_type_and_gets_what_it_lacks() {
    let meta = json!({ "_meta": { "com.example/trace": 7 } });
    for revision in Revision::ALL {
        let echo = Method::new("echo", async |params: Value, _| Ok(params["result"].clone()));
        let mut wire = Wire::open(revision, echo).await;
        for own in [json!({}), meta.clone(), json!({ "resultType": "com.example/draft" })] {
            let mut expected = complete(own.clone(), revision);
            if let Some(kind) = own.get("resultType") {
                expected["resultType"] = kind.clone();
            }
            if revision.has_handshake() {
                expected.as_object_mut().unwrap().remove("resultType");
            }
            assert_eq!(wire.result("echo", json!({ "result": own })).await, expected);
        }
    }
}

#[tokio::test]
async fn json_text_inside_a_value_goes_on_one_line_and_keeps_its_numbers() {
    let pretty = "{\r\n  \"n\": 1234567890123456789012,\n  \"s\": \"a b\"\n}";
    let value = BTreeMap::from([("raw", RawValue::from_string(pretty.into()).unwrap())]);
    let compact = r#"{"raw":{"n":1234567890123456789012,"s":"a b"}}"#;
    for revision in Revision::ALL {
        let mut wire = Wire::open(revision, tool(Output::json(&value).unwrap())).await;
        let line = wire.ask("tools/call", json!({ "name": "t" })).await;
        let reply: Value = serde_json::from_str(&line).unwrap();
        assert_eq!(reply["result"]["content"][0]["text"], compact);
        let is_structured = line.contains(&format!(r#""structuredContent":{compact}"#));
        assert_eq!(is_structured, revision >= Revision::V2025_06_18, "{line}");
    }
}
