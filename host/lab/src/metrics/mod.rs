//! What a run is judged by.

mod timeline;

use std::time::Duration;

use proffer_allocator::{Name, Quantities};
use proffer_stats::{BLOCKS, Better, Block};
pub(crate) use timeline::Plots;

use crate::cluster::Cluster;
use crate::sim::{Offers, Run};
use crate::workload::Workload;

/// The most frameworks that get metrics of their own.
const MAX_LISTED: usize = 1000;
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
        Self { name: name.into(), better, value, parts: Parts::None }
    }

    fn of_blocks(name: &str, better: Better, blocks: Vec<Block>) -> Self {
        let whole = Self::whole(name, Some(better), Block::ratio(&blocks));
        Self { parts: Parts::Blocks(blocks), ..whole }
    }
}

/// What is measured. It is the same for every policy and seed.
pub(crate) struct Subjects {
    pub capacity: Quantities,
    /// The resources that tasks ask for.
    pub resources: Vec<Name>,
    /// The busiest frameworks.
    pub listed: Vec<u32>,
}

impl Subjects {
    pub fn new(workload: &Workload, cluster: &Cluster) -> Self {
        let capacity = cluster.total();
        let (mut asked, mut work) = (Quantities::default(), vec![0.0; workload.frameworks.len()]);
        for task in &workload.tasks {
            let (demand, framework) = (workload.demand(task), task.framework as usize);
            asked += demand;

            let run = task.run.unwrap_or(Duration::from_secs(3600));
            work[framework] += dominant_share(demand, &capacity) * run.as_secs_f64();
        }
        let mut listed = busiest_first(&work, workload);
        listed.truncate(MAX_LISTED);
        Self { resources: asked.iter().map(|(name, _)| name).collect(), capacity, listed }
    }

    /// The names of the overall metrics that can be better or worse.
    pub fn judged_names(&self) -> Vec<String> {
        let (capacity, resources) = (self.capacity.clone(), self.resources.clone());
        let subjects = Self { capacity, resources, listed: Vec::new() };
        let measured = measure(&Workload::default(), &Run::default(), &subjects, Duration::ZERO);
        measured.overall.into_iter().filter(|it| it.better.is_some()).map(|it| it.name).collect()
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
}

/// A task that never started is taken to wait until `horizon`, when the slowest policy's run ends.
pub(crate) fn measure(
    workload: &Workload,
    run: &Run,
    subjects: &Subjects,
    horizon: Duration,
) -> Measured {
    let judge = Judge { workload, run, horizon };
    let cuts = cuts(workload);
    let end = if run.deadlock.is_some() { horizon } else { run.end };
    let (mut blocks, mut by_framework) =
        (vec![Vec::new(); cuts.len()], vec![Vec::new(); run.offers.len()]);
    for (index, task) in workload.tasks.iter().enumerate() {
        blocks[cuts.partition_point(|cut| *cut <= task.submit) - 1].push(index);
        by_framework[task.framework as usize].push(index);
    }
    let timeline = timeline::sweep(workload, run, subjects, &cuts, end, horizon);

    let mut overall = judge.tasks(&blocks);
    overall.push(judge.longest_offer_wait(&run.offers));
    overall.extend(timeline.measures);
    overall.push(Measure::whole("faults", Some(Better::Lower), run.faults as f64));
    overall.extend(offer_counts(&run.offers));
    overall.push(Measure::whole("rounds", None, run.rounds as f64));
    overall.push(Measure::whole("fuel", None, run.fuel as f64));

    let framework = |(&framework, usage): (&u32, Vec<Measure>)| {
        let at = framework as usize;
        let mut measures = judge.tasks(&by_framework[at..=at]);
        measures.push(judge.longest_offer_wait(&run.offers[at..=at]));
        measures.into_iter().chain(usage).chain(offer_counts(&run.offers[at..=at])).collect()
    };
    let frameworks = subjects.listed.iter().zip(timeline.usage).map(framework).collect();
    let waits = judge.sorted_waits(0..workload.tasks.len());
    let waits = (0..=500).map(|step| percentile(&waits, f64::from(step) / 5.0)).collect();
    Measured { overall, frameworks, plots: Plots { waits, ..timeline.plots } }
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

struct Judge<'a> {
    workload: &'a Workload,
    run: &'a Run,
    horizon: Duration,
}

impl Judge<'_> {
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
            Measure::of_blocks(name, Better::Lower, blocks.iter().map(block).collect())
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
        let stuck_block = |tasks| Block { total: stuck(tasks), weight: 1.0 / blocks.len() as f64 };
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
            Measure {
                parts: Parts::Blocks(blocks.iter().map(stuck_block).collect()),
                ..Measure::whole("unfinished_tasks", lower, blocks.iter().map(stuck).sum())
            },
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

/// In turn by work and by tasks, or a starved framework with many short tasks would go unseen.
fn busiest_first(work: &[f64], workload: &Workload) -> Vec<u32> {
    let tasks = workload.task_counts();
    let mut by_work: Vec<usize> = (0..work.len()).collect();
    by_work.sort_by(|&a, &b| work[b].total_cmp(&work[a]));
    let mut by_tasks = by_work.clone();
    by_tasks.sort_by_key(|&it| std::cmp::Reverse(tasks[it]));
    let mut is_listed = vec![false; work.len()];
    let in_turn = by_work.into_iter().zip(by_tasks).flat_map(<[_; 2]>::from);
    in_turn.filter(|&it| !std::mem::replace(&mut is_listed[it], true)).map(|it| it as u32).collect()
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
fn percentile(sorted: &[f64], rank: f64) -> f64 {
    let count = (sorted.len() as f64 * rank / 100.0).ceil() as usize;
    sorted.get(count.saturating_sub(1)).copied().unwrap_or(0.0)
}
