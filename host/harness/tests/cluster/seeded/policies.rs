//! The policy of most seeded runs.

use std::sync::Arc;

use proffer_allocator::guest::Chain;
use proffer_allocator::native::Native;
use proffer_sdk::{
    Agent, Claim, Class, Framework, Offer, Policy, Rank, Role, Round, Task, Verdict,
};

/// Answers every hook at random.
pub struct Whims(pub u64);

/// The longest refusal that [`Whims`] never cuts short, in seconds.
pub const HONOURED_REFUSAL: f64 = 1.0;

impl Whims {
    fn roll(&self, round: &Round, about: impl std::hash::Hash) -> f64 {
        use std::hash::BuildHasher;
        round.random(rustc_hash::FxBuildHasher.hash_one((self.0, about)))
    }
}

impl Policy for Whims {
    fn filter(&self, round: &Round, offer: &Offer) -> Verdict {
        match (self.roll(round, (offer.agent().id(), offer.framework().id())) * 8.0) as u8 {
            0 => Verdict::skip("whim"),
            1 => Verdict::offer().at_most("cpus", 1.5).at_most("ports", 2.0),
            2 => Verdict::offer().at_most("disk", 15.0).at_most("mem", 0.0),
            3 => Verdict::offer().expires_in(0.5).refusal_at_most(HONOURED_REFUSAL),
            _ => Verdict::offer(),
        }
    }

    fn rank_role(&self, round: &Round, role: &Role) -> Rank {
        self.roll(round, role.path()).into()
    }

    fn rank_framework(&self, round: &Round, framework: &Framework) -> Rank {
        self.roll(round, framework.id()).into()
    }

    fn claim(&self, round: &Round, framework: &Framework) -> Claim {
        let roll = self.roll(round, framework.id());
        // Each size is about the whole of one kind of machine.
        let size = (self.roll(round, (framework.id(), 1)) * 3.0) as usize;
        let (cpus, mem) = [(4.0, 512.0), (2.0, 256.0), (3.3, 128.0)][size];
        Claim::room_for((roll * 8.0) as u32, (roll - 0.8).max(0.0)).of_size(cpus, mem, 0.0)
    }

    fn rank_victim(&self, round: &Round, claimant: &Framework, task: &Task) -> Option<Rank> {
        let roll = self.roll(round, (claimant.id(), task.framework().id(), task.agent().id()));
        (roll < 0.9).then(|| roll.into())
    }
}

/// A link that places at random, by all that the views of placement show.
struct Placer(Whims);

pub fn chain(seed: u64) -> Chain {
    Chain(vec![Arc::new(Native(Placer(Whims(!seed)))), Arc::new(Native(Whims(seed)))])
}

impl Placer {
    fn class(&self, round: &Round, id: &str) -> Option<Class> {
        Some((self.0.roll(round, id) * 3.0) as u8).filter(|class| *class > 0).map(Class::of)
    }
}

impl Policy for Placer {
    fn is_link(&self) -> bool {
        true
    }

    fn rank_placement(&self, round: &Round, framework: &Framework, agent: &Agent) -> Rank {
        let skew = round.spread(framework, "hostname").at(agent).map(|count| count.skew);
        let liking = self.0.roll(round, (framework.id(), agent.id()));
        Rank::new(skew.unwrap_or(0)).then(agent.since_failure().is_some()).then(liking < 0.5)
    }

    fn framework_class(&self, round: &Round, framework: &Framework) -> Option<Class> {
        self.class(round, framework.id())
    }

    fn agent_class(&self, round: &Round, agent: &Agent) -> Option<Class> {
        self.class(round, agent.id())
    }

    fn filter(&self, round: &Round, offer: &Offer) -> Verdict {
        match (self.0.roll(round, (offer.agent().id(), offer.framework().id())) * 8.0) as u8 {
            0 => Verdict::hold_back(round, offer, 1.0, "whim"),
            1 => Verdict::offer().at_most_tasks(1),
            _ => Verdict::offer(),
        }
    }
}
