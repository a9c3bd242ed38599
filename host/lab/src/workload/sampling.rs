//! New workloads from the jobs of one: resamples, parts, and fillings.

use std::time::Duration;

use proffer_allocator::{Name, Quantities};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rustc_hash::FxHashMap;

use super::{Framework, FrameworksBy, Task, Workload};

impl Workload {
    fn by_job(&self) -> Vec<&[Task]> {
        self.tasks.chunk_by(|a, b| a.job == b.job).collect()
    }

    /// The same frameworks, with no jobs yet.
    fn emptied(&self) -> Self {
        Self { jobs: Vec::new(), tasks: Vec::new(), ..self.clone() }
    }

    fn add_copy(&mut self, of: &Self, tasks: &[Task], change: impl Fn(&mut Task)) {
        let job = self.jobs.len() as u32;
        self.jobs.push(of.jobs[tasks[0].job as usize].clone());
        for task in tasks {
            change(self.tasks.push_mut(Task { job, ..task.clone() }));
        }
    }

    /// What the same users might as well have submitted: each job is left out or repeated by chance,
    /// near its own time.
    pub fn resample(&self, seed: u64) -> Self {
        let (random, jobs) = (&mut StdRng::seed_from_u64(seed), self.by_job());
        let mut new = self.emptied();
        for (at, tasks) in jobs.iter().enumerate() {
            let (task, next) = (&tasks[0], jobs.get(at + 1).unwrap_or(tasks));
            for copy in 0..proffer_stats::copies(random.random()) {
                let gap = (next[0].submit - task.submit).mul_f64(random.random());
                let submit = task.submit + if copy == 0 { Duration::ZERO } else { gap };
                let mut framework = task.framework;
                if copy > 0 && self.grouping == Some(FrameworksBy::Job) {
                    let own = self.frameworks[framework as usize].clone();
                    framework = new.frameworks.len() as u32;
                    new.frameworks.push(Framework { arrives: submit, ..own });
                }
                new.add_copy(self, tasks, |it| (it.submit, it.framework) = (submit, framework));
            }
        }
        new.tasks.sort_by_key(|task| task.submit);
        new
    }

    /// The jobs before and from some point, so that the first part has about this share of them.
    pub fn split(&self, share: f64) -> [Self; 2] {
        let cut = self.tasks[(self.tasks.len() as f64 * share) as usize].submit;
        let (early, late) = self.tasks.split_at(self.tasks.partition_point(|it| it.submit < cut));
        [early, late].map(|tasks| Self { tasks: tasks.to_vec(), ..self.clone() })
    }

    /// Every job in a random order, and then more that are drawn from them, until they ask for
    /// `wanted` of a resource. They come a `gap` apart and never end, and one that finds no room before
    /// the next is given up.
    pub fn filling(&self, resource: &Name, wanted: f64, gap: Duration, seed: u64) -> Self {
        let (random, mut jobs) = (&mut StdRng::seed_from_u64(seed), self.by_job());
        jobs.shuffle(random);
        let drawn = std::iter::repeat_with(|| jobs[random.random_range(..jobs.len())]);
        let mut new = Self { frameworks: Vec::new(), events: Vec::new(), ..self.emptied() };
        (new.patience, new.grouping, new.window) = (Some(gap / 2), None, Duration::ZERO);
        let (mut asked, mut frameworks) = (Quantities::default(), FxHashMap::default());
        for tasks in jobs.iter().copied().chain(drawn) {
            if asked.get(resource) as f64 >= wanted || new.check_room(tasks.len()).is_err() {
                break;
            }
            // A framework for each job would stay for good, and every round would list them all.
            let own = &self.frameworks[tasks[0].framework as usize];
            let key = (&own.profile.role, &own.profile.gpu_models);
            let framework = *frameworks.entry(key).or_insert_with(|| {
                let name = format!("fill-{}", new.frameworks.len() + 1);
                new.frameworks.push(Framework { name, arrives: Duration::ZERO, ..own.clone() });
                new.frameworks.len() as u32 - 1
            });
            for task in tasks.chunks(1) {
                let submit = gap * new.tasks.len() as u32;
                asked += self.demand(&task[0]);
                new.add_copy(self, task, |it| {
                    (it.submit, it.run, it.framework, it.is_gang) = (submit, None, framework, true);
                });
            }
        }
        new
    }
}
