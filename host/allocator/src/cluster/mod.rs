//! All that a round reads.

mod agent;
mod cow_slab;
mod framework;
mod framework_state;
mod gpus;
mod offers;
mod roles;
mod tally;
mod texts;
mod usage;

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::sync::Arc;

pub(crate) use agent::OpenOffer;
pub use agent::{Agent, Condition};
use cow_slab::CowSlab;
pub(crate) use framework::{Framework, History, Membership, Profile};
pub use framework::{GANG_LABEL, GangBar};
pub(crate) use framework_state::{AgentFrameworkState, Counts, Filter};
pub use gpus::{GPU_MODEL, GPU_SHARING, GpuPicker, MAX_GPU_DEVICES};
pub(crate) use roles::{Role, RoleKey, Roles, Share};
pub(crate) use tally::{Entry, Tally, Users};
pub(crate) use texts::Texts;
pub(crate) use usage::AccountKey;
pub use usage::{Ledger, PastUsage};

use crate::{Config, Name, Quantities, Quota, Resources, Time};

macro_rules! keys {
    ($($(#[$meta:meta])* $visibility:vis $name:ident;)*) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $visibility struct $name(pub(crate) u32);

        impl $name {
            /// A small number, fit to index a table.
            #[inline]
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

keys! {
    /// Names an agent until it is removed. The key may then be given to another.
    pub AgentKey;
    /// Names a framework until it is removed. The key may then be given to another.
    pub FrameworkKey;
    pub(crate) MembershipKey;
}

/// Agents, frameworks and roles at one moment.
///
/// A clone is a snapshot for another thread to plan from. It costs almost nothing, because it
/// shares all its memory with the original until that changes.
#[derive(Clone, Debug, Default)]
pub struct Cluster {
    pub(crate) config: Arc<Config>,
    pub(crate) agents: CowSlab<Agent>,
    pub(crate) frameworks: CowSlab<Framework>,
    pub(crate) memberships: CowSlab<Membership>,
    pub(crate) roles: Roles,
    pub(crate) ledger: Ledger,
    pub(crate) agent_count: usize,
    pub(crate) inactive_agents: Arc<BTreeSet<AgentKey>>,
    pub(crate) memberships_wanting_offers: usize,
    pub(crate) total: Quantities,
    pub(crate) scalar_total: Quantities,
    pub(crate) unreserved_total: Quantities,
    /// The capacity of the agents that have yet to return after a restart.
    pub(crate) unreported: Quantities,
    pub(crate) roles_with_quota: usize,
    /// Rises whenever an agent, a framework or a role is described anew. Keys are used again, so this
    /// is what tells a plan's agent or framework from a later one.
    pub(crate) version: u64,
    /// The version in which a weight or a quota last changed.
    pub(crate) shares_changed_in: u64,
}

/// One role. Its amounts cover its whole subtree.
#[derive(Clone, Debug)]
pub struct RoleSummary {
    /// Such as `eng/web`.
    pub path: Arc<str>,
    /// 1 unless it was set.
    pub weight: f64,
    /// Empty unless it was set.
    pub quota: Quota,
    /// Those in this role itself, by id.
    pub frameworks: Vec<FrameworkKey>,
    /// What tasks and executors hold.
    pub used: Quantities,
    /// What is on offer and not also in use.
    pub offered: Quantities,
    /// Scalars reserved, used or not.
    pub reserved: Quantities,
    /// What counts against its quota, offers aside: reservations, and other scalars in use.
    pub consumed: Quantities,
}

/// How much of a top-level role's limit on one resource is taken, in thousandths.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LimitUse {
    /// The role that has the limit.
    pub role: Arc<str>,
    /// What it limits.
    pub resource: Name,
    /// The most that the role and those below it may have.
    pub limit: i64,
    /// Reserved, or in use.
    pub consumed: i64,
    /// On offer.
    pub offered: i64,
    /// On agents that have yet to return after a restart, where the role may be using it.
    pub unreported: i64,
}

impl LimitUse {
    /// What the role may still be offered.
    pub fn left(&self) -> i64 {
        let taken = [self.consumed, self.offered, self.unreported];
        taken.into_iter().fold(self.limit, |left, taken| (left - taken).max(0))
    }
}

/// A framework in one of its roles.
#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    /// Its key.
    pub framework: FrameworkKey,
    /// Its id.
    pub id: &'a Arc<str>,
    /// The name that it gave itself.
    pub name: &'a str,
    /// The role's path.
    pub role: &'a str,
    /// Whether it is subscribed to the role, connected and not suppressed.
    pub wants_offers: bool,
    /// How many offers it has not answered.
    pub open_offers: u32,
    /// How many of its tasks have not ended.
    pub tasks: u32,
    /// How many of its executors have not exited.
    pub executors: u32,
    /// How many of its offers were rescinded because it held them too long.
    pub expired_offers: u32,
    /// How many offers it has declined or let expire since it last used one or revived.
    pub declines_in_a_row: u64,
    /// What its tasks and executors hold.
    pub used: &'a Quantities,
    /// What it uses or has on offer.
    pub allocated: &'a Quantities,
    /// When it joined the role, in seconds.
    pub arrived: f64,
    /// When it was last offered anything, in seconds.
    pub last_offer: Option<f64>,
}

/// A framework's refusal of some resources on one agent.
#[derive(Clone, Copy, Debug)]
pub struct DeclineFilter<'a> {
    /// Who declined, and in which role.
    pub member: Member<'a>,
    /// Where.
    pub agent: &'a Agent,
    /// It is offered nothing that this contains.
    pub refused: &'a Resources,
    /// When the filter ends.
    pub until: Time,
}

impl Cluster {
    /// The master's flags.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// An agent that has been added and not removed.
    #[inline]
    pub fn agent(&self, key: AgentKey) -> &Agent {
        &self.agents[key.index()]
    }

    /// The same, if the key may have outlived its agent.
    pub fn find_agent(&self, key: AgentKey) -> Option<&Agent> {
        self.agents.get(key.index()).filter(|agent| !agent.has_left)
    }

    /// How many agents there are.
    pub fn agent_count(&self) -> usize {
        self.agent_count
    }

    /// How many frameworks there are, with any that has left but still holds something.
    pub fn framework_count(&self) -> usize {
        self.frameworks.len()
    }

    /// Every agent.
    pub fn agents(&self) -> impl Iterator<Item = (AgentKey, &Agent)> {
        let all = self.agents.iter().map(|(key, agent)| (AgentKey(key as u32), agent));
        all.filter(|(_, agent)| !agent.has_left)
    }

    /// The resources of all agents together.
    pub fn total(&self) -> &Quantities {
        &self.total
    }

    /// The scalars of all agents together.
    pub fn scalar_total(&self) -> &Quantities {
        &self.scalar_total
    }

    /// What all tasks and executors hold.
    pub fn used(&self) -> Quantities {
        let top = self.roles.top.values().map(|key| self.roles[*key].share.used.distinct());
        top.fold(Quantities::default(), |sum, used| sum + &used)
    }

    /// What the active agents have that is neither in use nor on offer.
    pub fn free(&self) -> Quantities {
        let top = self.roles.top.values().map(|key| &self.roles[*key].share.allocated);
        let free = top.fold(self.total.clone(), |free, allocated| free - &allocated.distinct());
        let inactive = self.inactive_agents.iter().map(|key| self.agent(*key).free.quantities());
        inactive.fold(free, |free, idle| free - &idle)
    }

    /// Whether any framework wants an offer. If none does, a round can be skipped.
    pub fn anyone_wants_offers(&self) -> bool {
        self.memberships_wanting_offers > 0
    }

    /// The same, leaving out each gang that has its offers or that all that is free could not hold.
    pub(crate) fn anyone_may_take_offers(&self) -> bool {
        self.takers().next().is_some()
    }

    /// Whether a gang waits that may need other agents than those that an event has freed.
    pub fn has_gang_to_place(&self) -> bool {
        self.takers().any(|it| it.profile.gang > 0)
    }

    fn takers(&self) -> impl Iterator<Item = &Membership> {
        let (all, free) = (self.memberships.iter().map(|it| it.1), LazyCell::new(|| self.free()));
        let wanting = all.filter(|it| it.wants_offers()).take(self.memberships_wanting_offers);
        wanting.filter(move |it| it.profile.gang == 0 || it.gang_bar(&free).is_none())
    }

    /// How many tasks each framework has on an agent, once for each role in which it has any.
    pub fn tasks_on<'a>(&'a self, agent: &'a Agent) -> impl Iterator<Item = (Member<'a>, u32)> {
        let counts = agent.framework_state.iter().flat_map(|it| &it.counts);
        let counts = counts.filter(|(_, counts)| counts.tasks > 0);
        counts.map(|(key, counts)| (self.member(self.membership(*key)), counts.tasks))
    }

    /// Every framework, once for each role that it is in.
    pub fn members(&self) -> impl Iterator<Item = Member<'_>> {
        self.memberships.iter().map(|(_, membership)| self.member(membership))
    }

    /// One framework, once for each role that it is in.
    pub fn members_of(&self, framework: FrameworkKey) -> impl Iterator<Item = Member<'_>> {
        self.memberships_of(framework).iter().map(|key| self.member(self.membership(*key)))
    }

    /// The decline filters in force, of one framework or of all, those that end first before the
    /// others.
    pub fn filters(&self, framework: Option<FrameworkKey>, now: Time) -> Vec<DeclineFilter<'_>> {
        let mut all = Vec::new();
        for (_, agent) in self.agents() {
            for (membership, Filter { refused, until }) in
                agent.framework_state.iter().flat_map(|it| it.filters())
            {
                let member = self.member(self.membership(membership));
                if *until > now && framework.is_none_or(|framework| framework == member.framework) {
                    all.push(DeclineFilter { member, agent, refused, until: *until });
                }
            }
        }
        all.sort_by_key(|it| (it.until, it.agent.id(), it.member.id, it.member.role));
        all
    }

    /// Every role that has a framework, a reservation, a weight or a quota, and those above them.
    pub fn roles(&self) -> impl Iterator<Item = RoleSummary> {
        self.roles.iter().map(|role| self.summarise(role))
    }

    /// One of [`Self::roles`].
    pub fn role(&self, path: &str) -> Option<RoleSummary> {
        self.roles.get(path).map(|role| self.summarise(role))
    }

    /// See [`RoleSummary::consumed`].
    pub fn consumed(&self, role: &str) -> Quantities {
        self.role(role).map(|role| role.consumed).unwrap_or_default()
    }

    /// See [`RoleSummary::offered`].
    pub fn offered(&self, role: &str) -> Quantities {
        self.role(role).map(|role| role.offered).unwrap_or_default()
    }

    /// The limits that bind a role: its own, and those of each role above it.
    pub fn limits_on(&self, role: &str) -> Vec<LimitUse> {
        let paths = std::iter::successors(Some(role), |path| Some(path.rsplit_once('/')?.0));
        let mut uses = Vec::new();
        for role in paths.filter_map(|path| self.roles.get(path)) {
            let limits = role.quota.iter().flat_map(|quota| &quota.limits);
            uses.extend(limits.map(|(name, limit)| LimitUse {
                role: role.path().clone(),
                resource: name.clone(),
                limit: *limit,
                consumed: role.reserved.get(name).saturating_add(role.unreserved_used.get(name)),
                offered: role.unreserved.get(name) - role.unreserved_used.get(name),
                unreported: self.unreported.get(name),
            }));
        }
        uses
    }

    #[inline]
    pub(crate) fn membership(&self, key: MembershipKey) -> &Membership {
        &self.memberships[key.index()]
    }

    pub(crate) fn memberships_of(&self, framework: FrameworkKey) -> &[MembershipKey] {
        self.frameworks.get(framework.index()).map_or(&[], |framework| &framework.memberships)
    }

    #[inline]
    pub(crate) fn role_of(&self, membership: MembershipKey) -> &Arc<str> {
        self.roles[self.membership(membership).role].path()
    }

    pub(crate) fn find_membership(
        &self,
        framework: FrameworkKey,
        role: &str,
    ) -> Option<MembershipKey> {
        let Framework { profile, memberships, .. } = self.frameworks.get(framework.index())?;
        if let [only] = memberships[..] {
            return (**self.role_of(only) == *role).then_some(only);
        }
        let [first, last] = [0, u32::MAX].map(|key| (profile.id.clone(), MembershipKey(key)));
        let mut with_its_id = self.roles.get(role)?.memberships.range(first..=last).map(|it| it.1);
        with_its_id.find(|membership| self.membership(*membership).framework == framework)
    }

    #[inline]
    pub(crate) fn agent_mut(&mut self, key: AgentKey) -> &mut Agent {
        &mut self.agents[key.index()]
    }

    pub(crate) fn next_version(&mut self) -> u64 {
        self.version += 1;
        self.version
    }

    /// Adds a framework to a role, with no subscription yet.
    pub(crate) fn add_membership(
        &mut self,
        key: FrameworkKey,
        role: &str,
        now: Time,
    ) -> MembershipKey {
        let described_in = self.next_version();
        let Self { frameworks, memberships, roles, ledger, .. } = self;
        let (framework, role) = (&mut frameworks[key.index()], roles.ensure(role, ledger));
        let membership = MembershipKey(memberships.insert(Membership {
            framework: key,
            role,
            account: ledger.open(roles[role].path().clone(), Some(framework.profile.payer.clone())),
            profile: framework.profile.clone(),
            subscription: None,
            is_active: framework.is_active,
            is_suppressed: false,
            allocated: Default::default(),
            used: Default::default(),
            open_offers: 0,
            tasks: 0,
            executors: 0,
            history: History::new(now.as_secs_f64()),
            usual_task: Default::default(),
            described_in,
        }) as u32);
        framework.memberships.push(membership);
        roles.add_membership(role, framework.profile.id.clone(), membership);
        membership
    }

    pub(crate) fn member<'a>(&'a self, membership: &'a Membership) -> Member<'a> {
        Member {
            framework: membership.framework,
            id: &membership.profile.id,
            name: &membership.profile.name,
            role: self.roles[membership.role].path(),
            wants_offers: membership.wants_offers(),
            open_offers: membership.open_offers,
            tasks: membership.tasks,
            executors: membership.executors,
            expired_offers: membership.history.expired_offers,
            declines_in_a_row: membership.history.declines_in_a_row,
            used: &membership.used.amounts,
            allocated: &membership.allocated.amounts,
            arrived: membership.history.arrived,
            last_offer: Some(membership.history.last_offer).filter(|time| time.is_finite()),
        }
    }

    fn summarise(&self, role: &Role) -> RoleSummary {
        RoleSummary {
            path: role.path().clone(),
            weight: role.weight,
            quota: role.quota.as_deref().cloned().unwrap_or_default(),
            frameworks: role
                .memberships
                .iter()
                .map(|(_, membership)| self.membership(*membership).framework)
                .collect(),
            used: role.share.used.distinct(),
            offered: role.share.allocated.distinct() - &role.share.used.distinct(),
            reserved: role.reserved.clone(),
            consumed: role.reserved.clone() + &role.unreserved_used,
        }
    }
}
