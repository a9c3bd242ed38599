//! Best fit: offers the fullest agents first, which keeps large ones free for large tasks.

use proffer_sdk::expect;
use proffer_sdk::prelude::*;

proffer_sdk::settings! {
    /// It can also hold back the slivers that ending tasks leave, until they have merged.
    pub struct Pack {
        /// The resources to order agents by, each as a share of the cluster. Unset, all count.
        by: Option<String> = None,
        /// An offer of fewer cpus is a sliver.
        min_cpus: f64 = 0.0,
        /// An offer of less memory is a sliver, in MB.
        min_mem: f64 = 0.0,
        /// Seconds for which a sliver waits for the next task on its agent to end.
        patience: f64 = 30.0,
    }
}

impl Pack {
    /// Whether the offer is too small on an agent that could give one large enough.
    fn is_sliver(&self, offer: &Offer) -> bool {
        let (offered, total) = (offer.resources(), offer.agent().total());
        (offered.cpus() < self.min_cpus && self.min_cpus <= total.cpus())
            || (offered.mem() < self.min_mem && self.min_mem <= total.mem())
    }
}

impl Policy for Pack {
    fn is_link(&self) -> bool {
        true
    }

    fn filter(&self, _: &Round, offer: &Offer) -> Verdict {
        let may_grow = offer.agent().since_release().is_some_and(|age| age < self.patience);
        if may_grow && self.is_sliver(offer) {
            return Verdict::skip("a sliver, held back until more of the agent is free");
        }
        Verdict::offer()
    }

    fn rank_agent(&self, round: &Round, agent: &Agent) -> Rank {
        let room = match &self.by {
            Some(names) => {
                let share =
                    |name| agent.free().get(name) / round.total().get(name).max(f64::MIN_POSITIVE);
                names.split(',').map(share).sum()
            }
            None => round.summed_share(&agent.free()),
        };
        Rank::new(room)
    }

    fn validate(&self) -> Result<(), String> {
        for name in self.by.iter().flat_map(|names| names.split(',')) {
            require(!name.is_empty(), "by must name a resource, such as cpus")?;
            expect::resource(name);
        }
        require(self.min_cpus >= 0.0, "min_cpus cannot be negative")?;
        require(self.min_mem >= 0.0, "min_mem cannot be negative")?;
        require(self.patience >= 0.0, "patience cannot be negative")
    }
}

proffer_sdk::export!(Pack);

#[cfg(test)]
mod tests;
