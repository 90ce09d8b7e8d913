//! The headers that a request gets, from its frame and from what the server said before.

use foldhash::HashMap;
use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::{Value, value::RawValue};

use crate::protocol::{
    Envelope, Revision,
    header::{METHOD, NAME, SESSION, VERSION},
    json::Members,
    meta,
    mirror::{Mirror, Repeated, named_by},
};

#[derive(Default)]
pub struct Knowledge {
    pub is_old_transport: bool,
    pub session: Option<HeaderValue>,
    /// The version that the handshake settled on.
    negotiated: Option<HeaderValue>,
    /// The version of the last stateless request, for a frame that names none.
    last_named: Option<HeaderValue>,
    mirrors: HashMap<String, Vec<Mirror>>,
}

impl Knowledge {
    /// The headers that tie a request to the session.
    pub fn of_session(&self) -> HeaderMap {
        let known = [(&SESSION, &self.session), (&VERSION, &self.negotiated)];
        known.into_iter().filter_map(|(name, value)| Some((name.clone(), value.clone()?))).collect()
    }

    /// The headers with which to post a frame, and whether it is stateless.
    pub fn of_frame(&mut self, envelope: Option<&Envelope<'_>>) -> (HeaderMap, bool) {
        let method = envelope.and_then(|envelope| envelope.members.string("method"));
        if method.as_deref() == Some("initialize") {
            self.last_named = None;
            return (self.of_session(), false);
        }
        let params =
            Members::or_empty(envelope.and_then(|envelope| envelope.members.get("params")));
        let in_session = self.negotiated.is_some();
        let named = Members::or_empty(params.get("_meta")).string(meta::VERSION);
        let named =
            named.filter(|name| !in_session || !name.parse().is_ok_and(Revision::has_handshake));
        let version = named.and_then(|name| encode(&name));
        let Some(version) = version.or_else(|| self.last_named.clone().filter(|_| !in_session))
        else {
            return (self.of_session(), false);
        };
        self.last_named = Some(version.clone());
        let mut headers = HeaderMap::from_iter([(VERSION.clone(), version)]);
        headers.extend(method.iter().flat_map(|method| self.routing(method, &params)));
        (headers, true)
    }

    /// What 2026-07-28 repeats for gateways.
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
        match method {
            "initialize" => {
                let version = Members::or_empty(Some(result)).string("protocolVersion");
                self.negotiated = version.and_then(|version| encode(&version));
            }
            "tools/list" => {
                let result: Value = serde_json::from_str(result.get()).unwrap_or_default();
                for tool in result["tools"].as_array().into_iter().flatten() {
                    let name = tool["name"].as_str().unwrap_or_default();
                    match Mirror::all_in(&tool["inputSchema"]) {
                        none if none.is_empty() => self.mirrors.remove(name),
                        some => self.mirrors.insert(name.into(), some),
                    };
                }
            }
            _ => {}
        }
    }
}

fn encode(text: &str) -> Option<HeaderValue> {
    Repeated::from(text).encode()
}

#[cfg(test)]
mod tests {
    use serde_json::{json, value::to_raw_value};

    use super::*;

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
        let mut knowledge = Knowledge::default();
        knowledge.learn("tools/list", &to_raw_value(&tools).unwrap());
        let call = json!({"method": "tools/call", "params": {
            "name": "t",
            "arguments": {"null": null, "outer": {"count": -7}},
            "_meta": {meta::VERSION: "2026-07-28"},
        }});
        let call = to_raw_value(&call).unwrap();
        let (headers, is_stateless) = knowledge.of_frame(Some(&Envelope::new(&call)));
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
