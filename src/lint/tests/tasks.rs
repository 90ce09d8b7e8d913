//! Both kinds of task, from their creation to their results.

use serde_json::{Value, json};

use super::{Setting::*, script::expect};

const LIST: &str = r#"client: {"id":0,"method":"tools/list"}"#;
const LISTED: &str = r#"server: {"id":0,"result":{"tools":[{"name":"a","description":"Adds.","inputSchema":{"type":"object","properties":{}},"outputSchema":{"type":"object","required":["sum"]},"execution":{"taskSupport":"optional"}}]}}"#;
const STEP: &str =
    r#"server: {"method":"notifications/progress","params":{"progressToken":1,"progress":1}}"#;

fn task(status: &str, more: Value) -> Value {
    let time = "2026-01-01T09:00:00Z";
    let mut task = json!({ "taskId": "t", "status": status, "createdAt": time, "lastUpdatedAt": time, "ttl": null, "ttlMs": null });
    more.as_object().into_iter().flatten().for_each(|(key, value)| task[key] = value.clone());
    task
}

fn exchange(id: u8, method: &str, params: Value, result: Value) -> Vec<String> {
    vec![
        format!(r#"client: {{"id":{id},"method":"{method}","params":{params}}}"#),
        format!(r#"server: {{"id":{id},"result":{result}}}"#),
    ]
}

/// Lists a tool, calls it as a task of 2025-11-25, and goes on with `rest`.
#[track_caller]
fn expect_old(rest: &[Vec<String>], expected: &[&str]) {
    let params = json!({ "name": "a", "task": {}, "_meta": { "progressToken": 1 } });
    let call = exchange(1, "tools/call", params, json!({ "task": task("working", json!({})) }));
    let lines = [LIST, LISTED]
        .into_iter()
        .chain(call.iter().chain(rest.iter().flatten()).map(String::as_str));
    expect(Session, &Vec::from_iter(lines), expected);
}

fn ask(id: u8, method: &str, status: &str) -> Vec<String> {
    exchange(id, method, json!({ "taskId": "t" }), task(status, json!({})))
}

#[test]
fn the_result_of_a_task_is_held_to_its_tool() {
    let result = |mut result: Value| {
        result["_meta"] = json!({ "io.modelcontextprotocol/related-task": { "taskId": "t" } });
        [exchange(2, "tasks/result", json!({ "taskId": "t" }), result)]
    };
    let text = json!([{ "type": "text", "text": "1" }]);
    expect_old(&result(json!({ "content": text, "structuredContent": { "sum": 1 } })), &[]);
    expect_old(&result(json!({ "content": text, "isError": true })), &[]);
    expect_old(&result(json!({ "content": "1" })), &["server Error wrong-type"]);
    expect_old(
        &result(json!({ "content": text, "structuredContent": {} })),
        &["server Error invalid-output"],
    );
    expect_old(
        &result(json!({ "content": text, "structuredContent": {}, "isError": true })),
        &["server Warning invalid-output"],
    );
}

#[test]
fn a_task_that_has_ended_stays_so() {
    let ended = ask(2, "tasks/get", "completed");
    let revived = ask(3, "tasks/get", "working");
    expect_old(&[ended.clone(), revived.clone()], &["server Error task-ended-twice"]);
    expect_old(&[revived[..1].to_vec(), ended.clone(), revived[1..].to_vec()], &[]);
    expect_old(
        &[ended.clone(), ask(3, "tasks/cancel", "completed")],
        &["server Error wrong-task-status"],
    );
    expect_old(&[vec![STEP.into()], ended.clone()], &[]);
    expect_old(&[ended, vec![STEP.into()]], &["server Error stray-progress"]);
}

#[test]
fn a_task_of_the_extension_is_held_to_its_client_its_questions_and_its_tool() {
    let meta = json!({ "io.modelcontextprotocol/clientCapabilities": { "roots": {}, "extensions": { "io.modelcontextprotocol/tasks": {} } } });
    let get = |id, status, more| {
        exchange(id, "tasks/get", json!({ "taskId": "t", "_meta": meta }), task(status, more))
    };
    let update = |answer| {
        exchange(
            9,
            "tasks/update",
            json!({ "taskId": "t", "_meta": meta, "inputResponses": { "q": answer } }),
            json!({}),
        )
    };
    let roots =
        get(2, "input_required", json!({ "inputRequests": { "q": { "method": "roots/list" } } }));
    let form = json!({ "method": "elicitation/create", "params": { "message": "m", "requestedSchema": { "type": "object", "properties": {} } } });
    let form = get(3, "input_required", json!({ "inputRequests": { "q": form } }));
    for (rest, expected) in [
        (vec![roots.clone(), update(json!({ "roots": [] }))], &[][..]),
        (vec![roots.clone(), update(json!({}))], &["client Error missing-field"]),
        (vec![roots, form], &["server Error unsupported-feature", "server Error wrong-task-id"]),
        (
            vec![get(2, "completed", json!({ "result": { "content": [] } }))],
            &["server Error invalid-output"],
        ),
        (
            vec![get(2, "failed", json!({ "error": { "message": "no" } }))],
            &["server Error missing-field"],
        ),
        (vec![get(2, "working", json!({ "taskId": "other" }))], &["server Error wrong-task-id"]),
        (vec![ask(2, "tasks/get", "working")], &["server Error invalid-request-served"]),
    ] {
        let created = task("working", json!({ "resultType": "task" }));
        let call = exchange(1, "tools/call", json!({ "name": "a", "_meta": meta }), created);
        let lines = [LIST, LISTED]
            .into_iter()
            .chain(call.iter().chain(rest.iter().flatten()).map(String::as_str));
        expect(Stateless, &Vec::from_iter(lines), expected);
    }
}
