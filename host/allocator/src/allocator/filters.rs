//! Decline filters, and the rest of a seat's standing on an agent.

use std::time::Duration;

use super::{Allocator, Offer};
use crate::cluster::{Counts, Filter, SeatKey, Standings};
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
        let Some(seat) = self.find_seat(offer.framework, &offer.role) else { return };
        if time.is_zero() || refused.is_empty() || self.seat(seat).subscription.is_none() {
            return;
        }
        let until = now.saturating_add(time.max(self.config.interval));
        self.edit_standing(offer.agent, seat, |standings| {
            // One that blocks no more than the new one, and for no longer, adds nothing.
            standings
                .drop_filters(seat, |old| old.until <= until && refused.contains(&old.refused));
            standings.add_filter(seat, Filter { refused, until });
            if standings.filters_of(seat).len() > MAX_FILTERS_ON_AN_AGENT {
                standings.drop_shortest_filter(seat);
            }
        });
    }

    /// Removes a framework's decline filters, and says how many there were.
    pub fn clear_filters(&mut self, framework: FrameworkKey) -> usize {
        let mut cleared = 0;
        for seat in self.seats_of(framework).to_vec() {
            self.edit_standings(seat, |standings| {
                cleared += standings.drop_filters(seat, |_| true)
            });
        }
        cleared
    }

    /// Drops the filters that have ended, and returns the agents that they were on. A round ignores
    /// such filters anyway.
    pub fn expire_filters(&mut self, now: Time) -> Vec<AgentKey> {
        let mut agents = Vec::new();
        while let Some(&(_, agent, seat)) = self.filter_expiries.first().filter(|it| it.0 <= now) {
            self.edit_standing(agent, seat, |standings| {
                _ = standings.drop_filters(seat, |it| it.until <= now)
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
        seat: SeatKey,
        change: impl FnOnce(&mut Counts),
    ) {
        self.edit_standing(agent, seat, |standings| standings.count(seat, change));
    }

    /// Changes one seat's standing on an agent, and keeps the indexes true.
    pub(super) fn edit_standing(
        &mut self,
        agent: AgentKey,
        seat: SeatKey,
        change: impl FnOnce(&mut Standings),
    ) {
        let standings = self.cluster.agent_mut(agent).standings.get_or_insert_default();
        let first_expiry = |it: &Standings| it.filters_of(seat).iter().map(|it| it.until).min();
        let (had_standing, old_expiry) = (standings.has(seat), first_expiry(standings));
        let bytes = |it: &Standings| it.filters_of(seat).iter().map(Filter::bytes).sum::<u64>();
        let old_bytes = bytes(standings);
        change(standings);
        let (new_expiry, new_bytes) = (first_expiry(standings), bytes(standings));
        for sum in [&mut self.filter_bytes, &mut self.indexes[seat.index()].filter_bytes] {
            *sum = *sum + new_bytes - old_bytes;
        }
        match (had_standing, standings.has(seat)) {
            (true, false) => _ = self.indexes[seat.index()].agents.remove(&agent),
            (false, true) => _ = self.indexes[seat.index()].agents.insert(agent),
            _ => {}
        }
        if old_expiry != new_expiry {
            if let Some(time) = old_expiry {
                self.filter_expiries.remove(&(time, agent, seat));
            }
            self.filter_expiries.extend(new_expiry.map(|time| (time, agent, seat)));
        }
    }

    pub(super) fn edit_standings(&mut self, seat: SeatKey, mut change: impl FnMut(&mut Standings)) {
        for agent in self.indexes[seat.index()].agents.iter().copied().collect::<Vec<_>>() {
            self.edit_standing(agent, seat, &mut change);
        }
    }
}
