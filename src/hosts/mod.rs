//! What each host and model API does to a server, as dated facts with sources, and the reading of
//! hosts' settings. Knows nothing of the network.
//!
//! `table` has the facts. Each says that a [`Condition`] of a tool or a result has an [`Effect`].
//! The linter warns of those that lose a tool, and a [`Reading`] has all of them for one host.

#[cfg(feature = "cli")]
mod catalogue;
mod condition;
mod definition;
mod dialect;
mod naming;
mod note;
mod parts;
mod pattern;
#[cfg(feature = "cli")]
mod reading;
#[cfg(feature = "cli")]
pub mod settings;
mod setup;
mod size;
mod table;
#[cfg(all(test, feature = "cli"))]
mod tests;

use serde::Serialize;

#[cfg(feature = "cli")]
pub use self::{
    catalogue::Catalogue,
    reading::{Reading, ToolReading},
};
pub use self::{
    condition::Condition,
    definition::Definition,
    dialect::older_validator,
    naming::collisions,
    note::{Note, explain},
    table::HOSTS,
};
use self::{naming::Naming, setup::Setup};

/// What hosts are taken to call a server when its name in their settings is not known.
pub const ASSUMED_SERVER: &str = "some-server";

/// A program that gives MCP tools to a model, or an API or library that such programs use.
pub struct Host {
    /// As `--host` takes it.
    pub name: &'static str,
    /// As a sentence names it.
    pub title: &'static str,
    /// `None` where it is not known.
    naming: Option<Naming>,
    facts: &'static [Fact],
    /// `None` unless it starts servers from a file of settings.
    pub setup: Option<Setup>,
}

/// One thing that a host does.
#[derive(Clone, Copy)]
pub struct Fact {
    pub condition: Condition,
    pub effect: Effect,
    /// The setups or versions in which it holds, if not in all. Such a fact draws no warning.
    pub only: Option<&'static str>,
    pub source: Source,
}

/// What a host does about a condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Effect {
    pub harm: Harm,
    /// Starts with a regular verb, in the plural.
    #[serde(skip)]
    words: &'static str,
}

/// How much is lost, from the most to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Harm {
    /// No tool of the server can be used.
    Server,
    /// One tool, argument or result is lost.
    Tool,
    /// The model gets something other than what the server said.
    Change,
}

/// Where a fact was read.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Source {
    pub link: &'static str,
    /// The month of that text or, for one without a date, in which it was read.
    pub date: &'static str,
    /// It is a user's report that quotes the host's error, and not the vendor's page or code.
    pub is_report: bool,
}

impl Host {
    /// The host of this name, in any letter case and with any marks between the words.
    pub fn named(name: &str) -> Option<&'static Self> {
        let letters = |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
        HOSTS.iter().copied().find(|host| letters(host.name) == letters(name))
    }

    /// What it does where `holds` says that a fact's condition is met.
    pub fn notes(&'static self, holds: impl Fn(Condition) -> bool) -> impl Iterator<Item = Note> {
        let facts = self.facts.iter().filter(move |fact| holds(fact.condition));
        facts.map(move |fact| Note::new(self, *fact, String::new(), fact.condition.to_string()))
    }

    /// What it does to one tool of the server that it knows by this name.
    pub fn notes_on(&'static self, server: &str, tool: &Definition<'_>) -> Vec<Note> {
        let naming = self.naming.iter().flat_map(|naming| naming.facts(server, tool.name));
        let naming = naming.map(|(fact, cause)| Note::new(self, fact, "/name".into(), cause));
        let found = self.facts.iter().flat_map(|fact| {
            let found = tool.find(fact.condition).into_iter();
            found.map(|(pointer, cause)| Note::new(self, *fact, pointer, cause))
        });
        naming.chain(found).filter(|note| !tool.is_masked_at(&note.pointer)).collect()
    }
}

impl PartialEq for Host {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Effect {
    /// In words that follow the names of this many hosts.
    pub fn phrase(self, hosts: usize) -> String {
        let (verb, rest) = self.words.split_at(self.words.find(' ').unwrap_or(self.words.len()));
        format!("{verb}{}{rest}", if hosts == 1 { "s" } else { "" })
    }
}
