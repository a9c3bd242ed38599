//! Makes the offers of a plan. The books may have changed since its snapshot, so each is checked.

use std::sync::Arc;

use super::{Allocator, OfferKey};
use crate::cluster::MembershipKey;
use crate::round::QuotaCheck;
use crate::{AgentKey, Cluster, FrameworkKey, Plan, Planned, Resources, Time, prefetch};

/// An offer that has just been made.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct NewOffer {
    pub key: OfferKey,
    pub framework: FrameworkKey,
    pub agent: AgentKey,
    pub resources: Resources,
    membership: MembershipKey,
}

impl NewOffer {
    /// The role that it is made in.
    #[inline]
    pub fn role<'a>(&self, cluster: &'a Cluster) -> &'a Arc<str> {
        cluster.role_of(self.membership)
    }
}

/// What came of a plan.
#[derive(Debug, Default)]
pub struct Commit {
    /// In the order in which frameworks should see them.
    pub offers: Vec<NewOffer>,
    /// The agent of each offer that was dropped. They should be planned again.
    pub stale: Vec<AgentKey>,
}

impl Allocator {
    /// Makes those offers of a plan that the books still allow.
    pub fn commit(&mut self, plan: Plan, now: Time) -> Commit {
        let Plan { offers: planned, version, .. } = plan;
        if self.shares_changed_in > version {
            return Commit {
                offers: Vec::new(),
                stale: planned.iter().map(|it| it.agent).collect(),
            };
        }
        let mut quota = QuotaCheck::new(&self.cluster);
        let (mut planned, mut stale) = (planned.into_iter(), Vec::new());
        let mut offers = Vec::with_capacity(planned.len());
        while let Some(offer) = planned.next() {
            if let Some(later) = prefetch::ahead(planned.as_slice(), 1) {
                self.agents.prefetch(later.agent.index());
            }
            let is_current = self.cluster.still_allows(&offer, version, now)
                && quota.as_mut().is_none_or(|quota| quota.admit(&self.cluster, &offer));
            match is_current {
                true => offers.push(self.make_offer(offer, now)),
                false => stale.push(offer.agent),
            }
        }
        // In a loop of their own, these scattered writes wait for memory side by side.
        self.offers.reserve(offers.len());
        self.offers.extend(offers.iter().map(|offer| (offer.key, offer.agent)));
        offers
            .iter()
            .for_each(|offer| self.indexes[offer.membership.index()].offers.push(offer.key));
        Commit { offers, stale }
    }

    #[inline]
    fn make_offer(&mut self, planned: Planned, now: Time) -> NewOffer {
        let key = OfferKey(self.offers_made);
        self.offers_made += 1;
        if let Some(time) = self.cluster.open_offer(key, &planned, now) {
            self.offer_expiries.insert((time, key));
        }
        let Planned { framework, agent, resources, membership, .. } = planned;
        NewOffer { key, framework, agent, resources, membership }
    }
}

impl Cluster {
    /// Whether an offer that was planned from this `version` of the books can be made, quota aside.
    #[inline]
    fn still_allows(&self, offer: &Planned, version: u64, now: Time) -> bool {
        let (Some(membership), Some(agent)) =
            (self.memberships.get(offer.membership.index()), self.agents.get(offer.agent.index()))
        else {
            return false;
        };
        let mut filters = agent.framework_state.iter();
        membership.described_in <= version
            && membership.wants_offers()
            && agent.described_in <= version
            && agent.is_active
            && agent.held_for().is_none_or(|it| it == offer.framework)
            && agent.free.contains(&offer.resources)
            && agent.has_whole_gpus_for(&offer.resources)
            && filters.all(|it| it.blocks(offer.membership, &offer.resources, now).is_none())
    }
}
