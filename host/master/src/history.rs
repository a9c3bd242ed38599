//! Collections that forget their oldest entries.

use std::collections::VecDeque;
use std::hash::Hash;
use std::sync::Arc;

use hashlink::LinkedHashMap;

const CHUNK: usize = 64;

/// A queue whose copies share chunks, so that a snapshot does not touch each entry.
#[derive(Clone)]
pub struct History<T> {
    chunks: VecDeque<Arc<VecDeque<T>>>,
    len: usize,
}

impl<T: Clone> History<T> {
    pub fn new() -> Self {
        Self { chunks: VecDeque::new(), len: 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn push(&mut self, entry: T) {
        match self.chunks.back_mut().filter(|chunk| chunk.len() < CHUNK) {
            Some(chunk) => Arc::make_mut(chunk).push_back(entry),
            None => self.chunks.push_back(Arc::new([entry].into())),
        }
        self.len += 1;
    }

    pub fn pop_oldest(&mut self) -> Option<T> {
        let oldest = Arc::make_mut(self.chunks.front_mut()?).pop_front();
        self.chunks.pop_front_if(|chunk| chunk.is_empty());
        self.len -= 1;
        oldest
    }

    pub fn newest(&self) -> Option<&T> {
        self.chunks.back()?.back()
    }

    /// Oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.chunks.iter().flat_map(|chunk| chunk.iter())
    }
}

/// The latest entries of a map.
pub(crate) struct Recent<K, V> {
    entries: LinkedHashMap<K, V>,
    limit: usize,
}

impl<K: Eq + Hash, V> Recent<K, V> {
    pub fn new(limit: usize) -> Self {
        Self { entries: LinkedHashMap::new(), limit }
    }

    /// Returns the key that was forgotten to make room.
    pub fn insert(&mut self, key: K, value: V) -> Option<K> {
        self.entries.insert(key, value);
        (self.entries.len() > self.limit).then(|| self.entries.pop_front())?.map(|(key, _)| key)
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        self.entries.remove(key)
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.entries.get(key)
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.entries.values()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_history_shows_exactly_its_latest_entries() {
        for limit in [0, 1, CHUNK, 100] {
            let mut history = History::new();
            for count in 1..300 {
                history.push(count - 1);
                if history.len() > limit {
                    assert_eq!(history.pop_oldest(), Some(count - 1 - limit));
                }
                assert!(history.iter().copied().eq(count - limit.min(count)..count));
                assert!(history.chunks.len() <= limit / CHUNK + 2);
            }
        }
    }

    #[test]
    fn an_entry_put_in_again_counts_as_new() {
        let mut recent = Recent::new(2);
        let forgotten = ['a', 'b', 'a', 'c'].map(|key| recent.insert(key, ()));
        assert_eq!(forgotten, [None, None, None, Some('b')]);
    }
}
