//! The result: each policy's metrics, and how they differ from the first policy's.

use std::collections::BTreeMap;

use proffer_input::Notes;
use proffer_stats::{Better, Conclusion, Difference, Interval, MIN_SAMPLES, mean, share_risk};
use serde::{Serialize, Serializer};

use crate::differences::Sampled;
use crate::metrics::{self, Measure, percentile};
use crate::sim::Deadlock;
use crate::study::{Contender, Study, Trial, is_overloaded};
use crate::workload::{FrameworksBy, Workload};

/// Serialises as the document of `proffer compare --json`.
#[derive(Serialize)]
#[allow(missing_docs)]
pub struct Comparison {
    pub recommendation: Recommendation,
    pub workload: WorkloadFacts,
    pub cluster: ClusterFacts,
    pub method: Method,
    /// In the order given. The first is the baseline.
    pub policies: Vec<Outcome>,
    #[serde(skip)]
    pub(crate) trials: Vec<Trial>,
    #[serde(skip)]
    pub(crate) hostnames: Vec<String>,
}

/// Which policy to choose or keep.
#[derive(Default, Serialize)]
pub struct Recommendation {
    /// Its label, which is the policy as it was typed.
    pub policy: String,
    /// Its position among the policies. Zero means that the baseline stays.
    pub position: usize,
    /// The metric that decided.
    pub goal: String,
    /// The same in one sentence, with the reason and the cost.
    pub summary: String,
}

/// What the first seed met.
#[derive(Serialize)]
#[allow(missing_docs)]
pub struct WorkloadFacts {
    pub name: String,
    pub frameworks: usize,
    pub tasks: usize,
    pub load: f64,
    /// What a trace's frameworks stand for.
    pub frameworks_by: Option<FrameworksBy>,
    /// The master's clock when the workload begins, in seconds since the epoch.
    pub starts_at: f64,
    /// How many times the cluster's size the jobs ask for, if they fill it.
    pub fill: Option<f64>,
    /// The waits that the trace itself records, by metric.
    pub recorded: BTreeMap<String, f64>,
    pub notes: Notes,
}

/// What it ran on.
#[derive(Serialize)]
#[allow(missing_docs)]
pub struct ClusterFacts {
    pub agents: usize,
    pub total: BTreeMap<String, f64>,
}

/// How the runs were made, and where the intervals come from.
#[derive(Serialize)]
#[allow(missing_docs)]
pub struct Method {
    pub seeds: Vec<u64>,
    pub intervals_over: Samples,
    pub samples: usize,
    /// Whether some queue stayed for longer than a block of time.
    pub overloaded: bool,
    pub allocation_interval_seconds: f64,
    pub reply_latency_seconds: f64,
    pub description: String,
}

/// What counts as one independent sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Samples {
    /// Each seed draws its own workload.
    Seeds,
    /// The workload is fixed, and is cut into blocks of time.
    Blocks,
    /// The workload is fixed, and its blocks will not do, so resamples of its jobs are played too.
    Resamples,
}

/// How one policy did.
#[derive(Serialize)]
#[allow(missing_docs)]
pub struct Outcome {
    pub name: String,
    pub label: String,
    pub digest: String,
    #[serde(serialize_with = "by_name")]
    pub metrics: Vec<Metric>,
    /// Of the first seed that had one.
    pub deadlock: Option<Deadlock>,
    pub deadlocked_seeds: usize,
    /// One of its faults, in the runtime's words.
    pub fault: Option<String>,
    /// Names that it expects and the workload does not have, as of the first seed.
    pub warnings: Vec<String>,
    /// The busiest frameworks, by work and by tasks in turn.
    pub frameworks: Vec<FrameworkOutcome>,
}

/// How one framework did under one policy.
#[derive(Serialize)]
#[allow(missing_docs)]
pub struct FrameworkOutcome {
    pub name: String,
    #[serde(serialize_with = "by_name")]
    pub metrics: Vec<Metric>,
}

/// One figure, over all seeds.
#[derive(Serialize)]
#[allow(missing_docs)]
pub struct Metric {
    #[serde(skip)]
    pub name: String,
    pub mean: f64,
    /// Of the mean itself, when a policy is alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mean_interval: Option<Interval>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub by_seed: Vec<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub better: Option<Better>,
    /// Absent for the baseline itself.
    #[serde(flatten)]
    pub change: Option<Change>,
}

/// A metric less the baseline's.
#[derive(Clone, Copy, Serialize)]
#[allow(missing_docs)]
pub struct Change {
    pub difference: f64,
    pub interval: Option<Interval>,
    /// Absent where neither more nor less is good in itself.
    pub verdict: Option<Conclusion>,
    #[serde(skip)]
    pub(crate) leans_worse: bool,
}

impl Outcome {
    /// The overall metric of this name.
    pub fn metric(&self, name: &str) -> Option<&Metric> {
        self.metrics.iter().find(|metric| metric.name == name)
    }

    /// Whether it ran every task, and never faulted.
    pub fn is_sound(&self) -> bool {
        self.fault.is_none() && self.deadlock.is_none()
    }
}

fn by_name<S: Serializer>(metrics: &[Metric], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(metrics.iter().map(|metric| (&metric.name, metric)))
}

impl Comparison {
    /// Why a pipeline should stop. A gate that could not tell must not wave a candidate through, so
    /// one that merely looks worse fails too when there is no interval.
    pub fn gate(&self, metric: &str) -> Vec<String> {
        let failure = |outcome: &Outcome| {
            let (label, change) = (&outcome.label, outcome.metric(metric)?.change?);
            match change.verdict? {
                _ if outcome.fault.is_some() => Some(format!("{label} faulted")),
                Conclusion::Worse => Some(format!("{label} is worse on {metric}")),
                Conclusion::TooLittleData if change.leans_worse => Some(format!(
                    "{label} looks worse on {metric}, with too little data to rule that out"
                )),
                _ => None,
            }
        };
        self.policies.iter().filter_map(failure).collect()
    }

    pub(crate) fn new(
        study: &Study,
        contenders: &[Contender],
        trials: Vec<Trial>,
        resamples: &[Trial],
    ) -> Self {
        let method = Method::new(study, &trials, resamples.len());
        let outcome =
            |(at, it)| Outcome::new(at, it, study, &trials, resamples, method.intervals_over);
        let capacity = &study.subjects.capacity;
        let total =
            capacity.iter().map(|(name, _)| (name.to_string(), capacity.amount(name.as_str())));
        let mut comparison = Self {
            recommendation: Recommendation { goal: study.goal.clone(), ..<_>::default() },
            workload: WorkloadFacts {
                name: study.name.clone(),
                frameworks: study.first.frameworks.len(),
                tasks: study.first.tasks.len(),
                load: study.options.load,
                frameworks_by: study.first.grouping,
                starts_at: study.first.origin.as_secs_f64(),
                fill: study.options.fill,
                recorded: recorded_waits(&study.first),
                notes: study.notes.clone(),
            },
            cluster: ClusterFacts { agents: study.cluster.agents.len(), total: total.collect() },
            policies: contenders.iter().enumerate().map(outcome).collect(),
            hostnames: study.cluster.agents.iter().map(|agent| agent.hostname.clone()).collect(),
            method,
            trials,
        };
        let position = comparison.choose();
        comparison.recommendation.position = position;
        comparison.recommendation.policy = contenders[position].label.clone();
        comparison.recommendation.summary = comparison.headline();
        comparison
    }

    /// The goal under one policy.
    pub fn goal_of<'a>(&self, outcome: &'a Outcome) -> &'a Metric {
        outcome.metric(&self.recommendation.goal).expect("a study measures its goal")
    }

    /// Of these, the one that does best on the goal, or the first of several.
    pub(crate) fn best(&self, positions: impl Iterator<Item = usize>) -> Option<usize> {
        let loss = |at: &usize| self.goal_of(&self.policies[*at]).loss();
        positions.min_by(|a, b| loss(a).total_cmp(&loss(b)))
    }

    /// The baseline stays unless a sound candidate is clearly better, or it is itself unsound.
    fn choose(&self) -> usize {
        let may_replace = |at: &usize| {
            let verdict = self.goal_of(&self.policies[*at]).change.and_then(|it| it.verdict);
            self.policies[*at].is_sound()
                && (verdict == Some(Conclusion::Better) || !self.policies[0].is_sound())
        };
        self.best((1..self.policies.len()).filter(may_replace)).unwrap_or(0)
    }
}

/// Over the tasks whose jobs have one.
fn recorded_waits(workload: &Workload) -> BTreeMap<String, f64> {
    let waits = workload.tasks.iter().filter_map(|it| workload.jobs[it.job as usize].recorded_wait);
    let mut waits = Vec::from_iter(waits.map(|wait| wait.as_secs_f64()));
    if waits.is_empty() || workload.patience.is_some() {
        return BTreeMap::new();
    }
    waits.sort_unstable_by(f64::total_cmp);
    let ranks = [("p50", 50.0), ("p95", 95.0), ("p99", 99.0), ("max", 100.0)];
    let ranks =
        ranks.map(|(name, rank)| (format!("wait_{name}_seconds"), percentile(&waits, rank)));
    ranks.into_iter().chain([("wait_seconds".into(), mean(&waits))]).collect()
}

impl Method {
    fn new(study: &Study, trials: &[Trial], resamples: usize) -> Self {
        let (timing, blocks) = (study.options.timing, metrics::cuts(&study.first).len());
        let overloaded =
            blocks >= MIN_SAMPLES && study.options.fill.is_none() && is_overloaded(trials, blocks);
        let (intervals_over, samples) = match (&study.varying, resamples) {
            (Some(_), _) => (Samples::Seeds, trials.len()),
            (None, 0) => (Samples::Blocks, blocks),
            (None, _) => (Samples::Resamples, resamples),
        };
        let varied = match intervals_over {
            Samples::Seeds => {
                "Each seed draws a new workload, and new random orders in the master."
            }
            _ => "The workload is fixed: seeds change only random orders in the master.",
        };
        let together = "and hold together with 95% confidence";
        let intervals = match (intervals_over, samples >= MIN_SAMPLES) {
            (Samples::Seeds, true) => {
                format!("The intervals are paired over {samples} seeds, {together}.")
            }
            (Samples::Seeds, false) => format!("An interval needs at least {MIN_SAMPLES} seeds."),
            (Samples::Blocks, true) if trials.len() == 1 => format!(
                "The intervals are paired over {samples} blocks of time, {together}, but one seed \
                 shows nothing of the master's chance."
            ),
            (Samples::Blocks, true) => {
                format!(
                    "The intervals are paired over {samples} blocks of time and over the seeds, {together}."
                )
            }
            (Samples::Blocks, false) => {
                "It has too few arrivals over time to give an interval.".into()
            }
            (Samples::Resamples, _) => format!(
                "{}, so the intervals come from {samples} resamples of its jobs, {together}.",
                if overloaded {
                    "Its queue does not drain for long"
                } else {
                    "The goal needs a whole run"
                }
            ),
        };
        Self {
            seeds: trials.iter().map(|trial| trial.seed).collect(),
            intervals_over,
            samples,
            overloaded,
            allocation_interval_seconds: timing.allocation_interval.as_secs_f64(),
            reply_latency_seconds: timing.reply_latency.as_secs_f64(),
            description: format!("{varied} {intervals}"),
        }
    }
}

impl Outcome {
    fn new(
        at: usize,
        contender: &Contender,
        study: &Study,
        trials: &[Trial],
        resamples: &[Trial],
        over: Samples,
    ) -> Self {
        let runs = || trials.iter().map(|trial| &trial.runs[at].0);
        let (usual, candidates) = (&trials[0].runs[at].1.overall, trials[0].runs.len() - 1);
        let judged = usual.iter().filter(|it| it.better.is_some() && it.name != study.goal).count();
        let [goal_risk, risk] = share_risk(candidates.max(1), candidates.max(1) * judged);
        let compared = |(index, first): (usize, &Measure)| {
            let [baseline, own] = [0, at].map(|at| Sampled {
                seeds: trials.iter().map(|it| it.runs[at].1.overall[index].clone()).collect(),
                resamples: resamples.iter().map(|it| it.runs[at].1.overall[index].value).collect(),
            });
            let risk = if first.name == study.goal { goal_risk } else { risk };
            let less = |baseline: &Sampled| match (own.less(baseline, over).at_risk(risk), over) {
                (found, Samples::Seeds) => found,
                (found, _) => found.allowing_for_skew(),
            };
            Metric {
                by_seed: own.values(),
                better: first.better,
                change: (at > 0).then(|| Change::new(less(&baseline), first.better)),
                mean_interval: (candidates == 0).then(|| less(&own.zeroed()).interval).flatten(),
                ..Metric::mean_of(&own)
            }
        };
        let framework = |(place, &framework): (usize, &u32)| {
            let seeds = || trials.iter().map(|trial| &trial.runs[at].1.frameworks[place]);
            let metric = |index: usize| {
                let seeds = seeds().map(|measures| measures[index].clone()).collect();
                Metric::mean_of(&Sampled { seeds, resamples: Vec::new() })
            };
            FrameworkOutcome {
                name: study.first.frameworks[framework as usize].name.clone(),
                metrics: (0..seeds().next().map_or(0, Vec::len)).map(metric).collect(),
            }
        };
        Self {
            name: contender.policy.id.name.clone(),
            label: contender.label.clone(),
            digest: contender.policy.id.digest.clone(),
            metrics: usual.iter().enumerate().map(compared).collect(),
            deadlock: runs().find_map(|run| run.deadlock.clone()),
            deadlocked_seeds: runs().filter(|run| run.deadlock.is_some()).count(),
            fault: runs().find_map(|run| run.fault.clone()),
            warnings: runs().take(1).flat_map(|run| run.warnings.clone()).collect(),
            frameworks: study.subjects.listed.iter().enumerate().map(framework).collect(),
        }
    }
}

impl Metric {
    fn mean_of(sampled: &Sampled) -> Self {
        let (name, mean) = (sampled.seeds[0].name.clone(), sampled.mean());
        Self { name, mean, mean_interval: None, by_seed: Vec::new(), better: None, change: None }
    }

    /// Its mean, turned so that less is better.
    pub(crate) fn loss(&self) -> f64 {
        if self.better == Some(Better::Higher) { -self.mean } else { self.mean }
    }
}

impl Change {
    fn new(found: Difference, better: Option<Better>) -> Self {
        Self {
            difference: found.difference,
            interval: found.interval,
            verdict: better.map(|better| found.verdict(better)),
            leans_worse: better.is_some_and(|better| found.leans_worse(better)),
        }
    }
}
