//! A map that stays small by forgetting its oldest entries.

use std::collections::hash_map::Entry;

use foldhash::HashMap;

/// Holds at least the last `N` entries and at most twice as many, under keys that are hashes.
/// An entry may weigh as much as several.
pub struct Recent<V, const N: usize = 256> {
    newer: HashMap<u64, V>,
    older: HashMap<u64, V>,
    newer_weight: usize,
    has_forgotten: bool,
}

impl<V, const N: usize> Default for Recent<V, N> {
    fn default() -> Self {
        let (newer, older) = Default::default();
        Self { newer, older, newer_weight: 0, has_forgotten: false }
    }
}

impl<V, const N: usize> Recent<V, N> {
    pub fn insert(&mut self, key: u64, value: V) {
        self.insert_weighing(key, 1, value);
    }

    pub fn insert_weighing(&mut self, key: u64, weight: usize, value: V) -> &mut V {
        if self.newer_weight + weight > N {
            self.has_forgotten |= !self.older.is_empty();
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
            self.newer_weight = 0;
        }
        let entry = self.newer.entry(key);
        self.newer_weight += if matches!(entry, Entry::Vacant(_)) { weight } else { 0 };
        entry.insert_entry(value).into_mut()
    }

    pub fn get(&self, key: u64) -> Option<&V> {
        self.newer.get(&key).or_else(|| self.older.get(&key))
    }

    pub fn get_mut(&mut self, key: u64) -> Option<&mut V> {
        self.newer.get_mut(&key).or_else(|| self.older.get_mut(&key))
    }

    /// The entry, which becomes the newest.
    pub fn get_or_default(&mut self, key: u64) -> &mut V
    where
        V: Default,
    {
        let kept = self.newer.remove(&key).inspect(|_| self.newer_weight -= 1);
        let value = kept.or_else(|| self.older.remove(&key)).unwrap_or_default();
        self.insert_weighing(key, 1, value)
    }

    /// Notes an entry whose key is not known, such as because it is masked.
    pub fn insert_unknown(&mut self) {
        self.has_forgotten = true;
    }

    /// Whether it is certain that the key was never inserted.
    pub fn never_had(&self, key: u64) -> bool {
        !self.has_forgotten && self.get(key).is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_the_latest_and_admits_to_forgetting() {
        let mut recent = Recent::<u64, 4>::default();
        for key in 0..100 {
            recent.insert(key, key);
            assert!((key.saturating_sub(3)..=key).all(|key| recent.get(key) == Some(&key)));
            assert!(recent.newer.len() + recent.older.len() <= 8);
            assert_eq!(recent.never_had(1000), recent.get(0).is_some());
        }
    }
}
