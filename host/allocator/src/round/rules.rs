//! What the host holds against an offer, whatever the policy would say.

use proffer_sdk::Capability;

use super::effort::Effort;
use super::tables::{Member, RoundAgent};
use crate::{Cluster, GangBar, Resources, Time};

#[derive(Clone, Copy)]
pub(super) enum Rule {
    Constraints,
    Remote,
    NothingLeft,
    Gang(GangBar),
    /// A decline filter, which ends at this time.
    Filter(Time),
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
    if resources.is_empty() {
        return Err(Rule::NothingLeft);
    }
    let filter =
        agent.framework_state.and_then(|state| state.blocks(member.membership, resources, now));
    filter.map_or(Ok(()), |until| Err(Rule::Filter(until)))
}
