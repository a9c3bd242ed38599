//! Has every policy meet the same workloads and seeds.

use std::sync::Arc;
use std::time::Duration;

use proffer_allocator::data::Data;
use proffer_rollout::{LoadedPolicy, Rollout};
use rayon::prelude::*;

use crate::cluster::Cluster;
use crate::comparison::Comparison;
use crate::metrics::{self, Measured, Subjects};
use crate::sim::{self, Run, SimulationError, Timing};
use crate::workload::{Kind, Source, Workload};
use proffer_input::InputError;
use proffer_input::Notes;

/// How much [`Study::compare`] reports as progress for each run.
pub const STEPS_PER_RUN: u64 = 1000;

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
    /// One run of each policy for each of these.
    pub seeds: Vec<u64>,
    /// How many times as fast work arrives as the workload says.
    pub load: f64,
    /// Shrinks the cluster to this many agents.
    pub agents: Option<usize>,
    /// The tables that the policies read.
    pub data: Data,
}

/// A workload on a cluster, ready to run.
pub struct Study {
    pub(crate) name: String,
    pub(crate) cluster: Cluster,
    pub(crate) options: Options,
    pub(crate) notes: Notes,
    pub(crate) subjects: Subjects,
    /// What the first seed meets.
    pub(crate) first: Arc<Workload>,
    /// What the other seeds draw from, if they meet anything else.
    pub(crate) varying: Option<crate::workload::Scenario>,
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
        let (mut first, varying) = match kind {
            Kind::Trace(workload) => (workload, None),
            Kind::Scenario(scenario) => {
                let seed = options.seeds.first().copied().unwrap_or_default();
                (scenario.draw(seed), scenario.varies().then_some(scenario))
            }
        };
        first.speed_up(options.load);
        first.fit_to(&cluster, &mut notes);
        if first.tasks.is_empty() {
            return Err(
                InputError::of(&name, "it has no job that can run on this cluster").with(&notes.0)
            );
        }
        let subjects = Subjects::new(&first, &cluster);
        Ok(Self { name, cluster, options, notes, subjects, first: Arc::new(first), varying })
    }

    /// How many runs each policy will have.
    pub fn seeds(&self) -> usize {
        self.options.seeds.len()
    }

    /// The metrics on which one policy can be better than another.
    pub fn judged_metrics(&self) -> Vec<String> {
        self.subjects.judged_names()
    }

    /// Runs everything on the current thread pool. The first contender is the baseline.
    pub fn compare(
        &self,
        contenders: &[Contender],
        progress: &(dyn Fn(u64) + Sync),
    ) -> Result<Comparison, SimulationError> {
        let trials =
            self.options.seeds.par_iter().map(|&seed| self.trial(seed, contenders, progress));
        let trials: Vec<Result<Trial, SimulationError>> = trials.collect();
        Ok(Comparison::new(self, contenders, trials.into_iter().collect::<Result<_, _>>()?))
    }

    fn workload(&self, seed: u64) -> Arc<Workload> {
        let Some(scenario) = &self.varying else { return self.first.clone() };
        let mut workload = scenario.draw(seed);
        workload.speed_up(self.options.load);
        workload.fit_to(&self.cluster, &mut Notes::default());
        Arc::new(workload)
    }

    fn trial(
        &self,
        seed: u64,
        contenders: &[Contender],
        progress: &(dyn Fn(u64) + Sync),
    ) -> Result<Trial, SimulationError> {
        let workload = self.workload(seed);
        let run = |contender: &Contender| {
            let mut reported = 0;
            let mut report = |started: usize| {
                let steps = STEPS_PER_RUN * started as u64 / workload.tasks.len().max(1) as u64;
                if steps > reported {
                    progress(steps - std::mem::replace(&mut reported, steps));
                }
            };
            let run = sim::run(
                &workload,
                &self.cluster,
                Rollout::new(contender.policy.clone(), None).with_data(self.options.data.clone()),
                self.options.timing,
                seed,
                &mut report,
            );
            report(workload.tasks.len());
            run
        };
        let runs: Vec<Result<Run, SimulationError>> = contenders.par_iter().map(run).collect();
        let runs: Vec<Run> = runs.into_iter().collect::<Result<_, _>>()?;
        let horizon = runs.iter().map(|run| run.end).max().unwrap_or_default();
        let measure = |run: Run| {
            let measured = metrics::measure(&workload, &run, &self.subjects, horizon);
            (Run { offers: Vec::new(), executors: Vec::new(), ..run }, measured)
        };
        let runs = runs.into_iter().map(measure).collect();
        Ok(Trial { seed, workload, horizon, runs })
    }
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
        let second = Duration::from_secs(1);
        let timing = Timing {
            allocation_interval: second,
            reply_latency: second,
            offer_timeout: None,
            give_up_after: second,
        };
        let options =
            Options { timing, seeds: vec![1], load: 1.0, agents: None, data: <_>::default() };
        let study =
            Study::new(Source::read("executor-deadlock", None).unwrap(), None, options).unwrap();
        let compare = |fault| {
            let policy = LoadedPolicy { id: <_>::default(), module: Arc::new(Failing(fault)) };
            study.compare(&[Contender { label: "p".into(), policy }], &|_| {})
        };
        assert!(compare(Fault::OutOfFuel).unwrap().policies[0].fault.is_some());
        let failed = compare(Fault::Host("no memory".into())).err();
        assert!(matches!(failed, Some(SimulationError::Host { .. })), "{failed:?}");
    }
}
