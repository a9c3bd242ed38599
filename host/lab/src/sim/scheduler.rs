//! One framework's dealings with the master. How it uses an offer is up to its model.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use proffer_allocator::GPU_MODEL;
use proffer_master::{Connection, Offer};
use proffer_mesos::scheduler::{Call, OfferConstraints, call};
use proffer_mesos::v1::framework_info::{Capability, capability};
use proffer_mesos::v1::{self, TaskState, offer_filters};
use rand::SeedableRng;
use rand::rngs::StdRng;

use super::SimulationError;
use super::gangs::part_id;
use super::models::{Answer, Executor};
use super::queue::Queue;
use super::world::{Event, World, scalars};
use crate::workload::{FrameworksBy, Model, Profile};

pub(super) struct Scheduler<'a> {
    pub framework: u32,
    pub info: v1::FrameworkInfo,
    pub profile: &'a Profile,
    pub queue: Queue,
    /// The waiting tasks that are declared to the master one at a time.
    pub gangs: BTreeSet<u32>,
    pub executors: Vec<Executor>,
    /// How many executors have failed on each agent.
    pub failures: BTreeMap<u32, u32>,
    pub random: StdRng,
    /// Offers that it sits on, each with when it began to.
    pub held: VecDeque<(Duration, Offer)>,
    inbox: Vec<Offer>,
    unfinished: usize,
    suppressed: bool,
    /// The shapes that it has declared as its minimums, and the task that its labels are about.
    declared: (Vec<u32>, Option<u32>),
}

impl<'a> Scheduler<'a> {
    pub fn new(framework: u32, tasks: usize, world: &World<'a>) -> Self {
        use capability::Type::*;
        let described = &world.workload.frameworks[framework as usize];
        let profile = &*described.profile;
        let capabilities = [MultiRole, ReservationRefinement, SharedResources, RegionAware]
            .into_iter()
            .chain(profile.gpu_capability.then_some(GpuResources));
        let info = v1::FrameworkInfo {
            name: described.name.clone(),
            user: described.user.to_string(),
            principal: Some(described.user.to_string()),
            roles: vec![profile.role.clone()],
            capabilities: capabilities.map(|it| Capability { r#type: Some(it.into()) }).collect(),
            ..<_>::default()
        };
        Self {
            framework,
            info,
            profile,
            queue: Queue::default(),
            gangs: BTreeSet::new(),
            executors: Vec::new(),
            failures: BTreeMap::new(),
            random: StdRng::seed_from_u64(world.seed.rotate_left(32) ^ u64::from(framework)),
            held: VecDeque::new(),
            inbox: Vec::new(),
            unfinished: tasks,
            suppressed: false,
            declared: <_>::default(),
        }
    }

    pub fn subscribe(&mut self, world: &mut World) -> Result<(), SimulationError> {
        self.suppressed = self.is_idle_queue();
        self.info.labels = Some(self.labels(None, world));
        self.refresh_minimums(world);
        self.note_wait(world);
        let subscribe = call::Subscribe {
            framework_info: self.info.clone(),
            suppressed_roles: self.suppressed_roles(),
            offer_constraints: self.constraints(),
        };
        let answer = world.harness.subscribe(Connection(self.framework.into()), subscribe);
        self.info.id = Some(answer.map_err(|refusal| self.refused(refusal.message))?.id);
        Ok(())
    }

    /// Says whether no other waiting task has the same size.
    pub fn enqueue(&mut self, task: u32, world: &mut World) -> bool {
        let described = &world.workload.tasks[task as usize];
        world.task_waits(task);
        match described.is_gang {
            true => self.gangs.insert(task) && self.first_gang() == Some(task),
            false => self.queue.push(described.shape, task),
        }
    }

    pub fn has_work(&self) -> bool {
        !self.queue.is_empty() || !self.gangs.is_empty()
    }

    fn constraints(&self) -> Option<OfferConstraints> {
        let models = self.profile.gpu_models.iter().map(|model| vec![(GPU_MODEL, model.as_str())]);
        OfferConstraints::any_of(&self.profile.role, models)
    }

    /// Drops the offers and the executors that it has on an agent that is lost.
    pub fn forget_agent(&mut self, agent: u32, world: &mut World) {
        self.inbox.retain(|offer| world.agent_index(&offer.agent.id) != agent);
        self.held.retain(|(_, offer)| world.agent_index(&offer.agent.id) != agent);
        for executor in self.executors.extract_if(.., |executor| executor.agent == agent) {
            world.run.executors[executor.holding].until = Some(world.now());
        }
    }

    /// Queues tasks again that were lost with their agents, or preempted. The rest of a gang ends with them.
    pub fn restart(
        &mut self,
        mut tasks: Vec<u32>,
        world: &mut World,
    ) -> Result<(), SimulationError> {
        tasks.sort_unstable();
        tasks.dedup();
        for task in tasks {
            let is_known_to_master = !matches!(self.profile.model, Model::SparkCoarse(_));
            self.report_end(task, TaskState::TaskKilled, world);
            world.task_is_lost(task, is_known_to_master);
            self.enqueue(task, world);
        }
        self.work_arrived(true, world)?;
        self.revive(world)
    }

    fn report_end(&self, task: u32, state: TaskState, world: &mut World) {
        let agents = world.run.agents_of(task as usize).to_vec();
        for (part, agent) in agents.into_iter().enumerate() {
            world.report(agent, self.id(), part_id(task, part), state);
        }
    }

    pub fn work_arrived(
        &mut self,
        has_new_kind: bool,
        world: &mut World,
    ) -> Result<(), SimulationError> {
        self.fill_executors(world);
        if let Model::Hoarder(_) = self.profile.model {
            let held = std::mem::take(&mut self.held);
            self.reply_soon(held.into_iter().map(|(_, offer)| offer), world);
        }
        self.declare(world)?;
        let revives = match self.profile.model {
            Model::Hoarder(_) | Model::SparkCoarse(_) => false,
            Model::Service | Model::SparkFine(_) => true,
            Model::Batch | Model::VolumeUser(_) => has_new_kind,
        };
        if revives {
            self.revive(world)?;
        }
        self.note_wait(world);
        Ok(())
    }

    pub fn receive(&mut self, offers: Vec<Offer>, world: &mut World) {
        world.run.offers[self.framework as usize].made += offers.len() as u32;
        self.end_wait(world);
        self.note_wait(world);
        self.reply_soon(offers, world);
    }

    fn reply_soon(&mut self, offers: impl IntoIterator<Item = Offer>, world: &mut World) {
        if self.inbox.is_empty() {
            world.schedule(world.timing.reply_latency, self.framework, Event::Reply);
        }
        self.inbox.extend(offers);
    }

    /// It counts as expired, unless it went with its agent.
    pub fn rescind(&mut self, id: &v1::OfferId, world: &mut World) {
        let before = self.held.len() + self.inbox.len();
        match self.held.iter().position(|(_, offer)| offer.id() == *id) {
            Some(at) => drop(self.held.remove(at)),
            None => self.inbox.retain(|offer| offer.id() != *id),
        }
        let expired = before - self.held.len() - self.inbox.len();
        world.run.offers[self.framework as usize].expired += expired as u32;
    }

    pub fn handle(&mut self, event: Event, world: &mut World) -> Result<(), SimulationError> {
        match event {
            Event::Reply => self.reply(world)?,
            Event::Release => {
                let Model::Hoarder(Some(hold)) = self.profile.model else { return Ok(()) };
                while let Some((_, offer)) = self.held.pop_front_if(|it| it.0 + hold <= world.now())
                {
                    self.decline(&offer, self.profile.refuse, world)?;
                }
            }
            Event::TaskEnds(task) => {
                self.unfinished -= 1;
                world.task_ends(task);
                if !self.free_slot(task, world) {
                    self.report_end(task, TaskState::TaskFinished, world);
                }
            }
            Event::GivesUp(task) => {
                if self.gangs.remove(&task) {
                    world.task_stops_waiting(task);
                    self.declare(world)?;
                }
            }
            Event::ExecutorFails(holding) => {
                self.lose_executor(holding, world);
                self.revive(world)?;
            }
        }
        self.note_wait(world);
        Ok(())
    }

    fn reply(&mut self, world: &mut World) -> Result<(), SimulationError> {
        let mut answers = Vec::with_capacity(self.inbox.len());
        for offer in self.inbox.drain(..) {
            answers.push(Answer::new(offer, &answers, world));
        }
        let gang = self.first_gang();
        self.use_offers(&mut answers, world);
        for answer in answers {
            let refuse = self.refusal(&answer);
            if !answer.tasks.is_empty() {
                let accept = call::Accept {
                    offer_ids: vec![answer.offer.id()],
                    operations: answer.operations(),
                    filters: Some(filters(refuse)),
                };
                self.send(Call { accept: Some(accept), ..self.call(call::Type::Accept) }, world)?;
            } else if self.keeps(&answer) {
                if let Model::Hoarder(Some(hold)) = self.profile.model {
                    world.schedule(hold, self.framework, Event::Release);
                }
                self.held.push_back((world.now(), answer.offer));
            } else {
                self.decline(&answer.offer, refuse, world)?;
            }
        }
        self.declare(world)?;
        // What it has refused for one job may suit the next.
        if self.has_work() && self.first_gang() != gang {
            self.revive(world)?;
        }
        Ok(())
    }

    fn decline(
        &self,
        offer: &Offer,
        refuse: Duration,
        world: &mut World,
    ) -> Result<(), SimulationError> {
        world.run.offers[self.framework as usize].declined += 1;
        let decline = call::Decline { offer_ids: vec![offer.id()], filters: Some(filters(refuse)) };
        self.send(Call { decline: Some(decline), ..self.call(call::Type::Decline) }, world)
    }

    fn revive(&mut self, world: &mut World) -> Result<(), SimulationError> {
        self.suppressed = false;
        self.send(self.call(call::Type::Revive), world)
    }

    /// Has a queue tell the master when it falls idle, and what is too small for it.
    fn declare(&mut self, world: &mut World) -> Result<(), SimulationError> {
        if self.is_idle_queue() && !self.suppressed {
            self.suppressed = true;
            self.send(self.call(call::Type::Suppress), world)?;
        } else if self.refresh_minimums(world) {
            let update = call::UpdateFramework {
                framework_info: self.info.clone(),
                suppressed_roles: self.suppressed_roles(),
                offer_constraints: self.constraints(),
            };
            let call = self.call(call::Type::UpdateFramework);
            self.send(Call { update_framework: Some(update), ..call }, world)?;
        }
        Ok(())
    }

    /// Says whether they changed.
    fn refresh_minimums(&mut self, world: &World) -> bool {
        if self.profile.model != Model::Batch || !self.has_work() {
            return false;
        }
        let shapes = &world.workload.shapes;
        let (smallest, next) = match self.first_gang() {
            Some(gang) => (vec![world.workload.tasks[gang as usize].shape], Some(gang)),
            None if world.workload.grouping == Some(FrameworksBy::Job) => {
                (self.queue.smallest(shapes), self.declared.1.or(self.queue.oldest()))
            }
            None => (self.queue.smallest(shapes), None),
        };
        if (&smallest, next) == (&self.declared.0, self.declared.1) {
            return false;
        }
        self.info.labels = Some(self.labels(next, world));
        let minimum = |&shape: &u32| offer_filters::ResourceQuantities {
            quantities: scalars(&shapes[shape as usize]),
        };
        let quantities = smallest.iter().map(minimum).collect();
        let min_allocatable_resources = Some(offer_filters::MinAllocatableResources { quantities });
        self.info
            .offer_filters
            .insert(self.profile.role.clone(), v1::OfferFilters { min_allocatable_resources });
        self.declared = (smallest, next);
        true
    }

    pub fn is_idle_queue(&self) -> bool {
        self.profile.model.is_queue() && !self.has_work()
    }

    fn suppressed_roles(&self) -> Vec<String> {
        if self.suppressed { self.info.roles.clone() } else { Vec::new() }
    }

    fn note_wait(&self, world: &mut World) {
        if !self.has_work() || self.is_at_limit() {
            self.end_wait(world);
        } else {
            let now = world.now();
            world.run.offers[self.framework as usize].waiting_since.get_or_insert(now);
        }
    }

    fn end_wait(&self, world: &mut World) {
        let (now, offers) = (world.now(), &mut world.run.offers[self.framework as usize]);
        if let Some(since) = offers.waiting_since.take() {
            offers.longest_wait = offers.longest_wait.max(now - since);
        }
    }

    pub fn is_done(&self) -> bool {
        self.unfinished == 0 && !self.profile.stays
    }

    pub fn leave(&mut self, world: &mut World) -> Result<(), SimulationError> {
        for executor in &self.executors {
            world.run.executors[executor.holding].until = Some(world.now());
        }
        self.send(self.call(call::Type::Teardown), world)
    }

    pub fn id(&self) -> v1::FrameworkId {
        self.info.id.clone().unwrap_or_default()
    }

    fn call(&self, kind: call::Type) -> Call {
        Call { framework_id: self.info.id.clone(), r#type: Some(kind.into()), ..Call::default() }
    }

    fn send(&self, call: Call, world: &mut World) -> Result<(), SimulationError> {
        let reply = world.harness.call(call);
        reply.map(drop).map_err(|refusal| self.refused(refusal.message))
    }

    fn refused(&self, why: String) -> SimulationError {
        SimulationError::Refused { what: format!("framework {}", self.info.name), why }
    }
}

fn filters(refuse: Duration) -> v1::Filters {
    v1::Filters { refuse_seconds: Some(refuse.as_secs_f64()) }
}
