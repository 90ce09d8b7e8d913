//! Refuses a stateless request whose headers do not say what its body says.

use http::{HeaderMap, HeaderName};

use super::Refusal;
use crate::{
    Server,
    protocol::{
        code,
        header::{METHOD, NAME},
        json::Json,
        mirror::{self, Mismatch, Repeated},
    },
    text::clip,
};

/// Checks `Mcp-Method`, `Mcp-Name` and each `Mcp-Param-*` that the tool's schema asks for.
pub fn check_request(
    headers: &HeaderMap,
    method: &str,
    params: &Json<'_>,
    server: &Server,
) -> Result<(), Refusal> {
    compare(headers, &METHOD, Some(method.into()))?;
    // If the params lack the name, the handler refuses them.
    let name = mirror::named_by(method).and_then(|key| params.get(key).as_str());
    let Some(name) = name else { return Ok(()) };
    compare(headers, &NAME, Some(name.into()))?;
    let tool = server.changes().tool(name).filter(|_| method == "tools/call");
    for mirror in tool.iter().flat_map(|tool| &tool.mirrors) {
        compare(headers, &mirror.header, mirror.value(params.member("arguments").map(Json::raw)))?;
    }
    Ok(())
}

/// Checks one header against the value that the body has for it.
pub fn compare(
    headers: &HeaderMap,
    name: &HeaderName,
    body: Option<Repeated>,
) -> Result<(), Refusal> {
    let Err(mismatch) = mirror::compare(headers, name, body.as_ref()) else { return Ok(()) };
    // An argument may be a secret, so its value is not quoted.
    let quoted = body.filter(|_| !name.as_str().starts_with("mcp-param-"));
    let remedy = match (mismatch, quoted) {
        (Mismatch::Repeated, _) => "send it once".into(),
        (Mismatch::Surplus, _) => "leave it out".into(),
        (Mismatch::Missing, Some(body)) => format!("send it with {:?}", clip(body.as_str(), 200)),
        _ => "send the body's value in it, as =?base64?...?= unless it is plain ASCII".into(),
    };
    let message = format!("Header mismatch: {name} {mismatch}; {remedy}");
    Err(Refusal::bad_request(code::HEADER_MISMATCH, message))
}
