//! Open offers, and the one way that each ends.

use std::sync::Arc;
use std::time::Duration;

use super::Allocator;
use crate::cluster::{Entry, MembershipKey, OpenOffer};
use crate::{AgentKey, Cluster, FrameworkKey, Resources, Time};

/// An agent counts declines for this many memberships, or every pair of agent and framework would in time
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
    pub(crate) membership: MembershipKey,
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
    /// Ends an offer, if it is open, and frees its resources.
    pub fn end_offer(&mut self, key: OfferKey, ending: Ending, now: Time) -> Option<Offer> {
        let agent_key = self.offers.remove(&key)?;
        let agent = self.cluster.agent_mut(agent_key);
        let offer = agent.offers.remove(agent.offers.binary_search_by_key(&key, |it| it.key).ok()?);
        agent.put_back(&offer.resources);
        let counts = agent.framework_state.as_ref().map(|state| &state.counts);
        let declines =
            counts.and_then(|counts| counts.get(&offer.membership)).map(|it| it.declines);
        let has_room = declines.is_some() || counts.is_none_or(|it| it.len() < MAX_DECLINERS);
        let offer = self.describe_offer(agent_key, offer);
        if let Some(time) = offer.expires {
            self.offer_expiries.remove(&(time, key));
        }

        let entry =
            Entry::new(offer.agent, self.membership(offer.membership).role, &offer.resources);
        let unreserved = offer.resources.unreserved_scalars();
        let Cluster { memberships, roles, .. } = &mut self.cluster;
        let membership = &mut memberships[offer.membership.index()];
        membership.allocated.subtract(&entry);
        membership.open_offers -= 1;
        let listed = &mut self.indexes[offer.membership.index()].offers;
        if listed.len() > 2 * membership.open_offers as usize {
            listed.retain(|key| self.offers.contains_key(key));
        }
        roles.get_mut(membership.role).own_share.allocated.subtract(&entry);
        roles.climb(membership.role, |role| {
            role.share.allocated.subtract(&entry);
            role.unreserved -= &unreserved;
        });

        let history = &mut membership.history;
        if ending == Ending::Expired {
            history.expired_offers = history.expired_offers.saturating_add(1);
            history.last_expiry = now.as_secs_f64();
        }
        match ending {
            Ending::Accepted => {
                history.declines_in_a_row = 0;
                if declines > Some(0) {
                    self.edit_counts(offer.agent, offer.membership, |counts| counts.declines = 0);
                }
            }
            Ending::Declined | Ending::Expired => {
                history.decline(now.as_secs_f64());
                if has_room {
                    self.edit_counts(offer.agent, offer.membership, |counts| {
                        counts.declines = counts.declines.saturating_add(1);
                    });
                }
            }
            Ending::Rescinded => {}
        }
        self.remove_membership_if_vacant(offer.membership);
        Some(offer)
    }

    /// An open offer.
    pub fn offer(&self, key: OfferKey) -> Option<Offer> {
        let agent = *self.offers.get(&key)?;
        let offers = &self.agent(agent).offers;
        let at = offers.binary_search_by_key(&key, |offer| offer.key).ok()?;
        Some(self.describe_offer(agent, offers[at].clone()))
    }

    /// Every open offer, oldest first.
    pub fn offers(&self) -> impl Iterator<Item = (OfferKey, Offer)> {
        let all =
            self.agents().flat_map(|(key, agent)| agent.offers.iter().map(move |it| (key, it)));
        let mut all: Vec<_> = all.collect();
        all.sort_unstable_by_key(|(_, offer)| offer.key);
        all.into_iter().map(|(agent, offer)| (offer.key, self.describe_offer(agent, offer.clone())))
    }

    /// How many offers are open.
    pub fn offer_count(&self) -> usize {
        self.offers.len()
    }

    /// A framework's open offers, oldest first.
    pub fn offers_of(&self, framework: FrameworkKey) -> impl Iterator<Item = OfferKey> + use<> {
        let memberships = self.memberships_of(framework).iter();
        let mut all: Vec<_> =
            memberships.flat_map(|it| &self.indexes[it.index()].offers).copied().collect();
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

    fn describe_offer(&self, agent: AgentKey, offer: OpenOffer) -> Offer {
        let OpenOffer { membership, resources, made, expires, refusal_at_most, .. } = offer;
        let (framework, role) =
            (self.membership(membership).framework, self.role_of(membership).clone());
        Offer { framework, role, agent, resources, made, expires, refusal_at_most, membership }
    }
}
