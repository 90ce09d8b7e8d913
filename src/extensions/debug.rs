//! Tells a client what it really sent, and what was wrong with it.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{
    Access, Builder, Call, Capability, Extension, Method, NoArgs, Output, Resource, Result, Tool,
};

const ONLY_THIS_REQUEST: &str = "Callers cannot be told apart on stateless HTTP, so this is only \
    the current request. Use stdio or a session to see more, or read the server's capture.";

/// A larger report is not indented, which can make deeply nested JSON a hundred times as long.
const MAX_INDENTED_BYTES: usize = 64 << 10;

/// The tools `echo` and `inspect_request`, the resources `loupe://traffic` and `loupe://findings`,
/// and the method `loupe/traffic`. A caller sees only its own traffic.
///
/// ```
/// let server = mcp_loupe::Server::builder("mine", "1.0.0").with(mcp_loupe::extensions::Debugging);
/// ```
pub struct Debugging;

#[derive(Deserialize, JsonSchema)]
struct Echo {
    /// The text to send back.
    message: String,
}

impl Extension for Debugging {
    fn extend(self, server: Builder) -> Builder {
        let echo =
            Tool::new("echo", "Returns the message as it came.", |Echo { message }, _| async {
                Ok(message)
            });
        let inspect = Tool::new(
            "inspect_request",
            "Shows this very request as the server received it: envelope, protocol revision, \
             client capabilities and HTTP headers.",
            inspect_request,
        );
        let traffic = "Your recent messages and the server's, as recorded.";
        let findings = "What the linter found in your recent messages.";
        let method = Method::new("loupe/traffic", async |_: NoArgs, call| Ok(report(&call).await));
        server
            .with(Capability::new("dev.mcp-loupe/traffic", Map::new()))
            .with(echo.read_only())
            .with(inspect.read_only())
            .with(resource("traffic", "entries", traffic))
            .with(resource("findings", "findings", findings))
            .with(method.access(Access::Anyone))
    }
}

async fn inspect_request(_: NoArgs, call: Call) -> Result<Output> {
    let entry = call.masked_entry();
    let envelope: Value =
        serde_json::from_str(entry["raw"].as_str().unwrap_or_default()).unwrap_or_default();
    let report = json!({
        "revision": call.revision(),
        "client": entry["client"],
        "capabilities": entry["capabilities"],
        "caller": call.caller(),
        "headers": entry["http"]["headers"],
        "envelope": envelope,
        "raw": entry["raw"],
    });
    Ok(Output::from(readable(&report)).structured(report))
}

/// A resource that shows one member of the report.
fn resource(name: &str, member: &'static str, description: &str) -> Resource {
    Resource::new(format!("loupe://{name}"), name, move |_: NoArgs, call| async move {
        let mut report = report(&call).await;
        report.retain(|key, _| key == member || key == "note");
        Ok(readable(&report.into()))
    })
    .set("description", description)
    .set("mimeType", "application/json")
    .access(Access::Anyone)
}

async fn report(call: &Call) -> Map<String, Value> {
    let mut report = Map::new();
    let entries = call.recent_traffic().await.unwrap_or_else(|| {
        report.insert("note".into(), ONLY_THIS_REQUEST.into());
        vec![call.masked_entry()]
    });
    let findings = entries.iter().filter_map(|entry| entry["findings"].as_array()).flatten();
    report.insert("findings".into(), findings.cloned().collect());
    report.insert("entries".into(), entries.into());
    report
}

fn readable(report: &Value) -> String {
    let compact = report.to_string();
    if compact.len() > MAX_INDENTED_BYTES { compact } else { format!("{report:#}") }
}
