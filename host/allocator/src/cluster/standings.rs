//! What each seat has done on one agent.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::SeatKey;
use crate::{Resources, Time};

#[derive(Clone, Debug, Default)]
pub(crate) struct Standings {
    /// Whose each filter is, sorted. Apart from the filters, so that a search touches little memory.
    filtered: Vec<SeatKey>,
    filters: Vec<Filter>,
    /// None is all zeros.
    pub counts: FxHashMap<SeatKey, Counts>,
}

/// Blocks any offer that `refused` contains.
#[derive(Clone, Debug)]
pub(crate) struct Filter {
    pub refused: Resources,
    pub until: Time,
}

impl Filter {
    /// The memory that it takes, with its entries in the indexes.
    pub fn bytes(&self) -> u64 {
        128 + self.refused.footprint().bytes
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Counts {
    pub executors: u32,
    pub tasks: u32,
    pub failures: u32,
    pub declines: u32,
}

impl Standings {
    pub fn has(&self, seat: SeatKey) -> bool {
        self.counts.contains_key(&seat) || self.filtered.binary_search(&seat).is_ok()
    }

    /// Each seat that has a standing, some more than once.
    pub fn seats(&self) -> impl Iterator<Item = SeatKey> {
        self.counts.keys().chain(&self.filtered).copied()
    }

    pub fn filters(&self) -> impl Iterator<Item = (SeatKey, &Filter)> {
        self.filtered.iter().copied().zip(&self.filters)
    }

    pub fn filters_of(&self, seat: SeatKey) -> &[Filter] {
        &self.filters[self.range(seat)]
    }

    /// When the last of the seat's filters that block `resources` ends.
    #[inline]
    pub fn blocks(&self, seat: SeatKey, resources: &Resources, now: Time) -> Option<Time> {
        let mut latest = now;
        for filter in &self.filters[self.range(seat)] {
            if filter.until > latest && filter.refused.contains(resources) {
                latest = filter.until;
            }
        }
        (latest > now).then_some(latest)
    }

    pub fn add_filter(&mut self, seat: SeatKey, filter: Filter) {
        let at = self.range(seat).end;
        self.filtered.insert(at, seat);
        self.filters.insert(at, filter);
    }

    pub fn drop_shortest_filter(&mut self, seat: SeatKey) {
        if let Some(at) = self.range(seat).min_by_key(|at| self.filters[*at].until) {
            self.filtered.remove(at);
            self.filters.remove(at);
        }
    }

    /// Says how many were dropped.
    pub fn drop_filters(&mut self, seat: SeatKey, test: impl Fn(&Filter) -> bool) -> usize {
        let range = self.range(seat);
        let dropped = self.filters.extract_if(range.clone(), |filter| test(filter)).count();
        self.filtered.drain(range.start..range.start + dropped);
        dropped
    }

    pub fn count(&mut self, seat: SeatKey, change: impl FnOnce(&mut Counts)) {
        let counts = self.counts.entry(seat).or_default();
        change(counts);
        if *counts == Counts::default() {
            self.counts.remove(&seat);
        }
    }

    pub fn forget(&mut self, seat: SeatKey) {
        self.drop_filters(seat, |_| true);
        self.counts.remove(&seat);
    }

    #[inline]
    fn range(&self, seat: SeatKey) -> Range<usize> {
        let start = self.filtered.partition_point(|other| *other < seat);
        start..start + self.filtered[start..].iter().take_while(|other| **other == seat).count()
    }
}
