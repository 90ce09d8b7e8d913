//! What a mask says: its secret's name, and a number from the second secret of that name on.
//! Numbers go by the order in which secrets came, so a mask tells nothing of its secret.

use std::{borrow::Cow, hash::BuildHasher, sync::LazyLock};

use foldhash::{HashMap, quality::RandomState};
use regex::bytes::Regex;

use super::{Secret, pattern};
use crate::conversation::Recent;

/// For how many secrets the labels are kept, and for how many names the secrets are counted.
const MAX_LABELS: usize = 16_384;

static MASK: LazyLock<Regex> = LazyLock::new(|| pattern(r"\[masked:(([\w-]+)(?:\.\d+)?)\]"));

#[derive(Default)]
pub struct Labels {
    /// By a hash of the secret.
    given: Recent<String, MAX_LABELS>,
    hasher: RandomState,
    /// How many secrets have had each name, as a variable spells it.
    counts: HashMap<String, u64>,
}

impl Labels {
    pub fn of(&mut self, secret: &Secret) -> String {
        let label = self.given.get(self.key(secret)).cloned().unwrap_or_else(|| {
            let has_room = self.counts.len() < MAX_LABELS && !secret.name.is_empty();
            let name = if has_room { &secret.name } else { "secret" };
            let count = self.count(name);
            *count = count.saturating_add(1);
            if *count == 1 { name.into() } else { format!("{name}.{count}") }
        });
        self.given.insert(self.key(secret), label.clone());
        label
    }

    /// Gives a secret the label that it had in a recording.
    pub(super) fn assign(&mut self, secret: &Secret, label: &str) {
        self.reserve(label);
        self.given.insert(self.key(secret), label.into());
    }

    /// Keeps the labels of the masks in this text from being given to new secrets.
    pub fn reserve_all(&mut self, text: &[u8]) {
        for groups in (!text.is_empty()).then(|| MASK.captures_iter(text)).into_iter().flatten() {
            self.reserve(&String::from_utf8_lossy(&groups[1]));
        }
    }

    fn reserve(&mut self, label: &str) {
        let (name, number) = label.split_once('.').unwrap_or((label, "1"));
        let count = self.count(name);
        *count = number.parse().unwrap_or(1).max(*count);
    }

    fn count(&mut self, name: &str) -> &mut u64 {
        self.counts.entry(name.to_ascii_uppercase().replace('-', "_")).or_default()
    }

    /// A short secret may equal one of another name by chance.
    fn key(&self, Secret { name, value, .. }: &Secret) -> u64 {
        self.hasher.hash_one((value, (value.len() < 16).then_some(name)))
    }
}

/// Masked text for a client. A mask's number would tell it that another client sent the same secret.
pub fn without_numbers(text: &[u8]) -> Cow<'_, [u8]> {
    MASK.replace_all(text, b"[masked:$2]")
}
