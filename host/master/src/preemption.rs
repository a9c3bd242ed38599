//! Carries out what a policy claims: warns the victims, kills them, and keeps the room for the claimant.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use proffer_allocator::preemption::{Allowance, Claim, Preemptable, Running};
use proffer_allocator::text::printable;
use proffer_allocator::{AgentKey, FrameworkKey, Quantities, Resources};
use proffer_mesos::v1::task_status::Reason;
use proffer_mesos::{link, v1};

use crate::durable::{Fact, Spent};
use crate::eviction::{Notice, unavailable_from};
use crate::resources::{self, Format};
use crate::timers::Timer;
use crate::{Master, Time};

/// How long the room waits to be offered to its claimant, and how long for victims that are overdue.
const HOLD: Duration = Duration::from_secs(10);

/// A claimant that has launched nothing this long after the room was made has not used it.
const TIME_TO_USE: Duration = Duration::from_secs(30);

/// It then earns no victims for this long, and for twice as long each further time in a row.
const FIRST_BAR: Duration = Duration::from_mins(5);
const LONGEST_BAR: Duration = Duration::from_hours(24);

/// How much may be taken back.
#[derive(Clone, Copy, Debug)]
pub struct PreemptionBudget {
    /// The share of each of the cluster's resources.
    pub share: f64,
    /// In any stretch of this length.
    pub window: Duration,
}

impl Default for PreemptionBudget {
    fn default() -> Self {
        Self { share: 0.1, window: Duration::from_mins(10) }
    }
}

#[derive(Default)]
pub(crate) struct Preemption {
    /// Oldest first.
    pub spent: VecDeque<Spent>,
    under_way: BTreeMap<AgentKey, UnderWay>,
    claimants: BTreeMap<FrameworkKey, Claimant>,
}

struct UnderWay {
    framework: FrameworkKey,
    /// Those that have yet to end, each with its inverse offer.
    victims: Vec<(Running, Option<v1::OfferId>)>,
    granted: Time,
    deadline: Time,
    has_killed: bool,
    freed: Option<Time>,
    /// Whether the claimant has launched anything since the grant, here or elsewhere.
    has_launched: bool,
}

/// Few frameworks say how much they want. So room is made for one task, and then for twice as many
/// each time that it is used.
#[derive(Default)]
struct Claimant {
    doublings: u32,
    last_use: Time,
    times_unused: u32,
    barred_until: Time,
}

impl Master {
    /// What a round needs to plan claims. Until the agents have returned, nobody knows what a role has.
    pub fn preemptable(&self, lists_running: bool, now: Time) -> Option<Arc<Preemptable>> {
        let Preemption { under_way, claimants, .. } = &self.preemption;
        let most = |it: &Claimant| match it.barred_until > now {
            true => 0,
            false if now > it.last_use.saturating_add(TIME_TO_USE) => 1,
            false => 1 << it.doublings.min(10),
        };
        let mut most_tasks =
            BTreeMap::from_iter(claimants.iter().map(|(key, it)| (*key, most(it))));
        most_tasks.extend(under_way.values().map(|it| (it.framework, 0)));
        let agents = self.agents.iter().filter(|(key, _)| !under_way.contains_key(key));
        let running =
            lists_running.then(|| agents.flat_map(|(key, _)| self.running_on(key)).collect());
        let allowance = self.allowance(now);
        (!self.awaits_agents()).then(|| Arc::new(Preemptable { running, allowance, most_tasks }))
    }

    fn allowance(&self, now: Time) -> Allowance {
        let PreemptionBudget { share, window } = self.config.preemption_budget;
        let whole = self
            .allocator
            .scalar_total()
            .iter()
            .map(|(name, total)| (name, (total as f64 * share) as i64));
        let recent = self.preemption.spent.iter().filter(|it| it.at.saturating_add(window) > now);
        let spent = recent
            .clone()
            .fold(Quantities::default(), |sum, it| sum + &resources::quantities(&it.amounts));
        let whole = Quantities::from_iter(whole);
        let mut leaving = BTreeMap::<_, Quantities>::new();
        for (victim, _) in self.preemption.under_way.values().flat_map(|it| &it.victims) {
            *leaving.entry(victim.role.clone()).or_default() +=
                &victim.resources.unreserved_scalars();
        }
        let left = if whole.contains(&spent) { whole - &spent } else { Quantities::default() };
        Allowance { left, is_unspent: share > 0.0 && recent.count() == 0, leaving }
    }

    /// What is already being killed is left out.
    fn running_on(&self, agent: AgentKey) -> Vec<Running> {
        let mut all = Vec::new();
        for (&framework, work) in &self.agents[agent].work {
            let freed = |resources: &Resources| resources.filter(|it| it.volume.is_none());
            let new = |id: &str, is_executor, role: &Arc<str>, resources| Running {
                framework,
                agent,
                role: role.clone(),
                id: id.into(),
                is_executor,
                tasks: 0,
                started: f64::INFINITY,
                resources: freed(resources),
            };
            let executors = work
                .executors
                .iter()
                .map(|(id, it)| (id.clone(), new(&id.value, true, &it.role, &it.resources)));
            let mut executors = BTreeMap::from_iter(executors);
            let tasks = work.tasks.iter().map(|id| &self.frameworks[framework].tasks[id]);
            for task in tasks.filter(|task| task.holds_resources()) {
                let started = task.launched.as_secs_f64();
                let id = (!work.executors.is_empty()).then(|| task.details().executor_id).flatten();
                match (id.as_ref().and_then(|id| executors.get_mut(id)), &id) {
                    // Its end would be charged to the wrong role's guarantee.
                    (Some(executor), Some(id)) if executor.role != task.role => {
                        _ = executors.remove(id)
                    }
                    (Some(executor), _) => {
                        executor.resources += &freed(&task.resources);
                        (executor.tasks, executor.started) =
                            (executor.tasks + 1, executor.started.min(started));
                    }
                    (None, None) if !task.killing => {
                        all.push(Running {
                            tasks: 1,
                            started,
                            ..new(&task.id.value, false, &task.role, &task.resources)
                        });
                    }
                    (None, _) => {}
                }
            }
            all.extend(executors.into_values());
        }
        all
    }

    /// Grants one framework's claims, if all of them still hold. Says whether they did.
    pub fn preempt(&mut self, claims: &[Claim], now: Time) -> bool {
        let mut allowance = self.allowance(now);
        let holds = |claim: &Claim| {
            self.frameworks.get(claim.framework).is_some()
                && self.wants_offers(claim.framework)
                && self
                    .agents
                    .get(claim.agent)
                    .is_some_and(|it| it.link.is_some() && !it.deactivated)
                && !self.preemption.under_way.contains_key(&claim.agent)
                && {
                    let running = self.running_on(claim.agent);
                    claim.victims.iter().all(|victim| running.contains(victim))
                }
                && allowance.admit(&self.allocator, &claim.role, &claim.victims).is_ok()
        };
        if !claims.iter().all(holds) {
            return false;
        }
        let mut taken = Quantities::default();
        for Claim { framework, agent, grace, victims, .. } in claims.iter().cloned() {
            let deadline = now.saturating_add(grace);
            let warn = |victim: Running| {
                taken += &victim.resources.scalars();
                let resources =
                    resources::write(&victim.resources, Some(&victim.role), Format::Refined);
                let id = self.send_inverse_offer(
                    (victim.framework, agent),
                    unavailable_from(deadline),
                    resources,
                );
                (victim, id)
            };
            let victims = victims.into_iter().map(warn).collect();
            let under_way = UnderWay {
                framework,
                victims,
                granted: now,
                deadline,
                has_killed: false,
                freed: None,
                has_launched: false,
            };
            self.preemption.under_way.insert(agent, under_way);
            self.allocator.edit_condition(agent, |condition| condition.held_for = Some(framework));
            // What is unused there is part of the room.
            self.rescind(self.allocator.offers_on(agent).collect(), now);
        }
        let window = self.config.preemption_budget.window;
        self.preemption.spent.retain(|it| it.at.saturating_add(window) > now);
        let amounts = taken.iter().map(|(name, amount)| (name.to_string(), amount)).collect();
        self.preemption.spent.push_back(Spent { at: now, amounts });
        self.store_spending();
        self.timers.hasten(Timer::Preemption, now);
        true
    }

    fn store_spending(&mut self) {
        self.persist(Fact::Preemption { spent: self.preemption.spent.iter().cloned().collect() });
    }

    fn wants_offers(&self, framework: FrameworkKey) -> bool {
        self.allocator.members_of(framework).any(|member| member.wants_offers)
    }

    /// Something on this agent has ended, or has been offered.
    pub(crate) fn note_preemption(&mut self, agent: AgentKey, now: Time) {
        if self.preemption.under_way.contains_key(&agent) {
            self.timers.hasten(Timer::Preemption, now);
        }
    }

    pub(crate) fn note_offers_to_claimants(&mut self, now: Time) {
        let mut waiting = self.preemption.under_way.iter().filter(|it| it.1.freed.is_some());
        if waiting.any(|(agent, _)| self.allocator.agent(*agent).condition().held_for.is_some()) {
            self.timers.hasten(Timer::Preemption, now);
        }
    }

    pub(crate) fn note_launch(&mut self, framework: FrameworkKey, agent: AgentKey, now: Time) {
        let Preemption { under_way, claimants, .. } = &mut self.preemption;
        under_way
            .values_mut()
            .filter(|it| it.framework == framework)
            .for_each(|it| it.has_launched = true);
        if under_way.get(&agent).is_none_or(|it| it.framework != framework || it.freed.is_none()) {
            return;
        }
        let claimant = claimants.entry(framework).or_default();
        let granted = under_way[&agent].granted;
        let doublings = match granted > claimant.last_use.saturating_add(TIME_TO_USE) {
            true => 1,
            // Room on several agents from one grant doubles it once.
            false => claimant.doublings + u32::from(claimant.last_use <= granted),
        };
        *claimant = Claimant { doublings, last_use: now, ..Claimant::default() };
        self.end_preemption(agent);
        self.schedule.all_agents();
    }

    pub(crate) fn end_preemption(&mut self, agent: AgentKey) {
        let Some(ended) = self.preemption.under_way.remove(&agent) else { return };
        ended
            .victims
            .into_iter()
            .for_each(|(victim, id)| self.rescind_inverse_offer(victim.framework, id));
        self.stop_holding(agent);
    }

    fn stop_holding(&mut self, agent: AgentKey) {
        if self.allocator.agent(agent).condition().held_for.is_some() {
            self.allocator.edit_condition(agent, |condition| condition.held_for = None);
            self.schedule.agent(agent);
        }
    }

    /// Its key may go to another.
    pub(crate) fn forget_claimant(&mut self, framework: FrameworkKey) {
        self.preemption.claimants.remove(&framework);
        let Preemption { under_way, .. } = &mut self.preemption;
        under_way
            .values_mut()
            .for_each(|it| it.victims.retain(|victim| victim.0.framework != framework));
        let own = under_way.iter().filter(|it| it.1.framework == framework).map(|it| *it.0);
        Vec::from_iter(own).into_iter().for_each(|agent| self.end_preemption(agent));
    }

    /// Spares every victim that has not been sent a kill, as when another policy takes over.
    pub fn cancel_preemption(&mut self) {
        let waiting =
            self.preemption.under_way.iter().filter(|it| !it.1.has_killed && it.1.freed.is_none());
        Vec::from_iter(waiting.map(|it| *it.0))
            .into_iter()
            .for_each(|agent| self.end_preemption(agent));
    }

    pub(crate) fn advance_preemption(&mut self, now: Time) {
        let agents = Vec::from_iter(self.preemption.under_way.keys().copied());
        let due =
            Vec::from_iter(agents.into_iter().filter_map(|agent| self.advance_on(agent, now)));
        // A claim that the budget or a bar stood in the way of is planned again when that lifts.
        let window = self.config.preemption_budget.window;
        let lifts = self.preemption.spent.iter().map(|it| it.at.saturating_add(window));
        let lifts = Vec::from_iter(
            lifts.chain(self.preemption.claimants.values().map(|it| it.barred_until)),
        );
        if lifts.contains(&now) {
            self.schedule.wake(now);
            self.schedule.all_agents();
        }
        if let Some(next) = due.into_iter().chain(lifts).filter(|at| *at > now).min() {
            self.timers.set(Timer::Preemption, next);
        }
    }

    /// Says when there is next something to do there.
    fn advance_on(&mut self, agent: AgentKey, now: Time) -> Option<Time> {
        let mut it = self.preemption.under_way.remove(&agent)?;
        for (victim, id) in
            Vec::from_iter(it.victims.extract_if(.., |(victim, _)| !self.still_runs(victim)))
        {
            self.rescind_inverse_offer(victim.framework, id);
        }
        let next = match it.freed {
            None if it.victims.is_empty() => {
                it.freed = Some(now);
                // The room is to be offered whole, whatever the claimant has said to a part of it.
                self.rescind(self.allocator.offers_on(agent).collect(), now);
                self.allocator.clear_filters(it.framework);
                self.schedule.wake(now);
                self.schedule.all_agents();
                Some(now.saturating_add(HOLD))
            }
            None if now >= it.deadline.saturating_add(HOLD) => None,
            None if !it.has_killed && !self.wants_offers(it.framework) => None,
            None => Some(self.evict_victims(agent, &mut it, now)),
            Some(freed) => self.await_use(agent, &it, freed, now),
        };
        self.preemption.under_way.insert(agent, it);
        if next.is_none() {
            self.end_preemption(agent);
        }
        next
    }

    fn await_use(
        &mut self,
        agent: AgentKey,
        it: &UnderWay,
        freed: Time,
        now: Time,
    ) -> Option<Time> {
        let [hold_ends, time_is_up] = [HOLD, TIME_TO_USE].map(|wait| freed.saturating_add(wait));
        let is_offered = self.allocator.offers_on(agent).next().is_some();
        let has_declined = self
            .allocator
            .members_of(it.framework)
            .any(|it| it.last_offer >= Some(freed.as_secs_f64()));
        if now >= hold_ends || is_offered || has_declined || !self.wants_offers(it.framework) {
            self.stop_holding(agent);
        }
        if now < time_is_up {
            return Some(if now < hold_ends { hold_ends } else { time_is_up });
        }
        let claimant = self.preemption.claimants.entry(it.framework).or_default();
        if !it.has_launched && claimant.barred_until <= now {
            let bar = FIRST_BAR.saturating_mul(1 << claimant.times_unused.min(16)).min(LONGEST_BAR);
            let times_unused = claimant.times_unused + 1;
            *claimant = Claimant {
                times_unused,
                barred_until: now.saturating_add(bar),
                ..Claimant::default()
            };
        }
        None
    }

    fn still_runs(&self, victim: &Running) -> bool {
        let Some(work) = self.agents[victim.agent].work.get(&victim.framework) else {
            return false;
        };
        match victim.is_executor {
            true => work.executors.contains_key(&victim.id.as_str().into()),
            false => self
                .tasks_of(victim)
                .iter()
                .any(|id| self.frameworks[victim.framework].tasks[id].holds_resources()),
        }
    }

    fn tasks_of(&self, victim: &Running) -> Vec<v1::TaskId> {
        let all = self.agents[victim.agent]
            .work
            .get(&victim.framework)
            .into_iter()
            .flat_map(|it| &it.tasks);
        let belongs = |id: &&v1::TaskId| {
            let task = &self.frameworks[victim.framework].tasks[*id];
            match victim.is_executor {
                true => task.details().executor_id.is_some_and(|id| id.value == victim.id),
                // Its framework may have launched another under the same id.
                false => id.value == victim.id && task.launched.as_secs_f64() == victim.started,
            }
        };
        all.filter(belongs).cloned().collect()
    }

    fn evict_victims(&mut self, agent: AgentKey, it: &mut UnderWay, now: Time) -> Time {
        let claimant = &self.frameworks[it.framework];
        let message = format!(
            "Preempted for the framework {:.200} ({})",
            printable(&claimant.info.name),
            claimant.id
        );
        let cause = link::Eviction { reason: Reason::ContainerPreempted.into(), message };
        let notice = Notice { deadline: Some(it.deadline), max_grace: None };
        let mut next =
            if now < it.deadline { it.deadline } else { it.deadline.saturating_add(HOLD) };
        for (victim, _) in &it.victims {
            for id in self.tasks_of(victim) {
                let is_new = self.frameworks[victim.framework].tasks[&id].eviction.is_none();
                match self.evict_task((victim.framework, agent), &id, notice, &cause, now) {
                    Some(due) => next = next.min(due),
                    None if is_new
                        && self.frameworks[victim.framework].tasks[&id].eviction.is_some() =>
                    {
                        let (framework, claimant) = (
                            &self.frameworks[victim.framework].id,
                            &self.frameworks[it.framework].id,
                        );
                        tracing::info!(task = ?id.value, framework = ?framework.value, claimant = ?claimant.value, "preempting");
                        (it.has_killed, self.counters.tasks_preempted) =
                            (true, self.counters.tasks_preempted + 1);
                    }
                    None => {}
                }
            }
            if victim.is_executor && now >= it.deadline {
                self.evict_executor(
                    (victim.framework, agent),
                    victim.id.as_str().into(),
                    Some(Duration::ZERO),
                );
            }
        }
        next
    }
}
