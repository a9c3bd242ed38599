//! The metrics that are averages over time, found in one sweep through a run.

use std::time::Duration;

use proffer_allocator::{Name, Quantities};
use proffer_stats::{Better, Block};

use super::{Judge, Measure, Subjects, Within, dominant_share};
use crate::sim::Run;
use crate::workload::{Model, Workload};

const PLOT_POINTS: u32 = 200;
const PLOTTED_FRAMEWORKS: usize = 6;

/// Seconds, and the mean value around then.
type Series = Vec<(f64, f64)>;

/// What the report draws of one run.
#[derive(Clone, Debug, Default)]
pub(crate) struct Plots {
    pub utilisation: Vec<(String, Series)>,
    pub queue: Series,
    pub shares: Vec<(String, Series)>,
    /// Evenly spaced quantiles, from the shortest wait to the longest.
    pub waits: Vec<f64>,
}

pub(super) struct Timeline {
    pub measures: Vec<Measure>,
    /// For each listed framework.
    pub usage: Vec<Vec<Measure>>,
    pub plots: Plots,
}

#[derive(Clone, Copy)]
enum Change {
    Waits,
    /// A task inside a coarse-grained executor `holds` nothing beyond that executor.
    Starts {
        holds: bool,
    },
    Ends {
        holds: bool,
    },
    ExecutorStarts,
    ExecutorEnds,
}

/// Some values over time, summed into consecutive spans.
pub(super) struct Integrals {
    /// Where each span begins. The last one has no end.
    starts: Vec<Duration>,
    /// By value, then by span.
    pub blocks: Vec<Vec<Block>>,
}

impl Integrals {
    pub fn new(starts: Vec<Duration>, values: usize) -> Self {
        Self { blocks: vec![vec![Block::default(); starts.len()]; values], starts }
    }

    /// What lies before the first span is left out.
    pub fn add(&mut self, mut from: Duration, to: Duration, values: &[f64]) {
        from = from.max(self.starts[0]);
        while from < to {
            let span = self.starts.partition_point(|start| *start <= from) - 1;
            let until = self.starts.get(span + 1).map_or(to, |next| to.min(*next));
            let seconds = (until - from).as_secs_f64();
            for (blocks, value) in self.blocks.iter_mut().zip(values) {
                blocks[span].total += value * seconds;
                blocks[span].weight += seconds;
            }
            from = until;
        }
    }

    fn series(&self, value: usize) -> Series {
        let point = |(start, it): (&Duration, &Block)| {
            (start.as_secs_f64() + it.weight / 2.0, it.total / it.weight)
        };
        self.starts
            .iter()
            .zip(&self.blocks[value])
            .filter(|it| it.1.weight > 0.0)
            .map(point)
            .collect()
    }
}

#[derive(Clone, Default)]
struct Framework {
    held: Quantities,
    waiting: u32,
    /// Its dominant share in billionths, so that sums of shares stay exact.
    share: i128,
}

#[derive(Default)]
struct State {
    frameworks: Vec<Framework>,
    held: Quantities,
    /// What running tasks use. An idle executor does no work, so it must not raise utilisation.
    working: Quantities,
    wanted: Quantities,
    waiting: usize,
    /// Of the frameworks that hold or wait for something: their count, shares and squared shares.
    sums: [i128; 3],
}

impl State {
    fn apply(
        &mut self,
        change: Change,
        framework: u32,
        amount: &Quantities,
        capacity: &Quantities,
    ) {
        self.count(framework, -1);
        let it = &mut self.frameworks[framework as usize];
        match change {
            Change::Waits => {
                (it.waiting, self.waiting) = (it.waiting + 1, self.waiting + 1);
                self.wanted += amount;
            }
            Change::Starts { .. } => {
                (it.waiting, self.waiting) = (it.waiting - 1, self.waiting - 1);
                self.wanted -= amount;
                self.working += amount;
            }
            Change::Ends { .. } => self.working -= amount,
            Change::ExecutorStarts | Change::ExecutorEnds => {}
        }
        match change {
            Change::Starts { holds: true } | Change::ExecutorStarts => {
                it.held += amount;
                self.held += amount;
            }
            Change::Ends { holds: true } | Change::ExecutorEnds => {
                it.held -= amount;
                self.held -= amount;
            }
            _ => {}
        }
        it.share = (dominant_share(&it.held, capacity) * 1e9) as i128;
        self.count(framework, 1);
    }

    fn count(&mut self, framework: u32, sign: i128) {
        let it = &self.frameworks[framework as usize];
        if it.waiting > 0 || !it.held.is_empty() {
            let terms = [1, it.share, it.share * it.share];
            self.sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += sign * term);
        }
    }

    /// Jain's index. While no task waits, everyone has all that they want.
    fn fairness(&self) -> f64 {
        let [count, sum, squares] = self.sums.map(|sum| sum as f64);
        if self.waiting == 0 || squares == 0.0 { 1.0 } else { sum * sum / (count * squares) }
    }
}

pub(super) fn sweep(judge: &Judge, within: Within) -> Timeline {
    let (&Judge { workload, run, horizon, .. }, end) = (judge, judge.end());
    let Subjects { capacity, resources, listed, .. } = judge.subjects;
    let listed = &listed[..listed.len().min(workload.frameworks.len())];
    let part = |amount: &Quantities, name: &Name| {
        amount.get(name) as f64 / capacity.get(name).max(1) as f64
    };
    let plotted = &listed[..listed.len().min(PLOTTED_FRAMEWORKS)];
    let changes = changes(workload, run, end);
    let from = workload.tasks.first().map_or(end, |task| task.submit.max(workload.window));
    let span = end.saturating_sub(from);
    let mut usage = vec![Vec::new(); workload.frameworks.len()];
    listed.iter().for_each(|&it| usage[it as usize] = vec![0.0; resources.len()]);
    for (task, start) in workload.tasks.iter().zip(&run.starts) {
        let ran = start.map_or(Duration::ZERO, |start| {
            task.run.map_or(end, |run| start.at + run).saturating_sub(start.at.max(from))
        });
        for (used, name) in usage[task.framework as usize].iter_mut().zip(resources) {
            *used += part(workload.demand(task), name)
                * ran.div_duration_f64(span.max(Duration::from_nanos(1)));
        }
    }

    // The values, in order: utilisation and stranding by resource, fairness, the queue, shares.
    let (stranded, fairness) = (resources.len(), 2 * resources.len());
    let mut blocks = Integrals::new(judge.spans(), fairness + 1);
    let plot_starts = (0..PLOT_POINTS)
        .map(|point| from + horizon.saturating_sub(from) / PLOT_POINTS * point)
        .collect();
    let mut points = Integrals::new(plot_starts, fairness + 2 + plotted.len());
    let mut state = State { frameworks: vec![<_>::default(); usage.len()], ..State::default() };
    let mut values = Vec::new();
    for (at, &(time, change, framework, amount)) in changes.iter().enumerate() {
        match (within.is_none_or(|all| all[framework as usize]), change) {
            (true, _) => state.apply(change, framework, amount, capacity),
            // What others hold is not idle.
            (_, Change::Starts { holds: true } | Change::ExecutorStarts) => state.held += amount,
            (_, Change::Ends { holds: true } | Change::ExecutorEnds) => state.held -= amount,
            _ => {}
        }
        let next = changes.get(at + 1).map_or(end, |next| next.0);
        if time < next {
            let idle = state.wanted.min(&(capacity.clone() - &state.held));
            values.clear();
            values.extend(resources.iter().map(|name| part(&state.working, name)));
            values.extend(resources.iter().map(|name| part(&idle, name)));
            values.extend([state.fairness(), state.waiting as f64]);
            values
                .extend(plotted.iter().map(|&it| state.frameworks[it as usize].share as f64 / 1e9));
            blocks.add(time, next, &values);
            points.add(time, next, &values);
        }
    }

    let names = resources.iter().map(|name| (format!("utilisation_{name}"), Better::Higher));
    let names =
        names.chain(resources.iter().map(|name| (format!("stranded_{name}"), Better::Lower)));
    let names = names.chain([("fairness".into(), Better::Higher)]);
    let usage_of = |&framework: &u32| {
        let used = usage[framework as usize].iter().zip(resources);
        used.map(|(used, name)| Measure::whole(&format!("utilisation_{name}"), None, *used))
            .collect()
    };
    let name_of = |&framework: &u32| workload.frameworks[framework as usize].name.clone();
    Timeline {
        measures: names
            .zip(blocks.blocks)
            .map(|((name, better), it)| Measure::of_blocks(&name, better, it))
            .collect(),
        usage: listed.iter().map(usage_of).collect(),
        plots: Plots {
            utilisation: (0..stranded)
                .map(|at| (resources[at].to_string(), points.series(at)))
                .collect(),
            queue: points.series(fairness + 1),
            shares: plotted
                .iter()
                .map(name_of)
                .zip((fairness + 2..).map(|at| points.series(at)))
                .collect(),
            waits: Vec::new(),
        },
    }
}

/// Each change, with its time, framework and amount, in order of time.
fn changes<'a>(
    workload: &'a Workload,
    run: &'a Run,
    end: Duration,
) -> Vec<(Duration, Change, u32, &'a Quantities)> {
    let mut changes = Vec::new();
    for (task, start) in workload.tasks.iter().zip(&run.starts) {
        let at = |time, change| (time, change, task.framework, workload.demand(task));
        changes.push(at(task.submit, Change::Waits));
        let Some(start) = start else { continue };
        let model = &workload.frameworks[task.framework as usize].profile.model;
        let holds = !matches!(model, Model::SparkCoarse(_));
        changes.push(at(start.at, Change::Starts { holds }));
        changes.extend(task.run.map(|run| at(start.at + run, Change::Ends { holds })));
    }
    let first = workload.tasks.first().map_or(end, |task| task.submit);
    for executor in &run.executors {
        let at = |time: Duration, change| {
            (time.clamp(first, end), change, executor.framework, &executor.amount)
        };
        changes.push(at(executor.from, Change::ExecutorStarts));
        changes.extend(executor.until.map(|until| at(until, Change::ExecutorEnds)));
    }
    changes.sort_by_key(|change| change.0);
    changes
}
