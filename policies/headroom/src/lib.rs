//! Keeps some of the cluster free for one role, so that its next tasks start at once.

use proffer_sdk::expect;
use proffer_sdk::prelude::*;

proffer_sdk::settings! {
    /// Unlike a quota's guarantee, the room is kept however much the role already uses.
    pub struct Headroom {
        /// The role that room is kept for, with those below it.
        role: String = String::new(),
        /// The cpus that are kept free.
        cpus: f64 = 0.0,
        /// The memory that is kept free, in MB.
        mem: f64 = 0.0,
        /// The GPUs that are kept free.
        gpus: f64 = 0.0,
        #[serde(skip)]
        position: Memo<Option<usize>> = Memo::default(),
    }
}

impl Headroom {
    /// What is on offer to the role is room that it has.
    fn on_offer(&self, round: &Round, name: &str) -> f64 {
        let position = self.position.get(0, || round.roles().position(|it| it.path() == self.role));
        let role = position.and_then(|position| round.roles().nth(position));
        role.map_or(0.0, |role| role.allocated().get(name) - role.used().get(name))
    }
}

impl Policy for Headroom {
    fn is_link(&self) -> bool {
        true
    }

    fn filter(&self, round: &Round, offer: &Offer) -> Verdict {
        let mut verdict = Verdict::offer();
        if offer.role().is_within(&self.role) {
            return verdict;
        }
        for (name, kept) in [("cpus", self.cpus), ("mem", self.mem), ("gpus", self.gpus)] {
            let (free, offered) = (round.free().get(name), offer.resources().get(name));
            if kept == 0.0 || free - offered >= kept {
                continue;
            }
            let spare = free + self.on_offer(round, name) - kept;
            if name == "cpus" && spare < 0.001 {
                return Verdict::skip("the cpus that are left are kept for another role");
            }
            verdict = verdict.at_most(name, if name == "gpus" { spare.floor() } else { spare });
        }
        verdict
    }

    fn validate(&self) -> Result<(), String> {
        let amounts = [self.cpus, self.mem, self.gpus];
        require(amounts.iter().all(|it| *it >= 0.0), "cpus, mem and gpus cannot be negative")?;
        if self.role.is_empty() {
            return require(amounts == [0.0; 3], "role must name the role that room is kept for");
        }
        expect::role(&self.role);
        require(amounts != [0.0; 3], "say how much to keep, as in cpus=8,mem=16G")
    }
}

proffer_sdk::export!(Headroom);

#[cfg(test)]
mod tests;
