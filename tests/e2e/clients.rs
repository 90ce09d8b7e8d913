//! Real clients: the official Rust SDK in both eras, and rust-mcp-sdk's own.

use std::collections::HashMap;

use async_trait::async_trait;
use rmcp::{
    model::{CallToolRequestParams, ProtocolVersion},
    service::{ClientLifecycleMode, ClientServiceExt},
    transport::TokioChildProcess,
};
use rust_mcp_sdk::{
    ClientDetails, McpClient, StdioTransport, TransportOptions,
    mcp_client::{
        ClientHandlerCore, McpClientOptions, ToMcpClientHandlerCore, client_runtime_core,
    },
    schema::{
        Implementation, NotificationFromServer, ResultFromClient, RpcError, ServerJsonrpcRequest,
    },
};
use serde_json::{from_value, json};

use crate::support::{BINARY, Sandbox};

async fn rmcp_saves_and_reads_a_note(lifecycle: ClientLifecycleMode, revision: &str) {
    let sandbox = Sandbox::new();
    let command =
        tokio::process::Command::from(sandbox.command(&["serve", "-q", "--log", "capture.jsonl"]));
    let client =
        ().serve_with_lifecycle(TokioChildProcess::new(command).unwrap(), lifecycle).await.unwrap();
    assert!(client.list_all_tools().await.unwrap().iter().any(|tool| tool.name == "add_note"));
    for (tool, arguments, text) in [
        ("add_note", json!({ "title": "From rmcp", "body": "Hello" }), "Saved from-rmcp."),
        ("read_note", json!({ "title": "from RMCP" }), "Hello"),
        ("inspect_request", json!({}), revision),
    ] {
        let params =
            CallToolRequestParams::new(tool).with_arguments(from_value(arguments).unwrap());
        let result = json!(client.call_tool(params).await.unwrap());
        assert!(result["content"][0]["text"].as_str().unwrap().contains(text), "{result}");
    }
    assert!(
        client
            .list_all_resources()
            .await
            .unwrap()
            .iter()
            .any(|note| note.uri == "notes:///from-rmcp")
    );
    client.cancel().await.unwrap();
    let check = sandbox.run(&["check", "capture.jsonl"]);
    assert_eq!(check.status, Some(0), "{check:?}");
}

#[tokio::test]
async fn rmcp_with_a_handshake() {
    rmcp_saves_and_reads_a_note(ClientLifecycleMode::Initialize, "2025-11-25").await;
}

#[tokio::test]
async fn rmcp_without_one() {
    let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
    rmcp_saves_and_reads_a_note(ClientLifecycleMode::Discover { preferred_versions }, "2026-07-28")
        .await;
}

struct Silent;

#[async_trait]
impl ClientHandlerCore for Silent {
    async fn handle_request(
        &self,
        _: ServerJsonrpcRequest,
        _: &dyn McpClient,
    ) -> Result<ResultFromClient, RpcError> {
        Err(RpcError::method_not_found())
    }

    async fn handle_notification(
        &self,
        _: NotificationFromServer,
        _: &dyn McpClient,
    ) -> Result<(), RpcError> {
        Ok(())
    }

    async fn handle_error(&self, _: &RpcError, _: &dyn McpClient) -> Result<(), RpcError> {
        Ok(())
    }
}

#[tokio::test]
async fn the_client_handler_core_of_rust_mcp_sdk() {
    let sandbox = Sandbox::new();
    let environment: HashMap<_, _> = (sandbox.command(&[]).get_envs())
        .filter_map(|(name, value)| Some((name.to_str()?.to_owned(), value?.to_str()?.to_owned())))
        .collect();
    let transport = StdioTransport::create_with_server_launch(
        BINARY,
        vec!["serve".into()],
        Some(environment),
        TransportOptions::default(),
    );
    let client_info =
        Implementation { name: "test".into(), version: "1".into(), ..Default::default() };
    let details = ClientDetails { client_info, capabilities: Default::default() };
    let client = client_runtime_core::create_client(McpClientOptions::new(
        details,
        transport.unwrap(),
        Silent.to_mcp_client_handler(),
    ));
    client.clone().start().await.unwrap();

    assert!(
        client.request_tool_list(None).await.unwrap().tools.iter().any(|tool| tool.name == "echo")
    );
    let params = json!({ "name": "echo", "arguments": { "message": "hi" }, "_meta": rust_mcp_sdk::schema::RequestMetaObject::default() });
    let result = client.call_tool(from_value(params).unwrap()).await.unwrap();
    assert_eq!(json!(result.content), json!([{ "type": "text", "text": "hi" }]));
    client.shut_down().await.unwrap();
}
