//! What one host makes of a whole server.

use serde::Serialize;

use super::{ASSUMED_SERVER, Catalogue, Condition, Definition, Host, Note, collisions};
use crate::text::clip;

/// How much of the name that a server gives itself is taken as its name in a host's settings.
const MAX_SERVER_BYTES: usize = 100;

#[derive(Serialize)]
pub struct Reading {
    pub host: &'static str,
    /// The name under which the host is taken to know the server. Not escaped.
    pub server: String,
    /// Whether anything is known of this host.
    pub is_known: bool,
    /// About the server as a whole.
    pub notes: Vec<Note>,
    pub tools: Vec<ToolReading>,
}

/// What a host makes of one tool. Its names are not escaped.
#[derive(Serialize)]
pub struct ToolReading {
    pub name: String,
    /// The name that the model gets, if that is known.
    pub model_name: Option<String>,
    /// The most harmful first.
    pub notes: Vec<Note>,
}

impl Reading {
    /// `server` is the server's name in the host's settings. Without one, its own name is taken.
    pub fn new(host: &'static Host, catalogue: &Catalogue, server: Option<&str>) -> Self {
        let own = catalogue.server.as_deref().map(|name| clip(name, MAX_SERVER_BYTES));
        let takes_own = host.naming.as_ref().is_some_and(|naming| naming.own_name.is_some());
        let server = if takes_own { own.or(server) } else { server.or(own) };
        let server = server.unwrap_or(ASSUMED_SERVER);
        let names = Vec::from_iter(catalogue.tools.iter().map(|tool| tool.name()));
        let mut tools = Vec::from_iter(catalogue.tools.iter().map(|tool| ToolReading {
            name: tool.name().into(),
            model_name: host.naming.as_ref().map(|naming| naming.apply(server, tool.name())),
            notes: host.notes_on(server, &Definition::new(&tool.definition)),
        }));
        for (index, note) in collisions(host, server, &names) {
            tools[index].notes.push(note);
        }
        tools.iter_mut().for_each(|tool| tool.notes.sort_by_key(Note::rank));
        let notes = host.notes(|condition| match condition {
            Condition::ToolsOver(limit) => names.len() > limit,
            Condition::InstructionsOver(limit) => catalogue.instructions.chars().count() > limit,
            _ => false,
        });
        let is_known = host.naming.is_some() || !host.facts.is_empty();
        Self { host: host.name, server: server.into(), is_known, notes: notes.collect(), tools }
    }

    /// The notes about the server, and then those about each tool with its index.
    pub fn all_notes(&self) -> impl Iterator<Item = (Option<usize>, &Note)> {
        let tools = self.tools.iter().enumerate();
        let of_tools =
            tools.flat_map(|(index, tool)| tool.notes.iter().map(move |note| (Some(index), note)));
        self.notes.iter().map(|note| (None, note)).chain(of_tools)
    }
}
