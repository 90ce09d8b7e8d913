//! A map that stays small by forgetting its oldest entries.

use foldhash::HashMap;

/// Holds at least the last `N` entries and at most twice as many, under keys that are hashes.
pub struct Recent<V, const N: usize = 256> {
    newer: HashMap<u64, V>,
    older: HashMap<u64, V>,
    has_forgotten: bool,
}

impl<V, const N: usize> Default for Recent<V, N> {
    fn default() -> Self {
        Self { newer: HashMap::default(), older: HashMap::default(), has_forgotten: false }
    }
}

impl<V, const N: usize> Recent<V, N> {
    pub fn insert(&mut self, key: u64, value: V) {
        if self.newer.len() >= N {
            self.has_forgotten |= !self.older.is_empty();
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
        }
        self.newer.insert(key, value);
    }

    pub fn get(&self, key: u64) -> Option<&V> {
        self.newer.get(&key).or_else(|| self.older.get(&key))
    }

    pub fn get_mut(&mut self, key: u64) -> Option<&mut V> {
        self.newer.get_mut(&key).or_else(|| self.older.get_mut(&key))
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
