//! A fact that holds for one server, tool or result, and how it is put in words.

use serde::{Serialize, Serializer};

use super::{Effect, Fact, Harm, Host};
use crate::text::listed;

pub struct Note {
    pub host: &'static Host,
    pub fact: Fact,
    /// A JSON pointer into the tool's definition.
    pub pointer: String,
    /// What the server, tool or result has, safe to display.
    pub cause: String,
}

impl Note {
    pub(super) fn new(host: &'static Host, fact: Fact, pointer: String, cause: String) -> Self {
        Self { host, fact, pointer, cause }
    }

    /// Whether something is lost in every setup of the host, and not merely changed.
    pub fn is_warning(&self) -> bool {
        self.fact.only.is_none() && self.fact.effect.harm != Harm::Change
    }

    /// Orders notes from the most harmful and certain. Those that say the same have the same rank.
    pub fn rank(&self) -> (Option<&'static str>, Effect) {
        (self.fact.only, self.fact.effect)
    }

    /// What the host does, and where, as in "refuses every request on Azure".
    pub fn effect(&self) -> String {
        let only = self.fact.only.map(|only| format!(" {only}")).unwrap_or_default();
        self.fact.effect.phrase(1) + &only
    }

    /// The text with the host's limit after it, if it has one.
    pub fn with_limit(&self, text: &str) -> String {
        self.fact.condition.limit().map_or(text.into(), |limit| format!("{text} (over {limit})"))
    }
}

impl Serialize for Note {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let note = serde_json::json!({
            "harm": self.fact.effect.harm,
            "warning": self.is_warning(),
            "effect": self.effect(),
            "cause": self.with_limit(&self.cause),
            "pointer": self.pointer,
            "source": self.fact.source,
        });
        note.serialize(serializer)
    }
}

/// Of the notes that are warnings, the first with each cause, and a sentence that names that cause
/// and says what each host does about it.
pub fn explain(notes: impl IntoIterator<Item = Note>) -> Vec<(Note, String)> {
    let mut notes = Vec::from_iter(notes.into_iter().filter(Note::is_warning));
    notes.sort_by(|a, b| (&a.cause, a.fact.effect).cmp(&(&b.cause, b.fact.effect)));
    let clause = |alike: &[Note]| {
        let hosts = listed(alike.iter().map(|note| note.with_limit(note.host.title)), "and");
        format!("{hosts} {}", alike[0].fact.effect.phrase(alike.len()))
    };
    let sentence = |same: &[Note]| {
        let clauses = same.chunk_by(|a, b| a.fact.effect == b.fact.effect).map(clause);
        format!("has {}: {}", same[0].cause, Vec::from_iter(clauses).join("; "))
    };
    let sentences = Vec::from_iter(notes.chunk_by(|a, b| a.cause == b.cause).map(sentence));
    notes.dedup_by(|a, b| a.cause == b.cause);
    notes.into_iter().zip(sentences).collect()
}
