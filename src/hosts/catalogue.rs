//! What a server said of itself and its tools, gathered from a conversation.

use foldhash::HashMap;
use serde_json::Value;

use crate::{
    conversation::{Observation, Role},
    protocol::{
        Message, Revision, Side,
        json::{self, Members, RawValue},
        meta,
    },
};

/// Tools past this many bytes of definitions are not kept.
const MAX_BYTES: usize = 64 << 20;

/// Every tool that was listed, as the latest revision last defined it.
#[derive(Default)]
pub struct Catalogue {
    /// The name that the server gives itself.
    pub server: Option<String>,
    pub instructions: String,
    pub tools: Vec<Listed>,
    /// The bytes of all their definitions.
    pub bytes: usize,
    indexes: HashMap<String, usize>,
}

pub struct Listed {
    pub definition: Value,
    pub bytes: usize,
    revision: Option<Revision>,
}

impl Catalogue {
    pub fn observe(&mut self, seen: &Observation<'_>) {
        for (envelope, role) in seen.messages().filter(|_| seen.entry.from == Side::Server) {
            if let (Role::Reply { .. }, Ok(Message::Response { outcome: Ok(result), .. })) =
                (role, envelope.message())
            {
                self.add_result(result.raw(), seen.state.revision);
            }
        }
    }

    /// Takes what the result of a handshake, a discovery or a page of tools says.
    pub fn add_result(&mut self, result: &RawValue, revision: Option<Revision>) {
        let members = Members::or_empty(Some(result));
        if members.get("capabilities").is_some() {
            let info =
                members.get("serverInfo").or(json::at(result, &["_meta", meta::SERVER_INFO]));
            self.server = Members::or_empty(info).string("name").map(String::from);
            self.instructions = members.string("instructions").unwrap_or_default().into();
        }
        for tool in members.get("tools").and_then(json::items).unwrap_or_default() {
            self.add_tool(tool, revision);
        }
    }

    fn add_tool(&mut self, tool: &RawValue, revision: Option<Revision>) {
        let definition = json::to_value(tool);
        let bytes = definition.to_string().len();
        let Some(name) = definition["name"].as_str().filter(|_| self.bytes < MAX_BYTES) else {
            return;
        };
        let index = *self.indexes.entry(name.into()).or_insert(self.tools.len());
        let new = Listed { definition, bytes, revision };
        match self.tools.get_mut(index) {
            Some(old) if old.revision > revision => return,
            Some(old) => self.bytes -= std::mem::replace(old, new).bytes,
            None => self.tools.push(new),
        }
        self.bytes += bytes;
    }
}

impl Listed {
    pub fn name(&self) -> &str {
        self.definition["name"].as_str().unwrap_or_default()
    }
}
