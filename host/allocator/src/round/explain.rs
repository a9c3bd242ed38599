//! Why a framework has no offer from each agent. The planner itself notes what stands in the way.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::quota::Withheld;
use super::rules::Rule;
use super::{Planned, Planner, Planning, RoundFault, Stage, Subject};
use crate::cluster::MembershipKey;
use crate::{
    Agent, AgentKey, Cluster, FrameworkKey, GangBar, LimitUse, Quantities, Resources, Time,
};

/// The most pairs of a role and an agent that one explanation covers.
const MAX_EXPLANATIONS: usize = 1_000_000;

/// What a round would do about one agent, for a framework in one of its roles.
#[derive(Clone, Debug)]
pub struct Explanation {
    /// Which agent.
    pub agent: AgentKey,
    /// Which role.
    pub role: Arc<str>,
    /// Never empty. The first matters most.
    pub causes: Vec<Cause>,
}

/// One reason that a framework has no new offer from an agent.
#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// The round would offer this. It comes after whatever quota has taken from it.
    WouldOffer(Resources),
    /// The framework is not connected.
    Disconnected,
    /// The framework has suppressed offers.
    Suppressed,
    /// The agent is deactivated, drained or disconnected.
    AgentInactive,
    /// The agent fails the framework's offer constraints.
    Constraints,
    /// The agent is in another region, and the framework lacks `REGION_AWARE`.
    RemoteRegion,
    /// Room is being made on the agent for another framework.
    Held,
    /// The framework's tasks must start together.
    Gang(GangBar),
    /// The framework declined these resources.
    Filter {
        /// When the filter ends.
        until: Time,
    },
    /// An unanswered offer holds some of the agent.
    OnOffer {
        /// Who has it, perhaps the framework itself.
        to: Rival,
        /// When it was made.
        since: Time,
    },
    /// The round offers some of the agent to one that ranks higher.
    Outranked(Rival),
    /// Some of what is free is reserved for other roles.
    Reserved(Resources),
    /// The role's quota limit keeps some of the agent out.
    QuotaLimit {
        /// What is withheld on this agent.
        withheld: Quantities,
        /// The limits on those resources.
        limits: Vec<LimitUse>,
    },
    /// Other roles' guarantees keep this out.
    Headroom {
        /// What is withheld on this agent.
        withheld: Quantities,
        /// The roles whose guarantees of it are not met.
        roles: Vec<Arc<str>>,
    },
    /// The framework lacks the capability for shared volumes or refined reservations.
    Capability(Resources),
    /// The policy skipped the offer.
    Policy {
        /// The position of the link that did, or `None` if it was by one of Mesos's rules.
        link: Option<usize>,
        /// In its own words.
        reason: String,
    },
    /// Tasks and executors hold all of the agent.
    NothingFree,
    /// The round leaves the framework or the agent out.
    LeftOut(Subject),
}

/// A framework in one role.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Rival {
    pub key: FrameworkKey,
    pub id: Arc<str>,
    pub name: String,
    pub role: Arc<str>,
}

pub(super) struct Note {
    agent: AgentKey,
    membership: MembershipKey,
    /// How many offers had been planned by then.
    offers_before: usize,
    obstacle: Obstacle,
}

pub(super) enum Obstacle {
    Ruled(Rule),
    Reserved(Resources),
    Limit(Quantities),
    Headroom(Quantities),
    Incapable(Resources),
    Policy { link: Option<usize>, reason: String, passes_whole: bool },
    CappedToNothing { link: usize },
}

/// How many of a framework's roles [`explain`] covers at most.
pub fn roles_explained(cluster: &Cluster) -> usize {
    (MAX_EXPLANATIONS / cluster.agent_count.max(1)).max(1)
}

impl Planning<'_> {
    /// Plans the round and says what it does for one framework, agent by agent.
    pub fn explain(&self, framework: FrameworkKey) -> Result<Vec<Explanation>, RoundFault> {
        let cluster = &self.input.cluster;
        let chosen =
            self.input.agents.as_ref().map(|keys| FxHashSet::from_iter(keys.iter().copied()));
        let memberships = cluster.memberships_of(framework).iter().copied();
        let memberships =
            memberships.filter(|membership| cluster.membership(*membership).subscription.is_some());
        let memberships: Vec<_> = memberships.take(roles_explained(cluster)).collect();
        let mut watched = memberships.clone();
        watched.sort_unstable();
        let (plan, notes) = self.plan_with_trace(&watched)?;
        let mut offers_by_agent = FxHashMap::<_, Vec<_>>::default();
        for (position, offer) in plan.offers.iter().enumerate() {
            offers_by_agent.entry(offer.agent).or_default().push((position, offer));
        }
        let mut notes_by_place = FxHashMap::<_, Vec<_>>::default();
        for note in notes {
            notes_by_place.entry((note.agent, note.membership)).or_default().push(note);
        }
        let owed = cluster.roles.iter().filter(|role| role.quota.is_some());
        let owed =
            owed.map(|role| (role.path(), role.unmet_guarantees())).filter(|it| !it.1.is_empty());
        let explainer = Explainer { cluster, owed: owed.collect() };

        let mut explanations = Vec::new();
        for membership in memberships {
            let agents =
                cluster.agents().filter(|it| chosen.as_ref().is_none_or(|all| all.contains(&it.0)));
            let limits = cluster.limits_on(cluster.role_of(membership));
            for (key, agent) in agents {
                let offers = offers_by_agent.get(&key).map_or(&[][..], Vec::as_slice);
                let notes = notes_by_place.remove(&(key, membership)).unwrap_or_default();
                let subjects = [Subject::Framework(framework), Subject::Agent(key)];
                let causes = match subjects.into_iter().find(|it| self.left_out.contains(it)) {
                    Some(subject) => vec![Cause::LeftOut(subject)],
                    None => explainer.causes(membership, &limits, agent, offers, notes),
                };
                explanations.push(Explanation {
                    agent: key,
                    role: cluster.role_of(membership).clone(),
                    causes,
                });
            }
        }
        Ok(explanations)
    }
}

struct Explainer<'a> {
    cluster: &'a Cluster,
    /// The unmet guarantees, by role.
    owed: Vec<(&'a Arc<str>, Quantities)>,
}

impl Explainer<'_> {
    /// First what would block any offer, then who else has the agent, then what made the rest too
    /// little. A limit that is used up comes before all but the framework's own state, since
    /// nothing else would help.
    fn causes(
        &self,
        membership: MembershipKey,
        limits: &[LimitUse],
        agent: &Agent,
        offers: &[(usize, &Planned)],
        notes: Vec<Note>,
    ) -> Vec<Cause> {
        if let Some((_, own)) = offers.iter().find(|(_, offer)| offer.membership == membership) {
            let cuts = notes.into_iter().filter_map(|note| match note.obstacle {
                Obstacle::Limit(withheld) => Some(quota_limit(withheld, limits)),
                Obstacle::Headroom(withheld) => Some(self.headroom(withheld)),
                _ => None,
            });
            return cuts.chain([Cause::WouldOffer(own.resources.clone())]).collect();
        }
        let state = self.cluster.membership(membership);
        let mut blocking = Vec::new();
        blocking.extend((!state.is_active).then_some(Cause::Disconnected));
        blocking.extend(state.is_suppressed.then_some(Cause::Suppressed));
        blocking.extend((!agent.is_active).then_some(Cause::AgentInactive));
        let used_up = beyond_used_up_limits(membership, limits, agent);
        let is_at_limit = !used_up.is_empty();
        blocking.extend(is_at_limit.then(|| quota_limit(used_up, limits)));

        let mut open: Vec<_> = agent.offers.iter().collect();
        open.sort_by_key(|offer| offer.membership != membership);
        let mut held =
            Vec::from_iter(open.into_iter().map(|offer| Cause::OnOffer {
                to: self.rival(offer.membership),
                since: offer.made,
            }));
        let turn = notes.first().map_or(usize::MAX, |note| note.offers_before);
        let ahead = offers.iter().filter(|(position, _)| *position < turn && state.wants_offers());
        held.extend(ahead.map(|(_, offer)| Cause::Outranked(self.rival(offer.membership))));

        let mut narrowing = Vec::new();
        for note in notes {
            match note.obstacle {
                Obstacle::Ruled(Rule::Constraints) => blocking.push(Cause::Constraints),
                Obstacle::Ruled(Rule::Gang(bar)) => blocking.push(Cause::Gang(bar)),
                Obstacle::Ruled(Rule::Remote) => blocking.push(Cause::RemoteRegion),
                Obstacle::Ruled(Rule::Held) => blocking.push(Cause::Held),
                Obstacle::Ruled(Rule::Filter(until)) => blocking.push(Cause::Filter { until }),
                Obstacle::Reserved(resources) => narrowing.push(Cause::Reserved(resources)),
                Obstacle::Limit(_) if is_at_limit => {}
                Obstacle::Limit(withheld) => narrowing.push(quota_limit(withheld, limits)),
                Obstacle::Headroom(withheld) => narrowing.push(self.headroom(withheld)),
                Obstacle::Incapable(resources) => narrowing.push(Cause::Capability(resources)),
                Obstacle::Ruled(Rule::NothingLeft) => {}
                Obstacle::Policy { link, reason, passes_whole } => {
                    let at = if passes_whole { narrowing.len() } else { 0 };
                    narrowing.insert(at, Cause::Policy { link, reason });
                }
                Obstacle::CappedToNothing { link } => {
                    let reason = "at_most left nothing to offer".into();
                    narrowing.insert(0, Cause::Policy { link: Some(link), reason });
                }
            }
        }
        let causes = [blocking, held, narrowing].concat();
        if causes.is_empty() { vec![Cause::NothingFree] } else { causes }
    }

    fn headroom(&self, withheld: Quantities) -> Cause {
        let owed = self.owed.iter().filter(|(_, unmet)| !unmet.min(&withheld).is_empty());
        Cause::Headroom { roles: owed.map(|(role, _)| Arc::clone(role)).collect(), withheld }
    }

    fn rival(&self, membership: MembershipKey) -> Rival {
        let profile = &self.cluster.membership(membership).profile;
        Rival {
            key: self.cluster.membership(membership).framework,
            id: profile.id.clone(),
            name: profile.name.clone(),
            role: self.cluster.role_of(membership).clone(),
        }
    }
}

/// What the agent could give of the resources whose limits are used up. The membership's own offers are
/// left out, as those are what it is waiting to answer.
fn beyond_used_up_limits(
    membership: MembershipKey,
    limits: &[LimitUse],
    agent: &Agent,
) -> Quantities {
    let used_up = || limits.iter().filter(|limit| limit.left() == 0);
    if used_up().next().is_none() || agent.offers.iter().any(|offer| offer.membership == membership)
    {
        return Quantities::default();
    }
    let unused = agent.total.unreserved_scalars() - &agent.used.unreserved_scalars();
    used_up().map(|limit| (limit.resource.clone(), unused.get(&limit.resource))).collect()
}

fn quota_limit(withheld: Quantities, limits: &[LimitUse]) -> Cause {
    let limits = limits.iter().filter(|limit| withheld.get(&limit.resource) > 0);
    Cause::QuotaLimit { limits: limits.cloned().collect(), withheld }
}

impl Planner<'_> {
    /// The second stage reaches every framework that the first does, so it alone is watched.
    #[inline]
    pub(super) fn is_watched(&self, member: usize) -> bool {
        !self.watched.is_empty()
            && self.stage == Stage::Everyone
            && self.watched.binary_search(&self.tables.members[member].membership).is_ok()
    }

    #[inline]
    pub(super) fn note(&mut self, agent: usize, member: usize, obstacle: Obstacle) {
        if self.is_watched(member) {
            let (agent, membership) =
                (self.tables.agents[agent].key, self.tables.members[member].membership);
            self.notes.push(Note { agent, membership, offers_before: self.offers.len(), obstacle });
        }
    }

    /// The first watched member of a leaf, from a position on.
    #[inline]
    pub(super) fn next_watched(&self, leaf: usize, from: u32) -> Option<usize> {
        if self.watched.is_empty() {
            return None;
        }
        let mut waiting = self.order.members(leaf).range(from as usize..).map(|it| *it as usize);
        waiting.find(|member| self.is_watched(*member))
    }

    /// Notes what is kept from a whole role. That is worked out again for each batch, so it
    /// replaces the earlier notes until the watched member's turn has come.
    pub(super) fn note_role(
        &mut self,
        agent: usize,
        member: usize,
        open: &Resources,
        withheld: &Withheld,
    ) {
        let (key, membership) =
            (self.tables.agents[agent].key, self.tables.members[member].membership);
        while self.notes.pop_if(|note| (note.agent, note.membership) == (key, membership)).is_some()
        {
        }

        let reserved = self.tables.agents[agent].free.clone() - open;
        let Withheld { by_limit, for_others } = withheld;
        let obstacles = [
            (!reserved.is_empty()).then_some(Obstacle::Reserved(reserved)),
            (!by_limit.is_empty()).then(|| Obstacle::Limit(by_limit.clone())),
            (!for_others.is_empty()).then(|| Obstacle::Headroom(for_others.clone())),
        ];
        obstacles.into_iter().flatten().for_each(|obstacle| self.note(agent, member, obstacle));
    }
}
