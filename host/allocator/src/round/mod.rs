//! One allocation round: Mesos's two stages, with each choice handed to the policy.

mod answers;
mod batch;
mod board;
mod effort;
mod explain;
mod order;
mod quota;
mod records;
mod rules;
mod tables;
mod visit;

use std::time::Duration;

use batch::Batch;
use effort::Effort;
use explain::Note;
pub use explain::{Cause, Explanation, Rival, explain, roles_explained};
use order::Order;
use proffer_sdk::abi;
use quota::Budget;
use rustc_hash::FxHashMap;
use tables::Tables;

use crate::cluster::SeatKey;
use crate::guest::{Fault, Module};
use crate::{AgentKey, Cluster, FrameworkKey, Name, Resources, Time, prefetch};

/// What a round is asked to do.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// The master's time.
    pub now: Time,
    /// The same seed, cluster and policy give the same plan.
    pub seed: u64,
    /// The agents to offer, or `None` for all.
    pub agents: Option<&'a [AgentKey]>,
}

/// The offers that a round would make.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// In the order in which they were decided.
    pub offers: Vec<Planned>,
    /// What the policy used.
    pub fuel: u64,
    /// The agents that it left to the next round, because it had done as much work as one may.
    pub unplanned: Vec<AgentKey>,
    pub(crate) now: Time,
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
    pub(crate) seat: SeatKey,
    /// An offer merged from both stages counts as two when ties are broken, as in Mesos.
    pub(crate) stages: u8,
}

impl Planned {
    /// Equal for offers of one agent to one framework in one role, of which a plan has at most one.
    pub fn cmp_place(&self, other: &Self) -> std::cmp::Ordering {
        (self.agent, self.seat).cmp(&(other.agent, other.seat))
    }

    /// The role that it is made in.
    pub fn role<'a>(&self, cluster: &'a Cluster) -> &'a str {
        cluster.role_of(self.seat)
    }
}

/// Asks a policy which offers to make. Changes nothing.
pub fn plan(cluster: &Cluster, module: &dyn Module, request: &Request) -> Result<Plan, Fault> {
    watch(cluster, module, request, &[]).map(|(plan, _)| plan)
}

/// Plans a round, noting each thing that stands in the way of the `watched` seats, which are sorted.
fn watch(
    cluster: &Cluster,
    module: &dyn Module,
    request: &Request,
    watched: &[SeatKey],
) -> Result<(Plan, Vec<Note>), Fault> {
    let attempt = |list_all_agents| {
        let mut guest = module.instantiate()?;
        let tables =
            Tables::write(&mut *guest, cluster, module.settings(), request, list_all_agents)?;
        Planner::new(cluster, request.now, tables, watched)?.run()
    };
    // Few policies read every agent, so only they pay for that table.
    match attempt(false) {
        Err(Fault::NeedsAllAgents) => attempt(true),
        result => result,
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
    stage: Stage,
    order: Order,
    batch: Batch,
    offers: Vec<Planned>,
    unplanned: Vec<AgentKey>,
    /// The first stage's offers, which the second may add to.
    guaranteed: FxHashMap<(AgentKey, SeatKey), Guaranteed>,
    /// The leaves that the first stage has served from the agent in hand.
    served: Vec<u32>,
    watched: &'a [SeatKey],
    notes: Vec<Note>,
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
        watched: &'a [SeatKey],
    ) -> Result<Self, Fault> {
        Ok(Self {
            cluster,
            now,
            budget: Budget::new(cluster, &tables.nodes),
            stage: Stage::Everyone,
            order: Order::default(),
            batch: Batch::new(&mut tables.board)?,
            offers: Vec::with_capacity(tables.sites.len()),
            unplanned: Vec::new(),
            guaranteed: FxHashMap::default(),
            served: Vec::new(),
            watched,
            notes: Vec::new(),
            tables,
        })
    }

    fn run(mut self) -> Result<(Plan, Vec<Note>), Fault> {
        self.tables.begin()?;
        if self.budget.has_unmet_guarantees() {
            self.run_stage(Stage::Guarantees, abi::STAGE_GUARANTEES)?;
        }
        self.run_stage(Stage::Everyone, abi::STAGE_EVERYONE)?;
        let fuel = self.tables.board.guest.fuel_used();
        Ok((
            Plan { offers: self.offers, fuel, unplanned: self.unplanned, now: self.now },
            self.notes,
        ))
    }

    fn run_stage(&mut self, stage: Stage, number: u32) -> Result<(), Fault> {
        self.stage = stage;
        self.tables.set_stage(number);
        let takes_part = |node| stage == Stage::Everyone || self.budget.is_owed(node);
        self.order = Order::new(&mut self.tables, takes_part)?;
        if self.order.is_empty() {
            return Ok(());
        }
        let sites = order::of_agents(&mut self.tables)?;
        self.tables.effort = Effort::from_now(self.tables.board.guest);
        // An explanation is of every agent, and keeps nobody else waiting.
        let most = if self.watched.is_empty() { self.cluster.config.round_steps } else { u64::MAX };
        for (position, step) in prefetch::steps(&sites).enumerate() {
            if self.tables.effort.exceeds(most, self.tables.board.guest) {
                self.leave_unplanned(&sites[position..]);
                break;
            }
            self.tables.prefetch_sites(&step);
            self.visit(*step.item as usize)?;
            if self.order.is_empty() {
                break;
            }
        }
        Ok(())
    }

    /// Keeps these sites out of the second stage too, where they would pass unmet guarantees by.
    #[cold]
    fn leave_unplanned(&mut self, sites: &[u32]) {
        for site in sites {
            let site = &mut self.tables.sites[*site as usize];
            site.free = Resources::default();
            self.unplanned.push(site.key);
        }
    }
}
