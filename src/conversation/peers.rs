//! Who speaks in a conversation, and in which revision.

use serde::Serialize;

use crate::{
    protocol::{Revision, Side, json::Json, meta},
    text::{Escaped, clip},
};

/// How much is kept of each thing that a peer says of itself.
const MAX_TEXT_BYTES: usize = 200;

/// How far `initialize` has got. A refused one is as if it had not been sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Handshake {
    #[default]
    Unopened,
    Asked,
    Answered,
}

/// What the two sides said of themselves, safe to display. What they never said is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Peers {
    /// The protocol version that was named last, which may be no known revision.
    #[serde(rename = "revision")]
    pub version: Box<str>,
    pub client: Peer,
    pub server: Peer,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Peer {
    /// With its version.
    pub name: Box<str>,
    /// Their names, with commas between them.
    pub capabilities: Box<str>,
}

impl Peers {
    pub(super) fn revision(&self) -> Option<Revision> {
        self.version.parse().ok()
    }

    /// Learns what a side says of itself in params or a result, or else in their `_meta`.
    pub(super) fn learn(&mut self, side: Side, body: &Json<'_>) {
        let (peer, info, meta_info) = match side {
            Side::Client => (&mut self.client, "clientInfo", meta::CLIENT_INFO),
            Side::Server => (&mut self.server, "serverInfo", meta::SERVER_INFO),
        };
        let find = |key, meta_key| body.member(key).unwrap_or(body.get("_meta").get(meta_key));
        if let Some(version) = find("protocolVersion", meta::VERSION).as_str() {
            self.version = joined([version].into_iter(), "");
        }
        let (info, declared) = (find(info, meta_info), find("capabilities", meta::CAPABILITIES));
        if info.is_object() {
            let words = ["name", "version"].map(|key| info.get(key).as_str());
            peer.name = joined(words.into_iter().flatten(), " ");
        }
        if declared.is_object() {
            peer.capabilities = joined(declared.members().map(|(name, _)| name), ", ");
        }
    }
}

fn joined<'a>(words: impl Iterator<Item = &'a str>, separator: &str) -> Box<str> {
    Escaped(clip(&Vec::from_iter(words).join(separator), MAX_TEXT_BYTES)).to_string().into()
}
