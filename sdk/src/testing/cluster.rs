use std::cmp::Ordering;
use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::amounts::Amounts;
use super::builders::{
    AgentBuilder, FrameworkBuilder, OfferBuilder, RoleBuilder, TaskBuilder, setters,
};
use super::layout::Layout;
use crate::abi::{self, Ranked};
use crate::views::record::Record;
use crate::{
    Agent, Claim, Offer, Plan, Policy, Rank, Role, Round, Stage, Task, Verdict, guest, state,
};

/// Agents, roles and frameworks at one moment, under a master with Mesos's default flags.
///
/// A link answers as a chain of one: Mesos's rules apply, and `drf` breaks its ties.
#[derive(Clone, Debug)]
#[must_use]
pub struct Cluster {
    pub(super) agents: Vec<AgentBuilder>,
    pub(super) roles: Vec<RoleBuilder>,
    pub(super) frameworks: Vec<FrameworkBuilder>,
    pub(super) now: f64,
    pub(super) seed: u64,
    pub(super) stage: Stage,
    pub(super) minimums: Vec<Amounts>,
    pub(super) filters_gpu_agents: bool,
    pub(super) excluded_from_shares: Vec<String>,
    pub(super) tables: BTreeMap<String, Vec<Vec<String>>>,
    pub(super) state: Vec<u8>,
}

impl Default for Cluster {
    fn default() -> Self {
        Self::new()
    }
}

impl Cluster {
    /// An empty cluster.
    pub fn new() -> Self {
        Self {
            agents: Vec::new(),
            roles: Vec::new(),
            frameworks: Vec::new(),
            now: 0.0,
            seed: 0,
            stage: Stage::Everyone,
            minimums: vec![Amounts::parse("cpus:0.01"), Amounts::parse("mem:32")],
            filters_gpu_agents: true,
            excluded_from_shares: Vec::new(),
            tables: BTreeMap::new(),
            state: Vec::new(),
        }
    }

    setters! { it;
        /// Adds an agent.
        fn agent(agent: AgentBuilder) { it.agents.push(agent) }
        /// Gives a role its weight and quota.
        fn role(role: RoleBuilder) { it.roles.push(role) }
        /// Adds a framework. They arrived in the order in which they are added.
        fn framework(framework: FrameworkBuilder) { it.frameworks.push(framework) }
        /// The master's time in seconds.
        fn now(seconds: f64) { it.now = seconds }
        /// The round's seed.
        fn seed(seed: u64) { it.seed = seed }
        /// The stage under way.
        fn stage(stage: Stage) { it.stage = stage }
        /// The master's `--min-allocatable-resources`, such as `cpus:0.01|mem:32`.
        fn minimums(bundles: &str) {
            it.minimums = bundles.split_terminator('|').map(Amounts::parse).collect();
        }
        /// The master's `--filter-gpu-resources`.
        fn filters_gpu_agents(on: bool) { it.filters_gpu_agents = on }
        /// Adds to the master's `--fair-sharing-excluded-resource-names`.
        fn excluded_from_shares(name: &str) { it.excluded_from_shares.push(name.into()) }
        /// Publishes a table: a line of titles and a line for each row, with commas between cells.
        fn table(name: &str, lines: &str) {
            let cells = |line: &str| line.split(',').map(|cell| cell.trim().to_owned()).collect();
            it.tables.insert(name.into(), lines.trim().lines().map(cells).collect());
        }
        /// What the last round left in the policy's [`State`](crate::State).
        fn state(value: &impl Serialize) { it.state = state::encode(value) }
    }

    /// The policy's verdict on an offer.
    pub fn filter(&self, policy: &impl Policy, offer: OfferBuilder) -> Verdict {
        let mut layout = Layout::of(self);
        let address = layout.offer(&offer);
        let round = layout.round();
        guest::verdict(policy, &round, &Offer(round.record.follow(address)))
    }

    /// The agents' names, in the order in which the policy would have them offered.
    pub fn agent_order(&self, policy: &impl Policy) -> Vec<String> {
        self.with_round(|round| {
            let ranked =
                round.agents().map(|it| (rank(policy, round, Ranked::Agents, it.0), it.name()));
            in_order(ranked).map(String::from).collect()
        })
    }

    /// The agents' names, in the order in which the policy would have them offered to this framework.
    pub fn placement_order(&self, policy: &impl Policy, framework: &str) -> Vec<String> {
        let mut layout = Layout::of(self);
        layout.place(framework);
        let round = &layout.round();
        let ranks = |it: Agent| {
            [Ranked::Placements, Ranked::Agents].map(|what| rank(policy, round, what, it.0))
        };
        in_order(round.agents().map(|it| (ranks(it), it.name()))).map(String::from).collect()
    }

    /// What the policy would take back for this framework.
    pub fn claim(&self, policy: &impl Policy, framework: &str) -> Claim {
        let mut layout = Layout::of(self);
        layout.place(framework);
        let round = layout.round();
        policy.claim(&round, &round.placing())
    }

    /// How soon the policy would take a task for `claimant`. `None` spares it.
    pub fn victim_rank(
        &self,
        policy: &impl Policy,
        claimant: &str,
        task: TaskBuilder,
    ) -> Option<Rank> {
        let mut layout = Layout::of(self);
        layout.place(claimant);
        let address = layout.task(&task);
        let round = layout.round();
        policy.rank_victim(&round, &round.placing(), &Task(round.record.follow(address)))
    }

    /// The [`State`](crate::State) that the policy would leave after planning these offers.
    pub fn next_state<T: Default + DeserializeOwned>(
        &self,
        policy: &impl Policy,
        offers: impl IntoIterator<Item = OfferBuilder>,
    ) -> T {
        let mut layout = Layout::of(self);
        let address = layout.plan(offers);
        let round = layout.round();
        let next = policy.remember(&round, &Plan(round.record.follow(address))).0;
        state::decode(next.as_ref().map_or(&self.state, |next| &next.bytes))
    }

    /// The names of the frameworks that want offers, in the order in which the policy would have
    /// them visited on the next agent: by role, then within each role.
    pub fn framework_order(&self, policy: &impl Policy) -> Vec<String> {
        self.with_round(|round| visit(policy, round, None))
    }

    /// Lends the [`Round`], and through it every view, to a test of anything else.
    pub fn with_round<T>(&self, look: impl FnOnce(&Round) -> T) -> T {
        look(&Layout::of(self).round())
    }

    pub(super) fn agent_named(&self, name: &str) -> usize {
        let found = self.agents.iter().position(|it| it.name == name);
        found.unwrap_or_else(|| panic!("the cluster has no agent `{name}`"))
    }

    pub(super) fn framework_named(&self, name: &str) -> usize {
        let found = self.frameworks.iter().position(|it| it.name == name);
        found.unwrap_or_else(|| panic!("the cluster has no framework `{name}`"))
    }
}

fn visit(policy: &impl Policy, round: &Round, parent: Option<Role>) -> Vec<String> {
    let path = parent.map(|role| role.path());
    let children = round.roles().filter(|role| role.parent().map(|it| it.path()) == path);
    let children =
        in_order(children.map(|role| (rank(policy, round, Ranked::Roles, role.0), role.path())));
    let below = children
        .flat_map(|child| visit(policy, round, round.roles().find(|role| role.path() == child)));
    let own = round.frameworks().filter(|it| it.wants_offers() && Some(it.role().path()) == path);
    let own = in_order(own.map(|it| (rank(policy, round, Ranked::Frameworks, it.0), it.name())));
    below.chain(own.map(String::from)).collect()
}

fn rank(policy: &impl Policy, round: &Round, what: Ranked, record: Record) -> abi::Rank {
    guest::rank(policy, round, what, record.address, &mut abi::Reply::default())
}

/// Lowest rank first, and ties by name, as in the master.
fn in_order<'a, R: PartialOrd>(
    ranked: impl Iterator<Item = (R, &'a str)>,
) -> impl Iterator<Item = &'a str> {
    let mut ranked: Vec<_> = ranked.collect();
    for (rank, name) in &ranked {
        assert!(rank.partial_cmp(rank).is_some(), "the rank of {name} holds a NaN");
    }
    ranked.sort_by(|a, b| a.partial_cmp(b).unwrap_or(Ordering::Equal));
    ranked.into_iter().map(|it| it.1)
}
