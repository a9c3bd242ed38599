//! Takes work back for a role that has less than its guarantee, starting with what has run least.

use std::iter::successors;

use proffer_sdk::prelude::*;
use proffer_sdk::{Claim, Task};

proffer_sdk::settings! {
    /// It kills nothing unless it is activated with --allow-preemption.
    pub struct Preempt {
        /// The seconds that a victim has to end, the kill's own grace period included.
        grace: f64 = 30.0,
    }
}

const NAMES: [&str; 3] = ["cpus", "mem", "gpus"];

/// For a framework that has declared no minimum and launched nothing.
const ASSUMED_TASK: [f64; 3] = [1.0, 128.0, 1.0];

fn lineage<'a>(framework: &Framework<'a>) -> impl Iterator<Item = Role<'a>> {
    successors(Some(framework.role()), Role::parent)
}

/// The nearest role above the framework that has a guarantee.
fn guarantor<'a>(framework: &Framework<'a>) -> Option<Role<'a>> {
    lineage(framework).find(|role| NAMES.iter().any(|name| role.guarantee(name) > 0.0))
}

impl Policy for Preempt {
    fn is_link(&self) -> bool {
        true
    }

    fn claim(&self, _round: &Round, framework: &Framework) -> Claim {
        let Some(role) = guarantor(framework) else { return Claim::none() };
        let owed = NAMES.map(|name| (role.guarantee(name) - role.used().get(name)).max(0.0));
        let size = match framework.usual_task() {
            Some(task) => NAMES.map(|name| task.get(name)),
            None => [0, 1, 2].map(|at| ASSUMED_TASK[at].min(owed[at])),
        };
        // Only as many tasks as the guarantee still covers, in each resource that it names.
        let counted =
            (0..NAMES.len()).filter(|at| role.guarantee(NAMES[*at]) > 0.0 && size[*at] > 0.0);
        let tasks = counted.map(|at| (owed[at] / size[at] + 1e-9) as u32).min().unwrap_or(0);
        let claim = Claim::room_for(tasks, self.grace);
        if framework.usual_task().is_some() {
            claim
        } else {
            claim.of_size(size[0], size[1], size[2])
        }
    }

    fn rank_victim(&self, _round: &Round, claimant: &Framework, task: &Task) -> Option<Rank> {
        // Room that moves within the role does nothing for its guarantee.
        let own = guarantor(claimant)?.key();
        let is_kin = lineage(&task.framework()).any(|role| role.key() == own);
        (!is_kin).then(|| Rank::new(task.age() * f64::from(task.tasks())))
    }

    fn validate(&self) -> Result<(), String> {
        require((0.0..=86_400.0).contains(&self.grace), "grace must lie between zero and a day")
    }
}

proffer_sdk::export!(Preempt);

#[cfg(test)]
mod tests;
