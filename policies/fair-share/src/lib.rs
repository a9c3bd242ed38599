//! Serves first whoever has used least of late, as Slurm does. `drf` sees only the present.

use proffer_sdk::Usage;
use proffer_sdk::prelude::*;

proffer_sdk::settings! {
    /// Usage is kept by role and principal, so a new framework does not wipe it out.
    pub struct FairShare {
        /// How quickly usage is forgotten: minute, hour, day or week.
        half_life: HalfLife = HalfLife::Day,
        /// How much the present share counts beside past usage, which counts 1.
        present_weight: f64 = 0.1,
        /// The largest part of the cluster's cpus, memory or GPUs that one framework may hold.
        max_share: f64 = 1.0,
        #[serde(skip)]
        past: Memo<f64> = Memo::default(),
    }
}

impl FairShare {
    /// The present share makes each offer count, or a round would give one framework every agent.
    fn score(&self, round: &Round, key: u64, usage: Usage, allocated: Resources) -> f64 {
        let past = self.past.get(key, || round.dominant_usage(&usage));
        past + self.present_weight * round.dominant_share(&allocated)
    }
}

impl Policy for FairShare {
    fn is_link(&self) -> bool {
        true
    }

    fn filter(&self, round: &Round, offer: &Offer) -> Verdict {
        let mut verdict = Verdict::offer();
        if self.max_share == 1.0 {
            return verdict;
        }
        let (total, held) = (round.total(), offer.framework().allocated());
        for name in ["cpus", "mem", "gpus"] {
            let room = (self.max_share * total.get(name) - held.get(name)).max(0.0);
            // Without GPUs or memory a task may still run, on an executor that has them.
            if name == "cpus" && room < 0.001 {
                return Verdict::skip("it holds as many cpus as max_share allows");
            }
            if room < offer.resources().get(name) {
                verdict = verdict.at_most(name, if name == "gpus" { room.floor() } else { room });
            }
        }
        verdict
    }

    fn rank_role(&self, round: &Round, role: &Role) -> Rank {
        let score = self.score(round, role.key(), role.usage(self.half_life), role.allocated());
        Rank::new(score / role.weight()).then(role.times_offered()).then_by_id()
    }

    fn rank_framework(&self, round: &Round, framework: &Framework) -> Rank {
        let key = framework.key() ^ framework.role().key();
        let score = self.score(round, key, framework.usage(self.half_life), framework.allocated());
        Rank::new(score).then(framework.times_offered()).then_by_id()
    }

    fn validate(&self) -> Result<(), String> {
        require(self.present_weight >= 0.0, "present_weight cannot be negative")?;
        require(
            self.max_share > 0.0 && self.max_share <= 1.0,
            "max_share is a fraction: above 0, and at most 1",
        )
    }
}

proffer_sdk::export!(FairShare);

#[cfg(test)]
mod tests;
