//! What the host holds against an offer, whatever the policy would say.

use proffer_sdk::Capability;

use super::effort::Effort;
use super::tables::{Member, RoundAgent};
use crate::{Cluster, GangBar, Resources, Time};

#[derive(Clone, Copy)]
pub(super) enum Rule {
    Constraints,
    Remote,
    Held,
    NothingLeft,
    Gang(GangBar),
    /// A decline filter, which ends at this time.
    Filter(Time),
}

/// How often a round has passed over a framework for each of the host's own [`Self::REASONS`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Skips(pub [u32; Self::REASONS.len()]);

impl Skips {
    /// As the metrics name them. The third is counted once for all of a role's frameworks.
    pub const REASONS: [&str; 6] =
        ["constraints", "region", "quota_or_reservation", "gang", "decline_filter", "preemption"];

    #[inline]
    pub(super) fn count(&mut self, rule: Rule) {
        let count = &mut self.0[match rule {
            Rule::Constraints => 0,
            Rule::Remote => 1,
            Rule::NothingLeft => 2,
            Rule::Gang(_) => 3,
            Rule::Filter(_) => 4,
            Rule::Held => 5,
        }];
        *count = count.wrapping_add(1);
    }
}

#[inline(always)]
pub(super) fn check(
    cluster: &Cluster,
    now: Time,
    agent: &RoundAgent,
    member: &Member,
    resources: &Resources,
    effort: &Effort,
) -> Result<(), Rule> {
    if let Some(bar) = member.bar {
        return Err(Rule::Gang(bar));
    }
    if member.has_constraints {
        let (subscription, mut steps) =
            (cluster.membership(member.membership).subscription.as_ref(), 0);
        let is_met =
            subscription.is_none_or(|it| it.constraints.admit(&agent.agent.spec, &mut steps));
        effort.add_steps(steps);
        if !is_met {
            return Err(Rule::Constraints);
        }
    }
    if agent.is_remote && member.capabilities & Capability::RegionAware.bit() == 0 {
        return Err(Rule::Remote);
    }
    if agent.held_for.is_some_and(|it| it != member.framework) {
        return Err(Rule::Held);
    }
    if resources.is_empty() {
        return Err(Rule::NothingLeft);
    }
    let filter =
        agent.framework_state.and_then(|state| state.blocks(member.membership, resources, now));
    filter.map_or(Ok(()), |until| Err(Rule::Filter(until)))
}
