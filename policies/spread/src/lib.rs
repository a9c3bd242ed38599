//! Worst fit: offers the emptiest agents first, which evens out load and the harm of losing one.

use proffer_sdk::expect;
use proffer_sdk::prelude::*;

proffer_sdk::settings! {
    /// It can also keep a framework from piling its tasks onto one agent.
    pub struct Spread {
        /// The resource to order agents by. Unset, all count, each as a share of the cluster.
        by: Option<String> = None,
        /// A framework with this many tasks on an agent is offered no more of it.
        max_tasks_per_agent: Option<u32> = None,
    }
}

impl Policy for Spread {
    fn is_link(&self) -> bool {
        true
    }

    fn filter(&self, _: &Round, offer: &Offer) -> Verdict {
        if self.max_tasks_per_agent.is_some_and(|most| offer.tasks() >= most) {
            return Verdict::skip("it has as many tasks here as max_tasks_per_agent allows");
        }
        Verdict::offer()
    }

    fn rank_agent(&self, round: &Round, agent: &Agent) -> Rank {
        let room = match &self.by {
            Some(name) => agent.free().get(name),
            None => round.summed_share(&agent.free()),
        };
        Rank::new(-room)
    }

    fn validate(&self) -> Result<(), String> {
        require(self.by.as_deref() != Some(""), "by must name a resource, such as cpus")?;
        self.by.iter().for_each(|name| expect::resource(name));
        require(self.max_tasks_per_agent != Some(0), "max_tasks_per_agent must be at least 1")
    }
}

proffer_sdk::export!(Spread);

#[cfg(test)]
mod tests;
