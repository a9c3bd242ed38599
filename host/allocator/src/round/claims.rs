//! Makes room for frameworks that a policy has claims for.
//!
//! The policy says for whom, and ranks what runs. The host goes down that order until the victims on
//! one agent make room for a task, and then lets go of any that were not needed after all.

use std::collections::BTreeMap;
use std::time::Duration;

use proffer_sdk::{Capability, abi};
use rustc_hash::FxHashMap;

use super::Planner;
use super::ranks::Ranks;
use crate::guest::{Fault, Ranked};
use crate::preemption::{Allowance, Claim, Claims, Preemptable, Refusal, Running};
use crate::{Agent, AgentKey, Quantities, scramble, to_thousandths};

/// Each costs a look at every task, so more take turns.
const MAX_CLAIMANTS: usize = 8;

const LONGEST_GRACE: Duration = Duration::from_hours(24);

/// What a policy wants for one member.
struct Wish {
    member: usize,
    /// How many tasks there must be room for, unless some agent has room already.
    tasks: i64,
    size: Quantities,
    grace: Duration,
}

/// What is not in use on an agent, and the victims that are being considered there.
#[derive(Default)]
struct Room<'a> {
    unused: Quantities,
    picked: Vec<(&'a Running, Quantities)>,
}

impl<'a> Planner<'a> {
    pub(super) fn claim(&mut self, input: &'a Preemptable, seed: u64) -> Result<Claims, Fault> {
        let (mut claims, mut allowance) = (Claims::default(), input.allowance.clone());
        let mut wishes = self.wishes(input)?;
        wishes.sort_by_key(|wish| scramble(seed ^ wish.member as u64));
        let (mut listed, mut claimants) = (None, 0);
        for mut wish in wishes {
            let member = &self.tables.members[wish.member];
            let framework = member.framework;
            let wanted = if member.is_gang { wish.tasks } else { 1 };
            let room = self.room_for(&wish, wanted);
            if room >= wanted || claims.granted.iter().any(|it| it.framework == framework) {
                continue;
            }
            (claims.needs_running, claimants) = (true, claimants + 1);
            let Some(running) = input.running.as_ref().filter(|_| claimants <= MAX_CLAIMANTS)
            else {
                break;
            };
            let listed = match &mut listed {
                Some(listed) => listed,
                none => none.insert(self.list_running(running)?),
            };
            let victims = self.rank_victims(wish.member, listed)?;
            wish.tasks -= room;
            let taken = |agent| claims.granted.iter().any(|it| it.agent == agent);
            match self.choose(&wish, victims.into_iter().filter(|it| !taken(it.agent)), &allowance)
            {
                Ok((granted, after)) => {
                    claims.granted.extend(granted);
                    allowance = after;
                }
                Err(refusal) => claims.refused.push((framework, refusal)),
            }
        }
        Ok(claims)
    }

    fn wishes(&mut self, input: &Preemptable) -> Result<Vec<Wish>, Fault> {
        let members = self.tables.members.iter().zip(0..).filter(|(it, _)| it.wants_offers);
        let (asked, mut answers) = (Vec::from_iter(members.map(|it| it.1)), Ranks::default());
        self.tables.rank(Ranked::Claims, &asked, &mut answers)?;
        let mut wishes = Vec::new();
        for (position, member) in asked.iter().map(|it| *it as usize).enumerate() {
            let mut answers = answers.columns.iter().filter_map(|column| column.get(position));
            let Some(&[tasks, grace, cpus, mem, gpus, _]) = answers.find(|it| it[0] >= 1.0) else {
                continue;
            };
            let membership = self.cluster.membership(self.tables.members[member].membership);
            let given =
                [("cpus", cpus), ("mem", mem), ("gpus", gpus)].into_iter().filter(|it| it.1 > 0.0);
            let given = Quantities::from_iter(
                given.map(|(name, amount)| (name.into(), to_thousandths(amount))),
            );
            let most = input.most_tasks.get(&membership.framework).copied().unwrap_or(1);
            let (mut tasks, size) = match membership.gang() {
                Some((count, task)) if most > 0 && tasks >= count.into() => {
                    (count.into(), task.clone())
                }
                Some(_) => continue,
                None if given.is_empty() => {
                    ((tasks as i64).min(most.into()), membership.usual_task().into_owned())
                }
                None => ((tasks as i64).min(most.into()), given),
            };
            for limit in self.cluster.limits_on(self.cluster.roles[membership.role].path()) {
                let fits = (limit.limit - limit.consumed).checked_div(size.get(&limit.resource));
                tasks = fits.map_or(tasks, |fits| fits.min(tasks));
            }
            let grace = Duration::try_from_secs_f64(grace.max(0.0))
                .unwrap_or(LONGEST_GRACE)
                .min(LONGEST_GRACE);
            if tasks >= membership.gang().map_or(1, |gang| gang.0.into()) && !size.is_empty() {
                wishes.push(Wish { member, tasks, size, grace });
            }
        }
        Ok(wishes)
    }

    /// What is not in use on an agent and open to a member, unless it could be offered none of it.
    fn unused(&self, member: usize, agent: &Agent) -> Option<Quantities> {
        let member = &self.tables.members[member];
        let membership = self.cluster.membership(member.membership);
        let lacks = |capability: Capability| member.capabilities & capability.bit() == 0;
        let has_gpus = || agent.total.quantities().amount("gpus") > 0.0;
        let is_barred = !agent.is_active
            || agent.held_for().is_some()
            || agent.is_remote && lacks(Capability::RegionAware)
            || self.cluster.config.filter_gpu_agents
                && lacks(Capability::GpuResources)
                && has_gpus()
            || membership
                .subscription
                .as_ref()
                .is_none_or(|it| !it.constraints.admit(&agent.spec, &mut 0));
        let role = self.cluster.roles[membership.role].path();
        let unused =
            || agent.offers.iter().fold(agent.free.clone(), |sum, offer| sum + &offer.resources);
        (!is_barred).then(|| unused().filter(|it| it.volume.is_none()).open_to(role).quantities())
    }

    /// For how many of its tasks there is room as it is. It stops counting at `enough`.
    fn room_for(&self, wish: &Wish, enough: i64) -> i64 {
        let mut room = 0i64;
        for unused in self.cluster.agents().filter_map(|(_, agent)| self.unused(wish.member, agent))
        {
            room = room.saturating_add(unused.times(&wish.size));
            if room >= enough {
                break;
            }
        }
        room
    }

    /// Writes a record of each whose framework the policy is shown, and gives those in that order.
    fn list_running(&mut self, running: &'a [Running]) -> Result<Vec<&'a Running>, Fault> {
        let members = FxHashMap::from_iter(
            self.tables.members.iter().map(|it| (it.membership, (it.address, it.reading))),
        );
        let mut agents =
            FxHashMap::from_iter(self.tables.agents.iter().map(|it| (it.key, it.address)));
        let mut listed = Vec::new();
        for task in running {
            let membership = self.cluster.find_membership(task.framework, &task.role);
            let Some(&(framework, reading)) = membership.and_then(|it| members.get(&it)) else {
                continue;
            };
            let Some(books) =
                self.cluster.find_agent(task.agent).filter(|_| self.tables.shows(task.agent))
            else {
                continue;
            };
            let arena = &mut self.tables.arena;
            let agent = match agents.get(&task.agent) {
                Some(address) => *address,
                None => {
                    let record = arena.agent(books)?;
                    *agents.entry(task.agent).or_insert(arena.put(&[record])?.address)
                }
            };
            let record = abi::Task {
                size: size_of::<abi::Task>() as u32,
                framework,
                agent,
                tasks: task.tasks,
                started: task.started,
                resources: arena.amounts(&task.resources.quantities())?,
            };
            self.tables.victims.push((arena.put(&[record])?.address, reading));
            listed.push(task);
        }
        Ok(listed)
    }

    /// Those that some link names and none spares, first to go first.
    fn rank_victims(
        &mut self,
        member: usize,
        listed: &[&'a Running],
    ) -> Result<Vec<&'a Running>, Fault> {
        let claimant = self.tables.members[member].framework;
        let others = listed.iter().zip(0..).filter(|(it, _)| it.framework != claimant);
        let (asked, mut ranks) = (Vec::from_iter(others.map(|it| it.1)), Ranks::default());
        self.tables.set_placing(member as u32);
        self.tables.rank(Ranked::Victims, &asked, &mut ranks)?;
        let is_named = |at: &u32| {
            let mut answers =
                ranks.columns.iter().filter_map(|column| column.get(*at as usize)).peekable();
            answers.peek().is_some() && answers.all(|rank| rank[0] == 0.0)
        };
        let mut order = Vec::from_iter((0..asked.len() as u32).filter(is_named));
        ranks.sort(&mut order, |at| at);
        Ok(order.into_iter().map(|at| listed[asked[at as usize] as usize]).collect())
    }

    fn choose(
        &self,
        wish: &Wish,
        victims: impl Iterator<Item = &'a Running>,
        allowance: &Allowance,
    ) -> Result<(Vec<Claim>, Allowance), Refusal> {
        let member = &self.tables.members[wish.member];
        let role = self.cluster.role_of(member.membership);
        let (mut allowance, mut refusal, mut lacking) =
            (allowance.clone(), Refusal::TooFew, wish.tasks);
        let mut rooms = FxHashMap::<AgentKey, Option<Room>>::default();
        let mut chosen = BTreeMap::<AgentKey, Vec<Running>>::new();
        for victim in victims {
            let room = rooms.entry(victim.agent).or_insert_with(|| {
                let unused = self.unused(wish.member, self.cluster.agent(victim.agent))?;
                Some(Room { unused, picked: Vec::new() })
            });
            let Some(room) = room else { continue };
            if let Err(why) = allowance.check_guarantees(self.cluster, role, victim) {
                refusal = why;
                continue;
            }
            room.picked.push((victim, victim.resources.open_to(role).quantities()));
            let Some((needed, gained)) = room.fewest_that_help(&wish.size) else { continue };
            if let Err(why) =
                allowance.admit(self.cluster, role, needed.iter().map(|at| room.picked[*at].0))
            {
                // A later and larger victim may yet do alone.
                (refusal, _) = (why, room.picked.remove(needed[0]));
                continue;
            }
            for at in needed.into_iter().rev() {
                let (victim, freed) = room.picked.remove(at);
                room.unused += &freed;
                chosen.entry(victim.agent).or_default().push(victim.clone());
            }
            lacking -= gained;
            if lacking <= 0 {
                break;
            }
        }
        if chosen.is_empty() || member.is_gang && lacking > 0 {
            return Err(refusal);
        }
        let claim = |(agent, victims)| Claim {
            framework: member.framework,
            role: role.clone(),
            agent,
            grace: wish.grace,
            victims,
        };
        Ok((chosen.into_iter().map(claim).collect(), allowance))
    }
}

impl Room<'_> {
    /// The positions of those that make room for a further task, and for how many they make it.
    fn fewest_that_help(&self, size: &Quantities) -> Option<(Vec<usize>, i64)> {
        let before = self.unused.times(size);
        let mut all = self.picked.iter().fold(self.unused.clone(), |sum, it| sum + &it.1);
        if all.times(size) <= before {
            return None;
        }
        let mut needed = Vec::from_iter((0..self.picked.len()).rev().filter(|at| {
            let without = all.clone() - &self.picked[*at].1;
            let is_needed = without.times(size) <= before;
            if !is_needed {
                all = without;
            }
            is_needed
        }));
        needed.reverse();
        Some((needed, all.times(size) - before))
    }
}
