//! Lets cpu-only frameworks use a GPU agent, but keeps some cpus and memory for each idle GPU.

use proffer_sdk::prelude::*;
use proffer_sdk::{Rule, expect};

proffer_sdk::settings! {
    /// Takes the place of the master's `--filter-gpu-resources`, which is all or nothing.
    pub struct GpuGuard {
        /// The cpus kept free for each idle GPU.
        cpus_per_gpu: f64 = 4.0,
        /// The memory kept free for each idle GPU, in MB.
        mem_per_gpu: f64 = 8192.0,
        /// The roles that may use GPUs. Empty means any framework that declares GPU_RESOURCES.
        gpu_roles: Vec<String> = Vec::new(),
    }
}

impl GpuGuard {
    /// Some client libraries always declare the capability, hence the list of roles.
    fn uses_gpus(&self, framework: &Framework) -> bool {
        framework.has(Capability::GpuResources)
            && (self.gpu_roles.is_empty()
                || self.gpu_roles.iter().any(|path| framework.role().is_within(path)))
    }
}

impl Policy for GpuGuard {
    fn is_link(&self) -> bool {
        true
    }

    fn filter(&self, round: &Round, offer: &Offer) -> Verdict {
        let (agent, framework) = (offer.agent(), offer.framework());
        let verdict = Verdict::offer().waive(Rule::GpuAgents);
        // A GPU on offer is still idle: the offer may be declined.
        let idle_gpus = agent.total().gpus() - agent.used().gpus();
        if idle_gpus <= 0.0 || self.uses_gpus(&framework) {
            return verdict;
        }
        let cpus = agent.free().cpus() - idle_gpus * self.cpus_per_gpu;
        let mem = (agent.free().mem() - idle_gpus * self.mem_per_gpu).max(0.0);
        let mut minimums = framework.minimums().unwrap_or_else(|| round.minimums());
        let is_spare = |it: Resources| it.cpus() <= cpus && it.mem() <= mem && it.gpus() == 0.0;
        if cpus <= 0.0 || (minimums.len() > 0 && !minimums.any(is_spare)) {
            return Verdict::skip("the rest of this agent is kept for its idle GPUs");
        }
        verdict.at_most("gpus", 0.0).at_most("cpus", cpus).at_most("mem", mem)
    }

    fn rank_agent(&self, _: &Round, agent: &Agent) -> Rank {
        Rank::new(agent.total().gpus() > 0.0)
    }

    fn validate(&self) -> Result<(), String> {
        self.gpu_roles.iter().for_each(|role| expect::role(role));
        require(self.cpus_per_gpu >= 0.0, "cpus_per_gpu cannot be negative")?;
        require(self.mem_per_gpu >= 0.0, "mem_per_gpu cannot be negative")
    }
}

proffer_sdk::export!(GpuGuard);

#[cfg(test)]
mod tests;
