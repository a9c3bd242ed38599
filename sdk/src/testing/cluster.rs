use std::cmp::Ordering;

use super::amounts::Amounts;
use super::builders::{AgentBuilder, FrameworkBuilder, OfferBuilder, RoleBuilder, setters};
use super::layout::Layout;
use crate::{Offer, Policy, Rank, Role, Round, Stage, Verdict};

/// Agents, roles and frameworks at one moment, under a master with Mesos's default flags.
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
    }

    /// The policy's verdict on an offer.
    pub fn filter(&self, policy: &impl Policy, offer: OfferBuilder) -> Verdict {
        let mut layout = Layout::of(self);
        let address = layout.offer(&offer);
        let round = layout.round();
        policy.filter(&round, &Offer(round.record.follow(address)))
    }

    /// The agents' names, in the order in which the policy would have them offered.
    pub fn agent_order(&self, policy: &impl Policy) -> Vec<String> {
        self.with_round(|round| {
            let ranked = round.agents().map(|it| (policy.rank_agent(round, &it), it.name()));
            in_order(ranked).map(String::from).collect()
        })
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
}

fn visit(policy: &impl Policy, round: &Round, parent: Option<Role>) -> Vec<String> {
    let path = parent.map(|role| role.path());
    let children = round.roles().filter(|role| role.parent().map(|it| it.path()) == path);
    let children = in_order(children.map(|role| (policy.rank_role(round, &role), role.path())));
    let below = children
        .flat_map(|child| visit(policy, round, round.roles().find(|role| role.path() == child)));
    let own = round.frameworks().filter(|it| it.wants_offers() && Some(it.role().path()) == path);
    let own = in_order(own.map(|it| (policy.rank_framework(round, &it), it.name())));
    below.chain(own.map(String::from)).collect()
}

/// Lowest rank first, and ties by name, as in the master.
fn in_order<'a>(ranked: impl Iterator<Item = (Rank, &'a str)>) -> impl Iterator<Item = &'a str> {
    let mut ranked: Vec<_> = ranked.collect();
    for (rank, name) in &ranked {
        assert!(!rank.numbers().iter().any(|it| it.is_nan()), "the rank of {name} holds a NaN");
    }
    ranked.sort_by(|a, b| a.partial_cmp(b).unwrap_or(Ordering::Equal));
    ranked.into_iter().map(|it| it.1)
}
