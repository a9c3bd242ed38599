//! One framework's dealings with the master. How it uses an offer is up to its model.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use proffer_master::{Connection, Offer};
use proffer_mesos::scheduler::{Call, call};
use proffer_mesos::v1::framework_info::{Capability, capability};
use proffer_mesos::v1::{self, TaskState, offer_filters};
use rand::SeedableRng;
use rand::rngs::StdRng;

use super::SimulationError;
use super::models::{Answer, Executor};
use super::queue::Queue;
use super::world::{Event, World, scalars};
use crate::workload::{Model, Profile};

pub(super) struct Scheduler<'a> {
    pub framework: u32,
    pub info: v1::FrameworkInfo,
    pub profile: &'a Profile,
    pub queue: Queue,
    pub executors: Vec<Executor>,
    /// How many executors have failed on each agent.
    pub failures: BTreeMap<u32, u32>,
    pub random: StdRng,
    /// Offers that it sits on, each with when it began to.
    pub held: VecDeque<(Duration, Offer)>,
    inbox: Vec<Offer>,
    unfinished: usize,
    suppressed: bool,
    /// The shapes that it has declared as its minimums.
    minimums: Vec<u32>,
}

impl<'a> Scheduler<'a> {
    pub fn new(framework: u32, tasks: usize, world: &World<'a>) -> Self {
        use capability::Type::*;
        let described = &world.workload.frameworks[framework as usize];
        let profile = &*described.profile;
        let capabilities = [MultiRole, ReservationRefinement, SharedResources, RegionAware]
            .into_iter()
            .chain(profile.gpu_capability.then_some(GpuResources));
        let label = |(key, value): (&String, &String)| v1::Label {
            key: key.clone(),
            value: Some(value.clone()),
        };
        let info = v1::FrameworkInfo {
            name: described.name.clone(),
            user: described.user.to_string(),
            principal: Some(described.user.to_string()),
            roles: vec![profile.role.clone()],
            capabilities: capabilities.map(|it| Capability { r#type: Some(it.into()) }).collect(),
            labels: Some(v1::Labels { labels: profile.labels.iter().map(label).collect() }),
            ..<_>::default()
        };
        Self {
            framework,
            info,
            profile,
            queue: Queue::default(),
            executors: Vec::new(),
            failures: BTreeMap::new(),
            random: StdRng::seed_from_u64(world.seed.rotate_left(32) ^ u64::from(framework)),
            held: VecDeque::new(),
            inbox: Vec::new(),
            unfinished: tasks,
            suppressed: false,
            minimums: Vec::new(),
        }
    }

    pub fn subscribe(&mut self, world: &mut World) -> Result<(), SimulationError> {
        self.suppressed = self.is_idle_queue();
        self.refresh_minimums(world);
        self.note_wait(world);
        let subscribe = call::Subscribe {
            framework_info: self.info.clone(),
            suppressed_roles: self.suppressed_roles(),
            offer_constraints: None,
        };
        let answer = world.harness.subscribe(Connection(self.framework.into()), subscribe);
        self.info.id = Some(answer.map_err(|refusal| self.refused(refusal.message))?.id);
        Ok(())
    }

    /// Says whether no other waiting task has the same size.
    pub fn enqueue(&mut self, task: u32, world: &mut World) -> bool {
        let shape = world.workload.tasks[task as usize].shape;
        world.task_waits(shape);
        self.queue.push(shape, task)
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

    /// Nothing else rescinds an offer in a simulation, so it has expired.
    pub fn rescind(&mut self, id: &v1::OfferId, world: &mut World) {
        world.run.offers[self.framework as usize].expired += 1;
        match self.held.iter().position(|(_, offer)| offer.id() == *id) {
            Some(at) => drop(self.held.remove(at)),
            None => self.inbox.retain(|offer| offer.id() != *id),
        }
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
                world.task_ends();
                if !self.free_slot(task, world)
                    && let Some(start) = world.run.starts[task as usize]
                {
                    world.report(start.agent, self.id(), task.to_string(), TaskState::TaskFinished);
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
        let mut answers: Vec<Answer> =
            self.inbox.drain(..).map(|it| Answer::new(it, world)).collect();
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
        self.declare(world)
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
                offer_constraints: None,
            };
            let call = self.call(call::Type::UpdateFramework);
            self.send(Call { update_framework: Some(update), ..call }, world)?;
        }
        Ok(())
    }

    /// Says whether they changed.
    fn refresh_minimums(&mut self, world: &World) -> bool {
        if self.profile.model != Model::Batch || self.queue.is_empty() {
            return false;
        }
        let shapes = &world.workload.shapes;
        let smallest = self.queue.smallest(shapes);
        if smallest == self.minimums {
            return false;
        }
        let minimum = |&shape: &u32| offer_filters::ResourceQuantities {
            quantities: scalars(&shapes[shape as usize]),
        };
        let quantities = smallest.iter().map(minimum).collect();
        let min_allocatable_resources = Some(offer_filters::MinAllocatableResources { quantities });
        self.info
            .offer_filters
            .insert(self.profile.role.clone(), v1::OfferFilters { min_allocatable_resources });
        self.minimums = smallest;
        true
    }

    pub fn is_idle_queue(&self) -> bool {
        self.profile.model.is_queue() && self.queue.is_empty()
    }

    fn suppressed_roles(&self) -> Vec<String> {
        if self.suppressed { self.info.roles.clone() } else { Vec::new() }
    }

    fn note_wait(&self, world: &mut World) {
        if self.queue.is_empty() || self.is_at_limit() {
            self.end_wait(world);
        } else {
            world.run.offers[self.framework as usize]
                .waiting_since
                .get_or_insert(world.harness.now);
        }
    }

    fn end_wait(&self, world: &mut World) {
        let offers = &mut world.run.offers[self.framework as usize];
        if let Some(since) = offers.waiting_since.take() {
            offers.longest_wait = offers.longest_wait.max(world.harness.now - since);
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
