//! The ranks that the links of a chain give to some items, and the order that they make.

use std::cmp::Ordering;

use proffer_sdk::abi::{RANK_WIDTH, Rank};

/// A column for each link, which is empty if that link abstains. An earlier column weighs more.
#[derive(Default)]
pub(super) struct Ranks {
    pub columns: Vec<Vec<Rank>>,
}

impl Ranks {
    /// The same ranks in columns of `len`, each at the place that `items` gives for its position.
    pub fn scatter(&self, items: &[u32], len: usize) -> Self {
        let scatter = |ranks: &Vec<Rank>| {
            let mut column = vec![Rank::default(); if ranks.is_empty() { 0 } else { len }];
            items.iter().zip(ranks).for_each(|(item, rank)| column[*item as usize] = *rank);
            column
        };
        Self { columns: self.columns.iter().map(scatter).collect() }
    }

    #[inline]
    pub fn compare(&self, a: u32, b: u32) -> Ordering {
        for column in self.columns.iter().filter(|column| !column.is_empty()) {
            let mut pairs = column[a as usize].iter().zip(&column[b as usize]);
            if let Some((a, b)) = pairs.find(|(a, b)| a != b) {
                return a.total_cmp(b);
            }
        }
        Ordering::Equal
    }

    /// Whether [`Self::copy`] would change nothing.
    #[inline]
    pub fn holds(&self, item: u32, fresh: &Self, position: usize) -> bool {
        self.columns.iter().zip(&fresh.columns).all(|(old, new)| {
            old.get(item as usize).zip(new.get(position)).is_none_or(|(old, new)| old == new)
        })
    }

    /// Gives an item the ranks at a position of `fresh`.
    #[inline]
    pub fn copy(&mut self, item: u32, fresh: &Self, position: usize) {
        for (old, new) in self.columns.iter_mut().zip(&fresh.columns) {
            if let Some((old, new)) = old.get_mut(item as usize).zip(new.get(position)) {
                *old = *new;
            }
        }
    }

    /// Sorts items by rank, and those that tie by `id`.
    pub fn sort<Id: Ord>(&self, items: &mut [u32], id: impl Fn(u32) -> Id) {
        let columns = Vec::from_iter(self.columns.iter().filter(|column| !column.is_empty()));
        let mut keyed: Vec<_> = items.iter().map(|item| (0, *item)).collect();
        sort_by_number(&mut keyed, 0, &columns, &id);
        items.iter_mut().zip(keyed).for_each(|(item, (_, sorted))| *item = sorted);
    }
}

/// Sorts by one number of the ranks at a time, as integers, and looks further only within a tie.
fn sort_by_number<Id: Ord>(
    keyed: &mut [(u64, u32)],
    number: usize,
    columns: &[&Vec<Rank>],
    id: &impl Fn(u32) -> Id,
) {
    let Some(ranks) = columns.get(number / RANK_WIDTH) else {
        return keyed.sort_unstable_by_key(|&(_, at)| id(at));
    };
    for (key, at) in keyed.iter_mut() {
        // Adding zero makes -0 equal to 0.
        let bits = (ranks[*at as usize][number % RANK_WIDTH] + 0.0).to_bits();
        *key = if bits >> 63 == 1 { !bits } else { bits | 1 << 63 };
    }
    keyed.sort_unstable_by_key(|&(key, _)| key);
    for tied in keyed.chunk_by_mut(|a, b| a.0 == b.0).filter(|tied| tied.len() > 1) {
        sort_by_number(tied, number + 1, columns, id);
    }
}
