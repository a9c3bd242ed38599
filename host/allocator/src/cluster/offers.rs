//! Enters planned offers in the books.

use super::{Cluster, Entry, OpenOffer, Share};
use crate::{OfferKey, Planned, Time};

impl Cluster {
    /// A snapshot in which these offers, planned from this cluster, have been made.
    pub fn with_offers(&self, offers: &[Planned], now: Time) -> Self {
        let mut cluster = self.clone();
        offers.iter().for_each(|planned| _ = cluster.open_offer(OfferKey(u64::MAX), planned, now));
        cluster
    }

    /// Charges an offer to its framework and roles, and takes it from what its agent has free. Gives
    /// the time at which it expires.
    #[inline(always)]
    pub(crate) fn open_offer(
        &mut self,
        key: OfferKey,
        planned: &Planned,
        now: Time,
    ) -> Option<Time> {
        let Planned { agent, ref resources, membership, stages, refusal_at_most, .. } = *planned;
        let (seconds, unreserved) = (now.as_secs_f64(), resources.unreserved_scalars());
        let holder = &mut self.memberships[membership.index()];
        let entry = Entry::new(agent, holder.role, resources);
        holder.allocated.add(&entry);
        holder.open_offers += 1;
        holder.history.times_offered += u64::from(stages);
        holder.history.last_offer = seconds;
        self.roles.get_mut(holder.role).own_share.add_offer(&entry, stages, seconds);
        self.roles.climb(holder.role, |role| {
            role.share.add_offer(&entry, stages, seconds);
            role.unreserved += &unreserved;
        });

        let lifetime = planned.expires_in.into_iter().chain(self.config.offer_timeout).min();
        let expires = lifetime.map(|lifetime| now.saturating_add(lifetime));
        let agent = self.agent_mut(agent);
        let resources = agent.free.split_off(resources);
        agent.last_offer = seconds;
        agent.offers.push(OpenOffer {
            key,
            membership,
            resources,
            made: now,
            expires,
            refusal_at_most,
        });
        expires
    }
}

impl Share {
    #[inline(always)]
    fn add_offer(&mut self, entry: &Entry, stages: u8, seconds: f64) {
        self.allocated.add(entry);
        self.times_offered += u64::from(stages);
        self.last_offer = seconds;
    }
}
