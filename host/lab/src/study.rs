//! Has every policy meet the same workloads and seeds.

use std::sync::Arc;
use std::time::Duration;

use proffer_allocator::Name;
use proffer_allocator::data::Data;
use proffer_input::{InputError, Notes};
use proffer_rollout::{LoadedPolicy, Rollout};
use proffer_stats::{MIN_SAMPLES, RESAMPLES};
use rayon::prelude::*;

use crate::cluster::Cluster;
use crate::comparison::Comparison;
use crate::metrics::{self, GoalError, Judge, Measured, Parts, Subjects};
use crate::sim::{self, Run, SimulationError, Timing};
use crate::workload::{Change, Kind, Scenario, Source, Workload};

/// How much progress each run is.
const STEPS_PER_RUN: u64 = 1000;
const DEFAULT_SEEDS: usize = 10;
/// Two runs of this many tasks do not have the same schedule by chance.
const TASKS_TO_RULE_OUT_CHANCE: usize = 1000;

/// Hears how a long computation is getting on.
pub trait Progress: Sync {
    /// There are this many more steps to do.
    fn plan(&self, steps: u64);
    /// This many more are done.
    fn advance(&self, steps: u64);
}

impl Progress for () {
    fn plan(&self, _: u64) {}
    fn advance(&self, _: u64) {}
}

/// A policy, and what to call it in results.
#[derive(Clone)]
pub struct Contender {
    /// Tells it from the others, as in `backoff:longest=60`.
    pub label: String,
    /// What runs.
    pub policy: LoadedPolicy,
}

/// All that a comparison depends on, apart from its inputs.
#[derive(Clone, Debug)]
pub struct Options {
    /// How quickly the master and the frameworks act.
    pub timing: Timing,
    /// The others count up from it.
    pub first_seed: u64,
    /// How many runs each policy has. By default ten, or two if those show that chance plays no part.
    pub seeds: Option<usize>,
    /// Fills the cluster with jobs that never end, until they ask for this many times what it has.
    pub fill: Option<f64>,
    /// How many times as fast work arrives as the workload says.
    pub load: f64,
    /// Shrinks the cluster to this many agents.
    pub agents: Option<usize>,
    /// The tables that the policies read.
    pub data: Data,
}

impl Default for Options {
    fn default() -> Self {
        let timing = Timing {
            allocation_interval: Duration::from_secs(1),
            reply_latency: Duration::from_millis(10),
            offer_timeout: None,
            give_up_after: Duration::from_hours(1),
            preemption_budget: <_>::default(),
        };
        let data = Data::default();
        Self { timing, first_seed: 1, seeds: None, fill: None, load: 1.0, agents: None, data }
    }
}

/// A workload on a cluster, ready to run.
#[derive(Clone)]
pub struct Study {
    pub(crate) name: String,
    pub(crate) cluster: Cluster,
    pub(crate) options: Options,
    pub(crate) notes: Notes,
    pub(crate) subjects: Subjects,
    /// The name of the metric that decides, and of any others that must have intervals.
    pub(crate) goal: String,
    pub(crate) gates: Vec<String>,
    /// What the first seed meets.
    pub(crate) first: Arc<Workload>,
    /// What the other seeds draw from, if they meet anything else.
    pub(crate) varying: Option<Draw>,
}

#[derive(Clone)]
pub(crate) enum Draw {
    Scenario(Arc<Scenario>),
    /// With these jobs, by this resource.
    Filling(Arc<Workload>, Name),
}

/// One seed's runs, in the order of the policies.
pub(crate) struct Trial {
    pub seed: u64,
    pub workload: Arc<Workload>,
    pub horizon: Duration,
    pub runs: Vec<(Run, Measured)>,
}

impl Study {
    /// Uses `cluster` if there is one, and else the workload's own.
    pub fn new(
        source: Source,
        cluster: Option<Cluster>,
        options: Options,
    ) -> Result<Self, InputError> {
        let Source { name, kind, mut notes, .. } = source;
        let mut cluster = cluster.or(source.cluster).ok_or_else(|| {
            InputError::of(
                &name,
                "it describes no cluster: give one, as in --cluster '50x cpus:8;mem:4096'",
            )
        })?;
        if let Some(count) = options.agents {
            if count > cluster.agents.len() {
                notes.adjust("--agents beyond the cluster's size, so all are kept", count);
            }
            cluster.shrink(count);
        }
        notes.append(std::mem::take(&mut cluster.notes));
        let (mut first, mut varying) = match kind {
            Kind::Trace(workload) => (workload, None),
            Kind::Scenario(it) => {
                (it.draw(options.first_seed), it.varies().then(|| Draw::Scenario(it.into())))
            }
        };
        first.speed_up(options.load);
        first.fit_to(&cluster, &mut notes);
        if first.tasks.is_empty() {
            return Err(
                InputError::of(&name, "it has no job that can run on this cluster").with(&notes.0)
            );
        }
        for (_, change) in &first.events {
            if let Change::Lose(which) = change
                && cluster.select(which).next().is_none()
            {
                let cure = "write a host name such as agent-1, or ATTRIBUTE:VALUE";
                return Err(InputError::of(
                    &name,
                    format!("no agent is {which}, to be lost: {cure}"),
                ));
            }
        }
        if first.shares_gpus() {
            cluster.share_gpus();
        }
        let mut goal = "wait_seconds".to_owned();
        if options.fill.is_some() {
            let needs =
                |name: &&str| first.tasks.iter().any(|it| first.demand(it).amount(name) > 0.0);
            let resource = ["gpus", "cpus"].into_iter().find(needs);
            let resource =
                resource.ok_or_else(|| InputError::of(&name, "no job needs cpus or GPUs"))?;
            goal = format!("allocated_{resource}");
            varying = Some(Draw::Filling(first.clone().into(), resource.into()));
        } else if first.grouping.is_some() {
            first.find_window(&mut notes);
        }
        let (subjects, first) = (Subjects::new(&first, &cluster, &options.data), Arc::new(first));
        let gates = Vec::new();
        let study = Self { name, cluster, options, notes, subjects, goal, gates, first, varying };
        Ok(if study.options.fill.is_some() { study.drawn_anew() } else { study })
    }

    /// Names the metric that decides.
    pub fn set_goal(&mut self, goal: &str) -> Result<(), GoalError> {
        self.goal = self.subjects.add(goal, &self.first, &self.cluster, &self.options.data)?;
        Ok(())
    }

    /// Has one more metric judged, and gives its name for [`Comparison::gate`].
    pub fn add_gate(&mut self, metric: &str) -> Result<String, GoalError> {
        let name = self.subjects.add(metric, &self.first, &self.cluster, &self.options.data)?;
        Ok(self.gates.push_mut(name).clone())
    }

    /// The same study, after a change of its first seed.
    pub(crate) fn drawn_anew(self) -> Self {
        let first = self.workload(self.options.first_seed);
        self.of(first)
    }

    /// The same study, of another workload.
    pub(crate) fn of(self, first: Arc<Workload>) -> Self {
        let mut subjects = Subjects::new(&first, &self.cluster, &self.options.data);
        if first.patience.is_some() {
            // Each filling has frameworks of its own.
            subjects.listed.clear();
        }
        if first.patience == self.first.patience {
            subjects.more = self.subjects.more;
        }
        Self { first, subjects, ..self }
    }

    /// Runs everything on the current thread pool. The first contender is the baseline.
    pub fn compare(
        &self,
        contenders: &[Contender],
        progress: &dyn Progress,
    ) -> Result<Comparison, SimulationError> {
        let trials = self.trials(contenders, progress)?;
        let mut resamples = Vec::new();
        if self.needs_resamples(&trials) {
            // A resample has frameworks of its own, so none is measured by its index.
            let subjects = Subjects { listed: Vec::new(), ..self.subjects.clone() };
            let study = Self { subjects, ..self.clone() };
            let seeds = Vec::from_iter((self.options.first_seed..).take(RESAMPLES));
            let resample = |seed| Arc::new(self.first.resample(seed));
            resamples = study.play(&seeds, resample, contenders, progress)?;
        }
        Ok(Comparison::new(self, contenders, trials, &resamples))
    }

    pub(crate) fn trials(
        &self,
        contenders: &[Contender],
        progress: &dyn Progress,
    ) -> Result<Vec<Trial>, SimulationError> {
        let Options { first_seed, seeds, .. } = self.options;
        let may_stop = seeds.is_none()
            && self.varying.is_none()
            && self.first.tasks.len() >= TASKS_TO_RULE_OUT_CHANCE;
        let seeds = Vec::from_iter((first_seed..).take(seeds.unwrap_or(DEFAULT_SEEDS)));
        let (first, rest) = seeds.split_at(if may_stop { 2 } else { seeds.len() });
        let play = |seeds| self.play(seeds, |seed| self.workload(seed), contenders, progress);
        let mut trials = play(first)?;
        let is_same = |(a, b): (&(Run, _), &(Run, _))| a.0.starts == b.0.starts;
        if may_stop && !trials[0].runs.iter().zip(&trials[1].runs).all(is_same) {
            trials.extend(play(rest)?);
        }
        Ok(trials)
    }

    /// Whether a fixed workload's blocks of time cannot give the intervals.
    fn needs_resamples(&self, trials: &[Trial]) -> bool {
        let blocks = metrics::cuts(&self.first).len();
        let mut overall = trials[0].runs[0].1.overall.iter();
        let is_whole = overall.any(|it| {
            matches!(it.parts, Parts::None)
                && (it.name == self.goal || self.gates.contains(&it.name))
        });
        self.varying.is_none()
            && blocks >= MIN_SAMPLES
            && (is_whole || is_overloaded(trials, blocks))
    }

    fn workload(&self, seed: u64) -> Arc<Workload> {
        Arc::new(match &self.varying {
            None => return self.first.clone(),
            Some(Draw::Scenario(scenario)) => {
                let mut workload = scenario.draw(seed);
                workload.speed_up(self.options.load);
                workload.fit_to(&self.cluster, &mut Notes::default());
                workload
            }
            Some(Draw::Filling(jobs, resource)) => {
                let Options { timing, fill, .. } = self.options;
                let wanted = fill.unwrap_or(1.0) * self.subjects.capacity.get(resource) as f64;
                let gap = 4
                    * (timing.allocation_interval + timing.reply_latency)
                        .max(Duration::from_secs(1));
                jobs.filling(resource, wanted, gap, seed)
            }
        })
    }

    fn play(
        &self,
        seeds: &[u64],
        workload: impl Fn(u64) -> Arc<Workload> + Sync,
        contenders: &[Contender],
        progress: &dyn Progress,
    ) -> Result<Vec<Trial>, SimulationError> {
        progress.plan(STEPS_PER_RUN * (seeds.len() * contenders.len()) as u64);
        let trials = seeds.par_iter().map(|&it| self.trial(it, workload(it), contenders, progress));
        // Gathered first, so that the error is the first seed's and not the quickest thread's.
        trials.collect::<Vec<_>>().into_iter().collect()
    }

    fn trial(
        &self,
        seed: u64,
        workload: Arc<Workload>,
        contenders: &[Contender],
        progress: &dyn Progress,
    ) -> Result<Trial, SimulationError> {
        let Self { cluster, options: Options { data, timing, .. }, subjects, .. } = self;
        let run = |contender: &Contender| {
            let mut reported = 0;
            let mut report = |started: usize| {
                let steps = STEPS_PER_RUN * started as u64 / workload.tasks.len().max(1) as u64;
                if steps > reported {
                    progress.advance(steps - std::mem::replace(&mut reported, steps));
                }
            };
            let mut policy = contender.policy.clone();
            policy.id.allow_preemption = true;
            let rollout = Rollout::new(policy, None).with_data(data.clone());
            let run = sim::run(&workload, cluster, rollout, *timing, seed, &mut report);
            report(workload.tasks.len());
            run
        };
        let runs: Vec<Result<Run, SimulationError>> = contenders.par_iter().map(run).collect();
        let runs: Vec<Run> = runs.into_iter().collect::<Result<_, _>>()?;
        let horizon = runs.iter().map(|run| run.end).max().unwrap_or_default();
        let measure = |run: Run| {
            let measured = Judge::new(&workload, cluster, data, &run, subjects, horizon).measure();
            (Run { offers: Vec::new(), executors: Vec::new(), ..run }, measured)
        };
        let runs = runs.into_par_iter().map(measure).collect();
        Ok(Trial { seed, workload, horizon, runs })
    }
}

/// Whether some queue outlasts a block of time, so that the blocks are not independent.
pub(crate) fn is_overloaded(trials: &[Trial], blocks: usize) -> bool {
    trials.iter().flat_map(|trial| &trial.runs).any(|run| run.1.backlog * blocks as f64 > 1.0)
}

#[cfg(test)]
mod tests {
    use proffer_allocator::guest::{Fault, Link, Module};

    use super::*;

    struct Failing(Fault);

    impl Module for Failing {
        fn instantiate(&self) -> Result<Vec<Link<'_>>, Fault> {
            Err(self.0.clone())
        }
    }

    #[test]
    fn a_policys_fault_is_a_result_and_the_hosts_is_not() {
        let mut options = Options { seeds: Some(1), ..Options::default() };
        options.timing.give_up_after = Duration::from_secs(1);
        let source = Source::read("executor-deadlock", <_>::default()).unwrap();
        let study = Study::new(source, None, options).unwrap();
        let compare = |fault| {
            let policy = LoadedPolicy { id: <_>::default(), module: Arc::new(Failing(fault)) };
            study.compare(&[Contender { label: "p".into(), policy }], &())
        };
        assert!(compare(Fault::OutOfFuel).unwrap().policies[0].fault.is_some());
        let failed = compare(Fault::Host("no memory".into())).err();
        assert!(matches!(failed, Some(SimulationError::Host { .. })), "{failed:?}");
    }
}
