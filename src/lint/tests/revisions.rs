//! A server is judged by a revision only once it has shown that it speaks it.

use super::{
    Setting::*,
    script::{expect, expect_of, recorded},
};

const CALL: &str = r#"client: {"id":1,"method":"tools/call","params":{"name":"a"}}"#;
const LOG: &str =
    r#"server: {"method":"notifications/message","params":{"level":"info","data":1}}"#;
const NEW: &str = r#"server: {"id":1,"result":{"content":[]}}"#;
const OLD: &str = r#"server: {"jsonrpc":"2.0","id":1,"result":{"content":[]}}"#;

#[test]
fn what_a_server_sends_before_its_first_result_is_judged_by_that_result() {
    expect(Stateless, &[CALL, LOG, NEW], &["server Error unrequested-log"]);
    expect(Stateless, &[CALL, LOG, OLD, LOG], &["server Warning older-server"]);
    let refusal = r#"server: {"id":1,"error":{"code":-32600,"message":"Not initialized"}}"#;
    expect_of(&recorded(Stateless, &[CALL, LOG, refusal], 1), &["server Warning unrequested-log"]);
    let broken = OLD.replace("[]", "1");
    expect(
        Stateless,
        &[CALL, &broken],
        &["server Warning older-server", "server Error wrong-type"],
    );
}

#[test]
fn an_older_server_may_use_any_code() {
    let own = r#"server: {"id":1,"error":{"code":-32021,"message":"Not initialized"}}"#;
    expect(Stateless, &[CALL, own], &["server Warning reserved-code"]);
    expect(Stateless, &[CALL, NEW, CALL, own], &["server Error missing-field"]);
}

#[test]
fn a_version_that_is_not_known_is_never_passed_in_silence() {
    let call = |version| {
        CALL.replace(
            r#""a""#,
            &format!(r#""a","_meta":{{"io.modelcontextprotocol/protocolVersion":"{version}"}}"#),
        )
    };
    let served = &["server Error invalid-request-served"];
    expect(Stateless, &[&call("1900-01-01"), NEW], served);
    expect(Stateless, &[&call("2099-01-01"), NEW], &["server Warning unchecked"]);
    let discover = r#"client: {"id":0,"method":"server/discover"}"#;
    let discovered =
        r#"server: {"id":0,"result":{"supportedVersions":["2026-07-28"],"capabilities":{}}}"#;
    expect(Stateless, &[discover, discovered, &call("2099-01-01"), NEW], served);
}

#[test]
fn a_request_that_names_no_revision_is_not_held_to_the_later_ones() {
    let ping = r#"client: POST | no mcp-protocol-version | {"id":1,"method":"ping","params":{"_meta":{"_a":1}}}"#;
    expect_of(&recorded(Start, &[ping], 1), &["client Warning invalid-meta-key"]);
}
