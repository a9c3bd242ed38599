//! The order in which each framework wants the agents of a stage, and how far it has got.
//!
//! Agents of one class lie in one *lane*, by `rank_agent`. A framework with no class has the first
//! agent of each lane ranked before each of its turns. For a class of frameworks the lanes are ranked
//! once, and merged into a lane of its own.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::ranks::Ranks;
use super::tables::Tables;
use crate::guest::{Fault, Ranked};

/// The steps of effort that ranking one agent for one framework counts as.
const STEPS_PER_PLACEMENT: u64 = 4;
/// How many agents of a lane lie between the one in hand and the one that is being fetched.
const PREFETCH_LEAD: usize = 2;

pub(super) struct Preferences<'o> {
    /// The agents by `rank_agent`. Everything else here names them by their positions in this.
    order: &'o [u32],
    is_spent: Vec<bool>,
    pub unspent: usize,
    /// First one for each class of agents, and then the merged ones.
    lanes: Vec<Lane>,
    agent_classes: usize,
    lane_of_agent: Vec<u32>,
    /// By member, or zero for none.
    framework_classes: Vec<u64>,
    lane_of_class: FxHashMap<u64, u32>,
    /// Classes that rank the agents alike share a lane.
    lane_of_tiers: FxHashMap<Vec<u32>, u32>,
    /// How far a member has got in a lane. It is never asked about an agent twice in a stage.
    cursors: FxHashMap<(u32, u32), u32>,
    /// The next agent of each lane, for the member whose turn it is.
    heads: BinaryHeap<Reverse<Head>>,
    /// Kept for their memory.
    unranked: Vec<Head>,
    agents: Vec<u32>,
    ranks: Ranks,
}

/// One agent in one lane. The lesser is wanted more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Head {
    /// Equal for lanes that are ranked the same.
    tier: u32,
    pub position: u32,
    lane: u32,
    index: u32,
}

/// Positions, each with an index before which every later agent is spent.
#[derive(Default)]
struct Lane(Vec<(u32, u32)>);

impl<'o> Preferences<'o> {
    pub fn new(tables: &mut Tables, order: &'o [u32], members: &[u32]) -> Result<Self, Fault> {
        let (mut lanes, mut lane_of_agent) = (Vec::<Lane>::new(), Vec::with_capacity(order.len()));
        let mut known = FxHashMap::default();
        for (position, class) in (0..).zip(tables.classify(Ranked::AgentClasses, order)?) {
            let new = lanes.len();
            let lane = if class == 0 { new } else { *known.entry(class).or_insert(new) };
            lanes.resize_with(new.max(lane + 1), Lane::default);
            lanes[lane].0.push((position, 0));
            lane_of_agent.push(lane as u32);
        }
        let mut framework_classes = vec![0; tables.members.len()];
        for (member, class) in
            members.iter().zip(tables.classify(Ranked::FrameworkClasses, members)?)
        {
            framework_classes[*member as usize] = class;
        }
        let (lane_of_class, lane_of_tiers, cursors, heads, unranked, agents, ranks) =
            Default::default();
        Ok(Self {
            order,
            is_spent: vec![false; order.len()],
            unspent: order.len(),
            agent_classes: lanes.len(),
            lanes,
            lane_of_agent,
            framework_classes,
            lane_of_class,
            lane_of_tiers,
            cursors,
            heads,
            unranked,
            agents,
            ranks,
        })
    }

    /// Gets ready to [`pop`](Self::pop) a member's agents.
    pub fn begin_turn(&mut self, tables: &mut Tables, member: u32) -> Result<(), Fault> {
        self.heads.clear();
        let class = self.framework_classes[member as usize];
        if class == 0 {
            self.rank_lanes(tables, member, true)?;
            self.heads.extend(self.unranked.drain(..).map(Reverse));
            return Ok(());
        }
        let lane = match self.lane_of_class.get(&class) {
            Some(lane) => *lane,
            None => self.merge_lanes(tables, member, class)?,
        };
        let head = self.head(0, lane, self.cursor(member, lane));
        self.heads.extend(head.map(Reverse));
        Ok(())
    }

    /// The best agent that the member has not yet been asked about.
    #[inline]
    pub fn pop(&mut self, tables: &mut Tables, member: u32) -> Option<Head> {
        let Reverse(best @ Head { tier, lane, index, .. }) = self.heads.pop()?;
        self.cursors.insert((member, lane), index + 1);
        let next = self.head(tier, lane, index + 1);
        self.heads.extend(next.map(Reverse));
        let ahead = |steps: usize| {
            let entry = self.lanes[lane as usize].0.get(index as usize + steps * PREFETCH_LEAD);
            entry.map(|(position, _)| self.order[*position as usize])
        };
        tables.prefetch_agents(ahead(2), ahead(1));
        Some(best)
    }

    /// Leaves agents that were popped, in this order, to the member's next turn.
    pub fn put_back(&mut self, member: u32, popped: &[Head]) {
        for head in popped.iter().rev() {
            self.cursors.insert((member, head.lane), head.index);
        }
    }

    /// Nothing is left of this agent.
    pub fn spend(&mut self, head: Head) {
        self.is_spent[head.position as usize] = true;
        self.unspent -= 1;
    }

    fn cursor(&self, member: u32, lane: u32) -> u32 {
        self.cursors.get(&(member, lane)).copied().unwrap_or(0)
    }

    /// The first agent from an index on that is not spent.
    #[inline]
    fn head(&mut self, tier: u32, lane: u32, from: u32) -> Option<Head> {
        let entries = &mut self.lanes[lane as usize].0;
        let mut index = from;
        while let Some(&(position, skip)) = entries.get(index as usize)
            && self.is_spent[position as usize]
        {
            index = skip.max(index + 1);
        }
        // Or each framework would pass every spent agent.
        let mut passed = from;
        while passed < index {
            passed = std::mem::replace(&mut entries[passed as usize].1, index).max(passed + 1);
        }
        entries.get(index as usize).map(|&(position, _)| Head { tier, position, lane, index })
    }

    /// Fills `unranked` with the head of each class of agents, and gives each its tier.
    fn rank_lanes(&mut self, tables: &mut Tables, member: u32, resumes: bool) -> Result<(), Fault> {
        for lane in 0..self.agent_classes as u32 {
            let head = self.head(0, lane, if resumes { self.cursor(member, lane) } else { 0 });
            self.unranked.extend(head);
        }
        let heads = &mut self.unranked;
        tables
            .effort
            .add_steps(self.agent_classes as u64 + STEPS_PER_PLACEMENT * heads.len() as u64);
        if heads.len() < 2 {
            return Ok(());
        }
        self.agents.clear();
        self.agents.extend(heads.iter().map(|head| self.order[head.position as usize]));
        tables.set_placing(member);
        tables.rank(Ranked::Placements, &self.agents, &mut self.ranks)?;
        let sorted = &mut self.agents;
        sorted.iter_mut().zip(0..).for_each(|(item, position)| *item = position);
        sorted.sort_unstable_by(|a, b| self.ranks.compare(*a, *b));
        for (tier, tied) in (0..).zip(sorted.chunk_by(|a, b| self.ranks.compare(*a, *b).is_eq())) {
            tied.iter().for_each(|at| heads[*at as usize].tier = tier);
        }
        Ok(())
    }

    /// Gives the lane of a class of frameworks, by the ranks of this one of them.
    fn merge_lanes(&mut self, tables: &mut Tables, member: u32, class: u64) -> Result<u32, Fault> {
        self.rank_lanes(tables, member, false)?;
        let mut tiers = vec![u32::MAX; self.agent_classes];
        self.unranked.drain(..).for_each(|head| tiers[head.lane as usize] = head.tier);
        let lane = match self.lane_of_tiers.entry(tiers) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                tables.effort.add_steps(self.order.len() as u64);
                let mut by_tier = vec![Vec::new(); self.agent_classes];
                for (position, lane) in (0..).zip(&self.lane_of_agent) {
                    if !self.is_spent[position as usize] {
                        by_tier[new.key()[*lane as usize] as usize].push((position, 0));
                    }
                }
                self.lanes.push(Lane(by_tier.concat()));
                *new.insert(self.lanes.len() as u32 - 1)
            }
        };
        self.lane_of_class.insert(class, lane);
        Ok(lane)
    }
}
