//! Gathers the jobs that any reader of traces finds, and sorts them into frameworks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use proffer_allocator::Quantities;
use rustc_hash::FxHashMap;

use super::{Framework, Kind, Model, Profile, Source, Task, Workload};
use crate::cluster::Cluster;
use crate::input::InputError;
use crate::notes::Notes;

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
}

pub(super) struct Builder {
    file: String,
    by: Option<FrameworksBy>,
    workload: Workload,
    frameworks: FxHashMap<(String, String), u32>,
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
            frameworks: FxHashMap::default(),
            profiles: FxHashMap::default(),
            cluster: None,
            notes: Notes::default(),
        }
    }

    /// Settles what a framework is, given which columns the file has.
    pub fn group_jobs(&mut self, has_users: bool, has_groups: bool) -> Result<(), InputError> {
        let default = if has_users { FrameworksBy::User } else { FrameworksBy::Job };
        let lacking = match *self.by.get_or_insert(default) {
            FrameworksBy::User if !has_users => "user",
            FrameworksBy::Group if !has_groups => "group",
            _ => return Ok(()),
        };
        let problem = format!("it has no {lacking} column: use --frameworks-by job");
        Err(InputError::of(&self.file, problem))
    }

    /// Has each framework stand for a group, unless the user chose otherwise.
    pub fn prefer_groups(&mut self) {
        self.by.get_or_insert(FrameworksBy::Group);
    }

    pub fn add(&mut self, job: Job) -> Result<(), InputError> {
        let tasks = job.tasks.unwrap_or(1);
        let cause = match (job.submit, job.run.filter(|run| !run.is_zero())) {
            (None, _) => "job with no submit time",
            (_, None) => "job with no run time",
            _ if job.demand.is_empty() || tasks == 0 => "job that needs no resources",
            (Some(submit), run) => {
                let room = self.workload.check_room(tasks);
                room.map_err(|problem| InputError::at(&self.file, job.line, 1, problem))?;
                let name = job
                    .name
                    .clone()
                    .unwrap_or_else(|| format!("job-{}", self.workload.jobs.len() + 1));
                let framework = self.framework(&job, &name, submit);
                let shape = self.workload.shape(job.demand);
                let task =
                    Task { job: self.workload.jobs.len() as u32, framework, shape, submit, run };
                self.workload.jobs.push(name.into());
                self.workload.tasks.extend(std::iter::repeat_n(task, tasks));
                return Ok(());
            }
        };
        self.notes.skip_line(cause, job.line);
        Ok(())
    }

    fn framework(&mut self, job: &Job, job_name: &str, submit: Duration) -> u32 {
        let known = |name: &Option<String>| name.clone().unwrap_or_else(|| "unknown".into());
        let role = job.role.clone().unwrap_or_else(|| "*".into());
        let (name, user) = match self.by {
            Some(FrameworksBy::User) => (known(&job.user), known(&job.user)),
            Some(FrameworksBy::Group) => (known(&job.group), known(&job.group)),
            _ => (job_name.into(), job.user.clone().unwrap_or_else(|| job_name.into())),
        };
        let frameworks = &mut self.workload.frameworks;
        let mut index = frameworks.len() as u32;
        if self.by != Some(FrameworksBy::Job) {
            index = *self.frameworks.entry((name.clone(), role.clone())).or_insert(index);
        }
        if let Some(framework) = frameworks.get_mut(index as usize) {
            framework.arrives = framework.arrives.min(submit);
        } else {
            let profile = self.profiles.entry((role, job.labels.clone())).or_insert_with_key(
                |(role, labels)| {
                    Arc::new(Profile { labels: labels.clone(), ..Profile::new(role, Model::Batch) })
                },
            );
            let profile = profile.clone();
            frameworks.push(Framework { name, user: user.into(), arrives: submit, profile });
        }
        index
    }

    pub fn finish(self) -> Result<Source, InputError> {
        let Self { file, mut workload, cluster, notes, .. } = self;
        workload.tasks.sort_by_key(|task| task.submit);
        let Some(start) = workload.tasks.first().map(|task| task.submit) else {
            return Err(InputError::of(&file, format!("it has no usable job{notes}")));
        };
        workload.tasks.iter_mut().for_each(|task| task.submit -= start);
        workload.frameworks.iter_mut().for_each(|framework| framework.arrives -= start);
        Ok(Source { name: file, kind: Kind::Trace(workload), cluster, notes })
    }
}
