use std::hash::Hash;
use std::ops::{Index, IndexMut};

use rustc_hash::FxHashMap;

/// Records under the allocator's keys, which can also be found by their Mesos ids.
pub(crate) struct Table<Id, Key, T> {
    keys: FxHashMap<Id, Key>,
    records: FxHashMap<Key, T>,
}

impl<Id: Eq + Hash, Key: Copy + Eq + Hash, T> Table<Id, Key, T> {
    pub fn new() -> Self {
        Self { keys: FxHashMap::default(), records: FxHashMap::default() }
    }

    pub fn insert(&mut self, id: Id, key: Key, record: T) {
        self.keys.insert(id, key);
        self.records.insert(key, record);
    }

    pub fn remove(&mut self, id: &Id) {
        if let Some(key) = self.keys.remove(id) {
            self.records.remove(&key);
        }
    }

    pub fn key(&self, id: &Id) -> Option<Key> {
        self.keys.get(id).copied()
    }

    pub fn get(&self, key: Key) -> Option<&T> {
        self.records.get(&key)
    }

    pub fn len(&self) -> usize {
        self.records.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Key, &T)> {
        self.records.iter().map(|(key, record)| (*key, record))
    }
}

/// Keys never come from a peer, so a missing one is a broken invariant.
impl<Id, Key: Eq + Hash, T> Index<Key> for Table<Id, Key, T> {
    type Output = T;

    fn index(&self, key: Key) -> &T {
        &self.records[&key]
    }
}

impl<Id, Key: Eq + Hash, T> IndexMut<Key> for Table<Id, Key, T> {
    fn index_mut(&mut self, key: Key) -> &mut T {
        self.records.get_mut(&key).expect("a key outlived its record")
    }
}
