//! The policy of most seeded runs.

use proffer_sdk::{Framework, Offer, Policy, Rank, Role, Round, Verdict};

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
}
