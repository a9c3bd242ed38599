//! The order of agents, roles and frameworks, by the policy's ranks.

use std::collections::VecDeque;
use std::iter::successors;

use super::ranks::Ranks;
use super::tables::Tables;
use crate::guest::{Fault, Ranked};

/// The agents that have anything free, best first.
pub(super) fn of_agents(tables: &mut Tables) -> Result<Vec<u32>, Fault> {
    let agents = (0..).zip(&tables.agents).filter(|(_, agent)| !agent.free.is_empty());
    let agents: Vec<u32> = agents.map(|(index, _)| index).collect();
    if agents.len() < 2 {
        return Ok(agents);
    }
    let mut ranks = Ranks::default();
    tables.rank(Ranked::Agents, &agents, &mut ranks)?;
    let mut order: Vec<u32> = (0..agents.len() as u32).collect();
    ranks.sort(&mut order, |at| tables.agents[agents[at as usize] as usize].agent.id());
    Ok(order.into_iter().map(|at| agents[at as usize]).collect())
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
    fresh: Ranks,
}

#[derive(Default)]
struct Ranking {
    ranks: Ranks,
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
        let (mut nodes, mut members, mut fresh) = <(Ranking, Ranking, Ranks)>::default();
        let holds_members =
            |tables: &Tables, queue: usize| queue < top && tables.nodes[queue].is_leaf;
        for (index, queue) in queues.iter().enumerate().filter(|(_, queue)| queue.len() > 1) {
            let ranking = if holds_members(tables, index) { &mut members } else { &mut nodes };
            ranking.stale.extend(queue);
        }
        for (ranking, what, len) in [
            (&mut nodes, Ranked::Roles, top),
            (&mut members, Ranked::Frameworks, tables.members.len()),
        ] {
            tables.rank(what, &ranking.stale, &mut fresh)?;
            ranking.ranks = fresh.scatter(&ranking.stale, len);
            ranking.stale.clear();
        }
        for (index, queue) in queues.iter_mut().enumerate().filter(|(_, queue)| queue.len() > 1) {
            let ranks = if holds_members(tables, index) { &members.ranks } else { &nodes.ranks };
            ranks.sort(queue.make_contiguous(), |index| index);
        }
        Ok(Self { queues, nodes, members, path: vec![(top, 0)], fresh, leaves: Vec::new() })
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
            tables.rank(Ranked::Frameworks, &self.members.stale, fresh)?;
            for (position, member) in self.members.stale.drain(..).enumerate() {
                let queue = &mut self.queues[tables.members[member as usize].node as usize];
                move_to(queue, &mut self.members.ranks, member, fresh, position);
            }
        }
        if !self.nodes.stale.is_empty() {
            self.nodes.stale.sort_unstable();
            self.nodes.stale.dedup();
            tables.rank(Ranked::Roles, &self.nodes.stale, fresh)?;
            for (position, node) in self.nodes.stale.drain(..).enumerate() {
                let queue = tables.nodes[node as usize].parent.map_or(top, |it| it as usize);
                move_to(&mut self.queues[queue], &mut self.nodes.ranks, node, fresh, position);
            }
            self.forget_leaves();
        }
        Ok(())
    }

    /// Every member that takes part.
    pub fn all_members(&self, tables: &Tables) -> Vec<u32> {
        let leaves = self.queues.iter().zip(&tables.nodes).filter(|(_, node)| node.is_leaf);
        leaves.flat_map(|(members, _)| members).copied().collect()
    }

    /// The leaf and the member whose turn it is.
    #[inline]
    pub fn first(&mut self, tables: &Tables) -> Option<(usize, u32)> {
        let leaf = self.leaf(0, tables)?;
        Some((leaf, *self.queues[leaf].front()?))
    }

    /// Leaves the first `count` members of the first leaf out of the rest of the stage.
    pub fn retire_first(&mut self, leaf: usize, count: usize, tables: &Tables) {
        self.queues[leaf].drain(..count);
        let mut queue = leaf;
        while queue < tables.nodes.len() && self.queues[queue].is_empty() {
            queue = self.queue_of(queue as u32, tables);
            self.queues[queue].pop_front();
        }
        self.forget_leaves();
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

/// Gives an item the ranks at a position of `fresh`, and its place by them. Tries the ends first: it
/// is usually the first that gets an offer, and goes to the back.
#[inline]
fn move_to(
    queue: &mut VecDeque<u32>,
    ranks: &mut Ranks,
    item: u32,
    fresh: &Ranks,
    position: usize,
) {
    let is_before =
        |ranks: &Ranks, other| ranks.compare(other, item).then(other.cmp(&item)).is_lt();
    if ranks.holds(item, fresh, position) {
        return;
    }
    if queue.pop_front_if(|first| *first == item).is_none() {
        queue.remove(queue.partition_point(|other| is_before(ranks, *other)));
    }
    ranks.copy(item, fresh, position);
    if queue.back().is_none_or(|last| is_before(ranks, *last)) {
        queue.push_back(item);
    } else {
        queue.insert(queue.partition_point(|other| is_before(ranks, *other)), item);
    }
}
