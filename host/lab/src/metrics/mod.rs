//! What a run is judged by.

mod placement;
mod subjects;
mod timeline;

use std::time::Duration;

use proffer_allocator::data::Data;
use proffer_allocator::{Name, Quantities};
use proffer_stats::{BLOCKS, Better, Block, Goal};
pub use subjects::GoalError;
pub(crate) use subjects::Subjects;
pub(crate) use timeline::Plots;

use crate::cluster::Cluster;
use crate::sim::{Offers, Run};
use crate::workload::Workload;

/// A block with fewer tasks than this is too short to stand on its own.
const MIN_TASKS_PER_BLOCK: usize = 20;
/// Shorter tasks count as this long in a slowdown, or they would swamp it.
const SLOWDOWN_BOUND_SECONDS: f64 = 10.0;

/// One metric of one run.
#[derive(Clone, Debug)]
pub(crate) struct Measure {
    pub name: String,
    /// `None` where neither more nor less is good in itself.
    pub better: Option<Better>,
    pub value: f64,
    /// How much it counts in a mean over seeds.
    pub weight: f64,
    pub parts: Parts,
}

/// A metric in each block of time, from which a single run gets its interval.
#[derive(Clone, Debug)]
pub(crate) enum Parts {
    None,
    Blocks(Vec<Block>),
    /// A percentile, which blocks do not add up to.
    Sections(Vec<f64>),
}

impl Measure {
    fn whole(name: &str, better: Option<Better>, value: f64) -> Self {
        Self { name: name.into(), better, value, weight: 1.0, parts: Parts::None }
    }

    fn of_blocks(name: &str, better: Better, blocks: Vec<Block>) -> Self {
        let whole = Self::whole(name, Some(better), Block::ratio(&blocks));
        Self { parts: Parts::Blocks(blocks), ..whole }
    }

    /// Of something that blocks add up to.
    fn sum(name: &str, totals: impl ExactSizeIterator<Item = f64>) -> Self {
        let weight = 1.0 / totals.len() as f64;
        let blocks = Vec::from_iter(totals.map(|total| Block { total, weight }));
        let value = blocks.iter().map(|block| block.total).sum();
        Self { value, ..Self::of_blocks(name, Better::Lower, blocks) }
    }

    /// The same with every value zero, against which a difference is the metric itself.
    pub fn zeroed(&self) -> Self {
        let parts = match &self.parts {
            Parts::None => Parts::None,
            Parts::Blocks(all) => {
                Parts::Blocks(all.iter().map(|it| Block { total: 0.0, ..*it }).collect())
            }
            Parts::Sections(all) => Parts::Sections(vec![0.0; all.len()]),
        };
        Self { value: 0.0, parts, ..self.clone() }
    }
}

fn dominant_share(amount: &Quantities, capacity: &Quantities) -> f64 {
    let share = |(name, amount): (Name, i64)| amount as f64 / capacity.get(&name).max(1) as f64;
    amount.iter().map(share).fold(0.0, f64::max)
}

/// Everything that is kept of a run's metrics.
pub(crate) struct Measured {
    pub overall: Vec<Measure>,
    /// For each listed framework.
    pub frameworks: Vec<Vec<Measure>>,
    pub plots: Plots,
    /// The largest share of the tasks that arrived without the queue once being empty.
    pub backlog: f64,
}

/// When each block of time begins. Each holds about as many arrivals as the others.
pub(crate) fn cuts(workload: &Workload) -> Vec<Duration> {
    let tasks = &workload.tasks;
    let count = (tasks.len() / MIN_TASKS_PER_BLOCK).min(BLOCKS);
    let later = (1..count).map(|block| tasks[block * tasks.len() / count].submit);
    let mut cuts = vec![Duration::ZERO];
    cuts.extend(later.filter(|cut| *cut > tasks[0].submit));
    cuts.dedup();
    cuts
}

/// Measures one run.
pub(crate) struct Judge<'a> {
    workload: &'a Workload,
    cluster: &'a Cluster,
    data: &'a Data,
    run: &'a Run,
    subjects: &'a Subjects,
    horizon: Duration,
    cuts: Vec<Duration>,
}

/// For each framework, whether it counts. `None` is the whole cluster.
type Within<'a> = Option<&'a [bool]>;

impl<'a> Judge<'a> {
    /// A task that never started is taken to wait until `horizon`, when the slowest policy's run ends.
    pub fn new(
        workload: &'a Workload,
        cluster: &'a Cluster,
        data: &'a Data,
        run: &'a Run,
        subjects: &'a Subjects,
        horizon: Duration,
    ) -> Self {
        Self { workload, cluster, data, run, subjects, horizon, cuts: cuts(workload) }
    }

    pub fn measure(&self) -> Measured {
        let (mut overall, timeline) = self.usual(None);
        for goal in &self.subjects.more {
            let name = goal.name();
            if overall.iter().all(|it| it.name != name) {
                let at = overall.iter().position(|it| it.name == "faults").unwrap_or(0);
                overall
                    .splice(at..at, self.of(goal).map(|it| Measure { name: name.clone(), ..it }));
            }
            let same = overall.iter_mut().filter(|it| it.name == name);
            same.for_each(|it| it.better = goal.better.or(it.better));
        }
        let mut by_framework = vec![Vec::new(); self.run.offers.len()];
        for (index, task) in self.workload.tasks.iter().enumerate() {
            by_framework[task.framework as usize].push(index);
        }
        let framework = |(&framework, usage): (&u32, Vec<Measure>)| {
            let (at, offers) = (framework as usize, &self.run.offers);
            let mut measures = self.tasks(&by_framework[at..=at]);
            measures.push(self.longest_offer_wait(&offers[at..=at]));
            measures.into_iter().chain(usage).chain(offer_counts(&offers[at..=at])).collect()
        };
        let frameworks = self.subjects.listed.iter().zip(timeline.usage).map(framework).collect();
        let waits = self.sorted_waits(0..self.workload.tasks.len());
        let waits = (0..=500).map(|step| percentile(&waits, f64::from(step) / 5.0)).collect();
        let plots = Plots { waits, ..timeline.plots };
        Measured { overall, frameworks, plots, backlog: self.backlog() }
    }

    fn of(&self, goal: &Goal) -> Option<Measure> {
        let all = &self.workload.frameworks;
        let within = goal
            .scope
            .as_ref()
            .map(|scope| Vec::from_iter(all.iter().map(|it| subjects::covers(scope, it))));
        let within = within.as_deref();
        let find = |measures: Vec<Measure>| measures.into_iter().find(|it| it.name == goal.metric);
        let quick = self.special(goal, within).or_else(|| find(self.tasks(&self.blocks(within))));
        quick.or_else(|| find(self.usual(within).0))
    }

    /// The metrics that every result has.
    fn usual(&self, within: Within) -> (Vec<Measure>, timeline::Timeline) {
        let counts = |at: &usize| within.is_none_or(|all| all[*at]);
        let offers =
            Vec::from_iter((0..self.run.offers.len()).filter(counts).map(|at| self.run.offers[at]));
        let mut timeline = timeline::sweep(self, within);
        let mut measures = self.tasks(&self.blocks(within));
        if self.workload.patience.is_some() {
            // Tasks that never end and are never waited for have no other figures.
            measures.retain(|it| it.name == "unfinished_tasks");
            measures.splice(..0, self.allocated(within));
        } else {
            measures.push(self.longest_offer_wait(&offers));
            measures.append(&mut timeline.measures);
        }
        let of_policy = |name, better, value: u64| {
            within.is_none().then(|| Measure::whole(name, better, value as f64))
        };
        measures.extend(of_policy("faults", Some(Better::Lower), self.run.faults));
        measures.extend(offer_counts(&offers));
        measures.extend(of_policy("rounds", None, self.run.rounds));
        measures.extend(of_policy("fuel", None, self.run.fuel));
        (measures, timeline)
    }

    /// The metrics that a result has only where they apply, or are asked for.
    fn special(&self, goal: &Goal, within: Within) -> Option<Measure> {
        let blocks = || self.blocks(within);
        Some(match (goal.metric.as_str(), goal.share_on(), goal.skew()) {
            (_, Some((key, value)), _) => self.share_on(&blocks(), key, value),
            (_, _, Some(key)) => self.skew(&blocks(), key),
            ("cost", ..) => self.cost(&blocks()),
            (name @ ("lost_tasks" | "lost_cpu_seconds"), ..) => {
                let loss = |&(task, ran): &(u32, Duration)| match name {
                    "lost_tasks" => 1.0,
                    _ => {
                        self.workload.demand(&self.workload.tasks[task as usize]).amount("cpus")
                            * ran.as_secs_f64()
                    }
                };
                let sum = |tasks: &Vec<usize>| {
                    let lost = self
                        .run
                        .lost
                        .iter()
                        .filter(|it| tasks.binary_search(&(it.0 as usize)).is_ok());
                    lost.map(loss).fold(0.0, |sum, it| sum + it)
                };
                Measure::sum(name, blocks().iter().map(sum))
            }
            _ => return None,
        })
    }

    /// The tasks that were submitted in each block of time.
    fn blocks(&self, within: Within) -> Vec<Vec<usize>> {
        let mut blocks = vec![Vec::new(); self.cuts.len()];
        for (index, task) in self.workload.tasks.iter().enumerate() {
            if within.is_none_or(|all| all[task.framework as usize]) {
                blocks[self.cuts.partition_point(|cut| *cut <= task.submit) - 1].push(index);
            }
        }
        blocks
    }

    /// When each block of an average over time begins.
    fn spans(&self) -> Vec<Duration> {
        self.cuts.iter().map(|cut| self.workload.window.max(*cut)).collect()
    }

    fn end(&self) -> Duration {
        if self.run.deadlock.is_some() { self.horizon } else { self.run.end }
    }

    /// The share of each resource that tasks hold at the end.
    fn allocated(&self, within: Within) -> Vec<Measure> {
        let started =
            self.blocks(within).into_iter().flatten().filter(|it| self.run.starts[*it].is_some());
        let demands = started.map(|task| self.workload.demand(&self.workload.tasks[task]));
        let (held, capacity) =
            (demands.fold(Quantities::default(), |sum, it| sum + it), &self.subjects.capacity);
        let share = |name: &Name| {
            let share = held.get(name) as f64 / capacity.get(name).max(1) as f64;
            Measure::whole(&format!("allocated_{name}"), Some(Better::Higher), share)
        };
        self.subjects.resources.iter().map(share).collect()
    }

    fn backlog(&self) -> f64 {
        let (mut drained, mut arrivals, mut most) = (Duration::ZERO, 0, 0);
        for (index, task) in self.workload.tasks.iter().enumerate() {
            arrivals = if task.submit < drained { arrivals + 1 } else { 0 };
            (drained, most) = (drained.max(self.started(index)), most.max(arrivals));
        }
        f64::from(most) / self.workload.tasks.len().max(1) as f64
    }

    fn started(&self, task: usize) -> Duration {
        self.run.starts[task].map_or(self.horizon, |start| start.at)
    }

    fn wait(&self, task: usize) -> f64 {
        (self.started(task) - self.workload.tasks[task].submit).as_secs_f64()
    }

    fn ended(&self, task: usize) -> Duration {
        let run = self.run.starts[task].and(self.workload.tasks[task].run);
        self.started(task) + run.unwrap_or_default()
    }

    fn slowdown(&self, task: usize) -> f64 {
        let Some(run) = self.workload.tasks[task].run.map(|run| run.as_secs_f64()) else {
            return 1.0;
        };
        ((self.wait(task) + run) / run.max(SLOWDOWN_BOUND_SECONDS)).max(1.0)
    }

    fn sorted_waits(&self, tasks: impl Iterator<Item = usize>) -> Vec<f64> {
        let mut waits: Vec<f64> = tasks.map(|task| self.wait(task)).collect();
        waits.sort_unstable_by(f64::total_cmp);
        waits
    }

    fn tasks(&self, blocks: &[Vec<usize>]) -> Vec<Measure> {
        let lower = Some(Better::Lower);
        let all = || blocks.iter().flatten().copied();
        let mean = |name, value: fn(&Self, usize) -> f64| {
            let block = |tasks: &Vec<usize>| Block {
                total: tasks.iter().map(|&task| value(self, task)).sum(),
                weight: tasks.len() as f64,
            };
            // So that the mean over seeds is the mean over all their tasks.
            let weight = all().count() as f64;
            Measure {
                weight,
                ..Measure::of_blocks(name, Better::Lower, blocks.iter().map(block).collect())
            }
        };
        let waits = self.sorted_waits(all());
        let sections: Vec<_> =
            blocks.iter().map(|it| self.sorted_waits(it.iter().copied())).collect();
        let wait_percentile = |rank: f64| Measure {
            parts: Parts::Sections(sections.iter().map(|waits| percentile(waits, rank)).collect()),
            ..Measure::whole(&format!("wait_p{rank}_seconds"), lower, percentile(&waits, rank))
        };
        let stuck = |tasks: &Vec<usize>| {
            tasks.iter().filter(|&&it| self.run.starts[it].is_none()).count() as f64
        };
        let first = all().map(|task| self.workload.tasks[task].submit).min().unwrap_or_default();
        let last = all().map(|task| self.ended(task)).max().unwrap_or_default();
        vec![
            mean("wait_seconds", Self::wait),
            wait_percentile(50.0),
            wait_percentile(95.0),
            wait_percentile(99.0),
            Measure::whole("wait_max_seconds", lower, percentile(&waits, 100.0)),
            mean("bounded_slowdown", Self::slowdown),
            Measure::whole("makespan_seconds", lower, (last - first).as_secs_f64()),
            Measure::sum("unfinished_tasks", blocks.iter().map(stuck)),
        ]
    }

    fn longest_offer_wait(&self, frameworks: &[Offers]) -> Measure {
        let wait = |it: &Offers| {
            it.longest_wait
                .max(self.horizon.saturating_sub(it.waiting_since.unwrap_or(self.horizon)))
        };
        let longest = frameworks.iter().map(wait).max().unwrap_or_default();
        Measure::whole("longest_offer_wait_seconds", Some(Better::Lower), longest.as_secs_f64())
    }
}

fn offer_counts(frameworks: &[Offers]) -> [Measure; 3] {
    let sum = |name, count: fn(&Offers) -> u32| {
        Measure::whole(name, None, frameworks.iter().map(|it| f64::from(count(it))).sum())
    };
    [
        sum("offers_made", |it| it.made),
        sum("offers_declined", |it| it.declined),
        sum("offers_expired", |it| it.expired),
    ]
}

/// By nearest rank.
pub(crate) fn percentile(sorted: &[f64], rank: f64) -> f64 {
    let count = (sorted.len() as f64 * rank / 100.0).ceil() as usize;
    sorted.get(count.saturating_sub(1)).copied().unwrap_or(0.0)
}
