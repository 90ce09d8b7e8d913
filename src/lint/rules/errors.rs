//! Error responses, and results where there had to be one.

use super::{Call, Report, Seen, Session, capabilities, http, rules, shape};
use crate::protocol::{Revision, Side, code, shapes};

const DISCOVER: &str = r#"client: {"id":0,"method":"server/discover"}"#;
const DISCOVERED: &str = r#"server: {"id":0,"result":{"supportedVersions":["2026-07-28"],"capabilities":{"resources":{}}}}"#;

rules! {
    /// In 2026-07-28 the codes from -32020 to -32099 are the specification's alone, and -32002 and
    /// -32042 are retired. It is a warning if an older server gives such a request a code that the
    /// revision defines, and for any other code that JSON-RPC reserves and does not define.
    RESERVED_CODE = Error("reserved-code", ERROR_CODES) {
        remedy: "use a standard code, such as -32602 for a missing resource, or one outside -32768 to -32000",
        given: Stateless [DISCOVER, DISCOVERED, r#"client: {"id":1,"method":"resources/read","params":{"uri":"note:a"}}"#],
        bad: [r#"server: {"id":1,"error":{"code":-32002,"message":"No such note"}}"#],
        good: [r#"server: {"id":1,"error":{"code":-32602,"message":"No such note"}}"#],
    }
    /// A server must answer `server/discover` in 2026-07-28, and list what it declares. Before that
    /// revision both sides must answer `ping`, and it is a warning if a server lacks a list or a
    /// client a request that it declares.
    UNIMPLEMENTED_METHOD = Error("unimplemented-method", CAPABILITIES) {
        remedy: "implement the method, or do not declare its capability",
        given: Stateless [DISCOVER, DISCOVERED, r#"client: {"id":1,"method":"resources/list"}"#],
        bad: [r#"server: {"id":1,"error":{"code":-32601,"message":"Method not found"}}"#],
        good: [r#"server: {"id":1,"result":{"resources":[]}}"#],
    }
    /// A server must refuse a 2026-07-28 request that lacks a required `_meta` field, names a version
    /// that the server lacks, needs an extension that the client lacks, or whose HTTP headers
    /// disagree with its body.
    INVALID_REQUEST_SERVED = Error("invalid-request-served", META) {
        remedy: "answer with error -32602 for missing metadata, -32022 for a version, -32021 for a capability and -32020 for headers",
        given: Stateless [r#"client: {"jsonrpc":"2.0","id":0,"method":"server/discover"}"#],
        bad: [DISCOVERED],
        good: [r#"server: {"id":0,"error":{"code":-32602,"message":"_meta is required"}}"#],
    }
}

/// The error of 2025-11-25 that asks the user to visit a URL.
pub const URL_REQUIRED: i64 = -32042;
const URL_MODE: &[&str] = &["elicitation", "url"];

/// An older server may answer a 2026-07-28 request with any error, so the rules of that revision
/// hold only for one whose earlier answers show that it speaks it.
pub fn check(seen: &Seen<'_>, call: &Call, session: &Session, report: &mut Report) {
    let code = seen.body.get("code").number::<i64>();
    let is_stateless = session.era.is_stateless() && !seen.revision.has_handshake();
    let has = |key| !seen.body.get("data").get(key).is_null();
    let may_be_own_code = !seen.revision.has_handshake()
        && !is_stateless
        && !call.must_fail
        && !["supported", "requested", "requiredCapabilities"].into_iter().any(has);
    let fields = shapes::error(code.filter(|_| !may_be_own_code), seen.revision);
    shape::check(&shapes::Shape::Object(fields), seen.body, &seen.at, report);
    let Some(code) = code else { return };
    let is_declared = |method: &shapes::Method| {
        session.declared(seen).is_some_and(|it| it.has(method.capability))
    };
    if code == URL_REQUIRED
        && seen.revision == Revision::V2025_11_25
        && seen.state.is_whole()
        && session.client.is_some_and(|client| !client.has(URL_MODE))
    {
        let message = capabilities::lacking(URL_MODE, Side::Client);
        report.add(capabilities::UNSUPPORTED_FEATURE, "/error/code", message);
    }
    let is_promised = match seen.method {
        "ping" => seen.state.negotiated().is_some(),
        "server/discover" => is_stateless,
        "tools/list" | "prompts/list" | "resources/list" => call.method.is_some_and(is_declared),
        _ if seen.from == Side::Client => call.question.and(call.method).is_some_and(is_declared),
        _ => false,
    };
    if is_promised && code == code::METHOD_NOT_FOUND {
        let message = format_args!("the {} does not know `{}`", seen.from, seen.method);
        let is_must = is_stateless || seen.method == "ping";
        return report.add_graded(is_must, UNIMPLEMENTED_METHOD, "/error/code", message);
    }
    if !may_be_own_code {
        http::check_error_status(seen, call, is_stateless, report);
    }
    let (is_must, fault) = match code {
        code::PARSE_ERROR | code::INTERNAL_ERROR..=code::INVALID_REQUEST => return,
        code::UNSUPPORTED_VERSION | code::MISSING_CAPABILITY if may_be_own_code => (
            false,
            "lacks the `data` of 2026-07-28, but may keep a client from trying `initialize`",
        ),
        code::UNSUPPORTED_VERSION..=code::HEADER_MISMATCH => return,
        code::RESOURCE_NOT_FOUND | URL_REQUIRED if is_stateless => (true, "is retired"),
        -32099..=-32020 if is_stateless => (true, "is reserved for the specification"),
        -32019..=-32000 if is_stateless => {
            (false, "is in the range that is kept for older servers")
        }
        -32768..=-32100 => (false, "is reserved by JSON-RPC"),
        _ => return,
    };
    let message = format_args!("the code {code} {fault}");
    report.add_graded(is_must, RESERVED_CODE, "/error/code", message);
}

/// Checks a result for a request that had to be refused.
pub fn check_served(seen: &Seen<'_>, report: &mut Report) {
    // A server of the handshake era knows nothing of these duties.
    if seen.body.get("resultType").is_string() {
        let message = "the server served a request that it must refuse";
        report.add(INVALID_REQUEST_SERVED, "/result", message);
    }
}
