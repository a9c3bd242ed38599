//! Decline filters, and what else an agent keeps about each framework.

use std::time::Duration;

use super::{Allocator, Offer};
use crate::cluster::{AgentFrameworkState, Counts, Filter, MembershipKey};
use crate::{AgentKey, FrameworkKey, Resources, Time};

const DEFAULT_REFUSAL: Duration = Duration::from_secs(5);
const LONGEST_REFUSAL: Duration = Duration::from_secs(365 * 24 * 3600);

/// Filters are never merged, so one role's filters on one agent could pile up without end.
const MAX_FILTERS_ON_AN_AGENT: usize = 64;

impl Allocator {
    /// Refuses what was left of an offer that has ended, by Mesos's rules: zero seconds sets no
    /// filter, a negative time means five seconds, and a filter lasts at least one interval.
    pub fn refuse(&mut self, offer: &Offer, refused: Resources, seconds: f64, now: Time) {
        let asked = match seconds {
            0.0.. => Duration::from_secs_f64(seconds.min(LONGEST_REFUSAL.as_secs_f64()).abs()),
            _ => DEFAULT_REFUSAL,
        };
        let time = offer.refusal_at_most.map_or(asked, |longest| asked.min(longest));
        let Some(membership) = self.find_membership(offer.framework, &offer.role) else { return };
        if time.is_zero()
            || refused.is_empty()
            || self.membership(membership).subscription.is_none()
        {
            return;
        }
        let until = now.saturating_add(time.max(self.config.interval));
        self.edit_state_on(offer.agent, membership, |state| {
            // One that blocks no more than the new one, and for no longer, adds nothing.
            state.drop_filters(membership, |old| {
                old.until <= until && refused.contains(&old.refused)
            });
            state.add_filter(membership, Filter { refused, until });
            if state.filters_of(membership).len() > MAX_FILTERS_ON_AN_AGENT {
                state.drop_shortest_filter(membership);
            }
        });
    }

    /// Removes a framework's decline filters, and says how many there were.
    pub fn clear_filters(&mut self, framework: FrameworkKey) -> usize {
        let mut cleared = 0;
        for membership in self.memberships_of(framework).to_vec() {
            self.edit_state_everywhere(membership, |state| {
                cleared += state.drop_filters(membership, |_| true)
            });
        }
        cleared
    }

    /// Drops the filters that have ended, and returns the agents that they were on. A round ignores
    /// such filters anyway.
    pub fn expire_filters(&mut self, now: Time) -> Vec<AgentKey> {
        let mut agents = Vec::new();
        while let Some(&(_, agent, membership)) =
            self.filter_expiries.first().filter(|it| it.0 <= now)
        {
            self.edit_state_on(agent, membership, |state| {
                _ = state.drop_filters(membership, |it| it.until <= now)
            });
            agents.push(agent);
        }
        agents
    }

    /// When the next decline filter ends.
    pub fn next_filter_expiry(&self) -> Option<Time> {
        self.filter_expiries.first().map(|expiry| expiry.0)
    }

    pub(super) fn edit_counts(
        &mut self,
        agent: AgentKey,
        membership: MembershipKey,
        change: impl FnOnce(&mut Counts),
    ) {
        self.edit_state_on(agent, membership, |state| state.count(membership, change));
    }

    /// Changes what an agent keeps about one membership, and keeps the indexes true.
    pub(super) fn edit_state_on(
        &mut self,
        agent: AgentKey,
        membership: MembershipKey,
        change: impl FnOnce(&mut AgentFrameworkState),
    ) {
        let state = self.cluster.agent_mut(agent).framework_state.get_or_insert_default();
        let state = triomphe::Arc::make_mut(state);
        let first_expiry =
            |it: &AgentFrameworkState| it.filters_of(membership).iter().map(|it| it.until).min();
        let (had_state, old_expiry) = (state.has(membership), first_expiry(state));
        let bytes = |it: &AgentFrameworkState| {
            it.filters_of(membership).iter().map(Filter::bytes).sum::<u64>()
        };
        let old_bytes = bytes(state);
        change(state);
        let (new_expiry, new_bytes) = (first_expiry(state), bytes(state));
        for sum in [&mut self.filter_bytes, &mut self.indexes[membership.index()].filter_bytes] {
            *sum = *sum + new_bytes - old_bytes;
        }
        match (had_state, state.has(membership)) {
            (true, false) => _ = self.indexes[membership.index()].agents.remove(&agent),
            (false, true) => _ = self.indexes[membership.index()].agents.insert(agent),
            _ => {}
        }
        if old_expiry != new_expiry {
            if let Some(time) = old_expiry {
                self.filter_expiries.remove(&(time, agent, membership));
            }
            self.filter_expiries.extend(new_expiry.map(|time| (time, agent, membership)));
        }
    }

    pub(super) fn edit_state_everywhere(
        &mut self,
        membership: MembershipKey,
        mut change: impl FnMut(&mut AgentFrameworkState),
    ) {
        for agent in self.indexes[membership.index()].agents.iter().copied().collect::<Vec<_>>() {
            self.edit_state_on(agent, membership, &mut change);
        }
    }
}
