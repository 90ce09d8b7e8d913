//! The name under which a host gives a tool to its model.

use foldhash::HashMap;

use super::{
    Condition, Effect, Fact, Host, Note, Source,
    table::{RENAMES, loss},
};
use crate::text::Name;

pub struct Naming {
    /// What stands before and after the server's name, if that comes before the tool's.
    pub prefix: Option<(&'static str, &'static str)>,
    /// The host takes the name that the server gives itself, in lower case and cut to this length.
    pub own_name: Option<usize>,
    /// What a name may have besides ASCII letters and digits, and the effect of anything else.
    /// To rename is to put `_` in its place.
    pub characters: (&'static str, Effect),
    /// The most characters, with the prefix.
    pub limit: usize,
    pub overflow: Overflow,
    pub source: Source,
}

/// What becomes of a name that is over the limit.
#[derive(Clone, Copy)]
pub enum Overflow {
    CutEnd,
    /// `...` takes the place of its middle.
    CutMiddle,
    /// It is cut and given a hash, as are names that collide.
    Hash,
    Fails(Effect),
}

/// Stands for the digits that Codex derives from its own identifiers.
const HASH: &str = "_############";
const COLLIDES: Effect = loss("give the model both under one name");
const HASHES: Effect = loss("tell them apart only by a hash");

impl Naming {
    /// The name that the model gets.
    pub fn apply(&self, server: &str, tool: &str) -> String {
        let name = Vec::from_iter(self.whole(server, tool).chars());
        let part = |range: std::ops::Range<usize>| String::from_iter(&name[range]);
        let half = (self.limit - "...".len()) / 2;
        match self.overflow {
            _ if name.len() <= self.limit => part(0..name.len()),
            Overflow::CutEnd => part(0..self.limit),
            Overflow::CutMiddle => part(0..half) + "..." + &part(name.len() - half..name.len()),
            Overflow::Hash => part(0..self.limit - HASH.len()) + HASH,
            Overflow::Fails(_) => part(0..name.len()),
        }
    }

    /// The name with its prefix and its characters rewritten, however long.
    fn whole(&self, server: &str, tool: &str) -> String {
        let server = match self.own_name {
            Some(length) => server.to_lowercase().chars().take(length).collect(),
            None => server.to_owned(),
        };
        let prefix = self.prefix.map(|(before, after)| format!("{before}{server}{after}"));
        let rewrite = |name: &str| name.replace(|c| !self.allows(c), "_");
        let renames = self.characters.1 == RENAMES;
        rewrite(&prefix.unwrap_or_default()) + &if renames { rewrite(tool) } else { tool.into() }
    }

    fn allows(&self, c: char) -> bool {
        c.is_ascii_alphanumeric() || self.characters.0.contains(c)
    }

    /// The facts that hold for this tool's name, each with its cause in words.
    pub fn facts(&self, server: &str, tool: &str) -> impl Iterator<Item = (Fact, String)> {
        let odd =
            tool.matches(|c| !self.allows(c)).next().map(|c| format!("{} in its name", Name(c)));
        let odd = odd.or_else(|| tool.is_empty().then(|| "an empty name".into()));
        let odd = odd.map(|cause| (self.fact(Condition::NameCharacter, self.characters.1), cause));
        let effect = if let Overflow::Fails(effect) = self.overflow { effect } else { RENAMES };
        let long = self.fact(Condition::NameOver(self.limit), effect);
        let is_long = self.whole(server, tool).chars().count() > self.limit;
        odd.into_iter().chain(is_long.then(|| (long, long.condition.to_string())))
    }

    fn fact(&self, condition: Condition, effect: Effect) -> Fact {
        Fact { condition, effect, only: None, source: self.source }
    }
}

/// A note for each tool, by its index, whose name the host makes the same as an earlier tool's.
pub fn collisions(host: &'static Host, server: &str, tools: &[&str]) -> Vec<(usize, Note)> {
    let Some(naming) = &host.naming else { return Vec::new() };
    let effect = if let Overflow::Hash = naming.overflow { HASHES } else { COLLIDES };
    let fact = naming.fact(Condition::NameCollision, effect);
    let mut owners = HashMap::default();
    let collide = |(index, &tool): (usize, &&str)| {
        let first: &String = owners.entry(naming.apply(server, tool)).or_insert(tool.into());
        let cause = || format!("a name that becomes that of {} once rewritten", Name(first));
        (first != tool).then(|| (index, Note::new(host, fact, "/name".into(), cause())))
    };
    tools.iter().enumerate().filter_map(collide).collect()
}
