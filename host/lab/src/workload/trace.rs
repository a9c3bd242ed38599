//! Gathers the jobs that any reader of traces finds, and sorts them into frameworks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use proffer_allocator::{Name, Quantities};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Change, Framework, Kind, Model, Profile, Source, Task, Workload};
use crate::cluster::Cluster;
use proffer_input::InputError;
use proffer_input::Notes;

/// What counts as one framework in a trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum FrameworksBy {
    Job,
    User,
    Group,
}

/// How to read a trace.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    /// By default a job, or in a recording the framework that was recorded.
    pub by: Option<FrameworksBy>,
    /// Gives a whole GPU to a job that wants part of one.
    pub whole_gpus: bool,
    /// Keeps the jobs that never ran, for a use that needs no run times.
    pub keeps_unrun: bool,
}

/// One row of a trace.
#[derive(Default)]
pub(super) struct Job {
    pub line: u64,
    pub name: Option<String>,
    pub user: Option<String>,
    pub group: Option<String>,
    pub role: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub submit: Option<Duration>,
    pub run: Option<Duration>,
    pub time_limit: Option<Duration>,
    pub wait: Option<Duration>,
    /// Names, with commas or bars between them.
    pub gpu_models: Option<String>,
    /// Whether its tasks must start together.
    pub is_gang: bool,
    /// One, unless given.
    pub tasks: Option<usize>,
    /// For each task.
    pub demand: Quantities,
    /// GPUs that do not divide evenly among the tasks. The first tasks get one more each.
    pub odd_gpus: usize,
}

/// Whose a job is. What a framework is can be settled only once all jobs are known.
struct Owner {
    line: u64,
    user: Option<Arc<str>>,
    group: Option<Arc<str>>,
    profile: Arc<Profile>,
}

/// A role, labels, and GPU models.
type ProfileKey = (String, BTreeMap<String, String>, Vec<String>);

pub(super) struct Builder {
    file: String,
    pub reading: Reading,
    workload: Workload,
    /// For each of the workload's jobs.
    owners: Vec<Owner>,
    names: FxHashSet<Arc<str>>,
    profiles: FxHashMap<ProfileKey, Arc<Profile>>,
    pub cluster: Option<Cluster>,
    pub notes: Notes,
}

impl Builder {
    pub fn new(file: &str, reading: Reading) -> Self {
        Self {
            file: file.into(),
            reading,
            workload: Workload::default(),
            owners: Vec::new(),
            names: FxHashSet::default(),
            profiles: FxHashMap::default(),
            cluster: None,
            notes: Notes::default(),
        }
    }

    /// Has each framework stand for a group, unless the user chose otherwise.
    pub fn prefer_groups(&mut self) {
        self.reading.by.get_or_insert(FrameworksBy::Group);
    }

    /// Says that a job's processors may lie on any agents, and when the log's time zero was.
    pub fn count_processors_from(&mut self, origin: Duration) {
        (self.workload.is_divisible, self.workload.origin) = (true, origin);
    }

    /// The time is the trace's own, like a job's.
    pub fn add_event(&mut self, at: Duration, change: Change) {
        self.workload.events.push((at, change));
    }

    pub fn add(&mut self, job: Job) -> Result<(), InputError> {
        let cause = match (job.submit, job.run.filter(|run| !run.is_zero())) {
            (None, _) => "job with no submit time",
            (_, None) if !self.reading.keeps_unrun => "job with no run time",
            _ if job.demand.is_empty() || job.tasks == Some(0) => "job that needs no resources",
            (Some(submit), _) => return self.add_usable(job, submit),
        };
        self.notes.skip_line(cause, job.line);
        Ok(())
    }

    fn add_usable(&mut self, mut job: Job, submit: Duration) -> Result<(), InputError> {
        let (tasks, index) = (job.tasks.unwrap_or(1), self.workload.jobs.len());
        let room = self.workload.check_room(tasks);
        room.map_err(|problem| InputError::at(&self.file, job.line, 1, problem))?;

        if job.demand.amount("cpus") == 0.0 {
            self.notes.adjust_line("job that gives no cpus, and runs without any", job.line);
        }
        let gpus = job.demand.amount("gpus");
        if (self.reading.whole_gpus || (job.is_gang && tasks > 1)) && gpus.fract() > 0.0 {
            self.notes.adjust_line("job that wants part of a GPU, and gets a whole one", job.line);
            job.demand.set(&Name::from("gpus"), 1000);
        }
        let task = Task::new(index, self.workload.shape(job.demand), submit, job.run);
        if job.is_gang && tasks > 1 {
            let gang = self.workload.gang(task, tasks as u32, job.odd_gpus as u32);
            self.workload.tasks.push(gang);
        } else {
            self.workload.tasks.extend(std::iter::repeat_n(task, tasks));
        }
        self.workload.jobs.push(super::Job {
            name: job.name.unwrap_or_else(|| format!("job-{}", index + 1)).into(),
            time_limit: job.time_limit.filter(|limit| !limit.is_zero()),
            recorded_wait: job.wait,
        });

        let [user, group] = [job.user, job.group].map(|name| Some(self.shared(&name?)));
        let models =
            job.gpu_models.iter().filter(|_| gpus > 0.0).flat_map(|it| it.split(['|', ',']));
        let models = models.map(str::trim).filter(|it| !it.is_empty()).map(String::from).collect();
        let key = (job.role.unwrap_or_else(|| "*".into()), job.labels, models);
        let profile = self.profiles.entry(key).or_insert_with_key(|(role, labels, models)| {
            let (labels, gpu_models) = (labels.clone(), models.clone());
            Arc::new(Profile { labels, gpu_models, ..Profile::new(role, Model::Batch) })
        });
        self.owners.push(Owner { line: job.line, user, group, profile: profile.clone() });
        Ok(())
    }

    fn shared(&mut self, name: &str) -> Arc<str> {
        self.names.get(name).cloned().unwrap_or_else(|| {
            let name = Arc::<str>::from(name);
            self.names.insert(name.clone());
            name
        })
    }

    /// A column that is empty throughout counts as absent.
    fn grouping(&self) -> Result<FrameworksBy, InputError> {
        let has_users = self.owners.iter().any(|owner| owner.user.is_some());
        let has_groups = self.owners.iter().any(|owner| owner.group.is_some());
        let lacking = match self.reading.by {
            None => return Ok(FrameworksBy::Job),
            Some(FrameworksBy::User) if !has_users => "user",
            Some(FrameworksBy::Group) if !has_groups => "group",
            Some(by) => return Ok(by),
        };
        let problem =
            format!("it has no {lacking} column, or an empty one: use --frameworks-by job");
        Err(InputError::of(&self.file, problem))
    }

    fn sort_into_frameworks(&mut self, by: FrameworksBy) {
        let Workload { frameworks, jobs, tasks, .. } = &mut self.workload;
        let mut known = FxHashMap::default();
        let tasks = tasks.chunk_by_mut(|a, b| a.job == b.job);
        for ((tasks, job), owner) in tasks.zip(&*jobs).zip(&self.owners) {
            let mut or_unknown = |what: &str, name: &Option<Arc<str>>| {
                name.clone().unwrap_or_else(|| {
                    let cause = format!("job with no {what}, put in the framework \"unknown\"");
                    self.notes.adjust_line(&cause, owner.line);
                    "unknown".into()
                })
            };
            let shared = match by {
                FrameworksBy::User => Some(or_unknown("user", &owner.user)),
                FrameworksBy::Group => Some(or_unknown("group", &owner.group)),
                FrameworksBy::Job => None,
            };
            let mut index = frameworks.len() as u32;
            if let Some(name) = &shared {
                let Profile { role, gpu_models, .. } = &*owner.profile;
                index = *known.entry((name.clone(), role, gpu_models)).or_insert(index);
            }
            if let Some(framework) = frameworks.get_mut(index as usize) {
                framework.arrives = framework.arrives.min(tasks[0].submit);
            } else {
                frameworks.push(Framework {
                    name: shared.as_deref().unwrap_or(&job.name).into(),
                    user: shared
                        .or_else(|| owner.user.clone())
                        .unwrap_or_else(|| job.name[..].into()),
                    arrives: tasks[0].submit,
                    profile: owner.profile.clone(),
                });
            }
            tasks.iter_mut().for_each(|task| task.framework = index);
            // Told that one offer is enough, the master does not offer it every idle agent.
            if let (FrameworksBy::Job, [only]) = (by, tasks) {
                only.is_gang = true;
            }
        }
    }

    pub fn finish(mut self) -> Result<Source, InputError> {
        let Some(start) = self.workload.tasks.iter().map(|task| task.submit).min() else {
            return Err(InputError::of(&self.file, "it has no usable job").with(&self.notes.0));
        };
        self.workload.tasks.iter_mut().for_each(|task| task.submit -= start);
        self.workload.events.iter_mut().for_each(|(at, _)| *at = at.saturating_sub(start));
        self.workload.origin += start;
        let by = self.grouping()?;
        self.sort_into_frameworks(by);
        self.workload.grouping = Some(by);
        let Self { file, mut workload, cluster, notes, .. } = self;
        workload.tasks.sort_by_key(|task| task.submit);
        Ok(Source { name: file, kind: Kind::Trace(workload), cluster, notes })
    }
}
