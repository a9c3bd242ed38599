//! The round's agents, roles and frameworks: their records in the module's memory, kept current as
//! offers are planned, and what the planner needs of each close at hand.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::iter::successors;
use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::AtomicBool;

use proffer_sdk::abi::{self, Span};

use super::arena::{GuestArena, Memory, at, nth};
use super::effort::{Effort, ReadingSizes};
use super::fault::Question;
use super::links::LinkTraits;
use super::lookups::Lookups;
use super::{Planning, PolicyState, Subject};
use crate::cluster::{
    AgentFrameworkState, Counts, Entry, MembershipKey, Role, RoleKey, Share, Tally,
};
use crate::guest::{Fault, Link};
use crate::{Agent, AgentKey, Cluster, FrameworkKey, GangBar, Quantities, Resources, prefetch};

/// How many records one call ranks. Their ranks then stay in the processor's cache.
pub(super) const RANKS_PER_CALL: usize = 256;

pub(super) struct Tables<'a> {
    pub arena: GuestArena<'a>,
    /// The agents that this round may offer, by key.
    pub agents: Vec<RoundAgent<'a>>,
    /// Depth first, siblings by path, so that an index breaks ties.
    pub nodes: Vec<Node<'a>>,
    /// In the order of their leaves and then of their ids, so that here too an index breaks ties.
    pub members: Vec<Member>,
    /// The address of each running task's record, with its framework's `reading`, once a claim needs them.
    pub victims: Vec<(u32, u32)>,
    /// Room for one call's addresses, and for their ranks.
    pub rank_list: u32,
    pub ranks: u32,
    pub effort: Effort,
    pub reading: ReadingSizes,
    /// How many calls of a hook there have been, and how many items they were about.
    pub calls: u64,
    pub questions: u64,
    /// The call to make one item at a time, or zero for none.
    pub split_call: u64,
    pub cancelled: &'a AtomicBool,
    /// The link that was last asked anything.
    pub asked: usize,
    /// Set when the policy fails.
    pub failed: Question,
    /// By link, once the round has begun.
    pub traits: Vec<LinkTraits>,
    pub state: &'a PolicyState,
    pub lookups: Rc<Lookups>,
    /// The member that agents are being ranked for.
    pub placing: u32,
    /// The addresses of the round's record and of a link's reply.
    pub round: u32,
    pub reply: u32,
    /// How many agents, roles and frameworks are listed.
    pub records: usize,
    /// What the whole cluster has free, and the room for its uncommon resources.
    free: (Quantities, Span),
    left_out: &'a BTreeSet<Subject>,
    node_allocations: Vec<Allocation<'a>>,
    member_allocations: Vec<Allocation<'a>>,
    now: f64,
}

pub(super) struct RoundAgent<'a> {
    pub key: AgentKey,
    pub address: u32,
    pub agent: &'a Agent,
    pub free: Resources,
    /// Where its record lists the uncommon resources that are free. That list only shrinks.
    other_free: u32,
    /// See [`ReadingSizes`].
    pub reading: u32,
    pub is_remote: bool,
    pub held_for: Option<FrameworkKey>,
    pub framework_state: Option<&'a AgentFrameworkState>,
}

/// A role that has frameworks in its subtree, or the leaf `role/.` of one.
pub(super) struct Node<'a> {
    pub role: &'a Role,
    pub address: u32,
    pub parent: Option<u32>,
    pub is_leaf: bool,
    /// Those of its whole subtree.
    pub members: Range<u32>,
    share: &'a Share,
}

pub(super) struct Member {
    pub membership: MembershipKey,
    pub framework: FrameworkKey,
    role: RoleKey,
    pub address: u32,
    pub node: u32,
    pub capabilities: u32,
    /// See [`ReadingSizes`].
    pub reading: u32,
    pub wants_offers: bool,
    pub has_constraints: bool,
    pub is_gang: bool,
    pub bar: Option<GangBar>,
}

/// The host's side of a record's `allocated`.
struct Allocation<'a> {
    tally: Cow<'a, Tally>,
    other: Span,
    room: Span,
}

impl<'a> Tables<'a> {
    pub fn write(
        links: Vec<Link<'a>>,
        planning: &Planning<'a>,
        list_all_agents: bool,
    ) -> Result<Self, Fault> {
        let &Planning { input, left_out, cancelled, split_call, state, .. } = planning;
        let cluster = &input.cluster;
        let mut chosen = input.agents.clone();
        if let Some(chosen) = &mut chosen {
            chosen.sort_unstable();
            chosen.dedup();
        }
        let mut agents: Vec<_> = match &chosen {
            Some(chosen) if !list_all_agents => {
                let find = |key: &AgentKey| Some((*key, cluster.find_agent(*key)?));
                chosen.iter().filter_map(find).filter(|it| it.1.is_offerable()).collect()
            }
            _ => cluster.agents().filter(|it| list_all_agents || it.1.is_offerable()).collect(),
        };
        agents.retain(|(key, _)| !left_out.contains(&Subject::Agent(*key)));
        let is_agent =
            |it: &&Subject| matches!(it, Subject::Agent(key) if cluster.find_agent(*key).is_some());
        let agent_count = cluster.agent_count - left_out.iter().filter(is_agent).count();
        let records =
            368 * agents.len() + 504 * cluster.memberships.len() + 768 * cluster.roles.len();
        let mut arena = GuestArena::new(links, (32 << 10) + records)?;
        let (mut round, mut free) = (arena.round(input)?, (cluster.free(), Span::default()));
        round.free = arena.amounts_reusing(&free.0, &mut free.1)?;
        round.agent_count = agent_count as u32;
        let mut tables = Self {
            round: arena.reserve::<abi::Round>(1)?,
            rank_list: arena.reserve::<u32>(RANKS_PER_CALL)?,
            ranks: arena.reserve::<abi::Rank>(RANKS_PER_CALL)?,
            arena,
            effort: Effort::default(),
            reading: ReadingSizes::new(cluster),
            calls: 0,
            questions: 0,
            split_call,
            cancelled,
            asked: 0,
            failed: Question::default(),
            traits: Vec::new(),
            state,
            lookups: Rc::new(Lookups::new(input, &state.warnings)),
            placing: 0,
            reply: round.reply,
            free,
            left_out,
            agents: Vec::with_capacity(agents.len()),
            nodes: Vec::new(),
            victims: Vec::new(),
            members: Vec::with_capacity(cluster.memberships.len()),
            node_allocations: Vec::new(),
            member_allocations: Vec::with_capacity(cluster.memberships.len()),
            records: 0,
            now: round.now,
        };
        for role in cluster.roles.top.values() {
            tables.list_role(cluster, &cluster.roles[*role], None);
        }
        (round.roles, round.frameworks) = tables.write_roles_and_frameworks(cluster)?;
        tables.lookups.list_members(&tables.members);
        let is_chosen = |key, agent: &Agent| {
            (agent.is_offerable() || planning.lists_full_agents)
                && chosen.as_ref().is_none_or(|chosen| chosen.binary_search(&key).is_ok())
        };
        let first_agent = tables.write_agents(&agents, is_chosen)?;
        if agents.len() == agent_count {
            round.flags |= abi::ROUND_LISTS_ALL_AGENTS;
            round.agents = tables.arena.list::<abi::Agent>(first_agent, agents.len())?;
        }
        tables.records = agents.len() + tables.nodes.len() + tables.members.len();
        tables.arena.memory().write(tables.round, round);
        Ok(tables)
    }

    pub fn shows(&self, agent: AgentKey) -> bool {
        !self.left_out.contains(&Subject::Agent(agent))
    }

    pub fn set_stage(&mut self, stage: u32) {
        self.arena.memory().write(at!(self.round, Round.stage), stage);
    }

    /// Fetches an agent that is far ahead, and what one that is near points at.
    #[inline]
    pub fn prefetch_agents(&mut self, far: Option<u32>, near: Option<u32>) {
        if let Some(agent) = far {
            prefetch::value(&self.agents[agent as usize]);
        }
        if let Some(agent) = near.map(|agent| &self.agents[agent as usize]) {
            agent.free.prefetch();
            agent.framework_state.into_iter().for_each(prefetch::value);
            self.arena.memory().prefetch::<abi::Agent>(agent.address);
        }
    }

    /// Shows an offer, which has been taken from what is free, in every view that it touches.
    /// `is_new` is false when it adds to an offer of the first stage.
    pub fn enter_offer(
        &mut self,
        agent: usize,
        member: usize,
        offered: &Resources,
        is_new: bool,
    ) -> Result<(), Fault> {
        let (agent, arena) = (&mut self.agents[agent], &mut self.arena);
        let entry = Entry::new(agent.key, self.members[member].role, offered);
        let (now, more) = (self.now, |count: u32| count.wrapping_add(is_new.into()));
        let once_more = |count: u64| count.wrapping_add(1);

        let free = agent.free.quantities();
        let mut room = Span { address: agent.other_free, len: free.others().len() as u32 };
        let free = arena.amounts_reusing(&free, &mut room)?;
        let Member { address, node, .. } = self.members[member];
        let nodes = &self.nodes;
        let path = || successors(Some(node as usize), |at| nodes[*at].parent.map(|it| it as usize));
        self.member_allocations[member].add(arena, &entry)?;
        path().try_for_each(|node| self.node_allocations[node].add(arena, &entry))?;

        self.free.0 -= &entry.exclusive;
        if !entry.exclusive.others().is_empty() {
            let other = arena.amounts_reusing(&self.free.0, &mut self.free.1)?.other;
            arena.memory().write(at!(self.round, Round.free.other), other);
        }
        if is_new {
            self.lookups.note_offer(agent.key, self.members[member].membership);
        }

        let memory = &mut arena.memory();
        memory.write(at!(self.round, Round.free.common), self.free.0.common);
        memory.write(at!(agent.address, Agent.free), free);
        memory.write(at!(agent.address, Agent.last_offer), now);
        memory.update(at!(agent.address, Agent.open_offers), more);
        self.member_allocations[member].show(memory, at!(address, Framework.allocated), &entry);
        memory.write(at!(address, Framework.last_offer), now);
        memory.update(at!(address, Framework.times_offered), once_more);
        memory.update(at!(address, Framework.offers_this_round), more);
        memory.update(at!(address, Framework.open_offers), more);
        for node in path() {
            let address = nodes[node].address;
            self.node_allocations[node].show(memory, at!(address, Role.allocated), &entry);
            memory.write(at!(address, Role.last_offer), now);
            memory.update(at!(address, Role.times_offered), once_more);
        }
        Ok(())
    }

    fn list_role(&mut self, cluster: &'a Cluster, role: &'a Role, parent: Option<u32>) {
        if role.subtree_memberships == 0 {
            return;
        }
        if !role.has_memberships_below() {
            return self.list_leaf(cluster, role, &role.share, parent);
        }
        let index = self.push_node(role, &role.share, parent, false);
        let mut own_leaf = (!role.memberships.is_empty()).then_some(&role.own_share);
        for (path, child) in &*role.children {
            if let Some(share) = own_leaf.take_if(|share| share.path < *path) {
                self.list_leaf(cluster, role, share, Some(index));
            }
            self.list_role(cluster, &cluster.roles[*child], Some(index));
        }
        if let Some(share) = own_leaf {
            self.list_leaf(cluster, role, share, Some(index));
        }
        self.nodes[index as usize].members.end = self.members.len() as u32;
    }

    fn list_leaf(
        &mut self,
        cluster: &Cluster,
        role: &'a Role,
        share: &'a Share,
        parent: Option<u32>,
    ) {
        let node = self.push_node(role, share, parent, true);
        let all = role.memberships.iter().map(|&(_, key)| (key, cluster.membership(key)));
        let shown =
            all.filter(|(_, it)| !self.left_out.contains(&Subject::Framework(it.framework)));
        self.members.extend(shown.map(|(key, membership)| Member {
            membership: key,
            framework: membership.framework,
            role: membership.role,
            address: 0,
            node,
            capabilities: membership.profile.capabilities,
            reading: self.reading.of_framework(membership),
            wants_offers: membership.wants_offers(),
            is_gang: membership.gang().is_some(),
            bar: None,
            has_constraints:
                membership.subscription.as_ref().is_some_and(|it| !it.constraints.0.is_empty()),
        }));
        self.nodes[node as usize].members.end = self.members.len() as u32;
    }

    fn push_node(
        &mut self,
        role: &'a Role,
        share: &'a Share,
        parent: Option<u32>,
        is_leaf: bool,
    ) -> u32 {
        let first = self.members.len() as u32;
        self.nodes.push(Node { role, address: 0, parent, is_leaf, members: first..first, share });
        self.nodes.len() as u32 - 1
    }

    fn write_roles_and_frameworks(&mut self, cluster: &'a Cluster) -> Result<(Span, Span), Fault> {
        let arena = &mut self.arena;
        let first_role = arena.reserve::<abi::Role>(self.nodes.len())?;
        let first_framework = arena.reserve::<abi::Framework>(self.members.len())?;
        let role_address = |node: u32| nth::<abi::Role>(first_role, node as usize);
        let roles = arena.list::<abi::Role>(first_role, self.nodes.len())?;
        let frameworks = arena.list::<abi::Framework>(first_framework, self.members.len())?;

        self.node_allocations.reserve(self.nodes.len());
        for (index, node) in (0..).zip(&mut self.nodes) {
            let is_whole_role = std::ptr::eq(node.share, &node.role.share);
            let mut record = arena.role(cluster, is_whole_role.then_some(node.role), node.share)?;
            record.parent = node.parent.map_or(0, role_address);
            record.frameworks = Span {
                address: nth::<u32>(frameworks.address, node.members.start as usize),
                len: node.members.len() as u32,
            };
            node.address = role_address(index);
            arena.memory().write(node.address, record);
            self.node_allocations.push(Allocation::new(&node.share.allocated, record.allocated));
        }
        for (index, member) in self.members.iter_mut().enumerate() {
            let membership = cluster.membership(member.membership);
            let record = arena.framework(cluster, membership, role_address(member.node))?;
            member.address = nth::<abi::Framework>(first_framework, index);
            arena.memory().write(member.address, record);
            self.member_allocations.push(Allocation::new(&membership.allocated, record.allocated));
        }
        Ok((roles, frameworks))
    }

    fn write_agents(
        &mut self,
        agents: &[(AgentKey, &'a Agent)],
        is_chosen: impl Fn(AgentKey, &Agent) -> bool,
    ) -> Result<u32, Fault> {
        let first = self.arena.reserve::<abi::Agent>(agents.len())?;
        for (index, step) in prefetch::steps(agents).enumerate() {
            if let Some((_, agent)) = step.ahead(2) {
                prefetch::value(*agent);
            }
            if let Some((_, agent)) = step.ahead(1) {
                prefetch::value(&*agent.texts.bytes);
                agent.total.prefetch();
            }
            let (key, agent) = *step.item;
            let (address, record) = (nth::<abi::Agent>(first, index), self.arena.agent(agent)?);
            self.arena.memory().write(address, record);
            if is_chosen(key, agent) {
                self.agents.push(RoundAgent {
                    key,
                    address,
                    agent,
                    free: agent.offerable(),
                    other_free: record.free.other.address,
                    reading: self.reading.of_agent(agent),
                    is_remote: agent.is_remote,
                    held_for: agent.held_for(),
                    framework_state: agent.framework_state.as_deref(),
                });
            }
        }
        Ok(first)
    }
}

impl RoundAgent<'_> {
    /// The record of an offer of the amounts at `resources`.
    #[inline]
    pub fn offer(&self, member: &Member, resources: u32) -> abi::Offer {
        let counts = self.framework_state.map(|it| &it.counts).filter(|counts| !counts.is_empty());
        let Counts { executors, tasks, failures, declines } =
            counts.and_then(|counts| counts.get(&member.membership)).copied().unwrap_or_default();
        abi::Offer {
            size: size_of::<abi::Offer>() as u32,
            agent: self.address,
            framework: member.address,
            resources,
            executors,
            tasks,
            failures,
            declines,
        }
    }
}

impl<'a> Allocation<'a> {
    fn new(tally: &'a Tally, written: abi::Amounts) -> Self {
        Self { tally: Cow::Borrowed(tally), other: written.other, room: written.other }
    }

    /// Uncommon names are written again only when one is added, or a long list would be copied
    /// for every offer.
    #[inline(always)]
    fn add(&mut self, arena: &mut GuestArena, entry: &Entry) -> Result<(), Fault> {
        match &mut self.tally {
            Cow::Owned(tally) => tally.add(entry),
            borrowed => add_first(borrowed, entry),
        }
        let amounts = &self.tally.amounts;
        if amounts.others().len() != self.other.len as usize {
            self.other = arena.amounts_reusing(amounts, &mut self.room)?.other;
        }
        Ok(())
    }

    #[inline(always)]
    fn show(&self, memory: &mut Memory, address: u32, added: &Entry) {
        let amounts = &self.tally.amounts;
        memory.write(address, abi::Amounts { common: amounts.common, other: self.other });
        if !added.exclusive.others().is_empty() {
            for (index, (_, thousandths)) in amounts.others().iter().enumerate() {
                let amount = nth::<abi::Amount>(self.other.address, index);
                memory.write(at!(amount, Amount.thousandths), *thousandths);
            }
        }
    }
}

#[cold]
fn add_first(tally: &mut Cow<Tally>, entry: &Entry) {
    tally.to_mut().add(entry);
}
