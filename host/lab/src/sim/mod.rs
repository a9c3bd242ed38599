//! A discrete-event simulation: the real master and policy, with modelled frameworks and agents.

mod evictions;
mod gangs;
mod models;
mod queue;
mod scheduler;
mod world;

use std::collections::BTreeMap;
use std::time::Duration;

use proffer_allocator::Quantities;
use proffer_allocator::guest::Fault;
use proffer_master::{Connection, Output};
use proffer_mesos::scheduler::Event as Notice;
use proffer_mesos::v1::task_status;
use proffer_rollout::Rollout;
use rustc_hash::FxHashMap;
use scheduler::Scheduler;
use serde::Serialize;
use world::World;

use crate::cluster::Cluster;
use crate::workload::{Change, Workload};

/// How much the report of a deadlock spells out.
const STUCK_NAMED: usize = 5;
const CAUSES_NAMED: usize = 2;
/// How far ahead to look at once for a policy's change of mind, unless all has been quiet for long.
const LOOK_AHEAD: Duration = Duration::from_mins(15);

/// How quickly the master and the frameworks act.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// The time between full rounds. With zero, declined resources are offered on at once.
    pub allocation_interval: Duration,
    /// How long a framework takes to answer an offer.
    pub reply_latency: Duration,
    /// How long an offer may be held, unless the policy says otherwise.
    pub offer_timeout: Option<Duration>,
    /// How long nothing may start, end or arrive before a run counts as deadlocked.
    pub give_up_after: Duration,
    /// How much running work a policy may take back.
    pub preemption_budget: proffer_master::PreemptionBudget,
}

/// Why a simulation has no result.
#[derive(Clone, Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum SimulationError {
    /// The master refused something that the workload asks for, such as a role's name or quota.
    #[error("the master refused {what}: {why}")]
    Refused { what: String, why: String },
    /// This machine failed a round, which says nothing about the policy.
    #[error(
        "there is no result for {policy}, because {why}. Raise `ulimit -v`, free some memory, or \
         run fewer simulations at once with RAYON_NUM_THREADS=1"
    )]
    Host { policy: String, why: String },
}

/// A run that ended with work undone.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Deadlock {
    /// When a task last started, ended or arrived.
    pub since_seconds: f64,
    /// How many tasks never started.
    pub tasks: usize,
    /// The first few frameworks with such tasks.
    pub frameworks: Vec<String>,
    /// How many more there are.
    pub more_frameworks: usize,
    /// Where the resources are, or what keeps them from the first of those frameworks.
    pub cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Start {
    pub at: Duration,
    pub agent: u32,
}

/// The resources of one executor, or of a task that was lost.
#[derive(Clone, Debug)]
pub(crate) struct Holding {
    pub framework: u32,
    pub amount: Quantities,
    pub from: Duration,
    pub until: Option<Duration>,
}

/// One framework's offers.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Offers {
    pub made: u32,
    pub declined: u32,
    pub expired: u32,
    /// The longest that it went without one while it had work.
    pub longest_wait: Duration,
    /// Set while it has work, to the later of its last offer and the work's arrival.
    pub waiting_since: Option<Duration>,
}

/// What happened in one simulation.
#[derive(Debug, Default)]
pub(crate) struct Run {
    /// For each task of the workload.
    pub starts: Vec<Option<Start>>,
    /// The agent of each part, for the tasks that have several.
    pub gangs: FxHashMap<u32, Vec<u32>>,
    /// Each task that was lost with an agent or preempted, as often as it was, and for how long it had run.
    pub lost: Vec<(u32, Duration)>,
    pub executors: Vec<Holding>,
    /// For each framework of the workload.
    pub offers: Vec<Offers>,
    pub end: Duration,
    pub deadlock: Option<Deadlock>,
    pub rounds: u64,
    pub fuel: u64,
    pub faults: u64,
    pub fault: Option<String>,
    pub warnings: Vec<String>,
}

impl Run {
    /// Where a task ran, part by part.
    pub fn agents_of(&self, task: usize) -> &[u32] {
        let Some(start) = &self.starts[task] else { return &[] };
        self.gangs.get(&(task as u32)).map_or(std::slice::from_ref(&start.agent), Vec::as_slice)
    }
}

/// Plays `workload` to its end. `progress` hears how many tasks have started.
pub(crate) fn run(
    workload: &Workload,
    cluster: &Cluster,
    rollout: Rollout,
    timing: Timing,
    seed: u64,
    progress: &mut dyn FnMut(usize),
) -> Result<Run, SimulationError> {
    let mut simulation = Simulation::new(World::new(workload, cluster, rollout, timing, seed)?);
    loop {
        simulation.settle()?;
        let faults = &simulation.world.harness.rollout.state().faults;
        if let Some(fault) = faults.iter().find(|fault| fault.kind == Fault::HOST) {
            let (policy, why) = (fault.policy.name.clone(), fault.message.clone());
            return Err(SimulationError::Host { policy, why });
        }
        progress(simulation.world.started);
        match simulation.next_time() {
            Some(time) => simulation.world.harness.now = workload.origin + time,
            None => return Ok(simulation.finish()),
        }
    }
}

struct Simulation<'a> {
    world: World<'a>,
    /// By framework, while it is subscribed.
    schedulers: Vec<Option<Box<Scheduler<'a>>>>,
    /// For each framework, the tasks that it has yet to finish.
    task_counts: Vec<usize>,
    /// The frameworks still to come, last first.
    arrivals: Vec<u32>,
    submitted: usize,
    /// How many of the workload's events have happened.
    happened: usize,
    /// When to ask a policy again that withholds something useful.
    ask_again: Option<Duration>,
}

impl<'a> Simulation<'a> {
    fn new(world: World<'a>) -> Self {
        let frameworks = &world.workload.frameworks;
        let task_counts = world.workload.task_counts();
        let mut arrivals: Vec<u32> = (0..frameworks.len() as u32).collect();
        arrivals
            .retain(|&it| task_counts[it as usize] > 0 || frameworks[it as usize].profile.stays);
        arrivals.sort_by_key(|&it| frameworks[it as usize].arrives);
        arrivals.reverse();
        let schedulers = frameworks.iter().map(|_| None).collect();
        Self {
            world,
            schedulers,
            task_counts,
            arrivals,
            submitted: 0,
            happened: 0,
            ask_again: None,
        }
    }

    /// Does all that is due now: ends and replies, then events and arrivals, and only then a round.
    fn settle(&mut self) -> Result<(), SimulationError> {
        let now = self.world.now();
        loop {
            if let Some((framework, event)) = self.world.take_due() {
                self.tell(framework, |scheduler, world| scheduler.handle(event, world))?;
            } else if self.next_event() == Some(now) {
                self.apply_next_event()?;
            } else if self.next_arrival() == Some(now) {
                self.subscribe_next()?;
            } else if self.next_submission() == Some(now) {
                self.submit_next()?;
            } else if self.world.next_deadline().is_some_and(|deadline| deadline <= now) {
                self.world.harness.step();
            } else if self.ask_again.take() == Some(now) {
                self.world.harness.run_round();
            } else {
                return Ok(());
            }
            self.deliver()?;
        }
    }

    fn next_event(&self) -> Option<Duration> {
        Some(self.world.workload.events.get(self.happened)?.0)
    }

    fn apply_next_event(&mut self) -> Result<(), SimulationError> {
        let (workload, cluster) = (self.world.workload, self.world.cluster);
        self.happened += 1;
        self.world.last_progress = self.world.now();
        match &workload.events[self.happened - 1].1 {
            Change::Role(name, role) => self.world.configure(name, role),
            Change::Return(which) => {
                cluster.select(which).try_for_each(|it| self.world.register(it))
            }
            Change::Lose(which) => {
                let mut lost = BTreeMap::<u32, Vec<u32>>::new();
                for agent in cluster.select(which) {
                    let schedulers = self.schedulers.iter_mut().flatten();
                    schedulers.for_each(|it| it.forget_agent(agent, &mut self.world));
                    for task in self.world.lose_agent(agent) {
                        lost.entry(workload.tasks[task as usize].framework).or_default().push(task);
                    }
                }
                lost.into_iter()
                    .try_for_each(|(it, tasks)| self.tell(it, |it, world| it.restart(tasks, world)))
            }
            Change::Table(name, table) => {
                let harness = &mut self.world.harness;
                let set =
                    harness.rollout.set_table(name, table.clone(), String::new(), harness.now);
                let what = format!("table {name}");
                set.map_err(|why| SimulationError::Refused { what, why: why.to_string() })
            }
        }
    }

    fn next_arrival(&self) -> Option<Duration> {
        Some(self.world.workload.frameworks[*self.arrivals.last()? as usize].arrives)
    }

    fn next_submission(&self) -> Option<Duration> {
        Some(self.world.workload.tasks.get(self.submitted)?.submit)
    }

    fn subscribe_next(&mut self) -> Result<(), SimulationError> {
        if let Some(framework) = self.arrivals.pop() {
            let mut scheduler =
                Scheduler::new(framework, self.task_counts[framework as usize], &self.world);
            self.enqueue_due(&mut scheduler);
            scheduler.subscribe(&mut self.world)?;
            self.schedulers[framework as usize] = Some(Box::new(scheduler));
        }
        Ok(())
    }

    fn submit_next(&mut self) -> Result<(), SimulationError> {
        let framework = self.world.workload.tasks[self.submitted].framework as usize;
        let Some(mut scheduler) = self.schedulers[framework].take() else {
            unreachable!("a framework subscribes before its first task and stays for its last");
        };
        let has_new_kind = self.enqueue_due(&mut scheduler);
        scheduler.work_arrived(has_new_kind, &mut self.world)?;
        self.schedulers[framework] = Some(scheduler);
        Ok(())
    }

    /// Queues the next tasks while they are due and this framework's. Says if any is of a new size.
    fn enqueue_due(&mut self, scheduler: &mut Scheduler) -> bool {
        let (now, tasks) = (self.world.now(), &self.world.workload.tasks[self.submitted..]);
        let mut has_new_kind = false;
        let framework = scheduler.framework;
        for _ in tasks.iter().take_while(|it| it.submit == now && it.framework == framework) {
            has_new_kind |= scheduler.enqueue(self.submitted as u32, &mut self.world);
            self.submitted += 1;
        }
        has_new_kind
    }

    fn tell(
        &mut self,
        framework: u32,
        act: impl FnOnce(&mut Scheduler<'a>, &mut World<'a>) -> Result<(), SimulationError>,
    ) -> Result<(), SimulationError> {
        let place = &mut self.schedulers[framework as usize];
        if let Some(scheduler) = place {
            act(scheduler, &mut self.world)?;
            if scheduler.is_done() {
                scheduler.leave(&mut self.world)?;
                *place = None;
            }
        }
        Ok(())
    }

    fn deliver(&mut self) -> Result<(), SimulationError> {
        while let Some(output) = self.world.harness.poll_output() {
            match output {
                Output::Offers { to: Connection(to), offers } => {
                    if let Some(scheduler) = &mut self.schedulers[to as usize] {
                        scheduler.receive(offers, &mut self.world);
                    }
                }
                Output::Scheduler { to: Connection(to), event } => {
                    self.notify(to as usize, *event)?
                }
                Output::Agent { to, message } => self.evict(to, *message)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn notify(&mut self, framework: usize, notice: Notice) -> Result<(), SimulationError> {
        let name = &self.world.workload.frameworks[framework].name;
        let Some(scheduler) = &mut self.schedulers[framework] else { return Ok(()) };
        if let Some(rescind) = notice.rescind {
            scheduler.rescind(&rescind.offer_id, &mut self.world);
        } else if let Some(error) = notice.error {
            return Err(SimulationError::Refused {
                what: format!("framework {name}"),
                why: error.message,
            });
        } else if let Some(update) = notice.update
            && update.status.source() == task_status::Source::Master
            && update.status.reason() != task_status::Reason::AgentRemovedByOperator
        {
            let why = update.status.message().to_owned();
            return Err(SimulationError::Refused { what: format!("a task of {name}"), why });
        }
        Ok(())
    }

    /// When something next happens, or `None` if the work is done or deadlocked.
    fn next_time(&mut self) -> Option<Duration> {
        let world = &self.world;
        let is_spent = world.running == 0 && self.next_submission().is_none();
        if is_spent && world.started == self.submitted {
            return None;
        }
        let due = [
            world.next_due(),
            world.next_deadline(),
            self.next_event(),
            self.next_arrival(),
            self.next_submission(),
        ];
        let mut next = due.into_iter().flatten().min().unwrap_or(Duration::MAX);
        let gives_up = is_spent && self.next_event().is_none();
        let last = gives_up.then(|| world.last_progress + world.timing.give_up_after);
        if let Some(again) = self.change_of_mind(next.min(last.unwrap_or(next))) {
            (self.ask_again, next) = (Some(again), again);
        }
        last.is_none_or(|last| next <= last).then_some(next)
    }

    /// A policy may change its mind with time alone, which matters only while a waiting task would
    /// fit. Finds when it would first make an offer, by plans that are never committed.
    fn change_of_mind(&self, before: Duration) -> Option<Duration> {
        let (world, tick, now) = (&self.world, self.world.tick(), self.world.now());
        if before <= now + tick || !world.has_room_for_waiting_work() {
            return None;
        }
        let would_offer =
            |ticks: u32| world.harness.would_offer_at(world.harness.now + tick * ticks);
        let ticks = |span: Duration| span.div_duration_f64(tick) as u32;
        let (mut early, most) = (0, ticks(before - now - Duration::from_nanos(1)));
        let mut late = loop {
            let quiet = now - world.last_progress + tick * early;
            let late = most.min(early.saturating_add(ticks(LOOK_AHEAD.max(quiet / 8)).max(1)));
            if late == early {
                return None;
            } else if would_offer(late) {
                break late;
            }
            early = late;
        };
        while late - early > 1 {
            let middle = early.midpoint(late);
            *(if would_offer(middle) { &mut late } else { &mut early }) = middle;
        }
        Some(now + tick * late)
    }

    fn finish(self) -> Run {
        let Self { world, schedulers, submitted, .. } = self;
        let schedulers = || schedulers.iter().flatten();
        let name = |scheduler: &Scheduler| scheduler.info.name.clone();
        let stuck = || schedulers().filter(|it| it.has_work());
        let deadlock = (world.started < submitted).then(|| Deadlock {
            since_seconds: world.last_progress.as_secs_f64(),
            tasks: submitted - world.started,
            frameworks: stuck().take(STUCK_NAMED).map(|it| name(it)).collect(),
            more_frameworks: stuck().skip(STUCK_NAMED).count(),
            cause: match schedulers().find(|it| !it.held.is_empty()) {
                Some(holder) => format!("{} holds offers and does not answer them", name(holder)),
                None if world.has_room_for_waiting_work() => {
                    let why = stuck().next().and_then(|it| obstacles(&world, it));
                    let why = why.unwrap_or_default();
                    format!("agents have room for a task, but no usable offer is made{why}")
                }
                None => "services, executors and other frameworks' offers leave no room".into(),
            },
        });
        world.finish(deadlock)
    }
}

/// The commonest causes that `proffer explain` would give, as a clause.
fn obstacles(world: &World, scheduler: &Scheduler) -> Option<String> {
    let (master, info) = (&world.harness.master, &scheduler.info);
    let (framework, _) = master.find_framework(&info.id.as_ref()?.value).ok()?;
    let report = world.harness.explain(framework, 0).ok()?;
    let causes = report.groups.iter().take(CAUSES_NAMED).map(|group| group.text.as_str());
    Some(format!(" (for {}, {})", info.name, causes.collect::<Vec<_>>().join("; ")))
}
