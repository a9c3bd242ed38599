//! The result: each policy's metrics, and how they differ from the first policy's.

use std::collections::BTreeMap;

use proffer_stats::{Better, Block, Conclusion, Difference, Interval, MIN_SAMPLES, mean};
use serde::{Serialize, Serializer};

use crate::metrics::{self, Measure, Parts};
use crate::sim::Deadlock;
use crate::study::{Contender, Study, Trial};
use proffer_input::Notes;

/// Serialises as the document of `proffer compare --json`.
#[derive(Serialize)]
#[allow(missing_docs)]
pub struct Comparison {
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

/// What the first seed met.
#[derive(Serialize)]
#[allow(missing_docs)]
pub struct WorkloadFacts {
    pub name: String,
    pub frameworks: usize,
    pub tasks: usize,
    pub load: f64,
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
    leans_worse: bool,
}

impl Outcome {
    /// The overall metric of this name.
    pub fn metric(&self, name: &str) -> Option<&Metric> {
        self.metrics.iter().find(|metric| metric.name == name)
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

    pub(crate) fn new(study: &Study, contenders: &[Contender], trials: Vec<Trial>) -> Self {
        let method = Method::new(study);
        let outcome = |(at, it)| Outcome::new(at, it, study, &trials, method.intervals_over);
        let capacity = &study.subjects.capacity;
        let total =
            capacity.iter().map(|(name, _)| (name.to_string(), capacity.amount(name.as_str())));
        Self {
            workload: WorkloadFacts {
                name: study.name.clone(),
                frameworks: study.first.frameworks.len(),
                tasks: study.first.tasks.len(),
                load: study.options.load,
                notes: study.notes.clone(),
            },
            cluster: ClusterFacts { agents: study.cluster.agents.len(), total: total.collect() },
            policies: contenders.iter().enumerate().map(outcome).collect(),
            hostnames: study.cluster.agents.iter().map(|agent| agent.hostname.clone()).collect(),
            method,
            trials,
        }
    }
}

impl Method {
    fn new(study: &Study) -> Self {
        let (seeds, timing) = (study.options.seeds.clone(), study.options.timing);
        let (intervals_over, samples) = match study.varying {
            Some(_) => (Samples::Seeds, seeds.len()),
            None => (Samples::Blocks, metrics::cuts(&study.first).len()),
        };
        let varied = match intervals_over {
            Samples::Seeds => {
                "Each seed draws a new workload, and new random orders in the master."
            }
            Samples::Blocks => {
                "The workload is fixed: seeds change only random orders in the master."
            }
        };
        let intervals = match (intervals_over, samples >= MIN_SAMPLES) {
            (Samples::Seeds, true) => format!("The 95% intervals are paired over {samples} seeds."),
            (Samples::Seeds, false) => format!("An interval needs at least {MIN_SAMPLES} seeds."),
            (Samples::Blocks, true) => {
                format!("The 95% intervals are paired over {samples} blocks of time.")
            }
            (Samples::Blocks, false) => {
                "It has too few arrivals over time to give an interval.".into()
            }
        };
        Self {
            seeds,
            intervals_over,
            samples,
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
        over: Samples,
    ) -> Self {
        let runs = || trials.iter().map(|trial| &trial.runs[at].0);
        let overall = |at: usize| by_metric(trials.iter().map(|trial| &trial.runs[at].1.overall));
        let compared = |(baseline, own): (Vec<&Measure>, Vec<&Measure>)| Metric {
            by_seed: values(&own),
            better: own[0].better,
            change: (at > 0).then(|| change(&baseline, &own, over)),
            ..Metric::mean_of(&own)
        };
        let framework = |(place, &framework): (usize, &u32)| {
            let measures =
                by_metric(trials.iter().map(|trial| &trial.runs[at].1.frameworks[place]));
            FrameworkOutcome {
                name: study.first.frameworks[framework as usize].name.clone(),
                metrics: measures.iter().map(|seeds| Metric::mean_of(seeds)).collect(),
            }
        };
        Self {
            name: contender.policy.id.name.clone(),
            label: contender.label.clone(),
            digest: contender.policy.id.digest.clone(),
            metrics: overall(0).into_iter().zip(overall(at)).map(compared).collect(),
            deadlock: runs().find_map(|run| run.deadlock.clone()),
            deadlocked_seeds: runs().filter(|run| run.deadlock.is_some()).count(),
            fault: runs().find_map(|run| run.fault.clone()),
            warnings: runs().take(1).flat_map(|run| run.warnings.clone()).collect(),
            frameworks: study.subjects.listed.iter().enumerate().map(framework).collect(),
        }
    }
}

impl Metric {
    fn mean_of(seeds: &[&Measure]) -> Self {
        // Adding zero turns the -0.0 of an empty sum into 0.0.
        let mean = mean(&values(seeds)) + 0.0;
        Self { name: seeds[0].name.clone(), mean, by_seed: Vec::new(), better: None, change: None }
    }
}

/// Turns each seed's list of metrics into each metric's list of seeds.
fn by_metric<'a>(seeds: impl Iterator<Item = &'a Vec<Measure>>) -> Vec<Vec<&'a Measure>> {
    let mut metrics: Vec<Vec<&Measure>> = Vec::new();
    for measures in seeds {
        metrics.resize(measures.len(), Vec::new());
        metrics.iter_mut().zip(measures).for_each(|(all, measure)| all.push(measure));
    }
    metrics
}

fn values(seeds: &[&Measure]) -> Vec<f64> {
    seeds.iter().map(|measure| measure.value).collect()
}

fn change(baseline: &[&Measure], own: &[&Measure], over: Samples) -> Change {
    let (a, b) = (values(baseline), values(own));
    let found = match (over, &own[0].parts) {
        (Samples::Seeds, _) => Difference::paired(&a, &b),
        (Samples::Blocks, Parts::Blocks(_)) => {
            Difference::over_blocks(&pooled(baseline), &pooled(own))
        }
        (Samples::Blocks, Parts::Sections(_)) => {
            let sections =
                |seeds| pooled(seeds).iter().map(|it| it.total / it.weight).collect::<Vec<_>>();
            Difference::over_sections((mean(&a), &sections(baseline)), (mean(&b), &sections(own)))
        }
        // Reruns of one workload are one sample, however many there are.
        (Samples::Blocks, Parts::None) => Difference::paired(&[mean(&a)], &[mean(&b)]),
    };
    let better = own[0].better;
    Change {
        difference: found.difference,
        interval: found.interval,
        verdict: better.map(|better| found.verdict(better)),
        leans_worse: better.is_some_and(|better| found.leans_worse(better)),
    }
}

/// Each block over all seeds, with every seed weighing the same.
fn pooled(seeds: &[&Measure]) -> Vec<Block> {
    let mut pooled: Vec<Block> = Vec::new();
    for measure in seeds {
        let blocks = match &measure.parts {
            Parts::None => Vec::new(),
            Parts::Blocks(blocks) => blocks.clone(),
            Parts::Sections(values) => {
                values.iter().map(|&total| Block { total, weight: 1.0 }).collect()
            }
        };
        let weight = blocks.iter().map(|block| block.weight).sum::<f64>().max(f64::MIN_POSITIVE);
        pooled.resize(blocks.len(), Block::default());
        for (sum, block) in pooled.iter_mut().zip(blocks) {
            sum.total += block.total / weight;
            sum.weight += block.weight / weight;
        }
    }
    pooled
}
