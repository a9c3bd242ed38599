//! A CSV file with a row for each job, policy and seed.

use std::borrow::Cow;
use std::io::{self, Write};

use proffer_allocator::text::printable;
use serde::Serialize;

use crate::comparison::Comparison;
use crate::sim::Run;
use crate::study::Trial;

#[derive(Serialize)]
struct Row<'a> {
    policy: Cow<'a, str>,
    seed: u64,
    job: Cow<'a, str>,
    framework: Cow<'a, str>,
    tasks: usize,
    unfinished_tasks: usize,
    submit_seconds: f64,
    start_seconds: Option<f64>,
    end_seconds: Option<f64>,
    wait_seconds: f64,
    first_agent: Option<Cow<'a, str>>,
}

impl Comparison {
    /// Writes when each job started and ended. The end is empty for a job that never did.
    pub fn write_jobs(&self, to: impl Write) -> io::Result<()> {
        let mut writer = csv::Writer::from_writer(to);
        for (at, outcome) in self.policies.iter().enumerate() {
            for trial in &self.trials {
                self.rows(&outcome.label, trial, &trial.runs[at].0)
                    .try_for_each(|row| writer.serialize(row))?;
            }
        }
        writer.flush()
    }

    fn rows<'a>(
        &'a self,
        policy: &'a str,
        trial: &'a Trial,
        run: &'a Run,
    ) -> impl Iterator<Item = Row<'a>> {
        let (workload, mut rest) = (&trial.workload, &run.starts[..]);
        // A job's tasks are submitted together, and so lie together.
        workload.tasks.chunk_by(|a, b| a.job == b.job).map(move |tasks| {
            let (task, starts) = (&tasks[0], rest.split_off(..tasks.len()).unwrap_or_default());
            let first = starts.iter().flatten().min_by_key(|start| start.at);
            let ends = starts.iter().zip(tasks).map(|(start, task)| Some((*start)?.at + task.run?));
            let end = ends.collect::<Option<Vec<_>>>().and_then(|ends| ends.into_iter().max());
            let waits = starts.iter().map(|it| it.map_or(trial.horizon, |it| it.at) - task.submit);
            Row {
                policy: text(policy),
                seed: trial.seed,
                job: text(&workload.jobs[task.job as usize]),
                framework: text(&workload.frameworks[task.framework as usize].name),
                tasks: tasks.len(),
                unfinished_tasks: starts.iter().filter(|start| start.is_none()).count(),
                submit_seconds: task.submit.as_secs_f64(),
                start_seconds: first.map(|start| start.at.as_secs_f64()),
                end_seconds: end.map(|end| end.as_secs_f64()),
                wait_seconds: waits.map(|wait| wait.as_secs_f64()).sum::<f64>()
                    / tasks.len() as f64,
                first_agent: first.map(|start| text(&self.hostnames[start.agent as usize])),
            }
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
