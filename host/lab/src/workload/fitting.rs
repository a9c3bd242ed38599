//! Fits a workload to the cluster that it is to run on.

use std::sync::Arc;
use std::time::Duration;

use proffer_allocator::{GPU_MODEL, Name, Quantities};
use proffer_input::Notes;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Task, Workload};
use crate::cluster::{Cluster, attribute};

/// The most tasks in a gang that a master admits.
const MAX_PARTS: i64 = 1_000_000;
/// Early jobs are stragglers if they come this many times as far apart as the others.
const STRAGGLER_GAP: f64 = 20.0;

impl Workload {
    /// Leaves out the jobs that could never run, since they would only blur a comparison.
    pub fn fit_to(&mut self, cluster: &Cluster, notes: &mut Notes) {
        let mem = Name::from("mem");
        if cluster.total().get(&mem) == 0 && self.shapes.iter().any(|it| it.get(&mem) > 0) {
            notes.adjust("resource that the cluster lacks, so demand for it is ignored", &mem);
            self.shapes.iter_mut().for_each(|shape| shape.set(&mem, 0));
        }
        if !cluster.agents.iter().any(|agent| attribute(agent, GPU_MODEL).is_some()) {
            for it in self.frameworks.iter_mut().filter(|it| !it.profile.gpu_models.is_empty()) {
                notes.adjust("wish for a GPU model, where no agent has a gpu_model", &it.name);
                Arc::make_mut(&mut it.profile).gpu_models.clear();
            }
        }
        let (mut sizes, mut fitting) = (FxHashMap::default(), FxHashMap::default());
        let mut fits = |workload: &Self, task: &Task| {
            let profile = &workload.frameworks[task.framework as usize].profile;
            *fitting.entry((Arc::as_ptr(profile), task.shape, task.parts)).or_insert_with(|| {
                let sizes = sizes.entry((profile.role.clone(), profile.gpu_models.clone()));
                let sizes = sizes.or_insert_with(|| cluster.sizes_for(profile));
                let need = profile.model.need(&workload.shapes[task.shape as usize]);
                need.filter(|need| !need.is_empty()).is_some_and(|need| {
                    let room = sizes.iter().map(|(size, count)| size.times(&need) as f64 * count);
                    room.sum::<f64>() >= f64::from(task.parts)
                })
            })
        };
        let (mut tasks, mut too_large) = (std::mem::take(&mut self.tasks), FxHashSet::default());
        for task in &mut tasks {
            if fits(self, task) {
                continue;
            }
            let divided = self.divide(task).filter(|divided| fits(self, divided));
            let (name, demand) = (&self.jobs[task.job as usize].name, self.demand(task));
            if let Some(divided) = divided {
                notes.adjust("job too large for one agent, whose processors start together", name);
                *task = divided;
            } else if too_large.insert(task.job) {
                let cause = if task.parts > 1 {
                    "job too large for the cluster"
                } else {
                    "job that fits no agent"
                };
                notes.skip(cause, format_args!("{name} needs {demand}"));
            }
        }
        tasks.retain(|task| !too_large.contains(&task.job));
        self.tasks = tasks;
    }

    /// A gang with a task for each processor.
    fn divide(&mut self, task: &Task) -> Option<Task> {
        let demand = self.demand(task);
        let parts = Some(demand.amount("cpus") as i64)
            .filter(|parts| self.is_divisible && (2..=MAX_PARTS).contains(parts))?;
        let each: Quantities = demand.iter().map(|(name, all)| (name, all / parts)).collect();
        let shape = self.shape(each);
        Some(self.gang(Task { shape, ..task.clone() }, parts as u32, 0))
    }

    /// A log of one month also lists the few jobs that were submitted long before and still ran.
    /// The months in which it shows only those are no part of what it measured.
    pub fn find_window(&mut self, notes: &mut Notes) {
        let end = |task: &Task| task.submit + task.run.unwrap_or_default();
        let jobs = Vec::from_iter(self.tasks.chunk_by(|a, b| a.job == b.job).map(|it| &it[0]));
        let (Some(first), Some(last)) = (jobs.first(), jobs.last()) else { return };
        let lead = |(early, job): (usize, &&Task)| {
            let (before, after) = (job.submit - first.submit, end(last) - job.submit);
            let usual_gap = after.as_secs_f64() / (jobs.len() - early) as f64;
            let excess = before.as_secs_f64() - STRAGGLER_GAP * usual_gap * early as f64;
            (excess > 0.0 && before >= after / 10).then_some((excess, early))
        };
        let leads = jobs.iter().enumerate().take(jobs.len() / 4 + 1).filter_map(lead);
        let early = leads.max_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |it| it.1);
        let cause = "job submitted long before the rest, after which averages over time begin";
        jobs[..early].iter().for_each(|it| notes.adjust(cause, &self.jobs[it.job as usize].name));
        self.window = if early > 0 { jobs[early].submit } else { Duration::ZERO };
    }
}
