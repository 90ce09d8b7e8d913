//! The headers that a request gets, from its frame and from what the server said before.

use foldhash::HashMap;
use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

use crate::protocol::{
    Revision,
    header::{METHOD, NAME, SESSION, VERSION},
    json::{self, Members, RawValue},
    meta,
    mirror::{Mirror, Repeated, named_by},
};

#[derive(Default)]
pub struct HeaderState {
    pub session: Option<HeaderValue>,
    /// Whether the server has turned out to speak the older HTTP+SSE.
    pub is_sse: bool,
    /// The version that the handshake settled on.
    negotiated: Option<HeaderValue>,
    /// The version of the last stateless request, for a frame that names none.
    last_named: Option<HeaderValue>,
    mirrors: HashMap<String, Vec<Mirror>>,
}

impl HeaderState {
    /// The headers that tie a request to the session.
    pub fn for_session(&self) -> HeaderMap {
        let known = [(&SESSION, &self.session), (&VERSION, &self.negotiated)];
        known.into_iter().filter_map(|(name, value)| Some((name.clone(), value.clone()?))).collect()
    }

    /// The headers with which to post a frame, and whether it is stateless. `method` is empty
    /// unless the frame is one request or notification.
    pub fn for_message(&mut self, method: &str, params: &Members<'_>) -> (HeaderMap, bool) {
        if method == "initialize" {
            self.last_named = None;
            return (self.for_session(), false);
        }
        let in_session = self.negotiated.is_some();
        let named = Members::or_empty(params.get("_meta")).string(meta::VERSION);
        let named =
            named.filter(|name| !in_session || !name.parse().is_ok_and(Revision::has_handshake));
        let version = named.and_then(|name| encode(&name));
        let Some(version) = version.or_else(|| self.last_named.clone().filter(|_| !in_session))
        else {
            return (self.for_session(), false);
        };
        self.last_named = Some(version.clone());
        let mut headers = HeaderMap::from_iter([(VERSION.clone(), version)]);
        if !method.is_empty() {
            headers.extend(self.routing(method, params));
        }
        (headers, true)
    }

    /// The headers in which 2026-07-28 repeats parts of the body for gateways.
    fn routing(&self, method: &str, params: &Members<'_>) -> Vec<(HeaderName, HeaderValue)> {
        let subject = named_by(method).and_then(|member| params.string(member));
        let tool = subject.as_deref().filter(|_| method == "tools/call");
        let mirrors = tool.and_then(|tool| self.mirrors.get(tool)).into_iter().flatten();
        let arguments = mirrors.map(|mirror| {
            let value = mirror.value(params.get("arguments"));
            (mirror.header.clone(), value.and_then(|value| value.encode()))
        });
        let standard = [(&METHOD, Some(method)), (&NAME, subject.as_deref())]
            .map(|(name, text)| (name.clone(), text.and_then(encode)));
        let all = standard.into_iter().chain(arguments);
        all.filter_map(|(name, value)| Some((name, value?))).collect()
    }

    /// Takes note of what a result means for later requests.
    pub fn learn(&mut self, method: &str, result: &RawValue) {
        let result = Members::or_empty(Some(result));
        if method == "initialize" {
            self.negotiated = result.string("protocolVersion").and_then(|name| encode(&name));
        } else if method == "tools/list" {
            // One tool at a time, so that one which cannot be decoded does not hide the others.
            let tools = result.get("tools").and_then(json::items);
            for tool in tools.into_iter().flatten().flat_map(RawValue::decode::<Value>) {
                let name = tool["name"].as_str().unwrap_or_default();
                match Mirror::all_in(&tool["inputSchema"]) {
                    none if none.is_empty() => self.mirrors.remove(name),
                    some => self.mirrors.insert(name.into(), some),
                };
            }
        }
    }
}

fn encode(text: &str) -> Option<HeaderValue> {
    Repeated::from(text).encode()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::protocol::json::RawBuf;

    #[test]
    fn values_are_encoded_as_in_the_specification() {
        for (text, encoded) in [
            ("us-west1", "us-west1"),
            ("Hello, 世界", "=?base64?SGVsbG8sIOS4lueVjA==?="),
            (" padded ", "=?base64?IHBhZGRlZCA=?="),
            ("line1\nline2", "=?base64?bGluZTEKbGluZTI=?="),
            ("=?base64?literal?=", "=?base64?PT9iYXNlNjQ/bGl0ZXJhbD89?="),
        ] {
            assert_eq!(encode(text).unwrap(), encoded);
        }
    }

    #[test]
    fn a_stateless_call_repeats_its_marked_arguments() {
        let marked = |name| json!({"x-mcp-header": name});
        let schema = json!({"properties": {
            "null": marked("Null"),
            "absent": marked("Absent"),
            "outer": {"properties": {"count": marked("Count")}},
        }});
        let tools = json!({"tools": [{"name": "t", "inputSchema": schema}]});
        let mut state = HeaderState::default();
        state.learn("tools/list", &RawBuf::encode(&tools).unwrap());
        let params = json!({
            "name": "t",
            "arguments": {"null": null, "outer": {"count": -7}},
            "_meta": {meta::VERSION: "2026-07-28"},
        });
        let params = RawBuf::encode(&params).unwrap();
        let (headers, is_stateless) =
            state.for_message("tools/call", &Members::of(&params).unwrap());
        let headers: Vec<_> = headers.iter().map(|(name, v)| format!("{name}: {v:?}")).collect();
        let expected = [
            r#"mcp-protocol-version: "2026-07-28""#,
            r#"mcp-method: "tools/call""#,
            r#"mcp-name: "t""#,
            r#"mcp-param-count: "-7""#,
        ];
        assert_eq!((headers, is_stateless), (expected.map(String::from).to_vec(), true));
    }
}
