//! The CSV files of a comparison: tasks, time series and metrics.

use std::borrow::Cow;
use std::io::{self, Write};
use std::time::Duration;

use proffer_allocator::text::printable;
use proffer_stats::Goal;
use serde::Serialize;

use crate::comparison::Comparison;
use crate::metrics::Measured;
use crate::sim::Run;
use crate::study::Trial;

#[derive(Serialize)]
struct TaskRow<'a> {
    policy: Cow<'a, str>,
    seed: u64,
    job: Cow<'a, str>,
    framework: Cow<'a, str>,
    tasks: u32,
    unfinished_tasks: u8,
    submit_seconds: f64,
    start_seconds: Option<f64>,
    end_seconds: Option<f64>,
    wait_seconds: f64,
    first_agent: Option<Cow<'a, str>>,
    role: Cow<'a, str>,
    cpus: f64,
    mem: f64,
    disk: f64,
    gpus: f64,
    recorded_wait_seconds: Option<f64>,
}

impl Comparison {
    /// Writes a row for each task, or gang of them. The end is empty for one that never ended.
    pub fn write_tasks(&self, to: impl Write) -> io::Result<()> {
        let mut writer = csv::Writer::from_writer(to);
        for (policy, Trial { seed, workload, horizon, .. }, (run, _)) in self.runs() {
            for (task, start) in workload.tasks.iter().zip(&run.starts) {
                let (job, demand) = (&workload.jobs[task.job as usize], workload.demand(task));
                let framework = &workload.frameworks[task.framework as usize];
                let seconds = |time: Duration| time.as_secs_f64();
                let [cpus, mem, disk, gpus] =
                    ["cpus", "mem", "disk", "gpus"].map(|it| demand.amount(it));
                writer.serialize(TaskRow {
                    policy: text(policy),
                    seed: *seed,
                    job: text(&job.name),
                    framework: text(&framework.name),
                    tasks: task.parts,
                    unfinished_tasks: start.is_none().into(),
                    submit_seconds: seconds(task.submit),
                    start_seconds: start.map(|start| seconds(start.at)),
                    end_seconds: start.zip(task.run).map(|(start, run)| seconds(start.at + run)),
                    wait_seconds: seconds(start.map_or(*horizon, |it| it.at) - task.submit),
                    first_agent: start.map(|start| text(&self.hostnames[start.agent as usize])),
                    role: text(&framework.profile.role),
                    cpus,
                    mem,
                    disk,
                    gpus,
                    recorded_wait_seconds: job.recorded_wait.map(seconds),
                })?;
            }
        }
        writer.flush()
    }

    /// Writes what the report plots over time, for every seed.
    pub fn write_series(&self, to: impl Write) -> io::Result<()> {
        let mut writer = csv::Writer::from_writer(to);
        writer.write_record(["policy", "seed", "series", "framework", "seconds", "value"])?;
        for (policy, trial, (_, Measured { plots, .. })) in self.runs() {
            let used =
                plots.utilisation.iter().map(|it| (format!("utilisation_{}", it.0), "", &it.1));
            let shares = plots.shares.iter().map(|it| ("dominant_share".into(), &*it.0, &it.1));
            for (name, of, points) in
                used.chain([("waiting_tasks".into(), "", &plots.queue)]).chain(shares)
            {
                for (seconds, value) in points {
                    writer.serialize((
                        text(policy),
                        trial.seed,
                        &name,
                        text(of),
                        seconds,
                        value,
                    ))?;
                }
            }
        }
        writer.flush()
    }

    /// Writes a row for each metric of each run: the cluster's, then the busiest frameworks'.
    pub fn write_metrics(&self, to: impl Write) -> io::Result<()> {
        let mut writer = csv::Writer::from_writer(to);
        writer.write_record(["policy", "seed", "scope", "metric", "value"])?;
        for (policy, trial, (_, measured)) in self.runs() {
            let mut write = |scope: &str, metric: &str, value: f64| {
                writer.serialize((text(policy), trial.seed, text(scope), text(metric), value + 0.0))
            };
            for measure in &measured.overall {
                let Goal { scope, metric, .. } = Goal::parse(&measure.name);
                write(scope.as_ref().map_or("", |it| it.name()), &metric, measure.value)?;
            }
            for (framework, measures) in
                self.policies[0].frameworks.iter().zip(&measured.frameworks)
            {
                let scope = format!("framework:{}", framework.name);
                measures.iter().try_for_each(|it| write(&scope, &it.name, it.value))?;
            }
        }
        writer.flush()
    }

    fn runs(&self) -> impl Iterator<Item = (&str, &Trial, &(Run, Measured))> {
        self.policies.iter().enumerate().flat_map(|(at, outcome)| {
            self.trials.iter().map(move |trial| (outcome.label.as_str(), trial, &trial.runs[at]))
        })
    }
}

/// A name that a spreadsheet will not take for a formula, nor a terminal for a command.
fn text(name: &str) -> Cow<'_, str> {
    let name = printable(name);
    if name.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{name}").into()
    } else {
        name
    }
}
