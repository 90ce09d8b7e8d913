//! Tells a server's own faults from those that the survey provokes.

use crate::{
    lint::Finding,
    protocol::{Entry, Event, Side},
};

#[derive(Default)]
pub struct Sieve {
    has_spoken: bool,
    /// How many conversations have ended.
    ended: usize,
}

impl Sieve {
    /// Takes the survey's next entry, and gives the test of which findings about it to keep.
    pub fn next(&mut self, entry: &Entry) -> impl Fn(&Finding) -> bool + use<> {
        let (is_first, is_end) = (self.ended == 0, matches!(entry.event, Event::Closed(_)));
        self.ended += usize::from(is_end);
        self.has_spoken |= entry.from == Side::Server && entry.frame().is_some();
        // A server that never says anything is explained by the survey's error.
        let is_explained = is_end && !self.has_spoken;
        move |finding| match finding.rule {
            _ if finding.from == Side::Client || is_explained => false,
            // Later conversations ask for an old revision on purpose, and then for nothing.
            "doubtful-version" | "no-capabilities" => is_first,
            _ => true,
        }
    }
}
