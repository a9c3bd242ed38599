//! What each kind of framework does with its offers.

use std::time::Duration;

use proffer_allocator::{GpuPicker, Name, Quantities, Reservation, Resource, Resources, Value};
use proffer_master::Offer;
use proffer_master::resources::to_messages;
use proffer_mesos::v1::offer::{Operation, operation};
use proffer_mesos::v1::{self, TaskState};
use rand::RngExt;

use super::scheduler::Scheduler;
use super::world::{Event, World};
use crate::workload::{Coarse, Fine, Model, Volume};

/// Spark gives up on an agent after this many failures there.
const MAX_FAILURES_PER_AGENT: u32 = 2;
const TIME_TO_FAIL: Duration = Duration::from_secs(1);
/// A gang that had too few offers asks again soon, since more may have come free.
const GANG_REFUSAL: Duration = Duration::from_secs(5);
const FINE_REFUSAL_AFTER_LAUNCH: Duration = Duration::from_secs(1);

/// An executor of one of the Spark models.
pub(super) struct Executor {
    /// Its index in the run's list.
    pub holding: usize,
    pub agent: u32,
    /// Fine-grained: what it was launched with, which later tasks must repeat.
    pub info: Option<v1::ExecutorInfo>,
    /// Coarse-grained: what its tasks leave free, and those tasks.
    room: Quantities,
    pub tasks: Vec<u32>,
}

/// An offer, and what the framework has decided to do with it so far.
pub(super) struct Answer {
    pub offer: Offer,
    pub tasks: Vec<v1::TaskInfo>,
    pub agent: u32,
    pub room: Room,
    before_launch: Vec<Operation>,
}

/// What is left of an offer.
#[derive(Clone)]
pub(super) struct Room {
    left: Resources,
    /// Set where tasks may hold parts of GPUs, so that no launch is one that the master would refuse.
    gpus: Option<GpuPicker>,
}

impl Room {
    /// Some of what is left, reserved before unreserved, that amounts to `demand`.
    fn find(&self, demand: &Quantities) -> Option<Resources> {
        if !self.left.has_reserved() {
            return Some(Resources::from(demand)).filter(|wanted| self.left.contains(wanted));
        }
        let mut usable: Vec<_> =
            self.left.iter().filter(|it| it.is_scalar() && it.volume.is_none()).collect();
        usable.sort_by_key(|resource| resource.reservations.is_empty());
        let mut lacking = demand.clone();
        for resource in &mut usable {
            let wanted = lacking.get(&resource.name);
            let taken = wanted.min(resource.value.thousandths());
            lacking.set(&resource.name, wanted - taken);
            resource.value = Value::Scalar(taken);
        }
        lacking.is_empty().then(|| usable.into_iter().collect())
    }

    pub fn take(&mut self, demand: &Quantities) -> Option<Resources> {
        let (found, gpus) = (self.find(demand)?, demand.get(&"gpus".into()));
        match &mut self.gpus {
            Some(picker) => drop(picker.pick(gpus)?),
            None if gpus % 1000 != 0 => return None,
            None => {}
        }
        self.left -= &found;
        Some(found)
    }
}

impl Answer {
    /// `earlier` are those that are answered with it.
    pub fn new(offer: Offer, earlier: &[Self], world: &World) -> Self {
        let (agent, left) = (world.agent_index(&offer.agent.id), offer.resources.clone());
        let own = left.gpus();
        let shares = world.shares_gpus && own > 0 && earlier.iter().all(|it| it.agent != agent);
        let books = shares.then(|| world.harness.master.agent_books(&offer.agent.id)).flatten();
        let room = Room { left, gpus: books.and_then(|agent| agent.gpu_picker(own)) };
        Self { offer, tasks: Vec::new(), agent, room, before_launch: Vec::new() }
    }

    pub fn operations(self) -> Vec<Operation> {
        let launch = Some(operation::Launch { task_infos: self.tasks });
        let launch = Operation { launch, ..operation(operation::Type::Launch) };
        self.before_launch.into_iter().chain([launch]).collect()
    }

    pub fn launch(
        &mut self,
        id: String,
        resources: &Resources,
        executor: Option<v1::ExecutorInfo>,
    ) {
        self.tasks.push(v1::TaskInfo {
            task_id: id.into(),
            agent_id: self.offer.agent.id.clone(),
            resources: to_messages(resources),
            command: executor.is_none().then(command),
            executor,
            ..<_>::default()
        });
    }

    /// Reserves disk and makes a volume of it, if there is room for that and a task.
    fn create(&mut self, volume: &Volume, task: &Quantities, owner: &v1::FrameworkInfo) -> bool {
        let disk = Resources::from(&volume.disk);
        if !self.room.left.contains(&disk)
            || self.room.find(&(volume.disk.clone() + task)).is_none()
        {
            return false;
        }
        let (role, principal) = (self.offer.to.role.to_string(), owner.principal.clone());
        let reservation =
            Reservation { role, dynamic: true, principal: principal.clone(), labels: Vec::new() };
        let reserved = Resource {
            reservations: vec![reservation],
            ..Resource::scalar("disk", volume.disk.amount("disk"))
        };
        let described = proffer_allocator::Volume {
            id: volume.id.clone(),
            principal,
            container_path: "data".into(),
            read_only: false,
            shared: volume.shared,
        };
        let created = Resources::from(Resource { volume: Some(described), ..reserved.clone() });
        let reserve =
            operation::Reserve { resources: to_messages(&reserved.into()), source: Vec::new() };
        let create = operation::Create { volumes: to_messages(&created) };
        self.before_launch.extend([
            Operation { reserve: Some(reserve), ..operation(operation::Type::Reserve) },
            Operation { create: Some(create), ..operation(operation::Type::Create) },
        ]);
        self.room.left = self.room.left.clone() - &disk + &created;
        true
    }
}

fn operation(kind: operation::Type) -> Operation {
    Operation { r#type: Some(kind.into()), ..Operation::default() }
}

fn command() -> v1::CommandInfo {
    v1::CommandInfo { value: Some("true".into()), ..<_>::default() }
}

/// How the id of a task starts that is an executor to its framework.
pub(super) const EXECUTOR_TASK: &str = "executor-";

fn executor_task_id(holding: usize) -> String {
    format!("{EXECUTOR_TASK}{holding}")
}

impl Scheduler<'_> {
    /// Fills in the tasks of each answer. Offers are tried in the order that they came.
    pub fn use_offers(&mut self, answers: &mut [Answer], world: &mut World) {
        let (profile, workload) = (self.profile, world.workload);
        if let Model::SparkCoarse(coarse) = &profile.model {
            return self.launch_executors(coarse, answers, world);
        } else if let Some(gang) = self.first_gang() {
            return self.place_gang(gang, answers, world);
        }
        let mut queue = std::mem::take(&mut self.queue);
        queue.place(answers.len(), |place, task| {
            let (answer, demand) =
                (&mut answers[place], workload.demand(&workload.tasks[task as usize]));
            let found = match &profile.model {
                _ if answer.tasks.len() == profile.tasks_per_offer => None,
                Model::SparkFine(fine) => self.with_executor(fine, answer, demand, world),
                Model::VolumeUser(volume) => {
                    self.with_volume(volume, answer, demand, world).map(|it| (it, None))
                }
                _ => answer.room.take(demand).map(|resources| (resources, None)),
            };
            let Some((resources, executor)) = found else { return false };
            answer.launch(task.to_string(), &resources, executor);
            world.task_starts(task, &[answer.agent]);
            true
        });
        self.queue = queue;
    }

    /// How long to refuse what it leaves of an offer.
    pub fn refusal(&self, answer: &Answer) -> Duration {
        let launches = !answer.tasks.is_empty();
        match &self.profile.model {
            Model::SparkFine(_) if launches => self.profile.refuse.min(FINE_REFUSAL_AFTER_LAUNCH),
            Model::SparkCoarse(coarse) if self.is_at_limit() && !launches => coarse.refuse_at_limit,
            // It is about to suppress, so a filter would only be in the way.
            _ if self.is_idle_queue() => Duration::ZERO,
            _ if self.first_gang().is_some() => self.profile.refuse.min(GANG_REFUSAL),
            _ => self.profile.refuse,
        }
    }

    /// Whether it sits on an offer that it has no use for.
    pub fn keeps(&self, answer: &Answer) -> bool {
        match &self.profile.model {
            Model::Hoarder(_) => true,
            // The old scheduler declined only offers that failed its check of size.
            Model::SparkFine(fine) if fine.leaves_offers_unanswered => {
                self.executor_on(answer.agent).is_some()
                    || answer.room.find(&fine.executor).is_some()
            }
            _ => false,
        }
    }

    pub fn is_at_limit(&self) -> bool {
        matches!(&self.profile.model, Model::SparkCoarse(it) if self.executors.len() >= it.max_executors)
    }

    fn executor_on(&self, agent: u32) -> Option<&Executor> {
        self.executors.iter().find(|executor| executor.agent == agent)
    }

    fn with_executor(
        &mut self,
        fine: &Fine,
        answer: &mut Answer,
        task: &Quantities,
        world: &mut World,
    ) -> Option<(Resources, Option<v1::ExecutorInfo>)> {
        if let Some(executor) = self.executor_on(answer.agent) {
            return Some((answer.room.take(task)?, executor.info.clone()));
        }
        let (mut need, cpus) = (fine.executor.clone() + task, Name::from("cpus"));
        if fine.twice_task_cpus {
            need.set(&cpus, need.get(&cpus).max(task.get(&cpus).saturating_mul(2)));
        }
        answer.room.find(&need)?;
        let info = Some(v1::ExecutorInfo {
            executor_id: "spark".into(),
            framework_id: Some(self.id()),
            resources: to_messages(&answer.room.take(&fine.executor)?),
            command: Some(command()),
            ..<_>::default()
        });
        let (agent, holding) =
            (answer.agent, world.executor_starts(self.framework, &fine.executor));
        self.executors.push(Executor {
            holding,
            agent,
            info: info.clone(),
            room: <_>::default(),
            tasks: Vec::new(),
        });
        Some((answer.room.take(task)?, info))
    }

    fn with_volume(
        &self,
        volume: &Volume,
        answer: &mut Answer,
        task: &Quantities,
        world: &mut World,
    ) -> Option<Resources> {
        let key = (self.profile.role.clone(), volume.id.clone());
        if !world.volumes.contains_key(&key) && answer.create(volume, task, &self.info) {
            world.volumes.insert(key, answer.agent);
        }
        let disk =
            answer.room.left.filter(|it| it.volume.as_ref().is_some_and(|it| it.id == volume.id));
        if disk.is_empty() {
            return None;
        }
        let resources = answer.room.take(task)? + &disk;
        answer.room.left -= &disk.non_shared();
        Some(resources)
    }

    /// Goes round the offers, one executor from each at a time, as Spark does.
    fn launch_executors(&mut self, coarse: &Coarse, answers: &mut [Answer], world: &mut World) {
        let mut open: Vec<&mut Answer> = answers.iter_mut().collect();
        while !open.is_empty() {
            open.retain_mut(|answer| self.launch_executor(coarse, answer, world).is_some());
        }
        self.fill_executors(world);
    }

    fn launch_executor(
        &mut self,
        coarse: &Coarse,
        answer: &mut Answer,
        world: &mut World,
    ) -> Option<()> {
        let agent = answer.agent;
        let on_agent = || self.executors.iter().filter(|executor| executor.agent == agent).count();
        if self.is_at_limit()
            || answer.tasks.len() == self.profile.tasks_per_offer
            || self.failures.get(&agent).is_some_and(|count| *count >= MAX_FAILURES_PER_AGENT)
            || on_agent() >= coarse.executors_per_agent
        {
            return None;
        }
        let resources = answer.room.take(&coarse.executor)?;
        let holding = world.executor_starts(self.framework, &coarse.executor);
        answer.launch(executor_task_id(holding), &resources, None);
        let mut room = coarse.executor.clone();
        if self.random.random_bool(coarse.failure_rate) {
            room = Quantities::default();
            world.schedule(TIME_TO_FAIL, self.framework, Event::ExecutorFails(holding));
        }
        self.executors.push(Executor { holding, agent, info: None, room, tasks: Vec::new() });
        Some(())
    }

    /// Starts waiting tasks inside coarse-grained executors, which the master does not see.
    pub fn fill_executors(&mut self, world: &mut World) {
        let (Model::SparkCoarse(_), workload) = (&self.profile.model, world.workload) else {
            return;
        };
        self.queue.place(self.executors.len(), |place, task| {
            let (executor, demand) =
                (&mut self.executors[place], workload.demand(&workload.tasks[task as usize]));
            let fits = executor.room.contains(demand);
            if fits {
                executor.room -= demand;
                executor.tasks.push(task);
                world.task_starts(task, &[executor.agent]);
            }
            fits
        });
    }

    /// Says whether the task ran inside a coarse-grained executor.
    pub fn free_slot(&mut self, task: u32, world: &mut World) -> bool {
        let Some(executor) = self.executors.iter_mut().find(|it| it.tasks.contains(&task)) else {
            return false;
        };
        executor.tasks.retain(|running| *running != task);
        executor.room += world.workload.demand(&world.workload.tasks[task as usize]);
        self.fill_executors(world);
        true
    }

    pub fn lose_executor(&mut self, holding: usize, world: &mut World) {
        let Some(Executor { agent, .. }) = self.remove_executor(|it| it.holding == holding, world)
        else {
            return;
        };
        *self.failures.entry(agent).or_default() += 1;
        world.report(agent, self.id(), executor_task_id(holding), TaskState::TaskFailed);
    }
}
