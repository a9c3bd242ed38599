//! Offers, from the plan that makes them to the one way that each ends.

use std::sync::Arc;
use std::time::Duration;

use super::Allocator;
use crate::cluster::{Entry, OpenOffer, SeatKey, Share};
use crate::{AgentKey, Cluster, FrameworkKey, Plan, Planned, Resources, Time};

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
    seat: SeatKey,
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
    pub fn commit(&mut self, plan: Plan) -> Vec<OfferKey> {
        self.offers.reserve(plan.offers.len());
        let seconds = plan.now.as_secs_f64();
        plan.offers.into_iter().map(|planned| self.open(planned, plan.now, seconds)).collect()
    }

    /// Ends an offer, if it is open, and frees its resources.
    pub fn end_offer(&mut self, key: OfferKey, ending: Ending, now: Time) -> Option<Offer> {
        let offer = self.offers.remove(&key)?;
        self.indexes[offer.seat.index()].offers.remove(&key);
        if let Some(time) = offer.expires {
            self.offer_expiries.remove(&(time, key));
        }
        let agent = self.cluster.agent_mut(offer.agent);
        agent.free.put_back(&offer.resources);
        agent.offers.retain(|open| open.key != key);
        let has_declined = agent.standings.get(&offer.seat).is_some_and(|it| it.declines > 0);

        let entry = Entry::new(offer.agent, &offer.resources);
        let unreserved = offer.resources.unreserved_scalars();
        let Cluster { seats, roles, .. } = &mut self.cluster;
        let seat = &mut seats[offer.seat.index()];
        seat.allocated.subtract(&entry);
        seat.open_offers -= 1;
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
                if has_declined {
                    self.edit_standing(offer.agent, offer.seat, |standing| standing.declines = 0);
                }
            }
            Ending::Declined | Ending::Expired => {
                history.decline(now.as_secs_f64());
                self.edit_standing(offer.agent, offer.seat, |standing| {
                    standing.declines = standing.declines.saturating_add(1);
                });
            }
            Ending::Rescinded => {}
        }
        self.remove_seat_if_vacant(offer.seat);
        Some(offer)
    }

    /// An open offer.
    pub fn offer(&self, key: OfferKey) -> Option<&Offer> {
        self.offers.get(&key)
    }

    /// Every open offer, oldest first.
    pub fn offers(&self) -> impl Iterator<Item = (OfferKey, &Offer)> {
        let mut all: Vec<_> = self.offers.iter().map(|(key, offer)| (*key, offer)).collect();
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

    /// When the next offer's time is up.
    pub fn next_offer_expiry(&self) -> Option<Time> {
        self.offer_expiries.first().map(|expiry| expiry.0)
    }

    fn open(&mut self, planned: Planned, now: Time, seconds: f64) -> OfferKey {
        let Planned { framework, agent, resources, seat, stages, expires_in, refusal_at_most } =
            planned;
        let key = OfferKey(self.offers_made);
        self.offers_made += 1;

        let site = self.cluster.agent_mut(agent);
        site.free.take(&resources);
        site.last_offer = seconds;
        site.offers.push(OpenOffer { key, seat, made: seconds });

        let (entry, unreserved) = (Entry::new(agent, &resources), resources.unreserved_scalars());
        let enter = |share: &mut Share| {
            share.allocated.add(&entry);
            share.times_offered += u64::from(stages);
            share.last_offer = seconds;
        };
        let Cluster { seats, roles, config, .. } = &mut self.cluster;
        let holder = &mut seats[seat.index()];
        holder.allocated.add(&entry);
        holder.open_offers += 1;
        holder.history.times_offered += u64::from(stages);
        holder.history.last_offer = seconds;
        enter(&mut roles.get_mut(holder.role).own_share);
        roles.climb(holder.role, |role| {
            enter(&mut role.share);
            role.unreserved += &unreserved;
        });

        let lifetime = expires_in.into_iter().chain(config.offer_timeout).min();
        let expires = lifetime.map(|lifetime| now.saturating_add(lifetime));
        self.offer_expiries.extend(expires.map(|time| (time, key)));
        self.indexes[seat.index()].offers.insert(key);
        let role = roles[holder.role].path().clone();
        let offer =
            Offer { framework, role, agent, resources, made: now, expires, refusal_at_most, seat };
        self.offers.insert(key, offer);
        key
    }
}
