//! Frameworks and their tasks, from a trace, a recording or a scenario.

mod alibaba;
mod draw;
mod events;
mod fitting;
mod jobs;
mod profile;
mod recording;
mod sacct;
mod sampling;
mod scenario;
mod swf;
#[cfg(test)]
mod tests;
mod trace;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use events::{Change, Role};
use proffer_allocator::{Name, Quantities};
pub(crate) use profile::{Coarse, Fine, Model, Profile, Volume};
use rustc_hash::FxHashMap;
pub(crate) use scenario::Scenario;
pub use scenario::built_in_scenarios;
pub use trace::{FrameworksBy, Reading};

use crate::cluster::Cluster;
use proffer_input::Notes;
use proffer_input::table::{Header, Top};
use proffer_input::{Input, InputError};

/// The most tasks in a simulation.
pub const MAX_TASKS: usize = 5_000_000;

/// One task, or a gang of them that start together and count as one.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Task {
    pub job: u32,
    pub framework: u32,
    /// Indexes into [`Workload::shapes`]: what its largest part needs, and what all parts do.
    pub shape: u32,
    pub whole: u32,
    pub parts: u32,
    /// Whether its framework tells the master how many offers it needs.
    pub is_gang: bool,
    pub submit: Duration,
    /// `None` for a service, which runs to the end.
    pub run: Option<Duration>,
}

impl Task {
    /// Of one part, and of framework zero.
    fn new(job: usize, shape: u32, submit: Duration, run: Option<Duration>) -> Self {
        let (job, whole) = (job as u32, shape);
        Self { job, framework: 0, shape, whole, parts: 1, is_gang: false, submit, run }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Job {
    pub name: Box<str>,
    /// The run time that it asked for.
    pub time_limit: Option<Duration>,
    /// How long it waited where it really ran.
    pub recorded_wait: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Framework {
    pub name: String,
    pub user: Arc<str>,
    pub arrives: Duration,
    pub profile: Arc<Profile>,
}

/// Exactly what a simulation meets.
#[derive(Clone, Debug, Default)]
pub(crate) struct Workload {
    pub frameworks: Vec<Framework>,
    pub jobs: Vec<Job>,
    /// In order of submission, once the workload is built.
    pub tasks: Vec<Task>,
    /// The distinct amounts that tasks ask for.
    pub shapes: Vec<Quantities>,
    pub roles: BTreeMap<String, Role>,
    /// What happens to the cluster, in order.
    pub events: Vec<(Duration, Change)>,
    /// The master's clock at time zero, since the epoch.
    pub origin: Duration,
    /// When averages over time begin.
    pub window: Duration,
    /// What a trace's frameworks stand for.
    pub grouping: Option<FrameworksBy>,
    /// Whether a job is so many processors, which may lie on any agents.
    pub is_divisible: bool,
    /// How long a task waits before it is given up, if it ever is.
    pub patience: Option<Duration>,
    shape_index: FxHashMap<Vec<(Name, i64)>, u32>,
}

impl Workload {
    /// What all of its parts need.
    pub fn demand(&self, task: &Task) -> &Quantities {
        &self.shapes[task.whole as usize]
    }

    /// What one part needs. Where GPUs do not divide evenly, the last parts have one fewer.
    pub fn part(&self, task: &Task, part: u32) -> Quantities {
        let (mut demand, gpus) = (self.shapes[task.shape as usize].clone(), Name::from("gpus"));
        let each = demand.get(&gpus);
        let lacking = each.saturating_mul(task.parts.into()) - self.demand(task).get(&gpus);
        if i64::from(task.parts - part) * 1000 <= lacking {
            demand.set(&gpus, each - 1000);
        }
        demand
    }

    /// Makes a task a gang of this many of its shape, of which some may have one GPU more.
    fn gang(&mut self, task: Task, parts: u32, odd_gpus: u32) -> Task {
        let (mut each, gpus) = (self.shapes[task.shape as usize].clone(), Name::from("gpus"));
        let times = |(name, amount): (Name, i64)| (name, amount.saturating_mul(parts.into()));
        let mut whole: Quantities = each.iter().map(times).collect();
        whole.set(&gpus, whole.get(&gpus).saturating_add(1000 * i64::from(odd_gpus)));
        each.set(&gpus, each.get(&gpus).saturating_add(1000 * i64::from(odd_gpus.min(1))));
        Task { shape: self.shape(each), whole: self.shape(whole), parts, is_gang: true, ..task }
    }

    /// Whether any task needs part of a GPU.
    pub fn shares_gpus(&self) -> bool {
        self.shapes.iter().any(|shape| shape.amount("gpus").fract() > 0.0)
    }

    /// How many tasks each framework has.
    pub fn task_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.frameworks.len()];
        self.tasks.iter().for_each(|task| counts[task.framework as usize] += 1);
        counts
    }

    fn shape(&mut self, demand: Quantities) -> u32 {
        *self.shape_index.entry(demand.iter().collect()).or_insert_with(|| {
            self.shapes.push(demand);
            self.shapes.len() as u32 - 1
        })
    }

    fn check_room(&self, tasks: usize) -> Result<(), String> {
        if tasks > MAX_TASKS - self.tasks.len() {
            return Err(format!("a workload may have at most {MAX_TASKS} tasks"));
        }
        Ok(())
    }

    /// Makes work arrive `load` times as fast.
    pub fn speed_up(&mut self, load: f64) {
        let arrivals = self.frameworks.iter_mut().map(|framework| &mut framework.arrives);
        let submissions = self.tasks.iter_mut().map(|task| &mut task.submit);
        for time in arrivals.chain(submissions).chain(self.events.iter_mut().map(|it| &mut it.0)) {
            *time = time.div_f64(load);
        }
    }
}

/// A workload as it was read, before it meets a cluster and a seed.
#[derive(Debug)]
pub struct Source {
    pub(crate) name: String,
    pub(crate) kind: Kind,
    /// The cluster that the file itself describes.
    pub(crate) cluster: Option<Cluster>,
    pub(crate) notes: Notes,
}

#[derive(Debug)]
pub(crate) enum Kind {
    Trace(Workload),
    Scenario(Scenario),
}

impl Source {
    /// Reads a file of any supported format, or a built-in scenario by its name.
    pub fn read(name: &str, reading: Reading) -> Result<Self, InputError> {
        match built_in_scenarios().find(|(built_in, _)| *built_in == name) {
            Some((_, text)) => Self::from_input(Input::new(name, text.as_bytes())?, reading),
            None if !Path::new(name).exists() => {
                let names: Vec<&str> = built_in_scenarios().map(|(name, _)| name).collect();
                let problem = format!("no such file. Built-in scenarios: {}", names.join(", "));
                Err(InputError::of(name, problem))
            }
            None => Self::from_input(Input::open(Path::new(name))?, reading),
        }
    }

    pub(crate) fn from_input(input: Input, reading: Reading) -> Result<Self, InputError> {
        let mut trace = trace::Builder::new(&input.name, reading);
        if scenario::is_one(&input) {
            if reading.by.is_some() {
                let problem = "a scenario lists its own frameworks: leave out --frameworks-by";
                return Err(InputError::of(&input.name, problem));
            }
            return scenario::read(input);
        } else if recording::is_one(&input) {
            recording::read(input, &mut trace)?;
        } else if let Some(header) = Header::find(&input, sacct::is_header) {
            sacct::read(input, header, &mut trace)?;
        } else if let Some(header) = Header::find(&input, alibaba::is_header) {
            alibaba::read(input, &header, &mut trace)?;
        } else if let Some(header) = Header::find(&input, jobs::is_header) {
            jobs::read(input, &header, &mut trace)?;
        } else if swf::is_one(&input) {
            swf::read(input, &mut trace)?;
        } else {
            return Err(refusal(&input));
        }
        trace.finish()
    }
}

/// Says what keeps a file from being the workload that it most resembles.
fn refusal(input: &Input) -> InputError {
    let problem = match Top::of(input) {
        Top::Titles(header) if sacct::resembles(&header) => {
            header.lacks("sacct's output", &sacct::lacking(&header))
        }
        Top::Titles(header) if alibaba::resembles(&header) => {
            header.lacks("Alibaba's pod list", &alibaba::lacking(&header))
        }
        Top::Titles(header) => header.lacks("a table of jobs", &jobs::lacking(&header)),
        Top::Values => "its header is missing: add a first row that names the columns, such as \
                        submit, run and cpus, or run sacct without --noheader"
            .into(),
        Top::NoTable => {
            let problem = "this is no workload that Proffer reads. It reads";
            return InputError::of(&input.name, problem).with(FORMATS);
        }
    };
    InputError::of(&input.name, problem)
}

const FORMATS: [&str; 3] = [
    "a CSV file whose header has submit, run and cpus",
    "the output of sacct --parsable2 --format JobID,User,Account,Submit,Elapsed,AllocTRES",
    "Standard Workload Format, Alibaba's pod list, a master's recording, and a TOML scenario",
];
