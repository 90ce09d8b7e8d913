//! Sampling with tools, visits to a URL, and rounds of input.

use serde_json::{Value, json};

use super::{
    Setting::*,
    script::{expect, handshake},
};

#[test]
fn tool_uses_and_results_pair_up_in_the_right_roles() {
    let using = json!({ "type": "tool_use", "id": "u", "name": "a", "input": {} });
    let result = json!({ "type": "tool_result", "toolUseId": "u", "content": [] });
    let text = json!({ "type": "text", "text": "hi" });
    let said = |role, content: &Value| json!({ "role": role, "content": content });
    let fault = &["server Error unbalanced-tool-use"][..];
    for (messages, expected) in [
        (vec![said("assistant", &json!([text, using])), said("user", &json!([result]))], &[][..]),
        (vec![said("user", &result)], fault),
        (vec![said("assistant", &using), said("assistant", &result)], fault),
        (vec![said("user", &using), said("user", &result)], fault),
        (vec![said("assistant", &using), said("user", &json!([result, text]))], fault),
    ] {
        let params = json!({ "maxTokens": 9, "messages": messages });
        let ask =
            format!(r#"server: {{"id":1,"method":"sampling/createMessage","params":{params}}}"#);
        expect(
            Session,
            &[&ask, r#"client: {"id":1,"error":{"code":-1,"message":"no"}}"#],
            expected,
        );
    }
}

#[test]
fn a_visit_may_be_asked_for_in_an_error_but_only_of_a_client_that_makes_them() {
    let lines = [
        r#"client: {"id":1,"method":"tools/call","params":{"name":"a"}}"#,
        r#"server: {"id":1,"error":{"code":-32042,"message":"m","data":{"elicitations":[{"mode":"url","elicitationId":"e","url":"https://example.com","message":"m"}]}}}"#,
        r#"server: {"method":"notifications/elicitation/complete","params":{"elicitationId":"e"}}"#,
    ];
    expect(Session, &lines, &[]);
    let [open, accept] = handshake("2025-11-25");
    let opening = [&open, &accept, r#"client: {"method":"notifications/initialized"}"#];
    expect(Start, &[opening, lines].concat(), &["server Error unsupported-feature"]);
}

#[test]
fn a_call_with_other_arguments_may_continue_a_round_from_elsewhere() {
    let call = |id, n, more| {
        format!(
            r#"client: {{"id":{id},"method":"tools/call","params":{{"name":"a","arguments":{{"n":{n}}}{more}}}}}"#
        )
    };
    let wait = r#"server: {"id":1,"result":{"resultType":"input_required","requestState":"s"}}"#;
    let done = r#"server: {"id":2,"result":{"content":[]}}"#;
    let retry = |n| call(2, n, r#","requestState":"other""#);
    expect(Stateless, &[&call(1, 1, ""), wait, &retry(2), done], &[]);
    expect(
        Stateless,
        &[&call(1, 1, ""), wait, &retry(1), done],
        &["client Error changed-request-state"],
    );
}
