//! One allocation round: Mesos's two stages, with each choice handed to the policy.

mod answers;
mod arena;
mod batch;
mod claims;
mod effort;
mod explain;
mod fault;
mod gangs;
mod links;
mod lookups;
mod order;
mod placement;
mod preferences;
mod quota;
mod ranks;
mod records;
mod rules;
mod spread;
mod tables;
mod terms;
mod visit;
mod warnings;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use batch::Batch;
use explain::Note;
pub use explain::{Cause, Explanation, Rival, roles_explained};
pub use fault::{Hook, NamedSubject, RoundFault, Subject};
use gangs::Gangs;
pub use links::{LinkState, LinkTraits, PolicyState};
use order::Order;
use proffer_sdk::abi;
use quota::Budget;
pub(crate) use quota::QuotaCheck;
pub use rules::Skips;
use rustc_hash::FxHashMap;
use tables::Tables;
pub use warnings::{Warning, Warnings};

use crate::cluster::MembershipKey;
use crate::data::Data;
use crate::guest::{Fault, Link, Module};
use crate::preemption::{Claims, Preemptable};
use crate::{Agent, AgentKey, Cluster, FrameworkKey, Name, Resources, Time, prefetch};

/// A round may use this much fuel, a few tenths of a second's worth, besides what it earns below.
const SLOW_FUEL: u64 = 1_000_000_000;
/// The costliest stock policy uses about a fifth of this for each question.
const SLOW_FUEL_PER_QUESTION: u64 = 1_000;
const SLOW_FUEL_PER_BYTE: u64 = 64;

/// All that a round is planned from. The same input, policy and state give the same plan.
#[derive(Clone, Debug)]
pub struct RoundInput {
    /// A snapshot of the books.
    pub cluster: Cluster,
    /// The master's time.
    pub now: Time,
    /// Where the policy's random numbers come from.
    pub seed: u64,
    /// The agents to offer, or `None` for all.
    pub agents: Option<Vec<AgentKey>>,
    /// The operator's tables.
    pub data: Data,
    /// Set if the policy is to be asked what it would take back.
    pub preemptable: Option<Arc<Preemptable>>,
}

impl RoundInput {
    /// A round over all agents, with no tables.
    pub fn full(cluster: &Cluster, now: Time, seed: u64) -> Self {
        Self {
            cluster: cluster.clone(),
            now,
            seed,
            agents: None,
            data: Data::default(),
            preemptable: None,
        }
    }

    /// Whether any offer could come of it.
    pub fn has_work(&self) -> bool {
        let cluster = &self.cluster;
        cluster.anyone_may_take_offers()
            && match &self.agents {
                Some(keys) => {
                    keys.iter().filter_map(|key| cluster.find_agent(*key)).any(Agent::is_offerable)
                }
                None => cluster.agents().any(|(_, agent)| agent.is_offerable()),
            }
    }
}

/// The offers that a round would make.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// In the order in which they were decided.
    pub offers: Vec<Planned>,
    /// The running work that it would take back.
    pub claims: Claims,
    /// What the policy used.
    pub fuel: u64,
    /// What each link has shown of itself.
    pub links: Vec<LinkTraits>,
    /// The policy's state for its next round.
    pub state: PolicyState,
    /// When the policy would first make an offer that it has held back.
    pub wake_at: Option<Time>,
    /// The agents that it left to the next round, because it had done as much work as one may.
    pub unplanned: Vec<AgentKey>,
    /// How many agents, roles, frameworks and offers the policy was asked about.
    pub questions: u64,
    /// How often the host passed over a framework without asking the policy.
    pub skips: Skips,
    /// How much more data than usual those were about.
    bytes_shown: u64,
    /// The version of the books that it was made from.
    pub(crate) version: u64,
}

impl Plan {
    /// Says so if the policy used far more fuel than a round of this size calls for. Unlike time,
    /// fuel does not depend on how busy the machine is.
    pub fn slowness(&self) -> Option<Fault> {
        let Self { fuel, questions, bytes_shown, .. } = *self;
        let allowed =
            SLOW_FUEL + questions * SLOW_FUEL_PER_QUESTION + bytes_shown * SLOW_FUEL_PER_BYTE;
        (fuel > allowed).then_some(Fault::Slow { fuel, questions, allowed })
    }
}

/// One offer of a plan.
#[derive(Clone, Debug, PartialEq)]
pub struct Planned {
    /// To whom.
    pub framework: FrameworkKey,
    /// From where.
    pub agent: AgentKey,
    /// What.
    pub resources: Resources,
    /// How long the policy lets it be held.
    pub expires_in: Option<Duration>,
    /// How long the policy lets it be refused.
    pub refusal_at_most: Option<Duration>,
    pub(crate) membership: MembershipKey,
    /// An offer merged from both stages counts as two when ties are broken, as in Mesos.
    pub(crate) stages: u8,
}

impl Planned {
    /// Equal for offers of one agent to one framework in one role, of which a plan has at most one.
    pub fn cmp_place(&self, other: &Self) -> std::cmp::Ordering {
        (self.agent, self.membership).cmp(&(other.agent, other.membership))
    }

    /// The role that it is made in.
    pub fn role<'a>(&self, cluster: &'a Cluster) -> &'a str {
        cluster.role_of(self.membership)
    }
}

/// Asks a policy which offers to make, and [pinpoints](Planning::pinpoint) any fault.
pub fn plan(input: &RoundInput, module: &dyn Module) -> Result<Plan, RoundFault> {
    Planning::new(input, module).plan_or_pinpoint()
}

/// One round under one policy. Planning it changes nothing.
#[derive(Clone, Copy)]
pub struct Planning<'a> {
    input: &'a RoundInput,
    module: &'a dyn Module,
    state: &'a PolicyState,
    left_out: &'a BTreeSet<Subject>,
    cancelled: &'a AtomicBool,
    split_call: u64,
    is_muted: bool,
    /// An agent with nothing free is asked about all the same.
    lists_full_agents: bool,
}

impl<'a> Planning<'a> {
    /// With no state, nobody left out, and no way to cancel it.
    pub fn new(input: &'a RoundInput, module: &'a dyn Module) -> Self {
        static NOBODY: BTreeSet<Subject> = BTreeSet::new();
        static NEVER: AtomicBool = AtomicBool::new(false);
        static NOTHING: PolicyState = PolicyState { links: Vec::new(), warnings: Warnings::NONE };
        Self {
            input,
            module,
            state: &NOTHING,
            left_out: &NOBODY,
            cancelled: &NEVER,
            split_call: 0,
            is_muted: false,
            lists_full_agents: false,
        }
    }

    /// The policy starts from what its last plan left it.
    #[must_use]
    pub fn remembering(self, state: &'a PolicyState) -> Self {
        Self { state, ..self }
    }

    /// The policy is neither asked about these nor shown them. What they hold still counts.
    #[must_use]
    pub fn leaving_out(self, left_out: &'a BTreeSet<Subject>) -> Self {
        Self { left_out, ..self }
    }

    /// Once the flag is set, planning ends with [`Fault::Cancelled`].
    #[must_use]
    pub fn cancelled_by(self, cancelled: &'a AtomicBool) -> Self {
        Self { cancelled, ..self }
    }

    /// Drops what the policy logs, for a round that is planned again.
    #[must_use]
    pub fn muted(self) -> Self {
        Self { is_muted: true, ..self }
    }

    /// What it is planned from.
    pub fn input(&self) -> &'a RoundInput {
        self.input
    }

    /// Plans the round in a fresh instance.
    pub fn plan(&self) -> Result<Plan, RoundFault> {
        self.plan_with_trace(&[]).map(|(plan, _)| plan)
    }

    /// Plans the round, and [pinpoints](Self::pinpoint) any fault.
    pub fn plan_or_pinpoint(&self) -> Result<Plan, RoundFault> {
        self.plan().map_err(|fault| self.pinpoint(fault))
    }

    /// Finds the item that a fault came from. A trap names no item of a batch, so this plans the
    /// round again and asks about that one batch an item at a time.
    pub fn pinpoint(&self, fault: RoundFault) -> RoundFault {
        let Some(split_call) = fault.batch.filter(|_| fault.cause != Fault::Deadline) else {
            return fault;
        };
        match (Self { split_call, ..*self }).muted().plan() {
            Err(again) if again.batch.is_none() && again.cause.kind() == fault.cause.kind() => {
                again
            }
            _ => fault,
        }
    }

    /// Asks the policy about an offer of a whole agent to a framework, whatever is free or declined,
    /// and shows the policy no other agent. This tells a framework's fault from an agent's.
    pub fn ask_about(&self, framework: FrameworkKey, agent: AgentKey) -> Result<(), RoundFault> {
        let input = RoundInput { agents: Some(vec![agent]), ..self.input.clone() };
        let others = input.cluster.agents().filter(|(key, _)| *key != agent);
        let mut left_out = self.left_out.clone();
        left_out.extend(others.map(|(key, _)| Subject::Agent(key)));
        let planning =
            Planning { input: &input, left_out: &left_out, lists_full_agents: true, ..*self };
        let tables = Tables::write(planning.muted().instantiate()?, &planning, true)?;
        let mut planner = Planner::new(&input.cluster, input.now, tables, &[])?;
        planner.ask_about(framework).map_err(|fault| planner.tables.locate(fault, &input.cluster))
    }

    fn instantiate(&self) -> Result<Vec<Link<'a>>, Fault> {
        let mut links = self.module.instantiate()?;
        links.iter_mut().filter(|_| self.is_muted).for_each(|link| link.guest.mute());
        Ok(links)
    }

    /// Notes each thing that stands in the way of the `watched` memberships, which are sorted.
    fn plan_with_trace(&self, watched: &[MembershipKey]) -> Result<(Plan, Vec<Note>), RoundFault> {
        let attempt = |list_all_agents| {
            let tables = Tables::write(self.instantiate()?, self, list_all_agents)?;
            Planner::new(&self.input.cluster, self.input.now, tables, watched)?.run(self.input)
        };
        // Few policies read every agent, so only they pay for that table.
        match attempt(self.module.needs_all_agents()) {
            Err(RoundFault { cause: Fault::NeedsAllAgents, .. }) => attempt(true),
            result => result,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Guarantees,
    Everyone,
}

struct Planner<'a> {
    cluster: &'a Cluster,
    now: Time,
    tables: Tables<'a>,
    budget: Budget,
    gangs: Gangs<'a>,
    stage: Stage,
    order: Order,
    batch: Batch,
    offers: Vec<Planned>,
    unplanned: Vec<AgentKey>,
    /// The first stage's offers, which the second may add to.
    guaranteed: FxHashMap<(AgentKey, MembershipKey), Guaranteed>,
    /// The leaves that the first stage has served from the agent in hand.
    served: Vec<u32>,
    watched: &'a [MembershipKey],
    notes: Vec<Note>,
    skips: Skips,
}

struct Guaranteed {
    position: usize,
    caps: Vec<(Name, i64)>,
}

impl<'a> Planner<'a> {
    fn new(
        cluster: &'a Cluster,
        now: Time,
        mut tables: Tables<'a>,
        watched: &'a [MembershipKey],
    ) -> Result<Self, Fault> {
        Ok(Self {
            cluster,
            now,
            budget: Budget::new(cluster, &tables.nodes),
            gangs: Gangs::new(cluster, &mut tables),
            stage: Stage::Everyone,
            order: Order::default(),
            batch: Batch::new(&mut tables.arena)?,
            offers: Vec::with_capacity(tables.agents.len()),
            unplanned: Vec::new(),
            guaranteed: FxHashMap::default(),
            served: Vec::new(),
            watched,
            notes: Vec::new(),
            skips: Skips::default(),
            tables,
        })
    }

    fn run(mut self, input: &'a RoundInput) -> Result<(Plan, Vec<Note>), RoundFault> {
        let (links, claims) =
            self.run_stages(input).map_err(|fault| self.tables.locate(fault, self.cluster))?;
        for (traits, link) in self.tables.traits.iter_mut().zip(&self.tables.arena.links) {
            traits.fuel = link.guest.fuel_used();
        }
        let plan = Plan {
            offers: self.offers,
            claims,
            fuel: self.tables.arena.fuel_used(),
            wake_at: self.tables.wake_at(),
            links: std::mem::take(&mut self.tables.traits),
            state: PolicyState { links, warnings: self.tables.lookups.take_warnings() },
            unplanned: self.unplanned,
            questions: self.tables.questions,
            skips: self.skips,
            bytes_shown: self.tables.effort.bytes_shown,
            version: self.cluster.version,
        };
        Ok((plan, self.notes))
    }

    fn run_stages(&mut self, input: &'a RoundInput) -> Result<(Vec<LinkState>, Claims), Fault> {
        self.tables.begin()?;
        if self.budget.has_unmet_guarantees() {
            self.run_stage(Stage::Guarantees, abi::STAGE_GUARANTEES)?;
        }
        self.run_stage(Stage::Everyone, abi::STAGE_EVERYONE)?;
        let claims = input.preemptable.as_ref().map(|it| self.claim(it, input.seed)).transpose()?;
        Ok((self.tables.remember(&self.offers)?, claims.unwrap_or_default()))
    }

    fn run_stage(&mut self, stage: Stage, number: u32) -> Result<(), Fault> {
        self.stage = stage;
        self.tables.set_stage(number);
        self.gangs.start_stage(&mut self.tables);
        let Some((_, first)) = self.line_up()? else { return Ok(()) };
        let mut order = order::of_agents(&mut self.tables)?;
        self.tables.effort.start_stage(&self.tables.arena);
        if order.len() > 1 && self.tables.has_placement(first, order[0])? {
            order = self.place(&order)?;
            if order.is_empty() || self.line_up()?.is_none() {
                return Ok(());
            }
            self.tables.effort.start_stage(&self.tables.arena);
        }
        // An explanation is of every agent, and keeps nobody else waiting.
        let most = if self.watched.is_empty() { self.cluster.config.round_steps } else { u64::MAX };
        for (position, step) in prefetch::steps(&order).enumerate() {
            if self.tables.effort.exceeds(most, &self.tables.arena) {
                self.leave_unplanned(&order[position..]);
                break;
            }
            self.tables.prefetch_agents(step.ahead(2).copied(), step.ahead(1).copied());
            self.visit(*step.item as usize, &order)?;
            if self.order.is_empty() || self.is_everyone_served() {
                break;
            }
        }
        Ok(())
    }

    /// Ranks those who take part in the stage, and gives the first leaf and member.
    fn line_up(&mut self) -> Result<Option<(usize, u32)>, Fault> {
        let takes_part = |node| self.stage == Stage::Everyone || self.budget.is_owed(node);
        self.order = Order::new(&mut self.tables, takes_part)?;
        Ok(self.order.first(&self.tables))
    }

    /// Keeps these agents out of the second stage too, where they would pass unmet guarantees by.
    #[cold]
    fn leave_unplanned(&mut self, agents: &[u32]) {
        for agent in agents {
            let agent = &mut self.tables.agents[*agent as usize];
            agent.free = Resources::default();
            self.unplanned.push(agent.key);
        }
    }
}
