//! What the host holds against an offer, whatever the policy would say.

use proffer_sdk::Capability;

use super::effort::Effort;
use super::tables::{Member, Site};
use crate::{Cluster, Resources, Time};

#[derive(Clone, Copy)]
pub(super) enum Rule {
    Constraints,
    Remote,
    NothingLeft,
    /// With its end.
    Filter(Time),
}

#[inline(always)]
pub(super) fn check(
    cluster: &Cluster,
    now: Time,
    site: &Site,
    member: &Member,
    resources: &Resources,
    effort: &Effort,
) -> Result<(), Rule> {
    if member.has_constraints {
        let (subscription, mut steps) = (cluster.seat(member.seat).subscription.as_ref(), 0);
        let is_met =
            subscription.is_none_or(|it| it.constraints.admit(&site.agent.spec, &mut steps));
        effort.add_steps(steps);
        if !is_met {
            return Err(Rule::Constraints);
        }
    }
    if site.is_remote && member.capabilities & Capability::RegionAware.bit() == 0 {
        return Err(Rule::Remote);
    }
    if resources.is_empty() {
        return Err(Rule::NothingLeft);
    }
    let filter = site.standings.and_then(|standings| standings.blocks(member.seat, resources, now));
    filter.map_or(Ok(()), |until| Err(Rule::Filter(until)))
}
