//! A slab whose clones share their memory until one of them changes it.

use std::ops::{Index, IndexMut};

// Unlike the standard `Arc`, it needs no atomic write to learn that it has one owner.
use triomphe::Arc;

use crate::prefetch;

const SLOTS_PER_PAGE: usize = 16;
const PAGES_PER_GROUP: usize = 64;

type Page<T> = [Option<T>; SLOTS_PER_PAGE];
type Group<T> = [Option<Arc<Page<T>>>; PAGES_PER_GROUP];

/// A clone copies one pointer for each 1,024 slots. A later change copies one page and one group.
#[derive(Clone, Debug)]
pub(crate) struct CowSlab<T> {
    groups: Vec<Arc<Group<T>>>,
    /// Used again from the last.
    vacated: Arc<Vec<usize>>,
    len: usize,
}

impl<T> Default for CowSlab<T> {
    fn default() -> Self {
        Self { groups: Vec::new(), vacated: Arc::default(), len: 0 }
    }
}

/// The group, the page in it, and the slot in that.
#[inline]
fn locate(key: usize) -> (usize, usize, usize) {
    let page = key / SLOTS_PER_PAGE;
    (page / PAGES_PER_GROUP, page % PAGES_PER_GROUP, key % SLOTS_PER_PAGE)
}

impl<T: Clone> CowSlab<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn get(&self, key: usize) -> Option<&T> {
        self.slot(key)?.as_ref()
    }

    /// Fetches what changing a value touches: its slot, and the count of its page's owners.
    #[inline]
    pub fn prefetch(&self, key: usize) {
        let (group, page, slot) = locate(key);
        if let Some(page) = self.groups.get(group).and_then(|group| group[page].as_ref()) {
            prefetch::address(page.heap_ptr());
            prefetch::value(&page[slot]);
        }
    }

    /// By key.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &T)> {
        (0..self.len + self.vacated.len()).filter_map(|key| Some((key, self.get(key)?)))
    }

    pub fn insert(&mut self, value: T) -> usize {
        let key = Arc::make_mut(&mut self.vacated).pop().unwrap_or(self.len);
        if locate(key).0 == self.groups.len() {
            self.groups.push(Arc::new([const { None }; PAGES_PER_GROUP]));
        }
        *self.slot_mut(key) = Some(value);
        self.len += 1;
        key
    }

    pub fn remove(&mut self, key: usize) -> T {
        let value = self.slot_mut(key).take().expect("a key outlived its value");
        Arc::make_mut(&mut self.vacated).push(key);
        self.len -= 1;
        value
    }

    #[inline]
    fn slot(&self, key: usize) -> Option<&Option<T>> {
        let (group, page, slot) = locate(key);
        Some(&self.groups.get(group)?[page].as_ref()?[slot])
    }

    #[inline(always)]
    fn slot_mut(&mut self, key: usize) -> &mut Option<T> {
        let (group, page, slot) = locate(key);
        let page = unshare(&mut self.groups[group])[page].get_or_insert_with(empty_page);
        &mut unshare(page)[slot]
    }
}

#[cold]
fn empty_page<T>() -> Arc<Page<T>> {
    Arc::new([const { None }; SLOTS_PER_PAGE])
}

/// Like `Arc::make_mut`, with the copy kept out of the caller's code and stack.
#[inline(always)]
fn unshare<T: Clone>(shared: &mut Arc<T>) -> &mut T {
    #[cold]
    #[inline(never)]
    fn copy<T: Clone>(shared: &mut Arc<T>) {
        Arc::make_mut(shared);
    }
    if !shared.is_unique() {
        copy(shared);
    }
    Arc::get_mut(shared).expect("it has just been made unique")
}

impl<T: Clone> Index<usize> for CowSlab<T> {
    type Output = T;

    #[inline]
    fn index(&self, key: usize) -> &T {
        self.get(key).expect("a key outlived its value")
    }
}

impl<T: Clone> IndexMut<usize> for CowSlab<T> {
    #[inline(always)]
    fn index_mut(&mut self, key: usize) -> &mut T {
        self.slot_mut(key).as_mut().expect("a key outlived its value")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clone_keeps_its_values_and_shares_every_page_that_has_not_changed() {
        let mut slab = CowSlab::default();
        (0..3000).for_each(|value| assert_eq!(slab.insert(value), value));
        let snapshot = slab.clone();
        slab[5] = 0;
        assert_eq!([slab.remove(2000), slab.remove(1030)], [2000, 1030]);
        assert_eq!([7, 8, 9].map(|value| slab.insert(value)), [1030, 2000, 3000]);

        assert!(snapshot.iter().eq((0..3000).zip(&Vec::from_iter(0..3000))));
        let copied = snapshot.iter().filter(|(key, value)| !std::ptr::eq(*value, &slab[*key]));
        // The last page was half full.
        assert_eq!(copied.count(), 3 * SLOTS_PER_PAGE + 8);
    }
}
