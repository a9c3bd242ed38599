use std::hash::Hash;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use proffer_allocator::{AgentKey, FrameworkKey, prefetch};
use rustc_hash::FxHashMap;

/// The allocator's keys are small numbers.
pub(crate) trait Slot: Copy {
    fn slot(self) -> usize;
}

impl Slot for AgentKey {
    fn slot(self) -> usize {
        self.index()
    }
}

impl Slot for FrameworkKey {
    fn slot(self) -> usize {
        self.index()
    }
}

/// Records under the allocator's keys, which can also be found by their Mesos ids.
pub(crate) struct Table<Id, Key, T> {
    keys: FxHashMap<Id, Key>,
    records: Vec<Option<(Key, T)>>,
}

impl<Id: Eq + Hash, Key: Slot, T> Table<Id, Key, T> {
    pub fn new() -> Self {
        Self { keys: FxHashMap::default(), records: Vec::new() }
    }

    pub fn insert(&mut self, id: Id, key: Key, record: T) {
        self.keys.insert(id, key);
        self.records.resize_with(self.records.len().max(key.slot() + 1), || None);
        self.records[key.slot()] = Some((key, record));
    }

    pub fn remove(&mut self, id: &Id) {
        if let Some(key) = self.keys.remove(id) {
            self.records[key.slot()] = None;
        }
    }

    pub fn key(&self, id: &Id) -> Option<Key> {
        self.keys.get(id).copied()
    }

    pub fn get(&self, key: Key) -> Option<&T> {
        Some(&self.records.get(key.slot())?.as_ref()?.1)
    }

    /// For a loop that has these items still to do, and will clone one `Arc` in each one's record.
    #[inline]
    pub fn prefetch_for<Item, Shared>(
        &self,
        remaining: &[Item],
        key: impl Fn(&Item) -> Key,
        shared: impl Fn(&T) -> &Arc<Shared>,
    ) {
        let ahead = |fetches| prefetch::ahead(remaining, fetches).map(&key);
        ahead(2).and_then(|key| self.records.get(key.slot())).into_iter().for_each(prefetch::value);
        ahead(1).and_then(|key| self.get(key)).map(shared).into_iter().for_each(prefetch::counts);
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Key, &T)> {
        self.records.iter().flatten().map(|(key, record)| (*key, record))
    }
}

/// Keys never come from a peer, so a missing one is a broken invariant.
impl<Id: Eq + Hash, Key: Slot, T> Index<Key> for Table<Id, Key, T> {
    type Output = T;

    fn index(&self, key: Key) -> &T {
        self.get(key).expect("a key outlived its record")
    }
}

impl<Id: Eq + Hash, Key: Slot, T> IndexMut<Key> for Table<Id, Key, T> {
    fn index_mut(&mut self, key: Key) -> &mut T {
        &mut self.records[key.slot()].as_mut().expect("a key outlived its record").1
    }
}
