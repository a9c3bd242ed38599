//! The order of agents, roles and frameworks, by the policy's ranks.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::iter::successors;

use proffer_sdk::abi::Rank;

use super::tables::Tables;
use crate::guest::{Fault, Ranked};

/// The agents that have anything free, best first.
pub(super) fn of_agents(tables: &mut Tables) -> Result<Vec<u32>, Fault> {
    let agents = (0..).zip(&tables.agents).filter(|(_, agent)| !agent.free.is_empty());
    let agents: Vec<u32> = agents.map(|(index, _)| index).collect();
    if agents.len() < 2 {
        return Ok(agents);
    }
    let mut ranks = Vec::with_capacity(agents.len());
    tables.rank(Ranked::Agents, &agents, |_, rank| ranks.push(rank))?;
    let mut order: Vec<u32> = (0..agents.len() as u32).collect();
    sort(&mut order, &ranks, |at| tables.agents[agents[at as usize] as usize].agent.id());
    Ok(order.into_iter().map(|at| agents[at as usize]).collect())
}

/// Sorts positions in `ranks`, and those that tie by `id`.
fn sort<Id: Ord>(items: &mut [u32], ranks: &[Rank], id: impl Fn(u32) -> Id) {
    let mut keyed: Vec<_> = items.iter().map(|item| (0, *item)).collect();
    sort_by_number(&mut keyed, 0, ranks, &id);
    items.iter_mut().zip(keyed).for_each(|(item, (_, sorted))| *item = sorted);
}

/// Sorts by one number of the rank at a time, as integers, and looks further only within a tie.
fn sort_by_number<Id: Ord>(
    keyed: &mut [(u64, u32)],
    number: usize,
    ranks: &[Rank],
    id: &impl Fn(u32) -> Id,
) {
    if number == Rank::default().len() {
        return keyed.sort_unstable_by_key(|&(_, at)| id(at));
    }
    for (key, at) in keyed.iter_mut() {
        // Adding zero makes -0 equal to 0.
        let bits = (ranks[*at as usize][number] + 0.0).to_bits();
        *key = if bits >> 63 == 1 { !bits } else { bits | 1 << 63 };
    }
    keyed.sort_unstable_by_key(|&(key, _)| key);
    for tied in keyed.chunk_by_mut(|a, b| a.0 == b.0).filter(|tied| tied.len() > 1) {
        sort_by_number(tied, number + 1, ranks, id);
    }
}

/// Each set of siblings that want offers, kept sorted as their ranks change.
#[derive(Default)]
pub(super) struct Order {
    /// By node, and last the top level: a leaf's members, or any other node's children.
    queues: Vec<VecDeque<u32>>,
    nodes: Ranking,
    members: Ranking,
    /// The leaves in order, as far as any visit has needed them since a role last moved.
    leaves: Vec<u32>,
    /// Where the search for more leaves stands: a queue and a position for each level.
    path: Vec<(usize, usize)>,
    /// New ranks on their way into the queues.
    fresh: Vec<(u32, Rank)>,
}

#[derive(Default)]
struct Ranking {
    ranks: Vec<Rank>,
    /// Those with siblings whose views have changed since they were ranked.
    stale: Vec<u32>,
}

impl Order {
    /// Ranks the members of each leaf that `takes_part`, and the roles above them.
    pub fn new(tables: &mut Tables, takes_part: impl Fn(usize) -> bool) -> Result<Self, Fault> {
        let top = tables.nodes.len();
        let mut queues = vec![VecDeque::new(); top + 1];
        for (index, node) in tables.nodes.iter().enumerate().rev() {
            if node.is_leaf && takes_part(index) {
                let members = node.members.clone();
                queues[index] =
                    members.filter(|it| tables.members[*it as usize].wants_offers).collect();
            }
            if !queues[index].is_empty() {
                queues[node.parent.map_or(top, |it| it as usize)].push_front(index as u32);
            }
        }
        let ranking = |len| Ranking { ranks: vec![Rank::default(); len], stale: Vec::new() };
        let (mut nodes, mut members) = (ranking(top), ranking(tables.members.len()));
        let holds_members =
            |tables: &Tables, queue: usize| queue < top && tables.nodes[queue].is_leaf;
        for (index, queue) in queues.iter().enumerate().filter(|(_, queue)| queue.len() > 1) {
            let ranking = if holds_members(tables, index) { &mut members } else { &mut nodes };
            ranking.stale.extend(queue);
        }
        for (ranking, what) in [(&mut nodes, Ranked::Roles), (&mut members, Ranked::Frameworks)] {
            tables.rank(what, &ranking.stale, |item, rank| ranking.ranks[item as usize] = rank)?;
            ranking.stale.clear();
        }
        for (index, queue) in queues.iter_mut().enumerate().filter(|(_, queue)| queue.len() > 1) {
            let ranks = if holds_members(tables, index) { &members.ranks } else { &nodes.ranks };
            sort(queue.make_contiguous(), ranks, |index| index);
        }
        Ok(Self { queues, nodes, members, path: vec![(top, 0)], ..Self::default() })
    }

    pub fn is_empty(&self) -> bool {
        self.queues.last().is_none_or(VecDeque::is_empty)
    }

    /// The leaf at a position in the order.
    #[inline]
    pub fn leaf(&mut self, position: usize, tables: &Tables) -> Option<usize> {
        while self.leaves.len() <= position {
            let (queue, next) = self.path.last_mut()?;
            let Some(&child) = self.queues[*queue].get(*next) else {
                self.path.pop();
                continue;
            };
            *next += 1;
            match tables.nodes[child as usize].is_leaf {
                true => self.leaves.push(child),
                false => self.path.push((child as usize, 0)),
            }
        }
        Some(self.leaves[position] as usize)
    }

    #[inline]
    pub fn members(&self, leaf: usize) -> &VecDeque<u32> {
        &self.queues[leaf]
    }

    /// Notes that a member was made an offer. It and its roles keep their places until
    /// [`Self::refresh`], as Mesos fixes the order on reaching an agent.
    #[inline]
    pub fn mark_stale(&mut self, member: usize, tables: &Tables) {
        let mut node = tables.members[member].node;
        if self.queues[node as usize].len() > 1 {
            self.members.stale.push(member as u32);
        }
        loop {
            if self.queues[self.queue_of(node, tables)].len() > 1 {
                self.nodes.stale.push(node);
            }
            let Some(parent) = tables.nodes[node as usize].parent else { break };
            node = parent;
        }
    }

    /// Ranks again those whose views have changed.
    #[inline]
    pub fn refresh(&mut self, tables: &mut Tables) -> Result<(), Fault> {
        let (fresh, top) = (&mut self.fresh, self.queues.len() - 1);
        if !self.members.stale.is_empty() {
            self.members.rank_stale(tables, Ranked::Frameworks, fresh)?;
            for (member, rank) in fresh.drain(..) {
                let queue = &mut self.queues[tables.members[member as usize].node as usize];
                self.members.move_to(queue, member, rank);
            }
        }
        if !self.nodes.stale.is_empty() {
            self.nodes.stale.sort_unstable();
            self.nodes.stale.dedup();
            self.nodes.rank_stale(tables, Ranked::Roles, fresh)?;
            for (node, rank) in fresh.drain(..) {
                let queue = tables.nodes[node as usize].parent.map_or(top, |it| it as usize);
                self.nodes.move_to(&mut self.queues[queue], node, rank);
            }
            self.forget_leaves();
        }
        Ok(())
    }

    /// Leaves the top-level role above `node` out of the rest of the stage.
    pub fn retire(&mut self, node: usize, tables: &Tables) {
        let path = successors(Some(node as u32), |at| tables.nodes[*at as usize].parent);
        let top = path.last().unwrap_or_default();
        let queue = self.queue_of(top, tables);
        self.queues[queue].retain(|other| *other != top);
        self.forget_leaves();
    }

    #[inline]
    fn queue_of(&self, node: u32, tables: &Tables) -> usize {
        tables.nodes[node as usize].parent.map_or(self.queues.len() - 1, |parent| parent as usize)
    }

    fn forget_leaves(&mut self) {
        self.leaves.clear();
        self.path.clear();
        self.path.push((self.queues.len() - 1, 0));
    }
}

impl Ranking {
    #[inline]
    fn rank_stale(
        &mut self,
        tables: &mut Tables,
        what: Ranked,
        fresh: &mut Vec<(u32, Rank)>,
    ) -> Result<(), Fault> {
        tables.rank(what, &self.stale, |item, rank| fresh.push((item, rank)))?;
        self.stale.clear();
        Ok(())
    }

    /// Tries the ends first: it is usually the first that gets an offer, and goes to the back.
    #[inline]
    fn move_to(&mut self, queue: &mut VecDeque<u32>, item: u32, rank: Rank) {
        let place = |queue: &VecDeque<u32>, ranks: &[Rank]| {
            queue.partition_point(|other| compare(ranks, *other, item).is_lt())
        };
        if self.ranks[item as usize] == rank {
            return;
        }
        if queue.pop_front_if(|first| *first == item).is_none() {
            queue.remove(place(queue, &self.ranks));
        }
        self.ranks[item as usize] = rank;
        if queue.back().is_none_or(|last| compare(&self.ranks, *last, item).is_lt()) {
            queue.push_back(item);
        } else {
            queue.insert(place(queue, &self.ranks), item);
        }
    }
}

#[inline]
fn compare(ranks: &[Rank], a: u32, b: u32) -> Ordering {
    let differing = ranks[a as usize].iter().zip(&ranks[b as usize]).find(|(a, b)| a != b);
    differing.map_or(a.cmp(&b), |(a, b)| a.total_cmp(b))
}
