//! Gathers the jobs that any reader of traces finds, and sorts them into frameworks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use proffer_allocator::{Name, Quantities, to_thousandths};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Framework, Kind, Model, Profile, Source, Task, Workload};
use crate::cluster::Cluster;
use proffer_input::InputError;
use proffer_input::Notes;

/// What counts as one framework in a trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum FrameworksBy {
    Job,
    User,
    Group,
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

pub(super) struct Builder {
    file: String,
    by: Option<FrameworksBy>,
    workload: Workload,
    /// For each of the workload's jobs.
    owners: Vec<Owner>,
    names: FxHashSet<Arc<str>>,
    profiles: FxHashMap<(String, BTreeMap<String, String>), Arc<Profile>>,
    pub cluster: Option<Cluster>,
    pub notes: Notes,
}

impl Builder {
    pub fn new(file: &str, by: Option<FrameworksBy>) -> Self {
        Self {
            file: file.into(),
            by,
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
        self.by.get_or_insert(FrameworksBy::Group);
    }

    pub fn add(&mut self, job: Job) -> Result<(), InputError> {
        let cause = match (job.submit, job.run.filter(|run| !run.is_zero())) {
            (None, _) => "job with no submit time",
            (_, None) => "job with no run time",
            _ if job.demand.is_empty() || job.tasks == Some(0) => "job that needs no resources",
            (Some(submit), Some(_)) => return self.add_usable(job, submit),
        };
        self.notes.skip_line(cause, job.line);
        Ok(())
    }

    fn add_usable(&mut self, job: Job, submit: Duration) -> Result<(), InputError> {
        let (tasks, index) = (job.tasks.unwrap_or(1), self.workload.jobs.len());
        let room = self.workload.check_room(tasks);
        room.map_err(|problem| InputError::at(&self.file, job.line, 1, problem))?;

        if job.demand.amount("cpus") == 0.0 {
            self.notes.adjust_line("job that gives no cpus, and runs without any", job.line);
        }
        let mut add_tasks = |count: usize, demand: Quantities| {
            let shape = self.workload.shape(demand);
            let task = Task { job: index as u32, framework: 0, shape, submit, run: job.run };
            self.workload.tasks.extend(std::iter::repeat_n(task, count));
        };
        if job.odd_gpus > 0 {
            let (mut more, gpus) = (job.demand.clone(), Name::from("gpus"));
            more.set(&gpus, more.get(&gpus).saturating_add(to_thousandths(1.0)));
            add_tasks(job.odd_gpus, more);
        }
        add_tasks(tasks - job.odd_gpus, job.demand);
        self.workload.jobs.push(job.name.unwrap_or_else(|| format!("job-{}", index + 1)).into());

        let [user, group] = [job.user, job.group].map(|name| Some(self.shared(&name?)));
        let key = (job.role.unwrap_or_else(|| "*".into()), job.labels);
        let profile = self.profiles.entry(key).or_insert_with_key(|(role, labels)| {
            Arc::new(Profile { labels: labels.clone(), ..Profile::new(role, Model::Batch) })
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
        let lacking = match self.by {
            None if has_users => return Ok(FrameworksBy::User),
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
                index = *known.entry((name.clone(), &owner.profile.role)).or_insert(index);
            }
            if let Some(framework) = frameworks.get_mut(index as usize) {
                framework.arrives = framework.arrives.min(tasks[0].submit);
            } else {
                frameworks.push(Framework {
                    name: shared.as_deref().unwrap_or(job).into(),
                    user: shared.or_else(|| owner.user.clone()).unwrap_or_else(|| job[..].into()),
                    arrives: tasks[0].submit,
                    profile: owner.profile.clone(),
                });
            }
            tasks.iter_mut().for_each(|task| task.framework = index);
        }
    }

    pub fn finish(mut self) -> Result<Source, InputError> {
        let Some(start) = self.workload.tasks.iter().map(|task| task.submit).min() else {
            return Err(InputError::of(&self.file, "it has no usable job").with(&self.notes.0));
        };
        self.workload.tasks.iter_mut().for_each(|task| task.submit -= start);
        self.sort_into_frameworks(self.grouping()?);
        let Self { file, mut workload, cluster, notes, .. } = self;
        workload.tasks.sort_by_key(|task| task.submit);
        Ok(Source { name: file, kind: Kind::Trace(workload), cluster, notes })
    }
}
