//! What Mesos 1.11 does, for a hook to fall back on or build upon.

use crate::{Agent, Capability, Framework, Offer, Rank, Role, Round, Verdict};

/// Offers whatever passes both [`minimums`] and [`gpu_agents`].
#[inline]
pub fn filter(round: &Round, offer: &Offer) -> Verdict {
    let verdict = gpu_agents(round, offer);
    if verdict.is_offer() { minimums(round, offer) } else { verdict }
}

/// Skips a bundle that meets none of the framework's declared minimums or, if it declared none,
/// none of the master's (0.01 cpus *or* 32 MB, unless its flags say otherwise).
#[inline]
pub fn minimums(round: &Round, offer: &Offer) -> Verdict {
    let (mut minimums, reason) = match offer.framework().minimums() {
        Some(declared) => (declared, "below the framework's declared minimums"),
        None => (round.minimums(), "below the minimum allocatable resources"),
    };
    let resources = offer.resources();
    if minimums.len() == 0 || minimums.any(|minimum| resources.contains(&minimum)) {
        Verdict::offer()
    } else {
        Verdict::skip(reason)
    }
}

/// Keeps a whole GPU agent from frameworks that lack the `GPU_RESOURCES` capability.
#[inline]
pub fn gpu_agents(round: &Round, offer: &Offer) -> Verdict {
    if offer.agent().total().has_gpus()
        && round.filters_gpu_agents()
        && !offer.framework().has(Capability::GpuResources)
    {
        return Verdict::skip("the agent has GPUs, and the framework lacks GPU_RESOURCES");
    }
    Verdict::offer()
}

/// A new random order for each stage. One number.
#[inline]
pub fn rank_agent(round: &Round, agent: &Agent) -> Rank {
    Rank::new(round.random(agent.key()))
}

/// Dominant share over weight, then times offered. Two numbers.
#[inline]
pub fn rank_role(round: &Round, role: &Role) -> Rank {
    Rank::new(round.dominant_share(&role.allocated()) / role.weight()).then(role.times_offered())
}

/// Dominant share, then times offered. Two numbers.
#[inline]
pub fn rank_framework(round: &Round, framework: &Framework) -> Rank {
    Rank::new(round.dominant_share(&framework.allocated())).then(framework.times_offered())
}
