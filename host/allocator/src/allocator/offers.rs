//! Offers, from the plan that makes them to the one way that each ends.

use std::sync::Arc;
use std::time::Duration;

use super::Allocator;
use crate::cluster::{Entry, SeatKey, Share};
use crate::{AgentKey, Cluster, FrameworkKey, Plan, Planned, Resources, Time, prefetch};

/// An agent counts declines for this many seats, or every pair of agent and framework would in time
/// have a record.
const MAX_DECLINERS: usize = 256;

/// Names an offer. Keys rise, and none is used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OfferKey(pub u64);

/// Resources of one agent, set aside for one framework in one role.
#[derive(Clone, Debug)]
pub struct Offer {
    /// To whom.
    pub framework: FrameworkKey,
    /// In which role.
    pub role: Arc<str>,
    /// From where.
    pub agent: AgentKey,
    /// What.
    pub resources: Resources,
    /// When.
    pub made: Time,
    /// When it is to be rescinded, by the policy's word or the master's timeout.
    pub expires: Option<Time>,
    /// The longest filter that refusing it may set.
    pub refusal_at_most: Option<Duration>,
    pub(crate) key: OfferKey,
    pub(crate) seat: SeatKey,
}

/// How an offer ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Some of it was used.
    Accepted,
    /// None of it was.
    Declined,
    /// The master took it back, through no fault of the framework.
    Rescinded,
    /// It was held too long. A policy sees this as a decline too.
    Expired,
}

impl Allocator {
    /// Makes the offers of a plan, which must have been made from the books as they are now.
    /// Returns them in the order in which frameworks should see them.
    pub fn commit(&mut self, plan: &Plan) -> Vec<OfferKey> {
        let (offers, now, first) = (&plan.offers, plan.now, self.offers_made);
        self.offers_made += offers.len() as u64;
        // In a loop of their own, these scattered writes wait for memory side by side.
        self.offers.reserve(offers.len());
        self.offers.extend((first..).map(OfferKey).zip(offers.iter().map(|it| it.agent)));
        let mut by_agent = Vec::with_capacity(offers.len());
        for (position, step) in (0..).zip(prefetch::steps(offers)) {
            if let Some(planned) = step.ahead(2) {
                planned.resources.prefetch();
                prefetch::value(self.seat(planned.seat));
            }
            if let Some(planned) = step.ahead(1) {
                prefetch::value(&self.roles[self.seat(planned.seat).role]);
            }
            self.charge_offer(OfferKey(first + position), step.item, now.as_secs_f64());
            by_agent.push(u64::from(step.item.agent.0) << 32 | position);
        }
        // Agents lie in memory by key, and are read far faster in that order.
        by_agent.sort_unstable();
        let position = |packed: &u64| packed & u64::from(u32::MAX);
        let planned = |packed: &u64| &offers[position(packed) as usize];
        for step in prefetch::steps(&by_agent) {
            step.ahead(2).map(planned).into_iter().for_each(prefetch::value);
            if let Some(planned) = step.ahead(1).map(planned) {
                planned.resources.prefetch();
                prefetch::shared(&self.cluster.agents[planned.agent.index()]);
                prefetch::counts(self.role_of(planned.seat));
            }
            self.place_offer(OfferKey(first + position(step.item)), planned(step.item), now);
        }
        (first..self.offers_made).map(OfferKey).collect()
    }

    /// Ends an offer, if it is open, and frees its resources.
    pub fn end_offer(&mut self, key: OfferKey, ending: Ending, now: Time) -> Option<Offer> {
        let agent = self.cluster.agent_mut(self.offers.remove(&key)?);
        let offer = agent.offers.remove(agent.offers.binary_search_by_key(&key, |it| it.key).ok()?);
        agent.put_back(&offer.resources);
        let counts = agent.standings.as_ref().map(|standings| &standings.counts);
        let declines = counts.and_then(|counts| counts.get(&offer.seat)).map(|it| it.declines);
        let has_room = declines.is_some() || counts.is_none_or(|it| it.len() < MAX_DECLINERS);
        if let Some(time) = offer.expires {
            self.offer_expiries.remove(&(time, key));
        }

        let entry = Entry::new(offer.agent, self.seat(offer.seat).role, &offer.resources);
        let unreserved = offer.resources.unreserved_scalars();
        let Cluster { seats, roles, .. } = &mut self.cluster;
        let seat = &mut seats[offer.seat.index()];
        seat.allocated.subtract(&entry);
        seat.open_offers -= 1;
        let listed = &mut self.indexes[offer.seat.index()].offers;
        if listed.len() > 2 * seat.open_offers as usize {
            listed.retain(|key| self.offers.contains_key(key));
        }
        roles.get_mut(seat.role).own_share.allocated.subtract(&entry);
        roles.climb(seat.role, |role| {
            role.share.allocated.subtract(&entry);
            role.unreserved -= &unreserved;
        });

        let history = &mut seat.history;
        if ending == Ending::Expired {
            history.expired_offers = history.expired_offers.saturating_add(1);
            history.last_expiry = now.as_secs_f64();
        }
        match ending {
            Ending::Accepted => {
                history.declines_in_a_row = 0;
                if declines > Some(0) {
                    self.edit_counts(offer.agent, offer.seat, |counts| counts.declines = 0);
                }
            }
            Ending::Declined | Ending::Expired => {
                history.decline(now.as_secs_f64());
                if has_room {
                    self.edit_counts(offer.agent, offer.seat, |counts| {
                        counts.declines = counts.declines.saturating_add(1);
                    });
                }
            }
            Ending::Rescinded => {}
        }
        self.remove_seat_if_vacant(offer.seat);
        Some(offer)
    }

    /// An open offer.
    #[inline]
    pub fn offer(&self, key: OfferKey) -> Option<&Offer> {
        let offers = &self.agent(*self.offers.get(&key)?).offers;
        offers.binary_search_by_key(&key, |offer| offer.key).ok().map(|at| &offers[at])
    }

    /// The offer that [`Self::commit`] makes of a planned one. Unlike [`Self::offer`], this need not
    /// wait for the agent's memory.
    #[inline]
    pub fn offer_as_planned(&self, key: OfferKey, planned: &Planned, now: Time) -> Offer {
        let Planned { framework, agent, seat, expires_in, refusal_at_most, .. } = *planned;
        let lifetime = expires_in.into_iter().chain(self.config.offer_timeout).min();
        Offer {
            framework,
            role: self.role_of(seat).clone(),
            agent,
            resources: planned.resources.clone(),
            made: now,
            expires: lifetime.map(|lifetime| now.saturating_add(lifetime)),
            refusal_at_most,
            key,
            seat,
        }
    }

    /// Every open offer, oldest first.
    pub fn offers(&self) -> impl Iterator<Item = (OfferKey, &Offer)> {
        let all = self.agents().flat_map(|(_, agent)| &agent.offers);
        let mut all: Vec<_> = all.map(|offer| (offer.key, offer)).collect();
        all.sort_unstable_by_key(|it| it.0);
        all.into_iter()
    }

    /// How many offers are open.
    pub fn offer_count(&self) -> usize {
        self.offers.len()
    }

    /// A framework's open offers, oldest first.
    pub fn offers_of(&self, framework: FrameworkKey) -> impl Iterator<Item = OfferKey> + use<> {
        let seats = self.seats_of(framework).iter();
        let mut all: Vec<_> =
            seats.flat_map(|it| &self.indexes[it.index()].offers).copied().collect();
        all.retain(|key| self.offers.contains_key(key));
        all.sort_unstable();
        all.into_iter()
    }

    /// An agent's open offers, oldest first.
    pub fn offers_on(&self, agent: AgentKey) -> impl Iterator<Item = OfferKey> {
        self.agent(agent).offers.iter().map(|open| open.key)
    }

    /// The offers whose time is up. They stay open until they are ended.
    pub fn expired_offers(&self, now: Time) -> Vec<OfferKey> {
        self.offer_expiries.iter().take_while(|it| it.0 <= now).map(|it| it.1).collect()
    }

    /// Gives every open offer that expires this much longer.
    pub fn postpone_offer_expiries(&mut self, delay: Duration) {
        for (time, key) in std::mem::take(&mut self.offer_expiries) {
            let Some(&agent) = self.offers.get(&key) else { continue };
            let later = time.saturating_add(delay);
            let offers = &mut self.cluster.agent_mut(agent).offers;
            if let Ok(at) = offers.binary_search_by_key(&key, |offer| offer.key) {
                offers[at].expires = Some(later);
                self.offer_expiries.insert((later, key));
            }
        }
    }

    /// When the next offer's time is up.
    pub fn next_offer_expiry(&self) -> Option<Time> {
        self.offer_expiries.first().map(|expiry| expiry.0)
    }

    /// Enters an offer in the books of its seat and roles.
    #[inline]
    fn charge_offer(&mut self, key: OfferKey, planned: &Planned, now: f64) {
        let Planned { agent, ref resources, seat, stages, .. } = *planned;
        let entry = Entry::new(agent, self.seat(seat).role, resources);
        let unreserved = resources.unreserved_scalars();
        let enter = |share: &mut Share| {
            share.allocated.add(&entry);
            share.times_offered += u64::from(stages);
            share.last_offer = now;
        };
        let Cluster { seats, roles, .. } = &mut self.cluster;
        let holder = &mut seats[seat.index()];
        holder.allocated.add(&entry);
        holder.open_offers += 1;
        holder.history.times_offered += u64::from(stages);
        holder.history.last_offer = now;
        enter(&mut roles.get_mut(holder.role).own_share);
        roles.climb(holder.role, |role| {
            enter(&mut role.share);
            role.unreserved += &unreserved;
        });
        self.indexes[seat.index()].offers.push(key);
    }

    /// Moves an offer's resources from what its agent has free to the offer.
    #[inline]
    fn place_offer(&mut self, key: OfferKey, planned: &Planned, now: Time) {
        let offer = self.offer_as_planned(key, planned, now);
        if let Some(time) = offer.expires {
            self.offer_expiries.insert((time, key));
        }
        let site = self.cluster.agent_mut(offer.agent);
        site.free.take(&offer.resources);
        site.last_offer = now.as_secs_f64();
        site.offers.push(offer);
    }
}
