//! Frameworks and their tasks, from a trace, a recording or a scenario.

mod alibaba;
mod draw;
mod jobs;
mod profile;
mod recording;
mod sacct;
mod scenario;
mod swf;
#[cfg(test)]
mod tests;
mod trace;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use proffer_allocator::{Name, Quantities};
pub(crate) use profile::{Coarse, Fine, Model, Profile, Volume};
use rustc_hash::{FxHashMap, FxHashSet};
pub use scenario::built_in_scenarios;
pub(crate) use scenario::{Role, Scenario};
pub use trace::FrameworksBy;

use crate::cluster::Cluster;
use proffer_input::Notes;
use proffer_input::table::{Header, Top};
use proffer_input::{Input, InputError};

/// The most tasks in a simulation.
pub const MAX_TASKS: usize = 5_000_000;

/// One task, and the job that it is part of.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Task {
    pub job: u32,
    pub framework: u32,
    /// An index into [`Workload::shapes`].
    pub shape: u32,
    pub submit: Duration,
    /// `None` for a service, which runs to the end.
    pub run: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Framework {
    pub name: String,
    pub user: Arc<str>,
    pub arrives: Duration,
    pub profile: Arc<Profile>,
}

/// Exactly what a simulation meets.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Workload {
    pub frameworks: Vec<Framework>,
    pub jobs: Vec<Box<str>>,
    /// In order of submission, once the workload is built.
    pub tasks: Vec<Task>,
    /// The distinct amounts that tasks ask for.
    pub shapes: Vec<Quantities>,
    pub roles: BTreeMap<String, Role>,
    shape_index: FxHashMap<Vec<(Name, i64)>, u32>,
}

impl Workload {
    pub fn demand(&self, task: &Task) -> &Quantities {
        &self.shapes[task.shape as usize]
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
        for time in arrivals.chain(self.tasks.iter_mut().map(|task| &mut task.submit)) {
            *time = time.div_f64(load);
        }
    }

    /// Leaves out the jobs that could never run, since they would only blur a comparison.
    pub fn fit_to(&mut self, cluster: &Cluster, notes: &mut Notes) {
        let mem = Name::from("mem");
        if cluster.total().get(&mem) == 0 && self.shapes.iter().any(|it| it.get(&mem) > 0) {
            notes.adjust("resource that the cluster lacks, so demand for it is ignored", &mem);
            self.shapes.iter_mut().for_each(|shape| shape.set(&mem, 0));
        }
        let (mut sizes, mut fitting) = (FxHashMap::default(), FxHashMap::default());
        let mut too_large = FxHashSet::default();
        for task in &self.tasks {
            let profile = &self.frameworks[task.framework as usize].profile;
            let demand = &self.shapes[task.shape as usize];
            let fits = *fitting.entry((Arc::as_ptr(profile), task.shape)).or_insert_with(|| {
                let role = &profile.role;
                let sizes = sizes.entry(role).or_insert_with(|| cluster.sizes_for(role));
                let need = profile.model.need(demand).filter(|need| !need.is_empty());
                need.is_some_and(|need| sizes.iter().any(|size| size.contains(&need)))
            });
            if !fits && too_large.insert(task.job) {
                let name = &self.jobs[task.job as usize];
                notes.skip("job that fits no agent", format_args!("{name} needs {demand}"));
            }
        }
        self.tasks.retain(|task| !too_large.contains(&task.job));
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
    pub fn read(name: &str, by: Option<FrameworksBy>) -> Result<Self, InputError> {
        match built_in_scenarios().find(|(built_in, _)| *built_in == name) {
            Some((_, text)) => Self::from_input(Input::new(name, text.as_bytes())?, by),
            None if !Path::new(name).exists() => {
                let names: Vec<&str> = built_in_scenarios().map(|(name, _)| name).collect();
                let problem = format!("no such file. Built-in scenarios: {}", names.join(", "));
                Err(InputError::of(name, problem))
            }
            None => Self::from_input(Input::open(Path::new(name))?, by),
        }
    }

    /// Whether each seed draws a workload of its own.
    pub fn varies(&self) -> bool {
        matches!(&self.kind, Kind::Scenario(scenario) if scenario.varies())
    }

    pub(crate) fn from_input(input: Input, by: Option<FrameworksBy>) -> Result<Self, InputError> {
        let mut trace = trace::Builder::new(&input.name, by);
        if scenario::is_one(&input) {
            if by.is_some() {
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
