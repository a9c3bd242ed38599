//! All that a round reads.

mod agent;
mod framework;
mod roles;
mod standings;
mod tally;
mod texts;
mod usage;

use std::sync::Arc;

pub use agent::Agent;
pub(crate) use framework::{Framework, History, Profile, Seat};
pub(crate) use roles::{Role, RoleKey, Roles, Share};
use slab::Slab;
pub(crate) use standings::{Counts, Filter, Standings};
pub(crate) use tally::{Entry, Tally};
use texts::Texts;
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
    pub(crate) SeatKey;
}

/// Agents, frameworks and roles at one moment.
///
/// A clone is a snapshot for another thread to plan from. It shares each agent until that changes.
#[derive(Clone, Debug, Default)]
pub struct Cluster {
    pub(crate) config: Arc<Config>,
    pub(crate) agents: Slab<Arc<Agent>>,
    pub(crate) frameworks: Slab<Framework>,
    pub(crate) seats: Slab<Seat>,
    pub(crate) roles: Roles,
    pub(crate) ledger: Ledger,
    pub(crate) agent_count: usize,
    pub(crate) seats_wanting_offers: usize,
    pub(crate) total: Quantities,
    pub(crate) scalar_total: Quantities,
    pub(crate) unreserved_total: Quantities,
    /// The capacity of the agents that have yet to return after a restart.
    pub(crate) unreported: Quantities,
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

    /// Every agent.
    pub fn agents(&self) -> impl Iterator<Item = (AgentKey, &Agent)> {
        let all = self.agents.iter().map(|(key, agent)| (AgentKey(key as u32), &**agent));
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

    /// Whether any framework wants an offer. If none does, a round can be skipped.
    pub fn anyone_wants_offers(&self) -> bool {
        self.seats_wanting_offers > 0
    }

    /// Every framework, once for each role that it is in.
    pub fn members(&self) -> impl Iterator<Item = Member<'_>> {
        self.seats.iter().map(|(_, seat)| self.member(seat))
    }

    /// One framework, once for each role that it is in.
    pub fn members_of(&self, framework: FrameworkKey) -> impl Iterator<Item = Member<'_>> {
        self.seats_of(framework).iter().map(|key| self.member(self.seat(*key)))
    }

    /// The decline filters in force, of one framework or of all, those that end first before the
    /// others.
    pub fn filters(&self, framework: Option<FrameworkKey>, now: Time) -> Vec<DeclineFilter<'_>> {
        let mut all = Vec::new();
        for (_, agent) in self.agents() {
            for (seat, Filter { refused, until }) in
                agent.standings.iter().flat_map(|it| it.filters())
            {
                let member = self.member(self.seat(seat));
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

    /// The limits that bind a role, which are those of the top-level role that it is in.
    pub fn limits_on(&self, role: &str) -> Vec<LimitUse> {
        let Some(top) = role.split('/').next().and_then(|top| self.roles.get(top)) else {
            return Vec::new();
        };
        let limits = top.quota.iter().flat_map(|quota| &quota.limits);
        let limit_use = |(name, limit): (&Name, &i64)| LimitUse {
            role: top.path().clone(),
            resource: name.clone(),
            limit: *limit,
            consumed: top.reserved.get(name).saturating_add(top.unreserved_used.get(name)),
            offered: top.unreserved.get(name) - top.unreserved_used.get(name),
            unreported: self.unreported.get(name),
        };
        limits.map(limit_use).collect()
    }

    #[inline]
    pub(crate) fn seat(&self, key: SeatKey) -> &Seat {
        &self.seats[key.index()]
    }

    pub(crate) fn seats_of(&self, framework: FrameworkKey) -> &[SeatKey] {
        self.frameworks.get(framework.index()).map_or(&[], |framework| &framework.seats)
    }

    pub(crate) fn role_of(&self, seat: SeatKey) -> &Arc<str> {
        self.roles[self.seat(seat).role].path()
    }

    pub(crate) fn find_seat(&self, framework: FrameworkKey, role: &str) -> Option<SeatKey> {
        let Framework { profile, seats, .. } = self.frameworks.get(framework.index())?;
        if let [only] = seats[..] {
            return (**self.role_of(only) == *role).then_some(only);
        }
        let [first, last] = [0, u32::MAX].map(|key| (profile.id.clone(), SeatKey(key)));
        let mut with_its_id = self.roles.get(role)?.seats.range(first..=last).map(|it| it.1);
        with_its_id.find(|seat| self.seat(*seat).framework == framework)
    }

    #[inline]
    pub(crate) fn agent_mut(&mut self, key: AgentKey) -> &mut Agent {
        Arc::make_mut(&mut self.agents[key.index()])
    }

    pub(crate) fn member<'a>(&'a self, seat: &'a Seat) -> Member<'a> {
        Member {
            framework: seat.framework,
            id: &seat.profile.id,
            name: &seat.profile.name,
            role: self.roles[seat.role].path(),
            wants_offers: seat.wants_offers(),
            open_offers: seat.open_offers,
            tasks: seat.tasks,
            executors: seat.executors,
            expired_offers: seat.history.expired_offers,
            declines_in_a_row: seat.history.declines_in_a_row,
            used: &seat.used.amounts,
            allocated: &seat.allocated.amounts,
            arrived: seat.history.arrived,
            last_offer: Some(seat.history.last_offer).filter(|time| time.is_finite()),
        }
    }

    fn summarise(&self, role: &Role) -> RoleSummary {
        RoleSummary {
            path: role.path().clone(),
            weight: role.weight,
            quota: role.quota.as_deref().cloned().unwrap_or_default(),
            frameworks: role.seats.iter().map(|(_, seat)| self.seat(*seat).framework).collect(),
            used: role.share.used.distinct(),
            offered: role.share.allocated.distinct() - &role.share.used.distinct(),
            reserved: role.reserved.clone(),
            consumed: role.reserved.clone() + &role.unreserved_used,
        }
    }
}
