//! The decline filters and counts that each framework has on one agent, in each of its roles.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::MembershipKey;
use crate::{Resources, Time};

#[derive(Clone, Debug, Default)]
pub(crate) struct AgentFrameworkState {
    /// Whose each filter is, sorted. Apart from the filters, so that a search touches little memory.
    filtered: Vec<MembershipKey>,
    filters: Vec<Filter>,
    /// A membership whose counts are all zero has no entry.
    pub counts: FxHashMap<MembershipKey, Counts>,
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

impl AgentFrameworkState {
    pub fn has(&self, membership: MembershipKey) -> bool {
        self.counts.contains_key(&membership) || self.filtered.binary_search(&membership).is_ok()
    }

    /// Each membership that has counts or filters here, some more than once.
    pub fn memberships(&self) -> impl Iterator<Item = MembershipKey> {
        self.counts.keys().chain(&self.filtered).copied()
    }

    pub fn filters(&self) -> impl Iterator<Item = (MembershipKey, &Filter)> {
        self.filtered.iter().copied().zip(&self.filters)
    }

    pub fn filters_of(&self, membership: MembershipKey) -> &[Filter] {
        &self.filters[self.range(membership)]
    }

    /// When the last of the membership's filters that block `resources` ends.
    #[inline]
    pub fn blocks(
        &self,
        membership: MembershipKey,
        resources: &Resources,
        now: Time,
    ) -> Option<Time> {
        let mut latest = now;
        for filter in &self.filters[self.range(membership)] {
            if filter.until > latest && filter.refused.contains(resources) {
                latest = filter.until;
            }
        }
        (latest > now).then_some(latest)
    }

    pub fn add_filter(&mut self, membership: MembershipKey, filter: Filter) {
        let at = self.range(membership).end;
        self.filtered.insert(at, membership);
        self.filters.insert(at, filter);
    }

    pub fn drop_shortest_filter(&mut self, membership: MembershipKey) {
        if let Some(at) = self.range(membership).min_by_key(|at| self.filters[*at].until) {
            self.filtered.remove(at);
            self.filters.remove(at);
        }
    }

    /// Says how many were dropped.
    pub fn drop_filters(
        &mut self,
        membership: MembershipKey,
        test: impl Fn(&Filter) -> bool,
    ) -> usize {
        let range = self.range(membership);
        let dropped = self.filters.extract_if(range.clone(), |filter| test(filter)).count();
        self.filtered.drain(range.start..range.start + dropped);
        dropped
    }

    pub fn count(&mut self, membership: MembershipKey, change: impl FnOnce(&mut Counts)) {
        let counts = self.counts.entry(membership).or_default();
        change(counts);
        if *counts == Counts::default() {
            self.counts.remove(&membership);
        }
    }

    pub fn forget(&mut self, membership: MembershipKey) {
        self.drop_filters(membership, |_| true);
        self.counts.remove(&membership);
    }

    #[inline]
    fn range(&self, membership: MembershipKey) -> Range<usize> {
        let start = self.filtered.partition_point(|other| *other < membership);
        start
            ..start
                + self.filtered[start..].iter().take_while(|other| **other == membership).count()
    }
}
